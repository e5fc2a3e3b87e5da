"""Run a scenario: plan it, hand it to an engine, and judge what comes back."""

import threading
from collections.abc import Callable

from orchestrator.engines.base import Engine, Gathered, Progress, Watch
from orchestrator.engines.spawn import ServerProcess
from orchestrator.judging import result_of
from orchestrator.planning import Job, prepare
from orchestrator.result import Result
from orchestrator.scenario import Scenario


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with what had been gathered by then."""

    def __init__(self, result: Result) -> None:
        super().__init__()
        self.result = result


def open_engine(scenario: Scenario, claim_server: Callable[[], ServerProcess | None] = lambda: None) -> Engine:
    if scenario.engine == "simulator":
        from orchestrator.engines.simulator import Simulator

        return Simulator()
    if scenario.hosts or scenario.scheduler is not None:
        from orchestrator.engines.cluster import Cluster

        return Cluster(scenario)
    from orchestrator.engines.processes import Processes

    return Processes(claim_server())


def execute(job: Job, engine: Engine, watch: Watch | None = None) -> Result:
    """Run a prepared job on an open engine, and write no files."""
    gathered = Gathered()
    engine.check(job)
    try:
        engine.run(job, gathered, watch or (lambda _: None))
    except KeyboardInterrupt:
        raise Interrupted(result_of(job, gathered)) from None
    return result_of(job, gathered)


def run(scenario: Scenario, watch: Watch | None = None) -> Result:
    """Run one scenario to its end. It needs no event loop, and works inside one."""
    job = prepare(scenario)
    with open_engine(scenario) as engine:
        return execute(job, engine, watch)


async def run_async(scenario: Scenario) -> Result:
    """`run`, without holding up the event loop. Cancelling it ends the run's processes."""
    import asyncio

    cancelled = threading.Event()

    def watch(_: Progress) -> None:
        if cancelled.is_set():
            raise asyncio.CancelledError

    running = asyncio.ensure_future(asyncio.to_thread(run, scenario, watch))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        cancelled.set()
        await asyncio.gather(running, return_exceptions=True)
        raise
