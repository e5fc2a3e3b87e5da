"""The bytes on a link: a payload, which a radio would carry, inside an envelope, which only the emulator needs."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from types import MappingProxyType
from typing import Annotated, Any, Final, Literal

import msgpack
import msgspec

MAX_PAYLOAD_BYTES = 1 << 20

# Virtual time counts millionths of a tick.
TICK = 1_000_000
NEVER = 1 << 62

EVERYONE = 0
VERSION: Final = 1

# Envelope flags, which no fault hides.
DONE = 1  # The sender's protocol has stopped.
LEFT = 2  # The sender has gone for good, as planned.
FAILED = 4  # The sender's protocol raised an exception.
ANSWER = 8  # This is the reply, empty or not, to one payload from the receiver.

U32 = Annotated[int, msgspec.Meta(ge=0, le=0xFFFF_FFFF)]
Time = Annotated[int, msgspec.Meta(ge=0, le=NEVER)]


class BadPayload(ValueError):
    """A peer spoke wrong. The station drops the payload and counts it."""


class Envelope(msgspec.Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    """One ZeroMQ frame. `to` comes first so that subscriptions can filter on it."""

    to: U32
    version: Literal[1]
    sender: U32
    time: Time
    promise: Time  # The sender's next wake: it sends nothing earlier, but for the answers that it owes.
    flags: Annotated[int, msgspec.Meta(ge=0, le=15)]
    serial: U32  # Counts the sender's payloads, and seeds what happens to this one on each link.
    check: U32  # CRC-32 of the payload, in place of a radio's frame check.
    payload: Annotated[bytes, msgspec.Meta(max_length=MAX_PAYLOAD_BYTES)] | None
    rest: tuple[Time, U32] | None  # See `nodeagent.quiescence`.


seal = msgspec.msgpack.Encoder().encode
unseal = msgspec.msgpack.Decoder(Envelope).decode


def topic(to: int) -> bytes:
    """The prefix of every frame addressed to `to`."""
    return bytes([0x90 + len(Envelope.__struct_fields__)]) + seal(to)


def socket_bytes(envelope: Envelope) -> int:
    """What a socket carries for one receiver, with ZeroMQ's frame header."""
    length = len(seal(envelope))
    return length + (2 if length < 256 else 9)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a message cannot hold a {type(value).__name__}: use numbers, bytes, text, lists and dicts")


# With no hook it never calls back into Python, so threads can share it.
_pack_plain: Callable[[Any], bytes] = msgpack.Packer().pack
_unpack_any = partial(msgpack.unpackb, use_list=False, strict_map_key=False, object_hook=MappingProxyType)


def pack(message: Any) -> bytes:
    """A message as a payload. numpy values become numbers and lists."""
    try:
        return _pack_plain(message)
    except TypeError:
        pass
    payload: bytes = msgpack.packb(message, default=_plain)
    return payload


@cache
def reader(shape: Any) -> Callable[[bytes], Any]:
    """`unpack` for one shape. Keeping it saves looking the shape up, which takes longer than reading a payload."""
    decode = _unpack_any if shape is Any else msgspec.msgpack.Decoder(shape).decode

    def read(payload: bytes) -> Any:
        try:
            return decode(payload)
        except (ValueError, TypeError, RecursionError, msgspec.DecodeError) as error:
            raise BadPayload(str(error) or type(error).__name__) from None

    return read


def unpack(payload: bytes, shape: Any = Any) -> Any:
    """A payload as a message of the type `shape`. With no shape, lists come back as tuples and dicts read-only."""
    return reader(shape)(payload)


def plain_result(result: dict[str, Any] | None) -> dict[str, Any] | None:
    """A result as strict JSON values: numpy values become numbers and lists, and infinities and NaN become None."""
    if not (result is None or isinstance(result, dict)):
        raise TypeError(f"result() must return a dict or None, not a {type(result).__name__}")
    plain: dict[str, Any] | None = msgspec.json.decode(msgspec.json.encode(result, enc_hook=_plain))
    seal(plain)  # An agent could not report an integer past 64 bits, so no engine may.
    return plain
