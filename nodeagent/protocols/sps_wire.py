"""The parameters and payloads of SPS. Every payload is one msgpack array, led by its kind.

Kinds 1 to 3 are the horizon rule's. The body of a Gossip is `Records` or `Sums`. The others are:

    [4, epoch, Records]    More: further batches of the same wake, broadcast just before its Gossip
    [5, epoch, [number]]   Ask: to one port, for 1 to 24 batches that did not arrive
    [6]                    Spent: the sender's budget is used up, and it has stopped

A *record* is a tag below 2⁶³ and a row: the n regressors and then the measurement. The tag seeds the record's signs
(`estimators.sps.signs`) and its dither, d = (word(tag, 0) >> 11) / 2⁵³.

Entry c of a row is round(value · 10^decimals[c]), or the value itself where `decimals[c]` is nil. With a `step`, the
last entry is round(measurement / step + d) instead, and stands for (entry − d) · step. Halves round to even. An entry
is a msgpack integer if it is whole and below 2⁵³ in magnitude, and otherwise a float64. With `fixed_length` the last
entry is always a float64. A receiver accepts either form, up to 10³⁰ in magnitude, and forwards it as it came.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Final, Literal

import msgspec
import numpy as np
from msgspec import Meta

from nodeagent import wire
from nodeagent.estimators.region import Floats
from nodeagent.protocol import Protocol
from nodeagent.randomness import word
from nodeagent.stopping import Done, GaveUp, Gossip
from nodeagent.wire import U32, BadPayload

MORE: Final = 4
ASK: Final = 5
SPENT: Final = 6
RECORDS: Final = 0
SUMS: Final = 1

LARGEST_VALUE = 1e30
MOST_RECORDS = 1_000_000
MOST_PARAMETERS = 100
MOST_SUMS = 10_000
MOST_ASKED = 24
PROBES = 3
LEAST_EXPONENT = -200
# With it every exponent packs to three bytes, so a payload's length says nothing of the measurements.
BIAS = 1023

Tag = Annotated[int, Meta(ge=0, le=(1 << 63) - 1)]
Count = Annotated[int, Meta(ge=0, le=MOST_RECORDS)]
Exponent = Annotated[int, Meta(ge=BIAS + LEAST_EXPONENT, le=BIAS - LEAST_EXPONENT)]
Probe = Annotated[float, Meta(ge=-(2.0**40), le=2.0**40)]
Entry = int | Annotated[float, Meta(ge=-LARGEST_VALUE, le=LARGEST_VALUE)]
Row = tuple[Entry, ...]


class SpsParams(Protocol.Params, frozen=True, kw_only=True):
    """What every node is told before a run."""

    strategy: Literal["flooding", "consensus", "mixed"] = "flooding"
    m: Annotated[int, Meta(ge=2, le=MOST_SUMS)] = 10
    q: Annotated[int, Meta(ge=1)] = 1
    shaped: bool = True
    tie_seed: Annotated[int, Meta(ge=0)] = 0
    rounds: Annotated[int, Meta(ge=0)] | None = None  # Stop at the wake after this many.
    budget: Annotated[int, Meta(ge=0)] | None = None  # Stop rather than receive more values than this.
    dimension: Annotated[int, Meta(ge=1, le=MOST_PARAMETERS)] = 3  # n, the number of parameters.

    # Flooding.
    whole_table: bool = False  # Send every record at each wake, as the paper does.
    batch: Annotated[int, Meta(ge=1)] = 1000  # The most records in one payload.
    decimals: tuple[Annotated[int, Meta(ge=0, le=22)] | None, ...] = ()  # Empty, or one for each entry of a row.
    step: Annotated[float, Meta(ge=1 / LARGEST_VALUE, le=LARGEST_VALUE)] | None = None
    fixed_length: bool = False  # For links on which a payload's length decides its fate.

    # Consensus.
    bits: Annotated[int, Meta(ge=4, le=64)] = 16
    tolerance: Annotated[float, Meta(ge=1e-13, le=1)] = 1e-5
    units: tuple[tuple[float, ...], ...] = ()  # Empty, or an n × n matrix U: sums are of φ·U in place of φ.

    @property
    def consensus_values(self) -> int:
        """The paper's D_cons = m·(3n + n²)/2."""
        return self.m * self.dimension * (self.dimension + 3) // 2


