import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import msgpack
import pytest

SOURCE = Path(__file__).parents[2] / "examples" / "ems_node.c"
STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-O2"]
# Whatever else a program imports, such as printf or strdup, might allocate.
HEAP_FREE = {"read", "write", "exit", "strlen", "memcmp", "memcpy", "memmove", "memset", "bcmp", "bzero"}
RUNTIME = ("libc_start_main", "cxa_finalize", "gmon_start", "ITM_", "stack_chk_", "chkstk", "dyld_stub_binder")


def build(folder, *flags):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler named cc")
    subprocess.run(["cc", *STRICT, *flags, "-o", folder / "node", SOURCE], check=True)
    return folder / "node"


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    return build(tmp_path_factory.mktemp("plain"))


@pytest.fixture(scope="module")
def sanitized_node(tmp_path_factory):
    # Wide address randomization at times loads a movable program where older sanitizers keep their heap.
    fixed = ["-no-pie"] if sys.platform == "linux" else []
    flags = "-fsanitize=address,undefined", "-fno-sanitize-recover=all", *fixed
    with pytest.MonkeyPatch.context() as patch:
        # The node has no heap to leak, and the check needs ptrace, which containers may forbid.
        patch.setenv("ASAN_OPTIONS", "detect_leaks=0")
        yield build(tmp_path_factory.mktemp("sanitized"), *flags)


def play(program, events):
    frames = b"".join(len(frame).to_bytes(4) + frame for frame in map(msgpack.packb, events))
    ended = subprocess.run([program], input=frames, capture_output=True)
    replies, at = [], 0
    while at < len(ended.stdout):
        end = at + 4 + int.from_bytes(ended.stdout[at : at + 4])
        replies.append(msgpack.unpackb(ended.stdout[at + 4 : end]))
        at = end
    return ended, replies


def start(version=1, protocol="ems", ports=(0, 1), **params):
    return ["start", version, protocol, params | {"trials": 4, "bits": 8} | params, ports, 17405687883870564846, None]


def test_imports_no_allocator(node):
    lines = subprocess.run(["nm", "-u", node], capture_output=True, text=True, check=True).stdout.splitlines()
    names = {line.split()[-1].split("@")[0].strip("_").removesuffix("_chk") for line in lines}
    assert {"read", "write"} <= names
    assert {name for name in names if not name.startswith(RUNTIME)} <= HEAP_FREE


@pytest.mark.parametrize("program", ["node", "sanitized_node"])
def test_conforms(gossiplab, request, program):
    ended = gossiplab("conform", "--protocol", "ems", "--", request.getfixturevalue(program))
    assert ended.returncode == 0, ended.stdout + ended.stderr


@pytest.mark.parametrize("engine", ["processes", "simulator"])
@pytest.mark.parametrize("faults", ["", "--crash 5@4 --restart 5@9 --delay 0..2"])
def test_a_mixed_network_runs_as_a_python_one(gossiplab, node, engine, faults):
    def run(*agents):
        ended = gossiplab(*f"run ems --nodes 12 --loss 0.3 --json --engine {engine} {faults}".split(), *agents)
        assert ended.returncode == 0, ended.stderr
        return json.loads(ended.stdout)

    python, mixed = run(), run("--agent", f"3={node}", "--agent", f"7={node}")
    assert mixed["digest"] == python["digest"]
    size = python["nodes"][0]["result"]["size"]
    assert [each["result"]["size"] for each in mixed["nodes"]] == pytest.approx([size] * 12, rel=1e-9)


def damaged_gossip(draw, trials, bits):
    """A valid Gossip, cut, stretched or overwritten in up to two places, since noise seldom gets past the kind."""

    def counter():
        return draw.choice([0, 1, 300, 70_000, 2**32 - 1])

    def fields(value, width):
        return (value << -width % 8).to_bytes((width + 7) // 8)

    full = fields(draw.getrandbits(trials * bits), trials * bits)
    changes = fields(1 << draw.randrange(trials), trials) + fields(draw.getrandbits(bits), bits)
    head = [1, counter(), counter(), draw.randbytes(6), *(counter() for _ in range(5))]
    payload = bytearray(msgpack.packb([*head, draw.choice([None, full, changes])]))
    for _ in range(draw.randrange(3)):
        at = draw.randrange(len(payload))
        payload[at : at + draw.randrange(3)] = draw.randbytes(draw.randrange(3))
    return bytes(payload)


@pytest.mark.parametrize(("trials", "bits"), [(1, 5), (13, 11), (100, 8), (1024, 16)])
def test_survives_any_payload(sanitized_node, trials, bits):
    draw = random.Random(trials)
    extremes = [b"", b"\x91" * 2**20, b"\xdd\xff\xff\xff\xff", draw.randbytes(2**20)]
    events = [start(trials=trials, bits=bits), *(["message", 0, payload] for payload in extremes)]
    for _ in range(2000):
        events += [["message", draw.randrange(2), damaged_gossip(draw, trials, bits)], ["wake", False]]
    ended, replies = play(sanitized_node, events)
    assert (ended.returncode, ended.stderr, len(replies)) == (0, b"", len(events))
    assert replies[1:5] == [{"malformed": True}] * 4
    assert 500 < replies.count({"malformed": True}) < 1500


def test_skips_unknown_parameters(node):
    extra = {"note": "x" * 40, "table": {"a": [None, True, -1, -300, 2**40, 0.5, b"bytes"]}}
    _, replies = play(node, [start(**extra), ["wake", True]])
    assert replies[1]["sends"] == [[None, bytes.fromhex("9a010000c406351a835db43a000000ce8efae3e200c4042629273f")]]


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        (start(version=2), b"version 1"),
        (start(protocol="bas"), b"protocol ems"),
        (start(trials=1025), b"-DMAX_TRIALS"),
        (start(ports=[256]), b"-DMAX_PORTS"),
    ],
)
def test_refuses_what_it_cannot_run(node, event, cause):
    ended, replies = play(node, [event])
    assert (ended.returncode, replies) == (2, [])
    assert cause in ended.stderr
