import random
import runpy
import tracemalloc
from pathlib import Path

import msgpack
import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodeagent import bitfields, wire

harness = runpy.run_path(str(Path(__file__).with_name("peer_input.py")))
feed, honest = harness["feed"], harness["honest"]
every_scenario = pytest.mark.parametrize("which", range(len(harness["SCENARIOS"])))
seeded = settings(max_examples=100)  # conftest.py fixes the examples.

u32, times = st.integers(0, 2**32 - 1), st.integers(0, wire.NEVER)
envelopes = st.builds(
    wire.Envelope,
    *(u32, st.just(1), u32, times, times, st.integers(0, 15), u32, u32),
    *(st.none() | st.binary(), st.none() | st.tuples(times, u32)),
)
scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats(allow_nan=False)
messages = st.recursive(
    scalars | st.binary() | st.text(),
    lambda inner: st.lists(inner, max_size=4).map(tuple) | st.dictionaries(st.text() | u32, inner, max_size=3),
    max_leaves=8,
)
ROUNDS = 60
EXTREMES = [0, 1, -1, 2, 255, 10**6, 2**31, 2**32 - 1, 2**40, 2**62, 2**63 - 1, -(2**63), 2**64 - 1, 200, -200]
EXTREMES += [0.0, 1.0, 5e-324, 1e-300, 1e30, -1e30, 1e308, float("inf"), float("nan"), None, b"", []]


@seeded
@given(envelopes)
def test_an_envelope_survives_the_round_trip_and_starts_with_its_topic(envelope):
    frame = wire.seal(envelope)
    assert wire.unseal(frame) == envelope
    assert frame == msgpack.packb(msgspec.structs.astuple(envelope))
    assert frame.startswith(wire.topic(envelope.to))


@seeded
@given(messages)
def test_a_message_survives_the_round_trip(message):
    assert wire.unpack(wire.pack(message)) == message


@seeded
@given(st.integers(1, 64), st.lists(st.integers(0, 2**64 - 1), min_size=1, max_size=20))
def test_bit_fields_survive_the_round_trip(width, words):
    values = [word >> 64 - width for word in words]
    assert bitfields.unpack(bitfields.pack(values, width), len(values), width) == values


@every_scenario
def test_arbitrary_bytes_are_dropped_and_counted(which):
    draw = random.Random(which)
    for _ in range(20):
        noise = [draw.randbytes(draw.randrange(8, 60)) for _ in range(4)]
        assert feed(which, True, noise).counts.deliveries == 0
        counts = feed(which, False, noise).counts
        assert counts.deliveries + sum(counts.dropped.values()) + counts.in_flight == 4 + counts.duplicates
        # The paper's payloads are bare numbers, so any bytes of the right length are valid.
        assert counts.deliveries == 0 or "preset" in harness["SCENARIOS"][which][1]


def mutated(value, draw):
    """One leaf of a msgpack value, replaced with an extreme."""
    if isinstance(value, list) and value and draw.random() < 0.95:
        place = draw.choice([draw.randrange(len(value)), len(value) - 1])
        return [*value[:place], mutated(value[place], draw), *value[place + 1 :]]
    if isinstance(value, bytes) and draw.random() < 0.8:
        return draw.choice([bytes(len(value)), b"\xff" * len(value), b"\x7f" * len(value), draw.randbytes(len(value))])
    return draw.choice(EXTREMES)


@every_scenario
@pytest.mark.parametrize("as_frames", [False, True])
def test_extreme_fields_in_sound_traffic_fail_no_node(which, as_frames):
    draw, sound = random.Random(which), honest(which, as_frames)

    def damaged(data):
        try:
            return msgpack.packb(mutated(msgpack.unpackb(data), draw))
        except (ValueError, TypeError):
            return draw.choice([bytes(len(data)), b"\xff" * len(data), draw.randbytes(len(data))])

    delivered = 0
    for _ in range(ROUNDS):
        inputs = [damaged(each) if draw.random() < 0.5 else each for each in sound]
        delivered += feed(which, as_frames, inputs).counts.deliveries
    assert delivered


@pytest.mark.parametrize("header", [b"\xdd", b"\xdf"])
def test_nested_claims_of_length_allocate_little(header):
    payload = (header + (400_000).to_bytes(4) + b"\x00" * (header == b"\xdf")) * 200 + bytes(1_000_000)
    tracemalloc.start()
    try:
        with pytest.raises(wire.BadPayload):
            wire.unpack(payload)
        assert tracemalloc.get_traced_memory()[1] < 100 * len(payload)
    finally:
        tracemalloc.stop()
