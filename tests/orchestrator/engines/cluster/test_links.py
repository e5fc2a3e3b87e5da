"""A node's sockets: their keys, and how they end."""

import contextlib

import pytest
import zmq

from nodeagent import wire
from nodeagent.control import Border, Keys
from nodeagent.sockets import LinkReset, Listener, Sockets
from orchestrator import Scenario
from orchestrator.engines.processes import Processes
from orchestrator.planning import prepare
from orchestrator.running import execute

KEYS = Keys(*zmq.curve_keypair())


@pytest.fixture
def node():
    sockets = Sockets(1, [Listener("tcp://127.0.0.1:0")], [], KEYS)
    with contextlib.closing(sockets):
        yield sockets


def neighbour(node):
    sockets = Sockets(2, [], [node.out.get(zmq.LAST_ENDPOINT).decode()], KEYS)
    return contextlib.closing(sockets)


def test_only_the_runs_own_key_is_let_in(node):
    with zmq.Context() as context, context.socket(zmq.SUB) as other, other.get_monitor_socket() as monitor:
        # It even knows the node's public key, which CURVE alone would be content with.
        other.curve_serverkey = KEYS.public
        other.curve_publickey, other.curve_secretkey = zmq.curve_keypair()
        other.linger = 0
        other.subscribe(b"")
        other.connect(node.out.get(zmq.LAST_ENDPOINT).decode())
        verdicts = zmq.EVENT_HANDSHAKE_FAILED_AUTH, zmq.EVENT_HANDSHAKE_SUCCEEDED
        while (event := int.from_bytes(monitor.recv_multipart()[0][:2], "little")) not in verdicts:
            pass
        assert event == zmq.EVENT_HANDSHAKE_FAILED_AUTH
        with neighbour(node) as friend:
            while not node.has_subscribed(2):
                pass
            node.out.send(wire.topic(2))
            assert friend.inbox.poll(10_000)
        assert not other.poll(0)


def test_a_connection_that_is_made_again_is_not_passed_over(node):
    with neighbour(node):
        while not node.has_subscribed(2):
            pass
        node.check_links()
    while node.out.recv() != b"\0" + wire.topic(2):
        pass
    with neighbour(node), pytest.raises(LinkReset):
        while node.out.poll(10_000):
            node.check_links()


def test_a_node_that_waits_for_a_neighbour_still_subscribes_to_a_restarted_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    endpoint = "ipc://restarts"
    with contextlib.closing(Sockets(2, [], [endpoint])) as waiting:
        for station in 1, 3:
            with contextlib.closing(Sockets(station, [Listener(endpoint)], [])) as life:
                assert any(life.has_subscribed(2) or waiting.has_subscribed(9) for _ in range(20))


def test_closing_waits_for_all_that_was_sent():
    sender = Sockets(1, [Listener("tcp://127.0.0.1:0")], [], KEYS)
    with neighbour(sender) as receiver:
        while not sender.has_subscribed(2):
            pass
        for _ in range(40):
            sender.out.send(wire.topic(2) + bytes(500_000))
        sender.close()
        for _ in range(40):
            assert receiver.inbox.poll(10_000)
            receiver.inbox.recv()


def test_neighbours_that_close_at_the_same_moment_do_not_hang():
    """At the tick limit they all do. Half of these runs would leave an agent stuck in ZeroMQ."""
    job = prepare(Scenario("bas", nodes=12, preset="paper", max_ticks=3))

    def watch(progress):
        idle.append(progress.ended == progress.total)
        assert sum(idle) < 50

    with Processes() as engine:
        for _ in range(10):
            idle = []
            assert {node.outcome for node in execute(job, engine, watch).nodes} == {"timeout"}


def test_a_logged_message_shows_no_key():
    shown = repr(Border("10.0.0.1", KEYS))
    assert KEYS.secret.decode() not in shown
    assert KEYS.public.decode() not in shown
