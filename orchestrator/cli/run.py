"""`gossiplab run`."""

import contextlib
import sys
from typing import TYPE_CHECKING, Any

import click

from orchestrator.cli import early
from orchestrator.cli.options import ScenarioCommand
from orchestrator.scenario import Scenario
from orchestrator.validation import printable

if TYPE_CHECKING:
    from orchestrator.result import Result


@click.command(cls=ScenarioCommand)
@click.argument("targets", nargs=-1, metavar="[PROTOCOL... | SCENARIO.toml]")
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each run, and no table.")
def command(targets: tuple[str, ...], as_json: bool, settings: dict[str, Any]) -> int:
    """Run each protocol on one network. With no argument: ems, bas and sps on 40 nodes.

    A PROTOCOL is ems, bas, sps, average, or your own as file.py:Class or module:Class. Each -p goes to the protocols
    that have that parameter. A scenario file holds these options as keys, and options given here override it.
    """
    from orchestrator.cli.progress import watching
    from orchestrator.lineup import jobs_of
    from orchestrator.running import Interrupted, execute, open_engine
    from orchestrator.saving_run import Keeper

    scenarios, stdout = scenarios_given(targets, settings), sys.stdout
    # Standard output is for results alone, whatever a user's protocol prints.
    with contextlib.redirect_stdout(sys.stderr):
        jobs = jobs_of(scenarios)
    keeper = Keeper(jobs)
    results, out = keeper.results, scenarios[0].out
    try:
        with keeper:
            try:
                with contextlib.redirect_stdout(sys.stderr), open_engine(scenarios[0], early.claim_server) as engine:
                    for job in jobs:
                        with watching(job.scenario.protocol) as watch:
                            execute(job, engine, watch, keeper)
                        if as_json:
                            print(results[-1].to_json(), file=stdout, flush=True)
            except Interrupted as interruption:
                if as_json:
                    print(interruption.result.to_json(), flush=True)
                raise
            finally:
                if results:
                    _show(results, as_json)
    finally:
        if keeper.saved:
            opening = f"open {keeper.report}" if keeper.report else "`gossiplab report` on it writes its report"
            print(printable(f"saved in {out}: {opening}"), file=sys.stderr)
    return 0 if all(result.ok for result in results) else 1


def scenarios_given(targets: tuple[str, ...], options: dict[str, Any]) -> list[Scenario]:
    from orchestrator.lineup import scenarios_of
    from orchestrator.scenario_file import gather

    protocols, settings, notices = gather(targets, options)
    for notice in notices:
        print(notice, file=sys.stderr)
    with contextlib.redirect_stdout(sys.stderr):
        return scenarios_of(protocols, settings)


def _show(results: "list[Result]", as_json: bool) -> None:
    from orchestrator.report import terminal

    if as_json:
        for notice in dict.fromkeys(notice for result in results for notice in result.notices):
            print(printable(notice), file=sys.stderr)
    else:
        terminal.show(results)
    for result in results:
        for failure in terminal.failures(result):
            print(failure, file=sys.stderr)
