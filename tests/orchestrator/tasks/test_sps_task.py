"""SPS on users' tables: matching, scaling, messages, and what the result says."""

import json
from fractions import Fraction

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from orchestrator import Scenario, run
from orchestrator.tasks.sps_data import generate

NAMED = nx.path_graph(["a", "b", "c", "d"])
TABLE = "mote,x,t\na,0,1.1\nc,1,2.9\na,2,5.2\nb,3,NA\nc,4,9.3\nc,5,10.8\n"


def sps(**options):
    return run(Scenario("sps", engine="simulator", **options))


@pytest.fixture
def table(tmp_path):
    def write(text=TABLE):
        (tmp_path / "table.csv").write_text(text)
        return {"topology": NAMED, "data": tmp_path / "table.csv", "response": "t", "regressors": "x"}

    return write


@pytest.fixture(scope="module")
def survey():
    """Coordinates in metres far from their origin, and a column that nearly repeats one of them."""
    rng = np.random.default_rng(1)
    east, north = np.round(rng.uniform(0, 900, (2, 60)) + np.array([[181_000], [333_000]]), 1)
    height = np.round(0.01 * east + rng.normal(size=60) / 50, 4)
    zinc = np.round(7e4 + 0.3 * east - 0.2 * north + 40 * height + 30 * rng.laplace(size=60), 2)
    data = {"east": east, "north": north, "height": height, "zinc": zinc}
    return {"nodes": 12, "data": data, "response": "zinc", "regressors": "east,north,height"}


def exact_least_squares(columns):
    """The normal equations, solved in rational arithmetic. The last column is the response."""
    vectors = np.array([[Fraction(value) for value in column] for column in columns])
    system = vectors[:-1] @ vectors.T
    for pivot in range(len(system)):
        row = system[pivot] / system[pivot, pivot]
        system -= np.outer(system[:, pivot], row)
        system[pivot] = row
    return system[:, -1].astype(float)


@pytest.mark.parametrize("strategy", ["flooding", "consensus"])
def test_badly_scaled_regressors_keep_six_digits_and_their_box(survey, strategy):
    fine, default = (sps(**survey, params={"strategy": strategy} | bits) for bits in ({"bits": 64}, {}))
    expected, box = exact_least_squares([np.ones(60), *survey["data"].values()]), fine.region().box
    for node in range(12):
        assert fine.region(node).estimate == pytest.approx(expected, rel=1e-6)
        assert (np.abs(default.region(node).box - box).T / np.ptp(box, axis=1)).max() < 0.01
    assert default.groups[0].agreeing == 12
    assert default.totals.payload_bytes < fine.totals.payload_bytes


def test_a_table_floods_without_loss_unless_rounding_is_asked_for(survey):
    exact, default, coarse = (sps(**survey, params=params) for params in ({"bits": 64}, {}, {"bits": 8}))
    assert default.region().box.tolist() == exact.region().box.tolist() != coarse.region().box.tolist()
    assert coarse.totals.payload_bytes < default.totals.payload_bytes


@pytest.mark.parametrize("strategy", ["flooding", "consensus"])
def test_collinear_columns_are_reported(survey, strategy):
    data = survey["data"] | {"twice": survey["data"]["east"] * 2}
    result = sps(**survey | {"data": data, "regressors": "east,twice"}, params={"strategy": strategy})
    assert "at 12 of 12 nodes the region is unbounded and degenerate" in repr(result)
    assert "collinear regressors (rank 2 of 3)" in repr(result)
    assert json.loads(result.to_json())["nodes"][0]["result"]["box"][1:] == [[None, None]] * 2


def test_rows_go_to_their_nodes_and_the_others_relay(table):
    result = sps(**table())
    expected = np.polyfit([0, 1, 2, 4, 5], [1.1, 2.9, 5.2, 9.3, 10.8], 1)[::-1]
    assert [node.result["estimate"] for node in result.nodes] == [pytest.approx(expected)] * 4
    assert (result.extras["relays"], result.extras["coverage"]) == (2, None)
    assert "2 of 4 nodes have no complete row, and only relay" in result.notices
    alone = sps(**table(), params={"rounds": 0})
    assert [alone.region(name).records for name in "abcd"] == [2, 0, 3, 0]


def test_with_no_id_column_rows_go_to_the_nodes_in_turn(table):
    result = sps(**table("x,t\n1,2\n1,4\n1,6\n1,8\n1,10\n"), intercept=False, params={"rounds": 0})
    assert [node.result["estimate"] for node in result.nodes] == [pytest.approx([mean]) for mean in (6, 4, 6, 8)]
    assert "5 rows go to the 4 nodes in turn" in repr(result)


