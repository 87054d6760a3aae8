"""The `Horde` class: its public methods, and the parts that do their work."""

import logging
import os
import time as clock
from collections import Counter
from collections.abc import Generator, Mapping, Sequence
from concurrent import futures
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self, cast, overload

import numpy as np
from numpy.typing import NDArray

from horde.alarms.detector import warm_up as warm_up_alarms
from horde.errors import Conflict, HordeError, InvalidInput, StorageError
from horde.learners.fleet import Fleet
from horde.learners.protocol import ASK, BEGIN, BOUNDS, LAND, SIGNALS, Floats, FrameLearner
from horde.learners.warm_up import warm_up, warm_up_for_update
from horde.questions.predictions import Predictions
from horde.questions.registry import distinct, listing
from horde.questions.roster import Roster
from horde.questions.selection import Match, Selection
from horde.questions.slices import SLICE_QUESTIONS
from horde.resources import usable_cores
from horde.runtime import copying
from horde.runtime.alarms import Listener, Monitor, normal_for
from horde.runtime.angles import LEARNED, CircularLearner
from horde.runtime.answers import Answers
from horde.runtime.budget import Budget
from horde.runtime.intake import Intake
from horde.runtime.interrupts import held, held_in_turns, let_through
from horde.runtime.models import ModelSaver, Target
from horde.runtime.registrar import Added, Registrar
from horde.runtime.robots import Account, Robots
from horde.runtime.scores import Scores
from horde.runtime.startup import Startup
from horde.spec import Question, Spec, load_spec, parse_questions
from horde.spec.changes import Change
from horde.store.folder import Store
from horde.store.model_file import ModelFile, is_model
from horde.store.whole_file import whole_file
from horde.stream.candidates import check_candidates
from horde.stream.frames import Frame, Robot
from horde.stream.streams import Streams
from horde.stream.tables import Frames
from horde.study.memory import capacity

if TYPE_CHECKING:
    from horde.shards import Shards

Questions = Mapping[str, Any] | Sequence[Mapping[str, Any]] | Sequence[Question]

_MEMORY_SHARE = (
    8  # By default, the memory of frames takes at most one part in so many of the budget.
)
_WAIT_SECONDS = 0.05  # A wait looks for Ctrl-C this often.


