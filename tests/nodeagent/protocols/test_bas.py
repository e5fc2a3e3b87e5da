import random
from statistics import median

import networkx as nx
import pytest

from nodeagent import wire
from nodeagent.estimators import joint
from nodeagent.protocols.bas import Bas
from nodeagent.randomness import Random
from orchestrator import Scenario, run


def simulate(**options):
    return run(Scenario("bas", engine="simulator", **options))


def sizes(result):
    return {node.result and node.result["size"] for node in result.nodes}


def node(params, degree, seed):
    made = Bas(params, tuple(range(degree)), None, Random(seed))
    made.start()
    return made


def gossip(body):
    return wire.pack([1, 0, 0, b"\0" * 6, 0, 0, 0, None, 0, body])


@pytest.mark.parametrize("seed", range(40))
def test_no_loss_repeat_or_reordering_changes_the_mass(seed):
    rng = random.Random(seed)
    graph = nx.gnp_random_graph(rng.randint(2, 9), 0.5, seed)
    params = Bas.Params(bits=rng.choice([3, 12, 36]), trials=rng.choice([1, 7, 23]), lockstep=rng.random() < 0.3)
    nodes = {k: node(params, graph.degree[k], 100 * seed + k) for k in graph}
    in_flight, newest = [], {}

    def deliver(sender, receiver, payload):
        nodes[receiver].receive(list(graph[receiver]).index(sender), Bas.decode(params, payload))

    def wake(k):
        nodes[k].wake()
        newest[k] = nodes[k].outbox.pop()[1]

    for _ in range(150):
        wake(k := rng.randrange(len(graph)))
        in_flight += [(k, other, newest[k]) for other in graph[k] for _ in range(rng.choice([0, 1, 1, 2]))]
        rng.shuffle(in_flight)
        while in_flight and rng.random() < 0.8:
            deliver(*in_flight.pop())
    for component in nx.connected_components(graph):
        # Once each node's newest message of the newest epoch has got through, nothing is in flight.
        for _ in component:
            for k in component:
                wake(k)
                for other in graph[k]:
                    deliver(k, other, newest[k])
        streams = [Random(100 * seed + k) for k in component]
        expected = [
            sum(
                (stream.word() >> 32 < chance) * 2**params.bits - chance * 2**params.bits // 2**32 for stream in streams
            )
            for chance in joint.chances(params.trials)
        ]
        held = [sum(column) for column in zip(*(nodes[k].holdings() for k in component), strict=True)]
        assert held == [*expected, len(component) * 2**params.bits]


@pytest.mark.parametrize("seed", range(80))
def test_a_node_is_exact_or_has_no_answer(seed):
    rng = random.Random(seed)
    graph = nx.gnp_random_graph(rng.randint(2, 12), rng.choice([0.2, 0.5, 0.9]), seed)
    starved = rng.choice([{}, {}, {"bits": rng.randint(1, 8)}, {"max_size": rng.randint(1, 6)}])
    result = simulate(
        topology=graph,
        seed=seed,
        schedule=rng.choice(["phased", "sync", "poisson"]),
        loss=rng.choice([0, 0.2, 0.5]),
        duplicate=rng.choice([0, 0.3]),
        corrupt=rng.choice([0, 0.05]),
        delay=rng.choice([None, "0..3"]),
        params=starved,
        max_ticks=300 if starved else None,
    )
    for each in result.nodes:
        size = len(nx.node_connected_component(graph, int(each.name)))
        assert (each.result and each.result["size"]) in ((size, None) if starved else (size,))


@pytest.mark.parametrize("bits", [1, 2, 3])
def test_rounding_cannot_pass_for_a_size(bits):
    # Two nodes pass the same few units back and forth, and so agree on whatever rounding has made of the ratios.
    for seed in range(30):
        assert sizes(simulate(nodes=2, seed=seed, params={"bits": bits}, max_ticks=30)) <= {2, None}


@pytest.mark.parametrize("schedule", ["phased", "sync", "poisson"])
@pytest.mark.parametrize("topology", ["path", "ring", "star", "grid", "barbell", "complete"])
def test_every_topology_is_exact_at_30_percent_loss(topology, schedule):
    result = simulate(topology=topology, nodes=14, schedule=schedule, loss=0.3)
    assert result.ok
    assert sizes(result) == {14}


@pytest.mark.parametrize(
    ("options", "seeds", "most_transmissions", "most_bytes"),
    [
        ({}, 30, 20, 1300),
        ({"schedule": "poisson"}, 8, 75, None),
        ({"loss": 0.3}, 8, 80, None),
        ({"topology": "path"}, 5, 80, None),
        # Without momentum this takes about 1,500, and without the cap on stale totals about 900.
        ({"topology": "path", "schedule": "sync"}, 1, 350, None),
        ({"topology": "path", "loss": 0.3}, 1, 700, None),
    ],
)
def test_the_median_node_of_40_stays_within_its_budget(options, seeds, most_transmissions, most_bytes):
    nodes = [each for seed in range(1, seeds + 1) for each in simulate(seed=seed, **options).nodes]
    assert {each.result["size"] for each in nodes} == {40}
    assert median(each.transmissions for each in nodes) <= most_transmissions
    assert not most_bytes or median(each.payload_bytes_sent for each in nodes) <= most_bytes


@pytest.mark.parametrize("schedule", ["phased", "sync", "poisson"])
@pytest.mark.parametrize("delay", [2, 5, 10, 50])
def test_a_long_delay_does_not_make_the_average_ring(schedule, delay):
    for faults in {"delay": str(delay)}, {"link": [f"0,1@delay={delay}"]}:
        result = simulate(nodes=3, topology="path", schedule=schedule, **faults)
        assert sizes(result) == {3}
        assert max(each.ticks for each in result.nodes) < 50 * delay


def test_a_diverging_run_falls_back_and_is_still_exact(monkeypatch):
    monkeypatch.setattr(Bas, "report", lambda self, size: {"size": size, "error_chance": 0, "epoch": self.epoch})
    # Over-relaxing in lock step, without the momentum that lock step needs, is sure to diverge.
    result = simulate(topology="path", nodes=16, schedule="sync", params={"lockstep": False})
    assert {(each.result["size"], each.result["epoch"]) for each in result.nodes} == {(16, 1)}


@pytest.mark.parametrize(
    "body",
    [
        None,
        [8, 1],
        [8, 1, "x" * 23],
        [8, 1.0, b"\0" * 23],
        [-1, 1, b"\0" * 23],
        [33, 1, b"\0" * 23],
        [8, -1, b"\0" * 23],
        [8, 1, b""],
        [8, 1, b"\0" * 24],
        [8, 1, b"\0\0\1"],
        [8, 1, b"\0" * 23 * 9],
    ],
)
def test_a_malformed_body_is_refused(body):
    assert Bas.decode(Bas.Params(), gossip([8, 1, b"\x80" * 23])).body == [0] * 23 + [2**24]
    with pytest.raises(wire.BadPayload):
        Bas.decode(Bas.Params(), gossip(body))


def test_a_neighbour_with_absurd_totals_cannot_make_a_node_send_a_malformed_payload():
    params = Bas.Params(over_relax=False)
    victim = node(params, 1, 1)
    victim.receive(0, Bas.decode(params, gossip([0, 2**64 - 1, b"\xff" * 23 * 8])))
    victim.wake()
    assert Bas.decode(params, victim.outbox[0][1]).epoch == 2
