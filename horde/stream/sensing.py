"""All that lies between checked frames and the learners: the questions' signals and features."""

import struct
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from horde.expressions import kernel, terms
from horde.expressions.columns import SignalColumns
from horde.expressions.graph import Graph
from horde.expressions.storage import Cells
from horde.expressions.terms import Term
from horde.features.extent import BATCH, extent_of
from horde.features.kernel import read_frames
from horde.features.lists import CONTINUOUS_VIEWS, FeatureList
from horde.features.sets import FeatureSet, Tables, viewed_inputs
from horde.lockstep import gathered
from horde.schema.sensors import Layout
from horde.spec import Question, Spec, Weights
from horde.spec.references import in_dependency_order
from horde.stream.angles import AngleColumns
from horde.stream.frames import Frame

__all__ = ["FeatureSet", "Reading", "Sensing", "Wiring"]

QUESTION_BYTES = 1024  # A parsed question and its bookkeeping, apart from its operations.

_INPUT_VALUES = 1 << 21  # In a batch of frames.
_SPEC_SCOPE = "spec"
_HEADING = struct.Struct("4d")  # An input's FIRST, ACTION, DT and TERMINAL.
_NO_INDICES = np.zeros(0, np.int32)
_NO_SPANS = np.zeros((0, 0, 2), np.int64)


@dataclass(slots=True)
class Wiring:
    """Where one question finds its signals: columns of `Reading.signals`, not range-checked."""

    reward: int
    termination: int
    outcome: int
    fade: int  # 1 − discount
    lam: int
    policy: tuple[int, ...]  # A weight per action, not normalised; empty for none or greedy.
    uses: tuple[bool, ...]  # Per action: False where the weight is the constant 0.
    features: FeatureSet


@dataclass(slots=True)
class Reading:
    """For view v of set s at frame i, with D real-valued features:

    binary: indices[starts[i, s.vector + v] : starts[i, s.vector + v + 1]], each at most once
    real:   reals[i, s.real_offset + v * D :][:D]
    """

    signals: NDArray[np.float32]  # [frames, columns]; NaN is missing.
    indices: NDArray[np.int32]
    starts: NDArray[np.int64]  # [frames, vectors + 1]
    reals: NDArray[np.float32]
    frames: Sequence[Frame]
    exact: NDArray[np.float64]  # [frames, columns]: what was asked for through `acquire`.

    def at(self, i: int) -> "Reading":
        """Return that of one frame."""
        one = slice(i, i + 1)
        vectors = self.indices, self.starts[one], self.reals[one]
        return Reading(self.signals[one], *vectors, self.frames[one], self.exact[one])


Predict = Callable[[int, Reading], NDArray[np.float32]]


