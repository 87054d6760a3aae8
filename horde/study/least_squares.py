"""Weighted least squares with a ridge: θ = (XᵀWX + ridge)⁻¹ XᵀWY.

The features are scaled to a mean square of 1, so a ridge is in frames' worth of each. XᵀWX is split
into its eigenvalues once, after which every column of Y can have a ridge of its own.
"""

from collections.abc import Iterator

import numpy as np

from horde.study.arrays import Array, Doubles, Singles
from horde.study.pace import give_way

RIDGE = 0.5
_ROWS = 2048  # Summed in float32 at a time.
_ROUNDING = 2e-8  # The ridge is at least this share of the largest eigenvalue.


def products(x: Array, y: Array) -> Doubles:
    """Return xᵀy."""
    total = np.zeros((x.shape[1], y.shape[1]))
    for start in range(0, len(x), _ROWS):
        give_way()
        total += x[start : start + _ROWS].T @ y[start : start + _ROWS]
    return total


class LeastSquares:
    """Regressions on one set of features."""

    def __init__(self, x: Singles, weights: Array) -> None:
        self._scales = np.sqrt(weights, dtype=np.float32)[:, None]
        self._x = x * self._scales
        gram = products(self._x, self._x)
        gains = np.maximum(np.diag(gram) / max(weights.sum(), 1e-30), 0.01) ** -0.5
        sizes, axes = np.linalg.eigh(gram * gains * gains[:, None])
        self._sizes = np.maximum(sizes, 0)[:, None] + _ROUNDING * sizes.max(initial=0)
        self._axes = axes * gains[:, None]

    def root(self, ridge: float = RIDGE) -> Doubles:
        """Return S, with S Sᵀ = (XᵀWX + ridge)⁻¹."""
        root: Doubles = self._axes / np.sqrt(self._sizes.T + ridge)
        return root

    def project(self, y: Array) -> Doubles:
        """Return XᵀWY along the eigenvectors. It is linear in y."""
        projected: Doubles = self._axes.T @ products(self._x, y * self._scales)
        return projected

    def explained(self, a: Doubles, b: Doubles, ridge: float | Array = RIDGE) -> Doubles:
        """From two projections, return the part of Σ w·a·b that their fits account for."""
        shrunk = 1 / (self._sizes + ridge)
        total: Doubles = (a * b * shrunk * (1 + ridge * shrunk)).sum(axis=0)
        return total

    def weights(self, projected: Doubles, ridge: float | Array = RIDGE) -> Singles:
        """Return θ, as [feature, column]."""
        theta: Singles = (self._axes @ (projected / (self._sizes + ridge))).astype(np.float32)
        return theta

    def solve(self, y: Array, ridge: float | Array = RIDGE) -> Singles:
        return self.weights(self.project(y), ridge)


def alike(known: Array) -> Iterator[tuple[Array | None, Array | slice]]:
    """Group the columns by the rows at which they are known. None stands for nearly all."""
    whole = known.mean(axis=0) > 0.95
    if whole.any():
        yield None, slice(None) if whole.all() else np.flatnonzero(whole)
    groups: dict[bytes, list[int]] = {}
    for column in np.flatnonzero(~whole).tolist():
        groups.setdefault(np.packbits(known[::16, column]).tobytes(), []).append(column)
    for columns in groups.values():
        yield np.asarray(known[:, columns].all(axis=1)), np.array(columns)
