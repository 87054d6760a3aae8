"""Several robots at one server."""

import json
from contextlib import ExitStack

import pytest
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import ConnectionClosed

from horde import Horde
from horde_api.server import limits
from tests.server.support import (
    SPEC,
    StalledSocket,
    exchange,
    frame,
    frames,
    many,
    open_socket,
    receive,
    refused_handshake,
    robot,
    status,
)
from tests.servers import eventually, serve_in_thread

ODD = 'a/b "c" ?&=\\ü'


@pytest.fixture(autouse=True)
def quick_pings(monkeypatch):
    monkeypatch.setattr(limits, "ROBOT_PING_SECONDS", 0.05)


@pytest.fixture(scope="module")
def fleet():
    """Three robots, which have sent 5, 7 and 9 frames. The unnamed one was last."""
    counts = {"r1": 5, ODD: 7, None: 9}
    with serve_in_thread(SPEC) as server:
        sent = [frame(i, robot=name) for name, count in counts.items() for i in range(count)]
        server.http.post("/v1/frames", json=sent).raise_for_status()
        yield server


def samples(server, **query):
    text = server.http.get("/metrics", params=query).text
    families = list(text_string_to_metric_families(text))
    assert len({family.name for family in families}) == len(families)
    return {
        (sample.name, *sorted(sample.labels.items())): sample.value
        for family in families
        for sample in family.samples
    }


@pytest.mark.parametrize("name", ["r1", ODD, "", None])
def test_each_reading_call_gives_what_the_horde_does_for_that_robot(fleet, name):
    query = {} if name is None else {"robot": name}
    obs = frame(1)["obs"]

    def read(path, **more):
        return fleet.http.get(f"/v1/{path}", params=query | more).raise_for_status().json()

    def own(method, *arguments, **options):
        return fleet.call(lambda horde: getattr(horde, method)(*arguments, robot=name, **options))

    assert read("predictions", actions=True) == own("predictions", actions=True)
    assert read("questions", sort="-error") == own("questions", sort="-error")
    assert read("questions/wall") == own("question", "wall")
    assert read("questions/wall/history") == own("history", "wall")
    assert read("status")["step"] == {"r1": 5, ODD: 7, "": 9, None: 21}[name]
    supposed = fleet.http.post("/v1/predictions", params=query, json={"obs": obs}).json()
    assert supposed == own("suppose", obs)


def test_an_unknown_robot_is_not_found(fleet):
    for path in ("predictions", "status", "names", "questions/wall", "questions/wall/weights"):
        reply = fleet.http.get(f"/v1/{path}?robot=r2")
        assert (reply.status_code, reply.json()["field"]) == (404, "robot")
    assert refused_handshake(fleet, "/v1/watch?robot=r2")[0] == 404
    assert fleet.http.delete("/v1/robots/r2").status_code == 404


def test_metrics_are_labelled_by_robot_and_carry_a_bounded_choice_of_predictions(
    fleet, monkeypatch
):
    found = samples(fleet, watch="wall")
    counts = {key[1:]: value for key, value in found.items() if key[0] == "horde_frames_total"}
    assert counts == {(("robot", "r1"),): 5, (("robot", ODD),): 7, (): 9}
    expected = fleet.call(lambda horde: horde.current(robot=ODD)["wall"])
    assert found["horde_prediction", ("question", "wall"), ("robot", ODD)] == expected
    assert not any(key[0] == "horde_prediction" for key in samples(fleet))
    monkeypatch.setattr(limits, "METRIC_PREDICTIONS", 7)
    found = samples(fleet, watch="*")
    assert sum(key[0] == "horde_prediction" for key in found) == 6
    assert found["horde_predictions_left_out",] == 3


def test_each_robot_has_one_writer(server):
    with robot(server, "robot=a&run=1") as a, robot(server, "robot=b&run=1") as b:
        assert exchange(a, frame(0, seq=0, run="1"))["robot"] == "a"
        assert exchange(b, [frame(0, seq=0), frame(1, seq=1, robot="b")])["step"] == 2
        assert exchange(b, frame(2, robot="c"))["status"] == 422
        code, detail = refused_handshake(server, "/v1/stream?robot=a&run=2")
        assert code == 409 and "'a'" in detail and "`robot`" in detail
        mixed = [frame(0, robot="c"), frame(0, robot="a")]
        assert server.http.post("/v1/frames", json=mixed).status_code == 409
        assert server.http.post("/v1/frames?robot=c", json=frame(0)).json()["step"] == 1
        with robot(server, "robot=a&run=1") as again:
            assert again.hello == {"step": 1, "next_seq": 1, "run": "1"}
            with pytest.raises(ConnectionClosed):
                a.recv(30)
            listed = server.http.get("/v1/robots").json()["robots"]
        assert exchange(b, frame(2, seq=2))["step"] == 3
    seen = [(each["name"], each["step"], each["connected"]) for each in listed]
    assert seen == [("a", 1, True), ("b", 2, True), ("c", 1, False)]
    assert refused_handshake(server, "/v1/stream?robot=")[0] == 422


