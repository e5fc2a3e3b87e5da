"""Start a fork server. This imports next to nothing, so that the server loads while its launcher does."""

import contextlib
import os
import signal
import socket
import subprocess
import sys

CLOSE_WITHIN_S = 10


def start_interpreter(module: str) -> tuple[socket.socket, "subprocess.Popen[bytes]"]:
    """Run a module's `main` in a fresh interpreter, whose standard input is the other end of the socket."""
    near, far = socket.socketpair()
    home = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))  # noqa: PTH120
    threads = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1")
    # glibc would give ZeroMQ's thread a heap of its own, in every agent.
    heaps = {"MALLOC_ARENA_MAX": "1"}
    boot = f"import sys; sys.path.append(sys.argv[1]); from {module} import main; main()"
    with far:
        # In a session of its own, Ctrl-C reaches only the launcher, which then ends the run in order.
        return near, subprocess.Popen(
            [sys.executable, "-P", "-c", boot, home],
            stdin=far.fileno(),
            stdout=2,
            env=os.environ | threads | heaps,
            start_new_session=True,
        )


class ServerProcess:
    def __init__(self) -> None:
        self.channel, self.process = start_interpreter("nodeagent.forkserver")
        self.folder: str | None = None

    def close(self) -> None:
        """Return once the server, its agents and its folder are gone."""
        if self.channel.fileno() < 0:
            return
        with self.channel, contextlib.suppress(OSError):
            # The server holds its end until it has cleaned up.
            self.channel.settimeout(CLOSE_WITHIN_S if self.folder else 0)
            self.channel.shutdown(socket.SHUT_WR)
            while self.channel.recv(1 << 16):
                pass
        if not self.folder:
            # It has run nothing, but may be about to make its folder: let it finish and remove it.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(CLOSE_WITHIN_S)
        # The server may itself have been killed. Until it is reaped, its number can only name its own group.
        if self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        if self.folder and os.path.exists(self.folder):  # noqa: PTH110
            import shutil

            shutil.rmtree(self.folder, ignore_errors=True)
