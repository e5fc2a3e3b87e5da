import json
import subprocess
import sys
from textwrap import dedent

import numpy as np
import pytest

from nodeagent import Protocol
from orchestrator import Scenario, run
from orchestrator.validation import ScenarioError

SIBLING = """
from functools import cache

@cache
def factorial(n):
    return n * factorial(n - 1) if n else 1
"""

# All that people put in a module: nested and inherited parameters, helper classes, caches and packed formats.
RICH = """
from __future__ import annotations
import enum, struct
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, ClassVar, NamedTuple
import msgspec
import sibling
from parts.inner import OFFSET
from nodeagent import HorizonProtocol, Protocol, bitfields
from nodeagent.estimators import logscale

LAYOUT = struct.Struct(">H")

class Mode(enum.Enum):
    LOW = "low"
    HIGH = "high"

class Pair(NamedTuple):
    code: int
    mode: Mode

@dataclass
class Best:
    code: int = 0

class Note(msgspec.Struct, array_like=True):
    packed: bytes
    WIDTH: ClassVar[int] = 11

    @classmethod
    def of(cls, code):
        return Note(bitfields.pack([code], cls.WIDTH))

class Common(Protocol.Params, kw_only=True):
    scale: Annotated[int, msgspec.Meta(ge=1)] = 3

class Largest(HorizonProtocol):
    class Params(Common, kw_only=True):
        mode: Mode = Mode.LOW
        extra: list[int] = msgspec.field(default_factory=list)

        def __post_init__(self):
            if self.scale == 13:
                raise ValueError("13 is unlucky")

    monotone = True
    Body = Note

    @cached_property
    def bonus(self):
        return sibling.factorial(self.params.scale) + OFFSET

    def start(self):
        self.own = Pair(logscale.draw(self.random, Note.WIDTH), self.params.mode)
        super().start()

    def begin(self):
        self.best = Best(self.own.code)

    def absorb(self, port, body):
        self.best.code = max(self.best.code, *bitfields.unpack(body.packed, 1, Note.WIDTH))

    def gossip(self):
        self.digest = self.estimate = LAYOUT.unpack(LAYOUT.pack(self.best.code))[0]
        return [Note.of(self.best.code).packed]

    def answer(self):
        return {"code": self.best.code, "bonus": self.bonus, "high": self.own.mode is Mode.HIGH}
"""

FAULTS = ("--loss", 0.2, "--duplicate", 0.1, "--corrupt", 0.05, "--delay", "0..1", "--crash", "2@3", "--restart", "2@6")


@pytest.fixture
def project(tmp_path):
    (tmp_path / "sibling.py").write_text(SIBLING)
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "__init__.py").write_text("")
    (tmp_path / "parts" / "inner.py").write_text("OFFSET = 100")
    (tmp_path / "mine.py").write_text(RICH)
    return tmp_path


