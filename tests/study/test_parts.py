"""The parts of a study, each against its mathematics."""

from itertools import pairwise

import numpy as np
import pytest
from pytest import approx

from horde import Horde
from horde.expressions.kernel import VALUES
from horde.spec import load_spec
from horde.study import network
from horde.study.basis import Table, Trends, fit_basis
from horde.study.forecast import head_features, returns
from horde.study.kernels import CYCLE, RATES, STRIDES, TRENDS
from horde.study.least_squares import LeastSquares
from horde.study.memory import Memory
from horde.study.recollection import Shelf
from tests.learners.plain_members import average

RNG = np.random.default_rng(0)


def test_the_network_s_gradients_are_those_of_its_loss():
    layers = [RNG.normal(0, 0.5, shape) for shape in ((4, 5), (6, 5), (6, 2))]
    x, y = RNG.normal(size=(7, 3)), RNG.normal(0, 2, (7, 2))

    def loss():
        errors = abs(network.outputs(layers, x) - y)
        return np.where(errors < 1, errors**2 / 2, errors - 0.5).sum()

    gradients = [np.empty_like(layer) for layer in layers]
    network.gradients(layers, x, lambda out: network.huber(out - y), gradients)
    for layer, gradient in zip(layers, gradients, strict=True):
        for at in np.ndindex(layer.shape):
            layer[at] += 1e-6
            above = loss()
            layer[at] -= 2e-6
            assert gradient[at] == approx((above - loss()) / 2e-6, abs=1e-5)
            layer[at] += 1e-6


def test_training_fits_a_product():
    x = RNG.normal(size=(2000, 2)).astype(np.float32)
    y = x[:, :1] * x[:, 1:]
    layers = [network.random_layer(2, 1), network.random_layer(network.UNITS, 2)]
    trainer = network.Trainer([*layers, np.zeros((network.UNITS + 1, 1))], 200, seed=0)
    trainer.train(x, np.ones(len(x)), lambda rows, out: network.huber(out - y[rows]), 200)
    assert np.std(network.outputs(trainer.layers, x) - y) < 0.1


def test_least_squares_solves_the_normal_equations_with_each_column_s_ridge():
    x = (RNG.normal(size=(300, 4)) * [1, 10, 100, 1]).astype(np.float32)
    y, w, ridges = (
        RNG.normal(size=(300, 2)).astype(np.float32),
        RNG.uniform(0, 2, 300),
        np.array([0.5, 40]),
    )
    gram, fit = (x.T * w) @ x, LeastSquares(x, w)
    for column, theta in enumerate(fit.solve(y, ridges).T):
        ridged = gram + np.diag(ridges[column] * np.diag(gram) / w.sum())
        assert theta == approx(np.linalg.solve(ridged, (x.T * w) @ y[:, column]), rel=1e-3)
        root = fit.root(ridges[column])
        assert root @ root.T @ ridged == approx(np.eye(4), abs=1e-3)


def test_features_are_trends_the_last_cycle_and_the_network_s_units():
    x = np.tile(RNG.normal(size=(150, 2)), (6, 1)) + RNG.normal(0, 0.1, (900, 2))
    firsts, spans = np.arange(900) == 0, np.full((2, 2), np.nan)
    table = Table(x, firsts, spans, np.ones(900, np.float32))
    basis, z = fit_basis(table, TRENDS + CYCLE, x.astype(np.float32), None)
    assert basis.period == 150
    averages = [x, *(average(x, rate, firsts) for rate in RATES)]
    ends, cycle = np.cumsum([0, 1, *STRIDES]), np.zeros((900, CYCLE, 2))
    for t in range(150, 900):
        means = [x[t - 150 + a : t - 150 + b].mean(axis=0) for a, b in pairwise(ends)]
        cycle[t] = np.diff(means, axis=0)
    plain = np.hstack([x, *-np.diff(averages, axis=0), cycle.reshape(900, -1)])
    assert z == approx((plain - plain.mean(axis=0)) / plain.std(axis=0), abs=1e-3)

    trends = Trends(spans, cyclic=True)
    live = [basis.features(*trends.follow(x[[t]], firsts[[t]])) for t in range(900)]
    assert np.vstack(live) == approx(basis.expand(z), abs=1e-3)


