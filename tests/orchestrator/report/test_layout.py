import networkx as nx
import numpy as np
import pytest

from orchestrator.report.layout import layout
from topologies import Network, generate


def distances(points):
    return np.abs(points[:, None] - points)[np.triu_indices(len(points), 1)]


def test_hops_alone_recover_a_geometric_network():
    network = generate("geometric", 400, None, 1)
    found = layout(Network(network.names, network.links))
    assert np.corrcoef(distances(found), distances(layout(network)))[0, 1] > 0.95


@pytest.mark.parametrize(
    "graph",
    [nx.star_graph(200), nx.complete_graph(9), nx.path_graph(3), nx.empty_graph(7), nx.caveman_graph(5, 4)],
    ids=str,
)
def test_no_two_nodes_share_a_spot(graph):
    points = layout(Network.from_networkx(graph))
    assert distances(points).min() > 1e-3 * distances(points).max()


def test_a_node_with_no_position_goes_between_its_neighbours():
    points = layout(Network(tuple("abcd"), ((0, 1), (1, 2)), ((0, 0, 5), None, (10, 0, 5), None)))
    assert (points[0], points[2]) == (0, 10)
    assert abs(points[1] - 5) < 0.5
    assert points[3].imag < 0
