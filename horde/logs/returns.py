"""Hold predictions against the returns that followed, in memory that does not grow.

The return from a past frame is G = A + B·G_now, with A the discounted rewards seen since, and B
the product of the discounts. So for any guess p, Σ(G − p)² over a group of frames follows from
Σ(A − p)², ΣB(A − p) and ΣB², which are carried forward. A group takes frames until its span has
discounted by SPAN, and is counted once B is under UNSEEN for all of them. That last part of the
return is filled in as if the newest span repeated, never from a prediction. A cut, or an action
off the question's policy, drops the groups that still wait.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from horde.jit import Compiler

Floats = NDArray[np.floating[Any]]
Sums = NDArray[np.float64]

SPAN = 0.6
UNSEEN = 0.01
GROUPS = 12  # A ring. SPAN ** (GROUPS - 2) is under UNSEEN, so it never overflows.

# A group's sums. Each guess has two: the prediction, "stays as it is", and zero.
COUNT, SPANS, B, B2, A, LEFT, GUESSES = range(7)
PREDICTION, STAYS, ZERO = GUESSES, GUESSES + 2, GUESSES + 4
GROUP_SIZE = GUESSES + 6
# A question's own state: the open group, its span's reward and discount, and the last frame.
OPEN, SPAN_A, SPAN_B, LAST_PREDICTION, LAST_STAYS, LINKED = range(6)

_compile = Compiler()


@_compile.inline
def _advance(group: Sums, reward: float, gamma: float) -> None:
    """A ← A + B·reward and B ← B·gamma, for every frame of the group."""
    for guess in (PREDICTION, STAYS, ZERO):
        group[guess] += reward * (2 * group[guess + 1] + reward * group[B2])
        group[guess + 1] = gamma * (group[guess + 1] + reward * group[B2])
    group[A] += reward * group[B]
    group[B] *= gamma
    group[B2] *= gamma * gamma
    group[LEFT] *= gamma


@_compile.inline
def _enter(group: Sums, prediction: float, stays: float) -> None:
    """Add a frame, for which A = 0 and B = 1."""
    for guess, value in ((PREDICTION, prediction), (STAYS, stays)):
        group[guess] += value * value
        group[guess + 1] -= value
    group[COUNT] += 1
    group[B] += 1
    group[B2] += 1
    group[LEFT] = group[SPANS] = 1


@_compile.inline
def _clear(group: Sums) -> None:
    for field in range(GROUP_SIZE):
        group[field] = 0


@_compile.inner
def _close_span(groups: Sums, own: Sums, total: Sums) -> None:
    newest = int(own[OPEN])
    for index in range(GROUPS):
        group = groups[index]
        if group[COUNT] and index != newest:
            _advance(group, own[SPAN_A], own[SPAN_B])
        if group[COUNT] and group[LEFT] <= UNSEEN:
            _advance(group, own[SPAN_A] / (1 - own[SPAN_B]), 0.0)
            for field in range(GROUP_SIZE):
                total[field] += group[field]
            _clear(group)
    own[OPEN], own[SPAN_A], own[SPAN_B] = (newest + 1) % GROUPS, 0.0, 1.0


@_compile.entry
def _follow(
    groups: Sums,
    state: Sums,
    totals: Sums,
    predictions: Floats,
    rewards: Floats,
    gammas: Floats,
    followed: Floats,
) -> None:
    for q in range(len(state)):
        own = state[q]
        for t in range(len(predictions)):
            reward, gamma = np.float64(rewards[t, q]), np.float64(gammas[t, q])
            usable = np.isfinite(own[LAST_PREDICTION] + reward + gamma)
            if usable and followed[t, q] > 0.999:
                group = groups[q, int(own[OPEN])]
                # After a cut no reward is known yet, so "stays as it is" gets the next for free.
                stays = own[LAST_STAYS] if own[LINKED] else reward / (1 - gamma)
                _enter(group, own[LAST_PREDICTION], stays)
                _advance(group, reward, gamma)
                own[SPAN_A] += own[SPAN_B] * reward
                own[SPAN_B] *= gamma
                if own[SPAN_B] <= SPAN:
                    _close_span(groups[q], own, totals[q])
            elif own[SPAN_B] < 1 or groups[q, int(own[OPEN]), COUNT] or own[LINKED]:
                for index in range(GROUPS):
                    if groups[q, index, COUNT]:
                        _clear(groups[q, index])
                own[SPAN_A], own[SPAN_B] = 0.0, 1.0
            own[LAST_PREDICTION] = predictions[t, q]
            own[LINKED] = np.isfinite(reward + followed[t, q]) and 0 <= gamma < 1
            own[LAST_STAYS] = reward / (1 - gamma)


class Errors:
    """Root mean square errors of three guesses at each question's return, over the same frames."""

    def __init__(self, questions: int) -> None:
        self._groups = np.zeros((questions, GROUPS, GROUP_SIZE))
        self._totals = np.zeros((questions, GROUP_SIZE))
        self._state = np.zeros((questions, LINKED + 1))
        self._state[:, SPAN_B], self._state[:, LAST_PREDICTION] = 1, np.nan

    def add(self, predictions: Floats, rewards: Floats, gammas: Floats, followed: Floats) -> None:
        """Each is [frames, questions]; the last three describe the transition into the frame."""
        arrays = (np.ascontiguousarray(x) for x in (predictions, rewards, gammas, followed))
        _follow(self._groups, self._state, self._totals, *arrays)

    def results(self) -> dict[str, Sums]:
        """Return the `frames` and `spans` counted, the return's `mean`, and each guess's error."""
        totals = self._totals
        with np.errstate(all="ignore"):
            means = totals / totals[:, COUNT, None]
            squares = {
                "error": means[:, PREDICTION],
                "constant": means[:, ZERO] - means[:, A] ** 2,
                "stays": means[:, STAYS],
            }
            errors = {name: np.sqrt(np.maximum(square, 0)) for name, square in squares.items()}
        return {
            "frames": totals[:, COUNT],
            "spans": totals[:, SPANS],
            "mean": means[:, A],
            **errors,
        }


