import socket
from concurrent.futures import ThreadPoolExecutor

import msgspec

from nodeagent import framing


def test_two_ends_that_both_write_more_than_a_socket_holds_do_not_deadlock():
    message = bytes(4_000_000)
    near, far = socket.socketpair()
    server, launcher = (framing.Reader(end.fileno(), msgspec.msgpack.Decoder()) for end in (near, far))

    def launch():
        framing.write(launcher.fd, message)
        return launcher.next()

    with near, far, ThreadPoolExecutor(1) as pool:
        received = pool.submit(launch)
        framing.write_while_reading(server, message)
        assert server.next() == received.result() == message
