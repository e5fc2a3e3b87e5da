"""From a scenario and the values to vary, to settings that are checked and can run on any host."""

import csv
import difflib
import itertools
import math
import os
import pickle
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from orchestrator.engines.base import EngineError
from orchestrator.engines.cluster import wants_cluster
from orchestrator.lineup import parameters_of, scenarios_of
from orchestrator.networks import network_of
from orchestrator.planning import Job, prepare
from orchestrator.running import open_engine
from orchestrator.scenario import KEYS, OPTIONS, Scenario, flag
from orchestrator.studies.sweep_identity import fingerprint, job_essence
from orchestrator.tasks import BUILT_IN
from orchestrator.validation import ScenarioError, UnusedOption, check_keys
from topologies import KINDS, InputError, Network, read_table

MAX_SETTINGS = 10_000
MAX_RUNS = 1_000_000

Label = bool | int | float | str
"""A varied value as tables, curves and JSON show it."""

OF_THE_SWEEP = {it.name: it.default for it in OPTIONS if it.metadata["group"] in ("Cluster", "Output")}
_WITH_COMMAS = {it.name for it in OPTIONS if "," in it.metadata["metavar"]}
_PARAMETER = "params."


@dataclass(frozen=True)
class Setting:
    """One combination of the varied values. It needs no file, so every run sees the inputs as they first were."""

    id: str
    values: dict[str, Label]
    protocol: str
    scenario: Scenario
    network: Network | None  # None where each seed generates its own.
    degrees: tuple[int, ...]  # Of the first seed's network.
    code: bytes | None
    notices: tuple[str, ...]

    def job(self, seed: int) -> Job:
        try:
            protocol = pickle.loads(self.code) if self.code else self.protocol
        except ImportError as error:
            raise EngineError(f"a worker cannot load {self.protocol} ({error}): install that for it") from None
        try:
            return prepare(self.scenario.replace(protocol=protocol, seed=seed), self.network)
        except (ScenarioError, InputError) as error:
            raise ScenarioError(f"with {spelt(self.values | {'seed': seed})}: {error}") from None


def spelt(values: Mapping[str, Label]) -> str:
    return ", ".join(f"{key}={value}" for key, value in values.items())


def parse_vary(texts: Sequence[str]) -> dict[str, list[str]]:
    """`KEY=A,B,...` options. As in CSV, a value with commas of its own goes in double quotes."""
    vary = {}
    for text in texts:
        key, _, listed = (part.strip() for part in text.partition("="))
        try:
            values = [value.strip() for value in next(csv.reader([listed], skipinitialspace=True, strict=True))]
        except csv.Error:
            values = []
        if not (key and values and all(values)):
            raise ScenarioError(f"cannot read --vary {text!r}: write it as KEY=A,B,..., such as loss=0,0.1,0.3")
        if key in vary:
            raise ScenarioError(f"--vary {key} is given twice: list all its values in one")
        vary[key] = values
    return vary


def refuse_fixed(vary: Iterable[str], given: Mapping[str, Any]) -> None:
    """An option that a varied key overrides in every setting would do nothing."""
    params = Scenario(params=given.get("params", {})).params
    for key in map(_spelt_as_field, vary):
        name = key.removeprefix(_PARAMETER)
        if key in given or (key not in KEYS and name in params):
            raise ScenarioError(f"{_option(key)} is also varied: drop one of the two")


