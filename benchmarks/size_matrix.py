"""Default BAS on every topology, schedule and loss: `python benchmarks/size_matrix.py`.

A cell is the worst over its sizes and seeds: the median node's transmissions, and the share of the default tick limit
that the run used. Any run that is not exact at every node is listed, and the exit status is then 1.
"""

from itertools import product
from statistics import median

import click
import tables

from orchestrator import Scenario, run
from orchestrator.studies.parallel import map_ordered

SMALL = (1, 2, 3, 4, 5, 7, 12, 24, 40, 60)
SIZES = dict.fromkeys(("path", "ring", "star", "grid", "barbell", "complete"), SMALL) | {None: (*SMALL, 128, 300)}
COLUMNS = list(product(("phased", "sync", "poisson"), (0, 0.1, 0.3)))


def measure(scenario):
    result = run(scenario)
    exact = result.ok and all(node.result and node.result["size"] == scenario.nodes for node in result.nodes)
    used = max(node.ticks for node in result.nodes) / result.max_ticks
    return exact, median(node.transmissions for node in result.nodes), used


@click.command(help=__doc__)
@click.option("--seeds", default=1, show_default=True)
def main(seeds):
    tables.head("Topology", *(f"{schedule}, {loss:.0%}" for schedule, loss in COLUMNS))
    missed, count = [], 0
    for topology, sizes in SIZES.items():
        scenarios = [
            Scenario("bas", engine="simulator", topology=topology, nodes=nodes, schedule=schedule, loss=loss, seed=seed)
            for (schedule, loss), nodes, seed in product(COLUMNS, sizes, range(1, seeds + 1))
        ]
        runs = map_ordered(measure, scenarios, topology or "geometric")
        missed += [scenario for scenario, (exact, _, _) in zip(scenarios, runs, strict=True) if not exact]
        count += len(runs)
        each = len(sizes) * seeds
        cells = (zip(*runs[start : start + each], strict=True) for start in range(0, len(runs), each))
        texts = [f"{max(sends):,.0f} ({max(used):.0%})" for _, sends, used in cells]
        tables.row(f"{topology or 'geometric'}, to {sizes[-1]}", *texts)
    print(f"\n{count - len(missed):,} of {count:,} runs were exact at every node.", *missed, sep="\n")
    raise SystemExit(bool(missed))


if __name__ == "__main__":
    main()
