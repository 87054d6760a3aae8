"""Robots that are broken, as only the rest of a fleet can show.

A robot that has been somewhere else, or has been driven differently, is what a fleet learns most
from. So only three things count against a stretch of frames:

- a sensor is *wild*: it lies much further from the other robots' readings than they ever move;
- a sensor is *noise*: it jumps by much of its spread at every frame, where theirs moves smoothly,
  and no other sensor or command has left their span to explain it;
- a sensor is *contrary*: within their span, a linear fit foresees most of each of its steps on the
  usual robot, and none on this one, as when a motor is dead or wired backwards.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from horde.expressions.kernel import WILD
from horde.study.arrays import Array, Doubles, Flags, Indices, Singles, reciprocal
from horde.study.least_squares import LeastSquares
from horde.study.pace import give_way

SAMPLED = 12  # The transitions of a stretch that are fitted. A shorter stretch is not judged.
GROUP = 32  # Stretches that are gone through at a time, so that a step need not wait.
SMOOTH, WHITE = 0.3, 1.0  # Mean jumps, in mean deviations. White noise has √2.
LOUD = 0.5  # A jump that matters, in the usual robot's deviations.
FAR = 1000.0  # In those too, for a sensor that has no range.
FORESEEN, UNFORESEEN = 0.3, 0.7  # Mean errors of the fit, in mean steps.
# A robot is odd if so much more of its stretches are than of the usual robot's. It takes more to
# be contrary, since a sound robot may push against a wall for a while.
RARE, COMMON = 0.05, 0.5

_usual = partial(np.quantile, q=0.5, axis=0, method="lower")  # Of two robots, the milder.


def _traits(x: Doubles) -> Doubles:
    """Return the mean, mean deviation and mean jump, each as [stretch, column]; 0 if missing."""
    give_way()
    level = _mean(x)
    return np.array([level, _mean(np.abs(x - level)), _mean(np.abs(np.diff(x, axis=0)))])


def _mean(x: Doubles) -> Doubles:
    known = x == x
    mean: Doubles = np.where(known, x, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    return mean


def odd_stretches(
    table: Doubles, lengths: Indices, streams: Sequence[int], ranges: Doubles
) -> Flags:
    """The table is [frame, stretch, column], with NaN beyond the stretches' `lengths`.

    Its columns are readings with `ranges`, and the action that led to the frame.
    """
    _, robot, counts = np.unique(streams, return_inverse=True, return_counts=True)
    groups = (table[:, i : i + GROUP] for i in range(0, len(lengths), GROUP))
    level, deviation, jump = np.concatenate([_traits(each) for each in groups], axis=1)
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

    def frequent(flags: Flags, least: float | Doubles) -> Flags:
        shares = by_robot(flags[:, None])[:, 0]
        found: Flags = flags & (shares > least + 4 * _usual(shares))[robot]
        return found

    odd = frequent(wild, 0) | frequent(noise & ~explained, RARE + 1 / counts)
    if len(counts) < 3:  # Of two that disagree, neither is the wrong one.
        return odd
    before = np.linspace(0, lengths - 2, SAMPLED, axis=1).astype(int)
    pairs = table[np.stack([before, before + 1], axis=1), np.arange(len(lengths))[:, None, None]]
    z = np.nan_to_num((pairs - centre) * reciprocal(spread)).clip(-20, 20).astype(np.float32)
    within = (away <= 4 * spread).all(axis=1)
    return odd | frequent(within & _is_contrary(z, sensors, by_robot, robot), COMMON)


def _is_contrary(
    z: Singles, sensors: int, by_robot: Callable[[Array], Doubles], robot: Indices
) -> Flags:
    """Take [stretch, before or after, transition, column]. The fit heeds those that it fits."""
    x = np.concatenate(
        [np.ones_like(z[:, 0, :, :1]), z[:, 0, :, :sensors], z[:, 1, :, sensors:]], 2
    )
    y = (z[:, 1] - z[:, 0])[..., :sensors]
    steps, weights = np.abs(y).mean(axis=1), np.ones(len(z))
    for _ in range(3):
        fit = LeastSquares(x.reshape(-1, x.shape[2]), np.repeat(weights, SAMPLED))
        errors = np.abs(y - x @ fit.solve(y.reshape(-1, sensors))).mean(axis=1)
        misfit = by_robot(errors).sum(axis=1) + 1e-12
        weights = np.minimum(_usual(misfit) / misfit, 1)[robot] ** 4
    usual = _usual(by_robot(steps))
    foreseen = _usual(by_robot(errors)) < FORESEEN * usual
    contrary: Flags = (foreseen & (errors > UNFORESEEN * np.maximum(steps, usual))).any(axis=1)
    return contrary


def _means_by(robot: Indices, counts: Indices, values: Array) -> Doubles:
    sums = np.zeros((len(counts), values.shape[1]))
    np.add.at(sums, robot, values)
    return sums / counts[:, None]
