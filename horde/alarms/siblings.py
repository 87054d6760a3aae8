"""Machines of one kind, whose sensors' gains differ a little.

A steady reading, such as 230 ± 1 V, then differs by many of its standard deviations. A sibling's
first frames show by how much: see `_zero` in scoring.py.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from horde.alarms.channels import Doubles, SensorChannel
from horde.alarms.limits import DWELL, LEVEL, RELATION, SIGNALS, Indices, Limits
from horde.alarms.scoring import GAIN_ERROR

CALIBRATION = 0.05  # Of a reading.
_CHANCE = 0.5  # Robots' means may differ by so much of a channel's standard deviation anyway.


def gain_offsets(
    limits: Limits, channels: Sequence[SensorChannel], most: float, norm: int
) -> Doubles:
    """Return [channel, SIGNALS]: what errors of calibration would add, at `most` so much of z.

    Those of a relation's channels add up by this `norm`.
    """
    is_measured = np.array([each.part == "number" for each in channels]) & limits.span.any(axis=1)
    offsets = np.zeros((len(channels), SIGNALS))
    own = offsets[:, LEVEL] = np.minimum(CALIBRATION * abs(limits.mean) / limits.scale, most)
    own *= is_measured
    inputs = limits.weights.sum(axis=2) * own[limits.inputs]
    offsets[:, RELATION] = np.minimum(np.linalg.norm(np.c_[own, inputs], norm, axis=1), most)
    return np.asarray(offsets * is_measured[:, None])


class Allowance(NamedTuple):
    """The limits for each of the two kernels, and how far a machine's zeros may lie from 0."""

    to_predict: Limits
    to_score: Limits
    leeway: Doubles  # [channel, SIGNALS]
    gain: float  # How far each step may be off, as a share of it.


def for_siblings(limits: Limits, channels: Sequence[SensorChannel]) -> Allowance:
    leeway = gain_offsets(limits, channels, most=np.inf, norm=1)
    leeway[leeway[:, LEVEL] <= 1, LEVEL] = 0  # Any machine may differ by so much.
    either_way = leeway[:, [LEVEL]] * [-1, 1]
    to_predict = limits._replace(  # An offset is then neither a glitch nor beyond what is known.
        span=limits.span + either_way,
        plausible=limits.plausible + either_way * limits.scale[:, None],
        bounds=limits.bounds + leeway,
    )
    calibration = np.maximum(limits.calibration, np.minimum(leeway, limits.tolerances[..., 1]))
    patience = limits.patience.copy()
    patience[leeway[:, LEVEL] > 0, DWELL] = np.inf  # It may swing about another level altogether.
    to_score = limits._replace(calibration=calibration, patience=patience)
    return Allowance(to_predict, to_score, leeway, GAIN_ERROR)


def level_out(x: Doubles, robots: Indices) -> None:
    """Take out of a channel's readings what the robots' gains account for, if it is steady.

    It would otherwise seem to wander from robot to robot, and get limits too wide to be of use.
    """
    is_read = np.isfinite(x)
    read, owners = x[is_read], np.unique(robots[is_read], return_inverse=True)[1]
    means = np.bincount(owners, read) / np.bincount(owners)
    spread, typical = (read - means[owners]).std(), np.quantile(means, 0.5, method="lower")
    is_alike = abs(means - typical) <= CALIBRATION * abs(typical)
    offsets = (means - means[is_alike].mean()) * is_alike
    if spread < CALIBRATION * abs(typical) and offsets.std() > _CHANCE * spread > 0:
        x[is_read] -= offsets[owners]
