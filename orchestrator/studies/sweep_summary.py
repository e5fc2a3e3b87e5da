"""What a sweep gives: its runs, and for each setting the means over them with error bars."""

import io
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct

from orchestrator.result import FORMAT
from orchestrator.studies.sweep_intervals import MAX_MAGNITUDE, Estimate, mean_interval, wilson
from orchestrator.studies.sweep_measures import MEASURES, OWN, about
from orchestrator.studies.sweep_settings import Label, spelt
from orchestrator.validation import printable

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure
    from rich.console import Console

Table = tuple[list[str], list[list[Any]]]
"""Headings and rows."""

MAX_TROUBLES = 5
MAX_OWN_COLUMNS = 3
MAX_IN_FULL = 1e12  # Larger numbers get an exponent.
_VERDICTS = ("right", "wrong", "nodes_right")
_DRAWN_ONLY = ("settled_tick", "values_received", "joules")


class Outline(Struct, kw_only=True):
    """What was asked for."""

    format: int = FORMAT
    protocols: list[str]
    scenario: dict[str, str]  # The options that all settings share, for the reader.
    first_seed: int
    seeds: int
    settings: dict[str, dict[str, Label]]  # The varied values, by the setting's id.
    notices: list[str]


class Run(Struct, kw_only=True, gc=False):
    """The part of a run's JSON that a summary needs."""

    setting_id: str
    seed: int
    digest: str
    network: dict[str, int]
    timing: dict[str, float]
    measures: dict[str, int | float]
    trouble: str | None = None  # Why it did not end as planned.


class Point(NamedTuple):
    """One setting."""

    values: dict[str, Label]
    runs: list[Run]
    measures: dict[str, Estimate]


class Panel(NamedTuple):
    """One measure against one varied key. Each curve is a list of (x, mean, low, high)."""

    name: str
    x_label: str
    y_label: str
    curves: dict[str, list[tuple[Label, float, float | None, float | None]]]


