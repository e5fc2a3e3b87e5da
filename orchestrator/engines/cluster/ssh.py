# mypy: allow-untyped-calls
"""A Dask cluster for one command: a scheduler in the launcher, and a worker on each host, started by the user's ssh."""

import asyncio
import contextlib
import ipaddress
import os
import shlex
import shutil
import signal
import socket
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from subprocess import PIPE

import dask.config
import msgspec
from distributed import Client
from distributed.comm.addressing import unparse_host_port

from orchestrator.engines.cluster import INSTALL, worker
from orchestrator.engines.cluster.daemons import Scheduler
from orchestrator.engines.cluster.hosts import Host, Site
from orchestrator.engines.cluster.software import check_alike, installed
from orchestrator.engines.cluster.timing import BEAT_S, SILENCE_S, START_WITHIN_S, all_of, first_of
from orchestrator.engines.cluster.tls import SharedKey, fresh_pem
from orchestrator.scenario import Scenario
from orchestrator.validation import ScenarioError

# Whatever the user's config says: no prompt, no terminal, nothing forwarded, and no master process left behind.
SSH_OPTIONS = (
    *("BatchMode=yes", "RequestTTY=no", "RemoteCommand=none", "ClearAllForwardings=yes", "ForwardX11=no"),
    *("ForwardAgent=no", "ControlMaster=no"),
    *(f"ConnectTimeout={SILENCE_S}", "ServerAliveInterval=5", "ServerAliveCountMax=4"),
)
SSH_FAILED = 255
NO_SUCH_PROGRAM = 126, 127


class Login:
    """The one ssh connection to a host, and the worker at its far end."""

    def __init__(self, name: str, python: str, process: asyncio.subprocess.Process) -> None:
        self.name, self._python, self._process = name, python, process
        assert process.stdin and process.stdout and process.stderr
        self._stdin, self._stdout = process.stdin, process.stdout
        self._last_words = b""
        self.joined = False
        self._echoing = asyncio.create_task(self._echo(process.stderr))
        self._beating = asyncio.create_task(self._beat())

    async def _echo(self, stderr: asyncio.StreamReader) -> None:
        """What a user's protocol prints comes out here, as it does on one machine."""
        while chunk := await stderr.read(1 << 16):
            if self.joined:
                with contextlib.suppress(OSError):
                    os.write(2, chunk)
            else:
                self._last_words = (self._last_words + chunk)[-2000:]

    async def _beat(self) -> None:
        while not self._stdin.is_closing():
            self._stdin.write(b"\n")
            await asyncio.sleep(4 * BEAT_S)

    async def greeting(self) -> str:
        """The address at which ssh reached the host, once its software has passed the check."""
        try:
            async with asyncio.timeout(START_WITHIN_S):
                while not (line := await self._stdout.readline()).startswith(worker.MARK):
                    if not line:
                        await self.failure()
        except TimeoutError:
            raise ScenarioError(
                f"host {self.name} did not start {self._python} within {START_WITHIN_S} s: try `ssh {self.name}`"
            ) from None
        greeting = msgspec.json.decode(line.removeprefix(worker.MARK), type=worker.Greeting)
        check_alike(f"host {self.name}", greeting.software, installed())
        return greeting.address

    def invite(self, invitation: worker.Invitation) -> None:
        self._stdin.write(msgspec.json.encode(invitation) + b"\n")

    async def failure(self) -> None:
        """Wait for ssh to end, and raise what that means."""
        status = await self._process.wait()
        await asyncio.shield(self._echoing)
        said = (self._last_words.decode(errors="replace").strip().splitlines() or [f"exit status {status}"])[-1].strip()
        if status == SSH_FAILED:
            problem = f"cannot be reached ({said}): make `ssh {self.name}` work without a prompt"
        elif status in NO_SUCH_PROGRAM:
            problem = f"has no {self._python}: give its Python with --remote-python"
        elif "No module named" in said or "Unknown option" in said:
            problem = f"cannot run gossiplab ({said}): run {INSTALL} there, or give another --remote-python"
        else:
            problem = f"could not start its Dask worker ({said}): check its installation and its firewall"
        raise ScenarioError(f"host {self.name} {problem}")

    async def close(self, within_s: float) -> None:
        """The end of its input ends the worker, which cleans up before ssh returns."""
        self._beating.cancel()
        self._stdin.close()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), within_s)
        if self._process.returncode is None:
            # The group includes a ProxyCommand.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGTERM)
        # `wait` also waits for the pipes, which the user's ControlMaster keeps for as long as its host is silent.
        for fd in 1, 2:
            self._process._transport.get_pipe_transport(fd).close()  # type: ignore[attr-defined]
        await self._process.wait()


