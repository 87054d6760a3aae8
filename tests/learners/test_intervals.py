"""Bands hold the returns as often as asked, and are as wide as the errors' own quantiles."""

from statistics import NormalDist

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from horde import Horde
from horde.algorithms import ALGORITHMS
from horde.spec import load_spec, parse_questions
from horde.study.lesson import VALUES, course_of
from tests.learners.plain_intervals import PlainBand
from tests.runtime import world

MEAN = {"name": "mean", "reward": "x", "average": True, "interval": 0.9}
NORMAL_90 = 2 * NormalDist().inv_cdf(0.95)  # The width that holds 90% of a standard normal.


def horde_of(*questions, span=(-3, 3), **spec):
    return Horde({"rate_hz": 1, "sensors": {"x": list(span)}, "questions": list(questions), **spec})


def readings(xs):
    return [{"obs": {"x": x}} for x in xs.tolist()]


def bands(horde, frames):
    _, signals = horde.replay_with_signals(frames)
    return signals["low"], signals["high"]


def coming_means(xs, horizon):
    means = xs.copy()
    for t in reversed(range(len(xs) - 1)):
        means[t] = means[t + 1] + (xs[t + 1] - means[t + 1]) / horizon
    return means


def coverage(returns, low, high):
    return np.mean((low <= returns) & (returns <= high))


def test_the_kernel_is_its_plain_form():
    """The stream has cuts, endings and missing readings, and there are more than 16 lanes."""
    asked = [
        {"reward": "ir[1]", "discount": 0},
        {"reward": "ir[1] - 0.5", "discount": 0.875},
        {"reward": "ir[0]", "discount": 0.75, "average": True, "algorithm": "td"},
        {"reward": "light", "discount": "0.5 + 0.25 * bump"},
        {"reward": "dt", "termination": "bump > 0"},
        {"outcome": "bump", "termination": "ir[1] < 0.2"},
        {"reward": "ir[1]", "discount": 0.25, "policy": "right"},
        {"reward": "ir[1]", "discount": 0.5, "policy": {"left": 1, "right": 2, "stay": 3}},
        {"reward": "ir[1] ** 400", "discount": 0, "algorithm": "td"},
    ]
    levels = [0.9] * len(asked) + [0.6] * len(asked)
    questions = [
        question | {"name": f"q{i}", "interval": level}
        for i, (question, level) in enumerate(zip(2 * asked, levels, strict=True))
    ]
    horde, plain = Horde(world.SPEC | {"questions": questions}), list(map(PlainBand, levels))
    frames = world.stream(900)
    for start, stop, frozen in (0, 500, False), (500, 700, True), (700, 900, False):
        horde.update(list(horde.current()), frozen=frozen)
        predictions, signals = horde.replay_with_signals(frames[start:stop])
        series = np.stack([predictions, *(signals[key] for key in ("reward", "gamma", "followed"))])
        firsts = [t == 0 or t % 131 == 130 or t % 97 == 0 for t in range(start, stop)]
        for i, band in enumerate(plain):
            band.frozen = frozen
            rows = zip(series[:, :, i].T.tolist(), firsts, strict=True)
            expected = np.array([band.step(*row, first) for row, first in rows]).T
            assert np.isfinite(expected[:, -50:]).all()
            got = np.array([signals["low"][:, i], signals["high"][:, i]])
            if course_of(parse_questions(questions[i], load_spec(world.SPEC))[0]).kind == VALUES:
                got[np.isnan(expected)] = np.nan  # Until then it has its study's band.
            assert_allclose(got, expected, rtol=1e-4, atol=1e-4, err_msg=str(questions[i]))


def test_every_level_gets_the_quantiles_of_white_noise_even_far_from_zero():
    levels, horizon = [0.5, 0.9, 0.99], 10
    questions = [MEAN | {"name": f"q{x}", "horizon": horizon, "interval": x} for x in levels]
    xs = 3000 + np.random.default_rng(0).normal(size=6000)
    low, high = bands(horde_of(*questions, span=(2997, 3003)), readings(xs))
    returns, late = coming_means(xs, horizon), slice(1500, -100)
    for i, level in enumerate(levels):
        seen = coverage(returns[late], low[late, i], high[late, i])
        assert seen == pytest.approx(level, abs=0.1 * (1 - level) + 0.005)
        # The mean of white noise, with weights (1 − γ)γᵏ, has variance (1 − γ)/(1 + γ).
        width = 2 * NormalDist().inv_cdf((1 + level) / 2) / np.sqrt(2 * horizon - 1)
        assert np.mean((high - low)[late, i]) == pytest.approx(width, rel=0.15)


def test_a_band_widens_with_the_noise_and_narrows_again():
    sizes = np.repeat([0.1, 1, 0.1], 1500)
    xs = sizes * np.random.default_rng(1).normal(size=len(sizes))
    low, high = (each[:, 0] for each in bands(horde_of(MEAN | {"horizon": 1}), readings(xs)))
    for start in (400, 1900, 3400):
        part = slice(start, start + 1000)
        assert np.mean((high - low)[part]) == pytest.approx(NORMAL_90 * sizes[start], rel=0.15)
        assert coverage(xs[1:][part], low[part], high[part]) == pytest.approx(0.9, abs=0.04)


