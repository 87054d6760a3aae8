"""What the remembered transitions mean to a question. Row t is the one from frame t to t + 1."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from horde.expressions.kernel import ACTION
from horde.expressions.terms import Term
from horde.spec import Question, Weights
from horde.study.arrays import (
    Array,
    Doubles,
    Flags,
    Indices,
    Singles,
    reciprocal,
    sound,
    spread_over,
)
from horde.study.kernels import fill_forward
from horde.study.recollection import Recollection


class Option(NamedTuple):
    """π, β and d. Questions with the same ones share their matrices."""

    policy: Weights | None
    termination: Term
    discount: Term

    @classmethod
    def of(cls, question: Question) -> Self:
        policy = question.policy if isinstance(question.policy, Weights) else None
        return cls(policy, question.termination, question.discount)


def by_option(questions: Sequence[Question]) -> dict[Option, list[int]]:
    groups: dict[Option, list[int]] = {}
    for i, question in enumerate(questions):
        groups.setdefault(Option.of(question), []).append(i)
    return groups


def policy_terms(policy: Weights | None) -> tuple[Term, ...]:
    """Return each action's weight, or each part of a continuous action."""
    if policy is None:
        return ()
    return policy.steering.chosen if policy.steering else policy.terms


def as_chances(weights: Array) -> Doubles:
    """Return π from its weights, with NaN where they make no sense."""
    weights = np.where(weights >= 0, sound(weights), np.nan)
    chances: Doubles = weights / weights.sum(axis=-1, keepdims=True)
    return chances


def next_row(x: Array) -> Array:
    return np.roll(x, -1, axis=0)


class Actions:
    """Actions as numbers: a 1 among 0s, or each part in half-widths from its range's middle.

    A command far beyond all others is cut off, as the actuator most likely did.
    """

    def __init__(self, past: Recollection) -> None:
        self.continuous = bool(past.spec.parts)
        self.size = len(past.spec.parts or past.spec.actions)
        spans = np.array(list(past.spec.parts.values())).reshape(-1, 2).T
        self._middle, self._half = spans.mean(axis=0), (spans[1] - spans[0]) / 2
        given = past.commands[np.isfinite(past.commands).all(axis=1)]
        usual = (
            np.quantile(given, [0.002, 0.998], axis=0, method="nearest") if given.size else spans
        )
        self._limits = np.minimum(spans[0], usual[0]), np.maximum(spans[1], usual[1])

    def coded(self, actions: Doubles) -> Singles:
        """From [row, part], or from [row, 1] with an action's number. NaN stays NaN."""
        if self.continuous:
            return np.asarray((actions.clip(*self._limits) - self._middle) / self._half, np.float32)
        codes = np.where(actions == actions, actions == np.arange(self.size), np.nan)
        return np.asarray(codes, np.float32)

    def taken(self, past: Recollection) -> Singles:
        return self.coded(next_row(past.commands if self.continuous else past.rows[:, [ACTION]]))


class Rollouts(NamedTuple):
    """The imagined transitions among a recollection's. The arrays have a row for each frame."""

    policies: list[Weights]
    policy: Indices  # Which of them leads on from the frame, or −1.
    starts: Flags  # It is a rollout's last real frame.
    unseen: Flags  # The robot has not been there, or not acted so there.
    frontier: Flags  # It is unseen, and the last of a rollout that went as far as any.
    lost: Flags  # It is the last of a rollout that the model could follow no further.

    def of(self, policy: Weights) -> Flags:
        own: Flags = self.policy == self.policies.index(policy)
        return own


