"""Readings beside what was expected of them, over any number of frames, in bounded memory."""

import numpy as np

from horde.alarms.channels import Doubles
from horde.alarms.detector import Verdicts
from horde.alarms.limits import EXPECTED, EXPECTED_MOVE, LEVEL, MOVE, Limits

STEP, TIME = range(2)
READING, USUAL, FORESEEN = range(3)


def expectations(limits: Limits, verdicts: Verdicts, rows: slice) -> Doubles:
    """Return [frame, 3, channel]: the reading, what is usual, and what its motion foretold.

    What is usual is what its relation foretold or, for a channel without one, its normal mean.
    """
    x, traces = verdicts.readings[rows], verdicts.traces[rows]
    foreseen = x - (traces[..., MOVE] - traces[..., EXPECTED_MOVE]) * limits.scale
    usual = limits.mean + limits.scale * np.where(limits.inputs[:, 0] < 0, 0, traces[..., EXPECTED])
    has_no_level = np.isinf(limits.bounds[:, LEVEL]) & (limits.inputs[:, 0] < 0)
    return np.stack([x, np.where(has_no_level, foreseen, usual), foreseen], axis=1)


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
