"""`hold_error`, `score` and `estimated_error`, and `error` across cuts, against known returns."""

from itertools import islice

import numpy as np
import pytest
from pytest import approx

from benchmarks import problems
from horde import Horde
from tests.learners.test_auto import returns, rms, wave
from tests.marks import slow


@pytest.mark.parametrize("algorithm", ["auto", "td", "lstd"])
def test_the_three_errors_and_the_score(algorithm):
    signal = 5 + wave(4000)
    question = {"reward": "x", "horizon": 4, "average": True, "algorithm": algorithm}
    horde = problems.asking({"rate_hz": 1, "sensors": {"x": [4, 6]}}, question, {"q": {}})
    answers = horde.replay([{"obs": {"x": x}} for x in signal])[:, 0]
    true, weights = returns(signal, 4), 0.999 ** np.arange(4000)[::-1]
    true += 0.75 ** np.arange(4000)[::-1] * (answers[-1] - signal[-1])  # The open returns.
    guesses = answers, np.average(true, weights=weights), signal
    errors = [np.sqrt(np.average((true - guess) ** 2, weights=weights)) for guess in guesses]
    said = horde.question("q")
    assert [said["error"], said["baseline_error"], said["hold_error"]] == approx(errors, rel=0.02)
    assert said["score"] == approx(said["error"] / said["hold_error"])
    assert said["estimated_error"] == approx(said["error"], rel=0.01)
    assert horde.summary()["beat_baseline"] == (errors[0] < errors[2])


def test_only_a_plain_sum_has_a_hold_error_and_a_constant_has_no_score():
    horde = Horde({"rate_hz": 1, "sensors": {"x": [-1, 1], "flat": [0, 20]}})
    horde.add({"name": "ends", "reward": "x", "termination": 0.5})
    horde.add({"name": "flat", "reward": "flat", "horizon": 3, "average": True})
    horde.add({"name": "wave", "reward": "x", "horizon": 3, "average": True})
    horde.feed([{"obs": {"x": x, "flat": 12.3}} for x in wave(1000)])
    ends = horde.question("ends")
    assert ends["hold_error"] is None
    assert ends["score"] == approx(ends["error"] / ends["baseline_error"])
    assert [each["name"] for each in horde.questions(sort="-score")["questions"]][-1] == "flat"
    assert horde.question("flat")["score"] is None


@pytest.mark.parametrize("algorithm", ["td", "auto"])
@pytest.mark.parametrize("swing", [0, 1])
def test_cuts_do_not_flatter_the_error(algorithm, swing):
    """A sensor that rises through each episode lets `td` push its error beyond the cut."""
    spec = {"rate_hz": 30, "sensors": {"clock": [0, 100], "r": [0, 20]}}
    question = {"reward": "r", "horizon": 2, "average": True, "algorithm": algorithm}
    horde = problems.asking(spec, question, {"q": {}})
    signal = 12.3 + swing * wave(8500)
    frames = [
        {"obs": {"clock": t % 100, "r": signal[t]}, "reset": t % 100 == 0} for t in range(8000)
    ]
    true = rms((horde.replay(frames)[:, 0] - returns(signal, 60)[:8000])[-1000:])
    said = horde.question("q")
    if algorithm == "td":
        assert true > 1
        assert said["error"] is None
        assert "cut short" in said["note"]
        assert true / 2 < said["estimated_error"] < 2 * true
    else:
        assert true / 2 - 1e-5 < said["error"] < 2 * true + 1e-5


def test_cuts_do_not_hide_a_sound_error():
    signal = wave(4000)
    question = {"reward": "x", "horizon": 10, "average": True}
    horde = problems.asking({"rate_hz": 1, "sensors": {"x": [-1, 1]}}, question, {"q": {}})
    answers = horde.replay([{"obs": {"x": x}, "reset": t % 100 == 0} for t, x in enumerate(signal)])
    true = rms((answers[:, 0] - returns(signal, 10))[-1500:-50])
    assert true / 2 < horde.question("q")["error"] < 2 * true


@pytest.mark.parametrize(
    "fields", [{}, {"step_size": 0.1}, {"step_size": 0.003}], ids=["auto", "gq", "half learned"]
)
def test_a_policy_that_is_seldom_followed_still_has_an_estimated_error(fields):
    horde = problems.asking(problems.CART, fields, problems.BRAKING)
    frames = list(islice(problems.cart_frames(0), 6000))
    answers = horde.replay(frames)

    # One real run of braking from each recent state in which the robot began to brake.
    began = [t for t in range(4500, 5999) if frames[t + 1].get("action") == 2]
    starts = np.array([list(frames[t]["obs"].values()) for t in began])
    true = np.sqrt(
        np.mean((problems.cart_returns(starts, rollouts=1) - answers[began]) ** 2, axis=0)
    )
    for name, error in zip(problems.BRAKING, true, strict=True):
        said = horde.question(name)
        assert said["error"] is None
        assert error / 2.5 < said["estimated_error"] < 2.5 * error, name


@pytest.mark.parametrize("prob", [slow(0.5), None])
def test_a_stochastic_policy_has_an_estimated_error_with_or_without_prob(prob):
    """Rewards are independent, with a spread of √(3/16), so returns have that over √(1 − γ²)."""
    question = {"policy": {"a": 3, "b": 1}, "reward": 'action == "a"', "discount": 0.9}
    horde = problems.asking({"rate_hz": 1, "actions": ["a", "b"]}, question, {"q": {}})
    actions = np.random.default_rng(0).integers(2, size=6000)
    horde.feed([{"obs": {}, "action": action, "prob": prob} for action in actions])
    assert horde.question("q")["estimated_error"] == approx(np.sqrt(3 / 16 / 0.19), rel=0.25)
