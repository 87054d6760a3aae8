"""A horde's part in alarms: it judges its frames, and knows what a model should call normal."""

import logging
import math
from collections import Counter, OrderedDict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain, groupby, islice, takewhile
from time import monotonic, time
from typing import Any

import numpy as np

from horde.alarms.detector import Detector
from horde.alarms.episodes import Watch
from horde.alarms.learning import learn_normal
from horde.alarms.normal import Normal
from horde.alarms.sample import StreamSample
from horde.errors import InvalidInput, StorageError
from horde.runtime.alarm_book import AlarmBook
from horde.runtime.interrupts import let_through
from horde.spec import Spec
from horde.store.alarms import AlarmShelf, DetectorState, Judged
from horde.store.folder import Store
from horde.store.log import CHUNK, FrameReader
from horde.store.model_file import ModelFile
from horde.stream.frames import Frame, Robot, runs_in

Listener = Callable[[str, dict[str, Any]], object]

LEAST_WAIT = 5.0  # The seconds by this machine's clock before a robot counts as silent.
_SAVE_FRAMES = 1000  # A restart judges at most so many again,
_RECALL_FRAMES = 5000  # or so many, if the folder was not judged by the same normal;
_ROBOT_FRAMES = 64  # and so many more for each robot.


def normal_for(model: ModelFile, spec: Spec) -> Normal:
    """Return what the model has as normal, if frames of this spec can be held against it."""
    if isinstance(model.normal, str):
        raise InvalidInput(f"{model.path}: cannot say what is normal: {model.normal}")
    try:
        return Detector(model.normal, spec).normal
    except InvalidInput as error:
        raise InvalidInput(f"{model.path}: does not fit this spec: {error}") from None


