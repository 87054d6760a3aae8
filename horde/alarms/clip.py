"""Readings beside what was expected of them, over any number of frames, in bounded memory."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from horde.alarms.channels import Doubles
from horde.alarms.detector import Verdicts
from horde.alarms.limits import EXPECTED, EXPECTED_MOVE, LEVEL, MOVE, Limits, Traces

STEP, TIME = range(2)
READING, USUAL, FORESEEN = range(3)


def expectations(limits: Limits, x: Doubles, traces: Traces) -> Doubles:
    """Return [frame, 3, channel]: the reading, what is usual, and what its motion foretold.

    What is usual is what its relation foretold or, for a channel without one, its normal mean.
    """
    foreseen = x - (traces[..., MOVE] - traces[..., EXPECTED_MOVE]) * limits.scale
    usual = limits.mean + limits.scale * traces[..., EXPECTED]
    has_no_level = np.isinf(limits.bounds[:, LEVEL]) & (limits.inputs[:, 0] < 0)
    return np.stack([x, np.where(has_no_level, foreseen, usual), foreseen], axis=1)


class Recent:
    """A stream's newest frames. What was expected of them is worked out for many at a time."""

    def __init__(self, limits: Limits) -> None:
        self.waiting = 0
        self._limits = limits
        self._moments, self._values = np.empty((0, 2)), np.empty((0, 3, len(limits.mean)))
        self._batches: list[tuple[range, Sequence[float], Doubles, Traces]] = []

    def add(self, done: int, times: Sequence[float], verdicts: Verdicts) -> None:
        steps = range(done + 1, done + 1 + len(times))
        self._batches.append((steps, times, verdicts.readings, verdicts.traces))
        self.waiting += len(times)

    def between(self, done: int, last: int) -> tuple[Doubles, Doubles]:
        """Return those that follow the first `done` up to step `last`, as a `Clip` takes them."""
        self._work_out()
        rows = (self._moments[:, STEP] > done) & (self._moments[:, STEP] <= last)
        return self._moments[rows], self._values[rows]

    def keep(self, count: int) -> None:
        self._work_out()
        self._moments, self._values = self._moments[-count:].copy(), self._values[-count:].copy()

    def _work_out(self) -> None:
        if self._batches:
            steps, times, x, traces = zip(*self._batches, strict=True)
            moments = np.array([[*chain(*steps)], [*chain(*times)]]).T
            values = expectations(self._limits, np.concatenate(x), np.concatenate(traces))
            self._moments = np.concatenate([self._moments, moments])
            self._values = np.concatenate([self._values, values])
            self._batches, self.waiting = [], 0


class Clip:
    """Keeps at most so many `points`. Of the frames that share one, each channel keeps that at
    which it was furthest from what is usual, so that no spike is lost."""

    def __init__(self, points: int) -> None:
        self.stride = 1
        self._points, self._rows = points, 0
        self._moments: list[Doubles] = []
        self._values: list[Doubles] = []

    def add(self, moments: Doubles, values: Doubles) -> None:
        """`moments` is [frame, step and time], and `values` as `expectations` gives them."""
        self._moments.append(moments)
        self._values.append(values)
        self._rows += len(moments)
        if self._rows > 2 * self._points:
            self.arrays()

    def arrays(self) -> tuple[Doubles, Doubles]:
        """Return the moments and the values of its points."""
        moments, values = np.concatenate(self._moments), np.concatenate(self._values)
        since = moments[:, STEP] - moments[0, STEP]
        while since[-1] >= self.stride * self._points:
            self.stride *= 2
        if self.stride > 1:
            _, starts, points = np.unique(since // self.stride, True, True)
            oddness = np.fmax(abs(values[:, READING] - np.nan_to_num(values[:, USUAL])), -1)
            is_oddest = oddness == np.maximum.reduceat(oddness, starts)[points]
            rows = np.maximum.reduceat(is_oddest * np.arange(len(values))[:, None], starts)
            moments, values = moments[starts], np.take_along_axis(values, rows[:, None], axis=0)
        self._moments, self._values, self._rows = [moments], [values], len(moments)
        return moments, values
