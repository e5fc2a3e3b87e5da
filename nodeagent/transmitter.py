"""A station's way out: it puts payloads in envelopes, and counts what it sends."""

from collections import Counter
from collections.abc import Iterable
from zlib import crc32

from nodeagent.inbox import SLOT_BYTES, SLOTS_PER_PORT
from nodeagent.ledger import Ledger, Passage
from nodeagent.links import Peer
from nodeagent.plan import Plan, Setup
from nodeagent.quiescence import Quiescence
from nodeagent.wire import ANSWER, EVERYONE, MAX_PAYLOAD_BYTES, VERSION, Envelope, socket_bytes

SLOTS_PER_WAKE = SLOTS_PER_PORT // 8


class Transmitter:
    def __init__(
        self, setup: Setup, plan: Plan, ledger: Ledger, alive: dict[int, Peer], answers: bool, rest: Quiescence | None
    ) -> None:
        """`alive` holds the peer that is running behind each port, and the station keeps it up to date."""
        self.envelopes: list[Envelope] = []
        self._trace, self._plan, self._ledger, self._alive = setup.trace, plan, ledger, alive
        self._answers, self._quiescence = answers, rest
        self._number, self._ports = plan.life.station, len(plan.ports)
        self._serial = 0

    def send(self, port: int | None, payload: bytes | None, now: int, promise: int, flags: int) -> None:
        """To one port or to all. With no payload, the envelope carries only its promise and flags."""
        ledger, ports, alive = self._ledger, self._ports, self._alive
        if port is not None and not 0 <= port < ports:
            raise ValueError(f"send() got port {port!r}, but this node's ports are {list(range(ports))}")
        serial, check = self._serial, 0
        if payload is not None:
            if len(payload) > MAX_PAYLOAD_BYTES:
                raise ValueError(f"a payload of {len(payload):,} bytes passes the limit of {MAX_PAYLOAD_BYTES:,}")
            ledger.sent += port, payload
            ledger.counts.link_messages += ports if port is None else 1
            if self._answers or len(alive) < ports:
                self._follow(range(ports) if port is None else (port,), payload, now, flags)
            if self._quiescence:
                self._quiescence.stir(now)
            self._serial, check = serial + 1, crc32(payload)
        if port is None or port in alive:
            to, copies = (EVERYONE, len(alive)) if port is None else (alive[port].station, 1)
            rest = self._quiescence.rest if self._quiescence else None
            envelope = Envelope(to, VERSION, self._number, now, promise, flags, serial, check, payload, rest)
            ledger.counts.wire_bytes += socket_bytes(envelope) * copies
            self.envelopes.append(envelope)

    def send_all(self, sends: list[tuple[int | None, bytes]], now: int, flags: int) -> None:
        """Payloads of one wake, which leave the promise where it is. They may not flood a neighbour's inbox."""
        slots: Counter[int | None] = Counter()
        for port, payload in sends:
            self.send(port, payload, now, now, flags)
            slots[port] += 1 + len(payload) // SLOT_BYTES
            if slots[port] > SLOTS_PER_WAKE:
                raise ValueError(f"one wake may send a port {SLOTS_PER_WAKE:,} payloads at most, or fewer large ones")

    def _follow(self, ports: Iterable[int], payload: bytes, now: int, flags: int) -> None:
        """Account for the ports with nobody behind them, and expect answers from the others."""
        for port in ports:
            if (peer := self._alive.get(port)) is None:
                self._ledger.drop("crashed")
                if self._trace:
                    ends = self._plan.node, self._plan.ports[port].node
                    self._ledger.trace.append(Passage(now, now, *ends, payload, "crashed"))
            elif self._answers and not flags & ANSWER:
                peer.expect_answer(self._serial, now)
