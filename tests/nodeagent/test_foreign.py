import shlex
import signal
import subprocess
import sys

import msgspec
import psutil
import pytest

from nodeagent import framing, program, stdio
from nodeagent.foreign import Foreign
from nodeagent.program import Program, ProgramError
from nodeagent.protocols.bas import Bas
from nodeagent.protocols.sps import Sps
from nodeagent.randomness import Random
from orchestrator import Scenario, run

REFERENCE = shlex.join([sys.executable, "-m", "nodeagent.stdio"])
FAULTS = {"loss": 0.2, "duplicate": 0.1, "corrupt": 0.05, "delay": "0..1", "crash": ["2@3"], "restart": ["2@8"]}


def replying(*replies):
    """A program that answers its events with these, in turn."""
    frames = [framing.frame(reply) for reply in replies]
    loop = "o.write(f if i.read(int.from_bytes(i.read(4))) else b''); o.flush()"
    return sys.executable, "-Sc", f"import sys\ni, o = sys.stdin.buffer, sys.stdout.buffer\nfor f in {frames}: {loop}"


@pytest.mark.parametrize(
    ("protocol", "options"),
    [("ems", FAULTS), ("bas", FAULTS), ("sps", FAULTS), ("average", FAULTS), ("bas", {"preset": "paper"})],
)
def test_a_mixed_network_gives_the_all_python_digest_in_both_engines(protocol, options):
    alone = run(Scenario(protocol, nodes=6, engine="simulator", **options))
    for engine in "simulator", "processes":
        mixed = run(Scenario(protocol, nodes=6, engine=engine, agent={"2": REFERENCE}, **options))
        assert mixed.ok
        assert (mixed.digest, mixed.totals) == (alone.digest, alone.totals)
        assert [(it.result, it.right) for it in mixed.nodes] == [(it.result, it.right) for it in alone.nodes]


@pytest.mark.parametrize("engine", ["simulator", "processes"])
def test_a_program_that_dies_fails_its_own_node_in_one_line(engine):
    result = run(Scenario("bas", nodes=5, topology="complete", engine=engine, agent={"1": "sh -c 'exit 3'"}))
    assert result.nodes[1].error == "S1: the program sh -c 'exit 3' exited with status 3 at the start event"
    assert [node.result and node.result["size"] for node in result.nodes] == [4, None, 4, 4, 4]


def test_a_program_knows_a_users_protocol_by_its_file_and_class(tmp_path, monkeypatch):
    source = "from nodeagent import Protocol\nclass P(Protocol):\n def wake(self): self.stop()"
    (tmp_path / "brief.py").write_text(source)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(sys, "path", sys.path.copy())
    assert run(Scenario(f"{tmp_path}/brief.py:P", nodes=2, engine="simulator", agent={"1": REFERENCE})).ok


def test_a_program_that_neither_reads_nor_replies_is_killed_at_the_deadline(monkeypatch):
    monkeypatch.setattr(program, "REPLY_TIMEOUT_S", 0.2)
    before = set(psutil.Process().children())
    for event in stdio.Wake(True), stdio.Message(0, bytes(1 << 20)):
        with pytest.raises(ProgramError, match=r"S1: .* gave no reply for 0\.2 s"):
            Program(("sleep", "600")).ask(event)
    # The idle workers of earlier tests may have left meanwhile.
    assert set(psutil.Process().children()) <= before


def test_a_program_dies_with_an_agent_that_is_killed():
    source = "from nodeagent.program import Program; it = Program(('sh', '-c', 'echo up >&2; sleep 3600')); input()"
    with subprocess.Popen([sys.executable, "-c", source], stdin=subprocess.PIPE, stderr=subprocess.PIPE) as agent:
        assert agent.stderr.readline() == b"up\n"
        agent.send_signal(signal.SIGKILL)
        # The pipe ends only once the program and its own child have gone.
        assert agent.stderr.read() == b""


def test_a_file_that_cannot_be_run_is_named(tmp_path):
    (path := tmp_path / "node").write_text("no interpreter line")
    path.chmod(0o755)
    with pytest.raises(ProgramError, match="node cannot start: Exec format error"):
        Program((str(path),))


def result_from(kind, reply, **params):
    node = Foreign(kind(msgspec.convert(params, kind.Params), (), None, Random(1)), replying({}, reply))
    try:
        node.start()
        return node.result()
    finally:
        node.close()


def test_the_agent_computes_the_region_of_a_programs_table():
    table = {"tags": [3, 1, 2], "rows": [[1, 10], [1, 20], [1, 60]], "values_received": 4}
    result = result_from(Sps, {"result": table}, dimension=1, decimals=[0, 1])
    assert (result["estimate"], result["level"], result["values_received"]) == ([pytest.approx(3)], 0.9, 4)


@pytest.mark.parametrize(
    ("kind", "reply", "cause"),
    [
        (Bas, {"result": {"count": 4}}, "lacks 'size'"),
        (Bas, {"result": {"size": "4"}}, "Expected `int`"),
        (Bas, 0, "behind its length"),
        (Bas, {"send": []}, "unknown field `send`.*table of replies"),
        (Sps, {"result": {"tags": [1], "rows": [[1]], "values_received": 0}}, "does not fit sps"),
        (Sps, {"result": {"region": 1, "values_received": 0}}, "does not fit sps"),
    ],
)
def test_a_reply_that_does_not_fit_is_refused(kind, reply, cause):
    with pytest.raises(ProgramError, match=f"(?s)^S2: .*{cause}"):
        result_from(kind, reply)


def test_sends_cannot_pile_up_between_wakes():
    reply = {"sends": [[None, b""]] * 3000}
    node = Foreign(Bas(Bas.Params(), (), None, Random(1)), replying(reply, reply))
    node.start()
    with pytest.raises(ProgramError, match="over 4,096 payloads"):
        node.port_up(0)
