"""Figures 2 to 9 of the cardinality paper."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from nodeagent.estimators import continuous, lcm
from orchestrator.studies.sweep_intervals import Estimate
from topologies import Network

SIZE = 40
MAX_SIZE = 80
P = 0.5
COLOURS = {"ems": "C0", "bas": "C3"}
TRACES_SHOWN = 6


class Run(NamedTuple):
    """Each node's answer, and the communication step at which it last changed."""

    sizes: list[float]
    settled_steps: list[int | None]

    def known_steps(self) -> list[int]:
        return [step for step in self.settled_steps if step is not None]


Runs = Mapping[tuple[str, int], Sequence[Run]]
"""By protocol and number of trials."""


def _panel(title: str, **settings: Any) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(6.8, 4.2), layout="constrained")
    axes = figure.add_subplot(**settings)
    axes.set_title(title, loc="left")
    axes.grid(color="0.92")
    axes.set_axisbelow(True)
    return figure, axes


def likelihood() -> Figure:
    """Figure 2."""
    figure, axes = _panel("Likelihood of the average f = 0.8, at p = 0.5", xlabel="size S", ylabel="P[f; S, p]")
    sizes = range(1, 31)
    axes.stem(sizes, [lcm.likelihood(Fraction(4, 5), size, P) for size in sizes], basefmt=" ")
    return figure


def estimator() -> Figure:
    """Figure 3."""
    figure, axes = _panel("The estimate from one trial, $S_{max}$ = 20", xlabel="average f", ylabel=r"$\hat S$")
    averages = sorted({Fraction(ones, size) for size in range(1, 21) for ones in range(size + 1)})
    places, sizes = list(map(float, averages)), [lcm.lcm_size([average], 20) for average in averages]
    axes.vlines(places, 0, sizes, colors="0.8", linewidths=0.6)
    axes.plot(places, sizes, "o", markersize=3)
    axes.set(ylim=(0, 21), yticks=range(0, 21, 5))
    return figure


def alpha() -> Figure:
    """Figure 4."""
    figure, axes = _panel("The chance that one trial misses", xlabel="p", ylabel="α(p, S)", xlim=(0, 1), ylim=(0, 1))
    chances = np.linspace(0, 1, 201).tolist()
    for size in 6, 11, 12, 24, 30:
        axes.plot(chances, [lcm.alpha(p, size) for p in chances], linewidth=1, label=f"S = {size}")
    axes.plot(chances, [lcm.worst_alpha(p, 30) for p in chances], "k--", label="α*(p, 30)")
    p, worst = lcm.best_p(30)
    axes.plot(p, worst, "k*", markersize=13, label=f"({p:.2f}, {worst:.2f})")
    figure.legend(loc="outside right center", frameon=False)
    return figure


def best_p() -> Figure:
    """Figure 5."""
    figure, axes = _panel("The best p, and the worst chance of a miss", xlabel="$S_{max}$", ylim=(0, 1))
    bounds = np.arange(2, 101)
    best, worst = np.array([lcm.best_p(bound) for bound in bounds.tolist()]).T
    at_half = np.maximum.accumulate([lcm.alpha(0.5, size) for size in bounds.tolist()])
    for values, label in (at_half, "α*(0.5, $S_{max}$)"), (worst, r"$\bar\alpha(S_{max})$"), (best, "p*($S_{max}$)"):
        axes.step(bounds, values, where="post", label=label)
    changes = bounds[1:][np.abs(np.diff([best, worst, at_half])).max(axis=0) > 1e-9]
    axes.plot(changes, 0 * changes, "ko", fillstyle="none", clip_on=False, label="a change")
    axes.axhline(0.85, color="0.5", linestyle=":", label="0.85")
    figure.legend(loc="outside right center", frameon=False)
    return figure


def bounds() -> Figure:
    """Figure 6."""
    figure, axes = _panel(
        "The chance of a wrong size at p*, $S_{max}$ = 20", xlabel="trials M", ylabel=r"P[$\hat S$ ≠ S]", yscale="log"
    )
    trials, (p, _) = range(1, 11), lcm.best_p(20)
    low, high = zip(*(lcm.error_bounds(20, count) for count in trials), strict=True)
    axes.plot(trials, high, "k--", label="upper bound")
    for size in 6, 9, 15, 7, 13, 19:
        axes.plot(trials, [lcm.error_chance(size, p, m) for m in trials], "o-", markersize=3, label=f"S = {size}")
    axes.plot(trials, low, "k:", label="lower bound")
    figure.legend(loc="outside right center", frameon=False)
    return figure


