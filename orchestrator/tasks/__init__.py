"""One task for each protocol."""

import pkgutil

from orchestrator.scenario import Scenario
from orchestrator.tasks.base import Task
from orchestrator.validation import ScenarioError, nearest
from topologies import Network

# Each takes a scenario and a network, and returns a task.
BUILT_IN = {
    "ems": "size:ems_task",
    "bas": "size:bas_task",
    "sps": "sps:SpsTask",
    "average": "average:AverageTask",
}


def task_of(scenario: Scenario, network: Network) -> Task:
    protocol = scenario.protocol
    if isinstance(protocol, str) and ":" not in protocol and protocol not in BUILT_IN:
        hint = f"name its class, as {protocol}:Class" if protocol.endswith(".py") else nearest(protocol, BUILT_IN)
        raise ScenarioError(f"unknown protocol {protocol!r}: {hint}")
    home = BUILT_IN.get(protocol, "custom:CustomTask") if isinstance(protocol, str) else "custom:CustomTask"
    task: Task = pkgutil.resolve_name(f"{__name__}.{home}")(scenario, network)
    return task
