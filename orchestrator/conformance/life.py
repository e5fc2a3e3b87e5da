"""One life of the node under test. The suite is its orchestrator and every neighbour, and holds the virtual clock.

The schedule is `sync`, so the node wakes at each whole tick, and only once every neighbour has promised that tick.
"""

import asyncio
import contextlib
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from zlib import crc32

import msgpack
import zmq
import zmq.asyncio

from orchestrator.conformance.requirements import Breach, Checks, Stalled, shown
from orchestrator.conformance.rig import Rig

TICK, NEVER = 1_000_000, 1 << 62
DONE, LEFT, FAILED = 1, 2, 4
EVERYONE, STATION, FIRST_NEIGHBOUR = 0, 1, 2
MAX_PAYLOAD_BYTES = 1 << 20
MAX_SENDS = 64  # No case gives a node a reason for more than a few at one wake.
# Long enough for an agent that does not wait to show it.
HOLD_BACK_S = 0.1

Sent = tuple[int | None, bytes]
"""A port, or None for a broadcast, and a payload."""


class Envelope(NamedTuple):
    to: int
    version: int
    sender: int
    time: int
    promise: int
    flags: int
    serial: int
    check: int
    payload: bytes | None
    rest: None


@dataclass(frozen=True)
class Staging:
    """What a case needs of the node's plan. Times are in ticks."""

    node: str = "default"  # Which of the vectors' nodes it is.
    ports: int = 2
    start: int = 0
    min_ticks: int = 0
    max_ticks: int = 30
    outages: dict[int, tuple[int, int]] = field(default_factory=dict)
    holds_back: bool = False  # Whether to be slow in subscribing and in saying go.


