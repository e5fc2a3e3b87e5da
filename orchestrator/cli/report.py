"""`gossiplab report`."""

from pathlib import Path

import click

from orchestrator.validation import printable


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--format", "formats", type=click.Choice(["svg", "pdf", "png"]), multiple=True, help="Figures as this too."
)
def command(folder: Path, formats: tuple[str, ...]) -> None:
    """Write DIR/report.html, and its figures as SVG in DIR/figures, from a run or sweep that --out saved."""
    from orchestrator.saving_folder import Folder, read_manifest

    read_manifest(folder)
    with Folder(folder, overwrite=True) as claimed:
        from orchestrator.report.page import write_report

        print(printable(str(write_report(claimed, formats=formats))))
