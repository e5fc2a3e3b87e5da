import json

import networkx as nx
import pytest

from topologies import read_topology


def test_it_describes_and_draws_a_file(gossiplab, tmp_path):
    nx.write_edgelist(nx.disjoint_union(nx.path_graph(5), nx.star_graph(3)), tmp_path / "net.txt", data=False)
    done = gossiplab("network", "--topology", "net.txt", "--out", "drawn")
    assert [" ".join(line.split()) for line in done.stdout.splitlines()] == [
        "nodes 9",
        "links 7",
        "components 2 (of 5, 4 nodes)",
        "degree 1 to 3, mean 1.56",
        "diameter 4 (the most within a component)",
    ]
    assert "<svg" in (tmp_path / "drawn" / "network.svg").read_text()
    assert read_topology(tmp_path / "drawn" / "network.json") == read_topology(tmp_path / "net.txt")


def test_its_json_is_the_runs(gossiplab, tmp_path):
    (tmp_path / "s.toml").write_text('protocol = ["ems"]\nnodes = 9\nseed = 4\nengine = "simulator"')
    described, ran = (json.loads(gossiplab(name, "s.toml", "--json").stdout) for name in ("network", "run"))
    assert described == ran["network"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["network", "--out", "old.svg"], "--overwrite"),
        (["network", "--out", "new.gif"], "no known ending"),
        (["network", "net.gml"], "--topology net.gml"),
        (["report", "."], "a folder that --out wrote"),
    ],
)
def test_bad_input_gets_one_line(gossiplab, tmp_path, arguments, message):
    (tmp_path / "old.svg").write_text("mine")
    done = gossiplab(*arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
