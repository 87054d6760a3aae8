"""The member that answers from `horde.study`. It holds one stream's state, and nothing learned."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from itertools import chain
from typing import Self

import numpy as np

from horde.expressions import terms
from horde.expressions.terms import Term
from horde.learners.members import heads
from horde.learners.members.inherited import Inherited
from horde.learners.members.member import SUPPOSED, Batch, CopiedSnapshot, Setting
from horde.learners.members.seats import FOLLOWING, Seats
from horde.learners.protocol import Arrays, Floats, Part
from horde.learners.simd.lanes import LANES
from horde.spec import Change, Question
from horde.stream.sensing import Reading
from horde.study.arrays import Array, Doubles, Indices, Named, prefixed, under
from horde.study.basis import Trends, longest_period
from horde.study.kernels import COUNTS
from horde.study.knowledge import PRIMING_FRAMES
from horde.study.lesson import FORECAST, QUANTILES, VALUES, Course, Lesson, course_of
from horde.study.options import as_chances
from horde.study.pace import one_thread
from horde.study.recollection import Shelf
from horde.study.value_heads import crossed

SEATS, VERSION = "seats", 1
TRUST = ("doubt", "unknown", "variation", "imagined", "ended")
FARTHEST = 2.5  # In half-widths. A supposed action that strays further is taken as this one.
GROWN = 1.25  # In a fleet, heads that rest on so many times more frames get a fresh chance.
_SCOPE = "study"

Wanted = tuple[tuple[Term, ...], str]  # Terms that the sensing evaluates, and their scope.


class Studied:
    values_actions = True

    def __init__(self, setting: Setting) -> None:
        self.guesses: Mapping[str, bool] = {"network": False, "linear": True}
        self._setting, self._knowledge = setting, setting.knowledge
        self._sensing = setting.sensing
        self.inherited = Inherited(setting)
        self._streams: dict[Course, tuple[Wanted, Trends]] = {}
        self._users: Counter[Course] = Counter()
        self._judged: dict[Course, int] = {}  # The frames behind the heads that the record is of.
        self._course_of: dict[str, Course] = {}
        self._strayed: dict[str, Wanted] = {}  # How far a supposed action is from the policy's.
        self._seats: dict[Lesson, Seats] = {}
        self._features: dict[Lesson, Floats] = {}  # At the frames just learned.
        self._open = np.full((len(FOLLOWING), 2, 0), np.nan, np.float32)
        self._version, self._bytes = -1, 0
        self._is_reseated = False  # Since the last frame.

    def close(self) -> None:
        pass

    # Questions

    @property
    def memory(self) -> int:
        return self._bytes + self.inherited.memory

    def cost(self, questions: Sequence[Question]) -> int:
        return sum(map(_ring_bytes, set(map(course_of, questions)) - self._streams.keys()))

    def add(self, questions: Sequence[Question], born: int) -> None:
        self._bytes += self.cost(questions)
        for question in questions:
            course = self._course_of[question.name] = course_of(question)
            self._users[course] += 1
            if course not in self._streams:
                self._begin(course)
            if question.steering:
                self._strayed[question.name] = question.steering.supposed, str(born)
                self._sensing.acquire(*self._strayed[question.name])
        if (more := self._setting.chunks * LANES - self._open.shape[2]) > 0:
            self._open = np.pad(self._open, ((0, 0), (0, 0), (0, 2 * more)))
        self._open[..., self._setting.lanes_of([each.name for each in questions])] = np.nan
        self.inherited.add(questions, born)
        self._version = -1

    def _begin(self, course: Course) -> None:
        """Its moving averages start from the robot's newest frames in the memory."""
        guarded = tuple(terms.guarded(term, self._sensing.ranges) for term in course.inputs.terms)
        trends = Trends(course.inputs.spans, cyclic=course.kind == FORECAST)
        if (shelf := Shelf(self._setting.own_memory())).frames:
            with one_thread():
                past = shelf.recall(PRIMING_FRAMES)
                trends.follow_all(past.evaluate(course.inputs.terms), past.firsts)
        self._streams[course] = (guarded, _SCOPE), trends
        self._sensing.acquire(guarded, _SCOPE)

    def remove(self, names: Sequence[str]) -> None:
        for name in names:
            course = self._course_of.pop(name)
            self._users[course] -= 1
            if not self._users[course]:
                self._bytes -= _ring_bytes(course)
                self._judged.pop(course, None)
                self._sensing.release(*self._streams.pop(course)[0])
            if name in self._strayed:
                self._sensing.release(*self._strayed.pop(name))
        self.inherited.remove(names)
        self._version = -1

    def change(self, change: Change) -> None:
        if change.restart:
            self._open[..., self._setting.lanes[change.after.name]] = np.nan
            self.inherited.remove([change.after.name])

    def refresh(self) -> None:
        """Catch up with the heads that have come and gone."""
        knowledge = self._knowledge
        if self._version == knowledge.version:
            return
        self._version, before, self._seats = knowledge.version, self._seats, {}
        for lesson in knowledge.lessons:
            self._seat(lesson, before[lesson].traces() if lesson in before else {})
            seats = self._seats[lesson]
            if lesson not in before or not before[lesson].follows:
                self._open[..., seats.all_lanes] = np.nan
            own, rows = lesson.own, seats.rows
            self._setting.inform(seats.lanes, own["lowest"][rows], own["highest"][rows])
            self.inherited.yield_to(lesson)

    def _seat(self, lesson: Lesson, traces: Mapping[str, Array]) -> None:
        learning = not self._knowledge.frozen.issuperset(lesson.rows)
        self._seats[lesson] = Seats(lesson, self._setting, learning, self._open, traces)
        self._is_reseated = True

    # Frames

    def layout(self) -> Hashable:
        return ()

    def await_frame(self) -> None:
        """As `refresh`, with what must not depend on whether anyone has read meanwhile."""
        self.refresh()
        if self._is_reseated:
            self._is_reseated = False
            for lesson, seats in self._seats.items():
                if seats.is_shared and lesson.frames > GROWN * self._judged.get(lesson.course, 0):
                    self._judged[lesson.course] = lesson.frames
                    self._setting.renew(seats.lanes)

    def _follow(
        self, course: Course, reading: Reading, alone: bool, others: Sequence[Self] = ()
    ) -> tuple[Doubles, Indices]:
        wanted, trends = self._streams[course]
        x = np.ascontiguousarray(reading.exact[:, self._sensing.exact_columns[wanted]])
        firsts = np.array([frame.first for frame in reading.frames])
        return trends.follow(x, firsts, alone, [each._streams[course][1] for each in others])

    def learn(self, batch: Batch, row: int, others: Sequence[Self]) -> None:
        """In a fleet the heads only answer, so one stream's seats will do for the others too."""
        batch.values[:, row : row + len(self.guesses)] = np.nan
        if batch.asked is None:
            reading, self._features = batch.reading, {}
            followed = {each: self._follow(each, reading, False, others) for each in self._streams}
            for lesson, seats in self._seats.items():
                features = self._features[lesson] = lesson.basis.features(*followed[lesson.course])
                seats.learn(features, batch, row)
        else:
            supposed = batch.mode == SUPPOSED
            for lesson, names in self._by_lesson(list(batch.asked)).items():
                features = self._features_at(lesson, batch.reading, supposed)
                self._seats[lesson].answer(names, features, batch, row, supposed)
                if supposed and batch.reading.frames[0].command:
                    self._add_advantages(lesson, names, features, batch, row)
        for i, each in enumerate((self, *others)):
            if each.inherited.cohorts:
                each.inherited.learn(batch.at(i) if others else batch, row)

    def _by_lesson(self, names: Sequence[str]) -> dict[Lesson, list[str]]:
        """Leave out the questions that have no head yet."""
        groups: dict[Lesson, list[str]] = {}
        for name in names:
            lesson = self._knowledge.lesson_of.get(name)
            if lesson is not None and lesson.own["ready"][lesson.rows[name]]:
                groups.setdefault(lesson, []).append(name)
        return groups

    def _features_at(self, lesson: Lesson, reading: Reading | None, supposed: bool) -> Floats:
        """Without a reading, at the newest frame. A supposed frame has no trends, unless what-ifs
        need them and it could well be the next."""
        basis, trends = lesson.basis, self._streams[lesson.course][1]
        if reading is None:
            return basis.features(trends.newest, np.zeros((1, COUNTS), np.intp))
        views, places = self._follow(lesson.course, reading, alone=True)
        if supposed and basis.scaling.shape[1] > basis.channels:
            places[:] = 0
            z = basis.features(views, places)[:, -basis.scaling.shape[1] :]
            jumped = ((z <= basis.scaling[2]) | (z >= basis.scaling[3]))[:, basis.channels :]
            views[jumped.any(axis=1) | (lesson.course.kind == FORECAST), 1:] = 0
        return basis.features(views, places)

    def _add_advantages(
        self, lesson: Lesson, names: Sequence[str], features: Floats, batch: Batch, row: int
    ) -> None:
        assert batch.asked is not None
        if not (steered := [name for name in names if name in self._strayed]):
            return
        leading = _leading(lesson, features)
        for name in steered:
            u = batch.reading.exact[:, self._sensing.exact_columns[self._strayed[name]]]
            phi, weights = crossed(u.clip(-FARTHEST, FARTHEST), leading), lesson.own["advantage"]
            batch.values[:, row, batch.asked[name]] += np.einsum(
                "tf,f->t", phi, weights[lesson.rows[name]]
            )

    # Reading

    def action_values(self, names: Sequence[str], frames: Reading | None) -> Floats:
        """Only the differences from the last column count, so these are advantages."""
        actions, place = self._sensing.actions, {name: i for i, name in enumerate(names)}
        shape = len(frames.frames) if frames else 1, len(names), actions + 1
        values = np.full(shape, np.nan, np.float32)
        for lesson, own in self._by_lesson(names).items():
            features = self._features_at(lesson, frames, supposed=True)
            leading = _leading(lesson, features)
            weights = lesson.own["advantage"][lesson.rows_of(own)].reshape(len(own), actions, -1)
            advantages = np.einsum("qag,tg->tqa", weights, leading)
            if frames is None:
                chances: Array = self._setting.policy(self._setting.lanes_of(own))[None]
            else:
                wires = [self._sensing.wirings[name].policy for name in own]
                with np.errstate(all="ignore"):
                    chances = as_chances(frames.signals[:, wires])
            usual = (advantages * chances).sum(axis=2)
            values[:, [place[name] for name in own]] = np.dstack([advantages, usual])
        self.inherited.action_values(names, frames, values)
        return values

    def spreads(self, names: Sequence[str], supposed: Reading | None, learned: bool) -> Floats:
        """Return [frame, name, 2]: how far below and above its answer each `interval` reaches.

        That is at the frames just `learned`, or at the newest, unless some are `supposed`.
        """
        count = len(supposed.frames) if supposed else 1
        out: Floats | None = None
        place, questions = {name: i for i, name in enumerate(names)}, self._knowledge.questions
        for lesson, own in self._by_lesson(names).items():
            rows, size = lesson.rows_of(own), np.ones((count, 1, len(own)), np.float32)
            if lesson.course.kind == VALUES:
                features = (
                    self._features[lesson] if learned else self._features_at(lesson, supposed, True)
                )
                size = np.empty((len(features), 1, len(own)), np.float32)
                heads.read(lesson.own["spread"], rows, np.arange(len(own)), features, size, 0)
                size = np.maximum(size, 0) + lesson.own["least_spread"][rows]
            elif supposed is None:
                continue
            levels = np.array([questions[name].interval for name in own], float)
            ends = _quantiles(lesson.own["errors"][rows], 0.5 + np.outer(levels, [-0.5, 0.5]))
            if out is None:
                out = np.full((len(size), len(names), 2), np.nan, np.float32)
            out[:, [place[name] for name in own]] = size[:, 0, :, None] * ends
        return np.full((count, len(names), 2), np.nan, np.float32) if out is None else out

    def answered(self, names: Sequence[str]) -> list[str]:
        """Return those for which a study speaks."""
        studied = chain.from_iterable(self._by_lesson(names).values())
        return [name for name in studied if name not in self.inherited]

    def bounds(self, names: Sequence[str]) -> Floats:
        """Return [name, lowest or highest]. A band does not pass 0 or 1 unless a return can."""
        place, out = (
            {name: i for i, name in enumerate(names)},
            np.full((len(names), 2), np.nan, np.float32),
        )
        for lesson, own in self._by_lesson(names).items():
            lowest, highest = (
                lesson.own[key][lesson.rows_of(own)] for key in ("lowest", "highest")
            )
            out[[place[name] for name in own], 0] = np.where(lowest >= 0, 0, -np.inf)
            out[[place[name] for name in own], 1] = np.where(
                (lowest >= 0) & (highest <= 1 + 1e-6), 1, np.inf
            )
        return out

    def trust(self) -> Named:
        """Return TRUST for what-ifs, with NaN for none, and `studied`, all by lane."""
        found = {key: np.full(self._open.shape[2], np.nan) for key in TRUST}
        found["studied"] = np.zeros(self._open.shape[2], bool)
        for lesson, seats in self._seats.items():
            found["studied"][seats.lanes] = True
            for key in TRUST if lesson.course.kind == VALUES else ():
                found[key][seats.lanes] = lesson.own[key][seats.rows]
        return found

    def weights(self, name: str) -> None:
        return None

    # Saving and loading

    def snapshot(self) -> CopiedSnapshot:
        seats = [
            Part(SEATS, VERSION, each.names, traces | {"open": self._open[..., each.all_lanes]})
            for each in self._seats.values()
            if (traces := each.traces())
        ]
        snapshot = CopiedSnapshot(chain(self.inherited.parts(), seats))
        for course, (_, trends) in self._streams.items():
            snapshot.context |= prefixed(
                _trends_key(course),
                trends.saved() | {"judged": np.array(self._judged.get(course, 0))},
            )
        return snapshot

    def load_context(self, context: Arrays) -> None:
        for course, (_, trends) in self._streams.items():
            if not trends.frames and (saved := under(_trends_key(course), context)):
                trends.load(saved)
                self._judged[course] = int(saved.get("judged", 0))

    def load(self, part: Part) -> None:
        self.inherited.load(part)
        if part.learner == SEATS:
            self.refresh()
            here = [i for i, name in enumerate(part.names) if name in self._course_of]
            if here:
                lanes = self._setting.lanes_of([part.names[i] for i in here])
                self._open[..., lanes] = part.arrays["open"][..., here]
                self._seat(self._knowledge.lesson_of[part.names[here[0]]], part.arrays)


def _ring_bytes(course: Course) -> int:
    return 8 * (course.kind == FORECAST) * course.inputs.count * longest_period(course.inputs.count)


def _leading(lesson: Lesson, features: Floats) -> Doubles:
    """BLAS would use its threads, and give other bits for one frame than for several."""
    leading: Doubles = np.einsum("tf,fg->tg", features, lesson.shared["leading"], dtype=float)
    return leading


def _trends_key(course: Course) -> str:
    return f"trends {course.kind} {course.inputs.key}"


def _quantiles(table: Floats, shares: Doubles) -> Doubles:
    """Interpolate in [question, QUANTILES], at [question, any]."""
    places = np.interp(shares, QUANTILES, np.arange(len(QUANTILES)))
    below = np.minimum(places.astype(int), len(QUANTILES) - 2)
    low, high = (np.take_along_axis(table, below + i, axis=1) for i in (0, 1))
    between: Doubles = low + (places - below) * (high - low)
    return between
