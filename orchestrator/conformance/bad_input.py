"""Cases on what a node accepts and refuses: payloads first, and then the frames and the start-up around them."""

import msgpack

from orchestrator.conformance.golden import vectors
from orchestrator.conformance.life import MAX_PAYLOAD_BYTES, STATION
from orchestrator.conformance.talk import GOSSIP, HIGH, LOW, OWN, Case, Talk, case

CASES: list[Case] = []
LARGEST = (1 << 32) - 1


async def _fates(talk: Talk) -> dict[bytes, str]:
    return {payload: fate for *_, payload, fate in (await talk.life.end())["trace"]}


@case(CASES, "P3 P4", node="odd", max_ticks=70)
async def malformed_payloads(talk: Talk) -> None:
    malformed = {it["name"]: bytes.fromhex(it["payload"]) for it in vectors(talk.speaker.name)["malformed"]}
    head = msgpack.packb([GOSSIP, 6, 0, HIGH, 0, 0, 0, None, 0, None])[:-1]
    room = MAX_PAYLOAD_BYTES - len(head)
    extreme = {
        "a payload of 1 MiB": head + msgpack.packb(bytes(room - 5)),
        "arrays nested a million deep": head + b"\x91" * (room - 1) + b"\x00",
    }
    await talk.open()
    for requirement, payloads in ("P3", malformed), ("P4", extreme):
        for name, payload in payloads.items():
            stake = talk.life.at_stake = requirement, f"after {name}, {payload[:60].hex() or 'no bytes'}"
            await talk.gossip(talk.say(0, OWN, tag=LOW), (1, payload), running=stake)
            talk.expect(*stake, epoch=0, tag=talk.own_tag, digest=talk.speaker.digest(OWN))
    fates = await _fates(talk)
    for name, payload in (malformed | extreme).items():
        talk.checks.equal("P3", f"the fate of {name}, {payload[:60].hex()}", "malformed", fates.get(payload))


@case(CASES, "P2 P4", node="odd")
async def valid_payloads(talk: Talk) -> None:
    life, valid = talk.life, vectors(talk.speaker.name)["messages"]
    payloads = {it["name"]: bytes.fromhex(it["payload"]) for it in valid if it["name"] not in ("Done", "GaveUp")}
    await talk.open()
    wide = payloads["Gossip in longer msgpack forms"]
    stake = life.at_stake = "P2", f"after a valid Gossip in longer msgpack forms, {wide[:60].hex()}"
    await talk.gossip((0, wide))
    talk.expect(*stake, epoch=6, tag=bytes.fromhex("fffffffffff0"), hops=3, radius=3)
    for name, payload in payloads.items():
        life.at_stake = "P2", f"after {name}"
        await life.wake((1, payload))

    life.at_stake = "P4", "after Gossip with every counter at 2^32 - 1"
    counters = dict.fromkeys(("epoch", "serial", "hops", "radius", "generation", "digest", "calm"), LARGEST)
    await life.wake(*talk.all_say(OWN, **counters))
    await life.wake()
    talk.checks.met.add("P4")
    fates = await _fates(talk)
    for name, payload in payloads.items():
        talk.checks.equal("P2", f"the fate of {name}, {payload[:60].hex()}", "delivered", fates.get(payload))


@case(CASES, "T1 T2 T3 T4", holds_back=True)
async def bad_frames(talk: Talk) -> None:
    life = talk.life
    await talk.open()
    # Each would move the node to epoch 9, if it got through.
    good = life.envelope(1, talk.say(1, epoch=9)[1])
    frames = {
        "a frame cut short": msgpack.packb(good)[:-3],
        "a frame with a byte after it": msgpack.packb(good) + b"\0",
        "version 2": msgpack.packb(good._replace(version=2)),
        "a sender that is no neighbour": msgpack.packb(good._replace(sender=99)),
        "a negative time": msgpack.packb(good._replace(time=-1)),
        "a payload of 1 MiB and a byte": msgpack.packb(good._replace(payload=bytes(MAX_PAYLOAD_BYTES + 1))),
        "a payload that claims 4 GiB": msgpack.packb(good._replace(payload=None))[:-2] + b"\xc6\xff\xff\xff\xff",
        "nothing but a topic": bytes([0x9A, STATION]),
    }
    damaged = {"a wrong check": msgpack.packb(good._replace(check=good.check ^ 1))}
    for requirement, bad in ("T3", frames), ("T4", damaged):
        for name, frame in bad.items():
            stake = life.at_stake = requirement, f"after {name}"
            await life.send_frame(1, frame)
            await talk.gossip(talk.say(0, OWN))
            talk.expect(*stake, epoch=0)
    life.at_stake = None
    outcome = await life.end()
    talk.checks.equal("T3", "bad_frames", len(frames), outcome["counts"]["bad_frames"])
    talk.checks.equal("T4", "the payloads dropped", {"corrupt": 1}, outcome["counts"]["dropped"])
    talk.checks.equal("T6", "a node that never stopped", ["timeout", None], [outcome["ending"], outcome["result"]])


@case(CASES, "T7", start=2, outages={0: (0, 2), 1: (0, 2)})
async def a_late_start(talk: Talk) -> None:
    early = "T7", "before its ports could come up"
    for _ in range(4):
        await talk.gossip(running=early)
    talk.expect("T7", "three ticks after its start, when both ports have come up", epoch=4)
