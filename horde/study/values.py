"""The study of what-ifs: questions with a policy, a termination or a varying discount.

Let c be 1, then how far the action strayed from the policy's, and for a continuous one the square
of that. The network gives Q(s, a) = c·out(s), so its first output is V(s), and one pass over a
state serves every policy. It is fitted to λ-returns, by turns, on real and imagined transitions:

    δₜ = Rₜ₊₁ + γₜ₊₁V(sₜ₊₁) − Q(sₜ, aₜ)        Gₜ − Qₜ = δₜ + γₜ₊₁ λ π(aₜ₊₁|sₜ₊₁) (Gₜ₊₁ − Qₜ₊₁)

The network only supplies features. The answers come from `value_heads`.
"""

from collections.abc import Sequence

import numpy as np

from horde.spec import Question
from horde.study import network
from horde.study.arrays import Array, Doubles, Named, Singles, moments, prefixed, reciprocal, under
from horde.study.basis import Basis, Table, fit_basis
from horde.study.imagination import imagine, lambdas
from horde.study.kernels import discounted_sums
from horde.study.lesson import Course, Lesson, sample_of
from horde.study.network import BATCH, UNITS
from horde.study.options import Actions, Rollouts, Transitions, by_option, next_row, possible
from horde.study.recollection import Recollection
from horde.study.value_heads import Valuer
from horde.study.world import HISTORY_VIEWS, World

TRAINED, TRAINED_OUTPUTS = 32, 256
SAMPLES = 48  # Drawn for each new frame.
LAMBDA, IMAGINED_LAMBDA = 0.8, 0.95
TURNS, TURN_BATCHES = 8, 16  # The most turns in a study, and the least batches in each.
IMAGINED_VALUES, MOST_IMAGINED = 1 << 22, 40_000


