"""The interface that a protocol implements: a state machine with no I/O, no clock and no name."""

from collections.abc import Callable
from functools import partial
from operator import index
from typing import Any, ClassVar

import msgspec

from nodeagent import wire
from nodeagent.randomness import Random


class Protocol:
    """One node's part in a protocol. Override `start`, `wake`, `receive` and `result`."""

    class Params(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
        """What `-p KEY=VALUE` may set, alike at every node. Subclass it and add fields with defaults."""

    answers: ClassVar[bool] = False
    """Whether `receive` may return a message, which goes at once to the sender alone."""

    rests: ClassVar[bool] = False
    """Whether nodes may set `resting`. The run then also ends once they all rest and nothing is in flight."""

    def __init__(self, params: Any, ports: tuple[int, ...], data: Any, random: Random) -> None:
        self.params = params
        self.ports = ports  # Those that are up, in order.
        self.data = data
        self.random = random
        self.round = 0  # How many of this node's wakes came before this one.
        self.may_stop = False  # True from `--min-ticks` on, once the ports have had time to come up.

        # The protocol sets these and the station reads them.
        self.estimate: float | None = None  # Its best guess so far, for traces and plots.
        self.resting = False  # A resting node receives and answers, but is not woken.
        self.epoch = 0  # Only together with `answer_epoch`.
        self.answer_epoch = 0  # The result is judged against the node's component in this epoch.

        # `stop` and `send` set these.
        self.stopping = False
        self.goodbye: bytes | None = None
        self.outbox: list[tuple[int | None, bytes]] = []

    def start(self) -> None:
        """Set up, from `params`, `data` and `random`. A restarted node is a new object."""

    def wake(self) -> None:
        """The node's turn to transmit."""

    def receive(self, port: int, message: Any) -> Any:
        """A message came in. Raise `wire.BadPayload`, before changing anything, to have it dropped and counted.

        An answer cannot be answered: what `receive` returns for one is not sent.
        """

    def port_down(self, port: int) -> None:
        """The neighbour crashed or was cut off. `ports` has changed already."""

    def port_up(self, port: int) -> None:
        """The neighbour is back, or new. Nothing sent before the port went down arrives after this."""

    def port_finished(self, port: int) -> None:
        """The port would have come up, but the neighbour stopped and left while it was down."""

    def result(self) -> dict[str, Any] | None:
        """The node's answer as JSON values, or None if it has none. Called after a stop or at the tick limit."""
        return None

    def close(self) -> None:
        """Release anything held outside Python. Called last, however the node ends."""

    def send(self, message: Any, port: int | None = None) -> None:
        """Transmit to one port or, by default, broadcast. Outside `wake`, the message leaves at the next wake."""
        self.outbox.append((None if port is None else index(port), self.encode(message)))

    def stop(self, goodbye: Any = None) -> None:
        """End this node, as soon as `may_stop` allows. What it has sent still leaves, and no event follows.

        From then on it broadcasts `goodbye` at each wake after hearing from a neighbour that is still running.
        """
        self.stopping = True
        self.goodbye = None if goodbye is None else self.encode(goodbye)

    @staticmethod
    def encode(message: Any) -> bytes:
        """A message as payload bytes."""
        return wire.pack(message)

    @classmethod
    def decode(cls, params: Any, payload: bytes) -> Any:
        """Payload bytes as the message that `receive` gets, or raise `wire.BadPayload`.

        The simulator decodes a broadcast once and shares it among the receivers, so they must not change it.
        """
        return wire.unpack(payload)

    @classmethod
    def decoder(cls, params: Any) -> Callable[[bytes], Any]:
        """`decode` for one run. Override this one instead to do the work that depends on `params` only once."""
        return partial(cls.decode, params)
