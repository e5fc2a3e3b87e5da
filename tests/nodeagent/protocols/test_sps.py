"""The default SPS protocols: traffic, faults, truncation, and what they may not depend on."""

import random
import statistics

import pytest

from orchestrator import Scenario, run


def sps(params=None, **options):
    return run(Scenario("sps", params=params or {}, **{"engine": "simulator"} | options))


@pytest.mark.parametrize("schedule", ["phased", "sync", "poisson"])
def test_no_neighbour_brings_a_record_twice_and_most_skip_most(schedule):
    result = sps(nodes=100, schedule=schedule)
    degrees = map(len, result.graph.neighbours)
    each = [node.result["values_received"] / degree for node, degree in zip(result.nodes, degrees, strict=True)]
    assert result.groups[0].agreeing == 100
    assert max(each) <= 400
    assert statistics.median(each) <= (250 if schedule == "poisson" else 200)


def test_flooding_finishes_when_long_payloads_would_not_get_through():
    result = sps(mtu=100, loss=0.3)
    assert result.ok
    assert {node.result["region"] for node in result.nodes} == {0}
    assert result.region().box.tolist() == sps().region().box.tolist()
    assert result.totals.frames < 1.1 * result.totals.transmissions


@pytest.mark.parametrize(
    "params",
    [{}, {"rounds": 3}, {"budget": 90}, {"strategy": "consensus", "rounds": 9}, {"strategy": "mixed", "m": 3}],
    ids=str,
)
def test_traffic_and_stops_do_not_depend_on_the_measurements(params):
    def conduct(**data):
        nodes = sps(params | data | {"bits": 16}, nodes=12, mtu=60, loss=0.1).nodes
        return [(n.ticks, n.payload_bytes_sent, n.payload_bytes_received, n.result["values_received"]) for n in nodes]

    assert conduct() == conduct(noise="cauchy", truth=(1e6, -3, 0)) == conduct(truth=(0, 0, 0), variance=1e-20)


@pytest.mark.parametrize("strategy", ["flooding", "consensus", "mixed"])
@pytest.mark.parametrize("budget", [0, 3, 250, 500])
def test_a_budget_is_never_passed_and_every_node_has_a_region(strategy, budget):
    result = sps({"strategy": strategy, "budget": budget}, loss=0.1)
    assert result.ok
    assert budget - 90 < max(node.result["values_received"] for node in result.nodes) <= budget


@pytest.mark.parametrize("strategy", ["flooding", "consensus"])
@pytest.mark.parametrize("limit", ["rounds", "budget"])
def test_a_limit_that_is_never_reached_leaves_the_local_stop(strategy, limit):
    free, limited = (sps({"strategy": strategy} | extra, nodes=10) for extra in ({}, {limit: 10**7}))
    assert limited.ok
    assert limited.region().box == pytest.approx(free.region().box)


def test_total_loss_gives_no_answer_unless_the_run_is_truncated():
    assert {(node.outcome, node.result) for node in sps(nodes=4, loss=1).nodes} == {("timeout", None)}
    alone = sps({"strategy": "consensus", "rounds": 60, "truth": (1,), "variance": 0}, nodes=4, loss=1)
    assert [node.result["estimate"] for node in alone.nodes] == [pytest.approx([1], rel=1e-3)] * 4


@pytest.mark.parametrize("strategy", ["consensus", "mixed"])
@pytest.mark.parametrize("topology", [None, "path", "barbell", "star"])
def test_averaging_stops_and_agrees_while_most_of_the_mass_is_in_flight(strategy, topology):
    hardship = {"schedule": "poisson", "loss": 0.4, "delay": "0..1", "max_ticks": 1500}
    result = sps({"strategy": strategy, "m": 3, "truth": (1,)}, nodes=12, topology=topology, **hardship)
    assert result.ok
    assert result.groups[0].agreeing == 12


def test_a_restarted_node_brings_back_the_same_record():
    assert sps(crash="7@3", restart="7@5").region().box.tolist() == sps().region().box.tolist()


@pytest.mark.parametrize("seed", range(40))
def test_after_any_faults_each_node_has_the_estimate_of_its_component(seed):
    draw = random.Random(seed)
    nodes, strategy = draw.randint(2, 9), draw.choice(["flooding", "flooding", "consensus"])
    rows = [draw.randrange(nodes) for _ in range(3 * nodes)]
    result = sps(
        {"strategy": strategy},
        nodes=nodes,
        seed=seed,
        topology=draw.choice([None, "path", "star", "complete"]),
        schedule=draw.choice(["phased", "sync", "poisson"]),
        data={"node": rows, "y": [draw.gauss(5, 1) for _ in rows]},
        response="y",
        loss=draw.choice([0, 0.3]),
        delay=draw.choice([None, "0..3"]),
        duplicate=draw.choice([0, 0.2]),
        corrupt=draw.choice([0, 0.05]),
        mtu=draw.choice([None, 80]),
        crash=f"0@{draw.randint(1, 5)}",
        restart=draw.choice([(), f"0@{draw.randint(6, 12)}"]),
        partition=draw.choice([(), "1@2..", "1@3..9"]),
    )
    assert result.ok
    for node in result.nodes:
        if node.outcome == "stopped":
            assert node.result["estimate"] == pytest.approx(node.truth, abs=1e-3)


@pytest.mark.parametrize("strategy", ["flooding", "consensus", "mixed"])
def test_processes_give_what_the_simulator_gives(strategy):
    simulated, real = (
        sps({"strategy": strategy, "m": 3, "budget": 900}, nodes=8, loss=0.2, engine=engine)
        for engine in ("simulator", "processes")
    )
    assert real.digest == simulated.digest
    assert [node.result for node in real.nodes] == [node.result for node in simulated.nodes]
