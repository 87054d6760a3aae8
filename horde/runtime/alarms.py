"""A horde's part in alarms: it judges its frames, and knows what a model should call normal."""

import logging
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, suppress
from typing import Any

import numpy as np

from horde.alarms.detector import Detector
from horde.alarms.episodes import SILENT, AlarmEpisode, Watch
from horde.alarms.learning import learn_normal
from horde.alarms.normal import Normal
from horde.alarms.sample import StreamSample
from horde.errors import InvalidInput, StorageError
from horde.runtime.alarm_book import AlarmBook
from horde.runtime.interrupts import let_through
from horde.spec import Spec
from horde.store.alarms import AlarmShelf, DetectorState
from horde.store.folder import Store
from horde.store.log import CHUNK, FrameReader
from horde.store.model_file import ModelFile
from horde.stream.frames import Frame

Listener = Callable[[str, dict[str, Any]], object]

LEAST_WAIT = 5.0  # The seconds by this machine's clock before a robot counts as silent.
_SAVE_FRAMES = 1000  # A restart judges at most so many again,
_RECALL_FRAMES = 5000  # or so many, if the folder was not judged by the same normal.


def normal_for(model: ModelFile, spec: Spec) -> Normal:
    """Return what the model has as normal, if frames of this spec can be held against it."""
    if isinstance(model.normal, str):
        raise InvalidInput(f"{model.path}: cannot say what is normal: {model.normal}")
    try:
        return Detector(model.normal, spec).normal
    except InvalidInput as error:
        raise InvalidInput(f"{model.path}: does not fit this spec: {error}") from None


