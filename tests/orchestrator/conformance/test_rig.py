import os
import subprocess
import sys
from pathlib import Path

import psutil


def test_a_killed_suite_leaves_no_program_and_no_socket_file(tmp_path):
    os.mkfifo(alive := tmp_path / "alive")
    command = ["conform", "--protocol", "ems", "--", "sh", "-c", 'exec sleep 3600 3>"$0"', alive]
    with subprocess.Popen([sys.executable, "-m", "orchestrator", *command]) as suite, alive.open() as held:
        # Other runs on this machine have such folders too. This one's guard names it.
        words = [word for child in psutil.Process(suite.pid).children() for word in child.cmdline()]
        (folder,) = (Path(word) for word in words if word.startswith("/tmp/gossiplab-"))
        assert any(path.is_socket() for path in folder.rglob("*"))
        suite.kill()
        # The pipe ends only once the program has gone.
        assert held.read() == ""
    assert not folder.exists()
