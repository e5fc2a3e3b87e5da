"""The time by which the suite judges: the wall's, less what a busy machine has taken from it."""

import contextlib
import time

import psutil

SAMPLE_S = 0.5
BUSY_PERCENT = 90
MAX_STRETCH = 10  # So that a program that hangs still fails on a machine that is always busy.


class Clock:
    """While no processor is idle, only the processor time of the suite and all that it has started counts."""

    def __init__(self) -> None:
        self._sampled_s, self._cpu_s, self._counted_s = time.monotonic(), _own_cpu_s(), 0.0
        psutil.cpu_percent()  # Each call covers the time since the last.

    def now_s(self) -> float:
        """Since this clock was made."""
        passed_s = time.monotonic() - self._sampled_s
        if passed_s < SAMPLE_S:
            return self._counted_s + passed_s
        before_s, self._cpu_s = self._cpu_s, _own_cpu_s()
        self._sampled_s += passed_s
        if psutil.cpu_percent() >= BUSY_PERCENT:
            passed_s = min(passed_s, max(self._cpu_s - before_s, passed_s / MAX_STRETCH))
        self._counted_s += passed_s
        return self._counted_s


def _own_cpu_s() -> float:
    suite, total_s = psutil.Process(), 0.0
    for process in suite, *suite.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            times = process.cpu_times()
            total_s += times.user + times.system + times.children_user + times.children_system
    return total_s
