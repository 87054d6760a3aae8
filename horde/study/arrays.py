"""Names for arrays, and the few operations on them that every part of a study needs."""

from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Singles = NDArray[np.float32]
Doubles = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]
Named = dict[str, Array]

LARGEST = 1e15  # A larger number counts as missing. Sums of its square still fit a float32.


def sound(x: Array) -> Array:
    """Return x, with NaN where it is infinite or too large."""
    return np.where(np.abs(x) <= LARGEST, x, np.nan)


def moments(x: Array, weights: Array) -> tuple[Doubles, Doubles]:
    """Return each column's weighted mean and deviation, without its NaNs; 0 if it has no others."""
    known = x == x
    origin = np.nan_to_num(x[known.argmax(axis=0), np.arange(x.shape[1])]).astype(float)
    if known.all():
        deviations, total = x - origin.astype(x.dtype), weights.sum(dtype=float)
    else:
        deviations, total = np.where(known, x - origin, 0), np.maximum(weights @ known, 1e-30)
    weights = weights.astype(deviations.dtype)
    mean = weights @ deviations / total
    variance = weights @ np.square(deviations, out=deviations) / total - mean**2
    return origin + mean, np.sqrt(np.maximum(variance, 0), dtype=float)


def reciprocal(x: Array) -> Array:
    """Return 1/x, or 0 where x is all but 0."""
    return np.divide(1, x, out=np.zeros_like(x), where=x > 1e-30)


def spread_over(count: int, most: int) -> Indices:
    """Return up to `most` of the numbers below `count`, in order, in step with no cycle."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def square_distances(a: Array, b: Array) -> Array:
    """Return |aᵢ − bⱼ|² as [i, j]."""
    distances: Array = a @ (-2 * b.T)
    distances += np.square(a).sum(axis=1)[:, None]
    distances += np.square(b).sum(axis=1)
    return distances


def prefixed(prefix: str, arrays: Named) -> Named:
    return {f"{prefix}.{name}": np.asarray(array) for name, array in arrays.items()}


def under(prefix: str, arrays: Any) -> Named:
    """Undo `prefixed`, and leave out all other arrays."""
    start = f"{prefix}."
    return {key.removeprefix(start): a for key, a in arrays.items() if key.startswith(start)}


def fields_of(record: Any) -> Named:
    """Return a dataclass's fields as arrays, to be stored."""
    return {each.name: np.asarray(getattr(record, each.name)) for each in fields(record)}


def shaped(array: Array, dtype: Any, *shape: int) -> Array:
    """Return a copy of a stored array that a kernel can trust, since kernels check no bounds."""
    if np.shape(array) != shape:
        raise ValueError(f"an array has the shape {np.shape(array)} in place of {shape}")
    return np.array(array, dtype, order="C")
