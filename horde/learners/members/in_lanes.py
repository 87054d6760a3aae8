"""What the members have in common that keep a few numbers for each question and share nothing."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from horde.learners.members.member import Batch, CopiedSnapshot, Setting
from horde.learners.protocol import Arrays, Floats, Part
from horde.learners.simd.owner import Indices
from horde.learners.simd.tables import LaneTables
from horde.lockstep import Addresses, gathered
from horde.spec import Change, Question
from horde.stream.sensing import Reading

PART_QUESTIONS = 4096


def lane_parts(
    learner: str,
    version: int,
    lanes: Mapping[str, int],
    save: Callable[[Indices], dict[str, NDArray[Any]]],
) -> Iterator[Part]:
    """Return the questions of this moment in parts, which are saved as they are asked for."""
    names, numbers = list(lanes), np.fromiter(lanes.values(), np.intp)
    pieces = (
        slice(start, start + PART_QUESTIONS) for start in range(0, len(names), PART_QUESTIONS)
    )
    return (Part(learner, version, names[piece], save(numbers[piece])) for piece in pieces)


def found_in(part: Part, lanes: Mapping[str, int]) -> tuple[Indices, Indices]:
    """Return the lanes of those of a part's questions that are here, and their places in it."""
    found = [(lanes[name], i) for i, name in enumerate(part.names) if name in lanes]
    own, places = np.array(found, np.intp).reshape(-1, 2).T
    return own, places


class LaneMember:
    """A `Member` whose `kernel` takes (each stream's tables, leads, values, its first row)."""

    guesses: Mapping[str, bool]
    values_actions = False

    def __init__(
        self,
        setting: Setting,
        name: str,
        version: int,
        tables: LaneTables,
        kernel: Callable[[Addresses, int, Floats, int], None],
    ) -> None:
        self._setting = setting
        self._name, self._version = name, version
        self._tables = tables
        self._kernel = kernel

    @property
    def memory(self) -> int:
        return self._tables.nbytes

    def cost(self, questions: Sequence[Question]) -> int:
        return len(questions) * self._tables.lane_bytes

    def add(self, questions: Sequence[Question], born: int) -> None:
        self._tables.resize(self._setting.chunks)
        self._tables.clear(self._setting.lanes_of([question.name for question in questions]))

    def remove(self, names: Sequence[str]) -> None:
        self._tables.resize(self._setting.chunks)

    def change(self, change: Change) -> None:
        if change.restart:
            self._tables.clear(self._setting.lanes_of([change.after.name]))

    def layout(self) -> Hashable:
        return ()

    def learn(self, batch: Batch, row: int, others: Sequence[Self]) -> None:
        if batch.chunks is None:
            addresses = gathered(lambda each: each._tables.addresses, self, others)
        else:
            tables = self._tables.subset(batch.chunks)
            addresses = tables.addresses
        self._kernel(addresses, batch.leads, batch.values, row)

    def action_values(self, names: Sequence[str], frames: Reading | None) -> None:
        return None

    def weights(self, name: str) -> None:
        return None

    def snapshot(self) -> CopiedSnapshot:
        save = self._tables.subset(slice(None)).save
        return CopiedSnapshot(lane_parts(self._name, self._version, self._setting.lanes, save))

    def load_context(self, context: Arrays) -> None:
        pass

    def load(self, part: Part) -> None:
        if part.learner == self._name:
            lanes, which = found_in(part, self._setting.lanes)
            self._tables.load(lanes, part.arrays, which)

    def close(self) -> None:
        pass
