"""The recent frames and learning curves behind the dashboard's plots."""

import tracemalloc

import numpy as np
import pytest

from horde import Horde
from horde.runtime.history import CURVE_POINTS, MOST_FRAMES, history_bytes
from tests.runtime.world import SPEC, assert_close, latecomers, stream


def test_history_holds_what_was_answered_and_paid_however_frames_came():
    frames = stream(90)
    rows = Horde(SPEC).replay(frames)
    horde = Horde(SPEC)
    horde.feed(frames[:70])
    horde.remove("light@0.2")  # Every later column moves.
    for frame in frames[70:]:
        horde.step(**frame)
    history = horde.history("light@1")
    assert history["step"] == list(range(1, 91))
    assert history["time"] == [frame["time"] for frame in frames]
    assert_close(history["prediction"], rows[:, 1])
    for i, frame in enumerate(frames):
        if i == 0 or frame["obs"]["light"] is None:
            assert history["followed"][i] is None
        else:
            assert history["reward"][i] == pytest.approx(frame["obs"]["light"])
            assert history["gamma"][i] == pytest.approx(0.9)
    assert horde.history("light@1", after=66)["reward"] == history["reward"][66:]


def test_replay_gives_the_signals_that_history_does():
    frames, horde = stream(150), Horde(SPEC)
    for frame in frames:
        horde.step(**frame)
    _, signals = Horde(SPEC).replay_with_signals(frames)
    for column, name in enumerate(horde.current()):
        for series, values in signals.items():
            assert_close(np.array(horde.history(name)[series], float), values[:, column])


def test_a_new_question_under_an_old_name_inherits_no_history():
    frames, horde = stream(70), Horde(SPEC)
    horde.add(latecomers("x"))
    horde.feed(frames[:60])
    horde.remove("x.go")
    horde.add(latecomers("x"))
    horde.feed(frames[60:])
    history = horde.history("x.go")
    assert (history["step"], history["curve"]["step"]) == (list(range(61, 71)), [])


def test_a_long_run_keeps_its_beginning_in_the_curve_within_the_stated_memory():
    question = {"name": "q{i}", "reward": "x", "discount": 0.5, "for_each": {"i": {"count": 1000}}}
    horde = Horde({"rate_hz": 10, "sensors": {"x": {}}})
    horde.add(question | {"algorithm": "td"})  # It takes no memory of its own for a batch.
    tracemalloc.start()
    for _ in range(200):
        horde.feed([{"obs": {"x": 1.0}}] * 50)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 1.1 * history_bytes(1000)
    history = horde.history("q7")
    assert history["step"][-MOST_FRAMES:] == list(range(10_001 - MOST_FRAMES, 10_001))
    steps, errors = history["curve"]["step"], history["curve"]["error"]
    assert (len(steps), steps[0], steps[-1]) == (CURVE_POINTS, 50, 10_000)
    assert np.diff(steps).max() < 1500
    assert errors[-1] < errors[1] / 10
