"""The end of a login, with a stand-in for an ssh whose host has fallen silent."""

import asyncio
import os
import select
import sys
from subprocess import PIPE

from orchestrator.engines.cluster.ssh import Login

STUCK_SSH = """
import subprocess, sys
leash, pulse = map(int, sys.argv[1:])
master = subprocess.Popen(["cat"], stdin=leash, start_new_session=True)
proxy = subprocess.Popen(["cat"], stdin=leash, stdout=pulse)
print(flush=True)
proxy.wait()
"""


async def test_closing_ends_a_proxy_and_does_not_wait_for_a_shared_master():
    # Closing the leash ends all three, however the test does. The pulse is open while ssh or its proxy lives.
    (leash, grip), (finger, pulse) = os.pipe(), os.pipe()
    try:
        command = sys.executable, "-c", STUCK_SSH, str(leash), str(pulse)
        process = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=PIPE, pass_fds=(leash, pulse), start_new_session=True
        )
        os.close(pulse)
        await process.stdout.readline()
        await asyncio.wait_for(Login("a", "python", process).close(0), 10)
        assert select.select([finger], [], [], 10)[0]
    finally:
        for fd in leash, grip, finger:
            os.close(fd)