def one_run(graph: Network, traces: Mapping[str, Sequence[Sequence[float]]]) -> Figure:
    """Figure 7. A trace is one node's estimate after each of its communication steps."""
    figure = Figure(figsize=(12, 3.9), layout="constrained")
    network, *panels = figure.subplots(1, 3)
    places = np.array(graph.positions)
    network.add_collection(LineCollection(list(places[np.array(graph.links)]), colors="0.8", linewidths=0.6))
    network.plot(*places.T, "o", color="0.5", markersize=4, clip_on=False)
    network.set(aspect="equal", xlim=(0, 1), ylim=(0, 1))
    network.set_title(f"(a) {SIZE} nodes, radius 0.3", loc="left")
    for node in range(TRACES_SHOWN):
        network.plot(*places[node], "o", color=f"C{node}", markersize=8, clip_on=False)
    for axes, letter, (name, own) in zip(panels, "bc", traces.items(), strict=True):
        for trace in own[:TRACES_SHOWN]:
            axes.step(range(len(trace)), trace, where="post", linewidth=1)
        axes.axhline(SIZE, color="k", linestyle=":", label="true size")
        axes.set(xlabel="the node's communication steps", ylabel="estimate")
        axes.set_title(f"({letter}) {name.upper()}, M = 5", loc="left")
        axes.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    return figure


def distributions(measured: Runs) -> Figure:
    """Figure 8."""
    figure = Figure(figsize=(10, 6.5), layout="constrained")
    for (times, estimates), letters, trials in zip(figure.subplots(2, 2), ("ab", "cd"), (1, 5), strict=True):
        for name, colour in COLOURS.items():
            runs = measured[name, trials]
            steps = [step for each in runs for step in each.known_steps()]
            sizes = [size for each in runs for size in each.sizes]
            _shares(times, np.maximum(steps, 1), np.unique(np.geomspace(1, 4000, 37).round()), name, colour)
            _shares(estimates, np.minimum(sizes, 3 * SIZE), np.arange(-1, 3 * SIZE + 2, 2), name, colour)
        times.set(xscale="log", xlabel="communication steps until the last change", ylabel="share of nodes")
        estimates.set(xlabel=f"final estimate (the last bar is {3 * SIZE} and over)", yscale="log")
        for axes, letter in zip((times, estimates), letters, strict=True):
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=None if axes is times else 1))
            axes.set_title(f"({letter}) M = {trials}, {len(runs):,} runs", loc="left")
            axes.legend(frameon=False)
    return figure


def _shares(axes: Axes, values: Any, edges: Any, name: str, colour: str) -> None:
    shares = np.histogram(values, edges)[0] / max(1, len(values))
    axes.stairs(shares, edges, fill=True, alpha=0.6, color=colour, label=name.upper())


def errors(measured: Mapping[tuple[str, int], Estimate], runs: int) -> Figure:
    """Figure 9. A measured MSE of zero has no place on the log scale, and the legend says so."""
    figure, axes = _panel(f"Relative MSE on {SIZE} nodes", xlabel="trials M", ylabel="relative MSE", yscale="log")
    trials = range(1, 11)
    exact = {"ems": [continuous.max_mse(m) for m in trials], "bas": [lcm.lcm_mse(SIZE, P, m) for m in trials]}
    for name, colour in COLOURS.items():
        axes.plot(trials, exact[name], color=colour, label=f"{name.upper()}, perfect consensus")
        own = {count: mse for (protocol, count), mse in measured.items() if protocol == name}
        shown = {count: mse for count, mse in own.items() if mse.mean}
        perfect = ", ".join(str(count) for count in own if count not in shown)
        label = f"{name.upper()}, {runs:,} runs" + (f" (no miss at M = {perfect})" if perfect else "")
        axes.plot(list(shown), [mse.mean for mse in shown.values()], "o", color=colour, label=label)
        for count, (mean, low, high) in shown.items():
            if low is not None and high is not None:
                # An interval that reaches zero is drawn dotted, down to a hundredth of the mean.
                axes.vlines(count, max(low, mean / 100), high, colour, "solid" if low > 0 else "dotted")
    axes.set_xticks(trials)
    axes.legend(frameon=False)
    return figure
