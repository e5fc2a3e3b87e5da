"""The Gamma(shape, 1) distribution, which the continuous size estimators follow. Agents cannot afford scipy."""

from functools import cache
from math import exp, lgamma, log, sqrt


def cdf(shape: float, x: float) -> float:
    """The regularized lower incomplete gamma function, by its power series."""
    if x <= 0:
        return 0.0
    term = total = 1 / shape
    order = shape
    while term > total * 1e-17:
        order += 1
        term *= x / order
        total += term
    return total * exp(shape * log(x) - x - lgamma(shape))


@cache
def quantile(shape: float, chance: float) -> float:
    """The x at which `cdf` reaches `chance`, by bisection."""
    if not 0 < chance < 1:
        raise ValueError(f"a quantile needs a chance between 0 and 1, not {chance}")
    low, high = 0.0, shape + 10 * sqrt(shape) + 40
    while high - low > high * 1e-13:
        middle = (low + high) / 2
        low, high = (middle, high) if cdf(shape, middle) < chance else (low, middle)
    return high
