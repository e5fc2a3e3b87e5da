import os
import select
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

PLANTED = Path(__file__).parents[1] / "conformance" / "planted.py"


def test_the_built_in_agent_passes_and_leaves_only_the_junit_file(gossiplab, tmp_path):
    done = gossiplab("conform", "--junit", "reports/conform.xml")
    assert done.returncode == 0, done.stdout + done.stderr
    suites = ElementTree.parse(tmp_path / "reports" / "conform.xml").getroot()
    assert [(it.get("name"), it.get("failures"), it.get("skipped")) for it in suites] == [
        (protocol, "0", "0") for protocol in ("ems", "bas", "sps")
    ]
    assert f"{len(suites.findall('*/testcase'))} passed, 0 failed" in done.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["reports"]


def test_a_failure_shows_the_requirement_what_was_expected_and_what_came(gossiplab, tmp_path):
    done = gossiplab("conform", "--protocol", "ems", "--junit", "j.xml", "--", sys.executable, PLANTED, "never_repairs")
    assert done.returncode == 1
    (failed,) = ElementTree.parse(tmp_path / "j.xml").findall("*/testcase[failure]")
    assert failed.get("name").startswith("E5 ")
    for text in done.stdout, failed[0].text:
        assert "expected: body <" in text
        assert "came:     body nil" in text


def test_a_programs_control_characters_reach_neither_the_terminal_nor_the_xml(gossiplab, tmp_path):
    done = gossiplab("conform", "--protocol", "bas", "--junit", "j.xml", "--", "sh", "-c", r"printf '\033[2J[/x]<' >&2")
    assert done.returncode == 1
    for text in done.stdout, ElementTree.parse(tmp_path / "j.xml").find("*/*/failure").text:
        assert r"stderr:   \x1b[2J[/x]<" in text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--", __file__], "chmod +x"),
        (["--", "./missing"], "no program './missing'"),
        (["ems"], "use --protocol ems"),
        (["--protocol", "x"], "'ems'"),
    ],
)
def test_bad_input_is_one_line(gossiplab, arguments, cause):
    done = gossiplab("conform", *arguments)
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert cause in line


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_a_signal_ends_even_a_program_that_hangs(tmp_path, number, status):
    os.mkfifo(alive := tmp_path / "alive")
    program = "sh", "-c", 'exec 3> "$0"; echo up >&3; sleep 3600'
    command = [sys.executable, "-m", "orchestrator", "conform", "--protocol", "ems", "--", *program, alive]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as suite, alive.open() as pipe:
        assert pipe.readline() == "up\n"
        suite.send_signal(number)
        # The pipe ends once the program and its child have gone, and the agent alone would wait 20 s to end them.
        assert select.select([pipe], [], [], 15)[0]
        assert pipe.read() == ""
        assert (suite.communicate()[1], suite.returncode) == (b"", status)
