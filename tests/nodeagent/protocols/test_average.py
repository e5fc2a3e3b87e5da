import networkx as nx
import numpy as np
import pytest

from orchestrator import Scenario, run
from orchestrator.planning import prepare


@pytest.mark.parametrize("schedule", ["sync", "phased", "poisson"])
@pytest.mark.parametrize("faults", [{}, {"loss": 0.3, "delay": "0..2", "duplicate": 0.2}])
def test_the_result_is_the_metropolis_matrix_to_the_power_of_the_rounds(schedule, faults):
    params = {"rounds": 7, "dimension": 3}
    scenario = Scenario("average", nodes=12, engine="simulator", schedule=schedule, params=params, **faults)
    result = run(scenario)
    linked = nx.to_numpy_array(result.graph.to_networkx())
    degrees = linked.sum(axis=0)
    weights = linked / (1 + np.maximum.outer(degrees, degrees))
    weights += np.diag(1 - weights.sum(axis=0))
    expected = np.linalg.matrix_power(weights, 7) @ prepare(scenario).task.data
    np.testing.assert_allclose([node.result["value"] for node in result.nodes], expected)


def test_a_round_in_lock_step_costs_one_broadcast():
    result = run(Scenario("average", engine="simulator", schedule="sync", params={"rounds": 9}))
    assert result.totals.transmissions == 9 * 40
    assert result.totals.deliveries == 9 * 2 * result.network["links"]
