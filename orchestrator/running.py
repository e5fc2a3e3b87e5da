"""Run a scenario: plan it, hand it to an engine, and judge what comes back."""

import threading
from collections.abc import Callable

from orchestrator.engines.base import Engine, Gathered, Progress, Watch
from orchestrator.engines.cluster import wants_cluster
from orchestrator.engines.spawn import ServerProcess
from orchestrator.judging import result_of
from orchestrator.planning import Job, prepare
from orchestrator.result import Result
from orchestrator.saving_run import Keeper
from orchestrator.scenario import Scenario
from orchestrator.tasks import BUILT_IN


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with what had been gathered by then."""

    def __init__(self, result: Result) -> None:
        super().__init__()
        self.result = result


def open_engine(scenario: Scenario, claim_server: Callable[[], ServerProcess | None] = lambda: None) -> Engine:
    if wants_cluster(scenario):
        from orchestrator.engines.cluster import Cluster

        return Cluster(scenario)
    if scenario.engine == "simulator":
        from orchestrator.engines.simulator import Simulator

        return Simulator()
    from orchestrator.engines.processes import Processes

    return Processes(claim_server())


def execute(job: Job, engine: Engine, watch: Watch | None = None, keeper: Keeper | None = None) -> Result:
    """Run a prepared job on an open engine. A keeper gets the result, also of a run that is cut short."""
    gathered = Gathered()

    def judged() -> Result:
        result = result_of(job, gathered)
        if keeper:
            keeper.keep(job, gathered, result)
        return result

    engine.check(job)
    try:
        engine.run(job, gathered, watch or (lambda _: None))
    except KeyboardInterrupt:
        raise Interrupted(judged()) from None
    except BaseException:
        if keeper and gathered.outcomes:
            judged()
        raise
    return judged()


def run(scenario: Scenario, watch: Watch | None = None) -> Result:
    """Run one scenario to its end. It needs no event loop, and works inside one."""
    job, replay = prepare(scenario), None
    if scenario.protocol not in BUILT_IN or scenario.response is not None:
        from orchestrator.saving_scenario import replay_of

        # The user's files and arrays may have changed by the time that `save` is called.
        replay = replay_of([job])
    with Keeper([job]) as keeper, open_engine(scenario) as engine:
        result = execute(job, engine, watch, keeper)
    result.replay = replay
    return result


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
