"""Several protocols on one network: each gets the settings that concern it."""

import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from orchestrator import scenario_file
from orchestrator.networks import network_of
from orchestrator.planning import Job, prepare
from orchestrator.scenario import Scenario
from orchestrator.tasks import BUILT_IN
from orchestrator.validation import ScenarioError, check_keys

DEFAULT_PROTOCOLS = ("ems", "bas", "sps")
DATA_KEYS = ("data", "response", "regressors", "id", "intercept")
_WITH_PRESET = ("ems", "bas", "sps")


def scenarios_of(protocols: Sequence[Any], settings: Mapping[str, Any]) -> list[Scenario]:
    """With no protocol named, data mean sps, and no data mean the three default ones."""
    has_data = any(settings.get(key) is not None for key in ("data", "response"))
    protocols = protocols or (("sps",) if has_data else DEFAULT_PROTOCOLS)
    scenarios = [Scenario(protocol, **settings) for protocol in protocols]
    if len(scenarios) == 1 or not all(each in BUILT_IN or ":" in each for each in protocols):
        return scenarios  # Planning refuses an unknown protocol by name.
    if "sps" in protocols:
        scenarios = [each if each.protocol == "sps" else _without_data(each) for each in scenarios]
    if set(protocols).intersection(_WITH_PRESET):
        scenarios = [each if each.protocol in _WITH_PRESET else each.replace(preset=None) for each in scenarios]
    if not (params := scenarios[0].params):
        return scenarios
    known = [parameters_of(each) for each in scenarios]
    check_keys(params, dict.fromkeys(key for own in known for key in own), "parameter")
    return [
        each.replace(params={key: value for key, value in params.items() if key in own})
        for each, own in zip(scenarios, known, strict=True)
    ]


def jobs_of(scenarios: Sequence[Scenario]) -> list[Job]:
    # The model's columns decide which column of a table of positions names the nodes.
    network = network_of(next((each for each in scenarios if each.protocol == "sps"), scenarios[0]))
    return [prepare(scenario, network) for scenario in scenarios]


def _without_data(scenario: Scenario) -> Scenario:
    names_nodes = scenario.positions is not None and scenario.data in (None, scenario.positions)
    return scenario.replace(
        data=None, response=None, regressors=None, intercept=True, id=scenario.id if names_nodes else None
    )


def parameters_of(scenario: Scenario) -> Collection[str]:
    """The keys that `-p` may set."""
    if scenario.protocol == "sps":
        from orchestrator.tasks.sps import Settings

        return Settings.__struct_fields__
    if scenario.protocol == "average":
        from nodeagent.protocols.average import Average

        return Average.Params.__struct_fields__
    if scenario.protocol in ("ems", "bas"):
        from orchestrator.tasks import size

        tasks: Any = (size.PaperEmsTask, size.PaperBasTask) if scenario.preset else (size.EmsTask, size.BasTask)
        shape = tasks[0].Options if scenario.protocol == "ems" else tasks[1].protocol.Params
        return (*shape.__struct_fields__, *(["T"] if scenario.preset else []))
    from orchestrator.tasks import custom

    return custom.load(scenario.protocol).Params.__struct_fields__


def load_scenarios(path: str | os.PathLike[str], **changes: Any) -> list[Scenario]:
    """One scenario for each protocol of a file. `changes` override the file as options do."""
    settings, _ = scenario_file.override(scenario_file.read(path), changes)
    protocols = settings.pop("protocol", [])
    return scenarios_of(protocols if isinstance(protocols, list | tuple) else [protocols], settings)


def load_scenario(path: str | os.PathLike[str], **changes: Any) -> Scenario:
    """The scenario of a file with one protocol, or of the one that `protocol=` picks from it."""
    if "protocol" in changes:
        others = {key: value for key, value in changes.items() if key != "protocol"}
        for scenario in load_scenarios(path, **others):
            if scenario.protocol == changes["protocol"]:
                return scenario
    first, *rest = load_scenarios(path, **changes)
    if rest:
        raise ScenarioError(f"{path} runs several protocols: pick one, as in protocol={first.protocol!r}")
    return first
