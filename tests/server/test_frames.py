import json

import msgpack
import numpy as np
import pytest

from horde import Horde
from tests.server.support import (
    NAMES,
    SPEC,
    exchange,
    frame,
    frames,
    many,
    receive,
    refused_handshake,
    robot,
    status,
)


@pytest.fixture
def reference():
    with Horde(SPEC) as horde:
        yield horde


def test_the_socket_answers_as_the_library_does(server, reference):
    with robot(server, "watch=*&actions=true") as socket:
        assert socket.hello == {"step": 0, "next_seq": 0, "run": None}
        for seq in range(30):
            reference.feed([frame(seq)])
            reply = exchange(socket, frame(seq, seq=seq))
            assert reply == {"seq": seq, **reference.predictions(actions=True)}
    assert list(reply["q"]) == ["wall"] and reply["predictions"]["light@2s"] > 0
    with robot(server) as socket:
        assert socket.hello == {"step": 30, "next_seq": 30, "run": None}
        novelty = reference.feed([frame(30)]).novelty
        assert exchange(socket, frame(30)) == {"seq": None, "step": 31, "novelty": novelty}


def test_http_answers_for_the_last_frame(server, reference):
    reference.feed(frames(30))
    reply = server.http.post("/v1/frames?watch=w*&watch=ir[1]:next&actions=true", json=frames(30))
    assert reply.json() == {"seq": None, **reference.predictions(["wall", "ir*"], actions=True)}
    assert server.http.get("/v1/predictions").json() == reference.predictions()


def test_a_what_if_changes_nothing(taught, reference):
    reference.feed(frames(40))
    obs = frame(3)["obs"]
    supposed = taught.http.post("/v1/predictions?actions=true", json={"obs": obs}).json()
    assert supposed == reference.suppose(obs, actions=True) != reference.predictions(actions=True)
    assert taught.http.get("/v1/predictions?actions=true").json() == reference.predictions(
        actions=True
    )
    for bad in ({}, [], {"ob": obs}, {"obs": {"ligt": 1}}):
        assert taught.http.post("/v1/predictions", json=bad).status_code == 422


def test_binary_is_answered_in_msgpack_and_text_in_json(server, reference):
    with robot(server, "watch=wall") as socket:
        socket.send(msgpack.packb(frames(9)))
        reference.feed(frames(9))
        assert msgpack.unpackb(socket.recv(30)) == {"seq": None, **reference.predictions("wall")}
        assert exchange(socket, frame(9))["step"] == 10


def test_packed_replies_carry_names_only_when_they_change(server, reference):
    def packed(i):
        socket.send(json.dumps(frame(i)))
        return msgpack.unpackb(socket.recv(30))

    with robot(server, "watch=light*&watch=wall&packed=true") as socket:
        assert packed(0)["names"] == ["light@2s", "wall"]
        server.http.post("/v1/questions", json=many(1, "unwatched"))
        reply = packed(1)
        assert "names" not in reply
        assert np.frombuffer(reply["predictions"], "<f4").tolist() == pytest.approx(
            reference.feed(frames(2)).array[[0, 2]]
        )
        server.http.delete("/v1/questions/wall")
        reply = packed(2)
        assert reply["names"] == ["light@2s"] and len(reply["predictions"]) == 4


@pytest.mark.parametrize(
    ("message", "seq", "code", "said"),
    [
        ("{", None, 400, "JSON"),
        (b"\xc1", None, 400, "msgpack"),
        (msgpack.packb({1: 2}), None, 400, "msgpack"),
        (msgpack.packb({b"obs": {}}), None, 422, "obs"),
        ("[]", None, 422, "empty"),
        ("7", None, 422, "frame"),
        (json.dumps(frame(0, seq=5, prob=1.2)), 5, 422, "prob"),
        (json.dumps(frame(0, seq=10**30)), None, 422, "seq"),
        (json.dumps(frame(0, action="up")), None, 422, "up"),
        (json.dumps({"obs": {"ir": [1, 2, 3]}}), None, 422, "ir"),
        (json.dumps([frame(0, seq=0), {"seq": 1, "obs": {"ligt": 1}}]), 1, 422, "light"),
    ],
)
def test_a_bad_frame_changes_nothing_and_leaves_the_socket_open(taught, message, seq, code, said):
    with robot(taught) as socket:
        for _ in range(2):
            socket.send(message)
            data = socket.recv(30)
            reply = msgpack.unpackb(data) if isinstance(message, bytes) else json.loads(data)
            assert (reply["seq"], reply["status"]) == (seq, code) and said in reply["detail"]
    assert status(taught)["step"] == 40


def test_nan_null_and_infinity_are_ordinary_readings(server):
    with robot(server, "watch=*") as socket:
        for i, light in enumerate([0.5, float("nan"), None, float("inf"), 0.5], 1):
            assert exchange(socket, {"obs": {"light": light}})["step"] == i
    assert server.http.get("/v1/questions/light@2s").json()["skipped"] == 3


def test_a_diverged_question_answers_null(server):
    wild = {"name": "wild", "reward": "light", "discount": 0.9, "alpha": 1000}
    server.http.post("/v1/questions", json=wild)
    with robot(server, "watch=wild") as socket:
        assert exchange(socket, frames(200))["predictions"] == {"wild": None}
        socket.send(msgpack.packb(frame(0)))
        assert msgpack.unpackb(socket.recv(30))["predictions"] == {"wild": None}
    assert "horde_diverged_questions 1.0" in server.http.get("/metrics").text


def test_a_resent_frame_is_acknowledged_and_a_different_one_refused(server):
    with robot(server) as socket:
        for seq in range(3):
            exchange(socket, frame(seq, seq=seq))
        assert exchange(socket, frame(1, seq=1)) == {"seq": 1, "step": 3, "resent": True}
        clash = exchange(socket, frame(7, seq=0))
        assert (clash["status"], clash["next_seq"]) == (409, 3)
    reply = server.http.post("/v1/frames", json=frame(7, seq=0))
    assert (reply.status_code, reply.json()["next_seq"]) == (409, 3)


def test_frames_sent_without_waiting_are_answered_in_order(server):
    with robot(server) as socket:
        for seq in range(200):
            socket.send(json.dumps(frame(seq, seq=seq)))
        assert [receive(socket)["seq"] for _ in range(200)] == list(range(200))


def test_a_large_reply_holds_every_question(server):
    server.http.post("/v1/questions", json=many(1200))
    reply = server.http.post("/v1/frames?watch=*", json=frames(3)).json()
    assert list(reply["predictions"]) == NAMES + [f"q{i}" for i in range(1200)]
    expected = server.call(lambda horde: horde.predictions())
    assert reply["predictions"] == expected["predictions"]
    assert server.http.get("/v1/predictions").json() == expected


def test_a_bad_query_refuses_the_handshake(taught):
    code, detail = refused_handshake(taught, "/v1/stream?packed=maybe")
    assert code == 422 and "packed" in detail and "maybe" in detail
