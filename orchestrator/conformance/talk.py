"""A conversation with the node in payloads: its neighbours' side of the horizon rule, whatever the protocol."""

from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import msgpack

from orchestrator.conformance.golden import vectors
from orchestrator.conformance.life import DONE, Life, Staging
from orchestrator.conformance.requirements import Breach, Checks, shown

GOSSIP, FINISHED, GAVE_UP = 1, 2, 3
# The vectors' nodes draw tags between LOW and MIDDLE. Read as signed or little-endian, these fall in another order.
LOW, MIDDLE, HIGH = map(bytes.fromhex, ("0000000000ff", "f000000000ff", "f10000000000"))

# What neighbours can bring the node to hold: the answer of its own data, that of a larger network, or yet another.
OWN, SHARED, OTHER = range(3)

Heard = tuple[int, bytes]
Message = tuple[int | None, list[Any]]


class Gossip(NamedTuple):
    epoch: int
    serial: int
    tag: bytes
    hops: int
    radius: int
    generation: int
    digest: int | None
    calm: int
    body: Any


class Speaker:
    """One protocol's bodies, answers and results, for the cases that all three share."""

    name: ClassVar[str]
    home: ClassVar[str]  # How the agent's start message names the protocol.
    absorbs: ClassVar[str]  # The requirement that a body reach the digest.
    monotone: ClassVar[bool] = True
    other_kinds: ClassVar[tuple[int, ...]] = ()  # What a running node may send besides its Gossip.

    def __init__(self, node: str, checks: Checks) -> None:
        self.node = vectors(self.name)["nodes"][node]
        self.params = self.node["params"]
        self.checks = checks

    def observe(self, gossip: Gossip, others: list[Message]) -> None:
        """Check the form of one wake's sends."""
        raise NotImplementedError

    def check_opening(self, gossip: Gossip) -> None:
        """Check the first Gossip of an epoch, by a node that has heard nothing, against the vectors."""
        raise NotImplementedError

    def body(self, answer: int, degree: int, new_epoch: bool) -> Any:
        """What port 0 must send for the node to hold this answer at its next wake."""
        raise NotImplementedError

    def silence(self) -> Any:
        """A body that adds nothing."""
        raise NotImplementedError

    def digest(self, answer: int) -> int:
        raise NotImplementedError

    def check_result(self, answer: int, result: Any) -> None:
        raise NotImplementedError


