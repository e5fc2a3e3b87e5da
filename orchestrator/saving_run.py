"""What `--out` and `--trace` keep of a run, however it ends."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from orchestrator.engines.base import Gathered
from orchestrator.planning import Job
from orchestrator.result import Result
from orchestrator.validation import ScenarioError


class Keeper:
    """Refuses unusable places when it is made, and saves the results that it has been handed when it is left.

    Its imports wait, since most runs keep nothing.
    """

    def __init__(self, jobs: Sequence[Job]) -> None:
        self.results: list[Result] = []
        self.saved = False
        self.report: Path | None = None
        self._scenario = jobs[0].scenario
        self._traced: list[tuple[Job, Gathered]] = []
        with ExitStack() as self._claims:
            taken = [] if self._scenario.out is None else self._claim(self._scenario.out, jobs)
            if self._scenario.trace is not None:
                from orchestrator.saving_files import check_new_file

                self._trace = Path(self._scenario.trace).expanduser().absolute()
                check_new_file(self._trace, "--trace", self._scenario.overwrite)
                if self._trace.resolve() in taken:
                    raise ScenarioError(f"--out writes {self._trace} too: give --trace another name")
            self._claims = self._claims.pop_all()

    def _claim(self, out: str, jobs: Sequence[Job]) -> list[Path]:
        from orchestrator import saving, saving_folder, saving_scenario

        self._replay = saving_scenario.replay_of(jobs)
        protocols = [getattr(job.scenario.protocol, "__name__", job.scenario.protocol) for job in jobs]
        names = saving.names_of(protocols, self._replay)
        self._folder = self._claims.enter_context(saving_folder.Folder(out, self._scenario.overwrite, names))
        return [(self._folder.path / name).resolve() for name in (*names, saving_folder.MANIFEST)]

    def keep(self, job: Job, gathered: Gathered, result: Result) -> None:
        self.results.append(result)
        if self._scenario.trace is not None:
            self._traced.append((job, gathered))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        saves = self.results and self._scenario.out is not None
        with self._claims:
            if saves:
                from orchestrator.saving import save

                save(self._folder, self.results, self._replay)
                self.saved = True
            if self._traced:
                self._write_trace()
            # Whoever pressed Ctrl-C wants the prompt back, and `gossiplab report` can follow.
            if saves and not (failure and issubclass(failure, KeyboardInterrupt)):
                from orchestrator.report.page import write_report

                self.report = write_report(self._folder, self.results)

    def _write_trace(self) -> None:
        from orchestrator.saving_files import atomic
        from orchestrator.trace import write_trace

        with atomic(self._trace) as draft, draft.open("wb") as stream:
            for result, (job, gathered) in zip(self.results, self._traced, strict=True):
                write_trace(stream, result.protocol, job, gathered)
