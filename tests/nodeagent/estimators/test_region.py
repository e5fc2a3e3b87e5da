"""The closed-form region, judged by the definition (2) to (5) and by a numerical optimizer."""

import json

import numpy as np
import pytest
from scipy.linalg import sqrtm
from scipy.optimize import minimize

from nodeagent.estimators.region import Region
from nodeagent.estimators.sps import RankTest, addends, region_of_records, region_of_sums, signs
from nodeagent.randomness import word
from orchestrator.centralized import centralized_sps


def sample(seed, records=30, parameters=3):
    rng = np.random.default_rng(seed)
    regressors = rng.standard_normal((records, parameters)) @ (np.eye(parameters) + 0.2)
    return rng.integers(1 << 63, size=records).tolist(), regressors, regressors.sum(axis=1) + rng.laplace(size=records)


def norms(tags, regressors, measurements, test):
    """z_j at each of some points, straight from the definition."""
    shape = np.linalg.inv(sqrtm(regressors.T @ regressors)) if test.shaped else np.eye(regressors.shape[1])
    terms = signs(tags, test.m)[:, :, None] * (regressors @ shape)
    return lambda points: (((measurements - np.atleast_2d(points) @ regressors.T) @ terms) ** 2).sum(axis=2)


def inside(z, q):
    return (z[1:] > z[0]).sum(axis=0) >= q


CASES = [RankTest(10, 1), RankTest(20, 4), RankTest(100, 5), RankTest(10, 1, False), RankTest(10, 3, False)]


@pytest.mark.parametrize("test", CASES, ids=str)
def test_membership_box_ellipsoid_volume_and_outline_agree_with_the_definition(test):
    data = sample(1, records=40)
    region = region_of_records(*data, test)
    low, high = region.box.T
    points = np.random.default_rng(2).uniform(low - (high - low) / 4, high + (high - low) / 4, (60_000, 3))
    truly = inside(norms(*data, test)(points), test.q)
    members = points[truly]

    assert len(members) > 1000
    assert [region.contains(point) for point in points[:1500]] == truly[:1500].tolist()
    assert ((low <= members) & (members <= high)).all()
    assert all(map(region.ellipsoid.contains, members))
    assert region.volume() == pytest.approx(truly.mean() * np.prod(1.5 * (high - low)), rel=0.08)
    assert region.volume() < region.ellipsoid.volume

    outline, flat = region.outline(0, 2) - region.estimate[[0, 2]], members[:, [0, 2]] - region.estimate[[0, 2]]
    reach = np.interp(np.arctan2(*flat.T), np.arctan2(*outline.T), np.hypot(*outline.T), period=2 * np.pi)
    assert 0.9 < (np.hypot(*flat.T) / reach).max() < 1.001


@pytest.mark.parametrize("shaped", [True, False])
@pytest.mark.parametrize("parameters", [1, 2, 4])
def test_the_box_is_tight_for_q_1(parameters, shaped):
    test, data = RankTest(6, 1, shaped), sample(3, 60, parameters)
    region, z = region_of_records(*data, test), norms(*data, test)

    def farthest(j, direction):
        outranks = {"type": "ineq", "fun": lambda p: z(p)[j, 0] - z(p)[0, 0]}
        start = region.estimate + 0.01 * direction
        return -minimize(lambda p: -direction @ p, start, constraints=outranks, method="SLSQP", tol=1e-12).fun

    for axis, sides in zip(np.eye(parameters), region.box, strict=True):
        found = [sign * max(farthest(j, sign * axis) for j in range(1, test.m)) for sign in (-1, 1)]
        assert sides == pytest.approx(found, abs=1e-5)


def test_the_ellipsoid_touches_the_region_for_q_1():
    region = region_of_records(*sample(4, parameters=2), RankTest())
    radii = np.linalg.norm(np.linalg.solve(region.ellipsoid.axes, (region.outline(0, 1) - region.estimate).T), axis=0)
    assert radii.max() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("shaped", [True, False])
def test_no_side_cuts_off_a_point_of_an_unbounded_region(shaped):
    rng, unbounded = np.random.default_rng(5), 0
    for seed in range(150):
        regressors = rng.choice([-1.0, 0, 1], (rng.integers(1, 9), 3))
        region = centralized_sps(
            regressors, rng.normal(size=len(regressors)), 6, 1 + seed % 3, seed=seed, shaped=shaped
        )
        unbounded += not region.bounded
        for point in rng.standard_cauchy((20, 3)):
            if region.contains(point):
                assert ((region.box[:, 0] <= point) & (point <= region.box[:, 1])).all()
    assert unbounded > 100


def test_collinear_regressors_leave_only_their_own_parameters_unbounded():
    _, regressors, measurements = sample(6, parameters=2)
    region = centralized_sps(np.c_[regressors, 3 * regressors[:, 1]], measurements)
    assert region.reason == "unbounded and degenerate: collinear regressors (rank 2 of 3)"
    assert region.box[0] == pytest.approx(centralized_sps(regressors, measurements).box[0])
    assert np.isinf(region.box[1:]).all()
    assert region.contains(region.estimate + np.array([0, 3e6, -1e6]))
    assert (region.ellipsoid, region.outline(0, 1), region.volume(), region.diameter) == (None, None, np.inf, np.inf)


def test_too_few_records_give_everything_or_nothing_and_say_why():
    regions = [centralized_sps([[1, 2, 3]], [4], seed=seed) for seed in range(40)]
    assert {region.reason for region in regions} == {
        "empty and degenerate: too few records (rank 1 of 3)",
        "unbounded and degenerate: too few records (rank 1 of 3)",
    }
    assert all(region.empty == (region.box is None) != region.contains([9, 9, 9]) for region in regions)
    assert centralized_sps(np.empty((0, 2)), []).estimate is None


def test_a_change_of_units_does_not_alter_a_shaped_region():
    _, regressors, measurements = sample(7, parameters=2)
    plain = centralized_sps(np.c_[np.ones(30), regressors], measurements)
    surveyed = centralized_sps(np.c_[np.ones(30), regressors * [1e3, 1e-6] + [5e8, 0]], measurements)
    assert surveyed.box[1:] * [[1e3], [1e-6]] == pytest.approx(plain.box[1:], rel=1e-6)


@pytest.mark.parametrize("test", CASES, ids=str)
def test_sums_in_any_units_give_the_region_of_their_records(test):
    data, units = sample(8, records=50), np.array([[2, 1, 0], [0, 0.1, 3], [0, 0, 5]])
    from_sums = region_of_sums(addends(*data, units, test.m) / 50, units, test)
    assert from_sums.box == pytest.approx(region_of_records(*data, test).box, rel=1e-9)


@pytest.mark.parametrize("records", [0, 2, 30])
def test_a_region_survives_strict_json(records):
    region = region_of_records(*sample(9, records), RankTest())
    again = Region.from_json(json.loads(json.dumps(region.to_json(), allow_nan=False)))
    assert repr(again) == repr(region)
    assert np.array_equal(again.box, region.box)


def test_signs_are_the_stated_bits_of_the_tag():
    expected = [1] + [-1 if word(77, 1 + (j - 1) // 64) >> (j - 1) % 64 & 1 else 1 for j in range(1, 130)]
    assert signs([5, 77], 130)[:, 1].tolist() == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1], [2]], [1]), "one row for each measurement"),
        (([[1], [np.nan]], [1, 2]), "finite"),
        (([[1], [2]], [1, 2], 10, 10), "q must be from 1 to m − 1"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        centralized_sps(*arguments)
