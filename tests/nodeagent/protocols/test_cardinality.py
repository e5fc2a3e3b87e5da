"""Section VI of the cardinality paper: its two algorithms and its stop rule."""

from fractions import Fraction
from math import lcm
from statistics import fmean, median

import pytest
from scipy import stats

from nodeagent.links import PROTOCOL_STREAM
from nodeagent.protocols.cardinality import AverageConsensus, MaxConsensus
from nodeagent.randomness import Random, derive
from orchestrator import Scenario, run
from orchestrator.planning import prepare


def simulate(protocol, params=None, **options):
    return run(Scenario(protocol, engine="simulator", preset="paper", params=params or {}, **options))


def node(kind, degree=1, seed=1, **params):
    made = kind(kind.Params(**params), tuple(range(degree)), None, Random(seed))
    made.may_stop = True
    made.start()
    return made


def test_the_preset_has_the_papers_settings():
    result = simulate("bas", nodes=2)
    assert result.schedule == "poisson"
    assert [result.params[key] for key in ("bits", "trials", "max_size", "T_q", "T_m")] == [16, 5, 80, 10, 0]


def test_algorithm_2_follows_equations_39_to_42():
    waker, left, right = (node(AverageConsensus, degree, seed, bits=40) for seed, degree in enumerate((2, 3, 6)))
    before = [list(each.held) for each in (waker, left, right)]
    waker.wake()
    request = AverageConsensus.decode(waker.params, waker.outbox.pop()[1])
    for port, neighbour in enumerate((left, right)):
        assert waker.receive(port, AverageConsensus.decode(waker.params, neighbour.receive(0, request))) is None
    for m, (i, j, k) in enumerate(zip(*before, strict=True)):
        after = [each.held[m] for each in (waker, left, right)]
        assert after == pytest.approx([i / 3 + j / 4 + k / 7, i / 3 + 3 * j / 4, i / 3 + 6 * k / 7], abs=4)
        assert sum(after) == i + j + k


@pytest.mark.parametrize("seed", range(1, 7))
def test_algorithm_2_ends_on_the_lcm_of_the_true_averages(seed):
    result = simulate("bas", {"trials": 2, "T": 100}, nodes=12, seed=seed)
    streams = [Random(derive(seed, PROTOCOL_STREAM, plan.life.station)) for plan in prepare(result.scenario).plans]
    averages = [Fraction(sum(stream.uniform() < 0.5 for stream in streams), 12) for _ in range(2)]
    assert {each.result["size"] for each in result.nodes} == {lcm(*(average.denominator for average in averages))}


def test_the_papers_runs_end_and_cost_hundreds_of_12_byte_messages():
    results = [simulate("bas", seed=seed) for seed in range(1, 5)]
    nodes = [each for result in results for each in result.nodes]
    assert all(result.ok for result in results)
    assert {each.result["size"] for each in nodes} == {40}
    assert 250 < median(each.transmissions for each in nodes) < 1000
    assert all(12 <= each.payload_bytes_sent / each.transmissions < 12.6 for each in nodes)


def test_loss_breaks_algorithm_2_and_the_table_says_so():
    result = simulate("bas", nodes=15, loss=0.3)
    assert not any(each.right for each in result.nodes)
    assert "drop --preset paper" in repr(result)


def test_the_table_marks_a_wrong_size():
    result = simulate("bas", {"p": 1e-9}, nodes=6)
    assert {each.result["size"] for each in result.nodes} == {1}
    assert "nodes 0, 1, 2, 3, 4, 5 missed the truth" in repr(result)


@pytest.mark.parametrize(("rule", "steps"), [({}, 10), ({"T_q": 3}, 3), ({"T_m": 2.5, "T_q": 1}, 4)])
def test_a_node_stops_after_its_estimate_has_held_for_the_set_steps(rule, steps):
    alone = node(AverageConsensus, degree=0, **rule)
    resting = [alone.wake() or alone.resting for _ in range(steps)]
    assert alone.estimate == 1
    assert resting == [False] * (steps - 1) + [True]


@pytest.mark.parametrize(
    ("stop", "stops", "resumes"), [("resume", True, True), ("final", True, False), ("wakes", False, True)]
)
def test_the_three_readings_of_the_rule(stop, stops, resumes):
    listener = node(MaxConsensus, stop=stop)
    first = listener.estimate
    for _ in range(10):
        listener.receive(0, [0] * 5)
    assert listener.resting == stops
    listener.receive(0, [65_000] * 5)
    assert (not listener.resting) == (listener.estimate > first) == resumes


def test_a_stop_after_a_fixed_time():
    assert {each.transmissions for each in simulate("ems", {"rounds": 7}).nodes} == {7}


def test_a_final_stop_leaves_many_nodes_short_of_the_maximum():
    held = []
    for seed in range(1, 16):
        best = simulate("ems", {"rounds": 1}, seed=seed, topology="complete").nodes[0].result["size"]
        held += [each.result["size"] == best for each in simulate("ems", {"stop": "final"}, seed=seed).nodes]
    assert 0.15 < fmean(held) < 0.65


@pytest.mark.parametrize(
    ("protocol", "distribution", "shape"),
    [("ems", "uniform", 6), ("ems", "exponential", 6), ("ems", "beta", 6), ("bas", "normal", 3)],
)
def test_each_continuous_estimator_has_its_distribution_on_the_network(protocol, distribution, shape):
    params = {"distribution": distribution, "trials": 6}
    answers = [
        simulate(protocol, params, nodes=3, topology="complete", seed=seed).nodes[0].result for seed in range(150)
    ]
    assert stats.kstest([shape * 3 / answer["size"] for answer in answers], stats.gamma(shape).cdf).pvalue > 0.001


def test_the_bernoulli_maximum_on_the_network():
    result = simulate("ems", {"distribution": "bernoulli", "trials": 2000}, seed=2)
    assert result.nodes[0].result["size"] == pytest.approx(40, rel=0.1)


def test_an_infinite_bernoulli_estimate_is_no_answer():
    result = simulate("ems", {"distribution": "bernoulli", "theta": 0.3})
    assert result.ok
    assert {each.result for each in result.nodes} == {None}
    assert "raise -p theta" in repr(result)


@pytest.mark.parametrize("protocol", ["ems", "bas"])
def test_processes_give_the_simulators_digest(protocol):
    simulated = simulate(protocol, nodes=6)
    assert run(simulated.scenario.replace(engine="processes")).digest == simulated.digest
