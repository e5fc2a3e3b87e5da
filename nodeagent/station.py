"""One node's link layer. It has no I/O: an engine hands it envelopes, and calls `step` when `next_time` has come."""

import traceback
from typing import Any
from zlib import crc32

from nodeagent import links, wire
from nodeagent.inbox import SLOT_BYTES, Inbox
from nodeagent.ledger import Ending, Ledger, Outcome
from nodeagent.loading import Loaded
from nodeagent.plan import NOTICE, Plan, Setup
from nodeagent.quiescence import Quiescence
from nodeagent.randomness import Random, derive
from nodeagent.schedule import wake_times
from nodeagent.transmitter import Transmitter
from nodeagent.wire import ANSWER, DONE, FAILED, LEFT, NEVER, TICK, BadPayload, Envelope


class Station:
    """`step` may run once every peer has promised `next_time` or later. The life is over when `outcome` is set."""

    # Past 30 attributes, CPython looks each one up more slowly unless they are slots.
    __slots__ = (
        *("_agenda", "_alive", "_answers", "_any_failed", "_asked", "_crashes", "_decode", "_details", "_done"),
        *("_earliest_stop", "_ended_at", "_inbox", "_next_wake", "_out", "_paused", "_plain", "_plan", "_quiescence"),
        *("_started", "_traced", "_up", "_views", "_wakes"),
        *("end", "ending", "gone", "ledger", "next_time", "now", "number", "outcome", "peers", "protocol"),
    )

    def __init__(self, setup: Setup, plan: Plan, loaded: Loaded) -> None:
        life, kind = plan.life, loaded.kind
        self.number = life.station
        self.peers = links.peers_of(setup, plan, kind.answers)
        self.ledger = Ledger(setup.mtu_bytes)
        self.now = self.next_time = self._ended_at = life.start
        self.end = links.end_of(setup, life)
        self.ending: Ending | None = None  # Set once the protocol takes no more events.
        self.gone = 0  # LEFT or FAILED, once the station only counts what its neighbours still send.
        self.outcome: Outcome | None = None

        self._plan, self._crashes = plan, self.end == life.end
        self._earliest_stop = max(setup.min_ticks * TICK, life.start + NOTICE + 1 if life.start else 0)
        self._agenda = links.agenda_of(setup, plan, self.peers)
        self._wakes = wake_times(
            setup.schedule, life.start, Random(derive(setup.seed, links.SCHEDULE_STREAM, self.number))
        )
        self._next_wake = next(self._wakes)
        self._alive = {peer.port: peer for peer in self.peers.values() if peer.start == life.start}
        self._up = {port: self._alive[port] for port in links.ports_up_at_start(plan)}
        self._answers, self._plain, self._traced = kind.answers, not (kind.answers or kind.rests), setup.trace
        self._started = self._paused = self._asked = self._any_failed = False
        self._done = 0
        self._details: dict[str, Any] = {}
        self._views: dict[int, list[int]] = {}
        self._quiescence = Quiescence(setup.rest_hops, links.longest_flight(plan)) if kind.rests else None
        self._inbox = Inbox(setup, plan, self.ledger)
        self._out = Transmitter(setup, plan, self.ledger, self._alive, kind.answers, self._quiescence)
        random = Random(derive(setup.seed, links.PROTOCOL_STREAM, self.number))
        self.protocol, self._decode = loaded.build(plan, tuple(self._up), random)

    def accept(self, envelope: Envelope, trusted: bool = False) -> None:
        """Take in an envelope. Those of one sender must come in the order that it sent them.

        One that is `trusted` comes straight from another station, so only a faulty link can have damaged it.
        """
        peer, time = self.peers.get(envelope.sender), envelope.time
        if peer is None or not peer.start <= time < self.end:
            # A process that waits to start also hears its neighbours' earlier lives.
            lives = (life.station for port in self._plan.ports for life in port.lives)
            self.ledger.counts.bad_frames += peer is None and envelope.sender not in lives
            return
        payload, inbox = envelope.payload, self._inbox
        if self._plain and not envelope.flags:
            peer.promise = peer.next_wake = envelope.promise
            if payload is None:
                return
            if peer.channel is None and (
                trusted
                or (len(payload) < SLOT_BYTES and crc32(payload) == envelope.check and len(inbox.waiting) < inbox.slots)
            ):
                # What `add` would do, without the cost of a call on the path that nearly every payload takes.
                inbox.waiting.append(((time + 1) * inbox.stride + peer.port, peer, envelope, payload, None, 0))
                return
        else:
            peer.note(envelope)
            self._any_failed |= peer.failed_at < NEVER
            if self._quiescence and envelope.rest:
                self._quiescence.hear(peer.station, time, envelope.rest)
            if payload is None:
                return
        arrival = inbox.add(peer, envelope, payload)
        if self.gone:
            # It will not wake again, and a neighbour beyond a partition may send for a long time yet.
            self._deliver(time)
        elif self._answers and arrival < self.next_time and not envelope.flags & ANSWER:
            self.next_time = arrival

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
        agenda = self._agenda
        envelopes = self._out.envelopes = []
        try:
            if not self._started:
                self._start()
            else:
                if self._inbox.waiting:
                    self._deliver(now)
                while agenda and agenda[-1][0] == now:
                    self._happen(*agenda.pop()[2:])
                if self._next_wake == now:
                    self._wake(now)
        except (Exception, SystemExit) as error:
            self._fail(error)
        planned = agenda[-1][0] if agenda else NEVER
        self.next_time = self._next_wake if self._next_wake < planned else planned
        if self._answers and not self.gone:
            self.next_time = min(self.next_time, self._inbox.next_question())
        return envelopes

    def _start(self) -> None:
        self._started = True
        self.protocol.may_stop = self.now >= self._earliest_stop
        self.protocol.start()
        self._note_view()
        self._out.send(None, None, self.now, self._next_wake, 0)

    def _deliver(self, now: int) -> None:
        inbox, protocol, decode, log = self._inbox, self.protocol, self._decode, self.ledger.received
        receive, answers, traced = protocol.receive, self._answers, self._traced
        deaf = self._paused or self.ending
        due = iter(inbox.take(now))
        try:
            for arrival in due:
                _, peer, envelope, payload, fate, heard = arrival
                answer = None
                if fate:
                    inbox.drop(arrival, fate, heard)
                elif deaf:
                    inbox.drop(
                        arrival, "paused" if self._paused else "stopped", 0 if self._paused or self.gone else None
                    )
                    self._asked |= not (self._paused or envelope.flags & DONE)
                else:
                    port = peer.port
                    log.append(port)
                    log.append(payload)
                    try:
                        answer = receive(port, decode(payload))
                    except BadPayload:
                        del log[-2:]
                        inbox.drop(arrival, "malformed")
                    else:
                        if traced:
                            inbox.trace(arrival, "delivered")
                        if protocol.stopping and protocol.may_stop:
                            self._stop()
                            deaf = True
                if answers:
                    if not (envelope.flags & ANSWER or self.gone) and self._alive.get(peer.port) is peer:
                        reply = None if answer is None else protocol.encode(answer)
                        self._out.send(peer.port, reply, now, self._next_wake, self._done | ANSWER)
                elif answer is not None:
                    raise TypeError("receive() returned a message: set `answers = True` on the class to send it")
        except BaseException:
            inbox.waiting += due
            raise

    def _happen(self, kind: int, subject: int) -> None:
        if kind == links.END:
            self._finish()
        elif kind == links.PEER_END:
            del self._alive[self.peers[subject].port]
        elif kind == links.PEER_START:
            # The new process has heard none of this station's promises.
            peer = self._alive[self.peers[subject].port] = self.peers[subject]
            self._out.send(peer.port, None, self.now, self._next_wake, self._done | self.gone)
        elif kind in (links.PAUSE, links.RESUME):
            self._paused = kind == links.PAUSE and not self.gone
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
        if shared[-1].left_at < self.now:
            if not self.ending:
                self.protocol.port_finished(port)
            return
        self._up[port] = shared[-1]
        if not self.ending:
            self.protocol.ports = tuple(sorted(self._up))
            self.protocol.port_up(port)
            self._note_view()

    def _note_view(self) -> None:
        self._views[self.protocol.epoch] = [peer.station for peer in self._up.values()]

    def _wake(self, now: int) -> None:
        protocol, send = self.protocol, self._out.send
        self._next_wake = next(self._wakes)
        if self._paused:
            send(None, None, now, self._next_wake, self._done)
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
            self._asked, self._done = False, DONE
            if all(peer.done_at < now for peer in self._up.values()):
                self._go(LEFT)
        # Only the last envelope of a wake, which goes to everyone, moves the promise on.
        last = sends.pop()[1] if sends and sends[-1][0] is None else None
        if sends:
            self._out.send_all(sends, now, self._done)
        send(None, last, now, self._next_wake, self._done | self.gone)
        self.ledger.settle(now, protocol.estimate)

    def _watch_rest(self, quiescence: Quiescence, now: int) -> None:
        protocol = self.protocol
        if protocol.outbox or not (self.ending or (protocol.resting and protocol.may_stop)):
            quiescence.stir(now)
        if quiescence.reached(now, (peer.station for peer in self._up.values() if peer.left_at >= now)):
            protocol.stopping = True

    def _stop(self) -> None:
        self._details.update(result=wire.plain_result(self.protocol.result()), answer_epoch=self.protocol.answer_epoch)
        self.ending = "stopped"
        if not self.protocol.resting:
            self._ended_at = self.now

    def _go(self, how: int) -> None:
        self.gone, self._next_wake = how, NEVER
        self._plain = self._paused = False

    def _fail(self, error: BaseException) -> None:
        self._details.update(result=None, error=_own_traceback(error))
        self.ending, self._done, self._ended_at, self.protocol.estimate = "failed", 0, self.now, None
        self._go(FAILED)
        self._out.send(None, None, self.now, NEVER, FAILED)
        if not self._agenda:
            self._close()

    def _finish(self) -> None:
        if not self.gone:
            if self._crashes:
                self.ending, self._ended_at, self._details = "crashed", self.now, {}
            elif not self.ending:
                self._details.update(result=wire.plain_result(self.protocol.result()), answer_epoch=self.protocol.epoch)
                self.ending, self._ended_at = "timeout", self.now - 1
            self._next_wake = NEVER
            self._out.send(None, None, self.now, NEVER, 0)
        self._close()

    def _close(self) -> Outcome:
        assert self.ending
        self._inbox.close(self._crashes)
        self.ledger.settle(self._ended_at, self.protocol.estimate)
        try:
            self.protocol.close()
        except Exception as error:
            self.ending = "failed"
            self._details.setdefault("error", _own_traceback(error))
        self.outcome = self.ledger.outcome(self.number, self.ending, self._ended_at, views=self._views, **self._details)
        return self.outcome


def _own_traceback(error: BaseException) -> str:
    """The traceback from the protocol's first frame on, without the station's own above it."""
    if getattr(error, "explains_itself", False):
        return str(error)
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename == __file__:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()
