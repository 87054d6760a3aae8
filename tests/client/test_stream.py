import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hordeclient
from horde import Horde, HordeError, StorageError
from hordeclient import Client
from tests.client.robots import SPEC, frames, learned
from tests.install.tools import reserved_port
from tests.servers import eventually, serve, serve_in_thread


def test_every_reply_is_what_a_horde_in_process_predicts(client):
    with Horde(SPEC) as horde, client.stream(watch="*", actions=True) as robot:
        for frame in frames(50):
            remote, local = robot.step(**frame), horde.step(**frame)
            assert (remote.step, dict(remote)) == (local.step, dict(local))
        expected = horde.predictions(actions=True)
    assert (remote.q, remote.best) == (expected["q"], expected["best"])


def test_replies_follow_questions_as_they_come_and_go(client):
    with client.stream(watch="w*") as robot:
        first = robot.step({"heat": 1})
        client.add({"name": "wet", "reward": 1, "discount": 0})
        assert robot.step({"heat": 1}).names == ("warm", "wet")
        client.remove("warm")
        last = robot.step({"heat": 1})
    assert first.names == ("warm",)
    assert dict(last) == client.predictions("wet")["predictions"]
    assert "warm" not in last
    with pytest.raises(KeyError, match="watch"):
        last["ir[0]@left"]


def test_a_sent_frame_is_a_copy(cable):
    stream, buffer = frames(100), np.zeros(3)
    with Client(cable.url).stream(watch="*") as robot:
        cable.unplugged = True
        cable.cut()
        for frame in stream:
            buffer[:] = frame["obs"]["ir"]
            robot.send(**frame | {"obs": frame["obs"] | {"ir": buffer}})
        cable.unplugged = False
    assert_array_equal(robot.latest.array, learned(stream))


@pytest.mark.parametrize("bad", [{"haet": 1}, {"heat": object()}, {"mode": "x" * 2**24}])
def test_a_bad_frame_keeps_the_socket_and_nothing_is_learned_across_it(client, bad):
    stream = frames(20)
    with client.stream(watch="*") as robot:
        robot.feed(stream[:10])
        with pytest.raises(hordeclient.InvalidInput):
            robot.step(bad)
        last = robot.feed(stream[10:])
    stream[10] = {"obs": stream[10]["obs"], "reset": True}
    assert_array_equal(last.array, learned(stream))


def test_refusals_that_nobody_waited_for_are_raised_later(cable):
    with Client(cable.url).stream() as robot:
        cable.loses_replies = True
        for obs in ({"heat": 1}, {"haet": 1}, {"haet": 2}, {"haet": 3}, {"heat": 1}):
            robot.send(obs)
        cable.cut()
        with pytest.raises(hordeclient.InvalidInput, match=r"frame 1, .*haet.*2 later frames"):
            robot.flush()
        assert robot.flush().step == 2


@pytest.mark.parametrize("tell_server", [True, False], ids=["closed", "dead"])
def test_frames_whose_replies_were_lost_are_not_learned_twice(client, cable, tell_server):
    stream = frames(60)
    with Client(cable.url).stream(watch="*") as robot:
        robot.feed(stream[:10])
        cable.loses_replies = True
        for frame in stream[10:40]:
            robot.send(**frame)
        with pytest.raises(hordeclient.DeadlineExceeded):
            robot.feed(stream[40:50], deadline=0)
        eventually(lambda: client.status()["step"] == 50)
        assert robot.pending == 40
        cable.cut(tell_server)
        last = robot.feed(stream[50:])
    assert last.step == 60
    assert_array_equal(last.array, learned(stream))


def test_cuts_at_random_moments_lose_and_repeat_nothing(cable):
    stream, chance = frames(1000), random.Random(1)
    with Client(cable.url).stream(watch="*", max_pending=20) as robot:
        for frame in stream:
            robot.send(**frame, block=True)
            assert robot.pending <= 20
            if chance.random() < 0.02:
                cable.cut()
    assert robot.latest.step == 1000
    assert_array_equal(robot.latest.array, learned(stream))


def test_each_frame_is_learned_once_across_restarts(tmp_path):
    stream = frames(900)
    with serve(SPEC, tmp_path) as server, Client(server.url).stream(watch="*") as robot:
        for how, start in ((signal.SIGKILL, 0), (signal.SIGTERM, 300)):
            for position, frame in enumerate(stream[start : start + 300]):
                robot.send(**frame)
                if position == 200:
                    eventually(lambda s=start: robot.latest and robot.latest.step > s)
                    server.stop(how)
            assert robot.pending >= 99
            server.start()
        last = robot.feed(stream[600:])
        assert not any(Client(server.url).status()["resets"].values())
    assert last.step == 900
    assert_allclose(last.array, learned(stream), rtol=1e-5)