def python(folder, source):
    (folder / "script.py").write_text(source)
    done = subprocess.run([sys.executable, "script.py"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_file_and_a_module_give_one_digest_in_both_engines_under_faults(project, gossiplab):
    runs = []
    for engine in "processes", "simulator":
        options = "--nodes", 6, "-p", "scale=4", "-p", "mode=high", "--engine", engine, *FAULTS, "--json"
        done = gossiplab("run", "mine.py:Largest", "mine:Largest", *options)
        assert done.returncode == 0, done.stderr
        runs += map(json.loads, done.stdout.splitlines())
    assert len(runs) == 4
    assert len({each["digest"] for each in runs}) == 1
    for each in runs:
        assert {(node["result"]["bonus"], node["result"]["high"]) for node in each["nodes"]} == {(124, True)}
        assert len({node["result"]["code"] for node in each["nodes"]}) == 1
        assert each["totals"]["payload_bytes"] > 0


def test_a_sweep_and_a_report_take_the_protocol(project, gossiplab):
    swept = gossiplab("sweep", "mine.py:Largest", "--nodes", 5, "--seeds", 2, "--vary", "scale=2,3", "--json")
    assert swept.returncode == 0, swept.stderr
    assert [json.loads(line)["nodes"][0]["result"]["bonus"] for line in swept.stdout.splitlines()] == [
        102,
        102,
        106,
        106,
    ]
    saved = gossiplab("run", "mine.py:Largest", "--nodes", 5, "--engine", "simulator", "--out", "out")
    assert saved.returncode == 0, saved.stderr
    assert "Largest" in (project / "out" / "report.html").read_text()


def test_a_class_from_main_runs_in_both_engines_and_needs_no_file_on_the_nodes(project):
    main = """
        from pathlib import Path
        from orchestrator import Scenario, run
        from orchestrator.planning import prepare
        print(*{run(Scenario(Largest, nodes=5, engine=it)).digest for it in ("simulator", "processes")})
        Path("code").write_bytes(prepare(Scenario(Largest)).setup.code)
    """
    assert len(python(project, RICH + dedent(main)).split()) == 1
    (project / "elsewhere").mkdir()
    loading = """
        import pickle
        kind = pickle.loads(open("../code", "rb").read())
        print(kind(kind.Params(), (), None, None).bonus)
    """
    assert python(project / "elsewhere", dedent(loading)) == "106\n"


def test_a_run_leaves_the_users_class_alone(tmp_path):
    source = """
        from nodeagent import Protocol
        from orchestrator import Scenario, run

        class Constant(Protocol):
            def wake(self): self.stop()
            def result(self): return {"value": VALUE}

        for VALUE in 1, 2:
            print(run(Scenario(Constant, nodes=2, engine="simulator")).nodes[0].result["value"])
    """
    assert python(tmp_path, dedent(source)).split() == ["1", "2"]


@pytest.mark.parametrize("engine", ["processes", "simulator"])
@pytest.mark.parametrize(
    "method",
    [
        "def wake(self): return 1 / 0",
        "def receive(self, port, message): raise KeyError(self.random.word())",
        "def __init__(self, *arguments): super().__init__(*arguments); 1 / 0",
    ],
)
def test_a_mistake_shows_its_own_traceback_once(tmp_path, gossiplab, engine, method):
    source = f"from nodeagent import Protocol\nclass Bad(Protocol):\n    def wake(self): self.send(1)\n    {method}\n"
    (tmp_path / "bad.py").write_text(source)
    done = gossiplab("run", "bad.py:Bad", "--engine", engine)
    assert done.returncode == 1
    assert done.stderr.count("Traceback") == done.stderr.count('bad.py", line 4') == 1
    assert method in done.stderr
    assert done.stderr.count('File "') == 1


@pytest.mark.parametrize(
    ("source", "params", "message"),
    [
        ("class Other(Protocol): pass", {}, "has no class 'Mine'"),
        ("class Mine: pass", {}, "derive it from nodeagent.Protocol"),
        ("class Mine(Protocol)", {}, "(?s)line 2.*SyntaxError"),
        ("raise SystemExit(3)", {}, "(?s)line 2.*SystemExit"),
        ("class Mine(Protocol):\n class Params: n = 1", {}, "derive it from Protocol.Params"),
        ("class Mine(Protocol): pass", {"n": "1"}, "unknown parameter 'n'"),
        ("class Mine(Protocol):\n class Params(Protocol.Params): n = 2", {"n": "1"}, "write `n: int = 2`"),
        ("class Mine(Protocol):\n async def wake(self): pass", {}, "Mine.wake would never run"),
        ("class Mine(Protocol):\n def wake(self): yield", {}, "Mine.wake would never run"),
        ("import threading\nclass Mine(Protocol): lock = threading.Lock()", {}, r"create such things in start\(\)"),
        (
            "class Mine(Protocol):\n class Params(Protocol.Params):\n  def __post_init__(self): raise ValueError('no')",
            {},
            "Mine.Params: no",
        ),
    ],
)
def test_what_cannot_run_is_refused_with_its_cause(tmp_path, monkeypatch, source, params, message):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "mine.py").write_text(f"from nodeagent import Protocol\n{source}\n")
    with pytest.raises(ScenarioError, match=message):
        run(Scenario(f"{tmp_path}/mine.py:Mine", params=params, nodes=2, engine="simulator"))


class Echo(Protocol):
    def start(self):
        self.data.append("seen")

    def wake(self):
        self.stop()

    def result(self):
        return {"data": self.data}


@pytest.mark.parametrize("data", [np.array([[1], [2]]), [(1,), (2,)], {1: [2], "0": [1]}])
def test_each_life_gets_its_own_data_as_lists(data):
    result = run(Scenario(Echo, nodes=2, data=data, crash=["1@1"], restart=["1@2"], engine="simulator"))
    assert [node.result["data"] for node in result.nodes] == [[1, "seen"], [2, "seen"]]


@pytest.mark.parametrize("data", [[[1]], {"0": [1]}, "table.csv", [object(), object()]])
def test_data_that_does_not_fit_is_refused(data):
    with pytest.raises(ScenarioError, match="data"):
        run(Scenario(Echo, nodes=2, data=data, engine="simulator"))


@pytest.mark.parametrize(
    ("answer", "right"),
    [({"size": 2}, True), ({"size": 3}, False), ({"size": 2.5, "interval": [1, 3]}, True), ({"size": 2.5}, None)],
)
def test_a_size_is_judged(answer, right):
    class Says(Protocol):
        def wake(self):
            self.stop()

        def result(self):
            return answer

    assert [node.right for node in run(Scenario(Says, nodes=2, engine="simulator")).nodes] == [right, right]


def drawing(folder, imports, draw):
    source = f"{imports}\nfrom nodeagent import Protocol\nclass Draws(Protocol):\n def wake(self): self.stop()\n"
    (folder / "draws.py").write_text(f"{source} def result(self): return {{'x': str({draw})}}\n")
    return "draws.py:Draws", "--nodes=3", "--json"


@pytest.mark.parametrize(
    ("imports", "draw"),
    [
        ("from random import getrandbits", "getrandbits(128)"),
        ("from random import randrange", "randrange(2**128)"),
        ("import numpy.random", "numpy.random.rand(3).tolist()"),
        ("from numpy.random import rand", "rand(3).tolist()"),
    ],
)
def test_nodes_draw_apart_from_a_librarys_own_generator(tmp_path, gossiplab, imports, draw):
    done = gossiplab("run", *drawing(tmp_path, imports, draw))
    assert len({node["result"]["x"] for node in json.loads(done.stdout)["nodes"]}) == 3


@pytest.mark.parametrize(
    "imports", ["import random; rng = random.Random()", "import numpy; rng = numpy.random.default_rng(1)"]
)
def test_a_generator_that_all_nodes_would_copy_fails_only_if_it_is_used(tmp_path, gossiplab, imports):
    used = gossiplab("run", *drawing(tmp_path, imports, "rng.random()"))
    assert (used.returncode, used.stderr.count("make one in start()")) == (1, 1)
    kept = gossiplab("sweep", *drawing(tmp_path, imports, "rng is None"), "--seeds=1")
    assert kept.returncode == 0, kept.stderr
