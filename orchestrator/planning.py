"""From a scenario to one plan for each life of each node. All bad input is refused here, before anything starts."""

import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

import msgspec

from nodeagent.channel import frame_count
from nodeagent.plan import Plan, Port, Schedule, Setup
from nodeagent.wire import NEVER, TICK
from orchestrator.link_faults import LinkTable, delivery_chance
from orchestrator.networks import network_of
from orchestrator.notation import Spec
from orchestrator.reach import Reach
from orchestrator.scenario import MAX_TICKS, Scenario, flag
from orchestrator.tasks import BUILT_IN, task_of
from orchestrator.tasks.base import Task
from orchestrator.timeline import Timeline
from orchestrator.validation import ScenarioError, UnusedOption
from topologies import Network

DEFAULT_TICK_MS = 50
# No node can confirm an answer across a link that delivers next to nothing, so a long wait would be in vain.
HOPELESS_CHANCE = 0.002
HOPELESS_TICKS = 200


@dataclass(frozen=True)
class Job:
    """What an engine runs, `setup` and `plans`, and what the result is judged by."""

    scenario: Scenario
    network: Network
    task: Task
    timeline: Timeline
    setup: Setup
    plans: list[Plan]


def prepare(scenario: Scenario, network: Network | None = None) -> Job:
    """`network` saves reading it again, where the caller has it from `network_of`."""
    network = network or network_of(scenario)
    _refuse_unused(scenario)
    task = task_of(scenario, network)
    timeline, links = Timeline(scenario, network), LinkTable(scenario, network)
    schedule = scenario.schedule or task.schedule
    min_ticks = max(timeline.calm_tick if scenario.min_ticks is None else scenario.min_ticks, scenario.track or 0)
    if scenario.max_ticks and scenario.max_ticks <= max(min_ticks, timeline.calm_tick - 1):
        raise ScenarioError(
            f"--max-ticks {scenario.max_ticks} ends the run before tick {max(min_ticks, timeline.calm_tick)}, which "
            "--min-ticks, --track or the last planned fault needs: raise it"
        )
    reach = Reach(timeline.network_at(NEVER - 1))
    max_ticks = scenario.max_ticks or max(min_ticks, timeline.calm_tick) + _patience(task, reach, links, schedule)
    kind = task.protocol
    setup = Setup(
        protocol=f"{kind.__module__}:{kind.__qualname__}",
        params=msgspec.to_builtins(task.params, builtin_types=(bytes,)),
        seed=scenario.seed,
        schedule=schedule,
        min_ticks=min_ticks,
        max_ticks=min(max_ticks, 2 * MAX_TICKS),
        code=task.code,
        tick_s=(scenario.tick_ms or DEFAULT_TICK_MS) / 1000 if scenario.clock == "real" else None,
        mtu_bytes=scenario.mtu,
        rest_hops=(len(network.names) if timeline.faults else reach.hops) if kind.rests else 0,
        trace=scenario.trace is not None,
    )
    programs = dict(_program(name, command, network) for name, command in scenario.agent.items())
    plans = []
    for node, neighbours in enumerate(network.neighbours):
        ports = tuple(
            Port(k, timeline.lives[k], links.between(k, node), links.between(node, k), timeline.outages(node, k))
            for k in neighbours
        )
        data = None if task.data is None else task.data[node]
        pauses = timeline.pauses.get(node, ())
        plans += [Plan(node, life, ports, data, pauses, programs.get(node)) for life in timeline.lives[node]]
    return Job(scenario, network, task, timeline, setup, plans)


def _refuse_unused(scenario: Scenario) -> None:
    protocol, given = scenario.protocol, scenario.changes()
    built_in = isinstance(protocol, str) and protocol in BUILT_IN
    if scenario.preset and (protocol == "average" or not built_in):
        raise UnusedOption.of("preset", "--preset paper is for ems, bas and sps: drop it")
    if built_in and protocol != "sps":
        for key in "data", "response", "regressors", "intercept", *(["id"] if scenario.positions is None else []):
            if key in given:
                raise UnusedOption.of(key, f"{protocol} reads no data: run sps, or drop {flag(key)}")
    if "downtime" in given and not scenario.churn:
        raise UnusedOption.of("downtime", "--downtime has no effect without --churn: add that, or drop it")


def _patience(task: Task, reach: Reach, links: LinkTable, schedule: Schedule) -> int:
    """How many ticks to allow after the last planned fault."""
    frames = frame_count(task.payload_bytes, task.scenario.mtu)
    slowdown = 1.0
    for faults, ends in links.kinds(reach.network).items():
        if (chance := delivery_chance(faults, frames)) < HOPELESS_CHANCE:
            way_out = "--cut dead links"
            if delivery_chance(faults, 1) >= HOPELESS_CHANCE:
                way_out = f"raise --mtu, since a payload takes {frames:,} frames"
            task.notices.append(
                f"the link from {' to '.join(reach.network.names[end] for end in ends)} delivers under one payload in "
                f"{1 / HOPELESS_CHANCE:,.0f}, so the run gives up early: set --max-ticks to wait, or {way_out}"
            )
            return HOPELESS_TICKS
        longest_burst = 1 / faults.burst_end if faults.burst_start else 0
        slowdown = max(slowdown, (1 if chance == 1 else 3) / chance + 2 * faults.delay[1] / TICK + longest_burst)
    return int(task.ticks_needed(reach) * slowdown * (3 if schedule == "poisson" else 1))


def why_not_runnable(word: str) -> str:
    """For the first word of a command, which is no program on the path."""
    if "/" in word and Path(word).is_file():
        return f"{word!r} is not executable: chmod +x it, or name its interpreter first"
    return f"there is no program {word!r}: give an executable's path, such as ./node, or an interpreter and a script"


def _program(name: str, command: str, network: Network) -> tuple[int, tuple[str, ...]]:
    spec = Spec("agent", f"{name}={command}", network)
    try:
        words = tuple(shlex.split(command))
    except ValueError as error:
        raise spec.error(f"{str(error).lower()}: quote the command as a shell would") from None
    if not (words and shutil.which(words[0])):
        raise spec.error(why_not_runnable(words[0] if words else ""))
    return spec.node(name), words
