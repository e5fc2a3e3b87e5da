"""Algorithms 1 and 2 of Varagnolo, Pillonetto and Schenato, with the stop heuristic of their section VI-B.

They are here as published, failures included: nothing repairs a loss, and a stop can come too early. A payload is
bare `nodeagent.bitfields` of `bits` bits, so that its length is what the paper would count.
"""

from decimal import Decimal
from functools import lru_cache
from math import ceil, inf
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta

from nodeagent import bitfields
from nodeagent.estimators import continuous, lcm
from nodeagent.protocol import Protocol

LEVEL = 0.95
MAX_TRIALS = 10_000
# Quantized draws are clipped to these, which one in nine million and one in 1.7 million pass.
EXPONENTIAL_RANGE = 16
NORMAL_RANGE = 5
# A Gaussian average never quite stands still, so a move of less than this share is no change.
NORMAL_CHANGE = 0.01

Chance = Annotated[float, Meta(gt=0, lt=1)]
Steps = Annotated[float, Meta(ge=0, le=1e9)]


class Heuristic(Protocol):
    """A node stops once its estimate has not changed in ⌈T_m·Ŝ + T_q⌉ communication steps.

    A stopped node is not woken, but still takes part in its neighbours' steps. The paper leaves the rest open, and
    `stop` picks the reading:

    - `resume`: it wakes again if its estimate changes;
    - `final`: it stays stopped, and its answer is the one that it stopped on;
    - `wakes`: as `final`, but only a node's own wakes count as steps.

    With `rounds`, a node instead wakes that many times, whatever its estimate does.
    """

    class Params(Protocol.Params, frozen=True, kw_only=True):
        trials: Annotated[int, Meta(ge=1, le=MAX_TRIALS)] = 5
        bits: Annotated[int, Meta(ge=1, le=48)] = 16
        stop: Literal["resume", "final", "wakes"] = "resume"
        T_m: Steps = 0
        T_q: Steps = 10
        rounds: Annotated[int, Meta(ge=1)] | None = None

    rests = True

    settles_on_nothing: ClassVar[bool] = False
    """Whether a missing estimate can be final. Otherwise it shows that consensus is still to come."""

    def start(self) -> None:
        self.steps = self.unchanged = self.settled_step = 0

    def step(self, size: float | None, changed: bool, own: bool) -> None:
        """Count a communication step that left the estimate at `size`, and apply the rule."""
        params = self.params
        if self.resting and params.stop != "resume":
            return
        self.estimate = size
        self.steps += 1
        if changed:
            self.unchanged, self.settled_step = 0, self.steps
        elif own or params.stop != "wakes":
            self.unchanged += 1
        if not params.rounds:
            due = self.unchanged >= ceil(params.T_m * (size or 0) + params.T_q)
            self.resting = due and self.may_stop and (size is not None or self.settles_on_nothing)

    def wake(self) -> None:
        self.transmit()
        if self.params.rounds and self.round + 1 >= self.params.rounds and self.may_stop:
            self.resting = True

    def transmit(self) -> None:
        raise NotImplementedError

    def report(self, size: float) -> dict[str, Any]:
        raise NotImplementedError

    def result(self) -> dict[str, Any] | None:
        if self.estimate is None or not self.resting:
            return None
        return self.report(self.estimate) | {"steps": self.steps, "settled_step": self.settled_step}

    @staticmethod
    def encode(message: bytes) -> bytes:
        return message


