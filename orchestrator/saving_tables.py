"""Results as flat tables, for CSV files and DataFrames."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from orchestrator.result import History, NodeResult, Result

Table = tuple[list[str], Iterable[Sequence[Any]]]

# A longer list in an answer stays in one cell, as JSON.
MAX_SPREAD = 64
_NESTED = ("name", "outcome", "result", "truth", "right", "earlier_pids")
_PLAIN = [key for key in NodeResult.__struct_fields__ if key not in _NESTED]


def node_table(results: Sequence[Result]) -> Table:
    """One row for each protocol and node. An answer's values are spread over columns such as `interval_0`."""
    rows: list[dict[str, Any]] = []
    for result in results:
        for node, neighbours in zip(result.nodes, result.graph.neighbours, strict=True):
            row = {"protocol": result.protocol, "name": node.name, "outcome": node.outcome, "right": node.right}
            row |= {key: getattr(node, key) for key in _PLAIN} | {"degree": len(neighbours)}  # type: ignore[arg-type]
            if node.truth is not None:
                row.update(_spread("truth", node.truth))
            for key, value in (node.result or {}).items():
                row.update(_spread(f"result_{key}" if key in row or key == "truth" else key, value))
            rows.append(row)
    first, last = ["protocol", "name", "outcome"], ["right", *_PLAIN, "degree"]
    answers = {key: None for row in rows for key in row if key not in first and key not in last}
    header = [*first, *sorted(answers, key=lambda key: key.startswith("truth")), *last]
    return header, ([row.get(key) for key in header] for row in rows)


def _spread(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if not isinstance(value, list | dict):
        yield name, value
    elif len(value) > MAX_SPREAD:
        yield name, msgspec.json.encode(value).decode()
    else:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _spread(f"{name}_{key}", item)


def history_table(results: Sequence[Result]) -> Table:
    """One row for each protocol, node and whole tick in which something changed, with the values at its end."""
    rows = (
        (result.protocol, node.name, *row)
        for result in results
        for node, history in zip(result.nodes, result.history, strict=True)
        for row in _by_tick(history)
    )
    return ["protocol", "name", "tick", "estimate", "true_size", "payload_bytes_sent"], rows


def _by_tick(history: History) -> Iterator[tuple[int, Any, Any, Any]]:
    estimates, sizes, totals = (
        {int(tick): value for tick, value in series}
        for series in (history.estimate, history.true_size, history.payload_bytes_sent)
    )
    estimate = size = None
    sent: Any = 0
    for tick in sorted({*estimates, *sizes, *totals}):
        estimate, size, sent = estimates.get(tick, estimate), sizes.get(tick, size), totals.get(tick, sent)
        yield tick, estimate, size and int(size), int(sent)
