import json
import os
import subprocess
import sys

from orchestrator import Result


def test_the_default_protocols_are_saved_together_and_replay(gossiplab, tmp_path):
    first = gossiplab("run", "--nodes=6", "-p", "trials=30", "-p", "m=5", "--json", "--out=out")
    again = gossiplab("run", "out/scenario.toml", "--json", "--engine=simulator")
    saved = [Result.load(tmp_path / "out", protocol).digest for protocol in ("ems", "bas", "sps")]
    for done in first, again:
        assert [json.loads(line)["digest"] for line in done.stdout.splitlines()] == saved
    assert "out/report.html" in first.stderr
    refused = gossiplab("run", "--out=out")
    assert (refused.returncode, refused.stdout) == (2, "")


def test_a_reader_that_leaves_early_costs_no_file(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "orchestrator", "run", "bas", "--nodes=4", "--engine=simulator", "--out=out"]
    subprocess.run(command, stdout=writer, cwd=tmp_path)
    os.close(writer)
    assert Result.load(tmp_path / "out").digest in (tmp_path / "out" / "report.html").read_text()
