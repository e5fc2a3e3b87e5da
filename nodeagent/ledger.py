"""The one place where a station's traffic is counted, and the outcome that it ends with."""

import hashlib
import math
from array import array
from numbers import Real
from typing import Any, Literal

import msgspec

from nodeagent.channel import frame_count
from nodeagent.wire import TICK, seal

Ending = Literal["stopped", "crashed", "timeout", "failed", "interrupted"]


class Counts(msgspec.Struct, gc=False):
    """A transmission counts once however many neighbours it reaches, and `link_messages` once for each."""

    transmissions: int = 0
    deliveries: int = 0
    payload_bytes_sent: int = 0
    payload_bytes_received: int = 0
    wire_bytes: int = 0
    link_messages: int = 0
    duplicates: int = 0
    in_flight: int = 0
    frames_sent: int = 0
    frames_heard: int = 0
    bytes_heard: int = 0  # With those of payloads that were not delivered.
    bad_frames: int = 0
    wire_bytes_between_hosts: int = 0
    dropped: dict[str, int] = {}


class Passage(msgspec.Struct, array_like=True, gc=False):
    """One payload on one link, for `--trace`. The ends are node numbers."""

    sent: int
    arrival: int
    sender: int
    receiver: int
    payload: bytes
    fate: str


class Outcome(msgspec.Struct):
    """All that one life of a node reports."""

    station: int
    ending: Ending
    ended_at: int
    counts: Counts
    digest: bytes = b""
    result: dict[str, Any] | None = None
    error: str | None = None
    answer_epoch: int = 0
    views: dict[int, list[int]] = {}  # The stations behind the up ports, in each epoch.
    estimates: bytes = b""  # float64 pairs of tick and estimate, one for each change. NaN is no estimate.
    traffic: bytes = b""  # int64 pairs of tick and payload bytes sent so far, one for each wake that sent any.
    trace: list[Passage] = []
    late_s: float = 0.0  # On the real clock: how far the latest wake fell behind.
    pid: int | None = None
    host: str = "local"


class Ledger:
    """The station appends to `sent` and `received`, port then payload, and `settle` counts them in bulk."""

    def __init__(self, mtu_bytes: int | None) -> None:
        self.counts = Counts()
        self.sent: list[Any] = []
        self.received: list[Any] = []
        self.trace: list[Passage] = []
        self._mtu_bytes = mtu_bytes
        self._hash = hashlib.sha256()
        self._estimate: float | None = None
        self._estimates = array("d")
        self._traffic = array("q")

    def drop(self, reason: str, count: int = 1) -> None:
        self.counts.dropped[reason] = self.counts.dropped.get(reason, 0) + count

    def settle(self, now: int, estimate: float | None) -> None:
        """Count and digest the payloads since the last call, and note a change of estimate."""
        counts, sent, received = self.counts, self.sent, self.received
        if not (estimate is None or isinstance(estimate, (float, int, Real))):
            raise TypeError(f"estimate must be a number or None, not a {type(estimate).__name__}")
        if estimate != self._estimate:
            value = math.nan if estimate is None else float(estimate)
            self._estimate = estimate
            # Each pair in one call, so that Ctrl-C cannot tear it.
            self._estimates.extend((now / TICK, value))
        if not (sent or received):
            return
        self._hash.update(seal((received, sent)))
        if self._mtu_bytes:
            counts.frames_heard += self._extra_frames(received)
            counts.frames_sent += self._extra_frames(sent)
        if received:
            counts.deliveries += len(received) >> 1
            counts.payload_bytes_received += len(b"".join(received[1::2]))
            received.clear()
        if sent:
            counts.transmissions += len(sent) >> 1
            counts.payload_bytes_sent += len(sent[1] if len(sent) == 2 else b"".join(sent[1::2]))
            self._traffic.extend((now // TICK, counts.payload_bytes_sent))
            sent.clear()

    def _extra_frames(self, log: list[Any]) -> int:
        """Those after each payload's first, which `outcome` adds."""
        return sum(frame_count(len(payload), self._mtu_bytes) - 1 for payload in log[1::2])

    def outcome(self, station: int, ending: Ending, ended_at: int, **details: Any) -> Outcome:
        self._hash.update(seal((ending, ended_at)))
        self.counts.frames_sent += self.counts.transmissions
        self.counts.frames_heard += self.counts.deliveries
        self.counts.bytes_heard += self.counts.payload_bytes_received
        return Outcome(
            station,
            ending,
            ended_at,
            self.counts,
            self._hash.digest(),
            estimates=self._estimates.tobytes(),
            traffic=self._traffic.tobytes(),
            trace=self.trace,
            **details,
        )
