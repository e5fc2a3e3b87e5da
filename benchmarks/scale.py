"""Command times and large networks, one run at a time: `python benchmarks/scale.py [ROW...]`.

A row grows in steps, and stops at the first that fails or runs out of time. The largest needs about 9 GB.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from statistics import median

import click
import tables
from answers import checked_runs
from measuring import GOSSIPLAB, Failed, Measured, measure, require
from workload import Workload, ratio

COMMANDS = {("--help",): 0.25, ("run", "bas"): 1.5, ("run",): 2.5}
COMMAND_REPEATS = 5
LAUNCH_ROUNDS = 3


@dataclass(frozen=True)
class Ladder:
    title: str
    arguments: str
    steps: tuple[int, ...]
    most_s: float | None = None
    most_gb: float | None = None
    prefix: tuple[str, ...] = ()


LADDERS = {
    # First, since a command's peak resident size starts from that of this process, which the other rows enlarge.
    "simulator": Ladder("EMS, simulated", "ems --engine simulator", (1250, 2500, 5000, 10_000), most_s=120, most_gb=1),
    "launch": Ladder(
        "Launch", f"average --schedule sync -p rounds={LAUNCH_ROUNDS} -p dimension=5", (100, 250, 500, 1000, 2000)
    ),
    "bas": Ladder("BAS on processes", "bas", (125, 250, 500, 1000), most_s=90),
    "ems": Ladder("EMS on processes", "ems", (250, 500, 1000, 2000), most_s=90, most_gb=9),
    "star": Ladder("BAS on a star of processes", "bas --topology star", (101, 351, 1101)),
    "descriptors": Ladder(
        "BAS on processes under `ulimit -Sn 256`", "bas", (300,), prefix=("sh", "-c", 'ulimit -Sn 256 && "$@"', "sh")
    ),
}

# Each prints one row of the table of targets, which comes last.
Targets = list[partial]


def time_commands(timeout_s: float, targets: Targets) -> None:
    for arguments, most_s in COMMANDS.items():
        if arguments[0] == "run":
            # The seed is the same, so these are the answers that the timed command prints as a table.
            checked_runs(measure([GOSSIPLAB, *arguments, "--json"], timeout_s).stdout)
        wall_s = median(measure([GOSSIPLAB, *arguments], timeout_s).wall_s for _ in range(COMMAND_REPEATS))
        name = f"`gossiplab {' '.join(arguments)}`, median of {COMMAND_REPEATS}"
        targets.append(partial(tables.target, name, wall_s, " s", most=most_s))


def climb(ladder: Ladder, up_to: int, timeout_s: float) -> Iterator[tuple[int, Measured, float, float | None]]:
    """Print each step, and yield its nodes, its run, its launch in ms a node and its peak memory in GB."""
    for nodes in sorted({min(step, up_to) for step in ladder.steps}):
        command = [*ladder.prefix, GOSSIPLAB, "run", *ladder.arguments.split(), "--nodes", nodes, "--json"]
        measured = measure(command, timeout_s)
        (run,) = checked_runs(measured.stdout)
        require(len(run["nodes"]) == nodes, "nodes are missing")
        if run["protocol"] == "average":
            Workload(nodes, LAUNCH_ROUNDS).checked_timing(measured.stdout)
        peak_mb = measured.largest_rss_mb if run["engine"] == "simulator" else None
        if ladder.most_gb and not peak_mb:
            peak_mb = measure(command, 2 * timeout_s, sample_from=nodes).peak_pss_mb
        timing, deliveries = run["timing"], run["totals"]["deliveries"]
        launch_ms, peak_gb = 1000 * timing["launch_s"] / nodes, ratio(peak_mb, 1024)
        rate = ratio(deliveries, timing["run_s"])
        tables.row(ladder.title, nodes, measured.wall_s, measured.cpu_s, launch_ms, deliveries, rate, peak_gb)
        yield nodes, measured, launch_ms, peak_gb


def time_ladder(ladder: Ladder, up_to: int, timeout_s: float, targets: Targets) -> None:
    steps = list(climb(ladder, up_to, timeout_s))
    nodes, measured, launch_ms, peak_gb = steps[-1]
    if nodes < ladder.steps[-1]:
        return
    name = f"{ladder.title}, {nodes:,} nodes"
    if ladder is LADDERS["launch"]:
        first_nodes, _, first_ms, _ = steps[0]
        targets.append(partial(tables.target, f"{name}, a node", launch_ms, " ms", most=6))
        targets.append(partial(tables.target, f"The same, against {first_nodes} nodes", launch_ms / first_ms, "×"))
    else:
        targets.append(partial(tables.target, name, measured.wall_s, " s", most=ladder.most_s))
    if ladder.most_gb:
        targets.append(partial(tables.target, f"{name}, peak memory", peak_gb, " GB", most=ladder.most_gb))


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("rows", nargs=-1, type=click.Choice(["commands", *LADDERS]))
@click.option("--up-to", type=click.IntRange(2), default=10_000, help="The most nodes in any step.")
@click.option("--timeout", "timeout_s", default=240.0, help="Seconds for one run.")
def main(rows: tuple[str, ...], up_to: int, timeout_s: float) -> None:
    tables.machine()
    targets: Targets = []
    failed = False
    if rows != ("commands",):
        tables.head(
            "Run", "Nodes", "Start to result, s", "CPU, s", "Launch, ms a node", "Deliveries", "Deliveries/s", "Peak GB"
        )
    for row in rows or ["commands", *LADDERS]:
        try:
            if row == "commands":
                time_commands(timeout_s, targets)
            else:
                time_ladder(LADDERS[row], up_to, timeout_s, targets)
        except Failed as failure:
            title = LADDERS[row].title if row in LADDERS else "Commands"
            targets.append(partial(tables.row, title, f"**failed**: {failure}", "", "**no**"))
            failed = True
    tables.targets_head()
    for show in targets:
        show()
    sys.exit(failed)


if __name__ == "__main__":
    main()
