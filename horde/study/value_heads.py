"""Heads for what-ifs, by LSTD(λ), and how far each can be trusted.

Let f be a state's features. With a weight w for each transition, and c its π(a|s) or nearness:

    e ← wφ + γλc·e        A = Σ e(φ − γ′f′)ᵀ        b = Σ e·R′        θ = (A + ridge)⁻¹b

For discrete actions φ = f, and w is π(a|s) over the robot's own chance of a, from a regression on
f. Each action's advantage is then a regression of the TD errors that followed it. For a
continuous policy, with u how far the action strayed, φ also has u times a few leading combinations
g of the features, and the products within u. A is the same for all questions of one option.

The ridge follows the noise in the TD errors, so that a world without any is solved exactly. It is
judged at the real states, where the answers are asked for, since imagined ones may vary far more.
Off-policy, A can be all but singular by chance. Twins, each of half the transitions, then disagree,
and the ridge is raised.
"""

from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np

from horde.spec import Question, Spec
from horde.study.arrays import (
    Array,
    Doubles,
    Named,
    Singles,
    moments,
    reciprocal,
    shaped,
    spread_over,
)
from horde.study.basis import Basis
from horde.study.imagination import lambdas
from horde.study.kernels import discounted_sums
from horde.study.least_squares import LeastSquares, alike, products
from horde.study.lesson import QUANTILES, Course, conform
from horde.study.network import UNITS
from horde.study.options import Actions, Rollouts, Transitions, by_option, next_row, possible
from horde.study.recollection import Recollection

LAMBDA, IMAGINED_LAMBDA = 0.8, 0.9
RIDGE, LEAST_RIDGE = 10, 1e-4  # The first is per unit of the TD errors' share of variance.
RIDGES, AGREEMENT = 5, 0.03  # How many are tried, until the twins differ by this share of variance.
CROSSED, LEADING = 128, 32  # The most features u·g, and the most in g for one part.
ADVANTAGE_WEIGHTS = 2048  # For a question with discrete actions.
CELL, FULLEST = 0.5, 0.15  # A cell's width, in deviations; and its most weight, for each frame.
LEAST_TRUST = 0.05  # What is imagined counts for less, down to this, as more of a return was seen.
TWIN_FRAMES = 200  # Twins learn from alternate runs of so many.
IMAGINED_DOUBT = 0.5  # The error of what is imagined, as a share of the spread of the values.
_VALUES_AT_ONCE = 1 << 21


def crossed(u: Array, g: Array) -> Array:
    """Return a continuous action's features, from [..., part] and [..., leading]."""
    first, second = np.triu_indices(u.shape[-1])
    both = np.concatenate(
        [u, np.square(u).sum(axis=-1, keepdims=True) / max(u.shape[-1], 1)], axis=-1
    )
    if len(first) > CROSSED:
        first = second = np.arange(u.shape[-1])
    products = (both[..., :, None] * g[..., None, :]).reshape(*u.shape[:-1], -1)
    return np.concatenate([products, u[..., first] * u[..., second]], axis=-1)


