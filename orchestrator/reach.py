"""Bounds on how slowly news and averages spread over a network, for the default tick limit."""

from functools import cached_property

from topologies import Network


class Reach:
    """Both bounds take linear time, and use no BLAS, so that every machine derives the same limit."""

    def __init__(self, network: Network) -> None:
        self.network = network

    @cached_property
    def _depths(self) -> list[dict[int, int]]:
        """For each component, the hops from the middle of a longest-looking path."""
        network, depths = self.network, []
        for component in network.components:
            from_end = network.hops_from(next(reversed(network.hops_from(component[0]))))
            from_other_end = network.hops_from(next(reversed(from_end)))
            depths.append(network.hops_from(min(component, key=lambda v: max(from_end[v], from_other_end[v]))))
        return depths

    @cached_property
    def hops(self) -> int:
        """At least the diameter, and at most twice it."""
        return 2 * max(max(depth.values()) for depth in self._depths)

    @cached_property
    def mixing_ticks(self) -> int:
        """At least a random walk's relaxation time, by Poincaré's inequality over shortest paths to the middle."""
        neighbours, worst = self.network.neighbours, 0.0
        for depth in self._depths:
            load = {node: float(len(neighbours[node]) * hops) for node, hops in depth.items()}
            for node in reversed(depth):
                if parents := [other for other in neighbours[node] if depth[other] < depth[node]]:
                    share = load[node] / len(parents)
                    worst = max(worst, share)
                    for parent in parents:
                        load[parent] += share
        return int(worst) + 1