class Monitor:
    """Judges each robot on its own. A call costs no more for the robots that it does not concern.

    A normal that the horde was given, or loaded with, is the one that it saves, so a fault is never
    passed on as normal. Any other horde learns one from its own frames when it is saved: from the
    log if it has one, and else from a sample that is kept here.
    """

    def __init__(
        self, spec: Spec, store: Store | None, normal: Normal | None, model: ModelFile | None
    ) -> None:
        self._spec, self._store, self._normal = spec, store, normal
        self._id = normal.id if normal else None
        loaded = model.normal if model and isinstance(model.normal, Normal) else None
        self._given = normal or loaded
        self._sample = None if store or self._given else StreamSample(spec)
        self._book = AlarmBook(None)
        self.listeners: list[Listener] = []
        self._watches: dict[Robot, Watch] = {}
        self._step = self._begun = 0  # Of all robots.
        self._begun_by = Counter[Robot]()
        # These two keep their oldest first. When each robot was last heard, by `time.monotonic`,
        # unless it is not awaited; and the log's step of its first frame that is not saved.
        self._heard: OrderedDict[Robot, float] = OrderedDict()
        self._unsaved: OrderedDict[Robot, int] = OrderedDict()
        self._dropped: set[Robot] = set()  # Their stored states have yet to go.
        self._in_lists: set[Robot] = set()  # Those may be a recording's, whose end is no silence.

    # Frames

    def take(self, batch: Sequence[Frame], in_list: bool) -> None:
        """Judge a run or a round of frames, which are the next in the log."""
        if self._sample:
            self._sample.add(batch)
        if self._normal is not None:
            for frames in runs_in(batch):
                self._take_run(frames, in_list)

    def _take_run(self, frames: Sequence[Frame], in_list: bool) -> None:
        robot = frames[0].robot
        watch = self._judge(frames)
        self._await(watch)
        (self._in_lists.add if in_list else self._in_lists.discard)(robot)
        if watch.changes:
            self._enter_changes([watch])
        if self._store and self._unsaved:
            due = self._step - _SAVE_FRAMES - _ROBOT_FRAMES * len(self._watches)
            if late := list(takewhile(lambda each: self._unsaved[each] <= due, self._unsaved)):
                self._save(late)

    def _judge(self, frames: Sequence[Frame]) -> Watch:
        robot, now = frames[0].robot, time()
        watch = self._watches.get(robot) or self._new_watch(robot)
        times = [now if each.time is None else each.time for each in frames]
        watch.take(frames, frames[0].step, times)
        self._unsaved.setdefault(robot, self._step)
        self._step += len(frames)
        return watch

    def _new_watch(self, robot: Robot) -> Watch:
        assert self._normal is not None
        watch = self._watches[robot] = Watch(self._normal, self._spec, robot)
        self._book.apply_marks(watch)
        return watch

    def _await(self, watch: Watch) -> None:
        self._heard.pop(watch.robot, None)
        if not math.isnan(watch.time):
            self._heard[watch.robot] = monotonic()

    def forget(self, robot: Robot) -> None:
        """The robot was removed. End its lasting alarms, and drop its state and its marks."""
        if self._sample:
            self._sample.forget(robot)
        if robot in self._watches or self._book.marks(robot):
            self._drop(robot)
            self.save()  # So no restart takes its frames for those of a later one of its name.

    def _drop(self, robot: Robot) -> None:
        if watch := self._watches.pop(robot, None):
            for episode in watch.lasting():
                watch.end(episode)
            self._tell(watch)
        for id in self._book.marks(robot):
            self._book.set_state(id, "acknowledged")
        for each in (self._heard, self._unsaved, self._begun_by):
            each.pop(robot, None)
        self._in_lists.discard(robot)
        self._dropped.add(robot)
        self._book.make_room()

    def listen(self) -> None:
        """Raise an alarm for each robot that has been silent for too long."""
        self._listen_to(self._quiet())

    def excuse(self, seconds: float) -> None:
        """The horde could not hear for so long, which is no robot's silence."""
        now = monotonic()
        self._heard.update([(r, min(heard + seconds, now)) for r, heard in self._heard.items()])

    def _quiet(self) -> Iterator[Robot]:
        since = monotonic() - LEAST_WAIT
        return takewhile(lambda robot: self._heard[robot] < since, self._heard)

    def _listen_to(self, robots: Iterable[Robot]) -> None:
        now, changed = monotonic(), []
        for robot in robots:
            watch, seconds = self._watches[robot], now - self._heard[robot]
            if seconds > (patience := max(watch.patience, LEAST_WAIT)):
                watch.hear_nothing(seconds, patience)
                changed += [watch] if watch.changes else []
        if changed:
            self._enter_changes(changed)

    def _enter_changes(self, watches: Sequence[Watch]) -> None:
        has_ended = any(event == "end" for watch in watches for event, _ in watch.changes)
        for watch in watches:
            self._tell(watch)
        if has_ended:
            self._book.make_room()
        self._save([watch.robot for watch in watches])

    def _tell(self, watch: Watch) -> None:
        changes, watch.changes = watch.changes, []
        for event, episode in changes:
            if event == "start":
                fields = self._book.note(episode, watch) | {"end": None, "end_step": None}
                self._begun += 1
                self._begun_by[watch.robot] += 1
            else:
                fields = dict(self._book.enter(episode, watch))
            for listener in self.listeners:
                try:
                    listener(event, fields)
                except Exception:  # The frame has been learned, and the horde is sound.
                    logging.getLogger("horde").exception("a listener to alarms failed")

    # The data folder

    def recall(self, robots: Collection[Robot]) -> None:
        """Go on from the folder's alarms and these robots' states, through the rest of its log."""
        assert self._store is not None
        log, shelf, robots = self._store.log, AlarmShelf(self._store.database), set(robots)
        self._book, states, judged = AlarmBook(shelf), shelf.states(), shelf.judged()
        if shelf.damaged:
            self._store.remarks.append(f"{shelf.damaged:,} stored alarms are damaged, and left out")
        kept = {
            r: each
            for r, each in states.items()
            if each and each.normal == self._id and r in robots
        }
        self._dropped = set(states.keys() - kept.keys())  # They would grow stale.
        for robot in {each["robot"] for each in self._book.newest_first()} - robots:
            if self._book.marks(robot):
                self._drop(robot)
        self._resume(kept)
        if self._normal:
            goes_on = judged.normal == self._id
            start = (
                judged.step if goes_on else log.end - _RECALL_FRAMES - _ROBOT_FRAMES * len(robots)
            )
            done = dict.fromkeys(robots, 0) | {robot: each.step for robot, each in kept.items()}
            self._judge_again(max(start, log.oldest), done)
            for watch in self._watches.values():
                if not goes_on:  # What has passed was not an alarm at the time.
                    watch.changes = [change for change in watch.changes if change[1].is_open]
                self._await(watch)
                self._tell(watch)
            self._step, self._begun, self._begun_by = log.end, 0, Counter()
        if self._normal or judged.normal is not None:
            self.save()

    def _resume(self, states: dict[Robot, DetectorState]) -> None:
        lasting: dict[Robot, list[int]] = {robot: [] for robot in states}
        for fields in self._book.lasting():
            if fields["robot"] in states:
                lasting[fields["robot"]].append(fields["id"])
            else:
                self._book.abandon(fields["id"])
        for robot, state in states.items():
            watch = self._new_watch(robot)
            episodes = [self._book.resume(id, watch.normal) for id in lasting[robot]]
            watch.resume(state.arrays, episodes, state.step)

    def _judge_again(self, start: int, done: dict[Robot, int]) -> None:
        """Judge the log from `start` on, but for each robot's frames among the first `done`."""
        assert self._store is not None
        log = self._store.log
        for first in range(start, log.end, CHUNK):
            read = enumerate(_readable(log, first, min(first + CHUNK, log.end)), first)
            due = (each for step, each in read if step >= done.get(each.robot, math.inf))
            for frames in _runs(due):
                self._step = start
                watch = self._watches.get(frames[0].robot)
                if (
                    watch and frames[0].step < watch.done
                ):  # It was removed, and its name came again.
                    for episode in self._watches.pop(watch.robot).lasting():
                        if episode.id:
                            self._book.abandon(episode.id)
                self._judge(frames)
            let_through()

    def save(self) -> None:
        self._save(list(self._unsaved))

    def _save(self, robots: Collection[Robot]) -> None:
        """If the disk is full, the log says so, and the alarms are written with the next change."""
        with suppress(StorageError):
            self._write(robots)

    def _write(self, robots: Collection[Robot]) -> None:
        states: dict[Robot, DetectorState | None] = dict.fromkeys(self._dropped)
        for robot in robots if self._store else ():
            watch = self._watches[robot]
            for episode in watch.lasting():
                self._book.enter(episode, watch)
            states[robot] = DetectorState(watch.normal.id, self._step, watch.state())
        others = (step for robot, step in self._unsaved.items() if not states.get(robot))
        self._book.save(states, Judged(self._id, next(others, self._step)))
        self._dropped.clear()
        for robot in robots:
            self._unsaved.pop(robot, None)

    def close(self) -> None:
        self._heard.clear()
        if self._watches:
            silent = [robot for robot, watch in self._watches.items() if watch.silence]
            self._save({*self._unsaved, *silent})

    # Reading and marking

    def verdict(self, robot: Robot = None) -> tuple[float | None, bool | None, str | None]:
        """Return the `anomaly`, `alarm` and `blame`."""
        if self._normal is None:
            return None, None, None
        anomaly, blame, *_ = self._verdict(robot)
        return anomaly, anomaly > 1, blame

    def _verdict(self, robot: Robot) -> tuple[float, str | None, str | None, str | None]:
        watch = self._watches.get(robot)
        return watch.verdict() if watch else (0.0, None, None, None)

    def status(self, robot: Robot = None, pooled: bool = False) -> dict[str, Any]:
        """With `pooled`, the `alarms` that are counted are those of all robots."""
        if self._normal is None:
            return {}
        if robot in self._heard and robot not in self._in_lists:
            self._listen_to([robot])
        verdict = self._verdict(robot)
        status = dict(zip(("anomaly", "blame", "symptom", "news"), verdict, strict=True))
        begun = self._begun if pooled else self._begun_by[robot]
        return status | {"alarm": verdict[0] > 1, "alarms": begun}

    def alarms(self, limit: int | None = None, robot: Robot = None) -> list[dict[str, Any]]:
        """Return those of one robot, or else of all."""
        if limit is not None and (not isinstance(limit, int | np.integer) or limit < 0):
            raise InvalidInput(f"limit must be a whole number from 0 up, got {limit!r:.80}")
        self._listen_to(each for each in self._quiet() if each not in self._in_lists)
        found = (each for each in self._book.newest_first() if robot in (None, each["robot"]))
        return [dict(self._refresh(each)) for each in list(found)[:limit]]

    def _refresh(self, fields: dict[str, Any], details: bool = False) -> dict[str, Any]:
        if fields["end"] is None and (watch := self._watches.get(fields["robot"])):
            if watch.silence and watch.robot in self._heard:
                self._listen_to([watch.robot])
            for episode in watch.lasting():
                if episode.id == fields["id"] and details:
                    self._book.enter(episode, watch, to_save=False)
                elif episode.id == fields["id"]:
                    self._book.note(episode, watch)
        return fields

    def alarm(self, id: int) -> dict[str, Any]:
        fields = self._refresh(self._book.fields(id), details=True)
        details = self._book.details(id)
        return fields | {key: details.get(key, []) for key in ("steps", "times", "plots")}

    def update(self, id: int, state: str) -> dict[str, Any]:
        fields = self._refresh(self._book.fields(id), details=True)
        before, watch = fields["state"], self._watches.get(fields["robot"])
        self._book.set_state(id, state)
        try:
            self._write([watch.robot] if watch else [])
        except StorageError:
            self._book.set_state(id, before)
            raise
        if watch:
            self._book.apply_marks(watch)
            if state == "normal" and watch.silence and watch.silence.id == id:
                watch.await_nothing()
                self._await(watch)
                self._enter_changes([watch])
        return dict(fields)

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
            for frames in _runs(_readable(log, start, stop)):
                if not frames[0].step:  # Its name may have been another's.
                    sample.forget(frames[0].robot)
                sample.add(frames)
        return sample


def _readable(log: FrameReader, start: int, stop: int) -> Iterator[Frame]:
    """Pass over frames that are damaged, or that have been trimmed meanwhile."""
    for first in range(start, stop, CHUNK):
        with suppress(StorageError):
            yield from chain(*log.read(first, min(first + CHUNK, stop)))


def _runs(frames: Iterable[Frame]) -> Iterator[list[Frame]]:
    """Yield a few at a time, of one robot. Its first frame goes alone: its name may be reused."""
    for _, run in groupby(frames, lambda frame: (frame.robot, frame.step == 0)):
        while some := list(islice(run, CHUNK)):
            yield some
