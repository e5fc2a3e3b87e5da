"""The report: one HTML file that needs nothing else, with its figures also as files."""

import base64
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import msgspec
from markupsafe import Markup
from matplotlib.figure import Figure

from orchestrator import saving
from orchestrator.report import figures, player, terminal
from orchestrator.report.course import course_of
from orchestrator.report.layout import layout
from orchestrator.report.sheet import rendered
from orchestrator.result import Result
from orchestrator.saving_folder import Folder, read_manifest
from orchestrator.saving_scenario import SCENARIO
from orchestrator.validation import ScenarioError, printable

REPORT_FILES = (saving.REPORT,)
MAX_FAULTS = 200
MAX_GROUPS = 20


class Picture(NamedTuple):
    name: str
    caption: str
    source: str


class _Album:
    """Turns figures into files, and into pictures for the page."""

    def __init__(self, folder: Path, formats: Collection[str]) -> None:
        self._folder, self._formats = folder / saving.FIGURES, formats
        self._folder.mkdir()

    def add(self, name: str, caption: str, figure: Figure) -> Picture:
        drawing = rendered(figure, "svg")
        (self._folder / f"{name}.svg").write_bytes(drawing)
        for suffix in set(self._formats) - {"svg"}:
            (self._folder / f"{name}.{suffix}").write_bytes(rendered(figure, suffix))
        return Picture(name, caption, "data:image/svg+xml;base64," + base64.b64encode(drawing).decode())


def write_report(folder: Folder, results: Sequence[Result] = (), formats: Collection[str] = ()) -> Path:
    """Add the report to a saved run or sweep. `results` spares reading them again. Figures are SVG and `formats`."""
    manifest = read_manifest(folder.path)
    if manifest.kind not in ("run", "sweep"):
        raise ScenarioError(f"{folder.path} holds a {manifest.kind}, which has no report: give a saved run or sweep")
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str and not value.isprintable() else value,
    )
    with folder.writing() as draft:
        album = _Album(draft, formats)
        if manifest.kind == "sweep":
            content = _sweep(folder.path, album)
        else:
            content = _run(results or saving.load(folder.path), album)
        scenario = (folder.path / SCENARIO).read_text("utf-8") if (folder.path / SCENARIO).is_file() else None
        page = templates.get_template(f"{manifest.kind}.html").render(content, manifest=manifest, scenario=scenario)
        (draft / saving.REPORT).write_text(page, "utf-8")
    return folder.path / saving.REPORT


def _sweep(path: Path, album: _Album) -> dict[str, Any]:
    from orchestrator.report.curves import curves_figure
    from orchestrator.studies.sweep_folder import load_sweep

    sweep = load_sweep(path)
    headings, rows = sweep.table()
    pictures = [album.add(panel.name, panel.y_label, curves_figure(panel)) for panel in sweep.panels()]
    return {"title": sweep.title, "headings": headings, "rows": rows, "notes": sweep.notes, "pictures": pictures}


def _run(results: Sequence[Result], album: _Album) -> dict[str, Any]:
    first, points = results[0], layout(results[0].graph)
    album.add("network", "", figures.network_figure(first, points))
    common = [notice for notice in first.notices if all(notice in result.notices for result in results)]
    runs, plays = [], []
    for result, stem in zip(results, saving.stems([result.protocol for result in results]), strict=True):
        course = course_of(result)
        chart = figures.estimates_figure(result, course)
        pictures = [
            album.add(f"{stem}-bytes", "Payload bytes per node", figures.bytes_figure(result)),
            album.add(f"{stem}-traffic", "Traffic over time", figures.traffic_figure(result, course)),
        ]
        regions = None
        if count := len(result.extras.get("regions", ())):
            caption = "Confidence regions, projected on pairs of parameters"
            caption += f" ({figures.MAX_REGIONS} of {count:,} distinct ones)" * (count > figures.MAX_REGIONS)
            regions = album.add(f"{stem}-regions", caption, figures.regions_figure(result))
        runs.append(
            {
                "result": result,
                "name": result.protocol.rpartition(":")[2],
                "groups": result.groups[:MAX_GROUPS],
                "costs": terminal.costs(result),
                "notes": [*(each for each in result.notices if each not in common), *terminal.remarks(result)],
                "failures": list(terminal.failures(result)),
                "chart": album.add(f"{stem}-estimates", f"{course.quantity.capitalize()} over time", chart),
                "pictures": pictures,
                "regions": regions,
            }
        )
        plays.append(player.run_data(result, course, chart.axes[0]))
    data = msgspec.json.encode(player.network_data(first, points) | {"runs": plays}).decode()
    count = len(first.nodes)
    return {
        "title": f"{', '.join(str(run['name']) for run in runs)} on {count:,} node{'s' * (count > 1)}",
        "first": first,
        "runs": runs,
        "notes": common,
        "faults": first.faults[:MAX_FAULTS],
        # With no "<" in it, nothing in the data can end its script element.
        "data": Markup(data.replace("<", r"\u003c")),
    }
