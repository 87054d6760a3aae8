"""Starting on an old folder with an edited spec."""

import copy

import pytest

from horde import Horde, StorageError
from horde.store import recorded_frames
from tests.runtime.world import (
    SPEC,
    as_if_killed,
    assert_much_the_same,
    assert_same,
    contents,
    latecomers,
    stream,
)

FRAMES = stream(300)
HEAT = {"name": "warm", "reward": "heat", "horizon": 1, "algorithm": "td"}


def edited(edit):
    spec = copy.deepcopy(SPEC)
    edit(spec)
    return spec


@pytest.fixture
def folder(tmp_path):
    """A checkpoint at step 100, and as many frames again that are only in the log."""
    with Horde(SPEC, data=tmp_path / "data") as horde:
        horde.feed(FRAMES[:100])
        horde.checkpoint()
        horde.feed(FRAMES[100:200])
        return as_if_killed(tmp_path / "data", tmp_path / "killed")


def assert_goes_on(horde):
    twin = Horde(SPEC)
    twin.feed(FRAMES)
    horde.feed(FRAMES[200:])
    assert_much_the_same(horde, twin)


def test_a_new_sensor_feature_set_and_question_just_work(folder):
    spec = copy.deepcopy(SPEC)
    spec["sensors"] = {"heat": [0, 50], **spec["sensors"]}
    spec["features"]["plain"] = ["bias"]
    spec["questions"] += [HEAT, HEAT | {"name": "flat", "features": "plain"}]
    for _ in range(2):
        with Horde(spec, data=folder) as horde:
            assert_goes_on(horde)
            # The new question's default features cover the new sensor; the old keep theirs.
            assert horde.weights("warm").size > horde.weights("to_bump_gtd").size
            assert "default features" in horde.status()["notes"][0]
            assert horde.add(SPEC["questions"])["created"] == []
            horde.update("smooth", step_size=0.1)
    spec["sensors"]["cold"] = [0, 1]
    with Horde(spec, data=folder) as horde:
        assert_goes_on(horde)
        assert horde.step({"heat": 20, "cold": 1})["warm"] > 0
    frames = list(recorded_frames(folder)[1])
    assert frames[3]["obs"] == FRAMES[3]["obs"]
    assert frames[-1]["obs"] == {"heat": 20, "cold": 1}


def test_backfill_reads_frames_from_before_a_sensor_was_added(folder):
    spec = SPEC | {"sensors": {"heat": {}, **SPEC["sensors"]}}
    twin = Horde(spec)
    twin.add(latecomers("x"))
    twin.feed(FRAMES)
    with Horde(spec, data=folder) as horde:
        horde.feed(FRAMES[200:])
        horde.add(latecomers("x"), backfill=True)
        horde.wait_for_backfill(30)
        assert_same(horde, twin, 1e-4, names=twin.select("x.*").names)  # Only these read `heat`.


def backfilled(folder, before, after, obs, questions):
    """Record 3,000 frames under one spec and 600 under another, then backfill."""
    with Horde(before, data=folder) as horde:
        horde.feed([{"obs": {"x": 0.5}}] * 3000)
    with Horde(after, data=folder) as horde:
        horde.feed([{"obs": obs}] * 600)
        horde.add(questions, backfill=True)
        horde.wait_for_backfill(30)
        found = {each["name"]: each for each in horde.questions()["questions"]}
        with Horde(after, data=as_if_killed(folder, folder.with_name("killed"))) as revived:
            assert_same(revived, horde)
    return found


def test_backfill_leaves_out_frames_of_another_rate(tmp_path):
    before = {"rate_hz": 10, "sensors": {"x": [0, 1]}}
    question = {"name": "q", "reward": "dt", "horizon": 2, "algorithm": "td", "step_size": 1}
    after = before | {"rate_hz": 100}
    found = backfilled(tmp_path / "data", before, after, {"x": 0.5}, question)["q"]
    assert (found["prediction"], found["support"]) == (pytest.approx(2, rel=0.01), 599)
    assert "from step 3,000 on: before that, rate_hz was 10" in found["note"]


