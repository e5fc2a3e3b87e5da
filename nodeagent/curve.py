"""CURVE for the links between hosts: they are encrypted, and open only to the holders of one run's key."""

import contextlib
import hmac
import threading
from typing import Any

import zmq
from zmq import backend
from zmq.utils import z85

from nodeagent.control import Keys


def present(socket: backend.Socket, keys: Keys) -> None:
    """Use the keys for this socket's later connections."""
    socket.set(zmq.CURVE_SERVERKEY, keys.public)
    socket.set(zmq.CURVE_PUBLICKEY, keys.public)
    socket.set(zmq.CURVE_SECRETKEY, keys.secret)


def demand(socket: backend.Socket, keys: Keys) -> None:
    """Admit only the holders of the keys where this socket binds from now on."""
    # CURVE alone takes any client that knows the public key. ZAP (ZeroMQ RFC 27) is what checks the client's own.
    door: zmq.Socket[bytes] = zmq.Context.shadow(socket.context.underlying).socket(zmq.REP)
    door.bind("inproc://zeromq.zap.01")
    # A thread, because restarted neighbours knock while the agent is blocked on its inbox.
    threading.Thread(target=_answer, args=(door, z85.decode(keys.public)), daemon=True).start()
    socket.set(zmq.ZAP_DOMAIN, b"gossiplab")
    socket.set(zmq.ZAP_ENFORCE_DOMAIN, 1)
    socket.set(zmq.CURVE_SERVER, 1)
    socket.set(zmq.CURVE_SECRETKEY, keys.secret)


def _answer(door: zmq.Socket[Any], public: bytes) -> None:
    with door, contextlib.suppress(zmq.ContextTerminated):
        while True:
            version, request, _, _, _, mechanism, *credentials = door.recv_multipart()
            known = mechanism == b"CURVE" and hmac.compare_digest(credentials[0], public)
            door.send_multipart([version, request, b"200" if known else b"400", b"", b"", b""])
