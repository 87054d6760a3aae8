"""Learn the limits that concern one channel alone: its scale, noise, counts and rhythm."""

import numpy as np

from horde.alarms.channels import Doubles, SensorChannel
from horde.alarms.exemptions import COUNT_EXTRA, COUNT_MARGIN
from horde.alarms.limits import (
    COUNTS,
    DROPOUTS,
    DWELL,
    INNOVATION,
    LEVEL,
    MISSING,
    NOISE,
    STUCK,
    Indices,
    Limits,
    Traces,
    Z,
)
from horde.alarms.predicting import FINEST_DECIMAL, GLITCH_FRAMES
from horde.alarms.sample import BLOCK
from horde.alarms.tolerances import LEAST_TOLERANCE, learn_signal
from horde.spec import Spec

MIN_READINGS = 50
DENSE = 0.7  # A channel that is read at this share of the frames is expected at each.
LEAST_DROPOUTS = 0.5
STILL_TOLERANCE = 0.05  # For a channel that never moved: of its range, or else of its value.
WILD = 10.0  # A reading so many spans beyond nearly all the others is a glitch, and is left out.
LEAST_CYCLES, LEAST_PERIOD, REGULARITY = 5, 16, 0.2
SCHEDULE_SECONDS = 60.0  # A rhythm that is faster may just be that of one task.
LONGEST_REST = 4  # The periods for which a schedule may pause, as over a weekend.
DWELL_MARGIN = 2.0
FEW_LEVELS = 16


def learn_scale(limits: Limits, c: int, x: Doubles, channel: SensorChannel, spec: Spec) -> float:
    """Take the glitches out of `x`, and return the least change in z that its readings show."""
    low, high = np.nanquantile(x, [0.005, 0.995], method="nearest")
    low, high = low - WILD * (high - low), high + WILD * (high - low)
    glitches = (x < low) | (x > high)
    if glitches.any() and (low < high or glitches.sum() <= GLITCH_FRAMES):
        x[glitches], limits.plausible[c] = np.nan, (low, high)
    if np.isfinite(x).mean() >= DENSE:
        limits.stale[c] = GLITCH_FRAMES
    x = x[np.isfinite(x)]
    values = np.unique(x)
    limits.decimal[c] = _decimal_of(values)
    if len(values) == 1:
        sensor = None if channel.is_command else spec.sensors[channel.sensor]
        span = sensor.range if sensor and not sensor.angle else None
        limits.mean[c], limits.scale[c] = values[0], np.ptp(span) if span else abs(values[0]) or 1.0
        return STILL_TOLERANCE
    limits.mean[c], limits.scale[c] = x.mean(), max(x.std(), np.ptp(x) / 1000)  # Squares underflow.
    limits.span[c] = (values[[0, -1]] - limits.mean[c]) / limits.scale[c]
    # A reading that is rounded may settle one step away. A flag has no such steps.
    step = 0 if values.tolist() == [0, 1] else np.diff(values).min()
    return float(1.05 * step / limits.scale[c])


def _decimal_of(values: Doubles) -> float:
    decimal = 1.0
    while decimal >= FINEST_DECIMAL / 2:
        units = values / decimal
        if (abs(units - np.rint(units)) <= np.minimum(2e-7 * abs(units), 0.01)).all():
            return decimal
        decimal /= 10
    return 0.0


def learn_own(limits: Limits, c: int, traces: Doubles, step: float, stride: float) -> None:
    """Set the limits that concern one channel alone. Its innovations are still plain steps."""
    z, steps = traces[np.isfinite(traces[:, Z])][:, [Z, INNOVATION]].T
    joined = np.flatnonzero(np.isfinite(steps))  # The readings that follow three others.
    steps, least = steps[joined], max(step, LEAST_TOLERANCE)
    moves = steps[steps != 0]
    if len(moves) < 10 or abs(np.sign(moves).mean()) < 0.9:  # An odometer has no normal level.
        learn_signal(limits, c, LEVEL, z, least)
    if len(steps) >= MIN_READINGS:
        lagged = np.array([z[joined - 1] - z[joined - 2], z[joined - 2] - z[joined - 3], steps])
        gram = lagged @ lagged.T
        ridge = (1e-4 * gram[2, 2] + LEAST_TOLERANCE**2) * np.eye(2)
        limits.autoregression[c] = a = np.linalg.solve(gram[:2, :2] + ridge, gram[:2, 2])
        learn_signal(limits, c, NOISE, abs(steps - a @ lagged[:2]), max(step, least / 2))
    learn_signal(limits, c, DROPOUTS, 1.0 * np.isnan(traces[:, Z]), LEAST_DROPOUTS)

    longest = traces[:, COUNTS : COUNTS + DWELL].max(axis=0)
    limits.longest[c, :DWELL] = longest * np.where(longest >= BLOCK / 2, stride, 1)  # Part unseen.
    limits.patience[c, :DWELL] = COUNT_MARGIN * limits.longest[c, :DWELL] + COUNT_EXTRA
    if np.isinf(limits.stale[c]):
        limits.stale[c] = limits.longest[c, MISSING]
    if len(moves) < 5:  # It may well stand still for good.
        limits.patience[c, STUCK] = np.inf
    else:
        if 2 < len(np.unique(z)) <= FEW_LEVELS:  # It rests while the truth stays within one step.
            limits.patience[c, STUCK] *= min(np.sqrt(len(steps) / len(moves)), COUNT_MARGIN)
        limits.fine_step[c] = np.quantile(abs(moves), 0.25)


def learn_rhythm(limits: Limits, c: int, z: Traces, steps: Indices, rate_hz: float) -> None:
    """Watch a rhythm that was regular, unless it may be that of what the robot was told to do."""
    low, high = np.nanquantile(z, [0.01, 0.99])
    beat = low + (high - low) * np.array([0.35, 0.65])
    beyond = np.flatnonzero((z < beat[0]) | (z > beat[1]))
    swings = steps[beyond[1:][np.diff(z[beyond] > beat[1])]]
    if len(periods := np.diff(swings[::2])) < LEAST_CYCLES:
        return
    period, inputs = np.median(periods), limits.inputs[c][limits.inputs[c] >= 0]
    if period < LEAST_PERIOD or np.mean(abs(periods / period - 1) < REGULARITY) < 0.75:
        return
    if limits.is_command[inputs].any() or (limits.is_driven[c] and limits.is_command.any()):
        return
    longest, schedule = np.diff([0, *swings, steps[-1]]).max(), SCHEDULE_SECONDS * rate_hz
    if longest > (LONGEST_REST if period >= schedule else 1) * period:
        return
    if period < schedule and (len(inputs) or limits.is_driven[c]):
        return
    limits.beat[c], limits.longest[c, DWELL] = beat, longest
    least = min(COUNT_MARGIN * float(period), schedule)
    limits.patience[c, DWELL] = max(DWELL_MARGIN * float(longest) + COUNT_EXTRA, least)
