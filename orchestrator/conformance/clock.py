"""The time by which the suite judges: the wall's, less what a busy machine has taken from it."""

import contextlib
import os
import time

import psutil

SAMPLE_S = 0.5
BUSY_PERCENT = 90
MAX_STRETCH = 10  # So that a program that hangs still fails on a machine that is always busy.


class Clock:
    """While no processor is idle, only the processor time of the suite and all that it has started counts."""

    def __init__(self) -> None:
        self._sampled_s, self._cpu_s, self._counted_s = time.monotonic(), _own_cpu_s(), 0.0
        _busy_percent()

    def now_s(self) -> float:
        """Since this clock was made."""
        passed_s = time.monotonic() - self._sampled_s
        if passed_s < SAMPLE_S:
            return self._counted_s + passed_s
        before_s, self._cpu_s = self._cpu_s, _own_cpu_s()
        self._sampled_s += passed_s
        if _busy_percent() >= BUSY_PERCENT:
            passed_s = min(passed_s, max(self._cpu_s - before_s, passed_s / MAX_STRETCH))
        self._counted_s += passed_s
        return self._counted_s


def _busy_percent() -> float:
    """Of the processors that this process may use, since the last call."""
    percents = psutil.cpu_percent(percpu=True)
    usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
    # A container may show its processors under other numbers.
    percents = [percent for number, percent in enumerate(percents) if number in usable] or percents
    return sum(percents) / len(percents)


def _own_cpu_s() -> float:
    suite, total_s = psutil.Process(), 0.0
    for process in suite, *suite.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            times = process.cpu_times()
            total_s += times.user + times.system + times.children_user + times.children_system
    return total_s
