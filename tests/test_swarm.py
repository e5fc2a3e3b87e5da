"""One seed draws a network, a schedule, a protocol and a mix of faults, and the run is held to every promise.

For more seeds than CI takes: python tests/test_swarm.py --seeds 50000 --max-nodes 4
"""

import argparse
import math
import random
import shlex
from collections import Counter
from functools import partial

import networkx as nx
import numpy as np
import pytest

from orchestrator import Scenario, run
from orchestrator.planning import prepare
from orchestrator.scenario import flag

PROTOCOLS = [
    *[("bas", {})] * 6,
    *[("ems", {"trials": 16})] * 2,
    ("sps", {}),
    ("sps", {"strategy": "consensus"}),
    ("sps", {"strategy": "mixed"}),
    ("average", {"rounds": 6}),
]


def draw(seed, max_nodes):
    rng = random.Random(f"{seed} {max_nodes}")
    protocol, params = rng.choice(PROTOCOLS)
    # Even on a log scale: small networks find the most for their cost.
    nodes = int(2 * ((max_nodes + 1) / 2) ** rng.random())
    settings = {"seed": seed, "nodes": nodes, "schedule": rng.choice(["phased", "sync", "poisson"]), "params": params}
    if topology := rng.choice([None, None, None, "path", "ring", "star", "grid", "barbell", "complete"]):
        settings["topology"] = topology
    links = prepare(Scenario("average", **settings | {"params": {}})).network.links

    def sometimes(key, *choices, chance=0.3):
        if rng.random() < chance:
            settings[key] = rng.choice(choices)

    sometimes("loss", 0.05, 0.2, 0.4, chance=0.5)
    sometimes("burst", "0.05,0.3", "0.1,0.5,0.8", chance=0.15)
    sometimes("delay", "0..1", "0..3", "2", "5", "9..10", "0.5..6")
    sometimes("duplicate", 0.1, 0.5)
    sometimes("corrupt", 0.02, 0.1, chance=0.2)
    sometimes("mtu", 400, chance=0.1)
    sometimes("link", ["{},{}@oneway,loss=0.5,delay=0..4".format(*rng.choice(links))], chance=0.15)
    if protocol in ("bas", "ems"):
        sometimes("min_ticks", 0, chance=0.5)
    # Faults fall all through the time that a run takes, so that some strike while nodes are stopping.
    span = rng.choice([6, 15, 40, 120])

    def interval(may_be_open=True):
        start = rng.randrange(span)
        return f"{start}..{'' if may_be_open and rng.random() < 0.3 else start + rng.choice([1, 2, 3, 5, 12])}"

    for node in rng.sample(range(nodes), rng.choice([0, 0, 1, 1, 2])):
        tick, kinds = 0, ["join"] * (rng.random() < 0.25) + ["crash", "restart"] * 2
        for kind in kinds[: rng.randint(1, len(kinds))]:
            tick += 1 + rng.randrange(span if kind != "restart" else rng.choice([3, 12]))
            settings.setdefault(kind, []).append(f"{node}@{tick}")
    for _ in range(rng.choice([0, 0, 1, 2])):
        side = ",".join(map(str, rng.sample(range(nodes), rng.randint(1, nodes - 1))))
        settings.setdefault("partition", []).append(f"{side}@{interval()}")
    sometimes("cut", ["{},{}@{}".format(*rng.choice(links), interval()) for _ in range(2)])
    sometimes("pause", [f"{rng.randrange(nodes)}@{interval(may_be_open=False)}"])
    sometimes("churn", f"{round(1 / nodes / span, 5)}@0..{span}", chance=0.15)
    return protocol, settings


def command(protocol, settings, engine):
    words = ["gossiplab", "run", protocol, "--engine", engine]
    for key, value in settings.items():
        items = [f"{k}={v}" for k, v in value.items()] if key == "params" else value
        for item in items if isinstance(items, list) else [items]:
            words += [flag(key), str(item)]
    return shlex.join(words)


def graphs_over_time(result, settings):
    """The live network at the start and after each fault, worked out apart from the orchestrator's timeline."""
    whole = result.graph.to_networkx()
    for tick in sorted({0, *(fault.tick for fault in result.faults)}):
        graph, down = whole.copy(), {fault.nodes[0] for fault in result.faults if fault.kind == "join"}
        for fault in result.faults:
            if fault.tick <= tick and fault.kind in ("crash", "restart", "join"):
                (down.add if fault.kind == "crash" else down.discard)(fault.nodes[0])
        for kind in "partition", "cut":
            for text in settings.get(kind, []):
                names, since, until = text.replace("..", "@").split("@")
                if int(since) <= tick < int(until or tick + 1):
                    side = names.split(",")
                    graph.remove_edges_from([side] if kind == "cut" else list(nx.edge_boundary(whole, side)))
        graph.remove_nodes_from(down)
        yield graph


