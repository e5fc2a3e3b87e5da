"""The horizon rule's cases, which run for every protocol."""

import msgpack

from orchestrator.conformance.life import DONE, LEFT
from orchestrator.conformance.talk import FINISHED, GAVE_UP, HIGH, LOW, MIDDLE, OTHER, OWN, SHARED, Case, Talk, case

CASES: list[Case] = []


@case(CASES, "P1 P5 H1 H2 H3 H4")
async def tags_and_distances(talk: Talk) -> None:
    await talk.open()
    own = talk.own_tag
    for subject, port, heard, held in (
        ("after a smaller tag", 0, (LOW, 4, 9), (own, 0, 0)),
        ("after its own tag with a radius", 0, (own, 1, 3), (own, 0, 3)),
        ("after a larger tag", 0, (MIDDLE, 5, 7), (MIDDLE, 6, 7)),
        ("after a shorter way to its tag", 1, (MIDDLE, 2, 4), (MIDDLE, 3, 7)),
        ("after a still larger tag with a smaller radius", 0, (HIGH, 3, 3), (HIGH, 4, 4)),
        ("after a longer way to its tag", 0, (HIGH, 9, 9), (HIGH, 4, 9)),
    ):
        await talk.gossip(talk.say(port, OWN, tag=heard[0], hops=heard[1], radius=heard[2], digest=None))
        subject = f"{subject}: tag {heard[0].hex()}, hops {heard[1]}, radius {heard[2]}"
        talk.expect("H2", subject, tag=held[0], hops=held[1], radius=held[2])

    await talk.gossip(talk.say(0, OWN, serial=300, radius=10))
    talk.expect("H3", "after a gap in the serials", radius=10)
    await talk.gossip(talk.say(0, OWN, serial=302, radius=11), talk.say(0, OWN, serial=301, radius=40))
    talk.expect("H3", "after serial 302 with radius 11, and then 301 with radius 40", radius=11)
    await talk.gossip(talk.say(0, OWN, serial=303, radius=12), talk.say(0, OWN, serial=303, radius=50))
    talk.expect("H3", "after serial 303 with radius 12, and again with radius 50", radius=12)

    await talk.gossip(talk.say(0, OWN, generation=70), talk.say(1, OWN, generation=90, tag=LOW))
    talk.expect("H4", "after generations 70 and 90", generation=90)
    await talk.gossip(*talk.all_say(SHARED, generation=0, digest=None))
    talk.expect("H4", "after its answer changed", generation=90 if talk.speaker.monotone else 91)


@case(CASES, "H5")
async def calm(talk: Talk) -> None:
    await talk.open()
    await talk.gossip(talk.say(0, generation=5))
    await talk.gossip(talk.say(0, calm=3))
    talk.expect("H5", "while port 1 has not been heard", calm=0)
    for first, second in (3, 5), (7, 2), (0, 0):
        await talk.gossip(talk.say(0, calm=first), talk.say(1, calm=second))
        talk.expect("H5", f"with neighbours that agree at calm {first} and {second}", calm=1 + min(first, second))
    for field, value in ("digest", 7), ("digest", None), ("tag", MIDDLE), ("radius", 19), ("generation", 4):
        await talk.gossip(talk.say(0, calm=9), talk.say(1, SHARED, calm=9, **{field: value}))
        talk.expect("H5", f"with a neighbour whose {field} differs", calm=0)
    await talk.gossip(*talk.all_say(calm=4))
    await talk.gossip(talk.say(0, calm=6))
    talk.expect("H5", "after port 1's Gossip was lost, with calm 4 in its last", calm=5)


