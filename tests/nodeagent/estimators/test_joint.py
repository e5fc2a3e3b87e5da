from fractions import Fraction

import numpy as np
import pytest

from nodeagent.estimators import joint

P = np.array(joint.chances(23)) / 2**32


def phases(averages):
    return [int(average * 2**32) for average in averages]


def test_the_chances_follow_the_roots_of_the_primes():
    assert P[:5] == pytest.approx(0.25 + np.sqrt([2, 3, 5, 7, 11]) % 1 / 2, abs=1e-9)


@pytest.mark.parametrize("size", [1, 2, 3, 40, 98, 100, 128, 1000, 8192, 60_000])
def test_a_precision_of_one_over_the_size_is_enough(size):
    rng = np.random.default_rng(size)
    for _ in range(20):
        ones = rng.binomial(size, P)
        noisy = (ones + rng.uniform(-0.14, 0.14, 23)) / size
        assert joint.decode(phases(noisy), 65_536) == (size, ones.tolist())


def test_a_network_over_the_bound_has_no_size():
    rng = np.random.default_rng(1)
    for size in [*range(129, 400), 10**4, 10**6, 10**9]:
        assert joint.decode(phases(rng.binomial(size, P) / size), 128) is None


def test_averages_outside_zero_to_one_have_no_size():
    assert joint.decode(phases([0.5, -0.5]), 128) is None
    assert joint.decode(phases([0.5, 1.5]), 128) is None


def test_the_sieve_finds_what_a_plain_search_finds():
    rng = np.random.default_rng(2)
    for averages in rng.random((200, 7)):
        fitting = (s for s in range(1, 301) if np.abs(s * averages - np.round(s * averages)).max() <= 0.15)
        found = joint.decode(phases(averages), 300)
        assert (found and found[0]) == next(fitting, None)


def test_the_worst_case_is_two_nodes_that_draw_alike():
    assert joint.error_chance(8192, 23) == pytest.approx(np.prod(P**2 + (1 - P) ** 2))
    assert joint.error_chance(8192, 23) < 1e-6


@pytest.mark.parametrize("size", [2, 12, 40])
def test_the_misfit_chance_bounds_the_errors_seen_with_few_trials(size):
    rng = np.random.default_rng(size)
    decoded = [
        joint.decode(phases(Fraction(k, size) for k in ones), 128)[0]
        for ones in rng.binomial(size, P[:7], (5000, 7)).tolist()
    ]
    seen, bound = np.mean(np.array(decoded) != size), joint.misfit_chance(size, 7)
    assert seen == pytest.approx(bound, abs=4 * np.sqrt(bound / 5000))


@pytest.mark.parametrize("trials", [6, 12, 23])
def test_the_error_chance_covers_sizes_that_it_does_not_enumerate(trials):
    assert all(joint.misfit_chance(size, trials) <= joint.error_chance(128, trials) for size in range(33, 129))
    assert all(joint.misfit_chance(size, trials) <= joint.error_chance(1024, trials) for size in (420, 1008, 1021))
