"""One direction of a faulty link. Each draw depends only on the seed, the two ends and the payload's serial."""

from nodeagent.plan import NOTICE, LinkFaults, Outage
from nodeagent.randomness import word
from nodeagent.schedule import GRAIN

# Which of a payload's draws serves what. A duplicate uses the same ones, offset by `_COPY`.
_DUPLICATE, _DELAY, _CORRUPT, _DAMAGE, _FRAMES = range(5)
_COPY = 1 << 23
_SERIAL = 1 << 24


def frame_count(length_bytes: int, mtu_bytes: int | None) -> int:
    """How many radio frames a payload takes."""
    return max(1, -(-length_bytes // mtu_bytes)) if mtu_bytes else 1


def _threshold(chance: float) -> int:
    return int(chance * 2**64)


class Channel:
    """The receiver runs it. A sender that expects answers runs a twin, to learn when they are due."""

    def __init__(self, seed: int, faults: LinkFaults, outages: tuple[Outage, ...], mtu_bytes: int | None) -> None:
        self._seed = seed
        self._outages = list(reversed(outages))  # Those that are not yet over, last first.
        self._mtu_bytes = mtu_bytes
        self._delay = faults.delay
        self._loss = _threshold(faults.loss)
        self._duplicate = _threshold(faults.duplicate)
        self._corrupt = _threshold(faults.corrupt)
        self._burst_start = _threshold(faults.burst_start)
        self._burst_end = _threshold(faults.burst_end)
        self._burst_loss = _threshold(faults.burst_loss)
        # The chain starts from its stationary law, so that short runs see the stated loss too.
        self._in_burst = word(seed, -2) * (self._burst_start + self._burst_end) < self._burst_start << 64

    def arrivals(self, serial: int, sent: int) -> list[int]:
        """When the payload, and its duplicate if it gets one, would reach the far end."""
        first = serial * _SERIAL
        copies = 2 if self._duplicate and word(self._seed, first + _DUPLICATE) < self._duplicate else 1
        least, most = self._delay
        earliest = sent + 1 + least
        if least == most:
            return [earliest] * copies
        steps = (most - least) // GRAIN + 1
        return [earliest + GRAIN * (word(self._seed, first + k * _COPY + _DELAY) * steps >> 64) for k in range(copies)]

    def carry(self, serial: int, copy: int, sent: int, arrival: int, payload: bytes) -> tuple[bytes, str | None, int]:
        """The bytes that arrive, or why none do, and how many frames the receiver hears. Call it in sending order."""
        outages = self._outages
        while outages and outages[-1].end + NOTICE <= sent:
            outages.pop()
        if outages and outages[-1].start <= arrival:
            return payload, outages[-1].reason, 0
        seed, first = self._seed, serial * _SERIAL + copy * _COPY
        heard = frames = frame_count(len(payload), self._mtu_bytes)
        fate = None
        for index in range(first + _FRAMES, first + _FRAMES + 3 * frames, 3):
            if self._burst_start and self._burst_takes(index + 1):
                fate, heard = "burst", heard - 1
            elif self._loss and word(seed, index) < self._loss:
                fate, heard = "loss", heard - 1
        if self._corrupt and payload and word(seed, first + _CORRUPT) < self._corrupt:
            damaged = bytearray(payload)
            place, mask = divmod(word(seed, first + _DAMAGE), 255)
            damaged[place % len(payload)] ^= mask + 1
            payload = bytes(damaged)
        return payload, fate, heard

    def _burst_takes(self, index: int) -> bool:
        if word(self._seed, index) < (self._burst_end if self._in_burst else self._burst_start):
            self._in_burst = not self._in_burst
        return self._in_burst and word(self._seed, index + 1) < self._burst_loss
