"""Follow each channel from frame to frame, and find how it departs from three predictions.

A reading is taken as z = (x − mean) / scale. The errors are:

    innovation  z's step − what its own last two steps foretell
    residual    z − what its relation foretells, from a few other channels and their averages
    surprise    z's step − what its motion foretells, from the recent past of all its neighbours
                and their present steps; less the moving average of that error

Each is shrunk by as much as the rounding of the readings could account for. A linear
prediction errs more as the machine works harder, so errors also count for less while its commands,
or the steps that are foretold, are larger than they usually were.
"""

import math

import numpy as np

from horde.alarms.channels import Doubles, compiler
from horde.alarms.limits import (
    ABOVE,
    AGE,
    AVERAGE,
    BEFORE,
    BIAS_RATE,
    COUNTS,
    DWELL,
    EXPECTED,
    EXPECTED_MOVE,
    FEATURES,
    HELD,
    INNOVATION,
    INPUT_RATE,
    LAST_MOVE,
    LEVEL,
    MAX_INPUTS,
    MISSING,
    MOTION,
    MOVE,
    RESIDUAL,
    ROUNDING,
    STUCK,
    SURPRISE,
    TRACES,
    Flags,
    Indices,
    Limits,
    Traces,
    Z,
    bounded,
    shrunk,
)
from horde.learners.simd.vectors import dot

GLITCH_FRAMES = 3  # A wild reading that lasts longer is believed.
WARMING = 3  # The readings after a cut before a step can be predicted.
FINEST_DECIMAL = 1e-6
_BEYOND_RANGE = 0.5  # A relation is trusted only so far where its inputs have never been.
_FURTHEST_START = 3.0
_EARLY = 100  # The frames for which all readings may stand still, and be taken as rounded.
_LONGEST_MOVE, _MOST_ACTIVE = 1e6, 10.0

# What is remembered of a channel, after its traces. RUN is its readings in a row, SIDE that of its
# rhythm, and PLACES one more than the decimal places that its readings have needed.
READING, STEP, EARLIER_STEP, GLITCHES, RUN, SIDE, PLACES, HAS_MOVED = range(TRACES, TRACES + 8)
# And of its motion: the errors so far, their average, and how far the last was beyond the bound.
ERRORS, BIAS, EXCESS, ACTIVITY = range(HAS_MOVED + 1, HAS_MOVED + 5)
MEMORY = ACTIVITY + 1


@compiler.inline
def _read(limits: Limits, c: int, x: float, first: bool, own: Doubles) -> None:
    """A missing reading, or a brief glitch, leaves the last one standing. Counts outlast a cut."""
    if first:
        own[AGE] = 0.0
    own[Z] = own[INNOVATION] = np.nan
    own[BEFORE], own[ABOVE] = own[HELD], own[HELD] - own[AVERAGE]
    own[LAST_MOVE], own[MOVE] = own[MOVE], 0.0
    is_wild = x < limits.plausible[c, 0] or x > limits.plausible[c, 1]
    own[GLITCHES] = own[GLITCHES] + 1.0 if is_wild else own[GLITCHES] * (x != x)
    if x != x or 0.0 < own[GLITCHES] <= GLITCH_FRAMES:
        own[COUNTS + MISSING] += 1.0
        own[RUN] = 0.0
        if own[COUNTS + MISSING] > limits.stale[c]:
            own[AGE] = 0.0
        return
    z = own[Z] = (x - limits.mean[c]) / limits.scale[c]
    step = (x - own[READING]) / limits.scale[c]
    if own[AGE] >= WARMING:
        a = limits.autoregression[c]
        error = step - a[0] * own[STEP] - a[1] * own[EARLIER_STEP]
        own[INNOVATION] = shrunk(error, 2.0 * own[ROUNDING] * (1.0 + abs(a[0])))
    if own[AGE]:
        own[MOVE] = bounded(step, _LONGEST_MOVE)
        own[HAS_MOVED] = max(own[HAS_MOVED], 1.0 * (step != 0.0))
    own[READING], own[STEP], own[EARLIER_STEP] = x, step, own[STEP]
    is_stuck = step == 0.0 and 2.0 * own[ROUNDING] <= limits.fine_step[c]
    own[COUNTS + STUCK] = own[COUNTS + STUCK] + 1.0 if is_stuck else 0.0
    own[COUNTS + MISSING] = 0.0
    side = -1.0 if z < limits.beat[c, 0] else 1.0 if z > limits.beat[c, 1] else own[SIDE]
    own[COUNTS + DWELL], own[SIDE] = (own[COUNTS + DWELL] + 1.0) * (side == own[SIDE]), side
    own[HELD] = bounded(z, limits.bounds[c, LEVEL])
    # After a leap over its whole range that nothing drove, its past would long spoil predictions.
    leaps = abs(step) > 1.001 * (limits.span[c, 1] - limits.span[c, 0]) and limits.is_excusable[c]
    is_afresh = not own[AGE] or (leaps and not (limits.is_command[c] or limits.is_driven[c]))
    own[AVERAGE] += (1.0 if is_afresh else INPUT_RATE) * (own[HELD] - own[AVERAGE])
    own[AGE], own[RUN] = own[AGE] + 1.0, own[RUN] + 1.0


