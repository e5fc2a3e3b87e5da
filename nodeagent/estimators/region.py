"""An SPS confidence region in closed form: membership, outer box, outer ellipsoid, volume and projections.

Write u = F·(p − p̂), so that z_0 = ‖u‖². Along the principal axes of perturbed sum j, with v = V_j·u,

    z_j − z_0 = Σ_k (h_k − λ_k·v_k)² − v_k²

so "z_j outranks z_0" is a quadric in p. It is an ellipsoid around p̂ when every gain λ_k is below 1, and a cylinder
along each axis with λ_k = 1 and h_k = 0. The region is the set of points that lie in at least q of these m − 1 sets.
"""

import math
from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

# A direction whose share of a coordinate is smaller than this is rounding error, and does not move that coordinate.
NEGLIGIBLE = 1e-11


def _ball_volume(dimension: int) -> float:
    return float(math.pi ** (dimension / 2) / math.gamma(dimension / 2 + 1))


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    """The points `centre + axes @ v` with ‖v‖ ≤ 1."""

    centre: Floats
    axes: Floats

    def contains(self, point: ArrayLike) -> bool:
        """Whether `point` is inside or on the surface."""
        return bool(np.linalg.norm(np.linalg.solve(self.axes, np.asarray(point, float) - self.centre)) <= 1)

    @property
    def volume(self) -> float:
        """In the product of the parameters' units."""
        return _ball_volume(len(self.centre)) * abs(float(np.linalg.det(self.axes)))


