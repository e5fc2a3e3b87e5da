"""The default BAS: ratio consensus on M Bernoulli trials by running sums, decoded jointly.

A node holds M + 1 integers, in units of 2^bits: one for each trial, then a weight. Trial m is 1 if the top 32 bits of a
word are below `joint.chances`; the trials are drawn in order, before the tag. It starts at (bit − p_m) units, which
keeps the totals short, and the weight at one unit. So p_m + trial/weight tends everywhere to the share of ones.

At each wake a node gives the same share to every port, and broadcasts the *total* of its shares in this epoch. It holds
its start, plus the newest total from each port, less its own total once for each port. No lost, repeated or overtaken
message can lose mass.

The body is the array [resolution, weight, trials]. Totals are multiples of 2^(bits − resolution), and are sent divided
by that. `resolution` is from 0 to `bits`, and `weight` is not negative. `trials` is a byte string of M
`nodeagent.bitfields` of width w = ⌊8·length/M⌋, from 1 to 64, each a total plus 2^(w − 1). The sender takes the
shortest string that holds them.

The digest is the CRC-32 of the size and the M counts as big-endian 32-bit integers.
"""

import struct
from typing import Annotated, Any
from zlib import crc32

import msgspec

from nodeagent import bitfields
from nodeagent.estimators import joint
from nodeagent.protocol import Protocol
from nodeagent.stopping import HorizonProtocol
from nodeagent.wire import U32, BadPayload

MAX_TRIALS = 256
MAX_SIZE = 1 << 22
# This leaves the totals 28 bits to grow in, within the 64 of a msgpack integer.
MAX_BITS = 36
MAX_WIDTH = 64

# Giving less than all keeps every weight positive, and converges under any schedule and any faults.
CAUTIOUS = (7, 8)
# Above this, over-relaxing on stale totals diverges on long, thin networks.
STALE = (8, 5)


