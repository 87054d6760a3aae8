"""Where each registered question is in the learner's arrays."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Float = TypeVar("Float", bound=np.floating)


class Order:
    """A map from the order of registration to the learner's order.

    The two are often the same. But a question that is backfilling has no column yet, and gets
    the last one when it joins. A large batch is added slice by slice, in an order of its own,
    and meanwhile the learner has columns at the end that nobody may see.
    """

    def __init__(self, serials: NDArray[np.int64], held: NDArray[np.int64]) -> None:
        """Take the serial numbers of all questions, and of those in the learner's columns."""
        self._serials = serials
        self._source: NDArray[np.intp] | None = None
        if not np.array_equal(serials, held):
            self._source = np.full(len(serials), -1, np.intp)
            self._source[np.searchsorted(serials, held)] = np.arange(len(held))

    def arrange(self, values: NDArray[Float]) -> NDArray[Float]:
        """Put the last axis in order of registration, with NaN where there is no column."""
        if self._source is None:
            count = len(self._serials)
            return values if values.shape[-1] == count else values[..., :count]
        padding = np.full((*values.shape[:-1], 1), np.nan, values.dtype)
        return np.concatenate([values, padding], axis=-1).take(self._source, axis=-1)

    def present(self, positions: NDArray[np.intp]) -> NDArray[np.bool_]:
        """Tell which of the questions at these positions have a column."""
        if self._source is None:
            return np.ones(len(positions), bool)
        return self._source[positions] >= 0

    def find(self, serial: int) -> int:
        """Return the column of the question with this serial number, or -1."""
        position = int(np.searchsorted(self._serials, serial))
        if position == len(self._serials) or self._serials[position] != serial:
            return -1
        return position if self._source is None else int(self._source[position])
