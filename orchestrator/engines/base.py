"""What every engine takes and gives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Self

if TYPE_CHECKING:
    from nodeagent.ledger import Outcome
    from orchestrator.planning import Job


class EngineError(RuntimeError):
    """The machine or the cluster could not carry a run that was well formed."""


class Progress(NamedTuple):
    launched: int
    ended: int
    total: int
    tick: int


Watch = Callable[[Progress], None]
"""Called a few times a second. An exception from it ends the run."""


@dataclass
class Gathered:
    """Filled in as the run goes, so that an interrupted run keeps what it has."""

    outcomes: dict[int, Outcome] = field(default_factory=dict)
    launch_s: float = 0.0
    run_s: float = 0.0
    notices: list[str] = field(default_factory=list)


class Engine:
    """Runs jobs one after another, and leaves nothing behind once closed."""

    def check(self, job: Job) -> None:
        """Raise `ScenarioError` if the job cannot fit."""

    def run(self, job: Job, gathered: Gathered, watch: Watch) -> None:
        raise NotImplementedError

    def close(self) -> None:
        pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
