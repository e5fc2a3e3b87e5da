import random

import pytest

from nodeagent import bitfields
from nodeagent.wire import BadPayload


@pytest.mark.parametrize("width", [1, 5, 8, 13, 64])
@pytest.mark.parametrize("count", [1, 3, 8, 23])
def test_fields_are_their_binary_digits_end_to_end(count, width):
    rng = random.Random(width)
    values = [rng.getrandbits(width) for _ in range(count)]
    digits = "".join(f"{value:0{width}b}" for value in values)
    packed = bitfields.pack(values, width)
    assert "".join(f"{byte:08b}" for byte in packed) == digits + "0" * (-len(digits) % 8)
    assert bitfields.unpack(packed, count, width) == values


@pytest.mark.parametrize("data", [b"", b"\xff", b"\xff\xff", b"\xff\xfe\x00"])
def test_a_wrong_length_or_padding_is_refused(data):
    with pytest.raises(BadPayload):
        bitfields.unpack(data, 3, 5)
