from itertools import islice, pairwise

import pytest
from scipy import stats

from nodeagent.randomness import Random
from nodeagent.schedule import wake_times
from nodeagent.wire import TICK


def test_the_stream_is_splitmix64():
    random = Random(1234567)
    assert [random.word() for _ in range(3)] == [6457827717110365317, 3203168211198807973, 9817491932198370423]


def test_poisson_gaps_are_exponential_with_a_mean_of_one_tick():
    times = list(islice(wake_times("poisson", 0, Random(1)), 5000))
    assert stats.kstest([(b - a) / TICK for a, b in pairwise(times)], "expon").pvalue > 0.01


@pytest.mark.parametrize("schedule", ["sync", "phased"])
def test_periodic_schedules_wake_once_in_every_tick(schedule):
    phases = set()
    for seed in range(50):
        times = list(islice(wake_times(schedule, 7 * TICK, Random(seed)), 4))
        assert [time // TICK for time in times] == [7, 8, 9, 10]
        phases |= {time % TICK for time in times}
    assert len(phases) == (1 if schedule == "sync" else 50)
