"""One node's link layer. It has no I/O: an engine hands it envelopes, and calls `step` when `next_time` has come."""

import traceback
from bisect import bisect_right
from operator import itemgetter
from typing import Any
from zlib import crc32

from nodeagent import links, wire
from nodeagent.channel import frame_count
from nodeagent.ledger import Ending, Ledger, Outcome, Passage
from nodeagent.links import Peer
from nodeagent.loading import Loaded
from nodeagent.plan import NOTICE, Plan, Setup
from nodeagent.quiescence import Quiescence
from nodeagent.randomness import Random, derive
from nodeagent.schedule import wake_times
from nodeagent.wire import ANSWER, DONE, EVERYONE, FAILED, LEFT, NEVER, TICK, VERSION, BadPayload, Envelope

# Far more than a working neighbour has in flight, even under the longest delay.
MAX_WAITING_PER_PORT = 1 << 14

# Its place in the order of (arrival, port), the peer, the envelope, why it will be dropped, and the frames heard.
Arrival = tuple[int, Peer, Envelope, str | None, int]
_order = itemgetter(0)


class Station:
    """`step` may run once every peer has promised `next_time` or later. The life is over when `outcome` is set."""

    def __init__(self, setup: Setup, plan: Plan, loaded: Loaded) -> None:
        self.number = plan.life.station
        self.peers = links.peers_of(setup, plan, loaded.kind.answers)
        self.ledger = Ledger(setup.mtu_bytes)
        self.now = self.next_time = plan.life.start
        self.ending: Ending | None = None  # Set once the protocol takes no more events.
        self.gone = 0  # LEFT or FAILED, once the station only counts what its neighbours still send.
        self.outcome: Outcome | None = None

        self._setup, self._plan, self._loaded = setup, plan, loaded
        self.end = links.end_of(setup, plan.life)
        self._earliest_stop = max(setup.min_ticks * TICK, plan.life.start + NOTICE + 1 if plan.life.start else 0)
        self._agenda = links.agenda_of(setup, plan, self.peers)
        schedule_random = Random(derive(setup.seed, links.SCHEDULE_STREAM, self.number))
        self._wakes = wake_times(setup.schedule, self.now, schedule_random)
        self._next_wake = next(self._wakes)
        self._alive = {peer.port: peer for peer in self.peers.values() if peer.start == self.now}
        self._up = {port: self._alive[port] for port in links.ports_up_at_start(plan)}
        self._answers = loaded.kind.answers
        self._plain = not (loaded.kind.answers or loaded.kind.rests)
        self._stride = max(1, len(plan.ports))
        self._inbox: list[Arrival] = []
        self._inbox_limit = MAX_WAITING_PER_PORT * self._stride
        self._out: list[Envelope] = []
        self._serial = 0
        self._flags = 0
        self._started = self._paused = self._asked = self._any_failed = False
        self._ended_at = self.now
        self._details: dict[str, Any] = {}
        self._views: dict[int, list[int]] = {}
        self._quiescence: Quiescence | None = None
        if loaded.kind.rests:
            delays = [port.outbound.delay[1] for port in plan.ports if port.outbound]
            self._quiescence = Quiescence(setup.rest_hops, max(delays, default=0) + 1)
        random = Random(derive(setup.seed, links.PROTOCOL_STREAM, self.number))
        self.protocol, self._decode = loaded.build(plan, tuple(self._up), random)

    def accept(self, envelope: Envelope) -> None:
        """Take in an envelope. Those of one sender must come in the order that it sent them."""
        peer, time = self.peers.get(envelope.sender), envelope.time
        if peer is None or not peer.start <= time < self.end:
            return
        if self._plain and not envelope.flags:
            peer.promise = peer.next_wake = envelope.promise
        else:
            peer.note(envelope)
            self._any_failed |= peer.failed_at < NEVER
            if self._quiescence and envelope.rest:
                self._quiescence.hear(peer.station, time, envelope.rest)
        payload = envelope.payload
        if payload is None:
            return
        if len(self._inbox) >= self._inbox_limit:
            self.ledger.drop("overflow")
        elif peer.channel is None and self._plain and crc32(payload) == envelope.check:
            self._inbox.append(((time + 1) * self._stride + peer.port, peer, envelope, None, 0))
        else:
            self._carry(peer, envelope, payload)

    def _carry(self, peer: Peer, envelope: Envelope, sent: bytes) -> None:
        channel, time, serial = peer.channel, envelope.time, envelope.serial
        for copy, arrival in enumerate(channel.arrivals(serial, time) if channel else (time + 1,)):
            self.ledger.counts.duplicates += copy
            payload, fate, heard = channel.carry(serial, copy, time, arrival, sent) if channel else (sent, None, 0)
            arrived = envelope
            if fate is None and crc32(payload) != envelope.check:
                fate, heard, arrived = "corrupt", self._frames(payload), envelope.__replace__(payload=payload)
            self._inbox.append((arrival * self._stride + peer.port, peer, arrived, fate, heard))
            if self._answers and not (envelope.flags & ANSWER or self.gone):
                self.next_time = min(self.next_time, arrival)

    def lose(self, station: int) -> None:
        """Carry on without a neighbour whose process died unplanned."""
        if (peer := self.peers.get(station)) and peer.promise < NEVER:
            peer.promise = peer.start = NEVER
            peer.failed_at = self.now
            self._any_failed = True

    def interrupt(self) -> Outcome:
        """What the station has so far, when the run is cut short."""
        self.ending = self.ending or "interrupted"
        return self._close()

    def step(self) -> list[Envelope]:
        """Handle all that is due by `next_time`, and return the envelopes to send."""
        now = self.now = self.next_time
        out = self._out = []
        try:
            if not self._started:
                self._start()
            else:
                if self._inbox:
                    self._deliver(now)
                while self._agenda and self._agenda[-1][0] == now:
                    self._happen(*self._agenda.pop()[2:])
                if self._next_wake == now:
                    self._wake(now)
        except Exception as error:
            self._fail(error)
        next_time = self._agenda[-1][0] if self._agenda else NEVER
        if self._next_wake < next_time:
            next_time = self._next_wake
        if self._answers and not self.gone:
            for order, _, envelope, _, _ in self._inbox:
                if not envelope.flags & ANSWER:
                    next_time = min(next_time, order // self._stride)
        self.next_time = next_time
        return out

    def _start(self) -> None:
        self._started = True
        self.protocol.may_stop = self.now >= self._earliest_stop
        self.protocol.start()
        self._note_view()
        self._emit(EVERYONE, None, self._next_wake)

    def _deliver(self, now: int) -> None:
        inbox, stride = self._inbox, self._stride
        inbox.sort(key=_order)
        last = (now + 1) * stride - 1
        count = len(inbox) if inbox[-1][0] <= last else bisect_right(inbox, last, key=_order)
        due, self._inbox = iter(inbox[:count]), inbox[count:]
        protocol, decode, log = self.protocol, self._decode, self.ledger.received
        receive, careful = protocol.receive, self._answers or self._setup.trace
        shut = "paused" if self._paused else "stopped" if self.ending else None
        try:
            for order, peer, envelope, fate, heard in due:
                payload: bytes = envelope.payload  # type: ignore[assignment]
                answer = None
                if fate or shut:
                    if not fate:
                        fate, heard = shut, 0 if self._paused or self.gone else self._frames(payload)
                        self._asked |= not (self._paused or envelope.flags & DONE)
                    self._drop(fate, payload, heard)
                else:
                    try:
                        message = decode(payload)
                    except BadPayload:
                        fate = "malformed"
                        self._drop(fate, payload, self._frames(payload))
                    else:
                        log += peer.port, payload
                        if careful:
                            self._trace(peer, envelope, order // stride, "delivered")
                        answer = receive(peer.port, message)
                        if protocol.stopping and protocol.may_stop:
                            self._stop()
                            shut = "stopped"
                        if answer is not None and not self._answers:
                            raise TypeError("receive() returned a message: set `answers = True` to send it at once")
                if careful:
                    if fate:
                        self._trace(peer, envelope, order // stride, fate)
                    if self._answers and not (envelope.flags & ANSWER or self.gone):
                        self._answer(peer, None if answer is None else protocol.encode(answer))
        except Exception:
            self._inbox += due
            raise

    def _drop(self, fate: str | None, payload: bytes, heard: int) -> None:
        self.ledger.drop(str(fate))
        if heard:
            self.ledger.hear_in_vain(len(payload), heard)

    def _frames(self, payload: bytes) -> int:
        return frame_count(len(payload), self._setup.mtu_bytes)

    def _trace(self, peer: Peer, envelope: Envelope, arrival: int, fate: str) -> None:
        if self._setup.trace:
            passage = Passage(envelope.time, arrival, peer.node, self._plan.node, envelope.payload or b"", fate)
            self.ledger.trace.append(passage)

    def _answer(self, peer: Peer, payload: bytes | None) -> None:
        if self._alive.get(peer.port) is peer:
            self._transmit(peer.port, payload, self._next_wake, ANSWER)

    def _happen(self, kind: int, subject: int) -> None:
        if kind == links.END:
            self._finish()
        elif kind == links.PEER_END:
            del self._alive[self.peers[subject].port]
        elif kind == links.PEER_START:
            peer = self._alive[self.peers[subject].port] = self.peers[subject]
            self._emit(peer.station, None, self._next_wake, self.gone)
        elif kind in (links.PAUSE, links.RESUME):
            self._paused = kind == links.PAUSE
        elif kind == links.DOWN:
            self._port_down(subject)
        else:
            self._port_up(subject)

    def _port_down(self, port: int) -> None:
        if self._up.pop(port, None) and not self.ending:
            self.protocol.ports = tuple(sorted(self._up))
            self.protocol.port_down(port)
            self._note_view()

    def _port_up(self, port: int) -> None:
        # The neighbour may have crashed again since the change that is being noticed.
        shared = [peer for peer in self.peers.values() if peer.port == port and peer.start <= self.now]
        if not shared or shared[-1].failed_at < self.now:
            return
        peer = shared[-1]
        if peer.left_at < self.now:
            if not self.ending:
                self.protocol.port_finished(port)
            return
        self._up[port] = peer
        if not self.ending:
            self.protocol.ports = tuple(sorted(self._up))
            self.protocol.port_up(port)
            self._note_view()

    def _note_view(self) -> None:
        self._views[self.protocol.epoch] = [peer.station for peer in self._up.values()]

    def _wake(self, now: int) -> None:
        protocol, promise = self.protocol, next(self._wakes)
        self._next_wake = promise
        if self._paused:
            self._emit(EVERYONE, None, promise)
            return
        if self._any_failed:
            for peer in [peer for peer in self._up.values() if peer.failed_at + NOTICE <= now]:
                self._port_down(peer.port)
        if not self.ending:
            protocol.may_stop = now >= self._earliest_stop
            if not protocol.resting:
                protocol.wake()
                protocol.round += 1
                self._ended_at = now
            if protocol.epoch not in self._views:
                self._note_view()
        if self._quiescence:
            self._watch_rest(self._quiescence, now)
        if protocol.stopping and protocol.may_stop and not self.ending:
            self._stop()

        sends, protocol.outbox = protocol.outbox, []
        if self.ending:
            if self._asked and protocol.goodbye is not None and not sends:
                sends = [(None, protocol.goodbye)]
            self._asked, self._flags = False, DONE
            if all(peer.done_at < now for peer in self._up.values()):
                self.gone, self._next_wake, promise = LEFT, NEVER, NEVER
        last = sends.pop()[1] if sends and sends[-1][0] is None else None
        for port, payload in sends:
            self._transmit(port, payload, now)
        self._transmit(None, last, promise, self.gone)
        self.ledger.settle(now, protocol.estimate)

    def _watch_rest(self, quiescence: Quiescence, now: int) -> None:
        protocol = self.protocol
        if protocol.outbox or not (self.ending or (protocol.resting and protocol.may_stop)):
            quiescence.stir(now)
        if quiescence.reached(now, (peer.station for peer in self._up.values() if peer.left_at >= now)):
            protocol.stopping = True

    def _stop(self) -> None:
        self._details.update(result=self._result(), answer_epoch=self.protocol.answer_epoch)
        self.ending = "stopped"
        if not self.protocol.resting:
            self._ended_at = self.now

    def _result(self) -> dict[str, Any] | None:
        # The round trip gives every engine the same plain values, and fails here, in the node, on any others.
        result = self.protocol.result()
        if not (result is None or isinstance(result, dict)):
            raise TypeError(f"result() must return a dict or None, not a {type(result).__name__}")
        return wire.plain_result(result)

    def _transmit(self, port: int | None, payload: bytes | None, promise: int, flags: int = 0) -> None:
        """Send to one port or to all. With no payload, the envelope carries only its promise and flags."""
        ports = len(self._plan.ports)
        to: int | None
        if port is None:
            to, addressed = EVERYONE, ports
        elif not (isinstance(port, int) and 0 <= port < ports):
            raise ValueError(f"send() got port {port!r}, but this node's ports are {list(range(ports))}")
        else:
            peer = self._alive.get(port)
            to, addressed = peer.station if peer else None, 1
        if payload is not None:
            if len(payload) > wire.MAX_PAYLOAD_BYTES:
                raise ValueError(f"a payload of {len(payload):,} bytes passes the limit of {wire.MAX_PAYLOAD_BYTES:,}")
            self.ledger.sent += port, payload
            self.ledger.counts.link_messages += addressed
            if not self._plain or len(self._alive) < ports:
                self._follow(range(ports) if port is None else (port,), payload, flags)
        if to is not None:
            self._emit(to, payload, promise, flags)

    def _follow(self, ports: range | tuple[int], payload: bytes, flags: int) -> None:
        """Account for the ports with nobody behind them, and expect answers from the others."""
        if self._quiescence:
            self._quiescence.stir(self.now)
        for port in ports:
            if (peer := self._alive.get(port)) is None:
                self.ledger.drop("crashed")
                if self._setup.trace:
                    ends = self._plan.node, self._plan.ports[port].node
                    self.ledger.trace.append(Passage(self.now, self.now, *ends, payload, "crashed"))
            elif self._answers and not flags & ANSWER:
                peer.expect_answer(self._serial, self.now)

    def _emit(self, to: int, payload: bytes | None, promise: int, flags: int = 0) -> None:
        rest = self._quiescence.rest if self._quiescence else None
        check = 0 if payload is None else crc32(payload)
        envelope = Envelope(
            to, VERSION, self.number, self.now, promise, self._flags | flags, self._serial, check, payload, rest
        )
        self._serial += payload is not None
        self.ledger.counts.wire_bytes += wire.socket_bytes(envelope) * (1 if to else len(self._alive))
        self._out.append(envelope)

    def _fail(self, error: Exception) -> None:
        self._details.update(result=None, error=_own_traceback(error))
        self.ending, self.gone, self._flags = "failed", FAILED, 0
        self._ended_at, self._next_wake = self.now, NEVER
        self._emit(EVERYONE, None, NEVER, FAILED)
        if not self._agenda:
            self._close()

    def _finish(self) -> None:
        crashes = self.end == self._plan.life.end
        if not self.gone:
            if crashes:
                self.ending, self._ended_at, self._details = "crashed", self.now, {}
            elif not self.ending:
                self._details.update(result=self._result(), answer_epoch=self.protocol.epoch)
                self.ending, self._ended_at = "timeout", self.now - 1
            self._next_wake, self._flags = NEVER, 0
            self._emit(EVERYONE, None, NEVER)
        self._close()

    def _close(self) -> Outcome:
        crashes = self.end == self._plan.life.end
        for order, peer, envelope, _, _ in self._inbox:
            self._trace(peer, envelope, order // self._stride, "crashed" if crashes else "in_flight")
        if crashes and self._inbox:
            self.ledger.drop("crashed", len(self._inbox))
        else:
            self.ledger.counts.in_flight += len(self._inbox)
        self._inbox = []
        self.ledger.settle(self._ended_at, None if self.ending == "failed" else self.protocol.estimate)
        assert self.ending
        self.outcome = self.ledger.outcome(self.number, self.ending, self._ended_at, views=self._views, **self._details)
        self.protocol.close()
        return self.outcome


def _own_traceback(error: Exception) -> str:
    """The traceback from the protocol's first frame on, without the station's own above it."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename == __file__:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()
