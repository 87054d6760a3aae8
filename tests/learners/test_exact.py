"""The engine gives what the textbook updates give."""

import numpy as np
import pytest

from horde import Horde
from tests.learners.world import ACTIONS, ALGORITHMS, SPEC, Judged, relative_error, stream

TOLERANCE = 1e-4


def assert_agree(questions, frames):
    horde = Horde(SPEC)
    horde.add([question.definition for question in questions])
    frames = list(frames)
    expected = [[question.step(frame) for question in questions] for frame in frames]
    errors = relative_error(horde.replay(frames), expected)
    assert errors.max() < TOLERANCE, dict(zip((q.name for q in questions), errors, strict=True))
    return horde


@pytest.mark.parametrize("kind", ["sparse", "dense", "mixed"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_follows_its_textbook_update(algorithm, kind):
    questions = [
        Judged("varying", algorithm, kind),
        Judged("one_action", algorithm, kind, 1, 1, policy="a", alpha=0.002),
        Judged("annealed", algorithm, kind, 2, 2, anneal=300),
    ]
    horde = assert_agree(questions, stream(ALGORITHMS.index(algorithm), 2000))
    for question in questions:
        theta = question.judge.theta.reshape(question.slots, -1)
        weights = np.atleast_2d(horde.weights(question.name))[:, : theta.shape[1]]
        assert np.abs(weights - theta).max() < TOLERANCE * np.abs(theta).max()


@pytest.mark.parametrize("algorithm", ["gq", "pq"])
def test_general_state_action_features(algorithm):
    questions = [
        Judged("varying", algorithm, "general"),
        Judged("b", algorithm, "general", 1, 1, "b"),
    ]
    horde = assert_agree(questions, stream(5, 2000))
    assert horde.weights("b").ndim == 1


@pytest.mark.parametrize("algorithm", ["gq", "pq"])
@pytest.mark.parametrize("kind", ["mixed", "general"])
def test_greedy_policies(algorithm, kind):
    """Real-valued features keep the actions' values apart, so rounding changes no choice."""
    assert_agree([Judged("greedy", algorithm, kind, policy="greedy")], stream(6, 1000))


@pytest.mark.parametrize("algorithm", ["gtd", "ptd"])
def test_state_values_without_a_policy_need_no_prob(algorithm):
    assert_agree([Judged("q", algorithm, "mixed", policy=None)], stream(7, 500, prob=False))


@pytest.mark.parametrize(
    ("algorithm", "prob"), [*((name, True) for name in ALGORITHMS), ("gq", False)]
)
def test_safeguards_follow_their_definition(algorithm, prob):
    def question(name, **safeguards):
        return Judged(name, algorithm, "sparse", alpha=0.01, **safeguards)

    guarded, plain = question("guarded", aux_decay=0.5, trace_limit=0.04), question("plain")
    assert_agree([guarded, plain], stream(8, 1500, prob=prob))
    assert relative_error(guarded.judge.theta, plain.judge.theta) > 0.01  # They did act.


def test_w_may_decay_by_more_than_a_float_can_hold():
    """Each step keeps 0.55 of w, so 1,000 steps scale it by 1e-260."""
    questions = [Judged(f"q{i}", "gq", "sparse", i, alpha=0.01, aux_decay=10 * i) for i in range(2)]
    assert_agree(questions, stream(9, 1000))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_shared_trace_splits_at_a_skip_and_joins_again(algorithm):
    """Forty questions have one trace, except that the reward of every fourth goes missing."""
    questions = [Judged(f"q{i}", algorithm, "mixed", variant=i % 4) for i in range(40)]
    horde, judges = Horde(SPEC), questions[:4]
    horde.add([question.definition for question in questions])
    (block,) = horde._learner.robots[None].learners["engine"].directory.index.blocks
    got, expected, shared = [], [], []
    for frame in stream(10, 1500):
        got.append(horde.step(**frame).array)
        expected.append([question.step(frame) for question in judges] * 10)
        shared.append(block["shared"])
    assert relative_error(got, expected).max() < TOLERANCE
    assert {-1, 1} <= set(np.diff(shared))


@pytest.mark.parametrize("seed", range(4))
def test_questions_come_go_freeze_and_restart_mid_window(seed):
    rng, horde, present = np.random.default_rng(seed), Horde(SPEC), {}
    algorithms = ["gq", rng.choice(ALGORITHMS)]
    worst = largest = 0

    def made(name):
        variant, trace, policy = rng.integers(4), rng.integers(2), rng.choice(["varying", *ACTIONS])
        arguments = name, str(rng.choice(algorithms)), "mixed", variant, trace, str(policy)
        return lambda: Judged(*arguments, alpha=0.002)

    for t, frame in enumerate(stream(seed, 1200)):
        event = rng.random()
        if event < 0.02 and len(present) < 30:
            makers = {f"q{t}.{i}": made(f"q{t}.{i}") for i in range(rng.choice([1, 2, 20]))}
            horde.add([make().definition for make in makers.values()])
            present |= {name: (make(), make) for name, make in makers.items()}
        elif event < 0.06 and present:
            name = str(rng.choice(list(present)))
            question, make = present[name]
            if event < 0.04:
                for gone in list(present)[:: rng.choice([2, 40])]:
                    horde.remove(gone)
                    del present[gone]
            elif event < 0.05:
                question.frozen = not question.frozen
                horde.update(name, frozen=question.frozen)
            elif not question.frozen:
                horde.update(name, restart=True)
                present[name] = make(), make
        got = horde.step(**frame)
        for name, (question, _) in present.items():
            expected = question.step(frame)
            worst, largest = max(worst, abs(got[name] - expected)), max(largest, abs(expected))
    assert worst < TOLERANCE * largest


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_what_if_and_action_values(algorithm):
    question = Judged("q", algorithm, "mixed")
    *frames, supposed = stream(11, 301)
    horde = assert_agree([question], frames)
    then = horde.suppose(supposed["obs"], actions=True)
    assert then["predictions"]["q"] == pytest.approx(question.value(supposed["obs"]), rel=TOLERANCE)
    for answer, frame in ((then, supposed), (horde.predictions(actions=True), frames[-1])):
        if question.by_action:
            q = question.phis(frame["obs"]) @ question.judge.theta
            assert list(answer["q"]["q"].values()) == pytest.approx(q, rel=TOLERANCE)
            assert answer["best"]["q"] == ACTIONS[q.argmax()]
        else:
            assert "q" not in answer["q"]
