"""When each node is alive and each link is whole: the planned faults of a run, in virtual time."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from nodeagent.links import SCENARIO_STREAM
from nodeagent.plan import NOTICE_TICKS, Life, Outage
from nodeagent.randomness import Random, derive
from nodeagent.wire import NEVER, TICK
from orchestrator.notation import Spec
from orchestrator.scenario import Chance, Scenario
from orchestrator.validation import convert
from topologies import Network

CHURN_STREAM = 0
CHURN_TICKS = 100
MAX_CHURN_CRASHES = 100_000


class Fault(NamedTuple):
    """A planned event, for the result. The kinds are crash, restart, join, pause, resume, partition, cut and heal."""

    tick: int
    kind: str
    nodes: tuple[int, ...]


class Timeline:
    def __init__(self, scenario: Scenario, network: Network) -> None:
        self.network = network
        self.faults: list[Fault] = []
        self._cuts: dict[tuple[int, int], list[Outage]] = defaultdict(list)
        self._absences: dict[int, list[Outage]] = defaultdict(list)
        self._plan_absences(scenario)
        if scenario.churn:
            self._plan_churn(scenario, Spec("churn", scenario.churn, network))
        self._plan_cuts(scenario)
        self.pauses = self._plan_pauses(scenario)
        self.faults.sort()
        later_stations = count(len(network.names) + 1)
        self.lives = [tuple(self._lives(node, later_stations)) for node in range(len(network.names))]

    @property
    def calm_tick(self) -> int:
        """The first tick after every planned fault has been noticed."""
        return self.faults[-1].tick + NOTICE_TICKS + 1 if self.faults else 0

    def outages(self, a: int, b: int) -> tuple[Outage, ...]:
        if not self.faults:
            return ()
        cuts = self._cuts.get((min(a, b), max(a, b)), [])
        return _merged([*cuts, *self._absences.get(a, []), *self._absences.get(b, [])])

    def network_at(self, time: int) -> Network:
        """The links that are whole at this time. A node that is down stands alone."""
        if not self.faults:
            return self.network
        cut = [link for link, outages in self._cuts.items() if _within(time, outages)]
        return self.network.without([node for node in self._absences if not self.is_alive(node, time)], cut)

    def is_alive(self, node: int, time: int) -> bool:
        return not _within(time, self._absences.get(node, []))

    def _note(self, time: int, kind: str, *nodes: int) -> None:
        if time < NEVER:
            self.faults.append(Fault(time // TICK, kind, nodes))

    def _plan_absences(self, scenario: Scenario) -> None:
        events: dict[int, list[tuple[int, str, Spec]]] = defaultdict(list)
        for kind in "join", "crash", "restart":
            for text in getattr(scenario, kind):
                spec = Spec(kind, text, self.network)
                time = spec.time()
                events[spec.node()].append((time, kind, spec))
        for node, own in events.items():
            own.sort(key=lambda event: event[0])
            down_since = 0 if own[0][1] == "join" else None
            for place, (time, kind, spec) in enumerate(own):
                if place and time == own[place - 1][0]:
                    raise spec.error("the node has another event at that tick: move one of them")
                if kind == "join" and place:
                    raise spec.error("the node has run before then: use --restart after a --crash")
                if (kind == "crash") != (down_since is None):
                    state = "down already" if kind == "crash" else "running then: crash it first, or use --join"
                    raise spec.error(f"the node is {state}")
                if down_since is not None and time:
                    self._absences[node].append(Outage(down_since, time, "crashed"))
                down_since = time if kind == "crash" else None
                self._note(time, kind, node)
            if down_since is not None:
                self._absences[node].append(Outage(down_since, NEVER, "crashed"))

    def _plan_churn(self, scenario: Scenario, spec: Spec) -> None:
        """Nodes with events of their own are spared. Every node that churn crashes comes back."""
        rate = convert(spec.subject, Chance, f"{spec.label}: the rate")
        start, end = spec.interval(may_be_open=False) if spec.detail else (0, CHURN_TICKS * TICK)
        nodes = [node for node in range(len(self.network.names)) if node not in self._absences]
        if rate / (1 + rate * scenario.downtime) * len(nodes) * (end - start) / TICK > MAX_CHURN_CRASHES:
            raise spec.error(f"that is over {MAX_CHURN_CRASHES:,} crashes: lower the rate, or shorten the interval")
        for node in nodes if rate else ():
            random = Random(derive(scenario.seed, SCENARIO_STREAM, CHURN_STREAM, node))
            back = start
            while (crash := back + _whole_ticks(random, 1 / rate)) < end:
                back = crash + _whole_ticks(random, scenario.downtime)
                self._absences[node].append(Outage(crash, back, "crashed"))
                self._note(crash, "crash", node)
                self._note(back, "restart", node)

    def _plan_cuts(self, scenario: Scenario) -> None:
        for kind in "partition", "cut":
            for text in getattr(scenario, kind):
                spec = Spec(kind, text, self.network)
                start, end = spec.interval(may_be_open=True)
                if kind == "cut":
                    nodes = sorted(spec.link())
                    links = [(nodes[0], nodes[1])]
                else:
                    side = set(map(spec.node, spec.names()))
                    nodes, links = sorted(side), [(a, b) for a, b in self.network.links if (a in side) != (b in side)]
                    if not links:
                        raise spec.error("no link joins these nodes to the others, so nothing would be cut")
                for link in links:
                    self._cuts[link].append(Outage(start, end, kind))
                self._note(start, kind, *nodes)
                self._note(end, "heal", *nodes)

    def _plan_pauses(self, scenario: Scenario) -> dict[int, tuple[tuple[int, int], ...]]:
        pauses: dict[int, list[Outage]] = defaultdict(list)
        for text in scenario.pause:
            spec = Spec("pause", text, self.network)
            (start, end), node = spec.interval(may_be_open=False), spec.node()
            pauses[node].append(Outage(start, end, "paused"))
            self._note(start, "pause", node)
            self._note(end, "resume", node)
        return {node: tuple((pause.start, pause.end) for pause in _merged(own)) for node, own in pauses.items()}

    def _lives(self, node: int, later_stations: Iterator[int]) -> Iterator[Life]:
        start, first = 0, True
        for absence in [*self._absences.get(node, []), Outage(NEVER, NEVER, "")]:
            if start < absence.start:
                yield Life(node + 1 if first else next(later_stations), start, absence.start)
                first = False
            start = absence.end


def _whole_ticks(random: Random, mean_ticks: float) -> int:
    """At least one tick, and close to geometric."""
    return TICK * (1 + (random.exponential(round(min(mean_ticks - 1, 1e12) * TICK)) + TICK // 2) // TICK)


def _within(time: int, outages: list[Outage]) -> bool:
    return any(outage.start <= time < outage.end for outage in outages)


def _merged(outages: list[Outage]) -> tuple[Outage, ...]:
    merged: list[Outage] = []
    for outage in sorted(outages, key=lambda outage: outage.start):
        if merged and outage.start <= merged[-1].end:
            merged[-1] = Outage(merged[-1].start, max(merged[-1].end, outage.end), merged[-1].reason)
        else:
            merged.append(outage)
    return tuple(merged)
