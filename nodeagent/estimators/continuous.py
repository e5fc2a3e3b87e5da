"""Size estimators whose relative MSE falls as 1/M, for M trials.

Equation numbers are those of Varagnolo, Pillonetto and Schenato, "Distributed cardinality estimation in anonymous
networks". Throughout, f_m is what consensus made of trial m: the maximum or the average of the nodes' draws.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from decimal import MIN_EMIN, Context, Decimal
from functools import reduce
from math import fsum, inf, log

from nodeagent.estimators import gamma

Cdf = Callable[[float], float]

# An estimate can feed the paper's stop rule. Decimal's ln and exp are alike on every CPU, and libm's are not.
PORTABLE = Context(prec=20, Emin=MIN_EMIN)


def inverse_size(maxima: Sequence[float], cdf: Cdf = float) -> float:
    """The unbiased, least-variance estimate of 1/S (Proposition 8). Its relative variance is 1/M.

    `cdf` is the distribution that the nodes drew from, uniform on [0, 1] by default. Any continuous one gives the
    same estimator (Proposition 7).
    """
    product = reduce(PORTABLE.multiply, [Decimal(cdf(value)) for value in maxima])
    return abs(float(PORTABLE.ln(product))) / len(maxima)


def max_size(maxima: Sequence[float], cdf: Cdf = float) -> float:
    """The maximum-likelihood size (11)."""
    inverse = inverse_size(maxima, cdf)
    return 1 / inverse if inverse else inf


def max_bias(trials: int) -> float:
    """E[Ŝ]/S − 1 for `max_size`, from (9)."""
    return 1 / (trials - 1) if trials > 1 else inf


def max_mse(trials: int) -> float:
    """The relative MSE of `max_size` (10)."""
    return gamma_mse(trials)


def max_interval(size: float, trials: int, level: float = 0.95) -> tuple[float, float]:
    """The exact equal-tailed interval around an estimate by `max_size`: M·S/Ŝ is Gamma(M, 1), by (8)."""
    return gamma_interval(size, trials, level)


def trials_for(error: float, limit: int, level: float = 0.95) -> int:
    """The fewest trials whose `max_interval` has a half-width of at most `error`·Ŝ, or `limit` + 1 if that is more."""

    def enough(trials: int) -> bool:
        low, high = max_interval(1, trials, level)
        return (high - low) / 2 <= error

    return 1 + bisect_left(range(1, limit + 1), True, key=enough)


def max_quantization_error(size: int, delta: float) -> float:
    """The worst relative error of `max_size` for large M when each uniform maximum is off by `delta` (36)."""
    return delta * size**2 / (size - 1) if size > 1 else inf


def bernoulli_max_size(maxima: Sequence[float], theta: float) -> float:
    """The maximum-likelihood size (15) when a node draws 0 with chance `theta`. Infinite if every maximum is 1."""
    zeros = 1 - fsum(maxima) / len(maxima)
    return abs(float(PORTABLE.ln(Decimal(zeros))) / float(PORTABLE.ln(Decimal(theta))))


def bernoulli_max_beta(size: int, theta: float) -> float:
    """The β for which (15) has a relative MSE of about β/M, by the delta method."""
    zeros = theta**size
    return (1 - zeros) / (zeros * log(zeros) ** 2)


def gaussian_size(averages: Sequence[float]) -> float:
    """The maximum-likelihood size (17) from averages of standard normal draws."""
    squares = fsum(value * value for value in averages)
    return len(averages) / squares if squares else inf


def gaussian_mse(trials: int) -> float:
    """The relative MSE of `gaussian_size`, which tends to 2/M (Proposition 9)."""
    return gamma_mse(trials / 2)


def gaussian_interval(size: float, trials: int, level: float = 0.95) -> tuple[float, float]:
    """The exact equal-tailed interval around an estimate by `gaussian_size`: M·S/Ŝ is chi-squared."""
    return gamma_interval(size, trials / 2, level)


def gamma_mse(shape: float) -> float:
    """The relative MSE of an estimator for which shape·S/Ŝ is Gamma(shape, 1)."""
    return (shape + 2) / ((shape - 1) * (shape - 2)) if shape > 2 else inf


def gamma_interval(size: float, shape: float, level: float) -> tuple[float, float]:
    """The interval for S around an estimate for which shape·S/Ŝ is Gamma(shape, 1)."""
    tail = (1 - level) / 2
    return size * gamma.quantile(shape, tail) / shape, size * gamma.quantile(shape, 1 - tail) / shape
