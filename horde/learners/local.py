"""One robot's learner: it reads each frame once, for all the learners inside it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from horde.expressions.storage import Cells
from horde.learners.blend.blend import Blend
from horde.learners.engine.engine import Engine
from horde.learners.intervals.tracker import IntervalTracker
from horde.learners.members.cohorts import Lstd
from horde.learners.members.gradient import Gradient
from horde.learners.members.guesses import Guesses
from horde.learners.members.own_history import OwnHistory
from horde.learners.members.studied import Studied
from horde.learners.partition import JoinedSnapshot, Partition, positions
from horde.learners.protocol import BOUNDS, Arrays, Floats, Part, StreamLearner, as_band
from horde.learners.simd.owner import Indices
from horde.spec import Change, Question
from horde.stream.frames import Frame, Robot
from horde.stream.sensing import Reading, Sensing
from horde.study.knowledge import Knowledge
from horde.study.lesson import VALUES, course_of
from horde.study.memory import Memory

MEMBERS = (Gradient, Guesses, OwnHistory, Studied)

# By the name that an `Algorithm` gives. Each is made from the sensing, the number of threads,
# what is known from the memory, and what gives this robot's part of that.
LEARNERS: dict[str, Callable[[Sensing, int, Knowledge, Callable[[], Memory]], StreamLearner]] = {
    "engine": lambda sensing, threads, *_: Engine(sensing, threads),
    "auto": partial(Blend, MEMBERS),
    "lstd": partial(Blend, (Lstd,), plain=True),
}


class LocalLearner:
    """A `Learner` of frames. All robots share the `sensing` and the `knowledge`, so it is not
    for this one to tell those of questions."""

    def __init__(self, sensing: Sensing, knowledge: Knowledge, robot: Robot, threads: int) -> None:
        self.names: list[str] = []
        self.robot, self.sensing, self._cells = robot, sensing, Cells()
        self._threads = threads
        self.knowledge = knowledge
        self._pins_snapshots = False
        self.learners: dict[str, StreamLearner] = {}  # Each is made when first needed.
        self._partition: Partition[str] = Partition()
        self._busy: list[StreamLearner] = []
        self._intervals = IntervalTracker(lambda: self.measures()["status"])
        self._signals: Mapping[str, Floats] | None = None  # With the bands, if there are any.
        self._note_names()

    def close(self) -> None:
        for learner in self.learners.values():
            learner.close()

    @property
    def memory(self) -> int:
        shares = (learner.memory for learner in self._busy)
        return self.sensing.cell_bytes + self._intervals.memory + sum(shares)

    def cost(self, questions: Sequence[Question]) -> int:
        shares = (self._learner(key).cost(own) for key, own in _by_learner(questions).items())
        return self.sensing.cell_cost(questions) + self._intervals.cost(questions) + sum(shares)

    # Questions

    def add(self, questions: Sequence[Question], born: int) -> None:
        for key, own in _by_learner(questions).items():
            self._learner(key).add(own, born)
        self._intervals.add(questions)
        self._partition.assign((each.name, each.traits.learner) for each in questions)
        self._note_names()

    def remove(self, names: Sequence[str]) -> None:
        for key, own in self._partition.split(names).items():
            self.learners[key].remove(own)
        self._intervals.remove(names)
        self._partition.drop(names)
        self._note_names()

    def _note_names(self) -> None:
        self.names = list(self._partition.home)
        self._intervals.arrange(self.names)
        self._banded: tuple[list[str], Indices] | None = None
        busy = [learner for learner in self.learners.values() if learner.names]
        self._busy = busy or [self._learner("engine")]  # Someone has to give the empty answers.

    def _learner(self, key: str) -> StreamLearner:
        if key not in self.learners:
            self.learners[key] = LEARNERS[key](
                self.sensing, self._threads, self.knowledge, self._own_memory
            )
        return self.learners[key]

    def _own_memory(self) -> Memory:
        return self.knowledge.memory.of(self.robot)

    def change(self, change: Change) -> None:
        self._learner_of(change.after.name).change(change)
        self._intervals.change(change)
        self._banded = None

    def _learner_of(self, name: str) -> StreamLearner:
        return self.learners[self._partition.home[name]]

    # Frames

    def layout(self) -> Hashable:
        """As `StreamLearner.layout`."""
        learners = tuple(learner.layout() for learner in self._busy)
        bands = tuple(self._intervals.lanes.items())
        return None if None in learners else (tuple(self.names), learners, bands)

    def learn(self, frames: Sequence[Frame], others: Sequence[Self] = ()) -> Floats:
        """As `StreamLearner.learn`, for a batch of the sensing for which the knowledge has room."""
        cells = [each._cells for each in others] if others else ()
        reading, answers = self.sensing.read(frames, self._predict, True, self._cells, cells), []
        for i, learner in enumerate(self._busy):
            alike = [each._busy[i] for each in others] if others else ()
            answers.append(learner.learn(reading, alike))
        rows, self._signals = self._join(answers), None
        if self._intervals.lanes:
            signals, trackers = self.signals(), [each._intervals for each in others]
            bounds = self._intervals.learn(frames, rows, signals, trackers)
            self._signals = {**signals, **self._with_studied(bounds, rows, True)}
        self.knowledge.take(*self.sensing.newest(len(frames), self._cells), frames)
        return rows

    def _with_studied(
        self,
        bounds: dict[str, Floats],
        answers: Floats,
        learned: bool,
        among: Sequence[str] | None = None,
    ) -> dict[str, Floats]:
        """A what-if whose returns are too seldom seen for a band gets the one from its study.

        The arrays' columns are the questions `among`, or else all.
        """
        if among is None:
            names, columns = self._banded = self._banded or self._banded_what_ifs(self.names)
        else:
            names, columns = self._banded_what_ifs(among)
        if names:
            band = as_band(answers[:, columns], self._auto.spreads(names, None, learned))
            for key, studied in zip(BOUNDS, band, strict=True):
                own = bounds[key][:, columns]
                bounds[key][:, columns] = np.where(own == own, own, studied)
        return bounds

    def _banded_what_ifs(self, among: Sequence[str]) -> tuple[list[str], Indices]:
        known = self.knowledge.questions
        banded = filter(self._intervals.lanes.__contains__, among)
        names = [name for name in banded if name in known and course_of(known[name]).kind == VALUES]
        return names, positions(names, [among])

    @property
    def _auto(self) -> Blend:
        return cast(Blend, self.learners["auto"])

    def _predict(self, level: int, reading: Reading, supposed: bool = False) -> Floats:
        """Supply one level of pred(): values at the frame that has just come, before learning."""
        names, actions = zip(*self.sensing.levels[level], strict=True)
        values = (
            self._suppose(names, reading)[0]
            if supposed
            else self._ask(names, lambda learner, own: learner.answer(own, reading))
        )
        return values[np.arange(len(names)), actions]

    def signals(self) -> Mapping[str, Floats]:
        if self._signals is not None:
            return self._signals
        if len(self._busy) == 1:
            return self._busy[0].signals()
        return self._join_each([learner.signals() for learner in self._busy])

    def _join(self, arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
        if len(arrays) == 1:
            return arrays[0]
        return self._partition.join(arrays, self.learners)

    def _join_each(self, replies: Sequence[Arrays]) -> dict[str, NDArray[Any]]:
        return {key: self._join([reply[key] for reply in replies]) for key in replies[0]}

    # Reading

    def answer(self, names: Sequence[str], coming: Sequence[Frame] | None = None) -> Floats:
        reading = (
            None if coming is None else self.sensing.read(coming, self._predict, False, self._cells)
        )
        return self._ask(names, lambda learner, own: learner.answer(own, reading))

    def suppose(self, names: Sequence[str], frames: Sequence[Frame]) -> Floats:
        return np.concatenate([self._suppose(names, each) for each in self._supposed(frames)])

    def _supposed(self, frames: Sequence[Frame]) -> Iterator[Reading]:
        predict = partial(self._predict, supposed=True)
        return (
            self.sensing.read(some, predict, False, self._cells)
            for some in self.sensing.batches(frames)
        )

    def _suppose(self, names: Sequence[str], reading: Reading) -> Floats:
        return self._ask(names, lambda learner, own: learner.suppose(own, reading))

    def _ask(
        self, names: Sequence[str], ask: Callable[[StreamLearner, list[str]], Floats]
    ) -> Floats:
        split = self._partition.split(names) or {"engine": []}
        values = np.concatenate(
            [ask(self._learner(key), own) for key, own in split.items()], axis=-2
        )
        if len(split) > 1:
            values = values[..., positions(names, split.values()), :]
        return values[..., -1:] if self.sensing.continuous else values

    def weights(self, name: str) -> Floats:
        return self._learner_of(name).weights(name)

    def measures(self) -> dict[str, NDArray[Any]]:
        measures = self._join_each([learner.measures() for learner in self._busy])
        bounds = {key: each[None] for key, each in self._intervals.measures().items()}
        bounds = self._with_studied(bounds, measures["prediction"][None].astype(np.float32), False)
        return measures | {key: each[0] for key, each in bounds.items()}

    def describe(self, names: Sequence[str]) -> list[dict[str, Any]]:
        described: dict[str, dict[str, Any]] = {}
        for key, own in self._partition.split(names).items():
            described.update(zip(own, self.learners[key].describe(own), strict=True))
        states = [described[name] for name in names]
        answers = np.array([[state["prediction"] for state in states]], np.float32)
        bounds = self._with_studied(self._intervals.newest(names), answers, False, names)
        ends = np.concatenate(list(bounds.values()))
        bands = np.where(np.isfinite(ends).all(axis=0), ends.astype(object), np.array(None)).T
        return [
            state | dict(zip(BOUNDS, band, strict=True))
            for state, band in zip(states, bands.tolist(), strict=True)
        ]

    def spreads(self, names: Sequence[str], frames: Sequence[Frame]) -> Floats:
        out = np.full((len(frames), len(names), 4), np.nan, np.float32)
        if studied := [i for i, name in enumerate(names) if name in self.knowledge.questions]:
            own = [names[i] for i in studied]
            pieces = [self._auto.spreads(own, each, False) for each in self._supposed(frames)]
            out[:, studied] = np.concatenate(pieces)
        return out

    def newest(self) -> Mapping[str, float]:
        """Return `auto`'s answers at the newest frame."""
        return self._auto.newest()

    # Saving and loading

    def pin_snapshots(self) -> None:
        """From now on, a snapshot's parts are of no later frame than they are already."""
        self._pins_snapshots = True
        if isinstance(engine := self.learners.get("engine"), Engine):
            engine.pins_all = True

    def snapshot(self, names: Collection[str] | None = None) -> JoinedSnapshot:
        """With `names`, learners that have none of those questions are left out."""
        if self._pins_snapshots:
            self.pin_snapshots()
        learners = self._busy if names is None else map(self._learner, self._partition.split(names))
        shares = (learner.snapshot() for learner in learners)
        snapshot = JoinedSnapshot([*shares, self._intervals.snapshot()])
        snapshot.context |= self.sensing.state(self._cells)
        return snapshot

    def load_context(self, context: Arrays) -> None:
        self.sensing.load(context, self._cells)
        for learner in self._busy:
            learner.load_context(context)

    def load(self, part: Part) -> None:
        self._intervals.load(part)
        for key in self._partition.split(part.names):
            self.learners[key].load(part)


def _by_learner(questions: Sequence[Question]) -> dict[str, list[Question]]:
    groups = defaultdict(list)
    for question in questions:
        groups[question.traits.learner].append(question)
    return groups
