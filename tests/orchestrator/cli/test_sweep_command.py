import contextlib
import json
import os
import signal
import subprocess
import sys

import pytest

from orchestrator import Scenario, run

GATED = """
import os
import time

from nodeagent import Protocol

class Gated(Protocol):
    class Params(Protocol.Params):
        waits: bool = False
        fails: bool = False

    def wake(self):
        print("chatter")
        while self.params.waits and not os.path.exists("gate"):
            time.sleep(0.01)
        assert not self.params.fails, "as asked"
        self.stop()

    def result(self):
        return {"worker": os.getpid()}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "gated.py").write_text(GATED)


def test_json_is_a_line_for_each_run_in_order_and_equal_on_both_engines(gossiplab, tmp_path):
    (tmp_path / "s.toml").write_text('protocol = "bas"\nnodes = 5\nloss = 0.1\n')
    line = "sweep s.toml --seeds 2 --seed 7 --vary engine=simulator,processes --json"
    done = gossiplab(*line.split())
    assert done.returncode == 0, done.stderr
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    digests = {seed: run(Scenario("bas", nodes=5, loss=0.1, seed=seed, engine="simulator")).digest for seed in (7, 8)}
    assert [(line["engine"], line["setting"]["engine"], line["seed"], line["digest"]) for line in lines] == [
        (engine, engine, seed, digests[seed]) for engine in ("simulator", "processes") for seed in (7, 8)
    ]
    assert len({node["pid"] for node in lines[-1]["nodes"]}) == 5


def test_a_failed_node_gives_status_1_and_its_seed_and_traceback(gossiplab, tmp_path):
    line = "sweep gated.py:Gated --seeds 2 --nodes 2 --vary fails=false,true --out saved"
    done = gossiplab(*line.split())
    assert done.returncode == 1, done.stderr
    assert "2 of 2 runs did not end as planned, the first with fails=True, seed=1" in done.stdout
    assert "AssertionError: as asked" in done.stdout
    assert "chatter" not in done.stdout
    assert "numpy" in json.loads((tmp_path / "saved/manifest.json").read_text())["versions"]
    assert "did not end as planned" in (tmp_path / "saved/report.html").read_text()


@pytest.mark.parametrize("line", ["sweep --seeds 2", "sweep bas --seeds 0", "reproduce cardinal --out x"])
def test_bad_input_gives_one_line_and_status_2(gossiplab, line):
    done = gossiplab(*line.split())
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)


@pytest.mark.parametrize(("number", "status", "out"), [(signal.SIGINT, 130, ""), (signal.SIGKILL, -9, "--out saved")])
def test_an_interrupted_sweep_resumes(gossiplab, tmp_path, number, status, out):
    # With two runs, both are handed out before the first line, so the signal finds the launcher waiting.
    line = f"sweep gated.py:Gated --seeds 1 --nodes 2 --vary waits=false,true --json {out}"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-m", "orchestrator", *line.split()], start_new_session=True, **pipes
    ) as first:
        kept = first.stdout.readline()
        # A terminal sends Ctrl-C to the workers too.
        (os.killpg if number == signal.SIGINT else os.kill)(first.pid, number)
        _, errors = first.communicate(timeout=30)
    assert first.returncode == status
    assert "Traceback" not in errors
    (tmp_path / "gate").touch()
    second = gossiplab(*line.split())
    assert second.returncode == 0, second.stderr
    lines = second.stdout.splitlines(keepends=True)
    assert lines[0] == kept  # With the first worker's pid in it.
    assert [run["setting"]["waits"] for run in map(json.loads, lines)] == [False, True]
    assert not list(tmp_path.glob("cache/gossiplab/sweeps/*"))


NOTEBOOK = """
from nodeagent import Protocol
from orchestrator import sweep

class Echo(Protocol):
    class Params(Protocol.Params):
        value: int = 0

    def wake(self):
        self.stop()

    def result(self):
        return {"twice": 2 * self.params.value}

print(sweep(Echo, 2, {"value": [1, 5]}, nodes=2).to_dataframe()["result.twice"].tolist())
"""


def test_a_class_from_a_notebook_is_swept_in_its_kernel(tmp_path, monkeypatch):
    from jupyter_client import KernelManager

    # None of the user's kernels or profiles, and no TCP port that another process could take first.
    for name in "IPYTHONDIR", "JUPYTER_DATA_DIR":
        monkeypatch.setenv(name, str(tmp_path / name))
    manager, printed = KernelManager(transport="ipc", ip="kernel"), []
    with contextlib.ExitStack() as stack:
        manager.start_kernel()
        stack.callback(manager.shutdown_kernel, now=True)
        kernel = manager.client()
        kernel.start_channels()
        stack.callback(kernel.stop_channels)
        kernel.wait_for_ready(timeout=60)
        reply = kernel.execute_interactive(
            NOTEBOOK, timeout=120, output_hook=lambda message: printed.append(message["content"].get("text", ""))
        )
    assert reply["content"]["status"] == "ok", reply["content"]
    assert "[2.0, 2.0, 10.0, 10.0]" in "".join(printed)


def test_a_varied_key_displaces_the_network_of_a_scenario_file(gossiplab, tmp_path):
    (tmp_path / "field.csv").write_text("x,y\n0,0\n1,0\n")
    (tmp_path / "field.toml").write_text('protocol = "ems"\npositions = "field.csv"\nradius = 2\n')
    done = gossiplab("sweep", "field.toml", "--seeds", "1", "--vary", "nodes=3,4", "-p", "trials=4", "--json")
    assert [json.loads(line)["network"]["nodes"] for line in done.stdout.splitlines()] == [3, 4]
    assert "--vary nodes replaces the scenario file's positions" in done.stderr


@pytest.mark.parametrize(
    "arguments", [("run", "--topology", "ring"), ("sweep", "--seeds", "1", "--vary", "topology=ring,path")]
)
def test_a_fixed_kind_displaces_the_network_seed_of_a_scenario_file(gossiplab, tmp_path, arguments):
    (tmp_path / "held.toml").write_text('protocol = "ems"\nnodes = 3\nnetwork_seed = 2\nengine = "simulator"\n')
    done = gossiplab(*arguments, "held.toml")
    assert done.returncode == 0
    assert "replaces the scenario file's network_seed" in done.stderr


def test_a_named_protocol_is_not_silently_left_out(gossiplab):
    done = gossiplab("sweep", "ems", "--seeds", "1", "--vary", "protocol=bas,sps")
    assert done.returncode == 2
    assert "--vary protocol leaves out ems" in done.stderr
