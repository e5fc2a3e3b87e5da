"""Tells a network file's format from what it holds, since names such as .txt and .xml say little."""

import re
from codecs import BOM_UTF8
from pathlib import Path

from topologies.edge_list import parse_edge_list
from topologies.errors import InputError, nearest, quote
from topologies.files import FilePath, decode, read_bytes
from topologies.generated import KINDS
from topologies.gml import GRAPH_START, parse_gml
from topologies.network import Network
from topologies.node_link import parse_node_link

# These would pass for edge lists, and give a wrong network.
OTHER_FORMATS = {
    "Graphviz DOT": r"^(strict +)?(di)?graph\b.*\s*\{",
    "Pajek": r"^\*vertices\b",
    "Matrix Market": r"^%%MatrixMarket",
    "DIMACS": r"^p (edge|col|sp) \d+ \d+",
    "a bipartite list whose two sides share their numbers": r"^% bip\b",
}
# So would these, which nothing in their text gives away.
OTHER_SUFFIXES = {".tgf": "Trivial Graph Format", ".sif": "Cytoscape SIF"}


def read_topology(path: FilePath) -> Network:
    """Read GraphML, GML, node-link JSON or an edge list."""
    source, suffix = str(path), Path(path).suffix.lower()
    if source.isalpha() and not Path(path).exists():
        raise InputError(f"there is no file or topology {quote(source)}: {nearest(source, KINDS)}")
    data = read_bytes(path)
    start = data[:1000].removeprefix(BOM_UTF8).lstrip()
    if suffix in (".graphml", ".xml") or re.match(rb"<(\?xml|!|graphml|gexf|html)", start):
        from topologies.graphml import parse_graphml  # Runs on generated networks need no XML parser.

        return parse_graphml(data, source)
    text = decode(data, source)
    if suffix == ".json" or re.match(rb'\{\s*["}]|\[\s*[\[{]', start):
        return parse_node_link(text, source)
    head = text[:100_000]
    if suffix == ".gml" or GRAPH_START.search(head):
        return parse_gml(text, source)
    others = (name for name, pattern in OTHER_FORMATS.items() if re.search(pattern, head, re.IGNORECASE | re.MULTILINE))
    if name := next(others, OTHER_SUFFIXES.get(suffix)):
        raise InputError(f"{source} is {name}: convert it to GraphML, GML, node-link JSON or a plain edge list")
    return parse_edge_list(text, source)
