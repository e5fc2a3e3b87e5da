import csv
import json
import statistics
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import networkx as nx
import numpy as np
import pytest
from scipy import stats

from orchestrator import Scenario, ScenarioError, load_sweep, run, sweep
from orchestrator.engines.base import EngineError
from orchestrator.engines.capacity import Machine
from orchestrator.studies import sweep as sweeping
from orchestrator.studies.sweep_intervals import mean_interval, wilson
from orchestrator.studies.sweep_settings import parse_vary

OWN = """
from nodeagent import Protocol

SCALE = 2

class Draw(Protocol):
    class Params(Protocol.Params):
        shift: int = 0
        note: str = ""

    def wake(self):
        self.stop()

    def result(self):
        return {"drawn": SCALE * self.params.shift + self.random.uniform()}
"""


@pytest.fixture(autouse=True)
def made(tmp_path, monkeypatch):
    """The seed of each run that was made. A thread stands in for the workers, which the command's tests start."""
    seeds = []

    class Thread(ThreadPoolExecutor):
        def submit(self, work, function, orders):
            return super().submit(work, lambda order: seeds.append(order[1]) or function(order), orders)

    @contextmanager
    def pool(_):
        with Thread(1) as executor:
            yield executor, 1

    monkeypatch.setattr(sweeping, "local_pool", pool)
    monkeypatch.setattr("orchestrator.report.page.write_report", lambda _: None)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return seeds


def rows(path):
    with path.open(newline="") as stream:
        return list(csv.DictReader(stream))


def defined(source):
    """A class as a notebook's cell makes it, with no file behind it."""
    exec(source, space := {"__name__": "notebook"})
    return space["Draw"]


@pytest.mark.parametrize(("hits", "count"), [(0, 10), (1, 1), (7, 10), (973, 1000), (200, 200)])
def test_wilson_interval_is_scipys(hits, count):
    expected = stats.binomtest(hits, count).proportion_ci(method="wilson")
    assert wilson(hits, count) == pytest.approx((hits / count, *expected))


def test_mean_interval_is_scipys():
    values = [3, 1, 4, 1, 5, 9]
    assert mean_interval(values)[1:] == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    assert mean_interval([3]) == (3, None, None)


def test_each_run_is_the_run_of_its_setting_and_seed():
    swept = sweep(Scenario("ems", seed=5), 3, {"nodes": np.array([4, 7]), "trials": [2, 20]}, loss=0.1)
    assert [tuple(point.values.values()) for point in swept.points] == [(4, 2), (4, 20), (7, 2), (7, 20)]
    for values, runs, measures in swept.points:
        alone = Scenario(
            "ems", engine="simulator", loss=0.1, nodes=values["nodes"], params={"trials": values["trials"]}
        )
        results = [run(alone.replace(seed=seed)) for seed in (5, 6, 7)]
        assert [each.digest for each in runs] == [result.digest for result in results]
        sends = [statistics.median_low(node.transmissions for node in result.nodes) for result in results]
        assert measures["transmissions"].mean == pytest.approx(statistics.mean(sends))
        errors = [abs(result.nodes[0].result["size"] / values["nodes"] - 1) for result in results]
        assert measures["relative_error"].mean == pytest.approx(statistics.mean(errors))
    assert swept.to_dataframe().groupby(["nodes", "trials"]).size().tolist() == [3] * 4
    assert swept.to_dataframe(summary=True)["runs"].tolist() == [3] * 4
    sends_panel = next(panel for panel in swept.panels() if panel.name == "transmissions")
    assert len(swept.plot().axes) == len(swept.panels())
    assert sends_panel.curves["trials=20"][1] == (7, *swept.points[3].measures["transmissions"])


def test_the_run_is_the_sample_and_not_the_node():
    swept = sweep("bas", 4, nodes=10)
    four_of_four = stats.binomtest(4, 4).proportion_ci(method="wilson")
    assert swept.points[0].measures["nodes_right"] == pytest.approx((1, *four_of_four))
    assert "100% (51.0–100)" in repr(swept)


def test_runs_with_no_answer_count_against_the_share_that_is_right():
    swept = sweep("bas", 2, {"max_size": [4, 128]}, nodes=8)
    assert [point.measures["right"].mean for point in swept.points] == [0, 1]
    assert [point.measures["wrong"].mean for point in swept.points] == [0, 0]
    assert not swept.ok
    assert "raise -p max_size" in repr(swept)


