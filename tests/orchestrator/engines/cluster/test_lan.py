"""Three hosts with sshd, and a launcher on a fourth machine."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from orchestrator import Scenario, run

HERE = Path(__file__).parent
FAULTS = {
    "nodes": 24,
    "loss": 0.1,
    "duplicate": 0.05,
    "corrupt": 0.05,
    "delay": "0..2",
    "churn": "0.01@0..12",
    "pause": "5@2..6",
    "partition": "1,2,3@4..9",
}
RING = {"topology": "ring", "nodes": 9}


def options(settings):
    return [f"--{key}={value}" for key, value in settings.items()]


def finish(process, status=0):
    out, err = process.communicate()
    assert process.returncode == status, err
    return [json.loads(line) for line in out.splitlines()], err


def simulated(protocol, **settings):
    return run(Scenario(protocol, engine="simulator", **settings))


def read_until(process, words):
    said = ""
    while words not in said:
        line = process.stderr.readline()
        assert line, said
        said += line
    return said


def start_gated(lan):
    """Returns in mid-run. The protocol's file is one that the hosts cannot see."""
    shutil.copy(HERE / "gated.py", lan.home)
    process = lan.start("run", "gated.py:Gated", "--json", "-p", f"gate={lan.folder}/gate", *options(RING))
    read_until(process, "at the gate")
    return process


def open_gate(lan):
    (lan.folder / "gate").touch()


def assert_only_lost(result, lost):
    for node in result["nodes"]:
        if node["host"] == lost.address:
            assert node["outcome"] == "failed"
            assert f"host {lost.name} ({lost.address}) was lost" in node["error"]
        else:
            assert (node["outcome"], node["result"]["heard"] > 0) == ("stopped", True)
    assert sum(node["outcome"] == "failed" for node in result["nodes"]) == 3
    # The ring has become a path.
    assert sorted(node["result"]["ports"] for node in result["nodes"] if node["result"]) == [1, 1, 2, 2, 2, 2]


def test_faulty_runs_give_the_simulators_digest(lan):
    results, _ = finish(lan.start("run", "ems", "bas", "sps", "--json", *options(FAULTS)))
    assert [result["protocol"] for result in results] == ["ems", "bas", "sps"]
    for result in results:
        assert result["digest"] == simulated(result["protocol"], **FAULTS).digest
        assert sorted(node["host"] for node in result["nodes"]) == sorted([host.address for host in lan.hosts] * 8)
        assert 0 < result["totals"]["wire_bytes_between_hosts"] < result["totals"]["wire_bytes"]
        assert any(node["earlier_pids"] for node in result["nodes"])
    assert not lan.leftovers()


def test_the_real_clock_allows_for_a_host_whose_clock_is_an_hour_ahead(lan):
    (lan.folder / "sitecustomize.py").write_text("import time\nnow = time.time\ntime.time = lambda: now() + 3600\n")
    python = lan.python_with(lan.hosts[1], f"echo 'a login banner'; export PYTHONPATH={lan.folder}")
    settings = {"clock": "real", "nodes": 6, "topology": "complete", "max-ticks": 2000, "remote-python": python}
    [result], _ = finish(lan.start("run", "bas", "--json", *options(settings)))
    assert [node["result"]["size"] for node in result["nodes"]] == [6] * 6


def test_a_client_without_the_key_gets_nothing_and_changes_nothing(lan):
    process = start_gated(lan)
    machines = [lan.launcher, *lan.hosts]
    # The scheduler, and on each host its worker and the two nodes at the ends of its stretch of the ring.
    listening = [[port.split(":")[0] for port in machine.ports()] for machine in machines]
    assert listening == [[lan.launcher.address], *([host.address] * 3 for host in lan.hosts)]
    for running in (each for machine in machines for each in machine.processes()):
        assert "PRIVATE KEY" not in str([running.cmdline(), running.environ()])
    assert not [path for machine in machines for path in machine.tmp.rglob("*") if path.is_file()]
    ports = [*lan.launcher.ports(), *lan.hosts[0].ports()]
    command = [*lan.hosts[2].enter, sys.executable, HERE / "stranger.py", *ports]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as stranger:
        assert stranger.stdout.readline() == "connected\n"
        open_gate(lan)
        [result], _ = finish(process)
        assert stranger.communicate()[0] == ""
    assert result["digest"] == simulated(f"{HERE}/gated.py:Gated", **RING).digest


