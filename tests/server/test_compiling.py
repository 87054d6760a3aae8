"""Frames go on while a request waits for the compiler."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from horde.learners import warm_up
from tests.servers import serve_in_thread

QUESTION = {"name": "q", "reward": "x", "discount": 0.5}
SPEC = {"rate_hz": 10, "sensors": {"x": [0, 1]}, "questions": [QUESTION], "remember": 0}


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "/v1/questions", QUESTION | {"name": "td", "algorithm": "td"}),
        ("PATCH", "/v1/questions/q", {"interval": 0.9}),
        ("PATCH", "/v1/questions", {"names": ["q"], "step_size": 0.2}),
    ],
)
def test_no_frame_waits_for_the_compiler(monkeypatch, method, path, body):
    began, done = threading.Event(), threading.Event()
    with serve_in_thread(SPEC) as server, ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(warm_up, "prepare", lambda *_: began.set() or done.wait(60))
        asking = pool.submit(server.http.request, method, path, json=body)
        try:
            assert began.wait(20)
            frames = [{"obs": {"x": 0.5}}] * 5000  # Too many to be decoded on the event loop.
            assert server.http.post("/v1/frames", json=frames, timeout=20).is_success
            assert not asking.done()
        finally:
            done.set()
        assert asking.result().is_success
