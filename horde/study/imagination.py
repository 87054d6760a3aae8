"""Rollouts of policies in the model of the world, from remembered frames.

Experience is better than the model wherever there is some. So an imagined transition counts, at a
fifth of the weight, if its state and action lie further from the remembered ones than most of those
lie from each other. The others count a little too: an action may be rare in a state that is not,
and LSTD is unstable where a policy leads to states that have no weight. But where a policy mostly
leads beyond the memory, there is only the model: all its transitions count by that share.

Rollouts grow fewer as they grow longer. Those that go on complete the returns of those that stop.
"""

from collections.abc import Sequence

import numpy as np

from horde.expressions import terms
from horde.expressions.kernel import FIRST, TERMINAL
from horde.spec import Weights
from horde.study.arrays import Array, Doubles, Flags, Indices, Singles, square_distances
from horde.study.memory import STRETCH
from horde.study.options import Actions, Option, Rollouts, as_chances, next_row, policy_terms
from horde.study.pace import give_way
from horde.study.recollection import Evaluator, Recollection
from horde.study.world import HISTORY_FRAMES, World

WEIGHT, LEAST_WEIGHT = 0.2, 0.05
SILENT, UNSEEN = 0.85, 0.99  # Quantiles of the distances among remembered transitions.
# A rollout ends after so many steps, or with so little of γ left. All of them last for WHOLE.
LONGEST, LEAST_LEFT, WHOLE = 144, 0.05, 16
# Episodes may end in ways that were never seen. If they end at all, a rollout is *lost* after so
# many unseen steps.
LOST = 12
LANDMARKS = 2048
_WATCHED = 8  # The most options of one policy whose ends are watched for.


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
    past: Recollection,
    world: World,
    actions: Actions,
    options: Sequence[Option],
    frames: int,
    length: float,
) -> tuple[Doubles, Singles, Rollouts]:
    """Return the rows and weights of about so many `frames`, shared among the options' policies.

    The rollouts are laid end to end, each after a few real frames, and are to follow the `past`.
    `length` is how many steps each is expected to last, as far as that is known.
    """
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
    shares = np.minimum(WHOLE / np.arange(1, LONGEST + 1), 1)  # Of the rollouts, at each step.
    each = max(int(frames / len(ends) / np.clip(length, WHOLE * 3 / 4, shares.sum())), 8)
    chances = (past.variety * world.usable)[warm:].astype(float)
    starts = warm + random.choice(len(chances), each * len(ends), p=chances / chances.sum())
    owners, ranks = np.divmod(np.arange(len(starts)), each)

    recent = past.rows[starts[:, None] + np.arange(1 - warm, 1)]
    recent[:, 0, FIRST] = 1
    around = Surroundings(past, world, actions.taken(past), actions.continuous)
    live, left = np.arange(len(starts)), np.ones((len(starts), _WATCHED))
    missed, whole = world.missed[starts], np.ones(len(starts), bool)  # It was not stopped early.
    astray, patience = np.zeros(len(starts)), LOST if past.terminal.any() else np.inf
    room = 1.5 * max(frames, WHOLE * len(starts))
    # Frames, their rollouts, and the distances of the transitions that led to them.
    made = [(np.vstack(recent), live.repeat(warm), np.full(len(live) * warm, np.nan))]
    for t, share in enumerate(shares):
        recent = recent[:, -warm if remembers else -1 :].copy()
        recent[:, 0, FIRST] = 1
        gamma, chosen = _read(
            evaluators, recent, np.searchsorted(owners[live], range(len(ends) + 1)), actions.size
        )
        left[live] *= gamma if t else 1
        if not actions.continuous:
            drawn = (as_chances(chosen).cumsum(axis=1) < random.random((len(live), 1))).sum(axis=1)
            chosen = np.minimum(drawn, actions.size - 1)[:, None] + 0 * as_chances(chosen)[:, :1]
        going = (left[live] > LEAST_LEFT).any(axis=1) & np.isfinite(chosen).all(axis=1)
        whole[live] = (ranks[live] + 1 <= share * each) & (room > 0)
        going &= (recent[:, -1, TERMINAL] == 0) & whole[live] & (astray[live] < patience)
        live, recent, chosen = live[going], recent[going], chosen[going]
        if not len(live):
            break
        z = world.state(recent)
        after, missed[live] = world.step(recent[:, -1], z, missed[live], chosen, random)
        distances = around.distances(z, actions.coded(chosen))
        room -= len(live)
        astray[live] += distances > around.unseen
        made.append((after, live, distances))
        recent = np.concatenate([recent, after[:, None]], axis=1)

    rows, rollouts, distances = map(np.concatenate, zip(*made, strict=True))
    order = np.argsort(rollouts, kind="stable")
    rollouts, distances = rollouts[order], next_row(distances[order])
    lost = astray >= patience
    weights, marks = _judged(
        distances, around, owners[rollouts], (whole & ~lost)[rollouts], lost[rollouts]
    )
    policy = np.pad(np.where(weights > 0, owners[rollouts], -1), (len(past), 0), constant_values=-1)
    return (
        rows[order],
        weights,
        Rollouts(list(ends), policy, *np.pad(marks, ((0, 0), (len(past), 0)))),
    )


def _judged(
    distances: Array, around: Surroundings, policy: Indices, whole: Flags, lost: Flags
) -> tuple[Singles, Flags]:
    """Return the weight of the transition from each frame, and the flags that `Rollouts` has."""
    led, unseen = distances == distances, distances > around.unseen
    beyond = np.bincount(policy, unseen) / np.maximum(np.bincount(policy, led), 1)
    weights = np.maximum(np.where(distances > around.silent, WEIGHT, LEAST_WEIGHT), beyond[policy])
    first, last = led & ~np.roll(led, 1), led & ~next_row(led)
    marks = np.array([first, unseen, last & unseen & whole, last & lost])
    return (led * weights).astype(np.float32), marks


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


def lambdas(past: Recollection, real: float, imagined: float) -> Singles:
    """Return λ at each frame. The more that an imagined one counts, the further it is followed."""
    shares: Singles = np.minimum(past.weights / WEIGHT, 1) * (past.steps < 0)
    return real + (imagined - real) * shares
