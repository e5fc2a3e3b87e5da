"""Nodes and links as a source lists them, on their way to becoming a Network."""

import math
from collections.abc import Mapping
from typing import Any, Self

from topologies.columns import LATITUDE, LONGITUDE, LOSS, MISSING
from topologies.errors import MAX_LINKS, MAX_NODES, InputError, check_size, quote
from topologies.network import Link, Network, Point


class Draft:
    """Gives every format the same rules for repeats, direction, loss and positions."""

    def __init__(self, source: str, *, directed: bool = False) -> None:
        self.source = source
        self.directed = directed
        self.notices: list[str] = []
        self.index: dict[str, int] = {}
        self.positions: dict[int, Point] = {}
        self.arcs: list[Link] = []
        self.losses: dict[Link, list[float]] = {}
        self.one_way_losses: dict[Link, float] = {}

    def add_node(self, name: str, attributes: Mapping[Any, Any] | None = None) -> int:
        if name in self.index:
            raise InputError(f"{self.source} has two nodes named {quote(name)}: give each node its own id")
        node = self.index[name] = len(self.index)
        if node == MAX_NODES:
            check_size(self.source, nodes=node + 1)
        if attributes and (position := _position(_flat(attributes))):
            self.positions[node] = position
        return node

    def add_link(self, source: str, target: str, attributes: Mapping[Any, Any] | None = None, line: int = 0) -> None:
        """Link two nodes that have been added."""
        try:
            a, b = arc = self.index[source], self.index[target]
        except KeyError as error:
            raise InputError(
                f"{self.source} links {quote(source)} to {quote(target)} but has no node {quote(error.args[0])}: "
                "add the node or remove the link"
            ) from None
        self.arcs.append(arc)
        if len(self.arcs) > MAX_LINKS:
            check_size(self.source, links=len(self.arcs))
        if not attributes:
            return
        flat = _flat(attributes)
        try:
            stated = {key: _loss(key, flat[key]) for key in LOSS if key in flat and _given(flat[key])}
            if "loss" in stated and "pdr" in stated and abs(stated["loss"] - stated["pdr"]) > 0.011:
                raise ValueError("a loss and a pdr that disagree: keep one")
        except ValueError as error:
            where = f"{self.source}, line {line}" if line else self.source
            raise InputError(f"{where}: the link from {quote(source)} to {quote(target)} has {error}") from None
        if (loss := stated.get("loss", stated.get("pdr"))) is not None:
            self.losses.setdefault(arc, []).append(loss)
        for key, direction in ("loss_forward", (min(a, b), max(a, b))), ("loss_backward", (max(a, b), min(a, b))):
            if key in stated:
                self.one_way_losses[direction] = stated[key]

    def add_graph(self, graph: Any) -> Self:
        """Add all of a networkx graph."""
        self.directed = graph.is_directed()
        # Equal nodes may print differently (1 and 1.0), so a link's ends are looked up, not printed again.
        names = {node: str(node) for node in graph}
        for node, attributes in graph.nodes(data=True):
            self.add_node(names[node], attributes)
        for a, b, attributes in graph.edges(data=True):
            self.add_link(names[a], names[b], attributes)
        return self

    def finish(self) -> Network:
        if not self.index:
            raise InputError(f"{self.source} has no nodes: give a network with at least one")
        arcs = [arc for arc in self.arcs if arc[0] != arc[1]]
        links = {arc if arc[0] < arc[1] else (arc[1], arc[0]) for arc in arcs}

        measured = {arc: math.fsum(values) / len(values) for arc, values in self.losses.items() if arc[0] != arc[1]}
        loss = {(b, a): chance for (a, b), chance in measured.items()} | measured | self.one_way_losses
        dead = {(min(arc), max(arc)) for arc, chance in loss.items() if chance == 1}
        loss = {arc: chance for arc, chance in loss.items() if (min(arc), max(arc)) not in dead}

        changes = {
            "merged {} parallel link{}": len(arcs) - len(set(arcs) if self.directed else links),
            "dropped {} self-loop{}": len(self.arcs) - len(arcs),
            "averaged the loss of {} repeated link{}": sum(len(set(values)) > 1 for values in self.losses.values()),
            "dropped {} link{} with total loss in a direction": len(dead),
        }
        if self.directed:
            self.notices.append(f"{self.source} is directed: each link now carries messages both ways")
        if made := [text.format(f"{count:,}", "s" * (count > 1)) for text, count in changes.items() if count]:
            self.notices.append(f"{self.source}: {', '.join(made)}")
        positions = tuple(map(self.positions.get, range(len(self.index)))) if self.positions else None
        return Network(tuple(self.index), tuple(sorted(links - dead)), positions, loss, tuple(self.notices))


def _loss(key: str, value: object) -> float:
    text = str(value).strip()
    try:
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        share = math.nan
    if not 0 <= share <= 1:
        raise ValueError(f"{key} {quote(value)}: write a share from 0 to 1, or a percentage with its % sign")
    return round(1 - share, 12) if key == "pdr" else share


def _given(value: object) -> bool:
    return str(value).strip().lower() not in MISSING


def _flat(attributes: Mapping[Any, Any]) -> dict[str, Any]:
    """Lower-case keys, with nested ones lifted: NetJSON has `properties`, and GML has `graphics`."""
    flat = {str(key).lower(): value for key, value in attributes.items()}
    for key in ("properties", "graphics", "attributes", "location", "position", "pos"):
        if key in flat and isinstance(flat[key], Mapping):
            flat = _flat(flat[key]) | flat
    return flat


def _position(attributes: Mapping[str, Any]) -> Point | None:
    """A node's place in a drawing. One that cannot be read is left out, since no link depends on it."""
    pos: Any = attributes.get("pos")
    coordinates: Any
    for coordinates in (
        pos.rstrip("!").split(",") if isinstance(pos, str) else pos,
        [next((attributes[key] for key in keys if key in attributes), None) for keys in (LONGITUDE, LATITUDE)],
        [attributes.get("x"), attributes.get("y"), *([attributes["z"]] if "z" in attributes else [])],
    ):
        try:
            point = tuple(map(float, coordinates))
        except (TypeError, ValueError, OverflowError):
            continue
        if len(point) in (2, 3) and all(map(math.isfinite, point)):
            return point
    return None
