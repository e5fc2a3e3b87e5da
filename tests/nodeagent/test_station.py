"""Scripts of what a protocol is told and when, in both engines."""

import pytest

from nodeagent import Protocol
from orchestrator import Scenario, run

pytestmark = pytest.mark.parametrize("engine", ["simulator", "processes"])


class Diary(Protocol):
    """Broadcasts its round, and writes down each event with the number of wakes before it."""

    class Params(Protocol.Params):
        rounds: int = 20

    def start(self):
        self.events = [[0, "start", list(self.ports)]]

    def wake(self):
        self.send(self.round)
        if self.round >= self.params.rounds:
            self.stop()

    def receive(self, port, message):
        self.events.append([self.round, "heard", message])

    def port_down(self, port):
        self.events.append([self.round, "down", port])

    def port_up(self, port):
        self.events.append([self.round, "up", port])

    def port_finished(self, port):
        self.events.append([self.round, "finished", port])

    def result(self):
        return {"events": self.events}


def pair(engine, protocol=Diary, **settings):
    result = run(Scenario(protocol, engine=engine, nodes=2, **{"schedule": "sync"} | settings))
    assert result.ok, [node.error for node in result.nodes]
    return result


def heard(node):
    return [what for _, kind, what in node.result["events"] if kind == "heard"]


def notices(node):
    return [event for event in node.result["events"] if event[1] != "heard"]


def test_both_ends_notice_a_cut_and_its_heal_three_ticks_later(engine):
    for node in pair(engine, cut="0,1@4..10").nodes:
        assert notices(node) == [[0, "start", [0]], [7, "down", 0], [13, "up", 0]]
        assert heard(node) == [*range(4), *range(13, 20)]


def test_a_restart_is_a_new_start_whose_ports_come_up_later(engine):
    result = pair(engine, crash="1@5", restart="1@9")
    assert notices(result.node(0)) == [[0, "start", [0]], [8, "down", 0], [12, "up", 0]]
    assert notices(result.node(1)) == [[0, "start", []], [3, "up", 0]]
    assert heard(result.node(0))[:7] == [0, 1, 2, 3, 4, 3, 4]
    assert result.node(1).transmissions == 5 + 21


def test_a_late_node_is_no_port_until_it_is_noticed(engine):
    assert notices(pair(engine, join="1@6").node(0)) == [[0, "start", []], [9, "up", 0]]


def test_a_paused_node_loses_messages_and_gets_its_notices_afterwards(engine):
    result = pair(engine, pause="1@3..12", cut="0,1@6..7")
    assert notices(result.node(1))[1:] == [[3, "down", 0], [3, "up", 0]]
    assert heard(result.node(1))[:4] == [0, 1, 2, 12]
    assert result.totals.dropped["paused"] == 5


def test_a_neighbour_that_left_during_an_outage_is_finished(engine):
    result = pair(engine, join="1@10", min_ticks=0, params={"rounds": 5})
    assert notices(result.node(1)) == [[0, "start", []], [3, "finished", 0]]


def test_no_node_stops_before_min_ticks(engine):
    assert [node.ticks for node in pair(engine, params={"rounds": 2}, min_ticks=9).nodes] == [10, 10]


def test_delay_reorders_and_loss_never_takes_a_port_down(engine):
    node = pair(engine, delay="0..4", loss=0.3, params={"rounds": 60}).node(0)
    assert heard(node) != sorted(heard(node))
    assert notices(node) == [[0, "start", [0]]]


class Echo(Protocol):
    answers = True

    def start(self):
        self.echoes = []

    def wake(self):
        self.send(["ask", self.round])
        if self.round == 30:
            self.stop()

    def receive(self, port, message):
        if message[0] == "echo":
            self.echoes.append(self.round - 1 - message[1])
        return ["echo", message[1]]

    def result(self):
        return {"waits": self.echoes}


@pytest.mark.parametrize("schedule", ["sync", "phased", "poisson"])
def test_an_answer_comes_before_the_next_wake_and_is_not_answered(engine, schedule):
    for node in pair(engine, Echo, schedule=schedule).nodes:
        assert set(node.result["waits"]) == {0}
        assert len(node.result["waits"]) <= 30


def test_delayed_answers_take_both_delays(engine):
    assert set(pair(engine, Echo, delay=2).node(0).result["waits"]) == {4}
