"""Splits a network across hosts, with few links between them."""

import math
from collections.abc import Iterator, Sequence
from heapq import heapify, heappop, heappush
from itertools import accumulate, combinations

from topologies.errors import InputError
from topologies.hops import hops_from
from topologies.network import Network, Point

Neighbours = list[list[int]]

# Integer directions, so that every CPU sorts the nodes alike.
DIRECTIONS = ((1, 0), (0, 1), (1, 1), (1, -1))
MAX_PASSES = 8
# Moves that a pass makes beyond its best cut, in the hope of a better one.
PATIENCE = 100


def split(network: Network, weights: Sequence[float]) -> list[int]:
    """Each node's host. A host gets its weight's share of the nodes, to within one node."""
    if not all(0 <= weight < math.inf for weight in weights) or not any(weights):
        raise InputError(f"the hosts' weights are {list(weights)}: give none below 0, and at least one above")
    size = len(network.names)
    totals = list(accumulate(weights, initial=0))
    bounds = [round(size * total / totals[-1]) for total in totals]
    hosts = [0] * size

    def place(nodes: list[int], first: int, end: int) -> None:
        """Recursive bisection, over the hosts from `first` up to `end`."""
        if end - first == 1 or not nodes:
            for node in nodes:
                hosts[node] = first
            return
        middle = (first + end) // 2
        left = _bisect(network, nodes, bounds[middle] - bounds[first])
        place([node for node, is_left in zip(nodes, left, strict=True) if is_left], first, middle)
        place([node for node, is_left in zip(nodes, left, strict=True) if not is_left], middle, end)

    place(list(range(size)), 0, len(weights))
    return hosts


def _bisect(network: Network, nodes: list[int], count: int) -> list[bool]:
    """Mark `count` of the nodes: cut several orders of them at that count, improve the best cuts, and keep one."""
    local = {node: at for at, node in enumerate(nodes)}
    neighbours = [[local[other] for other in network.neighbours[node] if other in local] for node in nodes]
    points = [point for node in nodes if network.positions and (point := network.positions[node])]

    def cut(left: list[bool]) -> int:
        return sum(not left[other] for node, others in enumerate(neighbours) if left[node] for other in others)

    starts = []
    for order in _orders(neighbours, points):
        for chosen in set(order[:count]), set(order[len(order) - count :]):
            starts.append([node in chosen for node in range(len(nodes))])
    best = sorted(starts, key=cut)[:3]
    for left in best:
        for _ in range(MAX_PASSES):
            if not _improve(neighbours, left):
                break
    return min(best, key=cut)


def _orders(neighbours: Neighbours, points: list[Point]) -> Iterator[list[int]]:
    """Orders that keep neighbours close: along directions in space, and along axes between far-apart nodes."""
    nodes = range(len(neighbours))
    if len(points) == len(nodes):
        for east, north in DIRECTIONS:
            yield sorted(nodes, key=[east * point[0] + north * point[1] for point in points].__getitem__)
    by_component = []
    seen: set[int] = set()
    for node in nodes:
        if node not in seen:
            component = hops_from(neighbours, node)
            seen.update(component)
            by_component.append(_axes(neighbours, component))
    # Components stay whole and in a row, so that a cut passes through one of them at most.
    for orders in zip(*by_component, strict=True):
        yield [node for order in orders for node in order]


def _axes(neighbours: Neighbours, component: dict[int, int]) -> list[list[int]]:
    """A component's nodes by how much nearer they are to one outlying node than to another, for several pairs."""
    landmarks = []
    nearest = component
    for _ in range(4):
        landmarks.append(hops_from(neighbours, max(nearest, key=nearest.__getitem__)))
        nearest = {node: min(hops[node] for hops in landmarks) for node in component}
    return [sorted(a, key={node: a[node] - b[node] for node in a}.__getitem__) for a, b in combinations(landmarks, 2)]


def _improve(neighbours: Neighbours, left: list[bool]) -> bool:
    """One pass of Fiduccia and Mattheyses (1982), moving a node from each side in turn. Says whether the cut fell."""
    # What moving each node would add to the cut.
    cost = [
        2 * sum(left[other] == side for other in others) - len(others)
        for side, others in zip(left, neighbours, strict=True)
    ]
    queues = {side: [(cost[node], node) for node in range(len(left)) if left[node] == side] for side in (False, True)}
    for queue in queues.values():
        heapify(queue)
    moved: dict[int, None] = {}
    change = best_change = kept = 0
    while len(moved) - kept < PATIENCE and (queue := queues[len(moved) % 2 == 0]):
        queued_cost, node = heappop(queue)
        if node in moved or queued_cost != cost[node]:
            continue
        moved[node] = None
        left[node] = not left[node]
        change += cost[node]
        for other in neighbours[node]:
            if other not in moved:
                cost[other] += 2 if left[other] == left[node] else -2
                heappush(queues[left[other]], (cost[other], other))
        if len(moved) % 2 == 0 and change < best_change:
            best_change, kept = change, len(moved)
    for node in list(moved)[kept:]:
        left[node] = not left[node]
    return kept > 0
