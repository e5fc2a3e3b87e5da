"""When a station wakes."""

from collections.abc import Iterator
from itertools import count

from nodeagent.plan import Schedule
from nodeagent.randomness import Random
from nodeagent.wire import TICK

# Wakes, delays and faults fall on multiples of 4, and a hop adds 1, so no message or answer ties with any of them.
GRAIN = 4


def wake_times(schedule: Schedule, start: int, random: Random) -> Iterator[int]:
    """Every wake from `start` on, one a tick on average."""
    if schedule == "poisson":
        while True:
            start += GRAIN * (1 + random.exponential(TICK // GRAIN))
            yield start
    phase = GRAIN * random.below(TICK // GRAIN) if schedule == "phased" else 0
    yield from count(start + phase, TICK)
