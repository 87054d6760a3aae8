"""Hold predictions against the returns that followed, in memory that does not grow.

The return from a past frame is G = A + B·G_now, with A the discounted rewards seen since, and B
the product of the discounts. So for any guess p, Σ(G − p)² over a group of frames follows from
Σ(A − p)², ΣB(A − p) and ΣB², which are carried forward. A group takes frames until its span has
discounted by SPAN, and is counted once B is under UNSEEN for all of them. That last part of the
return is filled in as if the newest span repeated, never from a prediction. A cut, or an action
off the question's policy, drops the groups that still wait.
"""

from collections.abc import Mapping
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
    """Each question's prediction, reward and return at up to `points` evenly spaced frames.

    In a recording of several machines, `robots` has each one's frames, in the order of `move_to`.
    """

    def __init__(
        self,
        questions: int,
        frames: int,
        points: int,
        robots: Mapping[str | None, int] | None = None,
    ) -> None:
        self.robots = robots or {None: frames}
        self.stride = -(-frames // points)
        shape = (-(-frames // self.stride), questions)
        self._predictions = np.full(shape, np.nan, np.float32)
        self._signals = np.full(shape, np.nan, np.float32)
        self._peaks = np.full(shape, np.nan, np.float32)  # The largest reward up to the next point.
        # From each point to the next, or to a cut: the rewards, the discount, if it was cut, and
        # the last prediction.
        self._rewards = np.zeros(shape, np.float32)
        self._discounts = np.ones(shape, np.float32)
        self._cut = np.zeros(shape, np.bool_)
        self._ends = np.full(shape, np.nan, np.float32)
        self._levels = np.zeros((3, questions), np.int64)  # How often the signal was 0, 1, known.
        self._frames = 0
        self._bounds: dict[str, Floats] = {}
        self.novelty = np.full(shape[0], np.nan)  # The largest up to the next point.

    def add_bound(self, name: str, values: Floats) -> None:
        """Keep an end of the intervals, for the frames that `add` is about to get."""
        if name not in self._bounds:
            self._bounds[name] = np.full_like(self._predictions, np.nan)
        kept, start = (
            values[-self._frames % self.stride :: self.stride],
            -(-self._frames // self.stride),
        )
        self._bounds[name][start : start + len(kept)] = kept

    def add_novelty(self, values: Floats) -> None:
        """Keep the novelty of the frames that `add` is about to get, for the plots to shade."""
        points = (self._frames + np.arange(len(values))) // self.stride
        np.fmax.at(self.novelty, points, values[:, 0])

    def add(self, predictions: Floats, rewards: Floats, gammas: Floats, followed: Floats) -> None:
        known = np.isfinite(rewards + gammas + followed)
        usable = known & (followed > 0.999)
        with np.errstate(all="ignore"):
            signals = np.where(gammas < 1, rewards / (1 - gammas), np.nan)
            levels = rewards == 0, abs(signals - 1) < 1e-3, known
            self._levels += [(each & known).sum(axis=0) for each in levels]
            for t, frame in enumerate(range(self._frames, self._frames + len(predictions))):
                here, before = frame // self.stride, (frame - 1) // self.stride
                if frame % self.stride == 0:
                    self._predictions[here] = self._ends[here] = predictions[t]
                    self._signals[here] = signals[t]
                is_peak = known[t] & ~(abs(rewards[t]) <= abs(self._peaks[here]))
                np.copyto(self._peaks[here], rewards[t], where=is_peak)
                if frame:
                    self._cut[before] |= ~usable[t]
                    going, discounts = ~self._cut[before], self._discounts[before]
                    self._rewards[before] += np.where(going, discounts * rewards[t], 0)
                    discounts *= np.where(going, gammas[t], 1)
                    np.copyto(self._ends[before], predictions[t], where=going)
        self._frames += len(predictions)

    def move_to(self, frame: int) -> None:
        """Say where the next frames go. Each robot has a stretch, which begins with a cut."""
        self._frames = frame

    def _is_a_chance(self, question: int) -> bool:
        """Whether its signal is an event's: 0 or 1, but for a few frames such as terminal ones."""
        zeros, ones, known = self._levels[:, question]
        return bool(zeros and known - zeros - ones < 0.1 * ones)

    def of(self, question: int) -> dict[str, Sums]:
        """Return its `prediction`, `return`, `reward`, `signal` in the answer's units, and bounds.

        The chance of an event also has each return `completed` by the prediction where it was
        cut, and the share of it that was `seen`.
        """
        points = len(self._rewards)
        rewards, discounts, cuts, ends = (
            each[:, question].tolist()
            for each in (self._rewards, self._discounts, self._cut, self._ends)
        )
        paid, unseen, last = np.empty((3, points))
        onward = 0.0, 1.0, ends[-1]
        for point in reversed(range(points)):
            total, left, end = (0.0, 1.0, ends[point]) if cuts[point] else onward
            onward = rewards[point] + discounts[point] * total, discounts[point] * left, end
            paid[point], unseen[point], last[point] = onward
        with np.errstate(all="ignore"):
            returns = np.where(unseen <= UNSEEN, paid / (1 - unseen), np.nan)
        kept = {"prediction": self._predictions, "signal": self._signals, "reward": self._peaks}
        lines = {name: each[:, question] for name, each in (kept | self._bounds).items()}
        if self._is_a_chance(question):
            lines |= {"completed": paid + np.where(unseen, unseen * last, 0), "seen": 1 - unseen}
        return {name: line.astype(np.float64) for name, line in lines.items()} | {"return": returns}
