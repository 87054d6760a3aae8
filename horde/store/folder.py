"""A data folder, held by one horde: its log, its questions and its checkpoints."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from horde.errors import HordeError, StorageError
from horde.learners.protocol import Snapshot
from horde.spec import Spec
from horde.store import tally
from horde.store.catalogue import Catalogue, Row
from horde.store.checkpoint_file import CheckpointFile
from horde.store.checkpoints import Checkpoints, Outcome, marks_in
from horde.store.database import Connection, Database, damaged
from horde.store.log import FrameReader, Log
from horde.store.model_file import ModelFile
from horde.store.specs import check_stream
from horde.store.system import lock_folder, sync_path
from horde.store.tally import BEGINNING, Mark
from horde.stream.streams import Streams

ORIGIN = "origin.model"  # A copy of the model that the folder began with, if it did.

Base = CheckpointFile | ModelFile  # What recovery starts from.


class Store:
    """Opening one only reads. Whatever can stop a start does so before `open_for_writing`."""

    def __init__(
        self,
        folder: Path,
        spec: Spec,
        log_limit: int,
        checkpoint_every: float,
        model: ModelFile | None = None,
    ) -> None:
        folder = self.folder = folder.absolute()  # The program may change its directory.
        self._spec = spec
        self._every = checkpoint_every
        self.remarks: list[str] = []  # What the start did, and what it left.
        with ExitStack() as resources, _explained(folder):
            resources.callback(os.close, _lock(folder))
            self.database = Database(folder, may_create=not marks_in(folder))
            resources.callback(self.database.close)
            self.database.check_format()
            self.catalogue = Catalogue(self.database, spec, self.acknowledge)
            self.log = self._open_log(log_limit)
            self.is_unused = self._found == BEGINNING and not marks_in(folder)
            if model is not None and not self.is_unused and self.catalogue.model != model.id:
                start = folder / ORIGIN if self.catalogue.model else "its spec"
                raise StorageError(
                    f"the data folder {folder} has been used, and did not begin with {model.path}. "
                    "Nothing in it was changed. Give this model a new folder (--data) or none "
                    f"(--no-data); or, to go on with the folder, start from {start}"
                )
            if self.catalogue.specs:
                check_stream(folder, self.catalogue.specs[-1].spec, spec)
            self.checkpoints = Checkpoints(self.database)
            resources.callback(self.checkpoints.close)
            self._resources = resources.pop_all()
        self._floor: tuple[object, int] = (None, 0)
        self._requested: Outcome | None = None
        # The last checkpoint begun, and when the oldest unsaved things before and after it came.
        self._begun = BEGINNING
        self._unsaved_before: float | None = None
        self._unsaved_after: float | None = None
        self._note_checkpoint()

    def _open_log(self, limit: int) -> Log:
        return Log(self.database, self.catalogue.specs, self._spec, limit, self._oldest_needed)

    def open_reader(self) -> FrameReader:
        """Return a way into the log for another thread."""
        return FrameReader(Connection(self.folder), self.catalogue.specs, self._spec)

    def notes(self) -> list[str]:
        failures = (self.database.failure, self.checkpoints.failure)
        return [failure for failure in failures if failure] + self.remarks

    def close(self) -> None:
        if self._requested is not None:
            self._requested.set_exception(StorageError("the horde was closed before it could save"))
        self._resources.close()

    def acknowledge(self, step: int | None = None) -> None:
        """Count the changes so far as acknowledged, and the frames up to `step`."""
        counted = self.database.tally
        mark = Mark(counted.latest.step if step is None else step, self.catalogue.revision)
        counted.acknowledge(mark)
        if self._unsaved_after is None and mark != self._begun:
            self._unsaved_after = time.monotonic()

    def give_up_after(self, step: int) -> None:
        """Drop the frames that could not be learned, so that the next start does not meet them."""
        self.checkpoints.abandon()
        with suppress(StorageError):
            self.log.cut_back(max(step, self.checkpoints.reach))

    # Starting

    @property
    def _found(self) -> Mark:
        return Mark(self.log.end, self.catalogue.revision)

    def check_against_tally(self) -> None:
        """Refuse a log that has lost what was on disk. What a power cut can cost is only told."""
        found, counted = self._found, self.database.tally
        if lost := counted.shortfall(found):
            if found.step < counted.synced.step or found.revision < counted.synced.revision:
                way_out = f"delete {tally.FILE} in it to go on without them"
                raise damaged(self.folder, lost, way_out)
            self.remarks.append(f"{lost}, after a power cut or through damage")
            logging.getLogger("horde").warning("%s: %s", self.folder, self.remarks[-1])

    def open_for_writing(self, recovered_from: Mark) -> None:
        with _explained(self.folder):
            self.database.make_writable(self._found)
            self.checkpoints.tidy(recovered_from)
        self._begun = recovered_from
        self.acknowledge()
        self.catalogue.discard_staged()
        self.catalogue.adopt_stream(self.log.end)
        self.log = self._open_log(self.log.limit)
        self._note_checkpoint()
        if self.log.end > recovered_from.step:
            self.checkpoint_soon()  # Or a server that keeps being killed has ever more to redo.

    def begin_with(self, model: ModelFile, rows: list[Row]) -> None:
        """Make an unused folder go on from a model. A kill leaves it either so, or unused."""
        self.check_against_tally()
        self.open_for_writing(BEGINNING)
        model.copy_to(self.folder / ORIGIN)
        sync_path(self.folder)
        self.catalogue.adopt_model(model.id, model.specs, rows)

    def newest_sound_checkpoint(self, until: int) -> Base | None:
        """Return what to reach a step from, or None to start at the first frame with nothing."""
        problems = []
        for mark in reversed(self.checkpoints.kept):
            try:
                base = CheckpointFile(self.folder / mark.file)
            except ValueError as error:
                problems.append(str(error))
                continue
            if base.manifest["folder"] != self.catalogue.id or base.mark != mark:
                raise damaged(self.folder, f"{mark.file} was renamed or is from another folder")
            if base.steps[-1] > self.log.end or mark.revision > self.catalogue.revision:
                raise damaged(self.folder, f"the log ends before {mark.file} was written")
            if base.steps[-1] <= until:  # Other shards may be a frame ahead of one that was lost.
                break
        else:
            base = None
        if self.log.oldest > (0 if base is None else base.mark.step):
            lost = "; ".join(problems) or "a checkpoint is missing"
            raise damaged(self.folder, f"{lost}, and the log has been trimmed since the one before")
        sound = base or self._origin()
        self.remarks += [f"{problem}; all was recovered from the log" for problem in problems]
        return sound

    def _origin(self) -> ModelFile | None:
        if self.catalogue.model is None:
            return None
        with suppress(HordeError):
            origin = ModelFile(self.folder / ORIGIN, sys.maxsize)
            if origin.id == self.catalogue.model:
                return origin
        raise damaged(self.folder, f"{ORIGIN} is not the model that it began with")

    # Checkpoints

    def checkpoint_due(self) -> bool:
        # The log cannot be trimmed past the older checkpoint, so it sets their pace too.
        due = self.log.written >= self._due_at_size or time.monotonic() >= self._due_at_time
        return due and not self.checkpoints.busy and not self.database.loss()

    def unsaved_seconds(self) -> float:
        """Return the age of the oldest frame or change that no checkpoint holds, or 0."""
        since = self._unsaved_since()
        return 0.0 if since is None else time.monotonic() - since

    def _unsaved_since(self) -> float | None:
        if self.checkpoints.newest == self._begun or self._unsaved_before is None:
            return self._unsaved_after
        return self._unsaved_before

    def checkpoint_soon(self) -> None:
        self._due_at_time = 0.0

    def _note_checkpoint(self) -> None:
        self._due_at_time = time.monotonic() + self._every
        self._due_at_size = self.log.written + self.log.limit // 6

    def begin_checkpoint(self, snapshot: Callable[[], Snapshot], streams: Streams) -> Outcome:
        """Start one now; or, while one is being written, when the owner next finds it due."""
        self.database.require_files()
        if self._requested is None:
            self._requested = Outcome()
            self._requested.set_running_or_notify_cancel()  # Waiters share it, so none may cancel.
        outcome = self._requested
        if self.checkpoints.busy:
            self.checkpoint_soon()
            return outcome
        self._note_checkpoint()
        mark = Mark(streams.step, self.catalogue.revision)
        if mark == self.checkpoints.newest and (self.folder / mark.file).exists():
            outcome.set_result(self.checkpoints.describe(mark))
        else:
            header = {"folder": self.catalogue.id, "revision": mark.revision}
            header["streams"] = streams.saved()
            since = self._unsaved_since()
            self.checkpoints.begin(mark, header, snapshot(), outcome)
            self._begun, self._unsaved_before, self._unsaved_after = mark, since, None
        self._requested = None
        return outcome

    def _oldest_needed(self) -> int:
        """Return the first step that recovery from the older checkpoint, or a backfill, reads."""
        fallback = self.checkpoints.fallback
        key = (fallback, self.catalogue.revision)
        if self._floor[0] != key:
            born = self.catalogue.oldest_needed(fallback.revision)
            self._floor = (key, fallback.step if born is None else min(born, fallback.step))
        return self._floor[1]


def _lock(folder: Path) -> int:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor = lock_folder(folder)
    if descriptor is None:
        raise StorageError(
            f"the data folder {folder} is in use by another horde; "
            "stop that one, or give this one a folder of its own"
        )
    return descriptor


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"cannot use {folder} as the data folder ({error.strerror}); "
            "choose a folder that this user may write to"
        ) from error
