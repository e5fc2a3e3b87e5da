"""What runs inside a host's Dask worker: it starts the fork server, and carries control messages to it and back.

The launcher calls these functions with `Client.run`, which Dask never repeats or moves. Each `collect` renews a
lease. When the lease runs out, the host ends all that it started, whatever has become of the launcher or of Dask.
"""

import asyncio
import contextlib
import operator
import secrets
import time
from collections import deque
from typing import Any, NamedTuple

from msgspec.structs import replace

from nodeagent import control, framing
from nodeagent.wire import seal
from orchestrator.engines.capacity import Machine, this_machine
from orchestrator.engines.cluster.runners import Runners
from orchestrator.engines.cluster.software import installed
from orchestrator.engines.cluster.timing import BEAT_S, LEASE_S, PEER_SILENCE_S, SILENCE_S, Silence, first_of
from orchestrator.engines.spawn import ServerProcess

# A reply must cross even a slow link well within the silence that marks a host as dead.
MAX_REPLY_BYTES = 1 << 22
Z85_KEY_BYTES = 40


class News(NamedTuple):
    reports: list[bytes]  # The fork server's, in order.
    unheard: list[str]  # The workers that this host has links to, and no longer reaches.


class _Session:
    def __init__(self, token: str, forks: bool) -> None:
        self.lease = Silence()
        self.runners = Runners(0, "")
        self.server = ServerProcess() if forks else None
        self.server_died = False
        self.pad = b""
        self.reports: deque[bytes] = deque()
        self.urgent = asyncio.Event()
        self.peers: dict[str, asyncio.Task[None]] = {}
        self.expiry = asyncio.create_task(self._expire(token))
        if self.server:
            self._reader = framing.Reader(self.server.channel.fileno(), control.from_server)
            asyncio.get_running_loop().add_reader(self._reader.fd, self._hear, self.server)

    async def _expire(self, token: str) -> None:
        await self.lease.lasts(LEASE_S)
        await asyncio.shield(close(token))

    def _hear(self, server: ServerProcess) -> None:
        try:
            self._reader.fill()
        except EOFError:
            asyncio.get_running_loop().remove_reader(self._reader.fd)
            self.server_died = True
        while report := self._reader.take():
            if isinstance(report, control.Hello):
                server.folder = report.folder
                continue
            self.reports.append(seal(report))
            if not isinstance(report, control.Status) and getattr(report, "lost", True):
                self.urgent.set()

    def forget_peers(self) -> None:
        while self.peers:
            self.peers.popitem()[1].cancel()

    async def close(self) -> None:
        self.expiry.cancel()
        self.forget_peers()
        self.urgent.set()
        await asyncio.to_thread(self.runners.close)
        if self.server:
            asyncio.get_running_loop().remove_reader(self._reader.fd)
            await asyncio.to_thread(self.server.close)


_sessions: dict[str, _Session] = {}
_closing: dict[str, asyncio.Task[None]] = {}


async def software(token: str, packages: tuple[str, ...]) -> dict[str, str]:
    return installed(packages)


async def begin(token: str, forks: bool) -> None:
    _sessions[token] = _Session(token, forks)


async def hire(token: str, count: int, host: str) -> None:
    """Start interpreters for a sweep, in place of any earlier ones. `host` is what their errors call this host."""
    session = _sessions[token]
    earlier, session.runners = session.runners, Runners(count, host)
    await asyncio.to_thread(earlier.close)


async def room(token: str) -> Machine:
    return this_machine()


async def clock_s(token: str) -> float:
    return time.time()


async def meet(token: str, peers: list[str], dask_worker: Any) -> list[str]:
    """Keep watch on these workers from now on. It returns those that cannot be reached."""
    session = _sessions[token]
    session.forget_peers()

    async def answers(peer: str, within_s: float) -> bool:
        with contextlib.suppress(OSError):
            return bool(await asyncio.wait_for(dask_worker.rpc(peer).echo(data=True), within_s))
        return False

    async def knock(peer: str, silence: Silence) -> None:
        while True:
            await asyncio.sleep(2 * BEAT_S)
            if await answers(peer, PEER_SILENCE_S):
                silence.end()

    async def watch(peer: str) -> None:
        silence = Silence()
        await first_of(knock(peer, silence), silence.lasts(PEER_SILENCE_S))

    reached = await asyncio.gather(*(answers(peer, SILENCE_S / 2) for peer in peers))
    session.peers = {peer: asyncio.create_task(watch(peer)) for peer in peers}
    return [peer for peer, answered in zip(peers, reached, strict=True) if not answered]


async def new_pad(token: str) -> bytes:
    """A one-time pad for the next run's key. At debug level, Dask logs every request whole, but no reply."""
    pad = _sessions[token].pad = secrets.token_bytes(Z85_KEY_BYTES)
    return pad


def masked(orders: list[Any], pad: bytes) -> list[Any]:
    """The orders with the pad put on the secret key, or taken off it again."""

    def mask(order: Any) -> Any:
        if not (isinstance(order, control.Launch) and order.border):
            return order
        keys = replace(order.border.keys, secret=bytes(map(operator.xor, order.border.keys.secret, pad)))
        return replace(order, border=replace(order.border, keys=keys))

    return list(map(mask, orders))


async def order(token: str, orders: list[Any]) -> None:
    session = _sessions[token]
    assert session.server
    frames = map(framing.frame, masked(orders, session.pad))
    await asyncio.to_thread(session.server.channel.sendall, b"".join(frames))


async def collect(token: str, wait_s: float) -> News:
    """Return after `wait_s`, or as soon as there is a report that others wait for."""
    session = _sessions[token]
    session.lease.end()
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(session.urgent.wait(), wait_s)
    if session.server_died and not session.reports:
        await close(token)
        raise ChildProcessError("its fork server died")
    reports, size_bytes = [], 0
    while session.reports and size_bytes < MAX_REPLY_BYTES:
        reports.append(session.reports.popleft())
        size_bytes += len(reports[-1])
    if not session.reports:
        session.urgent.clear()
    return News(reports, [peer for peer, watching in session.peers.items() if watching.done()])


async def compute(token: str, call: bytes) -> tuple[str, bytes]:
    """A sweep's task. Unlike the rest, Dask places it, and places it again if this host dies."""
    runners = _sessions[token].runners
    return runners.host, await runners.compute(call)


async def close(token: str) -> None:
    """Return once nothing of this session is left on the host."""
    if session := _sessions.pop(token, None):
        _closing[token] = asyncio.create_task(session.close())
        _closing[token].add_done_callback(lambda _: _closing.pop(token))
    if token in _closing:
        await asyncio.shield(_closing[token])


async def close_all() -> None:
    await asyncio.gather(*map(close, [*_sessions, *_closing]))
