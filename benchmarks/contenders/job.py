"""What every contender reads and prints. The workload's file is the program's one argument."""

import json
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

_workload = json.loads(Path(sys.argv[1]).read_text())

ROUNDS: int = _workload["rounds"]
NEIGHBOURS: list[list[int]] = _workload["neighbours"]
START = np.array(_workload["start"])
NODES = len(NEIGHBOURS)


def weights(node: int) -> np.ndarray:
    """The Metropolis weights of a node's neighbours in their order, and then its own."""
    theirs = [1 / (1 + max(len(NEIGHBOURS[node]), len(NEIGHBOURS[other]))) for other in NEIGHBOURS[node]]
    return np.array([*theirs, 1 - sum(theirs)])


def report(values: Iterable[Iterable[float]], **timing: float) -> None:
    """`run_s` runs from when every node is ready until the launcher holds every result."""
    nodes = [{"result": {"value": [float(x) for x in value]}} for value in values]
    print(json.dumps({"timing": timing, "nodes": nodes}), flush=True)


class Mixer:
    """One node's rounds, for the frameworks that hand over messages one at a time and in any order."""

    def __init__(self, node: int) -> None:
        self.step, self.value = 0, START[node]
        self._neighbours, self._weights = NEIGHBOURS[node], weights(node)
        self._heard: defaultdict[int, dict[int, Any]] = defaultdict(dict)

    def hear(self, sender: int, step: int, value: Any) -> None:
        self._heard[step][sender] = value

    def ready(self) -> bool:
        return len(self._heard[self.step]) == len(self._neighbours)

    def mix(self) -> None:
        heard = self._heard.pop(self.step)
        self.value = self._weights @ np.array([*map(heard.get, self._neighbours), self.value])
        self.step += 1
