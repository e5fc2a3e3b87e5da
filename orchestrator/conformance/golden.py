"""The golden vectors, and the bit fields of docs/wire.md."""

import json
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any


@cache
def vectors(name: str) -> Any:
    """The contents of vectors/NAME.json. Byte strings in it are hexadecimal."""
    return json.loads(files(__package__).joinpath("vectors", f"{name}.json").read_bytes())


def packed(values: Sequence[int], width: int) -> bytes:
    bits = "".join(f"{value:0{width}b}" for value in values)
    return bytes(int(bits[first : first + 8].ljust(8, "0"), 2) for first in range(0, len(bits), 8))


def unpacked(data: bytes, count: int, width: int) -> list[int] | None:
    """None if `data` is not exactly `count` fields."""
    bits = "".join(f"{byte:08b}" for byte in data)
    if not 0 <= len(bits) - count * width < 8 or "1" in bits[count * width :]:
        return None
    return [int(bits[first : first + width], 2) for first in range(0, count * width, width)]
