"""A Dask cluster that is already running, here on loopback. These need no root."""

import contextlib
import logging
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import dask.config
import psutil
import pytest
import zmq
from distributed import Client, LocalCluster

from orchestrator import Scenario, ScenarioError, run
from orchestrator.engines.base import EngineError
from orchestrator.engines.cluster import relay, sweep_executor
from orchestrator.engines.cluster.existing import _refuse_plain
from orchestrator.engines.cluster.fleet import Fleet
from orchestrator.engines.cluster.software import RUN_PACKAGES, check_alike, installed

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def client():
    """Two workers under nannies, with one thread and with two."""
    with LocalCluster(n_workers=0, **LOOPBACK) as cluster, Client(cluster, set_as_default=False) as client:
        for threads in 1, 2:
            spec = cluster.new_spec
            cluster.worker_spec[threads] = {**spec, "options": {**spec["options"], "nthreads": threads}}
        cluster.scale(2)
        client.wait_for_workers(2)
        yield client


def children(client):
    return [child for pid in client.run(os.getpid).values() for child in psutil.Process(pid).children(recursive=True)]


def test_hosts_get_nodes_by_their_cores_and_are_left_as_found(client):
    scenario = Scenario("bas", nodes=12, preset="paper", max_ticks=30, delay="0..1", crash="3@4", restart="3@9")
    result = run(scenario.replace(scheduler=client))
    assert result.digest == run(scenario.replace(engine="simulator")).digest
    for worker, threads in client.nthreads().items():
        assert sum(f"tcp://{node.host}" == worker for node in result.nodes) == 4 * threads
    assert client.status == "running"
    assert not children(client)


async def test_all_bytes_cross_hosts_when_the_only_link_does(client):
    result = run(Scenario("ems", topology="path", nodes=2, scheduler=client.scheduler.address))
    assert result.totals.wire_bytes_between_hosts == result.totals.wire_bytes > 0


def test_a_host_that_gets_no_node_is_left_out(client):
    result = run(Scenario("bas", nodes=1, scheduler=client))
    assert (result.nodes[0].result["size"], result.totals.wire_bytes_between_hosts) == (1, 0)


def test_a_sweep_has_a_process_for_each_core(client, tmp_path):
    def meet_the_others():
        (tmp_path / str(os.getpid())).touch()
        while len(list(tmp_path.iterdir())) < 3:
            time.sleep(0.01)
        return os.getpid()

    with sweep_executor(Scenario(engine="simulator", scheduler=client)) as (executor, workers):
        pids = {future.result() for future in [executor.submit(meet_the_others) for _ in range(2 * workers)]}
        assert len(pids) == workers == 3
        with pytest.raises(ZeroDivisionError):
            executor.submit(divmod, 1, 0).result()
        with pytest.raises(EngineError, match="worker process died"):
            executor.submit(os._exit, 1).result()
    assert not children(client)


def test_hosts_end_the_agents_of_a_launcher_that_was_killed(client, tmp_path, wait_until):
    def set_lease(seconds):
        relay.LEASE_S = seconds

    protocol = Path(__file__).with_name("gated.py")
    command = [
        "run",
        f"{protocol}:Gated",
        "--nodes=6",
        "-p",
        f"gate={tmp_path}/no",
        "--scheduler",
        client.scheduler.address,
    ]
    client.run(set_lease, 2)
    with subprocess.Popen([sys.executable, "-m", "orchestrator", *command]) as launcher:
        try:
            wait_until(lambda: len(children(client)) == 8, time.monotonic() + 30)
            started = children(client)
        finally:
            launcher.kill()
            client.run(set_lease, relay.LEASE_S)
    assert len(started) == 8
    assert not psutil.wait_procs(started, 20)[1]


def test_a_dropped_host_that_still_hears_the_launcher_cleans_up_before_its_lease_ends(client, wait_until):
    async def drop():
        fleet._lose(fleet.alive[0], "it was cut off from its peers")

    with contextlib.closing(Fleet(Scenario(scheduler=client))) as fleet:
        assert len(children(client)) == 2
        fleet.spawn(drop()).result()
        wait_until(lambda: len(children(client)) == 1, time.monotonic() + relay.LEASE_S / 2)
        assert len(children(client)) == 1


def test_dasks_debug_log_shows_no_key(client, caplog, monkeypatch):
    public, secret = zmq.curve_keypair()
    monkeypatch.setattr(zmq, "curve_keypair", lambda: (public, secret))
    # The scheduler is in this process.
    monkeypatch.setattr(logging.getLogger("distributed.core"), "handlers", [caplog.handler])
    with caplog.at_level(logging.DEBUG, "distributed.core"):
        assert run(Scenario("bas", nodes=3, scheduler=client)).ok
    assert "Launch" in caplog.text
    assert secret.decode() not in caplog.text


@pytest.mark.parametrize("scheme", ["tcp", "ws", "ucx"])
def test_only_encrypted_transports_may_leave_loopback(scheme):
    _refuse_plain("tls://head:8786", "scheduler")
    _refuse_plain(f"{scheme}://127.0.0.1:8786", "scheduler")
    with pytest.raises(ScenarioError, match="--insecure"):
        _refuse_plain(f"{scheme}://head:8786", "scheduler")


@pytest.mark.filterwarnings("ignore:The 'ucx' protocol")
@pytest.mark.parametrize("address", ["127.0.0.1", "nonsense://127.0.0.1:1", "ucx://127.0.0.1:1"])
def test_an_address_that_dask_cannot_use_is_bad_input(address):
    with pytest.raises(ScenarioError, match="--scheduler"):
        run(Scenario(scheduler=address))


@pytest.mark.parametrize("name", ["missing.pem", "garbled.pem"])
def test_a_certificate_that_cannot_be_loaded_is_bad_input(tmp_path, name):
    (tmp_path / "garbled.pem").write_text("not a certificate")
    settings = {f"distributed.comm.tls.{key}": str(tmp_path / name) for key in ("ca-file", "client.cert")}
    with dask.config.set(settings), pytest.raises(ScenarioError, match="cannot load its certificates"):
        run(Scenario(scheduler="tls://127.0.0.1:1"))


def test_a_client_lends_its_certificates_and_a_dead_scheduler_ends_the_run():
    secure = {"processes": False, "protocol": "tls", "security": True, "silence_logs": logging.CRITICAL, **LOOPBACK}
    with LocalCluster(n_workers=1, **secure) as cluster, Client(cluster, set_as_default=False) as client:
        assert [node.host for node in run(Scenario(nodes=2, scheduler=client)).nodes] == ["127.0.0.1"] * 2
        endless = Scenario(nodes=2, scheduler=client, clock="real", min_ticks=10_000)
        result = run(endless, lambda progress: progress.tick and cluster.close())
    assert [node.outcome for node in result.nodes] == ["failed"] * 2
    assert "host 127.0.0.1 was lost" in result.nodes[0].error


def test_a_scheduler_that_is_not_there_is_bad_input(monkeypatch):
    monkeypatch.setattr("orchestrator.engines.cluster.existing.SILENCE_S", 0.5)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(ScenarioError, match="no Dask scheduler answers"):
            run(Scenario(scheduler=f"tcp://127.0.0.1:{unused.getsockname()[1]}"))


def test_other_code_under_the_same_version_is_refused():
    ours = installed(RUN_PACKAGES)
    check_alike("host a", ours, ours)
    with pytest.raises(ScenarioError, match=r"host a has gossiplab .* other code in nodeagent"):
        check_alike("host a", ours | {"nodeagent": "0" * 64}, ours)
