"""How often SPS regions hold the truth, against their stated level: `python benchmarks/sps_coverage.py`.

Each row is its own set of seeds, each with a new 10-node network, new data and new signs, run in the simulator. A run
counts as the share of its nodes that cover. The exit status is 1 if a row is over 3.5 standard errors from its level,
which by chance alone happens to about one table in 50.
"""

import math
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor

import click

from orchestrator import Scenario, run

NODES = 10
LIMIT = 3.5
# Mixed turns to consensus at 9 records with these. With the defaults that takes 23, more than the network has.
STRATEGIES = {
    "flooding": {"strategy": "flooding"},
    "consensus": {"strategy": "consensus"},
    "mixed": {"strategy": "mixed", "m": 5, "truth": (0.2, 0.3)},
}
FAULTS = {"loss": 0.1, "delay": "0..2", "duplicate": 0.1, "crash": "3@2", "restart": "3@4", "partition": "0,1@1..5"}


def rows():
    """(strategy, label, parameters, other options)"""
    for strategy in STRATEGIES:
        yield strategy, "to the end", {}, {}
        for rounds in 0, 1, 4, 30:
            yield strategy, f"rounds={rounds}", {"rounds": rounds}, {}
        budget = 400 if strategy == "consensus" else 60
        yield strategy, f"budget={budget}", {"budget": budget}, {}
        yield strategy, "30% loss", {}, {"loss": 0.3}
        for noise in "laplace", "cauchy", "varying":
            yield strategy, f"{noise} noise, rounds=4", {"noise": noise, "rounds": 4}, {}
        yield strategy, "mixed faults, rounds=12", {"rounds": 12}, FAULTS
    yield "flooding", "a step of 3σ", {"step": 3, "variance": 1}, {}
    yield "flooding", "cauchy, --mtu 40, 30% loss, rounds=4", {"noise": "cauchy", "rounds": 4}, {"mtu": 40, "loss": 0.3}
    yield "flooding", "m=20, q=5", {"m": 20, "q": 5}, {}
    yield "consensus", "variance=1e-12, rounds=4", {"variance": 1e-12, "rounds": 4}, {}
    yield "flooding", "--preset paper, rounds=1", {"rounds": 1}, {"preset": "paper"}
    yield "consensus", "--preset paper, rounds=4", {"rounds": 4}, {"preset": "paper"}


def measure(job):
    number, (strategy, label, params, options), runs = job
    params = STRATEGIES[strategy] | params
    level = 1 - params.get("q", 1) / params.get("m", 10)
    shares = [
        run(Scenario("sps", nodes=NODES, seed=seed, engine="simulator", params=params, **options)).extras["coverage"]
        for seed in range(number * 10**6, number * 10**6 + runs)
    ]
    return strategy, label, level, statistics.fmean(shares), statistics.stdev(shares) / math.sqrt(runs)


@click.command(help=__doc__)
@click.option("--runs", default=2000, show_default=True, help="Runs in each row.")
@click.option("--jobs", type=int, help="Processes to use (one a core).")
@click.option("--only", default="", help="Only the rows whose strategy and label hold this text.")
def main(runs, jobs, only):
    work = [(number, row, runs) for number, row in enumerate(rows(), 1) if only in " ".join(row[:2])]
    print("| Strategy | Case | Level | Coverage | Standard errors off |\n|---|---|---|---|---|")
    worst = 0.0
    with ProcessPoolExecutor(jobs) as pool:
        for strategy, label, level, coverage, error in pool.map(measure, work):
            off = (coverage - level) / error if error else math.inf
            worst = max(worst, abs(off))
            print(f"| {strategy} | {label} | {level:.0%} | {coverage:.1%} ± {error:.1%} | {off:+.1f} |", flush=True)
    sys.exit(worst > LIMIT)


if __name__ == "__main__":
    main()