def test_a_band_is_null_for_30_frames_and_5_horizons():
    questions = [MEAN | {"name": f"q{horizon}", "horizon": horizon} for horizon in (1, 32)]
    low, _ = bands(horde_of(*questions), readings(np.random.default_rng(2).normal(size=300)))
    assert np.isnan(low).sum(axis=0) == pytest.approx([30, 5 * 32], abs=2)
    assert np.isfinite(low[170:]).all()


def test_the_band_of_a_chance_stays_between_0_and_1():
    rng, frames, outcomes = np.random.default_rng(3), [], []
    while len(frames) < 5000:
        length, crashed = rng.integers(3, 20), float(rng.random() < 0.3)
        frames += [{"obs": {"x": 0}}] * length + [{"obs": {"x": crashed}, "terminal": True}]
        outcomes += [crashed] * length + [np.nan]
    asked = {"outcome": "x", "termination": "terminal", "interval": 0.9}
    questions = [asked | {"name": name, "algorithm": name} for name in ("auto", "td", "lstd")]
    low, high = bands(horde_of(*questions, span=(0, 1)), frames)
    assert (np.nanmin(low), np.nanmax(high)) == (0, 1)
    late = np.isfinite(outcomes) & (np.arange(len(frames)) > 1000)
    for i in range(len(questions)):
        assert 0.85 < coverage(np.array(outcomes)[late], low[late, i], high[late, i]) < 0.95


def test_a_policy_has_a_band_from_its_returns_or_else_from_a_study():
    """The robot keeps its action nine times in ten, and the true returns are simulated."""
    rng, frames, x, action = np.random.default_rng(4), [], 0.0, 0

    def moved(x, action):
        return 0.8 * x + (0.2, -0.2)[action] + 0.1 * rng.normal(size=np.shape(x))

    for kept in (rng.random(6000) < 0.9).tolist():
        action = action if kept else 1 - action
        x = float(moved(x, action))
        frames.append({"obs": {"x": x}, "action": action, "prob": 0.9 if kept else 0.1})
    names = [name for name, algorithm in ALGORITHMS.items() if algorithm.policy != "never"]
    asked = MEAN | {"policy": "up", "horizon": 3}
    questions = [asked | {"name": name, "algorithm": name} for name in names]
    horde = horde_of(*questions, asked | {"horizon": 40}, span=(-2, 2), actions=["up", "down"])
    low, high = (each[3000:] for each in bands(horde, frames))
    xs, returns, far = np.array([frame["obs"]["x"] for frame in frames[3000:]]), 0, 0
    for k in range(400):
        xs = moved(xs, 0)
        returns += xs * (2 / 3) ** k / 3
        far += xs * (39 / 40) ** k / 40
    for i, name in enumerate(names):
        assert 0.85 < coverage(returns, low[:, i], high[:, i]) < 0.95, name
    assert 0.8 < coverage(far, low[:, -1], high[:, -1]) < 0.99  # Never seen: this is a study's.
    assert horde.question("mean")["prediction"] is not None


@pytest.mark.parametrize("algorithm", ["auto", "td"])
def test_a_frozen_band_follows_the_stream_and_keeps_nothing_of_it(algorithm):
    rng = np.random.default_rng(5)
    horde = horde_of(MEAN | {"horizon": 4, "algorithm": algorithm})
    horde.replay(readings(rng.uniform(0, 1, 2000)))
    horde.update("mean", frozen=True)
    xs = rng.uniform(0, 1, 1500)
    frames = [{"obs": {"x": 0.5}, "reset": True}, *readings(xs)]
    low, high = bands(horde, frames)
    assert 0.85 < coverage(coming_means(xs, 4), low[1:, 0], high[1:, 0]) < 0.95

    wild = rng.uniform(-2, 3, 1500)
    wild_low, wild_high = bands(horde, readings(wild))
    assert (
        0.85 < coverage(coming_means(wild, 4)[500:], wild_low[500:, 0], wild_high[500:, 0]) < 0.95
    )
    assert wild_low.min() < 0
    assert_allclose(bands(horde, frames), (low, high), rtol=1e-5, atol=1e-5)


def test_a_band_is_the_same_frame_by_frame_and_whoever_comes_and_goes():
    frames = readings(np.random.default_rng(6).normal(size=300))
    asked = MEAN | {"horizon": 3}
    others = [MEAN | {"name": f"q{i}", "horizon": 1 + i, "interval": 0.5} for i in range(40)]
    expected, crowded, rows = bands(horde_of(asked), frames), horde_of(*others, asked), []
    for t, frame in enumerate(frames):
        if t % 30 == 29:
            crowded.remove(list(crowded.current())[:3])
            crowded.update(crowded.current().names[0], interval=None)
        predictions = crowded.step(**frame)
        rows.append([predictions.low["mean"], predictions.high["mean"]])
    assert_allclose(np.array(rows, float).T, np.squeeze(expected), rtol=1e-5, atol=1e-5)


def test_asking_for_a_band_changes_no_prediction():
    frames = readings(np.random.default_rng(7).normal(size=200))
    asked = [MEAN | {"horizon": 3, "interval": level} for level in (0.9, None)]
    assert_array_equal(*(horde_of(each).replay(frames) for each in asked))
