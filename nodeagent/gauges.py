"""A few numbers for each agent, in memory that it shares with its fork server and that outlives it."""

import mmap
import struct
from typing import NamedTuple

from nodeagent.ledger import Counts

_LAYOUT = struct.Struct("7q")


class Reading(NamedTuple):
    beats: int  # Stands still only while the agent is stuck.
    now: int
    counts: Counts


class Gauge:
    def __init__(self, memory: mmap.mmap | bytearray | None = None, index: int = 0) -> None:
        self._memory = memory or bytearray(_LAYOUT.size)
        self._offset = index * _LAYOUT.size
        self._beats = 0

    def beat(self, now: int, counts: Counts) -> None:
        self._beats += 1
        _LAYOUT.pack_into(
            self._memory,
            self._offset,
            self._beats,
            now,
            counts.transmissions,
            counts.deliveries,
            counts.payload_bytes_sent,
            counts.payload_bytes_received,
            counts.wire_bytes,
        )

    def read(self) -> Reading:
        beats, now, *counts = _LAYOUT.unpack_from(self._memory, self._offset)
        return Reading(beats, now, Counts(*counts))


def shared_gauges(count: int) -> list[Gauge]:
    memory = mmap.mmap(-1, max(1, count) * _LAYOUT.size)
    return [Gauge(memory, index) for index in range(count)]