class Curves:
    """Each question's prediction, reward and return at up to `points` evenly spaced frames."""

    def __init__(self, questions: int, frames: int, points: int) -> None:
        self.stride = -(-frames // points)
        shape = (-(-frames // self.stride), questions)
        self._predictions = np.full(shape, np.nan, np.float32)
        self._signals = np.full(shape, np.nan, np.float32)
        # From each point to the next, or to a cut: the rewards, the discount, and if it was cut.
        self._rewards = np.zeros(shape, np.float32)
        self._discounts = np.ones(shape, np.float32)
        self._cut = np.zeros(shape, np.bool_)
        self._frames = 0
        self._bounds: dict[str, Floats] = {}

    def add_bound(self, name: str, values: Floats) -> None:
        """Keep an end of the intervals, for the frames that `add` is about to get."""
        if name not in self._bounds:
            self._bounds[name] = np.full_like(self._predictions, np.nan)
        kept, start = (
            values[-self._frames % self.stride :: self.stride],
            -(-self._frames // self.stride),
        )
        self._bounds[name][start : start + len(kept)] = kept

    def add(self, predictions: Floats, rewards: Floats, gammas: Floats, followed: Floats) -> None:
        usable = (followed > 0.999) & np.isfinite(rewards + gammas)
        with np.errstate(all="ignore"):
            signals = np.where(gammas < 1, rewards / (1 - gammas), np.nan)
            for t, frame in enumerate(range(self._frames, self._frames + len(predictions))):
                if frame % self.stride == 0:
                    self._predictions[frame // self.stride] = predictions[t]
                    self._signals[frame // self.stride] = signals[t]
                if frame:
                    point = (frame - 1) // self.stride
                    self._cut[point] |= ~usable[t]
                    going = ~self._cut[point]
                    self._rewards[point] += np.where(going, self._discounts[point] * rewards[t], 0)
                    self._discounts[point] *= np.where(going, gammas[t], 1)
        self._frames += len(predictions)

    def of(self, question: int) -> dict[str, Sums]:
        """Return the `prediction`, the `signal` in its units, the `return`, and any bounds."""
        rewards, discounts = self._rewards[:, question].tolist(), self._discounts[:, question]
        returns = np.full(len(rewards), np.nan)
        seen, unseen = 0.0, 1.0
        for point in reversed(range(len(rewards))):
            if self._cut[point, question]:
                seen, unseen = 0.0, 1.0
            discount = float(discounts[point])
            seen, unseen = rewards[point] + discount * seen, discount * unseen
            if unseen <= UNSEEN:
                returns[point] = seen / (1 - unseen)
        return {
            "prediction": self._predictions[:, question].astype(np.float64),
            "signal": self._signals[:, question].astype(np.float64),
            "return": returns,
            **{name: ends[:, question].astype(np.float64) for name, ends in self._bounds.items()},
        }
