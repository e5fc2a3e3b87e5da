"""One OS process for each node, on the fork servers of several hosts."""

import sys
import time
from collections import Counter, defaultdict, deque
from typing import Any

import zmq

from nodeagent import control
from nodeagent.ledger import Counts, Outcome
from nodeagent.plan import Plan
from nodeagent.wire import TICK
from orchestrator.engines.base import Engine, EngineError, Gathered, Watch
from orchestrator.engines.capacity import check_fits
from orchestrator.engines.cluster import relay
from orchestrator.engines.cluster.fleet import Fleet
from orchestrator.engines.cluster.hosts import Host
from orchestrator.engines.cluster.options import wants_cluster
from orchestrator.engines.cluster.timing import START_WITHIN_S, all_of
from orchestrator.engines.processes import conduct
from orchestrator.planning import Job
from orchestrator.scenario import Scenario
from orchestrator.validation import ScenarioError
from topologies import Network, split

CLOCK_SAMPLES = 5


class Placement:
    """Which host has which nodes. A host that gets none is left out."""

    def __init__(self, network: Network, hosts: list[Host]) -> None:
        self.network, self.offered = network, hosts
        self.homes = [hosts[at] for at in split(network, [host.cores for host in hosts])]
        self.sizes = Counter(self.homes)
        self.hosts = [host for host in hosts if host in self.sizes]
        self.cut = [(a, b) for a, b in network.links if self.homes[a] is not self.homes[b]]
        # For each host, the nodes on other hosts that its own are linked to.
        self.abroad: dict[Host, set[int]] = {host: set() for host in self.hosts}
        for a, b in self.cut:
            self.abroad[self.homes[a]].add(b)
            self.abroad[self.homes[b]].add(a)

    def __str__(self) -> str:
        shares = ", ".join(f"{self.sizes[host]:,} on {str(host).removeprefix('host ')}" for host in self.hosts[:6])
        more = f", the rest on {len(self.hosts) - 6:,} more" * (len(self.hosts) > 6)
        return f"nodes: {shares}{more}; {len(self.cut):,} of {len(self.network.links):,} links cross hosts"


class Cluster(Engine):
    """The hosts come up at the first job, and serve all the later ones."""

    def __init__(self, scenario: Scenario) -> None:
        wants_cluster(scenario)
        self._scenario = scenario
        self._fleet: Fleet | None = None
        self._placement: Placement | None = None
        self._written_off: set[Host] = set()  # Lost in a run, whose result says so.
        self._began_s: float | None = None

    def _place(self, job: Job) -> tuple[Fleet, Placement]:
        self._began_s = self._began_s or time.perf_counter()
        fleet = self._fleet = self._fleet or Fleet(self._scenario)
        if not (hosts := [host for host in fleet.site.hosts if host not in self._written_off]):
            raise EngineError("every host has been lost")
        for host in hosts:
            # To go on without it would give the others shares that were never checked, and hide the loss.
            if host.lost:
                raise EngineError(f"{host.lost}, before any node had started")
        if not (self._placement and self._placement.network is job.network and self._placement.offered == hosts):
            self._placement = Placement(job.network, hosts)
        return fleet, self._placement

    def check(self, job: Job) -> None:
        fleet, placement = self._place(job)

        async def check_host(host: Host) -> None:
            check_fits(degrees[host.address], await fleet.ask(host, relay.room), str(host), bordering[host])
            peers = {placement.homes[node].worker: placement.homes[node] for node in placement.abroad[host]}
            if unreached := await fleet.ask(host, relay.meet, list(peers)):
                raise ScenarioError(f"{host} cannot connect to {peers[unreached[0]]}: allow TCP between the hosts")

        # Workers at one address draw on the same machine.
        degrees: dict[str, list[int]] = defaultdict(list)
        for neighbours, home in zip(job.network.neighbours, placement.homes, strict=True):
            degrees[home.address].append(len(neighbours))
        bordering = Counter(placement.homes[node] for node in set().union(*placement.abroad.values()))
        try:
            fleet.spawn(all_of(map(check_host, placement.hosts))).result()
        except ScenarioError as error:
            if fleet.losses:
                # The input may have been sound, so this is a failure of the cluster.
                raise EngineError(f"{fleet.losses[0]}, and now {error}") from None
            raise

    def run(self, job: Job, gathered: Gathered, watch: Watch) -> None:
        try:
            fleet, placement = self._place(job)
            began_s, self._began_s = self._began_s or 0.0, None
            gathered.notices += [*fleet.losses, str(placement)]
            run = _Run(fleet, placement, job, gathered)
            hosts = {host.name for host in placement.hosts}
            conduct(len(job.plans), hosts, run.order, run.report, gathered, watch, began_s)
            self._written_off |= run.lost
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        fleet, self._fleet = self._fleet, None
        if fleet:
            fleet.close()


