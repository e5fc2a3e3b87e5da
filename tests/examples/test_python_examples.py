from pathlib import Path
from statistics import fmean

import networkx as nx
import pytest

from nodeagent.randomness import Random, derive
from orchestrator import Scenario, run

EXAMPLES = Path(__file__).parents[2] / "examples"
PUSH_SUM, TREE_COUNT = f"{EXAMPLES}/push_sum.py:PushSum", f"{EXAMPLES}/tree_count.py:TreeCount"


def test_push_sum_finds_the_mean_in_25_lines():
    values = [float(node * node) for node in range(12)]
    result = run(Scenario(PUSH_SUM, nodes=12, data=values, engine="simulator"))
    assert [node.result["average"] for node in result.nodes] == pytest.approx([fmean(values)] * 12)
    assert [group.agreeing for group in result.groups] == [12]
    assert len((EXAMPLES / "push_sum.py").read_text().splitlines()) <= 25


@pytest.mark.parametrize("schedule", ["phased", "sync", "poisson"])
@pytest.mark.parametrize("seed", range(1, 9))
def test_the_tree_counts_each_component_under_faults(seed, schedule):
    graph = nx.gnp_random_graph(12, 0.25, seed)
    faults = {"loss": 0.3, "duplicate": 0.1, "delay": "0..2", "crash": ["3@4", "5@6"], "restart": ["5@11"]}
    result = run(Scenario(TREE_COUNT, topology=graph, seed=seed, schedule=schedule, engine="simulator", **faults))
    graph.remove_node(3)
    sizes = {str(node): {"size": len(part)} for part in nx.connected_components(graph) for node in part}
    assert {node.name: node.result for node in result.nodes if node.name != "3"} == sizes


def test_the_default_tick_limit_allows_for_a_protocols_rounds():
    result = run(Scenario(PUSH_SUM, nodes=2, params={"rounds": 2500}, engine="simulator"))
    assert [node.outcome for node in result.nodes] == ["stopped", "stopped"]


def test_the_manuals_protocol_finds_the_smallest_draw(tmp_path):
    manual = (EXAMPLES.parent / "docs" / "protocols.md").read_text()
    (file := tmp_path / "smallest.py").write_text(manual.split("```python\n")[1].split("```")[0])
    result = run(Scenario(f"{file}:Smallest", nodes=10, loss=0.2, engine="simulator"))
    draws = [Random(derive(1, 0, station)).exponential(2**34) / 2**34 for station in range(1, 11)]
    assert [node.result["smallest"] for node in result.nodes] == pytest.approx([min(draws)] * 10, rel=0.01)
