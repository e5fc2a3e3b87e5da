"""Many seeds for each setting of a scenario."""

import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from orchestrator.engines import cluster
from orchestrator.engines.base import Engine, EngineError
from orchestrator.engines.capacity import simulators_that_fit, this_machine
from orchestrator.result import Result
from orchestrator.running import execute, open_engine
from orchestrator.scenario import Scenario
from orchestrator.studies.parallel import local_pool, map_unordered, progress_bar
from orchestrator.studies.sweep_folder import keeping, saving
from orchestrator.studies.sweep_measures import measure
from orchestrator.studies.sweep_settings import MAX_RUNS, OF_THE_SWEEP, Setting, refuse_fixed, settings_of
from orchestrator.studies.sweep_summary import Outline, Sweep
from orchestrator.validation import ScenarioError, convert

if TYPE_CHECKING:
    from orchestrator.engines.cluster import SweepHosts

Order = tuple[Setting, int]
"""A setting and a seed."""


class SweepInterrupted(KeyboardInterrupt):
    """Ctrl-C, with the runs that were finished by then, and the folder that keeps them."""

    def __init__(self, sweep: Sweep, folder: Path | None) -> None:
        super().__init__(f"interrupted {_how_far(sweep, folder)}")
        self.sweep = sweep


def _how_far(sweep: Sweep, folder: Path | None) -> str:
    kept = f", kept in {folder}: start the same sweep again to resume" if folder and sweep.finished else ""
    return f"after {sweep.finished:,} of {sweep.planned:,} runs{kept}"


def sweep(scenario: Any, seeds: int, vary: Mapping[str, Any] | None = None, **options: Any) -> Sweep:
    """Run `seeds` seeds for each combination of `vary`: `sweep("bas", 100, {"loss": [0, 0.3]}, nodes=60)`.

    `scenario` is a `Scenario` or a protocol, and `options` are fields to set in it. Runs are simulated unless `options`
    names an engine or the scenario needs processes.
    """
    refuse_fixed(vary or {}, options)
    fields = scenario.changes() if isinstance(scenario, Scenario) else {"protocol": scenario}
    if "params" in fields and "params" in options:
        options["params"] = fields["params"] | Scenario(params=options["params"]).params
    return carry_out(fields | options, seeds, vary or {})


def carry_out(
    fields: Mapping[str, Any],
    count: Any,
    vary: Mapping[str, Any],
    on_json: Callable[[str], None] | None = None,
    on_notice: Callable[[str], None] = lambda _: None,
) -> Sweep:
    """`fields` are a scenario's. `on_json` gets each run's line, resumed ones too, by setting and then by seed."""
    needs_processes = fields.get("clock") == "real" or fields.get("agent") or {"clock", "agent"} & vary.keys()
    # A fixed tick length needs the real clock until each setting has its own.
    clock = {"clock": "real"} if "clock" in vary and fields.get("tick_ms") else {}
    base = Scenario(**{"engine": "processes" if needs_processes else "simulator", **fields, **clock})
    seeds = range(base.seed, base.seed + convert(count, Annotated[int, msgspec.Meta(ge=1, le=MAX_RUNS)], "--seeds"))
    settings = settings_of(base, seeds, vary)
    outline = _outline(base, seeds, settings)
    with ExitStack() as stack:
        # Before the folder, so that an unfit machine does not cost the results that --overwrite would replace.
        hosts, most, networks = None, MAX_RUNS, _networks(settings)
        if cluster.wants_cluster(base, sweep=True):
            hosts = stack.enter_context(cluster.SweepHosts(base, networks))
        elif "simulator" in networks:
            machine = this_machine()
            most = min(simulators_that_fit(degrees, machine) for degrees in networks["simulator"])
        folder: Path | None
        if base.out:
            journal, folder = stack.enter_context(saving(base.out, base.overwrite, outline)), Path(base.out)
        else:
            journal, folder = stack.enter_context(keeping(outline))
        orders = [(setting, seed) for setting in settings for seed in seeds if (setting.id, seed) not in journal.runs]
        if resumed := len(settings) * len(seeds) - len(orders):
            on_notice(f"{resumed:,} of {resumed + len(orders):,} runs are in {folder} already")
        if on_json is None:
            # Every setting then gains runs at one rate, which an early look and the time estimate both need.
            orders.sort(key=lambda order: order[1])
        unsent = deque(itertools.product(outline.settings, seeds) if on_json else ())
        try:
            with closing(_lines(orders, hosts, most)) as lines:
                for line in lines:
                    journal.add(line)
                    while on_json and unsent and unsent[0] in journal.runs:
                        on_json(journal.line(unsent.popleft()))
            return Sweep(outline, journal.runs.values(), hosts.losses() if hosts else ())
        except KeyboardInterrupt:
            raise SweepInterrupted(Sweep(outline, journal.runs.values()), folder) from None
        except (EngineError, ScenarioError):
            if journal.runs:
                on_notice(f"stopped {_how_far(Sweep(outline, journal.runs.values()), folder)}")
            raise
        finally:
            for key in unsent:
                if on_json and key in journal.runs:
                    on_json(journal.line(key))


