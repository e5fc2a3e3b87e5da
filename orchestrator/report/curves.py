"""A sweep's curves, with error bars."""

from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np

from orchestrator.report.sheet import Sheet, label, tidy

if TYPE_CHECKING:
    from orchestrator.studies.sweep_summary import Panel

MARKERS = "osD^v<>"
# An axis whose values span this ratio is logarithmic.
LOG_RATIO = 30


def curves_figure(*panels: "Panel") -> Sheet:
    """One panel, or several in rows of three."""
    columns = min(len(panels), 3)
    rows = -(-len(panels) // columns)
    figure = Sheet(figsize=(5.2 if columns == 1 else 4 * columns, 3.4 * rows), layout="constrained")
    for place, panel in enumerate(panels):
        axes = figure.add_subplot(rows, columns, place + 1)
        every: list[Any] = [point for points in panel.curves.values() for point in points]
        names = list(dict.fromkeys(point[0] for point in every if isinstance(point[0], str)))
        handles = []
        for number, points in enumerate(panel.curves.values()):
            shift = 0.4 * ((number + 0.5) / len(panel.curves) - 0.5)
            table: list[Any] = [(names.index(x) + shift if isinstance(x, str) else x, *rest) for x, *rest in points]
            x, mean, low, high = np.array(sorted(table, key=lambda row: row[0]), float).reshape(-1, 4).T
            style = MARKERS[number % len(MARKERS)] + ("" if names else "-")
            bars = np.clip([mean - low, high - mean], 0, None)
            handles.append(axes.errorbar(x, mean, bars, fmt=style, markersize=4, linewidth=1.3, capsize=3))
        tidy(axes, label(panel.x_label), fill(label(panel.y_label), 36))
        if names:
            slant: Any = {"rotation": 25, "ha": "right"} if sum(map(len, names)) > 45 else {}
            axes.set_xticks(range(len(names)), [label(name, 24) for name in names], **slant)
            axes.set_xlim(-0.5, len(names) - 0.5)
        for column, set_scale in (0, axes.set_xscale), (1, axes.set_yscale):
            values = [point[column] for point in every if isinstance(point[column], int | float)]
            if values and min(values) > 0 and max(values) >= LOG_RATIO * min(values):
                set_scale("log")
        if len(panel.curves) > 1:
            axes.legend(handles, [label(name, 40) for name in panel.curves], frameon=False, fontsize=8)
    return figure
