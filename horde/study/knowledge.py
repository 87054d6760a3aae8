"""All that `auto` knows beyond any one stream: the memory, the lessons, and when to study next.

A study begins at one step and *lands* at a later one, and both follow from the frames and the
questions alone. The gap is SLACK times what the study should take, so a robot in real time finds it
done, and studies take a small share of a core. A faster caller waits at the landing. Steps count
the frames of all robots, so the gap is as many times longer as there are robots that send.
"""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import filterfalse
from operator import attrgetter
from typing import Any

import numpy as np

from horde.spec import Change, Question, Spec
from horde.stream.frames import Frame, Robot
from horde.study import curriculum
from horde.study.arrays import Array, Doubles, Named, prefixed, shaped, under
from horde.study.basis import CHANNELS, Basis
from horde.study.curriculum import FITTERS, STUDIES, Findings, Groups, faded
from horde.study.kernels import CYCLE, TRENDS
from horde.study.lesson import FORECAST, VALUES, Course, Fitter, Lesson, course_of
from horde.study.memory import Memory, Prediction
from horde.study.network import UNITS
from horde.study.options import by_option
from horde.study.pace import Job, one_thread
from horde.study.places import Places
from horde.study.recollection import Shelf

SLACK, LEAST_SECONDS = 4.0, 0.1
FIRST_STUDY = 32  # Frames; also the least between two studies.
GROWTH = {FORECAST: 1 / 10, VALUES: 1 / 5}  # A study is due when the stream has grown by so much,
LONGEST_GAP = 1 / 8  # or by this share of the memory; and of what-ifs, by twice that.
EARLY_GAP = 256  # Frames. Until then, a study is due when the stream has doubled.
ROBOT_GAP = 64  # A fleet's is so many for each robot, if that is more.
SOON = {FORECAST: 256, VALUES: 16}  # Frames from a question's arrival to its first study, at most.
PRIMING_FRAMES, PRIMED_OPTIONS = 4096, 8
GIVE_WAY_SECONDS = 0.003  # A study stands still for this long at most from the start of a step.

LESSON, SCHEDULE, VERSION = "lesson", "schedule", 1
Saved = tuple[str, list[str], Named]  # A kind, the questions that it concerns, and its arrays.
_sender = attrgetter("robot")


@dataclass(eq=False)
class Pending:
    """A study that has begun. The questions that are `left_out` were removed or restarted since."""

    begun: int
    lands: int
    future: Future[Findings | None]
    job: Job[Findings | None] | None = None
    seconds: float = 1.0  # What it is expected to take.
    left_out: set[str] = field(default_factory=set)
    started: float = field(default_factory=time.monotonic)

    def progress(self) -> float:
        """This is an estimate from the clock, which slows down as the expected time runs out."""
        return (
            1.0
            if self.future.done()
            else math.tanh((time.monotonic() - self.started) / self.seconds)
        )