class MaxConsensus(Heuristic):
    """Algorithm 1. A continuous draw is cut to one of 2^bits equal cells, and read back as the cell's middle."""

    class Params(Heuristic.Params, frozen=True, kw_only=True):
        distribution: Literal["uniform", "exponential", "beta", "bernoulli"] = "uniform"
        theta: Chance = 0.96  # A Bernoulli draw is 0 with this chance. (15) does best where theta^S is about 0.2.

    settles_on_nothing = True  # (15) is infinite once every maximum is 1.

    def start(self) -> None:
        super().start()
        self.maxima = [self._draw() for _ in range(self.params.trials)]
        self.estimate = self._size()

    def _draw(self) -> int:
        bits, random = self.params.bits, self.random
        match self.params.distribution:
            case "bernoulli":
                return int(random.uniform() >= self.params.theta)
            case "exponential":
                return min(random.exponential(1 << bits) // EXPONENTIAL_RANGE, (1 << bits) - 1)
            case "beta":  # Beta(2, 1).
                return max(random.bits(bits), random.bits(bits))
        return random.bits(bits)

    def _cdf(self, cell: float) -> float:
        x: float = (cell + 0.5) / (1 << self.params.bits)
        match self.params.distribution:
            case "exponential":
                return _exponential_cdf(x * EXPONENTIAL_RANGE)
            case "beta":
                return x * x
        return x

    def _size(self) -> float | None:
        if self.params.distribution == "bernoulli":
            size = continuous.bernoulli_max_size(self.maxima, self.params.theta)
        else:
            size = continuous.max_size(self.maxima, self._cdf)
        return size if size < inf else None

    def transmit(self) -> None:
        self.send(bitfields.pack(self.maxima, self._width(self.params)))
        self.step(self.estimate, changed=False, own=True)

    def receive(self, port: int, message: list[int]) -> None:
        before, self.maxima = self.maxima, list(map(max, self.maxima, message))  # (37)
        changed = self.maxima != before
        self.step(self._size() if changed else self.estimate, changed, own=False)

    def report(self, size: float) -> dict[str, Any]:
        if self.params.distribution == "bernoulli":
            return {"size": size, "interval": None, "level": None}
        interval = continuous.max_interval(size, self.params.trials, LEVEL)
        return {"size": size, "interval": list(interval), "level": LEVEL, "inverse_size": 1 / size}

    @staticmethod
    def _width(params: Any) -> int:
        return 1 if params.distribution == "bernoulli" else int(params.bits)

    @classmethod
    def decode(cls, params: Any, payload: bytes) -> list[int]:
        return bitfields.unpack(payload, params.trials, cls._width(params))


class AverageConsensus(Heuristic):
    """Algorithm 2. The waking node broadcasts 1/(1 + d) of its M values and its weight z, and each neighbour answers
    with 1/(1 + d) of its own. A broadcast ends in one extra zero byte, which asks for that answer.

    No share is over half of what a node starts with, so shares use all of `bits` for 0 to ½. A node keeps what
    rounding a share leaves over, and so only a lost message changes the sums.
    """

    class Params(Heuristic.Params, frozen=True, kw_only=True):
        distribution: Literal["bernoulli", "normal"] = "bernoulli"
        p: Chance = 0.5
        max_size: Annotated[int, Meta(ge=1, le=1 << 22)] = 80

    answers = True

    def start(self) -> None:
        super().start()
        self.top_share = (1 << self.params.bits) - 1
        unit = 2 * self.top_share
        self.held = [self._draw(unit) for _ in range(self.params.trials)] + [unit]
        self.awaited = 0
        self.estimate = self._anchor = self._size()

    def _draw(self, unit: int) -> int:
        """A Bernoulli draw is 0 or `unit`. A normal one is scaled from ±NORMAL_RANGE to lie between them."""
        random, one = self.random, 1 << 32
        if self.params.distribution == "bernoulli":
            return unit if random.uniform() < self.params.p else 0
        # Rejection from an exponential needs no float log.
        while ((x := random.exponential(one)) - one) ** 2 > 2 * one * random.exponential(one):
            pass
        x = min(x, NORMAL_RANGE * one) * (1 if random.bits(1) else -1)
        return ((x + NORMAL_RANGE * one) * unit + NORMAL_RANGE * one) // (2 * NORMAL_RANGE * one)

    def _size(self) -> float | None:
        # The ratios (44) are those of the shares. Leftovers would keep neighbours with equal shares apart for good.
        parts = 1 + len(self.ports)
        *values, weight = [value // parts for value in self.held]
        if not weight:
            return None
        if self.params.distribution == "bernoulli":
            return lcm.lcm_of_ratios([(value, weight) for value in values], self.params.max_size) or None
        size = continuous.gaussian_size([NORMAL_RANGE * (2 * value - weight) / weight for value in values])
        return size if size < inf else None

    def _end_step(self, own: bool) -> None:
        size = self._size()
        changed = size != self._anchor
        if changed and size and self._anchor and self.params.distribution == "normal":
            changed = abs(size - self._anchor) > NORMAL_CHANGE * size
        if changed:
            self._anchor = size
        self.step(size, changed, own)

    def _give(self, times: int) -> bytes:
        parts = 1 + len(self.ports)
        # Only duplicates and changes of degree can bring a share over the top.
        shares = [min(value // parts, self.top_share) for value in self.held]
        self.held = [value - times * share for value, share in zip(self.held, shares, strict=True)]
        return bitfields.pack(shares, self.params.bits)

    def transmit(self) -> None:
        # A step of its own ends with the last answer or, if one was lost, here.
        if self.awaited or not self.ports:
            self._end_step(own=True)
        self.awaited = len(self.ports)
        self.send(self._give(len(self.ports)) + b"\0")

    def receive(self, port: int, message: tuple[list[int], bool]) -> bytes | None:
        shares, asks = message
        answer = self._give(1) if asks else None
        self.held = [value + share for value, share in zip(self.held, shares, strict=True)]  # (39) to (42)
        if asks:
            self._end_step(own=False)
        elif self.awaited:
            self.awaited -= 1
            if not self.awaited:
                self._end_step(own=True)
        return answer

    def report(self, size: float) -> dict[str, Any]:
        params = self.params
        if params.distribution == "bernoulli":
            return {"size": size, "error_chance": lcm.worst_error_chance(params.max_size, params.p, params.trials)}
        interval = continuous.gaussian_interval(size, params.trials, LEVEL)
        return {"size": size, "interval": list(interval), "level": LEVEL}

    @classmethod
    def decode(cls, params: Any, payload: bytes) -> tuple[list[int], bool]:
        length = bitfields.length(params.trials + 1, params.bits)
        asks = payload[length:] == b"\0"
        return bitfields.unpack(payload[:length] if asks else payload, params.trials + 1, params.bits), asks


@lru_cache(1 << 16)
def _exponential_cdf(x: float) -> float:
    return 1 - float(continuous.PORTABLE.exp(Decimal(-x)))
