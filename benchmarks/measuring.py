"""Time one whole command, with every process that it starts. Needs Linux, for PSS and for adopting orphans."""

import contextlib
import ctypes
import os
import resource
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

GOSSIPLAB = str(Path(sys.executable).with_name("gossiplab"))
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
PR_SET_CHILD_SUBREAPER = 36
GRACE_S = 3


class Failed(Exception):
    """A run that gave no figure: it failed, ran out of time, or was wrong."""


@dataclass(frozen=True)
class Measured:
    stdout: str
    wall_s: float
    cpu_s: float
    largest_rss_mb: float  # The kernel's high-water mark of the largest process.
    peak_pss_mb: float | None  # Summed over the processes, if it was sampled.


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise Failed(complaint)


def measure(command: Sequence[object], timeout_s: float, sample_from: int | None = None) -> Measured:
    """Run a command to its end. With `sample_from`, sample memory whenever it has that many processes."""
    if sys.platform != "linux":
        sys.exit("these benchmarks need Linux")
    # Orphans become our children, so that their CPU time is counted and none outlives its run.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    words, cpu_before_s = list(map(str, command)), _children_cpu_s()
    ended, ending, samples = threading.Event(), {}, []

    # A short path, because it will hold ipc sockets.
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as scratch,
        tempfile.TemporaryFile("w+") as stdout,
        tempfile.TemporaryFile("w+", errors="replace") as stderr,
    ):
        # The peers' bytecode is cached when they are installed, and an editable install's only once it has run.
        environment = os.environ | ONE_THREAD | {"TMPDIR": scratch, "PYTHONDONTWRITEBYTECODE": ""}
        began_s = time.perf_counter()
        child = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, env=environment)

        def wait() -> None:
            _, status, usage = os.wait4(child.pid, 0)
            ending.update(wall_s=time.perf_counter() - began_s, largest_rss_mb=usage.ru_maxrss / 1024)
            child.returncode = os.waitstatus_to_exitcode(status)
            ended.set()

        threading.Thread(target=wait, daemon=True).start()
        try:
            pause_s = 0.01 if sample_from else timeout_s
            while not ended.wait(pause_s):
                now_s = time.perf_counter()
                require(now_s - began_s < timeout_s, f"no end after {timeout_s:g} s")
                samples.append(_pss_mb(sample_from or 1))
                pause_s = max(0.01, time.perf_counter() - now_s)
        finally:
            _end_descendants(child.pid, ended)
        stdout.seek(0)
        stderr.seek(0)
        if child.returncode:
            last_line = (stderr.read().strip() or shlex.join(words)).splitlines()[-1]
            raise Failed(f"exit status {child.returncode}: {last_line[:200]}")
        peak_pss_mb = max(filter(None, samples), default=None)
        return Measured(stdout.read(), cpu_s=_children_cpu_s() - cpu_before_s, peak_pss_mb=peak_pss_mb, **ending)


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _pss_mb(least_processes: int) -> float | None:
    """None if a process left meanwhile: the pages that it shared would be counted again in the others."""
    try:
        processes = psutil.Process().children(recursive=True)
        if len(processes) < least_processes:
            return None
        sizes = [process.memory_full_info().pss for process in processes]
        whole = all(process.status() != psutil.STATUS_ZOMBIE for process in processes)
    except psutil.Error:
        return None
    return sum(sizes) / 2**20 if whole else None


def _end_descendants(pid: int, ended: threading.Event) -> None:
    """Ask the command to end if it has not, then kill and reap by pid whatever it leaves."""
    with contextlib.suppress(psutil.NoSuchProcess):
        if not ended.is_set():
            psutil.Process(pid).terminate()
            ended.wait(GRACE_S)
    while left := psutil.Process().children(recursive=True):
        for process in left:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        ended.wait()
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        time.sleep(0.01)
