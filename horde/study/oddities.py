"""Robots whose sensors are broken, as only the rest of a fleet can show.

A robot that has been somewhere else, or has been driven differently, is what a fleet learns most
from. So only two things count against a stretch of frames:

- a sensor is *wild*: it lies much further from the other robots' readings than they ever move;
- a sensor is *noise*: it jumps by much of its spread at every frame, where theirs moves smoothly,
  and no other sensor or command has left their span to explain it.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from horde.expressions.kernel import WILD
from horde.study.arrays import Array, Doubles, Flags, Indices

LEAST_FRAMES = 8
SMOOTH, WHITE = 0.3, 1.0  # Mean jumps, in mean deviations. White noise has √2.
LOUD = 0.5  # A jump that matters, in the usual robot's deviations.
FAR = 1000.0  # In those too, for a sensor that has no range.
RARE = 0.05  # A robot is odd if so much more of its stretches are than of the usual robot's.

_usual = partial(np.quantile, q=0.5, axis=0, method="lower")  # Of two robots, the milder.


def traits(x: Doubles) -> Doubles:
    """Return each column's mean, mean deviation and mean jump; 0 for one that is missing."""
    level = _mean(x)
    return np.array([level, _mean(np.abs(x - level)), _mean(np.abs(np.diff(x, axis=0)))])


def _mean(x: Doubles) -> Doubles:
    known = x == x
    mean: Doubles = np.where(known, x, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    return mean


def odd_stretches(stretches: Doubles, streams: Sequence[int], ranges: Doubles) -> Flags:
    """Take [stretch, `traits`, column], of which the first columns are readings with `ranges`."""
    _, robot, counts = np.unique(streams, return_inverse=True, return_counts=True)
    level, deviation, jump = np.moveaxis(stretches, 1, 0)
    by_robot = partial(_means_by, robot, counts)
    levels = by_robot(level)
    deviations = by_robot(deviation + np.abs(level - levels[robot]))
    smooth = _usual(by_robot(jump) - SMOOTH * deviations) < 0
    centre = np.take_along_axis(levels, np.abs(levels).argsort(axis=0), 0)[(len(levels) - 1) // 2]
    spread = _usual(deviations) + _usual(np.abs(levels - centre))
    away = np.abs(level - centre) + deviation

    sensors = ranges.shape[1]
    reach = np.where(smooth & (len(levels) > 2), FAR * spread, np.inf)[:sensors]
    reach = np.where(ranges[0] < ranges[1], WILD * (ranges[1] - ranges[0]), reach)
    wild = (away[:, :sensors] > reach).any(axis=1)
    white = jump > WHITE * deviation
    noise = (smooth & white & (jump > LOUD * spread))[:, :sensors].any(axis=1)
    white[:, sensors:] = False
    explained = ((away > 4 * spread) & ~white).any(axis=1)

    odd: Flags = wild | (noise & ~explained)
    shares = by_robot(odd[:, None])[:, 0]
    odd &= (shares > RARE + 4 * _usual(shares))[robot]
    return odd


def _means_by(robot: Indices, counts: Indices, values: Array) -> Doubles:
    sums = np.zeros((len(counts), values.shape[1]))
    np.add.at(sums, robot, values)
    return sums / counts[:, None]