def settings_of(base: Scenario, seeds: range, vary: Mapping[str, Any]) -> list[Setting]:
    """Every combination, with the last key changing fastest."""
    if base.trace:
        raise ScenarioError("--trace logs one run: give it to `gossiplab run`, with that run's --seed")
    axes = {_spelt_as_field(key): _choices(key, values) for key, values in vary.items()}
    if len(axes) < len(vary):
        raise ScenarioError(f"one key is varied twice among {', '.join(vary)}: list all its values in one")
    count = math.prod(map(len, axes.values()))
    if count > MAX_SETTINGS or count * len(seeds) > MAX_RUNS:
        raise ScenarioError(
            f"{count:,} settings make {count * len(seeds):,} runs, and a sweep takes at most {MAX_SETTINGS:,} "
            f"settings and {MAX_RUNS:,} runs: split it"
        )
    base.replace(seed=seeds[-1])
    is_local, protocols = not wants_cluster(base, sweep=True), list(axes.get("protocol", {}).values())
    base, settings = base.replace(**OF_THE_SWEEP), []
    known = _known_parameters(base, axes)
    used: set[str] = set()
    unused: dict[str, UnusedOption] = {}
    for labels in itertools.product(*axes.values()):
        values = dict(zip(axes, labels, strict=True))
        try:
            chosen = {key: axes[key][label] for key, label in values.items()}
            job, dropped = _job(base, protocols, known, chosen)
            used.update(job.scenario.changes(), (_PARAMETER + key for key in job.scenario.params))
            unused = dropped | unused
            if is_local:
                with open_engine(job.scenario) as engine:
                    engine.check(job)
            settings.append(_setting(job, values, dropped))
        except (ScenarioError, InputError) as error:
            raise ScenarioError(f"with {spelt(values)}: {error}{_hint(values, error)}" if values else error) from None
    for key in sorted(unused.keys() - used):
        raise unused[key]
    for setting in settings:
        scenario = setting.scenario
        # A link that one seed's graph has, another's may lack.
        if (scenario.link or scenario.cut) and setting.network is None:
            for seed in seeds[1:]:
                setting.job(seed)
    return settings


def _job(
    base: Scenario, protocols: Sequence[Any], known: Collection[str], chosen: Mapping[str, Any]
) -> tuple[Job, dict[str, UnusedOption]]:
    """A setting's first run, and the options and parameters that it goes without because they would do nothing in it.

    `known` are the fixed parameters that some setting takes.
    """
    dropped: dict[str, UnusedOption] = {}
    while True:
        try:
            kept = {**chosen, **dict.fromkeys(dropped)}
            scenario = _with_options(base, kept)
            network = network_of(scenario)
            scenario = _with_params(_own_data(scenario, protocols), kept)
            for key in known:
                if key in scenario.params and key not in _parameters(scenario):
                    raise UnusedOption.of(_PARAMETER + key, f"-p {key} has no effect in any setting: drop it")
            return prepare(scenario, network), dropped
        except UnusedOption as error:
            if dropped.setdefault(error.key, error) is not error:
                raise


def _known_parameters(base: Scenario, axes: Mapping[str, Mapping[Label, Any]]) -> list[str]:
    """The fixed parameters, checked against all the protocols together where these differ."""
    deciding = {key: axes[key].values() for key in ("protocol", "preset") if key in axes}
    if not (deciding and base.params):
        return []
    kinds = (_with_options(base, dict(zip(deciding, it, strict=True))) for it in itertools.product(*deciding.values()))
    check_keys(base.params, dict.fromkeys(key for kind in kinds for key in _parameters(kind)), "parameter")
    return list(base.params)


def _parameters(scenario: Scenario) -> Collection[str]:
    """All are let through for an unknown protocol, which planning refuses by name."""
    name = scenario.protocol
    is_unknown = isinstance(name, str) and name not in BUILT_IN and ":" not in name
    return scenario.params if is_unknown else parameters_of(scenario)


def _option(key: str) -> str:
    return flag(key) if key in KEYS else f"-p {key.removeprefix(_PARAMETER)}"


def _spelt_as_field(key: str) -> str:
    field = key.lstrip("-").replace("-", "_")
    if field == "seed":
        raise ScenarioError("--seeds varies the seed: give --seed for the first one, and drop --vary seed")
    if field in (*OF_THE_SWEEP, "params"):
        raise ScenarioError(f"{flag(field)} cannot be varied: vary an option of the runs, or a parameter by its name")
    return field if field in KEYS else key


def _choices(key: str, values: Any) -> dict[Label, Any]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise ScenarioError(f"the values of {key} cannot be {values!r}: give a list")
    pairs = values.items() if isinstance(values, Mapping) else ((value, value) for value in values)
    choices: dict[Label, Any] = {}
    for name, value in itertools.islice(pairs, MAX_SETTINGS + 1):
        if (label := _label(name)) in choices:
            raise ScenarioError(f"{key}={label} is listed twice: give each value once")
        choices[label] = value.tolist() if getattr(value, "ndim", None) == 0 else value
    if not choices:
        raise ScenarioError(f"{key} has no values to take: list at least one")
    return choices


