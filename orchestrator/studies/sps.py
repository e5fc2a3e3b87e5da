"""`gossiplab reproduce sps`: Figures 1 to 7 of the distributed SPS paper, and its counts beside ours.

Node #1 is the first node with 11 neighbours, which is what the paper's counts imply. The paper shows one draw of the
noise; each point of our curves is the median over several.
"""

import csv
import math
from pathlib import Path
from statistics import median_low
from typing import Any, NamedTuple

from orchestrator.networks import network_of
from orchestrator.result import Result
from orchestrator.running import run
from orchestrator.scenario import Scenario
from orchestrator.studies import sps_figures
from orchestrator.studies.parallel import map_ordered
from orchestrator.studies.sps_figures import DEFAULT, Curves
from orchestrator.tasks.sps import PAPER

FILES = ("curves.csv", "table.md", *(f"figure{number}.{suffix}" for number in range(1, 8) for suffix in ("png", "pdf")))
DEFAULT_RUNS = 11
NEIGHBOURS = 11
LARGE = Scenario("sps", nodes=100, radius=0.18, network_seed=1, engine="simulator", preset="paper")
SMALL = LARGE.replace(nodes=50, radius=0.34)

CONSENSUS_ROUNDS = (1, 2, 3, 4, 6, 9, 14, 20, 30, 50)
# Each curve's parameters, point by point.
POINTS: dict[str, list[dict[str, Any]]] = {
    "flooding": [{"rounds": rounds} for rounds in (1, 2, 3, 4, 5, 6, 8, 11, 16)],
    "consensus": [{"strategy": "consensus", "rounds": rounds} for rounds in CONSENSUS_ROUNDS],
    "mixed": [{"strategy": "mixed", "rounds": rounds} for rounds in CONSENSUS_ROUNDS],
    DEFAULT: [*({"budget": budget} for budget in (44, 100, 200, 400, 800, 1600)), {}],
}


class Point(NamedTuple):
    network: Scenario
    curve: str
    params: dict[str, Any]


def reproduce(out: Path, runs: int | None = None) -> str:
    """Write the figures, `curves.csv` and `table.md` into `out`, and return the table."""
    runs = runs or DEFAULT_RUNS
    points = [Point(size, curve, params) for size in (LARGE, SMALL) for curve in POINTS for params in POINTS[curve]]
    draws = map_ordered(_measure, [(point, seed) for point in points for seed in range(1, runs + 1)], "sps")
    curves: dict[int | None, Curves] = {LARGE.nodes: {}, SMALL.nodes: {}}
    with (out / "curves.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["nodes", "curve", "rounds", "budget", "values_received", "diameter"])
        for place, (network, curve, params) in enumerate(points):
            values, diameter = map(median_low, zip(*draws[place * runs : (place + 1) * runs], strict=True))
            curves[network.nodes].setdefault(curve, []).append((values, diameter))
            table.writerow([network.nodes, curve, params.get("rounds"), params.get("budget"), values, diameter])
    large, small = curves[LARGE.nodes], curves[SMALL.nodes]

    name = _watched(LARGE)
    one, four, thirty = (_run(Point(LARGE, "consensus", {"strategy": "consensus", "rounds": k})) for k in (1, 4, 30))
    flooded = _run(Point(LARGE, "flooding", {}))
    regions = {"4 consensus rounds": four, "30 consensus rounds": thirty, "complete flooding": flooded}
    figures = [
        sps_figures.network(flooded.graph, name),
        *sps_figures.projections({label: result.region(name) for label, result in regions.items()}),
        sps_figures.diameters({curve: large[curve] for curve in large if curve != "mixed"}, LARGE.nodes, runs),
        sps_figures.diameters(large, LARGE.nodes, runs),
        sps_figures.diameters(small, SMALL.nodes, runs),
    ]
    for number, figure in enumerate(figures, 1):
        for suffix in "png", "pdf":
            figure.savefig(out / f"figure{number}.{suffix}", dpi=130)

    hops = flooded.graph.diameter()
    spread = _run(Point(LARGE, "flooding", {"rounds": hops}))
    default = _run(Point(LARGE, DEFAULT, {}))
    rows = [
        (f"Values, at a node with {NEIGHBOURS} neighbours", "Paper", "Ours"),
        ("In one consensus message", "90", f"{_values(one, name) / NEIGHBOURS:g}"),
        ("Received in 4 consensus rounds", "3,960", f"{_values(four, name):,}"),
        ("Received in 30 consensus rounds", "29,700", f"{_values(thirty, name):,}"),
        (f"Flooding for the {hops} rounds that fill every table", "49,540", f"{_values(spread, name):,}"),
        ("Flooding until neighbours' digests agree", "", f"{_values(flooded, name):,}"),
        ("Default flooding", "", f"{_values(default, name):,}"),
    ]
    for nodes, own in curves.items():
        rows += [
            (f"At which consensus beats flooding, {nodes} nodes", "none" * (own is large), _lead(own, "consensus")),
            (f"At which mixed beats flooding, {nodes} nodes", "some", _lead(own, "mixed")),
        ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ("-" * widths[0], "-" * widths[1], "-" * widths[2]))
    lines = [f"| {a:<{widths[0]}} | {b:>{widths[1]}} | {c:>{widths[2]}} |" for a, b, c in rows]
    text = "\n".join(lines) + (
        "\n\nThe paper gives neither its graph nor its number of flooding rounds, and each round with full tables adds "
        f"{400 * NEIGHBOURS:,} values.\n"
        "A strategy beats flooding if its box is over 1% smaller than after the last whole round of flooding that\n"
        "costs no more. The figures join the points by lines, which flatters flooding between its rounds.\n"
    )
    (out / "table.md").write_text(text, encoding="utf-8")
    return text


def _watched(scenario: Scenario) -> str:
    network = network_of(scenario)
    misses = [abs(len(neighbours) - NEIGHBOURS) for neighbours in network.neighbours]
    return network.names[misses.index(min(misses))]


def _run(point: Point, seed: int = 1) -> Result:
    if point.curve == DEFAULT:  # On the same data as the preset.
        return run(point.network.replace(seed=seed, preset=None, params={"variance": PAPER["variance"]} | point.params))
    return run(point.network.replace(seed=seed, params=point.params))


def _values(result: Result, name: str) -> int:
    return int((result.node(name).result or {})["values_received"])


def _measure(job: tuple[Point, int]) -> tuple[int, float]:
    result, name = _run(*job), _watched(job[0].network)
    return _values(result, name), result.region(name).diameter


def _lead(curves: Curves, curve: str) -> str:
    ahead = [
        f"{values:,}"
        for values, diameter in curves[curve]
        if diameter < 0.99 * min((size for cost, size in curves["flooding"] if cost <= 1.01 * values), default=math.inf)
    ]
    return "; ".join(ahead) or "none"
