"""GraphML. networkx's reader refuses mixed directions and a mistyped attribute, and skips defaults."""

from xml.etree import ElementTree

from topologies.draft import Draft
from topologies.errors import InputError, check_size, quote
from topologies.network import Network


def parse_graphml(data: bytes, source: str) -> Network:
    check_size(source, nodes=data.count(b"<node "), links=data.count(b"<edge "))
    try:
        root = ElementTree.fromstring(data.lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{source} is not well-formed XML ({error}): correct it, or export it again") from None
    if (tag := root.tag.rpartition("}")[2]) != "graphml":
        raise InputError(f"{source} holds {quote(tag)} XML, not GraphML: export it as GraphML")
    graphs = root.findall("{*}graph")
    if len(graphs) != 1:
        raise InputError(f"{source} holds {len(graphs)} graphs: save exactly one")
    graph = graphs[0]
    if graph.find(".//{*}hyperedge") is not None:
        raise InputError(f"{source} has hyperedges: replace each with links between two nodes")

    keys = root.findall("{*}key")
    names = {key.get("id"): key.get("attr.name", key.get("id")) for key in keys}
    defaults = {
        kind: {
            names[key.get("id")]: default.text
            for key in keys
            for default in key.findall("{*}default")
            if key.get("for", "all") in (kind, "all")
        }
        for kind in ("node", "edge")
    }
    namespace = graph.tag.removesuffix("graph")

    def attributes(element: ElementTree.Element, kind: str) -> dict[str | None, str | None]:
        stated = {item.get("key"): item.text for item in element if item.tag == namespace + "data"}
        return defaults[kind] | {names.get(key, key): text for key, text in stated.items()}

    def required(element: ElementTree.Element, kind: str, name: str) -> str:
        if (value := element.get(name)) is None:
            raise InputError(f"{source} has a <{kind}> with no {name}: add one")
        return value

    edges = list(graph.iter(namespace + "edge"))
    draft = Draft(source)
    draft.directed = graph.get("edgedefault") == "directed" or any(edge.get("directed") == "true" for edge in edges)
    linked = {edge.get(end) for edge in edges for end in ("source", "target")}
    for node in graph.iter(namespace + "node"):
        # A node that holds a graph and has no links is a box that an editor drew around a group.
        if node.get("id") in linked or node.find(namespace + "graph") is None:
            draft.add_node(required(node, "node", "id"), attributes(node, "node"))
    for edge in edges:
        draft.add_link(required(edge, "edge", "source"), required(edge, "edge", "target"), attributes(edge, "edge"))
    return draft.finish()