def test_a_socket_writes_for_the_robots_that_its_frames_name(server):
    with robot(server, "each=true&watch=wall&run=1") as first:
        sent = [frame(0, robot="a", seq=4), frame(0, robot="b", seq=7), frame(1, robot="a", seq=5)]
        reply = exchange(first, sent)
        answered = [(each["robot"], each["seq"], each["step"]) for each in reply.pop("robots")]
        assert answered == [("a", 5, 2), ("b", 7, 1)]
        assert (reply["robot"], list(reply["predictions"])) == ("a", ["wall"])
        with robot(server, "run=2") as second:
            assert exchange(second, frame(0, robot="c"))["step"] == 1
            assert exchange(second, frame(0, robot="b"))["status"] == 409
            assert exchange(second, frame(0, robot=["b"]))["status"] == 422
        with robot(server, "run=1") as again:
            assert exchange(again, frame(1, robot="b", seq=8))["step"] == 2
            with pytest.raises(ConnectionClosed):
                first.recv(30)


@pytest.mark.parametrize("bad", [False, True])
def test_frames_that_queue_up_are_learned_together_and_one_at_fault_fails_alone(
    server, monkeypatch, bad
):
    lists, feed_robots = [], Horde.feed_robots
    monkeypatch.setattr(
        Horde, "feed_robots", lambda h, frames: lists.append(len(frames)) or feed_robots(h, frames)
    )
    sent = [frame(0, seq=3), {"obs": {"lihgt" if bad else "light": 1}}, frames(2), frame(1)]
    with ExitStack() as opened:
        sockets = [opened.enter_context(robot(server, f"robot=r{i}&watch=*")) for i in range(4)]

        def send_while_busy(_):
            for socket, message in zip(sockets, sent, strict=True):
                socket.send(json.dumps(message))
                assert socket.ping().wait(30)  # So the server has read what came before.
            server.http.get("/healthz")

        server.call(send_while_busy)
        replies = list(map(receive, sockets))
    assert lists == [3]
    assert [reply.get("step") for reply in replies] == [1, None if bad else 1, 2, 1]
    assert [reply["seq"] for reply in replies] == [3, None, None, None]
    for i in (0, 2, 3):
        own = server.http.get(f"/v1/predictions?robot=r{i}").json()
        assert replies[i]["predictions"] == own["predictions"]
    assert status(server)["step"] == 5 - bad


def test_a_robot_that_never_reads_holds_up_no_other(server, monkeypatch):
    monkeypatch.setattr(limits, "ROBOT_SILENCE_SECONDS", 60)
    server.http.post("/v1/questions", json=many(1000, "q" * 150))
    with StalledSocket(server, "/v1/stream?watch=*&robot=stalled") as stalled:
        for i in range(100):  # 16 MB of replies.
            stalled.send(frame(i))
        with robot(server, "robot=well") as well:
            assert [exchange(well, frame(i))["step"] for i in range(100)][-1] == 100
            own = server.http.get("/v1/status?robot=stalled").json()
        assert own["robot_connected"] and own["step"] < 100


def test_sockets_past_the_limit_are_refused_but_one_may_take_over(server, monkeypatch):
    monkeypatch.setattr(limits, "ROBOT_SOCKETS", 1)
    with robot(server, "robot=a&run=1"):
        assert refused_handshake(server, "/v1/stream?robot=b")[0] == 429
        with robot(server, "robot=a&run=1") as again:
            assert exchange(again, frame(0))["step"] == 1


def test_a_robot_is_removed_once_it_has_left_and_its_readers_are_told(server):
    with robot(server, "robot=a/b") as socket:
        exchange(socket, frame(0))
        assert server.http.delete("/v1/robots/a%2Fb").status_code == 409
    server.http.post("/v1/frames", json=[frame(i, robot="c") for i in range(2)])
    with open_socket(server, "/v1/watch?robot=a/b") as reader:
        seen = receive(reader)
        assert (seen["robot"], seen["step"]) == ("a/b", 1)
        assert server.http.delete("/v1/robots/a%2Fb").status_code == 204
        with pytest.raises(ConnectionClosed) as closed:
            reader.recv(30)
    assert closed.value.rcvd.code == 4004
    assert status(server)["robots"] == 1
    eventually(lambda: status(server)["readers"] == 0)
