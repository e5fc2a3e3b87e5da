"""The data that the report's script plays back."""

from typing import Any

import matplotlib
import msgspec
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex

from orchestrator.report.course import Course, Floats, spells_of
from orchestrator.report.layout import Points
from orchestrator.result import Result
from orchestrator.validation import printable

SHADES = 64
MAX_ANSWER_CHARACTERS = 160


def network_data(result: Result, points: Points) -> dict[str, Any]:
    """Positions are within the unit square, with y downwards."""
    span = max(np.ptp(points.real), np.ptp(points.imag)) or 1
    return {
        "names": [printable(name) for name in result.graph.names],
        "x": ((points.real - points.real.min()) / span).round(5).tolist(),
        "y": ((points.imag.max() - points.imag) / span).round(5).tolist(),
        "links": result.graph.links,
        "faults": [{"tick": fault.tick, "kind": fault.kind} for fault in result.faults],
        "spells": [spell._asdict() for spell in spells_of(result)],
        "shades": [to_hex(colour) for colour in matplotlib.colormaps["viridis"](np.linspace(0, 0.95, SHADES))],
    }


def run_data(result: Result, course: Course, chart: Axes) -> dict[str, Any]:
    """`chart` is where the estimates are drawn, so that the script can draw over them."""
    return {
        "quantity": course.quantity,
        "ticks": course.ticks.tolist(),
        "limits": course.limits(),
        "estimates": _steps(course.estimates),
        "truths": _steps(course.truths),
        "down": _steps(course.down.astype(float)),
        "chart": {
            "box": list(map(float, chart.get_position().bounds)),
            "x": list(map(float, chart.get_xlim())),
            "y": list(map(float, chart.get_ylim())),
        },
        "nodes": [
            {
                "outcome": node.outcome,
                "answer": _answer(node.result),
                "right": node.right,
                "ticks": node.ticks,
                "settled": node.settled_tick,
                "sends": node.transmissions,
                "sent": node.payload_bytes_sent,
                "received": node.payload_bytes_received,
            }
            for node in result.nodes
        ],
    }


def _steps(matrix: Floats) -> list[list[list[Any]]]:
    """For each node, the frames at which its value changes and the new values, to six digits."""
    before = np.pad(matrix[:, :-1], ((0, 0), (1, 0)), constant_values=np.nan)
    changed = ~np.isclose(matrix, before, rtol=1e-7, atol=0, equal_nan=True)
    return [
        [np.flatnonzero(where).tolist(), [float(f"{value:.6g}") for value in row[where].tolist()]]
        for row, where in zip(matrix, changed, strict=True)
    ]


def _answer(answer: dict[str, Any] | None) -> str:
    text = "; ".join(f"{key} {_brief(value)}" for key, value in (answer or {}).items() if value is not None)
    return text if len(text) <= MAX_ANSWER_CHARACTERS else text[: MAX_ANSWER_CHARACTERS - 1] + "…"


def _brief(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_brief, value[:20]))}]"
    return f"{value:.5g}" if isinstance(value, float) else msgspec.json.encode(value).decode()
