"""A round of several robots' frames is learned at once, and gives what they give one by one."""

from contextlib import closing

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from horde.learners.fleet import Fleet
from horde.learners.local import LocalLearner
from horde.spec import Change, load_spec, parse_questions
from horde.stream.frames import FrameChecker, batches_of
from horde.stream.streams import Streams
from tests.runtime import world

ROBOTS = 5
SPECS = {
    "discrete": world.SPEC
    | {
        "questions": [
            *world.SPEC["questions"][:-1],
            {"name": "go", "policy": "right", "reward": "ir[0]", "discount": 0.7, "interval": 0.9},
            {"name": "td{i}", "for_each": {"i": {"count": 20}}, "algorithm": "td"}
            | {"reward": "light + {i}", "discount": 0.8, "features": "memory"},
        ]
    },
    "continuous": world.STEERED
    | {
        "questions": [
            world.STEERED["questions"][0] | {"for_each": {"a": ["auto", "gq"]}},
            world.STEERED["questions"][1],
        ]
    },
}


@pytest.fixture
def together(monkeypatch):
    """How many robots each call of a robot's learner has served."""
    counts, learn = [], LocalLearner.learn

    def counting(learner, frames, others):
        counts.append(1 + len(others))
        return learn(learner, frames, others)

    monkeypatch.setattr(LocalLearner, "learn", counting)
    return counts


def rounds(spec, count, robots=ROBOTS):
    """Each robot is at another point of its walk. Some miss a round, and the order varies."""
    walk = (world.steered_stream if spec.parts else world.stream)(count + 40 * robots)
    own = {f"r{i}": iter(walk[40 * i :]) for i in range(robots)}
    random, checker, streams = np.random.default_rng(0), FrameChecker(spec), Streams(spec)
    for _ in range(count):
        names = random.permutation(list(own))[random.random(robots) < 0.9].tolist()
        frames = streams.screen([checker.check(next(own[r]) | {"robot": r}) for r in names])
        for batch in batches_of(frames, robots):
            streams.accept(batch)
            yield batch


class Twins:
    """One fleet gets whole rounds, and the other their frames."""

    def __init__(self, raw, threads=1):
        self.spec = load_spec(raw)
        self.both = self.fast, self.plain = Fleet(self.spec, threads), Fleet(self.spec)
        for each in self.both:
            each.add(self.spec.questions, 0)

    def learn(self, batch):
        got = {"answer": self.fast.learn(batch), **self.fast.signals()}
        for i, frame in enumerate(batch):
            expected = {"answer": self.plain.learn([frame]), **self.plain.signals()}
            assert got.keys() == expected.keys()
            for key, row in expected.items():
                assert_array_equal(got[key][i], row[0], f"{key} of {frame.robot} at {frame.step}")

    def close(self):
        for robot in self.plain.robots:
            np.testing.assert_equal(*(each.measures(robot) for each in self.both))
            for name in self.plain.names:
                assert_array_equal(*(each.weights(name, robot) for each in self.both))
        for each in self.both:
            each.close()


@pytest.mark.parametrize("kind", SPECS)
def test_rounds_give_the_same_bits_as_single_frames(kind, together):
    with closing(Twins(SPECS[kind])) as twins:
        for batch in rounds(twins.spec, 200):
            twins.learn(batch)
        assert len(twins.fast.knowledge.lessons) == 2 + (kind == "discrete")
    assert together.count(ROBOTS) > 100


def test_threads_share_the_robots_blocks(together):
    wide = {"name": "q{i}", "for_each": {"i": {"count": 600}}, "algorithm": "gq", "horizon": 1}
    questions = [wide | {"policy": "right", "reward": "light + {i} / 600"}]
    with closing(Twins(world.SPEC | {"questions": questions}, threads=2)) as twins:
        for batch in rounds(twins.spec, 80):
            twins.learn(batch)
    assert ROBOTS in together


def test_a_cycle_is_read_from_each_robots_own_past(together):
    question = {"name": "x", "reward": "x", "horizon": 5}
    raw = {"rate_hz": 1, "sensors": {"x": [-3, 3]}, "questions": [question]}
    cycle = np.random.default_rng(0).normal(size=90)
    with closing(Twins(raw)) as twins:
        checker, streams = FrameChecker(twins.spec), Streams(twins.spec)
        for t in range(700):
            shifted = {"a": cycle[t % 90], "b": cycle[(t + 31) % 90]}
            batch = [checker.check({"obs": {"x": x}, "robot": r}) for r, x in shifted.items()]
            twins.learn(streams.screen(batch))
            streams.accept(batch)
        assert [each.basis.period for each in twins.fast.knowledge.lessons] == [90]
    assert together.count(2) > 650


def test_robots_whose_questions_lie_in_other_lanes_go_apart(together):
    """Those that join after a removal have no gap where the others do."""
    with closing(Twins(SPECS["discrete"])) as twins:
        late = parse_questions([world.latecomers("late")[i] for i in (0, 1, 3)], twins.spec)
        changed = next(each for each in twins.spec.questions if each.name == "smooth")
        for t, batch in enumerate(rounds(twins.spec, 150)):
            if batch := [frame for frame in batch if frame.robot < "r3" or t >= 60]:
                twins.learn(batch)
            for each in twins.both:
                if t == 30:
                    each.remove(["light@0.2", "td3", "to_bump_gq"])
                if t == 90:
                    each.add(late, each.knowledge.memory.step)
                if t == 110:
                    each.change(Change.parse(changed, {"step_size": 0.1, "interval": 0.5}))
            if t == 70:
                together.clear()
    assert max(together) == 3


@pytest.mark.parametrize("question", [{"algorithm": "lstd"}, {"reward": 'pred("smooth")'}])
def test_with_lstd_or_pred_each_robot_goes_alone(question, together):
    questions = [world.SPEC["questions"][2], {"name": "q", "reward": "light", "discount": 0.5}]
    questions[1] |= question | {"features": ["bias", {"raw": ["light"]}]}
    with closing(Twins(world.SPEC | {"questions": questions})) as twins:
        for batch in rounds(twins.spec, 30):
            twins.learn(batch)
    assert set(together) == {1}


def test_a_snapshot_stays_as_it_was_while_rounds_are_learned():
    with closing(Twins(SPECS["discrete"])) as twins:
        for t, batch in enumerate(rounds(twins.spec, 150)):
            twins.learn(batch)
            if t == 50:
                slow, quick = (each.snapshot() for each in twins.both)
                expected = list(quick.parts())
        got = list(slow.parts())

    def by_place(parts):
        return {(p.robot, p.learner, *p.names): (p.after, p.arrays) for p in parts if p.robot}

    np.testing.assert_equal(by_place(got), by_place(expected))


def test_batches_are_runs_or_rounds_in_order():
    spec = load_spec(world.SPEC)
    checker, names = FrameChecker(spec), "abcabcaaaabbcbadab"
    frames = Streams(spec).screen([checker.check({"obs": {}, "robot": r}) for r in names])
    cut = ["".join(frame.robot for frame in batch) for batch in batches_of(frames, 3)]
    assert cut == ["a", "b", "cab", "ca", "aaa", "bb", "cba", "dab"]
