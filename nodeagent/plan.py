"""What a station is told before it starts. Times are virtual. A protocol sees only `params` and `data`."""

from typing import Any, Literal

import msgspec

from nodeagent.wire import NEVER, TICK

# How long the link layer takes to notice that a neighbour went or came.
NOTICE_TICKS = 3
NOTICE = NOTICE_TICKS * TICK

Schedule = Literal["phased", "sync", "poisson"]


class _Part(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Setup(_Part, frozen=True):
    """What all the stations of a run share."""

    protocol: str  # `module:Class`, or only a label where `code` is given.
    params: dict[str, Any]
    seed: int = 1
    schedule: Schedule = "phased"
    min_ticks: int = 0
    max_ticks: int = 10_000
    code: bytes | None = None  # A user's protocol class, pickled.
    tick_s: float | None = None  # The length of a tick on the real clock.
    mtu_bytes: int | None = None
    rest_hops: int = 0  # A bound on the diameter, for protocols that end by quiescence.
    trace: bool = False


class LinkFaults(_Part, frozen=True):
    """What one direction of a link does to payloads. Chances are per frame for loss, and per payload otherwise."""

    loss: float = 0.0
    burst_start: float = 0.0  # Gilbert–Elliott: the chance of entering the bad state,
    burst_end: float = 1.0  # of leaving it,
    burst_loss: float = 1.0  # and of loss while in it.
    duplicate: float = 0.0
    corrupt: float = 0.0
    delay: tuple[int, int] = (0, 0)


class Life(_Part, frozen=True):
    """One process of a node, from its start to its planned crash. Station numbers count from 1."""

    station: int
    start: int = 0
    end: int = NEVER


class Outage(_Part, frozen=True):
    """A stretch in which a link is broken. It carries nothing until the ends notice that it is whole again."""

    start: int
    end: int
    reason: str


class Port(_Part, frozen=True):
    """One link, seen from this end."""

    node: int  # Selects the neighbour's address.
    lives: tuple[Life, ...]
    inbound: LinkFaults | None = None
    outbound: LinkFaults | None = None
    outages: tuple[Outage, ...] = ()  # In order, and apart from each other.


class Plan(_Part, frozen=True):
    """One life of one node."""

    node: int
    life: Life
    ports: tuple[Port, ...]
    data: Any = None
    pauses: tuple[tuple[int, int], ...] = ()  # In order, and apart from each other.
    program: tuple[str, ...] | None = None  # A command that speaks the protocol in place of the Python class.
