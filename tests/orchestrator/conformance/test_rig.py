import os
import subprocess
import sys
from pathlib import Path


def test_a_killed_suite_leaves_no_program_and_no_socket_file(tmp_path):
    os.mkfifo(alive := tmp_path / "alive")
    before = set(Path("/tmp").glob("gossiplab-*"))
    command = ["conform", "--protocol", "ems", "--", "sh", "-c", 'exec sleep 600 3>"$0"', alive]
    with subprocess.Popen([sys.executable, "-m", "orchestrator", *command]) as suite, alive.open() as held:
        folders = set(Path("/tmp").glob("gossiplab-*")) - before
        suite.kill()
        # The pipe ends only once the program has gone.
        assert held.read() == ""
    assert folders
    assert not any(folder.exists() for folder in folders)
