"""Run the cases against an agent, and give each requirement a verdict."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from orchestrator.conformance import bad_input, bas, ems, horizon, sps
from orchestrator.conformance.clock import Clock
from orchestrator.conformance.golden import vectors
from orchestrator.conformance.life import Life
from orchestrator.conformance.requirements import TITLES, Breach, Checks, Stalled, shown
from orchestrator.conformance.rig import BUILT_IN_AGENT, Limits, Rig
from orchestrator.conformance.talk import Case, Speaker, Talk

# Each protocol's speaker, its own cases, and the requirement that the shared cases call "result".
PROTOCOLS: dict[str, tuple[type[Speaker], list[Case], str]] = {
    "ems": (ems.EmsSpeaker, ems.CASES, "E7"),
    "bas": (bas.BasSpeaker, bas.CASES, "B8"),
    "sps": (sps.SpsSpeaker, sps.CASES, "F7"),
}


@dataclass(frozen=True)
class Subject:
    """What is under test: an agent, and the program that it wraps, if any."""

    program: tuple[str, ...] | None = None
    agent: tuple[str, ...] = BUILT_IN_AGENT
    patience_s: float = 12.0  # For any one reply.
    budget_s: float = 26.0  # For all the cases. With start-up and clean-up, the command ends within 30 s.


@dataclass(frozen=True)
class Trial:
    """How one case went."""

    case: Case
    met: set[str]
    breach: Breach | None
    time_s: float


@dataclass(frozen=True)
class Verdict:
    protocol: str
    requirement: str
    status: Literal["pass", "FAIL", "not reached"]
    detail: str = ""
    time_s: float = 0.0


def cases_of(protocol: str) -> list[Case]:
    return [*PROTOCOLS[protocol][1], *horizon.CASES, *bad_input.CASES]


class Lane:
    """Runs one protocol's cases in turn. It keeps its agent for as long as that stays sound."""

    def __init__(self, subject: Subject, protocol: str, clock: Clock | None = None) -> None:
        self._subject, self._protocol = subject, protocol
        self._limits = Limits(clock or Clock(), subject.patience_s, subject.budget_s)
        self._rig: Rig | None = None

    async def run(self, case: Case) -> Trial:
        subject, checks, began_s = self._subject, Checks(), time.monotonic()
        rig = self._rig = self._rig or await Rig.start(subject.agent, self._limits)
        life = Life(rig, case.staging, checks, subject.program)
        breach = None
        try:
            breach = await self._play(case, life, checks)
        except TimeoutError:
            requirement = "S1" if subject.program else "T2"
            breach = Stalled(requirement, "it is too slow", f"all cases within {subject.budget_s:g} s", "not this one")
        finally:
            life.close()
        if life.outcome is None:
            await self.close()
        return Trial(case, checks.met, breach, time.monotonic() - began_s)

    async def _play(self, case: Case, life: Life, checks: Checks) -> Breach | None:
        speaker = PROTOCOLS[self._protocol][0](case.staging.node, checks)
        first = None
        try:
            await life.begin(speaker.home, speaker.node)
            await case.script(Talk(life, speaker, checks))
        except Stalled as stall:
            return stall
        except Breach as breach:
            first = breach
        # Ending the life in order saves starting another agent.
        try:
            await life.end()
        except Breach as breach:
            return first or breach
        return first

    async def close(self) -> None:
        if self._rig:
            await self._rig.close()
            self._rig = None


async def conform(subject: Subject, protocols: Sequence[str]) -> list[Verdict]:
    """Test the protocols side by side."""
    clock = Clock()

    async def test(protocol: str) -> list[Verdict]:
        lane, trials = Lane(subject, protocol, clock), []
        try:
            for case in cases_of(protocol):
                trials.append(await lane.run(case))
                if isinstance(trials[-1].breach, Stalled):
                    break
        finally:
            await lane.close()
        return list(_verdicts(subject, protocol, trials))

    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(test(protocol)) for protocol in protocols]
    return [verdict for task in tasks for verdict in task.result()]


def _verdicts(subject: Subject, protocol: str, trials: list[Trial]) -> Iterator[Verdict]:
    """A requirement passes once every case that is about it has put it to the test, and run to its end."""
    cases, result = cases_of(protocol), PROTOCOLS[protocol][2]
    for requirement in TITLES:
        name = {requirement, "result"} if requirement == result else {requirement}
        throughout = requirement in ("S1", "S2")
        about = cases if throughout else [it for it in cases if name & set(it.requirements)]
        own = [trial for trial in trials if trial.case in about]
        time_s = sum(trial.time_s for trial in own)
        if broke := next((it for it in trials if it.breach and it.breach.requirement == requirement), None):
            node = vectors(protocol)["nodes"][broke.case.staging.node]
            where = f"case: {broke.case.name}, with {shown(node['params'])}, seed {node['seed']}"
            yield Verdict(protocol, requirement, "FAIL", f"{where}\n{broke.breach}", time_s)
        elif about and (subject.program or not requirement.startswith("S")):
            met = len(own) == len(about) and all(requirement in it.met and (throughout or not it.breach) for it in own)
            yield Verdict(protocol, requirement, "pass" if met else "not reached", time_s=time_s)
