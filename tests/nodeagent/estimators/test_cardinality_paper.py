"""The claims of "Distributed cardinality estimation in anonymous networks", in the paper's order.

The references are scipy, brute force and seeded Monte Carlo. Each Monte Carlo bound is four standard errors.
"""

from fractions import Fraction
from itertools import pairwise, product
from math import gcd, inf, lcm, prod

import numpy as np
import pytest
from scipy import optimize, stats

from nodeagent.estimators import continuous, gamma
from nodeagent.estimators import lcm as exact


@pytest.fixture
def rng():
    return np.random.default_rng(2014)


def mean_is(samples, expected):
    return abs(np.mean(samples) - expected) < 4 * stats.sem(samples)


def maxima(rng, runs, size, trials):
    return rng.random((runs, size, trials)).max(axis=1).tolist()


def alphabet(max_size):
    return sorted({Fraction(ones, size) for size in range(1, max_size + 1) for ones in range(size + 1)})


@pytest.mark.parametrize("shape", [0.5, 1, 2.5, 5, 384, 40_000])
@pytest.mark.parametrize("chance", [1e-6, 0.025, 0.5, 0.975])
def test_gamma_quantiles_match_scipy(shape, chance):
    assert gamma.quantile(shape, chance) == pytest.approx(stats.gamma.ppf(chance, shape), rel=1e-8)


def test_proposition_6_the_max_estimator_maximizes_the_likelihood(rng):
    (found,) = maxima(rng, 1, 40, 8)
    best = optimize.minimize_scalar(lambda size: -stats.beta.logpdf(found, size, 1).sum(), bounds=(1, 1000))
    assert continuous.max_size(found) == pytest.approx(best.x, rel=1e-5)


def test_equation_8_the_max_estimate_is_inverse_gamma(rng):
    sizes = [continuous.max_size(found) for found in maxima(rng, 4000, 12, 5)]
    assert stats.kstest(sizes, stats.invgamma(5, scale=5 * 12).cdf).pvalue > 0.001


@pytest.mark.parametrize("trials", [3, 5, 100])
def test_equations_9_and_10_bias_and_mse(trials):
    ratio = stats.invgamma(trials, scale=trials)
    assert continuous.max_bias(trials) == pytest.approx(ratio.mean() - 1)
    assert continuous.max_mse(trials) == pytest.approx(ratio.var() + (ratio.mean() - 1) ** 2)


def test_too_few_trials_have_no_finite_moments():
    assert continuous.max_bias(1) == continuous.max_mse(2) == continuous.gaussian_mse(4) == inf


def test_proposition_6_the_mse_falls_as_one_over_m(rng):
    errors = [(continuous.max_size(found) / 10 - 1) ** 2 for found in maxima(rng, 3000, 10, 50)]
    assert mean_is(errors, continuous.max_mse(50))
    assert 10_000 * continuous.max_mse(10_000) == pytest.approx(1, rel=1e-3)


@pytest.mark.parametrize(("trials", "level"), [(1, 0.95), (5, 0.95), (20, 0.5)])
def test_the_max_interval_is_exact(rng, trials, level):
    intervals = [continuous.max_interval(continuous.max_size(f), trials, level) for f in maxima(rng, 4000, 7, trials)]
    assert mean_is([low > 7 for low, _ in intervals], (1 - level) / 2)
    assert mean_is([high < 7 for _, high in intervals], (1 - level) / 2)


@pytest.mark.parametrize("error", [0.02, 0.1, 0.5])
def test_trials_for_an_error_are_the_fewest_that_reach_it(error):
    def half_width(trials):
        return np.ptp(stats.gamma.interval(0.95, trials)) / 2 / trials

    trials = continuous.trials_for(error, 20_000)
    assert half_width(trials) <= error < half_width(trials - 1)


