"""EMS, as the suite speaks it."""

import math
import struct
from typing import Any
from zlib import crc32

from orchestrator.conformance.golden import packed, unpacked
from orchestrator.conformance.requirements import Checks, shown
from orchestrator.conformance.talk import OWN, Case, Gossip, Message, Speaker, Talk, case

CASES: list[Case] = []


def digest_of(codes: list[int]) -> int:
    return crc32(struct.pack(f">{len(codes)}H", *codes))


def size_of(codes: list[int], bits: int) -> float:
    total, scale = 0.0, 2 ** (bits - 5)
    for code in codes:
        tiny = 2**bits - 1 - code
        exponent = max(0, tiny // scale - 1)
        low = (tiny - exponent * scale) * 2**exponent
        high = low + 2**exponent
        total += math.log(high / low) * low * high / (high - low) if low else high / 2
    return float(len(codes) * 2 ** (22 + bits) / total)


class EmsSpeaker(Speaker):
    name, home, absorbs = "ems", "nodeagent.protocols.ems:Ems", "E3"

    def codes(self, answer: int) -> list[int]:
        """Those of a larger network, which beats the node in two trials out of three, by up to the largest code."""
        own, top = self.node["codes"], 2 ** self.params["bits"] - 1
        if answer == OWN:
            return list(own)
        return [max(code, top - 7 * trial % 150 // answer) if trial % 3 else code for trial, code in enumerate(own)]

    def full(self, codes: list[int]) -> bytes:
        return packed(codes, self.params["bits"])

    def changes(self, codes: dict[int, int]) -> bytes:
        flags = [trial in codes for trial in range(self.params["trials"])]
        return packed(flags, 1) + self.full([codes[trial] for trial in sorted(codes)])

    def observe(self, gossip: Gossip, others: list[Message]) -> None:
        body = gossip.body
        self.checks.that("P1", "an EMS body", body is None or type(body) is bytes, "nil or a byte string", body)

    def check_opening(self, gossip: Gossip) -> None:
        codes = unpacked(gossip.body or b"", self.params["trials"], self.params["bits"])
        self.checks.that("E4", "the first body", codes is not None, "a full body", gossip.body)
        self.checks.equal("E1", f"the codes for seed {self.node['seed']}", self.node["codes"], codes)
        self.checks.equal("E2", "the digest of its own codes", self.node["digest"], gossip.digest)

    def body(self, answer: int, degree: int, new_epoch: bool) -> bytes:
        return self.full(self.codes(answer))

    def silence(self) -> None:
        return None

    def digest(self, answer: int) -> int:
        return digest_of(self.codes(answer))

    def check_result(self, answer: int, result: Any) -> None:
        _check_size(self.checks, self.codes(answer), self.params["bits"], result)


def _check_size(checks: Checks, codes: list[int], bits: int, result: Any) -> None:
    size, came = size_of(codes, bits), result and result["size"]
    close = came is not None and math.isclose(came, size, rel_tol=1e-9)
    checks.that("E7", f"the size for the codes {shown(codes)}", close, str(size), came)


@case(CASES, "E1 E2", node="clipped")
@case(CASES, "E1 E2", node="fine")
async def draws(talk: Talk) -> None:
    await talk.open()


@case(CASES, "E1 E7", node="coarse")
async def the_largest_code(talk: Talk) -> None:
    await talk.open()
    await talk.wake(*talk.all_say(OWN, body=packed([31], 5), digest=digest_of([31]), calm=50))
    _check_size(talk.checks, [31], 5, (await talk.life.end())["result"])


@case(CASES, "E1 E2 E3 E4 E5 E6", node="odd")
async def maxima(talk: Talk) -> None:
    ems = talk.speaker
    assert isinstance(ems, EmsSpeaker)
    codes = ems.codes(OWN)

    async def rise(requirement: str, subject: str, risen: dict[int, int], *bodies: tuple[int, dict[str, Any]]) -> None:
        for trial, code in risen.items():
            codes[trial] = code
        digest = digest_of(codes)
        await talk.gossip(*(talk.say(port, OWN, digest=digest, **fields) for port, fields in bodies))
        talk.expect(requirement, f"{subject}, which leaves the codes {codes}", digest=digest)
        changes, full = ems.changes(risen), ems.full(codes)
        if risen:
            talk.expect("E4", f"when trials {list(risen)} rose", body=changes if len(changes) < len(full) else full)

    await talk.open()
    mixed = [900, 0, *codes[2:12], 1000]
    await rise("E3", "after a full body", {0: 900, 12: 1000}, (0, {"body": ems.full(mixed)}))
    first, second = ems.changes({1: 1100, 7: 1, 8: 1200}), ems.changes({1: 1050, 9: 800})
    await rise(
        "E3", "after changes on two ports", {1: 1100, 8: 1200, 9: 800}, (0, {"body": first}), (1, {"body": second})
    )
    # Changes to 10 trials take 16 bytes, and to 11 the same 18 as a full body.
    for count, code in (10, 1300), (11, 1400), (13, 1500):
        risen = dict.fromkeys(range(count), code)
        await rise("E3", "after a full body", risen, (0, {"body": ems.full([code] * count + [0] * (13 - count))}))

    await rise("E3", "after nothing new", {}, (0, {"body": ems.full(codes)}), (1, {"body": None}))
    talk.expect("E4", "with no news, and neighbours that agree", body=None)
    await talk.gossip(talk.say(1, digest=1))
    talk.expect("E5", "with no news, and a neighbour whose digest differs", body=ems.full(codes))
    await talk.gossip()
    talk.expect("E5", "while that neighbour's newest digest still differs", body=ems.full(codes))

    newer, older = {"serial": 90, "body": None}, {"serial": 89, "body": ems.changes({5: 2047})}
    await rise("E6", "after an overtaken body", {5: 2047}, (0, newer), (1, newer), (1, older))
    await rise("E6", "after a repeated body", {}, (1, older))
    talk.expect("E6", "after a repeated body", body=None)