class Transitions:
    """Under one option. `strayed` is the action taken, less the policy's or its chances.

    Nothing tells the value where rollouts stop beyond the memory, and any would fit. So there γ
    is 0, and the reward completes the return: at the frontier as if it stayed as it is, and where
    a rollout is lost by the rollouts' usual value. A continuous policy has only its own rollouts,
    since another's show one action in each state, and so nothing of this one's.
    """

    def __init__(
        self,
        past: Recollection,
        option: Option,
        actions: Actions,
        taken: Singles,
        rollouts: Rollouts | None,
    ) -> None:
        self._past, self.option = past, option
        wanted = option.termination, option.discount, *policy_terms(option.policy)
        signals = past.evaluate(wanted)
        beta, discount = next_row(signals[:, :2]).T
        self.valid: Flags = past.continued & (np.abs([beta - 0.5, discount - 0.5]) <= 0.5).all(0)
        self.continuous = actions.continuous and option.policy is not None
        self.strayed: Singles = np.zeros((len(past), 0), np.float32)
        self.chosen: Array = self.strayed
        if option.policy is None:
            self.valid &= past.steps >= 0  # What is imagined is not what the robot does.
        else:
            chosen = signals[:, 2:]
            self.chosen = actions.coded(chosen) if self.continuous else as_chances(chosen)
            self.strayed = (taken - self.chosen).astype(np.float32)
            self.valid &= np.isfinite(self.strayed).all(axis=1)
            if self.continuous and rollouts is not None:
                self.valid &= (past.steps >= 0) | rollouts.of(option.policy)
            self.strayed[~self.valid] = 0
        self.beta = np.where(self.valid, beta, 0)
        gamma = discount * (1 - beta) * ~next_row(past.terminal)
        self.gamma: Doubles = np.where(self.valid, gamma, 0)
        self._taken = taken
        self._held = np.flatnonzero((self.gamma < 1) & (rollouts.frontier if rollouts else False))
        self._lost = np.flatnonzero(rollouts.lost if rollouts else False)
        self._uncut = self.gamma.copy()
        self.gamma[self._held] = self.gamma[self._lost] = 0

    @cached_property
    def followed(self) -> Singles:
        """π(a|s), or for a continuous policy the action's nearness, by how far most lie."""
        followed = np.ones(len(self.valid))
        if self.continuous:
            squares = np.square(self.strayed).sum(axis=1)
            real = squares[self.valid & (self._past.steps >= 0)]
            usual = np.median(real[spread_over(len(real), 2048)]) if len(real) else 1
            followed = 1 / (1 + squares / (usual / 2 + 1e-4))
        elif self.option.policy is not None:
            followed = np.nan_to_num(self.chosen * self._taken).sum(axis=1)
        return (followed * self.valid).astype(np.float32)

    @property
    def is_supported(self) -> bool:
        """Whether the robot has taken the policy's actions, or commands on both sides of them."""
        real = self.valid & (self._past.steps >= 0)
        taken, chosen = self._taken[real], self.chosen[real]
        if self.option.policy is None or not real.any():
            return bool(real.any())
        if not self.continuous:
            return bool((taken.any(axis=0) | ~chosen.any(axis=0)).all())
        margin = 0.3  # In half-widths.
        inside = (chosen > taken.min(axis=0) - margin) & (chosen < taken.max(axis=0) + margin)
        return bool(inside.all(axis=1).mean() > 0.05)

    def rewards(self, questions: Sequence[Question]) -> Doubles:
        """Return r + βz as [row, question]. A missing reading stays as it was; else it is NaN."""
        signals = self._past.evaluate(term for q in questions for term in (q.reward, q.outcome))
        fill_forward(signals, self._past.firsts)
        signals, beta = next_row(signals), self.beta[:, None]
        paid = signals[:, ::2] + np.where(beta > 0, beta * signals[:, 1::2], 0)
        paid = np.where(self.valid[:, None], paid, np.nan)
        if len(self._lost):
            weights = self.followed * (self._past.steps < 0)
            endings = np.array([weights @ (1 - self._uncut)])
            usual = weights @ np.nan_to_num(paid) * reciprocal(endings)
            paid[self._lost] += self._uncut[self._lost, None] * usual
        paid[self._held] /= 1 - self._uncut[self._held, None]
        return paid


def possible(rewards: Doubles, gamma: Doubles) -> Doubles:
    """Return [lowest or highest, question]. A return is a weighted mean of R/(1 − γ).

    If none has ended, all of those may be infinite; the nearer bound is then 0.
    """
    levels = rewards / (1 - gamma[:, None])
    lowest, highest = np.fmin.reduce(levels), np.fmax.reduce(levels)
    return np.array(
        [np.where(lowest == np.inf, 0, lowest), np.where(highest == -np.inf, 0, highest)]
    )
