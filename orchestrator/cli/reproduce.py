"""`gossiplab reproduce`."""

import sys
from importlib import import_module

import click

from orchestrator.validation import printable


@click.command()
@click.argument("paper", type=click.Choice(["cardinality", "sps"]), metavar="cardinality|sps")
@click.option("--out", required=True, metavar="DIR", help="Where to save the figures and the table.")
@click.option(
    "--runs",
    type=click.IntRange(1, 100_000),
    metavar="N",
    help="Runs for each point. More give smaller error bars; the cardinality paper made 1,000.",
)
@click.option("--overwrite", is_flag=True, help="Replace an earlier result.")
def command(paper: str, out: str, runs: int | None, overwrite: bool) -> None:
    """Redraw a paper's figures on all cores, and print its numbers beside ours."""
    from orchestrator.saving_folder import Folder

    study = import_module(f"orchestrator.studies.{paper}")
    with Folder(out, overwrite, study.FILES) as folder, folder.writing("figures") as draft:
        print(study.reproduce(draft, runs))
    print(printable(f"saved in {out}"), file=sys.stderr)
