# mypy: allow-untyped-calls
"""A Dask cluster that is already running. It is left as it was found."""

import asyncio
import contextlib
import ipaddress
from collections import Counter
from collections.abc import AsyncIterator

from distributed import Client, Security
from distributed.comm.addressing import get_address_host, parse_address, parse_host_port

from orchestrator.engines.cluster.hosts import Host, Site
from orchestrator.engines.cluster.timing import SILENCE_S
from orchestrator.scenario import Scenario
from orchestrator.validation import ScenarioError


def _refuse_plain(address: str, whose: str) -> None:
    """The run's CURVE key and its code travel over Dask's connections."""
    scheme, location = parse_address(address)
    if scheme in ("tls", "wss", "gateway", "inproc"):
        return
    host = parse_host_port(location, 0)[0]
    with contextlib.suppress(ValueError):
        if host == "localhost" or ipaddress.ip_address(host).is_loopback:
            return
    raise ScenarioError(
        f"the {whose} at {address} has no encryption or authentication: use tls://, or accept that with --insecure"
    )


def _target(scenario: Scenario) -> tuple[str, Security]:
    given = scenario.scheduler
    if isinstance(given, Client):
        if given.scheduler is None:
            raise ScenarioError("the Dask client is closed, or has not connected yet: pass one that is running")
        return str(given.scheduler.address), given.security
    try:
        get_address_host(given)
    except (TypeError, ValueError, FutureWarning):  # Dask raises the last for a transport that it has dropped.
        raise ScenarioError(
            f"--scheduler cannot be {given!r}: give an address such as tls://head:8786, or from Python a Client"
        ) from None
    try:
        security = Security()
        security.get_connection_args("client")
    except (OSError, ValueError) as error:
        raise ScenarioError(
            f"Dask cannot load its certificates ({error}): check distributed.comm.tls in Dask's configuration"
        ) from None
    tls = security.get_tls_config_for_role("client")
    if given.startswith("tls://") and not (tls["ca_file"] and tls["cert"]):
        raise ScenarioError(
            f"{given} needs a certificate: set distributed.comm.tls.ca-file, .client.cert and .client.key in Dask's "
            "configuration"
        )
    return given, security


@contextlib.asynccontextmanager
async def existing(scenario: Scenario) -> AsyncIterator[Site]:
    address, security = _target(scenario)
    if not scenario.insecure:
        _refuse_plain(address, "scheduler")
    async with contextlib.AsyncExitStack() as stack:
        # A client of our own, even beside the caller's, whose event loop may be the very one that waits for the run.
        client = Client(address, security=security, asynchronous=True, set_as_default=False, timeout=SILENCE_S / 2)
        try:
            await stack.enter_async_context(client)
        except OSError as error:
            cause = error.__cause__ or error
            raise ScenarioError(f"no Dask scheduler answers at {address} ({cause}): check --scheduler") from None
        try:
            async with asyncio.timeout(SILENCE_S):
                while not (threads := await client.nthreads()):
                    await asyncio.sleep(0.1)
        except TimeoutError:
            raise ScenarioError(f"the scheduler at {address} has no workers: start some, and run again") from None
        hosts = [Host(worker, worker.partition("://")[2], cores) for worker, cores in sorted(threads.items())]
        sharing = Counter(host.address for host in hosts)
        for host in hosts:
            if not scenario.insecure:
                _refuse_plain(host.worker, "worker")
            if sharing[host.address] == 1:
                host.name = host.address
        yield Site(client, hosts)
