"""Scenario in, result out: `run(Scenario("bas", nodes=100, loss=0.2))`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orchestrator.centralized import centralized_sps as centralized_sps
    from orchestrator.lineup import load_scenario as load_scenario
    from orchestrator.lineup import load_scenarios as load_scenarios
    from orchestrator.result import Result as Result
    from orchestrator.running import run as run
    from orchestrator.running import run_async as run_async
    from orchestrator.saving import load as load
    from orchestrator.scenario import Scenario as Scenario
    from orchestrator.studies.sweep import sweep as sweep
    from orchestrator.studies.sweep_folder import load_sweep as load_sweep
    from orchestrator.studies.sweep_summary import Sweep as Sweep
    from orchestrator.validation import ScenarioError as ScenarioError

# Loaded on first use, so that the command can start its fork server before it pays for them.
_HOMES = {
    "Result": "result",
    "Scenario": "scenario",
    "ScenarioError": "validation",
    "Sweep": "studies.sweep_summary",
    "centralized_sps": "centralized",
    "load": "saving",
    "load_scenario": "lineup",
    "load_scenarios": "lineup",
    "load_sweep": "studies.sweep_folder",
    "run": "running",
    "run_async": "running",
    "sweep": "studies.sweep",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
