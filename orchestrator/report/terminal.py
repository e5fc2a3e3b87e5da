"""The table that `gossiplab run` prints, and the lines under it."""

import io
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean, median_low

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from orchestrator.result import Group, NodeResult, Result
from orchestrator.validation import printable

MAX_GROUPS = 6
MAX_NAMES = 8
MAX_CHANGES = 8
_NUMBERS = ("ticks", "sends", "payload", "wire", "time")


def show(results: Sequence[Result], console: Console | None = None) -> None:
    """All the results are of one network."""
    console = console or Console(width=None if sys.stdout.isatty() else 120)
    first = results[0]
    nodes, links, components = (first.network[key] for key in ("nodes", "links", "components"))
    parts = [_count(nodes, "node"), _count(links, "link")]
    if components > 1:
        parts.append(f"{components} components, each answering for itself")
    console.print(Text(f"{', '.join(parts)}; seed {first.seed}; {first.engine}"))
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in "protocol", "estimate", "truth", "agree":
        table.add_column(heading, overflow="fold")
    for heading in _NUMBERS:
        table.add_column(heading, justify="right", no_wrap=True)
    for result in results:
        for place, group in enumerate(result.groups[:MAX_GROUPS] or [_NOBODY]):
            label, numbers = ("", []) if place else (result.protocol.rpartition(":")[2], costs(result))
            cells = [label, group.estimate, group.truth, f"{group.agreeing}/{len(group.nodes)}", *numbers]
            table.add_row(*(Text(printable(cell)) for cell in cells))
    console.print(table)
    console.print(Text("ticks, sends and bytes are for the median node", style="dim"))
    common = [notice for notice in first.notices if all(notice in result.notices for result in results)]
    lines = [*common]
    for result in results:
        own = [*(notice for notice in result.notices if notice not in common), *remarks(result)]
        lines += [f"{result.protocol}: {line}" if len(results) > 1 else line for line in own]
    for line in lines:
        console.print(Text(printable(line)), soft_wrap=True)


def as_text(results: Sequence[Result]) -> str:
    text = io.StringIO()
    show(results, Console(file=text, width=120, force_jupyter=False, color_system=None))
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def failures(result: Result) -> Iterator[str]:
    """Each distinct error once, with the nodes that had it."""
    by_cause: dict[str, list[NodeResult]] = defaultdict(list)
    for node in result.nodes:
        if node.error:
            # A message may hold a node's own values, so tracebacks through the same lines count as one.
            by_cause[node.error.rpartition("\n")[0] or node.error].append(node)
    for nodes in by_cause.values():
        error = nodes[0].error or ""
        yield printable(f"{_names(nodes)} failed:{chr(10) if chr(10) in error else ' '}{error}")


_NOBODY = Group(nodes=[], estimate="no answer", truth="", agreeing=0)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _names(nodes: Sequence[NodeResult]) -> str:
    names = ", ".join(node.name.replace("\n", r"\n") for node in nodes[:MAX_NAMES])
    more = f" and {len(nodes) - MAX_NAMES:,} more" * (len(nodes) > MAX_NAMES)
    return f"node{'s' * (len(nodes) > 1)} {names}{more}"


def _size(count_bytes: int) -> str:
    for unit, scale in ("GB", 1e9), ("MB", 1e6), ("kB", 1e3):
        if count_bytes >= scale:
            return f"{count_bytes / scale:.1f} {unit}"
    return f"{count_bytes} B"


def costs(result: Result) -> list[str]:
    ticks, sends, payload, wire = (
        median_low(getattr(node, key) for node in result.nodes)
        for key in ("ticks", "transmissions", "payload_bytes_sent", "wire_bytes")
    )
    seconds = result.timing.launch_s + result.timing.run_s
    return [f"{ticks:,}", f"{sends:,}", _size(payload), _size(wire), f"{seconds:.2f} s"]


def remarks(result: Result) -> Iterator[str]:
    nodes, totals = result.nodes, result.totals
    if len(result.groups) > MAX_GROUPS:
        yield f"{len(result.groups) - MAX_GROUPS:,} smaller components are not shown: see --json"
    marked = {
        "crashed as planned": [node for node in nodes if node.outcome == "crashed"],
        f"ran out of ticks at {result.max_ticks:,} (--max-ticks)": [n for n in nodes if n.outcome == "timeout"],
        "interrupted": [node for node in nodes if node.outcome == "interrupted"],
        "stopped with no answer": [node for node in nodes if node.outcome == "stopped" and node.result is None],
        "missed the truth": [node for node in nodes if node.right is False],
    }
    yield from (f"{_names(own)} {words}" for words, own in marked.items() if own)
    # A process that was lost took its part of the count with it.
    is_whole = all(node.outcome not in ("failed", "interrupted") for node in nodes)
    if is_whole and (set(totals.dropped) - {"stopped"} or totals.duplicates):
        dropped = ", ".join(f"{count:,} {reason}" for reason, count in totals.dropped.items())
        yield (
            f"{totals.link_messages:,} messages on links and {totals.duplicates:,} duplicates: "
            f"{totals.deliveries:,} delivered, {totals.in_flight:,} in flight; dropped: {dropped or 'none'}"
        )
    if result.scenario.changes().keys() & {"mtu", "frame_overhead", "send_uj", "receive_uj"}:
        frames, joules = [node.frames_sent for node in nodes], [node.joules for node in nodes]
        yield (
            f"a node sent {fmean(frames):,.1f} frames and spent {1000 * fmean(joules):,.2f} mJ on average; "
            f"at worst {max(frames):,} frames and {1000 * max(joules):,.2f} mJ"
        )
    for change in (result.changes or [])[:MAX_CHANGES]:
        delay = change.noticed_after_ticks
        noticed = "not settled before the next change" if delay is None else f"noticed after {delay:g} ticks"
        yield f"tick {change.tick:,}: size {' and '.join(map(str, change.sizes))}, {noticed}"
    if len(result.changes or []) > MAX_CHANGES:
        yield f"{len(result.changes or []) - MAX_CHANGES:,} later changes are not shown: see --json"
