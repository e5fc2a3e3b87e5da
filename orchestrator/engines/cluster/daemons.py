"""Dask's scheduler and worker, without the HTTP server, the scratch folder and the logs that each would have."""

import contextlib
import logging
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

import dask.config
import distributed

_SETTINGS = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
}


@contextlib.contextmanager
def quiet_dask() -> Iterator[None]:
    """A lost host gets one line from us, in place of Dask's tracebacks."""
    # Dask gives each of these a level of its own.
    names = "distributed", "distributed.client", "distributed.gc", "tornado", "tornado.application"
    loggers = {logger: logger.level for logger in map(logging.getLogger, names)}
    try:
        for logger in loggers:
            logger.setLevel(logging.CRITICAL + 1)
        yield
    finally:
        for logger, level in loggers.items():
            logger.setLevel(level)


class _Bare:
    local_directory: str

    def __init__(self, *arguments: Any, **options: Any) -> None:
        # Dask insists on a folder, and puts it on the import path. Nothing of ours is ever written there.
        with tempfile.TemporaryDirectory(prefix="gossiplab-") as folder, dask.config.set(_SETTINGS):
            super().__init__(*arguments, dashboard=False, local_directory=folder, needs_workdir=False, **options)  # type: ignore[call-arg]
            sys.path.remove(self.local_directory)

    def start_http_server(self, *_: Any, **__: Any) -> None:
        """Even with its dashboard off, Dask would serve its logs to anyone."""


class Scheduler(_Bare, distributed.Scheduler):
    pass


class Worker(_Bare, distributed.Worker):
    pass
