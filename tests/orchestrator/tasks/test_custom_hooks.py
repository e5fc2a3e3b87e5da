import functools
import pickle

import pytest

from nodeagent import HorizonProtocol, Protocol
from nodeagent.protocols.bas import Bas
from orchestrator import Scenario, ScenarioError, run
from orchestrator.planning import prepare


def protocol(body, base=Protocol):
    space = {"__name__": "mine", "Base": base, "functools": functools}
    exec(f"class Mine(Base):\n {body}", space)
    return space["Mine"]


def start(kind):
    return run(Scenario(kind, nodes=2, max_ticks=3, engine="simulator"))


@pytest.mark.parametrize(
    ("base", "method", "hook"),
    [
        (Protocol, "recieve(self, port, message)", "receive"),
        (Protocol, "recive(self, message)", "receive"),
        (Protocol, "on_message(self, port, message)", "receive"),
        (Protocol, "receive_message(self, port, message)", "receive"),
        (Protocol, "on_wake(self)", "wake"),
        (Protocol, "onWake(self)", "wake"),
        (Protocol, "waek(self)", "wake"),
        (Protocol, "wake_up(self)", "wake"),
        (Protocol, "results(self)", "result"),
        (Protocol, "get_result(self)", "result"),
        (Protocol, "Start(self)", "start"),
        (Protocol, "portdown(self, port)", "port_down"),
        (HorizonProtocol, "absorbe(self, port, body)", "absorb"),
        (Bas, "recieve(self, port, message)", "receive"),
    ],
)
def test_a_misspelt_hook_is_refused_with_the_right_name(base, method, hook):
    name = method.partition("(")[0]
    with pytest.raises(ScenarioError, match=rf"^Mine\.{name} would never run: did you mean '{hook}'\?$"):
        start(protocol(f"def {method}:\n  results = 1\n  return {{'results': results}}", base))


def test_a_misspelt_hook_in_the_users_own_base_class_is_refused():
    with pytest.raises(ScenarioError, match="did you mean 'wake'"):
        start(protocol("pass", protocol("def on_wake(self): pass")))


@pytest.mark.parametrize(
    "body",
    [
        "def result(self): pass\n def results(self): pass",
        "def on_wake(self): pass\n wake = on_wake",
        "def wake(self): self.results()\n def results(self): pass",
        "def wake(self): [self.received(port) for port in self.ports]\n def received(self, port): pass",
        "@property\n def total(self): return self.results()\n def results(self): pass",
        "@functools.cached_property\n def total(self): return self.results()\n def results(self): pass",
        "@staticmethod\n def total(node): return node.results()\n def results(self): pass",
        "def results(self): pass\ndef show(node): return node.results()",
        "def results(self): pass\nclass Log:\n def show(self, node): return node.results()",
        "def receive(self, port, m): getattr(self, 'on_' + m)(port)\n def on_start(self, port): pass",
        "def restart(self): pass\n def state(self): pass\n def reset(self): pass\n def make(self): pass",
        "def begins(self): pass\n def port_of(self, name): pass\n def __repr__(self): return ''",
        "results = ()",
        "def receive(self, port, m): getattr(self, 'on_' + m)()\n def on_start(self): pass",
        "WEIGHTS = {}\n def wake(self): self.WEIGHTS.get(1)",
        "def timed(f): return lambda *a: f(*a)\n peers = []\n @timed\n def start(self): self.peers = []\n"
        " def wake(self): self.peers.append(1)",
    ],
)
def test_a_helper_is_not_refused(body):
    assert [node.outcome for node in start(protocol(body)).nodes] == ["timeout"] * 2


def test_state_that_an_overridden_method_sets_up_is_not_taken_for_shared():
    base = protocol("seen = set()\n def start(self): self.seen = set()\n def wake(self): self.seen.add(1)")
    assert len(start(protocol("def start(self): super().start()", base)).nodes) == 2


def test_a_copy_is_not_refused_for_the_code_that_stayed_behind():
    kind = protocol("def results(self): pass\ndef show(node): return node.results()")
    assert len(start(pickle.loads(prepare(Scenario(kind)).setup.code)).nodes) == 2


@pytest.mark.parametrize(
    ("base", "body", "message"),
    [
        (Protocol, "def wake(self): self.round += 1", r"Mine\.wake sets self\.round"),
        (Protocol, "def receive(self, port, message): self.result = message", r"sets self\.result"),
        (Protocol, "def start(self): self.a, self.epoch = [self for _ in 'ab']", r"sets self\.epoch"),
        (Protocol, "seen = set()\n def wake(self): self.seen.add(1)", r"set self\.seen in start"),
        (Protocol, "last = {}\n def receive(self, port, message): self.last[port] = message", "shared by all nodes"),
        (HorizonProtocol, "def begin(self): self.hops = 0", r"sets self\.hops"),
        (HorizonProtocol, "def start(self): self.own = 1", r"call super\(\)\.start"),
        (protocol("def start(self): super().start()", Bas), "def start(self): pass", r"call super\(\)\.start"),
        (HorizonProtocol, "def wake(self): self.send(1)", "use gossip instead"),
        (HorizonProtocol, "def gossip(self): pass", r"no answer\(\)"),
    ],
)
def test_a_class_that_breaks_its_base_is_refused(base, body, message):
    with pytest.raises(ScenarioError, match=message):
        start(protocol(body, base))


@pytest.mark.parametrize(
    "body",
    [
        "def start(self): self.hops = self.tag = self.answer = self.round",
        "def start(self):\n  self.note = note = Mine.Params\n  if self.round < 0: note.round = self.note.round = 1",
        "seen = []\n def start(self): self.seen = []\n def wake(self): self.seen.append(1)",
        "KINDS = {'ask': 1}\n def wake(self): self.send(self.KINDS['ask'])",
        "def port_down(self, port): self.epoch = self.answer_epoch = self.epoch + 1",
    ],
)
def test_state_that_clashes_with_nothing_is_not_refused(body):
    assert [node.outcome for node in start(protocol(body)).nodes] == ["timeout"] * 2


@pytest.mark.parametrize(
    ("base", "body", "cause"),
    [
        (Protocol, "pass", "self.stop()"),
        (HorizonProtocol, "def answer(self): pass\n def gossip(self): pass", "the same self.digest"),
        (HorizonProtocol, "def answer(self): pass\n def gossip(self): self.digest = -1", "from 0 to 2³² − 1"),
    ],
)
def test_a_protocol_that_never_stops_is_told_why(base, body, cause):
    scenario = Scenario(protocol(body, base), nodes=2, engine="simulator")
    assert [cause in notice for notice in run(scenario).notices] == [True]
    assert run(scenario.replace(max_ticks=3)).notices == []
