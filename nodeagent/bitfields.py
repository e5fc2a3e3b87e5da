"""Integers of one width, packed end to end: the most significant bit first, then zeros up to a whole byte."""

from collections.abc import Sequence

from nodeagent.wire import BadPayload


def length(count: int, width: int) -> int:
    """The bytes that `count` fields take."""
    return (count * width + 7) // 8


def pack(values: Sequence[int], width: int) -> bytes:
    """Each value must be from 0 to 2^width − 1."""
    if width == 8:
        return bytes(values)
    packed = 0
    for value in values:
        packed = packed << width | value
    return (packed << (-len(values) * width % 8)).to_bytes(length(len(values), width))


def unpack(data: bytes, count: int, width: int) -> list[int]:
    """The inverse of `pack`. Any other length, or padding that is not zero, is a `BadPayload`."""
    if len(data) != length(count, width):
        raise BadPayload(f"{count} values of {width} bits take {length(count, width)} bytes, not {len(data)}")
    if width == 8:
        return list(data)
    packed, padding = int.from_bytes(data), -count * width % 8
    if packed & ((1 << padding) - 1):
        raise BadPayload("the padding after the last value is not zero")
    mask = (1 << width) - 1
    return [packed >> shift & mask for shift in range(padding + (count - 1) * width, padding - 1, -width)]
