"""A foreign program as a child process: one reply for each event, on a deadline, and nothing left behind."""

import contextlib
import os
import select
import shlex
import signal
import subprocess
import time
from typing import Any, NoReturn

import msgspec

from nodeagent import framing
from nodeagent.stdio import Event, Reply

# Long enough for a loaded host to start an interpreter, and shorter than a fork server's patience with the agent.
REPLY_TIMEOUT_S = 20.0
EXIT_TIMEOUT_S = 1.0
# A process closes its pipes before it has a status, and on a loaded host well before.
STATUS_TIMEOUT_S = 8.0
MAX_REPLY_BYTES = 1 << 26

_FRAMING = "put each reply behind its length in 4 big-endian bytes"
_replies = msgspec.msgpack.Decoder(Reply)


class ProgramError(Exception):
    """The program broke the standard-input interface. The text names the requirement in docs/wire.md."""

    explains_itself = True  # The station then shows no traceback: none of its frames would be the user's.


class Program:
    def __init__(self, command: tuple[str, ...]) -> None:
        self._name = shlex.join(command)
        # The guard leads the program's process group, and kills it once this end of its pipe closes. That holds
        # even if this process is killed, and reaches whatever the program has started.
        self._guard = subprocess.Popen(["/bin/sh", "-c", "read _; kill -9 0"], stdin=subprocess.PIPE, process_group=0)
        try:
            self._process = subprocess.Popen(
                command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=self._guard.pid
            )
        except OSError as error:
            self._guard.communicate()
            raise ProgramError(f"S1: the program {self._name} cannot start: {error.strerror}") from None
        assert self._process.stdin
        assert self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        os.set_blocking(self._input.fileno(), False)
        self._reader = framing.Reader(self._output.fileno(), _replies, MAX_REPLY_BYTES)
        self._readable, self._writable = select.poll(), select.poll()
        self._readable.register(self._output, select.POLLIN)
        self._writable.register(self._input, select.POLLOUT)

    def ask(self, event: Event) -> Reply:
        """The reply to an event. After a `ProgramError` the program is gone."""
        at = f"at the {event.__struct_config__.tag} event"
        deadline_s = time.monotonic() + REPLY_TIMEOUT_S
        try:
            unsent = memoryview(framing.frame(event))
            while unsent := unsent[self._input.write(unsent) or 0 :]:
                self._await(self._writable, deadline_s)
            while (reply := self._reader.take()) is None:
                self._await(self._readable, deadline_s)
                self._reader.fill()
            surplus = self._reader.take()
        except TimeoutError:
            self.refuse("S1", f"gave no reply for {REPLY_TIMEOUT_S:g} s {at}: {_FRAMING}, and flush it")
        except (EOFError, BrokenPipeError):
            self.refuse("S1", f"{self._fate()} {at}")
        except (ValueError, RecursionError) as error:
            # Only a map can have a fault in a field.
            fits_frame = isinstance(error, msgspec.ValidationError) and "Expected `object`, got" not in str(error)
            fix = "see the table of replies in docs/wire.md" if fits_frame else f"{_FRAMING}, and log to standard error"
            self.refuse("S2", f"wrote something that is no reply {at} ({error}): {fix}")
        if surplus is not None:
            self.refuse("S2", f"wrote more than one reply {at}")
        assert isinstance(reply, Reply)
        return reply

    @staticmethod
    def _await(poller: Any, deadline_s: float) -> None:
        left_s = deadline_s - time.monotonic()
        if left_s <= 0 or not poller.poll(1000 * left_s):
            raise TimeoutError

    def _fate(self) -> str:
        try:
            status = self._process.wait(STATUS_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            return "closed its standard input or output"
        if status < 0:
            return f"was killed by signal {-status} ({signal.strsignal(-status)})"
        return f"exited with status {status}"

    def refuse(self, requirement: str, deed: str) -> NoReturn:
        """End the program for something that it did."""
        self._process.kill()
        self.close()
        raise ProgramError(f"{requirement}: the program {self._name} {deed}") from None

    def close(self) -> None:
        """End the program's input, give it a moment to exit, and kill what is left. A second call does nothing."""
        if self._input.closed:
            return
        self._input.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(EXIT_TIMEOUT_S)
        self._guard.communicate()
        self._process.kill()
        self._process.wait()
        self._output.close()
