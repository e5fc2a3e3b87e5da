"""How long each party waits for another before it takes it for dead."""

import asyncio
import time
from collections.abc import Awaitable, Iterable
from typing import Any, TypeVar

Value = TypeVar("Value")

# The launcher gives up on a host first, so that the host is named before it ends its own agents.
SILENCE_S = 10
# Two hosts give up on each other later, so that one that is cut off from everyone is not blamed on its neighbours.
PEER_SILENCE_S = 12
LEASE_S = 20
START_WITHIN_S = 30
BEAT_S = 0.5


class Silence:
    """Time since the last sign of life. A stall of this process itself is not held against the other party."""

    def __init__(self) -> None:
        self._silent_s = 0.0

    def end(self) -> None:
        self._silent_s = 0.0

    async def lasts(self, limit_s: float) -> None:
        while self._silent_s < limit_s:
            began_s = time.monotonic()
            await asyncio.sleep(BEAT_S)
            # On a busy machine every beat is a little late, and a limit must not stretch with them.
            self._silent_s += min(time.monotonic() - began_s, 2 * BEAT_S)


async def first_of(*jobs: Awaitable[Any]) -> Any:
    """What the first to end returns or raises. The others are cancelled."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return next(task for task in tasks if task.done()).result()
    finally:
        for task in tasks:
            if not task.cancel() and not task.cancelled():
                task.exception()


async def all_of(jobs: Iterable[Awaitable[Value]]) -> list[Value]:
    """What they all return. The first exception cancels the rest."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