def test_a_host_that_dies_is_named_and_the_others_finish(lan):
    process, lost = start_gated(lan), lan.hosts[1]
    lost.power_off()
    began_s = time.monotonic()
    open_gate(lan)
    read_until(process, "host b (10.77.0.3) was lost")
    assert time.monotonic() - began_s < 20
    [result], _ = finish(process, 1)
    assert_only_lost(result, lost)
    assert not [thing for machine in (lan.launcher, lan.hosts[0], lan.hosts[2]) for thing in machine.leftovers()]


@pytest.mark.parametrize("rule", ["", "ip saddr { 10.77.0.2, 10.77.0.4 }"], ids=["from all", "from the other hosts"])
def test_a_host_that_is_cut_off_is_named_and_ends_its_agents(lan, wait_until, rule):
    process, lost = start_gated(lan), lan.hosts[1]
    assert len(lost.processes()) == 5
    lost.drop(rule)
    began_s = time.monotonic()
    open_gate(lan)
    read_until(process, "host b (10.77.0.3) was lost")
    assert time.monotonic() - began_s < 20
    [result], _ = finish(process, 1)
    assert_only_lost(result, lost)
    wait_until(lambda: not lan.leftovers(), began_s + 30)
    assert not lan.leftovers()


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_nothing_outlives_the_launcher(lan, wait_until, number, status):
    process = start_gated(lan)
    assert all(host.leftovers() for host in lan.hosts)
    process.send_signal(number)
    results, _ = finish(process, status)
    if number == signal.SIGINT:
        assert {node["outcome"] for node in results[0]["nodes"]} == {"interrupted"}
    else:
        wait_until(lambda: not lan.leftovers(), time.monotonic() + 10)
    assert not lan.leftovers()


def start_gated_sweep(lan):
    """Returns once every host holds a run."""
    shutil.copy(HERE / "gated.py", lan.home)
    one_core = lan.python_with(None, f"taskset -pc {min(os.sched_getaffinity(0))} $$")
    arguments = "gated.py:Gated", "--seeds=15", "--json", "--loss=0.3", "-p", f"gate={lan.folder}/gate"
    process = lan.start("sweep", *arguments, "--remote-python", one_core, *options(RING))
    for _ in lan.hosts:
        read_until(process, "at the gate")
    return process


def test_a_sweep_that_loses_every_host_says_so(lan):
    process = start_gated_sweep(lan)
    for host in lan.hosts:
        host.power_off()
    _, err = finish(process, 1)
    assert err.endswith("gossiplab: every host has been lost\n")
    assert err.count(" was lost: ") == 3


def test_a_sweep_redoes_a_dead_hosts_runs_elsewhere_and_fails(lan):
    process = start_gated_sweep(lan)
    lan.hosts[1].power_off()
    open_gate(lan)
    results, err = finish(process, 1)
    assert re.search(r"host b \(10.77.0.3\) was lost: .*; the other hosts took over its runs\n", err)
    expected = [simulated(f"{HERE}/gated.py:Gated", loss=0.3, seed=at + 1, **RING).digest for at in range(15)]
    assert [result["digest"] for result in results] == expected
    assert not [thing for machine in (lan.launcher, lan.hosts[0], lan.hosts[2]) for thing in machine.leftovers()]


def test_a_sweep_names_a_host_that_cannot_hold_its_largest_network_before_any_run(lan):
    python = lan.python_with(lan.hosts[1], "ulimit -n 99")
    arguments = "bas", "--seeds=2", "--json", "--vary=nodes=2,40", "--engine=processes", "--remote-python", python
    results, err = finish(lan.start("sweep", *arguments, hosts="a,b"), 2)
    assert not results
    assert re.fullmatch(r"gossiplab: 40 processes need .* host b \S+ allows 99: raise ulimit.*\n", err)


