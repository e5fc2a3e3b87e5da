"""`gossiplab reproduce cardinality`: Figures 2 to 9 of the cardinality paper, and its numbers beside ours.

Figures 2 to 6 are calculated. Figures 7 to 9 come from runs of `--preset paper`, each on a new graph.
"""

import csv
from collections.abc import Callable, Sequence
from itertools import product
from math import inf, log10
from pathlib import Path
from typing import Any

import numpy as np

from nodeagent.estimators import continuous, lcm
from nodeagent.protocols.cardinality import AverageConsensus, Heuristic, MaxConsensus
from orchestrator.running import run
from orchestrator.scenario import Scenario
from orchestrator.studies import cardinality_figures as figures
from orchestrator.studies.cardinality_figures import SIZE, P, Run, Runs
from orchestrator.studies.parallel import map_ordered
from orchestrator.studies.sweep_intervals import Estimate, mean_interval, wilson

FILES = (*(f"figure{number}.{suffix}" for number in range(2, 10) for suffix in ("png", "pdf")), "runs.csv", "table.md")

DEFAULT_RUNS = 150
TRIALS = (1, 5, 10)
NETWORK = Scenario(nodes=SIZE, radius=0.3, engine="simulator", schedule="poisson")
# The 1/M and 2/M are limits, and need no network: they are checked on perfect consensus with many trials.
MANY_TRIALS = 200
DRAWS = 10_000


