"""Rollouts of policies in the model of the world, from remembered frames.

Experience is better than the model wherever there is some. So an imagined transition counts, at a
fifth of the weight, if its state and action lie further from the remembered ones than most of those
lie from each other. With discrete actions the others count a little too: an action may be rare in
a state that is not, and LSTD is unstable where a policy leads to states that have no weight.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from horde.expressions import terms
from horde.expressions.kernel import FIRST, TERMINAL
from horde.spec import Weights
from horde.study.arrays import Doubles, Flags, Indices, Singles, square_distances
from horde.study.memory import STRETCH
from horde.study.options import Actions, Option, as_chances, policy_terms
from horde.study.pace import give_way
from horde.study.recollection import Evaluator, Recollection
from horde.study.world import HISTORY_FRAMES, World

WEIGHT, LEAST_WEIGHT = 0.2, 0.05
SILENT, UNSEEN = 0.85, 0.99  # Quantiles of the distances among remembered transitions.
# A rollout ends after so many steps, or with so little of γ left.
LONGEST, LEAST_LEFT = 48, 0.05
LANDMARKS = 2048
_WATCHED = 8  # The most options of one policy whose ends are watched for.


class Rollouts(NamedTuple):
    """Laid end to end, each after a few real frames. The arrays have a row for each frame."""

    rows: Doubles
    weights: Singles
    policy: Indices  # Which of the policies leads on from the frame, or −1.
    starts: Flags  # It is a rollout's last real frame.
    unseen: Flags  # The robot has not been there, or not acted so there.


class Surroundings:
    """Tells how far a state and an action are from those of the memory."""

    def __init__(self, past: Recollection, world: World, taken: Singles, continuous: bool) -> None:
        random, usable = np.random.default_rng(0), np.flatnonzero(world.usable)
        chances = past.variety[usable].astype(float) / past.variety[usable].sum(dtype=float)
        marks, probes = (np.unique(random.choice(usable, n, p=chances)) for n in (LANDMARKS, 512))
        self._gain = continuous / np.maximum(taken[marks].std(axis=0), 0.05)
        self._marks = self._points(world.states[marks], taken[marks])
        distances = square_distances(self._points(world.states[probes], taken[probes]), self._marks)
        distances[np.abs(probes[:, None] - marks) < min(STRETCH, len(past) // 8)] = np.inf
        self.silent, self.unseen = np.quantile(distances.min(axis=1), [SILENT, UNSEEN]) + 1e-3

    def _points(self, z: Singles, taken: Singles) -> Singles:
        return np.hstack([z, np.nan_to_num(taken) * self._gain])

    def distances(self, z: Singles, taken: Singles) -> Singles:
        """Return the square distance from the nearest."""
        points, out = self._points(z, taken), np.empty(len(z), np.float32)
        for start in range(0, len(z), 128):
            give_way()
            some = slice(start, start + 128)
            out[some] = square_distances(points[some], self._marks).min(axis=1)
        return out


def imagine(
    past: Recollection, world: World, actions: Actions, options: Sequence[Option], frames: int
) -> tuple[list[Weights], Rollouts]:
    """Return the options' policies, and about so many `frames` of rollouts, shared among them."""
    ends: dict[Weights, list[Option]] = {}
    for option in options:
        if option.policy is not None:
            ends.setdefault(option.policy, []).append(option)
    wanted = [
        [*(t for o in own[:_WATCHED] for t in (o.termination, o.discount)), *policy_terms(policy)]
        for policy, own in ends.items()
    ]
    evaluators = [Evaluator(past.spec, each) for each in wanted]
    remembers = world.has_history or any(t.flags & terms.HISTORY for each in wanted for t in each)
    warm, random = HISTORY_FRAMES if remembers else 2, np.random.default_rng(len(past))
    each = max(frames // (len(ends) * LONGEST // 2), 8)
    chances = (past.variety * world.usable)[warm:].astype(float)
    starts = warm + random.choice(len(chances), each * len(ends), p=chances / chances.sum())
    owners = np.repeat(np.arange(len(ends)), each)

    rows = np.zeros((len(starts), warm + LONGEST, past.rows.shape[1]))
    rows[:, :warm] = past.rows[starts[:, None] + np.arange(1 - warm, 1)]
    rows[:, 0, FIRST] = 1
    distances = np.full(rows.shape[:2], np.nan, np.float32)  # Where a transition leads on.
    around = Surroundings(past, world, actions.taken(past), actions.continuous)
    live, left = np.arange(len(starts)), np.ones((len(starts), _WATCHED))
    for t in range(warm - 1, warm + LONGEST - 1):
        recent = rows[live, t + 1 - (warm if remembers else 1) : t + 1]
        recent[:, 0, FIRST] = 1
        gamma, chosen = _read(
            evaluators, recent, np.searchsorted(owners[live], range(len(ends) + 1)), actions.size
        )
        left[live] *= gamma if t >= warm else 1
        if not actions.continuous:
            drawn = (as_chances(chosen).cumsum(axis=1) < random.random((len(live), 1))).sum(axis=1)
            chosen = np.minimum(drawn, actions.size - 1)[:, None] + 0 * as_chances(chosen)[:, :1]
        going = (left[live] > LEAST_LEFT).any(axis=1) & np.isfinite(chosen).all(axis=1)
        going &= recent[:, -1, TERMINAL] == 0
        live, recent, chosen = live[going], recent[going], chosen[going]
        if not len(live):
            break
        z = world.state(recent)
        distances[live, t] = around.distances(z, actions.coded(chosen))
        rows[live, t + 1] = world.step(rows[live, t], z, chosen, random)

    led, least = distances == distances, 0 if actions.continuous else LEAST_WEIGHT
    kept = (np.arange(rows.shape[1]) < warm) | np.roll(led, 1, axis=1)
    return list(ends), Rollouts(
        rows[kept],
        np.where(distances > around.silent, WEIGHT, led * least)[kept].astype(np.float32),
        np.where(led, owners[:, None], -1)[kept],
        (led & (np.arange(rows.shape[1]) == warm - 1))[kept],
        (distances > around.unseen)[kept],
    )


def _read(
    evaluators: Sequence[Evaluator], recent: Doubles, bounds: Indices, size: int
) -> tuple[Doubles, Doubles]:
    """Return each option's γ and the policy's terms, at the last of each sequence of rows."""
    gamma, chosen = np.zeros((len(recent), _WATCHED)), np.empty((len(recent), size))
    count, width = recent.shape[1:]
    for evaluate, start, end in zip(evaluators, bounds, bounds[1:], strict=False):
        if start < end:
            give_way()
            signals = evaluate(recent[start:end].reshape(-1, width), {})[count - 1 :: count]
            ending, chosen[start:end] = signals[:, :-size], signals[:, -size:]
            gamma[start:end, : ending.shape[1] // 2] = (1 - ending[:, ::2]) * ending[:, 1::2]
    return gamma, chosen
