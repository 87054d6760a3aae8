"""The scores against returns computed by brute force."""

import numpy as np
import pytest

from horde.logs.returns import Curves, Errors


def run(scorer, *series, chunk=37):
    """Feed one question's predictions, rewards, discounts and `followed`, in uneven chunks."""
    columns = [np.float32(values)[:, None] for values in series]
    for start in range(0, len(columns[0]), chunk):
        scorer.add(*(column[start : start + chunk] for column in columns))
    return scorer


def results(*series):
    return {name: values[0] for name, values in run(Errors(1), *series).results().items()}


def complete_returns(rewards, gammas, followed):
    """G at each frame whose return ended, with γ = 0, before anything cut it; else NaN."""
    returns = np.full(len(rewards), np.nan)
    for t in reversed(range(len(rewards) - 1)):
        if followed[t + 1] == 1:
            returns[t] = rewards[t + 1] + (gammas[t + 1] and gammas[t + 1] * returns[t + 1])
    return returns


def rms(errors):
    return np.sqrt(np.nanmean(errors**2))


@pytest.mark.parametrize("seed", range(5))
def test_options_are_scored_exactly_and_only_where_followed_to_their_end(seed):
    random = np.random.default_rng(seed)
    predictions, rewards = random.normal(3, 2, (2, 2000))
    gammas = np.where(random.random(2000) < 0.15, 0, random.uniform(0.97, 1, 2000))
    followed = random.choice([1, 0, 0.5, np.nan], 2000, p=[0.91, 0.03, 0.03, 0.03])
    returns = complete_returns(rewards, gammas, followed)
    found = results(predictions, rewards, gammas, followed)
    assert found["frames"] == np.isfinite(returns).sum() > 500
    assert found["error"] == pytest.approx(rms(returns - predictions), rel=1e-5)
    assert found["constant"] == pytest.approx(np.nanstd(returns), rel=1e-5)
    curves = run(Curves(1, 2000, points=700), predictions, rewards, gammas, followed)
    assert curves.stride == 3
    np.testing.assert_allclose(curves.of(0)["return"], returns[::3], atol=1e-4)
    np.testing.assert_allclose(curves.of(0)["prediction"], predictions[::3], atol=1e-6)


def test_the_chance_of_an_event_is_completed_by_the_last_prediction_before_a_cut():
    predictions, rewards = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6], [0, 0, 1, 0, 0, 0]
    gammas, followed = [0.5, 0.5, 0, 0.5, 0.5, 0.5], [np.nan, 1, 1, 1, 0, 1]
    lines = run(Curves(1, 6, points=3), predictions, rewards, gammas, followed).of(0)
    assert lines["completed"] == pytest.approx([0.5 * 1, 0.5 * 0.4, 0.5 * 0.6])
    assert lines["seen"] == pytest.approx([1, 0.5, 0.5])
    assert lines["reward"] == pytest.approx([0, 1, 0])
    halves = run(Curves(1, 6, points=3), predictions, np.divide(rewards, 2), gammas, followed)
    assert "completed" not in halves.of(0)


@pytest.mark.parametrize("gamma", [0, 0.5, 0.9, 0.99])
def test_a_discounted_signal_against_both_simple_guesses(gamma):
    random = np.random.default_rng(1)
    signal = 1000 + np.sin(np.arange(9000) / 70) + random.normal(0, 0.3, 9000)
    rewards, gammas = (1 - gamma) * signal, np.full(9000, gamma)
    gammas[-1] = 0  # The truth is taken from a stream that goes on well past what is scored.
    returns = complete_returns(rewards, gammas, np.ones(9000))
    predictions = returns + random.normal(0.1, 0.2, 9000)
    found = results(predictions[:6000], rewards[:6000], gammas[:6000], np.ones(6000))
    scored = slice(int(found["frames"]))
    assert 4.5 * gamma / (1 - gamma) <= 6000 - scored.stop <= 6 / (1 - gamma)  # ln 100 = 4.6
    assert found["error"] == pytest.approx(rms((returns - predictions)[scored]), rel=0.02)
    assert found["constant"] == pytest.approx(returns[scored].std(), rel=0.02)
    assert found["stays"] == pytest.approx(rms((returns - signal)[scored]), rel=0.02)


def test_a_wrong_prediction_never_fills_in_its_own_return():
    # A reward of 1 at γ = 0.9 returns 10, so a steady 30 is wrong by 20, however often it is cut.
    followed = np.where(np.arange(1000) % 70, 1, np.nan)
    found = results(np.full(1000, 30), np.ones(1000), np.full(1000, 0.9), followed)
    assert found["error"] == pytest.approx(20)


def test_short_stretches_give_no_score():
    followed = np.arange(1000) % 20 > 0
    assert results(np.ones(1000), np.ones(1000), np.full(1000, 0.9), followed)["frames"] == 0
