"""A seed fixes the run, in either engine and however the processes are scheduled."""

import json
import os
import subprocess
import sys

import pytest

from orchestrator import Scenario, run
from orchestrator.engines.processes import Processes
from orchestrator.planning import prepare
from orchestrator.running import execute

EVERY_FAULT = {
    "loss": 0.1,
    "burst": "0.02,0.5",
    "delay": "0..2",
    "duplicate": 0.1,
    "corrupt": 0.05,
    "crash": ["2@4", "5@6"],
    "restart": "2@9",
    "join": "1@3",
    "pause": "4@2..8",
    "partition": "0,3@5..12",
}


@pytest.fixture(scope="module")
def loaded_engine():
    """A fork server with another hash seed, beside a process that keeps a core busy."""
    with pytest.MonkeyPatch.context() as patch, Processes() as engine:
        patch.setenv("PYTHONHASHSEED", "4242")
        spin = "import os, sys\nwhile os.getppid() == int(sys.argv[1]): pass"
        with subprocess.Popen([sys.executable, "-c", spin, str(os.getpid())]) as load:
            yield engine
            load.kill()


def assert_replays(scenario, engine):
    real, simulated = execute(prepare(scenario), engine), run(scenario.replace(engine="simulator"))
    assert (real.digest, real.totals, real.history) == (simulated.digest, simulated.totals, simulated.history)
    assert [node.result for node in real.nodes] == [node.result for node in simulated.nodes]
    assert len({node.pid for node in real.nodes} - {None, os.getpid()}) == len(real.nodes)
    return real


@pytest.mark.parametrize("faults", [{}, {"loss": 0.3}, EVERY_FAULT], ids=["clean", "loss", "faults"])
@pytest.mark.parametrize("schedule", ["phased", "sync", "poisson"])
@pytest.mark.parametrize("protocol", ["ems", "bas", "sps", "average"])
def test_the_engines_agree(protocol, schedule, faults, loaded_engine):
    params = {"rounds": 10} if protocol == "average" else {}
    assert assert_replays(Scenario(protocol, nodes=8, schedule=schedule, params=params, **faults), loaded_engine).ok


@pytest.mark.parametrize("faults", [{}, EVERY_FAULT], ids=["clean", "faults"])
@pytest.mark.parametrize("protocol", ["ems", "bas", "sps"])
def test_the_engines_agree_on_answers_and_quiescence_in_the_papers(protocol, faults, loaded_engine):
    assert_replays(Scenario(protocol, preset="paper", nodes=8, max_ticks=300, **faults), loaded_engine)


def test_the_digest_follows_the_seed_and_the_faults_but_not_the_hash_seed(gossiplab):
    def digest(*options, hash_seed="1"):
        done = gossiplab("run", "bas", "--engine", "simulator", "--json", *options, PYTHONHASHSEED=hash_seed)
        return json.loads(done.stdout)["digest"]

    assert digest() == digest(hash_seed="2")
    assert len({digest(), digest("--seed", 2, "--network-seed", 1), digest("--loss", 0.01)}) == 3