def remembered(signal, firsts=(0,), **spec):
    memory = Memory(load_spec({"rate_hz": 1, "sensors": {"y": [0, 1]}, **spec}))
    rows = np.zeros((len(signal), memory.width))
    rows[list(firsts), 0], rows[:, VALUES] = 1, signal
    memory.take(rows, {}, [None] * len(rows))
    return memory


def test_returns_stop_at_a_cut_and_are_completed_by_the_newest_answer():
    signal = RNG.random(100)
    past = Shelf(remembered(signal, firsts=(0, 50))).recall(100)
    asked = {"name": "q", "reward": "y", "discount": 0.5, "average": True}
    questions = load_spec({"rate_hz": 1, "sensors": {"y": [0, 1]}, "questions": [asked]}).questions
    u, surplus = returns(past, questions, {"q": 7.0})
    expected = np.full(100, 7.0)
    for t in range(98, 49, -1):
        expected[t] = (signal[t + 1] + expected[t + 1]) / 2
    assert (u + surplus)[50:, 0] == approx(expected[50:], abs=1e-5)
    assert (u + surplus)[20, 0] == approx(signal[21:50] @ 0.5 ** np.arange(1, 30), abs=1e-5)


def test_a_full_memory_keeps_rare_events_and_their_true_frequency():
    signal = RNG.normal(0.5, 0.01, 64_000)
    signal[5:40_000:4000] = 1
    memory = remembered(signal, remember=2048)
    past = Shelf(memory).recall(2048)
    events = past.readings[:, 0] == 1
    assert len(past) == memory.remembered <= 2048
    assert past.weights.sum() == approx(len(signal), rel=1e-3)
    assert past.weights @ events == approx(10)  # They are twins, so one may stand for several.
    assert (past.readings[-500:, 0] == signal[-500:]).all()


@pytest.mark.parametrize("gamma", [0, 0.8])
def test_between_studies_a_head_is_least_squares_on_the_returns(gamma):
    """Open returns are completed by `own_history`, and the study's head is the prior."""
    asked = {"name": "q", "reward": "y", "discount": gamma, "average": True}
    horde = Horde({"rate_hz": 0.1, "sensors": {"y": [-1, 1]}, "questions": [asked]})
    signal = (np.sin(np.arange(480) / 5) + RNG.normal(0, 0.3, 480)).astype(np.float32).astype(float)
    horde.feed([{"obs": {"y": y}} for y in signal[:400]])
    horde.study()
    blend, [lesson] = horde._learner.robots[None].learners["auto"], horde._learner.knowledge.lessons
    prior, root = (a.astype(float) for a in (lesson.own["linear"][0], lesson.shared["linear"]))
    rows, features = blend._setting.rows, []
    for y in signal[400:]:
        horde.step({"y": y})
        features.append(blend._studied._features[lesson][0, head_features(lesson.basis)["linear"]])
    f, u = np.array(features, float), signal[400:]
    g = np.full(len(u), float(blend._values[0, rows["own_history"], 0]))
    for t in reversed(range(len(u) - 1)):
        g[t] = (1 - gamma) * u[t + 1] + gamma * g[t + 1]
    before = np.linalg.inv(root @ root.T)
    w = np.linalg.solve(before + f[:-1].T @ f[:-1], before @ prior + f[:-1].T @ (g - u)[:-1])
    assert not lesson.own["tilt"][0, 1]
    assert abs(w - prior).max() > 1e-3
    assert blend._values[0, rows["linear"], 0] == approx(u[-1] + w @ f[-1], abs=1e-4)