def _label(value: Any) -> Label:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, str):
        for kind in int, float:
            with suppress(ValueError):
                return number if math.isfinite(number := kind(value)) else value
        return {"true": True, "false": False}.get(value.lower(), value)
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    if isinstance(value, bool | int | float):
        return value
    if isinstance(value, os.PathLike):
        return str(os.fspath(value))
    return "default" if value is None else value.__name__ if isinstance(value, type) else str(value)


def _is_unset(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value == "default")


def _with_options(base: Scenario, chosen: Mapping[str, Any]) -> Scenario:
    defaults = Scenario(engine=base.engine)
    return base.replace(
        **{key: getattr(defaults, key) if _is_unset(value) else value for key, value in chosen.items() if key in KEYS}
    )


def _own_data(scenario: Scenario, protocols: Sequence[Any]) -> Scenario:
    """As in a run of several protocols, data go only to those that take them."""
    if scenario.protocol not in protocols or not all(isinstance(protocol, str) for protocol in protocols):
        return scenario
    fields = scenario.replace(params={}).changes()
    place = protocols.index(fields.pop("protocol"))
    return scenarios_of(protocols, fields)[place].replace(params=scenario.params)


def _with_params(scenario: Scenario, chosen: Mapping[str, Any]) -> Scenario:
    varied = {key.removeprefix(_PARAMETER): value for key, value in chosen.items() if key not in KEYS}
    unset = [key for key, value in varied.items() if _is_unset(value)]
    return scenario.replace(params={key: it for key, it in (scenario.params | varied).items() if key not in unset})


def _hint(values: Mapping[str, Label], error: Exception) -> str:
    """How to write it, where the fault may lie in how --vary is spelt."""
    for key, value in values.items():
        if key in KEYS and flag(key) in str(error):
            if str(value).lower() in ("none", "off", "no"):
                return " (to leave the option out, write default)"
            if key in _WITH_COMMAS and "," not in str(value):
                return f""" (a value with commas goes in double quotes: --vary '{key}="A,B","C,D"')"""
        # A key that is not a scenario's is taken for a parameter, though it may be a misspelt option.
        if f"unknown parameter {key!r}" in str(error) and (close := difflib.get_close_matches(key, KEYS, 1, 0.7)):
            return f" (or, for the option, write {close[0]!r})"
    return ""


def _setting(job: Job, values: dict[str, Label], dropped: Iterable[str]) -> Setting:
    scenario = job.scenario
    clashes = [key for key in values if job.task.code and key in KEYS and key in job.setup.params]
    topology, protocol = scenario.topology, scenario.protocol
    name = protocol if isinstance(protocol, str) else protocol.__name__
    generated = scenario.positions is None and (topology is None or (isinstance(topology, str) and topology in KINDS))
    objects = {"protocol", "topology", "positions", "data", "response", "regressors"}
    plain = {key: value for key, value in scenario.changes().items() if key not in objects}
    plain["params"] = {key: _label(value) for key, value in scenario.params.items()}
    portable = scenario.replace(
        protocol=name,
        topology=topology if generated else None,
        positions=None,
        id=None if scenario.data is None else scenario.id,  # With no data, it named a column of the positions.
        data=read_table(scenario.data) if isinstance(scenario.data, str) else scenario.data,
    )
    return Setting(
        id=fingerprint([values, plain, topology if generated else None, job_essence(job)]),
        values=values,
        protocol=name,
        scenario=portable,
        network=None if generated and scenario.network_seed is None else job.network,
        degrees=tuple(map(len, job.network.neighbours)),
        code=job.task.code,
        notices=(
            *job.network.notices,
            *job.task.notices,
            *(f"{_option(key)} applies only to the settings where it has an effect" for key in dropped),
            *(f"{key} varies {flag(key)}: for the parameter of that name, vary {_PARAMETER}{key}" for key in clashes),
        ),
    )
