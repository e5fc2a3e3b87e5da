import re
import subprocess
import sys

import networkx as nx
import pytest

from topologies import KINDS, InputError, generate


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_connected_and_simple_at_every_small_size(kind):
    for nodes in range(1, 28):
        network = generate(kind, nodes, None, 1)
        assert network.names == tuple(map(str, range(nodes)))
        assert len(network.positions) == nodes
        assert list(network.links) == sorted(set(network.links))
        assert all(0 <= a < b < nodes for a, b in network.links)
        assert nx.is_connected(network.to_networkx())


@pytest.mark.parametrize(
    ("kind", "reference"),
    [
        ("path", nx.path_graph(12)),
        ("ring", nx.cycle_graph(12)),
        ("star", nx.star_graph(11)),
        ("grid", nx.grid_2d_graph(3, 4)),
        ("barbell", nx.barbell_graph(6, 0)),
        ("complete", nx.complete_graph(12)),
    ],
)
def test_shapes_match_networkx(kind, reference):
    assert nx.is_isomorphic(generate(kind, 12, None, 1).to_networkx(), reference)


@pytest.mark.parametrize(("nodes", "radius"), [(40, 0.3), (100, 0.18), (3100, (12 / 3.141592653589793 / 3100) ** 0.5)])
def test_seed_1_is_the_first_connected_draw_of_networkx(nodes, radius):
    draws = (nx.random_geometric_graph(nodes, radius, seed=seed) for seed in range(1, 100))
    reference = next(filter(nx.is_connected, draws))
    assert generate("geometric", nodes, None, 1).links == tuple(sorted(reference.edges))


def test_seeds_that_redraw_never_share_a_graph():
    seeds = range(-20, 100)
    assert len({generate("geometric", 40, 0.22, seed).links for seed in seeds}) == len(seeds)


@pytest.mark.parametrize("nodes", [2, 40, 500])
def test_a_small_radius_is_refused_with_one_that_works(nodes):
    with pytest.raises(InputError, match="did not connect") as refusal:
        generate("geometric", nodes, 0.001, 1)
    radius = float(re.search(r"--radius ([\d.]+)", str(refusal.value))[1])
    assert len(generate("geometric", nodes, radius, 1).components) == 1


@pytest.mark.parametrize(
    ("kind", "nodes", "radius", "message"),
    [
        ("rign", 5, None, "did you mean 'ring'"),
        ("ring", 0, None, "--nodes 1 or more"),
        ("ring", 5, 0.3, "leave out --radius"),
        ("geometric", 5, -1, "positive"),
        ("geometric", 5, float("nan"), "positive"),
        ("path", 10**12, None, "limit of 500,000 nodes"),
        ("complete", 4000, None, "limit of 5,000,000 links"),
        ("barbell", 5000, None, "limit of 5,000,000 links"),
        ("geometric", 4000, 2, "limit of 5,000,000 links"),
    ],
)
def test_bad_options(kind, nodes, radius, message):
    with pytest.raises(InputError, match=message):
        generate(kind, nodes, radius, 1)


def test_a_first_network_needs_no_heavy_import():
    code = "import sys, topologies; topologies.generate('geometric', 5000).diameter(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"networkx", "numpy", "scipy"}.isdisjoint(modules)
