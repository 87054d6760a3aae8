"""Arrays with a lane for each question, which grow as questions come."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from horde.learners.simd.lanes import LANES
from horde.learners.simd.owner import Indices, Owner, Shapes, lanes_of
from horde.learners.simd.pointers import copy, zeros
from horde.learners.simd.records import Record


class LaneTables(Owner):
    """Owns a `record` that has `chunks`, and an address for each of the `tables` and `others`.

    A table holds so many records of one kind for each chunk, and is saved by their fields' names.
    `others` gives the shapes of any further arrays for a number of chunks.
    """

    def __init__(
        self,
        record: type[Record],
        tables: Mapping[str, tuple[type[Record], int]],
        others: Callable[[int], Shapes] = lambda chunks: {},
        **numbers: int,
    ) -> None:
        super().__init__(record, **numbers)
        self._tables, self._others = tables, others
        self._chunked = list(self._shapes(0))
        self.hold(**{name: zeros(*shape) for name, shape in self._shapes(0).items()})

    def _shapes(self, chunks: int) -> Shapes:
        return self._others(chunks) | {
            name: ((chunks, count, len(record.names), LANES), np.float32)
            for name, (record, count) in self._tables.items()
        }

    @property
    def lane_bytes(self) -> int:
        return sum(4 * int(np.prod(shape)) for shape, _ in self._shapes(1).values()) // LANES

    def resize(self, chunks: int) -> None:
        """Have so many chunks in use, and a little room beyond them."""
        room = len(self.arrays[self._chunked[0]])
        if not room // 2 <= chunks <= room:
            for name, shape in self._shapes(chunks + chunks // 4).items():
                old, new = self.arrays[name][:chunks], zeros(*shape)
                new[: len(old)] = old
                self.hold(**{name: new})
        self.set(chunks=chunks)

    def clear(self, lanes: Indices) -> None:
        for name in self._chunked:
            self.arrays[name][lanes_of(lanes)] = 0

    def subset(self, chunks: Indices | slice) -> Self:
        """Return a copy of some chunks, which a kernel may change without harm."""
        other = self.clone(())
        other.hold(**{name: copy(self.arrays[name][chunks]) for name in self._chunked})
        other.set(chunks=len(other.arrays[self._chunked[0]]))
        return other

    def read(self, table: str, field: str, lanes: Indices) -> NDArray[np.float32]:
        """Return [lane, record]."""
        values: NDArray[np.float32] = self.arrays[table][self._at(table, field, lanes)]
        return values

    def write(self, table: str, field: str, lanes: Indices, values: Any) -> None:
        self.arrays[table][self._at(table, field, lanes)] = values

    def _at(self, table: str, field: str, lanes: Indices) -> tuple[Any, ...]:
        return lanes_of(lanes, slice(None), self._tables[table][0].names.index(field))

    def save(self, lanes: Indices, tables: Iterable[str] = ()) -> dict[str, NDArray[Any]]:
        """Return the fields of these tables, or of all."""
        return {key: self.read(*place, lanes) for key, place in self._fields(tables).items()}

    def load(
        self,
        lanes: Indices,
        saved: Mapping[str, NDArray[Any]],
        which: Indices,
        tables: Iterable[str] = (),
    ) -> None:
        for key, place in self._fields(tables).items():
            self.write(*place, lanes, saved[key][which])

    def _fields(self, tables: Iterable[str]) -> dict[str, tuple[str, str]]:
        return {
            f"{name}.{field}": (name, field)
            for name in tables or self._tables
            for field in self._tables[name][0].names
        }
