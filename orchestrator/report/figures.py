"""The figures of a run. Their margins are fixed: automatic layout would double the time that they take."""

import warnings
from collections import Counter

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from orchestrator.report.course import Course, Floats, course_of, spells_of
from orchestrator.report.graph import draw_network
from orchestrator.report.layout import Points, layout
from orchestrator.report.regions import plot_regions, region_of
from orchestrator.report.sheet import BLUE, GREEN, GREY, RED, Sheet, label, tidy
from orchestrator.result import Result
from orchestrator.validation import ScenarioError, check_keys, printable

KINDS = ("estimates", "regions", "bytes", "traffic", "network")
MAX_LINES = 60
MAX_TRUTHS = 8
MAX_REGIONS = 4
MAX_NAMED_BARS = 40
MAX_FAULT_LINES = 12


def plot(result: Result, kind: str | None) -> Figure:
    kind = kind or ("regions" if result.extras.get("regions") else "estimates")
    check_keys([kind], KINDS, "figure")
    if kind == "network":
        return network_figure(result, layout(result.graph))
    if kind == "regions":
        return regions_figure(result)
    if kind == "bytes":
        return bytes_figure(result)
    return (estimates_figure if kind == "estimates" else traffic_figure)(result, course_of(result))


def network_figure(result: Result, points: Points) -> Figure:
    index = result.graph.index
    faulty = {index[fault.nodes[0]] for fault in result.faults if fault.kind in ("crash", "join", "pause")}
    return draw_network(result.graph, points, faulty, {link for spell in spells_of(result) for link in spell.links})


def estimates_figure(result: Result, course: Course) -> Figure:
    """Above, the estimates against the truth. Below, how far the nodes have got."""
    figure, ticks = Sheet(figsize=(6.4, 4.8)), course.ticks
    upper, lower = figure.add_axes((0.12, 0.38, 0.85, 0.54)), figure.add_axes((0.12, 0.1, 0.85, 0.19))
    estimates = course.estimates
    if np.isfinite(estimates).any():
        _spread(upper, ticks, estimates)
    else:
        upper.text(0.5, 0.7, "no node had a running estimate", color=GREY, ha="center", transform=upper.transAxes)
    truths = Counter(row.tobytes() for row in course.truths if np.isfinite(row).any())
    for place, (truth, _) in enumerate(truths.most_common(MAX_TRUTHS)):
        name = "_" if place else "true size" if result.protocol == "sps" else "truth"
        upper.step(ticks, np.frombuffer(truth), "--", where="post", color="black", linewidth=1.1, label=name)
    low, high = course.limits()
    upper.set_ylim(low - 0.06 * (high - low), high + 0.1 * (high - low))
    tidy(upper, "", course.quantity)
    upper.tick_params(labelbottom=False)

    ended = np.array([node.ticks if node.outcome == "stopped" else np.inf for node in result.nodes])
    shares = {
        "with an estimate": (np.isfinite(estimates), BLUE),
        "stopped": (ended[:, None] <= ticks, GREEN),
        **({"down": (course.down, RED)} if course.down.any() else {}),
    }
    for name, (holds, colour) in shares.items():
        lower.step(ticks, holds.sum(0), where="post", color=colour, linewidth=1.3, label=name)
    lower.set(ylim=(-0.06 * len(ended), 1.06 * len(ended)), yticks=[0, len(ended)])
    tidy(lower, "tick", "nodes")
    _over_time(upper, result, ticks)
    _over_time(lower, result, ticks, name_faults=False)
    return figure


def traffic_figure(result: Result, course: Course) -> Figure:
    figure = Sheet(figsize=(6.4, 3.8))
    axes = figure.add_axes((0.14, 0.14, 0.83, 0.76))
    _spread(axes, course.ticks, course.sent_bytes)
    tidy(axes, "tick", "payload sent so far")
    _in_bytes(axes)
    _over_time(axes, result, course.ticks)
    return figure


