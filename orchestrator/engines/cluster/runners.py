"""A host's interpreters for a sweep. A Dask worker's threads would share one core, since the simulator holds the GIL.

They are plain subprocesses, because `multiprocessing` cannot start any under a Dask nanny.
"""

import asyncio
import contextlib
import os
import pickle
import queue
import signal
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import msgspec

from nodeagent import framing
from orchestrator.engines.spawn import start_interpreter

_blob = msgspec.msgpack.Decoder(bytes)


class Runners:
    def __init__(self, count: int, host: str) -> None:
        self.host = host
        self._started = [start_interpreter(__name__) for _ in range(count)]
        self._threads = ThreadPoolExecutor(max(1, count))
        self._idle: queue.SimpleQueue[framing.Reader] = queue.SimpleQueue()
        for channel, _ in self._started:
            self._idle.put(framing.Reader(channel.fileno(), _blob))

    async def compute(self, call: bytes) -> bytes:
        """Give a pickled call to an idle interpreter, and return its pickled (value, exception)."""
        return await asyncio.wrap_future(self._threads.submit(self._hand_over, call))

    def _hand_over(self, call: bytes) -> bytes:
        runner = self._idle.get()
        try:
            framing.write(runner.fd, call)
            answer: bytes = runner.next()
        except (EOFError, ConnectionError):
            raise ChildProcessError(
                f"a worker process died on {self.host}: it may have run out of memory, or been killed"
            ) from None
        finally:
            self._idle.put(runner)
        return answer

    def close(self) -> None:
        for _, process in self._started:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        self._threads.shutdown()
        for channel, process in self._started:
            channel.close()
            process.wait()


def main() -> None:
    calls: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    channel = framing.Reader(os.dup(0), _blob)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def listen() -> None:
        """The worker's end, however it comes, ends this process in mid-call."""
        with contextlib.suppress(EOFError, ConnectionError):
            while True:
                calls.put(channel.next())
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=listen, daemon=True).start()
    while call := calls.get():
        try:
            answer = cloudpickle.dumps((pickle.loads(call)(), None))
        except Exception as error:
            error.add_note(f"On the host:\n{traceback.format_exc()}")
            answer = cloudpickle.dumps((None, error))
        sys.stdout.flush()
        with contextlib.suppress(ConnectionError):  # The worker has gone, and `listen` is about to find that.
            framing.write(channel.fd, answer)
