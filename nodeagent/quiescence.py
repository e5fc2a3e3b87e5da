"""How a run ends when stopped nodes may resume, as under the cardinality paper's stop rule.

No node can know locally that all are resting for good, so the emulator finds out for them, in the envelopes.
`busy_until` spreads by max consensus, and bounds when the last known payload lands. `quiet` counts how many hops
around a node have rested past that same time. Beyond the diameter, nothing can ever happen again.
"""

from collections import deque
from collections.abc import Iterable

Rest = tuple[int, int]

# Far more envelopes than a working neighbour sends between two wakes.
MAX_AHEAD = 1 << 16


class Quiescence:
    def __init__(self, hops: int, flight: int) -> None:
        self._hops = hops
        self._flight = flight
        self._busy_until = 0
        self._quiet = 0
        self._heard: dict[int, deque[tuple[int, Rest]]] = {}

    @property
    def rest(self) -> Rest:
        return self._busy_until, self._quiet

    def hear(self, station: int, time: int, rest: Rest) -> None:
        self._heard.setdefault(station, deque([(-1, (0, 0))], MAX_AHEAD)).append((time, rest))

    def stir(self, now: int) -> None:
        """This node is active, or sends a payload."""
        self._busy_until = max(self._busy_until, now + self._flight)
        self._quiet = 0

    def reached(self, now: int, stations: Iterable[int]) -> bool:
        """At each wake, with the neighbours that can still be heard: whether the whole component is at rest."""
        around = [self._before(now, station) for station in stations]
        self._busy_until = max([self._busy_until, *(until for until, _ in around)])
        if now <= self._busy_until:
            self._quiet = 0
        else:
            counts = (quiet if until == self._busy_until else 0 for until, quiet in around)
            self._quiet = 1 + min(counts, default=self._hops)
        return self._quiet > self._hops

    def _before(self, now: int, station: int) -> Rest:
        # An agent may hold envelopes from ahead of its own time. Using them would let arrival order reach a result.
        heard = self._heard.get(station)
        if heard is None:
            return 0, 0
        while len(heard) > 1 and heard[1][0] < now:
            heard.popleft()
        return heard[0][1]
