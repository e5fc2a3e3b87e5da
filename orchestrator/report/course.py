"""The course of a run, sampled at ticks that all nodes share, for figures and for the slider."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestrator.result import Result, Series

Floats = NDArray[np.float64]

MAX_FRAMES = 240
_QUANTITIES = {"ems": "estimated size", "bas": "estimated size", "sps": "records held", "average": "first value"}


@dataclass(frozen=True)
class Course:
    """Each matrix has a row for each node and a column for each of `ticks`. NaN is no value."""

    quantity: str
    ticks: Floats
    estimates: Floats
    truths: Floats
    down: NDArray[np.bool_]
    sent_bytes: Floats

    def limits(self) -> tuple[float, float]:
        """A range for estimates that holds the truth and the final ones, and that no wild transient stretches."""
        known = self.estimates[np.isfinite(self.estimates)]
        fixed = np.concatenate([self.truths.ravel(), self.estimates[:, -1]])
        values = fixed[np.isfinite(fixed)]
        if known.size:
            low, high = known.min(), known.max()
            reach = 2 * np.abs(values).max() if values.size else 0
            values = np.append(values, np.clip([low, high], -reach, reach) if reach else [low, high])
        if not values.size:
            return 0.0, 1.0
        low, high = (float(np.clip(end, -1e300, 1e300)) for end in (values.min(), values.max()))
        low = 0.0 if 0 < low < high / 10 else low
        return (low, high) if high - low > 1e-9 * abs(high) else (min(0.0, 2 * low), max(0.0, 2 * high) or 1.0)


def course_of(result: Result) -> Course:
    histories = result.history
    ends = (int(own[-1][0]) + 1 for each in histories for own in (each.estimate, each.payload_bytes_sent) if own)
    end = max(1, *(node.ticks for node in result.nodes), *ends)
    ticks = np.arange(0, end, 0.25 if 4 * end <= MAX_FRAMES else -(-end // MAX_FRAMES), dtype=float)
    faults = sorted({fault.tick for fault in result.faults if fault.tick < end})
    ticks = np.union1d(ticks, [end, *(faults if len(faults) <= MAX_FRAMES else ())])
    sizes = _sampled([each.true_size for each in histories], ticks)
    down = np.isnan(sizes)
    truths = np.full_like(sizes, np.nan)
    # Whatever is judged by a size is drawn against it, and generated data have one record a node.
    if any(isinstance(node.truth, int) for node in result.nodes) or (
        result.protocol == "sps" and result.scenario.response is None
    ):
        truths = sizes
    elif result.protocol == "average":
        truths[:] = [[node.truth[0] if node.outcome != "crashed" else np.nan] for node in result.nodes]
    estimates = _sampled([each.estimate for each in histories], ticks)
    estimates[down | np.isinf(estimates)] = np.nan
    if np.isnan(estimates).all() and result.protocol == "sps":
        truths = estimates
    # A tick's traffic is known at its end.
    sent_bytes = np.nan_to_num(_sampled([each.payload_bytes_sent for each in histories], ticks - 1))
    return Course(_QUANTITIES.get(result.protocol, "estimate"), ticks, estimates, truths, down, sent_bytes)


def _sampled(series: Sequence[Series], ticks: Floats) -> Floats:
    matrix = np.empty((len(series), len(ticks)))
    for row, own in zip(matrix, series, strict=True):
        times, values = np.array([(-np.inf, None), *own], float).T
        row[:] = values[np.searchsorted(times, ticks, side="right") - 1]
    return matrix


class Spell(NamedTuple):
    """A pause, a partition or a cut, from its start until its end, if it has one."""

    kind: str
    start: int
    end: int | None
    nodes: list[int]
    links: list[int]  # Places in the network's links.


def spells_of(result: Result) -> list[Spell]:
    network = result.graph
    spells: list[Spell] = []
    open_spells: dict[tuple[bool, tuple[str, ...]], list[int]] = {}
    for fault in result.faults:
        waiting = open_spells.setdefault((fault.kind in ("pause", "resume"), tuple(fault.nodes)), [])
        if fault.kind in ("pause", "partition", "cut"):
            nodes = {network.index[name] for name in fault.nodes}
            ends_inside = {"partition": 1, "cut": 2}.get(fault.kind)
            links = [k for k, (a, b) in enumerate(network.links) if (a in nodes) + (b in nodes) == ends_inside]
            waiting.append(len(spells))
            spells.append(Spell(fault.kind, fault.tick, None, sorted(nodes), links))
        elif fault.kind in ("resume", "heal") and waiting:
            place = waiting.pop(0)
            spells[place] = spells[place]._replace(end=fault.tick)
    return spells