def test_a_late_reply_is_not_taken_for_the_next_frames(server, client):
    stream, go_on = frames(3), threading.Event()
    with client.stream(watch="*") as robot, ThreadPoolExecutor() as pool:
        robot.step(**stream[0])
        busy = threading.Event()
        pool.submit(server.call, lambda _: (busy.set(), go_on.wait(30)))
        busy.wait(30)
        with pytest.raises(hordeclient.DeadlineExceeded):
            robot.step(**stream[1], deadline=0.05)
        assert robot.latest.step == 1
        go_on.set()
        last = robot.step(**stream[2], deadline=30)
    assert (last.seq, last.step) == (2, 3)
    assert_array_equal(last.array, learned(stream))


def test_a_full_queue_drops_the_new_frame_aloud_and_marks_the_hole(cable):
    stream = frames(20)
    with Client(cable.url).stream(watch="*", max_pending=8) as robot:
        cable.unplugged = True
        cable.cut()
        for frame in stream[:8]:
            robot.send(**frame)
        with pytest.raises(hordeclient.BufferFull):
            robot.send(**stream[8])
        with pytest.raises(hordeclient.BufferFull):
            robot.step(**stream[9], deadline=0.01)
        assert robot.pending == 8
        cable.unplugged = False
        last = robot.feed(stream[10:])
    kept = [*stream[:8], {"obs": stream[10]["obs"], "reset": True}, *stream[11:]]
    assert_array_equal(last.array, learned(kept))


def test_large_frames_fill_the_queue_sooner(cable, monkeypatch):
    monkeypatch.setattr("hordeclient.outbox.MAX_BYTES", 1000)
    with Client(cable.url).stream() as robot:
        cable.loses_replies = True
        with pytest.raises(hordeclient.BufferFull):
            for frame in frames(20):
                robot.send(**frame)
        cable.cut()


def test_closing_says_what_was_never_acknowledged(cable):
    robot = Client(cable.url, timeout=0.5).stream()
    cable.loses_replies = True
    robot.send({"heat": 1})
    robot.send({"heat": 1})
    with pytest.raises(hordeclient.Unavailable, match="last 2 frames"):
        robot.close()
    with pytest.raises(hordeclient.HordeError, match="closed"):
        robot.step({"heat": 1})
    robot.close()


def test_a_stream_left_open_is_delivered_at_exit(server, client):
    code = (
        f"import hordeclient; client = hordeclient.Client({server.url!r})\n"
        "robot = client.stream(); updates = client.watch(); next(updates)\n"
        "for _ in range(20): robot.send({'heat': 1})"
    )
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True, timeout=60)
    assert (client.status()["step"], ran.stderr) == (20, b"")


