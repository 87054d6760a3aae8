"""Clocks as robots have them: each gives true seconds, or the cause is named."""

import re

import numpy as np
import pytest

from horde import Horde
from horde.spec import load_spec
from horde.stream.frames import FrameChecker
from horde.stream.sequence import Sequencer

SPEC = {
    "rate_hz": 10,
    "sensors": {"distance": [0, 20], "bump": [0, 1]},
    "actions": ["forward", "back"],
    "questions": [{"name": "wall", "policy": "forward", "termination": "bump > 0", "reward": "dt"}],
}
STEPS = np.arange(6000)
TRUE = 1.7e9 + 0.33 + STEPS / 10


def on_arrival(sizes):
    """Frames reach the one who stamps them in bursts of these sizes, a millisecond apart."""
    ends = np.cumsum(np.resize(sizes, len(STEPS)))
    last = ends[np.searchsorted(ends, STEPS, side="right")]
    return last / 10 - (last - STEPS) / 1000


CLOCKS = {
    "true": TRUE,
    "whole seconds": np.floor(TRUE),
    "quarter seconds": np.floor(4 * TRUE) / 4,
    "float32": (2e8 + STEPS / 10).astype(np.float32).astype(float),
    "stuck": 0 * TRUE,
    "stuck for a while": np.where((STEPS > 500) & (STEPS < 5900), TRUE[500], TRUE),
    **{f"bursts of {size}": on_arrival([size]) for size in (2, 3, 4, 6, 50)},
    "bursts of any size": on_arrival(np.random.default_rng(0).integers(1, 13, 999)),
    "a stall now and then": on_arrival([1] * 30 + [12]),
}


def walk(times, seqs=STEPS):
    """The README's robot. From a distance of 5 it needs five frames, which is 0.5 s."""
    rng, distance = np.random.default_rng(0), 5
    for time, seq in zip(times, seqs, strict=True):
        action = "back" if rng.random() < 1 / 3 else "forward"
        distance = 10 if distance == 0 else min(distance + (-1 if action == "forward" else 1), 20)
        obs = {"distance": distance, "bump": distance == 0}
        yield {"obs": obs, "action": action, "time": time, "seq": seq}


def screened(times):
    spec = load_spec(SPEC)
    check = FrameChecker(spec).check
    return Sequencer(spec).screen([check({"obs": {}, "time": time}) for time in times])


@pytest.mark.parametrize("clock", CLOCKS)
def test_the_answer_is_in_true_seconds(clock):
    algorithm = "auto" if clock == "bursts of any size" else "lstd"  # Studies take far longer.
    horde = Horde(SPEC | {"questions": [SPEC["questions"][0] | {"algorithm": algorithm}]})
    horde.feed(list(walk(CLOCKS[clock])))
    answer = horde.suppose({"distance": 5, "bump": 0})["predictions"]["wall"]
    assert answer == pytest.approx(0.5, rel=0.1)
    status = horde.status()
    if clock == "stuck":
        assert "stood still for 5,999 frames" in status["notes"][0]
    else:
        assert (status["notes"], status["measured_rate_hz"]) == ([], pytest.approx(10, rel=0.1))
    if "any size" not in clock and "stall" not in clock:
        assert status["resets"].get("time_gap", 0) <= 1


@pytest.mark.parametrize("clock", CLOCKS)
def test_dt_is_right_on_average(clock):
    frames = screened(CLOCKS[clock])
    assert np.mean([each.dt for each in frames if not each.first]) == pytest.approx(0.1, rel=0.02)


@pytest.mark.parametrize(
    "intervals",
    [
        np.random.default_rng(0).uniform(0.03, 0.17, 500),
        np.array([0.01] * 200 + [3] + [0.01] * 200 + [60] + [0.01] * 200),
        np.array([0.1] * 20 + [0.6] + [0.1] * 20),
    ],
    ids=["jitter", "ten times as fast, with pauses", "a pause"],
)
def test_true_times_are_believed(intervals):
    frames = screened(np.cumsum([0, *intervals]))[1:]
    assert [each.first for each in frames] == list(intervals > 0.5)
    found = [each.dt for each in frames if not each.first]
    assert found == pytest.approx(intervals[intervals <= 0.5])


def test_a_coarse_clock_still_shows_a_pause_and_a_wrong_rate():
    paused = screened(np.floor(STEPS[:200] / 10 + 3 * (STEPS[:200] >= 104)))
    assert [i for i, each in enumerate(paused) if each.first] == [0, 104]
    horde = Horde(SPEC | {"remember": 0})
    horde.feed(list(walk(np.floor(STEPS / 100))))
    assert "come at 100 Hz" in horde.status()["notes"][0]


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        (list(walk(1000 * TRUE[:50], STEPS[:50])), "`time` rises by 100,.*milliseconds"),
        (list(walk(TRUE[:50], 3 * STEPS[:50])), "`seq` rises by 3,"),
        (list(walk(-TRUE[:50], STEPS[:50])), "`time` runs backwards"),
        ([{"obs": {}, "reset": True}] * 50, "each says `reset`"),
        ([{"obs": {}, "terminal": True}] * 50, "each follows one that says `terminal`"),
        ([{"obs": {}, "run": str(i)} for i in range(50)], "each names another `run`"),
    ],
)
def test_a_stream_that_teaches_nothing_is_told_why(frames, cause, caplog):
    horde = Horde(SPEC)
    horde.feed(frames)
    (warning,) = caplog.messages
    for text in (warning, horde.status()["notes"][0], horde.question("wall")["note"]):
        assert re.search(f"othing was learned from the last (5|49) frames: {cause}", text)
    horde.feed([{"obs": {}}] * 2)
    assert "last 49" not in horde.question("wall")["note"]


def test_a_restart_within_a_burst_changes_nothing(tmp_path):
    frames, twin = list(walk(CLOCKS["bursts of 6"]))[:100], Horde(SPEC)
    for part in (frames[:33], frames[33:]):
        with Horde(SPEC, data=tmp_path) as horde:
            assert dict(horde.feed(part)) == pytest.approx(dict(twin.feed(part)), rel=1e-5)
            assert horde.status()["resets"] == twin.status()["resets"]
