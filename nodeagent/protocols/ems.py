"""The default EMS: max consensus on M exponential draws, each kept as a code of `bits` bits.

A node draws its codes in trial order, before its tag (see `nodeagent.estimators.logscale`). The body of a message is
nil when there is no news, and otherwise one byte string, whose length tells its form:

- *full*: all M codes as `nodeagent.bitfields`;
- *changes*, only when that is shorter: M one-bit flags as bitfields, not all zero, then the flagged codes as bitfields.

The first message of an epoch is full. A later one holds the codes that rose since the last wake. If none did, but some
port's newest digest differs from the node's own, a message was lost, and the body is full again.

The digest is the CRC-32 of the M codes as big-endian 16-bit integers.
"""

import struct
from typing import Annotated, Any
from zlib import crc32

import msgspec

from nodeagent import bitfields
from nodeagent.estimators import logscale
from nodeagent.protocol import Protocol
from nodeagent.stopping import HorizonProtocol
from nodeagent.wire import BadPayload

LEVEL = 0.95
MAX_TRIALS = 50_000

# Pairs of trial and code. Few trials change in one message, and numpy would cost every process half a megabyte.
Codes = tuple[tuple[int, int], ...]
_SET_BITS = [[bit for bit in range(8) if byte << bit & 0x80] for byte in range(256)]


class Ems(HorizonProtocol):
    """Estimates the size, with an exact interval."""

    class Params(Protocol.Params, frozen=True, kw_only=True):
        trials: Annotated[int, msgspec.Meta(ge=1, le=MAX_TRIALS)] = 100  # About ±20%.
        bits: Annotated[int, msgspec.Meta(ge=logscale.EXPONENT_BITS, le=logscale.MAX_BITS)] = 8

    monotone = True
    Body = bytes | None

    def start(self) -> None:
        self.own = [logscale.draw(self.random, self.params.bits) for _ in range(self.params.trials)]
        super().start()

    def begin(self) -> None:
        self.codes = self.own.copy()
        self.risen = set(range(len(self.codes)))

    def absorb(self, port: int, body: Codes) -> None:
        codes = self.codes
        for trial, code in body:
            if code > codes[trial]:
                codes[trial] = code
                self.risen.add(trial)

    def gossip(self) -> bytes | None:
        codes, bits = self.codes, self.params.bits
        if self.risen:
            risen, self.risen = sorted(self.risen), set()
            self.digest = crc32(struct.pack(f">{len(codes)}H", *codes))
            self.estimate = logscale.size(codes, bits)
            flags = bytearray(bitfields.length(len(codes), 1))
            for trial in risen:
                flags[trial >> 3] |= 0x80 >> (trial & 7)
            changes = bytes(flags) + bitfields.pack([codes[trial] for trial in risen], bits)
            return min(bitfields.pack(codes, bits), changes, key=len)
        for other in self.heard.values():
            if other.digest != self.digest:
                return bitfields.pack(codes, bits)
        return None

    def answer(self) -> float | None:
        return self.estimate

    def report(self, answer: float) -> dict[str, Any]:
        interval = logscale.interval(answer, self.params.trials, self.params.bits, LEVEL)
        return {"size": answer, "interval": list(interval), "level": LEVEL}

    @classmethod
    def decode_body(cls, params: Any, body: bytes | None) -> Codes:
        if body is None:
            return ()
        trials, full_bytes = params.trials, bitfields.length(params.trials, params.bits)
        if len(body) > full_bytes:
            raise BadPayload(f"an EMS body is nil or at most {full_bytes} bytes")
        if len(body) == full_bytes:
            return tuple(enumerate(bitfields.unpack(body, trials, params.bits)))
        flag_bytes = bitfields.length(trials, 1)
        flagged = [8 * place + bit for place, byte in enumerate(body[:flag_bytes]) for bit in _SET_BITS[byte]]
        if not flagged or flagged[-1] >= trials:
            raise BadPayload(f"EMS changes must flag some of the {trials} trials, and nothing else")
        return tuple(zip(flagged, bitfields.unpack(body[flag_bytes:], len(flagged), params.bits), strict=True))