class _Array(msgspec.Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    pass


class Records(_Array, tag=RECORDS):
    """`[0, batches, number, tags, rows, ranks]`. A sender leaves out the fields after the last that it needs.

    It has sent `batches` batches in this epoch, those of this wake included. If `tags` is not empty, this is the batch
    with that `number`, from 0. `ranks` is empty, or the sender's rank and then those of its neighbours in port order.
    With `whole_table`, `batches` and `number` are 0.
    """

    batches: Count
    number: Count = 0
    tags: tuple[Tag, ...] = ()
    rows: tuple[Row, ...] = ()
    ranks: tuple[Tag, ...] = ()


class Sums(_Array, tag=SUMS):
    """`[1, degree, weight, probes, matrix_exponent, vector_exponent, packed]`, with float64 weight and probes.

    `weight`, the 3 `probes` and `packed` add up all that the sender has offered in this epoch. `packed` is D_cons
    little-endian signed integers, `width_bytes` each, in the order of `estimators.sps.addends`. An entry of an A_j
    stands for itself times 2^(matrix_exponent − 1023), and one of a b_j for itself times 2^(vector_exponent − 1023).
    """

    degree: Annotated[int, Meta(ge=1, le=0xFFFF_FFFF)]
    weight: Annotated[float, Meta(ge=1, le=2.0**40)]
    probes: Annotated[tuple[Probe, ...], Meta(min_length=PROBES, max_length=PROBES)]
    matrix_exponent: Exponent
    vector_exponent: Exponent
    packed: bytes


class Total(msgspec.Struct, gc=False):
    """A `Sums` body once decoded."""

    degree: int
    weight: float
    probes: tuple[float, ...]
    sums: Floats
    step: float  # What the last bit of an A_j entry is worth.


class More(_Array, tag=MORE):
    epoch: U32
    body: Records


class Ask(_Array, tag=ASK):
    epoch: U32
    numbers: Annotated[tuple[Count, ...], Meta(min_length=1, max_length=MOST_ASKED)]


class Spent(_Array, tag=SPENT):
    pass


_read_message = wire.reader(Gossip | Done | GaveUp | More | Ask | Spent)
_read_body = wire.reader(Records | Sums)


def decode(params: SpsParams, payload: bytes) -> Any:
    """A checked message, or `BadPayload`. The work is linear in the payload's length."""
    message = _read_message(payload)
    if type(message) is Gossip:
        message.body = _checked(params, _read_body(bytes(message.body)))
    elif type(message) is More:
        _checked(params, message.body)
    return message


def _checked(params: SpsParams, body: Records | Sums) -> Any:
    if type(body) is Records and params.strategy != "consensus":
        if len(body.rows) != len(body.tags) or set(map(len, body.rows)) - {params.dimension + 1}:
            raise BadPayload(f"each tag needs one row of {params.dimension + 1} numbers")
        if body.tags and body.number >= body.batches and not params.whole_table:
            raise BadPayload("a batch's number must be below the count of batches")
    elif type(body) is Sums and params.strategy != "flooding":
        width = width_bytes(params.bits, body.weight)
        if len(body.packed) != width * params.consensus_values:
            raise BadPayload(f"the sums must be {params.consensus_values} integers of {width} bytes")
        return unpack_total(params, body)
    else:
        raise BadPayload(f"the body does not belong to the {params.strategy} strategy")
    return body


def dither(tag: int) -> float:
    """Uniform on [0, 1). Subtracting it again leaves an error that is symmetric whatever the measurement."""
    return (word(tag, 0) >> 11) / (1 << 53)


def pack_row(params: SpsParams, tag: int, values: Sequence[float]) -> Row:
    """A record's regressors and measurement, as they travel. Nothing is clipped."""
    entries = [float(value) for value in values]
    for column, decimals in enumerate(params.decimals):
        if decimals is not None:
            entries[column] = float(round(entries[column] * 10.0**decimals))
    if params.step is not None:
        entries[-1] = float(round(values[-1] / params.step + dither(tag)))
    row = [int(entry) if entry.is_integer() and abs(entry) < 1 << 53 else entry for entry in entries]
    if params.fixed_length:
        row[-1] = entries[-1]
    return tuple(row)


def unpack_rows(params: SpsParams, tags: Sequence[int], rows: Sequence[Row]) -> tuple[Floats, Floats]:
    """The regressors and measurements that rows stand for."""
    entries = np.array(rows, float).reshape(len(rows), params.dimension + 1)
    values = entries / [10 ** (decimals or 0) * 1.0 for decimals in params.decimals or (0,)]
    if params.step is None:
        return values[:, :-1], values[:, -1]
    return values[:, :-1], (entries[:, -1] - [dither(tag) for tag in tags]) * params.step


def width_bytes(bits: int, weight: float) -> int:
    """Room for `bits` in each offer, however many the total holds. It does not depend on any measurement."""
    return min(8, (bits + (math.ceil(weight) - 1).bit_length() + 7) // 8)


def pack_total(params: SpsParams, weight: float, total: Floats) -> tuple[int, int, bytes]:
    """The two exponents, biased, and the integers of `Sums`.

    With w bits in an integer, a part's exponent is the least e from −200 up for which its largest magnitude, times
    1 + 2^(1 − w), is below 2^(e + w − 1). It is 1 − w for a part that is all zeros. Halves round to even.
    """
    width = width_bytes(params.bits, weight)
    split = len(total) - params.m * params.dimension
    exponents = [
        max(LEAST_EXPONENT, math.frexp(largest * (1 + 2.0 ** (1 - 8 * width)))[1] + 1 - 8 * width)
        for largest in np.maximum.reduceat(np.abs(total), (0, split)).tolist()
    ]
    scaled = total * 2.0 ** -exponents[0]
    scaled[split:] = total[split:] * 2.0 ** -exponents[1]
    integers = np.rint(scaled).astype("<i8")
    return BIAS + exponents[0], BIAS + exponents[1], integers.view(np.uint8).reshape(-1, 8)[:, :width].tobytes()


def unpack_total(params: SpsParams, body: Sums) -> Total:
    """The numbers that a body stands for."""
    count = params.consensus_values
    width = len(body.packed) // count
    unit = 2.0 ** (body.matrix_exponent - BIAS)
    # Read the eight bytes that end with each integer, and shift out those that came before it.
    words = np.ndarray(count, "<i8", bytes(8 - width) + body.packed, strides=(width,)) >> (64 - 8 * width)
    sums = words * unit
    sums[count - params.m * params.dimension :] *= 2.0 ** (body.vector_exponent - body.matrix_exponent)
    # Integers wider than a float64's significand are no finer than it.
    return Total(body.degree, body.weight, body.probes, sums, unit * 2.0 ** max(0, 8 * width - 50))
