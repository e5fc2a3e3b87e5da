"""SplitMix64, the one generator behind every draw that shapes a run.

It uses 64-bit integer arithmetic only, so every CPU, numpy version and firmware port draws the same values.
"""

from collections.abc import Sequence
from typing import TypeVar

Item = TypeVar("Item")

MASK = (1 << 64) - 1
GAMMA = 0x9E3779B97F4A7C15


def word(seed: int, index: int) -> int:
    """Output number `index`, counted from 0, of the stream that `seed` starts."""
    z = (seed + (index + 1) * GAMMA) & MASK
    z = ((z ^ (z >> 30)) * 0xBF58476D1CE4E5B9) & MASK
    z = ((z ^ (z >> 27)) * 0x94D049BB133111EB) & MASK
    return z ^ (z >> 31)


def derive(seed: int, *path: int) -> int:
    """The seed of an independent stream, named by a path of integers."""
    for index in path:
        seed = word(seed, index)
    return seed


class Random:
    """A stream of draws. Each method but `exponential` takes one word for every 64 bits that it needs."""

    __slots__ = ("drawn", "seed")

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.drawn = 0

    def word(self) -> int:
        """64 random bits."""
        self.drawn += 1
        return word(self.seed, self.drawn - 1)

    def bits(self, count: int) -> int:
        """The top `count` bits of a word, at most 64."""
        return self.word() >> (64 - count)

    def below(self, bound: int) -> int:
        """An integer from 0 to `bound` − 1."""
        return self.word() * bound >> 64

    def choice(self, items: Sequence[Item]) -> Item:
        """One of the items, such as a port."""
        return items[self.below(len(items))]

    def uniform(self) -> float:
        """A multiple of 2⁻⁵³ in [0, 1)."""
        return self.bits(53) / (1 << 53)

    def exponential(self, mean: int) -> int:
        """An exponential draw, rounded down, by von Neumann's comparisons: a float `log` differs between CPUs."""
        whole = 0
        while True:
            first = last = self.word()
            odd = True
            while (following := self.word()) < last:
                last, odd = following, not odd
            if odd:
                return whole * mean + (first * mean >> 64)
            whole += 1
