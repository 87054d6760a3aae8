"""One process's share of a horde: a learner for each robot, around what they all know.

A newcomer starts as if from a model of the robot that has seen most, without that one's scores.
The papers' algorithms follow one stream, so they are the exception: they start from the model that
the horde was loaded with, or from nothing. Only if they are frozen are they taken over too.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from itertools import compress, groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from horde.learners.blend import blend
from horde.learners.ledger.entries import without_checks
from horde.learners.local import LocalLearner
from horde.learners.protocol import (
    ASK,
    BATCH,
    BEGIN,
    LAND,
    STATUSES,
    Arrays,
    Floats,
    Part,
    Snapshot,
)
from horde.learners.warm_up import warm_up
from horde.spec import Change, Question, Spec
from horde.stream.frames import Frame, Robot, is_round
from horde.stream.sensing import Sensing
from horde.study.arrays import Named
from horde.study.knowledge import LESSON, SCHEDULE, VERSION, Knowledge, Saved
from horde.study.places import Places

_THREADED_ROBOTS = 4  # Any more get one thread each, or a large fleet would have thousands.
_ROSTER, _SENT = "fleet.robots", "fleet.sent"
_APART = "\n"  # Between a robot's name and a key of its context. Neither has one.


class Fleet:
    """A `FrameLearner`. It always has a learner, even while no robot has sent."""

    def __init__(self, spec: Spec, threads: int = 1) -> None:
        self.names: list[str] = []
        self.spec, self.threads = spec, threads
        self._sensing = Sensing(spec)
        self.knowledge = Knowledge(spec, self._newest_answers)
        self._questions: dict[str, tuple[Question, int]] = {}  # With the step of its birth.
        self.robots: dict[Robot, LocalLearner] = {}
        self._sent: dict[Robot, int] = {}  # The frames of each that has sent any.
        self._last = self._make(None)
        self._is_untouched = True  # That learner is still free for whoever comes first.
        self._signals: list[Mapping[str, Floats]] = []  # Of the last frames, piece by piece.
        self._layouts: dict[LocalLearner, int | None] = {}  # Equal layouts have one number.
        self._numbers: dict[Hashable, int] = {}
        self._copying: Future[Iterator[Saved]] | None = None

    def _settle(self) -> None:
        """Nothing may change the knowledge until a snapshot has its copy."""
        if self._copying is not None:
            wait([self._copying])
            self._copying = None

    def _rearrange(self) -> None:
        """Call before anything that may move a question within a robot's learner."""
        self._settle()
        self._layouts, self._numbers = {}, {}

    def close(self) -> None:
        self._settle()
        self.knowledge.close()
        for learner in self.robots.values():
            learner.close()

    @property
    def memory(self) -> int:
        return self.knowledge.nbytes + self._sensing.memory + len(self.robots) * self._last.memory

    def cost_of_robots(self, robots: Collection[Robot]) -> int:
        new = sum(each not in self.robots for each in robots) - self._is_untouched
        return max(new, 0) * self._last.memory

    def cost(self, questions: Sequence[Question], robots: int | None = None) -> int:
        shared = self.knowledge.cost(_studied(questions)) + self._sensing.cost(questions)
        return shared + (robots or len(self.robots)) * self._last.cost(questions)

    # Questions

    @property
    def births(self) -> list[tuple[Question, int]]:
        """What to `add` to an empty one, before it can load this one's snapshot."""
        return list(self._questions.values())

    def add(self, questions: Sequence[Question], born: int) -> None:
        warm_up(questions)
        self._rearrange()
        self._questions.update((each.name, (each, born)) for each in questions)
        self._sensing.add(questions, born)
        self.knowledge.add(_studied(questions))
        for learner in self.robots.values():
            learner.add(questions, born)
        self.names = self._last.names

    def remove(self, names: Sequence[str]) -> None:
        self._rearrange()
        for name in names:
            del self._questions[name]
        self.knowledge.remove([name for name in names if name in self.knowledge.questions])
        for learner in self.robots.values():
            learner.remove(names)
        self._sensing.remove(names)
        self.names = self._last.names

    def change(self, change: Change) -> None:
        self._rearrange()
        name = change.after.name
        self._questions[name] = change.after, self._questions[name][1]
        if name in self.knowledge.questions:
            self.knowledge.change(change)
        for learner in self.robots.values():
            learner.change(change)

    # Robots

    def _make(self, robot: Robot) -> LocalLearner:
        threads = self.threads if len(self.robots) < _THREADED_ROBOTS else 1
        learner = self.robots[robot] = LocalLearner(self._sensing, self.knowledge, robot, threads)
        for born, group in groupby(self._questions.values(), lambda each: each[1]):
            learner.add([question for question, _ in group], born)
        if len(self.robots) > 1:
            for each in self.robots.values():
                each.pin_snapshots()
        return learner

    def _make_room_for(self, robot: Robot) -> LocalLearner:
        """Return a learner that knows nothing, unless the robot has one."""
        if self._is_untouched:
            self.robots = {robot: self._last}
            self._last.robot, self._is_untouched = robot, False
        return self.robots.get(robot) or self._make(robot)

    def _admit(self, robot: Robot) -> None:
        if self._is_untouched or robot in self.robots:
            self._make_room_for(robot)
        else:
            self._inherit(self._eldest, robot)
        self._sent[robot] = 0
        self.knowledge.memory.admit(robot)
        self.knowledge.note_robots(len(self._sent))

    def _inherit(self, source: LocalLearner, robot: Robot) -> None:
        is_frozen = source.measures()["status"] == STATUSES.index("frozen")
        inherited = {*self.knowledge.questions, *compress(source.names, is_frozen)}
        model = None if None in self._sent else self.robots.get(None)
        heir = self._make(robot)
        self._pass_on(source, heir, inherited)
        if model is not None:
            self._pass_on(model, heir, self._questions.keys() - inherited)

    @property
    def _eldest(self) -> LocalLearner:
        """The one whose frames have differed most; or before a study, the one with most frames."""
        varied = self.knowledge.robots_of([self.knowledge.findings.most_varied])
        return self.robots[max(varied or self.robots, key=lambda each: self._sent.get(each, 0))]

    def _pass_on(self, source: LocalLearner, heir: LocalLearner, names: Collection[str]) -> None:
        with closing(source.snapshot(names)) as snapshot:
            for part in snapshot.parts():
                arrays = without_checks(part.arrays)
                if part.learner == blend.LEARNER and source.robot in self._sent:
                    arrays["counts"] = np.zeros_like(arrays["counts"])
                wanted = [name if name in names else "" for name in part.names]
                heir.load(part._replace(names=wanted, arrays=arrays))

    def remove_robot(self, robot: Robot) -> None:
        """What it has taught stays. The last to go leaves an heir, for the next robot to come."""
        self._rearrange()
        if robot in self._sent:
            with closing(self.robots.pop(robot)) as learner:
                if not self.robots:
                    self._inherit(learner, None)
                learner.remove(learner.names)  # It holds terms of the sensing.
            del self._sent[robot]
            self.knowledge.memory.dismiss(robot)
            self.knowledge.note_robots(len(self._sent))
            self._last = self._eldest

    # Frames

    def learn(self, frames: Sequence[Frame]) -> Floats:
        """Take a round, or any number of one robot's frames. Up to BATCH have `signals`."""
        self._settle()
        self._signals = []
        if len(frames) == 1:
            self.knowledge.note_step()
            return self._learn(frames)
        rows = [] if frames else [np.empty((0, len(self.names)), np.float32)]
        for batch in self._sensing.batches(frames):
            while batch:
                # A study begins and lands between the same two frames, whatever the batch.
                piece, others = batch[: self.knowledge.room()], []
                if is_round(piece):
                    self.knowledge.note_step()
                    others = self._in_step(piece)
                    piece = piece[: 1 + len(others)]
                rows.append(self._learn(piece, others))
                if len(frames) <= BATCH:
                    self._signals.append(self._last.signals())
                batch = batch[len(piece) :]
        return rows[0] if len(rows) == 1 else np.concatenate(rows)

    def _learn(self, frames: Sequence[Frame], others: Sequence[LocalLearner] = ()) -> Floats:
        if (robot := frames[0].robot) not in self._sent:
            self._admit(robot)
        for frame in frames:
            self._sent[frame.robot] += 1
        self._last = self.robots[robot]
        return self._last.learn(frames, others)

    def _in_step(self, frames: Sequence[Frame]) -> list[LocalLearner]:
        """Return the learners of as many frames after a round's first as can go with it."""
        if (layout := self._layout(frames[0].robot)) is None:
            return []
        others = []
        for frame in frames[1:]:
            if self._layout(frame.robot) != layout:
                break
            others.append(self.robots[frame.robot])
        return others

    def _layout(self, robot: Robot) -> int | None:
        """A newcomer goes alone, since it takes after another as that one is by then."""
        if robot not in self._sent:
            return None
        if (learner := self.robots[robot]) not in self._layouts:
            layout, numbers = learner.layout(), self._numbers
            self._layouts[learner] = numbers.setdefault(layout, len(numbers)) if layout else None
        return self._layouts[learner]

    def signals(self) -> Mapping[str, Floats]:
        pieces = self._signals
        if len(pieces) < 2:
            return pieces[0] if pieces else self._last.signals()
        return {key: np.concatenate([each[key] for each in pieces]) for key in pieces[0]}

    def _newest_answers(self) -> Mapping[str, float]:
        """They complete the open returns of one stream. Those of several are left to a study."""
        return self._of(*self._sent).newest() if len(self._sent) == 1 else {}

    # Reading

    def _of(self, robot: Robot) -> LocalLearner:
        return self.robots.get(robot) or self._eldest

    def answer(
        self, names: Sequence[str], coming: Sequence[Frame] | None = None, robot: Robot = None
    ) -> Floats:
        return self._of(robot).answer(names, coming)

    def suppose(self, names: Sequence[str], frames: Sequence[Frame], robot: Robot = None) -> Floats:
        return self._of(robot).suppose(names, frames)

    def spreads(self, names: Sequence[str], frames: Sequence[Frame], robot: Robot = None) -> Floats:
        return self._of(robot).spreads(names, frames)

    def weights(self, name: str, robot: Robot = None) -> Floats:
        return self._of(robot).weights(name)

    def measures(self, robot: Robot = None) -> dict[str, NDArray[Any]]:
        return self._of(robot).measures()

    def describe(self, names: Sequence[str], robot: Robot = None) -> list[dict[str, Any]]:
        return self._of(robot).describe(names)

    @property
    def places(self) -> Places | None:
        return self.knowledge.findings.places

    def room(self) -> int:
        return self.knowledge.room()

    def study(self, phase: str) -> dict[str, Any]:
        if phase != ASK:
            self._settle()
        if phase == BEGIN:
            self.knowledge.begin_study()
        elif phase == LAND:
            self.knowledge.finish_study()
        return self.knowledge.status()

    # Saving and loading

    def snapshot(self) -> "FleetSnapshot":
        """The knowledge, which is most of it, is copied on another thread, between two frames."""
        self._settle()
        copier = ThreadPoolExecutor(1, "horde-snapshot")
        self._copying = copier.submit(self.knowledge.saved)
        copier.shutdown(wait=False)
        # In a model, the first robot is the one that a stranger takes after.
        learners = dict.fromkeys([self._eldest, *self.robots.values()])
        own = {each.robot: each.snapshot() for each in learners}
        snapshot = FleetSnapshot(self._copying, own)
        snapshot.context |= self.knowledge.memory.saved() | {
            _ROSTER: np.array([robot or "" for robot in self.robots], str),
            _SENT: np.array([self._sent.get(robot, 0) for robot in self.robots], int),
        }
        return snapshot

    def load_context(self, context: Arrays) -> None:
        """One that has had no frames also takes over the robots."""
        self._settle()
        if not self.knowledge.memory.step and context:
            for name, sent in zip(context[_ROSTER].tolist(), context[_SENT].tolist(), strict=True):
                self._make_room_for(name or None)
                self._sent |= {name or None: sent} if sent else {}
        self.knowledge.memory.load(context)
        self.knowledge.note_robots(len(self._sent))
        own: dict[Robot, Named] = defaultdict(dict)
        for key, array in context.items():
            name, _, key = key.rpartition(_APART)
            own[name or None][key] = array
        for robot, learner in self.robots.items():
            learner.load_context(own[robot])

    def load(self, part: Part) -> None:
        """One that has had no frames keeps a model's robots for when they come."""
        self._rearrange()
        if part.learner in (LESSON, SCHEDULE):
            self.knowledge.load(part.learner, part.names, part.arrays)
        elif not self.knowledge.memory.step:
            self._make_room_for(part.robot).load(part)
        elif part.robot in self.robots:
            self.robots[part.robot].load(part)


def _studied(questions: Sequence[Question]) -> list[Question]:
    return [each for each in questions if each.traits.learner == "auto"]


class FleetSnapshot:
    """What all know comes first, since a robot's own parts may refer to it."""

    def __init__(self, shared: Future[Iterator[Saved]], own: Mapping[Robot, Snapshot]) -> None:
        self._shared, self._own = shared, own
        self.context = {
            f"{robot}{_APART}{key}" if robot else key: array
            for robot, snapshot in own.items()
            for key, array in snapshot.context.items()
        }

    def parts(self) -> Iterator[Part]:
        for kind, names, arrays in self._shared.result():
            yield Part(kind, VERSION, names, arrays)
        for robot, snapshot in self._own.items():
            yield from (part._replace(robot=robot) for part in snapshot.parts())

    def close(self) -> None:
        for snapshot in self._own.values():
            snapshot.close()
