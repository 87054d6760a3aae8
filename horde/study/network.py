"""A small network: two layers of SiLU units and a linear one, trained by AdamW.

Each layer is one matrix, whose last row is its bias.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from horde.study.arrays import Array, Indices, Singles, spread_over
from horde.study.least_squares import LeastSquares
from horde.study.pace import give_way

UNITS = 128

BATCH = 256
RATE, DECAY = 6e-3, 0.08
MOMENTUM, SMOOTHING = 0.9, 0.99  # Adam's β₁ and β₂.

Layers = list[Singles]
# From the rows of a batch and the outputs at them: the loss's slope by each output.
Slope = Callable[[Indices, Singles], Singles]


def random_layer(inputs: int, seed: int) -> Singles:
    weights = np.random.default_rng(seed).normal(0, 1, (inputs + 1, UNITS))
    weights[:-1] /= math.sqrt(max(inputs, 1))
    weights[-1] *= 0.5
    return weights.astype(np.float32)


def affine(x: Array, layer: Array) -> Array:
    out: Array = x @ layer[:-1]
    out += layer[-1]
    return out


def sigmoid(a: Array) -> Array:
    out: Array = np.negative(a)
    with np.errstate(over="ignore"):
        np.exp(out, out=out)
    out += 1
    np.divide(1, out, out=out)
    return out


def hidden(layers: Sequence[Array], x: Array) -> Array:
    """Return the second layer's units."""
    out = np.empty((len(x), layers[1].shape[1]), x.dtype)
    for start in range(0, len(x), BATCH):
        give_way()
        h = x[start : start + BATCH]
        for layer in layers[:2]:
            h = affine(h, layer)
            h *= sigmoid(h)
        out[start : start + BATCH] = h
    return out


def outputs(layers: Sequence[Array], x: Array) -> Array:
    return affine(hidden(layers, x), layers[2])


def fitted_last_layer(layers: Sequence[Array], x: Singles, y: Singles) -> Singles:
    """Return a last layer for training to begin from, by least squares on some of the rows."""
    rows = spread_over(len(x), 2048)
    units = np.column_stack([hidden(layers, x[rows]), np.ones(len(rows), np.float32)])
    return LeastSquares(units, np.ones(len(rows))).solve(y[rows].clip(-4, 4), ridge=20)


def gradients(
    layers: Sequence[Array], x: Array, slope: Callable[[Array], Array], out: Sequence[Array]
) -> None:
    """Fill `out` with a loss's gradient by each layer, given its slope by the outputs.

    With s = σ(a), a unit is h = a·s, and dh/da = s + h(1 − s).
    """
    h, derivatives = [x], []
    for layer in layers[:-1]:
        give_way()
        a = affine(h[-1], layer)
        s = sigmoid(a)
        h.append(a * s)
        derivatives.append(s + h[-1] * (1 - s))
    delta = slope(affine(h[-1], layers[-1]))
    for i in reversed(range(len(layers))):
        give_way()
        np.matmul(h[i].T, delta, out=out[i][:-1])
        delta.sum(axis=0, out=out[i][-1])
        if i:
            delta = delta @ layers[i][:-1].T
            delta *= derivatives[i - 1]


def huber(errors: Array) -> Array:
    """Return the slope of Huber's loss, which is square up to 1 and straight beyond."""
    return errors.clip(-1, 1, out=errors)


class Trainer:
    """Takes so many batches in all, at a rate that rises briefly and then falls to 0."""

    def __init__(self, layers: Sequence[Array], batches: int, seed: int) -> None:
        self._all = np.concatenate([layer.ravel() for layer in layers], dtype=np.float32)
        self._gradient, self._mean, self._square = np.zeros((3, len(self._all)), np.float32)
        self.layers: Layers = _cut_like(layers, self._all)
        self._gradients = _cut_like(layers, self._gradient)
        self._random = np.random.default_rng(seed)
        self._done, self._batches = 0, batches

    def train(self, x: Singles, chances: Array, slope: Slope, batches: int) -> None:
        """Draw rows of x in proportion to their `chances`."""
        total = np.cumsum(chances, dtype=float)
        draws = np.searchsorted(total, self._random.uniform(0, total[-1], (batches, BATCH)))
        for rows in draws:
            gradients(self.layers, x[rows], lambda y, r=rows: slope(r, y), self._gradients)  # type: ignore[misc]
            self._descend()

    def _descend(self) -> None:
        self._done += 1
        t, g = self._done, self._gradient
        rate = RATE * min(t / 8, 1) * max(1 - t / (self._batches + 1), 0)
        self._mean *= MOMENTUM
        self._mean += g
        self._square *= SMOOTHING
        self._square += np.square(g, out=g)
        give_way()
        # Both sums are Adam's averages, but for these factors.
        unbiased = (
            (1 - MOMENTUM) / (1 - MOMENTUM**t) * math.sqrt((1 - SMOOTHING**t) / (1 - SMOOTHING))
        )
        np.sqrt(self._square, out=g)
        g += 1e-5
        np.divide(self._mean, g, out=g)
        g *= rate * unbiased
        self._all *= 1 - rate * DECAY
        self._all -= g


def _cut_like(layers: Sequence[Array], flat: Singles) -> Layers:
    pieces = np.split(flat, np.cumsum([layer.size for layer in layers[:-1]]))
    return [piece.reshape(layer.shape) for piece, layer in zip(pieces, layers, strict=True)]
