"""New questions learn from the log on a background thread, one small lesson after another.

A lesson is small so that the owner can take it in between two frames, and so that only a
little memory is ever held twice.
"""

import threading
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from itertools import groupby
from typing import Any

from horde.errors import HordeError, StorageError
from horde.lesson import Lesson
from horde.protocols import Restorable
from horde.slices import slices
from horde.spec import Question, Spec
from horde.store.catalogue import Row
from horde.store.folder import Store
from horde.store.log import FrameReader

JOINING_LAG = 32  # The most frames that the owner learns itself, to close the last gap.


class Backfill:
    """The questions that are backfilling. All methods are the owner's; `_work` is the thread."""

    def __init__(self, spec: Spec, store: Store | None) -> None:
        self._spec = spec
        self._store = store
        self._lesson_of: dict[str, Lesson] = {}
        self._cost_of: dict[str, int] = {}
        self._failures: dict[Lesson, str] = {}
        self._queue: deque[Lesson] = deque()
        self._turn = threading.Condition()
        self._thread: threading.Thread | None = None
        self.closed = False
        self.ready: Lesson | None = None  # Then it is the owner's, and the thread waits.
        self.reserved = 0

    def __contains__(self, name: str) -> bool:
        return name in self._lesson_of

    def __len__(self) -> int:
        return len(self._lesson_of)

    def names(self) -> Collection[str]:
        return self._lesson_of.keys()

    def describe(self, name: str, step: int) -> dict[str, Any]:
        lesson = self._lesson_of[name]
        total = step - lesson.born
        progress = {"done": min(lesson.step - lesson.born, total), "total": total}
        return {"note": self._failures.get(lesson), "backfill": progress}

    def resume(self, rows: Sequence[Row], cost: Callable[[list[Question]], int]) -> None:
        """Start again on the stored questions that had not joined."""
        waiting = [row for row in rows if row.joined is None]
        for born, group in groupby(waiting, lambda row: row.born):
            for part in slices([row.question for row in group]):
                self.enrol(part, born, cost(part))

    def enrol(self, questions: list[Question], born: int, cost: int) -> None:
        """Queue a slice that refers to no others, and whose weights will take `cost` bytes."""
        lesson, each = Lesson(self._spec, questions, born), cost // len(questions)
        self.reserved += each * len(questions)
        for question in questions:
            self._lesson_of[question.name] = lesson
            self._cost_of[question.name] = each
        with self._turn:
            self._queue.append(lesson)
            self._turn.notify_all()
        if self._thread is None:
            self._thread = threading.Thread(target=self._work, name="horde-backfill", daemon=True)
            self._thread.start()

    def drop(self, names: Collection[str]) -> None:
        """Forget these questions. A lesson that has begun carries them along, but to no end."""
        for lesson in {self._lesson_of[name] for name in names if name in self}:
            lesson.questions = [each for each in lesson.questions if each.name not in names]
            if not lesson.questions:
                self._failures.pop(lesson, None)
        self._forget(names)

    def _forget(self, names: Collection[str]) -> None:
        for name in names:
            self._lesson_of.pop(name, None)
            self.reserved -= self._cost_of.pop(name, 0)

    def join(self, live: Restorable, step: int, serials: Mapping[str, int]) -> bool:
        """Take in the lesson that is ready, or send it back if the stream has run ahead."""
        lesson, store = self.ready, self._store
        assert lesson is not None and store is not None
        names = [question.name for question in lesson.questions]
        joining = bool(names) and step - lesson.step <= JOINING_LAG
        if joining:
            try:
                lesson.learn(store.log.read(lesson.step, step))
                store.catalogue.join([serials[name] for name in names], step)
            except StorageError:
                return False  # It stays ready until the disk has room, and reads go on.
            lesson.join(live)
            self._forget(names)
            if not self._lesson_of:
                store.checkpoint_soon()  # Until then, a restart has to learn the past again.
        with self._turn:
            if not joining:
                self._queue.appendleft(lesson)
            self.ready = None
            self._turn.notify_all()
        return joining

    def wait(self, seconds: float) -> None:
        """Wait for a lesson to be ready. Raise if one has failed, or cannot be recorded."""
        assert self._store is not None
        for failure in (*self._failures.values(), self.ready and self._store.database.failure):
            if failure:
                raise StorageError(failure)
        with self._turn:
            self._turn.wait_for(lambda: self.ready is not None, seconds)

    def _work(self) -> None:
        assert self._store is not None
        with closing(self._store.open_reader()) as reader:
            while (lesson := self._next_lesson()) is not None:
                try:
                    caught_up = self._catch_up(lesson, reader)
                except Exception as error:
                    caught_up = False
                    if lesson.questions:  # The log may be trimmed under one that was removed.
                        cause = str(error) if isinstance(error, HordeError) else repr(error)
                        self._failures[lesson] = (
                            f"backfill stopped: {cause}. Remove the question and add it again"
                        )
                if not caught_up:
                    lesson.close()
                    continue
                with self._turn:
                    self.ready = lesson
                    self._turn.notify_all()

    def _next_lesson(self) -> Lesson | None:
        with self._turn:
            self._turn.wait_for(lambda: self.closed or (self._queue and self.ready is None))
            return None if self.closed else self._queue.popleft()

    def _catch_up(self, lesson: Lesson, reader: FrameReader) -> bool:
        assert self._store is not None
        while lesson.questions and not self.closed:
            end = self._store.log.end
            stop = min(end, lesson.step + 256)
            lesson.learn(reader.read(lesson.step, stop))
            if stop == end:
                return True
        return False

    def close(self) -> None:
        with self._turn:
            self.closed = True
            self._turn.notify_all()
        if self._thread is not None:
            self._thread.join()
        for lesson in set(self._lesson_of.values()):
            lesson.close()
        self.ready = None
