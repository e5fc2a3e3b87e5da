"""EMS draws on a log scale, where 8 bits serve any size from 1 to millions.

A node draws z = −log f directly, as an exponential, and keeps it as a tiny float: 5 bits of exponent and k = bits − 5
of mantissa. With x = ⌊z·2^(27+k)⌋ and e = max(0, bit length of x − k − 1), the float is (e << k) + (x >> e), at most
2^bits − 1. Its *code* is 2^bits − 1 less that, so that the largest f has the largest code.
"""

from collections.abc import Sequence
from functools import cache
from math import fsum, log

from nodeagent.estimators.continuous import gamma_interval
from nodeagent.randomness import Random

EXPONENT_BITS = 5
MAX_BITS = 16


def unit(bits: int) -> int:
    """The x for z = 1. It leaves room for z up to 16, which one draw in nine million exceeds."""
    return 1 << (27 + bits - EXPONENT_BITS)


def encode(x: int, bits: int) -> int:
    """The code for z = x / `unit`."""
    mantissa_bits = bits - EXPONENT_BITS
    exponent = max(0, x.bit_length() - mantissa_bits - 1)
    return max(0, (1 << bits) - 1 - (exponent << mantissa_bits) - (x >> exponent))


def draw(random: Random, bits: int) -> int:
    """The code of one trial at one node."""
    return encode(random.exponential(unit(bits)), bits)


def cell(code: int, bits: int) -> tuple[int, int]:
    """The least x that has this code, and the least that is too large for it."""
    mantissa_bits = bits - EXPONENT_BITS
    tiny = (1 << bits) - 1 - code
    exponent = max(0, (tiny >> mantissa_bits) - 1)
    low = (tiny - (exponent << mantissa_bits)) << exponent
    return low, low + (1 << exponent)


def value(code: int, bits: int) -> float:
    """The z that stands for a code: the one that leaves the estimate of 1/S unbiased, averaged over log S."""
    low, high = cell(code, bits)
    return (log(high / low) / (1 / low - 1 / high) if low else high / 2) / unit(bits)


@cache
def spread(bits: int) -> float:
    """The variance of a trial's `value` over that of its exact z, averaged over log S. It is 1.001 at 8 bits."""
    cells = (cell(code, bits) for code in range(1 << (bits - EXPONENT_BITS)))
    return fsum(log(high / low) ** 2 * (high + low) / (high - low) for low, high in cells) / log(2) - 1


@cache
def _values(bits: int) -> list[float]:
    return [value(code, bits) for code in range(1 << bits)]


def size(codes: Sequence[int], bits: int) -> float:
    """The paper's maximum-likelihood size (11) from each trial's largest code."""
    return len(codes) / fsum(map(_values(bits).__getitem__, codes))


def interval(size: float, trials: int, bits: int, level: float) -> tuple[float, float]:
    """The paper's exact interval, widened for what rounding to a code loses."""
    return gamma_interval(size, trials / spread(bits), level)
