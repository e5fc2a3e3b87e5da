"""The cardinality paper's exact estimator: the LCM of the denominators of averaged Bernoulli trials.

Equation numbers are those of Varagnolo, Pillonetto and Schenato, "Distributed cardinality estimation in anonymous
networks".
"""

from collections.abc import Iterable
from fractions import Fraction
from functools import cache, lru_cache
from math import exp, fsum, gcd, lcm, lgamma, log, prod

EXACT_SIZES = 128
# No size below six billion has more prime factors, or smaller ones.
FACTORS = (2, 3, 5, 7, 11, 13, 17, 19, 23)


def nearest(top: int, bottom: int, max_size: int) -> tuple[int, int]:
    """`farey` for the average top/bottom. Nodes call this at every step, and `Fraction` takes ten times as long."""
    top = min(max(top, 0), bottom)
    # h/k is the newest convergent of the continued fraction, and h0/k0 the one before.
    h0, k0, h, k = 0, 1, 1, 0
    above, below = top, bottom
    while below:
        whole = above // below
        if k0 + whole * k > max_size:
            steps = (max_size - k0) // k
            h0, k0 = h0 + steps * h, k0 + steps * k
            return (h, k) if 2 * below * k0 <= bottom else (h0, k0)
        h0, k0, h, k = h, k, h0 + whole * h, k0 + whole * k
        above, below = below, above - whole * below
    return h, k


def farey(average: Fraction | float, max_size: int) -> Fraction:
    """The member of the alphabet (19) that is nearest to `average` (Proposition 15)."""
    return Fraction(*nearest(*average.as_integer_ratio(), max_size))


def lcm_size(averages: Iterable[Fraction | float], max_size: int) -> int:
    """The maximum-likelihood size (30), or 0 if it is over `max_size`, which means no consensus yet (section VI-C)."""
    return lcm_of_ratios((average.as_integer_ratio() for average in averages), max_size)


def lcm_of_ratios(averages: Iterable[tuple[int, int]], max_size: int) -> int:
    """`lcm_size` for averages given as (top, bottom)."""
    size = 1
    for top, bottom in averages:
        size = lcm(size, nearest(top, bottom, max_size)[1])
        if size > max_size:
            return 0
    return size


def binomial(ones: int, size: int, p: float) -> float:
    """The chance that `ones` of `size` nodes draw 1."""
    if p in (0, 1):
        return float(ones == p * size)
    ways = lgamma(size + 1) - lgamma(ones + 1) - lgamma(size - ones + 1)
    return exp(ways + ones * log(p) + (size - ones) * log(1 - p))


def likelihood(average: Fraction, size: int, p: float) -> float:
    """The chance of this average in a network of `size` nodes (20)."""
    ones = average * size
    return binomial(int(ones), size, p) if ones.denominator == 1 else 0.0


def size_distribution(size: int, p: float, trials: int) -> dict[int, float]:
    """The exact chance of each value of `lcm_size`. They are the divisors of the true size."""
    one: dict[int, float] = {}
    for ones in range(size + 1):
        denominator = size // gcd(ones, size)
        one[denominator] = one.get(denominator, 0) + binomial(ones, size, p)
    chances = {1: 1.0}
    for _ in range(trials):
        before, chances = chances, dict.fromkeys(one, 0.0)
        for so_far, chance in before.items():
            for denominator, step in one.items():
                chances[lcm(so_far, denominator)] += chance * step
    return chances


def error_chance(size: int, p: float, trials: int) -> float:
    """The exact chance that `lcm_size` is not the true size."""
    return fsum(chance for value, chance in size_distribution(size, p, trials).items() if value != size)


@cache
def worst_error_chance(max_size: int, p: float, trials: int) -> float:
    """The largest `error_chance` of any size up to `max_size`.

    Beyond EXACT_SIZES it takes the limit for large sizes, in which each prime factor q divides all counts with the
    chance q^−M.
    """
    worst = max(error_chance(size, p, trials) for size in range(1, min(max_size, EXACT_SIZES) + 1))
    if max_size <= EXACT_SIZES:
        return worst
    return max(worst, 1 - prod(1 - q**-trials for q in FACTORS))


def lcm_mse(size: int, p: float, trials: int) -> float:
    """The exact relative MSE of `lcm_size`."""
    return fsum(chance * (1 - value / size) ** 2 for value, chance in size_distribution(size, p, trials).items())


@lru_cache(1 << 16)
def alpha(p: float, size: int) -> float:
    """α(p, S) of (25): the chance that one trial misses, because its count shares a factor with the size."""
    return fsum(binomial(ones, size, p) for ones in range(size + 1) if gcd(ones, size) > 1)


def worst_alpha(p: float, max_size: int) -> float:
    """α*(p, S_max): the largest `alpha` over all sizes up to `max_size`."""
    return max(alpha(p, size) for size in range(1, max_size + 1))


def best_p(max_size: int) -> tuple[float, float]:
    """p* of (26), to three decimals, and ᾱ of (27). α* has many local minima, so this tries every p up to ½."""
    best, least = 0.5, 2.0
    sizes = list(range(1, max_size + 1))
    for thousandths in range(500, 0, -1):
        p = thousandths / 1000
        # One bad size rules a p out, and it is usually the one that ruled out the last p.
        bad = next((size for size in sizes if alpha(p, size) >= least), None)
        if bad is None:
            sizes.sort(key=lambda size: -alpha(p, size))
            best, least = p, alpha(p, sizes[0])
        else:
            sizes.insert(0, sizes.pop(sizes.index(bad)))
    return best, least


def error_bounds(max_size: int, trials: int) -> tuple[float, float]:
    """The bounds (32) on `error_chance` at p*. The lower one needs S ≥ 2: a lone node is never wrong."""
    p, worst = best_p(max_size)
    return (1 - p) ** (max_size * trials), worst**trials


def mse_bounds(max_size: int, trials: int) -> tuple[float, float]:
    """The bounds (33) on the absolute MSE at p*. The lower one needs S ≥ 2."""
    low, high = error_bounds(max_size, trials)
    return low, (max_size - 1) ** 2 * high


def tolerance(max_size: int) -> Fraction:
    """`farey` undoes any error below this: half the least gap in the alphabet (Proposition 15)."""
    return Fraction(1, 2 * max(1, max_size * (max_size - 1)))


def bits_needed(max_size: int) -> int:
    """The fewest bits on [0, 1] for which an error of one whole step is below `tolerance` (section V-B)."""
    return tolerance(max_size).denominator.bit_length()
