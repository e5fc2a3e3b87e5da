"""gossiplab beside its peers, in one run: `make bench`, or `python benchmarks/peers.py`."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import click
import psutil
import tables
from workload import CONTENDERS, FLOOR, PROCESSES, SIMULATOR, Contender, Score, Workload, race, ratio

ENVIRONMENT = Path(__file__).resolve().parents[1] / ".venv-peers"
PYTHON = ENVIRONMENT / "bin" / "python"
REQUIREMENTS = CONTENDERS / "requirements.txt"

# Ranks far outnumber the cores, so they must yield when idle. They talk through shared memory.
MPIRUN = [
    *("mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"),
    *("--mca", "mpi_yield_when_idle", "1", "--mca", "pml", "ob1", "--mca", "btl", "self,vader"),
    *("--mca", "oob_tcp_if_include", "lo"),
]


def _plain(name: str, script: str, process_per_node: bool = True) -> Contender:
    return Contender(name, lambda _, file: [PYTHON, CONTENDERS / script, file], process_per_node)


def _on_mpi(name: str, script: str) -> Contender:
    return Contender(name, lambda w, file: [*MPIRUN, "-n", w.nodes, PYTHON, CONTENDERS / script, file])


PEERS = {
    "osbrain": _plain("osBrain", "on_osbrain.py"),
    "mango": _plain("mango-agents", "on_mango.py"),
    "disropt": _on_mpi("DISROPT", "on_disropt.py"),
    "mpi4py": _on_mpi("mpi4py by hand", "on_mpi4py.py"),
    "simpy": _plain("SimPy", "on_simpy.py", process_per_node=False),
}
NEED_MPI = ("disropt", "mpi4py")
# How many times sooner than the best process-per-node peer each workload should end.
SPEEDUPS = {"W(40, 500)": 1.5, "W(100, 200)": 3}


def succeeds(*command: object) -> bool:
    words = list(map(str, command))
    return bool(shutil.which(words[0])) and subprocess.run(words, stdout=sys.stderr, timeout=900).returncode == 0


def install_python_peers() -> None:
    stamp = ENVIRONMENT / REQUIREMENTS.name
    if stamp.exists() and stamp.read_text() == REQUIREMENTS.read_text():
        return
    print(f"Installing the peers into {ENVIRONMENT.name}", file=sys.stderr)
    pip = (PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-r", REQUIREMENTS)
    if not (succeeds(sys.executable, "-m", "venv", ENVIRONMENT) and succeeds(*pip)):
        sys.exit(f"the peers could not be installed: see the message above, or delete {ENVIRONMENT.name} and retry")
    shutil.copy(REQUIREMENTS, stamp)


def install_open_mpi() -> bool:
    if not shutil.which(MPIRUN[0]) and os.geteuid() == 0 and shutil.which("apt-get"):
        apt = ("env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-o", "DPkg::Lock::Timeout=300")
        succeeds(*apt, "update")
        succeeds(*apt, "install", "--no-install-recommends", "openmpi-bin")
    return bool(shutil.which(MPIRUN[0]))


def leave_the_network() -> None:
    """Start again in a network namespace that has only loopback, because mpirun listens on every interface."""
    if set(psutil.net_if_addrs()) == {"lo"} or os.environ.get("GOSSIPLAB_BENCH_ISOLATED"):
        return
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    unshare += ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if succeeds(*unshare, "true"):
        sys.stdout.flush()
        os.execvpe("unshare", [*unshare, *sys.orig_argv], os.environ | {"GOSSIPLAB_BENCH_ISOLATED": "1"})
    print("No network namespace: each peer's own settings keep its traffic on loopback.", file=sys.stderr)


def show(w: Workload, scores: dict[Contender, Score]) -> None:
    tables.head(
        *(f"{w}, {w.deliveries:,} deliveries", "Start to result, s", "Range", "Runs", "Outside the rounds, s"),
        *("Deliveries/s", "CPU, s", "MB a node"),
    )
    for who, score in scores.items():
        wall = f"**failed**: {score.failure}" if score.failure else score.median("wall_s")
        medians = map(score.median, ("outside_s", "deliveries_per_s", "cpu_s"))
        tables.row(who.name, wall, tables.share(score.spread("wall_s")), len(score.runs), *medians, score.mb_a_node)


def best_peer(figures: dict[Contender, float | None]) -> tuple[str, float | None]:
    """Of the peers with a process a node, the one with the least figure."""
    rivals = {who.name: figures[who] for who in PEERS.values() if who.process_per_node and figures.get(who)}
    return min(rivals.items(), key=lambda rival: rival[1], default=("none ran", None))


def show_targets(races: dict[Workload, dict[Contender, Score]]) -> None:
    tables.targets_head()
    for w, scores in races.items():
        walls = {who: score.median("wall_s") for who, score in scores.items()}
        name, wall_s = best_peer(walls)
        speedup, least = ratio(wall_s, walls[PROCESSES]), SPEEDUPS.get(str(w))
        tables.target(f"{w}, times sooner than the best process-per-node peer ({name})", speedup, "×", least=least)

    w, scores = list(races.items())[-1]
    rates = {who: score.median("deliveries_per_s") for who, score in scores.items()}
    for ours, theirs, least in (
        (PROCESSES, FLOOR, 0.85),
        (PROCESSES, PEERS["osbrain"], 2),
        (PROCESSES, PEERS["mpi4py"], None),
        (SIMULATOR, PEERS["simpy"], 2),
    ):
        times = ratio(rates[ours], rates.get(theirs))
        tables.target(f"{w}, deliveries/s: {ours.name}, against {theirs.name}", times, "×", least=least)

    ours = scores[PROCESSES]
    name, their_mb = best_peer({who: score.mb_a_node for who, score in scores.items()})
    tables.target(f"{w}, memory a node", ours.mb_a_node, " MB", most=4.5)
    tables.target(f"{w}, memory against the leanest peer ({name})", ratio(ours.mb_a_node, their_mb), "×", most=0.5)
    tables.target(f"{w}, launch a node", ratio(ours.median("launch_s"), w.nodes / 1000), " ms", most=6)


def _sizes(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> list[tuple[int, int]]:
    matches = [re.fullmatch(r"([2-9]|[1-9]\d+),([1-9]\d*)", text) for text in texts]
    if not all(matches):
        raise click.BadParameter("write NODES,ROUNDS with at least 2 nodes and 1 round, such as 40,500")
    return [(int(match[1]), int(match[2])) for match in matches]


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--peer", "names", multiple=True, type=click.Choice(list(PEERS)), default=list(PEERS), help="Repeatable.")
@click.option(
    "--workload",
    "sizes",
    multiple=True,
    metavar="NODES,ROUNDS",
    default=["40,500", "100,200"],
    callback=_sizes,
    help="Repeatable. Memory and the rate targets are taken on the last.",
)
@click.option("--repeats", type=click.IntRange(1), default=3)
@click.option("--slow", "slow_s", default=10.0, help="A run of more seconds than this is not repeated.")
@click.option("--memory/--no-memory", default=True, help="Sample PSS, in one more run of each.")
@click.option("--timeout", "timeout_s", default=300.0, help="Seconds for one run.")
def main(
    names: tuple[str, ...], sizes: list[tuple[int, int]], repeats: int, slow_s: float, memory: bool, timeout_s: float
) -> None:
    install_python_peers()
    skipped = [name for name in names if name in NEED_MPI and not install_open_mpi()]
    leave_the_network()

    tables.machine()
    pins = [line.replace("==", " ") for line in REQUIREMENTS.read_text().split() if "==" in line]
    print(f"Peers: {', '.join(pins)}.")
    for name in skipped:
        print(f"{PEERS[name].name} was skipped: it needs Debian's Open MPI (`sudo apt-get install openmpi-bin`).")
    contenders = [PROCESSES, FLOOR, SIMULATOR, *(PEERS[name] for name in names if name not in skipped)]
    workloads = [Workload(*size) for size in sizes]
    races = {w: race(w, contenders, repeats, timeout_s, memory and w is workloads[-1], slow_s) for w in workloads}
    for w, scores in races.items():
        show(w, scores)
    show_targets(races)
    sys.exit(any(score.failure for scores in races.values() for score in scores.values()))


if __name__ == "__main__":
    main()
