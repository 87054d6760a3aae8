"""Each robot has its own stream, whatever the others do."""

import numpy as np
import pytest

from horde import Horde, InvalidInput, OutOfSequence, OverBudget, UnknownRobot
from horde.stream import streams
from tests.fleet.robots import NAMES, PAPERS, mixed, walks
from tests.runtime.world import MEASURES, SPEC, assert_close, assert_same, stream

TINY = {"rate_hz": 10, "sensors": {"x": [0, 1]}}
TD = {"name": "x", "reward": "x", "discount": 0.5, "algorithm": "td"}


def test_one_named_robot_is_as_one_without_a_name():
    named, unnamed = Horde(SPEC), Horde(SPEC)
    assert_close(named.replay(walks(300)["a"]), unnamed.replay(stream(300)), 0)
    assert_same(named, unnamed, 0)
    assert named.status()["memory"] == unnamed.status()["memory"]


def test_the_papers_algorithms_and_the_histories_are_each_robots_own():
    own, fleet = walks(150), Horde(SPEC)
    fleet.feed(mixed(own))
    assert fleet.status()["step"] == 450
    assert {each["name"]: each["step"] for each in fleet.robots()} == dict.fromkeys(NAMES, 150)
    for name, frames in own.items():
        alone, robot = Horde(SPEC), name or ""
        alone.feed(frames)
        assert fleet.status(robot=robot)["resets"] == alone.status()["resets"]
        assert fleet.latest(robot=robot) == alone.latest()
        for question in PAPERS:
            assert_close(fleet.weights(question, robot=robot), alone.weights(question))
            states = fleet.question(question, robot=robot), alone.question(question)
            assert_close(*np.array([[each[key] for key in MEASURES] for each in states], float))
        for question in ("change", "smooth"):
            ours, theirs = fleet.history(question, robot=robot), alone.history(question)
            assert (ours["step"], ours["reward"]) == (theirs["step"], theirs["reward"])


def test_a_list_gives_what_its_frames_give_one_by_one():
    frames, listed, stepped = mixed(walks(80)), Horde(SPEC), Horde(SPEC)
    assert_close(listed.replay(frames[:200]), [stepped.step(**each).array for each in frames[:200]])
    last = {each["robot"]: stepped.step(**each) for each in frames[200:]}
    for name, predictions in listed.feed_robots(frames[200:]).items():
        assert (predictions.robot, predictions.step) == (name, 80)
        assert_close(predictions.array, last[name].array)


def test_without_a_robot_the_answers_are_the_last_senders_and_the_measures_are_pooled():
    horde, frames = Horde(SPEC), mixed(walks(200, "abc"))
    horde.feed(frames)
    last = frames[-1]["robot"]
    assert horde.predictions() == horde.predictions(robot=last)
    assert horde.suppose({"light": 0.3})["robot"] == last
    pooled, own = horde.question("smooth"), [horde.question("smooth", robot=r) for r in "abc"]
    assert pooled["prediction"] == horde.current(robot=last)["smooth"]
    assert pooled["support"] == sum(each["support"] for each in own)
    squares = np.average([e["error"] ** 2 for e in own], weights=[e["support"] for e in own])
    assert pooled["error"] == pytest.approx(squares**0.5)
    ranked = [each["score"] for each in horde.questions(sort="score")["questions"]]
    assert [each for each in ranked if each] == sorted(filter(None, ranked))


def test_frames_count_once_for_each_robot_even_when_their_contents_are_forgotten(monkeypatch):
    monkeypatch.setattr(streams, "RESEND_WINDOW", 8)
    monkeypatch.setattr(streams, "LEAST_WINDOW", 4)
    own, horde = walks(20, "ab"), Horde(SPEC)
    horde.feed(mixed(own))
    assert horde.feed([*own["a"], *own["b"][-2:]]).resent == 22
    assert (horde.status(robot="b")["resent"], horde.status()["step"]) == (2, 40)
    for frame in (own["b"][0], own["b"][-1]):
        with pytest.raises(OutOfSequence, match="robot 'a': seq"):
            horde.feed([own["a"][0] | {"robot": "new"}, frame | {"robot": "a"}])
    assert horde.status()["robots"] == 2


