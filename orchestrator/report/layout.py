"""Where to draw each node. A point is a complex number."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from topologies import Network

Points = NDArray[np.complex128]

MAX_PIVOTS = 120
# Nodes times pivots, which sets the cost of a step.
MAX_PAIRS = 150_000
STEPS = 60
GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


def layout(network: Network) -> Points:
    """The network's own positions, seen from above, if at least half of the nodes have one. Otherwise by hops."""
    places = network.positions or ()
    known = {node: complex(*place[:2]) for node, place in enumerate(places) if place}
    if 2 * len(known) >= len(network.names) and len(set(known.values())) > 1:
        return _filled_in(network, known)
    points = np.zeros(len(network.names), complex)
    drawings = [(nodes, _by_hops(network, nodes)) for nodes in sorted(network.components, key=len, reverse=True)]
    gap = 1.5 + np.ptp(drawings[0][1].real) / 40
    sizes = [complex(np.ptp(own.real) + gap, np.ptp(own.imag) + gap) for _, own in drawings]
    width = 1.3 * math.sqrt(sum(size.real * size.imag for size in sizes))
    left = top = row_height = 0.0
    for (nodes, own), size in zip(drawings, sizes, strict=True):
        if left and left + size.real > max(width, sizes[0].real):
            left, top, row_height = 0.0, top - row_height, 0.0
        points[nodes] = own + complex(left - own.real.min(), top - own.imag.max())
        left, row_height = left + size.real, max(row_height, size.imag)
    return points


def _filled_in(network: Network, known: dict[int, complex]) -> Points:
    """A node with no position goes among its neighbours or, if none of them has one, in a row below."""
    given = np.array(list(known.values()))
    span = max(np.ptp(given.real), np.ptp(given.imag))
    placed, frontier = dict(known), list(known)
    while frontier := sorted({other for node in frontier for other in network.neighbours[node]} - placed.keys()):
        for node in frontier:
            near = [placed[other] for other in network.neighbours[node] if other in placed]
            placed[node] = sum(near) / len(near) + 0.02 * span * np.exp(1j * GOLDEN_ANGLE * node)
    rest = [node for node in range(len(network.names)) if node not in placed]
    for place, node in enumerate(rest):
        placed[node] = complex(given.real.min() + span * place / len(rest), given.imag.min() - 0.08 * span)
    return np.array([placed[node] for node in range(len(network.names))])


def _by_hops(network: Network, nodes: list[int]) -> Points:
    """One component, with distances close to hops: classical scaling on a few pivots, then stress majorization.

    Only links and distances to pivots count, so the cost is linear, where a spring layout's is quadratic.
    """
    count = len(nodes)
    if count < 3:
        return np.arange(count).astype(complex)
    pivots, columns, nearest = [], [], np.full(count, np.inf)
    for _ in range(min(count, MAX_PIVOTS, max(8, MAX_PAIRS // count))):
        pivots.append(int(nearest.argmax()))
        reached = network.hops_from(nodes[pivots[-1]])
        columns.append([reached[node] for node in nodes])
        nearest = np.minimum(nearest, columns[-1])
    hops = np.array(columns, float).T
    squares = hops**2
    axes, scales, _ = np.linalg.svd(squares - squares.mean(0) - squares.mean(1)[:, None] + squares.mean(), False)
    points = axes[:, 0] * math.sqrt(scales[0]) + 1j * axes[:, 1] * math.sqrt(scales[1])
    points *= hops.mean() / np.abs(points[:, None] - points[pivots]).mean()
    # Nodes with equal hops to every pivot, such as the leaves of one hub, must not start on one spot.
    points += 0.2 * np.exp(1j * GOLDEN_ANGLE * np.arange(count))

    place = {node: number for number, node in enumerate(nodes)}
    here, there = np.array([(place[node], place[other]) for node in nodes for other in network.neighbours[node]]).T
    # A pivot stands for the nodes around it, the more of them the farther away it is.
    weights = np.divide(np.minimum(squares, count / len(pivots)), squares, out=np.zeros_like(hops), where=hops > 0)
    total = weights.sum(1) + np.bincount(here)
    for _ in range(STEPS):
        pull = (weights * (points[pivots] + hops * _direction(points[:, None] - points[pivots]))).sum(1)
        wanted = points[there] + _direction(points[here] - points[there])
        pull += np.bincount(here, wanted.real) + 1j * np.bincount(here, wanted.imag)
        points = 0.2 * points + 0.8 * pull / total
    return _apart(points)


def _apart(points: Points) -> Points:
    """Nothing repels two nodes that are not pivots, so those that share a small cell spiral out from it."""
    side = np.ptp(points.real) / math.sqrt(len(points)) / 4
    crowds: defaultdict[complex, Iterator[int]] = defaultdict(itertools.count)
    ranks = np.array([next(crowds[cell]) for cell in (points / side).round().tolist()])
    spread: Points = points + side * np.sqrt(ranks) * np.exp(1j * GOLDEN_ANGLE * ranks)
    return spread


def _direction(offsets: Points) -> Points:
    units: Points = offsets / (np.abs(offsets) + 1e-12)
    return units
