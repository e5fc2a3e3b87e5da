"""A network as a figure."""

from collections.abc import Collection, Iterable

import numpy as np
from matplotlib.axes import Axes

from orchestrator.report.layout import Points
from orchestrator.report.sheet import BLUE, GREY, RED, Sheet, label
from topologies import Network

MAX_LABELLED_NODES = 60
# Past this many links, they are one picture inside the SVG or PDF.
MAX_VECTOR_LINKS = 50_000
# Agg fails on a line with too many pieces.
LINKS_PER_LINE = 2000


def draw_network(network: Network, points: Points, faulty: Collection[int] = (), cut: Collection[int] = ()) -> Sheet:
    """`faulty` nodes and `cut` links, by their places, are marked."""
    count = len(points)
    shape = np.clip(np.ptp(points.imag) / (np.ptp(points.real) or 1), 0.35, 1)
    figure = Sheet(figsize=(6.4, 6 * shape + 0.4))
    axes = figure.add_axes((0.02, 0.07 if faulty or cut else 0.02, 0.96, 0.91))
    width = float(np.clip(12 / np.sqrt(len(network.links) + 1), 0.2, 0.9))
    _draw_links(axes, network, points, (k for k in range(len(network.links)) if k not in cut), GREY, "-", width)
    _draw_links(axes, network, points, sorted(cut), RED, "--", 1)
    size, flat = float(np.clip(70 / np.sqrt(count), 0.6, 8)), len(network.links) > MAX_VECTOR_LINKS
    axes.plot(points.real, points.imag, "o", color=BLUE, markersize=size, markeredgewidth=0, rasterized=flat)
    if faulty:
        marked = points[sorted(faulty)]
        axes.plot(marked.real, marked.imag, "X", color=RED, markersize=size + 3, label="crashed, late or paused")
    if cut:
        axes.plot([], [], "--", color=RED, linewidth=1, label="cut at some time")
    if faulty or cut:
        figure.legend(loc="lower center", ncols=2, frameon=False, fontsize=9)
    if count <= MAX_LABELLED_NODES:
        for name, point in zip(network.names, points, strict=True):
            axes.annotate(label(name, 16), (point.real, point.imag), (4, 4), textcoords="offset points", fontsize=7)
    axes.margins(0.08)
    axes.set_aspect("equal", "datalim")
    axes.set_axis_off()
    return figure


def _draw_links(
    axes: Axes, network: Network, points: Points, places: Iterable[int], colour: str, style: str, width: float
) -> None:
    """As a few broken lines, which are drawn and written far faster than one line for each link."""
    ends = points[np.array([network.links[place] for place in places], int).reshape(-1, 2)]
    for start in range(0, len(ends), LINKS_PER_LINE):
        line = np.pad(ends[start : start + LINKS_PER_LINE], ((0, 0), (0, 1)), constant_values=np.nan).ravel()
        axes.plot(line.real, line.imag, style, color=colour, linewidth=width, rasterized=len(ends) > MAX_VECTOR_LINKS)
