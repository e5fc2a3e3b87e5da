"""BAS, as the suite speaks it. It knows the node's books from outside, so it can leave it any holdings it likes."""

import struct
from collections.abc import Sequence
from fractions import Fraction
from math import floor
from typing import Any
from zlib import crc32

from orchestrator.conformance.golden import packed, unpacked, vectors
from orchestrator.conformance.talk import OTHER, OWN, SHARED, Case, Gossip, Heard, Message, Speaker, Talk, case

CASES: list[Case] = []
SIZES = {OWN: 1, SHARED: 37, OTHER: 113}
CAUTIOUS = Fraction(7, 8)


class BasSpeaker(Speaker):
    name, home, absorbs, monotone = "bas", "nodeagent.protocols.bas:Bas", "B3", False
    given: list[int]  # The totals in the node's last Gossip.

    def counts(self, answer: int) -> list[int]:
        if answer == OWN:
            return list(self.node["drawn"])
        return [SIZES[answer] // 4 + (5 * trial * trial + trial) % 19 for trial in range(self.params["trials"])]

    def holdings(self, answer: int, units: Fraction | int = 1) -> list[int]:
        """So much weight, with this answer's averages."""
        unit, chances = 2 ** self.params["bits"], vectors("bas")["chances"]
        trials = [
            Fraction(count * unit, SIZES[answer]) - it["chance"] * unit // 2**32
            for count, it in zip(self.counts(answer), chances, strict=False)
        ]
        return [round(value * units) for value in (*trials, Fraction(unit))]

    def totals_for(self, held: list[int], degree: int, new_epoch: bool = False) -> list[int]:
        """What the neighbours must have given in all, for the node to hold this."""
        books = zip(held, self.node["start"], self.given, strict=True)
        return [value - start + (0 if new_epoch else degree * given) for value, start, given in books]

    def encode(self, totals: list[int], resolution: int | None = None) -> list[Any]:
        bits = self.params["bits"]
        resolution = bits if resolution is None else resolution
        *trials, weight = (total >> bits - resolution for total in totals)
        needed = next(width for width in range(1, 200) if all(-(2**width) <= 2 * it < 2**width for it in trials))
        width = (len(trials) * needed + 7) // 8 * 8 // len(trials)
        return [resolution, weight, packed([total + 2 ** (width - 1) for total in trials], width)]

    def observe(self, gossip: Gossip, others: list[Message]) -> None:
        body, trials, bits = gossip.body, self.params["trials"], self.params["bits"]
        typed = type(body) is list and list(map(type, body)) == [int, int, bytes]
        width = 8 * len(body[2]) // trials if typed else 0
        fields = unpacked(body[2], trials, width) if 1 <= width <= 64 and 0 <= body[0] <= bits else None
        self.checks.that("B2", "a BAS body", fields is not None, "[resolution, weight, totals]", body)
        assert fields
        self.given = [total << bits - body[0] for total in (*(it - 2 ** (width - 1) for it in fields), body[1])]
        self.checks.equal("B2", "a BAS body", self.encode(self.given, body[0]), body)

    def check_opening(self, gossip: Gossip) -> None:
        subject = f"the digest of size 1 with the trials {self.node['drawn']}"
        self.checks.equal("B1", subject, self.node["digest"], gossip.digest)

    def body(self, answer: int, degree: int, new_epoch: bool) -> list[Any]:
        held = self.node["start"] if answer == OWN else self.holdings(answer)
        return self.encode(self.totals_for(held, degree, new_epoch))

    def silence(self) -> list[Any]:
        return self.encode([0] * len(self.node["start"]), 0)

    def digest(self, answer: int) -> int:
        counts = self.counts(answer)
        return crc32(struct.pack(f">{len(counts) + 1}I", SIZES[answer], *counts))

    def check_result(self, answer: int, result: Any) -> None:
        self.checks.equal("B8", "the size in the result", SIZES[answer], result and result["size"])


def _speaker(talk: Talk) -> BasSpeaker:
    assert isinstance(talk.speaker, BasSpeaker)
    return talk.speaker


def _leaving(talk: Talk, held: list[int], **fields: Any) -> Heard:
    """Port 0's Gossip that leaves the node with these holdings, if port 1 has given nothing."""
    bas = _speaker(talk)
    return talk.say(0, OWN, digest=None, body=bas.encode(bas.totals_for(held, talk.degree)), **fields)


def _expect_share(talk: Talk, subject: str, before: list[int], held: Sequence[Fraction | int], omega: Fraction) -> None:
    bas, degree = _speaker(talk), talk.degree
    resolution = min(bas.params["bits"], 4 + degree.bit_length() + ((talk.last.serial + 1) ** 2).bit_length())
    grain = 2 ** (bas.params["bits"] - resolution)
    shares = [floor(omega * value / degree / grain + Fraction(1, 2)) * grain for value in held]
    talk.checks.equal("B4", "the resolution", resolution, talk.last.body[0])
    came = [total - earlier for total, earlier in zip(bas.given, before, strict=True)]
    talk.checks.equal("B4", f"the shares {subject}", shares, came)


@case(CASES, "B1 B2 B4 B7", node="odd", ports=3)
async def shares(talk: Talk) -> None:
    bas = _speaker(talk)
    await talk.open()
    _expect_share(talk, "at the first wake", [0] * len(bas.given), bas.node["start"], CAUTIOUS)
    for radius in 1, 6:
        before, held = bas.given, bas.holdings(SHARED, 2)
        await talk.gossip(_leaving(talk, held, radius=radius))
        _expect_share(talk, f"at radius {radius}", before, held, Fraction(2 * (radius + 2), radius + 4))
    before, held = bas.given, bas.holdings(SHARED, -1)
    await talk.gossip(_leaving(talk, held, radius=6))
    _expect_share(talk, "of a node in debt", before, held, Fraction(0))

    # At radius 6 and degree 3 the limit is 120 units.
    await talk.gossip(_leaving(talk, bas.holdings(SHARED, 120), radius=6))
    talk.expect("B7", "with 120 units at radius 6 and degree 3", epoch=0)
    await talk.gossip(_leaving(talk, bas.holdings(SHARED, 121), radius=6))
    talk.expect("B7", "with 121 units at radius 6 and degree 3", epoch=1, serial=0, digest=bas.digest(OWN))
    before, held = bas.given, bas.holdings(SHARED, 200)
    await talk.gossip(_leaving(talk, held, radius=6))
    talk.expect("B7", "with 200 units in an odd epoch", epoch=1)
    _expect_share(talk, "in an odd epoch", before, held, CAUTIOUS)


@case(CASES, "B4", node="odd", max_ticks=240)
async def shares_when_stale_or_old(talk: Talk) -> None:
    bas = _speaker(talk)
    await talk.open()
    for subject, second, omega in (
        ("at radius 8, with news from one port of two", [], Fraction(8, 5)),
        ("at radius 8, with news from both ports", [talk.say(1, OWN, radius=8, digest=None)], Fraction(20, 12)),
    ):
        before, held = bas.given, bas.holdings(SHARED)
        await talk.gossip(_leaving(talk, held, radius=8), *second)
        _expect_share(talk, subject, before, held, omega)
    # At radius 1 the first cautious stretch starts at serial 224.
    await talk.gossip(talk.say(0, OWN, epoch=2, radius=1, digest=None))
    while talk.last.serial < 224:
        before, held = bas.given, bas.holdings(SHARED)
        await talk.gossip(_leaving(talk, held, radius=1))
        omega = CAUTIOUS if talk.last.serial == 224 else Fraction(6, 5)
        _expect_share(talk, f"at radius 1 and serial {talk.last.serial}", before, held, omega)


@case(CASES, "B4", node="lockstep")
async def shares_with_momentum(talk: Talk) -> None:
    bas, omega = _speaker(talk), Fraction(20, 12)
    await talk.open()
    earlier = [0] * len(bas.given)
    for _ in range(2):
        before, held = bas.given, bas.holdings(SHARED)
        await talk.gossip(_leaving(talk, held, radius=8))
        books = zip(held, before, earlier, strict=True)
        amounts = [omega * CAUTIOUS * value + (omega - 1) * talk.degree * (given - old) for value, given, old in books]
        _expect_share(talk, "in lock step at radius 8", before, amounts, Fraction(1))
        earlier = before


@case(CASES, "B4 B7", node="delayed")
async def shares_under_delay(talk: Talk) -> None:
    bas, omega = _speaker(talk), Fraction(7, 20)
    await talk.open()
    _expect_share(talk, "at the first wake, with delay_ticks 3", [0] * len(bas.given), bas.node["start"], omega)
    # At radius 6 and degree 2 an eager node's limit would be 80 units.
    for units in 2, 200:
        before, held = bas.given, bas.holdings(SHARED, units)
        await talk.gossip(_leaving(talk, held, radius=6))
        talk.expect("B7", f"with {units} units, and over_relax false", epoch=0)
        _expect_share(talk, "with delay_ticks 3, and over_relax false", before, held, omega)


@case(CASES, "B4", node="eager_delayed")
async def delay_slows_only_cautious_shares(talk: Talk) -> None:
    bas = _speaker(talk)
    await talk.open()
    nothing, start = [0] * len(bas.given), bas.node["start"]
    _expect_share(talk, "of an eager node at radius 0, with delay_ticks 2", nothing, start, CAUTIOUS)
    await talk.gossip(talk.say(0, OWN, epoch=1, digest=None))
    _expect_share(talk, "in an odd epoch, with delay_ticks 2", nothing, start, Fraction(7, 16))


@case(CASES, "B1 B3 B5 B6 H4")
async def mass(talk: Talk) -> None:
    bas = _speaker(talk)
    await talk.open()
    await talk.settle()
    await talk.gossip(*talk.all_say(OTHER, digest=None))
    talk.expect("B3", "with the averages of 113 nodes", digest=bas.digest(OTHER))

    # Port 1 gives half a unit that fits no answer, at a coarse resolution, and port 0 makes up for it.
    grain = 2 ** (bas.params["bits"] - 6)
    gift = [(7 * trial % 23 - 11) * grain for trial in range(bas.params["trials"])] + [32 * grain]
    junk = bas.encode([9 * value for value in gift])

    def both(answer: int, serial: int) -> tuple[Heard, Heard]:
        rest = [value - given for value, given in zip(bas.holdings(answer, 2), gift, strict=True)]
        second = talk.say(1, OWN, digest=None, serial=serial, body=bas.encode(gift, 6))
        return _leaving(talk, rest, serial=serial), second

    await talk.gossip(*both(SHARED, 10))
    talk.expect("B3", "with mass from two ports at two resolutions", digest=bas.digest(SHARED))
    await talk.gossip(*both(OTHER, 11) * 2)
    talk.expect("B5", "after each Gossip came twice", digest=bas.digest(OTHER))
    await talk.gossip(*both(SHARED, 13), talk.say(1, OWN, serial=12, body=junk))
    talk.expect("B5", "after an overtaken Gossip with other totals", digest=bas.digest(SHARED))
    await talk.gossip()
    await talk.gossip(both(OTHER, 20)[0])
    talk.expect("B5", "after one port's Gossip was lost once, and the other's twice", digest=bas.digest(OTHER))

    generation, held = talk.last.generation, bas.holdings(OTHER)
    held[0] += held[-1] // (2 * SIZES[OTHER])
    await talk.gossip(_leaving(talk, held), talk.say(1, OWN, digest=None))
    talk.expect("B6", "with one average halfway between two counts", digest=None, calm=0)
    talk.expect("H4", "after losing its answer", generation=generation + 1)
    for weight, digest in (31, None), (32, bas.digest(OWN)):
        await talk.gossip(_leaving(talk, bas.holdings(OWN, Fraction(weight, 2 ** bas.params["bits"]))))
        talk.expect("B3", f"with the averages of one node, at degree 2 and a weight of {weight}", digest=digest)
    talk.expect("H4", "after finding an answer where it had none", generation=generation + 1)
