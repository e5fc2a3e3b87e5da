"""From the stations' outcomes to a result. Only here do answers meet the truth."""

import hashlib
import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable

import msgspec

from nodeagent.ledger import Counts, Outcome
from nodeagent.plan import Life
from nodeagent.wire import NEVER, TICK
from orchestrator import tracking
from orchestrator.engines.base import Gathered
from orchestrator.planning import Job
from orchestrator.result import Event, Group, History, NodeResult, Result, Series, Timing, Totals

Members = tuple[int, ...]


def result_of(job: Job, gathered: Gathered) -> Result:
    scenario, network, task, names = job.scenario, job.network, job.task, job.network.names
    lives = [[_outcome(life, gathered) for life in own] or [_NEVER_RAN] for own in job.timeline.lives]
    members = _components(job, lives)
    course: Iterable[tracking.Moment] = tracking.components_over_time(job.timeline)
    if scenario.track is not None:
        course = list(course)
    histories = [
        History(_estimates(own), sizes, _traffic(own))
        for own, sizes in zip(lives, tracking.true_sizes(len(names), course), strict=True)
    ]
    nodes = [_node(job, *each) for each in zip(names, lives, members, histories, strict=True)]
    counts = _sum(outcome.counts for own in lives for outcome in own)
    digest = hashlib.sha256(b"".join(outcome.digest for own in lives for outcome in own))
    return Result(
        protocol=scenario.protocol if isinstance(scenario.protocol, str) else scenario.protocol.__name__,
        seed=scenario.seed,
        engine=scenario.engine,
        digest=digest.hexdigest()[:32],
        network={"nodes": len(names), "links": len(network.links), "components": len(network.components)},
        totals=Totals(
            payload_bytes=counts.payload_bytes_sent,
            frames=counts.frames_sent,
            joules=math.fsum(node.joules for node in nodes),
            **{key: getattr(counts, key) for key in Totals.__struct_fields__ if key in Counts.__struct_fields__},
        ),
        timing=Timing(round(gathered.launch_s, 4), round(gathered.run_s, 4)),
        nodes=nodes,
        groups=_groups(job, nodes, members),
        faults=[Event(tick, kind, [names[node] for node in where]) for tick, kind, where in job.timeline.faults],
        notices=[*network.notices, *task.notices, *gathered.notices, *_lateness(job, gathered), *task.remarks(nodes)],
        params=job.setup.params,
        schedule=job.setup.schedule,
        min_ticks=job.setup.min_ticks,
        max_ticks=job.setup.max_ticks,
        changes=None if scenario.track is None else tracking.changes(course, histories, task.follows),
        extras=task.extras(nodes),
        history=histories,
        scenario=scenario,
        graph=network,
    )


_NEVER_RAN = Outcome(0, "crashed", 0, Counts())


def _outcome(life: Life, gathered: Gathered) -> Outcome:
    return gathered.outcomes.get(life.station) or Outcome(life.station, "interrupted", 0, Counts())


def _sum(counts: Iterable[Counts]) -> Counts:
    *numbers, dropped = zip(*map(msgspec.structs.astuple, counts), strict=True)
    reasons: Counter[str] = Counter()
    for each in filter(None, dropped):
        reasons.update(each)
    return Counts(*map(sum, numbers), dict(sorted(reasons.items())))  # type: ignore[call-arg, arg-type]


def _components(job: Job, lives: list[list[Outcome]]) -> list[Members]:
    """Each node's component in the epoch that it answered for, by the ports that were up in that epoch.

    Where there is no answer, it is the component that the planned faults leave.
    """
    final = {node: own for own in map(tuple, job.timeline.network_at(NEVER - 1).components) for node in own}
    stations = {outcome.station: (node, outcome) for node, own in enumerate(lives) for outcome in own}
    found: dict[tuple[int, int], Members] = {}

    def walk(first: int, epoch: int) -> Members:
        if (first, epoch) not in found:
            seen, frontier = {first}, [first]
            while frontier:
                fresh = set(stations[frontier.pop()][1].views.get(epoch, ())) - seen
                seen |= fresh
                frontier += fresh
            component = tuple(sorted({stations[station][0] for station in seen}))
            found.update({(station, epoch): component for station in seen if epoch in stations[station][1].views})
        return found.get((first, epoch), final[stations[first][0]])

    last = [own[-1] for own in lives]
    return [walk(it.station, it.answer_epoch) if it.result else final[node] for node, it in enumerate(last)]


