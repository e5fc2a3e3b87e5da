# mypy: allow-untyped-calls
"""A cluster as the executor that a sweep's runs are handed to."""

import asyncio
import contextlib
import pickle
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any, TypeVar

import cloudpickle

from orchestrator.engines.base import EngineError
from orchestrator.engines.capacity import Machine, check_fits, simulators_that_fit
from orchestrator.engines.cluster import relay
from orchestrator.engines.cluster.fleet import Fleet
from orchestrator.engines.cluster.hosts import Host
from orchestrator.engines.cluster.options import wants_cluster
from orchestrator.engines.cluster.timing import all_of, first_of
from orchestrator.scenario import Scenario
from orchestrator.validation import ScenarioError

Value = TypeVar("Value")

GOING_DOWN_S = 2


class SweepHosts(Executor):
    """Brings up the scenario's hosts, and checks that each can hold any one run.

    `networks` has, for each engine, the degrees of the networks that it will run.
    """

    def __init__(self, scenario: Scenario, networks: Mapping[str, Collection[Sequence[int]]]) -> None:
        wants_cluster(scenario, sweep=True)
        fleet = self._fleet = Fleet(scenario, sweep=True)
        self._calls: set[Future[Any]] = set()
        try:
            machines = fleet.spawn(self._ask_all(lambda host: fleet.ask(host, relay.room))).result()
            self._runners = {
                engine: {host: self._room_for(engine, own, host, machine) for host, machine in machines.items()}
                for engine, own in networks.items()
            }
        except BaseException:
            self.shutdown()
            raise

    def _room_for(self, engine: str, networks: Collection[Sequence[int]], host: Host, machine: Machine) -> int:
        """How many runs the host is to make at once."""
        # Workers at one address draw on the same machine.
        workers = sum(other.address == host.address for other in self._fleet.alive)
        machine, where = machine.split(workers), f"{host}" + f", as one of {workers} workers there," * (workers > 1)
        if engine == "simulator":
            return min(host.cores, *(simulators_that_fit(degrees, machine, where) for degrees in networks))
        for degrees in networks:
            check_fits(degrees, machine, where)
        # A run of real processes uses all of a machine's cores by itself.
        return 1

    def pool(self, engine: str) -> tuple[Executor, int]:
        """Make ready for one engine's runs. It gives this executor, and how many calls it runs at once."""
        fleet, runners = self._fleet, self._runners[engine]
        fleet.spawn(self._ask_all(lambda host: fleet.ask(host, relay.hire, runners[host], str(host)))).result()
        # With no host left, the first call says so.
        return self, max(1, sum(runners[host] for host in fleet.alive))

    def losses(self) -> list[str]:
        """A line for each lost host. All are called first, since Dask may redo a host's runs before it is missed."""
        self._fleet.spawn(self._roll_call()).result()
        return self._fleet.losses

    async def _roll_call(self, after_s: float = 0) -> None:
        """Return once each host has answered or is lost."""
        await asyncio.sleep(after_s)
        await self._ask_all(lambda host: self._fleet.ask(host, relay.clock_s))

    async def _ask_all(self, ask: Callable[[Host], Awaitable[Value]]) -> dict[Host, Value]:
        """The answers of the hosts that are not lost by then."""
        answers = {}

        async def note(host: Host) -> None:
            with contextlib.suppress(EngineError):
                answers[host] = await ask(host)

        await all_of(map(note, hosts := self._fleet.alive))
        return {host: answers[host] for host in hosts if host in answers}

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for call in self._calls.copy():
            call.cancel()
        self._fleet.close()

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        call = self._fleet.spawn(self._compute(cloudpickle.dumps(partial(fn, *args, **kwargs))))
        self._calls.add(call)
        call.add_done_callback(self._calls.discard)
        return call

    async def _compute(self, call: bytes) -> Any:
        fleet, task, answer = self._fleet, None, None
        try:
            while answer is None:
                if not (hosts := fleet.alive):
                    raise EngineError("every host has been lost")
                workers = [host.worker for host in hosts]
                try:
                    # Dask itself moves the tasks of a worker that it knows to be dead, but a cut-off one takes minutes.
                    if not (task and await self._is_held(str(task.key), workers)):
                        task = fleet.site.client.submit(relay.compute, fleet.token, call, workers=workers, pure=False)
                    answer = await first_of(task, fleet.loss_among(hosts))
                except Exception as failure:
                    # Where a host or the scheduler is going down, anything may fail before the loss is known.
                    await first_of(fleet.loss_among(hosts), self._roll_call(GOING_DOWN_S))
                    if fleet.alive == hosts:
                        raise EngineError(str(failure)) from None
                    task = None
        finally:
            if task:
                task.release()
        value, error = pickle.loads(answer[1])
        if isinstance(error, EngineError | ScenarioError):
            error.args = (f"on {answer[0]}: {error}",)
        if error:
            raise error
        return value

    async def _is_held(self, key: str, workers: list[str]) -> bool:
        client = self._fleet.site.client
        # Asked about by name, a worker that has only just died would be an error.
        holdings = await client.processing(), await client.has_what()
        return any(key in held.get(worker, ()) for held in holdings for worker in workers)