def test_each_component_answers_for_its_own_rows(table):
    result = sps(**table() | {"topology": nx.Graph([("a", "b"), ("c", "d")]), "regressors": None})
    assert [node.result["estimate"][0] for node in result.nodes] == pytest.approx([3.15, 3.15, 23 / 3, 23 / 3])


def test_arrays_and_frames_give_one_digest(survey):
    frame = pd.DataFrame(survey["data"])
    forms = [
        {"data": frame},
        {"data": frame.to_records(index=False)},
        {"data": frame.to_numpy(), "response": 3, "regressors": [0, 1, 2]},
        {"data": None, "response": frame["zinc"].to_numpy(), "regressors": frame.to_numpy()[:, :3]},
    ]
    assert {sps(**survey | form).digest for form in forms} == {sps(**survey).digest}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (TABLE, {"response": "temp"}, "no column 'temp'"),
        (TABLE.replace("5.2", "warm"), {}, "line 4, column 't': 'warm' is not a number"),
        (TABLE.replace("b,3", "e,3"), {}, "line 5, column 'mote': no node is named 'e'"),
        (TABLE.replace("5.2", "1e40"), {}, "line 4, column 't'.*change the column's unit"),
        ("mote,x,t\na,1,NA\n", {}, "no row"),
        (TABLE, {"regressors": "x,t"}, "is the response"),
        (TABLE, {"regressors": None, "intercept": False}, "no parameter"),
        (TABLE, {"response": None}, "add --response"),
        (TABLE, {"data": None}, "add --data"),
        (TABLE, {"data": None, "response": None}, "add --data"),
        (TABLE, {"params": {"noise": "cauchy"}}, "is for generated data"),
        (TABLE, {"params": {"strategy": "mixed"}, "track": 50}, "use flooding"),
        (TABLE, {"params": {"zzz": 1}}, "choose from 'strategy', .*'variance'$"),
        (TABLE, {"params": {"q": 10}}, "needs a larger m"),
        (TABLE, {"params": {"step": 1e-30}}, "too fine"),
        (TABLE, {"params": {"step": 1, "bits": 8}}, "give one of them"),
        (TABLE, {"params": {"strategy": "consensus", "step": 1}}, "no effect on consensus"),
    ],
)
def test_bad_input_is_named(table, text, options, message):
    with pytest.raises(ValueError, match=message):
        sps(**table(text) | options)


@pytest.mark.parametrize(
    ("noise", "law"),
    [
        ("gaussian", stats.norm(scale=3)),
        ("laplace", stats.laplace(scale=3 / 2**0.5)),
        ("cauchy", stats.cauchy(scale=3)),
        ("uniform", stats.uniform(-(27**0.5), 2 * 27**0.5)),
    ],
)
def test_generated_noise_has_its_law(noise, law):
    dataset = generate(5000, (0.2, 0.3), noise, 9, seed=1)
    assert stats.kstest(dataset.measurements - dataset.regressors @ (0.2, 0.3), law.cdf).pvalue > 0.01


def test_coverage_is_the_share_of_regions_that_hold_the_truth():
    result = sps(params={"rounds": 1, "m": 2})
    holding = [result.region(node).contains([0.2, 0.3, 0.4]) for node in range(40)]
    assert 0 < result.extras["coverage"] == sum(holding) / 40 < 1


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.parametrize("strategy", ["flooding", "consensus", "mixed"])
def test_the_smallest_networks_stop_and_say_why_the_region_is_degenerate(nodes, strategy):
    result = sps(nodes=nodes, params={"strategy": strategy})
    assert result.ok
    assert "too few records" in repr(result)


def test_crashed_nodes_are_not_counted_among_those_with_a_region():
    notices = "\n".join(sps(nodes=6, topology="complete", crash="1@1", params={"truth": [1] * 7}).notices)
    assert "at 5 of 5 surviving nodes the region is" in notices
    assert "region at every surviving node:" in "".join(sps(nodes=12, topology="complete", crash="1@1").notices)


def test_the_option_named_for_unshaped_sums_bounds_the_region(survey):
    plain, shaped = (sps(**survey, preset="paper", params=params) for params in ({}, {"shaped": "true"}))
    assert "-p shaped=true" in plain.notices[-1]
    assert (plain.region().bounded, shaped.region().bounded) == (False, True)


@pytest.mark.parametrize("strategy", ["flooding", "consensus"])
@pytest.mark.parametrize("cut", [{"rounds": 3}, {"budget": 2000, "rounds": 4}])
def test_a_fault_after_a_node_was_cut_short_leaves_its_region_alone(strategy, cut):
    options = {"nodes": 12, "topology": "complete", "params": {"strategy": strategy} | cut}
    calm, faulty = sps(**options, min_ticks=30), sps(**options, partition="0,1@20..25")
    for node in range(12):
        assert faulty.region(node).to_json() == calm.region(node).to_json()


