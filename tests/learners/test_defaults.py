"""Known answers, and the default safeguards. benchmarks/defaults.py has the long runs."""

import numpy as np
import pytest
from pytest import approx

from benchmarks import problems
from horde import Horde
from tests.marks import slow

OFF_POLICY = ["gq", "gtd", "ptd", "pq"]
TEXTBOOK = {"aux_decay": 0, "trace_limit": None}


def test_two_transitions_by_hand():
    """Only the second has δ = 1. Its trace is (γλρ, 1) = (0.5·0.8·0.5, 1), and α is 0.1."""
    horde = Horde(
        {
            "rate_hz": 1,
            "sensors": {"s": {}, "r": {}, "gamma": {}},
            "actions": ["go", "other"],
            "features": {"default": [{"one_hot": {"of": "s", "size": 3}}]},
        }
    )
    question = {"reward": "r", "discount": "gamma", "lambda": 0.8, "alpha": 0.1}
    horde.add({"name": "q", "policy": {"go": 0.25, "other": 0.75}, **question})
    horde.step({"s": 0, "r": 0, "gamma": 1})
    horde.step({"s": 1, "r": 0, "gamma": 0.5}, action="go", prob=0.5)
    horde.step({"s": 2, "r": 1, "gamma": 0}, action="go", prob=0.5)
    weights = horde.weights("q")
    assert weights[0, :2] == approx([0.02, 0.1])
    assert np.count_nonzero(weights) == 2


@pytest.mark.parametrize(("cut", "value"), [("reset", 10), ("terminal", 1)])
def test_a_reset_truncates_and_a_terminal_frame_ends(cut, value):
    horde = Horde({"rate_hz": 1, "questions": [{"name": "q", "reward": 1, "discount": 0.9}]})
    frames = [{"obs": {}, cut: cut == "terminal" or t % 5 == 0} for t in range(4000)]
    if cut == "terminal":  # Episodes of one transition.
        frames[::2] = [{"obs": {}}] * 2000
    assert horde.feed(frames)["q"] == approx(value, rel=1e-3)


@pytest.mark.parametrize("prob", [True, False])
@pytest.mark.parametrize("sticky", [False, slow(True)])
def test_the_corridor_is_solved_without_tuning(sticky, prob):
    variants = {
        f"{algorithm}@{lam}": {"algorithm": algorithm, "lambda": lam}
        for algorithm in (OFF_POLICY if prob else ["gq"])
        for lam in (0, 0.9, 1)
    }
    horde = problems.asking(problems.CORRIDOR, problems.STEPS_TO_END, variants)
    problems.run(horde, problems.corridor_frames(0, sticky, prob), 100_000)
    assert problems.corridor_errors(horde).max() < 0.1


def test_the_textbook_update_diverges_in_the_corridor_and_is_marked():
    horde = problems.asking(
        problems.CORRIDOR, problems.STEPS_TO_END, {"q": {**TEXTBOOK, "alpha": 0.05}}
    )
    problems.run(horde, problems.corridor_frames(0), 30_000)
    assert horde.question("q")["status"] == "diverged"
    assert horde.predictions()["predictions"]["q"] is None

    horde.update("q", restart=True, step_size=0.1, trace_limit=1, aux_decay=0.1)
    problems.run(horde, problems.corridor_frames(1), 60_000)
    assert horde.question("q")["status"] == "learning"
    assert problems.corridor_errors(horde)[0] < 0.1


def test_a_long_run_of_the_policy_is_learned_as_well_without_prob():
    """Over slowly drifting, noisy tiles, a correction paid a step early would run away."""
    rng, answers = np.random.default_rng(0), []
    readings = np.sin(np.arange(3000)[:, None] / 200 + np.arange(20)) + rng.normal(
        0, 0.08, (3000, 20)
    )
    spec = {"rate_hz": 1, "sensors": {"x": {"size": 20, "range": [-1, 1]}}, "actions": ["a", "b"]}
    question = {"policy": "a", "reward": 1, "horizon": 200, "average": True}
    for prob in (1, None):
        horde = problems.asking(spec | {"remember": 0}, question, {"q": {}})
        answers.append(
            horde.replay([{"obs": {"x": x}, "action": 0, "prob": prob} for x in readings])
        )
    assert answers[1] == approx(answers[0], abs=1e-4)
    assert 0.5 < answers[1].max() < 1.2


def test_the_star_needs_the_gradient_correction():
    variants = {"default": {}, "one_step": {"lambda": 0}, "uncorrected": {"aux_ratio": 0}}
    horde = problems.asking(problems.star_spec(6) | {"remember": 0}, problems.FOR_EVER, variants)
    largest = problems.run(horde, problems.star_frames(0, 6), 60_000)
    statuses = [horde.question(name)["status"] for name in variants]
    assert statuses == ["learning", "learning", "diverged"]
    assert largest[:2].max() < 125


