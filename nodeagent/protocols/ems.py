"""The default EMS: max consensus on M exponential draws, each kept as a code of `bits` bits.

A node draws its codes in trial order, before its tag (see `nodeagent.estimators.logscale`). The body of a message is
nil when there is no news, and otherwise one byte string, whose length tells its form:

- *full*: all M codes as `nodeagent.bitfields`;
- *changes*, only when that is shorter: M one-bit flags as bitfields, not all zero, then the flagged codes as bitfields.

The first message of an epoch is full. A later one holds the codes that rose since the last wake. If none did, but some
port's newest digest differs from the node's own, a message was lost, and the body is full again.

The digest is the CRC-32 of the M codes as big-endian 16-bit integers.
"""

from typing import Annotated, Any
from zlib import crc32

import msgspec
import numpy as np
from numpy.typing import NDArray

from nodeagent import bitfields
from nodeagent.estimators import logscale
from nodeagent.protocol import Protocol
from nodeagent.stopping import HorizonProtocol
from nodeagent.wire import BadPayload

LEVEL = 0.95
MAX_TRIALS = 50_000

Codes = NDArray[np.uint16]


class Ems(HorizonProtocol):
    """Estimates the size, with an exact interval."""

    class Params(Protocol.Params, frozen=True, kw_only=True):
        trials: Annotated[int, msgspec.Meta(ge=1, le=MAX_TRIALS)] = 100  # About ±20%.
        bits: Annotated[int, msgspec.Meta(ge=logscale.EXPONENT_BITS, le=logscale.MAX_BITS)] = 8

    monotone = True
    Body = bytes | None

    def start(self) -> None:
        self.own = np.array(
            [logscale.draw(self.random, self.params.bits) for _ in range(self.params.trials)], np.uint16
        )
        super().start()

    def begin(self) -> None:
        self.codes = self.own.copy()
        self.told: Codes | None = None
        self.merged = True

    def absorb(self, port: int, body: Codes | None) -> None:
        if body is not None:
            np.maximum(self.codes, body, out=self.codes)
            self.merged = True

    def gossip(self) -> bytes | None:
        if self.merged:
            self.merged = False
            risen = np.full(len(self.codes), True) if self.told is None else self.codes > self.told
            if risen.any():
                self.told = self.codes.copy()
                self.digest = crc32(self.codes.astype(">u2").tobytes())
                self.estimate = logscale.size(self.codes, self.params.bits)
                changes = np.packbits(risen).tobytes() + self._pack(self.codes[risen])
                return min(self._pack(self.codes), changes, key=len)
        for other in self.heard.values():
            if other.digest != self.digest:
                return self._pack(self.codes)
        return None

    def _pack(self, codes: Codes) -> bytes:
        return bitfields.pack(codes.tolist(), self.params.bits)

    def answer(self) -> float | None:
        return self.estimate

    def report(self, answer: float) -> dict[str, Any]:
        interval = logscale.interval(answer, self.params.trials, self.params.bits, LEVEL)
        return {"size": answer, "interval": list(interval), "level": LEVEL}

    @classmethod
    def decode_body(cls, params: Any, body: bytes | None) -> Codes | None:
        """All M codes, with 0 for those left out."""
        if body is None:
            return None
        trials, full_bytes = params.trials, bitfields.length(params.trials, params.bits)
        if len(body) > full_bytes:
            raise BadPayload(f"an EMS body is nil or at most {full_bytes} bytes")
        if len(body) == full_bytes:
            return np.array(bitfields.unpack(body, trials, params.bits), np.uint16)
        flag_bytes = bitfields.length(trials, 1)
        (flagged,) = np.unpackbits(np.frombuffer(body[:flag_bytes], np.uint8)).nonzero()
        if not len(flagged) or flagged[-1] >= trials:
            raise BadPayload(f"EMS changes must flag some of the {trials} trials, and nothing else")
        codes = np.zeros(trials, np.uint16)
        codes[flagged] = bitfields.unpack(body[flag_bytes:], len(flagged), params.bits)
        return codes