class Knowledge:
    def __init__(self, spec: Spec, answers: Callable[[], Mapping[str, float]]) -> None:
        """`answers` returns those at the newest frame."""
        self.memory, self._answers = Memory(spec), answers
        self.nbytes = self.memory.nbytes
        self._courses: Counter[Course] = Counter()  # With their numbers of questions.
        self.questions: dict[str, Question] = {}
        self.lesson_of: dict[str, Lesson] = {}
        self.version = 0  # It rises whenever a head comes, goes, freezes or thaws.
        self.is_shared = False  # Among several robots.
        self.frozen: set[str] = set()
        self.failure: str | None = None
        self.findings = Findings([], None, np.zeros((0, 2)))  # The last, without its lessons.
        self._studied = 0  # The step at which that study began.
        self._due: float = FIRST_STUDY
        self._soon = math.inf  # When one is due for the questions that no study has served.
        self._unstudied: set[str] = set()  # Those that no study has served yet.
        self._pending: list[Pending] = []
        self._primer: tuple[object, Fitter] | None = None
        self._busy_until = 0.0
        self._is_blank = True
        self._landed: float | None = None  # By `time.monotonic`.

    def close(self) -> None:
        self._cancel()

    def _cancel(self) -> None:
        for each in self._pending:
            if each.job is not None:
                each.job.cancelled = True
                each.job.join()
        self._pending = []

    @property
    def lessons(self) -> list[Lesson]:
        return list(dict.fromkeys(self.lesson_of.values()))

    def cost(self, questions: Iterable[Question]) -> int:
        courses = Counter(map(course_of, questions))
        shared = sum(map(self._course_bytes, courses.keys() - self._courses.keys()))
        return shared + sum(self._head_bytes(each) * count for each, count in courses.items())

    def _head_bytes(self, course: Course) -> int:
        """A question's heads are held twice while a study runs."""
        channels, spec = min(course.inputs.count, CHANNELS), self.memory.spec
        if course.kind == FORECAST:
            return 8 * (2 * UNITS + (2 * TRENDS + CYCLE + 1) * channels)
        return 8 * (UNITS + channels) * (3 + min(len(spec.actions), 16))

    @staticmethod
    def _course_bytes(course: Course) -> int:
        """Its networks and matrices, twice too."""
        count = course.inputs.count
        size = UNITS + min(count, CHANNELS) * (TRENDS + CYCLE if course.kind == FORECAST else 1)
        return 8 * (size * (size + 3 * UNITS) + CHANNELS * count)

    # Questions

    def add(self, questions: Sequence[Question]) -> None:
        if questions:
            self.nbytes += self.cost(questions)
            self._courses.update(map(course_of, questions))
            self._enter(questions)

    def _enter(self, questions: Sequence[Question]) -> None:
        self.questions.update((each.name, each) for each in questions)
        self._unstudied.update(each.name for each in questions)
        self._is_blank &= not self.memory.step
        courses: dict[Course, list[Question]] = {}
        for question in questions:
            courses.setdefault(course_of(question), []).append(question)
        for course, own in courses.items():
            self._soon = min(self._soon, self.memory.step + SOON[course.kind])
            few = course.kind == FORECAST or len(by_option(own)) <= PRIMED_OPTIONS
            if few and len(courses) <= PRIMED_OPTIONS and self.memory.remembered >= 2 * FIRST_STUDY:
                try:
                    with one_thread():
                        self._prime(course, own)
                except Exception as error:
                    self._fail(error)
        self.version += 1

    def _prime(self, course: Course, questions: Sequence[Question]) -> None:
        """Fit heads at once, to part of the memory and the features that there are."""
        memory = self.memory
        lessons = (each for each in self.lessons if each.course == course)
        lesson = max(lessons, key=lambda each: (each.step, each.frames), default=None)
        grain = min(1 << max(memory.step.bit_length() - 4, 0), 1024)  # So that adds share a fitter.
        until = max(memory.step // grain * grain, memory.full[0].step if memory.full else 0)
        key = lesson, until, memory.thinnings
        if lesson is None or self._primer is None or self._primer[0] != key:
            shelf = Shelf(memory, until if memory.full else None)
            past = faded(shelf.recall(PRIMING_FRAMES), self.findings.fading)
            if lesson is None:
                basis, shared, _ = STUDIES[course.kind](course, questions, past, None, 0)
                lesson = Lesson(course, basis, memory.step, 0, shared)
            fitter = FITTERS[course.kind](course, lesson.basis, lesson.shared, past)
            self._primer = (lesson, *key[1:]), fitter
        names = [each.name for each in questions]
        lesson.enter(names, self._primer[1].heads(questions))
        self.lesson_of.update(dict.fromkeys(names, lesson))

    def remove(self, names: Sequence[str]) -> None:
        if names:
            questions = [self.questions[name] for name in names]
            self._courses -= Counter(map(course_of, questions))
            self.nbytes -= self.cost(questions)
            self._forget(names)

    def _forget(self, names: Sequence[str]) -> None:
        self._leave(names)
        for each in self._pending:
            each.left_out.update(names)
        for name in names:
            del self.questions[name]
        self.frozen.difference_update(names)
        self._unstudied.difference_update(names)
        self._soon = self._soon if self._unstudied else math.inf
        self.version += 1

    def _leave(self, names: Iterable[str]) -> None:
        for name in names:
            if (lesson := self.lesson_of.pop(name, None)) is not None:
                del lesson.rows[name]

    def change(self, change: Change) -> None:
        question, name = change.after, change.after.name
        frozen = name in self.frozen if change.frozen is None else change.frozen
        self.questions[name] = question
        if change.restart:
            self._forget([name])
            if frozen:  # It has forgotten, and may not learn.
                self.questions[name] = question
                self._unstudied.add(name)
            else:
                self._enter([question])
        (self.frozen.add if frozen else self.frozen.discard)(name)
        self.version += 1

    # Robots

    def note_robots(self, count: int) -> None:
        """So many have sent. A model's robots that are yet to come count too."""
        is_shared = max(count, len(self.memory.open)) > 1
        self.version += is_shared != self.is_shared
        self.is_shared = is_shared

    def robots_of(self, streams: Collection[int]) -> list[Robot]:
        known = self.memory.open.items() if streams else ()
        return [robot for robot, each in known if each.stream in streams]

    # Time

    def room(self) -> int:
        """Return how many frames may come before something is due."""
        events: list[float] = [each.lands for each in self._pending] or [self._due, self._soon]
        return max(int(min(events)) - self.memory.step, 1)

    def note_step(self) -> None:
        self._busy_until = time.perf_counter() + GIVE_WAY_SECONDS

    def take(
        self, rows: Doubles, predictions: Mapping[Prediction, float], frames: Sequence[Frame]
    ) -> None:
        """Remember up to `room` frames, and do what is then due."""
        self.memory.take(rows, predictions, map(_sender, frames))
        self._busy_until, self._is_blank = 0.0, False
        for each in self._pending[:]:
            if each.lands <= self.memory.step:
                self._land(each)
        if self.memory.step >= min(self._due, self._soon) and not self._pending:
            self._begin(thorough=False)

    def begin_study(self) -> None:
        """Study all that is remembered, in place of any study under way."""
        self._cancel()
        self._begin(thorough=True)

    def finish_study(self) -> None:
        """Land now, and not when it is due."""
        for each in list(self._pending):
            self._land(each)

    def _gap(self, kind: str) -> float:
        memory = self.memory
        longest = LONGEST_GAP * memory.capacity * GROWTH[kind] / GROWTH[FORECAST]
        early = max(EARLY_GAP, min(ROBOT_GAP * memory.senders, longest))
        return max(min(GROWTH[kind] * memory.step, longest), min(memory.step, early), FIRST_STUDY)

    def _waiting(self) -> dict[Course, Groups]:
        """Return the questions that may learn. The robot waits, so most go by whole lessons."""
        waiting: dict[Course, Groups] = {}
        apart = self.frozen | self._unstudied
        for lesson in self.lessons:
            if names := list(filterfalse(apart.__contains__, lesson.rows)):
                questions = list(map(self.questions.__getitem__, names))
                waiting.setdefault(lesson.course, {})[lesson] = questions
        new = self._unstudied | (self.questions.keys() - self.lesson_of.keys())
        for question in map(self.questions.__getitem__, new - self.frozen):
            waiting.setdefault(course_of(question), {}).setdefault(None, []).append(question)
        return waiting

    def _begin(self, thorough: bool) -> None:
        step, self._soon = self.memory.step, math.inf
        if regular := thorough or step >= self._due:
            self._due = step + math.ceil(self._gap(FORECAST))
        waiting = self._waiting()
        oldest = {
            course: min(-math.inf if lesson is None else lesson.step for lesson in groups)
            for course, groups in waiting.items()
        }
        for course, last in oldest.items():
            least = 0.8 * min(self._gap(VALUES), last) if course.kind == VALUES else 0
            if not thorough and last > -math.inf and (not regular or step - last < least):
                del waiting[course]
        shelf = Shelf(self.memory)
        if not waiting or shelf.frames < 2:
            return
        shelf.answers = self._answers()
        tasks = curriculum.plan(waiting, shelf, thorough, self.memory.senders)
        optional = not thorough and self.memory.capacity < step < 2 * min(oldest.values())
        seconds = sum(task.seconds(self.memory.width) for task in tasks)
        rate_hz = self.memory.spec.rate_hz * self.memory.senders
        lands = step + math.ceil((SLACK * seconds + LEAST_SECONDS) * rate_hz)
        work = partial(curriculum.study, tasks, shelf, self.findings, self._studied, optional)
        job = Job(work, lambda: time.perf_counter() < self._busy_until)
        self._pending.append(Pending(step, lands, job.future, job, seconds))

    def _land(self, pending: Pending) -> None:
        try:
            if pending.job is not None:
                pending.job.join()  # A snapshot's copy is made on that thread, once it is done.
            findings = pending.future.result()
        except Exception as error:
            self._fail(error)
            return
        finally:
            self._pending.remove(pending)  # Only now, so that `progress` shows during the wait.
        if findings is None:
            return
        for lesson in findings.lessons:
            self._adopt(lesson, pending.left_out, findings.familiar)
        if findings.places is not None:
            self.findings = replace(findings, lessons=[])
            self._studied, self._landed = pending.begun, time.monotonic()
        if self._unstudied - self.frozen:
            self._soon = min(self._soon, self.memory.step + max(SOON.values()))
        self.failure = self._primer = None
        self.version += 1

    def _adopt(self, lesson: Lesson, left_out: set[str], familiar: bool) -> None:
        """What was learned from another memory stands, until this one has as much to tell."""
        enough = 2 * lesson.frames * familiar
        before = self.lessons
        standing = (old.rows for old in before if old.step <= 0 and old.frames > enough)
        for name in lesson.rows.keys() & left_out.union(self.frozen, *standing):
            del lesson.rows[name]
        for old in before:
            old.rows = {name: row for name, row in old.rows.items() if name not in lesson.rows}
        self.lesson_of.update(dict.fromkeys(lesson.rows, lesson))
        self._unstudied.difference_update(lesson.rows)

    def _fail(self, error: BaseException) -> None:
        self.failure = (
            f"a study failed ({error!r:.200}); the answers rest on the last that did not, "
            "and the next will try again"
        )
        logging.getLogger("horde").warning("%s", self.failure, exc_info=error)

    def progress(self) -> float | None:
        """Any thread may ask."""
        return min((each.progress() for each in tuple(self._pending)), default=None)

    def status(self) -> dict[str, Any]:
        """`behind` counts the frames since the study that the answers rest on began."""
        return {
            "remembered": self.memory.remembered,
            "capacity": self.memory.capacity,
            "age": None if self._landed is None else time.monotonic() - self._landed,
            "progress": self.progress(),
            "unserved": len(self._unstudied) - len(self._unstudied & self.frozen),
            "odd": self.robots_of(self.findings.odd),
            "behind": self.memory.step - self._studied if self._studied > 0 else None,
            "running": bool(self._pending),
            "ready": all(each.future.done() for each in self._pending),  # To land without a wait.
            "failure": self.failure,
        }

    # Saving and loading

    def saved(self) -> Iterator[Saved]:
        """Copy what changes now. The rest waits for any study under way, on the reader's thread."""
        step, names = self.memory.step, list(self.questions)
        lessons = [(LESSON, list(each.rows), each.saved(step)) for each in self.lessons]
        groups = {"unstudied": set(self._unstudied), "frozen": set(self.frozen)}
        schedule = {
            "due": np.array([self._due, self._soon]) - step,
            **prefixed("last", _saved_findings(self.findings, self._studied, step)),
        }
        pending = [
            (each, set(each.left_out), _copy_of(each.future, step)) for each in self._pending
        ]

        def parts() -> Iterator[Saved]:
            flags = {key: np.array([n in own for n in names], bool) for key, own in groups.items()}
            yield SCHEDULE, names, schedule | flags
            yield from lessons
            for each, left_out, copy in pending:
                timing = {
                    "begun": np.array(each.begun - step),
                    "lands": np.array(each.lands - step),
                }
                findings, own = copy()
                kept = _saved_findings(findings, each.begun, step) if findings else {}
                yield SCHEDULE, names, timing | prefixed("next", kept)
                for served, arrays in own:
                    heads = {"skipped": np.array([name in left_out for name in served], bool)}
                    yield LESSON, served, arrays | timing | heads

        return parts() if names else iter(())

    def load(self, kind: str, names: Sequence[str], arrays: Mapping[str, Array]) -> None:
        """The schedule and the places are taken over only by one that has had no frames."""
        step = self.memory.step
        here = [i for i, name in enumerate(names) if name in self.questions]
        pending = self._pending_for(arrays) if "lands" in arrays else None
        if kind == LESSON:
            here = [i for i in here if pending is None or not arrays["skipped"][i]]
            if here:
                self._load_lesson([names[i] for i in here], here, arrays, pending)
        elif pending is None:
            for field_name, members in (("unstudied", self._unstudied), ("frozen", self.frozen)):
                for i in here:
                    (members.add if arrays[field_name][i] else members.discard)(names[i])
            self._soon = self._soon if self._unstudied else math.inf
            if self._is_blank:
                self._due, self._soon = (step + arrays["due"]).tolist()
                self.findings, self._studied = self._restored_findings(under("last", arrays))
        elif self._is_blank and (saved := under("next", arrays)):
            findings, own = self._restored_findings(saved)[0], pending.future.result()
            assert own is not None
            vars(own).update(vars(findings), lessons=own.lessons)
        self.version += 1

    def _pending_for(self, arrays: Mapping[str, Array]) -> Pending:
        begun, lands = (self.memory.step + int(arrays[key]) for key in ("begun", "lands"))
        for each in self._pending:
            if (each.begun, each.lands, each.job) == (begun, lands, None):
                return each
        done: Future[Findings | None] = Future()
        done.set_result(Findings([], None, self.findings.fading))
        self._pending.append(Pending(begun, lands, done))
        return self._pending[-1]

    def _load_lesson(
        self,
        names: list[str],
        rows: list[int],
        arrays: Mapping[str, Array],
        pending: Pending | None,
    ) -> None:
        course = course_of(self.questions[names[0]])
        if any(course_of(self.questions[name]) != course for name in names):
            raise ValueError("questions of different kinds share a network")
        basis = Basis.restored(under("basis", arrays), course.inputs.count)
        shared = {key: np.array(array) for key, array in under("shared", arrays).items()}
        own = {key: array[rows] for key, array in under("own", arrays).items()}
        FITTERS[course.kind].check(self.memory.spec, basis, shared, own)
        lesson = Lesson(
            course, basis, self.memory.step - int(arrays["age"]), int(arrays["frames"]), shared
        )
        lesson.enter(names, own)
        if pending is None:
            self._leave(names)
            self.lesson_of.update(dict.fromkeys(names, lesson))
        elif findings := pending.future.result():
            findings.lessons.append(lesson)

    def _restored_findings(self, saved: Named) -> tuple[Findings, int]:
        step, places = self.memory.step, under("places", saved)
        fading = shaped(saved["fading"], float, len(saved["fading"]), 2) + np.array([step, 0])
        findings = Findings(
            [],
            Places.restored(places, self.memory.spec) if places else None,
            fading,
            bool(saved["familiar"]),
            frozenset(np.ravel(saved.get("odd", ())).tolist()),
            int(saved.get("most_varied", -1)),
        )
        return findings, step + int(saved["begun"])


def _saved_findings(findings: Findings, begun: int, step: int) -> Named:
    places = findings.places.saved() if findings.places else {}
    return {
        "begun": np.array(begun - step),
        "fading": findings.fading - (step, 0),
        "familiar": np.array(findings.familiar),
        "most_varied": np.array(findings.most_varied),
        "odd": np.array(sorted(findings.odd), int),
        **prefixed("places", places),
    }


def _copy_of(future: Future[Findings | None], step: int) -> Any:
    """Return what waits for a study's findings, and gives them as they were before they landed."""
    copied: Future[tuple[Findings | None, list[tuple[list[str], Named]]]] = Future()

    def copy(done: Future[Findings | None]) -> None:
        findings = None if done.exception() else done.result()
        lessons = findings.lessons if findings else []
        copied.set_result((findings, [(list(each.rows), each.saved(step)) for each in lessons]))

    future.add_done_callback(copy)
    return copied.result
