"""What the kernels know of normal running, and the layout of what they work out."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from horde.alarms.channels import Doubles, compiler

Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]
Traces = NDArray[np.float32]

LEVEL, NOISE, DROPOUTS, RELATION, SCATTER, MOTION = range(SIGNALS := 6)
RATES = (1 / 4, 1 / 16, 1 / 48)  # Of each signal's moving averages.
STUCK, MISSING, DWELL = range(3)  # The counts.
SYMPTOMS = (
    *("too high", "too low", "noisy", "missing", "stuck", "out of its rhythm"),
    *("at odds with other sensors", "moving unexpectedly"),
)
HIGH, LOW, NOISY, ABSENT, STILL, OFF_BEAT, AT_ODDS, UNEXPECTED = range(len(SYMPTOMS))
RELEASE = 0.7  # An alarm ends at this share of the threshold, so that it does not flicker.
BROKEN = 2.0  # A relation or a rhythm that scores more is no worse for it.

INPUT_RATE = 1 / 8  # Of the moving averages that predictions read.
SETTLING = 3 / INPUT_RATE  # The readings that such an average takes to forget its start.
BIAS_RATE = 1 / 16  # Of the one that is taken out of the errors of motion.
MAX_INPUTS = 6

# What `predict` finds of a channel at a frame, with NaN where it cannot tell. Each is in z.
Z, HELD, AVERAGE, ROUNDING = range(4)  # The reading, the last one, their average, and its error.
INNOVATION, RESIDUAL, SURPRISE = range(4, 7)  # The errors of its own steps, relation and motion.
EXPECTED, EXPECTED_MOVE = range(7, 9)  # By its relation, and by its motion.
AGE = 9  # Its readings since a cut, or since it went stale.
MOVE, BEFORE, LAST_MOVE, ABOVE = range(10, 14)  # What motion is predicted from.
FEATURES = 4
COUNTS = MOVE + FEATURES
TRACES = COUNTS + 3

# The columns of a table of exemptions. While the KEY channel is disturbed, its |z| is within REACH,
# and its relation scores from −UNDER to OVER, a SYMPTOM of a CHANNEL may score HEIGHT for DURATION
# frames.
KEY, REACH, OVER, UNDER, CHANNEL, SYMPTOM, HEIGHT, DURATION = range(EXEMPTION := 8)


class Limits(NamedTuple):
    """Every array's first axis runs over the channels, but for `neighbours`."""

    mean: Doubles
    scale: Doubles
    span: Doubles  # [2]: the least and the greatest z.
    plausible: Doubles  # [2]: bounds on x, if normal running had glitches beyond them.
    decimal: Doubles  # The power of ten to which x was rounded; 0 for none.
    fine_step: Doubles  # If rounding is coarser than this, a reading may well repeat.
    stale: Doubles  # The missing frames after which its last reading no longer stands in.
    is_command: Flags  # It explains what sensors do, and is never at fault.
    is_excusable: Flags  # An odd level or noise is no alarm while its predictions hold.
    is_driven: Flags  # Other channels foretell its steps much better than it does itself.
    autoregression: Doubles  # [2]: the weights of the last two steps.
    inputs: Indices  # [MAX_INPUTS]: a relation's channels, the strongest first; −1 for none.
    weights: Doubles  # [MAX_INPUTS, 2]: of each one's value and moving average.
    bias: Doubles
    settling: Doubles  # The readings after a cut before it is predicted.
    neighbours: Indices  # [group, width]: the channels from which a group's motion is predicted.
    group: Indices  # −1 if its motion is not predicted.
    motion: Doubles  # [width × FEATURES + 1]: the weights, and a bias.
    activity: Doubles  # The usual size of a command's z, or of a sensor's predicted steps.
    centres: Doubles  # [SIGNALS]
    bounds: Doubles  # [SIGNALS]: see `bounded`.
    tolerances: Doubles  # [SIGNALS, RATES]; infinite where a signal is not watched.
    calibration: Doubles  # [SIGNALS]: the offset that another machine of its kind may start with,
    drift: Doubles  # [SIGNALS]: and how much further any may creep.
    beat: Doubles  # [2]: the z below and above which its rhythm swings.
    longest: Doubles  # [3]: the counts' greatest normal values,
    patience: Doubles  # [3]: and their tolerances.


def blank_limits(channels: int, groups: int = 0, width: int = 0) -> Limits:
    """Return limits that nothing exceeds."""
    return Limits(
        mean=np.zeros(channels),
        scale=np.ones(channels),
        span=np.zeros((channels, 2)),
        plausible=np.tile([-np.inf, np.inf], (channels, 1)),
        decimal=np.ones(channels),
        fine_step=np.zeros(channels),
        stale=np.full(channels, np.inf),
        is_command=np.zeros(channels, np.bool_),
        is_excusable=np.zeros(channels, np.bool_),
        is_driven=np.zeros(channels, np.bool_),
        autoregression=np.zeros((channels, 2)),
        inputs=np.full((channels, MAX_INPUTS), -1, np.int64),
        weights=np.zeros((channels, MAX_INPUTS, 2)),
        bias=np.zeros(channels),
        settling=np.zeros(channels),
        neighbours=np.full((groups, width), -1, np.int64),
        group=np.full(channels, -1, np.int64),
        motion=np.zeros((channels, width * FEATURES + 1)),
        activity=np.full(channels, np.inf),
        centres=np.zeros((channels, SIGNALS)),
        bounds=np.full((channels, SIGNALS), np.inf),
        tolerances=np.full((channels, SIGNALS, len(RATES)), np.inf),
        calibration=np.zeros((channels, SIGNALS)),
        drift=np.zeros((channels, SIGNALS)),
        beat=np.zeros((channels, 2)),
        longest=np.full((channels, 3), np.inf),
        patience=np.full((channels, 3), np.inf),
    )


@compiler.inline
def bounded(x: float, bound: float) -> float:
    """Keep the order of values, but under twice the bound, so that an alarm ends with its fault."""
    return x if abs(x) <= bound else math.copysign(bound * (2.0 - bound / abs(x)), x)


@compiler.inline
def shrunk(x: float, doubt: float) -> float:
    """Move x towards 0 by the doubt, and no further. NaN stays NaN."""
    return 0.0 if abs(x) <= doubt else x - math.copysign(doubt, x)
