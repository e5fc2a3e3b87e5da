"""Default EMS and BAS beside the paper's, on 40 nodes at radius 0.3: `python benchmarks/size_defaults.py`.

Each seed draws a new graph. Counts are exact, the same in every engine, and run until each node has stopped.
"""

from statistics import fmean, median

import click
import tables

from orchestrator import Scenario, run
from orchestrator.studies.parallel import local_pool, map_ordered

PAPER = {"preset": "paper"}
# Protocol, label, options, and the share of the seeds that the row gets.
CASES = [
    ("bas", "default", {}, 1),
    ("bas", "default, `poisson`", {"schedule": "poisson"}, 1),
    ("bas", "default, `sync`", {"schedule": "sync"}, 1),
    ("bas", "default, 30% loss", {"loss": 0.3}, 1),
    ("bas", "default, path of 40", {"topology": "path"}, 1),
    ("bas", "paper", PAPER, 1),
    ("bas", "paper, `stop=wakes`", PAPER | {"params": {"stop": "wakes"}, "max_ticks": 400}, 0.5),
    ("bas", "paper, `stop=final`", PAPER | {"params": {"stop": "final"}, "max_ticks": 400}, 0.5),
    ("bas", "paper, 1% loss", PAPER | {"loss": 0.01}, 0.05),
    ("bas", "paper, 30% loss", PAPER | {"loss": 0.3}, 0.05),
    ("ems", "default", {}, 1),
    ("ems", "default, 30% loss", {"loss": 0.3}, 1),
    ("ems", "paper", PAPER, 1),
    ("ems", "paper, `stop=final`", PAPER | {"params": {"stop": "final"}}, 1),
]


def measure(scenario):
    result = run(scenario)
    if scenario.protocol == "bas":
        goal = len(result.nodes)
    else:
        # The draws depend on the seed alone, and on a complete graph every node hears each of them at first hand.
        direct = {"topology": "complete", "loss": 0, "params": {"rounds": 1} if scenario.preset else {}}
        goal = run(scenario.replace(**direct)).nodes[0].result["size"]
    nodes = [
        (bool(node.result) and node.result["size"] == goal, node.transmissions, node.payload_bytes_sent)
        for node in result.nodes
    ]
    return result.ok, nodes


@click.command(help=__doc__)
@click.option("--seeds", default=200, show_default=True)
def main(seeds):
    tables.head("Protocol", "Case", "Seeds", "Nodes right", "Runs that end", "Transmissions", "Payload bytes")
    with local_pool() as pool:
        for protocol, label, options, share in CASES:
            count = max(1, round(seeds * share))
            scenarios = [Scenario(protocol, engine="simulator", seed=seed, **options) for seed in range(1, count + 1)]
            ended, nodes = zip(*map_ordered(measure, scenarios, label, pool), strict=True)
            right, sends, sent_bytes = zip(*(node for each in nodes for node in each), strict=True)
            shares = f"{fmean(right):.1%}", f"{fmean(ended):.0%}"
            tables.row(protocol.upper(), label, count, *shares, round(median(sends)), round(median(sent_bytes)))
    print("\nA BAS node is right on the exact size, and an EMS node if it holds the true maximum of every trial.")


if __name__ == "__main__":
    main()
