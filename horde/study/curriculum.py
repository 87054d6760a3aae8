"""One study: which questions it serves, from how many frames, and how long that may take.

All of that follows from the frames and the questions alone, and never from a clock, so that the
same stream gives the same answers. The time is an estimate for one core of a Zen 3.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from horde.spec import Question
from horde.study import forecast, value_heads, values
from horde.study.arrays import Array, Doubles, Named, moments, reciprocal, sound, spread_over
from horde.study.basis import CHANNELS, Basis
from horde.study.least_squares import LeastSquares
from horde.study.lesson import FORECAST, VALUES, Course, Fitter, Lesson
from horde.study.options import Option, next_row
from horde.study.places import Places, fit_places, is_familiar
from horde.study.recollection import Recollection, Shelf

Study = Callable[
    [Course, Sequence[Question], Recollection, Lesson | None, float], tuple[Basis, Named, Fitter]
]
STUDIES: dict[str, Study] = {FORECAST: forecast.study, VALUES: values.study}
FITTERS: dict[str, type[Fitter]] = {FORECAST: forecast.Forecaster, VALUES: value_heads.Valuer}

LEAST_FRAMES = 2048  # A study of many questions reads fewer frames, down to these.
HEAD_FRAMES, OPTION_FRAMES = 1 << 25, 1 << 19  # Frames times questions, and times options.
MOST_OPTIONS = 256  # In one study. The others are next.
MOST_NEW = 8192  # Frames that a network is trained for in one study.
LEAST_TRAINED = {FORECAST: 500, VALUES: 1000}  # With fewer frames, it stays as it was drawn.
AMPLE_FRAMES = 16000  # With fewer, a what-if's network sees each more often.
# A fleet's studies lie further apart, and one long training needs fewer batches than many short.
FLEET_EFFORT = 1 / 3  # The least share of those batches that its network for signals gets.

# A study fades the frames before the last one, with a time constant, down to a least weight.
MEMORY_FRAMES, FAINTEST = 20_000, 0.02
# If errors have grown so many times, the machine has changed, and they fade by so much more.
CHANGED, AFTER_CHANGE = 2.5, 0.2
NOVEL = 0.02  # The share of new frames that makes news.


Groups = dict[Lesson | None, list[Question]]  # By the lesson that they have from a study.


class Task(NamedTuple):
    course: Course
    questions: Sequence[Question]
    before: Lesson | None
    frames: int  # The most to recall.
    new_frames: float  # What its networks are trained for.

    def seconds(self, width: int) -> float:
        inputs, count = self.course.inputs.count, len(self.questions)
        channels = min(inputs, CHANNELS)
        if self.course.kind == FORECAST:
            each = 6 + 0.7 * channels + 0.15 * count + 0.25 * inputs
            training = 100 + 2 * channels + 0.7 * min(count, forecast.TRAINED)
            return 0.02 + channels / 1000 + 1e-6 * (each * self.frames + training * self.new_frames)
        options = len({Option.of(each) for each in self.questions})
        each = 60 + 0.5 * channels + 0.3 * (inputs + width) + 10 * options + 0.4 * count
        return 0.1 + 0.02 * options + 1e-6 * (each * self.frames + 250 * self.new_frames)


def plan(
    waiting: Mapping[Course, Groups], shelf: Shelf, thorough: bool, senders: int
) -> list[Task]:
    tasks = []
    for course, groups in sorted(
        waiting.items(), key=lambda each: (each[0].kind, each[0].inputs.key)
    ):
        before = max(filter(None, groups), key=lambda each: (each.step, each.frames), default=None)
        questions = sorted(chain(*groups.values()), key=attrgetter("name"))
        count = len(questions)
        most = HEAD_FRAMES // len(questions)
        if course.kind == VALUES:
            ages: dict[Option, float] = {}
            pairs = ((each, lesson) for lesson, own in groups.items() for each in own)
            for question, lesson in sorted(pairs, key=lambda pair: pair[0].name):
                option, step = Option.of(question), -np.inf if lesson is None else lesson.step
                ages[option] = min(ages.get(option, np.inf), step)
            served = set(sorted(ages, key=ages.__getitem__)[: max(MOST_OPTIONS // len(waiting), 1)])
            questions = [each for each in questions if Option.of(each) in served]
            most = min(most, OPTION_FRAMES // len(served))
        frames = min(shelf.frames, max(most // len(waiting), LEAST_FRAMES))
        new = frames
        if before is not None and before.frames >= LEAST_TRAINED[course.kind] and not thorough:
            new = shelf.step - max(before.step, 0)
        new = min(max(new, frames * len(groups.get(None, ())) // count), frames)
        if course.kind == VALUES:
            effort = max((AMPLE_FRAMES / frames) ** 0.5, 1)
        else:
            effort = 1 if thorough else max(senders**-0.25, FLEET_EFFORT)
        share = min(4 / len(waiting), 1) * (frames >= LEAST_TRAINED[course.kind])
        tasks.append(Task(course, questions, before, frames, share * min(effort * new, MOST_NEW)))
    return tasks


@dataclass
class Findings:
    lessons: list[Lesson]
    places: Places | None
    fading: Doubles  # [mark, 2]: frames before a step weigh so much, unless an earlier mark says.
    familiar: bool = True  # The memory covers the places from before.
    odd: frozenset[int] = frozenset()  # The streams of which frames were left out.
    most_varied: int = -1  # The stream that has the most different frames.


def faded(past: Recollection, fading: Doubles) -> Recollection:
    weights = np.append(fading[:, 1], 1)[np.searchsorted(fading[:, 0], past.steps, "right")]
    return replace(past, weights=past.weights * weights.astype(np.float32))


def study(
    tasks: Sequence[Task], shelf: Shelf, before: Findings, since: int, optional: bool
) -> Findings | None:
    """`since` is the step of the study `before`. Return None if it is `optional` and not needed."""
    past = shelf.recall(max(task.frames for task in tasks))
    changed, new = has_changed(past, since), past.readings[past.steps >= since]
    if optional and not changed and before.places is not None:
        sample = np.ascontiguousarray(new[spread_over(len(new), 1024)])
        if np.count_nonzero(before.places.novelty(sample) > 1) <= NOVEL * len(sample):
            return None
    kept = np.exp(-min(shelf.step - since, MOST_NEW) / MEMORY_FRAMES) * AFTER_CHANGE**changed
    fading = np.vstack([before.fading, [since, 1]]) * (1, kept)
    fading = fading[max(np.count_nonzero(fading[:, 1] <= FAINTEST) - 1, 0) :]
    fading[:, 1] = np.maximum(fading[:, 1], FAINTEST)
    lessons = []
    for task in tasks:
        own = faded(past if task.frames >= len(past) else shelf.recall(task.frames), fading)
        basis, shared, fitter = STUDIES[task.course.kind](
            task.course, task.questions, own, task.before, task.new_frames
        )
        lessons.append(Lesson(task.course, basis, shelf.step, shelf.frames, shared))
        lessons[-1].enter([each.name for each in task.questions], fitter.heads(task.questions))
    foreign = any(task.before and task.before.step <= 0 for task in tasks)
    familiar = not foreign or before.places is None or is_familiar(past, before.places)
    places = fit_places(past, before.places, since) if familiar else before.places
    return Findings(lessons, places, fading, familiar, shelf.odd_streams, shelf.most_varied_stream)


def has_changed(past: Recollection, since: int) -> bool:
    """Whether a linear fit to the earlier transitions misses a sensor's newer ones by far more."""
    old, new = (
        np.flatnonzero(past.continued & side) for side in (past.steps < since, past.steps >= since)
    )
    if min(len(old), len(new)) < 256:
        return False
    old, new = old[spread_over(len(old), 4096)], new[spread_over(len(new), 1024)]
    given = sound(np.hstack([past.readings[:, : 2 * CHANNELS], next_row(past.commands)]))
    mean, deviation = moments(given[old], past.variety[old])

    def standardised(rows: Array) -> Array:
        z = np.nan_to_num((given[rows] - mean) * reciprocal(deviation)).astype(np.float32)
        return np.column_stack([np.ones(len(z), np.float32), z])

    count = 1 + min(past.readings.shape[1], 2 * CHANNELS)
    x, y = standardised(old), standardised(old + 1)[:, :count]
    theta = LeastSquares(x, past.weights[old]).solve(y)
    usual = np.average(np.abs(y - x @ theta), axis=0, weights=past.variety[old])
    now = np.median(np.abs(standardised(new + 1)[:, :count] - standardised(new) @ theta), axis=0)
    within = np.abs(standardised(new)).mean(axis=0)[:count] < 2  # Elsewhere it is only new.
    return bool((within & (now > CHANGED * usual + 0.1)).any())
