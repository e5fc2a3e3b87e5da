"""The blocking loop around a station. The station decides, and this only moves bytes."""

import os
import select
import signal
import time
from collections.abc import Iterable
from itertools import islice

import msgspec
import zmq

from nodeagent import control, framing
from nodeagent.gauges import Gauge
from nodeagent.ledger import Outcome
from nodeagent.loading import Loaded
from nodeagent.sockets import PATIENCE_MS, Listener, Sockets, leaves_host
from nodeagent.station import Station
from nodeagent.wire import EVERYONE, NEVER, TICK, Envelope, seal, socket_bytes, unseal

STEPS_BETWEEN_ORDERS = 16
# Each frame may take PATIENCE_MS, and a whole batch must not look like an agent that is stuck.
MAX_BATCH = 32
# An agent that waits only for an order wakes this often, to show that it is not stuck.
IDLE_BEAT_MS = 10_000


class _Interrupt(BaseException):
    """Not an `Exception`, which the station would take for a mistake of the protocol's."""


class Agent:
    """One life of one node. It reads orders from `orders`, and writes its reports to the descriptor `reports`."""

    def __init__(
        self,
        start: control.Start,
        loaded: Loaded,
        listeners: Iterable[Listener],
        orders: framing.Reader,
        reports: int,
        gauge: Gauge,
        keys: control.Keys | None = None,
    ) -> None:
        self._setup, self._life = start.setup, start.plan.life
        self._orders, self._reports, self._gauge = orders, reports, gauge
        self._sockets = Sockets(
            self._life.station, listeners, (start.endpoints[port.node] for port in start.plan.ports), keys
        )
        self._station = Station(start.setup, start.plan, loaded)
        self._peers = list(self._station.peers.values())
        self._far = [peer for peer in self._peers if keys and leaves_host(start.endpoints[peer.node])]
        self._strangers = sorted(self._peers, key=lambda peer: peer.start, reverse=True)
        self._began_s: float | None = None
        self._arriving = iter(self._sockets.inbox.recv, None)
        self._frames: list[bytes] = []
        self._answers = loaded.kind.answers
        self._late_s = 0.0
        self._dismissed = self._interrupted = False
        self._poller = select.poll()
        self._poller.register(orders.fd, select.POLLIN)

    def run(self, dismissal_ms: int = 0) -> None:
        """Having reported, it waits up to `dismissal_ms` for leave to exit without closing its sockets one by one."""
        try:
            self._live()
        except _Interrupt:
            self._report(self._station.interrupt(), lost=True)
            return
        outcome = self._station.outcome
        assert outcome
        if self._far:
            self._sockets.check_links()
        self._report(outcome)
        if dismissal_ms and self._life.end == NEVER and not self._far:
            self._obey(dismissal_ms)
            if self._dismissed:
                return
        self._sockets.close()
        if outcome.ending == "crashed":
            os.kill(os.getpid(), signal.SIGKILL)

    def interrupt(self, *_: object) -> None:
        """A signal handler that has `run` report what there is so far. It never cuts into a report."""
        if self._station.outcome is None and not self._interrupted:
            self._interrupted = True
            raise _Interrupt

    def _report(self, outcome: Outcome, lost: bool = False) -> None:
        outcome.pid, outcome.late_s = os.getpid(), self._late_s
        framing.write(self._reports, control.Ended(outcome, lost))

    def _live(self) -> None:
        station = self._station
        self._meet(0)
        framing.write(self._reports, control.Wired())
        while self._began_s is None:
            self._obey(IDLE_BEAT_MS)

        wait = self._wait_for_timer if self._setup.tick_s else self._wait_for_promises
        send, show, counts = self._sockets.out.send, self._gauge.show, station.ledger.counts
        steps = 0
        while station.outcome is None:
            # Even while envelopes flow, an agent must find out that nobody is in charge any more.
            if not (steps := steps + 1) % STEPS_BETWEEN_ORDERS:
                self._obey(0)
            wait()
            if self._strangers:
                self._meet(station.next_time)
            for envelope in station.step():
                send(seal(envelope))
                if self._far:
                    counts.wire_bytes_between_hosts += self._bytes_to_other_hosts(envelope)
            show(station.now, counts)

    def _bytes_to_other_hosts(self, envelope: Envelope) -> int:
        addressed = (peer for peer in self._far if envelope.to in (EVERYONE, peer.station))
        return socket_bytes(envelope) * sum(peer.start <= envelope.time < peer.end for peer in addressed)

    def _meet(self, now: int) -> None:
        """Wait until every neighbour that has started by `now` has subscribed, so that it misses nothing."""
        while self._strangers and (self._strangers[-1].start <= now or self._strangers[-1].promise == NEVER):
            if self._strangers[-1].promise == NEVER or self._sockets.has_subscribed(self._strangers[-1].station):
                self._strangers.pop()
            else:
                self._obey(0)

    def _wait_for_promises(self) -> None:
        station, frames = self._station, self._frames
        while behind := len([peer for peer in self._peers if peer.promise < station.next_time]):
            # Each of them has yet to send a frame. Taking them in one call keeps the interpreter asleep meanwhile.
            # A question may bring `next_time` forward, though, and then fewer frames are due.
            try:
                frames += islice(self._arriving, 1 if self._answers else min(behind, MAX_BATCH))
            except zmq.Again:
                if self._far:
                    self._sockets.check_links()
                self._accept(frames)
                self._obey(0)
            self._accept(frames)

    def _accept(self, frames: list[bytes]) -> None:
        self._gauge.beats[0] += 1
        accept = self._station.accept
        for frame in frames:
            try:
                accept(unseal(frame))
            except msgspec.DecodeError:
                self._station.ledger.counts.bad_frames += 1
        frames.clear()

    def _wait_for_timer(self) -> None:
        station, inbox = self._station, self._sockets.inbox
        assert self._setup.tick_s
        assert self._began_s is not None
        while not station.gone:
            ahead_s = self._began_s + self._setup.tick_s * station.next_time / TICK - time.time()
            self._obey(0)
            if inbox.poll(max(0, min(PATIENCE_MS, round(1000 * ahead_s)))):
                self._accept([inbox.recv()])
            elif ahead_s < 0.001:
                self._late_s = max(self._late_s, -ahead_s)
                break
        # Only the closing count waits for the neighbours: all that they sent must be in it.
        if station.gone or station.next_time == station.end:
            self._wait_for_promises()

    def _obey(self, wait_ms: int) -> None:
        """Show that this process is alive, and act on any orders. `EOFError` means that nobody is in charge."""
        self._gauge.beats[0] += 1
        order = self._orders.take()
        if order is None and self._poller.poll(wait_ms):
            order = self._orders.next()
        while order is not None:
            if isinstance(order, control.Go):
                self._began_s = order.at_s
            elif isinstance(order, control.Lost):
                for station in order.stations:
                    self._station.lose(station)
            elif isinstance(order, control.Dismiss):
                self._dismissed = True
            order = self._orders.take()
