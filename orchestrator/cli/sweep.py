"""`gossiplab sweep`."""

import contextlib
import sys
from functools import partial
from typing import Any

import click

from orchestrator.cli.options import ScenarioCommand
from orchestrator.validation import ScenarioError, printable


@click.command(cls=ScenarioCommand)
@click.argument("targets", nargs=-1, metavar="PROTOCOL... | SCENARIO.toml")
@click.option("--seeds", required=True, metavar="N", help="How many seeds to run for each setting, from --seed up.")
@click.option(
    "--vary",
    multiple=True,
    metavar="KEY=A,B,...",
    help="An option, a protocol parameter or `protocol`, and its values. Repeat it for every combination.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each run, and no table.")
def command(
    targets: tuple[str, ...], seeds: str, vary: tuple[str, ...], as_json: bool, settings: dict[str, Any]
) -> int:
    """Run many seeds for each setting, on all cores, and summarize them with error bars.

    \b
    gossiplab sweep bas --seeds 100 --vary loss=0,0.1,0.3 --out results

    Runs are simulated unless you give --engine processes. --out saves CSV tables and a report with curves. To resume an
    interrupted sweep, or to add seeds to a saved one, give the same command again.
    """
    from orchestrator.scenario_file import gather, override
    from orchestrator.studies.sweep import SweepInterrupted, carry_out
    from orchestrator.studies.sweep_settings import parse_vary, refuse_fixed

    varied = parse_vary(vary)
    refuse_fixed(varied, settings)
    protocols, fields, notices = gather(targets, settings)
    if not (protocols or "protocol" in varied):
        raise ScenarioError("name a protocol to sweep, as in `gossiplab sweep bas --seeds 100`")
    for named in targets:
        if named in protocols and named not in varied.get("protocol", protocols):
            raise ScenarioError(f"--vary protocol leaves out {named}: list it there, or drop one of the two")
    if len(protocols) > 1:
        varied = {"protocol": protocols} | varied
    for key, values in varied.items():
        # As an option would, a varied key displaces those of a file's keys that none of its values can use.
        if key in ("nodes", "topology", "positions") and "default" not in values:
            kept = set(settings).union(*(override(fields, {key: value})[0] for value in values))
            notices += [f"--vary {key} replaces the scenario file's {name}" for name in fields if name not in kept]
            fields = {name: value for name, value in fields.items() if name in kept}
    for notice in notices:
        _tell(notice)
    on_json = partial(print, file=sys.stdout, flush=True) if as_json else None
    interruption = None
    # Standard output is for results alone, whatever a user's protocol prints.
    with contextlib.redirect_stdout(sys.stderr):
        try:
            protocol = (protocols or varied["protocol"])[0]
            sweep = carry_out(fields | {"protocol": protocol}, seeds, varied, on_json, _tell)
        except SweepInterrupted as caught:
            sweep, interruption = caught.sweep, caught
    if as_json:
        for remark in sweep.remarks:
            _tell(remark)
    elif sweep.finished:
        from rich.console import Console

        sweep.show(Console(width=None if sys.stdout.isatty() else 240))
    if interruption:
        _tell(str(interruption))
        return 130
    if out := fields.get("out"):
        _tell(f"saved in {out}: summary.csv, runs.csv and report.html")
    return 0 if sweep.ok else 1


for option in command.params:
    if isinstance(option, click.Option) and option.name == "engine":
        option.help = "Runs on real processes go one at a time on each machine. Results are equal.  [simulator]"


def _tell(notice: str) -> None:
    print(printable(notice), file=sys.stderr)