class Monitor:
    """A normal that the horde was given, or loaded with, is the one that it saves.

    A fault is thus never passed on as normal. Any other horde learns one from its own frames when
    it is saved: from the log if it has one, and else from a sample that is kept here.
    """

    def __init__(
        self, spec: Spec, store: Store | None, normal: Normal | None, model: ModelFile | None
    ) -> None:
        self._spec, self._store = spec, store
        self._watch = Watch(normal, spec) if normal else None
        loaded = model.normal if model and isinstance(model.normal, Normal) else None
        self._given = normal or loaded
        self._sample = None if store or self._given else StreamSample(spec)
        self._book = AlarmBook(None)
        self.listeners: list[Listener] = []
        self._step = self._saved_step = self._begun = 0
        # When the last frame came, by `time.monotonic`, unless none is awaited; and its own time.
        self._heard: float | None = None
        self._time = 0.0
        self._comes_singly = False

    # Frames

    def recall(self, robots: Collection[str | None] = (None,)) -> None:
        """Go on from the folder's alarms and its detector's state, through the rest of its log."""
        assert self._store is not None
        log, watch, shelf = self._store.log, self._watch, AlarmShelf(self._store.database)
        self._book, state = AlarmBook(shelf), shelf.state()
        if shelf.damaged:
            self._store.remarks.append(f"{shelf.damaged:,} stored alarms are damaged, and left out")
        goes_on = watch and state and state.normal == watch.normal.id and state.step >= log.oldest
        for fields in [] if goes_on else self._book.lasting():
            self._book.abandon(fields["id"])
        if watch:
            self._apply_marks(watch)
            self._step = max(log.oldest, log.end - _RECALL_FRAMES)
            if goes_on and state:
                self._resume(watch, state)
            for first in range(self._step, log.end, CHUNK):
                for frames in _readable(log, first, min(first + CHUNK, log.end)):
                    watch.take(frames, first, _times(frames))
                let_through()
            if not goes_on:  # What has passed was not an alarm at the time.
                watch.changes = [change for change in watch.changes if change[1].is_open]
            self._step = log.end
            if watch.last:
                self._await_next(watch.last, *_times([watch.last]))
            self._enter_changes(watch)
            self._begun = 0
        if watch or state:  # Without a normal, this drops the state, which would grow stale.
            self.save()

    def _resume(self, watch: Watch, state: DetectorState) -> None:
        assert self._store is not None
        for name, array in watch.detector.state().items():
            array[...] = state.arrays[name].reshape(array.shape)
        self._step = min(state.step, self._store.log.end)
        for frames in _readable(self._store.log, max(self._step - 1, 0), self._step):
            watch.last = frames[-1]
        for fields in self._book.lasting():
            episode = self._book.resume(fields["id"], watch.normal)
            if fields["symptom"] == SILENT:
                watch.silence = episode
            else:
                watch.fault, episode.evidence = episode, watch.detector.evidence

    def take(self, frames: Sequence[Frame]) -> None:
        if watch := self._watch:
            times = _times(frames)
            watch.take(frames, self._step, times)
            self._step, self._comes_singly = self._step + len(frames), len(frames) == 1
            self._await_next(frames[-1], times[-1])
            if watch.changes or self._step >= self._saved_step + _SAVE_FRAMES:
                self._enter_changes(watch)
                self.save()
        elif self._sample:
            self._sample.add(frames)

    def forget(self, robot: str | None) -> None:
        """The robot was removed. End its lasting alarms, and drop its state."""
        if watch := self._watch:
            for episode in filter(None, (watch.fault, watch.silence)):
                watch.end(episode)
            self._enter_changes(watch)
            self._watch, self._heard = Watch(watch.normal, self._spec), None
            self._apply_marks(self._watch)
            self.save()

    def _await_next(self, frame: Frame, its_time: float) -> None:
        self._heard, self._time = None if frame.terminal else time.monotonic(), its_time

    def listen(self) -> None:
        """Raise an alarm if the robot has been silent for too long."""
        if (watch := self._watch) is None or self._heard is None:
            return
        seconds, patience = time.monotonic() - self._heard, max(watch.patience, LEAST_WAIT)
        if seconds > patience:
            watch.hear_nothing(self._step, self._time, seconds, patience)
            if watch.changes:
                self._enter_changes(watch)
                self.save()

    def _enter_changes(self, watch: Watch) -> None:
        changes, watch.changes = watch.changes, []
        for event, episode in changes:
            fields = dict(self._book.enter(episode, watch.normal))
            if event == "start":
                self._begun += 1
                fields |= {"end": None, "end_step": None}
            for listener in self.listeners:
                try:
                    listener(event, fields)
                except Exception:  # The frame has been learned, and the horde is sound.
                    logging.getLogger("horde").exception("a listener to alarms failed")

    def _refresh(self) -> None:
        if self._comes_singly:  # Lists of frames may be a recording's, whose end is no silence.
            self.listen()
        self._enter_lasting()

    def _enter_lasting(self) -> None:
        if watch := self._watch:
            lasting: tuple[AlarmEpisode | None, ...] = watch.fault, watch.silence
            for episode in filter(None, lasting):
                self._book.enter(episode, watch.normal)

    def save(self) -> None:
        """If the disk is full, the log says so, and the alarms are written with the next change."""
        with suppress(StorageError):
            self._write()

    def close(self) -> None:
        self._heard = None
        if self._watch:
            self.save()

    def _write(self) -> None:
        self._saved_step, watch = self._step, self._watch
        if self._store:
            self._enter_lasting()
        state = (
            DetectorState(watch.normal.id, self._step, watch.detector.state()) if watch else None
        )
        self._book.save(state)

    # Reading and marking

    def verdict(self, robot: str | None = None) -> tuple[float | None, bool | None, str | None]:
        """Return the `anomaly`, `alarm` and `blame`."""
        if self._watch is None:
            return None, None, None
        anomaly, blame, *_ = self._watch.verdict()
        return anomaly, anomaly > 1, blame

    def status(self, robot: str | None = None) -> dict[str, Any]:
        if self._watch is None:
            return {}
        if self._comes_singly:
            self.listen()
        status = dict(
            zip(("anomaly", "blame", "symptom", "news"), self._watch.verdict(), strict=True)
        )
        return status | {"alarm": self.verdict()[1], "alarms": self._begun}

    def alarms(self, limit: int | None = None, robot: str | None = None) -> list[dict[str, Any]]:
        if limit is not None and (not isinstance(limit, int | np.integer) or limit < 0):
            raise InvalidInput(f"limit must be a whole number from 0 up, got {limit!r:.80}")
        self._refresh()
        found = self._book.newest_first()
        return [each for each in found if robot in (None, each["robot"])][:limit]

    def alarm(self, id: int) -> dict[str, Any]:
        self._refresh()
        fields, details = self._book.fields(id), self._book.details(id)
        return fields | {key: details.get(key, []) for key in ("steps", "times", "plots")}

    def update(self, id: int, state: str) -> dict[str, Any]:
        self._refresh()
        before = self._book.fields(id)["state"]
        self._book.set_state(id, state)
        try:
            self._write()
        except StorageError:
            self._book.set_state(id, before)
            raise
        if watch := self._watch:
            self._apply_marks(watch)
            if state == "normal" and watch.silence and watch.silence.id == id:
                watch.end(watch.silence)
                self._heard = watch.last = None  # Nothing is awaited until a frame has come.
                self._enter_changes(watch)
                self.save()
        return dict(self._book.fields(id))

    def _apply_marks(self, watch: Watch) -> None:
        table, silence = self._book.exemptions(watch.normal)
        watch.detector.exemptions = np.concatenate([watch.normal.exemptions, table])
        watch.patience = max(watch.usual_patience, silence)

    # Models

    def normal_to_save(self) -> Callable[[], Normal | str]:
        """Return a job for any thread, which gives the normal as of now or why there is none."""
        sample = self._sample.snapshot() if self._sample else None
        steps = (self._store.log.oldest, self._store.log.end) if self._store else (0, 0)

        def work() -> Normal | str:
            try:
                return self._given or learn_normal(
                    (sample or self._from_log(*steps)).stretches(), self._spec
                )
            except InvalidInput as error:
                return str(error)

        return work

    def _from_log(self, start: int, stop: int) -> StreamSample:
        assert self._store is not None
        sample = StreamSample(self._spec)
        with closing(self._store.open_reader()) as log:
            for frames in _readable(log, start, stop):
                sample.add(frames)
        return sample


def _times(frames: Sequence[Frame]) -> list[float]:
    """A frame without a time of its own gets this machine's."""
    now = time.time()
    return [now if frame.time is None else frame.time for frame in frames]


def _readable(log: FrameReader, start: int, stop: int) -> Iterator[list[Frame]]:
    """Pass over frames that are damaged, or that have been trimmed meanwhile."""
    for first in range(start, stop, CHUNK):
        with suppress(StorageError):
            yield from log.read(first, min(first + CHUNK, stop))
