"""One host's fork server: a fresh interpreter that imports `nodeagent` once and forks the agents of each run.

It has no threads and no ZeroMQ context. Its standard input is a socket to its launcher, and when that closes,
for whatever reason, it kills its agents and removes its folder.
"""

import contextlib
import os
import resource
import selectors
import shutil
import signal
import sys
import tempfile
import time
from typing import Any

from nodeagent import control, framing
from nodeagent.brood import Brood

STATUS_EVERY_S = 0.2
# An ipc path holds 103 bytes on macOS, and the run's folder and a node's number take up to 30 of them.
MAX_TMPDIR_BYTES = 70
MAX_DESCRIPTORS = 1 << 17


class Server:
    def __init__(self, fd: int, folder: str) -> None:
        self._folder = folder
        self._orders = framing.Reader(fd, control.to_server)
        self._selector = selectors.DefaultSelector()
        self._selector.register(fd, selectors.EVENT_READ)
        self._brood: Brood | None = None

    def tell(self, report: Any) -> None:
        # A launcher that has gone shows as the end of its orders.
        with contextlib.suppress(ConnectionError, EOFError):
            framing.write_while_reading(self._orders, report)

    def serve(self) -> None:
        self.tell(control.Hello(self._folder))
        status_due_s = 0.0
        while True:
            try:
                self._turn()
            except OSError as error:
                self.finish(f"could not start an agent: {error}")
            if self._brood and self._brood.over:
                self.finish()
            elif self._brood and time.monotonic() > status_due_s:
                self.tell(self._brood.check())
                status_due_s = time.monotonic() + STATUS_EVERY_S

    def _turn(self) -> None:
        while order := self._orders.take():
            self._obey(order)
        brood = self._brood
        if brood and brood.forking:
            brood.fork_some()
        ready = self._selector.select(None if not brood else 0 if brood.forking else STATUS_EVERY_S)
        # Orders first: `tell` may read them too, and a second read would then block.
        for key, _ in sorted(ready, key=lambda event: event[0].data is not None):
            if key.data is None:
                self._orders.fill()
            elif brood:
                brood.hear(key.data)

    def _obey(self, order: Any) -> None:
        if isinstance(order, control.Launch):
            sys.path += [entry for entry in order.path if entry not in sys.path]
            try:
                self._brood = Brood(order, self._folder, self._selector, self.tell)
            except Exception as error:
                self.finish(f"could not load the protocol: {error!r}")
            else:
                self._brood.listen()
        elif self._brood is None:
            pass
        elif isinstance(order, control.Peers):
            self._brood.meet(order)
        elif isinstance(order, control.Go):
            self._brood.go(order)
        elif isinstance(order, control.Lost):
            self._brood.lose(order.stations)
        else:
            self._brood.interrupt()

    def finish(self, error: str | None = None) -> None:
        if self._brood:
            self._brood.close()
            self._brood = None
        self.tell(control.Finished(error))


def main() -> None:
    fd = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with contextlib.suppress(ValueError, OSError):
        wanted = MAX_DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, MAX_DESCRIPTORS)
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    if sys.platform == "linux":
        # Agents inherit this. They then preempt each other less, and handle more envelopes in each turn.
        with contextlib.suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    roomy = len(os.fsencode(tempfile.gettempdir())) <= MAX_TMPDIR_BYTES
    folder = tempfile.mkdtemp(prefix="gossiplab-", dir=None if roomy else "/tmp")
    server = Server(fd, folder)
    try:
        with contextlib.suppress(EOFError, KeyboardInterrupt):
            server.serve()
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        try:
            server.finish()
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            # This also ends any program that an agent started.
            if os.getpgrp() == os.getpid():
                os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
