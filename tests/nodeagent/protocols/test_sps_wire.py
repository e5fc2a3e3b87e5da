import contextlib
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodeagent.protocols.sps import Sps
from nodeagent.protocols.sps_wire import SpsParams, Sums, pack_row, pack_total, unpack_rows, unpack_total
from nodeagent.randomness import Random, word
from nodeagent.wire import BadPayload, pack

MIXED = SpsParams(strategy="mixed", m=2, dimension=1, rounds=3)
SUMS = [1, 2, 1.0, [0.5] * 3, 1009, 1009, bytes(8)]


def gossip(body):
    return pack([1, 0, 0, bytes(6), 0, 0, 0, None, 0, body])


def test_rounding_error_is_symmetric_and_nothing_is_clipped():
    params, tags = SpsParams(dimension=1, step=1.0), [word(1, k) >> 1 for k in range(4000)]
    for measurement in 0.3, -7.5, 1e12 + 0.25:
        rows = [pack_row(params, tag, [0.1, measurement]) for tag in tags]
        regressors, measurements = unpack_rows(params, tags, rows)
        assert (regressors == 0.1).all()
        assert np.quantile(measurements - measurement, [0, 0.25, 0.5, 0.75, 1]) == pytest.approx(
            [-0.5, -0.25, 0, 0.25, 0.5], abs=0.03
        )


def test_decimals_travel_as_integers_and_come_back_exactly():
    params = SpsParams(dimension=2, decimals=(2, None, 3))
    row = pack_row(params, 1, [24.47, 0.1, -1.005])
    assert pack(row) == pack([2447, 0.1, -1005])
    assert np.column_stack(unpack_rows(params, [1], [row])).tolist() == [[24.47, 0.1, -1.005]]


@pytest.mark.parametrize(("bits", "weight", "width"), [(8, 1, 1), (16, 1, 2), (16, 2, 3), (16, 257, 4), (64, 900, 8)])
def test_sums_keep_their_bits_on_two_scales(bits, weight, width):
    params = SpsParams(m=2, dimension=1, bits=bits)
    total = np.array([math.nextafter(4, 0), -1.7, -3e-9, 1e-9])
    body = Sums(1, weight, (), *pack_total(params, weight, total))
    assert len(body.packed) == 4 * width
    assert (np.abs(unpack_total(params, body).sums - total) <= np.array([4, 4, 3e-9, 3e-9]) * 2.0 ** (1 - bits)).all()


@pytest.mark.parametrize(
    "payload",
    [
        gossip(None),
        gossip([0, 1, 0, [5], []]),
        gossip([0, 1, 0, [5], [[1, 2, 3]]]),
        gossip([0, 1, 0, [-5], [[1, 2]]]),
        gossip([0, 1, 0, [5], [[1, math.nan]]]),
        gossip([0, 1, 0, [5], [[1e31, 2]]]),
        gossip([0, 1, 0, [5], [[True, 2]]]),
        gossip([0, 1, 1, [5], [[1, 2]]]),
        gossip([0, 1 << 40]),
        gossip([*SUMS[:-1], bytes(7)]),
        gossip([*SUMS[:2], math.inf, *SUMS[3:]]),
        gossip([*SUMS[:3], [0.5], *SUMS[4:]]),
        gossip([*SUMS[:4], 5000, *SUMS[5:]]),
        pack([4, 0, SUMS]),
        pack([5, 0, list(range(25))]),
        pack([6, 0]),
        pack([7]),
        gossip(SUMS)[:-1],
    ],
    ids=bytes.hex,
)
def test_a_malformed_payload_is_refused(payload):
    with pytest.raises(BadPayload):
        Sps.decode(MIXED, payload)


@pytest.mark.parametrize(("strategy", "own", "other"), [("flooding", [0, 0], SUMS), ("consensus", SUMS, [0, 0])])
def test_another_strategys_body_is_refused(strategy, own, other):
    params = SpsParams(strategy=strategy, m=2, dimension=1)
    Sps.decode(params, gossip(own))
    with pytest.raises(BadPayload, match=strategy):
        Sps.decode(params, gossip(other))


counts, entries = st.integers(0, 10**6), st.floats(-1e30, 1e30) | st.integers(-(2**63), 2**64 - 1)
tags, exponents = st.integers(0, 2**63 - 1), st.integers(823, 1223)
records = st.tuples(
    st.just(0), counts, counts, st.tuples(tags), st.tuples(st.tuples(entries, entries)), st.lists(tags, max_size=3)
)
sums = st.tuples(
    st.just(1),
    st.integers(1, 2**32 - 1),
    st.just(1.0) | st.floats(257, 65536),
    st.tuples(*[st.floats(-1, 2)] * 3),
    exponents,
    exponents,
    st.binary(min_size=8, max_size=8) | st.binary(min_size=16, max_size=16),
)
others = st.tuples(st.just(5), st.just(0), st.lists(counts, max_size=3)) | st.just([6])


@settings(max_examples=150)
@given(st.lists((records | sums).map(gossip) | others.map(pack) | st.binary(max_size=20), max_size=6))
@pytest.mark.filterwarnings("error")
def test_no_payload_from_a_peer_breaks_a_node(payloads):
    node = Sps(MIXED, (0, 1), [[9, 1.0, 2.0]], Random(1))
    node.start()
    for place in range(8):
        for payload in payloads[place : place + 1] + payloads[place + 3 : place + 4]:
            with contextlib.suppress(BadPayload):
                node.receive(place % 2, Sps.decode(MIXED, payload))
        node.wake()
        node.round += 1
    assert node.result()["level"] == 0.5
