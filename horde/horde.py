"""The `Horde` class: the one path that frames and changes to questions take."""

import logging
import time as clock
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from horde.budget import Budget
from horde.changes import Change
from horde.errors import Conflict, InvalidInput, StorageError
from horde.frames import Frame
from horde.history import LONGEST_STRETCH, SIGNALS, frames_kept
from horde.knowledge import Knowledge
from horde.learner import Learner, warm_up
from horde.predictions import Predictions
from horde.registrar import Added, Registrar
from horde.registry import listing
from horde.resources import usable_cores
from horde.sequence import Sequencer
from horde.slices import SLICE_QUESTIONS
from horde.spec import Question, Spec, load_spec, parse_questions
from horde.store.folder import Store

if TYPE_CHECKING:
    from horde.shards import Shards

Questions = Mapping[str, Any] | Sequence[Mapping[str, Any]] | Sequence[Question]
Floats = NDArray[np.float32]


class Horde(Knowledge):
    """Questions that learn from one stream of frames.

    `spec` is a mapping or the path of a YAML or JSON file. `threads=None` takes as many as the
    CPU quota allows. `data` is a folder in which everything is kept, and from which it goes on;
    without one nothing is stored. `ray` ("local" or a cluster's address) spreads the questions
    over `shards` processes. `memory` and `log_limit` are in bytes, `checkpoint_every` in seconds.

    Only one thread may use a horde at a time, except for `prepare`.
    """

    def __init__(
        self,
        spec: Mapping[str, Any] | str | Path | Spec,
        threads: int | None = 1,
        data: str | Path | None = None,
        ray: str | None = None,
        shards: int | None = None,
        memory: int | None = None,
        log_limit: int = 1 << 30,
        checkpoint_every: float = 300.0,
    ) -> None:
        _check_options(threads=threads, shards=shards, memory=memory, log_limit=log_limit)
        if not checkpoint_every > 0:
            raise InvalidInput(f"checkpoint_every must be above 0 seconds, got {checkpoint_every}")
        if shards is not None and ray is None:
            raise InvalidInput('shards needs ray: "local", or the address of a cluster')
        spec = load_spec(spec)
        self._closed = False
        self._lasting = data is not None
        self._store: Store | None = None
        with ExitStack() as resources:
            if ray is not None and data is None:  # A lost shard comes back from the log.
                data = resources.enter_context(TemporaryDirectory(prefix="horde-"))
            if data is not None:
                self._store = Store(Path(data), spec, log_limit, checkpoint_every)
                resources.callback(self._store.close)
            learner = _start_learner(spec, threads, ray, shards)
            resources.callback(learner.close)
            budget = Budget(memory, None if isinstance(learner, Learner) else learner.capacity)
            sequencer = Sequencer(spec)
            registrar = Registrar(
                spec, learner, self._store, budget, lambda: sequencer.position.step
            )
            resources.callback(registrar.backfill.close)
            super().__init__(spec, learner, sequencer, registrar)
            if self._store is None:
                self.add(spec.questions)
            else:
                self._resume(self._store)
            self._resources = resources.pop_all()

    def _resume(self, store: Store) -> None:
        """Go on from where the folder left off, then follow what has changed in the spec."""
        stored, edits = store.plan()
        wanted = [row.question for row in stored] + edits.added
        self._registrar.check_budget(self._learner.cost(wanted), len(wanted))
        store.recover(stored, self._learner, self._sequencer)
        if not isinstance(self._learner, Learner):
            self._learner.on_loss = lambda shard, names: store.rebuild(shard, names, self._step)
        self._registrar.restore(stored)
        needed = {change.after.name for change in edits.changes}
        needed.update(other for question in edits.added for other in question.refers)
        if any(name in self._backfill for name in needed):
            self.wait_for_backfill()
        self.add(edits.added)
        for change in edits.changes:
            self._registrar.change(change)
        store.catalogue.adopt_questions()

    # Frames

    def step(
        self,
        obs: Mapping[str, Any],
        action: str | int | None = None,
        prob: float | None = None,
        *,
        seq: int | None = None,
        run: str | None = None,
        time: float | None = None,
        reset: bool = False,
        terminal: bool = False,
    ) -> Predictions:
        """Learn from one frame, and return the predictions at it.

        `action` is what the robot has done since the frame before, and `prob` how likely it was.
        """
        frame = {
            "obs": obs,
            "action": action,
            "prob": prob,
            "seq": seq,
            "run": run,
            "time": time,
            "reset": reset,
            "terminal": terminal,
        }
        return self._feed([self._checker.check(frame)])

    def feed(self, frames: Sequence[Mapping[str, Any]]) -> Predictions:
        """Learn from a list of frames, all or none, and return the predictions at the last."""
        return self._feed(self._check(frames))

    def replay(self, frames: Sequence[Mapping[str, Any]]) -> Floats:
        """As `feed`, but return every frame's predictions, as [frames, questions].

        A frame that was accepted before gets no row, and nothing is kept for `history`.
        """
        return self._replay(frames, ())[0]

    def replay_with_signals(
        self, frames: Sequence[Mapping[str, Any]]
    ) -> tuple[Floats, dict[str, Floats]]:
        """As `replay`, with the `reward`, `gamma` and `followed` of the way into each frame."""
        return self._replay(frames, SIGNALS)

    def _replay(
        self, frames: Sequence[Mapping[str, Any]], wanted: Sequence[str]
    ) -> tuple[Floats, dict[str, Floats]]:
        fresh = self._admit(self._check(frames))
        rows = np.empty((len(fresh), len(self._registry.questions)), np.float32)
        signals = {name: np.empty_like(rows) for name in wanted}
        for start in range(0, len(fresh), LONGEST_STRETCH):
            end = start + LONGEST_STRETCH
            rows[start:end] = self._learn(fresh[start:end], record=False)
            if wanted:
                for name, values in self._learner.signals().items():
                    signals[name][start:end] = self._registrar.columns.arrange(values)
        self._checkpoint_if_due()
        return rows, signals

    def _check(self, frames: Sequence[Mapping[str, Any]]) -> list[Frame]:
        if isinstance(frames, Mapping | str | bytes):
            raise InvalidInput(f"frames must be a list of frames, got {frames!r:.80}")
        checked = []
        for index, frame in enumerate(frames):
            try:
                checked.append(self._checker.check(frame))
            except InvalidInput as error:
                if len(frames) > 1:
                    error.args = (f"frames[{index}]: {error}",)
                raise
        return checked

    def _feed(self, frames: list[Frame]) -> Predictions:
        fresh = self._admit(frames)
        values = None
        for start in range(0, len(fresh), LONGEST_STRETCH):
            end = start + LONGEST_STRETCH
            recent = len(fresh) - end < frames_kept(len(self._registry.questions))
            values = self._learn(fresh[start:end], record=recent)[-1]
        if values is None:
            values = self.current().array
        self._checkpoint_if_due()
        return Predictions(self._registry.roster, values, self._step, len(frames) - len(fresh))

    def _admit(self, frames: list[Frame]) -> list[Frame]:
        """Return the frames not seen before. Once they are in the log, they count as accepted."""
        self._require_open()
        self._registrar.join_backfill()
        fresh = self._sequencer.screen(frames)
        if fresh and self._store is not None:
            self._store.log.append(fresh)
        self._sequencer.resent += len(frames) - len(fresh)
        return fresh

    def _learn(self, frames: list[Frame], record: bool) -> Floats:
        learner, history, columns = self._learner, self._history, self._registrar.columns
        rows = learner.learn(frames)
        self._sequencer.accept(frames)
        step = self._step
        if record:
            history.record(step, frames, columns, rows, learner.signals())
        if step >= history.next_sample:
            history.sample(step, columns, learner.measures())
        return columns.arrange(rows)

    # Questions

    def prepare(self, questions: Questions) -> list[Question]:
        """Parse questions for `add`. This is the slow half, and any thread may do it."""
        if isinstance(questions, list) and all(isinstance(item, Question) for item in questions):
            return questions
        return parse_questions(questions, self._spec)  # type: ignore[arg-type]

    def add(self, questions: Questions, backfill: bool = False) -> Added:
        """Register one question or a list, all or none. Asking the same again does no harm.

        With `backfill` they first learn from the frames in the log, in the background.
        """
        prepared = self.prepare(questions)
        *_, added = self.add_gradually(
            prepared, backfill, size=SLICE_QUESTIONS if backfill else None
        )
        assert added is not None
        return added

    def add_gradually(
        self, questions: list[Question], backfill: bool = False, size: int | None = SLICE_QUESTIONS
    ) -> Generator[Added | None, None, None]:
        """Do `add` in short turns, with frames in between: yield None, and at last the result.

        Nobody sees the questions until then, and closing the generator earlier undoes it all.
        """
        self._require_open()
        return self._registrar.add(questions, backfill, size)

    def update(self, name: str, /, **changes: Any) -> dict[str, Any]:
        """Change a question's step sizes or safeguards, set `frozen`, or `restart` it."""
        self._require_open()
        self._registrar.change(Change.parse(self._registry[name], changes))
        return self.question(name)

    def remove(self, name: str | Sequence[str]) -> None:
        """Remove a question, or several at once, as those that refer to each other must be."""
        self._require_open()
        self._registrar.remove(dict.fromkeys([name] if isinstance(name, str) else name))

    def wait_for_backfill(self, timeout: float | None = None) -> None:
        """Wait until every backfilling question has joined the live ones."""
        self._require_open()
        self._registrar.require_no_adding()
        start = clock.monotonic()
        while len(self._backfill):
            if timeout is not None and clock.monotonic() - start > timeout:
                raise TimeoutError(f"still backfilling: {listing(self._backfill.names())}")
            self._backfill.wait(0.05)
            self._registrar.join_backfill()

    # Upkeep

    def _require_open(self) -> None:
        if self._closed:
            raise Conflict("this horde is closed; make a new one")
        if self._is_torn():
            raise Conflict(
                "this horde was interrupted in the middle of a frame; "
                "close it and open its data folder again, which loses nothing"
            )

    def _is_torn(self) -> bool:
        """Tell whether a frame is in the log but was not learned, as after Ctrl-C."""
        return self._store is not None and self._store.log.end != self._step

    def status(self) -> dict[str, Any]:
        """Return where the stream stands, what is stored, and notes on anything amiss."""
        self._registrar.join_backfill()
        position, store = self._sequencer.position, self._store
        return {
            "step": position.step,
            "next_seq": position.next_seq,
            "run": position.run,
            "questions": len(self._registry.questions),
            "backfilling": len(self._backfill),
            "resets": dict(position.resets),
            "resent": self._sequencer.resent,
            "rate_hz": self._spec.rate_hz,
            "measured_rate_hz": self._sequencer.measured_rate_hz(),
            "memory": self._registrar.memory(),
            "checkpoint_age": store.checkpoints.age() if store else None,
            "log": store.log.status() if store else None,
            "shards": None if isinstance(self._learner, Learner) else self._learner.status(),
            "notes": self._sequencer.notes() + (store.notes() if store else []),
        }

    def tend(self) -> None:
        """Do what is due, for an owner that has had no frames for a while."""
        self._registrar.join_backfill()
        self._checkpoint_if_due()

    def _checkpoint_if_due(self) -> None:
        if self._store is not None and self._store.checkpoint_due() and not self._closed:
            self.begin_checkpoint()

    def begin_checkpoint(self) -> "Future[dict[str, Any]]":
        """Start a checkpoint in the background."""
        self._require_open()
        if self._store is None:
            raise Conflict("this horde has no data folder to save to; give it one with data=FOLDER")
        return self._store.begin_checkpoint(self._learner.snapshot, self._sequencer.position)

    def checkpoint(self) -> dict[str, Any]:
        """Save the state of this moment, and return its step and size."""
        if self._store is not None:
            self._store.checkpoints.wait()
        return self.begin_checkpoint().result()

    def close(self) -> None:
        """Save, if there is a data folder, and give back threads, processes and the folder."""
        if self._closed:
            return
        with self._resources:
            try:
                self._backfill.close()
                if self._store is not None and self._lasting and not self._is_torn():
                    self.checkpoint()
            except StorageError as error:
                logging.getLogger("horde").warning("%s", error)  # The log still has it all.
            finally:
                self._closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _start_learner(
    spec: Spec, threads: int | None, ray: str | None, shards: int | None
) -> "Learner | Shards":
    warm_up()
    if ray is None:
        return Learner(spec, threads or usable_cores())
    from horde.shards import Shards  # Ray is optional, and slow to import.

    return Shards(spec, ray, shards, threads or 1)


def _check_options(**counts: int | None) -> None:
    for option, count in counts.items():
        if count is not None and (not isinstance(count, int | np.integer) or count < 1):
            raise InvalidInput(f"{option} must be a whole number from 1 up, got {count!r:.80}")
