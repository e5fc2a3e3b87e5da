"""Joint decoding: the least size that makes every averaged Bernoulli trial nearly a whole count.

Rounding each average to a fraction needs a precision of 1/S². Asking one size to fit all of them needs only 1/S.

An average travels here as a *phase*, ⌊2³²·f⌋. Size s *fits* it if (s·phase + TOLERANCE) mod 2³² ≤ 2·TOLERANCE.
"""

from collections.abc import Sequence
from functools import cache
from itertools import count, islice
from math import gcd, isqrt

import numpy as np
from numpy.typing import NDArray

ONE = 1 << 32
TOLERANCE = ONE * 15 // 100
# Each trial rules out 70% of the sizes, so a few leave little for a plain loop to check.
SIEVE_TRIALS = 6
# Beyond this size the counts are spread evenly enough over their residues for `error_chance` to use that limit.
EXACT_SIZES = 32


@cache
def chances(trials: int) -> tuple[int, ...]:
    """Each trial's chance of a 1, as a phase: ¼ + ½·frac(√prime), rounded down.

    They are irregular so that no small size fits the chances themselves. At ½ throughout, 100 nodes can pass for 98.
    """
    primes = (n for n in count(2) if all(n % factor for factor in range(2, isqrt(n) + 1)))
    return tuple(ONE // 4 + isqrt(prime * ONE * ONE) % ONE // 2 for prime in islice(primes, trials))


def counts(phases: Sequence[int], size: int) -> list[int] | None:
    """How many of `size` nodes drew 1 in each trial, or None if that size does not fit."""
    found = []
    for phase in phases:
        ones, rest = divmod(size * phase + TOLERANCE, ONE)
        if rest > 2 * TOLERANCE or not 0 <= ones <= size:
            return None
        found.append(ones)
    return found


def decode(phases: Sequence[int], max_size: int) -> tuple[int, list[int]] | None:
    """The least size up to `max_size` that fits every phase, with its counts."""
    sieve = np.array([[phase % ONE] for phase in phases[:SIEVE_TRIALS]], np.uint32) * _sizes(max_size)
    sieve += np.uint32(TOLERANCE)
    for index in (sieve.max(axis=0) <= 2 * TOLERANCE).nonzero()[0].tolist():
        if (found := counts(phases, index + 1)) is not None:
            return index + 1, found
    return None


@cache
def _sizes(max_size: int) -> NDArray[np.uint32]:
    return np.arange(1, max_size + 1, dtype=np.uint32)


def misfit_chance(size: int, trials: int) -> float:
    """A union bound on the chance that anything but a multiple of `size` fits the true averages of `size` nodes.

    Whether s fits depends only on ±s mod `size`. Multiples do no harm: `size` fits whenever they do, and is less.
    """
    ones = np.arange(size + 1)
    p = np.array(chances(trials))[:, None] / ONE
    log_factorial = np.concatenate([[0], np.log(ones[1:]).cumsum()])
    ways = log_factorial[-1] - log_factorial - log_factorial[::-1]
    binomial = np.exp(ways + ones * np.log(p) + (size - ones) * np.log1p(-p))
    residue = np.outer(ones, np.arange(1, size // 2 + 1)) % size
    fits = 100 * np.minimum(residue, size - residue) <= 15 * size
    return float(np.einsum("mk,ks->ms", binomial, fits.astype(float)).prod(axis=0).sum())


@cache
def error_chance(max_size: int, trials: int) -> float:
    """The chance that a wrong size fits, for the worst true size. By default that is two nodes that draw alike."""
    small = max(misfit_chance(size, trials) for size in range(2, EXACT_SIZES + 1))
    # With evenly spread counts, a size s with s/S = a/b in lowest terms fits one trial on 2⌊0.15·b⌋ + 1 of b residues.
    simple = sum(
        ((2 * (15 * b // 100) + 1) / b) ** trials
        for b in range(2, EXACT_SIZES + 1)
        for a in range(1, b // 2 + 1)
        if gcd(a, b) == 1
    )
    return min(1.0, max(small, simple + max_size * 0.31**trials))
