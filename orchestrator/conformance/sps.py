"""SPS flooding, as the suite speaks it. Its neighbours list no ranks, so the node may skip no record."""

from collections.abc import Iterable
from functools import reduce
from operator import xor
from typing import Any

import msgpack
import numpy as np

from orchestrator.conformance.requirements import same
from orchestrator.conformance.talk import OTHER, OWN, SHARED, Case, Gossip, Heard, Message, Speaker, Talk, case

CASES: list[Case] = []
RECORDS, MORE, ASK = 0, 4, 5
# How many wakes a node may hold a record or an Ask back.
GRACE_WAKES = 3

Table = dict[int, list[float]]

TABLES: dict[int, Table] = {
    OWN: {},
    SHARED: {
        0x7123_4567_89AB_CDEF: [1, 1, 1, 0.95],
        0x0000_0000_8000_0001: [1, 1, -1, 0.125],
        0x0FED_CBA9_0000_0000: [-1, 1, 1, 0.4],
        5: [-1, -1.5, 300, 119],
    },
    OTHER: {6: [1, 1, 1, 7]},
}


def records(table: Table, number: int, batches: int) -> list[Any]:
    return [RECORDS, batches, number, list(table), list(table.values())]


class SpsSpeaker(Speaker):
    name, home, absorbs, other_kinds = "sps", "nodeagent.protocols.sps:Sps", "F3", (MORE, ASK)
    log: list[Table]  # The node's batches in this epoch.
    wake_numbers: list[int]  # Those that its last wake carried.

    @property
    def own(self) -> Table:
        return {record[0]: row for record, row in zip(self.node["data"], self.node["rows"], strict=True)}

    def digest_with(self, tags: Iterable[int]) -> int:
        return int(reduce(xor, {*self.own, *tags})) & 0xFFFF_FFFF

    def observe(self, gossip: Gossip, others: list[Message]) -> None:
        if gossip.serial == 0:
            self.log = []
        self.wake_numbers = []
        more = [(port, message) for port, message in others if message[0] == MORE]
        for port, message in more:
            whole = port is None and len(message) == 3 and same(gossip.epoch, message[1])
            self.checks.that("F2", "a More", whole, "[4, epoch, Records], to all", [port, message])
        bodies = [*(message[2] for _, message in more), gossip.body]
        for body in bodies:
            self._note(body)
        self.checks.equal("F2", "the count of batches", [len(self.log)] * len(bodies), [body[1] for body in bodies])

    def _note(self, body: Any) -> None:
        try:
            kind, _, number, tags, rows, ranks = body + [0, [], [], []][len(body) - 2 :]
            batch = dict(zip(tags, rows, strict=True))
            valid = (
                all(type(it) is int for it in (kind, number, *tags, *ranks))
                and all(type(it) is list for it in (tags, rows, ranks))
                and kind == RECORDS
                and len(batch) <= self.params.get("batch", 1000)
                and 0 <= number <= len(self.log)
            )
        except (TypeError, ValueError):
            valid = False
        self.checks.that("F2", "a body", valid, "Records with the next number, and at most `batch` records", body)
        if batch:
            self.wake_numbers.append(number)
            if number == len(self.log):
                self.log.append(batch)
            self.checks.equal("F6", f"batch {number}, sent again", self.log[number], batch)

    def check_sent(self, requirement: str, subject: str, table: Table) -> None:
        expected, came = sorted(table.items()), sorted(record for batch in self.log for record in batch.items())
        self.checks.equal(requirement, f"{subject}, as [tag, row]", expected, came)

    def check_opening(self, gossip: Gossip) -> None:
        self.check_sent("F1", "the records of its first wake", self.own)
        self.checks.equal("F3", "the digest of its own records", self.node["digest"], gossip.digest)

    def body(self, answer: int, degree: int, new_epoch: bool) -> list[Any]:
        return self.silence() if answer == OWN else records(TABLES[answer], 0, 1)

    def silence(self) -> list[Any]:
        return [RECORDS, 0]

    def digest(self, answer: int) -> int:
        return self.digest_with(TABLES[answer])

    def check_result(self, answer: int, result: Any) -> None:
        rows = np.array(list((self.own | TABLES[answer]).values()))
        fitted = np.linalg.lstsq(rows[:, :-1], rows[:, -1])[0].tolist()
        came = result and result.get("estimate")
        close = bool(came) and len(came) == len(fitted) and np.allclose(came, fitted, rtol=1e-9)
        self.checks.that("F7", "the least-squares estimate of its table", close, str(fitted), came)


@case(CASES, "F1 F2 F3 F4 F5 F6 F7", node="odd")
async def flooding(talk: Talk) -> None:
    sps, checks = talk.speaker, talk.checks
    assert isinstance(sps, SpsSpeaker)
    first: Table = {11: [1, -250, 0.5, 7], 1 << 62: [1, 2.0, 1e30, -(1 << 40)]}
    second: Table = {13: [1, 0, 0, 0]}
    third: Table = {14: [1, 5, 5, 5]}

    async def hear(*heard: Heard) -> list[Message]:
        """The Asks of the wakes that follow."""
        asks = []
        for wake in range(GRACE_WAKES):
            await talk.gossip(*([] if wake else heard))
            asks += [(port, message) for port, message in talk.others if message[0] == ASK]
        return asks

    await talk.open()
    more = 0, msgpack.packb([MORE, 0, records(first, 0, 2)])
    table = first | second
    await hear(more, talk.say(0, digest=sps.digest_with(table), body=records(second, 1, 2)))
    talk.expect("F3", "after a More and a Gossip", digest=sps.digest_with(table))
    sps.check_sent("F4", "all that it has sent, three wakes after new records", sps.own | table)
    asks = await hear(more, talk.say(1, digest=sps.digest_with(table), body=records(second, 0, 1)))
    talk.expect("F3", "after the same records again", digest=sps.digest_with(table))
    sps.check_sent("F4", "all that it has sent, after the same records again", sps.own | table)
    checks.equal("F5", "its Asks when nothing is missing", [], asks)

    asks = await hear(talk.say(1, digest=1, body=records(second, 2, 4)))
    checks.equal("F5", "its last Ask with batches 1 and 3 lost, as [port, message]", [(1, [ASK, 0, [1, 3]])], asks[-1:])
    table |= third
    overtaken = talk.say(1, serial=0, body=records(third, 1, 2))
    asks = await hear(overtaken)
    talk.expect("F3", "after an overtaken Gossip with a new record", digest=sps.digest_with(table))
    checks.equal("F5", "its last Ask once batch 1 has come, as [port, message]", [(1, [ASK, 0, [3]])], asks[-1:])

    await talk.gossip((0, msgpack.packb([ASK, 0, [2, 0, 999]])), (1, msgpack.packb([ASK, 0, [0]])))
    checks.equal("F6", "the batches sent after Asks for 2, 0, 999 and 0", [0, 2], sorted(sps.wake_numbers))
    await talk.gossip((0, msgpack.packb([ASK, 5, [1]])))
    checks.equal("F6", "the batches sent after an Ask from another epoch", [], sps.wake_numbers)

    digest = sps.digest_with(table)
    await talk.wake(*talk.all_say(OWN, digest=digest, calm=50))
    result = (await talk.life.end())["result"]
    checks.equal("F7", "values_received after 8 records of 4 values", 32, result and result["values_received"])
