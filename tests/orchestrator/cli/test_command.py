"""`gossiplab run` as a user meets it."""

import contextlib
import json
import os
import pty
import signal
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest

from orchestrator import Scenario, ScenarioError, run


def strict_json(line):
    return json.loads(line, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def test_with_no_argument_it_runs_three_protocols_on_forty_processes(gossiplab):
    done = gossiplab("run", "--json")
    ems, bas, sps = results = list(map(strict_json, done.stdout.splitlines()))
    assert (done.returncode, [result["protocol"] for result in results]) == (0, ["ems", "bas", "sps"])
    for result in results:
        assert set(result) >= {"format", "seed", "engine", "digest", "network", "totals", "timing"}
        assert len({node["pid"] for node in result["nodes"]}) == result["network"]["nodes"] == 40
        assert result["totals"]["payload_bytes"] == sum(node["payload_bytes_sent"] for node in result["nodes"])
        assert all(node["settled_tick"] <= node["ticks"] for node in result["nodes"])
    assert set(ems["nodes"][0]["result"]) >= {"size", "interval", "level"}
    assert {node["result"]["size"] for node in bas["nodes"]} == {40}
    assert set(sps["nodes"][0]["result"]) >= {"estimate", "box", "level", "values_received"}
    assert sps["coverage"] in (0, 1)


@pytest.mark.parametrize("nodes", [1, 2])
def test_the_smallest_networks_work(gossiplab, nodes):
    done = gossiplab("run", "ems", "bas", "sps", "average", "--nodes", nodes, "--json")
    results = list(map(strict_json, done.stdout.splitlines()))
    assert (done.returncode, len(results)) == (0, 4)
    assert [node["result"]["size"] for node in results[1]["nodes"]] == [nodes] * nodes


def test_each_component_counts_itself_and_the_table_says_so(gossiplab, tmp_path):
    (tmp_path / "two.edges").write_text("1 2\n2 3\n7 8\n")
    lines = gossiplab("run", "bas", "--topology", "two.edges").stdout.splitlines()
    assert "2 components, each answering for itself" in lines[0]
    assert (lines[3].split()[:4], lines[4].split()) == (["bas", "3", "3", "3/3"], ["2", "2", "2/2"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run bass", "did you mean 'bas'"),
        ("rnu", "did you mean 'run'"),
        ("run --node 4", "--nodes"),
        ("run --nodes 0", "at least 1"),
        ("run --nodes many", "whole number"),
        ("run --radius 0.01", "0.3"),
        ("run --engine fast", "processes or simulator"),
        ("run --topology missing.gml", "missing.gml"),
        ("run --topology ring --positions p.txt", "drop one"),
        ("run bas -p trails=4", "did you mean 'trials'"),
        ("run bas -p trials", "NAME=VALUE"),
        ("run average --preset paper", "drop it"),
        ("run bas --nodes 400000 --topology path", "--engine simulator"),
    ],
)
def test_bad_input_gives_one_line_and_status_2(gossiplab, arguments, message):
    done = gossiplab(*arguments.split())
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
    assert message in done.stderr


def test_running_out_of_ticks_gives_status_1(gossiplab):
    done = gossiplab("run", "bas", "--nodes", 6, "--topology", "path", "--max-ticks", 3)
    assert (done.returncode, "ran out of ticks at 3" in done.stdout) == (1, True)


def test_a_long_run_shows_progress_on_a_terminal():
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "orchestrator", "run", "ems", "--nodes", "3", "--min-ticks", "90000000"]
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as launcher:
        os.close(terminal)
        seen = b""
        while b"0 of 3 ended" not in seen:
            seen += os.read(screen, 4096)
        launcher.send_signal(signal.SIGINT)
        # A terminal that nobody reads would block the launcher. Linux reports its end as an error.
        with contextlib.suppress(OSError):
            while os.read(screen, 4096):
                pass
    os.close(screen)
    assert launcher.returncode == 130


def test_python_takes_a_graph_and_arrays():
    graph = nx.petersen_graph()
    assert {node.result["size"] for node in run(Scenario("bas", topology=graph)).nodes} == {10}
    line = Scenario("bas", positions=np.arange(12.0).reshape(6, 2), radius=np.float32(3), engine="simulator")
    assert run(line).network == {"nodes": 6, "links": 5, "components": 1}


def test_numbers_may_be_typed_as_people_do():
    typed = Scenario(loss=".3", nodes="1_000", max_ticks="1e4", burst=".1, .5")
    assert (typed.loss, typed.nodes, typed.max_ticks, typed.burst) == (0.3, 1000, 10_000, (0.1, 0.5))


def test_python_names_a_misspelt_key():
    with pytest.raises(ScenarioError, match="did you mean 'schedule'"):
        Scenario(shedule="sync")


def test_names_cannot_drive_the_terminal():
    graph = nx.Graph([("\x1b[2J[red]a", "b")])
    shown = repr(run(Scenario("bas", topology=graph, crash="\x1b[2J[red]a@1", engine="simulator")))
    assert r"\x1b[2J[red]a" in shown
    assert "\x1b" not in shown
