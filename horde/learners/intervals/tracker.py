"""The bands of those questions that ask for one, kept beside the learners that answer them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from horde.learners import signatures
from horde.learners.compiling import prepare
from horde.learners.intervals.band import track
from horde.learners.intervals.layout import (
    INPUTS,
    SAMPLES,
    IntervalDefinition,
    IntervalRecord,
    IntervalState,
    OpenReturn,
)
from horde.learners.members.in_lanes import found_in, lane_parts
from horde.learners.members.member import CopiedSnapshot
from horde.learners.protocol import BATCH, BOUNDS, STATUSES, Floats, Part
from horde.learners.simd.lanes import LANES
from horde.learners.simd.owner import Indices, lanes_of
from horde.learners.simd.tables import LaneTables
from horde.lockstep import gathered
from horde.spec import Change, Question
from horde.stream.frames import Frame

NAME, VERSION = "intervals", 1

_TABLES = {
    "definitions": (IntervalDefinition, 1),
    "bands": (IntervalState, 1),
    "samples": (OpenReturn, SAMPLES),
}
_NUMBERS = sum(len(record.names) * count for record, count in _TABLES.values())
INTERVAL_BYTES = 4 * (_NUMBERS + BATCH * (len(INPUTS) + len(BOUNDS)))


class IntervalTracker:
    """Arrays over all questions, asking or not, are in the order last given to `arrange`.

    `statuses` gives the learners' own, so that a band is frozen whenever its question is.
    """

    def __init__(self, statuses: Callable[[], NDArray[np.float64]]) -> None:
        self._statuses, self._knows_frozen = statuses, True
        self.lanes: dict[str, int] = {}  # They have no gaps.
        self._names: list[str] = []  # By lane.
        self._everyone: Sequence[str] = ()
        self._columns: Indices | None = None
        self._tables = LaneTables(IntervalRecord, _TABLES)

    @property
    def memory(self) -> int:
        return INTERVAL_BYTES * len(self.lanes)

    def cost(self, questions: Sequence[Question]) -> int:
        return INTERVAL_BYTES * sum(question.interval is not None for question in questions)

    # Questions

    def arrange(self, names: Sequence[str]) -> None:
        self._everyone, self._columns = names, None

    def add(self, questions: Sequence[Question]) -> None:
        asking = [question for question in questions if question.interval is not None]
        if not asking:
            return
        prepare(signatures.INTERVALS)
        names = [question.name for question in asking]
        self.lanes.update((name, lane) for lane, name in enumerate(names, len(self._names)))
        self._names += names
        self._resize()
        self._tables.clear(self._lanes_of(names))
        self._define(asking)

    def _define(self, questions: Sequence[Question]) -> None:
        lanes = self._lanes_of(question.name for question in questions)
        rows = list(map(_definition, questions))
        self._tables.arrays["definitions"][lanes_of(lanes, 0, slice(None))] = rows

    def remove(self, names: Iterable[str]) -> None:
        """The last lane moves into each gap."""
        for name in filter(self.lanes.__contains__, names):
            lane, last = self.lanes.pop(name), self._names.pop()
            if last != name:
                self._names[lane], self.lanes[last] = last, lane
                target, source = (lanes_of(np.array([each])) for each in (lane, len(self._names)))
                for table in _TABLES:
                    self._tables.arrays[table][target] = self._tables.arrays[table][source]
        self._resize()

    def _resize(self) -> None:
        self._tables.resize(-(-len(self._names) // LANES))
        self._columns = None

    def change(self, change: Change) -> None:
        question, tables = change.after, self._tables
        if question.name in self.lanes and (question.interval is None or change.restart):
            self.remove([question.name])
        if question.interval is None:
            return
        self._knows_frozen = False
        if question.name not in self.lanes:
            self.add([question])
        lane = self._lanes_of([question.name])
        if tables.read("definitions", "level", lane) != np.float32(question.interval):
            # What is known of the errors still holds, but not what is known of the misses.
            self._define([question])
            tables.write("samples", "weight", lane, 0)
            for field, value in {"excess": 0, "usual_factor": 1, "shown": 0}.items():
                tables.write("bands", field, lane, value)

    def _lanes_of(self, names: Iterable[str]) -> Indices:
        return np.array([self.lanes[name] for name in names], np.intp)

    # Bands

    def learn(
        self,
        frames: Sequence[Frame],
        predictions: Floats,
        signals: Mapping[str, Floats],
        others: Sequence[Self],
    ) -> dict[str, Floats]:
        """Return the BOUNDS at up to BATCH frames, each as [frame, question].

        `others` are as in `StreamLearner.learn`, and have the same `lanes`.
        """
        tables, count, columns = self._tables, len(self._names), self._columns_by_lane()
        for each in (self, *others):
            if not each._knows_frozen:
                frozen = each._statuses()[columns, None] == STATUSES.index("frozen")
                each._tables.write("bands", "frozen", np.arange(count), frozen)
                each._knows_frozen = True
        inputs = np.zeros((len(frames), len(INPUTS), tables["chunks"] * LANES), np.float32)
        for row, array in enumerate((predictions, *(signals[name] for name in INPUTS[1:]))):
            inputs[:, row, :count] = array.take(columns, axis=1)
        firsts = np.array([frame.first for frame in frames])
        bounds = np.empty((len(frames), len(BOUNDS), inputs.shape[2]), np.float32)
        track(gathered(lambda each: each._tables.addresses, self, others), firsts, inputs, bounds)
        return self._among_everyone(bounds.swapaxes(0, 1)[..., :count])

    def measures(self) -> dict[str, Floats]:
        """Return the BOUNDS at the newest frame, or nothing if nobody asks."""
        return self._among_everyone(self._newest(np.arange(len(self.lanes)))) if self.lanes else {}

    def newest(self, names: Sequence[str]) -> dict[str, Floats]:
        """Return the BOUNDS at the newest frame, each as [1, name]."""
        bounds = np.full((len(BOUNDS), 1, len(names)), np.nan, np.float32)
        if asking := [i for i, name in enumerate(names) if name in self.lanes]:
            bounds[:, 0, asking] = self._newest(self._lanes_of(names[i] for i in asking))
        return dict(zip(BOUNDS, bounds, strict=True))

    def _newest(self, lanes: Indices) -> Floats:
        shown, *bounds = (
            self._tables.read("bands", field, lanes)[:, 0] for field in ("shown", *BOUNDS)
        )
        return np.where(shown > 0, bounds, np.float32("nan"))

    def _columns_by_lane(self) -> Indices:
        if self._columns is None:
            column = {name: i for i, name in enumerate(self._everyone) if name in self.lanes}
            self._columns = np.array([column[name] for name in self._names], np.intp)
        return self._columns

    def _among_everyone(self, bounds: Floats) -> dict[str, Floats]:
        """Take [BOUNDS, ..., lane]."""
        wide = np.full((*bounds.shape[:-1], len(self._everyone)), np.nan, np.float32)
        wide[..., self._columns_by_lane()] = bounds
        return dict(zip(BOUNDS, wide, strict=True))

    # Saving and loading

    def snapshot(self) -> CopiedSnapshot:
        save = self._tables.subset(slice(None)).save
        return CopiedSnapshot(lane_parts(NAME, VERSION, self.lanes, save))

    def load(self, part: Part) -> None:
        if part.learner == NAME:
            lanes, which = found_in(part, self.lanes)
            self._tables.load(lanes, part.arrays, which)
            self._knows_frozen = False  # It may have been saved between a change and a frame.


def _definition(question: Question) -> tuple[float, float, float]:
    """Return the fields of `IntervalDefinition`."""
    level, discount = question.interval, question.discount.constant
    assert level is not None
    return level, math.atanh(level) / math.log(2), 0 if discount is None else 1 - discount
