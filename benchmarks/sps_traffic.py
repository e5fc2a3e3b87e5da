"""What SPS costs on the paper's network of 100 nodes and radius 0.18: `python benchmarks/sps_traffic.py`.

Each seed draws a new network. Counts are exact and the same in every engine, and run until each node has stopped.
"""

from statistics import median_low

import click

from orchestrator import Scenario, run

# Label, options, and the share of the seeds that the row gets.
CASES = [
    ("flooding", {}, 1),
    ("flooding, `sync`", {"schedule": "sync"}, 1),
    ("flooding, `poisson`", {"schedule": "poisson"}, 1),
    ("flooding, 30% loss", {"loss": 0.3}, 1),
    ("flooding, 30% loss, `--mtu 100`", {"loss": 0.3, "mtu": 100}, 1),
    ("flooding, `--preset paper`", {"preset": "paper"}, 1),
    ("consensus", {"params": {"strategy": "consensus"}}, 0.1),
    ("mixed", {"params": {"strategy": "mixed"}}, 0.1),
]


@click.command(help=__doc__)
@click.option("--seeds", default=30, show_default=True)
def main(seeds):
    print(
        "| Case | Seeds | Values at 11 neighbours, median | Most per neighbour, any node "
        "| Payload bytes sent, median | Ticks, median |\n" + "|---" * 6 + "|"
    )
    for label, options, share in CASES:
        count, nodes = max(1, round(seeds * share)), []
        for seed in range(1, count + 1):
            result = run(Scenario("sps", nodes=100, seed=seed, engine="simulator", **options))
            if result.groups[0].agreeing != 100:
                raise SystemExit(f"{label}, seed {seed}: the nodes do not agree")
            nodes += zip(result.nodes, map(len, result.graph.neighbours), strict=True)
        at_eleven = median_low([node.result["values_received"] for node, degree in nodes if degree == 11] or [0])
        most = max(node.result["values_received"] / degree for node, degree in nodes)
        sent_bytes = median_low(node.payload_bytes_sent for node, _ in nodes)
        ticks = median_low(node.ticks for node, _ in nodes)
        print(f"| {label} | {count} | {at_eleven:,} | {most:,.0f} | {sent_bytes:,} | {ticks:,} |", flush=True)


if __name__ == "__main__":
    main()
