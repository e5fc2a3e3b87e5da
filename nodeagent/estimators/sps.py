"""Sign-perturbed sums (SPS): from records, or from their sums, to a confidence region.

Equation numbers are those of Zambianchi, Kieffer, Bassi, Pasolini and Dardari, "Distributed SPS Algorithms for
Non-Asymptotic Confidence Region Evaluation". Shaping by A_0^(-1/2) and the tie-break follow Csáji, Campi and Weyer.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nodeagent.estimators.region import NEGLIGIBLE, Flags, Floats, Region
from nodeagent.randomness import word

# The rounding error of a norm, relative to the terms that cancel in it: a few dozen float64 steps.
ROUNDING = 2.0**-47
# The least relative error that is assumed of a matrix of sums.
FLOAT_PRECISION = 1e-13


@dataclass(frozen=True)
class RankTest:
    """What all nodes agree on before a run: the level 1 − q/m, the shaping, and the seed of the tie-break."""

    m: int = 10
    q: int = 1
    shaped: bool = True
    tie_seed: int = 0

    def __post_init__(self) -> None:
        if not 0 < self.q < self.m:
            raise ValueError(f"the level is 1 − q/m, so q must be from 1 to m − 1; got q = {self.q} and m = {self.m}")

    def wins_ties(self) -> Flags:
        """For j from 1, whether z_j outranks an equal z_0: whether word j of the tie seed exceeds word 0."""
        words = np.array([word(self.tie_seed, j) for j in range(self.m)], np.uint64)
        return np.asarray(words[1:] > words[0])


def signs(tags: Sequence[int], m: int) -> Floats:
    """The signs α_(j,i), one row for each of the m sums and one column for each tag.

    Row 0 is all +1. In row j, α is −1 where bit (j − 1) mod 64 of `word(tag, 1 + (j − 1) // 64)` is set. Word 0 of a
    tag is its dither.
    """
    count = (m + 62) // 64
    words = np.array([word(tag, 1 + index) for tag in tags for index in range(count)], "<u8")
    bits = np.unpackbits(words.view(np.uint8), bitorder="little").reshape(len(tags), 64 * count)
    return np.vstack([np.ones(len(tags)), 1.0 - 2.0 * bits[:, : m - 1].T])


def region_of_records(tags: Sequence[int], regressors: Floats, measurements: Floats, test: RankTest) -> Region:
    """The region of tagged records. It never forms the normal equations, which would square their conditioning."""
    scales = np.linalg.norm(regressors, axis=0)
    scales[scales < 1e-60] = 1  # Such a column counts as zero: its parameter would overflow.
    left, singular, right = np.linalg.svd(regressors / scales, full_matrices=len(tags) < len(scales))
    rank = int((singular > NEGLIGIBLE).sum())
    basis = left[:, :rank]
    alphas = signs(tags, test.m)
    return _region(
        matrices=np.array([(basis.T * alpha) @ basis for alpha in alphas]),
        vectors=(alphas * measurements) @ basis,
        forward=singular[:rank, None] * right[:rank] * scales,
        backward=right[:rank].T / singular[:rank] / scales[:, None],
        unidentified=np.linalg.norm(right[rank:], axis=0) > NEGLIGIBLE,
        precision=FLOAT_PRECISION,
        test=test,
        records=len(tags),
    )


def addends(tags: Sequence[int], regressors: Floats, measurements: Floats, units: Floats, m: int) -> Floats:
    """The sums over records of (11) and (12), with each regressor φ replaced by φ @ `units`.

    The result is flat: the upper triangle of each A_j by rows, for j from 0, and then each b_j. Only elementwise
    operations in a fixed order are used, so every CPU gets the same bits.
    """
    changed = np.zeros_like(regressors)
    for column, row in zip(regressors.T, units, strict=True):
        changed += column[:, None] * row
    rows, columns = np.triu_indices(len(units))
    terms = np.hstack([changed[:, rows] * changed[:, columns], changed * measurements[:, None]])
    total = np.zeros((m, terms.shape[1]))
    for alpha, term in zip(signs(tags, m).T, terms, strict=True):
        total += alpha[:, None] * term
    return np.concatenate([total[:, : len(rows)].ravel(), total[:, len(rows) :].ravel()])


def region_of_sums(sums: Floats, units: Floats, test: RankTest, error: float = 0.0) -> Region:
    """The region of (13) and (14): any weighted total of `addends`, whose A entries are off by at most `error`."""
    parameters = len(units)
    rows, columns = np.triu_indices(parameters)
    triangles, vectors = np.split(sums, [test.m * len(rows)])
    matrices = np.empty((test.m, parameters, parameters))
    matrices[:, rows, columns] = matrices[:, columns, rows] = triangles.reshape(test.m, -1)
    values, directions = np.linalg.eigh(matrices[0])
    error = parameters * max(error, FLOAT_PRECISION * values[-1])
    kept = values > 8 * error
    whiten = directions[:, kept] / np.sqrt(values[kept])
    drift = np.linalg.norm(units @ directions[:, ~kept], axis=1)
    return _region(
        matrices=whiten.T @ matrices @ whiten,
        vectors=vectors.reshape(test.m, parameters) @ whiten,
        forward=np.linalg.solve(units.T, whiten * values[kept]).T,
        backward=units @ whiten,
        unidentified=drift > NEGLIGIBLE * np.linalg.norm(units, axis=1),
        precision=2 * error / values[kept].min(initial=np.inf),
        test=test,
        records=None,
    )


def _region(
    matrices: Floats,
    vectors: Floats,
    forward: Floats,
    backward: Floats,
    unidentified: Flags,
    precision: float,
    test: RankTest,
    records: int | None,
) -> Region:
    """The region of sums in coordinates `forward` @ p, in which A_0 is the identity to within `precision`."""
    fitted = np.linalg.solve(matrices[0], vectors[0])
    centre = backward @ fitted
    residuals, matrices = vectors[1:] - matrices[1:] @ fitted, matrices[1:]
    if not test.shaped and len(forward):
        # The plain sums are forward.T @ (the shaped ones), and `plain` gives the same norm with no spare dimension.
        plain = np.linalg.qr(forward.T).R
        inverse = np.linalg.inv(plain)
        residuals, matrices = residuals @ plain.T, plain @ matrices @ inverse
        forward, backward = plain @ forward, backward @ inverse
        precision = min(precision * float(np.linalg.cond(plain)), 1e-3)
    left, gains, axes = np.linalg.svd(matrices)
    offsets = (residuals[:, None, :] @ left)[:, 0]
    rounding = ROUNDING * float(np.linalg.norm(np.abs(forward) @ np.abs(centre)) + np.abs(offsets).max(initial=0))
    # Where all the records that inform a direction drew one sign, z_j and z_0 are equal along it. Left to rounding
    # error, such ties would not fall at random, and the level would be wrong for small samples.
    level = gains > 1 - precision if test.shaped else np.abs(gains - 1) < precision
    gains[level] = 1
    offsets[level & (test.shaped | (np.abs(offsets) <= rounding))] = 0
    return Region(
        centre, forward, backward, unidentified, axes, gains, offsets, test.wins_ties(), rounding, test.q, records
    )
