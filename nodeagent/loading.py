"""From a run's setup to protocol objects."""

import pickle
import pkgutil
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import msgspec

from nodeagent.plan import Plan, Setup
from nodeagent.protocol import Protocol
from nodeagent.randomness import Random


class Loaded:
    """A protocol class with its parameters. A fork server or simulator loads it once for all its stations."""

    def __init__(self, setup: Setup, shared_payloads: int = 0) -> None:
        # The code comes from the user's own launcher, never from a peer.
        self.kind: type[Protocol] = pickle.loads(setup.code) if setup.code else pkgutil.resolve_name(setup.protocol)
        self.params = msgspec.convert(setup.params, self.kind.Params)
        self.decode: Callable[[bytes], Any] = partial(self.kind.decode, self.params)
        if shared_payloads:
            self.decode = lru_cache(shared_payloads)(self.decode)

    def build(self, plan: Plan, ports: tuple[int, ...], random: Random) -> tuple[Protocol, Callable[[bytes], Any]]:
        """One node's protocol, and the function that decodes payloads for it."""
        native = self.kind(self.params, ports, plan.data, random)
        if plan.program is None:
            return native, self.decode
        from nodeagent.foreign import Foreign

        return Foreign(native, plan.program), bytes
