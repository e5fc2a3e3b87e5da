"""What a cluster costs, on hosts that are network namespaces of this machine. It needs root, as the cluster tests do.

    python benchmarks/cluster.py [NODES]

The hosts share this machine's cores, so costs are CPU times. NODES (1,000) is the size of the large run.
"""

import contextlib
import json
import os
import runpy
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from orchestrator import Scenario, run
from orchestrator.networks import network_of

TESTS = Path(__file__).parents[1] / "tests/orchestrator/engines/cluster"
LAN = runpy.run_path(str(TESTS / "lan.py"))
TEN_HOSTS = ",".join("abcdefghij")


class Cost(NamedTuple):
    result: dict[str, Any]
    wall_s: float
    hosts_cpu_s: float
    launcher_cpu_s: float
    launcher_bytes: int


def hosts_cpu_s(lan: Any) -> float:
    """The time of an ended process passes to the one that waits for it, and so up to sshd."""
    holders = [psutil.Process(host.pid) for host in lan.hosts]
    return sum(sum(process.cpu_times()[:4]) for holder in holders for process in holder.children(recursive=True))


def measure(lan: Any, *arguments: Any, hosts: str = "a,b,c") -> Cost:
    before_s, began_s = hosts_cpu_s(lan), time.perf_counter()
    process = lan.start("run", *arguments, "--json", hosts=hosts)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    wall_s = time.perf_counter() - began_s
    if status:
        sys.exit(process.stderr.read())
    cpu_s = usage.ru_utime + usage.ru_stime
    return Cost(json.loads(output), wall_s, hosts_cpu_s(lan) - before_s, cpu_s, 1024 * usage.ru_maxrss)


def cut_share(result: dict[str, Any]) -> float:
    homes = [node["host"] for node in result["nodes"]]
    links = network_of(Scenario(nodes=len(homes))).links
    return sum(homes[a] != homes[b] for a, b in links) / len(links)


def report_sizes(lan: Any, large: int, watching: float) -> None:
    costs = []
    for nodes in 300, large:
        costs.append(cost := measure(lan, "bas", "--nodes", nodes))
        result, totals = cost.result, cost.result["totals"]
        alike = result["digest"] == run(Scenario("bas", nodes=nodes, engine="simulator")).digest
        print(
            f"bas, {nodes:,} nodes on 3 hosts: running after {result['timing']['launch_s']:.1f} s, command "
            f"{cost.wall_s:.1f} s, {max(node['ticks'] for node in result['nodes'])} ticks, hosts' CPU "
            f"{cost.hosts_cpu_s:.1f} s; {cut_share(result):.1%} of {result['network']['links']:,} links and "
            f"{totals['wire_bytes_between_hosts']:,} of {totals['wire_bytes']:,} bytes cross hosts; "
            f"the simulator's digest: {alike}"
        )
    more = Cost({}, *((b - a) / (large - 300) for a, b in zip(costs[0][1:], costs[1][1:], strict=True)))
    cpu_s, size_bytes = more.launcher_cpu_s - 3 * watching * more.wall_s, more.launcher_bytes
    print(f"launcher, for each node: {1e3 * cpu_s:.2f} ms of CPU, {size_bytes / 1e3:.0f} kB")


def report_hosts(lan: Any) -> float:
    """Returns the share of a core that the launcher spends on watching one host."""
    idle = "bas", "--nodes=10", "--clock=real", "--min-ticks"
    short, long = (measure(lan, *idle, ticks, hosts=TEN_HOSTS) for ticks in (20, 420))
    watching = (long.launcher_cpu_s - short.launcher_cpu_s) / (long.wall_s - short.wall_s) / 10
    print(f"launcher, for each host: {watching:.2%} of a core")
    return float(watching)


def report_links(lan: Any) -> None:
    """Every link of a complete graph is ipc on one host, and with one node a host, every one is TCP."""
    for hosts, kind in ("a", "inside a host"), (TEN_HOSTS, "between hosts"):
        graph = "average", "--topology=complete", "--nodes=10"
        short, long = (measure(lan, *graph, "-p", f"rounds={rounds}", hosts=hosts) for rounds in (10, 5010))
        print(f"an envelope {kind}: {1e6 * (long.hosts_cpu_s - short.hosts_cpu_s) / (5000 * 90):.0f} µs of CPU")


def report_memory(lan: Any, nodes: int = 300) -> None:
    gate = lan.folder / "gate"
    process = lan.start("run", f"{TESTS}/gated.py:Gated", "--nodes", nodes, "-p", f"gate={gate}", hosts="a,b,c")
    process.stderr.readline()
    running = [each for host in lan.hosts for each in host.processes()]
    workers = [each for each in running if each.parent() not in running]
    total_bytes, worker_bytes = (sum(each.memory_full_info().pss for each in some) for some in (running, workers))
    gate.touch()
    process.communicate()
    node_bytes = (total_bytes - worker_bytes) / nodes
    print(f"memory (PSS): {node_bytes / 1e6:.1f} MB a node, {worker_bytes / 3e6:.0f} MB a worker")


def main() -> None:
    if obstacle := LAN["obstacle"]():
        sys.exit(obstacle)
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(LAN["Lan"](Path(folder))) as lan:
        lan.build(hosts=10)
        report_sizes(lan, int(sys.argv[1]) if sys.argv[1:] else 1000, report_hosts(lan))
        report_links(lan)
        report_memory(lan)


if __name__ == "__main__":
    main()
