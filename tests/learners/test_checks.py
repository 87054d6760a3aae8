"""What a question says of its own answer, against returns computed by brute force."""

import math

import numpy as np
import pytest
from pytest import approx

from benchmarks import problems
from horde import Horde
from tests.learners.world import SPEC, Judged, stream


def brute_force(values, rewards, gammas, followed):
    """Return the error, the baseline's error and the coverage. Entry t is the step into frame t.

    Each start's return runs until the robot leaves π, and is completed by the prediction there.
    """
    last, rows = len(values) - 1, []
    for start in range(last):
        total, reach, end = 0.0, 1.0, start
        while end < last and followed[end + 1] and reach > 1e-12:
            end += 1
            total += reach * rewards[end]
            reach *= gammas[end]
        if end > start:
            cut = reach if end < last else 0
            rows.append(
                (
                    0.999 ** (last - 1 - start),
                    total + reach * values[end],
                    values[start],
                    reach,
                    cut,
                )
            )
    weights, returns, predicted, unseen, cut = np.array(rows).T

    def mean(x):
        return np.average(x, weights=weights)

    error = math.sqrt(mean((returns - predicted) ** 2))
    return error, math.sqrt(mean((returns - mean(returns)) ** 2)), 1 - mean(unseen), 1 - mean(cut)


@pytest.mark.parametrize(("policy", "scale"), [(None, 1), ("a", 0.6)])
def test_error_baseline_and_coverage(policy, scale):
    question = Judged("q", "gq" if policy else "td", "mixed", policy=policy).definition
    horde, frames = Horde(SPEC), list(stream(0, 2500, prob=False))
    horde.add(question | {"discount": f"{scale} * d[0]"})
    values = horde.replay(frames)[:, 0].astype(float)
    r, beta, z, d = np.array([[f["obs"][k][0] for k in ("r", "beta", "z", "d")] for f in frames]).T
    gammas = scale * d * (1 - beta) * [not f.get("terminal") for f in frames]
    followed = np.isfinite(r) & [
        not f["reset"] and (not policy or f["action"] == 0) for f in frames
    ]
    error, baseline, coverage, uncut = brute_force(values, r + beta * z, gammas, followed)

    said = horde.question("q")
    assert said["error"] == approx(error / uncut if policy else error, rel=1e-3)
    assert said["baseline_error"] == approx(baseline, rel=1e-3)
    assert said["coverage"] == approx(coverage, rel=1e-3)


def test_the_baseline_sees_a_small_spread_about_a_large_mean():
    rng = np.random.default_rng(0)
    horde = Horde({"rate_hz": 1, "sensors": {"x": {}}})
    horde.add({"name": "q", "reward": "x", "discount": 0})
    horde.feed([{"obs": {"x": x}} for x in rng.normal(12_000, 1, 4000)])
    assert horde.question("q")["baseline_error"] == approx(1, rel=0.1)


@pytest.mark.parametrize(("sticky", "claim"), [(False, "estimated_error"), (True, "error")])
def test_a_half_learned_corridor_claims_no_small_error(sticky, claim):
    """A robot that does not stick to its actions shows too little of any return for an `error`."""
    horde = problems.asking(problems.CORRIDOR, problems.STEPS_TO_END, {"q": {"algorithm": "gq"}})
    frames, judged = problems.corridor_frames(0, sticky), 0
    for _ in range(30):
        problems.run(horde, frames, 200)
        true_error = problems.corridor_errors(horde)[0] * np.sqrt(np.mean(problems.TRUE_STEPS**2))
        said = horde.question("q")
        assert sticky or said["error"] is None
        if true_error > 5 and said[claim] is not None:
            judged += 1
            assert said[claim] > true_error / 2, said
    assert judged >= 10


