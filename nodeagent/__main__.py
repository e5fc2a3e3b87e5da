"""`python -m nodeagent`: one agent, with its control channel on standard input and output."""

import contextlib
import os

from nodeagent import control, framing
from nodeagent.agent import Agent
from nodeagent.gauges import Gauge
from nodeagent.loading import Loaded
from nodeagent.sockets import Listener


def main() -> None:
    # What a protocol prints must not land in the control channel.
    reports = os.dup(1)
    os.dup2(2, 1)
    orders = framing.Reader(0, control.to_agent)
    with contextlib.suppress(EOFError):
        start = orders.next()
        if not isinstance(start, control.Start):
            raise SystemExit("the first control message must be 'start'")
        listener = Listener(start.endpoints[start.plan.node])
        Agent(start, Loaded(start.setup), [listener], orders, reports, Gauge()).run()
        os._exit(0)
    # Without this, ZeroMQ would wait at exit for neighbours that nobody will start again.
    os._exit(1)


if __name__ == "__main__":
    main()