@pytest.mark.parametrize("distribution", [stats.expon(), stats.norm(3, 2), stats.beta(2, 5), stats.cauchy()])
def test_proposition_7_the_distribution_does_not_matter(rng, distribution):
    uniform = rng.random((40, 6))
    drawn = distribution.ppf(uniform)
    assert continuous.max_size(drawn.max(axis=0), distribution.cdf) == pytest.approx(
        continuous.max_size(uniform.max(axis=0))
    )


def test_proposition_8_the_inverse_is_unbiased_and_meets_the_cramer_rao_bound(rng):
    relative = 15 * np.array([continuous.inverse_size(found) for found in maxima(rng, 10_000, 15, 4)])
    assert mean_is(relative, 1)
    assert mean_is((relative - 1) ** 2, 1 / 4)


def test_equation_15_maximizes_the_likelihood():
    found = [1] * 13 + [0] * 7
    best = optimize.minimize_scalar(lambda size: -stats.binom.logpmf(7, 20, 0.97**size), bounds=(1, 500))
    assert continuous.bernoulli_max_size(found, 0.97) == pytest.approx(best.x, rel=1e-5)


def test_equation_15_is_infinite_when_every_maximum_is_one():
    assert continuous.bernoulli_max_size([1, 1, 1], 0.9) == inf


def test_equation_15_has_an_mse_of_beta_over_m(rng):
    found = (rng.random((1500, 10, 300)) > 0.9).any(axis=1).tolist()
    errors = [300 * (continuous.bernoulli_max_size(each, 0.9) / 10 - 1) ** 2 for each in found]
    assert mean_is(errors, continuous.bernoulli_max_beta(10, 0.9))


def test_proposition_9_the_gaussian_average_has_an_mse_of_two_over_m(rng):
    sizes = [continuous.gaussian_size(found) for found in rng.normal(size=(3000, 10, 60)).mean(axis=1).tolist()]
    assert mean_is((np.array(sizes) / 10 - 1) ** 2, continuous.gaussian_mse(60))
    assert mean_is([low < 10 < high for low, high in (continuous.gaussian_interval(s, 60) for s in sizes)], 0.95)
    assert 100_000 * continuous.gaussian_mse(100_000) == pytest.approx(2, rel=1e-3)


@pytest.mark.parametrize("p", [0.1, 0.5, 0.8])
def test_proposition_11_the_denominator_is_the_likeliest_size(p):
    for average in alphabet(12):
        likeliest = max(range(1, 61), key=lambda size: exact.likelihood(average, size, p))
        assert exact.lcm_size([average], 60) == likeliest


