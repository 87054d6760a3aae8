"""The Python side of a record: it owns the record, and the arrays that the record points to."""

import copy
import math
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from horde.learners.simd import pointers
from horde.learners.simd.lanes import LANES
from horde.learners.simd.records import Record
from horde.lockstep import only

Indices = NDArray[np.intp]
Shapes = dict[str, tuple[tuple[int, ...], Any]]  # Each array's shape and type.


def lanes_of(lanes: Indices, *middle: Any) -> tuple[Any, ...]:
    """Return the index that picks these lanes from an array of chunks, as its first axis."""
    return (lanes // LANES, *(middle or [...]), lanes % LANES)


def bytes_of(shapes: Shapes) -> int:
    return sum(math.prod(shape) * np.dtype(kind).itemsize for shape, kind in shapes.values())


class Owner:
    """Keeps a record's addresses in step with the arrays, which live as long as it does."""

    def __init__(self, record: type[Record], **numbers: int) -> None:
        self._record = pointers.zeros((1,), record.dtype)
        self.address: int = self._record.ctypes.data
        self.addresses = only(self.address)  # For kernels that take several streams.
        self.arrays: dict[str, NDArray[Any]] = {}
        self.set(**numbers)

    def __getitem__(self, name: str) -> int:
        return int(self._record[name][0])

    def set(self, **numbers: int) -> None:
        for name, number in numbers.items():
            self._record[name] = number

    def hold(self, **arrays: NDArray[Any]) -> None:
        self.arrays.update(arrays)
        self.set(**{name: array.ctypes.data for name, array in arrays.items()})

    def allocate(self, shapes: Shapes) -> None:
        self.hold(**{name: pointers.zeros(*each) for name, each in shapes.items()})

    def clone(self, copied: Iterable[str]) -> Self:
        """Return a second record with copies of the `copied` arrays, which shares the others."""
        clone = copy.copy(self)
        clone._record = pointers.copy(self._record)
        clone.address = clone._record.ctypes.data
        clone.addresses = only(clone.address)
        clone.arrays = dict(self.arrays)
        clone.detach(copied)
        return clone

    def detach(self, names: Iterable[str]) -> None:
        """Replace these arrays by copies."""
        self.hold(**{name: pointers.copy(self.arrays[name]) for name in names})

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays.values())
