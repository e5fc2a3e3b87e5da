"""The standard-input interface of docs/wire.md, and its reference program: `python -m nodeagent.stdio [module:Class]`.

A program reads one event, writes one reply, and so on until its input ends. This one plays a Python protocol class.
"""

import contextlib
import os
import pkgutil
import sys
from typing import Annotated, Any, Final, Literal

import msgspec
from msgspec import UNSET, UnsetType

from nodeagent import framing, wire
from nodeagent.protocol import Protocol
from nodeagent.randomness import Random
from nodeagent.wire import U32, BadPayload

VERSION: Final = 1
MAX_SENDS = 4096

# The names by which a program knows the built-in protocols. Any other goes by `module:Class`.
CLASSES = {
    "ems": "nodeagent.protocols.ems:Ems",
    "bas": "nodeagent.protocols.bas:Bas",
    "sps": "nodeagent.protocols.sps:Sps",
    "average": "nodeagent.protocols.average:Average",
}

Payload = Annotated[bytes, msgspec.Meta(max_length=wire.MAX_PAYLOAD_BYTES)]


class Event(msgspec.Struct, array_like=True):
    pass


class Start(Event, tag="start"):
    version: Literal[1]
    protocol: str
    params: dict[str, Any]
    ports: tuple[int, ...]
    seed: int
    data: Any


class Wake(Event, tag="wake"):
    may_stop: bool


class Message(Event, tag="message"):
    port: int
    payload: bytes


class PortDown(Event, tag="port_down"):
    port: int


class PortUp(Event, tag="port_up"):
    port: int


class PortFinished(Event, tag="port_finished"):
    port: int


class Result(Event, tag="result"):
    pass


class Reply(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """What one event did. A key that is left out changes nothing."""

    sends: Annotated[list[tuple[U32 | None, Payload]], msgspec.Meta(max_length=MAX_SENDS)] = []
    malformed: bool = False
    stop: bool = False
    goodbye: Payload | None = None
    answer: Payload | None = None
    result: dict[str, Any] | None = None
    epoch: U32 | UnsetType = UNSET
    answer_epoch: U32 | UnsetType = UNSET
    estimate: float | UnsetType | None = UNSET
    resting: bool | UnsetType = UNSET


# The keys of a reply that stand for the protocol's attributes of the same names.
STATE = ("epoch", "answer_epoch", "estimate", "resting")

_events = msgspec.msgpack.Decoder(Start | Wake | Message | PortDown | PortUp | PortFinished | Result)


def serve(kind: type[Protocol] | None = None) -> None:
    """Play one node, with this class or else the one that the start event names."""
    # What a protocol prints must not land among the replies.
    replies = os.dup(1)
    os.dup2(2, 1)
    events = framing.Reader(0, _events)
    with contextlib.suppress(EOFError):
        event = events.next()
        kind = kind or pkgutil.resolve_name(CLASSES.get(event.protocol, event.protocol))
        node = kind(msgspec.convert(event.params, kind.Params), event.ports, event.data, Random(event.seed))
        with contextlib.closing(node):
            while True:
                reply = _handle(node, event)
                reply.sends, node.outbox = node.outbox, []
                reply.stop, reply.goodbye = node.stopping, node.goodbye
                reply.epoch, reply.answer_epoch, reply.resting = node.epoch, node.answer_epoch, node.resting
                reply.estimate = None if node.estimate is None else float(node.estimate)
                framing.write(replies, reply)
                event = events.next()


def _handle(node: Protocol, event: Event) -> Reply:
    match event:
        case Start():
            node.start()
        case Wake(may_stop):
            node.may_stop = may_stop
            node.wake()
            node.round += 1
        case Message(port, payload):
            try:
                answer = node.receive(port, node.decoder(node.params)(payload))
            except BadPayload:
                return Reply(malformed=True)
            return Reply(answer=None if answer is None else node.encode(answer))
        case PortDown(port):
            node.ports = tuple(other for other in node.ports if other != port)
            node.port_down(port)
        case PortUp(port):
            node.ports = tuple(sorted({*node.ports, port}))
            node.port_up(port)
        case PortFinished(port):
            node.port_finished(port)
        case Result():
            return Reply(result=wire.plain_result(node.result()))
    return Reply()


if __name__ == "__main__":
    serve(pkgutil.resolve_name(sys.argv[1]) if sys.argv[1:] else None)
