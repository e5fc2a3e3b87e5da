"""The built-in code against the golden vectors, which were computed from the specification's formulas alone."""

from zlib import crc32

import msgpack
import msgspec
import pytest

from nodeagent import bitfields, framing, wire
from nodeagent.estimators import joint, logscale
from nodeagent.estimators.sps import signs
from nodeagent.protocols import sps_wire
from nodeagent.protocols.bas import Bas
from nodeagent.protocols.ems import Ems
from nodeagent.protocols.sps import Sps
from nodeagent.randomness import Random, derive, word
from orchestrator.conformance.golden import packed, unpacked, vectors

COMMON, EMS, BAS, SPS = map(vectors, ("common", "ems", "bas", "sps"))
KINDS = {"ems": Ems, "bas": Bas, "sps": Sps}


def as_json(value):
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    return [as_json(item) for item in value] if isinstance(value, list | tuple) else value


def started(kind, node):
    protocol = kind(msgspec.convert(node["params"], kind.Params), (0,), node.get("data"), Random(node["seed"]))
    protocol.start()
    protocol.wake()
    assert (protocol.tag.hex(), protocol.digest) == (node["tag"], node["digest"])
    return protocol


def test_random_draws():
    assert COMMON["words"][0]["word"] == 0xE220A8397B1DCDAF  # SplitMix64's published first output.
    for it in COMMON["words"]:
        assert word(it["seed"], it["index"]) == it["word"]
    for it in COMMON["node_seeds"]:
        assert derive(it["run_seed"], 0, it["station"]) == it["seed"]
    for it in COMMON["exponentials"]:
        random = Random(it["seed"])
        assert (random.exponential(it["mean"]), random.drawn) == (it["value"], it["words_used"])


def test_bit_fields_checks_envelopes_and_streams():
    for it in COMMON["bit_fields"]:
        values, width, data = it["values"], it["width"], bytes.fromhex(it["packed"])
        assert bitfields.pack(values, width) == packed(values, width) == data
        assert bitfields.unpack(data, len(values), width) == unpacked(data, len(values), width) == values
    for it in COMMON["checks"]:
        assert crc32(bytes.fromhex(it["bytes"])) == it["crc"]
    for it in COMMON["envelopes"]:
        envelope = wire.unseal(bytes.fromhex(it["frame"]))
        assert (as_json(msgspec.structs.astuple(envelope)), wire.seal(envelope).hex()) == (it["fields"], it["frame"])
    for it in COMMON["streams"]:
        value = msgpack.unpackb(bytes.fromhex(it["bytes"])[4:])
        assert (as_json(value), framing.frame(value).hex()) == (it["value"], it["bytes"])


def test_ems_quantizer_and_nodes():
    for it in EMS["quantizer"]:
        assert logscale.encode(it["x"], it["bits"]) == it["code"]
    for it in EMS["cells"]:
        assert logscale.cell(it["code"], it["bits"]) == (it["low"], it["high"])
        assert logscale.value(it["code"], it["bits"]) == pytest.approx(it["value"], rel=1e-10, abs=0)
    for it in EMS["nodes"].values():
        node = started(Ems, it)
        assert as_json(node.outbox) == [[None, it["first_payload"]]]
        assert node.estimate == pytest.approx(it["size"], rel=1e-10)


def test_bas_chances_decoder_and_nodes():
    assert list(joint.chances(256)) == [it["chance"] for it in BAS["chances"]]
    for it in BAS["decoder"]:
        assert (joint.decode(it["phases"], it["max_size"]) or (None, None)) == (it["size"], it["counts"])
    for it in BAS["nodes"].values():
        assert list(started(Bas, it).own) == it["start"]


def test_sps_dithers_signs_rows_and_nodes():
    for it in SPS["dithers"]:
        assert sps_wire.dither(it["tag"]) == it["dither"]
    for it in SPS["signs"]:
        assert signs([it["tag"]], it["m"])[:, 0].tolist() == it["signs"]
    for it in SPS["quantizer"]:
        row = sps_wire.pack_row(msgspec.convert(it["params"], Sps.Params), it["tag"], it["values"])
        assert msgpack.packb(row) == msgpack.packb(it["row"])
    for it in SPS["nodes"].values():
        assert msgpack.unpackb(started(Sps, it).outbox[-1][1])[-1][-1] == [1 << 48 | it["luck"]]


@pytest.mark.parametrize("name", KINDS)
def test_messages(name):
    kind, golden = KINDS[name], vectors(name)
    params = msgspec.convert(golden["nodes"]["odd"]["params"], kind.Params)
    for it in golden["messages"]:
        payload = bytes.fromhex(it["payload"])
        assert as_json(msgpack.unpackb(payload)) == it["fields"]
        message = kind.decode(params, payload)
        if it["fields"][0] == 1:
            assert as_json(msgspec.structs.astuple(message)[:-1]) == it["fields"][1:-1]
        if "body" in it:
            body = message.body
            if kind is Ems:
                body = [dict(body).get(trial, 0) for trial in range(params.trials)] if body else None
            assert body == it["body"]
    for it in golden["malformed"]:
        with pytest.raises(wire.BadPayload):
            kind.decode(params, bytes.fromhex(it["payload"]))