class Horde:
    """Questions that learn from the frames of one robot, or of several.

    `spec` is a mapping or the path of a YAML or JSON file. `threads=None` takes as many as the
    CPU quota allows. `data` is a folder in which everything is kept, and from which it goes on;
    without one nothing is stored. `ray` ("local" or a cluster's address) spreads the questions
    over `shards` processes. `memory` and `log_limit` are in bytes, `checkpoint_every` in seconds.
    `frozen` freezes or thaws all the questions that it starts with. `normal` is a model of the
    machine's normal running, against which each frame is judged.

    Where a method reads for a `robot` and is given none, the answers are those of the robot that
    sent last, and the measures are pooled over all.

    Only one thread may use a horde at a time, except for `prepare`, `prepare_update`, `failure`
    and `study_progress`. Methods that touch the learner are `held`, so that Ctrl-C cannot leave it
    half changed.
    """

    def __init__(
        self,
        spec: Mapping[str, Any] | str | Path | Spec | ModelFile,
        threads: int | None = 1,
        data: str | Path | None = None,
        ray: str | None = None,
        shards: int | None = None,
        memory: int | None = None,
        log_limit: int = 1 << 30,
        checkpoint_every: float = 300.0,
        frozen: bool | None = None,
        normal: str | Path | None = None,
    ) -> None:
        _check_options(threads=threads, shards=shards, memory=memory, log_limit=log_limit)
        if not checkpoint_every > 0:
            raise InvalidInput(f"checkpoint_every must be above 0 seconds, got {checkpoint_every}")
        if shards is not None and ray is None:
            raise InvalidInput('shards needs ray: "local", or the address of a cluster')
        if isinstance(spec, str | Path) and is_model(Path(spec)):
            raise InvalidInput(f"{spec}: is a model, and not a spec; open it with Horde.load")
        model = spec if isinstance(spec, ModelFile) else None
        spec = self._spec = spec.spec if isinstance(spec, ModelFile) else load_spec(spec)
        self._earlier_specs = model.specs if model else []
        usual = None if normal is None else normal_for(ModelFile(normal), spec)
        self.pid = os.getpid()  # In any other process, this is only a copy.
        self._closed = False
        self._lasting = data is not None
        self._store: Store | None = None
        with ExitStack() as resources:
            if ray is not None and data is None:  # A lost shard comes back from the log.
                data = resources.enter_context(TemporaryDirectory(prefix="horde-"))
            if data is not None:
                self._store = Store(Path(data), spec, log_limit, checkpoint_every, model)
                resources.callback(self._store.close)
            warm_up(spec.questions)
            if usual is not None:
                warm_up_alarms()
            # The default is settled here, so that shards and backfill remember as much.
            spec = replace(spec, remember=capacity(spec, Budget(memory).limit // _MEMORY_SHARE))
            self._shards = None if ray is None else _start_shards(spec, ray, shards, threads)
            learner: FrameLearner = self._shards or Fleet(spec, threads or usable_cores())
            resources.callback(learner.close)
            streams = self._streams = Streams(spec)
            budget = Budget(memory, self._shards.capacity if self._shards else None, streams.robots)
            self._signals: tuple[str, ...] = SIGNALS
            if any(sensor.angle for sensor in spec.sensors.values()):
                learner = CircularLearner(learner, spec, lambda robot: streams.of(robot).last)
                self._signals += LEARNED
            self._learner: FrameLearner = learner
            registrar = self._registrar = Registrar(spec, learner, self._store, budget, streams)
            robots = self._robots = Robots(streams, learner, registrar)
            self._registry, self._backfill = registrar.registry, registrar.backfill
            resources.callback(self._backfill.close)
            self._monitor = Monitor(spec, self._store, usual, model)
            resources.callback(self._monitor.close)
            self._intake = Intake(spec, robots, self._store, learner, registrar, self._monitor)
            self._answers = Answers(spec.actions, learner, registrar, robots)
            self._scores = Scores(learner, registrar, robots)
            self._saver = ModelSaver(learner, registrar, self._store, lambda: self._intake.stopped)
            resources.callback(self._saver.close)
            parts = self._store, self._shards, learner, streams, registrar, self._monitor
            startup = Startup(spec, *parts, self.add, self.wait_for_backfill)
            startup.run(model)
            warm_up(self._registry.questions.values())
            if frozen is not None:
                startup.freeze_all(frozen)
            self._resources = resources.pop_all()

    @classmethod
    def load(cls, path: str | Path, frozen: bool | None = None, **options: Any) -> Self:
        """Make a horde from a model that `save` wrote. Its stream begins at step 0.

        Frozen, it answers and scores itself, and learns nothing. `options` are those of `Horde`.
        """
        _check_options(memory=options.get("memory"))
        return cls(ModelFile(path, options.get("memory")), frozen=frozen, **options)

    # Frames

    def step(
        self,
        obs: Mapping[str, Any] | Any,
        action: str | int | Mapping[str, float] | None = None,
        prob: float | None = None,
        *,
        seq: int | None = None,
        run: str | None = None,
        time: float | None = None,
        reset: bool = False,
        terminal: bool = False,
        robot: str | None = None,
    ) -> Predictions:
        """Learn from one frame, and return the predictions at it.

        `action` is what the robot has done since the frame before, and `prob` how likely it was.
        `obs` may also be a row of a table, with those fields or without.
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
            "robot": robot,
        }
        return self._feed([self._intake.checker.check_step(frame)])

    def feed(self, frames: Frames) -> Predictions:
        """Learn from a list or table of frames, all or none; return the predictions at the last."""
        return self._feed(self._intake.check(frames))

    @held
    def feed_robots(self, frames: Frames) -> dict[Robot, Predictions]:
        """As `feed`, but return the predictions at each robot's last frame in the list."""
        checked = self._intake.check(frames)
        resent = self._take(checked)
        robots = dict.fromkeys(frame.robot for frame in checked)
        return {r: self._predictions(self._robots.account(r), resent.get(r, 0)) for r in robots}

    def replay(self, frames: Frames) -> Floats:
        """As `feed`, but return every frame's predictions, as [frames, questions].

        A frame that was accepted before gets no row, and nothing is kept for `history`.
        """
        return self._replay(self._intake.check(frames), ())[0]

    def replay_with_signals(self, frames: Frames) -> tuple[Floats, dict[str, Floats]]:
        """As `replay`, with the `reward`, `gamma` and `followed` of the way into each frame.

        If any question has an interval, `low` and `high` at each frame are among them.
        So is `novelty`, which is the same for every question.
        """
        wanted = (*self._signals, *BOUNDS) if self._registry.roster.bands else self._signals
        return self._replay(self._intake.check(frames), wanted)

    @held
    def _replay(
        self, frames: list[Frame], wanted: Sequence[str]
    ) -> tuple[Floats, dict[str, Floats]]:
        self._require_open()
        results = self._intake.replay(frames, wanted)
        self._checkpoint_if_due()
        return results

    @held
    def _feed(self, frames: list[Frame]) -> Predictions:
        resent = self._take(frames)
        robot = frames[-1].robot if frames else self._streams.latest
        return self._predictions(self._robots.account(robot), sum(resent.values()) if resent else 0)

    def _take(self, frames: list[Frame]) -> Mapping[Robot, int]:
        self._require_open()
        resent = self._intake.feed(frames)
        self._checkpoint_if_due()
        return resent

    def _predictions(self, robot: Account, resent: int = 0) -> Predictions:
        answers = self._answers.current(robot, resent)
        answers.anomaly, answers.alarm, answers.blame = self._monitor.verdict(robot.name)
        return answers

    # Robots

    @held
    def robots(self) -> list[dict[str, Any]]:
        """Return the robots that have sent, in order of arrival, and how each is doing."""
        return self._robots.describe(self._monitor.verdict)

    def position(self, robot: str | None = None) -> dict[str, Any]:
        """Return a sender's `step`, `next_seq` and `run`, even if it has yet to send."""
        return self._robots.position(robot)

    @held
    def remove_robot(self, name: str) -> None:
        """Drop a robot's sequence, histories and scores. What it has taught `auto` stays."""
        self._require_open()
        self._intake.require_idle("remove a robot")
        robot = self._robots.find(name or "")
        self._robots.remove(robot)
        self._monitor.forget(robot.name)

    def _measured(self, robot: str | None) -> Account | None:
        """Return whose measures a reader means, or None for those of all."""
        return None if robot is None and len(self._robots) > 1 else self._robots.find(robot)

    def _heading(self, robot: Account) -> dict[str, Any]:
        step = self._robots.sequencer(robot).position.step
        return {"step": step} if robot.name is None else {"step": step, "robot": robot.name}

    # Questions

    def prepare(self, questions: Questions) -> list[Question]:
        """Parse questions for `add`, and compile what they need. Any thread may do this."""
        if isinstance(questions, list) and all(isinstance(item, Question) for item in questions):
            parsed = questions
        else:
            parsed = parse_questions(questions, self._spec)  # type: ignore[arg-type]
        warm_up(parsed)
        return parsed

    def prepare_update(self, changes: Mapping[str, Any]) -> None:
        """Compile what `update` may need for these changes. Any thread may do this."""
        warm_up_for_update(changes)

    def add(self, questions: Questions, backfill: bool = False) -> Added:
        """Register one question or a list, all or none. Asking the same again does no harm.

        With `backfill` they first learn from the frames in the log, in the background.
        """
        size = SLICE_QUESTIONS if backfill else None
        *_, added = held(list)(self.add_gradually(self.prepare(questions), backfill, size))
        assert added is not None
        return added

    def add_gradually(
        self, questions: list[Question], backfill: bool = False, size: int | None = SLICE_QUESTIONS
    ) -> Generator[Added | None, None, None]:
        """Do `add` in short turns, with frames in between: yield None, and at last the result.

        Nobody sees the questions until then, and closing the generator earlier undoes it all.
        """
        self._require_open()
        return held_in_turns(self._registrar.add(questions, backfill, size))

    @overload
    def update(self, name: str, /, **changes: Any) -> dict[str, Any]: ...
    @overload
    def update(self, name: list[str], /, **changes: Any) -> list[dict[str, Any]]: ...
    @held
    def update(self, name: str | Sequence[str], /, **changes: Any) -> Any:
        """Change settings or `interval`, set `frozen`, or `restart`: for a list, all or none."""
        self._require_open()
        names = list(distinct(name))
        self._registrar.change([Change.parse(self._registry[each], changes) for each in names])
        return self.question(name) if isinstance(name, str) else self.describe(names)

    @held
    def remove(self, name: str | Sequence[str]) -> None:
        """Remove a question, or several at once, as those that refer to each other must be."""
        self._require_open()
        self._registrar.remove(distinct(name))

    @held
    def wait_for_backfill(self, timeout: float | None = None) -> None:
        """Wait until every backfilling question has joined the live ones."""
        self._require_open()
        self._registrar.require_no_adding()
        start = clock.monotonic()
        while len(self._backfill):
            if timeout is not None and clock.monotonic() - start > timeout:
                raise TimeoutError(f"still backfilling: {listing(self._backfill.names())}")
            self._backfill.wait(_WAIT_SECONDS)
            let_through()
            self._registrar.join_backfill()

    # Studies

    @held
    def study(self) -> dict[str, Any]:
        """Study all that is remembered, and return `status()["study"]` once answers rest on it."""
        self.begin_study()
        while (state := self.finish_study()) is None:
            clock.sleep(_WAIT_SECONDS / 10)
            let_through()
        return state

    @held
    def begin_study(self) -> None:
        """Start a `study` in the background."""
        self._require_open()
        self._registrar.study(BEGIN)

    @held
    def finish_study(self) -> dict[str, Any] | None:
        """End a `study`, or return None if that would have to wait."""
        self._require_open()
        if not (before := self._learner.study(ASK))["ready"]:
            return None
        state = self._registrar.study(LAND)
        if state["failure"]:
            raise HordeError(state["failure"])
        if 0 < state["unserved"] < before["unserved"]:  # One study serves only so many options.
            self.begin_study()
            return None
        return self._study_status(state)

    def study_progress(self) -> float | None:
        """Return how far a study in this process is, from 0 to 1. Any thread may ask."""
        return None if self._shards else cast(Fleet, self._learner).knowledge.progress()

    def _study_status(self, state: Mapping[str, Any]) -> dict[str, Any]:
        step = 0 if state["behind"] is None else self._step - state["behind"]
        return {"remembered": state["remembered"], "step": step, "running": state["running"]}

    # Reading

    @property
    def _step(self) -> int:
        return self._streams.step

    @property
    def parsed_spec(self) -> Spec:
        """The checked spec. It never changes, so any thread may read it."""
        return self._spec

    def spec(self) -> dict[str, Any]:
        """Return the spec as plain values."""
        return self._spec.to_dict()

    @property
    def roster(self) -> Roster:
        """The questions that exist at this moment."""
        return self._registry.roster

    @held
    def select(self, match: Match, search: str = "") -> Selection:
        """Return the questions that fit. It is the same object until one comes or goes."""
        return self._registry.select(match, search)

    @held
    def current(self, *, robot: str | None = None) -> Predictions:
        """Return all predictions at the latest frame."""
        return self._predictions(self._robots.find(robot))

    def latest(self, *, robot: str | None = None) -> dict[str, Any]:
        """Return the latest frame's step, time, observations and action."""
        own = self._robots.find(robot)
        last = self._robots.sequencer(own).last
        frame = {} if last is None else self._intake.checker.to_dict(last)
        return self._heading(own) | {
            "time": frame.get("time"),
            "obs": frame.get("obs", {}),
            "action": frame.get("action"),
        }

    @held
    def predictions(
        self, match: Match = None, actions: bool = False, *, robot: str | None = None
    ) -> dict[str, Any]:
        """Return predictions and bands by name; with `actions`, each one's value and the best."""
        own = self._robots.find(robot)
        return self._heading(own) | self._answers.by_name(own, self.select(match), actions)

    @held
    def suppose(
        self,
        obs: Any,
        match: Match = None,
        actions: bool = False,
        *,
        action: Any = None,
        robot: str | None = None,
    ) -> dict[str, Any]:
        """Answer as `predictions` would if the next frame held `obs`, without learning.

        With an `action`, it is the value of doing that once and then following the policy. If
        either is a list or table of candidates, every number in the reply is a list too.
        """
        own, selection = self._robots.find(robot), self.select(match)
        position = self._robots.sequencer(own).position
        first = position.ended or not position.step
        candidates = check_candidates(
            self._intake.checker, obs, action, first, len(selection.names)
        )
        return self._heading(own) | self._answers.supposed(own, selection, actions, candidates)

    @held
    def action_values(
        self, selection: Selection, *, robot: str | None = None
    ) -> tuple[NDArray[np.intp], NDArray[np.float32], NDArray[np.intp]]:
        """Return which of the selection have action values, those, and each best action or -1."""
        return self._answers.action_values(self._robots.find(robot), selection)

    def questions(
        self,
        match: Match = None,
        limit: int | None = None,
        offset: int = 0,
        sort: str | None = None,
        search: str = "",
        only: str | None = None,
        *,
        robot: str | None = None,
    ) -> dict[str, Any]:
        """Return a page of questions. `sort` is a measure or "name"; "-error" puts the largest
        first. Questions without a value come last either way. A name must hold each word of
        `search`, in any case. `only` keeps those that `summary` counts under that key."""
        total, names = self.page(self.select(match, search), limit, offset, sort, only, robot=robot)
        return {"total": total, "questions": self.describe(names, robot=robot)}

    @held
    def page(
        self,
        match: Match,
        limit: int | None,
        offset: int,
        sort: str | None,
        only: str | None,
        *,
        robot: str | None = None,
    ) -> tuple[int, list[str]]:
        """The quick half of `questions`: return how many fit, and the names on the page."""
        for field, count in (("limit", 0 if limit is None else limit), ("offset", offset)):
            if not isinstance(count, int | np.integer) or count < 0:
                raise InvalidInput(f"{field} must be a whole number from 0 up, got {count!r:.80}")
        self._registrar.join_backfill()
        positions, scores, own = self.select(match).positions, self._scores, self._measured(robot)
        if only is not None:
            positions = positions[scores.in_group(own, only)[positions]]
        if sort is not None:
            positions = positions[np.argsort(scores.sort_key(own, sort)[positions], kind="stable")]
        return len(positions), self._registry.roster.names_at(positions[offset:][:limit])

    @held
    def question(self, name: str, *, robot: str | None = None) -> dict[str, Any]:
        """Return a question's fields, its status and how well it is answered."""
        self._registrar.join_backfill()  # So that polling for the end of one needs no frames.
        return self.describe([self._registry[name].name], robot=robot)[0]

    @held
    def describe(self, names: Sequence[str], *, robot: str | None = None) -> list[dict[str, Any]]:
        """Return what `question` would for each name, leaving out any that no longer exist."""
        return self._scores.describe(self._measured(robot), names)

    @held
    def weights(self, name: str, *, robot: str | None = None) -> NDArray[np.float32]:
        """Return a copy of θ, as [actions, features] or [features]."""
        self._registrar.require_live(name)
        return self._learner.weights(name, self._robots.find(robot).name)

    def history(
        self, name: str, after: int | None = None, *, robot: str | None = None
    ) -> dict[str, Any]:
        """Return a question's recent frames beyond step `after`, and its learning curve.

        `reward`, `gamma` and `followed` belong to the transition into the step beside them.
        """
        return self._robots.find(robot).history.of(
            self._registry.serials[self._registry[name].name], after or 0
        )

    @held
    def summary(self, *, robot: str | None = None) -> dict[str, int]:
        """Count the questions by status, and by how well they are answered."""
        return self._scores.summary(self._measured(robot))

    # Alarms

    @held
    def alarms(self, *, limit: int | None = None, robot: str | None = None) -> list[dict[str, Any]]:
        """Return the alarms that are kept, newest first."""
        return self._monitor.alarms(limit, robot)

    @held
    def alarm(self, id: int) -> dict[str, Any]:
        """Return an alarm, with the blamed sensors' readings and what was expected of them."""
        return self._monitor.alarm(id)

    @held
    def update_alarm(self, id: int, state: str) -> dict[str, Any]:
        """Make an alarm "acknowledged", or "normal" so that its like raises none, or "open"."""
        self._require_open()
        return self._monitor.update(id, state)

    def on_alarm(self, listener: Listener) -> None:
        """Have `listener("start" or "end", alarm)` called. The robot waits for it to return."""
        self._monitor.listeners.append(listener)

    # Upkeep

    def _require_open(self) -> None:
        if self._intake.stopped is not None:
            raise (Conflict if self._closed else HordeError)(self._intake.stopped)

    def failure(self) -> str | None:
        """Return why this horde can take no more frames, or None. A full disk does not count."""
        return self._intake.stopped or (self._store.database.loss() if self._store else None)

    @held
    def status(self, *, robot: str | None = None) -> dict[str, Any]:
        """Return where the stream stands, what is stored, and notes on anything amiss.

        Without a `robot`, `step`, `resets` and `resent` count those of all.
        """
        self._registrar.join_backfill()
        own, store, study = self._robots.find(robot), self._store, self._learner.study(ASK)
        sequencer = self._robots.sequencer(own)
        counted = list(self._streams.robots.values()) if robot is None else [sequencer]
        resets: Counter[str] = Counter()
        for each in counted:
            resets.update(each.position.resets)
        of_robots = self._robots.notes(self._measured(robot), study["odd"])
        notes = [self.failure(), study["failure"], *of_robots, *(store.notes() if store else ())]
        return {
            **self._robots.position(own.name),
            "step": self._step if robot is None else sequencer.position.step,
            "robots": len(self._robots),
            "questions": len(self._registry.questions),
            "backfilling": len(self._backfill),
            "resets": dict(resets),
            "resent": sum(each.resent for each in counted),
            "rate_hz": self._spec.rate_hz,
            "measured_rate_hz": sequencer.measured_rate_hz(),
            "memory": self._registrar.memory(),
            "checkpoint_age": store.unsaved_seconds() if store else None,
            "log": store.log.status() if store else None,
            "shards": self._shards.status() if self._shards else None,
            "study": self._study_status(study),
            "study_progress": study["progress"],
            "study_age": study["age"],
            "remember": study["capacity"],
            "novelty": self._robots.novelty(own),
            **self._monitor.status(own.name, pooled=robot is None),
            "notes": list(dict.fromkeys(filter(None, notes))),
        }

    @held
    def tend(self) -> None:
        """Do what is due, for an owner that has had no frames for a while."""
        self._registrar.join_backfill()
        self._monitor.listen()
        self._checkpoint_if_due()

    def _checkpoint_if_due(self) -> None:
        if self._store is not None and self._store.checkpoint_due() and not self._intake.stopped:
            self.begin_checkpoint()

    @held
    def begin_checkpoint(self) -> "Future[dict[str, Any]]":
        """Start a checkpoint in the background."""
        self._require_open()
        if self._store is None:
            raise Conflict("this horde has no data folder to save to; give it one with data=FOLDER")
        return self._store.begin_checkpoint(self._learner.snapshot, self._streams)

    @held
    def checkpoint(self) -> dict[str, Any]:
        """Save the state of this moment, and return its step and size."""
        while self._store is not None and not self._store.checkpoints.wait(_WAIT_SECONDS):
            let_through()
        return _result_of(self.begin_checkpoint())

    @held
    def save(self, path: str | Path) -> dict[str, Any]:
        """Write the spec, the questions and what they learned to one file, for `load`.

        Return its step, its number of questions and its size.
        """
        while (outcome := self.begin_save(whole_file(path))) is None:
            clock.sleep(_WAIT_SECONDS)
            let_through()
        return _result_of(outcome)

    @held
    def begin_save(self, target: Target) -> "Future[dict[str, Any]] | None":
        """Start a `save` in the background; or return None while another, or a checkpoint, runs."""
        self._require_open()
        if self._saver.busy:
            return None
        stored = self._store.catalogue.specs if self._store else []
        specs = [*self._earlier_specs, *(each.spec for each in stored), self._spec]
        return self._saver.begin(target, specs, self._step, self._monitor.normal_to_save())

    @held
    def close(self) -> None:
        """Save, if there is a data folder, and give back threads, processes and the folder."""
        if self._closed:
            return
        with self._resources:
            try:
                self._backfill.close()
                self._saver.close()
                if self._store is not None and self._lasting and not self._intake.stopped:
                    self._store.checkpoints.wait()
                    self._store.log.cut_back(self._step)  # A handler may close in mid-list.
                    self.begin_checkpoint().result()
            except StorageError as error:
                logging.getLogger("horde").warning("%s", error)  # The log still has it all.
            finally:
                self._closed = True
                self._intake.stopped = "this horde is closed; make a new one"

    @held
    def __reduce__(self) -> tuple[Any, ...]:
        """Pickling and both kinds of copying give a horde that shares nothing with this one."""
        return copying.unpack, copying.pack(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _result_of(outcome: "Future[dict[str, Any]]") -> dict[str, Any]:
    while not futures.wait([outcome], _WAIT_SECONDS).done:
        let_through()
    return outcome.result()


def _start_shards(spec: Spec, address: str, count: int | None, threads: int | None) -> "Shards":
    from horde.shards import Shards  # Ray is optional, and slow to import.

    return Shards(spec, address, count, threads or 1)


def _check_options(**counts: int | None) -> None:
    for option, count in counts.items():
        if count is not None and (not isinstance(count, int | np.integer) or count < 1):
            raise InvalidInput(f"{option} must be a whole number from 1 up, got {count!r:.80}")
