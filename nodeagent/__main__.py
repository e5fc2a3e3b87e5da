"""`python -m nodeagent`: one agent, with its control channel on standard input and output.

It lives one life for each start message, until its input ends.
"""

import os
import traceback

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
    status = 0
    try:
        while True:
            order = orders.next()
            if isinstance(order, control.Start):
                status = 1
                listener = Listener(order.endpoints[order.plan.node])
                Agent(order, Loaded(order.setup), [listener], orders, reports, Gauge()).run()
                status = 0
    except EOFError:
        pass
    except Exception:
        traceback.print_exc()
        status = 1
    # Without this, ZeroMQ would wait at exit for neighbours that nobody will start again.
    os._exit(status)


if __name__ == "__main__":
    main()
