"""Where one stream meets one lesson: its questions' lanes, and what its heads carry along."""

from collections.abc import Mapping, Sequence

import numpy as np

from horde.learners.members import heads
from horde.learners.members.heads import Following, Head
from horde.learners.members.member import Batch, Setting
from horde.learners.protocol import Floats
from horde.learners.simd.owner import Indices
from horde.study.arrays import Array, Named, shaped
from horde.study.forecast import HEADS, head_features
from horde.study.lesson import FORECAST, Lesson

FOLLOWING = HEADS[:2]


class Seats:
    """It never gains or loses a question: another takes its place, and its traces, as `before`.

    Heads that are not ready have no seat. `open` is [head, 2, lane], and is the stream's.
    Heads follow new frames only while there is one robot, since their recursion is along a stream.
    """

    def __init__(
        self,
        lesson: Lesson,
        setting: Setting,
        learning: bool,
        open_returns: Floats,
        before: Mapping[str, Array],
    ) -> None:
        self.lesson = lesson
        self.names = list(lesson.rows)
        rows, all_lanes = lesson.rows_of(self.names), setting.lanes_of(self.names)
        ready = lesson.own["ready"][rows]
        self.rows, self.lanes = rows[ready], all_lanes[ready]
        self.all_rows, self.all_lanes = rows, all_lanes
        self._following: list[Following] = []
        self.is_shared = lesson.course.kind == FORECAST and setting.knowledge.is_shared
        self.follows = lesson.course.kind == FORECAST and not self.is_shared
        self._heads = [
            self._head(name, self.rows, self.lanes)
            for name in FOLLOWING * (lesson.course.kind == FORECAST)
        ]
        if self.follows:
            discounts, trace_of = np.unique(lesson.own["discount"][self.rows], return_inverse=True)
            for name, own_open in zip(FOLLOWING, open_returns, strict=True):
                root = lesson.shared[name]
                vectors = np.zeros((heads.TRACES + len(discounts), len(root)), np.float32)
                if before:
                    _carry_over(before[name], before["discounts"], vectors, discounts)
                state = Following(
                    root,
                    vectors,
                    discounts,
                    trace_of,
                    own_open,
                    setting.rows.get("own_history", -1),
                    learning,
                )
                self._following.append(state)

    def _head(self, name: str, rows: Indices, lanes: Indices) -> Head:
        own, start = self.lesson.own, head_features(self.lesson.basis)[name].start
        return Head(start, HEADS.index(name), own[name], own["tilt"], own["origin"], rows, lanes)

    def learn(self, features: Floats, batch: Batch, row: int) -> None:
        for i, head in enumerate(self._heads):
            if self.follows:
                state = self._following[i]
                heads.follow(
                    head, state, features, batch.frames, batch.leads, batch.values, row + i
                )
            else:
                heads.forecast(head, features, batch.leads, batch.values, row + i)
        if not self._heads:
            heads.read(self.lesson.own["value"], self.rows, self.lanes, features, batch.values, row)

    def answer(
        self, names: Sequence[str], features: Floats, batch: Batch, row: int, supposed: bool
    ) -> None:
        """Answer for some of the questions that the batch has `asked`, and learn nothing."""
        assert batch.asked is not None
        rows, lanes = self.lesson.rows_of(names), np.array([batch.asked[n] for n in names], np.intp)
        if not self._heads:
            heads.read(self.lesson.own["value"], rows, lanes, features, batch.values, row)
            return
        for i, name in enumerate(HEADS[2:] if supposed else FOLLOWING):
            heads.forecast(
                self._head(name, rows, lanes), features, batch.leads, batch.values, row + i
            )

    def traces(self) -> Named:
        if not self._following:
            return {}
        vectors = (state.vectors.copy() for state in self._following)
        discounts = self._following[0].discounts
        return dict(zip(FOLLOWING, vectors, strict=True), discounts=discounts)


def _carry_over(old: Array, old_discounts: Array, vectors: Floats, discounts: Array) -> None:
    old = shaped(old, np.float32, heads.TRACES + len(old_discounts), vectors.shape[1])
    _, theirs, ours = np.intersect1d(old_discounts, discounts, return_indices=True)
    vectors[: heads.TRACES] = old[: heads.TRACES]
    vectors[heads.TRACES + ours] = old[heads.TRACES + theirs]
