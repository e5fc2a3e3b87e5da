"""Markdown tables, printed a row at a time so that a long run shows its progress."""

import math
import os
import platform

import psutil


def machine() -> None:
    cores, memory_gb = len(os.sched_getaffinity(0)), psutil.virtual_memory().total / 2**30
    print(
        f"{cores} {platform.machine()} cores, {memory_gb:.0f} GB, Python {platform.python_version()}, "
        f"load average {os.getloadavg()[0]:.1f} at the start."
    )


def head(*titles: str) -> None:
    print()
    row(*titles)
    print("|---" * len(titles) + "|")


def row(*cells: object) -> None:
    print("| " + " | ".join(figure(cell).replace("|", "\\|") for cell in cells) + " |", flush=True)


def figure(value: object) -> str:
    """Measured values get three digits, and counts all of theirs."""
    if isinstance(value, float) and value:
        places = 2 - math.floor(math.log10(abs(value)))
        return f"{round(value, places):,.{max(0, places)}f}"
    return f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)


def share(value: float | None) -> str:
    return "" if value is None else f"{value:.0%}"


def targets_head() -> None:
    head("Measure", "Measured", "Target", "Met")


def target(name: str, value: float | None, unit: str, *, least: float | None = None, most: float | None = None) -> None:
    """A row of the table of targets. With neither bound, the figure is only shown."""
    goal = f"at least {least:g}{unit}" if least else f"at most {most:g}{unit}" if most else ""
    if value is None:
        row(name, "not measured", goal, "")
    else:
        verdict = "yes" if (least or 0) <= value <= (most or math.inf) else "**no**"
        row(name, figure(value) + unit, goal, goal and verdict)
