"""Learn what is normal from stretches of a machine's sound running.

Whatever is too rare in them to shape the tolerances, such as a start-up, becomes an exemption.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from horde.alarms.channels import Doubles
from horde.alarms.detector import Detector
from horde.alarms.exemptions import COUNT_MARGIN, NONE, exemption_of, merged
from horde.alarms.joint_limits import learn_jointly, usual_size
from horde.alarms.limits import (
    DURATION,
    HELD,
    LEVEL,
    RELATION,
    TRACES,
    Flags,
    Limits,
    Z,
    blank_limits,
)
from horde.alarms.normal import Normal
from horde.alarms.own_limits import (
    MIN_READINGS,
    STILL_TOLERANCE,
    learn_own,
    learn_rhythm,
    learn_scale,
)
from horde.alarms.predicting import MEMORY, predict
from horde.alarms.responses import Responses, learn_responses
from horde.alarms.sample import BLOCK, Stretches
from horde.alarms.siblings import gain_offsets, level_out
from horde.alarms.tasks import Tasks, learn_tasks
from horde.errors import InvalidInput
from horde.spec import Spec
from horde.study.pace import one_thread

MIN_FRAMES = 200
NEIGHBOURS = 128  # Predictions are made within groups of so many sensors' channels.
DRIFTS = {LEVEL: 5.0, RELATION: 1.0}  # In tolerances.
_BATCH = 1024


def learn_normal(stretches: Stretches, spec: Spec) -> Normal:
    """Raise `InvalidInput` if the stretches hold too little."""
    if (count := len(stretches.x)) < MIN_FRAMES:
        raise InvalidInput(
            f"{count:,} frames are too few to learn what is normal from. It takes {MIN_FRAMES} "
            f"({MIN_FRAMES / spec.rate_hz:.3g} s at {spec.rate_hz:g} Hz), and better a few "
            "thousand that show all that the machine usually does"
        )
    watched = np.flatnonzero(np.isfinite(stretches.x).sum(axis=0) >= MIN_READINGS)
    channels, x = [stretches.channels[c] for c in watched], stretches.x.take(watched, axis=1)
    if all(channel.is_command for channel in channels):
        raise InvalidInput(
            f"no number, array or category has the {MIN_READINGS} readings that it takes to learn "
            "what is normal"
        )
    robots = len(np.unique(stretches.robots))
    levelled = x.copy()
    for c, channel in enumerate(channels if robots > 1 else ()):
        if channel.part == "number":
            level_out(levelled[:, c], stretches.robots)
    with one_thread():  # Or it would take the cores from a streaming robot.
        limits, responses, tasks = _learn_limits(
            stretches._replace(channels=channels, x=levelled), spec
        )
    longest_gap = float(np.fmax.reduce(stretches.gaps, initial=1 / spec.rate_hz))
    measured_hz = rate_of(stretches.gaps) or spec.rate_hz
    timing = spec.rate_hz, measured_hz, longest_gap
    normal = Normal(channels, limits, responses, tasks, NONE, *timing, stretches.seen, robots)
    edges = np.union1d(range(0, count, _BATCH), np.flatnonzero(np.diff(stretches.robots)) + 1)
    batches = [
        (stretches.robots[a], x[a:b], stretches.firsts[a:b]) for a, b in pairwise([*edges, count])
    ]
    normal = with_exemptions(normal, spec, batches)
    if len(normal.exemptions):  # A second round finds what they do not yet cover.
        normal = with_exemptions(normal, spec, batches)
    durations = normal.exemptions[:, DURATION]
    durations[durations >= COUNT_MARGIN * BLOCK / 2] *= stretches.seen / count  # Part went unseen.
    return normal


def with_exemptions(
    normal: Normal, spec: Spec, batches: Iterable[tuple[Hashable, Doubles, Flags]]
) -> Normal:
    """Exempt every alarm in these batches of normal running: a robot, its readings and `firsts`."""
    detectors = defaultdict[Hashable, Detector](lambda: Detector(normal, spec))
    table = normal.exemptions
    for robot, x, firsts in batches:
        if ended := detectors[robot].judge_readings(x, firsts).ended:
            table = merged([table, *map(exemption_of, ended)])
    lasting = (each.evidence for each in detectors.values() if each.evidence.blamed.any())
    table = merged([table, *map(exemption_of, lasting)])
    return replace(normal, exemptions=table)


def rate_of(gaps: Doubles) -> float | None:
    """Return the frames a second, without pauses. Several frames may share a time."""
    if not len(ticks := gaps[gaps > 0]):
        return None
    return float(1 / gaps[(gaps >= 0) & (gaps <= 3 * np.median(ticks))].mean())


def _learn_limits(stretches: Stretches, spec: Spec) -> tuple[Limits, Responses, Tasks]:
    channels, x = stretches.channels, stretches.x
    parts = np.array([channel.part for channel in channels])
    is_command = np.array([channel.is_command for channel in channels])
    sensors, commands = np.flatnonzero(~is_command), np.flatnonzero(is_command)
    groups = [np.r_[sensors[i : i + NEIGHBOURS], commands] for i in sensors[::NEIGHBOURS]]
    limits = blank_limits(len(channels), len(groups), len(groups[0]))
    limits.is_command[:], limits.is_excusable[:] = is_command, True
    steps = np.array([learn_scale(limits, c, x[:, c], own, spec) for c, own in enumerate(channels)])
    traces = np.empty((*x.shape, TRACES), np.float32)
    predict(limits, 0.0, x, stretches.firsts, np.zeros((len(channels), MEMORY)), traces)
    for c, step in enumerate(steps):
        learn_own(limits, c, traces[:, c].astype(float), step, stretches.seen / len(x))
    for g, group in enumerate(groups):
        learn_jointly(limits, g, group, parts != "is", traces, steps)
    is_measured = (parts == "number") & limits.span.any(axis=1)
    limits.calibration[:] = gain_offsets(limits, channels, most=1.0, norm=2)
    for signal, drift in DRIFTS.items():
        tolerances = limits.tolerances[:, signal, 1]
        limits.drift[:, signal] = np.where(
            is_measured & (tolerances < np.inf), drift * tolerances, 0
        )
    for c in commands.tolist():  # One that was never given makes the task a new one.
        usual = max(usual_size(traces[:, c, HELD].astype(float), 0.99), 1.0)
        limits.activity[c] = usual if limits.span[c].any() else STILL_TOLERANCE
    strides = np.diff(stretches.steps, prepend=0)
    end_to_end = np.cumsum(np.where(np.diff(stretches.robots, prepend=0), 1, strides))
    for c in sensors.tolist():
        learn_rhythm(limits, c, traces[:, c, Z], end_to_end, spec.rate_hz)
    return limits, learn_responses(limits, traces), learn_tasks(limits, traces)
