"""Each member of `auto` gives what its plain float64 form gives."""

from functools import partial

import numpy as np
import pytest
from pytest import approx

from horde import Horde
from horde.learners import local
from horde.learners.blend.blend import Blend
from horde.spec import load_spec
from tests.learners import plain_members as plain
from tests.learners.world import SPEC, Judged, relative_error, stream

RNG = np.random.default_rng(0)
LENGTH = 700
CUTS = np.isin(np.arange(LENGTH), [0, 300, 310])
READINGS = np.column_stack([np.sin(np.arange(LENGTH) / 9), np.cumsum(RNG.normal(0, 0.04, LENGTH))])
READINGS = (READINGS + RNG.normal(0, 0.05, READINGS.shape)).astype(np.float32).astype(float)
GAMMAS = (0.0, 0.75, 0.96875)
TWO_SIGNALS = load_spec(
    {
        "rate_hz": 1,
        "sensors": {"x": {"size": 2, "range": [-1, 1]}},
        "questions": [
            {"name": f"q{g}", "reward": "x[0]", "discount": g, "average": True} for g in GAMMAS
        ],
    }
)


@pytest.fixture(scope="module")
def guessed():
    """Return each guess, unclipped, as [frame, question]."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(local.LEARNERS, "auto", partial(Blend, local.MEMBERS, plain=True))
        horde = Horde(TWO_SIGNALS)
    blend, rows = horde._learner.robots[None].learners["auto"], []
    for x, cut in zip(READINGS, CUTS, strict=True):
        horde.step({"x": x}, reset=cut)
        rows.append(blend._values[0, :, : len(GAMMAS)].copy())
    return dict(zip(blend._guesses, np.moveaxis(rows, 1, 0), strict=True))


def assert_agrees(got, form, tolerance=1e-4):
    expected = np.transpose([form(READINGS[:, 0], gamma, CUTS) for gamma in GAMMAS])
    assert relative_error(got, expected).max() < tolerance


def test_the_trivial_guesses(guessed):
    assert_agrees(guessed["hold"], lambda hold, *_: hold)
    assert_agrees(guessed["short_average"], lambda *given: plain.moving_averages(*given)[0])
    assert_agrees(guessed["long_average"], lambda *given: plain.moving_averages(*given)[1])
    assert guessed["mean"][-1] == approx(READINGS[~CUTS, 0].mean(), abs=1e-3)


def test_least_squares_on_a_signal_s_own_past(guessed):
    assert_agrees(guessed["own_history"], plain.own_past)


@pytest.mark.parametrize(
    ("kind", "policy", "prob"),
    [
        ("dense", None, False),
        ("dense", "varying", True),
        ("dense", "varying", False),
        ("dense", "b", True),
        ("general", "varying", True),
    ],
)
def test_lstd_solves_its_equations(kind, policy, prob):
    question = Judged("q", "gq" if policy else "td", kind, policy=policy)
    question.judge = plain.PlainLstd(len(question.judge.theta))
    kept = ("name", "features", "reward", "outcome", "termination", "discount", "lambda", "policy")
    horde = Horde(SPEC)
    horde.add({key: question.definition.get(key) for key in kept} | {"algorithm": "lstd"})
    *frames, supposed = stream(3, 1100, prob, gaps=False)
    expected = [question.step(frame) for frame in frames]
    late = slice(700, None)  # Until the matrix is full, the answers magnify float32's rounding.
    assert relative_error(horde.replay(frames)[late, 0], expected[late]) < 1e-4

    theta = question.judge.theta.reshape(question.slots, -1)
    assert np.atleast_2d(horde.weights("q"))[:, : theta.shape[1]] == approx(theta, abs=1e-3)
    then = horde.suppose(supposed["obs"], actions=True)
    assert then["predictions"]["q"] == approx(question.value(supposed["obs"]), rel=1e-3)
    if policy:
        q = question.phis(supposed["obs"]) @ question.judge.theta
        assert list(then["q"]["q"].values()) == approx(q, abs=1e-3)
