"""All that a peer's bytes can reach: the envelope decoder into a real station, and each protocol's `decode`,
`receive`, `wake` and `result`.

`test_peer_input.py` runs these targets on seeded inputs. For a coverage-guided search, install atheris and run

    python tests/fuzz/peer_input.py CORPUS_FOLDER -max_total_time=600
"""

import contextlib
import sys
import warnings
from functools import cache
from pathlib import Path
from zlib import crc32

FUZZING = __name__ == "__main__"
if FUZZING:
    import atheris

with atheris.instrument_imports(include=["nodeagent"]) if FUZZING else contextlib.nullcontext():
    import msgspec

    from nodeagent import wire
    from nodeagent.loading import Loaded
    from nodeagent.protocols import average, bas, cardinality, ems, sps  # noqa: F401
    from nodeagent.station import Station
    from orchestrator import Scenario
    from orchestrator.planning import prepare

SCENARIOS = [
    ("ems", {"params": {"trials": 13, "bits": 11}}),
    ("ems", {"params": {"trials": 4}, "loss": 0.2, "duplicate": 0.2, "corrupt": 0.1, "delay": "0..1", "mtu": 20}),
    ("bas", {"params": {"trials": 11, "bits": 24}}),
    ("bas", {"params": {"trials": 11}, "schedule": "sync"}),
    ("sps", {}),
    ("sps", {"params": {"budget": 40}}),
    ("sps", {"params": {"rounds": 3, "step": 0.25}}),
    ("sps", {"params": {"strategy": "consensus", "m": 2}}),
    ("sps", {"params": {"strategy": "consensus", "m": 2, "rounds": 4, "bits": 64}}),
    ("sps", {"params": {"strategy": "mixed", "m": 2, "rounds": 5}}),
    ("average", {"params": {"rounds": 3}}),
    ("ems", {"preset": "paper", "params": {"trials": 4}}),
    ("bas", {"preset": "paper"}),
    ("sps", {"preset": "paper", "params": {"m": 2}}),
]
TICKS = 12


@cache
def staged(which):
    """The setup, plans and protocol of a path of three nodes. The middle one is under test."""
    protocol, options = SCENARIOS[which]
    job = prepare(Scenario(protocol, topology="path", nodes=3, max_ticks=TICKS, engine="simulator", **options))
    return job.setup, job.plans, Loaded(job.setup)


def pieces(data):
    """Byte strings, each behind its length in one byte."""
    while data:
        yield data[1 : 1 + data[0]]
        data = data[1 + data[0] :]


def feed(which, as_frames, inputs):
    """Give the node one input before each of its steps, and return its outcome, which must be no failure.

    A frame goes through the envelope decoder as in an agent. A payload gets a sound envelope, from each port in turn.
    """
    setup, plans, loaded = staged(which)
    station = Station(setup, plans[1], loaded)
    senders = list(station.peers)

    def step():
        for envelope in station.step():
            wire.unseal(wire.seal(envelope))

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        step()
        for serial, data in enumerate(inputs):
            if station.outcome:
                break
            if as_frames:
                with contextlib.suppress(msgspec.DecodeError):
                    station.accept(wire.unseal(data))
            else:
                now, sender = station.now, senders[serial % 2]
                station.accept(wire.Envelope(0, 1, sender, now, wire.NEVER, 0, serial, crc32(data), data, None))
            step()
        while not station.outcome:
            step()
    assert station.outcome.ending != "failed", station.outcome.error
    wire.seal(station.outcome)
    return station.outcome


def honest(which, as_frames):
    """What the middle node's neighbours send in a real run."""
    setup, plans, loaded = staged(which)
    stations, heard = [Station(setup, plan, loaded) for plan in plans], []
    while running := [station for station in stations if not station.outcome]:
        station = min(running, key=lambda it: it.next_time)
        for envelope in station.step():
            if station is not stations[1] and (as_frames or envelope.payload):
                heard.append(wire.seal(envelope) if as_frames else envelope.payload)
            for other in running:
                if station.number in other.peers and envelope.to in (0, other.number):
                    other.accept(envelope)
    return [each for each in heard if len(each) < 256]


def target(data):
    if data:
        feed(data[0] // 2 % len(SCENARIOS), data[0] % 2, pieces(data[1:]))


if FUZZING:
    (corpus := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    for first in range(2 * len(SCENARIOS)):
        sound = honest(first // 2, first % 2)
        for count in 1, 4, len(sound):
            body = b"".join(bytes([len(each)]) + each for each in sound[:count])
            (corpus / f"{first}-{count}").write_bytes(bytes([first]) + body)
    atheris.Setup([*sys.argv, "-timeout=20", "-rss_limit_mb=1024"], target)
    atheris.Fuzz()