def test_a_removed_robot_is_gone_and_its_name_is_free():
    own, horde, alone = walks(60, "ab"), Horde(SPEC), Horde(SPEC)
    horde.feed(mixed(own))
    for name in "ab":
        horde.remove_robot(name)
        with pytest.raises(UnknownRobot, match=f"'{name}'"):
            horde.current(robot=name)
    assert horde.robots() == []
    assert horde.position("a") == {"step": 0, "next_seq": 0, "run": None}
    again, expected = horde.feed(own["a"]), alone.feed(own["a"])
    assert (again.step, again.resent) == (60, 0)
    assert_close([again[name] for name in PAPERS], [expected[name] for name in PAPERS])


def test_one_robot_too_many_is_refused_until_another_is_removed():
    horde = Horde(TINY)
    horde.feed([{"obs": {}, "robot": str(i)} for i in range(1024)])
    with pytest.raises(OverBudget, match="up to 1,024 robots"):
        horde.step({}, robot="more")
    horde.remove_robot("7")
    assert horde.step({}, robot="more").step == 1


def test_each_robots_weights_count_in_the_budget():
    questions = [TD | {"name": str(i)} for i in range(200)]
    horde = Horde(TINY | {"questions": questions}, memory=20 << 20)
    used = []
    with pytest.raises(OverBudget, match="robot: another needs"):
        for i in range(20):
            horde.step({"x": 0}, robot=str(i))
            used.append(horde.status()["memory"]["used"])
    assert len(used) == len(horde.robots()) > 2
    assert np.diff(used).min() > 200 * horde.weights("0").nbytes
    with pytest.raises(OverBudget, match="200 questions need"):
        horde.add([TD | {"name": f"more{i}"} for i in range(200)])


@pytest.mark.parametrize("name", ["", 7, "a\nb", "x" * 1000])
def test_a_bad_name_is_refused(name):
    with pytest.raises(InvalidInput, match="robot: "):
        Horde(TINY).step({}, robot=name)


def drifting(machines, count):
    steps = np.random.default_rng(0).normal(0, 0.05, (count, machines, 3))
    return np.random.default_rng(1).normal(size=(machines, 3)) + steps.cumsum(axis=0)


def note_on(readings):
    spec = {"rate_hz": 10, "sensors": {"x": {"size": 3}}, "remember": 0}
    horde = Horde(spec | {"questions": [{"name": "x", "reward": "x[0]", "horizon": 1}]})
    horde.feed([{"obs": {"x": x}} for x in readings])
    state, is_noted = horde.question("x"), bool(horde.status()["notes"])
    assert ("`robot`" in (state["note"] or "")) == is_noted == (state["trust"]["kind"] == "guess")
    return " ".join(horde.status()["notes"])


@pytest.mark.parametrize("machines", [2, 5, 50])
def test_several_streams_passed_off_as_one_get_a_note(machines):
    turns = drifting(machines, 1000 // machines)
    assert f"of {machines} machines" in note_on(turns.reshape(-1, 3))
    shuffled = np.random.default_rng(0).permuted(np.indices(turns.shape[:2])[1], axis=1)
    if machines > 2:
        assert "`robot`" in note_on(
            np.take_along_axis(turns, shuffled[..., None], 1).reshape(-1, 3)
        )


def test_one_stream_gets_none():
    noise, t = np.random.default_rng(0).normal(size=(1000, 3)), np.arange(1000)[:, None]
    for readings in (
        drifting(1, 1000)[:, 0],
        noise,
        np.eye(3)[t[:, 0] % 3],
        np.sin(t / 2) + noise / 50,
    ):
        assert note_on(readings) == ""
