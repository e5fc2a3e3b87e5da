"""One OS process for each node, on this machine."""

import contextlib
import sys
import time
from collections.abc import Callable
from typing import Any

from nodeagent import control, framing
from orchestrator.engines.base import Engine, EngineError, Gathered, Progress, Watch
from orchestrator.engines.capacity import check_fits, this_machine
from orchestrator.engines.spawn import ServerProcess
from orchestrator.planning import Job


class Processes(Engine):
    def __init__(self, server: ServerProcess | None = None) -> None:
        """It takes over `server`, where the caller has started one early."""
        self._server = server
        self._reports: framing.Reader | None = None

    def check(self, job: Job) -> None:
        check_fits([len(neighbours) for neighbours in job.network.neighbours], this_machine())

    def run(self, job: Job, gathered: Gathered, watch: Watch) -> None:
        began_s = time.perf_counter()
        server = self._server = self._server or ServerProcess()
        reports = self._reports = self._reports or framing.Reader(server.channel.fileno(), control.from_server)

        def order(message: Any) -> None:
            framing.write(reports.fd, message)

        def report() -> tuple[str, Any]:
            while isinstance(message := reports.next(), control.Hello):
                server.folder = message.folder
            return "local", message

        try:
            order(control.Launch(job.setup, job.plans, sys.path))
            conduct(len(job.plans), {"local"}, order, report, gathered, watch, began_s)
        except (EOFError, ConnectionError):
            self.close()
            raise EngineError("the fork server died, and its agents were ended: any message from it is above") from None
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        server, self._server, self._reports = self._server, None, None
        if server:
            server.close()


def conduct(
    lives: int,
    hosts: set[str],
    order: Callable[[Any], None],
    report: Callable[[], tuple[str, Any]],
    gathered: Gathered,
    watch: Watch,
    began_s: float,
) -> None:
    """Follow a launched run to its end. `order` writes to every fork server, and `report` waits for any of them."""
    unwired, running = set(hosts), set(hosts)
    statuses: dict[str, control.Status] = {}
    went_s: float | None = None

    def gather() -> tuple[str, Any]:
        host, message = report()
        if isinstance(message, control.Ended):
            message.outcome.host = host
            gathered.outcomes[message.outcome.station] = message.outcome
            gathered.run_s = time.perf_counter() - went_s if went_s else 0.0
        elif isinstance(message, control.Finished):
            running.discard(host)
        return host, message

    try:
        while running:
            host, message = gather()
            if isinstance(message, control.Wired | control.Finished) and host in unwired:
                unwired.remove(host)
                if not unwired:
                    went_s = time.perf_counter()
                    gathered.launch_s = went_s - began_s
                    order(control.Go(time.time()))
            if isinstance(message, control.Ended) and message.lost:
                order(control.Lost([message.outcome.station]))
            elif isinstance(message, control.Status):
                statuses[host] = message
                launched, tick = sum(s.launched for s in statuses.values()), max(s.tick for s in statuses.values())
                watch(Progress(launched, len(gathered.outcomes), lives, tick))
            elif isinstance(message, control.Finished) and message.error:
                raise EngineError(message.error if host == "local" else f"host {host}: {message.error}")
    except KeyboardInterrupt:
        with contextlib.suppress(EOFError, ConnectionError, ValueError):
            order(control.Abort())
            while running:
                gather()
        raise
