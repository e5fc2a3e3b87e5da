import shlex
from pathlib import Path

import pytest

from orchestrator import Scenario, ScenarioError
from orchestrator.lineup import jobs_of, load_scenario, load_scenarios, scenarios_of
from orchestrator.scenario_file import gather
from topologies import InputError

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.toml"))


@pytest.fixture
def toml(tmp_path):
    def write(text):
        (path := tmp_path / "study" / "s.toml").parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode())
        return str(path)

    return write


def test_a_file_says_what_python_says(toml):
    path = toml(
        '\ufeffprotocol = "ems"\r\nnodes = 9\r\nmax-ticks = 500\r\ndelay = [0, 2]\r\ncrash = "3@5"\r\n'
        "[params]\r\ntrials = 7\r\n[[link]]\r\nnodes = [0, 1]\r\nloss = 0.5\r\n"
    )
    link = {"nodes": [0, 1], "loss": 0.5}
    expected = Scenario("ems", nodes=9, max_ticks=500, delay="0..2", crash=["3@5"], params={"trials": 7}, link=[link])
    assert load_scenario(path) == expected


def test_paths_count_from_the_file(toml):
    path = toml('protocol = "my.py:Mine"\ntopology = "net.txt"\nout = "out"\n[agent]\n0 = "python node.py --fast"')
    folder = Path(path).parent
    (folder / "node.py").touch()
    (folder / "python").touch()
    scenario = load_scenario(path)
    assert scenario.protocol == f"{folder}/my.py:Mine"
    assert (scenario.topology, scenario.out) == (f"{folder}/net.txt", f"{folder}/out")
    assert shlex.split(scenario.agent["0"]) == ["python", f"{folder}/node.py", "--fast"]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("seed = 2\nloss = 0.1", {"seed": "3"}, {"seed": "3", "loss": 0.1}),
        ("[params]\ntrials = 5\nbits = 9", {"params": ("bits=7",)}, {"params": {"trials": 5, "bits": "7"}}),
        ('crash = ["1@2"]', {"crash": ("3@4",)}, {"crash": ("3@4",)}),
        ('topology = "ring"\nnodes = 5', {"nodes": "8"}, {"topology": "ring", "nodes": "8"}),
        ('topology = "net.gml"', {"nodes": "8"}, {"nodes": "8"}),
        ('positions = "p.csv"\nradius = 30', {"nodes": "8"}, {"nodes": "8"}),
        ("nodes = 5\nradius = 0.5", {"topology": "ring"}, {"nodes": 5, "topology": "ring"}),
        ("nodes = 5\nradius = 0.5", {"topology": "net.gml"}, {"topology": "net.gml"}),
        ("nodes = 5\nradius = 0.5", {"positions": "p.csv"}, {"radius": 0.5, "positions": "p.csv"}),
        ('clock = "real"\ntick_ms = 5', {"engine": "simulator"}, {"engine": "simulator"}),
    ],
)
def test_options_override_the_file(toml, text, options, expected):
    assert gather([toml(text)], options)[1] == expected


def test_dropping_the_files_network_is_announced(toml):
    protocols, _, notices = gather([toml('protocol = "ems"\ntopology = "net.gml"'), "bas"], {"nodes": "8"})
    assert (protocols, notices) == (["bas"], ["--nodes replaces the scenario file's topology"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("los = 0.1", "unknown key 'los': did you mean 'loss'"),
        ("Nodes = 4", "did you mean 'nodes'"),
        ("loss = 2", "loss cannot be 2"),
        ("loss = 0,1", "line 1"),
        ("protocol = bas", "straight quotes"),
        ("protocol = 3", "protocol cannot be 3"),
        ("topology = 3", "topology cannot be 3"),
        ("[network]\nnodes = 4", r"not grouped under \[network\]"),
        ("max_ticks = 5\nmax-ticks = 6", "given twice"),
        ("", "is empty"),
    ],
)
def test_a_bad_file_is_refused_by_name(toml, text, message):
    with pytest.raises((ScenarioError, InputError), match=rf"s\.toml.*{message}"):
        load_scenarios(toml(text))


def test_one_of_several_protocols_can_be_picked(toml):
    path = toml('protocol = ["ems", "sps"]\n[params]\ntrials = 7\nm = 20')
    assert load_scenario(path, protocol="sps", seed=4) == Scenario("sps", seed=4, params={"m": 20})
    with pytest.raises(ScenarioError, match="several protocols"):
        load_scenario(path)


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_an_example_plans(path):
    assert all(job.plans for job in jobs_of(load_scenarios(path)))


def test_each_parameter_goes_to_the_protocols_that_have_it():
    given = {"trials": 30, "error": 0.2, "max_size": 64, "m": 20, "rounds": 4}
    scenarios = scenarios_of(["ems", "bas", "sps", "average"], {"params": given})
    expected = [["trials", "error"], ["trials", "max_size"], ["m", "rounds"], ["rounds"]]
    assert [list(each.params) for each in scenarios] == expected
    with pytest.raises(ScenarioError, match="'trails': did you mean 'trials'"):
        scenarios_of([], {"params": {"trails": 3}})


def test_the_preset_and_its_parameters_go_to_the_papers_protocols():
    jobs = jobs_of(scenarios_of(["ems", "bas", "average"], {"preset": "paper", "params": {"T": 7}, "nodes": 5}))
    assert [job.setup.params.get("T_q") for job in jobs] == [7, 7, None]


def test_data_go_to_sps_alone_and_all_share_its_network(tmp_path):
    (table := tmp_path / "t.csv").write_text("t,x,y\n5,0,0\n7,1,0\n6,2,0\n")
    settings = {"positions": table, "radius": 1, "data": table, "response": "t"}
    assert [each.protocol for each in scenarios_of([], settings)] == ["sps"]
    jobs = jobs_of(scenarios_of(["bas", "sps"], settings))
    assert [(job.scenario.response, job.network.names) for job in jobs] == [(None, tuple("012")), ("t", tuple("012"))]
