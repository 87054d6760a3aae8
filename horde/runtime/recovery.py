"""Bring a learner up to date: load a checkpoint, then do again all that the log has since.

A checkpoint's parts are of different steps. Each is loaded when its step comes, and replaces
whatever its questions have learned on the way there.
"""

import heapq
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import groupby

from horde.errors import StorageError
from horde.learners.protocol import FrameLearner, Part
from horde.runtime.catch_up import CatchUp
from horde.runtime.interrupts import let_through
from horde.spec import Question, Spec
from horde.spec.changes import Change
from horde.store.catalogue import Catalogue, Departure, Removal, Row
from horde.store.folder import Base, Store
from horde.store.log import CHUNK, FrameReader
from horde.store.tally import BEGINNING
from horde.stream.frames import Frame, batches_of
from horde.stream.sequence import RESEND_WINDOW
from horde.stream.streams import Streams

# With its revision and step. A text is a phase of a study.
Event = tuple[int, int, Part | Change | CatchUp | Removal | Departure | str]


def recover(
    spec: Spec,
    store: Store,
    rows: list[Row],
    learner: FrameLearner,
    streams: Streams,
) -> None:
    """Restore all that was acknowledged, then open the folder for writing."""
    base = store.newest_sound_checkpoint(store.log.end)
    store.check_against_tally()
    mark = BEGINNING if base is None else base.mark
    if base is not None:
        streams.load(base.streams())
    _recall(store, streams, mark.step)
    removals = store.catalogue.removals(mark.revision)
    recovery = Recovery(spec, store.catalogue, store.log, base, rows, removals, let_through)
    recovery.run(learner, store.log.end, streams)
    store.open_for_writing(mark)


def _recall(store: Store, streams: Streams, stop: int) -> None:
    """Show the streams the frames that a robot might send again."""
    log, whole = store.log, True
    for start in range(max(log.oldest, log.end - RESEND_WINDOW), stop, CHUNK):
        try:
            streams.remember(next(log.read(start, min(start + CHUNK, stop))))
        except StorageError:
            whole = False  # The checkpoint has all that was learned from them.
    if not whole:
        store.remarks.append(
            "some old frames in the log are damaged; backfill and export cannot get past them"
        )


def rebuild(
    spec: Spec, store: Store, learner: FrameLearner, names: Collection[str], step: int
) -> None:
    """Restore some questions, as they were after `step` frames, in a new and empty learner."""
    rows = [row for row in store.catalogue.rows(staged=True) if row.question.name in names]
    base = store.newest_sound_checkpoint(step)
    Recovery(spec, store.catalogue, store.log, base, rows).run(learner, step)


class Recovery:
    """One pass from a checkpoint, or from nothing, for the given questions and those since removed.

    `pause` is called between batches of frames.
    """

    def __init__(
        self,
        spec: Spec,
        catalogue: Catalogue,
        log: FrameReader,
        base: Base | None,
        rows: Sequence[Row],
        removals: Sequence[Removal] = (),
        pause: Callable[[], None] = lambda: None,
    ) -> None:
        self._pause = pause
        self._spec = spec
        self._log = log
        self._base = base
        self._mark = BEGINNING if base is None else base.mark
        self._removals, self._studies = removals, catalogue.studies(self._mark.revision)
        self._departures = catalogue.departures(self._mark.revision)
        live = [row for row in rows if row.joined is not None]
        # What a removed question was backfilled from may have left the log.
        oldest = log.bounds()[0]
        for row in (row for each in removals for row in each.rows):
            lost = row.revision > self._mark.revision and row.born < oldest
            live.append(row._replace(born=row.joined or 0) if lost else row)
        self._rows = sorted(live, key=lambda row: (row.revision, row.serial))
        self._changes = catalogue.changes(self._rows, self._mark.revision)
        # Rows hold today's settings. Those to start from are what the first change replaced.
        self._original = {each.serial: each.change.before for each in reversed(self._changes)}

    def run(
        self,
        learner: FrameLearner,
        until: int,
        streams: Streams | None = None,
    ) -> None:
        """Fill an empty learner with the state after `until` frames."""
        step = self._mark.step

        def advance(stop: int) -> None:
            for chunk in self._read(step, stop):
                for frames in batches_of(chunk):
                    learner.learn(frames)
                    if streams:
                        streams.accept(frames)

        # A part was saved before any change of the same step.
        logged = sorted(self._events(), key=lambda event: event[0])
        events = heapq.merge(self._load(learner), logged, key=lambda event: (event[1], event[0]))
        for _, event_step, event in events:
            advance(event_step)
            step = event_step
            if isinstance(event, Part):
                learner.load(event)
            elif isinstance(event, Change):
                learner.change(event)
            elif isinstance(event, Removal):
                learner.remove([row.question.name for row in event.rows])
            elif isinstance(event, Departure):
                learner.remove_robot(event.robot)
                if streams:
                    streams.remove(event.robot)
            elif isinstance(event, str):
                learner.study(event)
            else:
                # One that was added live has no past to learn, and this simply adds it.
                event.learn(self._read(event.born, step))
                event.join(learner)
        advance(until)

    def _read(self, start: int, stop: int) -> Iterator[list[Frame]]:
        for frames in self._log.read(start, stop):
            self._pause()
            yield frames

    def _load(self, learner: FrameLearner) -> Iterator[Event]:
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
        yield from ((each.revision, each.step, each.change) for each in self._changes)
        yield from ((each.revision, each.step, each) for each in self._removals)
        yield from self._studies
        yield from self._departures
        later = (row for row in self._rows if row.revision > self._mark.revision)
        for (revision, joined, born), group in groupby(later, _arrival):
            assert joined is not None
            yield revision, joined, CatchUp(self._spec, list(map(self._at_first, group)), born)

    def _at_first(self, row: Row) -> Question:
        return self._original.get(row.serial, row.question)


def _arrival(row: Row) -> tuple[int, int | None, int]:
    return row.revision, row.joined, row.born
