"""The network that a scenario's options give."""

from functools import lru_cache

import topologies
from orchestrator.scenario import Scenario, flag
from orchestrator.validation import ScenarioError, UnusedOption
from topologies import Network

DEFAULT_NODES = 40

_generate = lru_cache(maxsize=1)(topologies.generate)


def network_of(scenario: Scenario) -> Network:
    topology, positions = scenario.topology, scenario.positions
    if positions is not None:
        _refuse(scenario, "--positions", "topology", "nodes", "network_seed")
        if not isinstance(positions, str):
            return topologies.from_positions(positions, scenario.radius)
        model = [scenario.response, *(scenario.regressors if isinstance(scenario.regressors, tuple) else ())]
        # --id names a column of the data table, which is a column here only if that is the same file.
        same_table = scenario.data is None or (isinstance(scenario.data, str) and scenario.data == positions)
        columns = [column for column in model if isinstance(column, str)]
        return topologies.read_positions(positions, scenario.radius, scenario.id if same_table else None, columns)
    if topology is None or (isinstance(topology, str) and topology in topologies.KINDS):
        if topology not in (None, "geometric"):
            _refuse(scenario, f"--topology {topology}", "radius", "network_seed")
        seed = scenario.seed if scenario.network_seed is None else scenario.network_seed
        return _generate(topology or "geometric", scenario.nodes or DEFAULT_NODES, scenario.radius, seed)
    _refuse(scenario, "a --topology of your own", "nodes", "radius", "network_seed")
    if isinstance(topology, str):
        return topologies.read_topology(topology)
    if isinstance(topology, Network):
        return topology
    if not hasattr(topology, "edges"):
        raise ScenarioError(f"topology cannot be a {type(topology).__name__}: give a file, a kind or a networkx graph")
    return Network.from_networkx(topology)


def _refuse(scenario: Scenario, source: str, *keys: str) -> None:
    for key in keys:
        if getattr(scenario, key) is not None:
            raise UnusedOption.of(key, f"{flag(key)} has no effect with {source}: drop one of them")
