"""The closed-form box beside Codac's interval paving, and its slack for q > 1: `python benchmarks/sps_regions.py`.

It needs the `bench` extra. The data follow the paper's model, with 100 records. Times are CPU time.
"""

import statistics
import time

import click
import codac
import numpy as np

from nodeagent.estimators.sps import RankTest, region_of_records, signs
from orchestrator.tasks.sps_data import generate

TRUTH = (0.2, 0.3, 0.4)
RECORDS = 100


def draw(seed, variance):
    dataset = generate(RECORDS, TRUTH, "gaussian", variance, seed)
    return list(range(seed * RECORDS, (seed + 1) * RECORDS)), dataset.regressors, dataset.measurements


def shaped_sums(tags, regressors, measurements, m):
    """(A_j, b_j) with z_j = ‖b_j − A_j·p‖², from the definition and with none of the closed form."""
    shaped = regressors @ np.linalg.inv(np.linalg.cholesky(regressors.T @ regressors)).T
    terms = signs(tags, m)[:, None, :] * shaped.T
    return terms @ regressors, terms @ measurements


def paved_box(matrices, vectors, start, epsilon):
    """The hull of an outer paving of the union of the sets z_j − z_0 ≥ 0, and the time that the paving took."""
    p = codac.VectorVar(len(start))

    def norm(j):
        rows = (
            sum((float(entry) * p[k] for k, entry in enumerate(row)), -float(constant))
            for row, constant in zip(matrices[j], vectors[j], strict=True)
        )
        first, *rest = map(codac.sqr, rows)
        return sum(rest, first)

    # A separator also proves boxes to be inside, so only the boundary is cut down to ε.
    union, *others = (
        codac.SepInverse(codac.AnalyticFunction([p], norm(j) - norm(0)), codac.Interval(0, codac.oo))
        for j in range(1, len(matrices))
    )
    for other in others:
        union = union | other
    began = time.process_time()
    paving = codac.pave(codac.IntervalVector(start.tolist()), union, epsilon)
    seconds = time.process_time() - began
    hull = codac.IntervalVector.empty(len(start))
    for box in paving.boxes(codac.PavingInOut.outer):
        hull |= box
    return np.array([[hull[k].lb(), hull[k].ub()] for k in range(len(start))]), seconds


def closed_form(data, test, repeats=200):
    """The box, and the time from the records to it."""
    began = time.process_time()
    for _ in range(repeats):
        box = region_of_records(*data, test).box
    return box, (time.process_time() - began) / repeats


def found_box(matrices, vectors, q, region, random):
    """The hull of the farthest members that a shrinking random search finds. The tight box holds it."""
    widths = np.ptp(region.box, axis=1)

    def members(points):
        z = ((vectors[:, None, :] - points @ matrices.transpose(0, 2, 1)) ** 2).sum(axis=2)
        return points[(z[1:] > z[0]).sum(axis=0) >= q]

    cloud = members(random.uniform(*region.box.T, (10_000, len(widths))))
    box = np.empty_like(region.box)
    for axis in range(len(widths)):
        for side, sign in enumerate((-1, 1)):
            best = cloud[np.argsort(sign * cloud[:, axis])[-20:]]
            for spread in np.geomspace(0.1, 1e-3, 15):
                tried = np.repeat(best, 20, axis=0) + spread * widths * random.standard_normal((400, len(widths)))
                pool = np.vstack([best, members(tried)])
                best = pool[np.argsort(sign * pool[:, axis])[-20:]]
            box[axis, side] = best[-1, axis]
    return box


@click.command(help=__doc__)
@click.option("--pavings", default=3, show_default=True, help="Data sets to pave.")
@click.option("--epsilon", default=0.01, show_default=True, help="Codac's smallest box.")
@click.option("--variance", default=1.0, show_default=True)
@click.option("--draws", default=30, show_default=True, help="Data sets for each row of slack.")
def main(pavings, epsilon, variance, draws):
    print("| Seed | Box diameter | Closed form | Codac | Ratio | Codac's sides lie outside by |\n" + "|---" * 6 + "|")
    for seed in range(1, pavings + 1):
        data = draw(seed, variance)
        box, ours_s = closed_form(data, RankTest())
        # Codac gets a start that is only twice as wide as the answer.
        start = box + np.ptp(box, axis=1)[:, None] * [-0.5, 0.5]
        paved, theirs_s = paved_box(*shaped_sums(*data, 10), start, epsilon)
        beyond = (paved - box) * [-1, 1]
        if beyond.min() < -1e-9:
            raise SystemExit(f"seed {seed}: the box is not tight, for Codac proves a smaller one")
        print(
            f"| {seed} | {np.ptp(box, axis=1).max():.2f} | {1000 * ours_s:.2f} ms | {theirs_s:.1f} s "
            f"| {theirs_s / ours_s:,.0f} | {beyond.min():.4f} to {beyond.max():.4f} |",
            flush=True,
        )

    print("\n| m | q | Median excess width | Worst |\n|---|---|---|---|")
    random = np.random.default_rng(1)
    for m, q in (10, 1), (20, 2), (100, 5), (100, 10), (100, 50):
        excess = []
        for seed in range(1, draws + 1):
            data = draw(seed, variance)
            region = region_of_records(*data, RankTest(m, q))
            found = found_box(*shaped_sums(*data, m), q, region, random)
            if ((found - region.box) * [-1, 1]).max() > 0:
                raise SystemExit(f"seed {seed}, m = {m}, q = {q}: the box cuts off a point of the region")
            excess += (np.ptp(region.box, axis=1) / np.ptp(found, axis=1) - 1).tolist()
        print(f"| {m} | {q} | {statistics.median(excess):.1%} | {max(excess):.1%} |", flush=True)


if __name__ == "__main__":
    main()
