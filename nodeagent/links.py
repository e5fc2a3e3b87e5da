"""A station's view of its neighbours: who is behind each port when, and what the link layer will notice."""

from heapq import heappop, heappush

from nodeagent.channel import Channel
from nodeagent.plan import NOTICE, Life, LinkFaults, Outage, Plan, Setup
from nodeagent.randomness import derive
from nodeagent.wire import ANSWER, DONE, FAILED, LEFT, NEVER, TICK, Envelope

# The streams that a run's seed splits into.
PROTOCOL_STREAM, SCHEDULE_STREAM, LINK_STREAM, SCENARIO_STREAM = range(4)

# Planned events, in the order that they take at one instant.
END, PEER_END, PEER_START, RESUME, PAUSE, DOWN, UP = range(7)

Event = tuple[int, int, int, int]
"""When it happens, its rank at that instant, its kind, and the station or port that it concerns."""


class Peer:
    """One life of a neighbour. Flags are kept as times, since an agent may hear of them ahead of its own time."""

    __slots__ = (
        *("channel", "done_at", "end", "failed_at", "left_at", "next_wake", "node"),
        *("outbound", "owed", "port", "promise", "start", "station"),
    )

    def __init__(self, life: Life, node: int, port: int, start: int) -> None:
        self.station = life.station
        self.node = node
        self.port = port
        self.start = start  # Of the time that it shares with this station,
        self.end = life.end  # and of its own life.
        self.promise = self.next_wake = start
        self.done_at = self.left_at = self.failed_at = NEVER
        self.channel: Channel | None = None
        self.outbound: Channel | None = None
        self.owed: list[int] = []

    def note(self, envelope: Envelope) -> None:
        """Take in an envelope's flags and promise."""
        flags, time = envelope.flags, envelope.time
        if flags & DONE and time < self.done_at:
            self.done_at = time
        if flags & LEFT:
            self.left_at = time
        if flags & FAILED:
            # Its neighbours may already have moved on to the wake that it promised.
            self.failed_at = max(time, self.next_wake)
        if flags & ANSWER and self.owed:
            heappop(self.owed)
        self.next_wake = self.promise = envelope.promise
        if self.owed and self.promise < NEVER:
            self.promise = min(self.promise, self.owed[0])

    def expect_answer(self, serial: int, sent: int) -> None:
        """Wait, at the time that this payload reaches the peer, for the answer to it."""
        if self.promise < NEVER:
            for arrival in self.outbound.arrivals(serial, sent) if self.outbound else (sent + 1,):
                heappush(self.owed, arrival)
            self.promise = min(self.promise, self.owed[0])


def end_of(setup: Setup, life: Life) -> int:
    return min(life.end, setup.max_ticks * TICK)


def peers_of(setup: Setup, plan: Plan, answers: bool) -> dict[int, Peer]:
    """Every life of a neighbour that overlaps this one, by station number."""

    def channel(faults: LinkFaults | None, outages: tuple[Outage, ...], sender: int, receiver: int) -> Channel | None:
        if not (faults or outages):
            return None
        seed = derive(setup.seed, LINK_STREAM, sender, receiver)
        return Channel(seed, faults or LinkFaults(), outages, setup.mtu_bytes)

    peers, me, end = {}, plan.life, end_of(setup, plan.life)
    for number, port in enumerate(plan.ports):
        for life in port.lives:
            if life.start < end and me.start < life.end:
                peer = peers[life.station] = Peer(life, port.node, number, max(life.start, me.start))
                peer.channel = channel(port.inbound, port.outages, life.station, me.station)
                if answers:
                    peer.outbound = channel(port.outbound, (), me.station, life.station)
    return peers


def longest_flight(plan: Plan) -> int:
    """The most time that a payload from this node can take to arrive."""
    return 1 + max((port.outbound.delay[1] for port in plan.ports if port.outbound), default=0)


def ports_up_at_start(plan: Plan) -> tuple[int, ...]:
    """A node that starts late has yet to find its neighbours, and a link that begins broken begins down."""
    if plan.life.start:
        return ()
    return tuple(k for k, port in enumerate(plan.ports) if not (port.outages and port.outages[0].start == 0))


def agenda_of(setup: Setup, plan: Plan, peers: dict[int, Peer]) -> list[Event]:
    """The planned events of this life, last first."""
    start, end = plan.life.start, end_of(setup, plan.life)
    events = []
    for peer in peers.values():
        if peer.start > start:
            events.append((peer.start, PEER_START, PEER_START, peer.station))
        events.append((peer.end, PEER_END, PEER_END, peer.station))
    for since, until in plan.pauses:
        if until > start:
            events += [(max(since, start), PAUSE, PAUSE, 0), (until, RESUME, RESUME, 0)]
    for number, port in enumerate(plan.ports):
        for outage in port.outages:
            for time, kind in (outage.start + NOTICE, DOWN), (outage.end + NOTICE, UP):
                # A paused node gets its notices when it resumes, in their order.
                held = next((until for since, until in plan.pauses if since <= time < until), time)
                events.append((held, DOWN + time, kind, number))
    return [(end, END, END, 0), *sorted((event for event in events if start <= event[0] < end), reverse=True)]
