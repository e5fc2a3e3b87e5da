from statistics import fmean, median

import pytest

from nodeagent import wire
from nodeagent.estimators import logscale
from nodeagent.links import PROTOCOL_STREAM
from nodeagent.protocols.ems import Ems
from nodeagent.randomness import Random, derive
from orchestrator import Scenario, run
from orchestrator.planning import prepare


def simulate(**options):
    return run(Scenario("ems", engine="simulator", **options))


def central_estimate(result):
    """What one observer of every node's draws would say."""
    trials, bits = result.params["trials"], result.params["bits"]
    streams = [Random(derive(result.seed, PROTOCOL_STREAM, it.life.station)) for it in prepare(result.scenario).plans]
    drawn = [[logscale.draw(stream, bits) for _ in range(trials)] for stream in streams]
    return logscale.size([max(column) for column in zip(*drawn, strict=True)], bits)


def pair(params):
    nodes = [Ems(params, (0,), None, Random(seed)) for seed in (1, 2)]
    for node in nodes:
        node.start()
    return nodes


def speak(node, listener=None):
    node.wake()
    payload = node.outbox.pop()[1]
    if listener:
        listener.receive(0, Ems.decode(node.params, payload))
    return wire.unpack(payload)[-1]


def test_every_node_stops_on_the_true_maximum_within_20_transmissions():
    results = [simulate(seed=seed) for seed in range(1, 16)]
    for result in results:
        assert {node.result["size"] for node in result.nodes} == {central_estimate(result)}
    assert median(node.transmissions for result in results for node in result.nodes) <= 20


@pytest.mark.parametrize("schedule", ["phased", "sync", "poisson"])
@pytest.mark.parametrize("params", [{}, {"trials": 1}, {"trials": 30, "bits": 5}, {"trials": 9, "bits": 13}])
def test_faults_do_not_change_the_answer(schedule, params):
    faults = {"loss": 0.4, "duplicate": 0.2, "corrupt": 0.05, "delay": "0..3"}
    result = simulate(nodes=12, topology="ring", schedule=schedule, params=params, **faults)
    assert {node.result["size"] for node in result.nodes} == {central_estimate(result)}


@pytest.mark.parametrize("nodes", [1, 3])
def test_the_interval_covers_95_percent_on_the_network(nodes):
    answers = [simulate(nodes=nodes, seed=seed, params={"trials": 10}).nodes[0].result for seed in range(600)]
    covered = fmean(answer["interval"][0] <= nodes <= answer["interval"][1] for answer in answers)
    assert covered == pytest.approx(0.95, abs=0.03)


def test_a_node_sends_everything_then_changes_then_nothing():
    a, b = pair(Ems.Params())
    assert speak(a) == bytes(a.own)
    speak(b, a)
    risen = [int(theirs) for mine, theirs in zip(a.own, b.own, strict=True) if theirs > mine]
    assert speak(a, b)[13:] == bytes(risen)
    # The first message was lost, which a's digest and b's now show.
    assert speak(b, a) == bytes(b.own)
    assert speak(a, b) == bytes(map(max, a.own, b.own))
    speak(b, a)
    assert speak(a, b) is None
    assert a.digest == b.digest


@pytest.mark.parametrize(
    "body", [7, "text", [], b"", b"\x80", b"\0\0", b"\x80\0", b"\x80\0\1\2", b"\0\x20\1", b"\x80\x20\1\2", b"\0" * 11]
)
def test_a_malformed_body_is_refused(body):
    def decode(body):
        return Ems.decode(Ems.Params(trials=10), wire.pack([1, 0, 0, b"\0" * 6, 0, 0, 0, 1, 0, body])).body

    assert decode(b"\x80\x40\1\2") == ((0, 1), (9, 2))
    with pytest.raises(wire.BadPayload):
        decode(body)
