"""SPS with no network: the reference for the distributed strategies."""

import numpy as np
from numpy.typing import ArrayLike

from nodeagent.estimators.sps import RankTest, region_of_records
from nodeagent.randomness import derive
from orchestrator.report.regions import Region


def centralized_sps(
    regressors: ArrayLike, measurements: ArrayLike, m: int = 10, q: int = 1, *, seed: int = 0, shaped: bool = True
) -> Region:
    """The SPS region of level 1 − q/m for measurements = regressors @ p + noise (section II).

    `regressors` has a row for each measurement; add a column of ones for an intercept. `seed` draws the signs and the
    tie-break. `shaped=False` gives the paper's plain norms.
    """
    regressors, measurements = np.asarray(regressors, float), np.asarray(measurements, float)
    if regressors.ndim != 2 or not regressors.shape[1] or measurements.shape != regressors.shape[:1]:
        raise ValueError(
            f"regressors must be a matrix with one row for each measurement; got shapes {regressors.shape}"
            f" and {measurements.shape}"
        )
    if not (np.isfinite(regressors).all() and np.isfinite(measurements).all()):
        raise ValueError("regressors and measurements must be finite; drop the rows with missing values")
    tags = [derive(seed, 0, row) for row in range(len(measurements))]
    return Region(**vars(region_of_records(tags, regressors, measurements, RankTest(m, q, shaped, derive(seed, 1)))))
