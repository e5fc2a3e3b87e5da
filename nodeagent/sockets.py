"""A node's two ZeroMQ sockets: one XPUB out, so that a broadcast is one send, and one SUB in."""

import socket
from collections.abc import Iterable
from contextlib import closing
from typing import Any, NamedTuple

import zmq
from zmq import backend

from nodeagent import curve, wire
from nodeagent.control import Keys
from nodeagent.inbox import SLOTS_PER_PORT

# How long a blocked agent goes without looking at its control channel.
PATIENCE_MS = 500
# A connection waits in its listener's backlog until that node is forked, which in a large run takes minutes.
HANDSHAKE_MS = 3_600_000
# ZeroMQ cuts a link for good on a frame past this size. Lesser oversized frames are dropped and counted.
MAX_FRAME_BYTES = 16 * wire.MAX_PAYLOAD_BYTES


class LinkReset(Exception):
    """The network broke a link that the run had not planned to break."""


class Listener(NamedTuple):
    """Where a node publishes. With `fd`, the fork server listens there already, and goes on doing so over a restart."""

    endpoint: str
    fd: int = -1


def listen(family: socket.AddressFamily, address: Any) -> Listener:
    with socket.socket(family) as listener:
        listener.bind(address)
        listener.listen(socket.SOMAXCONN)
        listener.setblocking(False)
        if family == socket.AF_UNIX:
            return Listener(f"ipc://{address}", listener.detach())
        host, port = listener.getsockname()[:2]
        return Listener(f"tcp://[{host}]:{port}" if ":" in host else f"tcp://{host}:{port}", listener.detach())


class _Socket(backend.Socket):
    """pyzmq's compiled layer alone. The Python layer over it costs each forked agent 0.3 MB of copied pages."""

    def poll(self, timeout_ms: int) -> bool:
        return bool(backend.zmq_poll([(self, zmq.POLLIN)], timeout_ms))


def leaves_host(endpoint: str) -> bool:
    return endpoint.startswith("tcp://")


class Sockets:
    """With `keys`, the TCP endpoints use CURVE."""

    def __init__(
        self, station: int, listeners: Iterable[Listener], neighbours: Iterable[str], keys: Keys | None = None
    ) -> None:
        self._context = backend.Context()
        self._context.set(zmq.MAX_SOCKETS, 8)
        self.out, self.inbox = _Socket(self._context, zmq.XPUB), _Socket(self._context, zmq.SUB)
        self._subscribed: set[bytes] = set()
        for each in self.out, self.inbox:
            # Sending has no high-water mark, so nothing is dropped. A working neighbour never reaches the one for
            # receiving, since the virtual clock keeps it within one wake, and a flooding one is made to wait.
            each.set(zmq.SNDHWM, 0)
            each.set(zmq.RCVHWM, SLOTS_PER_PORT)
            each.set(zmq.RCVTIMEO, PATIENCE_MS)
            each.set(zmq.MAXMSGSIZE, MAX_FRAME_BYTES)
            # This holds for links that the far end closes. `close` sets its own.
            each.set(zmq.LINGER, 0)
            each.set(zmq.HANDSHAKE_IVL, HANDSHAKE_MS)
        self.inbox.set(zmq.RECONNECT_IVL, 10)
        self.inbox.set(zmq.RECONNECT_IVL_MAX, PATIENCE_MS)
        # In this order, so that a neighbour that has seen our own topic is sending us its broadcasts too.
        self.inbox.set(zmq.SUBSCRIBE, wire.topic(wire.EVERYONE))
        self.inbox.set(zmq.SUBSCRIBE, wire.topic(station))
        # ZeroMQ copies a socket's options at each bind and connect, so the plain endpoints go first.
        for listener in sorted(listeners, key=lambda listener: leaves_host(listener.endpoint)):
            if keys and leaves_host(listener.endpoint):
                curve.demand(self.out, keys)
            self.out.set(zmq.USE_FD, listener.fd)
            self.out.bind(listener.endpoint)
        for endpoint in sorted(neighbours, key=leaves_host):
            if keys and leaves_host(endpoint):
                curve.present(self.inbox, keys)
                self.inbox.set(zmq.IPV6, "[" in endpoint)
            self.inbox.connect(endpoint)

    def has_subscribed(self, station: int) -> bool:
        """Whether all that is sent from now on will reach this station. It waits a little if not."""
        subscription = b"\x01" + wire.topic(station)
        try:
            while subscription not in self._subscribed:
                self._note(self.out.recv())
        except zmq.Again:
            # After a reconnection the inbox subscribes again only once it is used, and that neighbour may wait for it.
            self.inbox.poll(0)
            return False
        return True

    def check_links(self) -> None:
        """Raise if a connection was reset. ZeroMQ makes it again in silence, without what was sent meanwhile."""
        while self.out.poll(0):
            self._note(self.out.recv())

    def _note(self, subscription: bytes) -> None:
        if subscription in self._subscribed and subscription[0] and subscription[1:] != wire.topic(wire.EVERYONE):
            raise LinkReset("a connection to a neighbour was reset, so messages may be missing: check the network")
        self._subscribed.add(subscription)

    def close(self) -> None:
        """Return once all that was sent has left this process."""
        # libzmq 4.3 waits for ever on a link that its far end closes just as we do, if a frame is still queued on it.
        # The inbox is gone only once ZeroMQ's thread has caught up, and by then that thread has emptied the queues.
        self.inbox.monitor("inproc://gone", zmq.EVENT_MONITOR_STOPPED)
        with closing(_Socket(self._context, zmq.PAIR)) as gone:
            gone.connect("inproc://gone")
            self.inbox.close()
            gone.recv()
        self.out.close(linger=-1)
        self._context.term()
