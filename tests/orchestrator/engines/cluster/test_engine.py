"""Orders of events that real hosts cannot be made to show on cue."""

import queue
from types import SimpleNamespace

import pytest

from nodeagent import control
from nodeagent.ledger import Counts, Outcome
from orchestrator import Scenario
from orchestrator.engines.base import Gathered
from orchestrator.engines.cluster.engine import Placement, _Run
from orchestrator.engines.cluster.hosts import Host
from orchestrator.engines.processes import conduct
from orchestrator.planning import prepare


@pytest.mark.parametrize("last_words", [[], [control.Finished()]], ids=["reported", "finished"])
def test_a_host_lost_after_its_nodes_ended_frees_their_neighbours_and_fails_the_run(last_words):
    job, gathered, orders = prepare(Scenario("bas", topology="path", nodes=2)), Gathered(), []
    placement = Placement(job.network, [Host(f"tcp://127.0.0.1:{port}", str(port), 1) for port in (1, 2)])
    (early, late), (first, second) = placement.homes, (plan.life.station for plan in job.plans)
    fleet = SimpleNamespace(reports=queue.SimpleQueue(), order=lambda *order: orders.append(order))
    run = _Run(fleet, placement, job, gathered)
    early.lost = "it was lost"
    for host, reports in [
        (early, [control.Listening({0: ""})]),
        (late, [control.Listening({1: ""}), control.Wired()]),
        (early, [control.Wired(), control.Ended(Outcome(first, "stopped", 1, Counts())), *last_words, None]),
        (late, [control.Ended(Outcome(second, "stopped", 1, Counts())), control.Finished()]),
    ]:
        for report in reports:
            fleet.reports.put((host, report))
    conduct(2, {early.name, late.name}, run.order, run.report, gathered, lambda _: None, 0)
    assert (late, control.Lost([first])) in orders
    assert [gathered.outcomes[station].error for station in (first, second)] == ["it was lost", None]
