"""Map a function over items on every local core, or on a cluster."""

import multiprocessing.resource_tracker
import os
import queue
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from typing import TypeVar

from orchestrator.engines.base import EngineError
from orchestrator.validation import printable

Item = TypeVar("Item")
Value = TypeVar("Value")
Pool = tuple[Executor, int]
"""An executor, and how many calls it runs at once."""

# Long beside the millisecond that a hand-over costs, and short enough that an interruption loses little.
CHUNK_S = 0.2
ORPHAN_CHECK_S = 0.2
_WORKER_ENV = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "PYTHONSAFEPATH"), "1"
)


def map_ordered(
    function: Callable[[Item], Value], items: Iterable[Item], label: str | None = None, pool: Pool | None = None
) -> list[Value]:
    """`[function(item) for item in items]`, by way of `map_unordered`."""
    with closing(map_unordered(function, items, label, pool)) as finished:
        values = dict(finished)
    return [values[index] for index in range(len(values))]


def map_unordered(
    function: Callable[[Item], Value], items: Iterable[Item], label: str | None = None, pool: Pool | None = None
) -> Generator[tuple[int, Value], None, None]:
    """Yield `(index, function(items[index]))` as each is finished. With a `label`, a terminal shows a progress bar.

    With no `pool`, local workers last until the generator ends or is closed. An exception from `function` ends it.
    Calls that are then outstanding are left to the pool's shutdown, since loky's fails if one has been cancelled.
    """
    waiting = deque(enumerate(items))
    if not waiting:
        return
    source: AbstractContextManager[Pool] = nullcontext(pool) if pool else local_pool(len(waiting))
    with source as (executor, workers), progress_bar(label, len(waiting)) as advance:
        running: dict[Future[list[Value]], list[tuple[int, Item]]] = {}
        # Not `wait`: Ctrl-C can leave it holding the futures' locks, and the pool then never shuts down.
        finished: queue.SimpleQueue[Future[list[Value]]] = queue.SimpleQueue()
        size = 1
        try:
            while waiting or running:
                # Two chunks a worker, so that none idles while its next one travels.
                while waiting and len(running) < 2 * workers:
                    chunk = [waiting.popleft() for _ in range(min(size, 1 + len(waiting) // (4 * workers)))]
                    future = executor.submit(_work, function, [item for _, item in chunk])
                    running[future] = chunk
                    future.add_done_callback(finished.put)
                future = finished.get()
                chunk, values = running.pop(future), future.result()
                waiting.extendleft(reversed(chunk[len(values) :]))
                size = 2 * len(values)
                advance(len(values))
                yield from zip((index for index, _ in chunk), values, strict=False)
        except BrokenExecutor:
            raise EngineError("a worker process died: it may have run out of memory, or been killed") from None


def _work(function: Callable[[Item], Value], items: list[Item]) -> list[Value]:
    """The values of as many items as fit in a chunk's time. The rest are handed out again, so costs may vary freely."""
    until_s = time.monotonic() + CHUNK_S
    values = []
    for item in items:
        values.append(function(item))
        if time.monotonic() > until_s:
            break
    return values


@contextmanager
def local_pool(most: int | None = None) -> Iterator[Pool]:
    """A fresh interpreter for each core that this process may use. Share one to pay for its start only once."""
    import loky

    workers = min(loky.cpu_count(), most or sys.maxsize)
    executor = loky.ProcessPoolExecutor(workers, initializer=_enlist, initargs=(os.getpid(),), env=_WORKER_ENV)
    try:
        # The first call starts the workers. They inherit the mask, so Ctrl-C is the launcher's alone from the start.
        # Starting the tracker would clear the mask, so that comes before.
        multiprocessing.resource_tracker.ensure_running()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            executor.submit(int)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        yield executor, workers
    finally:
        executor.shutdown(kill_workers=True)


def _enlist(launcher_pid: int) -> None:
    def end_with_launcher() -> None:
        while os.getppid() == launcher_pid:
            time.sleep(ORPHAN_CHECK_S)
        os._exit(1)

    threading.Thread(target=end_with_launcher, daemon=True).start()
    # Standard output is for the launcher's results, whatever a user's protocol prints.
    os.dup2(2, 1)
    sys.stdout = sys.stderr


@contextmanager
def progress_bar(label: str | None, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with each count of newly finished items. It draws only on a terminal."""
    if label is None or not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(printable(label), total=total)
        yield lambda count: bar.advance(task, count)
