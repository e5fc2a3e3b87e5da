"""Dask's scheduler and worker, without the HTTP server and the scratch folder that each would have."""

import sys
import tempfile
from typing import Any

import dask.config
import distributed

_SETTINGS = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
}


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
