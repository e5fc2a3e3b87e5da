import importlib.util
import os
import re
import runpy
import select
import shlex
import sys
import time
from pathlib import Path

import pytest
import pytest_asyncio

from orchestrator import Scenario, run
from orchestrator.conformance import golden, life, suite
from orchestrator.conformance.clock import Clock
from orchestrator.conformance.requirements import TITLES, Stalled
from orchestrator.conformance.suite import PROTOCOLS, Lane, Subject, cases_of, conform

PLANTED = Path(__file__).with_name("planted.py")
planted = runpy.run_path(str(PLANTED))
PROGRAMS, AGENTS = planted["PROGRAMS"], planted["AGENTS"]
SPECIFICATION = (Path(__file__).parents[3] / "docs" / "wire.md").read_text()
# Speed is not under test here, and other tests may be loading the machine.
PATIENT = {"patience_s": 600, "budget_s": 3600}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def lanes():
    lanes = {protocol: Lane(Subject(**PATIENT), protocol) for protocol in PROTOCOLS}
    yield lanes
    for lane in lanes.values():
        await lane.close()


@pytest.mark.asyncio(loop_scope="module")
@pytest.mark.parametrize(
    ("protocol", "case"),
    [pytest.param(it, case, id=f"{it}: {case.name}") for it in PROTOCOLS for case in cases_of(it)],
)
async def test_the_built_in_agent_passes(lanes, protocol, case):
    trial = await lanes[protocol].run(case)
    if trial.breach:
        raise trial.breach
    assert trial.met >= set(case.requirements) - {"result"}


async def test_the_reference_program_meets_every_requirement():
    verdicts = await conform(Subject((sys.executable, "-m", "nodeagent.stdio"), **PATIENT), list(PROTOCOLS))
    assert [verdict for verdict in verdicts if verdict.status != "pass"] == []
    assert {verdict.requirement for verdict in verdicts} == set(TITLES)


@pytest.mark.parametrize("name", PROGRAMS | AGENTS)
async def test_a_planted_bug_is_caught_by_the_requirement_that_it_breaks(monkeypatch, name):
    protocol, requirement, module, sound, _ = (PROGRAMS | AGENTS)[name]
    assert sound in Path(importlib.util.find_spec(module).origin).read_text(), "the edit no longer applies"
    if requirement == "T1":
        # However slow the agent, it gets the time to speak too soon. Its report ends the wait.
        monkeypatch.setattr(life, "HOLD_BACK_S", PATIENT["patience_s"])
    command = sys.executable, str(PLANTED), name
    lane = Lane(Subject(command, **PATIENT) if name in PROGRAMS else Subject(agent=command, **PATIENT), protocol)
    wanted = {requirement, "result"} if requirement == PROTOCOLS[protocol][2] else {requirement}
    breaches = []
    try:
        for case in [it for it in cases_of(protocol) if wanted & set(it.requirements)] or cases_of(protocol)[:1]:
            if breach := (await lane.run(case)).breach:
                breaches.append(breach)
                if breach.requirement == requirement:
                    break
    finally:
        await lane.close()
    assert requirement in [breach.requirement for breach in breaches], breaches
    assert re.search(r"expected: .+\n  came: +.+", str(breaches[-1]))


async def test_a_program_that_lists_no_ranks_passes_and_works_among_python_nodes():
    command = sys.executable, str(PLANTED), "lists_no_ranks"
    lane = Lane(Subject(command, **PATIENT), "sps")
    try:
        assert (await lane.run(cases_of("sps")[0])).breach is None
    finally:
        await lane.close()
    options = {"nodes": 12, "loss": 0.2, "engine": "simulator"}
    alone = run(Scenario("sps", **options))
    mixed = run(Scenario("sps", agent=dict.fromkeys(("1", "5"), shlex.join(command)), **options))
    assert mixed.digest != alone.digest
    assert [node.result["box"] for node in mixed.nodes] == [node.result["box"] for node in alone.nodes]


def test_every_requirement_is_specified_and_has_a_planted_bug():
    assert sorted(re.findall(r"^- \*\*([A-Z]\d+)\*\*", SPECIFICATION, re.M)) == sorted(TITLES)
    assert {bug[1] for bug in (PROGRAMS | AGENTS).values()} == set(TITLES)


def test_the_specifications_bytes_are_golden_vectors():
    vectors = "".join(str(golden.vectors(name)) for name in ("common", *PROTOCOLS))
    examples = re.findall(r"<([0-9a-f]+)>", SPECIFICATION)
    assert len(examples) > 10
    assert [example for example in examples if example not in vectors] == []


def test_the_suite_owes_nothing_to_the_code_that_it_judges():
    for file in Path(suite.__file__).parent.glob("*.py"):
        assert not re.search(r"^\s*(from|import) nodeagent", file.read_text(), re.M), file


@pytest.mark.parametrize(
    ("script", "requirement", "words"),
    [
        ("sleep 3600", "S1", "nothing for"),
        ("echo oops >&2; exit 7", "S1", "(?s)exited with status 7.*stderr: +oops"),
        ("ulimit -c 0; kill -SEGV $$", "S1", "killed by signal 11"),
        ("yes", "S2", "passes the limit"),
        ("cat /dev/zero", "S2", "no reply"),
        (r"while :; do printf '\0\0\0\1\200\0\0\0\1\200'; done", "S2", "more than one reply"),
    ],
)
async def test_a_program_that_hangs_dies_or_floods_fails_and_leaves_no_process(tmp_path, script, requirement, words):
    os.mkfifo(alive := tmp_path / "alive")
    hangs, clock = "sleep" in script, Clock()
    command = "sh", "-c", f'exec 3>"$0"; sleep 3600 >/dev/null & echo up >&3; {script}', str(alive)
    with os.fdopen(os.open(alive, os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        if hangs:
            # Time stands still until the program is up, so that nothing before it can be found too slow.
            clock.now_s = lambda: time.monotonic() if select.select([pipe], [], [], 0)[0] else 0
        lane = Lane(Subject(command, patience_s=0.2 if hangs else 600, budget_s=1e12), "ems", clock)
        try:
            breach = (await lane.run(cases_of("ems")[0])).breach
        finally:
            await lane.close()
        assert breach.requirement == requirement
        assert re.search(words, str(breach))
        assert isinstance(breach, Stalled) == hangs
        # The pipe ends only once the program and its child have gone.
        os.set_blocking(pipe.fileno(), True)
        assert pipe.read() == "up\n"


async def test_a_program_that_uses_up_the_time_fails():
    verdicts = await conform(Subject(("sleep", "600"), patience_s=60, budget_s=0.5), ["ems"])
    assert [(it.requirement, "too slow" in it.detail) for it in verdicts if it.status != "not reached"] == [
        ("S1", True)
    ]
