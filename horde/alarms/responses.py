"""Whether a channel's steps are, on the whole, larger or smaller than they were foretold.

A machine that got heavier, or whose motor got weaker, errs little at any frame, but always with or
against its forecast. That shows in the slope of the error e on a part u of the forecast:

    slope = average of  e·u / (recent mean of u² + a tenth of its usual one)

Both are taken without their recent means. There are two parts: the whole, and the commands' share.
A linear forecast's slope differs from task to task, so frames of strange commands count for less.
"""

import math
from typing import NamedTuple

import numpy as np

from horde.alarms.channels import Doubles, compiler
from horde.alarms.limits import (
    BIAS_RATE,
    EXPECTED_MOVE,
    FEATURES,
    MOVE,
    ROUNDING,
    SETTLING,
    SURPRISE,
    Limits,
    Traces,
    bounded,
)
from horde.alarms.tolerances import usual_reach

RATE = 1 / 128
MARGINS, LEAST_SLOPE = (3.0, 2.0), 0.1
LEAST_FRAMES = 1000
_LEAST_SHARE = 0.05  # Of the variance of a channel's steps, for a part to be watched.
_RESTING, _STEEPEST, _LEAP, _MEAN_RATE = 0.1, 2.0, 5.0, 1 / 8

# What a stream keeps for each part: four averages, a flag and a count of frames.
ERROR, PART, POWER, SLOPE, IS_FOLLOWING, SPOILT = range(KEPT := 6)


class Responses(NamedTuple):
    drive: Doubles  # [channel, commands × FEATURES]: the commands' weights in its motion.
    power: Doubles  # [channel, part]: the usual mean of u², or 0 if it is not watched.
    tolerances: Doubles  # [channel, part]


def no_responses(channels: int, commands: int) -> Responses:
    drive = np.zeros((channels, commands * FEATURES))
    return Responses(drive, np.zeros((channels, 2)), np.ones((channels, 2)))


@compiler.inline
def _slope(e: float, u: float, power: float, own: Doubles) -> float:
    """Return this frame's term of the slope. A leap in either spoils the forecasts for a while."""
    if not own[IS_FOLLOWING]:
        own[ERROR], own[PART], own[IS_FOLLOWING] = e, u, 1.0
    if max(abs(e - own[ERROR]), abs(u - own[PART])) > _LEAP * math.sqrt(max(power, own[POWER])):
        own[ERROR], own[PART], own[SPOILT] = e, u, SETTLING
    own[SPOILT] = max(own[SPOILT] - 1.0, 0.0)
    e, u = e - own[ERROR], u - own[PART]
    own[ERROR] += _MEAN_RATE * e
    own[PART] += _MEAN_RATE * u
    own[POWER] += BIAS_RATE * (u * u - own[POWER])
    return 0.0 if own[SPOILT] else bounded(e * u / (own[POWER] + _RESTING * power), _STEEPEST)


@compiler.inline
def _commanded(drive: Doubles, now: Traces) -> float:
    u, first = 0.0, len(now) - len(drive) // FEATURES
    for i in range(len(drive)):
        u += drive[i] * now[first + i // FEATURES, MOVE + i % FEATURES]
    return u


@compiler.entry
def slopes_of(
    responses: Responses, traces: Traces, strange: Doubles, cap: float, state: Doubles
) -> Traces:
    """Return [frame, channel, part], in tolerances. A `cap` lets an alarm end with its fault."""
    drive, power, tolerances = responses
    slopes = np.zeros((len(traces), len(drive), 2), np.float32)
    for t, now in enumerate(traces):
        is_rounded = False  # Noise in a forecast would flatten its slope.
        for c in range(len(now)):
            is_rounded |= now[c, ROUNDING] > 0.0
        for c in range(len(now)):
            whole = np.float64(now[c, EXPECTED_MOVE])
            for part in range(2):
                own = state[c, part]
                if power[c, part] and whole == whole and not is_rounded:
                    u = _commanded(drive[c], now) if part else whole
                    slope = _slope(now[c, MOVE] - whole, u, power[c, part], own)
                    slope *= now[c, SURPRISE] != 0.0  # Or a sibling's gains may account for it.
                    slope /= tolerances[c, part] * max(strange[t, 0], 1.0)
                    own[SLOPE] = min(max(own[SLOPE] + RATE * (slope - own[SLOPE]), -cap), cap)
                else:
                    own[SLOPE], own[IS_FOLLOWING] = own[SLOPE] * (1.0 - RATE / 4), 0.0
                slopes[t, c, part] = own[SLOPE]
    return slopes


def learn_responses(limits: Limits, traces: Traces) -> Responses:
    """Each expected move in the traces must come from a fit to other stretches."""
    commands = np.flatnonzero(limits.is_command)
    responses = no_responses(len(limits.mean), len(commands))
    told = traces[:, commands, MOVE : MOVE + FEATURES].reshape(len(traces), -1)
    for c in np.flatnonzero(limits.group >= 0):
        group, rows = limits.neighbours[limits.group[c]], np.isfinite(traces[:, c, EXPECTED_MOVE])
        weights = limits.motion[c, :-1].reshape(-1, FEATURES)
        drive = responses.drive[c].reshape(-1, FEATURES)
        drive[np.isin(commands, group)] = weights[np.isin(group, commands)]
        powers = np.var([traces[rows, c, EXPECTED_MOVE], told[rows] @ responses.drive[c]], axis=1)
        if rows.sum() >= LEAST_FRAMES:
            responses.power[c] = powers * (powers > _LEAST_SHARE * traces[rows, c, MOVE].var())
    familiar, state = np.zeros((len(traces), 2)), np.zeros((len(limits.mean), 2, KEPT))
    slopes = slopes_of(responses, traces, familiar, np.inf, state)
    responses.tolerances[:] = np.maximum(usual_reach(slopes) * MARGINS, LEAST_SLOPE)
    return responses