def test_a_stream_left_open_says_at_exit_what_was_not_delivered(server):
    code = (
        f"import hordeclient; robot = hordeclient.Client({server.url!r}).stream()\n"
        "print(flush=True); input()\n"
        "for _ in range(20): robot.send({'heat': 1})"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as robot:
        robot.stdout.readline()
        _, said = server.call(lambda _: robot.communicate(b"\n", 60))  # No frame is learned.
    assert b"20 frames are unanswered" in said


def test_a_silent_connection_is_replaced(cable, monkeypatch):
    monkeypatch.setattr("hordeclient.endpoint.PING_INTERVAL", 0.1)
    monkeypatch.setattr("hordeclient.endpoint.PING_TIMEOUT", 0.3)
    with Client(cable.url).stream() as robot:
        cable.loses_replies = True
        robot.send({"heat": 1})
        eventually(lambda: not robot.connected)
        cable.cut()
        assert robot.step({"heat": 1}).step == 2


def test_a_step_on_a_silent_link_honours_the_timeout_and_keeps_its_frame(cable):
    with Client(cable.url, timeout=1).stream() as robot:
        cable.loses_replies = True
        with pytest.raises(hordeclient.DeadlineExceeded, match="after 1 s"):
            robot.step({"heat": 1})
        cable.cut()
        assert robot.step({"heat": 1}, deadline=30).step == 2


def test_a_busy_server_is_not_taken_for_a_silent_one(server, monkeypatch, caplog):
    monkeypatch.setattr("hordeclient.endpoint.PING_INTERVAL", 0.1)
    monkeypatch.setattr("hordeclient.endpoint.PING_TIMEOUT", 0.7)
    monkeypatch.setattr("horde_api.server.limits.ROBOT_PING_SECONDS", 0.05)
    with Client(server.url).stream() as robot:

        def keep_busy(_):
            for _ in range(20):  # The robot's pings are unread behind these frames.
                robot.send({"heat": 1})
                time.sleep(0.08)

        server.call(keep_busy)
        assert robot.flush().step == 20
    assert "Lost" not in caplog.text


def test_frames_refused_with_an_old_token_are_sent_with_the_new_one():
    stream = frames(5)
    with reserved_port() as port:
        with serve_in_thread(SPEC, "old", port=port) as server:
            robot = Client(server.url, "old").stream(watch="*")
        robot.send(**stream[0])
        with serve_in_thread(SPEC, "new", port=port):
            with pytest.raises(hordeclient.AccessDenied, match="1 frames are kept"):
                robot.flush(timeout=30)
            with pytest.raises(hordeclient.AccessDenied, match="2 frames are kept"):
                robot.send(**stream[1])
            with pytest.raises(hordeclient.AccessDenied):
                robot.reconnect("wrong")
            with pytest.raises(hordeclient.AccessDenied, match="3 frames are kept"):
                robot.step(**stream[2])
            with pytest.raises(hordeclient.AccessDenied, match="3 frames are kept"):
                robot.close()
            with pytest.raises(hordeclient.HordeError, match="closed"):
                robot.send(**stream[3])
            robot.reconnect("new")
            with robot:
                last = robot.step(**stream[4])
    kept = [*stream[:3], {"obs": stream[4]["obs"], "reset": True}]
    assert_array_equal(last.array, learned(kept))


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_frames_are_kept_while_the_servers_disk_is_full(tmp_path):
    stream = frames(220)
    with (
        serve(SPEC, tmp_path) as server,
        Client(server.url).stream(watch="*", max_pending=200) as robot,
    ):
        robot.feed(stream[:10])
        server.limit_files(2000)
        for frame in stream[10:209]:
            robot.send(**frame)
        with pytest.raises(hordeclient.OutOfRoom, match="keeps 200 frames"):
            robot.step(**stream[209])
        with pytest.raises(hordeclient.OutOfRoom, match="dropped"):
            robot.step(**stream[210])
        with pytest.raises(hordeclient.BufferFull, match="disk"):
            robot.send(**stream[211])
        server.limit_files(None)
        assert robot.flush(30).step == 210
        last = robot.feed(stream[212:])
    kept = [*stream[:210], {"obs": stream[212]["obs"], "reset": True}, *stream[213:]]
    assert_allclose(last.array, learned(kept), rtol=1e-5)


@pytest.mark.parametrize("error", [StorageError, HordeError], ids=["507", "503"])
def test_no_frame_overtakes_one_that_was_refused_for_now(server, cable, monkeypatch, error):
    stream, chance, feed = frames(300), random.Random(2), Horde.feed

    def now_and_then(horde, frames):
        if chance.random() < 0.1:
            raise error("not now")
        return feed(horde, frames)

    with monkeypatch.context() as patched, Client(cable.url).stream(watch="*") as robot:
        patched.setattr(Horde, "feed", now_and_then)
        patched.setattr("hordeclient.stream.RETRY_SECONDS", 0.001)
        for position, frame in enumerate(stream):
            robot.send(**frame)
            if position == 200:
                cable.cut()
        last = robot.flush(60)
    assert_array_equal(last.array, learned(stream))


def test_a_second_robot_is_refused_and_a_restarted_one_is_heard(client):
    with client.stream() as robot:
        robot.step({"heat": 1})
        with pytest.raises(hordeclient.Conflict):
            client.stream()
        assert robot.step({"heat": 1}).step == 2
    with client.stream() as robot:
        restarted = robot.step({"heat": 1})
    assert (restarted.seq, restarted.step) == (0, 3)


def test_a_watcher_skips_to_the_newest_and_reconnects(client, cable):
    updates = Client(cable.url).watch("warm", hz=1000)
    assert next(updates).step == 0
    for frame in frames(5):
        client.step(**frame)
    cable.cut()
    last = client.step({"heat": 0.5}, action="left", watch="warm")
    update = next(update for update in updates if update.step == 6)
    assert (update.obs["heat"], update.action) == (0.5, "left")
    assert dict(update.predictions) == dict(last)
    updates.close()
    eventually(lambda: client.status()["readers"] == 0)
