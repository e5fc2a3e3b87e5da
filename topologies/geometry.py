"""Which points lie within a radius of each other."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence

from topologies.errors import MAX_LINKS, InputError, check_size
from topologies.network import Link, Point

# Up to here a grid in plain Python takes less time than importing scipy.
GRID_NODES = 50_000
# Cells are numbered row by row. Two that share a number only add pairs to check.
ROW_CELLS = 1_000_003


def check_radius(radius: float) -> None:
    if not 0 < radius < math.inf:
        raise InputError(f"the radius is {radius:g}: give --radius a positive number")


def links_within(points: Sequence[Point], radius: float) -> tuple[Link, ...]:
    """The sorted pairs of points that are at most one radius apart."""
    # Decimals round on their way to binary: 0.4 − 0.1 exceeds 0.3. The error grows with the coordinates.
    reach = radius * (1 + 1e-12) + 4 * math.ulp(max(max(map(max, points)), -min(map(min, points))))
    return _by_grid(points, reach) if len(points) <= GRID_NODES else _by_tree(points, reach)


def _by_grid(points: Sequence[Point], reach: float) -> tuple[Link, ...]:
    """In cells as wide as the reach, a point's neighbours are in its own cell or one that touches it."""
    cells, steps = [0] * len(points), [0]
    for axis in zip(*points, strict=True):
        cells = [cell * ROW_CELLS + int(value // reach) for cell, value in zip(cells, axis, strict=True)]
        steps = [step * ROW_CELLS + shift for step in steps for shift in (-1, 0, 1)]
    inside = defaultdict(list)
    for node, cell in enumerate(cells):
        inside[cell].append(node)
    around = {cell: sorted([node for step in steps for node in inside.get(cell + step, ())]) for cell in inside}
    if sum(len(around[cell]) for cell in cells) > 2 * MAX_LINKS:  # The tree counts the links before it lists them.
        return _by_tree(points, reach)
    return tuple(
        (a, b)
        for a, near in enumerate(map(around.__getitem__, cells))
        for b in near[bisect_right(near, a) :]
        if math.dist(points[a], points[b]) <= reach
    )


def _by_tree(points: Sequence[Point], reach: float) -> tuple[Link, ...]:
    import numpy as np
    from scipy.spatial import KDTree

    tree = KDTree(points)
    check_size("at this radius the network", links=(tree.count_neighbors(tree, reach) - len(points)) // 2)
    pairs = tree.query_pairs(reach, output_type="ndarray")
    first, second = np.divmod(np.sort(pairs[:, 0] * len(points) + pairs[:, 1]), len(points))
    return tuple(zip(first.tolist(), second.tolist(), strict=True))


def connecting_radius(points: Sequence[Point]) -> float | None:
    """The least radius that connects the points, or None if that comes near the limit on links."""
    import numpy as np
    from scipy.sparse.csgraph import minimum_spanning_tree
    from scipy.spatial import KDTree

    distinct = np.unique(points, axis=0)
    if len(distinct) == 1:
        return 0.0
    tree = KDTree(distinct)
    radius = float(tree.query(distinct, k=2)[0].max()) * (1 + 1e-9)  # Any less leaves a point alone.
    while tree.count_neighbors(tree, radius) <= 2 * MAX_LINKS:
        forest = minimum_spanning_tree(tree.sparse_distance_matrix(tree, radius, output_type="coo_matrix"))
        if forest.count_nonzero() == len(distinct) - 1:
            return float(forest.max())
        radius *= 1.3
    return None


def rounded_up(radius: float) -> str:
    """A radius to suggest: three digits, and no less than this one."""
    step = 10.0 ** (math.floor(math.log10(radius)) - 2)
    return f"{math.ceil(radius / step * (1 - 1e-13)) * step:.10g}"
