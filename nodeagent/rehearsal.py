"""A few nodes, run in a fork server and thrown away, so that its agents inherit a warm interpreter.

Python specializes bytecode and fills its caches on first use. Done after the fork, that costs each agent its own copy
of those pages: 0.3 to 0.8 MB.
"""

import time
from collections.abc import Sequence
from operator import attrgetter

from msgspec.structs import replace

from nodeagent.loading import Loaded
from nodeagent.plan import Life, Plan, Port, Setup
from nodeagent.station import Station

NODES = 8
TICKS = 24
LONGEST_S = 0.02


def rehearse(setup: Setup, plans: Sequence[Plan], loaded: Loaded) -> None:
    """A user's protocol may print or keep state in its class, so it is never run but for its own nodes."""
    if setup.code or len(plans) < 2 * NODES:
        return
    setup = replace(setup, min_ticks=0, max_ticks=TICKS)
    ports = [Port(node, (Life(node + 1),)) for node in range(NODES)]
    stations = [
        Station(setup, Plan(port.node, port.lives[0], tuple(it for it in ports if it is not port), plan.data), loaded)
        for port, plan in zip(ports, plans, strict=False)
    ]
    until_s = time.process_time() + LONGEST_S
    while (running := [it for it in stations if not it.outcome]) and time.process_time() < until_s:
        sender = min(running, key=attrgetter("next_time"))
        for envelope in sender.step():
            for number in (envelope.to,) if envelope.to else sender.peers:
                stations[number - 1].accept(envelope)
