from collections import Counter
from dataclasses import replace
from random import Random

import networkx as nx
import pytest

from topologies import KINDS, InputError, Network, generate, split


def cut(network, hosts):
    return sum(hosts[a] != hosts[b] for a, b in network.links)


@pytest.mark.parametrize("seed", range(1, 4))
@pytest.mark.parametrize("has_positions", [True, False])
def test_three_hosts_cut_under_a_tenth_of_a_geometric_graph(seed, has_positions):
    network = generate("geometric", 1000, None, seed)
    if not has_positions:
        network = replace(network, positions=None)
    hosts = split(network, [1, 1, 1])
    assert sorted(Counter(hosts).values()) == [333, 333, 334]
    assert cut(network, hosts) < 0.1 * len(network.links)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weights", [[1], [8, 2], [0, 1, 0.5], [3, 1, 4, 1, 5, 0]])
def test_sizes_follow_the_weights(kind, weights):
    for nodes in 1, 2, 5, 50:
        hosts = split(generate(kind, nodes, None, 1), weights)
        assert len(hosts) == nodes
        for host, weight in enumerate(weights):
            assert abs(hosts.count(host) - nodes * weight / sum(weights)) <= (weight > 0)


@pytest.mark.parametrize(
    ("graph", "hosts", "least"),
    [
        (nx.path_graph(90), 3, 2),
        (nx.barbell_graph(20, 0), 2, 1),
        (nx.disjoint_union_all([nx.cycle_graph(10)] * 3), 3, 0),
        (nx.empty_graph(9), 2, 0),
    ],
)
def test_finds_the_plain_cut_whatever_the_order_of_nodes(graph, hosts, least):
    shuffled = nx.Graph()
    shuffled.add_nodes_from(Random(1).sample(list(graph), len(graph)))
    shuffled.add_edges_from(graph.edges)
    network = Network.from_networkx(shuffled)
    assert cut(network, split(network, [1] * hosts)) == least


@pytest.mark.parametrize("weights", [[], [0], [1, -1], [float("nan")]])
def test_bad_weights(weights):
    with pytest.raises(InputError, match="weights"):
        split(generate("ring", 4, None, 1), weights)
