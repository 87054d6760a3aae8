"""Find the few other channels that foretell a channel, by least squares with forward selection.

Every choice is judged on stretches of the data that it was not fitted to, and so are the residuals
that set the tolerances.
"""

from typing import NamedTuple

import numpy as np

from horde.alarms.channels import Doubles
from horde.alarms.limits import MAX_INPUTS

FOLDS = 4
GAIN = 0.8  # A further input must leave at most this share of the square error.
CHANGES_LEFT = 0.25  # And all of them this share, of the channel's changes over
CHANGE_SHARE = 1 / 32  # so much of the data. Two signals that merely drift fail this.
_CANDIDATES = 4
_RIDGE, _LEAST_NEW = 1e-6, 1e-4  # In variances.


class Relation(NamedTuple):
    features: list[int]  # The strongest first.
    weights: Doubles
    bias: float
    residuals: Doubles


class Regressions:
    """Of one of the `features` [frame, feature] on others. Feature f is of channel f % channels."""

    def __init__(self, features: Doubles, channels: int) -> None:
        self._channels = channels
        self._rows = np.column_stack([features, np.ones(len(features))])
        self._folds = np.array_split(self._rows, FOLDS)
        self._grams = np.array([fold.T @ fold for fold in self._folds])
        self._gram = self._grams.sum(axis=0)

    def find(self, target: int) -> Relation | None:
        chosen = [len(self._gram) - 1]
        error = self._gram[target, target] - self._gram[target, -1] ** 2 / len(self._rows)
        while len(chosen) <= MAX_INPUTS:
            trials = [(self._error(target, [*chosen, f]), f) for f in self._best(target, chosen)]
            if not trials or min(trials)[0] > GAIN * error:
                break
            error, feature = min(trials)
            chosen.append(feature)
        if len(chosen) == 1:
            return None
        weights = self._solve(self._gram, chosen, [target])[:, 0]
        actual = self._rows[:, target]
        both = np.column_stack([actual, actual - self._rows[:, chosen] @ weights])
        lag = int(CHANGE_SHARE * len(both)) or 1
        changes, left = (both[lag:] - both[:-lag]).var(axis=0)
        if left > CHANGES_LEFT * changes:
            return None
        held_out = zip(self._folds, self._fold_weights(target, chosen), strict=True)
        residuals = np.concatenate([fold[:, target] - fold[:, chosen] @ w for fold, w in held_out])
        return Relation(chosen[1:], weights[1:], weights[0], residuals)

    def _solve(self, gram: Doubles, chosen: list[int], targets: list[int] | slice) -> Doubles:
        ridge = _RIDGE * len(self._rows) * np.eye(len(chosen))
        rows = gram[..., chosen, :]
        return np.asarray(np.linalg.solve(rows[..., chosen] + ridge, rows[..., targets]), float)

    def _best(self, target: int, chosen: list[int]) -> list[int]:
        """Return the features that would explain most of what the chosen ones leave over."""
        gram, explained = self._gram, self._solve(self._gram, chosen, slice(None))
        new = np.diag(gram) - (gram[chosen] * explained).sum(axis=0)
        shared = gram[target] - gram[target, chosen] @ explained
        gains = shared**2 / (abs(new) + _LEAST_NEW * len(self._rows))
        gains[chosen] = gains[target : -1 : self._channels] = 0
        return [f for f in np.argsort(-gains)[:_CANDIDATES].tolist() if gains[f] > 0]

    def _fold_weights(self, target: int, chosen: list[int]) -> Doubles:
        """Return [fold, feature], each fitted to the other folds."""
        own = self._own(target, chosen)
        return self._solve(own.sum(axis=0) - own, list(range(len(chosen))), [len(chosen)])[..., 0]

    def _own(self, target: int, chosen: list[int]) -> Doubles:
        which = np.array([*chosen, target])
        return self._grams[:, which[:, None], which]

    def _error(self, target: int, chosen: list[int]) -> float:
        mix = np.column_stack([self._fold_weights(target, chosen), -np.ones(FOLDS)])
        return float(np.einsum("fa,fab,fb->", mix, self._own(target, chosen), mix))