def test_equation_20_and_figure_2():
    for size in range(1, 31):
        expected = 0 if size % 5 else stats.binom.pmf(size // 5 * 4, size, 0.5)
        assert exact.likelihood(Fraction(4, 5), size, 0.5) == pytest.approx(expected)


@pytest.mark.parametrize("trials", [1, 3])
def test_propositions_11_and_13_the_estimate_is_never_over_and_is_biased(trials):
    for size in range(2, 31):
        chances = exact.size_distribution(size, 0.4, trials)
        assert max(chances) == size
        assert sum((value - size) * chance for value, chance in chances.items()) < 0


def test_corollary_12_larger_multiples_are_less_likely():
    for average, p, nu, kappa in product(alphabet(6), [0.2, 0.5, 0.9], [1, 2, 3], [2, 3]):
        size = nu * average.denominator
        assert exact.likelihood(average, size, p) >= exact.likelihood(average, kappa * size, p)


@pytest.mark.parametrize("size", [1, 2, 6, 11, 30])
def test_equation_25_alpha_is_the_chance_of_a_wrong_denominator(size):
    wrong = [ones for ones in range(size + 1) if Fraction(ones, size).denominator != size]
    assert exact.alpha(0.3, size) == pytest.approx(stats.binom.pmf(wrong, size, 0.3).sum())
    assert exact.alpha(0.3, size) == pytest.approx(exact.alpha(0.7, size))


def test_figure_4_the_best_p_for_30_nodes():
    assert exact.best_p(30) == pytest.approx((0.33, 0.72), abs=0.005)


@pytest.mark.parametrize("max_size", [2, 7, 42])
def test_equations_26_and_27_against_a_full_search(max_size):
    p = np.arange(1, 501) / 1000
    worst = np.max(
        [
            stats.binom.pmf([[ones] for ones in range(size + 1) if gcd(ones, size) > 1], size, p).sum(axis=0)
            for size in range(2, max_size + 1)
        ],
        axis=0,
    )
    assert exact.best_p(max_size) == pytest.approx((p[worst.argmin()], worst.min()))


def test_figure_5_alpha_stays_below_085():
    assert exact.best_p(100)[1] <= exact.worst_alpha(0.5, 100) < 0.85


def test_proposition_13_the_lcm_is_the_likeliest_size():
    for averages in product(alphabet(5), repeat=2):
        likeliest = max(range(1, 41), key=lambda size: prod(exact.likelihood(f, size, 0.35) for f in averages))
        assert exact.lcm_size(averages, 40) == likeliest


def test_the_error_chance_and_mse_match_an_enumeration():
    wrong = mse = 0
    for ones in product(range(13), repeat=3):
        chance = stats.binom.pmf(ones, 12, 0.3).prod()
        size = lcm(*(Fraction(k, 12).denominator for k in ones))
        wrong += chance * (size != 12)
        mse += chance * (1 - size / 12) ** 2
    assert (exact.error_chance(12, 0.3, 3), exact.lcm_mse(12, 0.3, 3)) == pytest.approx((wrong, mse))


@pytest.mark.parametrize("trials", [1, 2, 5, 10])
def test_proposition_14_the_bounds_hold_from_two_nodes_up(trials):
    p, _ = exact.best_p(20)
    (low, high), (mse_low, mse_high) = exact.error_bounds(20, trials), exact.mse_bounds(20, trials)
    for size in range(2, 21):
        assert low <= exact.error_chance(size, p, trials) <= high * (1 + 1e-12)
        assert mse_low <= size**2 * exact.lcm_mse(size, p, trials) <= mse_high
    assert exact.error_chance(1, p, trials) == 0


def test_equation_36_the_max_estimator_errs_by_size_times_delta(rng):
    found = rng.beta(40, 1, 20_000)
    error = 1 - continuous.max_size(found - 1e-6) / continuous.max_size(found)
    assert error == pytest.approx(continuous.max_quantization_error(40, 1e-6), rel=0.03)


def test_proposition_15_rounding_undoes_an_error_below_the_tolerance():
    members = alphabet(20)
    assert min(right - left for left, right in pairwise(members)) == 2 * exact.tolerance(20)
    error = exact.tolerance(20) * Fraction(999, 1000)
    assert all(exact.farey(f - error, 20) == f == exact.farey(f + error, 20) for f in members)
    assert exact.farey(Fraction(1, 20) + exact.tolerance(20) * Fraction(1001, 1000), 20) == Fraction(1, 19)


@pytest.mark.parametrize("max_size", [1, 2, 20, 80, 1000])
def test_proposition_15_rounding_finds_the_nearest_fraction(rng, max_size):
    for average in [0.0, 1.0, 0.5, *rng.random(500)]:
        assert exact.farey(average, max_size) == Fraction(average).limit_denominator(max_size)
    assert (exact.farey(-0.3, max_size), exact.farey(1.3, max_size)) == (0, 1)


def test_section_5_needs_17_bits_for_200_nodes_and_21_for_1000():
    assert (exact.bits_needed(200), exact.bits_needed(1000)) == (17, 21)


def test_section_6_an_lcm_over_the_bound_reads_as_zero():
    assert exact.lcm_size([1 / 7, 1 / 11], 80) == 77
    assert exact.lcm_size([1 / 7, 1 / 13], 80) == 0