class Life:
    def __init__(self, rig: Rig, staging: Staging, checks: Checks, program: Sequence[str] | None) -> None:
        self.staging = staging
        self.tick = staging.start - 1  # Of the node's last wake.
        self.flags = 0  # On its last envelope.
        self.neighbour_flags = [0] * staging.ports
        self.sent: list[bytes] = []
        self.at_stake: tuple[str, str] | None = None  # The requirement that dying would break, and the input.
        self.outcome: Any = None
        self._rig, self._checks, self._program = rig, checks, program
        self._serials = [0] * staging.ports
        self._context = zmq.asyncio.Context()
        self._inbox = self._context.socket(zmq.SUB)
        self._outs = [self._context.socket(zmq.XPUB) for _ in range(staging.ports)]
        self._running = False

    async def begin(self, protocol: str, node: dict[str, Any]) -> None:
        """Start one of the vectors' nodes, wire it up, and say go."""
        rig, staging = self._rig, self.staging
        # Connections outlive their socket files, so the folder can go at once.
        with tempfile.TemporaryDirectory(dir=rig.folder, ignore_cleanup_errors=True) as folder:
            endpoints = {number: f"ipc://{folder}/{number}" for number in range(staging.ports + 1)}
            for port, out in enumerate(self._outs):
                out.bind(endpoints[port + 1])
            setup = {"protocol": protocol, "params": node["params"], "seed": node.get("run_seed", 1)}
            setup |= {"schedule": "sync", "trace": True, "min_ticks": staging.min_ticks, "max_ticks": staging.max_ticks}
            rig.last_words()
            rig.order(type="start", setup=setup, plan=self._plan(node.get("data")), endpoints=endpoints)
            for out in self._outs:
                await rig.within(self._subscription(out), "T1", "a subscription to each neighbour", starting=True)
            if staging.holds_back:
                with contextlib.suppress(TimeoutError):
                    report = await asyncio.wait_for(rig.reports.get(), HOLD_BACK_S)
                    raise Breach("T1", "before the neighbours subscribe", "no report", shown(report))
            self._inbox.setsockopt(zmq.RECONNECT_IVL, 5)
            for station in EVERYONE, *range(FIRST_NEIGHBOUR, FIRST_NEIGHBOUR + staging.ports):
                self._inbox.subscribe(_topic(station))
            self._inbox.connect(endpoints[0])
            report = await rig.within(rig.reports.get(), "T1", "the wired report")
            self._checks.equal("T1", "the first report", {"type": "wired"}, report)
            if staging.holds_back:
                early = await self._inbox.poll(1000 * HOLD_BACK_S)
                self._checks.that("T1", "before go", not early, "no envelope", "an envelope")
            rig.order(type="go", at_s=0.0)
            self._running = True
            await self._envelope()

    def _plan(self, data: Any) -> dict[str, Any]:
        staging, ports = self.staging, []
        for port in range(staging.ports):
            spans = [staging.outages[port]] if port in staging.outages else []
            outages = [{"start": since * TICK, "end": until * TICK, "reason": "partition"} for since, until in spans]
            ports.append({"node": port + 1, "lives": [{"station": FIRST_NEIGHBOUR + port}], "outages": outages})
        life = {"station": STATION, "start": staging.start * TICK}
        return {"node": 0, "life": life, "ports": ports, "data": data, "program": self._program}

    @staticmethod
    async def _subscription(out: zmq.asyncio.Socket) -> None:
        while await out.recv() != b"\x01" + _topic(STATION):
            pass

    def envelope(self, port: int, payload: bytes | None) -> Envelope:
        """What the neighbour on this port would send now. It promises nothing yet."""
        now, serial = max(self.tick, self.staging.start) * TICK, self._serials[port]
        self._serials[port] += payload is not None
        flags, check = self.neighbour_flags[port], crc32(payload or b"")
        return Envelope(EVERYONE, 1, FIRST_NEIGHBOUR + port, now, now, flags, serial, check, payload, None)

    async def send_frame(self, port: int, frame: bytes) -> None:
        await self._outs[port].send(frame)

    async def wake(self, *heard: tuple[int, bytes]) -> list[Sent]:
        """Hand the node these payloads, let it wake once, and return what it sends."""
        for port, payload in heard:
            await self.send_frame(port, msgpack.packb(self.envelope(port, payload)))
        if self.tick >= self.staging.start:
            await self._promise((self.tick + 1) * TICK)
        self.tick += 1
        now, sends = self.tick * TICK, list[Sent]()
        while True:
            envelope = await self._envelope()
            self._checks.equal("T2", "an envelope's time", now, envelope.time)
            if envelope.payload is not None:
                sends.append((envelope.to - FIRST_NEIGHBOUR if envelope.to else None, envelope.payload))
                if len(sends) > MAX_SENDS:
                    raise Breach("H1", "it floods", "one Gossip", f"over {MAX_SENDS} payloads at one wake")
            if envelope.promise != now:
                promise = NEVER if envelope.flags & LEFT else now + TICK
                self._checks.equal("T2", "the promise that ends a wake", promise, envelope.promise)
                return sends

    async def _promise(self, time: int) -> None:
        for port, flags in enumerate(self.neighbour_flags):
            envelope = self.envelope(port, None)._replace(promise=NEVER if flags & LEFT else time)
            await self.send_frame(port, msgpack.packb(envelope))

    async def _envelope(self) -> Envelope:
        waiting_on = self.at_stake[0] if self.at_stake else "S1" if self._program else "T2"
        what = "a reply to each event, behind its big-endian length, flushed" if self._program else "an envelope"
        frame = await self._rig.within(self._inbox.recv(), waiting_on, what)
        try:
            envelope = Envelope(*msgpack.unpackb(frame))
            check = crc32(envelope.payload or b"")
        except (ValueError, TypeError):
            raise Breach("T2", "a frame", "an envelope of 10 fields", shown(frame)) from None
        expected = envelope._replace(version=1, sender=STATION, serial=len(self.sent), check=check)
        self._checks.equal("T2", "an envelope", expected._asdict(), envelope._asdict())
        self.flags = envelope.flags
        if self.flags & FAILED:
            await self.end()
        if envelope.payload is not None:
            self.sent.append(envelope.payload)
        return envelope

    async def end(self) -> Any:
        """Let the node run out its time unheard, and return its outcome."""
        if self._running:
            self._running = False
            self._inbox.close(0)
            await self._promise(NEVER)
            waiting_on = "S1" if self._program else "T6"
            report = await self._rig.within(self._rig.reports.get(), waiting_on, "the node's outcome")
            self.outcome = report["outcome"]
            if self.outcome["ending"] == "failed":
                raise self._failure(self.outcome["error"])
            if self._program:
                self._checks.met |= {"S1", "S2"}
        return self.outcome

    def _failure(self, error: str) -> Breach:
        # The agent names the requirement that its program broke.
        named = re.search(r"\b(S\d): (the program .*)", error, re.DOTALL)
        requirement, came = named.groups() if named else ("S2" if self._program else "T6", error)
        subject = f"at tick {max(self.tick, 0)}"
        if self.at_stake and requirement != "S2":
            requirement, subject = self.at_stake
        # Here it was the agent that waited in vain, and it would in each further case.
        kind = Stalled if re.search("gave no reply|closed its standard", came) else Breach
        return kind(requirement, subject, "the node carries on", came + self._rig.last_words())

    def close(self) -> None:
        self._context.destroy(linger=0)


def _topic(station: int) -> bytes:
    return bytes([0x9A, station])
