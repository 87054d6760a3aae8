"""Where each registered question is in the learner's arrays."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Float = TypeVar("Float", bound=np.floating)


class Columns:
    """A map from the order of registration to the learner's order.

    The two are usually the same. But a question that is backfilling has no column yet, and
    gets the last one when it joins; and while a large batch is being added, the learner has
    columns at the end that nobody may see yet.
    """

    def __init__(self, names: Sequence[str], serials: NDArray[np.int64], held: list[str]) -> None:
        self._serials = serials
        self._source: NDArray[np.intp] | None = None
        if list(names) != held:
            column_of = dict(zip(held, range(len(held)), strict=True))
            self._source = np.array([column_of.get(name, -1) for name in names], np.intp)

    def arrange(self, values: NDArray[Float]) -> NDArray[Float]:
        """Put the last axis in order of registration, with NaN where there is no column."""
        if self._source is None:
            return values[..., : len(self._serials)]
        padding = np.full((*values.shape[:-1], 1), np.nan, values.dtype)
        return np.concatenate([values, padding], axis=-1).take(self._source, axis=-1)

    def find(self, serial: int) -> int:
        """Return the column of the question with this serial number, or -1."""
        position = int(np.searchsorted(self._serials, serial))
        if position == len(self._serials) or self._serials[position] != serial:
            return -1
        return position if self._source is None else int(self._source[position])
