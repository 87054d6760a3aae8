"""The robot goes first, and the service answers while the horde is busy."""

import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from horde import Horde, StorageError
from horde_api.server import Access, Server
from horde_api.server.owner import Owner
from tests.server.support import (
    NAMES,
    SPEC,
    exchange,
    frame,
    many,
    refused_handshake,
    robot,
    status,
)
from tests.servers import Address


def test_the_robots_job_overtakes_those_that_wait():
    owner = Owner(lambda: Horde(SPEC))
    owner.start()
    owner.opened.result()
    order, busy, release = [], threading.Event(), threading.Event()
    owner.submit(lambda _: (busy.set(), release.wait()))
    busy.wait()
    for name in ("reader 1", "reader 2", "robot"):
        owner.submit(lambda _, name=name: order.append(name), robot=name == "robot")
    release.set()
    owner.stop()
    assert order == ["robot", "reader 1", "reader 2"]


def test_frames_that_never_let_up_do_not_starve_a_reader():
    owner, read = Owner(lambda: Horde(SPEC)), threading.Event()
    owner.start()
    owner.opened.result()

    def frame(_):
        if not read.is_set():
            owner.submit(frame, robot=True)

    owner.submit(frame, robot=True)
    owner.submit(lambda _: read.set())
    try:
        assert read.wait(10)
    finally:
        read.set()
        owner.stop()


def test_it_answers_while_one_job_takes_long(server):
    assert server.call(lambda _: server.http.get("/healthz").status_code) == 200


def test_it_is_alive_but_not_ready_while_the_horde_opens():
    release = threading.Event()
    server = Server(lambda: release.wait() and Horde(SPEC), port=0, access=Access())
    address = Address(server.port)
    with ThreadPoolExecutor() as pool, address.http as http:
        entering = pool.submit(server.__enter__)
        try:
            assert http.get("/healthz").status_code == 200
            assert http.get("/readyz").status_code == http.get("/v1/status").status_code == 503
            assert refused_handshake(address, "/v1/stream")[0] == 503
            assert refused_handshake(address, "/v1/watch")[0] == 503
            assert "horde_ready 0.0" in http.get("/metrics").text
            release.set()
            entering.result()
            assert http.get("/readyz").status_code == 200
        finally:
            release.set()
            server.__exit__()


def test_a_horde_that_cannot_open_frees_the_port():
    def fail():
        raise StorageError("the folder is damaged")

    server = Server(fail, port=0, access=Access())
    with pytest.raises(StorageError, match="damaged"), server:
        pass
    with pytest.raises(httpx.ConnectError), Address(server.port).http as http:
        http.get("/healthz")


def test_frames_and_health_checks_are_answered_during_a_bulk_registration(server):
    with ThreadPoolExecutor() as pool, robot(server) as socket:
        registering = pool.submit(server.http.post, "/v1/questions", json=many(6000))
        counts = set()
        while not registering.done():
            exchange(socket, frame(0))
            assert server.http.get("/healthz").status_code == 200
            counts.add(status(server)["questions"])
        assert registering.result().status_code == 201
    assert counts <= {3, 6003}
    # Slices that began to learn at different steps show that frames got in between them.
    first, last = (server.http.get(f"/v1/questions/q{i}").json()["support"] for i in (0, 5999))
    assert first > last


def test_metrics_count_the_stream_and_name_no_question(server):
    blind = {"obs": {"bump": 0, "ir": [0, 0]}, "action": 0, "seq": 9}
    with robot(server) as socket:
        for message in (frame(0, seq=0), frame(1, seq=1), frame(2, seq=8), blind, blind, {"x": 1}):
            exchange(socket, message)
        text = server.http.get("/metrics").text
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    expected = {
        ("horde_frames_total",): 4,
        ("horde_resent_frames_total",): 1,
        ("horde_refused_messages_total",): 1,
        ("horde_step_latency_seconds_count",): 5,
        ("horde_gaps_total",): 1,
        ("horde_resets_total", "seq"): 1,
        ("horde_skipped_transitions",): 1,
        ("horde_diverged_questions",): 0,
        ("horde_questions", "learning"): 3,
        ("horde_robot_connected",): 1,
    }
    assert {key: samples[key] for key in expected} == expected
    assert samples["process_resident_memory_bytes",] > samples["horde_memory_bytes",] > 0
    assert not any(name in text for name in NAMES)
    latency = status(server)["latency_ms"]
    assert 0 < latency["p50"] <= latency["p99"]
