"""Whether a machine can hold a set of agents or simulators, decided before the first one starts."""

import contextlib
import os
import resource
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

from orchestrator.validation import ScenarioError

# An agent is its own thread and two of ZeroMQ's. Memory is private pages and kernel structures together.
THREADS_PER_NODE = 3
BYTES_PER_NODE = 4_200_000
BYTES_PER_PORT = 80_000
DESCRIPTORS_PER_PORT = 2
SPARE_DESCRIPTORS = 32
# A sweep's interpreter, with one simulated run in it.
THREADS_PER_SIMULATOR = 3
BYTES_PER_SIMULATOR = 42_000_000
BYTES_PER_SIMULATED_NODE = 30_000
BYTES_PER_SIMULATED_PORT = 1_000

_WAYS_OUT = "use --engine simulator, or give `gossiplab run` more --hosts"


class Machine(NamedTuple):
    """What is free for a run."""

    memory_bytes: int
    threads: int
    descriptors: int  # For one process, at its hard limit.
    open_files: int  # For all processes together.

    def split(self, ways: int) -> "Machine":
        """What each of several runs at once may take."""
        return Machine(self.memory_bytes // ways, self.threads // ways, self.descriptors, self.open_files // ways)


def this_machine() -> Machine:
    unlimited = 1 << 62

    def limit(kind: int, soft: bool) -> int:
        value = resource.getrlimit(kind)[0 if soft else 1]
        return unlimited if value == resource.RLIM_INFINITY else value

    def setting(path: str, default: int = unlimited) -> int:
        with contextlib.suppress(OSError, ValueError):
            return int(Path(path).read_text())
        return default

    group_used = setting("/sys/fs/cgroup/memory.current", 0) - _group_cache_bytes()
    return Machine(
        memory_bytes=min(psutil.virtual_memory().available, setting("/sys/fs/cgroup/memory.max") - group_used),
        threads=min(
            limit(resource.RLIMIT_NPROC, soft=True) if os.geteuid() else unlimited,
            setting("/proc/sys/kernel/threads-max"),
            setting("/proc/sys/kernel/pid_max"),
            setting("/sys/fs/cgroup/pids.max") - setting("/sys/fs/cgroup/pids.current", 0),
        ),
        descriptors=limit(resource.RLIMIT_NOFILE, soft=False),
        open_files=setting("/proc/sys/fs/file-max"),
    )


def _group_cache_bytes() -> int:
    """A container's file cache counts as used, but gives way."""
    with contextlib.suppress(OSError, KeyError):
        return int(dict(map(str.split, Path("/sys/fs/cgroup/memory.stat").read_text().splitlines()))["file"])
    return 0


def check_fits(degrees: Sequence[int], machine: Machine, where: str = "this machine", bordering: int = 0) -> None:
    """Raise `ScenarioError` unless agents of these degrees fit. `bordering` of them have links to other hosts."""
    nodes, ports = len(degrees), sum(degrees)
    memory_bytes = nodes * BYTES_PER_NODE + ports * BYTES_PER_PORT
    # The fork server holds a channel to each node and, until its last restart, its listeners: ipc, and TCP at a border.
    descriptors = SPARE_DESCRIPTORS + max(2 * nodes + bordering, DESCRIPTORS_PER_PORT * max(degrees, default=0))
    open_files = nodes * SPARE_DESCRIPTORS + ports * DESCRIPTORS_PER_PORT
    if memory_bytes > machine.memory_bytes:
        lack = f"about {memory_bytes / 1e9:,.1f} GB of memory, and {where} has {machine.memory_bytes / 1e9:,.1f} free:"
    elif nodes * THREADS_PER_NODE > machine.threads:
        lack = f"{nodes * THREADS_PER_NODE:,} threads, and {where} allows {machine.threads:,}: raise ulimit -u,"
    elif descriptors > machine.descriptors:
        lack = f"{descriptors:,} descriptors in one, and {where} allows {machine.descriptors:,}: raise ulimit -Hn,"
    elif open_files > machine.open_files:
        lack = f"{open_files:,} open files, and {where} allows {machine.open_files:,}: raise fs.file-max,"
    else:
        return
    raise ScenarioError(f"{nodes:,} processes need {lack} {_WAYS_OUT}")


def simulators_that_fit(degrees: Sequence[int], machine: Machine, where: str = "this machine") -> int:
    """How many simulated runs of such a network may go at once. Raise `ScenarioError` if none may."""
    each_bytes = BYTES_PER_SIMULATOR + len(degrees) * BYTES_PER_SIMULATED_NODE + sum(degrees) * BYTES_PER_SIMULATED_PORT
    counts = {
        f"{each_bytes / 1e6:,.0f} MB of memory, and {where} has {machine.memory_bytes / 1e6:,.0f} free: free some": (
            machine.memory_bytes // each_bytes
        ),
        f"{THREADS_PER_SIMULATOR} threads, and {where} allows {machine.threads}: raise ulimit -u": (
            machine.threads // THREADS_PER_SIMULATOR
        ),
        f"over {SPARE_DESCRIPTORS} descriptors, and {where} allows {machine.descriptors}: raise ulimit -Hn": (
            machine.descriptors - SPARE_DESCRIPTORS
        ),
    }
    for lack, count in counts.items():
        if count < 1:
            raise ScenarioError(f"a simulated run of {len(degrees):,} nodes needs {lack}")
    return min(counts.values())
