import csv
import json
import shutil
import signal
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

from nodeagent import Protocol
from orchestrator import Result, Scenario, ScenarioError, run, saving
from orchestrator.engines import simulator
from orchestrator.lineup import load_scenario
from orchestrator.report import page
from orchestrator.running import Interrupted
from orchestrator.saving_folder import Folder

FORMAT_1 = Path(__file__).with_name("saved_format_1")
NAMES = ["=1+1", "-2", "@x", "a;=b", 'q"uote,', "'tick", "../up", "#7", "NA", "é\n<b>"]
WRITE_REPORT = page.write_report

SHOUT = """
from nodeagent import Protocol
from parts.word import WORD

class Shout(Protocol):
    def wake(self):
        self.send([WORD, self.data])
        self.stop()
"""


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    """Drawing takes far longer than saving, and has its own tests."""
    monkeypatch.setattr(page, "write_report", lambda *_: None)


def small(protocol="bas", **settings):
    return Scenario(protocol, engine="simulator", **({"nodes": 6} if "topology" not in settings else {}) | settings)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def rows(path):
    with path.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def replayed(folder):
    """From a folder that has been moved, so that no absolute path can help."""
    return run(load_scenario(folder.rename(folder.with_name("moved")) / "scenario.toml"))


@pytest.mark.parametrize("protocol", ["ems", "bas", "sps", "average"])
def test_a_saved_result_opens_whole_and_replays(tmp_path, protocol):
    link = {"nodes": [0, 1], "delay": [0, 2]}
    faults = {"loss": 0.1, "crash": "2@3", "link": [link], "track": 20}
    result = run(small(protocol, topology="ring", nodes=6, seed=5, out=tmp_path / "out", **faults))
    loaded = Result.load(tmp_path / "out")
    assert (loaded.to_dict(), loaded.history, loaded.graph) == (result.to_dict(), result.history, result.graph)
    assert repr(loaded) == repr(result)
    saved = json.loads((tmp_path / "out" / f"result-{protocol}.json").read_text())
    assert json.loads(result.to_json()).items() <= saved.items()
    before = contents(tmp_path / "out")
    assert replayed(tmp_path / "out").digest == result.digest
    assert contents(tmp_path / "moved") == before


@pytest.mark.parametrize("names", [NAMES, [" a", "a ", "", "7.0", "7"]], ids=["by id", "in turn"])
def test_graphs_and_arrays_replay_as_they_were_at_the_run(tmp_path, names):
    graph = nx.path_graph(names)
    graph.edges[names[0], names[1]]["loss"] = 0.3
    x, y = np.random.default_rng(1).normal(size=(2, 23))
    y[4] = np.nan
    result = run(small("sps", topology=graph, response=y, regressors=x, params={"m": np.int64(20), "step": None}))
    y[:] = 0
    result.save(tmp_path / "out")
    again = replayed(tmp_path / "out")
    assert (again.digest, again.graph) == (result.digest, result.graph)


def test_a_table_as_people_save_it_replays(tmp_path):
    (table := tmp_path / "t.csv").write_text("Mote;x;y;T (C)\na;0;0;1,5\nb;1;0;2,25\nc;2;0;NA\nd;3;0;4,5\n")
    model = {"data": table, "response": "t", "regressors": "x", "intercept": False}
    result = run(Scenario("sps", engine="simulator", positions=table, radius=1, out=tmp_path / "out", **model))
    table.unlink()
    assert replayed(tmp_path / "out").digest == result.digest


@pytest.mark.parametrize("protocol", ["shout.py:Shout", "shout:Shout"])
def test_a_users_code_travels_with_the_result(tmp_path, gossiplab, protocol):
    (code := tmp_path / "code" / "parts").mkdir(parents=True)
    (code / "word.py").write_text("WORD = 'hi'")
    (code.parent / "shout.py").write_text(SHOUT)
    (code.parent / "private.py").write_text("")
    first = gossiplab(
        "run", protocol.replace("shout.py", "code/shout.py"), "--nodes=3", "--json", "--out=out", PYTHONPATH="code"
    )
    shutil.rmtree(code.parent)
    again = gossiplab("run", "out/scenario.toml", "--json")
    assert json.loads(again.stdout)["digest"] == json.loads(first.stdout)["digest"]
    assert not list(tmp_path.rglob("private.py"))


def test_a_class_and_its_data_replay(tmp_path):
    class Local(Protocol):
        def wake(self):
            self.send(self.data)
            self.stop()

    result = run(small(Local, nodes=3, data=[None, b"\0", {1: 2.5}]))
    result.save(tmp_path / "out")
    assert replayed(tmp_path / "out").digest == result.digest


def test_opening_a_result_runs_none_of_its_code(tmp_path):
    (tmp_path / "p.py").write_text("from nodeagent import Protocol\nclass P(Protocol):\n def wake(self): self.stop()")
    result = run(small(f"{tmp_path}/p.py:P", out=tmp_path / "out"))
    (tmp_path / "out" / "protocols" / "p.py").write_text("raise SystemExit")
    assert Result.load(tmp_path / "out", "P").digest == result.digest