def study(
    course: Course,
    questions: Sequence[Question],
    past: Recollection,
    before: Lesson | None,
    new_frames: float,
) -> tuple[Basis, Named, Valuer]:
    actions = Actions(past)
    trained = _varied(questions, min(TRAINED, max(TRAINED_OUTPUTS // (actions.size + 2), 1)))
    told = _Targets(past, trained, actions).first_returns()
    shared: Named = {}
    views, real, imagined = 1, len(past), None
    if (
        new_frames
        and (past.continued & np.isfinite(actions.taken(past)).all(axis=1))[16:].sum() > 64
    ):
        world = World(
            past, actions, told, under("world", before.shared if before else {}), new_frames
        )
        shared |= prefixed("world", world.saved())
        views = HISTORY_VIEWS if world.has_history else 1
        if any(each.policy is not None for each in questions):
            frames = min(3 * real, MOST_IMAGINED, IMAGINED_VALUES // past.rows.shape[1])
            length = float(before.shared.get("rollout_length", np.inf)) if before else np.inf
            options = list(by_option(questions))
            rows, weights, imagined = imagine(past, world, actions, options, frames, length)
            shared["rollout_length"] = np.array((weights > 0).sum() / max(imagined.starts.sum(), 1))
            past = past.followed_by(rows, weights)
            told = np.pad(told, ((0, len(past) - real), (0, 0)))
    weights = past.variety * np.where(past.steps < 0, past.weights, 1)
    table = Table(past.evaluate(course.inputs.terms), past.firsts, course.inputs.spans, weights)
    basis, z = fit_basis(table, views, told, before.basis if before else None)
    if batches := int(new_frames * SAMPLES / BATCH):
        targets = _Targets(past, trained, actions, imagined)
        last = _last_layer(trained, targets.codes.shape[2], before)
        basis, last = targets.train(basis, basis.read(z), last, batches)
        shared |= {"trained": np.array([each.name for each in trained]), "last": last}
    return basis, shared, Valuer(course, basis, shared, past, z, actions, imagined)


def _varied(questions: Sequence[Question], most: int) -> list[Question]:
    """Take from each option by turns, so that a large family does not crowd out a lone question."""
    free = sample_of(questions, len(questions))
    turns = sorted((turn, i) for own in by_option(free).values() for turn, i in enumerate(own))
    return [free[i] for _, i in turns[:most]]


def _last_layer(trained: Sequence[Question], codes: int, before: Lesson | None) -> Doubles:
    """Return [unit or bias, question, code] as the last study left it, with NaN for a new one."""
    last = np.full((UNITS + 1, len(trained), codes), np.nan)
    if before is not None and "last" in before.shared and before.shared["last"].shape[2] == codes:
        known = {name: i for i, name in enumerate(before.shared["trained"].tolist())}
        for i, question in enumerate(trained):
            if question.name in known:
                last[:, i] = before.shared["last"][:, known[question.name]]
    return last


class _Targets:
    """The transitions as the trained questions see them. Arrays are [row, question]."""

    def __init__(
        self,
        past: Recollection,
        questions: Sequence[Question],
        actions: Actions,
        imagined: Rollouts | None = None,
    ) -> None:
        shape, taken = (len(past), len(questions)), actions.taken(past)
        self.rewards, self.gamma = np.empty(shape), np.empty(shape)
        self.followed = np.empty(shape, np.float32)
        self.codes = np.zeros((*shape, 1 + actions.size + actions.continuous), np.float32)
        self.shares = np.empty(len(questions), np.float32)  # Of the loss. Options have equal ones.
        self.bounds = np.empty((2, len(questions)))
        for option, own in by_option(questions).items():
            each = Transitions(past, option, actions, taken, imagined)
            rewards = self.rewards[:, own] = each.rewards([questions[i] for i in own])
            self.gamma[:, own], self.followed[:, own] = each.gamma[:, None], each.followed[:, None]
            self.codes[:, own, 1 : 1 + each.strayed.shape[1]] = each.strayed[:, None]
            self.shares[own] = 1 / len(own)
            self.bounds[:, own] = possible(rewards, each.gamma)
            if each.continuous:
                self.codes[:, own, -1] = np.square(each.strayed).mean(axis=1)[:, None]
        self.codes[..., 0] = 1
        self.lambdas = lambdas(past, LAMBDA, IMAGINED_LAMBDA)[:, None]
        self.known = (self.rewards == self.rewards) & (past.weights > 0)[:, None]
        self.rewards[~self.known] = 0
        self.chances = past.variety * np.minimum(past.weights, 1) * self.known.any(axis=1) + 1e-30
        weights = self.known * self.followed * self.chances[:, None]
        endings = (weights * (1 - self.gamma)).sum(axis=0)
        self.constant = (weights * self.rewards).sum(axis=0) * reciprocal(endings)

    def first_returns(self) -> Singles:
        constant = self._bounded(self.constant[None])
        return self._surplus(constant, constant)

    def _bounded(self, values: Array) -> Array:
        bounded: Array = np.fmin(np.fmax(values, self.bounds[0]), self.bounds[1])
        return bounded

    def _surplus(self, v: Array, q: Array) -> Singles:
        """Return G − Q."""
        surplus = (self.known * (self.rewards + self.gamma * next_row(v) - q)).astype(np.float32)
        decay = self.gamma * self.lambdas * self.known * next_row(self.followed)
        discounted_sums(surplus, decay.astype(np.float32), True)
        return np.asarray(surplus)

    def train(self, basis: Basis, x: Singles, last: Doubles, batches: int) -> tuple[Basis, Doubles]:
        """`last` is in the questions' own units. The network's outputs are standardised."""
        count, size = self.codes.shape[1:]
        last[-1, :, 0] -= self.constant
        last = np.nan_to_num(last)
        units = network.hidden(basis.layers, x)
        out = network.affine(units, last.reshape(UNITS + 1, -1).astype(np.float32))
        scale = moments(np.where(self.known, self._returns(out), np.nan), self.chances)[1] + 1e-30
        last = (last / scale[:, None]).reshape(UNITS + 1, -1)
        trainer, turns = (
            network.Trainer([*basis.layers, last], batches, len(x)),
            min(TURNS, max(batches // TURN_BATCHES, 1)),
        )
        for turn in range(turns):
            if turn:
                out = network.outputs(trainer.layers, x) * np.repeat(scale, size).astype(np.float32)
            y = (self._returns(out) / scale).astype(np.float32)

            def slope(rows: Array, out: Singles, y: Singles = y) -> Singles:
                codes = self.codes[rows]
                q = np.einsum("tqc,tqc->tq", out.reshape(codes.shape), codes)
                errors = network.huber(q - y[rows]) * self.known[rows] * self.shares
                slopes: Singles = errors[..., None] * codes
                return slopes.reshape(len(rows), -1)

            trainer.train(x, self.chances, slope, batches // turns)
        last = trainer.layers[2].reshape(UNITS + 1, count, size) * scale[:, None]
        last[-1, :, 0] += self.constant
        return basis.trained(trainer.layers), last

    def _returns(self, out: Singles) -> Singles:
        """Return G less the best constant, from outputs that are less that too.

        Were V bounded and Q not, their difference would add up along traces, and grow by turns.
        """
        out = out.reshape(self.codes.shape)
        q = self._bounded(np.einsum("tqc,tqc->tq", out, self.codes) + self.constant)
        surplus = self._surplus(self._bounded(out[..., 0] + self.constant), q)
        return np.asarray(q - self.constant + surplus, np.float32)