@dataclass(frozen=True, eq=False, repr=False)
class Region:
    """The parameters that pass the SPS rank test, for n parameters and regressors of rank r."""

    centre: Floats  # p̂, a least-squares solution: (n,)
    forward: Floats  # F: (r, n)
    backward: Floats  # its right inverse: (n, r)
    unidentified: Flags  # parameters that the regressors do not determine: (n,)
    axes: Floats  # V_j: (m − 1, r, r)
    gains: Floats  # λ: (m − 1, r)
    offsets: Floats  # h: (m − 1, r)
    wins_ties: Flags  # whether z_j outranks an equal z_0: (m − 1,)
    rounding: float  # norms closer than this are tied
    q: int
    records: int | None  # unknown to a node that only saw sums

    @property
    def m(self) -> int:
        """The number of sums, the unperturbed one included."""
        return len(self.wins_ties) + 1

    @property
    def level(self) -> float:
        """The chance that the region holds the true parameter, equation (6)."""
        return (self.m - self.q) / self.m

    @property
    def estimate(self) -> Floats | None:
        """The least-squares estimate, one of many if the region is degenerate, or None if no regressor is nonzero."""
        return self.centre if len(self.forward) else None

    @property
    def degenerate(self) -> bool:
        """Whether the regressors leave some parameter undetermined."""
        return bool(self.unidentified.any())

    @property
    def empty(self) -> bool:
        """Whether no point passes the test, which takes ties: too few records, or a perfect fit."""
        return int(self._occupied.sum()) < self.q

    @property
    def bounded(self) -> bool:
        """Whether the outer box is finite. An empty region is bounded."""
        return math.isfinite(self.diameter)

    @property
    def reason(self) -> str | None:
        """Why the region is empty, degenerate or unbounded, or None for an ordinary one."""
        rank, parameters = self.forward.shape
        if self.degenerate:
            if self.records is None:
                cause = "too few records or collinear regressors"
            else:
                cause = "too few records" if self.records < parameters else "collinear regressors"
            return f"{'empty' if self.empty else 'unbounded'} and degenerate: {cause} (rank {rank} of {parameters})"
        if self.empty:
            return "empty: the records fit exactly or are too few, and the random tie-break rejected every point"
        if self.bounded:
            return None
        if self._open.any():
            return "unbounded: an unshaped perturbed sum grows as fast as the unperturbed one; try -p shaped=true"
        return f"unbounded: too few records inform some direction for m = {self.m}"

    def contains(self, point: ArrayLike) -> bool:
        """The rank test (5): whether at least q perturbed sums outrank the unperturbed one at `point`."""
        point = np.asarray(point, float)
        if point.shape != self.centre.shape:
            raise ValueError(f"the region has {len(self.centre)} parameters, so a point needs that many coordinates")
        v = np.where(self._free, 0.0, self.axes @ (self.forward @ (point - self.centre)))
        lead = np.linalg.norm(self.offsets - self.gains * v, axis=1) - np.linalg.norm(v, axis=1)
        return int(np.where(self.wins_ties, lead >= -self.rounding, lead > self.rounding).sum()) >= self.q

    def __contains__(self, point: ArrayLike) -> bool:
        return self.contains(point)

    @cached_property
    def box(self) -> Floats | None:
        """A row of (low, high) for each parameter, ±inf where unbounded, or None if the region is empty.

        A point of the region lies in q sets, so it cannot pass the q-th farthest of their sides. That is tight for
        q = 1, and an outer bound otherwise.
        """
        if self.empty:
            return None
        middles, spans, endless = self._ellipsoids
        halves = np.where(endless, np.inf, np.linalg.norm(spans, axis=2))
        return np.stack([self.centre - self._qth(halves - middles), self.centre + self._qth(halves + middles)], axis=1)

    @property
    def diameter(self) -> float:
        """The longest side of the outer box, the paper's measure of size."""
        return 0.0 if self.box is None else float(np.ptp(self.box, axis=1).max())

    @cached_property
    def ellipsoid(self) -> Ellipsoid | None:
        """An outer ellipsoid, a level set of z_0, or None if the region is empty or unbounded.

        This is the bound of Csáji, Campi and Weyer (2015). On principal axes their semidefinite program has one
        variable, the multiplier μ. Every μ above 1/min(a) gives a valid bound, and bisection finds the least.
        """
        if self.empty or not self.bounded:
            return None
        curvatures, centres, squared_radii = self._quadrics
        pulls = curvatures * centres**2
        low = (1 + 1e-12) / curvatures.min(axis=1)
        high = low * (1 + np.sqrt(pulls.sum(axis=1) / np.maximum(squared_radii, np.finfo(float).tiny)))
        for _ in range(50):
            middle = (low + high) / 2
            rising = squared_radii > (pulls / (middle[:, None] * curvatures - 1) ** 2).sum(axis=1)
            low, high = np.where(rising, low, middle), np.where(rising, middle, high)
        farthest = high * (squared_radii + (pulls / (high[:, None] * curvatures - 1)).sum(axis=1))
        radius = math.sqrt(self._qth(np.where(self._open | self._free.any(axis=1), np.inf, farthest)))
        if math.isinf(radius):  # Cylinders that cross at q > 1: only the box is known to be finite.
            assert self.box is not None
            return Ellipsoid(self.box.mean(axis=1), np.diag(np.ptp(self.box, axis=1) * math.sqrt(len(self.box)) / 2))
        return Ellipsoid(self.centre, self.backward * radius)

    def volume(self, rays: int = 20_000) -> float:
        """The region's own volume: exact along each of `rays` seeded random rays from the estimate, then averaged."""
        if self.empty or not self.bounded:
            return self.diameter
        dimension = len(self.centre)
        directions = np.random.default_rng(0).standard_normal((dimension, rays))
        directions /= np.linalg.norm(directions, axis=0)
        crossings = np.concatenate([self._crossings(j, directions) for j in np.flatnonzero(self._occupied).tolist()])
        order = crossings.argsort(axis=0)
        # A ray starts inside every occupied set. Even rows leave a set, and odd rows enter it again.
        after = len(crossings) // 2 + np.cumsum(order % 2 * 2 - 1, axis=0)
        powers = np.nan_to_num(np.take_along_axis(crossings, order, axis=0), posinf=0.0) ** dimension
        # The region's stretches of a ray end where the count falls below q, and start where it rises to q.
        ends = (after == self.q - 1) & (order % 2 == 0)
        starts = (after == self.q) & (order % 2 == 1)
        mean_power = (powers[ends].sum() - powers[starts].sum()) / rays
        return float(mean_power * Ellipsoid(self.centre, self.backward).volume)

    def outline(self, first: int, second: int, points: int = 720) -> Floats | None:
        """The boundary of the projection on two parameters, or None if that is empty or unbounded.

        Like the box, it is exact for q = 1 and an outer bound otherwise.
        """
        pair = [first, second]
        if first == second:
            raise ValueError("a projection needs two different parameters")
        if self.box is None or not np.isfinite(self.box[pair]).all():
            return None
        angles = np.linspace(0, 2 * math.pi, points)
        # Rays that are even after whitening trace a long thin region as finely as a round one.
        directions = np.linalg.qr(self.backward[pair].T).R.T @ np.stack([np.cos(angles), np.sin(angles)])
        middles, spans, endless = self._ellipsoids
        reaches = np.full((self.m - 1, points), np.inf)
        for j in np.flatnonzero(~endless[:, pair].any(axis=1)):
            to_disc = np.linalg.pinv(np.linalg.qr(spans[j, pair].T).R.T, rtol=0)
            rays, middle = to_disc @ directions, to_disc @ middles[j, pair]
            along, squared = middle @ rays, np.maximum((rays**2).sum(axis=0), np.finfo(float).tiny)
            reaches[j] = (along + np.sqrt(np.maximum(along**2 + squared * (1 - middle @ middle), 0))) / squared
        return np.asarray(np.clip(self.centre[pair] + (directions * self._qth(reaches)).T, *self.box[pair].T))

    def to_json(self) -> dict[str, Any]:
        """Strict JSON values, from which `from_json` rebuilds the region exactly."""
        names = (field.name for field in fields(Region) if field.name != "axes")
        # The axes are most of the numbers, and as lists they would take four times the memory.
        axes = b64encode(self.axes.astype("<f8").tobytes()).decode()
        return {name: np.asarray(getattr(self, name)).tolist() for name in names} | {"axes": axes}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        """The region that `to_json` saved."""
        parameters, rank, sums = len(saved["centre"]), len(saved["forward"]), len(saved["wins_ties"])
        return cls(
            centre=np.array(saved["centre"], float),
            forward=np.array(saved["forward"], float).reshape(rank, parameters),
            backward=np.array(saved["backward"], float).reshape(parameters, rank),
            unidentified=np.array(saved["unidentified"], bool),
            axes=np.frombuffer(b64decode(saved["axes"]), "<f8").reshape(sums, rank, rank),
            gains=np.array(saved["gains"], float).reshape(sums, rank),
            offsets=np.array(saved["offsets"], float).reshape(sums, rank),
            wins_ties=np.array(saved["wins_ties"], bool),
            rounding=saved["rounding"],
            q=saved["q"],
            records=saved["records"],
        )

    def __repr__(self) -> str:
        sides = "" if self.box is None else " × ".join(f"[{low:.6g}, {high:.6g}]" for low, high in self.box)
        return f"<{100 * self.level:g}% SPS region: {', '.join(filter(None, [sides, self.reason]))}>"

    @cached_property
    def _free(self) -> Flags:
        """The axes along which z_j − z_0 does not change."""
        return np.asarray((self.gains == 1) & (self.offsets == 0))

    @cached_property
    def _open(self) -> Flags:
        """The sets that hold a cone or a paraboloid. Shaped sums have none."""
        return np.asarray(((self.gains >= 1) & ~self._free).any(axis=1))

    @cached_property
    def _occupied(self) -> Flags:
        """The sets that hold any point."""
        return np.asarray(self._open | self.wins_ties | (np.linalg.norm(self.offsets, axis=1) > self.rounding))

    @cached_property
    def _quadrics(self) -> tuple[Floats, Floats, Floats]:
        """(a, c, ρ²) such that set j lies in Σ_k a_k·(v_k − c_k)² ≤ ρ², over its axes with a gain below 1."""
        gains = np.where(self.gains < 1, self.gains, 0.0)
        curvatures = (1 - gains) * (1 + gains)
        # A tie admits z_0 − z_j up to 2·rounding·‖v‖, and ‖v‖ is at most `reach`.
        reach = (np.linalg.norm(self.offsets, axis=1) + self.rounding) / (1 - gains.max(axis=1, initial=0))
        squared_radii = (self.offsets**2 / curvatures).sum(axis=1) + 2 * self.rounding * reach
        return curvatures, -gains * self.offsets / curvatures, squared_radii

    @cached_property
    def _ellipsoids(self) -> tuple[Floats, Floats, Flags]:
        """Each set as p̂ + middle + span·(unit ball), and the parameters along which it has no end."""
        curvatures, centres, squared_radii = self._quadrics
        to_parameters = self.backward @ self.axes.transpose(0, 2, 1)
        middles = (to_parameters * centres[:, None, :]).sum(axis=2)
        spans = to_parameters * np.sqrt(squared_radii[:, None] / curvatures)[:, None, :]
        drift = np.linalg.norm(to_parameters * self._free[:, None, :], axis=2)
        endless = (drift > NEGLIGIBLE * np.linalg.norm(self.backward, axis=1)) | self._open[:, None] | self.unidentified
        return middles, spans, endless

    def _qth(self, extents: Floats) -> Floats:
        """The q-th largest over the occupied sets."""
        return np.asarray(np.sort(extents[self._occupied], axis=0)[-self.q])

    def _crossings(self, j: int, directions: Floats) -> Floats:
        """How far along each ray set j is left, and then entered again: inf for never."""
        v, gains, offsets = self.axes[j] @ directions, self.gains[j], self.offsets[j]
        square, linear, constant = (1 - gains**2) @ v**2, (gains * offsets) @ v, offsets @ offsets
        with np.errstate(divide="ignore", invalid="ignore"):
            pivot = linear + np.sqrt(linear**2 + square * constant)
            roots = np.stack([constant / pivot, np.where(square < 0, -pivot / square, np.inf)])
        return np.where(roots >= 0, roots, np.inf)
