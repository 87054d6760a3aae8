"""The graph's arrays, which grow and shrink one entry at a time without being rebuilt."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from horde.expressions import kernel
from horde.lockstep import only


def grown(array: NDArray[Any], length: int) -> NDArray[Any]:
    """Return the array itself if it has `length` rows, or else a copy with room to spare."""
    if length <= len(array):
        return array
    larger = np.zeros((length + length // 2, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


class Cells:
    """One stream's copy of an arena's cells, in which its histories run."""

    __slots__ = ("addresses", "array", "takes")

    def __init__(self) -> None:
        self.array: NDArray[np.float64] = np.zeros(0)
        self.addresses = only(0)
        self.takes = -1  # The arena's, when it last caught up.


class Arena:
    """Hands out runs of `cells`. Sizes are rounded to powers of two, so freed runs fit again."""

    def __init__(self, reserved: int) -> None:
        self.cells: NDArray[np.float64] = np.zeros(reserved)
        self._end = reserved
        self._takes = 0
        self._taken_at = np.zeros(reserved, np.int64)
        self._free: defaultdict[int, list[int]] = defaultdict(list)

    def take(self, size: int) -> int:
        """Return the address of `size` zeros."""
        order = (size - 1).bit_length()
        if self._free[order]:
            address = self._free[order].pop()
            self.cells[address : address + size] = 0
        else:
            address = self._end
            self._end += 1 << order
            self.cells, self._taken_at = (
                grown(self.cells, self._end),
                grown(self._taken_at, self._end),
            )
        self._takes += 1
        self._taken_at[address : address + size] = self._takes
        return address

    def of(self, own: Cells) -> NDArray[np.float64]:
        """Return a stream's cells, of which those taken since it last asked are as here."""
        if own.takes != self._takes:
            array, kept = self.cells.copy(), self._taken_at[: len(own.array)] <= own.takes
            np.copyto(array[: len(kept)], own.array, where=kept)
            own.array, own.addresses, own.takes = array, only(array.ctypes.data), self._takes
        return own.array

    def give_back(self, address: int, size: int) -> None:
        self._free[(size - 1).bit_length()].append(address)


class Program:
    """Rows in the order they were added, which puts every operand before its users."""

    def __init__(self) -> None:
        self._table = np.zeros((0, kernel.ROW), np.int32)
        self._length = 0
        self._positions: dict[int, int] = {}

    @property
    def rows(self) -> NDArray[np.int32]:
        return self._table[: self._length]

    def append(self, code: int, out: int, size: int, operands: Sequence[int]) -> None:
        unused = (kernel.NOTHING, 0) * (3 - len(operands) // 2)
        self._table = grown(self._table, self._length + 1)
        self._table[self._length] = (code, out, size, *operands, *unused)
        self._positions[out] = self._length
        self._length += 1

    def drop(self, out: int) -> None:
        self._table[self._positions.pop(out), 0] = kernel.SKIP
        if 2 * len(self._positions) < self._length:
            self._table = self._table[list(self._positions.values())]
            self._length = len(self._table)
            self._positions = dict(zip(self._positions, range(self._length), strict=True))