class _Run:
    """Launches a job, and makes its hosts look to `conduct` like fork servers that never die."""

    def __init__(self, fleet: Fleet, placement: Placement, job: Job, gathered: Gathered) -> None:
        self._fleet, self._placement, self._gathered, self._lives = fleet, placement, gathered, len(job.plans)
        self._plans: dict[Host, list[Plan]] = {host: [] for host in placement.hosts}
        for plan in job.plans:
            self._plans[placement.homes[plan.node]].append(plan)
        self._running, self._unheard, self._unwired = (set(placement.hosts) for _ in range(3))
        self.lost: set[Host] = set()
        self._endpoints: dict[int, str] = {}
        self._statuses = dict.fromkeys(placement.hosts, control.Status(0, 0))
        self._made_up: deque[tuple[str, Any]] = deque()
        self._progress_s = time.monotonic()
        self._ahead_s = dict.fromkeys(placement.hosts, 0.0)
        if job.setup.tick_s:
            self._ahead_s = dict(zip(placement.hosts, fleet.spawn(self._clocks()).result(), strict=True))
        keys = control.Keys(*zmq.curve_keypair())
        for host, plans in self._plans.items():
            fleet.order(host, control.Launch(job.setup, plans, sys.path, control.Border(host.address, keys)))

    async def _clocks(self) -> list[float]:
        """How far each host's clock is ahead of ours, from the quickest of a few round trips (Cristian, 1989)."""
        offsets = []
        for host in self._placement.hosts:
            samples = []
            for _ in range(CLOCK_SAMPLES):
                asked_s, there_s, answered_s = time.time(), await self._fleet.ask(host, relay.clock_s), time.time()
                samples.append((answered_s - asked_s, there_s - (asked_s + answered_s) / 2))
            offsets.append(min(samples)[1])
        return offsets

    def order(self, message: Any) -> None:
        for host in self._running:
            is_go = isinstance(message, control.Go)
            self._fleet.order(host, control.Go(message.at_s + self._ahead_s[host]) if is_go else message)

    def report(self) -> tuple[str, Any]:
        while not self._made_up:
            host, message = self._fleet.reports.get()
            if message is None and host in self._plans:
                self._lose(host)
            elif host not in self._running:
                continue
            elif isinstance(message, control.Listening):
                self._introduce(host, message.endpoints)
            else:
                self._note(host, message)
                return host.name, message
        return self._made_up.popleft()

    def _introduce(self, host: Host, endpoints: dict[int, str]) -> None:
        self._endpoints |= endpoints
        self._unheard.remove(host)
        if not self._unheard:
            self._progress_s = time.monotonic()
            for other, nodes in self._placement.abroad.items():
                self._fleet.order(other, control.Peers({node: self._endpoints[node] for node in nodes}))

    def _note(self, host: Host, message: Any) -> None:
        if isinstance(message, control.Wired | control.Finished):
            self._unwired.discard(host)
        if isinstance(message, control.Finished):
            self._running.remove(host)
        elif isinstance(message, control.Status):
            if message.launched > self._statuses[host].launched:
                self._progress_s = time.monotonic()
            self._statuses[host] = message
            patience_s = START_WITHIN_S + self._placement.sizes[host] / 20
            if host in self._unwired and not self._unheard and time.monotonic() > self._progress_s + patience_s:
                raise EngineError(f"the nodes on {host} cannot link to other hosts: allow TCP between them on any port")

    def _lose(self, host: Host) -> None:
        if self._unheard:
            raise EngineError(f"{host.lost}, before any node had started")
        self.lost.add(host)
        self._running.discard(host)
        stations = [plan.life.station for plan in self._plans[host]]
        # Even those that have reported: their last envelopes may never have left the host.
        self.order(control.Lost(stations))
        at = self._statuses[host].tick * TICK
        for station in stations:
            if reported := self._gathered.outcomes.get(station):
                reported.error = reported.error or host.lost
            else:
                outcome = Outcome(station, "failed", at, Counts(), error=host.lost)
                self._made_up.append((host.name, control.Ended(outcome)))
        self._made_up.append((host.name, control.Finished()))
