import pytest

from orchestrator import Scenario, ScenarioError, run
from orchestrator.planning import prepare


def simulate(protocol, **options):
    return run(Scenario(protocol, engine="simulator", **options))


@pytest.mark.parametrize(("nodes", "max_size"), [(1, 128), (128, 128), (129, 1024), (1025, 8192)])
def test_the_default_bound_is_the_least_step_that_holds_the_network(nodes, max_size):
    assert prepare(Scenario("bas", nodes=nodes, topology="star")).setup.params["max_size"] == max_size


@pytest.mark.parametrize("max_size", [128, 8192, 2**22])
def test_the_default_error_chance_is_under_one_in_a_million(max_size):
    result = simulate("bas", nodes=1, params={"max_size": max_size})
    assert 0 < result.nodes[0].result["error_chance"] < 1e-6
    assert "the chance of a wrong size" in repr(result)


@pytest.mark.parametrize("preset", [None, "paper"])
def test_an_error_picks_the_trials(preset):
    result = simulate("ems", nodes=5, preset=preset, params={"error": "0.1"})
    answer = result.nodes[0].result
    assert result.params["trials"] == 384
    assert (answer["interval"][1] - answer["interval"][0]) / 2 / answer["size"] == pytest.approx(0.1, abs=2e-4)


@pytest.mark.parametrize(
    ("params", "named"), [({"max_size": 19}, "max_size"), ({"max_size": 10}, "max_size"), ({"bits": 4}, "bits")]
)
def test_too_little_room_gives_no_answer_and_names_the_parameter(params, named):
    result = simulate("bas", nodes=20, params=params)
    assert {node.result for node in result.nodes} == {None}
    assert not result.ok
    assert [notice for notice in result.notices if f"-p {named}" in notice]


def test_running_out_of_ticks_blames_no_parameter():
    assert simulate("bas", max_ticks=3).notices == []


@pytest.mark.parametrize(
    ("protocol", "preset", "params", "message"),
    [
        ("ems", None, {"error": 0.1, "trials": 5}, "drop one"),
        ("ems", None, {"error": 0}, "above 0"),
        ("ems", None, {"error": 1e-6}, "give at least 0.0088"),
        ("ems", None, {"bits": 4}, "at least 5"),
        ("ems", None, {"trials": 10**9}, "at most 50,000"),
        ("ems", None, {"distribution": "beta"}, "add --preset paper"),
        ("bas", None, {"T": 5}, "add --preset paper"),
        ("bas", None, {"max_sise": 5}, "did you mean 'max_size'"),
        ("bas", None, {"trials": 0}, "at least 1"),
        ("bas", None, {"delay_ticks": 2**70}, "-p delay_ticks"),
        ("bas", "paper", {"zzz": 1}, "choose from 'T', 'trials'"),
        ("ems", "paper", {"zzz": 1}, "choose from 'T', .*'error'$"),
        ("bas", "paper", {"t": 1}, "did you mean 'T'"),
        ("bas", "paper", {"T": "soon"}, "-p T cannot be"),
        ("bas", "paper", {"T": 5, "T_q": 5}, "drop one"),
        ("bas", "paper", {"rounds": 5, "stop": "final"}, "drop one"),
        ("bas", "paper", {"distribution": "normal", "p": 0.3}, "no effect"),
        ("ems", "paper", {"theta": 0.5}, "no effect"),
    ],
)
def test_bad_parameters_are_refused(protocol, preset, params, message):
    with pytest.raises(ScenarioError, match=message):
        prepare(Scenario(protocol, preset=preset, params=params))
