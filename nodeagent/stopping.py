"""The horizon rule: a local stop that needs neither the network's size nor its diameter.

The largest random tag marks one node, `hops` is this node's distance to it, and `radius` is the largest `hops`
anywhere. A `calm` of c shows that every node within c hops has held this node's answer. No node is farther than
`radius + hops`, so a calm beyond that covers the whole component.
"""

from typing import Annotated, Any, ClassVar, Final

import msgspec

from nodeagent import wire
from nodeagent.protocol import Protocol
from nodeagent.wire import U32

TAG_BYTES = 6
# Nodes that move on to a new epoch may yet hear Done from an old one. Forgetting its answer is safe: they give none.
ANSWERS_KEPT = 8

GOSSIP: Final = 1
DONE: Final = 2
GAVE_UP: Final = 3

Tag = Annotated[bytes, msgspec.Meta(min_length=TAG_BYTES, max_length=TAG_BYTES)]


class _Message(msgspec.Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    pass


class Gossip(_Message, tag=GOSSIP):
    """A running node's broadcast."""

    epoch: U32
    serial: U32  # The sender's wakes in this epoch, from 0.
    tag: Tag
    hops: U32
    radius: U32
    generation: U32
    digest: U32 | None
    calm: U32
    body: msgspec.Raw  # Until `decode` replaces it with what `decode_body` makes of it.


class Done(_Message, tag=DONE):
    """Every node that held `tag` in `epoch` agreed on the answer with this digest."""

    epoch: U32
    tag: Tag
    digest: U32


class GaveUp(_Message, tag=GAVE_UP):
    """Part of the network has left, so the rest can reach no answer."""


_read_message = wire.reader(Gossip | Done | GaveUp)


class HorizonProtocol(Protocol):
    """A protocol that stops by the horizon rule, and starts a new epoch whenever a port changes.

    Override `begin`, `absorb`, `gossip` and `answer`. `begin` runs in every epoch, so draw the node's own
    values once, in `start`, before calling this class's `start`.
    """

    monotone: ClassVar[bool] = False
    """Whether the state only grows, as a maximum or a set does. Then no agreement is a transient, `generation`
    stays 0, and overtaken or repeated bodies are absorbed too."""

    Body: ClassVar[Any] = Any
    """The type that a body must have, such as `tuple[int, bytes]`."""

    def begin(self) -> None:
        """Start again from the node's own data."""

    def absorb(self, port: int, body: Any) -> None:
        """Take in a neighbour's body from this epoch. `heard` holds each port's newest message."""

    def gossip(self) -> Any:
        """At each wake: set `digest` to 32 bits that stand for the answer, or None, and return the body to send."""
        raise NotImplementedError

    def answer(self) -> Any:
        """A copy of the answer that `digest` stands for."""
        raise NotImplementedError

    def report(self, answer: Any) -> dict[str, Any] | None:
        """The result that an agreed answer gives."""
        result: dict[str, Any] = answer
        return result

    @classmethod
    def decode_body(cls, params: Any, body: Any) -> Any:
        """Check and unpack a body of the right type, or raise `wire.BadPayload`."""
        return body

    @classmethod
    def decode(cls, params: Any, payload: bytes) -> Any:
        message = _read_message(payload)
        if type(message) is Gossip:
            message.body = cls.decode_body(params, wire.unpack(bytes(message.body), cls.Body))
        return message

    def start(self) -> None:
        self.agreed: Any = None
        self._own_tag = self.random.bits(8 * TAG_BYTES).to_bytes(TAG_BYTES)
        self._answers: dict[tuple[int, bytes, int], Any] = {}
        self._enter(0)

    def fall_back(self) -> None:
        """Move everyone to the next odd epoch. Port changes lead to even ones, so `epoch & 1` tells them apart."""
        if not self.epoch & 1:
            self._enter(self.epoch + 1)

    def _enter(self, epoch: int) -> None:
        self.epoch = min(epoch, 0xFFFF_FFFF)
        self.serial = self.hops = self.radius = self.generation = self.calm = 0
        self.tag = self._own_tag
        self.digest: int | None = None
        self._sent_digest: int | None = None
        self.heard: dict[int, Gossip] = {}
        self.estimate = None
        self.begin()

    def port_down(self, port: int) -> None:
        self._enter((self.epoch | 1) + 1)

    port_up = port_down

    def port_finished(self, port: int) -> None:
        self.conclude(GaveUp())

    def receive(self, port: int, message: Any) -> None:
        if type(message) is not Gossip:
            self.conclude(message)
            return
        if message.epoch != self.epoch:
            if message.epoch < self.epoch:
                return
            self._enter(message.epoch)
        newest = self.heard.get(port)
        if newest is None or message.serial > newest.serial:
            self.heard[port] = message
        elif not self.monotone:
            return
        self.absorb(port, message.body)

    def wake(self) -> None:
        if self.stopping:
            return
        self._merge()
        body = self.gossip()
        digest = self.digest
        if self._sent_digest not in (None, digest) and not self.monotone:
            # Without this, mass in flight lets nodes agree on a transient.
            self.generation += 1
        self._sent_digest = digest
        self.calm = self._calm()
        if digest is not None and self.calm:
            self._remember((self.epoch, self.tag, digest))
            if self.calm > self.radius + self.hops + 1:
                self.conclude(Done(self.epoch, self.tag, digest))
                return
        self.send(
            (
                GOSSIP,
                self.epoch,
                self.serial,
                self.tag,
                self.hops,
                self.radius,
                self.generation,
                digest,
                self.calm,
                body,
            )
        )
        self.serial += 1

    def _merge(self) -> None:
        tag, hops, radius, generation = self.tag, self.hops, self.radius, self.generation
        for other in self.heard.values():
            if other.tag == tag:
                if other.hops + 1 < hops:
                    hops = other.hops + 1
                if other.radius > radius:
                    radius = other.radius
            elif other.tag > tag:
                tag, hops, radius = other.tag, other.hops + 1, other.radius
            if other.generation > generation:
                generation = other.generation
        self.tag, self.hops, self.radius, self.generation = tag, hops, max(radius, hops), generation

    def _calm(self) -> int:
        digest, tag, radius, generation = self.digest, self.tag, self.radius, self.generation
        if digest is None or not self.may_stop or len(self.heard) < len(self.ports):
            return 0
        least = radius + self.hops + 1
        for other in self.heard.values():
            if other.digest != digest or other.tag != tag or other.radius != radius or other.generation != generation:
                return 0
            if other.calm < least:
                least = other.calm
        return least + 1

    def _remember(self, key: tuple[int, bytes, int]) -> None:
        if key not in self._answers:
            self._answers[key] = self.answer()
            if len(self._answers) > ANSWERS_KEPT:
                del self._answers[next(iter(self._answers))]

    def conclude(self, news: Done | GaveUp) -> None:
        """Stop and pass the news on. The node has an answer only if it was one of those that agreed."""
        if self.stopping:
            return
        if isinstance(news, Done):
            self.agreed = self._answers.get((news.epoch, news.tag, news.digest))
            self.answer_epoch = news.epoch
        goodbye = msgspec.to_builtins(news, builtin_types=(bytes,))
        self.send(goodbye)
        self.stop(goodbye)

    def result(self) -> dict[str, Any] | None:
        return None if self.agreed is None else self.report(self.agreed)
