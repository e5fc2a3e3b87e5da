"""The agents of one run on one host: fork them, watch them, and pass on what they report."""

import contextlib
import gc
import math
import os
import selectors
import signal
import socket
import time
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nodeagent import control, framing
from nodeagent.forked import Inheritance, become_agent
from nodeagent.gauges import Gauge, shared_gauges
from nodeagent.ledger import Ending
from nodeagent.loading import Loaded
from nodeagent.plan import Plan
from nodeagent.rehearsal import rehearse
from nodeagent.sockets import Listener, leaves_host, listen
from nodeagent.wire import TICK

# How long an agent may be stopped by a signal, or stuck in one event, before it is killed for the others' sake.
STOPPED_GRACE_S = 3.0
STUCK_GRACE_S = 30.0
# How long agents have to report their history when the run is cut short. Any that miss it still keep their counts.
INTERRUPT_GRACE_S = 0.5
# Reports from more agents than this would hold up Ctrl-C for seconds.
MOST_ASKED = 500
FORKS_AT_ONCE = 16


@dataclass
class Child:
    plan: Plan
    pid: int
    reader: framing.Reader
    gauge: Gauge
    beats: int = -1
    idle_s: float = 0.0
    reported: bool = False
    cause: str | None = None


class Brood:
    def __init__(
        self, launch: control.Launch, folder: str, selector: selectors.BaseSelector, tell: Callable[[Any], None]
    ) -> None:
        self._selector, self._tell = selector, tell
        loaded = Loaded(launch.setup)
        rehearse(launch.setup, launch.plans, loaded)
        self._gauges = shared_gauges(len(launch.plans))
        self._waiting: dict[int, deque[Plan]] = defaultdict(deque)
        for plan in launch.plans:
            self._waiting[plan.node].append(plan)
        self._unforked = deque(_breadth_first({node: plans[0] for node, plans in self._waiting.items()}))
        self._unwired = {plans[0].life.station for plans in self._waiting.values()}
        self._children: dict[int, Child] = {}
        self._endpoints = {node: f"ipc://{folder}/{node}" for node in self._waiting}
        self._border = launch.border
        self._awaits_peers = launch.border is not None
        self._listeners: dict[int, list[Listener]] = {}
        keys = launch.border.keys if launch.border else None
        self._shared = Inheritance(
            launch.setup, loaded, folder, len(self._waiting), self._endpoints, self._listeners, keys
        )
        self._go: control.Go | None = None
        self._lost: set[int] = set()
        self._launched = 0
        self._unreported = len(launch.plans)
        self._checked_s = time.monotonic()
        self._ends_s = math.inf

    @property
    def forking(self) -> bool:
        return bool(self._unforked) and not self._awaits_peers

    @property
    def over(self) -> bool:
        return not (self._children or self._unforked) or time.monotonic() >= self._ends_s

    def listen(self) -> None:
        """Every address exists before the first fork, so no connection is ever refused and retried."""
        for node, endpoint in self._endpoints.items():
            self._listeners[node] = [listen(socket.AF_UNIX, endpoint.removeprefix("ipc://"))]
        if self._border:
            self._listen_to_other_hosts(self._border.address)
        # Agents then never write to the pages of what they inherit just by collecting garbage.
        gc.freeze()
        if not self._unwired:
            self._tell(control.Wired())

    def _listen_to_other_hosts(self, host: str) -> None:
        family, _, _, _, address = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0]
        endpoints = {}
        for node, plans in self._waiting.items():
            if any(port.node not in self._waiting for port in plans[0].ports):
                self._listeners[node].append(listen(family, address))
                endpoints[node] = self._listeners[node][-1].endpoint
        self._tell(control.Listening(endpoints))

    def meet(self, peers: control.Peers) -> None:
        self._endpoints |= peers.endpoints
        self._awaits_peers = False

    def fork_some(self) -> None:
        """Forks follow one another with nothing between: each page written then would be one more copy of it."""
        nodes = [self._unforked.popleft() for _ in range(min(FORKS_AT_ONCE, len(self._unforked)))]
        with contextlib.ExitStack() as unused:
            pairs = [tuple(map(unused.enter_context, socket.socketpair())) for _ in nodes]
            lives = [(self._waiting[node].popleft(), self._gauges.pop()) for node in nodes]
            pids: list[int] = []
            try:
                for index in range(len(nodes)):
                    if (pid := os.fork()) == 0:
                        become_agent(self._shared, *lives[index], pairs[index][1].fileno())
                    pids.append(pid)
            finally:
                for pid, (plan, gauge), (near, _) in zip(pids, lives, pairs, strict=False):
                    self._adopt(Child(plan, pid, framing.Reader(near.detach(), control.from_agent), gauge))

    def _adopt(self, child: Child) -> None:
        self._children[child.pid] = child
        self._selector.register(child.reader.fd, selectors.EVENT_READ, child)
        self._launched += 1
        if not self._waiting[child.plan.node]:
            self._stop_listening(child.plan.node)
        self._pass_on_losses(child, self._lost)
        if self._go:
            self._order(child, self._go)

    def go(self, order: control.Go) -> None:
        self._go = order
        for child in self._children.values():
            self._order(child, order)

    def lose(self, stations: list[int]) -> None:
        self._lost.update(stations)
        for child in self._children.values():
            self._pass_on_losses(child, set(stations))

    def _pass_on_losses(self, child: Child, stations: set[int]) -> None:
        if stations and (near := [x.station for port in child.plan.ports for x in port.lives if x.station in stations]):
            self._order(child, control.Lost(near))

    def _order(self, child: Child, order: control.Go | control.Lost | control.Dismiss) -> None:
        with contextlib.suppress(ConnectionError):
            framing.write(child.reader.fd, order)

    def hear(self, child: Child) -> None:
        """The child's channel is readable."""
        try:
            child.reader.fill()
        except EOFError:
            self._bury(child)
            return
        while report := child.reader.take():
            if isinstance(report, control.Ended):
                self._report_end(child, report)
            self._count_as_wired(child)

    def _report_end(self, child: Child, report: control.Ended) -> None:
        child.reported = True
        self._tell(report)
        self._unreported -= 1
        if not self._unreported:
            for other in self._children.values():
                self._order(other, control.Dismiss())

    def _count_as_wired(self, child: Child) -> None:
        if child.plan.life.station in self._unwired:
            self._unwired.remove(child.plan.life.station)
            if not self._unwired:
                self._tell(control.Wired())

    def _bury(self, child: Child, ending: Ending = "failed") -> None:
        os.kill(child.pid, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(child.pid, 0)[1])
        del self._children[child.pid]
        self._selector.unregister(child.reader.fd)
        os.close(child.reader.fd)
        if not child.reported:
            how = f"was killed by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"
            cause = f"process {child.pid} {child.cause or how}" if ending == "failed" else None
            outcome = child.gauge.outcome(child.plan.life.station, child.pid, ending, cause)
            self._report_end(child, control.Ended(outcome, lost=True))
        if ending == "failed":
            self._count_as_wired(child)
            if self._waiting[child.plan.node]:
                self._unforked.append(child.plan.node)

    def check(self) -> control.Status:
        """Kill any agent that has held up the others for too long."""
        if self._ends_s < math.inf:
            # A signal that comes just before ZeroMQ blocks does not wake it.
            self._signal_all()
        now_s, tick = time.monotonic(), 0
        # Time in which this process did not run either, as in a suspend, is not held against an agent.
        passed_s, self._checked_s = min(now_s - self._checked_s, 1.0), now_s
        for child in self._children.values():
            beats, now = child.gauge.beats[0], child.gauge.now
            child.idle_s = child.idle_s + passed_s if beats == child.beats else 0.0
            child.beats, tick = beats, max(tick, now // TICK)
            if child.idle_s > STOPPED_GRACE_S and _is_stopped(child.pid):
                child.cause = f"was stopped by a signal for {STOPPED_GRACE_S:g} s, and then killed"
            elif child.idle_s > STUCK_GRACE_S + len(self._children) / 10:
                child.cause = f"was stuck in one event for {child.idle_s:.0f} s, and then killed"
            if child.cause:
                os.kill(child.pid, signal.SIGKILL)
        return control.Status(self._launched, tick)

    def interrupt(self) -> None:
        """Ask the agents for what they have so far, and start no more."""
        ask = self._go is not None and len(self._children) <= MOST_ASKED
        self._ends_s = time.monotonic() + INTERRUPT_GRACE_S * ask
        self._unforked.clear()
        self._waiting.clear()
        if ask:
            self._signal_all()

    def _signal_all(self) -> None:
        for child in self._children.values():
            # One that has yet to show a beat has no handler, and nothing to report.
            if child.gauge.beats[0]:
                os.kill(child.pid, signal.SIGINT)

    def close(self) -> None:
        """End whatever is left, and report it as interrupted."""
        if self._children and os.getpgrp() == os.getpid():
            # All in one call. Killed in turn, each would set its living neighbours to reconnecting.
            handler = signal.signal(signal.SIGUSR2, signal.SIG_IGN)
            os.killpg(0, signal.SIGUSR2)
            signal.signal(signal.SIGUSR2, handler)
        for pid in self._children:
            os.kill(pid, signal.SIGKILL)
        self._unforked.clear()
        for child in list(self._children.values()):
            self._bury(child, "interrupted")
        for node in list(self._listeners):
            self._stop_listening(node)
        for endpoint in self._endpoints.values():
            if not leaves_host(endpoint):
                Path(endpoint.removeprefix("ipc://")).unlink(missing_ok=True)
        gc.unfreeze()

    def _stop_listening(self, node: int) -> None:
        for listener in self._listeners.pop(node):
            os.close(listener.fd)


def _breadth_first(plans: dict[int, Plan]) -> list[int]:
    """An order to fork in. An agent can sleep through the rest of the launch only once its neighbours are up."""
    order: list[int] = []
    unseen = dict(plans)
    while unseen:
        reached = [unseen.pop(next(iter(unseen)))]
        for plan in reached:
            reached += [unseen.pop(port.node) for port in plan.ports if port.node in unseen]
        order += [plan.node for plan in reached]
    return order


def _is_stopped(pid: int) -> bool:
    import psutil

    try:
        return bool(psutil.Process(pid).status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP))
    except psutil.Error:
        return False