class Bas(HorizonProtocol):
    """Counts the nodes exactly."""

    class Params(Protocol.Params, frozen=True, kw_only=True):
        trials: Annotated[int, msgspec.Meta(ge=1, le=MAX_TRIALS)] = 23  # For an error chance of 4.3·10⁻⁷.
        bits: Annotated[int, msgspec.Meta(ge=1, le=MAX_BITS)] = 32
        max_size: Annotated[int, msgspec.Meta(ge=1, le=MAX_SIZE)] = 128
        over_relax: bool = True
        lockstep: bool = False  # Whether all nodes wake at the same instant, as under the sync schedule.
        delay_ticks: U32 = 0  # The longest that a link may take.

    Body = tuple[int, int, bytes]

    def start(self) -> None:
        bits = self.params.bits
        chances = joint.chances(self.params.trials)
        self.offsets = [chance << bits >> 32 for chance in chances]
        drawn = [self.random.bits(32) < chance for chance in chances]
        self.own = [(bit << bits) - offset for bit, offset in zip(drawn, self.offsets, strict=True)] + [1 << bits]
        super().start()

    def begin(self) -> None:
        self.given = self.given_before = [0] * len(self.own)
        self.size = 0
        self.counts: list[int] = []
        self.fresh: set[int] = set()  # The ports with a newer total since the last wake.

    def absorb(self, port: int, body: Any) -> None:
        self.fresh.add(port)

    def holdings(self) -> list[int]:
        """The trials and the weight that this node has now."""
        degree = len(self.ports)
        kept = [own - degree * given for own, given in zip(self.own, self.given, strict=True)]
        return list(map(sum, zip(kept, *[other.body for other in self.heard.values()], strict=True)))

    def gossip(self) -> tuple[int, int, bytes]:
        degree, bits = len(self.ports), self.params.bits
        held = self.holdings()
        if self._may_over_relax() and max(map(abs, held)) > 4 * (self.radius + 4) * max(degree, 1) << bits:
            self.fall_back()
            held = self.own
        self._decode(held)

        # What rounding leaves stays with the node, so early shares can be coarse. On a path the precision that is
        # needed grows as the square of the time that consensus takes.
        resolution = min(bits, 4 + degree.bit_length() + ((self.serial + 1) ** 2).bit_length())
        shift = bits - resolution
        # A node in debt gives nothing, or a diverging mode could decode as a size.
        self.given_before, self.given = self.given, self._give(held, shift) if degree and held[-1] > 0 else self.given
        self.fresh.clear()

        *totals, weight = [given >> shift for given in self.given]
        length = bitfields.length(len(totals), max(max(totals), ~min(totals)).bit_length() + 1)
        width = 8 * length // len(totals)
        if width > MAX_WIDTH or weight >> MAX_WIDTH:
            # Totals never wrap. Only a faulty neighbour gets them this far, and a new epoch forgets what it gave.
            self.port_down(self.ports[0])
            return self.gossip()
        half = 1 << (width - 1)
        return resolution, weight, bitfields.pack([total + half for total in totals], width)

    def _give(self, held: list[int], shift: int) -> list[int]:
        """The totals after one more share to each port, rounded to the nearest multiple of 2^shift."""
        degree = len(self.ports)
        top, bottom = self._relaxation()
        if self.params.lockstep and top > bottom:
            # In lock step ω > 1 diverges. Momentum gains as much: ω cautious shares, plus ω − 1 times the last share.
            held = [
                7 * top * value + 8 * (top - bottom) * degree * (given - before)
                for value, given, before in zip(held, self.given, self.given_before, strict=True)
            ]
            top, bottom = 1, 8 * bottom
        bottom *= degree << shift
        half = bottom // 2
        return [
            given + ((top * value + half) // bottom << shift) for given, value in zip(self.given, held, strict=True)
        ]

    def _may_over_relax(self) -> bool:
        return self.params.over_relax and not self.epoch & 1

    def _relaxation(self) -> tuple[int, int]:
        """ω as a fraction: how much of its holdings the node gives out."""
        radius, serial = self.radius, self.serial
        if not self._may_over_relax():
            # Mass that leaves at once bounces across slow links as one lump. Holding it for half a crossing spreads it.
            return 7, 8 + 4 * self.params.delay_ticks
        if not radius:
            return CAUTIOUS
        # Faults can keep an oscillation alive. A slow run therefore spends the last quarter of each doubling of its
        # age at the cautious rate: those stretches grow without bound, and no progress is thrown away.
        if serial > 32 * (radius + 4) and serial >> (serial.bit_length() - 3) == 0b111:
            return CAUTIOUS
        if radius > 6 and 2 * len(self.fresh) <= len(self.ports) and not self.params.lockstep:
            return STALE
        return 2 * (radius + 2), radius + 4

    def _decode(self, held: list[int]) -> None:
        """Keep the answer while it fits, and otherwise look for another."""
        bits, weight = self.params.bits, held[-1]
        # Trial m's average is ones[m] / whole.
        ones = [(value << bits) + offset * weight for value, offset in zip(held, self.offsets, strict=False)]
        whole = weight << bits
        miss = 0
        if self.size:
            miss = max([abs(self.size * value - count * whole) for value, count in zip(ones, self.counts, strict=True)])
            if miss * joint.ONE < joint.TOLERANCE * whole:
                return
        found = weight > 0 and joint.decode([(value << 32) // whole for value in ones], self.params.max_size)
        # Ratios of small integers fit some size whatever the network's is. Rounding must be far below the tolerance.
        if found and 16 * found[0] * len(self.ports) <= weight:
            self.size, self.counts = found
            self.digest = crc32(struct.pack(f">{len(held)}I", self.size, *self.counts))
            self.estimate = self.size
        # After losses a node may hold next to nothing, and its ratios are then mostly rounding. It is judged as if it
        # held a quarter of a unit.
        elif miss * joint.ONE >= joint.TOLERANCE * max(abs(whole), 1 << (2 * bits - 2)):
            self.size, self.digest, self.estimate = 0, None, None

    def answer(self) -> int:
        return self.size

    def report(self, answer: int) -> dict[str, Any]:
        return {"size": answer, "error_chance": joint.error_chance(self.params.max_size, self.params.trials)}

    @classmethod
    def decode_body(cls, params: Any, body: tuple[int, int, bytes]) -> list[int]:
        """The sender's M + 1 totals."""
        resolution, weight, packed = body
        width = 8 * len(packed) // params.trials
        if not (0 <= resolution <= params.bits and weight >= 0 and 1 <= width <= MAX_WIDTH):
            raise BadPayload("a BAS body's resolution, weight or width is out of range")
        shift, half = params.bits - resolution, 1 << (width - 1)
        return [(total - half) << shift for total in bitfields.unpack(packed, params.trials, width)] + [weight << shift]