@case(CASES, "H6 H12 T5 T6 result")
async def stopping(talk: Talk) -> None:
    life, checks, place = talk.life, talk.checks, {"hops": 1, "radius": 3}
    await talk.open()
    await talk.settle(**place)
    early = "H6", "at calm 6, hops 2 and radius 3"
    for first, second in (5, 5), (5, 5), (6, 5):
        await talk.gossip(
            talk.say(0, SHARED, calm=first, **place), talk.say(1, SHARED, calm=second, **place), running=early
        )
    done = [FINISHED, 0, HIGH, talk.speaker.digest(SHARED)]
    await talk.expect_stop("H6", "at calm 7, hops 2 and radius 3", done, *talk.all_say(SHARED, calm=6, **place))

    checks.equal("H12", "a stopped node that hears nothing", [], await talk.wake())
    checks.equal("H12", "a stopped node that hears Gossip", [(None, done)], await talk.wake(talk.say(1)))
    life.neighbour_flags[0] = DONE
    checks.equal("H12", "a stopped node that hears Done", [], await talk.wake((0, msgpack.packb(done))))
    checks.equal("T5", "the flags while one neighbour still runs", DONE, life.flags)
    life.neighbour_flags[1] = DONE
    await talk.wake()
    checks.equal("T5", "the flags once every neighbour has stopped", DONE | LEFT, life.flags)

    outcome = await life.end()
    checks.equal("T6", "the ending", "stopped", outcome["ending"])
    counts = {"transmissions": len(life.sent), "payload_bytes_sent": sum(map(len, life.sent)), "deliveries": 10}
    checks.equal("T6", "the counts", counts, {key: outcome["counts"][key] for key in counts})
    talk.speaker.check_result(SHARED, outcome["result"])


@case(CASES, "H6 H7", min_ticks=5)
async def waiting_for_may_stop(talk: Talk) -> None:
    await talk.open()
    await talk.settle(radius=1)
    while talk.life.tick < 4:
        await talk.gossip(*talk.all_say(radius=1, calm=3), running=("H7", "before may_stop"))
        talk.expect("H7", "before may_stop, with calm neighbours", calm=0)
    done = [FINISHED, 0, HIGH, talk.speaker.digest(SHARED)]
    await talk.expect_stop("H6", "at the first wake with may_stop", done, *talk.all_say(radius=1, calm=3))


@case(CASES, "H6", ports=1, outages={0: (0, 100)})
async def alone(talk: Talk) -> None:
    kinds = [message[0] for _, message in await talk.wake()]
    talk.checks.equal("H6", "the kinds sent at the first wake, with no port up", [FINISHED], kinds)
    result = (await talk.life.end())["result"]
    talk.checks.that("H6", "the result of a node alone", result is not None, "its own answer", result)


def _expect_fresh_start(talk: Talk, requirement: str, subject: str, epoch: int) -> None:
    talk.expect(requirement, subject, epoch=epoch)
    own = talk.speaker.digest(OWN)
    talk.expect(requirement, subject, serial=0, tag=talk.own_tag, hops=0, radius=0, generation=0, digest=own, calm=0)


@case(CASES, "H8 H10 S3 result")
async def epochs(talk: Talk) -> None:
    await talk.open()
    await talk.settle(serial=50, generation=3)
    await talk.gossip(talk.say(0, OWN, epoch=2, tag=LOW, generation=0))
    _expect_fresh_start(talk, "H8", "after a Gossip of epoch 2", 2)
    await talk.gossip(talk.say(0, OWN, tag=LOW), talk.say(0, OTHER, epoch=0))
    talk.expect("H8", "after news from epoch 0", epoch=2, tag=talk.own_tag, digest=talk.speaker.digest(OWN))
    await talk.settle()
    talk.expect("H8", "after serial 0 of the new epoch, on a port that had reached 50", tag=HIGH)
    await talk.gossip(*talk.all_say())
    talk.expect("H8", "once both ports agree in the new epoch", calm=1)

    await talk.gossip(talk.say(0, OWN, epoch=70_000, tag=LOW, generation=0))
    _expect_fresh_start(talk, "H8", "after a Gossip of epoch 70000", 70_000)
    done = [FINISHED, 2, HIGH, talk.speaker.digest(SHARED)]
    await talk.expect_stop("H10", "after Done from an earlier epoch", done, (1, msgpack.packb(done)))
    outcome = await talk.life.end()
    answered = outcome["result"] is not None
    talk.checks.that("H10", "the result of a node that was calm in that epoch", answered, "that epoch's answer", None)
    talk.speaker.check_result(SHARED, outcome["result"])
    talk.checks.equal("S3", "answer_epoch", 2, outcome["answer_epoch"])
    talk.checks.equal("S3", "the epochs reported", [0, 2, 70_000], sorted(outcome["views"]))


