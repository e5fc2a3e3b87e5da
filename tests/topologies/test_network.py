import networkx as nx
import numpy as np
import pytest

from topologies import InputError, Network, generate, hops, read_topology, write_network


@pytest.mark.parametrize("batch", [7, 4096])
def test_hops_components_and_diameter_match_networkx(batch, monkeypatch):
    monkeypatch.setattr(hops, "BATCH", batch)
    graphs = [nx.gnm_random_graph(40, 20 + 2 * seed, seed=seed) for seed in range(60)]
    graphs += [nx.random_regular_graph(3 + seed % 4, 150, seed=seed) for seed in range(12)]
    graphs += [nx.disjoint_union(nx.cycle_graph(9), nx.path_graph(length)) for length in (1, 4, 6)]
    for graph in graphs:
        network = Network.from_networkx(graph)
        components = sorted(map(sorted, nx.connected_components(graph)))
        assert network.components == components
        assert network.neighbours == [sorted(graph[node]) for node in graph]
        assert network.diameter() == max(nx.diameter(graph.subgraph(nodes).copy()) for nodes in components)
        assert network.hops_from(3) == nx.single_source_shortest_path_length(graph, 3)
        assert list(network.hops_from(3).values()) == sorted(network.hops_from(3).values())


def test_without_keeps_names_and_drops_the_loss_of_what_goes():
    ring = generate("ring", 5, None, 1)
    network = Network(ring.names, ring.links, loss={(0, 1): 0.1, (3, 2): 0.2, (1, 2): 0.3})
    assert network.without([0], [(3, 2)]) == Network(ring.names, ((1, 2), (3, 4)), loss={(1, 2): 0.3})


def test_from_a_directed_multigraph():
    graph = nx.MultiDiGraph([((0, 1), "b"), ((0, 1), "b"), ("b", "b")])
    graph.add_edge(7, "b", loss=np.float64(0.25))
    graph.add_edge("b", 7, pdr=0.9)
    graph.nodes[7]["pos"] = np.array([1, 2])
    network = Network.from_networkx(graph)
    assert network == Network(("(0, 1)", "b", "7"), ((0, 1), (1, 2)), (None, None, (1, 2)), {(2, 1): 0.25, (1, 2): 0.1})
    assert "directed" in network.notices[0]
    assert network.notices[1:] == ("the graph: merged 1 parallel link, dropped 1 self-loop",)


@pytest.mark.parametrize(
    ("graph", "message"), [(nx.Graph([(1, "1")]), "two nodes named '1'"), (nx.Graph(), "no nodes")]
)
def test_bad_graphs(graph, message):
    with pytest.raises(InputError, match=message):
        Network.from_networkx(graph)


@pytest.mark.parametrize(
    "network",
    [
        generate("geometric", 40, None, 2),
        Network(("alone",), ()),
        Network(
            ("z", "007", "1.0", ' "é"\n', "e\u0301", ""),
            ((0, 1), (0, 3), (1, 2), (2, 3)),
            ((0.1, 1 / 3, 2.0), None, None, (0.0, 0.0, 0.0), None, None),
            {(0, 1): 0.1, (1, 0): 1 / 3, (3, 0): 0.0, (2, 3): 1e-7, (3, 2): 1e-7},
        ),
    ],
)
def test_round_trips(network, tmp_path):
    write_network(network, tmp_path / "network.json")
    read = read_topology(tmp_path / "network.json")
    assert (read, read.notices) == (network, ())
    assert Network.from_networkx(network.to_networkx()) == network
