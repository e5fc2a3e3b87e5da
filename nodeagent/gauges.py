"""A few numbers for each agent, in memory that it shares with its fork server and that outlives it."""

import mmap
import struct

from nodeagent.ledger import Counts, Ending, Outcome

_BEATS_BYTES = 8
_NUMBERS = struct.Struct("6q")
# A cache line each, so that agents on different cores do not slow one another.
_GAUGE_BYTES = 64


class Gauge:
    def __init__(self, memory: memoryview | None = None) -> None:
        self._memory = memory or memoryview(bytearray(_GAUGE_BYTES))
        self.beats = self._memory[:_BEATS_BYTES].cast("q")
        """The agent adds to `beats[0]` whenever it does anything, so that stands still only while it is stuck."""

    def show(self, now: int, counts: Counts) -> None:
        self.beats[0] += 1
        _NUMBERS.pack_into(
            self._memory,
            _BEATS_BYTES,
            now,
            counts.transmissions,
            counts.deliveries,
            counts.payload_bytes_sent,
            counts.payload_bytes_received,
            counts.wire_bytes,
        )

    @property
    def now(self) -> int:
        return int(_NUMBERS.unpack_from(self._memory, _BEATS_BYTES)[0])

    def outcome(self, station: int, pid: int, ending: Ending, error: str | None) -> Outcome:
        """All that is known of an agent that did not report."""
        now, *counts = _NUMBERS.unpack_from(self._memory, _BEATS_BYTES)
        return Outcome(station, ending, now, Counts(*counts), error=error, pid=pid)


def shared_gauges(count: int) -> list[Gauge]:
    memory = memoryview(mmap.mmap(-1, max(1, count) * _GAUGE_BYTES))
    return [Gauge(memory[k * _GAUGE_BYTES : (k + 1) * _GAUGE_BYTES]) for k in range(count)]