def test_consensus_keeps_the_noise_of_a_response_far_from_zero():
    rng = np.random.default_rng(1)
    local_s = rng.uniform(0, 10, 60)
    unix_s = 1.7e9 + local_s + rng.normal(size=60) / 100
    exact, averaged = (
        sps(nodes=8, regressors=local_s, response=unix_s, params={"strategy": strategy}).region().box
        for strategy in ("flooding", "consensus")
    )
    assert (np.abs(averaged - exact).T / np.ptp(exact, axis=1)).max() < 0.01


@pytest.mark.parametrize("strategy", ["flooding", "consensus"])
def test_a_region_of_rank_zero_has_no_estimate(table, strategy):
    result = sps(**table("x,t\n0,1\n0,2\n0,3\n"), intercept=False, params={"strategy": strategy})
    assert "x   no estimate  in [-inf, inf]" in repr(result)
    assert "nan" not in repr(result)
    assert result.groups[0].estimate == "no estimate"


@pytest.mark.parametrize("strategy", ["consensus", "mixed"])
def test_sums_that_take_a_few_frames_give_the_region_of_perfect_links(strategy):
    options = {"nodes": 8, "params": {"strategy": strategy, "m": 20}}
    perfect, lossy = sps(**options), sps(**options, mtu=100, loss=0.2)
    for node in range(8):
        assert lossy.region(node).box == pytest.approx(perfect.region().box, abs=1e-3)
    # Eight records never outgrow the sums, so mixed only floods.
    assert ("7 frames of --mtu 100, and on the worst link 21%" in lossy.notices[0]) == (strategy == "consensus")


@pytest.mark.parametrize("strategy", ["consensus", "mixed"])
def test_sums_that_would_hardly_ever_arrive_are_refused_unless_the_wait_is_bounded(strategy):
    radio, params = {"nodes": 8, "mtu": 10, "loss": 0.5}, {"strategy": strategy, "m": 3}
    with pytest.raises(ValueError, match=r"16 frames of --mtu 10.* under 1% arrive whole: use -p strategy=flooding"):
        sps(**radio, params=params)
    waited = sps(**radio, params=params, max_ticks=20)
    assert {node.result for node in waited.nodes} == {None}
    assert "under 1% arrive whole" in waited.notices[0]
    assert sps(**radio, params=params | {"rounds": 250}).ok


def test_a_link_that_is_cut_for_good_need_not_carry_sums():
    radio = {"nodes": 4, "topology": "ring", "mtu": 40, "link": "0,1@loss=0.6", "params": {"strategy": "consensus"}}
    with pytest.raises(ValueError, match="arrive whole"):
        sps(**radio)
    assert sps(**radio, cut="0,1@0..").ok


def test_a_frames_named_index_says_whose_rows_they_are():
    frame = pd.DataFrame({"t": [4.0, 3, 2, 1]}, index=pd.Index([*"dcba"], name="mote"))
    result = sps(topology=NAMED, data=frame, response="t", params={"rounds": 0})
    assert [result.region(name).estimate[0] for name in "abcd"] == pytest.approx([1, 2, 3, 4])


@pytest.mark.parametrize("ids", [{}, {"sensor": [*"abcd"]}])
def test_a_frames_time_index_is_not_taken_for_ids(ids):
    frame = pd.DataFrame({**ids, "t": [1.0, 2, 3, 4]}, index=pd.date_range("2020", periods=4, name="time"))
    result = sps(topology=NAMED, data=frame, response="t", params={"rounds": 0})
    assert [result.region(name).estimate[0] for name in "abcd"] == pytest.approx([1, 2, 3, 4])


def test_one_table_gives_the_positions_and_many_rows_a_node(table):
    options = table("Survey\nmote,x,y,t\na,0,0,1\nb,1,0,5\na,0,0,3\nb,1,0,7\n") | {"topology": None}
    result = sps(**options, positions=options["data"], radius=1)
    assert [node.result["estimate"] for node in result.nodes] == [pytest.approx([2, 4])] * 2
    assert sum("skipped the title" in notice for notice in result.notices) == 1


def test_a_response_may_be_a_column_vector():
    assert sps(nodes=2, response=np.array([[1.0], [3.0]])).region().estimate == pytest.approx([2])


@pytest.mark.parametrize(
    ("text", "notice"),
    [
        ("x,t,node\n0,1,b\n1,2,a\n", "'node' is not the first column; give it as --id"),
        ("x,t\n0,1\n1,2\n", "2 rows go to the 4 nodes in turn"),
        ("mote,x,t\na,1,1\nb,1,2\n", "'x' is constant, like the intercept"),
    ],
)
def test_what_may_surprise_gets_a_notice(table, text, notice):
    assert notice in "".join(sps(**table(text)).notices)