def test_a_stochastic_policy_has_an_error_only_with_prob():
    rng = np.random.default_rng(0)
    question = {"name": "q", "policy": {"a": 3, "b": 1}, "reward": 'action == "a"', "discount": 0}
    errors = []
    for prob in (0.5, None):
        horde = Horde({"rate_hz": 1, "actions": ["a", "b"], "questions": [question], "remember": 0})
        horde.feed([{"obs": {}, "action": a, "prob": prob} for a in rng.integers(2, size=6000)])
        errors.append(horde.question("q")["error"])
    assert errors[0] == approx(math.sqrt(0.75 * 0.25), rel=0.1)  # The reward's spread under π.
    assert errors[1] is None


def test_surprise_jumps_only_for_the_signal_that_changed():
    rng = np.random.default_rng(0)
    horde = Horde({"rate_hz": 1, "sensors": {"a": {}, "b": {}}})
    horde.add([{"name": name, "reward": name, "discount": 0.5, "step_size": 0.01} for name in "ab"])
    horde.feed([{"obs": {"a": a, "b": b}} for a, b in rng.normal(size=(3000, 2))])
    assert horde.question("a")["surprise"] < 0.7
    horde.feed([{"obs": {"a": a + 6, "b": b}} for a, b in rng.normal(size=(12, 2))])
    assert horde.question("a")["surprise"] > 2 > 0.7 > horde.question("b")["surprise"]


def test_support_terminations_and_their_notes():
    horde = Horde({"rate_hz": 1, "sensors": {"end": {}}, "actions": ["a", "b", "c"]})
    base = {"reward": 1, "termination": "end"}
    policies = {"a": "a", "ab": {"a": 1, "b": 1}, "c": "c", "greedy": "greedy", "own": None}
    horde.add([{"name": name, "policy": policy, **base} for name, policy in policies.items()])
    horde.feed([{"obs": {"end": 0}}, *({"obs": {"end": a == "b"}, "action": a} for a in "aabaaab")])
    said = {question["name"]: question for question in horde.questions()["questions"]}
    assert [said[name]["support"] for name in policies] == [5, 2, 0, 0, 7]
    assert [said[name]["terminations"] for name in ("a", "ab", "own")] == [0, 2, 2]
    assert "No support" in said["c"]["note"]
    assert "never terminated" in said["a"]["note"]
    assert said["own"]["note"] is None


@pytest.mark.parametrize(
    ("field", "bad", "word", "skipped"),
    [
        ("reward", None, "reward", 1),
        ("reward", 1e300, "reward", 1),
        ("outcome", None, "outcome", 1),
        ("termination", 1.5, "termination", 1),
        ("discount", -0.1, "discount", 1),
        ("lambda", None, "lambda", 1),
        ("policy", -1, "policy", 2),  # Both the transition into the frame and the one out of it.
    ],
)
def test_a_bad_value_is_skipped_and_explained(field, bad, word, skipped):
    horde = Horde({"rate_hz": 1, "sensors": {"x": {}}, "actions": ["a"]})
    sound = {"policy": "a", "reward": 1, "outcome": 1, "termination": 0.5}
    value = {"a": "x"} if field == "policy" else "x"
    horde.add([{**sound, "name": "sound"}, {**sound, "name": "q", field: value}])
    horde.feed([{"obs": {"x": x}, "action": "a"} for x in (0.5, 0.5, bad, 0.5, 0.5)])
    said = horde.question("q")
    assert (said["skipped"], said["support"], said["status"]) == (skipped, 4 - skipped, "learning")
    assert word in said["note"]
    assert horde.question("sound")["support"] == 4


def test_an_outcome_is_read_only_on_termination():
    horde = Horde({"rate_hz": 1, "sensors": {"end": {}, "z": {}}})
    horde.add({"name": "q", "outcome": "z", "termination": "end"})
    episode = [{"obs": {"end": 0}}, {"obs": {"end": 1, "z": 7}}]
    assert horde.feed(episode * 500)["q"] == approx(7, rel=1e-3)
    assert horde.question("q")["skipped"] == 0