def _outline(base: Scenario, seeds: range, settings: Sequence[Setting]) -> Outline:
    shared = base.changes() | {"engine": base.engine}
    for key in "protocol", "seed", "params", *OF_THE_SWEEP:
        shared.pop(key, None)
    shared |= {key: base.params[key] for key in sorted(base.params)}
    return Outline(
        protocols=list(dict.fromkeys(setting.protocol for setting in settings)),
        scenario={key: _brief(value) for key, value in shared.items() if key not in settings[0].values},
        first_seed=seeds[0],
        seeds=len(seeds),
        settings={setting.id: setting.values for setting in settings},
        notices=list(dict.fromkeys(notice for setting in settings for notice in setting.notices)),
    )


def _brief(value: Any) -> str:
    if isinstance(value, Mapping) and all(isinstance(item, str) for item in value.values()):
        value = [f"{key}={item}" for key, item in value.items()]
    if isinstance(value, tuple | list) and all(isinstance(item, str | int | float) for item in value):
        value = ",".join(map(str, value))
    return str(value)[:200] if isinstance(value, str | int | float) else f"({type(value).__name__})"


def _lines(orders: Sequence[Order], hosts: "SweepHosts | None", most: int) -> Generator[bytes, None, None]:
    """With no hosts, at most `most` simulated runs go at once."""
    for kind in "simulator", "processes":
        if not (own := [order for order in orders if order[0].scenario.engine == kind]):
            continue
        if kind == "processes" and not hosts:
            # One such run fills the machine, and one fork server serves them all.
            with open_engine(own[0][0].scenario) as engine, progress_bar("runs", len(own)) as advance:
                for order in own:
                    yield _line(order, engine)
                    advance(1)
            continue
        with ExitStack() as stack:
            pool = hosts.pool(kind) if hosts else stack.enter_context(local_pool(min(len(own), most)))
            for _, line in stack.enter_context(closing(map_unordered(_line_in_worker, own, "runs", pool))):
                yield line


def _networks(settings: Iterable[Setting]) -> dict[str, set[tuple[int, ...]]]:
    """For each engine, the degrees of the networks that it is to run."""
    networks: dict[str, set[tuple[int, ...]]] = defaultdict(set)
    for setting in settings:
        networks[setting.scenario.engine].add(setting.degrees)
    return networks


def _line_in_worker(order: Order) -> bytes:
    with open_engine(order[0].scenario) as engine:
        return _line(order, engine)


def _line(order: Order, engine: Engine) -> bytes:
    setting, seed = order
    result = execute(setting.job(seed), engine)
    result.protocol = setting.protocol
    added = {"setting": setting.values, "setting_id": setting.id, "measures": measure(result)}
    return msgspec.json.encode(result.to_dict() | added | {"trouble": _trouble(result, setting)}) + b"\n"


def _trouble(result: Result, setting: Setting) -> str | None:
    if result.ok:
        return None
    from orchestrator.report.terminal import failures

    if failure := next(failures(result), None):
        return failure
    late = sum(node.outcome == "timeout" for node in result.nodes)
    reasons = [notice for notice in result.notices if notice not in setting.notices and "\n" not in notice]
    ending = f"{late:,} of {len(result.nodes):,} nodes ran out of ticks at {result.max_ticks:,} (--max-ticks)"
    return "; ".join([ending, *reasons])