@case(CASES, "H9", outages={1: (1, 5)})
async def ports_down_and_up(talk: Talk) -> None:
    await talk.open()
    for _ in range(3):
        await talk.gossip(talk.say(0, epoch=3))
    await talk.gossip()
    _expect_fresh_start(talk, "H9", "after port 1 went down in epoch 3", 4)
    talk.degree = 1
    await talk.settle()
    for _ in range(2):
        await talk.gossip(talk.say(0, calm=2))
        talk.expect("H9", "with port 1 down, and port 0 at calm 2", calm=3)
    await talk.gossip()
    _expect_fresh_start(talk, "H9", "after port 1 came up in epoch 4", 6)
    talk.degree = 2
    for _ in range(2):
        await talk.gossip(talk.say(0, calm=2))
    talk.expect("H9", "with port 1 up again, but not heard", calm=0)


async def _stop_with_no_answer(talk: Talk, requirement: str, subject: str, news: list[object]) -> None:
    await talk.open()
    await talk.settle()
    await talk.gossip(*talk.all_say())
    await talk.expect_stop(requirement, subject, news, (0, msgpack.packb(news)), talk.say(1))
    talk.checks.equal(requirement, f"the result {subject}", None, (await talk.life.end())["result"])


@case(CASES, "H10")
async def done_by_others(talk: Talk) -> None:
    done = [FINISHED, 0, MIDDLE, talk.speaker.digest(SHARED)]
    await _stop_with_no_answer(talk, "H10", "after Done for a tag that it never held", done)


@case(CASES, "H10", min_ticks=6)
async def done_before_may_stop(talk: Talk) -> None:
    await talk.open()
    done = [FINISHED, 0, HIGH, 7]
    longer_form = b"\xdc\x00\x04" + msgpack.packb(done)[1:]
    sent = await talk.wake((0, longer_form), (1, msgpack.packb([GAVE_UP])))
    talk.checks.equal("H10", "after Done and then GaveUp, sends as [port, message]", [(None, done)], sent)
    while talk.life.tick < 6:
        talk.checks.equal("H10", "a node that has concluded", [], await talk.wake((0, msgpack.packb([GAVE_UP]))))
    talk.checks.equal("H10", "its goodbye, once it may stop", [(None, done)], await talk.wake(talk.say(1)))


@case(CASES, "H10")
async def the_eighth_last_answer(talk: Talk) -> None:
    await talk.open()
    for epoch in range(0, 16, 2):
        for _ in range(3):
            await talk.gossip(*talk.all_say(epoch=epoch))
    done = [FINISHED, 0, HIGH, talk.speaker.digest(SHARED)]
    await talk.expect_stop("H10", "after Done from epoch 0, in epoch 14", done, (0, msgpack.packb(done)))
    answered = (await talk.life.end())["result"] is not None
    talk.checks.that("H10", "the result, after being calm in 8 epochs", answered, "the answer of the first", None)


@case(CASES, "H11")
async def hearing_gave_up(talk: Talk) -> None:
    await _stop_with_no_answer(talk, "H11", "after GaveUp", [GAVE_UP])


@case(CASES, "H11", outages={1: (1, 2)})
async def a_finished_port(talk: Talk) -> None:
    await talk.open()
    await talk.gossip()
    talk.life.neighbour_flags[1] = DONE | LEFT
    while talk.life.tick < 4:
        await talk.gossip()
    await talk.expect_stop("H11", "after port_finished", [GAVE_UP])
    talk.checks.equal("H11", "the result after port_finished", None, (await talk.life.end())["result"])
