"""A Dask cluster that is already running, here on loopback. These need no root."""

import contextlib
import logging
import operator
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

from orchestrator import Scenario, ScenarioError, run, sweep
from orchestrator.engines.base import EngineError, Gathered
from orchestrator.engines.capacity import Machine
from orchestrator.engines.cluster import Cluster, SweepHosts, relay
from orchestrator.engines.cluster.existing import _refuse_plain
from orchestrator.engines.cluster.fleet import Fleet
from orchestrator.engines.cluster.software import RUN_PACKAGES, check_alike, installed
from orchestrator.planning import prepare
from orchestrator.running import execute

GATED = Path(__file__).with_name("gated.py")
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def shared_client():
    """Two workers under nannies, with one thread and with two."""
    with LocalCluster(n_workers=0, **LOOPBACK) as cluster, Client(cluster, set_as_default=False) as client:
        for threads in 1, 2:
            spec = cluster.new_spec
            cluster.worker_spec[threads] = {**spec, "options": {**spec["options"], "nthreads": threads}}
        cluster.scale(2)
        client.wait_for_workers(2)
        yield client


@pytest.fixture
def client(shared_client):
    yield shared_client
    # A host that a test has dropped may still be cleaning up.
    shared_client.run(relay.close_all)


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

    with SweepHosts(Scenario(scheduler=client), {"simulator": [[1, 1]]}) as hosts:
        executor, workers = hosts.pool("simulator")
        pids = {future.result() for future in [executor.submit(meet_the_others) for _ in range(2 * workers)]}
        assert len(pids) == workers == 3
        with pytest.raises(ZeroDivisionError):
            executor.submit(divmod, 1, 0).result()
        with pytest.raises(EngineError, match=r"worker process died on host 127.0.0.1:\d+"):
            executor.submit(os._exit, 1).result()
    assert not children(client)


@pytest.fixture
def room(monkeypatch):
    """Have every host report these limits."""

    def limit(**limits):
        machine = Machine(*[10**12] * 4)._replace(**limits)

        async def report(token):
            return machine

        monkeypatch.setattr(relay, "room", report)

    return limit


@pytest.mark.parametrize(
    ("engine", "limits", "lack"),
    [
        # Each is enough for one run, but the two workers share a machine.
        ("processes", {"memory_bytes": 150_000_000}, "memory"),
        ("processes", {"threads": 100}, "ulimit -u"),
        ("simulator", {"memory_bytes": 60_000_000}, "memory"),
        ("simulator", {"threads": 5}, "ulimit -u"),
        ("processes", {"descriptors": 60}, "ulimit -Hn"),
        ("simulator", {"descriptors": 30}, "ulimit -Hn"),
    ],
)
def test_a_sweep_checks_each_host_before_it_touches_its_folder(client, room, tmp_path, engine, limits, lack):
    room(**limits)
    with pytest.raises(ScenarioError, match=lack) as refusal:
        sweep("ems", 1, {"nodes": [2, 20]}, engine=engine, scheduler=client, out=tmp_path / "saved")
    assert "host 127.0.0.1:" in str(refusal.value)
    assert not list(tmp_path.iterdir())
    assert not children(client)


def test_a_sweep_may_look_for_its_runs_on_a_worker_that_has_only_just_died(client):
    task = client.submit(int, pure=False)
    task.result()
    with SweepHosts(Scenario(scheduler=client), {}) as hosts:
        for workers, is_held in (["tcp://127.0.0.1:1"], False), (["tcp://127.0.0.1:1", *client.nthreads()], True):
            assert hosts._fleet.spawn(hosts._is_held(task.key, workers)).result() == is_held


def test_a_host_short_of_memory_runs_fewer_simulators(client, room):
    room(memory_bytes=100_000_000)
    with SweepHosts(Scenario(scheduler=client), {"simulator": [[1, 1]]}) as hosts:
        assert hosts.pool("simulator")[1] == len(children(client)) == 2


def test_the_descriptors_of_links_to_other_hosts_are_counted(client, room):
    job = prepare(Scenario("ems", topology="star", nodes=3))
    room(descriptors=39)
    with Cluster(Scenario(scheduler=client)) as cluster:
        cluster.check(prepare(Scenario("ems", topology="path", nodes=1)))
        room(descriptors=38)
        with pytest.raises(ScenarioError, match="39 descriptors"):
            cluster.check(job)


def drop_a_host(fleet):
    async def drop():
        fleet._lose(fleet.alive[0], "it was cut off from its peers")

    fleet.spawn(drop()).result()


def test_a_host_lost_after_the_check_does_not_leave_its_share_to_the_others_unchecked(client):
    job = prepare(Scenario("ems", nodes=6))
    with Cluster(Scenario(scheduler=client)) as cluster:
        cluster.check(job)
        drop_a_host(cluster._fleet)
        with pytest.raises(EngineError, match=r"was lost: .* before any node had started"):
            cluster.run(job, gathered := Gathered(), lambda _: None)
    assert not gathered.outcomes


def test_the_hosts_that_are_left_are_checked_for_the_next_run(client, room, tmp_path):
    def watch(progress):
        if progress.tick and not cluster._fleet.losses:
            drop_a_host(cluster._fleet)
            gate.touch()

    gate, job = tmp_path / "gate", prepare(Scenario("ems", nodes=3))
    gated = prepare(Scenario(f"{GATED}:Gated", nodes=3, params={"gate": str(gate)}))
    with Cluster(Scenario(scheduler=client)) as cluster:
        assert not execute(gated, cluster, watch).ok
        assert {node.host for node in execute(job, cluster).nodes} == {cluster._fleet.alive[0].name}
        room(threads=8)
        with pytest.raises(EngineError, match=r"was lost: .*, and now 3 processes need 9 threads"):
            execute(job, cluster)


def age_leases(call=operator.call):
    """Only to save time. A last poll that renews a lease after this costs the full wait."""

    def age():
        for session in list(relay._sessions.values()):
            session.lease._silent_s = relay.LEASE_S - 1

    call(age)


def test_hosts_end_the_agents_of_a_launcher_that_was_killed(client, tmp_path, wait_until):
    command = f"{GATED}:Gated", "--nodes=6", "-p", f"gate={tmp_path}/no", "--scheduler", client.scheduler.address
    with subprocess.Popen([sys.executable, "-m", "orchestrator", "run", *command]) as launcher:
        try:
            wait_until(lambda: len(children(client)) == 8, time.monotonic() + 60)
            started = children(client)
        finally:
            launcher.kill()
    assert len(started) == 8
    age_leases(client.run)
    assert not psutil.wait_procs(started, 3 * relay.LEASE_S)[1]


def test_a_dropped_host_that_still_hears_the_launcher_cleans_up_before_its_lease_ends(client, wait_until):
    with contextlib.closing(Fleet(Scenario(scheduler=client))) as fleet:
        assert len(children(client)) == 2
        drop_a_host(fleet)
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
        before = set(psutil.Process().children())
        endless = Scenario(nodes=2, scheduler=client, clock="real", min_ticks=10_000)
        result = run(endless, lambda progress: progress.tick and cluster.close())
    assert [node.outcome for node in result.nodes] == ["failed"] * 2
    assert "host 127.0.0.1 was lost" in result.nodes[0].error
    # The worker was a thread of this process, which therefore has to end the fork server.
    age_leases()
    assert not psutil.wait_procs(set(psutil.Process().children()) - before, 3 * relay.LEASE_S)[1]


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
