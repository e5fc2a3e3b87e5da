"""What ssh starts on a host: a Dask worker that lives for as long as its launcher keeps writing to standard input.

It prints a `Greeting`, and reads an `Invitation`. So the key is never in a command line, a variable or a file.
"""

import asyncio
import os
import signal
import sys

import msgspec
from dask.system import CPU_COUNT
from distributed.comm.addressing import unparse_host_port

from orchestrator.engines.cluster import relay
from orchestrator.engines.cluster.daemons import Worker, quiet_dask
from orchestrator.engines.cluster.software import installed
from orchestrator.engines.cluster.timing import LEASE_S, Silence
from orchestrator.engines.cluster.tls import SharedKey

# Tells the greeting from whatever a login script prints.
MARK = b"gossiplab worker: "


class Greeting(msgspec.Struct):
    software: dict[str, str]
    address: str  # Where ssh reached this host.


class Invitation(msgspec.Struct):
    scheduler: str
    address: str  # Where to listen.
    pem: str


async def _serve() -> None:
    loop, orders, silence = asyncio.get_running_loop(), asyncio.StreamReader(), Silence()
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(orders), sys.stdin)

    async def work() -> None:
        invitation = await invited
        worker = await Worker(
            invitation.scheduler,
            host=f"tls://{unparse_host_port(invitation.address, 0)}",
            name=invitation.address,
            security=SharedKey(invitation.pem),
            nthreads=CPU_COUNT,
            memory_limit=0,
        )
        await worker.finished()

    async def listen() -> None:
        while line := await orders.readline():
            silence.end()
            if line.strip():
                invited.set_result(msgspec.json.decode(line, type=Invitation))

    invited: asyncio.Future[Invitation] = loop.create_future()
    tasks = [asyncio.create_task(job) for job in (listen(), work(), silence.lasts(LEASE_S))]
    for number in signal.SIGTERM, signal.SIGHUP:
        loop.add_signal_handler(number, tasks[0].cancel)
    done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    await relay.close_all()
    errors = [error for task in done if not task.cancelled() and (error := task.exception())]
    try:
        for error in errors:
            print(repr(error), file=sys.stderr, flush=True)
    finally:
        # Dask's own way out waits for a scheduler that may be gone.
        os._exit(bool(errors))


def main() -> None:
    greeting = Greeting(installed(), os.environ["SSH_CONNECTION"].split()[2])
    os.write(1, b"\n" + MARK + msgspec.json.encode(greeting) + b"\n")
    os.dup2(2, 1)
    with quiet_dask():
        asyncio.run(_serve())


if __name__ == "__main__":
    main()
