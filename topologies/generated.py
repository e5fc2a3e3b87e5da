"""Networks made from a kind, a size and a seed."""

import math
from collections.abc import Callable, Iterable
from itertools import chain, combinations, pairwise
from random import Random

from topologies.errors import InputError, check_size, nearest, quote
from topologies.geometry import check_radius, links_within, rounded_up
from topologies.network import Link, Network, Point

MAX_DRAWS = 1000
PAPER_RADII = {40: 0.3, 100: 0.18}

Shape = tuple[Iterable[Link], Iterable[Point]]


def generate(kind: str, nodes: int, radius: float | None = None, seed: int = 1) -> Network:
    """A connected network whose nodes are named 0 to N−1. Only the geometric kind uses the radius and the seed."""
    if kind not in KINDS:
        raise InputError(f"there is no topology {quote(kind)}: {nearest(kind, KINDS)}")
    if nodes < 1:
        raise InputError(f"a network cannot have {nodes} nodes: give --nodes 1 or more")
    check_size("the network", nodes=nodes)
    names = tuple(map(str, range(nodes)))
    if kind == "geometric":
        return _geometric(names, default_radius(nodes) if radius is None else radius, seed)
    if radius is not None:
        raise InputError(f"the {kind} topology has no radius: leave out --radius")
    links, positions = SHAPES[kind](nodes)
    return Network(names, tuple(sorted(links)), tuple(positions))


def default_radius(nodes: int) -> float:
    """The papers' radius at their sizes, and otherwise one that connects most draws."""
    # Connection needs a mean degree above ln N. The bit length is one, and is the same on every CPU.
    degree = max(12, nodes.bit_length())
    return PAPER_RADII.get(nodes, math.sqrt(degree / (math.pi * nodes)))


def _geometric(names: tuple[str, ...], radius: float, seed: int) -> Network:
    """The first connected draw of uniform points in the unit square."""
    check_radius(radius)
    enough = default_radius(len(names))
    # A small radius may be hopeless, so a large network gets fewer draws.
    draws = MAX_DRAWS if radius >= enough else min(MAX_DRAWS, max(20, 100_000 // len(names)))
    for draw in range(draws):
        # Each seed owns MAX_DRAWS streams. `Random` would drop a sign, and `random` is its one stable method.
        uniform = Random(((seed - 1) * MAX_DRAWS + 1 + draw) % 2**128).random
        points = tuple((uniform(), uniform()) for _ in names)
        network = Network(names, links_within(points, radius), points)
        if len(network.hops_from(0)) == len(names):
            return network
    raise InputError(
        f"radius {radius:g} did not connect {len(names):,} nodes in {draws:,} draws: "
        f"use --radius {rounded_up(enough)}, or leave it out"
    )


def _circle(nodes: int, centre_x: float = 0.0, start: float = 0.0) -> list[Point]:
    angles = (start + math.tau * node / nodes for node in range(nodes))
    # Rounding hides the last digits, in which maths libraries differ.
    return [(round(centre_x + math.cos(angle), 9), round(math.sin(angle), 9)) for angle in angles]


def _path(nodes: int) -> Shape:
    return pairwise(range(nodes)), [(float(node), 0.0) for node in range(nodes)]


def _ring(nodes: int) -> Shape:
    return chain(pairwise(range(nodes)), [(0, nodes - 1)] if nodes > 2 else []), _circle(nodes)


def _star(nodes: int) -> Shape:
    return [(0, leaf) for leaf in range(1, nodes)], [(0.0, 0.0), *_circle(nodes - 1)]


def _grid(nodes: int) -> Shape:
    """As near a square as the size allows. The last row may be short."""
    width = math.isqrt(nodes - 1) + 1
    across = [(node - 1, node) for node in range(nodes) if node % width]
    down = [(node - width, node) for node in range(width, nodes)]
    return across + down, [(float(node % width), float(node // width)) for node in range(nodes)]


def _barbell(nodes: int) -> Shape:
    """Two complete halves and one link between them."""
    half = nodes // 2
    check_size("the network", links=math.comb(half, 2) + math.comb(nodes - half, 2) + 1)
    bar = [(half - 1, half)] if half else []
    links = chain(combinations(range(half), 2), bar, combinations(range(half, nodes), 2))
    return links, _circle(half, -1.5)[::-1] + _circle(nodes - half, 1.5, math.pi)


def _complete(nodes: int) -> Shape:
    check_size("the network", links=math.comb(nodes, 2))
    return combinations(range(nodes), 2), _circle(nodes)


SHAPES: dict[str, Callable[[int], Shape]] = {
    "path": _path,
    "ring": _ring,
    "star": _star,
    "grid": _grid,
    "barbell": _barbell,
    "complete": _complete,
}
KINDS = ("geometric", *SHAPES)