def _node(job: Job, name: str, lives: list[Outcome], members: Members, history: History) -> NodeResult:
    scenario, last = job.scenario, lives[-1]
    counts = last.counts if len(lives) == 1 else _sum(life.counts for life in lives)
    sent_bytes = counts.payload_bytes_sent + scenario.frame_overhead * counts.frames_sent
    heard_bytes = counts.bytes_heard + scenario.frame_overhead * counts.frames_heard
    verdict = job.task.judge(last.result, members)
    return NodeResult(
        name=name,
        host=last.host,
        pid=last.pid,
        outcome=last.ending,
        result=last.result,
        ticks=last.ended_at // TICK + (last.ending != "crashed"),
        settled_tick=int(history.estimate[-1][0]) + 1 if history.estimate and last.ending != "crashed" else None,
        transmissions=counts.transmissions,
        payload_bytes_sent=counts.payload_bytes_sent,
        payload_bytes_received=counts.payload_bytes_received,
        deliveries=counts.deliveries,
        wire_bytes=counts.wire_bytes,
        frames_sent=counts.frames_sent,
        frames_heard=counts.frames_heard,
        joules=(sent_bytes * scenario.send_uj + heard_bytes * scenario.receive_uj) / 1e6,
        component_size=len(members),
        truth=verdict.truth,
        right=verdict.right if last.result is not None else None,
        error=next((life.error for life in reversed(lives) if life.error), None),
        earlier_pids=[life.pid for life in lives[:-1] if life.pid],
    )


def _estimates(lives: list[Outcome]) -> Series:
    series: Series = []
    for life in lives:
        values = array("d", life.estimates)
        series += zip(values[::2], [None if math.isnan(value) else value for value in values[1::2]], strict=True)
        if life.ending == "crashed" and series and series[-1][1] is not None:
            series.append((life.ended_at / TICK, None))
    return series


def _traffic(lives: list[Outcome]) -> Series:
    series: Series = []
    before = 0
    for life in lives:
        values = array("q", life.traffic)
        series += zip(values[::2], [before + value for value in values[1::2]], strict=True)
        before += life.counts.payload_bytes_sent
    return series


def _groups(job: Job, nodes: list[NodeResult], members: list[Members]) -> list[Group]:
    by_component: dict[int, list[NodeResult]] = defaultdict(list)
    numbers: dict[Members, int] = {}
    for node, component in zip(nodes, members, strict=True):
        if node.outcome not in ("crashed", "failed"):
            by_component[numbers.setdefault(component, len(numbers))].append(node)
    groups = []
    for own in sorted(by_component.values(), key=len, reverse=True):
        alike: dict[bytes, list[NodeResult]] = defaultdict(list)
        for node in own:
            if node.result is not None:
                alike[msgspec.json.encode(job.task.essence(node.result))].append(node)
        most = max(alike.values(), key=len, default=[])
        groups.append(
            Group(
                nodes=[node.name for node in own],
                estimate=job.task.describe(most[0].result or {}) if most else "no answer",
                truth="" if own[0].truth is None else job.task.describe_truth(own[0].truth),
                agreeing=len(most),
            )
        )
    return groups


def _lateness(job: Job, gathered: Gathered) -> list[str]:
    tick_s = job.setup.tick_s
    late = [outcome.late_s for outcome in gathered.outcomes.values() if tick_s and outcome.late_s > tick_s]
    if not (tick_s and late):
        return []
    return [
        f"this machine could not keep up with a {1000 * tick_s:g} ms tick: {len(late)} processes woke over a tick "
        f"late, by up to {1000 * max(late):.0f} ms. Raise --tick-ms"
    ]