class Sensing:
    """Evaluates every question's expressions and features together. It trusts its input.

    A history never depends on which other questions exist. That of a question, or of a list written
    in place, starts when the question is born. The spec's named sets keep theirs running all the
    time, except those that feed on pred(), which count as written in place.

    Several streams can share one, if each brings its own `cells` for the histories.
    """

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.sets: list[FeatureSet] = []
        self.wirings: dict[str, Wiring] = {}
        self.continuous = bool(spec.parts)
        # How many there are to a learner; see `spec.steering`.
        self.actions = CONTINUOUS_VIEWS if spec.parts else len(spec.actions)
        self._every_action = (True,) * self.actions
        self.ranges = {name: sensor.range for name, sensor in spec.sensors.items()}
        self._layout = Layout(spec.sensors)
        self._index_sizes = [spec.sensors[name].size for name in self._layout.slots]
        self._graph = Graph(self._layout, len(spec.parts))
        self._cells = Cells()
        self._most_frames = min(_INPUT_VALUES // self._graph.width, BATCH)
        self._columns = SignalColumns(self._graph)
        self._has_angles = any(sensor.angle for sensor in spec.sensors.values())
        running = [listed for listed in spec.features.values() if not listed.flags & terms.PRED]
        self._running = {listed.key for listed in running}
        self._sets: dict[str, FeatureSet] = {}
        self._tables = Tables(())
        self._questions: dict[str, tuple[Question, str]] = {}
        self._inputs = np.zeros((0, self._graph.width))
        self._exact: dict[tuple[tuple[Term, ...], str], list[int]] = {}
        self._exact_users: Counter[tuple[tuple[Term, ...], str]] = Counter()
        self._lay_out_exact()
        for listed in running:
            for term, view in viewed_inputs(listed):
                self._keep_running(term, view)

    @property
    def levels(self) -> list[list[tuple[str, int]]]:
        """The predictions that `read` will ask for, as (question, action or -1), in order."""
        return [wanted for wanted, _ in self._graph.levels]

    @property
    def memory(self) -> int:
        """About how many bytes are held."""
        tables = self._tables
        features = 2 * (tables.parts.nbytes + tables.axes.nbytes) + tables.seen.nbytes
        features += sum(each.extent.reading_bytes + 4 * each.extent.reals for each in self.sets)
        return self._graph.bytes + features + QUESTION_BYTES * len(self._questions)

    @property
    def cell_bytes(self) -> int:
        return self._graph.memory.nbytes

    def cost(self, questions: Sequence[Question]) -> int:
        """About how many bytes `add` would take."""
        signals = {term for question in questions for term in question.signals if term.bytes}
        lists = {question.features for question in questions}
        extents = {listed: extent_of(listed) for listed in lists if listed.key not in self._sets}
        return (
            QUESTION_BYTES * len(questions)
            + sum(term.bytes for term in signals)
            + sum(listed.bytes + extent.reading_bytes for listed, extent in extents.items())
        )

    @staticmethod
    def cell_cost(questions: Sequence[Question]) -> int:
        """About how many bytes their histories would take in each stream's cells."""
        wanted: set[Any] = {each for q in questions for each in (*q.signals, q.features)}
        return sum(each.bytes for each in wanted if each.flags & terms.HISTORY)

    def add(self, questions: Sequence[Question], born: int) -> list[Wiring]:
        """Add questions whose first frame is the one after `born` frames.

        Any question that their pred()s name must be among them or already here.
        """
        self._assign_levels(questions)
        scope = str(born)
        wirings = [self._wire(question, scope) for question in questions]
        self.wirings.update(zip((each.name for each in questions), wirings, strict=True))
        self._lay_out()
        return wirings

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            (question, scope), features = self._questions.pop(name), self.wirings.pop(name).features
            self._graph.question_levels.pop(name, None)
            self._graph.blended.discard(name)
            for term in self._signals(question):
                self._columns.release(term, scope)
            features.users -= 1
            if not features.users:
                self._sets.pop(features.key).release()
        self._lay_out()

    def batches(self, frames: Sequence[Frame]) -> Iterator[Sequence[Frame]]:
        """Cut frames into what `read` may be given at once.

        pred() needs the frame before to be learned, and large frames go a few at a time.
        """
        tables = self._tables
        most = 1 if self.levels else min(self._most_frames, tables.most_frames)
        if not self._layout.slots:
            yield from (frames[start : start + most] for start in range(0, len(frames), most))
            return
        start = total = 0
        for end, frame in enumerate(frames):
            listed = sum([len(active) for active in frame.indices if active is not None])
            total += listed
            if end - start == most or (end > start and total > tables.most_listed):
                yield frames[start:end]
                start, total = end, listed
        if frames:
            yield frames[start:]

    def acquire(self, wanted: Sequence[Term], scope: str) -> None:
        """Have these terms evaluated in double precision, until they are released."""
        key = tuple(wanted), scope
        spans = ((self._graph.acquire(term, scope), term.size) for term in wanted)
        self._exact[key] = [address + i for address, size in spans for i in range(size)]
        self._exact_users[key] += 1
        self._lay_out_exact()

    def release(self, wanted: Sequence[Term], scope: str) -> None:
        key = tuple(wanted), scope
        for term in wanted:
            self._graph.release(term, scope)
        self._exact_users[key] -= 1
        if not self._exact_users[key]:
            del self._exact[key], self._exact_users[key]
        self._lay_out_exact()

    def _lay_out_exact(self) -> None:
        ends = list(accumulate(map(len, self._exact.values()), initial=0))
        self.exact_columns = dict(zip(self._exact, map(slice, ends, ends[1:]), strict=True))
        self._exact_addresses = np.array([a for each in self._exact.values() for a in each], "u4")

    def newest(
        self, count: int, cells: Cells
    ) -> tuple[NDArray[np.float64], dict[tuple[str, int], float]]:
        """Return the frames just read as the graph took them, and what pred() gave at the last."""
        if not self._graph.levels:
            return self._inputs[:count], {}
        memory = self._graph.memory_of(cells)
        return self._inputs[:count], {
            wanted: memory[address]
            for level, addresses in self._graph.levels
            for wanted, address in zip(level, addresses, strict=True)
        }

    def read(
        self,
        frames: Sequence[Frame],
        predict: Predict | None = None,
        commit: bool = True,
        cells: Cells | None = None,
        others: Sequence[Cells] = (),
    ) -> Reading:
        """Evaluate one of the `batches`, or a single frame if there is no `commit`.

        `predict(level, reading)` must return the predictions that `levels[level]` lists. By then
        the features are complete, and so are the signals that those questions' policies need.
        Without `commit` the frame is only supposed, and no history changes.
        With `others`, the first frame is for the `cells`, and each further one for one of those.
        """
        graph, tables, columns = self._graph, self._tables, self._columns.addresses
        count, cells = len(frames), cells or self._cells
        memory = graph.memory_of(cells)
        for each in others:
            graph.memory_of(each)
        active, spans = self._active(frames) if tables.index_parts else (_NO_INDICES, _NO_SPANS)
        indexed = min(tables.index_parts * len(active), count * tables.most_indexed)
        reading = Reading(
            np.empty((count, len(columns)), np.float32),
            np.empty(count * tables.most_active + indexed, np.int32),
            np.empty((count, tables.vectors + 1), np.int64),
            np.empty((count, tables.reals), np.float32),
            frames,
            np.empty((count, len(self._exact_addresses))),
        )
        read_frames(
            self._stack(frames), active, spans, commit,
            gathered(lambda each: each.addresses, cells, others), len(memory),
            graph.programs[0].rows, columns, self._exact_addresses,
            tables.parts, tables.axes, tables.seen,
            reading.signals, reading.exact, reading.indices, reading.starts, reading.reals,
        )  # fmt: skip
        for level, (_, addresses) in enumerate(graph.levels):
            assert predict is not None and count == 1
            memory[addresses] = self._as_answers(level, predict(level, reading), frames)
            program = graph.programs[level + 1].rows
            kernel.run_stage(memory, program, commit, columns, reading.signals)
        return reading

    def _as_answers(
        self, level: int, learned: NDArray[np.float32], frames: Sequence[Frame]
    ) -> NDArray[np.float32]:
        """pred() of a question about an angle is that angle, as its answer is."""
        if not self._has_angles:
            return learned
        angles = (self._questions[name][0].angle for name, _ in self._graph.levels[level][0])
        answers: NDArray[np.float32] = AngleColumns(angles, self._layout).answers(
            learned[None], frames
        )[0]
        return answers

    def state(self, cells: Cells | None = None) -> dict[str, NDArray[np.float64]]:
        """Return copies of every prev and ema history, under names that any process agrees on."""
        return self._graph.state(cells or self._cells)

    def load(self, state: Mapping[str, NDArray[np.float64]], cells: Cells | None = None) -> None:
        """Take over saved histories, for those here that have not yet seen a frame."""
        self._graph.load(state, cells or self._cells)

    def _keep_running(self, term: Term, view: int) -> None:
        if term.op in ("prev", "ema"):
            self._graph.acquire(term, _SPEC_SCOPE, view)
        elif term.flags & terms.HISTORY:
            for arg in term.args:
                self._keep_running(arg, view)

    def _assign_levels(self, questions: Sequence[Question]) -> None:
        """A prediction waits for any predictions in the signals that it needs."""
        referring = (question for question in questions if question.refers)
        for question in in_dependency_order(referring, _needed):
            needed = terms.predictions(_needed(question), terms.PRED_NOW)
            level = max((self._graph.level_of(*each) + 1 for each in needed), default=0)
            if level:
                self._graph.question_levels[question.name] = level
                if question.traits.equation is None:
                    self._graph.blended.add(question.name)

    def _wire(self, question: Question, scope: str) -> Wiring:
        acquire = self._columns.acquire
        reward, termination, outcome, fade, lam, *policy = [
            acquire(term, scope) for term in self._signals(question)
        ]
        features = self._feature_set(question.features, scope)
        features.users += 1
        self._questions[question.name] = question, scope
        uses = question.policy.uses if isinstance(question.policy, Weights) else self._every_action
        return Wiring(reward, termination, outcome, fade, lam, tuple(policy), uses, features)

    def _signals(self, question: Question) -> tuple[Term, ...]:
        """Return the terms behind a `Wiring`."""
        reward, termination, outcome, discount, *rest = question.signals
        if question.traits.guarded:
            reward, outcome = (terms.guarded(term, self.ranges) for term in (reward, outcome))
        return reward, termination, outcome, _complement(discount), *rest

    def _feature_set(self, listed: FeatureList, scope: str) -> FeatureSet:
        key = listed.key
        if key in self._running:
            scope = _SPEC_SCOPE
        elif listed.flags & terms.HISTORY:
            key = f"{key}-{scope}"
        if key not in self._sets:
            self._sets[key] = FeatureSet(key, listed, self._graph, scope, self._layout)
        return self._sets[key]

    def _lay_out(self) -> None:
        if len(self._sets) != len(self.sets):  # One call only adds sets, or only removes them.
            self.sets = list(self._sets.values())
            self._tables = Tables(self.sets)

    def _stack(self, frames: Sequence[Frame]) -> NDArray[np.float64]:
        if len(frames) > len(self._inputs):
            self._inputs = np.zeros((len(frames), self._graph.width))
        inputs, taken = self._inputs, self._graph.part_starts["taken"]
        cells, row_bytes, values = inputs.data, inputs.strides[0], slice(kernel.VALUES, taken)
        for i, frame in enumerate(frames):
            action = np.nan if frame.first or frame.action < 0 else frame.action
            _HEADING.pack_into(cells, i * row_bytes, frame.first, action, frame.dt, frame.terminal)
            inputs[i, values] = frame.values
            if self.continuous:
                inputs[i, taken:] = np.nan
                if frame.command and (frame.action < 0 or not frame.first):
                    start = self._graph.part_starts["supposed"] if frame.action < 0 else taken
                    inputs[i, start : start + len(frame.command)] = frame.command
        return inputs

    def _active(self, frames: Sequence[Frame]) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """Return the clients' own indices end to end, and where each sensor's lie."""
        spans = np.empty((len(frames), len(self._layout.slots), 2), np.int64)
        pieces, end = [_NO_INDICES], 0
        for i, frame in enumerate(frames):
            for slot, active in enumerate(frame.indices):
                spans[i, slot, 0] = -1 if active is None else end
                if active is not None:
                    if len(active) > self._index_sizes[slot]:
                        active = np.unique(active)  # Once, and not for each part that reads it.
                    pieces.append(active)
                    spans[i, slot, 1] = end = end + len(active)
        return np.concatenate(pieces), spans


@lru_cache(maxsize=1024)
def _complement(term: Term) -> Term:
    return terms.operation("sub", terms.ONE, term)


def _needed(question: Question) -> tuple[Term, ...]:
    """Return the signals that a prediction is made from: for the engine, only the policy's."""
    if question.traits.equation is None:
        return question.signals
    return question.policy.terms if isinstance(question.policy, Weights) else ()
