"""However a run ends, it names what went wrong and leaves nothing behind."""

import asyncio
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

from nodeagent import Protocol
from orchestrator import Scenario, ScenarioError, run, run_async
from orchestrator.engines.capacity import Machine, check_fits
from orchestrator.running import Interrupted

# Each node prints its pid once it runs, and then goes on until some port goes down.
ANNOUNCING = """
import os
from nodeagent.protocol import Protocol

class Waits(Protocol):
    def wake(self):
        if self.round == 3:
            os.write(2, b"%d\\n" % os.getpid())
        self.send(0)
    def receive(self, port, message):
        if message:
            self.port_down(port)
    def port_down(self, port):
        self.stop(goodbye=1)
    def result(self):
        return {"carried_on": True}
"""
NODES = 5


@pytest.fixture
def short_tmp():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder)


@pytest.fixture
def running(tmp_path, short_tmp):
    """A launcher whose agents are all gossiping, with the agents and the fork server."""
    (tmp_path / "waits.py").write_text(ANNOUNCING)
    options = f"run waits.py:Waits --nodes {NODES} --topology ring --max-ticks 100000000 --json"
    with subprocess.Popen(
        [sys.executable, "-m", "orchestrator", *options.split()],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(short_tmp)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as launcher:
        try:
            agents = [psutil.Process(int(launcher.stderr.readline())) for _ in range(NODES)]
            assert any(short_tmp.iterdir())
            yield launcher, agents, agents[0].parent()
        finally:
            launcher.kill()


def assert_all_gone(launcher, processes, folder):
    """Every process of the run holds the launcher's standard error, which therefore ends with the last of them."""
    output = launcher.communicate(timeout=60)
    for process in processes:
        # An orphan may stay a zombie, if nothing reaps it.
        with contextlib.suppress(psutil.NoSuchProcess):
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                with contextlib.suppress(psutil.TimeoutExpired):
                    process.wait(0.1)
    assert not any(folder.iterdir())
    return output


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_to_the_launcher_leaves_nothing(running, short_tmp, sent):
    launcher, agents, server = running
    launcher.send_signal(sent)
    out, _ = assert_all_gone(launcher, [*agents, server], short_tmp)
    if sent != signal.SIGKILL:
        assert launcher.returncode == 130
        assert all(node["outcome"] == "interrupted" and node["transmissions"] for node in json.loads(out)["nodes"])


@pytest.mark.parametrize("engine", ["simulator", "processes"])
def test_an_interrupted_run_keeps_its_history_and_trace(engine, tmp_path, monkeypatch):
    # However slow the machine, the agents get the time to report.
    (tmp_path / "sitecustomize.py").write_text("import nodeagent.brood\nnodeagent.brood.INTERRUPT_GRACE_S = 500\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    def watch(progress):
        if progress.tick > 50:
            raise KeyboardInterrupt

    trace = tmp_path / "trace.jsonl"
    with pytest.raises(Interrupted) as stop:
        run(Scenario("bas", nodes=4, topology="complete", min_ticks=10**7, engine=engine, trace=trace), watch)
    result = stop.value.result
    assert [node.outcome for node in result.nodes] == ["interrupted"] * 4
    assert [history.estimate[-1][1] for history in result.history] == [4] * 4
    assert len(trace.read_text().splitlines()) >= 40 * 12


def test_killing_both_launcher_and_fork_server_leaves_nothing(running, short_tmp):
    launcher, agents, server = running
    server.suspend()
    launcher.kill()
    server.kill()
    assert_all_gone(launcher, agents, short_tmp)


def test_a_killed_fork_server_leaves_nothing(running, short_tmp):
    launcher, agents, server = running
    server.kill()
    _, errors = assert_all_gone(launcher, agents, short_tmp)
    assert (launcher.returncode, "fork server died" in errors) == (1, True)


@pytest.mark.parametrize(("sent", "cause"), [(signal.SIGKILL, "SIGKILL"), (signal.SIGSTOP, "stopped by a signal")])
def test_the_others_carry_on_without_an_agent_that_a_user_kills_or_stops(running, short_tmp, sent, cause):
    launcher, agents, server = running
    agents[0].send_signal(sent)
    out, errors = assert_all_gone(launcher, [*agents, server], short_tmp)
    nodes = json.loads(out)["nodes"]
    (lost,) = (node for node in nodes if node["pid"] == agents[0].pid)
    assert (launcher.returncode, lost["outcome"]) == (1, "failed")
    assert lost["transmissions"] >= 3
    assert f"node {lost['name']} failed" in errors
    assert cause in errors
    assert [node["result"] for node in nodes if node is not lost] == [{"carried_on": True}] * (NODES - 1)


def faulty_bas(act):
    from nodeagent.protocols.bas import Bas

    class Faulty(Bas):
        def wake(self):
            if self.data and self.round == 2:
                act()
            super().wake()

    return Faulty


def run_with_one_bad_node(act, engine):
    scenario = Scenario("bas", nodes=6, topology="ring", engine=engine)
    params = run(scenario.replace(engine="simulator")).params
    return run(scenario.replace(protocol=faulty_bas(act), params=params, data=[0, 0, 1, 0, 0, 0]))


@pytest.mark.parametrize(
    ("engine", "act", "cause"),
    [
        ("simulator", lambda: 1 / 0, "ZeroDivisionError"),
        ("processes", lambda: 1 / 0, "ZeroDivisionError"),
        ("simulator", lambda: sys.exit(3), "SystemExit"),
        ("processes", lambda: os._exit(3), "exited with status 3"),
        ("processes", lambda: os.kill(os.getpid(), signal.SIGKILL), "SIGKILL"),
    ],
)
def test_the_survivors_of_a_failed_agent_count_themselves(engine, act, cause):
    result = run_with_one_bad_node(act, engine)
    bad = result.nodes.pop(2)
    assert (bad.outcome, cause in bad.error) == ("failed", True)
    assert [(node.result["size"], node.component_size) for node in result.nodes] == [(5, 5)] * 5


@pytest.mark.parametrize("engine", ["simulator", "processes"])
@pytest.mark.parametrize(
    ("methods", "cause"),
    [
        ({"start": lambda self: setattr(self, "estimate", [1.0])}, "estimate must be a number"),
        ({"close": lambda self: 1 / 0}, "ZeroDivisionError"),
        ({"result": lambda self: {"big": 1 << 70}}, "OverflowError"),
        ({"result": lambda self: 4}, "must return a dict"),
        ({"start": lambda self: self.send(1, port=5)}, "port 5"),
        ({"start": lambda self: [self.send(1) for _ in range(3000)]}, "payloads at most"),
    ],
)
def test_a_protocols_mistake_fails_its_nodes_and_not_the_run(engine, methods, cause):
    result = run(Scenario(type("Mistaken", (Brief,), methods), nodes=2, engine=engine))
    assert [(node.outcome, cause in node.error) for node in result.nodes] == [("failed", True)] * 2


class Brief(Protocol):
    def wake(self):
        self.stop()


def test_fifty_runs_leak_no_descriptor_and_no_child():
    me, scenario = psutil.Process(), Scenario("average", nodes=3, params={"rounds": 2}, crash="1@1", restart="1@2")
    run(scenario)
    before = me.num_fds(), me.children(recursive=True)
    assert all(run(scenario).ok for _ in range(50))
    assert me.num_fds() <= before[0]
    assert set(me.children(recursive=True)) <= set(before[1])


def test_two_runs_at_once_do_not_touch_each_other():
    scenarios = [Scenario("bas", nodes=nodes) for nodes in (9, 14)]
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(run, scenarios))
    assert [{node.result["size"] for node in result.nodes} for result in results] == [{9}, {14}]


def test_a_long_tmpdir_works(gossiplab, tmp_path):
    (folder := tmp_path / ("t" * 200)).mkdir()
    assert gossiplab("run", "bas", "--nodes", 4, TMPDIR=str(folder)).returncode == 0


def test_a_low_soft_descriptor_limit_is_raised():
    script = 'ulimit -Sn 40; exec "$0" -m orchestrator run ems --nodes 50 --topology star'
    assert subprocess.run(["sh", "-c", script, sys.executable], capture_output=True).returncode == 0


def test_forked_agents_do_not_share_numpys_global_draws():
    class Draws(Brief):
        def result(self):
            return {"drawn": np.random.rand()}

    assert len({node.result["drawn"] for node in run(Scenario(Draws, nodes=4)).nodes}) == 4


def test_a_fork_that_fails_halfway_cleans_up(gossiplab, tmp_path, short_tmp):
    (tmp_path / "sitecustomize.py").write_text(
        "import os\n"
        "fork, left = os.fork, iter(range(3))\n"
        "def limited():\n"
        "    if next(left, None) is None:\n"
        "        raise BlockingIOError(11, 'Resource temporarily unavailable')\n"
        "    return fork()\n"
        "os.fork = limited\n"
    )
    done = gossiplab("run", "bas", "--nodes", 8, PYTHONPATH=str(tmp_path), TMPDIR=str(short_tmp))
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "could not start an agent" in done.stderr
    assert not any(short_tmp.iterdir())


@pytest.mark.parametrize(
    ("limit", "named"),
    [("memory_bytes", "memory"), ("threads", "ulimit -u"), ("descriptors", "ulimit -Hn"), ("open_files", "file-max")],
)
def test_a_network_that_cannot_fit_is_refused_by_name(limit, named):
    roomy = Machine(*[10**12] * 4)
    check_fits([10] * 1000, roomy)
    with pytest.raises(ScenarioError, match=f"{named}.*--engine simulator.*--hosts"):
        check_fits([10] * 1000, roomy._replace(**{limit: 500}))


async def test_run_works_inside_an_event_loop():
    blocking, awaited = run(Scenario(Brief, nodes=3)), await run_async(Scenario(Brief, nodes=3))
    assert blocking.ok
    assert blocking.digest == awaited.digest


async def test_cancelling_ends_the_processes():
    before = set(psutil.Process().children(recursive=True))
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(run_async(Scenario("bas", nodes=3, min_ticks=10**7)), 1)
    assert set(psutil.Process().children(recursive=True)) <= before