def test_graphs_and_classes_can_be_varied():
    graphs = {"ring": nx.cycle_graph(5), "star": nx.star_graph(6)}
    table = sweep("bas", 1, {"topology": graphs, "protocol": ["bas", defined(OWN)]}).to_dataframe()
    assert table[["topology", "protocol", "network_nodes"]].values.tolist() == [
        ["ring", "bas", 5],
        ["ring", "Draw", 5],
        ["star", "bas", 7],
        ["star", "Draw", 7],
    ]


def test_fixed_parameters_go_to_the_protocols_that_take_them():
    swept = sweep("ems", 1, {"protocol": ["ems", "average"]}, nodes=3, params={"rounds": 4})
    alone = run(Scenario("average", nodes=3, params={"rounds": 4}, engine="simulator"))
    assert swept.points[1].runs[0].digest == alone.digest


def test_default_stands_for_a_key_left_out():
    swept = sweep("bas", 1, parse_vary(['partition=default, "0,1@2.."']), nodes=5, topology="path")
    assert [point.measures["size"].mean for point in swept.points] == [5, pytest.approx((2 * 2 + 3 * 3) / 5)]


@pytest.mark.parametrize(
    ("vary", "options", "message"),
    [
        ({"loss": [0, 2]}, {}, "with loss=2: --loss cannot be 2"),
        ({"los": [0]}, {}, "write 'loss'"),
        ({"preset": ["none", "paper"]}, {}, "write default"),
        ({"burst": ["0.1", "0.2"]}, {}, "in double quotes"),
        ({"trails": [5]}, {}, "did you mean 'trials'"),
        ({"protocol": ["bas", "average"], "trials": [5]}, {}, "with protocol=average, trials=5: unknown parameter"),
        ({"loss": ["0.1", "0.10"]}, {}, "listed twice"),
        ({"loss": []}, {}, "no values"),
        ({"loss": "0,0.1"}, {}, "give a list"),
        ({"seed": [1, 2]}, {}, "--seeds varies the seed"),
        ({"out": ["a"]}, {}, "cannot be varied"),
        ({"loss": [0]}, {"loss": 0.5}, "--loss is also varied"),
        ({"trials": [5]}, {"params": {"trials": 3}}, "-p trials is also varied"),
        ({"nodes": range(1, 200), "trials": range(1, 200)}, {}, "at most 10,000 settings"),
        ({}, {"remote_python": "python3"}, "no effect without --hosts"),
        ({"topology": ["ring", "path"]}, {"network_seed": 2}, "--network-seed has no effect with --topology ring"),
        ({"downtime": [10, 20]}, {}, "--downtime has no effect"),
        ({"preset": [None, "paper"]}, {"params": {"trails": 5}}, "did you mean 'trials'"),
        ({"protocol": ["bas", "bsa"]}, {"params": {"trials": 5}}, "unknown protocol 'bsa'"),
        ({"loss": [0, 0.1]}, {"params": {"T": 5}}, "add --preset paper"),
        ({"preset": [None, "paper"]}, {"params": {"T": "soon"}}, "with preset=paper: -p T"),
        ({"clock": ["virtual"]}, {"tick_ms": 5}, "--tick-ms has no effect"),
        ({}, {"trace": "t.jsonl"}, "--trace logs one run"),
        ({}, {"nodes": 8, "radius": 0.6, "cut": "0,2@2.."}, r"with seed=\d+: "),
    ],
)
def test_bad_input_is_refused_before_any_run(tmp_path, made, vary, options, message):
    with pytest.raises(ScenarioError, match=message):
        sweep("bas", 20, vary, out="saved", **options)
    assert not made
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("text", ["loss", "loss=", "=1", "loss=0,,1", 'crash="1@2'])
def test_unreadable_vary_is_refused(text):
    with pytest.raises(ScenarioError, match="KEY=A,B"):
        parse_vary([text])


def test_a_torn_line_and_more_seeds_are_all_that_is_run_again(tmp_path, made):
    sweep("ems", 3, nodes=4, out="saved")
    journal = tmp_path / "saved/runs.jsonl"
    # The journal is in the order that runs finished in, which is not fixed.
    torn = json.loads(journal.read_text().splitlines()[-1])["seed"]
    journal.write_bytes(journal.read_bytes()[:-40])
    assert load_sweep("saved").finished == 2
    made.clear()
    resumed = sweep("ems", 5, nodes="4", out="saved")
    assert sorted(made) == [torn, 4, 5]
    assert sorted(json.loads(line)["seed"] for line in journal.read_text().splitlines()) == [1, 2, 3, 4, 5]
    assert resumed.summary_rows() == sweep("ems", 5, nodes=4).summary_rows() == load_sweep("saved").summary_rows()
    assert sweep("ems", 2, nodes=4, out="saved").finished == 2
    assert [row["seed"] for row in rows(tmp_path / "saved/runs.csv")] == list("12345")


