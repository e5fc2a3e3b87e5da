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

DEFAULT_PROTOCOLS = ("ems", "bas", "sps")


@click.command(cls=ScenarioCommand)
@click.argument("targets", nargs=-1, metavar="[PROTOCOL... | SCENARIO.toml]")
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each run, and no table.")
def command(targets: tuple[str, ...], as_json: bool, settings: dict[str, Any]) -> int:
    """Run each protocol on one network. With no argument: ems, bas and sps on 40 nodes.

    A PROTOCOL is ems, bas, sps, average, or your own as file.py:Class or module:Class.
    """
    from orchestrator.cli.progress import watching
    from orchestrator.networks import network_of
    from orchestrator.planning import prepare
    from orchestrator.running import Interrupted, execute, open_engine

    scenarios = [Scenario(protocol, **settings) for protocol in targets or DEFAULT_PROTOCOLS]
    results: list[Result] = []
    stdout, interrupted = sys.stdout, False
    # Standard output is for results alone, whatever a user's protocol prints.
    with contextlib.redirect_stdout(sys.stderr):
        network = network_of(scenarios[0])
        jobs = [prepare(scenario, network) for scenario in scenarios]
        with open_engine(scenarios[0], early.claim_server) as engine:
            for job in jobs:
                try:
                    with watching(job.scenario.protocol) as watch:
                        results.append(execute(job, engine, watch))
                except Interrupted as interruption:
                    results.append(interruption.result)
                    interrupted = True
                if as_json:
                    print(results[-1].to_json(), file=stdout, flush=True)
                if interrupted:
                    break
    _show(results, as_json)
    return 130 if interrupted else 0 if all(result.ok for result in results) else 1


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
