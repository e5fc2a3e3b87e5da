"""msgpack values on a byte stream, each behind its length as four big-endian bytes."""

import os
import select
from typing import Any

import msgspec

from nodeagent.wire import seal

MAX_MESSAGE_BYTES = (1 << 32) - 1


def frame(message: Any) -> bytes:
    body = seal(message)
    return len(body).to_bytes(4) + body


def write(fd: int, message: Any) -> None:
    """Send one message on a blocking descriptor."""
    rest = memoryview(frame(message))
    while rest:
        rest = rest[os.write(fd, rest) :]


def write_while_reading(reader: "Reader", message: Any) -> None:
    """Send on the reader's own socket. Two ends that both only waited to write would wait for ever."""
    rest, poller = memoryview(frame(message)), select.poll()
    poller.register(reader.fd, select.POLLIN | select.POLLOUT)
    os.set_blocking(reader.fd, False)
    try:
        while rest:
            try:
                rest = rest[os.write(reader.fd, rest) :]
            except BlockingIOError:
                if not poller.poll()[0][1] & select.POLLOUT:
                    reader.fill()
    finally:
        os.set_blocking(reader.fd, True)


class Reader:
    """Messages of one type from a descriptor. It raises `EOFError` at the end, and `ValueError` on bad bytes."""

    def __init__(self, fd: int, decoder: msgspec.msgpack.Decoder[Any], limit_bytes: int = MAX_MESSAGE_BYTES) -> None:
        self.fd = fd
        self._decoder = decoder
        self._limit_bytes = limit_bytes
        self._buffer = bytearray()

    def fill(self) -> None:
        """Read once. That blocks, unless the descriptor is readable."""
        try:
            chunk = os.read(self.fd, 1 << 16)
        except ConnectionResetError:
            chunk = b""
        if not chunk:
            raise EOFError
        self._buffer += chunk

    def take(self) -> Any:
        """The next message if all of it has been read, or else None."""
        if len(self._buffer) < 4:
            return None
        length = int.from_bytes(self._buffer[:4])
        if length > self._limit_bytes:
            raise ValueError(f"a message of {length:,} bytes passes the limit of {self._limit_bytes:,}")
        if len(self._buffer) < 4 + length:
            return None
        body = bytes(self._buffer[4 : 4 + length])
        del self._buffer[: 4 + length]
        return self._decoder.decode(body)

    def next(self) -> Any:
        """Wait for the next message."""
        while (message := self.take()) is None:
            self.fill()
        return message