async def _log_in(name: str, scenario: Scenario) -> Login:
    # The remote shell starts in the home folder, and would not expand a quoted tilde.
    python = scenario.remote_python or sys.executable
    command = [
        "exec",
        python.replace("~/", "./", 1) if python.startswith("~/") else python,
        "-P",
        "-m",
        worker.__name__,
    ]
    config = ["-F", str(Path(scenario.ssh_config).expanduser())] if scenario.ssh_config else []
    arguments = [*config, *(f"-o{option}" for option in SSH_OPTIONS), "--", name, shlex.join(command)]
    # In a session of its own, Ctrl-C reaches only the launcher, which then ends the run in order.
    process = await asyncio.create_subprocess_exec(
        "ssh", *arguments, stdin=PIPE, stdout=PIPE, stderr=PIPE, start_new_session=True
    )
    return Login(name, python, process)


def _own_address(name: str, towards: str) -> str:
    """Connecting a datagram socket only looks up the route."""
    with socket.socket(socket.AF_INET6 if ":" in towards else socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            probe.connect((towards, 22))
        except OSError:
            raise ScenarioError(f"host {name} is at {towards}, to which there is no route: run from its LAN") from None
        return str(probe.getsockname()[0])


def _addresses(names: tuple[str, ...], reached: list[str]) -> list[tuple[str, str]]:
    """For each host, where it listens and where the scheduler listens for it."""
    pairs = [(address, _own_address(name, address)) for name, address in zip(names, reached, strict=True)]
    # Other hosts cannot reach the launcher's own machine at the loopback address that ssh used.
    if outside := [own for address, own in pairs if not ipaddress.ip_address(address).is_loopback]:
        pairs = [(outside[0], outside[0]) if ipaddress.ip_address(pair[0]).is_loopback else pair for pair in pairs]
    first: dict[str, str] = {}
    for name, (address, _) in zip(names, pairs, strict=True):
        if first.setdefault(address, name) != name:
            raise ScenarioError(f"{first[address]} and {name} are the same host, {address}: name it once in --hosts")
    return pairs


@contextlib.asynccontextmanager
async def over_ssh(scenario: Scenario) -> AsyncIterator[Site]:
    if not shutil.which("ssh"):
        raise ScenarioError("--hosts needs the ssh program: install OpenSSH's client")
    logins: list[Login] = []
    hosts: list[Host] = []

    async def log_out() -> None:
        lost = {host.login for host in hosts if host.lost}
        await asyncio.gather(*(login.close(0 if login.name in lost else SILENCE_S / 2) for login in logins))

    async with contextlib.AsyncExitStack() as stack:
        # Otherwise each `Client.run` costs a TLS handshake.
        stack.enter_context(dask.config.set({"distributed.scheduler.reuse-broadcast-comm": True}))
        stack.push_async_callback(log_out)
        for name in scenario.hosts:
            logins.append(await _log_in(name, scenario))
        pairs = _addresses(scenario.hosts, await all_of(login.greeting() for login in logins))
        pem, own = fresh_pem(), sorted({own for _, own in pairs})
        security = SharedKey(pem)
        listen = [f"tls://{unparse_host_port(address, 0)}" for address in own]
        scheduler = await stack.enter_async_context(Scheduler(host=listen, security=security))
        stack.push_async_callback(log_out)
        doors = dict(zip(own, (listener.contact_address for listener in scheduler.listeners), strict=True))

        async def join(login: Login, address: str, door: str) -> Host:
            async def registered() -> None:
                while address not in scheduler.aliases:
                    await asyncio.sleep(0.01)

            login.invite(worker.Invitation(door, address, pem))
            await first_of(registered(), login.failure(), asyncio.sleep(SILENCE_S))
            if address not in scheduler.aliases:
                raise ScenarioError(
                    f"host {login.name} cannot connect back to this machine at {door}: let it through the firewall"
                )
            login.joined = True
            state = scheduler.workers[scheduler.aliases[address]]
            return Host(state.address, address, state.nthreads, login.name)

        async def evict(host: Host) -> None:
            await scheduler.remove_worker(host.worker, stimulus_id="lost")

        hosts += await all_of(join(login, at, doors[own]) for login, (at, own) in zip(logins, pairs, strict=True))
        client = Client(scheduler.address, security=security, asynchronous=True, set_as_default=False)
        yield Site(await stack.enter_async_context(client), hosts, evict)
