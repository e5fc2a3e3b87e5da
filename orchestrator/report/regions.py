"""The SPS regions of a result, as objects that can be kept, asked and drawn."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations
from textwrap import fill
from typing import TYPE_CHECKING

import numpy as np

from nodeagent.estimators import region as pure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from orchestrator.result import Result

MOST_PANELS = 6


class Region(pure.Region):
    """A region that knows its parameters' names and, for generated data, their true values."""

    names: Sequence[str] | None = None
    truth: Sequence[float] | None = None

    def plot(self, pairs: Sequence[tuple[int, int]] | None = None) -> Figure:
        """Its projections on pairs of parameters, counted from 0: see `plot_regions`."""
        return plot_regions({f"{100 * self.level:g}% region": self}, pairs, self.names, self.truth)


def region_of(result: Result, node: object = None) -> Region:
    """The region of the node with this name, or by default of the first node that has one."""
    candidates = result.nodes if node is None else [result.node(node)]
    holder = next((each for each in candidates if each.result and "region" in each.result), None)
    if holder is None or holder.result is None:
        raise ValueError(f"{'no node has a' if node is None else f'node {node} has no'} region in this result")
    region = Region.from_json(result.extras["regions"][holder.result["region"]])
    region.names = result.extras["parameters"]
    region.truth = None if holder.right is None else holder.truth
    return region


def plot_regions(
    regions: Mapping[str, pure.Region],
    pairs: Sequence[tuple[int, int]] | None = None,
    names: Sequence[str] | None = None,
    truth: Sequence[float] | None = None,
) -> Figure:
    """Labelled regions, one panel for each pair of parameters: by default all pairs of up to four, else neighbours."""
    from orchestrator.report.sheet import Sheet

    count = len(next(iter(regions.values())).centre)
    names = names or [f"p{number + 1}" for number in range(count)]
    if pairs is None:
        pairs = list(combinations(range(count), 2)) if count <= 4 else [(k, k + 1) for k in range(count - 1)]
        pairs = pairs[:MOST_PANELS] or [(0, 0)]
    if np.shape(pairs)[1:] != (2,) or not np.isin(pairs, range(count)).all():
        raise ValueError(f"pairs must list parameters by number, from 0 to {count - 1}, such as [(0, {count - 1})]")
    columns = min(len(pairs), 3)
    rows = -(-len(pairs) // columns)
    figure = Sheet(figsize=(max(3.4 * columns, 5), 3.2 * rows + 0.4), layout="constrained")
    for place, (first, second) in enumerate(pairs):
        axes = figure.add_subplot(rows, columns, place + 1)
        draw_projection(axes, regions, first, second, truth)
        axes.set_xlabel(names[first], parse_math=False)
        axes.set_ylabel(names[second] if first != second else "", parse_math=False)
    entries = {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    legend = figure.legend(entries.values(), entries, loc="outside upper center", ncols=5, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def draw_projection(
    axes: Axes, regions: Mapping[str, pure.Region], first: int, second: int, truth: Sequence[float] | None = None
) -> None:
    """Each region with its outer box and estimate, or the reason why it cannot be drawn. One parameter gives a bar."""
    pair, alone, undrawn = [first, second], first == second, []
    for number, (label, region) in enumerate(regions.items()):
        colour, box = f"C{number}", region.box
        if box is None or not np.isfinite(box[pair]).all():
            undrawn.append(fill(f"{label}: {region.reason}", 48))
            continue
        (left, right), (bottom, top) = box[pair]
        if alone:
            axes.plot([left, right], [number, number], color=colour, linewidth=8, alpha=0.4, label=label)
        else:
            outline = region.outline(first, second)
            assert outline is not None
            axes.fill(*outline.T, facecolor=(colour, 0.25), edgecolor=colour, label=label)
            axes.plot([left, right, right, left, left], [bottom, bottom, top, top, bottom], ":", color=colour)
        axes.plot(region.centre[first], number if alone else region.centre[second], "o", color=colour, markersize=4)
    if len(undrawn) < len(regions):
        axes.plot([], [], ":o", color="grey", markersize=4, label="estimate" if alone else "estimate, outer box")
        if truth is not None:
            axes.plot(truth[first], 0 if alone else truth[second], "*", color="black", markersize=9, label="truth")
        axes.locator_params(nbins=5)
    else:
        axes.set(xticks=[], yticks=[])
    if alone:
        axes.set_yticks([])
    axes.set_title("\n".join(undrawn), loc="left", fontsize=8, parse_math=False)
