"""The hosts of one command: bring them up, check them, keep watch on them, and leave nothing on them.

All talk with Dask happens on an event loop in a thread of its own, so the caller needs no loop and may have one.
"""

import asyncio
import contextlib
import logging
import queue
import secrets
import threading
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from nodeagent import control
from orchestrator.engines.base import EngineError
from orchestrator.engines.cluster import INSTALL, relay
from orchestrator.engines.cluster.daemons import quiet_dask
from orchestrator.engines.cluster.existing import existing
from orchestrator.engines.cluster.hosts import Host, Site
from orchestrator.engines.cluster.software import RUN_PACKAGES, SWEEP_PACKAGES, check_alike, installed
from orchestrator.engines.cluster.ssh import over_ssh
from orchestrator.engines.cluster.timing import BEAT_S, SILENCE_S, START_WITHIN_S, Silence, all_of, first_of
from orchestrator.scenario import Scenario
from orchestrator.validation import ScenarioError, printable

Value = TypeVar("Value")

# However many hosts there are, routine polls take a small share of the launcher's core.
POLLS_PER_S = 100
# Every host that has lost touch with another says so within this time of the first.
HEARING_S = 3

_log = logging.getLogger("gossiplab")


class Fleet:
    """It serves either runs, with a fork server on each host, or a sweep."""

    site: Site

    def __init__(self, scenario: Scenario, sweep: bool = False) -> None:
        self.token = secrets.token_hex(8)
        self.reports: queue.SimpleQueue[tuple[Host, Any]] = queue.SimpleQueue()
        """From the fork servers. `None` in place of a report means that the host is lost."""
        self._scenario, self._sweep = scenario, sweep
        self._orders: dict[Host, asyncio.Queue[Any]] = {}
        self._gone: dict[Host, asyncio.Event] = {}
        self._rifts: set[frozenset[Host]] = set()
        self._stop, self._rift = asyncio.Event(), asyncio.Event()
        self._up: Future[None] = Future()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._live, name="gossiplab cluster", daemon=True)
        self._thread.start()
        try:
            self._up.result()
        except BaseException:
            self.close()
            raise

    @property
    def alive(self) -> list[Host]:
        return [host for host in self.site.hosts if not host.lost]

    @property
    def losses(self) -> list[str]:
        return [host.lost for host in self.site.hosts if host.lost]

    def spawn(self, job: Coroutine[Any, Any, Value]) -> Future[Value]:
        return asyncio.run_coroutine_threadsafe(job, self._loop)

    def order(self, host: Host, message: Any) -> None:
        """Queue a message for a host's fork server."""
        self._loop.call_soon_threadsafe(self._orders[host].put_nowait, message)

    async def ask(self, host: Host, function: Callable[..., Awaitable[Value]], *arguments: Any) -> Value:
        """Call one of `relay`'s functions on a host that is under watch."""
        value: Value = await first_of(self._call_or_lose(host, function, *arguments), self._gone[host].wait())
        if host.lost:
            raise EngineError(host.lost)
        return value

    async def loss_among(self, hosts: list[Host]) -> None:
        await first_of(*(self._gone[host].wait() for host in hosts))

    def close(self) -> None:
        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def _live(self) -> None:
        async def until_stopped() -> None:
            serving = asyncio.create_task(self._serve())
            await first_of(asyncio.shield(serving), self._stop.wait())
            serving.cancel()
            await asyncio.wait([serving])

        asyncio.set_event_loop(self._loop)
        # A caller who passes a client uses Dask too, and keeps its logs.
        quiet = quiet_dask() if isinstance(self._scenario.scheduler, str | None) else contextlib.nullcontext()
        with quiet, asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            try:
                runner.run(until_stopped())
            except Exception as error:
                if not self._up.done():
                    self._up.set_exception(error)
                else:
                    _log.debug("the cluster did not close in order", exc_info=True)

    async def _serve(self) -> None:
        async with (over_ssh if self._scenario.hosts else existing)(self._scenario) as self.site:
            packages = SWEEP_PACKAGES if self._sweep else RUN_PACKAGES
            ours = installed(packages)
            # A cluster that is already running has settled its own version of Dask.
            del ours["distributed"]
            for host in self.site.hosts:
                self._orders[host], self._gone[host] = asyncio.Queue(), asyncio.Event()
            try:
                await all_of(self._enlist(host, packages, ours) for host in self.site.hosts)
                self._up.set_result(None)
                await all_of([*map(self._watch, self.site.hosts), self._settle_rifts()])
            except Exception as error:
                if not self._up.done():
                    raise
                # Whoever waits for a report must not wait for ever.
                for host in self.alive:
                    self._lose(host, repr(error))
                await self._stop.wait()
            finally:
                await all_of(map(self._dismiss, self.alive))

    async def _dismiss(self, host: Host) -> None:
        # A host that does not hear this cleans up when its lease runs out.
        with contextlib.suppress(Exception):
            await asyncio.wait_for(self._call(host, relay.close), SILENCE_S)

    async def _call(self, host: Host, function: Callable[..., Awaitable[Value]], *arguments: Any) -> Value:
        answers: dict[str, Value] = await self.site.client.run(function, self.token, *arguments, workers=[host.worker])
        return answers[host.worker]

    async def _call_or_lose(self, host: Host, function: Callable[..., Awaitable[Any]], *arguments: Any) -> Any:
        try:
            return await self._call(host, function, *arguments)
        except Exception as error:
            self._lose(host, str(error) if isinstance(error, ChildProcessError) else "its connection broke")

    async def _enlist(self, host: Host, packages: tuple[str, ...], ours: dict[str, str]) -> None:
        try:
            async with asyncio.timeout(START_WITHIN_S / 2):
                check_alike(str(host), await self._call(host, relay.software, packages), ours)
                await self._call(host, relay.begin, not self._sweep)
        except (ImportError, AttributeError) as error:
            raise ScenarioError(f"{host} cannot run this gossiplab ({error}): run {INSTALL} there") from None
        except OSError:
            raise ScenarioError(
                f"{host} does not answer at {host.worker}: check that it is up, and its firewall open to the scheduler"
            ) from None

    async def _watch(self, host: Host) -> None:
        silence = Silence()

        async def collect() -> None:
            wait_s = max(BEAT_S / 2, len(self.site.hosts) / POLLS_PER_S)
            while True:
                news = await self.ask(host, relay.collect, min(wait_s, HEARING_S / 2))
                silence.end()
                for report in news.reports:
                    self.reports.put((host, control.from_server.decode(report)))
                for other in self.alive if news.unheard else ():
                    if other.worker in news.unheard:
                        self._rifts.add(frozenset((host, other)))
                        self._rift.set()

        async def pass_on_orders() -> None:
            orders = self._orders[host]
            while True:
                batch = [await orders.get()]
                batch += [orders.get_nowait() for _ in range(orders.qsize())]
                if any(isinstance(order, control.Launch) for order in batch):
                    batch = relay.masked(batch, await self.ask(host, relay.new_pad))
                await self.ask(host, relay.order, batch)

        with contextlib.suppress(EngineError):
            await first_of(collect(), pass_on_orders(), silence.lasts(SILENCE_S))
            self._lose(host, f"it has not answered for {SILENCE_S} s")
        # A host that has only lost its peers still hears this, and need not wait for its lease to run out.
        await (self.site.evict or self._dismiss)(host)

    async def _settle_rifts(self) -> None:
        """Where hosts reach the launcher but not each other, drop those that are out of touch with the most."""
        while await self._rift.wait():
            await asyncio.sleep(HEARING_S)
            while rifts := [rift for rift in self._rifts if not any(host.lost for host in rift)]:
                host = Counter(host for rift in rifts for host in rift).most_common(1)[0][0]
                others = sorted(str(other) for rift in rifts if host in rift for other in rift - {host})
                self._lose(host, f"it was cut off from {' and '.join(others)}")
            self._rift.clear()

    def _lose(self, host: Host, cause: str) -> None:
        if host.lost:
            return
        host.lost = f"{host} was lost: {cause}"
        # At once, since the others may run on for long.
        _log.warning("gossiplab: %s", printable(host.lost))
        self.reports.put((host, None))
        self._gone[host].set()