@compiler.inline
def _coarser_decimal(limits: Limits, c: int, x: float, own: Doubles) -> float:
    """Return the power of ten that fits every reading so far, if normal ones were finer; or 0."""
    if x == x:
        own[PLACES] = max(own[PLACES], 1.0)
    while own[PLACES]:
        decimal = 0.1 ** (own[PLACES] - 1.0)
        if decimal < 5.0 * max(limits.decimal[c], FINEST_DECIMAL / 10):
            break
        if not abs(x / decimal - np.rint(x / decimal)) > min(2e-7 * abs(x / decimal), 0.01):
            return float(decimal)
        own[PLACES] += 1.0
    return 0.0


@compiler.inline
def _relate(limits: Limits, c: int, memory: Doubles) -> None:
    own = memory[c]
    own[RESIDUAL] = own[EXPECTED] = np.nan
    if limits.inputs[c, 0] < 0:
        return
    expected, doubt, unsettled = limits.bias[c], own[ROUNDING], 0.0
    for k in range(MAX_INPUTS):
        other = limits.inputs[c, k]
        if other < 0:
            break
        is_overdue = not memory[other, RUN] and limits.stale[other] <= GLITCH_FRAMES
        age, is_settling = memory[other, AGE], memory[other, AGE] <= limits.settling[c]
        if is_overdue or not age or (is_settling and not limits.is_excusable[c]):
            return
        if (
            is_settling
        ):  # Its average began at a reading, which may have been far from the true one.
            start = _FURTHEST_START * max(abs(memory[other, HELD]), 1.0)
            unsettled += abs(limits.weights[c, k, 1]) * start * (1.0 - INPUT_RATE) ** (age - 1.0)
        for which in range(2):
            value, weight = memory[other, HELD + which], limits.weights[c, k, which]
            expected += weight * value
            beyond = max(limits.span[other, 0] - value, value - limits.span[other, 1], 0.0)
            doubt += abs(weight) * (_BEYOND_RANGE * beyond + memory[other, ROUNDING])
    if not unsettled or abs(own[Z] - expected) > doubt + unsettled:
        own[EXPECTED], own[RESIDUAL] = expected, shrunk(own[Z] - expected, doubt + unsettled)


@compiler.inline
def _activity(limits: Limits, c: int, value: float, own: Doubles) -> float:
    """Return how many times larger than usual these values have lately been, and at least 1."""
    own[ACTIVITY] += BIAS_RATE * (
        min(abs(value) / limits.activity[c], _MOST_ACTIVE) - own[ACTIVITY]
    )
    return float(max(own[ACTIVITY], 1.0))


