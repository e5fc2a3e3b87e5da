"""The network that a run takes place on."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from topologies import hops

if TYPE_CHECKING:
    import networkx as nx

Link = tuple[int, int]
Point = tuple[float, ...]


@dataclass(frozen=True, repr=False)
class Network:
    """An undirected graph with no parallel links or self-loops. A node is an index into `names`."""

    names: tuple[str, ...]
    links: tuple[Link, ...]
    """Sorted, and each with its lesser node first."""
    positions: tuple[Point | None, ...] | None = None
    """For drawing: (x, y), (x, y, z) or (longitude, latitude)."""
    loss: dict[Link, float] = field(default_factory=dict, hash=False)
    """The chance of loss by (sender, receiver), where the source states one."""
    notices: tuple[str, ...] = field(default=(), compare=False)
    """What reading changed or assumed, for the user to see."""

    def __repr__(self) -> str:
        return f"Network(nodes={len(self.names)}, links={len(self.links)})"

    @cached_property
    def index(self) -> dict[str, int]:
        """Each name's node."""
        return {name: node for node, name in enumerate(self.names)}

    @cached_property
    def neighbours(self) -> list[list[int]]:
        """Each node's neighbours, sorted."""
        neighbours: list[list[int]] = [[] for _ in self.names]
        for a, b in self.links:
            neighbours[a].append(b)
            neighbours[b].append(a)
        return neighbours

    @cached_property
    def components(self) -> list[list[int]]:
        """The sorted nodes of each component, in the order of their first nodes."""
        components = []
        seen: set[int] = set()
        for node in range(len(self.names)):
            if node not in seen:
                components.append(sorted(self.hops_from(node)))
                seen.update(components[-1])
        return components

    @cached_property
    def _diameter(self) -> int:
        return hops.diameter(self.neighbours, self.components)

    def diameter(self) -> int:
        """The most hops between two nodes of one component."""
        return self._diameter

    def hops_from(self, node: int) -> dict[int, int]:
        """The hops to each node of this node's component, nearest first."""
        return hops.hops_from(self.neighbours, node)

    def without(self, nodes: Iterable[int] = (), links: Iterable[Link] = ()) -> Network:
        """The same nodes, less these links (in either order) and every link of these nodes."""
        alone = set(nodes)
        cut = {pair for a, b in links for pair in ((a, b), (b, a))}

        def stays(link: Link) -> bool:
            return link not in cut and alone.isdisjoint(link)

        loss = {link: chance for link, chance in self.loss.items() if stays(link)}
        return replace(self, links=tuple(filter(stays, self.links)), loss=loss)

    @staticmethod
    def from_networkx(graph: nx.Graph) -> Network:
        """Any networkx graph, with its nodes' positions and its links' `loss` or `pdr`."""
        from topologies.draft import Draft  # which imports this module

        return Draft("the graph").add_graph(graph).finish()

    def to_networkx(self) -> nx.Graph:
        """A graph whose nodes are the names, with `pos` and `loss` attributes where there are any."""
        import networkx as nx

        graph = nx.Graph()
        for name, position in zip(self.names, self.positions or [None] * len(self.names), strict=True):
            graph.add_node(name, **({"pos": position} if position else {}))
        graph.add_edges_from((self.names[a], self.names[b], self.link_attributes(a, b)) for a, b in self.links)
        return graph

    def link_attributes(self, a: int, b: int) -> dict[str, float]:
        """A link's loss as files state it. Forward is from the node that comes first in `names`."""
        forward, backward = self.loss.get((a, b)), self.loss.get((b, a))
        stated = {"loss": forward} if forward == backward else {"loss_forward": forward, "loss_backward": backward}
        return {key: chance for key, chance in stated.items() if chance is not None}
