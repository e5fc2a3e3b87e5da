"""Metropolis averaging of float64 vectors: x ← W·x, for a fixed number of rounds.

A node mixes only once it holds every neighbour's vector of the same round, so the result is exactly W^rounds·x
under any schedule, loss or delay. A node that has to wait repeats its last two vectors. The message is
[round, degree, vector, the round before's vector or nil].
"""

from collections.abc import Callable
from functools import cache
from math import fsum
from operator import mul
from typing import Annotated, Any

import msgspec

from nodeagent import wire
from nodeagent.protocol import Protocol
from nodeagent.stopping import HorizonProtocol
from nodeagent.wire import U32

Vector = tuple[float, ...]
Share = tuple[int, int, Vector, Vector | None]


@cache
def _shape(dimension: int) -> Any:
    # The bound keeps out NaN, and any sum finite.
    number = Annotated[float, msgspec.Meta(ge=-1e300, le=1e300)]
    vector = Annotated[tuple[number, ...], msgspec.Meta(min_length=dimension, max_length=dimension)]
    return tuple[U32, U32, vector, vector | None]


class _Metropolis(Protocol):
    class Params(Protocol.Params, frozen=True):
        rounds: Annotated[int, msgspec.Meta(ge=0, le=10_000_000)] = 100
        dimension: Annotated[int, msgspec.Meta(ge=1, le=50_000)] = 1

    def begin(self) -> None:
        self._step = 0
        self._value: Vector = tuple(self.data)
        self._earlier: Vector | None = None
        self._announced = False
        self._degrees: dict[int, int] = {}
        self._weights: list[float] = []
        # Neighbours are never more than one round ahead.
        self._current: dict[int, Vector] = {}
        self._ahead: dict[int, Vector] = {}

    def absorb(self, port: int, body: Share) -> None:
        step, self._degrees[port], value, earlier = body
        if step == self._step:
            self._current[port] = value
        elif step == self._step + 1:
            self._ahead[port] = value
            if earlier:
                self._current[port] = earlier

    def _advance(self) -> Share:
        rounds = self.params.rounds
        waiting, self._announced = self._announced, True
        if waiting and self._step < rounds and len(self._current) == len(self.ports):
            self._mix()
            waiting = self._step == rounds
        self.estimate = self._value[0]
        return self._step, len(self.ports), self._value, self._earlier if waiting else None

    def _mix(self) -> None:
        if not self._weights:
            weights = [1 / (1 + max(len(self.ports), self._degrees[port])) for port in self.ports]
            self._weights = [1 - fsum(weights), *weights]
        weights = self._weights
        columns = zip(self._value, *map(self._current.__getitem__, self.ports))  # noqa: B905
        # fsum rounds once, so the result is the same on every CPU and Python version.
        self._earlier, self._value = self._value, tuple([fsum(map(mul, weights, column)) for column in columns])
        self._current, self._ahead = self._ahead, {}
        self._step += 1


class Average(_Metropolis):
    """For a network whose links stay up: a node stops as soon as it has done its rounds."""

    @classmethod
    def decoder(cls, params: Any) -> Callable[[bytes], Share]:
        return wire.reader(_shape(params.dimension))

    start = _Metropolis.begin
    receive = _Metropolis.absorb  # type: ignore[assignment]

    def wake(self) -> None:
        message = self._advance()
        if self._step == self.params.rounds and self.may_stop:
            self.stop(goodbye=message)
        else:
            self.send(message)

    def port_down(self, port: int) -> None:
        """A neighbour died unplanned. The rest mix on among themselves."""
        self._weights = []
        self._current.pop(port, None)
        self._ahead.pop(port, None)

    def result(self) -> dict[str, Any] | None:
        return {"value": self._value} if self._step == self.params.rounds else None


class AverageInEpochs(_Metropolis, HorizonProtocol):
    """For a network that changes: W changes with it, so all start again, and none may leave before all have done."""

    monotone = True
    Body = msgspec.Raw

    @classmethod
    def decode_body(cls, params: Any, body: Any) -> Share:
        share: Share = wire.unpack(bytes(body), _shape(params.dimension))
        return share

    def gossip(self) -> Any:
        body = self._advance()
        self.digest = 0 if self._step == self.params.rounds else None
        return body

    def answer(self) -> Any:
        return {"value": self._value}