def metropolis(graph, vectors, rounds):
    values = {name: np.array(vectors[int(name)]) for name in graph}
    for _ in range(rounds):
        values = {
            i: x + sum((values[j] - x) / (1 + max(graph.degree[i], graph.degree[j])) for j in graph[i])
            for i, x in values.items()
        }
    return values


def check(result, settings):
    totals, graphs = result.totals, list(graphs_over_time(result, settings))
    assert result.ok, {node.name: (node.outcome, node.error) for node in result.nodes if node.outcome != "stopped"}
    accounted = totals.deliveries + sum(totals.dropped.values()) + totals.in_flight
    assert totals.link_messages + totals.duplicates == accounted
    assert "malformed" not in totals.dropped

    if "min_ticks" in settings:
        for node in result.nodes:
            if node.result:
                had = {len(nx.node_connected_component(graph, node.name)) for graph in graphs if node.name in graph}
                assert node.component_size in had
                assert result.protocol != "bas" or node.result["size"] == node.component_size
        return
    assert {node.name for node in result.nodes if node.outcome == "stopped"} == set(graphs[-1])
    for component in nx.connected_components(graphs[-1]):
        nodes = [result.node(name) for name in component]
        assert all(node.result and node.component_size == len(component) for node in nodes)
        assert all(node.ticks > result.min_ticks for node in nodes)
        if result.protocol == "bas":
            assert {node.result["size"] for node in nodes} == {len(component)}
        elif result.protocol == "ems":
            assert len({node.result["size"] for node in nodes}) == 1
        elif result.protocol == "sps" and not settings["params"]:
            assert len({str(node.result["box"]) for node in nodes}) == 1
    if result.protocol == "average":
        expected = metropolis(graphs[-1], prepare(result.scenario).task.data, settings["params"]["rounds"])
        for name, value in expected.items():
            np.testing.assert_allclose(result.node(name).result["value"], value)


def trial(seed, max_nodes, engine="simulator"):
    """The protocol, whether the first answer covered the truth, and what went wrong if anything did."""
    protocol, settings = draw(seed, max_nodes)
    try:
        result = run(Scenario(protocol, engine=engine, **settings))
        check(result, settings)
        if engine != "simulator":
            twin = run(result.scenario.replace(engine="simulator"))
            assert (result.digest, result.totals) == (twin.digest, twin.totals)
            assert [node.result for node in result.nodes] == [node.result for node in twin.nodes]
    except Exception as error:
        return protocol, None, f"{error!r:.300}\nreplay: {command(protocol, settings, engine)}"
    return protocol, next((node.right for node in result.nodes if node.result), None), None


def coverage_faults(trials):
    counts = Counter((protocol, right) for protocol, right, _ in trials)
    for protocol, level in ("ems", 0.95), ("sps", 0.9):
        runs = counts[protocol, True] + counts[protocol, False]
        print(f"{protocol} covered the truth in {counts[protocol, True]:,} of {runs:,} runs")
        if abs(counts[protocol, True] - level * runs) > 1 + 4 * math.sqrt(runs * level * (1 - level)):
            yield f"{protocol} is off its level of {level}"


@pytest.mark.parametrize(
    ("seeds", "max_nodes", "engine"), [(1200, 4, "simulator"), (40, 16, "simulator"), (25, 6, "processes")]
)
def test_swarm(seeds, max_nodes, engine):
    trials = [trial(seed, max_nodes, engine) for seed in range(1, seeds + 1)]
    faults = [*(fault for _, _, fault in trials if fault), *coverage_faults(trials)]
    assert not faults, "\n".join(faults)


if __name__ == "__main__":
    from concurrent.futures import ProcessPoolExecutor

    parser = argparse.ArgumentParser()
    for name, default in (
        ("--seeds", 1000),
        ("--first", 1),
        ("--max-nodes", 4),
        ("--jobs", 2),
        ("--engine", "simulator"),
    ):
        parser.add_argument(name, type=type(default), default=default)
    options = parser.parse_args()
    done = []
    with ProcessPoolExecutor(options.jobs) as pool:
        one = partial(trial, max_nodes=options.max_nodes, engine=options.engine)
        for outcome in pool.map(one, range(options.first, options.first + options.seeds), chunksize=10):
            done.append(outcome)
            if outcome[2]:
                print(outcome[2], flush=True)
    failed = sum(fault is not None for _, _, fault in done) + len(list(coverage_faults(done)))
    print(f"{len(done):,} seeds, {failed} failed")
    raise SystemExit(failed > 0)
