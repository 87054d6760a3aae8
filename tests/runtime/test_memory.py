"""No frame takes more memory than was counted when the questions were added."""

import tracemalloc

import numpy as np
import pytest

from horde import Horde, OverBudget
from horde.features import extent
from horde.spec import load_spec
from horde.store import recorded_frames
from tests.runtime.world import SPEC, as_if_killed, assert_close, assert_same, stream

INDICES, ARRAY = {"k": {"indices": 1000}}, {"a": {"size": 8192}}
ONE = {"name": "q", "reward": 1, "discount": 0, "algorithm": "td"}


def spec_of(sensors, raw):
    return {"rate_hz": 10, "sensors": sensors, "features": {"default": [{"raw": raw}]}}


def peak_of(work):
    """NumPy reports all that it asks for, touched or not."""
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module", autouse=True)
def compiled():
    Horde(SPEC)


@pytest.mark.parametrize(
    ("sensors", "raw", "readings"),
    [
        (INDICES, ["k"] * 2000, [{"k": np.ones(1_000_000, int)}]),
        (INDICES, ["k"] * 200, [{"k": range(1000)}] * 3 + [{"k": [1]}] * 70 + [{"k": range(999)}]),
        ({"k": {"indices": 200_000}}, ["k"], [{"k": range(n)} for n in [9, 200_000, 1000] * 3]),
        (ARRAY, ["a"] * 15, [{"a": np.ones(8192)}, {}] * 10),
    ],
    ids=["one index repeated", "one sensor repeated", "all indices", "real values"],
)
def test_what_was_counted_is_enough_for_any_frame(sensors, raw, readings):
    def learn():
        horde = Horde(spec, memory=1 << 30)
        horde.add(ONE)
        counted = horde.status()["memory"]["used"]
        assert horde.feed(frames).step == len(frames)
        assert horde.status()["memory"]["used"] == counted
        return counted

    spec = load_spec(spec_of(sensors, raw) | {"remember": 0})  # A memory shrinks to fit a budget.
    frames = [{"obs": {name: np.array(value) for name, value in obs.items()}} for obs in readings]
    counted, peak = peak_of(learn)
    assert peak < 1.25 * counted  # The frames' own copies are not counted.
    with pytest.raises(OverBudget):
        Horde(spec, memory=int(0.9 * counted)).add(ONE)


def test_a_frame_that_repeats_an_index_is_learned_and_recovered_as_if_it_did_not(tmp_path):
    spec = spec_of(INDICES, ["k"] * 2000) | {"questions": [ONE]}
    twin = Horde(spec)
    twin.feed([{"obs": {"k": [1]}}] * 2)
    with Horde(spec, data=tmp_path / "data") as horde:
        horde.feed([{"obs": {"k": [1] * 1_000_000}}] * 2)
        with Horde(spec, data=as_if_killed(tmp_path / "data", tmp_path / "killed")) as revived:
            assert revived.current()["q"] == twin.current()["q"] > 0


def test_a_list_of_nearly_empty_frames_is_small_in_memory_and_in_the_log(tmp_path):
    spec = spec_of({"a": {"size": 262_144}, "x": {}}, ["x"]) | {"questions": [ONE]}
    frames = [{"obs": {"x": i} if i % 2 else {}} for i in range(200)]  # 420 MB if laid out.
    with Horde(spec, data=tmp_path) as horde:
        _, peak = peak_of(lambda: horde.feed(frames))
        assert peak < 30e6
        assert horde.status()["log"]["bytes"] < 100_000
        assert horde.latest()["obs"] == {"x": 199}
        recorded = recorded_frames(tmp_path)[1]
        assert [next(recorded)["obs"] for _ in range(2)] == [{}, {"x": 1}]


def test_slices_that_share_a_feature_set_pay_for_it_once():
    horde = Horde(spec_of(ARRAY, ["a"] * 4), memory=50_000_000)
    questions = horde.prepare(ONE | {"name": "q{i}", "for_each": {"i": {"count": 4}}})
    *_, added = horde.add_gradually(questions, size=1)
    assert len(added["created"]) == 4


def test_short_batches_change_no_answer(monkeypatch):
    spec, frames = SPEC | {"questions": SPEC["questions"][:-1]}, stream(300)
    twin = Horde(spec)
    expected, signals = twin.replay_with_signals(frames)
    monkeypatch.setattr(extent, "_LISTED", 7)
    horde = Horde(spec)
    found, found_signals = horde.replay_with_signals(frames)
    np.testing.assert_array_equal(found, expected)
    assert_close(found_signals["reward"], signals["reward"])
    assert_same(horde, twin)