def test_backfill_starts_with_the_newest_sensor_that_a_question_needs(tmp_path):
    before = {"rate_hz": 10, "sensors": {"x": [0, 1]}}
    after = before | {"sensors": {"x": [0, 1], "new": [0, 1]}}
    half = {"reward": "x", "horizon": 1, "average": True, "algorithm": "td", "features": ["bias"]}
    questions = [
        half | {"name": "linked"},
        half | {"name": "old"},
        half | {"name": "tiled", "features": "default"},
        half | {"name": "rewarded", "reward": 'new + 0 * pred("linked")'},
    ]
    found = backfilled(tmp_path / "data", before, after, {"x": 0.5, "new": 0.5}, questions)
    assert [each["support"] for each in found.values()] == [599, 3599, 599, 599]
    assert [each["prediction"] for each in found.values()] == pytest.approx([0.5] * 4, rel=0.01)
    assert found["old"]["note"] is None and "no sensor 'new'" in found["tiled"]["note"]


def test_a_sensor_that_nothing_uses_may_go(folder):
    with Horde(SPEC | {"sensors": {"spare": {}, **SPEC["sensors"]}}, data=folder) as horde:
        horde.step(**FRAMES[200] | {"obs": FRAMES[200]["obs"] | {"spare": 3}})
    with Horde(SPEC, data=folder) as horde:
        assert_goes_on(horde)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda s: s["sensors"].update(light=[0, 2]), "sensor 'light' was"),
        (lambda s: s["sensors"]["ir"].update(size=3), "sensor 'ir' was"),
        (lambda s: s["sensors"]["mode"]["values"].reverse(), "sensor 'mode' was"),
        (lambda s: s["sensors"].pop("mode"), "gone.*mode"),
        (lambda s: s["actions"].reverse(), "actions were"),
        (lambda s: s["actions"].append("jump"), "actions were"),
        (lambda s: s["features"]["memory"].pop(), "feature set 'memory' was edited"),
        (lambda s: s["features"].update(default=["bias"]), "feature set 'default' was edited"),
        (lambda s: s.update(rate_hz=20), "rate_hz was 10"),
        (lambda s: s["questions"][1].update(discount=0.6), "'change'.*0.5 there and 0.6 here"),
    ],
)
def test_an_edit_that_would_change_what_was_learned_stops_the_start(folder, edit, message):
    before = contents(folder)
    with pytest.raises(StorageError, match=message):
        Horde(edited(edit), data=folder)
    assert contents(folder) == before


def test_the_spec_does_not_undo_what_the_api_did(folder):
    with Horde(SPEC, data=folder) as horde:
        horde.remove("change")
        horde.update("smooth", step_size=0.5, frozen=True)
    for _ in range(2):
        with Horde(SPEC, data=folder) as horde:
            assert "change" not in horde.current()
            smooth = horde.question("smooth")
            assert (smooth["step_size"], smooth["status"]) == (0.5, "frozen")
            removed, changed = horde.status()["notes"]
            assert removed.endswith("'change'") and changed.endswith("'smooth'")
    with Horde(edited(lambda s: s["questions"][1].update(discount=0.6)), data=folder) as horde:
        assert horde.question("change")["discount"] == 0.6


def test_a_new_step_size_in_the_spec_keeps_what_was_learned(folder):
    twin = Horde(SPEC)
    twin.feed(FRAMES[:200])
    twin.update("smooth", step_size=0.02)
    twin.feed(FRAMES[200:])
    with Horde(edited(lambda s: s["questions"][2].update(step_size=0.02)), data=folder) as horde:
        horde.feed(FRAMES[200:])
        assert_same(horde, twin)


def test_a_question_dropped_from_the_spec_is_kept(folder):
    with Horde(edited(lambda s: s["questions"].pop(1)), data=folder) as horde:
        assert_goes_on(horde)
        assert "no longer in the spec" in horde.status()["notes"][0]
