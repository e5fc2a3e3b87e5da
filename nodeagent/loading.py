"""From a run's setup to protocol objects."""

import io
import linecache
import pickle
import pkgutil
import traceback
from collections.abc import Callable
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from nodeagent.plan import Plan, Setup
from nodeagent.protocol import Protocol
from nodeagent.randomness import Random


class Loaded:
    """A protocol class with its parameters. A fork server or simulator loads it once for all its stations."""

    def __init__(self, setup: Setup, shared_payloads: int = 0) -> None:
        self.kind: type[Protocol] = _unpickle(setup.code) if setup.code else pkgutil.resolve_name(setup.protocol)
        self.params = msgspec.convert(setup.params, self.kind.Params)
        self.decode = self.kind.decoder(self.params)
        if shared_payloads:
            self.decode = lru_cache(shared_payloads)(self.decode)
        self._is_users = setup.code is not None

    def build(self, plan: Plan, ports: tuple[int, ...], random: Random) -> tuple[Protocol, Callable[[bytes], Any]]:
        """One node's protocol, and the function that decodes payloads for it."""
        # A user's protocol may change its data, and in the simulator a node's next life would see that.
        data = deepcopy(plan.data) if self._is_users else plan.data
        try:
            native = self.kind(self.params, ports, data, random)
            if not hasattr(native, "outbox"):
                raise TypeError(f"{self.kind.__name__}.__init__ must call Protocol.__init__: set up in start() instead")
        except Exception as error:
            frames = error.__traceback__ and error.__traceback__.tb_next
            cause = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
            return _Unbuilt(self.params, ports, cause, random), bytes
        if plan.program is None:
            return native, self.decode
        from nodeagent.foreign import Foreign

        return Foreign(native, plan.program), bytes


class _BuildError(Exception):
    explains_itself = True


class _Unbuilt(Protocol):
    """Stands in for a protocol whose constructor failed, so that the node fails as it would for any other mistake."""

    def start(self) -> None:
        raise _BuildError(self.data)


def _unpickle(code: bytes) -> Any:
    """The code comes from the user's own launcher, never from a peer."""
    stream = io.BytesIO(code)
    kind = pickle.load(stream)
    for file, lines in pickle.load(stream).items():
        # Tracebacks then show the lines of a notebook's cell, or of a file that only the launcher has.
        if not Path(file).exists():
            linecache.cache[file] = (0, None, lines, file)
    return kind
