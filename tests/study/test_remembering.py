"""What a memory gives: rest, glitches, units, many inputs and late questions do no harm."""

import numpy as np
import pytest
from pytest import approx

from horde import Horde
from tests.study.lead import LEAD, lead_error, lead_frames, lead_horde


def supposed(horde):
    points = np.linspace(-0.9, 0.9, 7)
    return horde.suppose([{"x": x, "y": 0.3} for x in points])["predictions"]["lead"], points


def test_a_long_rest_erases_nothing():
    horde = lead_horde(remember=1024)
    horde.feed(lead_frames(700)[0])
    horde.feed([{"obs": {"x": 0.3, "y": 0.3}}] * 30_000)
    answers, points = supposed(horde)
    assert answers == approx(points, abs=0.02)
    assert horde.status()["study"]["remembered"] <= 1024
    frames, x = lead_frames(100, seed=1)
    assert lead_error(horde.replay(frames)[:, 0], x, last=60) < 0.05


@pytest.mark.parametrize("span", [[-1, 1], {}])
@pytest.mark.parametrize(("sensor", "count", "at"), [("y", 6, 400), ("x", 1, 400), ("x", 1, 3)])
def test_glitches_leave_no_mark(span, sensor, count, at):
    frames, x = lead_frames(4000)
    for frame in frames[at : at + count]:
        frame["obs"][sensor] = 65535
    assert lead_error(lead_horde({sensor: span}).replay(frames)[:, 0], x) < 0.02


@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0), (1, 1.7e9)])
def test_an_input_s_unit_and_offset_do_not_matter(unit, offset):
    frames, x = lead_frames(400)
    for frame in frames:
        frame["obs"]["x"] = frame["obs"]["x"] * unit + offset
    assert lead_error(lead_horde({"x": {}}).replay(frames)[:, 0], x) < 0.02


@pytest.mark.parametrize("start", [0, 1e6])
@pytest.mark.parametrize("algorithm", ["auto", "lstd"])
def test_equal_counters_do_not_spoil_least_squares(algorithm, start):
    frames, x = lead_frames(4000)
    for t, frame in enumerate(frames):
        frame["obs"] |= {"a": start + 1000 * t, "b": start + 1000 * t}
    horde = lead_horde({"a": {}, "b": {}}, questions=[])
    own = {"features": ["bias", {"raw": ["x", "a", "b"]}]} if algorithm == "lstd" else {}
    horde.add(LEAD | {"algorithm": algorithm, "discount": 0.5} | own)
    assert lead_error(horde.replay(frames)[:, 0], x, last=3000) < 0.15  # The rest is unknowable.


@pytest.mark.parametrize("noise", [0, 0.01])
def test_events_beyond_the_range_count_once_they_recur(noise):
    rng = np.random.default_rng(0)
    signal = np.where(rng.random(20_000) < 1 / 200, 50, rng.normal(0.1, noise, 20_000))
    question = {"name": "q", "reward": "y", "horizon": 20, "average": True}
    horde = Horde(
        {"rate_hz": 1, "sensors": {"y": [0, 1]}, "questions": [question], "remember": 4096}
    )
    answers = horde.replay([{"obs": {"y": y}} for y in signal])[:, 0]
    assert answers[10_000:].mean() == approx(signal.mean(), rel=0.25)


def test_the_order_of_the_sensors_changes_no_answer():
    frames, x = lead_frames(700)
    others = np.random.default_rng(1).uniform(-1, 1, (700, 63))
    names = [f"s{i}" for i in range(63)]
    for frame, row in zip(frames, others.tolist(), strict=True):
        frame["obs"] |= dict(zip(names, row, strict=True))
    answers = []
    for order in (["x", "y", *names], [*names[:33], "x", *names[33:], "y"]):
        sensors = {name: [-1, 1] for name in order}
        horde = Horde({"rate_hz": 1, "sensors": sensors, "questions": [LEAD]})
        answers.append(horde.replay(frames)[:, 0])
    assert answers[0] == approx(answers[1], abs=1e-4)
    assert lead_error(answers[0], x, last=100) < 0.1


