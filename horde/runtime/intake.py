"""The one path that frames take: check, screen, log, learn, record."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from horde.errors import Conflict, HordeError, InvalidInput, StorageError
from horde.learners.protocol import BATCH, Floats, FrameLearner
from horde.runtime import interrupts
from horde.runtime.alarms import Monitor
from horde.runtime.history import SAMPLE_EVERY, frames_kept, record
from horde.runtime.registrar import Registrar
from horde.runtime.robots import Robots
from horde.spec import Spec
from horde.store.folder import Store
from horde.stream.columns import is_table
from horde.stream.frames import Frame, Robot, batches_of, is_round
from horde.stream.tables import Frames, TableChecker
from horde.study.places import Places

_DEAF_SECONDS = 0.5  # While a longer list or a wait for a study lasts, other robots cannot send.
_UNKNOWN = np.full(BATCH, np.nan, np.float32)


class Intake:
    def __init__(
        self,
        spec: Spec,
        robots: Robots,
        store: Store | None,
        learner: FrameLearner,
        registrar: Registrar,
        monitor: Monitor,
    ) -> None:
        self.checker = TableChecker(spec)
        self.stopped: str | None = None  # Why no frame will be taken any more.
        self._busy = False
        self._robots, self._streams = robots, robots.streams
        self._store = store
        self._learner = learner
        self._registrar = registrar
        self._monitor = monitor

    def check(self, frames: Frames) -> list[Frame]:
        if type(frames) is not list and (isinstance(frames, Mapping) or is_table(frames)):
            return self.checker.check_table(frames)
        if isinstance(frames, (str, bytes)):
            raise InvalidInput(f"frames must be a list of frames, got {frames!r:.80}")
        checked = []
        for index, frame in enumerate(frames):
            try:
                checked.append(self.checker.check(frame))
            except InvalidInput as error:
                if len(frames) > 1:
                    error.args = (f"frames[{index}]: {error}",)
                raise
        return checked

    def feed(self, frames: list[Frame]) -> Mapping[Robot, int]:
        """Learn the frames that are new, and return how many of each robot's were not."""
        fresh, resent = self._screen(frames)
        questions, robots = self._registrar.registry.questions, self._streams.robots
        self._take_in(fresh, resent, frames_kept(len(questions), len(robots) or 1))
        return resent

    def replay(
        self, frames: list[Frame], wanted: Sequence[str]
    ) -> tuple[Floats, dict[str, Floats]]:
        """Learn the frames that are new, and return their predictions and `wanted` signals.

        With any of those comes `novelty`.
        """
        fresh, resent = self._screen(frames)
        rows = np.empty((len(fresh), len(self._registrar.registry.questions)), np.float32)
        signals = {name: np.full_like(rows, np.nan) for name in wanted}
        novelty = np.empty((len(fresh), 1), np.float32)

        def collect(
            batch: Sequence[Frame], where: slice, places: Places | None, own: Floats
        ) -> None:
            rows[where] = own
            if wanted:
                given, novelty[where, 0] = self._learner.signals(), _novelty(places, batch)
                for name in signals.keys() & given:  # Bands may be of questions not yet live.
                    signals[name][where] = self._registrar.order.arrange(given[name])

        self._take_in(fresh, resent, 0, collect)
        return rows, signals | {"novelty": np.broadcast_to(novelty, rows.shape)} if wanted else {}

    def require_idle(self, deed: str) -> None:
        if self._busy:
            raise Conflict(f"a signal handler cannot {deed} in the middle of a list")

    def _screen(self, frames: list[Frame]) -> tuple[list[Frame], Mapping[Robot, int]]:
        """Return the frames that are new, and count the others by robot."""
        self.require_idle("feed frames")
        self._registrar.join_backfill()
        fresh = self._streams.screen(frames, self._registrar.check_room_for)
        if len(fresh) == len(frames):
            return fresh, {}
        return fresh, Counter(frame.robot for frame in {*frames} - {*fresh})

    def _take_in(
        self,
        frames: list[Frame],
        resent: Mapping[Robot, int],
        kept: int,
        collect: Callable[[Sequence[Frame], slice, Places | None, Floats], None] | None = None,
    ) -> None:
        """Log the frames, all or none, and learn them in batches, between which handlers run.

        Each robot's history is to have its last `kept`. `collect` gets each piece, where it lies
        among the frames, the places from before it and its predictions.
        """
        if frames and self._store is not None:
            self._store.log.append(frames)
        ends = {frame.robot: frame.step for frame in frames} if len(frames) > kept > 0 else None
        self._busy, interruption, done, begun = True, None, 0, time.monotonic()
        try:
            for batch in (frames,) if len(frames) == 1 else batches_of(frames):
                if done and interruption is None:
                    interruption = self._let_handlers_run()
                too_old = ends and all(ends[each.robot] - each.step >= kept for each in batch)
                try:
                    for piece in (batch,) if len(batch) == 1 else self._pieces(batch):
                        places = self._learner.places
                        rows = self._learn(piece, places, 0 if too_old else kept, len(frames) > 1)
                        if collect:
                            collect(piece, slice(done, done + len(piece)), places, rows)
                        done += len(piece)
                    self._sample(batch)
                except Exception as error:
                    raise self._fail(error) from error
        finally:
            self._busy = False
            if (seconds := time.monotonic() - begun) > _DEAF_SECONDS:
                self._monitor.excuse(seconds)
            for robot, count in resent.items():
                self._streams.of(robot).resent += count
            if self._store is not None and self.stopped is None:
                self._store.acknowledge(self._streams.step)
        if interruption is not None:
            raise interruption

    def _pieces(self, batch: Sequence[Frame]) -> Iterator[Sequence[Frame]]:
        """Cut a batch where a study lands, so that one study tells the novelty of each piece."""
        while batch:
            room = self._learner.room()
            yield batch[:room]
            batch = batch[room:]

    def _let_handlers_run(self) -> BaseException | None:
        """If one raises, the frames not yet learned leave the log, and the exception goes on.

        Should the disk refuse that, they have to be learned first, and the exception is returned.
        """
        try:
            interrupts.let_through()
        except BaseException as interruption:
            if self.stopped is None and self._store is not None:
                try:
                    self._store.log.cut_back(self._streams.step)
                except StorageError:
                    return interruption
            raise
        if self.stopped is not None:
            raise Conflict(self.stopped)
        return None

    def _fail(self, error: Exception) -> HordeError:
        """The learner is in an unknown state. Nothing more is taken in, and nothing is saved."""
        step = self._streams.step
        cause = str(error) if isinstance(error, HordeError) else repr(error)
        self.stopped = f"learning failed after step {step:,} ({cause}); start the horde again"
        if self._store is not None:
            self._store.give_up_after(step)
        return HordeError(self.stopped)

    def _learn(
        self, frames: Sequence[Frame], places: Places | None, kept: int, in_list: bool
    ) -> Floats:
        """Learn a run or a round. It goes into the histories, unless no frames are to be `kept`."""
        learner, registrar, now = self._learner, self._registrar, time.monotonic()
        rows = learner.learn(frames)
        self._monitor.take(frames, in_list)
        self._streams.accept(frames)
        arranged = registrar.order.arrange(rows)
        lasts = _lasts(frames)
        newest = arranged if len(lasts) == len(frames) else arranged[-1:].copy()
        novelty = bounds = None
        if kept:
            signals, novelty = learner.signals(), _novelty(places, frames).tolist()
            if registrar.registry.roster.bands:
                bounds = registrar.bounds_in(signals)
        histories = []
        for i, last in enumerate(lasts, -len(lasts)):
            account = self._robots.account(last.robot)
            account.heard, account.predictions = now, newest[i]
            account.bounds = None if bounds is None else bounds[:, i].copy()
            account.novelty = None if novelty is None else (places, novelty[i])
            histories.append(account.history)
        if novelty is not None:
            record(histories, frames, registrar.order, rows, signals, novelty, kept)
        return arranged

    def _sample(self, batch: Sequence[Frame]) -> None:
        """Add a point to its robots' learning curves, where one is due."""
        for last in _lasts(batch):
            account, step = self._robots.account(last.robot), last.step + 1
            if step >= account.history.next_sample:
                measures = self._learner.measures(last.robot)
                account.history.sample(step, self._registrar.order, measures)
                if len(self._robots) > 1:
                    self._robots.keep_measures(account, measures)
                    if not last.step:  # Robots that begin together must not all be due together.
                        account.history.next_sample -= len(self._robots) % (SAMPLE_EVERY - 1)


def _lasts(batch: Sequence[Frame]) -> Sequence[Frame]:
    """Return each robot's last frame in a run or a round."""
    return batch if len(batch) == 1 or is_round(batch) else batch[-1:]


def _novelty(places: Places | None, frames: Sequence[Frame]) -> Floats:
    return _UNKNOWN[: len(frames)] if places is None else places.novelty_of(frames)