@pytest.mark.parametrize("change", [{"loss": 0.1}, {"seed": 2}, {"vary": {"trials": [5]}}, {"send_uj": 9}])
def test_a_different_sweep_is_refused_unless_told_to_overwrite(tmp_path, change):
    sweep("ems", 2, nodes=4, out="saved")
    before = {path: path.read_bytes() for path in (tmp_path / "saved").iterdir()}
    with pytest.raises(ScenarioError, match="holds a different sweep"):
        sweep("ems", 1, nodes=4, out="saved", **change)
    assert {path: path.read_bytes() for path in (tmp_path / "saved").iterdir()} == before
    sweep("ems", 1, nodes=4, out="saved", overwrite=True, **change)
    assert len(rows(tmp_path / "saved/runs.csv")) == 1


@pytest.mark.parametrize(("name", "edited"), [("net.txt", "a b\nb c\nc a\n"), ("data.csv", "y\n1\n2\n4\n")])
def test_an_edited_input_is_a_different_sweep(tmp_path, name, edited):
    (tmp_path / "net.txt").write_text("a b\nb c\n")
    (tmp_path / "data.csv").write_text("y\n1\n2\n3\n")
    options = {"topology": "net.txt", "data": "data.csv", "response": "y", "out": "saved"}
    assert sweep("sps", 1, **options).ok
    (tmp_path / name).write_text(edited)
    with pytest.raises(ScenarioError, match="input files or the code have changed"):
        sweep("sps", 2, **options)


@pytest.mark.parametrize(
    ("old", "new"), [("SCALE = 2", "SCALE = 3"), ("shift + self", "shift - self"), ("int = 0", "int = 1")]
)
def test_a_protocol_counts_by_what_its_code_does(made, old, new):
    sweep(defined(OWN), 1, nodes=2, out="saved")
    sweep(defined("# A comment.\n" + OWN), 2, nodes=2, out="saved")
    assert made == [1, 2]
    with pytest.raises(ScenarioError, match="code have changed"):
        sweep(defined(OWN.replace(old, new)), 2, nodes=2, out="saved")