def test_the_tables_agree_with_the_result_and_hold_no_formula(tmp_path):
    result = run(small(topology=nx.cycle_graph(NAMES), out=tmp_path))
    nodes, history = rows(tmp_path / "nodes.csv"), rows(tmp_path / "history.csv")
    assert [row["name"].removeprefix("'") for row in nodes] == NAMES
    assert {(row["size"], row["truth"], row["degree"]) for row in nodes} == {("10", "10", "2")}
    assert not [cell for row in nodes + history for cell in row.values() if cell.startswith(tuple("=+-@"))]
    assert '"a;=b"' in (tmp_path / "nodes.csv").read_text()
    last = {
        row["name"].removeprefix("'"): (float(row["estimate"] or 0), int(row["payload_bytes_sent"])) for row in history
    }
    assert last == {node.name: (10, node.payload_bytes_sent) for node in result.nodes}


def test_an_earlier_result_is_replaced_only_when_asked_and_other_files_never(tmp_path):
    run(small("ems", out=tmp_path))
    (tmp_path / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(ScenarioError, match="--overwrite"):
        run(small(out=tmp_path))
    assert contents(tmp_path) == before
    run(small(out=tmp_path, overwrite=True))
    assert Result.load(tmp_path).protocol == "bas"
    assert not (tmp_path / "result-ems.json").exists()
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["nodes.csv", "scenario.toml", "manifest.json", "figures", "figures/network.svg"])
def test_a_users_file_in_the_way_stops_the_run_before_it_starts(tmp_path, monkeypatch, name):
    monkeypatch.setattr(simulator.Simulator, "run", lambda *_: pytest.fail("it started"))
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    with pytest.raises(ScenarioError, match=name):
        run(small(out=tmp_path, overwrite=True))
    assert contents(tmp_path) == {Path(name): b"{}"}


def test_unusable_folders_are_refused_and_none_is_left(tmp_path):
    (tmp_path / "file").touch()
    for out in "file", "file/below":
        with pytest.raises(ScenarioError, match="cannot save"):
            run(small(out=tmp_path / out))
    with Folder(tmp_path / "busy" / "deep"), pytest.raises(ScenarioError, match="another run"):
        run(small(out=tmp_path / "busy" / "deep"))
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_a_failed_write_leaves_the_earlier_result(tmp_path, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    run(small(out=tmp_path))
    before = contents(tmp_path)
    monkeypatch.setattr(saving, "write_csv", full)
    with pytest.raises(OSError, match="No space"):
        run(small(seed=2, out=tmp_path, overwrite=True))
    assert contents(tmp_path) == before


def test_a_manifest_cannot_delete_outside_its_folder(tmp_path):
    (victim := tmp_path / "thesis.txt").write_text("mine")
    run(small(out=tmp_path / "out"))
    manifest = json.loads((path := tmp_path / "out" / "manifest.json").read_text())
    path.write_text(json.dumps(manifest | {"files": [*manifest["files"], "../thesis.txt", str(victim)]}))
    run(small(out=tmp_path / "out", overwrite=True))
    assert victim.read_text() == "mine"


def test_an_interrupted_run_keeps_what_it_gathered_through_a_second_interrupt(tmp_path, monkeypatch):
    def watch(progress):
        if progress.tick >= 5:
            raise KeyboardInterrupt

    def impatient(*arguments, write=saving.write_csv):
        signal.raise_signal(signal.SIGINT)
        write(*arguments)

    monkeypatch.setattr(simulator, "WATCH_EVERY_S", 0)
    monkeypatch.setattr(saving, "write_csv", impatient)
    with pytest.raises(KeyboardInterrupt) as caught:
        run(small(min_ticks=1000, out=tmp_path), watch)
    assert isinstance(caught.value.__context__, Interrupted)
    loaded = Result.load(tmp_path)
    assert all(node.outcome == "interrupted" and node.transmissions >= 4 for node in loaded.nodes)


def test_format_1_opens_whole(tmp_path):
    """Never write this folder again: it stands for what users have saved."""
    for protocol in "bas", "sps":
        result = Result.load(FORMAT_1, protocol)
        saved = json.loads((FORMAT_1 / f"result-{protocol}.json").read_text())
        opened = json.loads(result.to_json())
        assert all(_holds(opened[key], saved[key]) for key in saved.keys() - {"scenario", "place"})
        assert (result.graph.names, result.scenario.crash) == (("a", "b", "c"), ("c@2",))
    assert result.region("a").level == 0.9
    assert run(load_scenario(FORMAT_1 / "scenario.toml", protocol="bas")).node("a").result["size"] == 2
    with Folder(shutil.copytree(FORMAT_1, tmp_path / "copy"), overwrite=True) as folder:
        assert result.digest in WRITE_REPORT(folder).read_text()


def _holds(new, old):
    """Later releases may add keys."""
    if isinstance(old, dict):
        return all(_holds(new[key], value) for key, value in old.items())
    return len(new) == len(old) and all(map(_holds, new, old)) if isinstance(old, list) else new == old


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("manifest.json", '{"format": 2}', "format 2.*upgrade"),
        ("result-bas.json", '{"format": 2}', "format 2.*upgrade"),
        ("result-bas.json", '{"format": 1, "prot', "result-bas.json is not as gossiplab saves it"),
        ("result-bas.json", '{"format": 1}', "result-bas.json is damaged"),
        ("network.json", '{"nodes": [{"id": 1}], "links": []}', "does not have the nodes"),
    ],
)
def test_a_newer_or_damaged_folder_is_refused(tmp_path, name, text, message):
    folder = shutil.copytree(FORMAT_1, tmp_path / "copy")
    (folder / name).write_text(text)
    with pytest.raises(ScenarioError, match=message):
        Result.load(folder, "bas")


def test_a_folder_of_several_needs_a_protocol():
    with pytest.raises(ScenarioError, match=r"several results.*'bas', 'sps'"):
        Result.load(FORMAT_1)