class Sweep:
    """`points` has each setting's `values`, its `runs` by seed, and its `measures` with 95% intervals."""

    def __init__(self, outline: Outline, runs: Iterable[Run], losses: Sequence[str] = ()) -> None:
        self.outline = outline
        self.losses = losses
        """A line for each host that was lost on the way."""
        seeds = range(outline.first_seed, outline.first_seed + outline.seeds)
        by_setting = defaultdict(list)
        for run in sorted(runs, key=lambda run: run.seed):
            if run.seed in seeds:
                by_setting[run.setting_id].append(run)
        self._runs = [(values, by_setting[key]) for key, values in outline.settings.items()]
        self.keys = list(self._runs[0][0])
        self.finished = sum(len(own) for _, own in self._runs)
        self.planned = len(seeds) * len(self._runs)

    @cached_property
    def points(self) -> list[Point]:
        return [Point(values, runs, _summarize(runs)) for values, runs in self._runs]

    @property
    def ok(self) -> bool:
        """Whether every run is finished, every node of each ended as planned, and no host was lost."""
        troubled = any(run.trouble for _, runs in self._runs for run in runs)
        return self.finished == self.planned and not troubled and not self.losses

    @property
    def title(self) -> str:
        outline = self.outline
        last = outline.first_seed + outline.seeds - 1
        seeds = f"seeds {outline.first_seed} to {last}" if outline.seeds > 1 else f"seed {last}"
        runs = f"{self.finished:,} of " * (self.finished < self.planned) + f"{self.planned:,} run"
        parts = [", ".join(outline.protocols), spelt(outline.scenario), seeds, runs + "s" * (self.planned > 1)]
        return "; ".join(filter(None, parts))

    @cached_property
    def _names(self) -> list[str]:
        found = dict.fromkeys(name for point in self.points for name in point.measures)
        return [name for name in MEASURES if name in found] + [name for name in found if name not in MEASURES]

    @cached_property
    def _shown(self) -> list[str]:
        """The measures that say something which the others do not."""

        def means(name: str) -> list[float]:
            return [point.measures[name].mean for point in self.points if name in point.measures]

        always_answered = all(mean == 1 for mean in means("answered"))
        telling = {
            "ended": any(mean < 1 for mean in means("ended")),
            "answered": not always_answered,
            "right": True,
            "wrong": not always_answered,
            "nodes_right": means("nodes_right") != means("right"),
            "size": not means("relative_error"),
            "relative_error": any(means("relative_error")),
        }
        own = [name for name in self._names if name.startswith(OWN)][:MAX_OWN_COLUMNS]
        wanted = [*(name for name in telling if telling[name]), *own, "noticed_after_ticks"]
        return [name for name in (*wanted, "ticks", "transmissions", "payload_bytes_sent") if name in self._names]

    def run_rows(self) -> Table:
        """A row for each run."""
        counts = ("nodes", "links", "components")
        headings = ["seed", *(f"network_{key}" for key in counts), *self._names, "run_s", "digest"]
        rows = [
            [
                *values.values(),
                run.seed,
                *(run.network[key] for key in counts),
                *map(run.measures.get, self._names),
                run.timing["run_s"],
                run.digest,
            ]
            for values, runs in self._runs
            for run in runs
        ]
        return self._after_keys(headings), rows

    def summary_rows(self) -> Table:
        """A row for each setting, with each measure's mean and the ends of its interval."""
        headings = ["runs", *(name + end for name in self._names for end in ("", "_low", "_high"))]
        rows = [
            [*values.values(), len(runs), *(it for name in self._names for it in measures.get(name, [None] * 3))]
            for values, runs, measures in self.points
        ]
        return self._after_keys(headings), rows

    def _after_keys(self, headings: list[str]) -> list[str]:
        """A user's parameter may have the name of a measure."""
        return [f"params.{key}" if key in headings else key for key in self.keys] + headings

    def to_dataframe(self, summary: bool = False) -> "pandas.DataFrame":
        """A row for each run or, with `summary`, for each setting."""
        import pandas

        headings, rows = self.summary_rows() if summary else self.run_rows()
        return pandas.DataFrame(rows, columns=headings)

    def table(self) -> Table:
        """The summary as text."""
        rows = [
            [*map(str, values.values()), f"{len(runs):,}", *(_cell(name, measures.get(name)) for name in self._shown)]
            for values, runs, measures in self.points
        ]
        return [*self.keys, "runs", *(about(name).heading for name in self._shown)], rows

    @property
    def notes(self) -> list[str]:
        """The lines under the table."""
        shares = [f"{about(name).heading}: {about(name).meaning}" for name in self._shown if about(name).is_share]
        return [
            *shares,
            "costs are the mean over runs of each run's median node",
            "intervals are 95%, with the run as the sample: Wilson's for shares, ± Student's t for means",
            *self._gaps(),
            *self.remarks,
        ]

    def _gaps(self) -> Iterator[str]:
        for name in self._shown:
            summarized = (point for point in self.points if name in point.measures)
            if lacking := sum(name not in run.measures for point in summarized for run in point.runs):
                yield f"{about(name).heading} leaves out {lacking:,} of {self.finished:,} runs, which gave none"

    @property
    def remarks(self) -> list[str]:
        """Notices about the inputs, lost hosts, and the first run of each setting that did not end as planned."""
        troubles, tracebacks = [], set()
        for values, runs in self._runs:
            if bad := [run for run in runs if run.trouble]:
                trouble = str(bad[0].trouble)
                who, _, traceback = trouble.partition("\n")
                if traceback and traceback in tracebacks:
                    trouble = f"{who} as above"
                tracebacks.add(traceback)
                troubles.append(
                    f"{len(bad):,} of {len(runs):,} runs did not end as planned, the first with "
                    f"{spelt(values | {'seed': bad[0].seed})}: {trouble}"
                )
        if len(troubles) > MAX_TROUBLES:
            troubles[MAX_TROUBLES:] = [f"nor did runs of {len(troubles) - MAX_TROUBLES:,} more settings"]
        redone = (f"{loss}; the other hosts took over its runs" for loss in self.losses)
        return [*self.outline.notices, *redone, *troubles]

    def panels(self) -> list[Panel]:
        """Curves against the numeric key with the most values, one for each combination of the other keys."""
        taken = {key: {values[key] for values, _ in self._runs} for key in self.keys}
        numeric = [key for key in self.keys if all(type(value) in (int, float) for value in taken[key])]
        across = max([key for key in numeric if len(taken[key]) > 1] or taken, key=lambda k: len(taken[k]), default="")
        panels = []
        for place, name in enumerate([*self._shown, *(name for name in _DRAWN_ONLY if name in self._names)]):
            curves = defaultdict(list)
            for values, _, measures in self.points:
                if name in measures and abs(measures[name].mean) <= MAX_MAGNITUDE:
                    x = values[across] if across in numeric else str(values.get(across, self.outline.protocols[0]))
                    others = {key: value for key, value in values.items() if key != across}
                    curves[spelt(others)].append((x, *measures[name]))
            ordered = {label: sorted(curve) if across in numeric else curve for label, curve in curves.items()}
            stem = (
                name if name in MEASURES else f"result_{place}_{re.sub('[^A-Za-z0-9]', '_', about(name).heading)[:40]}"
            )
            y_label = "share of " * about(name).is_share + about(name).meaning
            panels.append(Panel(stem, across or "protocol", y_label, ordered))
        return panels

    def plot(self) -> "Figure":
        """Each measure's curves, with error bars."""
        from orchestrator.report.curves import curves_figure

        return curves_figure(*self.panels())

    def show(self, console: "Console") -> None:
        from rich import box, table
        from rich.text import Text

        headings, rows = self.table()
        if sum(max(map(len, column)) + 2 for column in zip(headings, *rows, strict=True)) > console.width + 2:
            # Each interval goes under its mean.
            first = len(self.keys)
            rows = [[*row[:first], *(cell.replace(" ", "\n", 1) for cell in row[first:])] for row in rows]
        drawn = table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for place, heading in enumerate(headings):
            drawn.add_column(
                Text(printable(heading)), justify="left" if place < len(self.keys) else "right", overflow="fold"
            )
        for row in rows:
            drawn.add_row(*(Text(printable(cell)) for cell in row))
        console.print(Text(printable(self.title)), soft_wrap=True)
        console.print(drawn)
        for note in self.notes:
            console.print(Text(printable(note)), soft_wrap=True)

    def __repr__(self) -> str:
        from rich.console import Console

        self.show(Console(file=(text := io.StringIO()), width=240, force_jupyter=False, color_system=None))
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def _summarize(runs: Sequence[Run]) -> dict[str, Estimate]:
    samples: Mapping[str, list[float]] = defaultdict(list)
    for run in runs:
        for name, value in run.measures.items():
            samples[name].append(value)
    return {
        name: wilson(math.fsum(values), len(values)) if about(name).is_share else mean_interval(values)
        for name, values in samples.items()
        # Where some answers cannot be judged, the only verdicts are on the runs that had none.
        if name not in _VERDICTS or len(values) == len(runs)
    }


def _cell(name: str, estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    mean, low, high = estimate
    if low is None or high is None or low == high:
        return f"{mean:,.0f}" if 1000 <= abs(mean) < MAX_IN_FULL else f"{mean:.4g}"
    if about(name).is_share:
        return f"{_percent(mean)}% ({_percent(low)}–{_percent(high)})"
    is_plain = -MAX_IN_FULL < mean < high < MAX_IN_FULL
    # Two digits of the error bar, and the mean to the same place.
    places = max(0, 1 - math.floor(math.log10(high - mean))) if is_plain else math.inf
    return f"{mean:,.{places}f} ± {high - mean:,.{places}f}" if places <= 5 else f"{mean:.3g} ± {high - mean:.2g}"


def _percent(share: float) -> str:
    """With the digits that it takes for only all to read as 100, and only none as 0."""
    if share in (0, 1):
        return f"{100 * share:.0f}"
    return f"{100 * share:.{max(1, -math.floor(math.log10(100 * min(share, 1 - share))))}f}"
