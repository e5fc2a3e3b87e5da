"""W(nodes, rounds), lock-step Metropolis averaging of five floats, and the race of several programs on it."""

import json
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import numpy as np
from measuring import GOSSIPLAB, Failed, Measured, measure, require

from orchestrator import Scenario, run

CONTENDERS = Path(__file__).with_name("contenders")
DIMENSION = 5
# Far above rounding, and far below the effect of one lost or late message in the early rounds.
TOLERANCE = 1e-11


class Workload:
    def __init__(self, nodes: int, rounds: int) -> None:
        """The graph and the first vectors are those that the gossiplab command draws for itself."""
        self.nodes, self.rounds = nodes, rounds
        drawn = run(Scenario("average", nodes=nodes, engine="simulator", params={"rounds": 0, "dimension": DIMENSION}))
        self.neighbours = [list(others) for others in drawn.graph.neighbours]
        self.start = [node.result["value"] for node in drawn.nodes]
        self.deliveries = rounds * sum(map(len, self.neighbours))

        degrees = np.array([len(others) for others in self.neighbours])
        w = np.zeros((nodes, nodes))
        for node, others in enumerate(self.neighbours):
            w[node, others] = 1 / (1 + np.maximum(degrees[node], degrees[others]))
            w[node, node] = 1 - w[node].sum()
        self.expected = np.linalg.matrix_power(w, rounds) @ self.start

    def __str__(self) -> str:
        return f"W({self.nodes}, {self.rounds})"

    def save(self, path: Path) -> None:
        path.write_text(json.dumps({"rounds": self.rounds, "neighbours": self.neighbours, "start": self.start}))

    def checked_timing(self, stdout: str) -> dict[str, float]:
        """Every program prints the same few keys as `gossiplab run --json`, on a line among any chatter."""
        try:
            answer = json.loads([line for line in stdout.splitlines() if line.startswith("{")][-1])
            values = np.array([node["result"]["value"] for node in answer["nodes"]], dtype=float)
        except (ValueError, LookupError, TypeError) as error:
            raise Failed(f"unreadable answer: {error!r}") from None
        require(values.shape == self.expected.shape, f"wrong answer: its shape is {values.shape}")
        error = np.abs(values - self.expected).max()
        require(error <= TOLERANCE, f"wrong answer: off by {error:.1e}")
        return answer["timing"]


@dataclass(frozen=True)
class Contender:
    name: str
    command: Callable[[Workload, Path], Sequence[object]]
    process_per_node: bool = True


def _gossiplab(engine: str) -> Callable[[Workload, Path], Sequence[object]]:
    return lambda w, _: [
        *(GOSSIPLAB, "run", "average", "--json", "--engine", engine, "--schedule", "sync", "--nodes", w.nodes),
        *("-p", f"rounds={w.rounds}", "-p", f"dimension={DIMENSION}"),
    ]


PROCESSES = Contender("gossiplab, processes", _gossiplab("processes"))
SIMULATOR = Contender("gossiplab, simulator", _gossiplab("simulator"), process_per_node=False)
FLOOR = Contender("bare fork and pyzmq", lambda _, file: [sys.executable, CONTENDERS / "on_bare_zmq.py", file])


@dataclass
class Score:
    """One program's runs of one workload. After a failure it has no figures."""

    runs: list[dict[str, float]] = field(default_factory=list)
    mb_a_node: float | None = None
    failure: str | None = None

    def median(self, key: str) -> float | None:
        return median(figures[key] for figures in self.runs) if self.runs else None

    def spread(self, key: str) -> float | None:
        """The range as a share of the median."""
        values = [figures[key] for figures in self.runs]
        return (max(values) - min(values)) / median(values) if len(values) > 1 else None


def race(
    w: Workload, contenders: Sequence[Contender], repeats: int, timeout_s: float, memory: bool, slow_s: float
) -> dict[Contender, Score]:
    """They take turns, so that a drift in the machine's speed hits all alike. One slower than `slow_s` runs once."""
    scores = {contender: Score() for contender in contenders}
    with tempfile.TemporaryDirectory() as folder:
        w.save(file := Path(folder, "workload.json"))
        for sampled in [False] * repeats + [True] * memory:
            for contender, score in scores.items():
                slow = score.runs and score.runs[0]["wall_s"] > slow_s
                if score.failure or (not contender.process_per_node if sampled else slow):
                    continue
                try:
                    measured = measure(contender.command(w, file), timeout_s, w.nodes if sampled else None)
                    timing = w.checked_timing(measured.stdout)
                except Failed as failure:
                    scores[contender] = Score(failure=str(failure))
                    print(f"{w} {contender.name}: {failure}", file=sys.stderr)
                    continue
                if sampled:
                    score.mb_a_node = ratio(measured.peak_pss_mb, w.nodes)
                else:
                    score.runs.append(_figures(w, measured, timing))
                print(f"{w} {contender.name}: {measured.wall_s:.2f} s{', for memory' * sampled}", file=sys.stderr)
    return scores


def _figures(w: Workload, measured: Measured, timing: dict[str, float]) -> dict[str, float]:
    return timing | {
        "wall_s": measured.wall_s,
        "cpu_s": measured.cpu_s,
        "outside_s": measured.wall_s - timing["run_s"],
        # gossiplab rounds its times to a millisecond.
        "deliveries_per_s": w.deliveries / max(timing["run_s"], 0.001),
    }


def ratio(above: float | None, below: float | None) -> float | None:
    return above / below if above and below else None
