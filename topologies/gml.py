"""GML, through networkx."""

import re

from topologies.draft import Draft
from topologies.errors import InputError, check_size, quote
from topologies.network import Network

GRAPH_START = re.compile(r"^[ \t]*graph\s*\[", re.MULTILINE)

# Strings and comments come first, so that nothing inside them is taken for the rest.
NEEDS_CARE = re.compile(r'"[^"]*"|#.*|\bgraph\s*\[|\bmultigraph\s+\d+|\bkey(?=\s+["\d])|(?<=\s)[-+]?\d+(?=[eE][-+]?\d)')


def parse_gml(text: str, source: str) -> Network:
    import networkx as nx

    check_size(source, nodes=len(re.findall(r"\bnode\s*\[", text)), links=len(re.findall(r"\bedge\s*\[", text)))
    try:
        graph = nx.parse_gml(NEEDS_CARE.sub(_for_networkx, text).split("\n"), label="id")
    except (nx.NetworkXError, AttributeError, TypeError, ValueError, IndexError, RecursionError) as error:
        cause = ascii(str(error)[:120])[1:-1]
        raise InputError(f"{source} is not valid GML ({cause}): correct it, or export it again") from None
    draft = Draft(source)
    # networkx.write_gml numbers the nodes afresh, so a fault or a row meant for one would go to another.
    labels = {str(node): str(label) for node, label in graph.nodes(data="label")}
    if all(map(str.isdecimal, labels.values())) and (moved := [node for node in labels if labels[node] != node]):
        draft.notices.append(
            f"{source}: nodes go by their id, so {quote(moved[0])} is the one labelled {quote(labels[moved[0]])}"
        )
    return draft.add_graph(graph).finish()


def _for_networkx(match: re.Match[str]) -> str:
    """Reword what real files hold and networkx refuses or misreads."""
    text = match[0]
    if text.startswith('"'):
        return text.replace("\n", " ") + "\n" * text.count("\n")
    if text.startswith(("#", "multigraph")):
        return ""
    if text.startswith("graph"):
        return text + " multigraph 1 "  # Few files declare their parallel links.
    if text == "key":
        return "edge_key"  # Parallel links may share one.
    return text + ".0"  # It would read 1e-3 as 1, followed by an attribute e.