@compiler.inline
def _gather(
    limits: Limits, group: Indices, memory: Doubles, gain: float, features: Doubles, doubts: Doubles
) -> bool:
    """Fill the last two from a group's channels, and return whether all of those are ready."""
    for k, c in enumerate(group):
        if c >= 0 and memory[c, AGE] <= max(limits.settling[c], WARMING):
            return False
        if c >= 0 and limits.group[c] >= 0 and memory[c, RUN] < 2:
            return False
        for i in range(FEATURES):
            features[k * FEATURES + i] = memory[c, MOVE + i] if c >= 0 else 0.0
            off = gain * abs(features[k * FEATURES + i]) * (MOVE + i != BEFORE)
            doubts[k * FEATURES + i] = memory[c, ROUNDING] * math.sqrt(2) + off
    features[-1], doubts[-1] = 1.0, 0.0
    return True


@compiler.inline
def _foresee(limits: Limits, c: int, own: Doubles, features: Doubles, doubts: Doubles) -> None:
    """`doubts` are how far each feature may be off, or empty if none can be."""
    weights = limits.motion[c]
    move = own[EXPECTED_MOVE] = dot(weights, features)
    variance = 3.0 * own[ROUNDING] ** 2
    for i in range(len(doubts)):
        variance += (weights[i] * doubts[i]) ** 2
    error, bound = own[MOVE] - move - own[BIAS], limits.bounds[c, MOTION]
    has_shifted = shrunk(error, bound) * own[EXCESS] > 0.0  # Twice running is no spike.
    own[EXCESS], own[ERRORS] = shrunk(error, bound), own[ERRORS] + 1.0
    if has_shifted or own[ERRORS] * BIAS_RATE <= 1.0:
        own[BIAS] += error if has_shifted else error / own[ERRORS]
    else:
        own[BIAS] += BIAS_RATE * bounded(error, bound)
    error = bounded(error, bound) if own[ERRORS] > 1.0 else np.nan
    own[SURPRISE] = shrunk(error, math.sqrt(variance)) / _activity(limits, c, move, own)


@compiler.entry
def predict(
    limits: Limits, gain: float, x: Doubles, firsts: Flags, memory: Doubles, out: Traces
) -> None:
    """Fill out[frame, channel, TRACES] from x[frame, channel], and move `memory` on.

    Each sensor's `gain` may be off by so much.
    """
    channels, width = len(memory), limits.motion.shape[1]
    features, doubts, decimals = np.empty(width), np.empty(width), np.empty(channels)
    for t in range(len(x)):
        # One that has never moved may be dead, and is not taken as coarser than those that have.
        coarsest, is_early = 0.0, True
        for c in range(channels):
            decimals[c] = _coarser_decimal(limits, c, x[t, c], memory[c])
            coarsest = max(coarsest, decimals[c] * memory[c, HAS_MOVED])
            is_early &= not memory[c, HAS_MOVED] and memory[c, AGE] < _EARLY
        coarsest = 1.0 if is_early else coarsest
        effort = 1.0
        for c in range(channels):
            memory[c, ROUNDING] = min(decimals[c], coarsest) / limits.scale[c] / 2
            memory[c, SURPRISE] = memory[c, EXPECTED_MOVE] = np.nan
            _read(limits, c, x[t, c], firsts[t], memory[c])
            if limits.is_command[c]:
                effort = max(effort, _activity(limits, c, memory[c, HELD], memory[c]))
        for group in range(len(limits.neighbours)):
            if _gather(limits, limits.neighbours[group], memory, gain, features, doubts):
                for c in limits.neighbours[group]:
                    if c >= 0 and limits.group[c] == group:
                        _foresee(
                            limits, c, memory[c], features, doubts[: width * (coarsest + gain > 0)]
                        )
        for c in range(channels):
            _relate(limits, c, memory)
            memory[c, RESIDUAL] /= effort**2
            memory[c, SURPRISE] /= effort**2
            for i in range(TRACES):
                out[t, c, i] = memory[c, i]
