"""One number for each measure of a run. Nodes of a run share a graph and an answer, so the run is the sample."""

import math
from collections.abc import Iterable
from statistics import mean, median_low
from typing import Any, NamedTuple

from orchestrator.result import NodeResult, Result
from orchestrator.tasks import BUILT_IN

OWN = "result."
"""Starts the name of a number in the answers of a user's protocol."""


class Measure(NamedTuple):
    heading: str
    meaning: str
    is_share: bool = False


MEASURES = {
    "ended": Measure("ended", "runs in which every node ended as planned", is_share=True),
    "answered": Measure("answered", "runs in which every node answered", is_share=True),
    "right": Measure("right", "runs in which every node was right", is_share=True),
    "wrong": Measure("wrong", "runs in which some node was wrong", is_share=True),
    "nodes_right": Measure("nodes right", "nodes that were right", is_share=True),
    "size": Measure("size", "estimated size"),
    "relative_error": Measure("rel. error", "relative error"),
    "noticed_after_ticks": Measure("noticed after", "ticks until a change was noticed"),
    "ticks": Measure("ticks", "ticks until a node ended"),
    "settled_tick": Measure("settled", "tick at which a node's estimate settled"),
    "transmissions": Measure("sends", "transmissions of a node"),
    "payload_bytes_sent": Measure("payload B", "payload bytes that a node sent"),
    "payload_bytes_received": Measure("received B", "payload bytes that a node received"),
    "wire_bytes": Measure("wire B", "wire bytes of a node"),
    "joules": Measure("joules", "joules that a node's radio spent"),
    "values_received": Measure("values", "values that a node received"),
}
_COSTS = [name for name, it in MEASURES.items() if name in NodeResult.__struct_fields__ and not it.is_share]


def measure(result: Result) -> dict[str, float]:
    """Costs are the median node's, and estimates the mean over nodes. A measure that does not apply is left out."""
    living = [node for node in result.nodes if node.outcome != "crashed"]
    answers = [node.result for node in living if node.result is not None]
    right = sum(node.right is True for node in living)
    found: dict[str, float | None] = {"ended": int(result.ok), "answered": int(0 < len(answers) == len(living))}
    if all(node.right is not None for node in living if node.result is not None):
        found["right"] = int(0 < right == len(living))
        found["wrong"] = int(right < len(answers))
        found["nodes_right"] = right / max(len(living), 1)
    found["size"] = _mean(answer.get("size") for answer in answers)
    found["relative_error"] = _mean(map(_relative_error, living))
    found["noticed_after_ticks"] = _mean(change.noticed_after_ticks for change in result.changes or ())
    found["values_received"] = _median(answer.get("values_received") for answer in answers)
    for name in _COSTS:
        found[name] = _median(getattr(node, name) for node in result.nodes)
    if result.protocol not in BUILT_IN:
        for key in dict.fromkeys(key for answer in answers for key in answer if key not in ("size", "values_received")):
            found[OWN + key] = _mean(answer.get(key) for answer in answers)
    return {name: value for name, value in found.items() if value is not None}


def about(name: str) -> Measure:
    return MEASURES.get(name) or Measure(name.removeprefix(OWN), name.removeprefix(OWN))


def _relative_error(node: NodeResult) -> float | None:
    if node.result is None or node.truth is None:
        return None
    estimate: Any = next((node.result[key] for key in ("size", "estimate", "value") if key in node.result), None)
    ours, truth = (it if isinstance(it, list) else [it] for it in (estimate, node.truth))
    comparable = len(_numbers(ours)) == len(ours) == len(truth) and any(truth)
    return math.dist(ours, truth) / math.hypot(*truth) if comparable else None


def _numbers(values: Iterable[Any]) -> list[float]:
    return [value for value in values if isinstance(value, int | float) and math.isfinite(value)]


def _mean(values: Iterable[Any]) -> float | None:
    # Not `fmean`, whose sum overflows where a protocol diverges.
    return float(mean(numbers)) if (numbers := _numbers(values)) else None


def _median(values: Iterable[Any]) -> float | None:
    return median_low(numbers) if (numbers := _numbers(values)) else None