def test_someone_elses_file_is_never_replaced(tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(ScenarioError, match="not from an earlier result"):
        sweep("ems", 1, nodes=2, out=".", overwrite=True)
    assert (tmp_path / "summary.csv").read_text() == "mine"


def test_text_stays_text_and_own_answers_are_summarized(tmp_path):
    swept = sweep(defined(OWN), 3, {"note": ["=1+1", "[red]\x1b"], "shift": [-5]}, nodes=3, out="saved")
    for name in "runs.csv", "summary.csv":
        first = rows(tmp_path / "saved" / name)[0]
        assert (first["note"], first["shift"]) == ("'=1+1", "-5")
        assert -10 < float(first["result.drawn"]) < -9
    assert r"[red]\x1b" in repr(swept)


def test_a_cache_that_cannot_be_written_does_not_stop_a_sweep(tmp_path):
    (tmp_path / "cache").touch()
    assert sweep("ems", 1, nodes=2).ok


@pytest.mark.parametrize(
    ("key", "values", "options"),
    [
        ("topology", ["ring", "geometric"], {"network_seed": 3, "radius": 0.7}),
        ("churn", [None, "0.05@0..9"], {"downtime": 2}),
        ("protocol", [defined(OWN), "ems"], {"preset": "paper"}),
    ],
)
def test_an_option_goes_to_the_settings_that_use_it(key, values, options):
    swept = sweep("ems", 2, {key: values}, nodes=6, **options)
    base = Scenario("ems", nodes=6, seed=2, engine="simulator")
    alone = base.replace(**{key: values[0]}), base.replace(**{key: values[1]}, **options)
    assert [point.runs[1].digest for point in swept.points] == [run(each).digest for each in alone]
    assert repr(swept).count("applies only to the settings") == len(options)


@pytest.mark.parametrize(
    ("protocol", "preset", "key", "values", "params"),
    [
        ("bas", None, "preset", [None, "paper"], {"T": 5}),
        ("bas", None, "preset", ["paper", None], {"over_relax": False}),
        ("sps", None, "strategy", ["flooding", "consensus"], {"tolerance": 0.01}),
        ("ems", "paper", "distribution", ["bernoulli", "uniform"], {"bits": 9}),
        ("ems", None, "protocol", ["ems", defined(OWN)], {"shift": 3}),
    ],
)
def test_a_parameter_goes_to_the_settings_that_use_it(protocol, preset, key, values, params):
    base = Scenario(protocol, nodes=4, engine="simulator", preset=preset)

    def alone(value, params):
        if hasattr(base, key):
            return run(base.replace(**{key: value}, params=params)).digest
        return run(base.replace(params=params | {key: value})).digest

    swept = sweep(base, 1, {key: values}, params=params)
    assert [point.runs[0].digest for point in swept.points] == [alone(values[0], {}), alone(values[1], params)]
    assert f"-p {next(iter(params))} applies only to the settings" in repr(swept)


def test_a_tick_length_goes_to_the_real_clock():
    swept = sweep("average", 1, {"clock": ["real", "virtual"]}, nodes=1, tick_ms=300, params={"rounds": 3})
    real, virtual = (point.runs[0] for point in swept.points)
    assert real.timing["run_s"] >= 2 * 0.3
    assert virtual.digest == run(Scenario("average", nodes=1, params={"rounds": 3}, engine="simulator")).digest


def test_the_default_engine_of_a_sweep_is_the_simulator():
    lines = []
    sweeping.carry_out({"protocol": "ems", "nodes": 2}, 1, {"engine": ["default"]}, lines.append)
    assert json.loads(lines[0])["engine"] == "simulator"


def test_the_title_spells_out_an_agent():
    assert "agent=0=true --quiet" in sweep("bas", 1, nodes=1, agent={0: "true --quiet"}).title


def test_no_more_runs_go_at_once_than_memory_holds(monkeypatch):
    asked, pool = [], sweeping.local_pool
    monkeypatch.setattr(sweeping, "local_pool", lambda most: asked.append(most) or pool(most))
    monkeypatch.setattr(sweeping, "this_machine", lambda: Machine(100_000_000, *[10**6] * 3))
    assert sweep("ems", 5, nodes=3, out="saved").ok
    assert asked == [2]
    with pytest.raises(ScenarioError, match=r"3,000 nodes needs .* memory, and this machine has 100 free"):
        sweep("ems", 1, {"nodes": [3, 3000]}, topology="star", out="saved", overwrite=True)
    assert load_sweep("saved").finished == 5


def test_a_sweep_that_fails_hands_over_its_finished_runs_and_resumes(monkeypatch, made):
    def first_two(orders, *rest):
        yield from lines(orders[1:3], *rest)
        raise EngineError("a worker process died")

    lines, sent, notices = sweeping._lines, [], []
    with monkeypatch.context() as patch, pytest.raises(EngineError):
        patch.setattr(sweeping, "_lines", first_two)
        sweeping.carry_out({"protocol": "ems", "nodes": 2}, 4, {}, sent.append, notices.append)
    assert [json.loads(line)["seed"] for line in sent] == [2, 3]
    assert notices[0].startswith("stopped after 2 of 4 runs, kept in ")
    assert sweep("ems", 4, nodes=2).ok
    assert sorted(made) == [1, 2, 3, 4]


def test_a_table_of_positions_may_name_its_id_column(tmp_path):
    (tmp_path / "field.csv").write_text("x,y,name\n0,0,a\n1,0,b\n")
    options = {"positions": "field.csv", "radius": 2, "id": "name", "crash": "b@1", "engine": "simulator"}
    assert sweep("bas", 1, **options).points[0].runs[0].digest == run(Scenario("bas", **options)).digest


def test_a_mistake_shows_its_traceback_once_for_all_settings():
    broken = defined(OWN.replace("self.stop()", "1 / 0"))
    text = repr(sweep(broken, 2, {"nodes": [2, 3, 4]}))
    assert text.count("2 of 2 runs did not end as planned") == 3
    assert text.count("Traceback") == text.count("ZeroDivisionError") == 1


@pytest.mark.parametrize("scale", ["1e30", "1.7e308"])
def test_answers_that_diverge_are_summarized(scale):
    swept = sweep(defined(OWN.replace("self.random.uniform()", f"{scale} * self.random.uniform()")), 2, nodes=9)
    halves = [each.measures["result.drawn"] / 2 for each in swept.points[0].runs]
    assert swept.points[0].measures["result.drawn"].mean == pytest.approx(sum(halves))
    assert max(map(len, swept.table()[1][0])) < 25
    swept.plot().draw_without_rendering()
