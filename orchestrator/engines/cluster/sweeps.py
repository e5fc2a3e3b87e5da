# mypy: allow-untyped-calls
"""A cluster as the executor that a sweep's runs are handed to."""

import asyncio
import contextlib
import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any

import cloudpickle
from distributed import KilledWorker
from distributed.client import FutureCancelledError

from orchestrator.engines.base import EngineError
from orchestrator.engines.cluster import relay
from orchestrator.engines.cluster.fleet import Fleet
from orchestrator.engines.cluster.hosts import Host
from orchestrator.engines.cluster.options import wants_cluster
from orchestrator.engines.cluster.timing import first_of
from orchestrator.scenario import Scenario

GOING_DOWN_S = 2


@contextlib.contextmanager
def sweep_executor(scenario: Scenario) -> Iterator[tuple[Executor, int]]:
    """An executor on the scenario's hosts, and how many calls it runs at once."""

    def runners(host: Host) -> int:
        # A run of real processes uses all of a machine's cores by itself.
        return host.cores if scenario.engine == "simulator" else 1

    wants_cluster(scenario, sweep=True)
    with contextlib.closing(Fleet(scenario, runners)) as fleet:
        yield _OnHosts(fleet), sum(map(runners, fleet.alive))


class _OnHosts(Executor):
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._fleet.spawn(self._compute(cloudpickle.dumps(partial(fn, *args, **kwargs))))

    async def _compute(self, call: bytes) -> Any:
        fleet, task, answer = self._fleet, None, None
        try:
            while answer is None:
                if not (hosts := fleet.alive):
                    raise EngineError("every host has been lost")
                workers = [host.worker for host in hosts]
                # Dask itself moves the tasks of a worker that it knows to be dead, but a cut-off one can take minutes.
                if not (task and await self._is_held(str(task.key), workers)):
                    task = fleet.site.client.submit(relay.compute, fleet.token, call, workers=workers, pure=False)
                try:
                    answer = await first_of(task, fleet.loss_among(hosts))
                except (ChildProcessError, KeyError, KilledWorker, FutureCancelledError) as failure:
                    # On a host that is going down, the interpreter or the session may be the first to go.
                    await first_of(fleet.loss_among(hosts), asyncio.sleep(GOING_DOWN_S))
                    if fleet.alive == hosts:
                        raise EngineError(str(failure)) from None
                    task = None
        finally:
            if task:
                task.release()
        value, error = pickle.loads(answer)
        if error:
            raise error
        return value

    async def _is_held(self, key: str, workers: list[str]) -> bool:
        client = self._fleet.site.client
        held = [*(await client.processing(workers)).values(), *(await client.has_what(workers)).values()]
        return any(key in keys for keys in held)
