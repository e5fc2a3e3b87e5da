"""Hop counts and the exact diameter."""

from collections.abc import Sequence
from functools import reduce
from operator import or_

Neighbours = Sequence[Sequence[int]]

# Searches that advance together, as the bits of one integer per node.
BATCH = 4096


def hops_from(neighbours: Neighbours, source: int) -> dict[int, int]:
    """Breadth-first search: the hops to each node that the source reaches, nearest first."""
    hops = {source: 0}
    queue = [source]
    for node in queue:
        further = hops[node] + 1
        for other in neighbours[node]:
            if other not in hops:
                hops[other] = further
                queue.append(other)
    return hops


def diameter(neighbours: Neighbours, components: Sequence[Sequence[int]]) -> int:
    """The most hops between two nodes of one component."""
    longest = 0
    for component in sorted(components, key=len, reverse=True):
        if all(len(neighbours[node]) == 2 for node in component):
            longest = max(longest, len(component) // 2)  # On a ring no search tells anything of another node.
        elif len(component) - 1 > longest:
            longest = _longest_within(neighbours, component, longest)
    return longest


def _longest_within(neighbours: Neighbours, component: Sequence[int], longest: int) -> int:
    """The larger of `longest` and this component's diameter.

    A search from one node bounds every other node's eccentricity, so a few searches, from central and outlying
    nodes in turn, rule out most nodes as an end of a longer path (Takes and Kosters, 2011).
    """
    low = dict.fromkeys(component, 0)
    high = dict.fromkeys(component, len(component))
    candidates = sorted(component, key=lambda node: -len(neighbours[node]))
    searches = 0
    while candidates:
        # A batch costs about one search a hop. Where bounds have cost that much and still fail, as on random
        # graphs, batches are the cheaper way to finish.
        if searches > 4 + longest * (1 + len(candidates) // BATCH):
            batches = (candidates[start : start + BATCH] for start in range(0, len(candidates), BATCH))
            return max(longest, *(_largest_eccentricity(neighbours, component, batch) for batch in batches))
        source = max(candidates, key=high.__getitem__) if searches % 2 else min(component, key=low.__getitem__)
        hops = hops_from(neighbours, source)
        eccentricity = max(hops.values())
        longest = max(longest, eccentricity)
        for node, distance in hops.items():
            low[node] = max(low[node], distance, eccentricity - distance)
            high[node] = min(high[node], eccentricity + distance)
        low[source] = len(component)  # Never search from it again.
        candidates = [node for node in candidates if high[node] > longest]
        searches += 1
    return longest


def _largest_eccentricity(neighbours: Neighbours, component: Sequence[int], sources: Sequence[int]) -> int:
    everyone = (1 << len(sources)) - 1
    heard = dict.fromkeys(component, 0) | {source: 1 << bit for bit, source in enumerate(sources)}
    waiting = component
    hops = 0
    while waiting := [node for node in waiting if heard[node] != everyone]:
        heard |= {node: reduce(or_, map(heard.__getitem__, neighbours[node]), heard[node]) for node in waiting}
        hops += 1
    return hops