class Talk:
    def __init__(self, life: Life, speaker: Speaker, checks: Checks) -> None:
        self.life, self.speaker, self.checks = life, speaker, checks
        self.own_tag = bytes.fromhex(speaker.node["tag"])
        self.degree = life.staging.ports
        self.last = Gossip(0, -1, self.own_tag, 0, 0, 0, None, 0, None)
        self.others: list[Message] = []  # What came with the last Gossip.
        self._serials: Counter[tuple[int, int]] = Counter()

    def say(self, port: int, answer: int = SHARED, **fields: Any) -> Heard:
        """A neighbour's next Gossip. But for `fields`, it holds the tag HIGH, agrees on `answer`, and is not calm."""
        speaker, epoch = self.speaker, fields.get("epoch", self.last.epoch)
        body = speaker.silence() if port else speaker.body(answer, self.degree, epoch != self.last.epoch)
        serial = self._serials[port, epoch]
        gossip = Gossip(epoch, serial, HIGH, 0, 20, self.last.generation, speaker.digest(answer), 0, body)
        gossip = gossip._replace(**fields)
        self._serials[port, epoch] = max(serial, gossip.serial + 1)
        return port, msgpack.packb([GOSSIP, *gossip])

    def all_say(self, answer: int = SHARED, **fields: Any) -> list[Heard]:
        return [self.say(port, answer, **fields) for port in range(self.degree)]

    async def wake(self, *heard: Heard) -> list[Message]:
        """What the node sends at its next wake, decoded."""
        messages = []
        for port, payload in await self.life.wake(*heard):
            try:
                message = msgpack.unpackb(payload)
            except (ValueError, TypeError):
                message = None
            is_array = isinstance(message, list) and bool(message) and type(message[0]) is int
            self.checks.that("P1", "a payload", is_array, "one msgpack array, led by its kind", payload)
            self.checks.equal("P1", f"the bytes of {shown(message)}", msgpack.packb(message), payload)
            messages.append((port, message))
        return messages

    async def gossip(self, *heard: Heard, running: tuple[str, str] = ("H6", "the node stopped early")) -> Gossip:
        """The Gossip of the next wake. `running` names the requirement that a stop would break, and how."""
        messages = await self.wake(*heard)
        if self.life.flags & DONE or any(message[0] in (FINISHED, GAVE_UP) for _, message in messages):
            raise Breach(*running, "Gossip", shown([message for _, message in messages]))
        self.others = [it for it in messages[:-1] if it[1][0] in self.speaker.other_kinds]
        single = len(messages) == len(self.others) + 1 and messages[-1][0] is None and messages[-1][1][0] == GOSSIP
        self.checks.that("H1", "a wake's sends, as [port, message]", single, "one Gossip, to all, last", messages)
        fields = messages[-1][1][1:]
        self.checks.that("P1", "a Gossip", _is_gossip(fields), "10 fields of the specified types", messages[-1][1])
        gossip = Gossip(*fields)
        if gossip.epoch == self.last.epoch:
            self.checks.equal("H1", "the serial", self.last.serial + 1, gossip.serial)
        self.speaker.observe(gossip, self.others)
        self.last = gossip
        return gossip

    async def open(self) -> Gossip:
        """The node's first wake, before it has heard anything."""
        gossip = await self.gossip()
        self.speaker.check_opening(gossip)
        self.expect("P5", "the first Gossip", tag=self.own_tag)
        self.expect("H1", "the first Gossip", epoch=0, serial=0, hops=0, radius=0, generation=0, calm=0)
        return gossip

    async def settle(self, **fields: Any) -> None:
        """Bring the node to the SHARED answer, from neighbours that have none yet."""
        await self.gossip(*self.all_say(digest=None, **fields))
        self.expect(self.speaker.absorbs, "after a neighbour's news", digest=self.speaker.digest(SHARED))

    def expect(self, requirement: str, subject: str, **fields: Any) -> None:
        """Check fields of the last Gossip."""
        self.checks.equal(requirement, subject, fields, {name: getattr(self.last, name) for name in fields})

    async def expect_stop(self, requirement: str, subject: str, news: list[Any], *heard: Heard) -> None:
        """At its next wake the node must broadcast this and nothing else, and stop."""
        self.checks.equal(requirement, f"{subject}, sends as [port, message]", [(None, news)], await self.wake(*heard))
        self.checks.that(requirement, subject, bool(self.life.flags & DONE), "the node stops", "it is still running")


def _is_gossip(fields: list[Any]) -> bool:
    if len(fields) != len(Gossip._fields):
        return False
    epoch, serial, tag, hops, radius, generation, digest, calm, _ = fields
    counters = epoch, serial, hops, radius, generation, 0 if digest is None else digest, calm
    return type(tag) is bytes and len(tag) == 6 and all(type(it) is int and 0 <= it < 1 << 32 for it in counters)


Script = Callable[[Talk], Awaitable[None]]


@dataclass(frozen=True)
class Case:
    """A script for one life, and the requirements that are not met until it has run to its end."""

    script: Script
    requirements: tuple[str, ...]
    staging: Staging

    @property
    def name(self) -> str:
        node = self.staging.node
        return self.script.__name__.replace("_", " ") + ("" if node == "default" else f" ({node})")


def case(cases: list[Case], requirements: str, **staging: Any) -> Callable[[Script], Script]:
    """Add the decorated script to `cases`."""

    def add(script: Script) -> Script:
        cases.append(Case(script, tuple(requirements.split()), Staging(**staging)))
        return script

    return add
