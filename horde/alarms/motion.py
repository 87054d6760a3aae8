"""Predict each channel's next step, by ridge regression in three stages.

1. From the channel's own past.
2. What that leaves, from the past of all channels and the commands' present steps. Each channel
   gets the ridge that does best on the stretches left out; the largest all but skips this stage.
3. What that leaves, from what is left of the other sensors' steps at the same frame. With P the
   inverse of the covariance of those errors r, a channel's own part is (P r)ᵢ / Pᵢᵢ.

The stages add up to one linear map.
"""

from typing import NamedTuple

import numpy as np

from horde.alarms.channels import Doubles
from horde.alarms.limits import FEATURES, Flags

FOLDS = 5
_RIDGES = np.array([1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1, 1e6])  # In variances.
_GAIN = 1.02  # A smaller ridge must do better by this factor.
_OWN_RIDGE, _SHRINKAGE, _LEAST_SIZE = 1e-4, 0.1, 1e-3


class Motion(NamedTuple):
    """The last axis of each runs over the targets."""

    weights: Doubles  # [channel × FEATURES + 1]: the last is a bias.
    errors: Doubles  # [frame], each from a fit to the other folds.
    own_errors: Doubles  # The mean square of those that the first stage leaves.


def fit_motion(features: Doubles, is_target: Flags) -> Motion:
    """`features` is [frame, channel, FEATURES], and the first of each channel's is its step."""
    frames, targets = len(features), np.flatnonzero(is_target) * FEATURES
    x = np.column_stack([features.reshape(frames, -1), np.ones(frames)])
    y, sizes = x[:, targets], np.append(x[:, :-1].std(axis=0) + _LEAST_SIZE, 1.0)
    x /= sizes
    x[:, targets] = 0
    folds = list(zip(np.array_split(x, FOLDS), np.array_split(y, FOLDS), strict=True))
    grams, moments = np.array([a.T @ a for a, _ in folds]), np.array([a.T @ b for a, b in folds])
    gram, moment = grams.sum(axis=0), moments.sum(axis=0)

    fits = [
        _ridges(gram - g, moment - m, targets, frames) for g, m in zip(grams, moments, strict=True)
    ]
    squares = (y**2).sum(axis=0) + sum(
        (w * (g @ w - 2 * m)).sum(axis=1) for w, g, m in zip(fits, grams, moments, strict=True)
    )
    best = (squares * _GAIN ** -np.arange(len(_RIDGES))[:, None]).argmin(axis=0)
    chosen = best, slice(None), np.arange(len(targets))
    errors = [b - a @ w[chosen].T for (a, b), w in zip(folds, fits, strict=True)]

    covariances = np.array([each.T @ each for each in errors])
    total = covariances.sum(axis=0)
    own_parts = [e @ _unmixing(total - c, frames) for e, c in zip(errors, covariances, strict=True)]
    error_map = -_ridges(gram, moment, targets, frames)[chosen].T / sizes[:, None]
    error_map[targets] = np.eye(len(targets))
    weights = -error_map @ _unmixing(total, frames)
    weights[targets, np.arange(len(targets))] = 0  # It was −1: the step is no part of its forecast.
    return Motion(weights, np.concatenate(own_parts), squares[-1] / frames)


def _ridges(gram: Doubles, moment: Doubles, targets: np.ndarray, frames: int) -> Doubles:
    """Return the weights of the first two stages, as [ridge, feature, target]."""
    own = np.column_stack([targets[:, None] + np.arange(1, FEATURES), np.full(len(targets), -1)])
    column = np.arange(len(targets))[:, None]
    own_grams = gram[own[:, :, None], own[:, None]] + _OWN_RIDGE * frames * np.eye(FEATURES)
    first = np.zeros_like(moment)
    first[own, column] = np.linalg.solve(own_grams, moment[own, column, None])[..., 0]
    values, vectors = np.linalg.eigh(gram)
    left = vectors.T @ (moment - gram @ first)
    return np.asarray(first + vectors @ (left / (values + frames * _RIDGES[:, None])[..., None]))


def _unmixing(covariance: Doubles, frames: int) -> Doubles:
    """Return the matrix that turns rows of errors into each channel's own part of them."""
    sizes = np.sqrt(np.diag(covariance) + frames * _LEAST_SIZE**4)
    shrinkage = _SHRINKAGE + 2 * len(sizes) / frames
    precision = np.linalg.inv(covariance / np.outer(sizes, sizes) + shrinkage * np.eye(len(sizes)))
    return np.asarray(precision / np.diag(precision) * sizes / sizes[:, None])
