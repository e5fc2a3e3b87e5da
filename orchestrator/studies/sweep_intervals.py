"""95% confidence intervals over independent runs."""

import math
from collections.abc import Sequence
from statistics import NormalDist, mean, stdev
from typing import NamedTuple

QUANTILE = 0.975
MAX_MAGNITUDE = 1e300  # Past this, an interval or a plot's axis may overflow.


class Estimate(NamedTuple):
    mean: float
    low: float | None
    high: float | None


def wilson(hits: float, count: int) -> Estimate:
    """Wilson's score interval for a share.

    A run may add a fraction of a hit. The interval is then cautious: no variable in [0, 1] varies more than a coin.
    """
    z = NormalDist().inv_cdf(QUANTILE)
    centre = (hits + z * z / 2) / (count + z * z)
    half = z * math.sqrt(hits * (count - hits) / count + z * z / 4) / (count + z * z)
    return Estimate(hits / count, centre - half if hits else 0.0, centre + half if hits < count else 1.0)


def mean_interval(values: Sequence[float]) -> Estimate:
    """Student's t interval for a mean. One value gives none, and nor do values near the largest float."""
    from scipy.special import stdtrit

    centre, count = float(mean(values)), len(values)
    if count < 2 or max(map(abs, values)) > MAX_MAGNITUDE:
        return Estimate(centre, None, None)
    half = float(stdtrit(count - 1, QUANTILE)) * stdev(values) / math.sqrt(count)
    return Estimate(centre, centre - half, centre + half)