class Valuer:
    """A `Fitter`. If `shared` lacks it, it gets `leading`, the matrix that makes g from f."""

    def __init__(
        self,
        course: Course,
        basis: Basis,
        shared: Named,
        past: Recollection,
        z: Singles | None = None,
        actions: Actions | None = None,
        imagined: Rollouts | None = None,
    ) -> None:
        if z is None:
            z = course.encode(basis, past)
        self._past, self._f, self._imagined = past, basis.expand(z), imagined
        self._actions = actions or Actions(past)
        self._taken = self._actions.taken(past)
        self._real = np.flatnonzero((past.steps >= 0) & past.continued)
        self._sample = self._real[spread_over(len(self._real), 2048)] if len(self._real) else [0]
        if "leading" not in shared:
            shared["leading"] = self._leading(shared.get("last"))
        self._g = self._f @ shared["leading"]
        self._after_action = cache(self._regression_after)

    def _leading(self, last: Doubles | None) -> Singles:
        """First the constant, then the principal components of z and the network's advantages."""
        size, actions = self._f.shape[1], max(self._actions.size, 1)
        if self._actions.continuous:
            count = max(min(CROSSED // (actions + 1), LEADING), 2)
        elif (count := max(ADVANTAGE_WEIGHTS // actions, 2)) >= size:
            return np.eye(size, dtype=np.float32)
        f = self._f[self._sample].astype(float)
        mean = f.mean(axis=0)
        mixing = np.diag(np.where(np.arange(size) < UNITS, 0.2, 1))
        if last is not None:
            advantages = np.pad(
                last[..., 1:].reshape(UNITS + 1, -1), ((0, size - UNITS - 1), (0, 0))
            )
            mixing = np.hstack([mixing, 2 * advantages * reciprocal((f @ advantages).std(axis=0))])
        mixed = (f - mean) @ mixing
        sizes, axes = np.linalg.eigh(mixed.T @ mixed / len(f))
        leading = mixing @ (axes / np.sqrt(np.maximum(sizes, 1e-3)))[:, :-count:-1]
        leading[UNITS] -= mean @ leading
        return np.column_stack([np.arange(size) == UNITS, leading]).astype(np.float32)

    @staticmethod
    def check(spec: Spec, basis: Basis, shared: Named, own: Named) -> None:
        leading, parts = shared["leading"].shape[1], len(spec.parts)
        shared["leading"] = shaped(shared["leading"], np.float32, basis.size, leading)
        size = crossed(np.zeros(parts), np.zeros(leading)).size
        if not parts:  # The spec may have gained actions, if no question has a policy.
            size = len(spec.actions) * leading
        if not own["advantage"].any():
            own["advantage"] = np.zeros((len(own["advantage"]), size))
        sizes = {"value": basis.size, "spread": basis.size, "advantage": size}
        conform(own, sizes, ("doubt", "unknown", "variation", "imagined", "ended", "least_spread"))

    def heads(self, questions: Sequence[Question]) -> Named:
        own: Named = {}
        size = max(_VALUES_AT_ONCE // len(self._past), 16)
        for option, rows in by_option(questions).items():
            transitions = Transitions(
                self._past, option, self._actions, self._taken, self._imagined
            )
            solver = None
            for some in (rows[i : i + size] for i in range(0, len(rows), size)):
                rewards = transitions.rewards([questions[i] for i in some])
                for known, columns in alike((rewards == rewards) | ~transitions.valid[:, None]):
                    if known is None:
                        solver = solver or self._solver(transitions, transitions.valid)
                    used = (
                        solver
                        if known is None
                        else self._solver(transitions, transitions.valid & known)
                    )
                    assert used is not None
                    for key, array in self._heads(transitions, used, rewards[:, columns]).items():
                        if key not in own:
                            own[key] = np.zeros((len(questions), *array.shape[1:]), array.dtype)
                        own[key][np.array(some)[columns]] = array
        return own

    @cached_property
    def _behaviour(self) -> Singles:
        """Return the robot's chance of the action that it took, in each state."""
        taken = np.nan_to_num(self._taken)
        weights = self._past.weights * taken.any(axis=1)
        chances = ((self._f @ LeastSquares(self._f, weights).solve(taken)) * taken).sum(axis=1)
        least: Singles = np.maximum(chances, 0.1 * taken @ (weights @ taken) / weights.sum() + 1e-6)
        return least

    @cached_property
    def _interest(self) -> Singles:
        """Return the frames' weights, cut down in any small cell of states that has too much.

        A robot at rest would otherwise bend the answers elsewhere. Going by the state alone, and
        not by what came next, leaves the chance of a rare event as it was.
        """
        z, real = self._f[:, UNITS + 1 :], self._real
        axes = np.random.default_rng(0).normal(size=(z.shape[1], 4)) / max(z.shape[1], 1) ** 0.5
        cells = np.round(z[real] @ axes / CELL) @ 1000.0 ** np.arange(4)
        cells, weights = np.unique(cells, return_inverse=True)[1], self._past.weights.copy()
        most = FULLEST * len(real)
        weights[real] *= np.minimum(most / np.bincount(cells, weights[real]), 1)[cells]
        return weights

    def _solver(self, each: Transitions, valid: Array) -> "_Lstd":
        weights, phi = each.followed * valid, self._f
        if each.continuous:
            phi = np.hstack([phi, crossed(each.strayed, self._g)])
        elif each.option.policy is not None and ((weights > 0) & (weights < 1)).any():
            weights = weights / self._behaviour
            weights /= weights[weights > 0].mean()
        decay = np.minimum(weights, 1) if each.continuous else weights / max(weights.max(), 1)
        decay = decay * lambdas(self._past, LAMBDA, IMAGINED_LAMBDA)
        halves = np.arange(len(phi)) // min(TWIN_FRAMES, len(self._real) // 8 + 1) % 2
        seen = _seen(each.gamma, each.followed, self._real, self._past.variety)[1]
        weights = weights * np.where(self._past.steps < 0, np.fmax((1 - seen) ** 3, LEAST_TRUST), 1)
        return _Lstd(phi, self._f, each.gamma, weights * self._interest, decay, halves)

    def _heads(self, each: Transitions, solver: "_Lstd", rewards: Doubles) -> Named:
        lowest, highest = possible(rewards, each.gamma)
        known, size = rewards == rewards, self._f.shape[1]
        constant = solver.constant(rewards)
        paid = np.nan_to_num(rewards - (1 - each.gamma[:, None]) * constant).astype(np.float32)
        theta, twins = solver.solve(paid, self._f[self._sample])
        v = np.fmin(np.fmax(self._f @ theta[:size], lowest - constant), highest - constant)
        delta = (known * (paid + each.gamma[:, None] * next_row(v) - v)).astype(np.float32)
        advantage = self._advantages(each, theta[size:], delta)
        if each.continuous:
            delta -= known * (solver.phi[:, size:] @ theta[size:])
        value = theta[:size].T.astype(float)
        value[:, UNITS] += constant
        disagreement = np.sqrt(np.square(self._f[self._sample] @ twins[:size]).mean(axis=0))
        return {
            "value": value.astype(np.float32),
            "advantage": advantage,
            "ready": each.is_supported & known.any(axis=0) & np.isfinite(value).all(axis=1),
            "ended": np.full(len(value), (each.beta * each.followed).sum()),
            "lowest": lowest,
            "highest": highest,
            **self._trust(each, v, delta, disagreement),
        }

    def _regression_after(self, action: int) -> tuple[Array, LeastSquares]:
        rows = np.flatnonzero((self._taken[:, action] == 1) & (self._past.weights > 0))
        return rows, LeastSquares(self._g[rows], self._past.weights[rows])

    def _advantages(self, each: Transitions, theta: Singles, delta: Singles) -> Singles:
        """Return the weights of `crossed`, or those of g for one action after another."""
        count, actions = delta.shape[1], self._actions
        if each.continuous:
            return theta.T
        if actions.continuous:
            return np.zeros((count, crossed(self._taken[0], self._g[0]).size), np.float32)
        weights = np.zeros((count, actions.size, self._g.shape[1]), np.float32)
        for action in range(actions.size if each.option.policy is not None else 0):
            rows, fit = self._after_action(action)
            weights[:, action] = fit.solve(delta[rows], ridge=2).T
        return weights.reshape(count, -1)

    def _trust(self, each: Transitions, v: Array, delta: Singles, disagreement: Array) -> Named:
        """Judge the errors of whole returns by the pieces that were seen, and by the rollouts."""
        past, count = self._past, delta.shape[1]
        followed, rows, starts, imagined = each.followed, self._real, self._real, np.nan
        seen = _errors(delta, each.gamma, followed, rows, past.variety)[1]
        if each.option.policy is None:
            imagined = 0.0
        elif (rollouts := self._imagined) is not None:
            own = np.flatnonzero(rollouts.of(each.option.policy))
            if len(own) > 32:
                followed, rows, starts = np.zeros_like(followed), own, own[rollouts.starts[own]]
                followed[own] = each.valid[own]
                shares = np.zeros((len(past), 2), np.float32)
                shares[own] = np.column_stack([rollouts.unseen[own], np.ones(len(own))])
                discounted_sums(shares, (each.gamma * followed).astype(np.float32)[:, None], True)
                imagined = np.mean(shares[starts, 0] / shares[starts, 1])
        weights = past.variety if rows is self._real else np.ones(len(past), np.float32)
        errors, error = _errors(delta, each.gamma, followed, starts, weights)
        variation = moments(v[self._sample], past.variety[self._sample])[1]
        along = v[rows[spread_over(len(rows), 2048)]].std(axis=0) if len(rows) else 0
        guessed = IMAGINED_DOUBT * np.nan_to_num(imagined) * np.maximum(variation, along)
        unknown = np.hypot(disagreement, guessed)

        rows = rows[followed[rows] > 0]
        rows, starts = (r[spread_over(len(r), 2048)] for r in (rows, starts[followed[starts] > 0]))
        sizes = np.abs(errors[rows])
        spread = LeastSquares(self._f[rows], np.ones(len(rows))).solve(sizes, ridge=30)
        least = 0.2 * sizes.sum(axis=0) / max(len(rows), 1) + unknown / 2 + 1e-30
        scaled = errors[starts] / (np.maximum(self._f[starts] @ spread, 0) + least)
        quantiles = np.quantile(scaled, QUANTILES, axis=0).T if len(starts) else np.nan
        return {
            "doubt": np.hypot(np.fmax(error, seen), unknown),
            "unknown": unknown,
            "variation": variation,
            "imagined": np.full(count, imagined),
            "spread": spread.T,
            "least_spread": least,
            "errors": np.broadcast_to(quantiles, (count, len(QUANTILES))).astype(np.float32),
        }


def _seen(
    gamma: Doubles, followed: Singles, rows: Array, weights: Singles
) -> tuple[Singles, float]:
    """Return the share of each return's variance that came under π, and its mean over some rows."""
    seen = ((1 - gamma**2) * (followed > 0)).astype(np.float32)[:, None]
    discounted_sums(seen, np.square(gamma * next_row(followed), dtype=np.float32)[:, None], True)
    weights = (weights * followed)[rows].astype(float)
    return seen, weights @ seen[rows, 0] / weights.sum()


def _errors(
    delta: Singles, gamma: Doubles, followed: Singles, rows: Array, weights: Singles
) -> tuple[Singles, Doubles]:
    """Return each return's error, scaled up for the part not seen; and their RMS over some rows.

    That is NaN if next to nothing was seen, as when no return has ended.
    """
    errors, (seen, share) = delta.copy(), _seen(gamma, followed, rows, weights)
    discounted_sums(errors, (gamma * next_row(followed)).astype(np.float32)[:, None], True)
    weights, share = (weights * followed)[rows].astype(float), share if share > 1e-6 else np.nan
    error = np.sqrt(weights @ np.square(errors[rows], dtype=float) / weights.sum() / share)
    errors /= np.sqrt(np.fmax(seen, np.fmax(share, 1e-6)))
    return errors, error


class _Lstd:
    """The matrices of one option, for each of two twins. Rows without weight are left out."""

    def __init__(
        self, phi: Singles, f: Singles, gamma: Doubles, weights: Array, decay: Array, halves: Array
    ) -> None:
        self.phi = phi
        rows = self._rows = np.flatnonzero(weights > 0)
        self._weights, self._gamma = (
            weights[rows].astype(np.float32),
            gamma[rows].astype(np.float32),
        )
        joined = np.diff(rows, prepend=-2) == 1
        traces = phi[rows] * self._weights[:, None]
        kept = joined * np.roll(self._gamma, 1) * decay[rows]
        discounted_sums(traces, kept.astype(np.float32)[:, None], False)
        self._differences = phi[rows]
        self._differences[:, : f.shape[1]] -= self._gamma[:, None] * f[rows + 1]
        self._halves = [np.flatnonzero(halves[rows] == half) for half in (0, 1)]
        self._traces = [traces[half] for half in self._halves]
        pairs = zip(self._traces, self._halves, strict=True)
        self._a = [products(e, self._differences[half]) for e, half in pairs]
        self._penalised = np.diag(np.where(np.arange(phi.shape[1]) == UNITS, 1e-3, 1))

    def constant(self, rewards: Doubles) -> Doubles:
        """Return the one constant whose TD errors sum to zero."""
        total = self._weights @ np.nan_to_num(rewards[self._rows])
        constant: Array = total * reciprocal(np.array([self._weights @ (1.0 - self._gamma)]))
        return constant

    def solve(self, rewards: Singles, asked: Singles) -> tuple[Singles, Singles]:
        """Return θ as [feature, question], and half the difference between the twins'.

        `asked` has the features of some real states.
        """
        rewards, rows = rewards[self._rows], spread_over(len(self._rows), 1024)
        b = [products(e, rewards[half]) for e, half in zip(self._traces, self._halves, strict=True)]
        f, size = asked[::2].astype(float), asked.shape[1]
        theta = np.linalg.solve(self._a[0] + self._a[1] + 0.1 * self._penalised, b[0] + b[1])
        noise = np.square(rewards[rows] - self._differences[rows] @ theta).sum(axis=0) / max(
            len(rows), 1
        )
        share = noise * reciprocal(noise + (f @ theta[:size]).var(axis=0))
        powers = np.round(np.log2(RIDGE * np.nan_to_num(share) + LEAST_RIDGE) / 2)
        twins, least = np.zeros_like(theta), np.full(len(powers), np.inf)
        for _ in range(RIDGES):
            for power in np.unique(powers[least > AGREEMENT]):
                own = np.flatnonzero((powers == power) & (least > AGREEMENT))
                found = self._solutions(4.0**power, b[0][:, own], b[1][:, own])
                values = f @ found[:, :size]
                sizes = np.square(values).mean(axis=1).min(axis=0)
                discord = values.var(axis=0).mean(axis=0) * reciprocal(sizes)
                better = discord < least[own] / 2
                own, (whole, first, second) = own[better], found[..., better]
                theta[:, own], twins[:, own], least[own] = (
                    whole,
                    (first - second) / 2,
                    discord[better],
                )
            powers += 1
        return theta.astype(np.float32), twins.astype(np.float32)

    def _solutions(self, ridge: float, first: Doubles, second: Doubles) -> Doubles:
        """Return θ from all the transitions, and from each twin's."""
        half = ridge / 2 * self._penalised
        a = np.array([self._a[0] + self._a[1] + 2 * half, self._a[0] + half, self._a[1] + half])
        return np.linalg.solve(a, np.array([first + second, first, second]))
