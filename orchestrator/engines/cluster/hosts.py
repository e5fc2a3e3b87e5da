"""A cluster as the launcher sees it, however it came to be."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from distributed import Client
from distributed.comm.addressing import get_address_host


@dataclass(eq=False)
class Host:
    """One Dask worker."""

    worker: str  # Its Dask address.
    name: str  # What a node's `host` reports: its IP address, with the port if another worker has that address too.
    cores: int
    login: str | None = None  # What `--hosts` calls it.
    lost: str | None = None  # The line that says why it is out.

    @cached_property
    def address(self) -> str:
        return "127.0.0.1" if self.worker.startswith("inproc://") else get_address_host(self.worker)

    def __str__(self) -> str:
        return f"host {self.name}" if self.login in (None, self.name) else f"host {self.login} ({self.name})"


class Site(NamedTuple):
    client: Client
    hosts: list[Host]
    evict: Callable[[Host], Awaitable[None]] | None = None  # Only from a scheduler of our own.
