"""The agent under test as a child process, and its control channel."""

import asyncio
import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Awaitable, Sequence
from typing import Any, NamedTuple, TypeVar

import msgpack

from orchestrator.conformance.clock import Clock
from orchestrator.conformance.requirements import Breach, Stalled

BUILT_IN_AGENT = (sys.executable, "-P", "-m", "nodeagent")
TAIL_BYTES = 1500
MAX_REPORT_BYTES = 1 << 28
REAP_S = 2.0

Value = TypeVar("Value")


class Limits(NamedTuple):
    clock: Clock
    patience_s: float  # For any one wait.
    deadline_s: float  # For all of them.


class Rig:
    """One agent process, which lives one life for each case."""

    def __init__(
        self, process: asyncio.subprocess.Process, guard: subprocess.Popen[bytes], folder: str, limits: Limits
    ) -> None:
        self.folder = folder  # For socket files.
        self.reports: asyncio.Queue[Any] = asyncio.Queue()
        self._process, self._guard, self._limits = process, guard, limits
        self._tail = b""
        self._reporting = asyncio.create_task(self._read_reports())
        self._logging = asyncio.create_task(self._read_log())

    @classmethod
    async def start(cls, command: Sequence[str], limits: Limits) -> "Rig":
        pipe, environment = asyncio.subprocess.PIPE, os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        # The guard kills its process group when its input ends, so even an agent that is stuck dies with the suite.
        # It first removes the folder, whose path must be short.
        folder = tempfile.mkdtemp(prefix="gossiplab-", dir="/tmp")
        guard = subprocess.Popen(
            ["/bin/sh", "-c", 'read _; rm -rf "$0"; kill -9 0', folder], stdin=pipe, process_group=0
        )
        process = await asyncio.create_subprocess_exec(
            *command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment, process_group=guard.pid
        )
        return cls(process, guard, folder, limits)

    def order(self, **message: Any) -> None:
        assert self._process.stdin
        body = msgpack.packb(message)
        self._process.stdin.write(len(body).to_bytes(4) + body)

    async def within(self, waited: Awaitable[Value], requirement: str, expected: str, starting: bool = False) -> Value:
        """Wait for something from the agent, but not for ever, and not once the agent is dead.

        On a loaded machine an interpreter can take long to start, so only the deadline bounds that.
        Past the deadline it raises `TimeoutError`.
        """
        clock, patience_s, deadline_s = self._limits
        until_s = deadline_s if starting else min(deadline_s, clock.now_s() + patience_s)
        task = asyncio.ensure_future(waited)
        try:
            while (left_s := until_s - clock.now_s()) > 0 and not self._reporting.done():
                await asyncio.wait((task, self._reporting), timeout=left_s, return_when=asyncio.FIRST_COMPLETED)
                if task.done():
                    return task.result()
        finally:
            task.cancel()
        if self._reporting.done():
            await self.close()
            raise Breach(requirement, "the agent", expected, f"the end of its control channel{self.last_words()}")
        if until_s == deadline_s:
            raise TimeoutError
        raise Stalled(requirement, "it hangs", expected, f"nothing for {patience_s:g} s{self.last_words()}")

    def last_words(self) -> str:
        """The end of what the agent and its program wrote to standard error since the last call."""
        tail, self._tail = self._tail.decode(errors="replace").strip(), b""
        return "".join(f"\n  stderr:   {line}" for line in tail.splitlines()[-12:])

    async def _read_reports(self) -> None:
        stream = self._process.stdout
        assert stream
        with contextlib.suppress(asyncio.IncompleteReadError, ValueError):
            while (length := int.from_bytes(await stream.readexactly(4))) <= MAX_REPORT_BYTES:
                self.reports.put_nowait(msgpack.unpackb(await stream.readexactly(length), strict_map_key=False))

    async def _read_log(self) -> None:
        stream = self._process.stderr
        assert stream
        while chunk := await stream.read(1 << 16):
            self._tail = (self._tail + chunk)[-TAIL_BYTES:]

    async def close(self) -> None:
        """Kill the agent. Its program dies with it, and the end of their shared standard error shows when."""
        if self._guard.returncode is None:
            self._guard.communicate()
        reaping = asyncio.create_task(self._process.wait())
        await asyncio.wait((reaping, self._logging), timeout=REAP_S)
        for task in reaping, self._logging, self._reporting:
            task.cancel()