def _unknown_key(lan):
    (lan.folder / "known_hosts").write_text(f"10.77.0.2 {(lan.folder / 'host_key.pub').read_text()}")


def _older_version(lan):
    (info := lan.folder / "gossiplab-0.0.1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: gossiplab\nVersion: 0.0.1\n")
    return lan.python_with(lan.hosts[1], f"export PYTHONPATH={lan.folder}")


UNFIT = {
    "unreachable": (
        lambda lan: lan.hosts[1].shell("kill $(cat /run/sshd.pid); while test -e /run/sshd.pid; do sleep 0.01; done"),
        "b cannot be reached .*refused.*ssh b",
    ),
    "unknown key": (_unknown_key, "b cannot be reached .*Host key verification failed"),
    "no python": (lambda lan: lan.python_with(lan.hosts[1], "exec /no/python"), "b has no .*--remote-python"),
    "no gossiplab": (
        lambda lan: lan.python_with(lan.hosts[1], 'set -- -S "$@"'),
        r"b cannot run gossiplab .*pip install '\.\[cluster\]'",
    ),
    "other version": (_older_version, "b has gossiplab 0.0.1, and this machine .*: install"),
    "few descriptors": (lambda lan: lan.python_with(lan.hosts[1], "ulimit -n 99"), r"b \S+ allows 99: raise ulimit"),
    "firewall": (
        lambda lan: lan.hosts[1].output("ip", "route", "add", "unreachable", "10.77.0.2"),
        r"[ab] \S+ cannot connect to host [ab] .*allow TCP",
    ),
}


@pytest.mark.parametrize("flaw", UNFIT)
def test_an_unfit_host_is_named_before_anything_starts(lan, wait_until, flaw):
    spoil, message = UNFIT[flaw]
    python = ["--remote-python", path] if (path := spoil(lan)) else []
    results, err = finish(lan.start("run", "bas", "--json", "--nodes=100", *python, hosts="a,b"), 2)
    assert not results
    assert re.fullmatch(f"gossiplab: .*host {message}.*\n", err)
    wait_until(lambda: not lan.leftovers(), time.monotonic() + 10)
    assert not lan.leftovers()


@pytest.mark.parametrize(
    ("address", "message"),
    [("tcp://10.77.0.2:8786", "--insecure"), ("10.77.0.2:8786", "--insecure"), ("tls://10.77.0.2:8786", "certificate")],
)
def test_a_scheduler_beyond_loopback_needs_tls(lan, address, message):
    assert message in finish(lan.start("run", "bas", "--scheduler", address, hosts=""), 2)[1]


@pytest.fixture
def plain_dask(lan):
    """The process that is a scheduler and a worker on host a, and the options that use it."""
    host = lan.hosts[0]
    script = (
        "import distributed as d, sys\n"
        f"c = d.LocalCluster(1, 1, processes=False, protocol='tcp', host='{host.address}', dashboard_address=None)\n"
        "print(c.scheduler_address, flush=True); sys.stdin.read(); c.close()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*host.enter, sys.executable, "-c", script], **pipes) as dask:
        yield dask, ("--scheduler", dask.stdout.readline().strip(), "--insecure", "--json", *options(RING))


def test_insecure_accepts_a_plain_scheduler_on_another_machine(lan, plain_dask):
    [result], _ = finish(lan.start("run", "bas", *plain_dask[1], hosts=""))
    assert {(node["host"], node["result"]["size"]) for node in result["nodes"]} == {(lan.hosts[0].address, 9)}


def test_a_sweep_whose_scheduler_dies_keeps_its_runs_and_shows_no_traceback(lan, plain_dask):
    dask, arguments = plain_dask
    process = lan.start("sweep", "bas", "--seeds=100000", *arguments, hosts="")
    assert process.stdout.readline()
    dask.kill()
    _, err = process.communicate()
    assert process.returncode == 1
    assert "host 10.77.0.2 was lost" in err
    assert "start the same sweep again to resume" in err
    assert "Traceback" not in err
