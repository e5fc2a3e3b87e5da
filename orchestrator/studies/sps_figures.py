"""The three kinds of figure in the distributed SPS paper."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

from orchestrator.report.regions import Region, plot_regions
from topologies import Network

DEFAULT = "default flooding"
# The paper draws consensus in blue.
STYLES = {"consensus": "C0o-", "flooding": "C3s-", "mixed": "C2^-", DEFAULT: "kD--"}

Curves = dict[str, list[tuple[float, float]]]
"""For each label, its points: (values received, diameter)."""


def network(graph: Network, watched: str) -> Figure:
    """Figure 1."""
    figure = Figure(figsize=(5, 5), layout="constrained")
    axes, places = figure.add_subplot(aspect="equal", xlim=(0, 1), ylim=(0, 1)), np.array(graph.positions)
    axes.add_collection(LineCollection(list(places[np.array(graph.links)]), colors="0.75", linewidths=0.6))
    axes.plot(*places.T, "o", markersize=4, clip_on=False)
    axes.plot(*places[graph.index[watched]], "C3o", markersize=9, label="node #1", clip_on=False)
    axes.set_title(f"{len(graph.names)} nodes, {len(graph.links)} links", loc="left")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False, borderaxespad=0)
    return figure


def projections(regions: Mapping[str, Region]) -> list[Figure]:
    """Figures 2 to 4, on common scales so that the shrinking shows."""
    figures = [
        plot_regions({f"90% region after {label}": region}, [(0, 1), (1, 2)], truth=region.truth)
        for label, region in regions.items()
    ]
    for panels in zip(*(figure.axes for figure in figures), strict=True):
        drawn = [axes for axes in panels if axes.patches]
        limits = np.array([axes.axis() for axes in drawn])
        for axes in drawn:
            axes.set(xlim=(limits[:, 0].min(), limits[:, 1].max()), ylim=(limits[:, 2].min(), limits[:, 3].max()))
    return figures


def diameters(curves: Curves, nodes: int | None, runs: int) -> Figure:
    """Figures 5 to 7. A point whose median region is unbounded is left out."""
    figure = Figure(figsize=(6.4, 4.2), layout="constrained")
    axes = figure.add_subplot(xscale="log", yscale="log")
    for label, points in curves.items():
        bounded = np.array([point for point in sorted(points) if 0 < point[1] < math.inf]).reshape(-1, 2)
        axes.plot(*bounded.T, STYLES[label], markersize=4, label=label)
    axes.set(xlabel="values received at node #1", ylabel="diameter of the outer box")
    axes.set_title(f"{nodes} nodes, median of {runs} draws", loc="left")
    axes.yaxis.set_major_formatter(ScalarFormatter())
    axes.yaxis.set_minor_formatter(ScalarFormatter())
    axes.grid(which="both", color="0.92")
    axes.legend(frameon=False)
    return figure
