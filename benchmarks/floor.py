"""The processes engine beside nothing but fork and pyzmq: `python benchmarks/floor.py`."""

import math
import sys

import click
import tables
from workload import FLOOR, PROCESSES, Workload, race, ratio


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--nodes", type=click.IntRange(2), default=100)
@click.option("--rounds", type=click.IntRange(1), default=200)
@click.option("--repeats", type=click.IntRange(1), default=3)
@click.option("--memory/--no-memory", default=True, help="Sample PSS, in one more run of each.")
@click.option("--timeout", "timeout_s", default=120.0, help="Seconds for one run.")
def main(nodes: int, rounds: int, repeats: int, memory: bool, timeout_s: float) -> None:
    tables.machine()
    w = Workload(nodes, rounds)
    scores = race(w, [PROCESSES, FLOOR], repeats, timeout_s, memory, slow_s=math.inf)
    if any(score.failure for score in scores.values()):
        sys.exit(1)

    rate, launch_ms = "deliveries_per_s", {who: 1000 * s.median("launch_s") / nodes for who, s in scores.items()}
    tables.head(str(w), "Start to result, s", "CPU, s", "Deliveries/s", "Range", "Launch, ms a node", "MB a node")
    for who, score in scores.items():
        medians = map(score.median, ("wall_s", "cpu_s", rate))
        tables.row(who.name, *medians, tables.share(score.spread(rate)), launch_ms[who], score.mb_a_node)

    ours, floor = scores[PROCESSES], scores[FLOOR]
    tables.targets_head()
    tables.target("Deliveries/s against the floor", ratio(ours.median(rate), floor.median(rate)), "×", least=0.85)
    tables.target("Launch, a node", launch_ms[PROCESSES], " ms", most=6)
    tables.target("Memory, a node", ours.mb_a_node, " MB", most=4.5)


if __name__ == "__main__":
    main()
