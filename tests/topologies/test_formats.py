import json
from random import Random

import networkx as nx
import pytest

from topologies import InputError, Network, draft, errors, read_topology

GRAPHML = """<?xml version="1.0" encoding="utf-8"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
  <key id="d0" for="node" attr.name="Latitude" attr.type="double"/>
  <key id="d1" for="node" attr.name="Longitude" attr.type="double"/>
  <key id="d2" for="edge" attr.name="loss" attr.type="double"><default>0.5</default></key>
  <graph edgedefault="undirected">
    <node id="7"><data key="d0">50</data><data key="d1">8</data></node>
    <edge source="7" target="3"><data key="d2">1e-3</data></edge>
    <node id="3"><data key="d0">unknown</data></node><node id="5"/><node id="9"/>
    <edge source="5" target="3"/><edge source="3" target="5"/><edge source="5" target="5"/>
  </graph>
</graphml>"""
GML = """Creator "graph [ 1e5"
# a lone " in a comment
graph
[
  multigraph 0
  node [ id 7 label "Köln" graphics [ x 8 y 50 ] ]
  node [ id 3 label "Köln" note "two
lines" ] node [ id 5 ] node [ id 9 ]
  edge [ source 7 target 3 loss 1e-3 ]
  edge [ source 5 target 3 key 0 loss 0.5 ] edge [ source 3 target 5 key 0 ] edge [ source 5 target 5 ]
]"""
NETJSON = """{"type": "NetworkGraph",
"nodes": [{"id": "7", "properties": {"location": {"lat": 50, "lng": 8}}}, {"id": 3}, {"id": "5"}, "9"],
"links": [{"source": 7, "target": "3", "cost": 1, "properties": {"pdr": 0.999}},
  {"source": "5", "target": "3", "loss": 0.5}, {"source": "3", "target": "5"}, ["5", "5"]]}"""
D3 = """{"nodes": [{"name": "7", "x": 8, "y": 50}, {"name": "3"}, {"name": "5"}, {"name": "9"}],
"links": [{"source": 0, "target": 1, "loss": 0.001}, {"source": 2, "target": 1, "loss": 0.5},
  {"source": 1, "target": 2}, {"source": 2, "target": 2}]}"""
FILES = {
    "GraphML": GRAPHML,
    "GraphML with no namespace": GRAPHML.replace(' xmlns="http://graphml.graphdrawing.org/xmlns"', ""),
    "GML": GML,
    "NetJSON": NETJSON,
    "NetJSON collection": f'{{"type": "NetworkCollection", "collection": [{NETJSON}]}}',
    "D3": D3,
}


@pytest.mark.parametrize("form", FILES)
@pytest.mark.parametrize(("start", "line_end"), [("", "\n"), ("\ufeff", "\r\n"), ("\r", "\r")])
def test_formats_are_told_by_content(form, start, line_end, save):
    network = read_topology(save(start + FILES[form].replace("\n", line_end)))
    loss = {(0, 1): 0.001, (1, 0): 0.001, (1, 2): 0.5, (2, 1): 0.5}
    assert network == Network(("7", "3", "5", "9"), ((0, 1), (1, 2)), ((8, 50), None, None, None), loss)
    (notice,) = network.notices
    assert notice.endswith("merged 1 parallel link, dropped 1 self-loop")


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiDiGraph])
@pytest.mark.parametrize(
    "write", [nx.write_graphml, nx.write_gml, lambda graph, path: path.write_text(json.dumps(nx.node_link_data(graph)))]
)
def test_what_networkx_writes(kind, write, tmp_path):
    graph = kind(nx.gnm_random_graph(20, 30, seed=1, directed=True))
    write(graph, tmp_path / "graph")
    network = read_topology(tmp_path / "graph")
    assert network.names == tuple(map(str, range(20)))
    assert set(network.links) == {(min(link), max(link)) for link in graph.edges()}
    assert ["is directed" in notice for notice in network.notices] == [True] * graph.is_directed()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GRAPHML[:-20], "not well-formed XML.*line"),
        (GRAPHML.replace('target="3"/>', 'target="4"/>'), "no node '4'"),
        (GRAPHML.replace('id="9"', 'id="5"'), "two nodes named '5'"),
        (GRAPHML.replace("</graphml>", "<graph/></graphml>"), "holds 2 graphs"),
        (GRAPHML.replace("</graph>", "<hyperedge/></graph>"), "hyperedges"),
        ("<gexf/>", "not GraphML"),
        (GML[:-20], "not valid GML"),
        (GML.replace("id 9", "id 5"), "duplicated"),
        (NETJSON[:-20], "not valid JSON.*line"),
        (NETJSON.replace('"links"', '"nodes"'), "'nodes' twice"),
        (NETJSON.replace('"source": 7,', ""), "link number 1 lacks"),
        ('{"nodes": [], "adjacency": []}', "not node-link JSON"),
        ('{"nodes": [], "links": []}', "no nodes"),
    ],
    ids=lambda value: value[-30:],
)
def test_bad_files(content, message, save):
    with pytest.raises(InputError, match=message):
        read_topology(save(content))


@pytest.mark.parametrize(
    "content", [GRAPHML, GML, NETJSON, D3, "Title\nsrc;dst;pdr\na;b;0,5\nb;c;1\n", "1 2 3\n2 3 4\n"]
)
def test_damage_gives_a_network_or_one_line(content, save):
    random = Random(1)
    for _ in range(300):
        at = random.randrange(len(content))
        damaged = content[:at] + random.choice(["", *'"\n[]{},;#1 ']) + content[at + random.randrange(12) :]
        try:
            assert read_topology(save(damaged)).names
        except InputError as error:
            assert "\n" not in str(error)


def test_paths_that_cannot_be_read(tmp_path):
    with (tmp_path / "huge.txt").open("wb") as stream:
        stream.truncate(errors.MAX_FILE_BYTES + 1)
    for path, message in (
        (tmp_path / "huge.txt", "limit of 200 MB"),
        (tmp_path / "absent.gml", "No such file"),
        (tmp_path, "directory"),
        ("barbel", "did you mean 'barbell'"),
    ):
        with pytest.raises(InputError, match=message):
            read_topology(path)


@pytest.mark.parametrize(
    "content", [GRAPHML, GML, NETJSON, "1 2\n2 3\n3 4\n4 1\n"], ids=["GraphML", "GML", "JSON", "list"]
)
@pytest.mark.parametrize("limit", ["NODES", "LINKS"])
def test_limits_hold_in_every_format(content, limit, save, monkeypatch):
    for module in errors, draft:
        monkeypatch.setattr(module, f"MAX_{limit}", 3)
    with pytest.raises(InputError, match=f"limit of 3 {limit.lower()}"):
        read_topology(save(content))


def test_gml_labels_that_are_other_numbers_than_the_ids_get_a_notice(tmp_path):
    nx.write_gml(nx.path_graph([1, 2, 3]), tmp_path / "graph.gml")
    assert "'0' is the one labelled '1'" in read_topology(tmp_path / "graph.gml").notices[0]
