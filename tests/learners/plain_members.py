"""The members of a blend in plain float64, one question at a time, by sums and solves.

Each takes a signal's `hold` at every frame, and `cuts`, which marks first frames, and returns its
prediction at every frame.
"""

import numpy as np

from horde.learners.members import guesses, lstd, own_history


def ages(cuts):
    """Return the frames since the last cut, from 1 up."""
    starts = np.maximum.accumulate(np.where(cuts, np.arange(len(cuts)), 0))
    return np.arange(len(cuts)) - starts + 1


def average(x, rate, cuts):
    out, last = np.empty_like(x), 0
    for t, age in enumerate(ages(cuts)):
        out[t] = last = last + max(rate, 1 / age) * (x[t] - last)
    return out


def moving_averages(hold, gamma, cuts):
    return [average(hold, (1 - gamma) / horizons, cuts) for horizons in guesses.HORIZONS]


def own_past(hold, gamma, cuts):
    gaps = [average(hold, rate, cuts) - hold for rate in own_history.RATES]
    sizes = [average(abs(gaps[i]), own_history.SIZE_RATE, cuts) for i in own_history.SQUASHED]
    squashed = [
        gaps[i] * size / (size + abs(gaps[i]) + 1e-300)
        for i, size in zip(own_history.SQUASHED, sizes, strict=True)
    ]
    f = np.column_stack([*np.diff(gaps, axis=0, prepend=0), *squashed])
    mu = 1 - min(1 / own_history.MEMORY_FRAMES, (1 - gamma) / own_history.MEMORY_HORIZONS)
    c, (e, b, w), frames, steps = np.zeros((f.shape[1],) * 2), np.zeros((3, f.shape[1])), 0, 0
    out = hold.copy()
    for t in range(1, len(hold)):
        if cuts[t]:
            e = 0
        else:
            c, e = mu * c + np.outer(f[t - 1], f[t - 1]), mu * gamma * e + f[t - 1]
            b, frames, steps = mu * b + e * (hold[t] - hold[t - 1]), mu * frames + 1, steps + 1
            if steps % own_history.SOLVE_EVERY == 0:
                w = np.linalg.solve(c + np.diag(np.diag(c) * own_history.RIDGE / frames + 1e-30), b)
        out[t] += w @ f[t]
    return out


class PlainLstd:
    """It takes the place of a `Textbook`. Its ridge does not wear, which matters little."""

    def __init__(self, size):
        self.a, self.b, self.theta = np.zeros((size, size)), np.zeros(size), np.zeros(size)
        self.updates = 0
        self.cut()

    def cut(self):
        self.e, self.gamma_lambda = 0, 0

    def learn(self, s):
        followed = s.pi if s.rho is None else min(s.rho, 1)
        self.e = s.phi + self.gamma_lambda * followed * self.e
        self.a += np.outer(self.e, s.phi - s.gamma * s.next_mean)
        self.b += self.e * s.reward
        self.gamma_lambda, self.updates = s.gamma * s.lam, self.updates + 1
        if self.updates % lstd.FORGET_EVERY == 0:
            kept = (1 - 1 / lstd.MEMORY) ** lstd.FORGET_EVERY
            self.a, self.b = kept * self.a, kept * self.b
        self.theta = np.linalg.solve(self.a + lstd.RIDGE * np.eye(len(self.b)), self.b)
