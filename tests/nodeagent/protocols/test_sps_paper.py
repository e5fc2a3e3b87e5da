"""The distributed SPS paper, claim by claim, on simulated networks."""

import math
import statistics

import networkx as nx
import numpy as np
import pytest

from nodeagent.estimators.sps import RankTest, region_of_records
from orchestrator import Scenario, run
from orchestrator.centralized import centralized_sps
from orchestrator.planning import prepare

TRUTH = np.array([0.2, 0.3, 0.4])


def paper(**params):
    return Scenario("sps", nodes=40, engine="simulator", preset="paper", params=params)


def central(scenario, weights):
    """The centralized region of the run's records, with record i weighted by c_i as in (13) and (14)."""
    job = prepare(scenario)
    held = [(record, math.sqrt(c)) for (record,), c in zip(job.task.data, weights, strict=True) if c]
    rows = np.array([np.multiply(record[1:], root) for record, root in held])
    test = RankTest(*(job.setup.params[key] for key in ("m", "q", "shaped", "tie_seed")))
    return region_of_records([record[0] for record, _ in held], rows[:, :-1], rows[:, -1], test)


def assert_same(region, reference, within=1e-8):
    assert region.estimate == pytest.approx(reference.estimate, abs=within)
    assert region.box == pytest.approx(reference.box, rel=within, abs=within)


def metropolis(network):
    weights = np.zeros((len(network.names),) * 2)
    for i, j in network.links:
        weights[i, j] = weights[j, i] = 1 / (1 + max(len(network.neighbours[i]), len(network.neighbours[j])))
    return weights + np.diag(1 - weights.sum(axis=1))


def within_hops(network, hops):
    return np.linalg.matrix_power(metropolis(network), hops) > 0


def test_section_2_the_region_surrounds_the_least_squares_estimate():
    rng = np.random.default_rng(1)
    regressors, measurements = rng.normal(size=(25, 4)), rng.normal(size=25)
    region = centralized_sps(regressors, measurements)
    assert region.estimate == pytest.approx(np.linalg.lstsq(regressors, measurements)[0])
    assert region.contains(region.estimate)


@pytest.mark.parametrize(
    ("records", "m", "q", "shaped"),
    [(1, 10, 1, False), (2, 10, 1, True), (3, 10, 1, True), (5, 10, 1, False), (12, 4, 2, True), (12, 2, 1, False)],
)
def test_equation_6_the_level_is_1_minus_q_over_m_even_with_ties(records, m, q, shaped):
    rng, runs, covered = np.random.default_rng(records), 1000, 0
    for seed in range(runs):
        regressors = rng.choice([-1.0, 1.0], (records, 3))
        # Noise of ±1 ties the sums at the truth far more often than any continuous noise.
        measurements = regressors @ TRUTH + rng.choice([-1.0, 1.0], records)
        covered += centralized_sps(regressors, measurements, m, q, seed=runs * records + seed, shaped=shaped).contains(
            TRUTH
        )
    level = 1 - q / m
    assert covered / runs == pytest.approx(level, abs=3.3 * math.sqrt(level * (1 - level) / runs))


@pytest.mark.parametrize("preset", ["paper", None])
@pytest.mark.parametrize("loss", [0, 0.3])
def test_section_3a_flooding_gives_every_node_the_centralized_region(preset, loss):
    scenario = paper(bits=64).replace(preset=preset, loss=loss)
    result = run(scenario)
    assert {node.result["region"] for node in result.nodes} == {0}
    assert_same(result.region(), central(scenario, np.ones(40)))


def test_section_3a_a_flooding_packet_grows_from_one_record_to_all():
    results = [run(paper(rounds=rounds)) for rounds in (1, 15, 16)]
    for number, neighbours in enumerate(results[0].graph.neighbours):
        first, before, after = (result.nodes[number].result["values_received"] for result in results)
        assert (first, after - before) == (4 * len(neighbours), 40 * 4 * len(neighbours))


@pytest.mark.parametrize("rounds", [1, 4, 30])
def test_equation_10_consensus_weighs_the_records_by_powers_of_the_metropolis_matrix(rounds):
    scenario = paper(strategy="consensus", rounds=rounds)
    result = run(scenario)
    for node, weights in enumerate(np.linalg.matrix_power(metropolis(result.graph), rounds)):
        assert_same(result.region(node), central(scenario, weights), within=1e-6)