def test_one_telling_input_is_found_among_two_thousand():
    readings = np.random.default_rng(0).uniform(-1, 1, (900, 2000))
    readings[1:, 7] = readings[:-1, 1500]
    spec = {"rate_hz": 1, "sensors": {"x": {"size": 2000, "range": [-1, 1]}}}
    horde = Horde(spec | {"questions": [LEAD | {"reward": "x[7]"}]})
    answers = horde.replay([{"obs": {"x": x}} for x in readings])[:, 0]
    assert lead_error(answers, readings[:, 1500], last=100) < 0.1


@pytest.mark.parametrize("alone", [True, False])
def test_a_new_question_answers_well_at_once(alone):
    frames, x = lead_frames(700)
    horde = lead_horde(questions=[] if alone else [LEAD | {"name": "first", "discount": 0.5}])
    horde.feed(frames[:650])
    horde.add(LEAD)
    answers, points = supposed(horde)
    assert answers == approx(points, abs=0.02)
    assert lead_error(horde.replay(frames[650:660])[:, -1], x[:660], last=10) < 0.05


def test_questions_added_one_by_one_share_one_lesson():
    frames, x = lead_frames(400)
    horde = lead_horde()
    horde.feed(frames[:300])
    for i, frame in enumerate(frames[300:350]):
        horde.add(LEAD | {"name": f"q{i}", "reward": f"y * {i + 1}"})
        horde.step(**frame)
    assert len(horde._learner.knowledge.lessons) == 1
    assert lead_error(horde.replay(frames[350:])[:, -1] / 50, x, last=50) < 0.05


def test_a_long_cycle_is_learned_from_its_last_turn():
    cycle = np.random.default_rng(0).uniform(-1, 1, 300)
    horde = Horde({"rate_hz": 1, "sensors": {"y": [-1, 1]}, "questions": [LEAD]})
    answers = horde.replay([{"obs": {"y": y}} for y in np.tile(cycle, 5)])[:, 0]
    assert lead_error(answers, np.roll(cycle, -1)) < 0.1


def test_a_machine_that_has_changed_is_known_as_it_is_now():
    horde, (frames, x) = lead_horde(), lead_frames(4500)
    for frame in frames[3000:]:
        frame["obs"]["y"] *= -1
    assert lead_error(-horde.replay(frames)[:, 0], x) < 0.4


def test_what_a_model_knew_stands_in_a_narrower_life(tmp_path):
    horde = lead_horde()
    horde.feed(lead_frames(600)[0])
    horde.save(tmp_path / "lead.horde")
    loaded, frames = Horde.load(tmp_path / "lead.horde"), lead_frames(800, seed=1)[0]
    assert loaded.status()["study"]["remembered"] == 0
    loaded.feed([{"obs": {"x": 0.3, "y": 0.3 + frame["obs"]["x"] / 100}} for frame in frames])
    loaded.study()
    answers, points = supposed(loaded)
    assert answers == approx(points, abs=0.02)
    assert loaded.suppose({"x": -0.8, "y": -0.8})["novelty"] < 1


def test_novelty_says_where_the_robot_has_not_been():
    horde, turns = lead_horde(), np.random.default_rng(0).uniform(0, 2 * np.pi, 600)
    assert horde.step({"x": 0.8, "y": 0}).novelty is None
    seen = [horde.step({"x": 0.8 * np.cos(a), "y": 0.8 * np.sin(a)}).novelty for a in turns]
    assert np.mean(np.array(seen[300:]) < 1) > 0.97
    places = [{"x": 0, "y": 0.8}, {"y": 0.8}, {"x": 0, "y": 0}, {"x": 3, "y": 0}]
    assert [each > 1 for each in horde.suppose(places)["novelty"]] == [False, False, True, True]
    assert horde.step({"x": 0, "y": 0}).novelty == horde.status()["novelty"] > 1