def test_a_large_star_turns_cautious_unless_the_user_chose_the_settings():
    variants = {"default": {"lambda": 0}, "chosen": {"lambda": 0, "aux_decay": 0.1}}
    horde = problems.asking(problems.star_spec(20), problems.FOR_EVER, variants)
    largest = problems.run(horde, problems.star_frames(0, 20), 150_000)
    assert horde.question("default")["status"] == "cautious"
    assert horde.question("chosen")["status"] != "cautious"
    assert largest[0] < 500 < largest[1]


@pytest.mark.parametrize("algorithm", OFF_POLICY)
def test_the_safeguards_leave_a_stochastic_policy_unbiased(algorithm):
    """Under π the reward is 1 half the time, so with γ = 0.9 the value is 5.

    The robot takes that action one time in ten, so ρ reaches 5 and the trace limit acts.
    """
    rng = np.random.default_rng(0)
    horde = Horde({"rate_hz": 1, "actions": ["rare", "common"]})
    question = {"reward": 'action == "rare"', "discount": 0.9, "algorithm": algorithm}
    horde.add({"name": "q", "policy": {"rare": 1, "common": 1}, **question})
    actions = (rng.random(50_000) > 0.1).astype(int).tolist()
    frames = [{"obs": {}, "action": a, "prob": (0.1, 0.9)[a]} for a in actions]
    assert horde.replay(frames)[20_000:].mean() == approx(5, rel=0.05)


@pytest.mark.parametrize("spike", [1e4, 1e12, 1e30, float("inf")])
@pytest.mark.parametrize("at", [0, 1, 500])
def test_one_spike_does_not_stop_learning(spike, at):
    """The reward is the sensor's last value, which the features hold, so the answer is exact."""
    rng = np.random.default_rng(1)
    spec = {
        "rate_hz": 1,
        "sensors": {"x": {}, "r": {}},
        "actions": ["a", "b"],
        "features": {"default": ["bias", {"raw": ["x"]}]},
    }
    variants = {name: {"algorithm": name, "policy": "a"} for name in OFF_POLICY} | {"td": {}}
    horde = problems.asking(spec, {"reward": "r", "discount": 0.5}, variants)
    x, actions = rng.uniform(-1, 1, 3000), rng.integers(2, size=3000).tolist()
    sensed = np.where(np.arange(3000) == at, spike, x)
    horde.feed(
        [
            {"obs": {"x": sensed[t], "r": x[t - 1]}, "action": actions[t], "prob": 0.5}
            for t in range(3000)
        ]
    )
    assert {horde.question(name)["status"] for name in variants} == {"learning"}
    low, high = problems.answers_at(horde, [{"x": -1}, {"x": 1}])
    assert (high - low) / 2 == approx(np.ones(5), abs=0.35)  # The next reward is x; the rest noise.
    assert np.abs(high + low).max() / 2 < 0.4


@pytest.mark.parametrize("prob", [1e-6, 1e-300])
def test_one_very_unlikely_action_does_not_stop_learning(prob):
    variants = {f"{n}:{a}": {"algorithm": n, "policy": a} for n in OFF_POLICY for a in "ab"}
    for name in ("ptd:a", "ptd:b", "pq:a", "pq:b"):
        variants[name]["lambda"] = 0  # With traces these two never settle, even here.
    spec = {"rate_hz": 1, "actions": ["a", "b"]}
    horde = problems.asking(spec, {"reward": 1, "discount": 0.5}, variants)
    actions = np.random.default_rng(0).integers(2, size=3000).tolist()
    frames = [{"obs": {}, "action": action, "prob": 0.5} for action in actions]
    frames[20] = {"obs": {}, "action": "a", "prob": prob}
    assert horde.feed(frames).array == approx(np.full(8, 2), rel=1e-3)
    assert [horde.question(name)["skipped"] for name in variants] == [0, 0, 1, 0, 1, 0, 1, 0]
    assert "`prob`" in horde.question("gtd:a")["note"]


@pytest.mark.parametrize("algorithm", ["gtd", "ptd", "pq"])
def test_a_question_says_when_it_needs_prob(algorithm):
    horde = problems.asking(
        problems.CORRIDOR, problems.STEPS_TO_END, {"q": {"algorithm": algorithm}}
    )
    problems.run(horde, problems.corridor_frames(0, prob=False), 50)
    question = horde.question("q")
    assert (question["skipped"], question["support"], question["prediction"]) == (49, 0, 0)
    assert "`prob`" in question["note"]
