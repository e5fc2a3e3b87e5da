"""Metropolis averaging of float64 vectors: x ← W·x, for a fixed number of rounds."""

import struct
from math import fsum, isfinite
from operator import mul
from typing import Annotated, Any

import msgspec

from nodeagent import wire
from nodeagent.protocol import Protocol
from nodeagent.wire import U32

Vector = tuple[float, ...]
_MESSAGE = tuple[U32, U32, U32, bytes]


class Average(Protocol):
    """A node mixes only once it holds every neighbour's vector of the same round, so the result is exactly
    W^rounds·x under any schedule, loss or delay. A node that has to wait repeats its last two vectors.

    The message is [epoch, round, degree, vectors], the vectors as little-endian float64 with the newest first.
    A change of ports changes W, so all nodes start again in a new epoch.
    """

    class Params(Protocol.Params, frozen=True):
        rounds: Annotated[int, msgspec.Meta(ge=0, le=10_000_000)] = 100
        dimension: Annotated[int, msgspec.Meta(ge=1, le=50_000)] = 1

    @classmethod
    def decode(cls, params: Any, payload: bytes) -> tuple[int, int, int, Vector, Vector]:
        epoch, step, degree, vectors = wire.unpack(payload, _MESSAGE)
        dimension = params.dimension
        if len(vectors) not in (8 * dimension, 16 * dimension):
            raise wire.BadPayload("the vector has the wrong length")
        values = struct.unpack(f"<{len(vectors) // 8}d", vectors)
        if not isfinite(1e8 * sum(map(abs, values))):
            raise wire.BadPayload("the vector is too large to add")
        return epoch, step, degree, values[:dimension], values[dimension:]

    def start(self) -> None:
        self._layout = struct.Struct(f"<{self.params.dimension}d")
        self._enter(0)

    def _enter(self, epoch: int) -> None:
        self.epoch = self.answer_epoch = min(epoch, 0xFFFF_FFFF)
        self._step = 0
        self._value: Vector = tuple(self.data)
        self._packed, self._earlier = self._layout.pack(*self._value), b""
        self._announced = False
        self._degrees: dict[int, int] = {}
        self._weights: list[float] = []
        # Neighbours are never more than one round ahead.
        self._current: dict[int, Vector] = {}
        self._ahead: dict[int, Vector] = {}

    def port_down(self, port: int) -> None:
        self._enter(self.epoch + 1)

    port_up = port_down

    def receive(self, port: int, message: tuple[int, int, int, Vector, Vector]) -> None:
        epoch, step, degree, value, earlier = message
        if epoch != self.epoch:
            if epoch < self.epoch:
                return
            self._enter(epoch)
        if step == self._step:
            self._current[port] = value
        elif step == self._step + 1:
            self._ahead[port] = value
            if earlier:
                self._current[port] = earlier
        self._degrees[port] = degree

    def wake(self) -> None:
        rounds, waiting = self.params.rounds, self._announced
        if self._announced and self._step < rounds and len(self._current) == len(self.ports):
            self._mix()
            waiting = False
        self._announced = True
        self.estimate = self._value[0]
        vectors = self._packed + self._earlier if waiting or self._step == rounds else self._packed
        message = (self.epoch, self._step, len(self.ports), vectors)
        if self._step == rounds and self.may_stop:
            self.stop(message)
        else:
            self.send(message)

    def _mix(self) -> None:
        if not self._weights:
            weights = [1 / (1 + max(len(self.ports), self._degrees[port])) for port in self.ports]
            self._weights = [1 - fsum(weights), *weights]
        weights = self._weights
        columns = zip(self._value, *map(self._current.__getitem__, self.ports), strict=True)
        # fsum rounds once, so the result is the same on every CPU and Python version.
        self._value = tuple([fsum(map(mul, weights, column)) for column in columns])
        self._packed, self._earlier = self._layout.pack(*self._value), self._packed
        self._current, self._ahead = self._ahead, {}
        self._step += 1

    def result(self) -> dict[str, Any] | None:
        return {"value": self._value} if self._step == self.params.rounds else None