@pytest.mark.parametrize(("m", "truth", "values"), [(10, (1, 2, 3), 90), (4, (1, 2), 20), (100, (1,), 200)])
def test_section_3b_a_consensus_message_holds_d_cons_values(m, truth, values):
    result = run(paper(strategy="consensus", rounds=1, m=m, truth=truth))
    assert [node.result["values_received"] / values for node in result.nodes] == list(map(len, result.graph.neighbours))


@pytest.mark.parametrize("options", [{}, {"schedule": "poisson", "loss": 0.3, "delay": "0..2", "duplicate": 0.2}])
def test_section_3d_consensus_ends_at_the_centralized_region(options):
    scenario = paper(strategy="consensus", variance=1, shaped=True).replace(nodes=20, **options)
    result = run(scenario)
    for node in range(20):
        assert_same(result.region(node), central(scenario, np.ones(20)), within=1e-7)


def test_section_3c_mixed_floods_and_then_averages_the_tables():
    # On a ring, every table passes D_cons = 20 values at the same round, the third, with 7 records of 3.
    scenario = paper(strategy="mixed", m=4, truth=(1, 2), rounds=8).replace(nodes=20, topology="ring")
    result = run(scenario)
    weights = np.linalg.matrix_power(metropolis(result.graph), 5) @ within_hops(result.graph, 3)
    for node in range(20):
        assert_same(result.region(node), central(scenario, weights[node]), within=1e-6)
        assert result.node(node).result["values_received"] == 2 * ((1 + 3 + 5) * 3 + 5 * 20)


@pytest.mark.parametrize("preset", ["paper", None])
@pytest.mark.parametrize("rounds", [0, 1, 2, 3])
def test_equation_13_truncated_flooding_holds_the_records_within_that_many_hops(preset, rounds):
    scenario = paper(rounds=rounds, bits=64).replace(preset=preset, schedule="sync")
    result = run(scenario)
    for node, weights in enumerate(within_hops(result.graph, rounds)):
        assert_same(result.region(node), central(scenario, weights))


@pytest.mark.parametrize(
    ("params", "options"),
    [
        ({"rounds": 0}, {}),
        ({"rounds": 2, "noise": "cauchy", "step": 1}, {"loss": 0.3, "mtu": 40}),
        ({"budget": 20, "noise": "varying"}, {}),
        ({"strategy": "consensus", "rounds": 1, "noise": "laplace"}, {}),
        ({"strategy": "consensus", "rounds": 4, "variance": 1e-12}, {"loss": 0.3}),
        ({"strategy": "mixed", "rounds": 4, "m": 4, "truth": (1,)}, {}),
    ],
    ids=str,
)
def test_section_3d_truncation_keeps_the_level(params, options):
    scenario = Scenario("sps", nodes=6, engine="simulator", params=params, **options)
    shares = [run(scenario.replace(seed=seed)).extras["coverage"] for seed in range(300)]
    error = statistics.stdev(shares) / math.sqrt(len(shares))
    assert statistics.fmean(shares) == pytest.approx(1 - 1 / params.get("m", 10), abs=3.3 * error)


def test_section_4_counts_at_11_neighbours_and_a_region_that_shrinks():
    large = paper().replace(nodes=100)
    four, thirty = (run(large.replace(params={"strategy": "consensus", "rounds": rounds})) for rounds in (4, 30))
    flooded = run(large)
    node = next(node for node, degree in nx.degree(flooded.graph.to_networkx()) if degree == 11)
    assert [result.node(node).result["values_received"] for result in (four, thirty)] == [3960, 29700]
    assert four.region(node).volume() > thirty.region(node).volume() > flooded.region(node).volume()


def test_figure_5_flooding_beats_consensus_for_the_same_budget():
    def diameter(strategy):
        result = run(paper(strategy=strategy, budget=3000).replace(nodes=100))
        return statistics.median(result.region(node).diameter for node in range(100))

    assert diameter("flooding") < diameter("consensus")