def reproduce(out: Path, runs: int | None = None) -> str:
    """Write the figures, `runs.csv` and `table.md` into `out`, and return the table."""
    count = runs or DEFAULT_RUNS
    cases = list(product(("bas", "ems"), TRIALS))
    flat = map_ordered(_measure, [(*case, seed) for case in cases for seed in range(1, count + 1)], "cardinality")
    measured = {case: flat[place * count : (place + 1) * count] for place, case in enumerate(cases)}
    with (out / "runs.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["protocol", "trials", "seed", "node", "size", "settled_step"])
        for case, own in measured.items():
            for seed, each in enumerate(own, 1):
                table.writerows((*case, seed, node, *values) for node, values in enumerate(zip(*each, strict=True)))

    ems, bas = (run(NETWORK.replace(protocol=kind)) for kind in (TracedMax, TracedAverage))
    traces = {
        name: [node.result["trace"] for node in result.nodes if node.result]
        for name, result in (("ems", ems), ("bas", bas))
    }
    drawn = [
        figures.likelihood(),
        figures.estimator(),
        figures.alpha(),
        figures.best_p(),
        figures.bounds(),
        figures.one_run(bas.graph, traces),
        figures.distributions(measured),
        figures.errors({case: _mse(own) for case, own in measured.items()}, count),
    ]
    for number, figure in enumerate(drawn, 2):
        for suffix in "png", "pdf":
            figure.savefig(out / f"figure{number}.{suffix}", dpi=130)

    text = _table(measured, count)
    (out / "table.md").write_text(text, encoding="utf-8")
    return text


class Traced(Heuristic):
    """Keeps the estimate after each communication step, which is Figure 7's time axis."""

    def start(self) -> None:
        super().start()
        self.trace = [self.estimate or 0]

    def step(self, size: float | None, changed: bool, own: bool) -> None:
        super().step(size, changed, own)
        self.trace.append(size or 0)

    def result(self) -> dict[str, Any]:
        return {"trace": self.trace}


class TracedMax(Traced, MaxConsensus):
    Params = MaxConsensus.Params


class TracedAverage(Traced, AverageConsensus):
    Params = AverageConsensus.Params


def _measure(job: tuple[str, int, int]) -> Run:
    protocol, trials, seed = job
    result = run(NETWORK.replace(protocol=protocol, preset="paper", seed=seed, params={"trials": trials}))
    answers = [node.result or {} for node in result.nodes]
    # As in the paper, a node with no estimate counts as 0.
    return Run([answer.get("size", 0) for answer in answers], [answer.get("settled_step") for answer in answers])


# The nodes of a run share their draws, so each run is one observation.
def _mse(runs: Sequence[Run]) -> Estimate:
    return mean_interval([float(np.mean((np.array(each.sizes) / SIZE - 1) ** 2)) for each in runs])


def _steps(runs: Sequence[Run]) -> Estimate:
    return mean_interval([float(np.mean(steps)) for each in runs if (steps := each.known_steps())] or [inf])


def _scaled_mse(estimate: Callable[[Any], float]) -> Estimate:
    random = np.random.default_rng(1)
    return mean_interval([MANY_TRIALS * (estimate(random) / SIZE - 1) ** 2 for _ in range(DRAWS)])


def _orders(larger: Estimate, smaller: Estimate) -> Estimate:
    """log10 of the ratio, between the far ends of the two intervals."""

    def of(top: float | None, bottom: float | None) -> float:
        return inf if not bottom or bottom < 0 else log10(top / bottom) if top and top > 0 else -inf

    if larger.low is None:
        return Estimate(of(larger.mean, smaller.mean), None, None)
    low = of(larger.low, smaller.high) if smaller.high else -inf
    return Estimate(of(larger.mean, smaller.mean), low, of(larger.high, smaller.low))


def _text(estimate: Estimate, style: str) -> str:
    mean, low, high = ("" if value is None else format(value, style).replace("inf", "∞") for value in estimate)
    return f"{mean} ({low} to {high})" if low else mean


def _table(measured: Runs, count: int) -> str:
    exact = wilson(sum(each.sizes.count(SIZE) / SIZE for each in measured["bas", 5]), count)
    misses = sum(each.sizes != [SIZE] * SIZE for each in measured["bas", 10])
    miss_5, miss_10 = (lcm.error_chance(SIZE, P, trials) for trials in (5, 10))
    p, alpha = lcm.best_p(30)
    shape = SIZE, MANY_TRIALS
    of_maxima = _scaled_mse(lambda random: continuous.max_size(random.random(shape).max(axis=0).tolist()))
    of_averages = _scaled_mse(lambda random: continuous.gaussian_size(random.normal(size=shape).mean(axis=0).tolist()))
    gaps = {trials: log10(continuous.max_mse(trials) / lcm.lcm_mse(SIZE, P, trials)) for trials in range(3, 11)}
    rows = [
        ("Claim", "Paper", "Ours (95% interval)", "Calculated"),
        ("BAS nodes on the exact size, M = 5", "97.3%", _text(exact, ".1%"), f"{1 - miss_5:.1%}"),
        (
            "BAS runs with a miss, M = 10",
            "0 of 1,000",
            f"{misses} of {count:,}: {_text(wilson(misses, count), '.1%')}",
            f"{miss_10:.2%}",
        ),
        ("p* at S_max = 30", "0.33", "", f"{p:.3f}"),
        ("Worst error chance there", "0.72", "", f"{alpha:.3f}"),
        *(
            (f"M × MSE of {name}, M = {MANY_TRIALS}", limit, _text(ours, ".2f"), f"{MANY_TRIALS * mse:.2f}")
            for name, limit, ours, mse in (
                ("the maximum", "→ 1", of_maxima, continuous.max_mse(MANY_TRIALS)),
                ("the Gaussian average", "→ 2", of_averages, continuous.gaussian_mse(MANY_TRIALS)),
            )
        ),
        ("Bits for 200 nodes", "17", "", str(lcm.bits_needed(200))),
        ("Bits for 1,000 nodes", "21", "", str(lcm.bits_needed(1000))),
        (
            "Orders by which BAS's MSE is less, M = 5",
            "at least 2",
            _text(_orders(_mse(measured["ems", 5]), _mse(measured["bas", 5])), ".1f"),
            f"{gaps[5]:.2f}",
        ),
        (
            "Orders by which BAS is slower, M = 5",
            "1",
            _text(_orders(_steps(measured["bas", 5]), _steps(measured["ems", 5])), ".2f"),
            "",
        ),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ("-" * widths[0], "-" * widths[1], "-" * widths[2], "-" * widths[3]))
    lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows]
    short = ", ".join(str(trials) for trials, gap in gaps.items() if gap < 2)
    return (
        "\n".join(lines)
        + f"""

Ours: {count:,} runs for each M, on {SIZE} nodes; the M × MSE rows are {DRAWS:,} draws with perfect consensus.
Calculated: exact, for perfect consensus. Where we differ from the paper:

- It gives no p for its runs. We take {P}.
- Its rule does not say whether a stop is final. Here a node resumes if its estimate changes, and a run ends when all
  rest, which no node can see. With `-p stop=final` many runs never end.
- A miss at M = 10 is rare, not impossible: 1,000 runs show none with a chance of {(1 - miss_10) ** 1000:.0%}.
- The gap in MSE is calculated to be under two orders at M = {short}. At M = 1 and 2 the MSE of EMS is infinite,
  so a measured one depends on the largest estimate drawn.
- At M = 1 the rule often stops BAS before consensus, so Figure 8b has sizes that do not divide {SIZE}.
- Messages are 16-bit, but a node also keeps what rounding them leaves over, so that rounding loses no mass.
- Slowness is counted in a node's communication steps until its estimate last changes.
"""
    )
