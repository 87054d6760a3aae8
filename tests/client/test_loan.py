"""A blocking `step` uses the connection from its own thread, and loses nothing by it."""

import signal
import threading

import pytest
from numpy.testing import assert_array_equal
from websockets.client import ClientProtocol

import hordeclient
from horde import Horde
from hordeclient import Client, loan
from tests.client.robots import frames, learned
from tests.servers import eventually


@pytest.fixture
def long_loans(monkeypatch):
    monkeypatch.setattr(loan, "LOAN_SECONDS", 60)
    monkeypatch.setattr(loan, "REPLY_SECONDS", 30)
    monkeypatch.setattr(loan, "RETURN_SECONDS", 0.05)
    monkeypatch.setattr("horde_api.server.limits.ROBOT_PING_SECONDS", 60)
    monkeypatch.setattr("hordeclient.endpoint.PING_TIMEOUT", 60)


def once(monkeypatch, owner, method, before):
    original = getattr(owner, method)

    def replacement(*arguments):
        monkeypatch.setattr(owner, method, original)
        before()
        return original(*arguments)

    monkeypatch.setattr(owner, method, replacement)


def interrupt():
    raise KeyboardInterrupt


def test_steps_wake_no_other_thread_and_mix_with_other_calls(client, long_loans, monkeypatch):
    stream, senders, send = frames(9), [], ClientProtocol.send_binary

    def noting(*arguments):
        senders.append(threading.current_thread() is threading.main_thread())
        send(*arguments)

    monkeypatch.setattr(ClientProtocol, "send_binary", noting)
    with client.stream(watch="*") as robot:
        for i, frame in enumerate(stream):
            (robot.send if i == 4 else robot.step)(**frame)
    assert senders == [False, True, True, True, False, False, True, True, True]
    assert_array_equal(robot.latest.array, learned(stream))


def test_a_cut_between_two_steps_loses_nothing(cable, long_loans):
    stream = frames(6)
    with Client(cable.url).stream(watch="*") as robot:
        for i, frame in enumerate(stream):
            last = robot.step(**frame)
            if i % 2:
                cable.cut()
    assert_array_equal(last.array, learned(stream))


@pytest.mark.parametrize("where", ["waiting", "sending", "reading"])
def test_a_step_that_is_interrupted_is_learned_once(client, long_loans, monkeypatch, caplog, where):
    stream = frames(3)
    with client.stream(watch="*") as robot:
        robot.step(**stream[0])
        owner, method = {
            "waiting": (robot._inner._loan._selector, "select"),
            "sending": (ClientProtocol, "send_binary"),
            "reading": (ClientProtocol, "receive_data"),
        }[where]
        once(monkeypatch, owner, method, interrupt)
        with pytest.raises(KeyboardInterrupt):
            robot.step(**stream[1])
        last = robot.step(**stream[2])
    assert_array_equal(last.array, learned(stream))
    assert ("Lost" in caplog.text) == (where != "waiting")


def test_a_signal_handler_may_close_the_stream_in_mid_step(client, long_loans, monkeypatch):
    robot, main = client.stream(), threading.get_ident()
    robot.step({"heat": 1})
    before = signal.signal(signal.SIGUSR1, lambda *_: robot.close())
    try:
        once(monkeypatch, Horde, "feed", lambda: signal.pthread_kill(main, signal.SIGUSR1))
        monkeypatch.setattr(loan, "REPLY_SECONDS", 1)
        assert robot.step({"heat": 1}).step == 2
    finally:
        signal.signal(signal.SIGUSR1, before)
    with pytest.raises(hordeclient.HordeError, match="closed"):
        robot.step({"heat": 1})
    assert client.status()["step"] == 2


def test_an_idle_robot_gets_its_connection_back_and_sees_it_break(cable, monkeypatch):
    monkeypatch.setattr(loan, "LOAN_SECONDS", 0.05)
    with Client(cable.url).stream() as robot:
        robot.step({"heat": 1})
        cable.unplugged = True
        cable.cut()
        eventually(lambda: not robot.connected, 2)
