import json
from collections import Counter

import msgpack
import networkx as nx
import pytest

from orchestrator import Scenario, ScenarioError, run

FAULTS = {"loss": 0.2, "duplicate": 0.1, "corrupt": 0.1, "delay": "0..2", "crash": "c@4", "pause": "a@2..5"}
GRAPH = nx.cycle_graph("abcde")


@pytest.mark.parametrize(("protocol", "preset"), [("ems", None), ("sps", None), ("bas", "paper")])
def test_both_engines_log_every_payload_alike(tmp_path, protocol, preset):
    scenario = Scenario(protocol, preset=preset, topology=GRAPH, max_ticks=60, **FAULTS)
    for engine in "processes", "simulator":
        result = run(scenario.replace(engine=engine, trace=tmp_path / engine))
    assert (tmp_path / "processes").read_bytes() == (tmp_path / "simulator").read_bytes()
    assert result.digest == run(scenario.replace(engine="simulator")).digest

    lines, totals = list(map(json.loads, (tmp_path / "simulator").read_text().splitlines())), result.totals
    fates = Counter(totals.dropped) + Counter(delivered=totals.deliveries, in_flight=totals.in_flight)
    assert Counter(line["fate"] for line in lines) == fates
    assert [line["time"] for line in lines] == sorted(line["time"] for line in lines)
    assert all(GRAPH.has_edge(line["from"], line["to"]) for line in lines)
    for node in result.nodes:
        own = [line for line in lines if line["to"] == node.name and line["fate"] == "delivered"]
        assert sum(len(bytes.fromhex(line["bytes"])) for line in own) == node.payload_bytes_received
        assert all(line["fields"] is not None for line in own)


def test_fields_are_those_in_the_bytes(tmp_path):
    run(Scenario("ems", nodes=3, engine="simulator", params={"trials": 4}, trace=tmp_path / "t"))
    line = json.loads((tmp_path / "t").read_text().partition("\n")[0])
    _, epoch, serial, tag, *_, body = msgpack.unpackb(bytes.fromhex(line["bytes"]))
    pairs = [[trial, code] for trial, code in enumerate(body)]
    expected = {"type": "Gossip", "epoch": epoch, "serial": serial, "tag": tag.hex(), "body": pairs}
    assert expected.items() <= line["fields"].items()


@pytest.mark.parametrize(
    ("name", "message"),
    [("old", "--overwrite"), (".", "is a folder"), ("no/t", "no folder"), ("out/nodes.csv", "--out writes")],
)
def test_a_bad_place_is_refused(tmp_path, name, message):
    (tmp_path / "old").write_text("mine")
    with pytest.raises(ScenarioError, match=message):
        run(Scenario(nodes=3, engine="simulator", out=tmp_path / "out", trace=tmp_path / name))
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("old", "mine")]