def bytes_figure(result: Result) -> Figure:
    """Payload bytes of each node, the busiest sender first."""
    nodes = sorted(result.nodes, key=lambda node: (-node.payload_bytes_sent, -node.payload_bytes_received))
    named = len(nodes) <= MAX_NAMED_BARS
    names = [label(node.name, 12) for node in nodes] if named else []
    upright = sum(map(len, names)) > 50
    bottom = 0.12 + (0.016 * max(map(len, names)) if upright else 0.02)
    figure, height = Sheet(figsize=(6.4, 3.8)), (0.9 - bottom) / 2
    for row, (key, colour) in enumerate([("sent", BLUE), ("received", GREEN)]):
        axes = figure.add_axes((0.14, bottom + (1 - row) * (height + 0.06), 0.83, height))
        values = np.array([getattr(node, f"payload_bytes_{key}") for node in nodes], float)
        # One outline for all the bars, with a gap after each while they are few.
        gap = 0.1 if len(nodes) <= 150 else 0
        edges = np.arange(len(nodes))[:, None] + np.array([0.5 + gap, 0.5 + gap, 1.5 - gap, 1.5 - gap])
        tops = values[:, None] * (np.array([0, 1, 1, 0]) if gap else np.ones(4))
        axes.fill_between(edges.ravel(), tops.ravel(), color=colour, linewidth=0)
        tidy(axes, "node" + ", by rank" * (not named) if row else "", key)
        _in_bytes(axes)
        axes.set_xlim(0.4, len(nodes) + 0.6)
        if not row:
            axes.set_xticks([])
        elif named:
            axes.set_xticks(range(1, len(nodes) + 1), names, fontsize=7, rotation=90 * upright)
    return figure


def regions_figure(result: Result) -> Figure:
    """The regions that most nodes hold."""
    holders: dict[int, list[str]] = {}
    for node in result.nodes:
        if node.result and "region" in node.result and "regions" in result.extras:
            holders.setdefault(node.result["region"], []).append(node.name)
    if not holders:
        raise ScenarioError("no node has a region in this result: plot 'estimates', or run sps")
    regions = {}
    for names in sorted(holders.values(), key=len, reverse=True)[:MAX_REGIONS]:
        region = region_of(result, names[0])
        others = f" and {len(names) - 1:,} more" * (len(names) > 1)
        who = "every node" if len(names) == len(result.nodes) else f"node {printable(names[0])[:20]}{others}"
        regions[f"{100 * region.level:g}%, {who}"] = region
    return plot_regions(regions, None, [printable(name) for name in region.names or ()], region.truth)


def _spread(axes: Axes, ticks: Floats, values: Floats) -> None:
    """The range and the median over all nodes, and the lines of an even sample of them."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All-NaN")
        low, middle, high = np.nanmin(values, 0), np.nanmedian(values, 0), np.nanmax(values, 0)
    axes.fill_between(ticks, low, high, step="post", color=BLUE, alpha=0.12, linewidth=0, label="range")
    sample = values[:: -(-len(values) // MAX_LINES)]
    lines = np.pad(sample, ((0, 0), (0, 1)), constant_values=np.nan).ravel()
    name = "each node" if len(sample) == len(values) else f"{len(sample)} of the nodes"
    times = np.tile(np.append(ticks, ticks[-1]), len(sample))
    axes.step(times, lines, where="post", color=BLUE, alpha=0.35, linewidth=0.5, label=name)
    axes.step(ticks, middle, where="post", color=BLUE, linewidth=2, label="median")


def _over_time(axes: Axes, result: Result, ticks: Floats, name_faults: bool = True) -> None:
    faults = sorted({fault.tick for fault in result.faults})
    if faults:
        height = 1 if len(faults) <= MAX_FAULT_LINES else 0.04
        name, across = "fault" if name_faults else "_", axes.get_xaxis_transform()
        axes.vlines(faults, 0, height, RED, ":" if height == 1 else "-", label=name, linewidth=1, transform=across)
    axes.set_xlim(0, ticks[-1] * 1.01)
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, steps=[1, 2, 5, 10]))
    if axes.get_legend_handles_labels()[0]:
        style = {"frameon": False, "fontsize": 9, "handlelength": 1.5, "columnspacing": 1.3, "borderaxespad": 0}
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=5, **style)


def _in_bytes(axes: Axes) -> None:
    axes.set_ylim(0, max(axes.get_ylim()[1], 1))
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(EngFormatter("B"))
