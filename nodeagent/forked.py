"""The child's side of a fork: from a copy of the fork server to a running agent, and to its exit."""

import os
import shutil
import signal
import sys
import traceback
from dataclasses import dataclass
from itertools import pairwise
from typing import NoReturn

from nodeagent import control, framing
from nodeagent.agent import Agent
from nodeagent.gauges import Gauge
from nodeagent.loading import Loaded
from nodeagent.plan import Plan, Setup
from nodeagent.sockets import LinkReset, Listener

# Closing ZeroMQ costs as much as ten wakes, and would slow the agents that are still running.
DISMISSAL_MS = 500
DISMISSAL_MS_A_NODE = 10
# As one among thousands of equals, the fork server would wait seconds for a processor, to fork or to act on Ctrl-C.
NODES_PER_NICENESS = 100


@dataclass
class Inheritance:
    """What all the agents of one run on one host start from."""

    setup: Setup
    loaded: Loaded
    folder: str
    nodes: int
    endpoints: dict[int, str]
    listeners: dict[int, list[Listener]]
    keys: control.Keys | None


def become_agent(shared: Inheritance, plan: Plan, gauge: Gauge, fd: int) -> NoReturn:
    """`fd` is the channel to the fork server. Nothing may return from here into the server's own code."""
    status = 1
    try:
        listeners = shared.listeners[plan.node]
        _close_all_but(fd, *(listener.fd for listener in listeners))
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.nice(shared.nodes // NODES_PER_NICENESS)
        # Unlike Python's own, numpy's global generator would give every forked agent the same draws.
        if generator := sys.modules.get("numpy.random"):
            generator.seed()
        start = control.Start(shared.setup, plan, shared.endpoints)
        agent = Agent(start, shared.loaded, listeners, framing.Reader(fd, control.to_agent), fd, gauge, shared.keys)
        signal.signal(signal.SIGINT, agent.interrupt)
        agent.run(DISMISSAL_MS + DISMISSAL_MS_A_NODE * shared.nodes)
        status = 0
    except (EOFError, BrokenPipeError):
        # The fork server was killed, and perhaps its launcher too.
        shutil.rmtree(shared.folder, ignore_errors=True)
    except BaseException as error:
        cause = str(error) if isinstance(error, LinkReset) else traceback.format_exc().rstrip()
        framing.write(fd, control.Ended(gauge.outcome(plan.life.station, os.getpid(), "failed", cause), lost=True))
    finally:
        try:
            sys.stdout.flush()
        finally:
            os._exit(status)


def _close_all_but(*kept: int) -> None:
    """Standard output and error stay too. A sibling's channel left open would hide that sibling's death."""
    edges = [2, *sorted(kept), os.sysconf("SC_OPEN_MAX")]
    for below, above in pairwise(edges):
        os.closerange(below + 1, above)
