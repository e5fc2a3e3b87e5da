import os
import signal

import networkx as nx
import pytest

from nodeagent import Protocol
from orchestrator import Scenario, ScenarioError, run
from orchestrator.engines.processes import Processes
from orchestrator.planning import prepare
from orchestrator.running import execute


def simulate(protocol="bas", **settings):
    return run(Scenario(protocol, engine="simulator", **settings))


def sizes(result):
    return [node.result and node.result["size"] for node in result.nodes]


def test_every_survivor_of_mixed_faults_counts_39_in_both_engines():
    faults = {"loss": 0.2, "delay": "0..3", "duplicate": 0.1, "corrupt": 0.02}
    scenario = Scenario("bas", crash="7@5", partition="0,1,2,3,4@10..40", **faults)
    result = run(scenario)
    assert sizes(result) == [39] * 7 + [None] + [39] * 32
    assert result.digest == run(scenario.replace(engine="simulator")).digest
    assert set(result.totals.dropped) >= {"loss", "corrupt", "crashed", "partition"}
    assert (result.node(7).outcome, result.node(7).transmissions) == ("crashed", 5)


def test_a_crash_is_a_sigkill_and_a_restart_is_a_new_process(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "import os\n"
        "wait = os.waitpid\n"
        "def noting(pid, options):\n"
        "    pid, status = wait(pid, options)\n"
        f"    open(f'{tmp_path}/{{pid}}', 'w').write(str(os.waitstatus_to_exitcode(status)))\n"
        "    return pid, status\n"
        "os.waitpid = noting\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    node = run(Scenario("bas", nodes=3, crash="1@2", restart="1@6")).node(1)
    (first,) = node.earlier_pids
    assert first not in (node.pid, os.getpid())
    assert [int((tmp_path / str(pid)).read_text()) for pid in (first, node.pid)] == [-signal.SIGKILL, 0]


def test_a_lasting_partition_leaves_each_side_its_own_size():
    result = simulate(topology="path", nodes=7, partition="0,1@4..")
    assert sizes(result) == [2, 2, 5, 5, 5, 5, 5]
    assert [(group.truth, group.agreeing) for group in result.groups] == [("5", 5), ("2", 2)]


def test_an_answer_is_judged_by_the_epoch_that_it_was_for():
    result = simulate(topology="path", nodes=4, crash="3@500", min_ticks=0)
    assert [(node.result["size"], node.truth, node.right) for node in result.nodes] == [(4, 4, True)] * 4


class Tally(Protocol):
    def start(self):
        self.heard = 0

    def wake(self):
        self.send(0)
        if self.round == 2000:
            self.stop()

    def receive(self, port, message):
        self.heard += 1

    def result(self):
        return {"share": self.heard / 2000}


@pytest.mark.parametrize(
    ("settings", "shares"),
    [
        ({"nodes": 2, "link": "0,1@oneway,loss=0.5"}, [1, 0.5]),
        ({"nodes": 2, "loss": 0.5, "link": {"nodes": [1, 0], "oneway": True, "loss": 0}}, [1, 0.5]),
        ({"nodes": 2, "link": "1,0@burst=0.1,0.3,duplicate=0.2"}, [0.9, 0.9]),
        ({"topology": nx.Graph([(0, 1, {"loss": 0.2})]), "loss": 0.5}, [0.4, 0.4]),
    ],
)
def test_faults_can_be_set_for_one_link_and_direction(settings, shares):
    assert [node.result["share"] for node in simulate(Tally, max_ticks=3000, **settings).nodes] == pytest.approx(
        shares, abs=0.05
    )


def test_churn_crashes_at_its_rate_and_every_node_comes_back():
    faults = prepare(Scenario(nodes=100, churn="0.01@0..2000", downtime=10)).timeline.faults
    kinds = [fault.kind for fault in faults]
    assert kinds.count("crash") == kinds.count("restart") == pytest.approx(100 * 2000 / 110, rel=0.08)
    assert sizes(simulate(nodes=12, churn="0.02@0..40")) == [12] * 12


def test_frames_and_joules_follow_the_stated_costs():
    costs = {"mtu": 40, "frame_overhead": 10, "send_uj": 2, "receive_uj": 3}
    node = simulate("average", nodes=2, schedule="sync", params={"rounds": 4, "dimension": 10}, **costs).node(0)
    assert (node.payload_bytes_sent, node.frames_sent, node.frames_heard) == (4 * 95, 12, 12)
    assert node.joules == pytest.approx((4 * 95 + 12 * 10) * (2 + 3) * 1e-6)


def test_tracking_follows_each_change():
    result = simulate(topology="ring", nodes=8, track=300, crash="3@80", restart="3@160", cut="0,1@240..")
    assert [(change.tick, change.sizes) for change in result.changes] == [(80, [7]), (160, [8])]
    assert all(3 < change.noticed_after_ticks < 60 for change in result.changes)
    history = result.history[0]
    assert history.true_size == [(0, 8), (80, 7), (160, 8)]
    assert [[size for at, size in history.estimate if at < tick][-1] for tick in (80, 160, 240)] == [8, 7, 8]
    assert min(node.ticks for node in result.nodes) > 300


def test_total_loss_ends_at_a_short_tick_limit_with_no_answer():
    result = simulate(loss=1)
    assert {(node.outcome, node.result) for node in result.nodes} == {("timeout", None)}
    assert (result.max_ticks, result.ok) == (200, False)


def test_a_dead_link_is_named_and_counts_only_while_it_is_in_use():
    dead = {"topology": "path", "nodes": 20, "link": "0,1@oneway,loss=1", "loss": 0.4}
    assert any("from 0 to 1 delivers under" in notice for notice in simulate(**dead).notices)
    assert sizes(simulate(cut="0,1@5..", **dead)) == [1] + [19] * 19


def test_the_real_clock_takes_its_time_and_the_same_faults():
    faults = {"loss": 0.1, "delay": "0..1", "crash": ["1@3", "2@4"], "restart": "1@8"}
    result = run(Scenario("bas", nodes=5, topology="complete", clock="real", tick_ms=20, **faults))
    assert sizes(result) == [4, 4, None, 4, 4]
    assert result.timing.run_s > 0.02 * (max(node.ticks for node in result.nodes) - 2)
    totals = result.totals
    assert totals.link_messages == totals.deliveries + sum(totals.dropped.values()) + totals.in_flight


def test_a_tick_too_short_for_the_machine_is_reported():
    with Processes() as engine:
        result = execute(prepare(Scenario("ems", nodes=4, clock="real", tick_ms=0.001, max_ticks=50)), engine)
    assert any("could not keep up" in notice for notice in result.notices)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"crash": "40@3"}, "no node '40': the nodes are 0 to 39"),
        ({"crash": "4"}, "say when"),
        ({"crash": "4@-1"}, "at least 0"),
        ({"crash": ["4@1", "4@5"]}, "down already"),
        ({"restart": "4@5"}, "is running then"),
        ({"crash": "4@5", "restart": "4@5"}, "another event at that tick"),
        ({"crash": "4@2", "join": "4@5"}, "has run before"),
        ({"loss": 1.5}, "--loss cannot be 1.5"),
        ({"corrupt": "nan"}, "--corrupt cannot be"),
        ({"burst": "0.1"}, "START,END"),
        ({"delay": "3..1"}, "backwards"),
        ({"pause": "4@9..3"}, "must end after it starts"),
        ({"pause": "4@9.."}, "FROM..TO"),
        ({"partition": "1,x@1..2"}, "no node 'x'"),
        ({"topology": "path", "cut": "0,5@1..2"}, "no link"),
        ({"topology": "path", "link": "0,1@los=0.2"}, "did you mean 'loss'"),
        ({"crash": "0,1@5"}, "repeat the option"),
        ({"crash": [(1, 3)]}, "NODE@TICK"),
        ({"downtime": 3}, "without --churn"),
        ({"regressors": "x"}, "reads no data"),
        ({"topology": "ring", "network_seed": 3}, "no effect"),
        ({"churn": "2"}, "at most 1"),
        ({"churn": "0.5@0..9999999"}, "crashes"),
        ({"crash": "4@50", "max_ticks": 20}, "raise it"),
        ({"clock": "real", "engine": "simulator"}, "no real clock"),
    ],
)
def test_bad_faults_are_refused_before_anything_starts(settings, message):
    with pytest.raises(ScenarioError, match=message):
        prepare(Scenario(**settings))
