"""Node-link JSON, as networkx, D3 and NetJSON write it, and as a saved run keeps its network."""

import json
from pathlib import Path
from typing import Any

from topologies.draft import Draft
from topologies.errors import InputError, check_size, quote
from topologies.files import FilePath
from topologies.network import Network


def write_network(network: Network, path: FilePath) -> None:
    """Write a file that `read_topology` reads back as an equal network."""
    names = network.names
    places = network.positions or [None] * len(names)
    document = {
        "directed": False,
        "multigraph": False,
        "graph": {},
        "nodes": [{"id": name} | ({"pos": pos} if pos else {}) for name, pos in zip(names, places, strict=True)],
        "edges": [{"source": names[a], "target": names[b], **network.link_attributes(a, b)} for a, b in network.links],
    }
    Path(path).write_text(json.dumps(document, separators=(",", ":")) + "\n", encoding="utf-8")


def parse_node_link(text: str, source: str) -> Network:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(members := dict(pairs)) < len(pairs):
            seen: set[str] = set()
            for key, _ in pairs:
                if key in seen:
                    raise ValueError(f"an object has {quote(key)} twice")
                seen.add(key)
        return members

    try:
        document = json.loads(text, object_pairs_hook=unique)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is not valid JSON ({error}): correct it, or export it again") from None
    if isinstance(document, dict) and isinstance(collection := document.get("collection"), list):
        if len(collection) != 1:
            raise InputError(f"{source} holds {len(collection)} graphs: save exactly one")
        document = collection[0]
    if not isinstance(document, dict):
        document = {}
    nodes = document.get("nodes")
    lists = [document[key] for key in ("links", "edges") if isinstance(document.get(key), list)]
    if not isinstance(nodes, list) or not lists:
        raise InputError(f"{source} is not node-link JSON: give an object with the lists 'nodes' and 'links'")
    if len(lists) == 2 and all(lists) and lists[0] != lists[1]:
        raise InputError(f"{source} has both 'links' and 'edges': keep one")
    check_size(source, nodes=len(nodes), links=max(map(len, lists)))

    draft = Draft(source, directed=document.get("directed") in (True, "true"))
    # Older D3 files have no ids, and their links count places in the list of nodes.
    by_place = all(isinstance(node, dict) and "id" not in node for node in nodes)
    labels = [_name(node.get("name")) for node in nodes] if by_place else []
    if None in labels or len(set(labels)) < len(nodes):
        labels = list(map(str, range(len(nodes))))
    for place, node in enumerate(nodes):
        if (name := labels[place] if by_place else _name(node)) is None:
            raise InputError(f"{source}: node number {place + 1} has no 'id': add one")
        draft.add_node(name, node if isinstance(node, dict) else None)
    for number, link in enumerate(max(lists, key=len), 1):
        is_object = isinstance(link, dict)
        ends = [link.get("source", link.get("from")), link.get("target", link.get("to"))] if is_object else link
        if not isinstance(ends, list) or len(ends) != 2:
            ends = [None, None]
        a, b = (labels[end] if by_place and type(end) is int and 0 <= end < len(nodes) else _name(end) for end in ends)
        if a is None or b is None:
            raise InputError(f"{source}: link number {number} lacks a 'source' or a 'target': give it both")
        draft.add_link(a, b, link if is_object and len(link) > 2 else None)
    return draft.finish()


def _name(value: object) -> str | None:
    """The name in an id, or in an object that has one."""
    if isinstance(value, dict):
        value = value.get("id")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value is None else str(tuple(value) if isinstance(value, list) else value)
