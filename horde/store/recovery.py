"""Bring a learner up to date: load a checkpoint, then do again all that the log has since.

A checkpoint's parts are of different steps. Each is loaded when its step comes, and replaces
whatever its questions have learned on the way there.
"""

import heapq
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from horde.changes import Change
from horde.frames import Frame
from horde.learner import Part
from horde.lesson import Lesson
from horde.protocols import Restorable
from horde.spec import Question, Spec
from horde.store.catalogue import Catalogue, Row
from horde.store.checkpoint_file import CheckpointFile
from horde.store.checkpoints import BEGINNING
from horde.store.log import FrameReader

Event = tuple[int, int, Part | Change | Lesson]  # With its revision and its step.


class Recovery:
    """One pass from a checkpoint, or from nothing, for the given questions."""

    def __init__(
        self,
        spec: Spec,
        catalogue: Catalogue,
        log: FrameReader,
        base: CheckpointFile | None,
        rows: Sequence[Row],
    ) -> None:
        self._spec = spec
        self._log = log
        self._base = base
        self._mark = BEGINNING if base is None else base.mark
        live = (row for row in rows if row.joined is not None)
        self._rows = sorted(live, key=lambda row: (row.revision, row.serial))
        self._changes = catalogue.changes(self._rows, self._mark.revision)
        # Rows hold today's settings. Those to start from are what the first change replaced.
        self._original = {c.change.before.name: c.change.before for c in reversed(self._changes)}

    def run(
        self,
        learner: Restorable,
        until: int,
        on_frames: Callable[[list[Frame]], None] = lambda frames: None,
    ) -> None:
        """Fill an empty learner with the state after `until` frames."""
        step = self._mark.step

        def advance(stop: int) -> None:
            for frames in self._log.read(step, stop):
                learner.learn(frames)
                on_frames(frames)

        # A part was saved before any change of the same step.
        logged = sorted(self._events(), key=lambda event: event[0])
        events = heapq.merge(self._load(learner), logged, key=lambda event: (event[1], event[0]))
        for _, event_step, event in events:
            advance(event_step)
            step = event_step
            if isinstance(event, Part):
                learner.load(event)
            elif isinstance(event, Change):
                event.apply(learner)
            else:
                # One that was added live has no past to learn, and this simply adds it.
                event.learn(self._log.read(event.born, step))
                event.join(learner)
        advance(until)

    def _load(self, learner: Restorable) -> Iterator[Event]:
        """Add the checkpoint's questions, and return their parts, to be read as they are needed."""
        if self._base is None:
            return iter(())
        step, revision = self._mark
        saved = [row for row in self._rows if row.revision <= revision]
        for born, group in groupby(saved, lambda row: row.born):
            learner.add([self._at_first(row) for row in group], born)
        learner.load_context(self._base.context())
        parts = self._base.parts({row.question.name for row in saved})
        return ((revision, step + part.after, part) for part in parts)

    def _events(self) -> Iterator[Event]:
        yield from self._changes
        later = (row for row in self._rows if row.revision > self._mark.revision)
        for (revision, joined, born), group in groupby(later, _arrival):
            assert joined is not None
            yield revision, joined, Lesson(self._spec, list(map(self._at_first, group)), born)

    def _at_first(self, row: Row) -> Question:
        return self._original.get(row.question.name, row.question)


def _arrival(row: Row) -> tuple[int, int | None, int]:
    return row.revision, row.joined, row.born
