"""Payloads on their way to a station: what each link does to them, and the order in which they arrive."""

from bisect import bisect_right
from operator import itemgetter
from zlib import crc32

from nodeagent.channel import frame_count
from nodeagent.ledger import Ledger, Passage
from nodeagent.links import Peer
from nodeagent.plan import Plan, Setup
from nodeagent.wire import ANSWER, NEVER, Envelope

# Far more than a working neighbour has in flight, even under the longest delay.
SLOTS_PER_PORT = 1 << 14
SLOT_BYTES = 1 << 12

Arrival = tuple[int, Peer, Envelope, bytes, str | None, int]
"""Its place in the order of (time, port), the sender, the envelope, the bytes, why they are lost, the frames heard."""

_place = itemgetter(0)


class Inbox:
    def __init__(self, setup: Setup, plan: Plan, ledger: Ledger) -> None:
        self.waiting: list[Arrival] = []
        self.stride = max(1, len(plan.ports))
        self.slots = SLOTS_PER_PORT * self.stride
        self._extra_slots = 0  # Taken by payloads that need more than one.
        self._setup, self._node, self._ledger = setup, plan.node, ledger

    def add(self, peer: Peer, envelope: Envelope, sent: bytes) -> int:
        """Put a payload through its link's faults and the frame check. Returns when it first arrives."""
        if len(self.waiting) + self._extra_slots >= self.slots:
            self._ledger.drop("overflow")
            return NEVER
        channel, time, serial = peer.channel, envelope.time, envelope.serial
        arrivals = channel.arrivals(serial, time) if channel else [time + 1]
        for copy, arrival in enumerate(arrivals):
            self._ledger.counts.duplicates += copy
            self._extra_slots += len(sent) // SLOT_BYTES
            payload, fate, heard = channel.carry(serial, copy, time, arrival, sent) if channel else (sent, None, 0)
            if fate is None and crc32(payload) != envelope.check:
                fate, heard = "corrupt", frame_count(len(payload), self._setup.mtu_bytes)
            self.waiting.append((arrival * self.stride + peer.port, peer, envelope, payload, fate, heard))
        return min(arrivals)

    def take(self, now: int) -> list[Arrival]:
        """All that has arrived by `now`, in order. The sort is stable, so one sender's ties keep its own order."""
        due, last = self.waiting, (now + 1) * self.stride - 1
        due.sort(key=_place)
        count = len(due) if due and due[-1][0] <= last else bisect_right(due, last, key=_place)
        self.waiting = due[count:]
        del due[count:]
        if self._extra_slots:
            self._extra_slots = sum(len(arrival[3]) // SLOT_BYTES for arrival in self.waiting)
        return due

    def next_question(self) -> int:
        """When the first payload arrives that is owed an answer."""
        places = [arrival[0] for arrival in self.waiting if not arrival[2].flags & ANSWER]
        return min(places) // self.stride if places else NEVER

    def drop(self, arrival: Arrival, fate: str, heard: int | None = None) -> None:
        """Count a payload that the protocol will not get, of which the radio took in `heard` frames, or all."""
        length, ledger = len(arrival[3]), self._ledger
        ledger.drop(fate)
        if heard != 0:
            frames = frame_count(length, self._setup.mtu_bytes)
            ledger.counts.frames_heard += heard or frames
            ledger.counts.bytes_heard += length * (heard or frames) // frames
        self.trace(arrival, fate)

    def trace(self, arrival: Arrival, fate: str) -> None:
        if self._setup.trace:
            place, peer, envelope, payload, _, _ = arrival
            passage = Passage(envelope.time, place // self.stride, peer.node, self._node, payload, fate)
            self._ledger.trace.append(passage)

    def close(self, crashed: bool) -> None:
        """Account for what never arrived."""
        for arrival in self.waiting:
            if crashed:
                self.drop(arrival, "crashed", 0)
            else:
                self._ledger.counts.in_flight += 1
                self.trace(arrival, "in_flight")
        self.waiting = []
