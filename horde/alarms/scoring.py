"""Hold what `predict` found against the limits, and say what is to blame.

Six signals are watched for each channel:

    level     z                                      relation  its residual
    noise     |its innovation|                       scatter   |its residual|
    dropouts  1 where it is missing, else 0          motion    |its surprise|

Each has moving averages, whose distance from their normal centre is divided by a tolerance. So are
three counts: the readings in a row that were equal, the frames in a row without one, and those
since its rhythm last swung. These are the scores, and the anomaly is the largest of them.

A level or a noise that the predictions account for is only news. So is an offset that came slowly.
No limit ever changes here. The slopes of responses.py count as motion.
"""

from typing import NamedTuple

import numpy as np

from horde.alarms.blame import blame, own_symptom, trace_back
from horde.alarms.channels import Doubles, compiler
from horde.alarms.limits import (
    ABSENT,
    AT_ODDS,
    AVERAGE,
    BROKEN,
    CHANNEL,
    COUNTS,
    DROPOUTS,
    DURATION,
    DWELL,
    EXPECTED,
    EXPECTED_MOVE,
    HEIGHT,
    HELD,
    HIGH,
    INNOVATION,
    KEY,
    LEVEL,
    LOW,
    MISSING,
    MOTION,
    NOISE,
    NOISY,
    OFF_BEAT,
    OVER,
    RATES,
    REACH,
    RELATION,
    RELEASE,
    RESIDUAL,
    ROUNDING,
    SCATTER,
    SETTLING,
    SIGNALS,
    STILL,
    STUCK,
    SURPRISE,
    SYMPTOM,
    SYMPTOMS,
    UNDER,
    UNEXPECTED,
    Flags,
    Indices,
    Limits,
    Traces,
    Z,
    bounded,
    shrunk,
)

PERSISTENCE = 3  # Frames for which a score must last to count.
CREEP = 1 / 1000  # The fastest that an offset is followed, in tolerances a frame.
GAIN_ERROR = 0.04  # Between two machines of one kind, in what a relation foretells.
NEWS = ("drift", "new task")
_MOST_COUNTED, SLOW_CAP = 6.0, 1.25  # In tolerances.
_CALIBRATING = 96  # For so many values, an offset is followed even during an alarm.
_FOLLOWING = 1 / 128  # The rate at which an offset creeps after the middle average.
_CHANCE = 0.33  # So much of a calibration, in tolerances, is put down to chance and not allowed.
_UNREST = 128.0  # The frames for which a channel's exemptions hold after it was last disturbed.
_LONGEST_IDLE = 32  # A prediction that has not been made for longer neither blames nor excuses.
_OUTSIDE = 0.1  # A level is news so far beyond its normal range, as a share of that.

_STRANGE = 2.0  # Commands that are stranger make a new task. See `_allow_for_task` for the rest.
_TRIAL, _TASK_MARGIN, _HEAD_START = 128.0, 2.0, 32.0
_OF_THE_TASK = (HIGH, LOW, NOISY, AT_ODDS, UNEXPECTED)

# What is kept of a signal, after its averages: its offset, its values so far, the frames since the
# last, and its score.
OFFSET, SEEN, IDLE, SCORE = range(len(RATES), len(RATES) + 4)


class Scoring(NamedTuple):
    """What one stream's frames so far mean for its next."""

    signals: Doubles  # [channel, SIGNALS, SCORE + 1]
    zeros: Doubles  # [channel, 2, 2]: see `_zero`; for the level, and for the relation.
    peaks: Doubles  # [channel]: see `trace_back`.
    unrest: Doubles  # [channel]: the frames for which its exemptions still hold.
    runs: Doubles  # [channel, symptom]: the frames in a row with a score over RELEASE.
    task: Doubles  # [2]: see `_allow_for_task`.
    recent: Doubles  # The last few of the greatest scores, and then the anomaly.


class Evidence(NamedTuple):
    """What an alarm has shown so far."""

    blamed: Doubles  # [channel]: the frames at which it was most to blame,
    reach: Doubles  # its greatest |z|, if it has a normal level,
    over: Doubles  # and its relation's greatest score upwards,
    under: Doubles  # and downwards.
    suspected: Doubles  # [channel, symptom]: the frames at which it had that symptom,
    heights: Doubles  # its greatest score,
    durations: Doubles  # and its longest run.


def new_scoring(channels: int) -> Scoring:
    signals, runs = np.zeros((channels, SIGNALS, SCORE + 1)), np.zeros((channels, len(SYMPTOMS)))
    zeros, (peaks, unrest) = np.zeros((channels, 2, 2)), np.zeros((2, channels))
    return Scoring(signals, zeros, peaks, unrest, runs, np.zeros(2), np.zeros(PERSISTENCE))


def no_evidence(channels: int) -> Evidence:
    return Evidence(*np.zeros((4, channels)), *np.zeros((3, channels, len(SYMPTOMS))))


@compiler.inline
def _past(x: float, offset: float, slack: float) -> float:
    """Return how far x lies outside the range from 0 to the offset, widened by the slack."""
    return x - min(max(x, min(offset, 0.0) - slack), max(offset, 0.0) + slack)


@compiler.inline
def _memory(count: float) -> float:
    """Return what a mean of so many values divides the next by. The first count for little."""
    return max(min(count, 8.0), count - SETTLING)


@compiler.inline
def _zero(value: float, tolerance: float, leeway: float, own: Doubles) -> float:
    """Return what a sibling's value counts from, with a mean and its count kept in `own`.

    That is the mean of its first values within the leeway, unless the normal machine's showed as
    much. But it is no fault to read as that machine did.
    """
    if not leeway or tolerance == np.inf:
        return 0.0
    if own[1] < _CALIBRATING and abs(value) <= leeway + 2.0 * tolerance:
        own[1] += 1.0
        own[0] += (value - own[0]) / _memory(own[1])
    reach = min(2.0 * abs(shrunk(own[0], tolerance / 2)), leeway)
    zero = min(max(own[0], -reach), reach)
    return 0.0 if abs(value) < abs(value - zero) else zero


@compiler.inner
def _score(limits: Limits, c: int, signal: int, value: float, slack: float, own: Doubles) -> float:
    """Take in a signal's value, if it has one. Return the furthest average, in tolerances.

    While that is under 1, the offset follows: as the mean of all values within the calibration,
    and by creeping within the drift.
    """
    own[IDLE] += 1.0
    if value != value:
        return float(own[SCORE])
    deviation = bounded(value - limits.centres[c, signal], limits.bounds[c, signal])
    own[SEEN], own[IDLE] = own[SEEN] + 1.0, 0.0
    room, offset = limits.calibration[c, signal], own[OFFSET]
    if (abs(own[SCORE]) < 1.0 or own[SEEN] <= _CALIBRATING) and limits.drift[c, signal]:
        pace = CREEP * limits.tolerances[c, signal, 1]
        mean = offset + (deviation - offset) / _memory(own[SEEN])
        offset = min(max(mean, min(offset, -room)), max(offset, room))
        furthest = max(room + limits.drift[c, signal], abs(offset))
        offset += min(max(_FOLLOWING * (own[1] - offset), -pace), pace)
        own[OFFSET] = min(max(offset, -furthest), furthest)
    chance = _CHANCE * limits.tolerances[c, signal, 1] if abs(own[OFFSET]) <= room else 0.0
    own[SCORE], offset = 0.0, shrunk(own[OFFSET], chance)
    for r in range(len(RATES)):
        own[r] += RATES[r] * (deviation - own[r])
        score = _past(own[r], offset, slack) / limits.tolerances[c, signal, r]
        if (abs(score) if signal in (LEVEL, RELATION) else score) > abs(own[SCORE]):
            own[SCORE] = score
    slowest = len(RATES) - 1  # It is kept low, or an alarm would outlast its fault by far.
    own[slowest] = min(own[slowest], SLOW_CAP * limits.tolerances[c, signal, slowest])
    return float(own[SCORE])


@compiler.inline
def _examine(
    limits: Limits, leeway: Doubles, c: int, now: Traces, state: Scoring, scores: Doubles
) -> tuple[int, float]:
    """Fill scores[SYMPTOMS] for one channel, and take its zeros out of `now`.

    Return which of NEWS it has, or −1; and how far its level is beyond its normal range.
    """
    signals, tolerances = state.signals[c], limits.tolerances[c, :, 1]
    zero = _zero(now[Z], tolerances[LEVEL], leeway[c, LEVEL], state.zeros[c, 0])
    parting = _zero(now[RESIDUAL], tolerances[RELATION], leeway[c, RELATION], state.zeros[c, 1])
    now[Z] -= zero
    now[RESIDUAL] -= parting
    now[EXPECTED] = zero if limits.inputs[c, 0] < 0 else now[EXPECTED] + parting
    centre, level_signal = limits.centres[c, LEVEL], signals[LEVEL]
    z = centre + shrunk(now[Z] - centre, now[ROUNDING])
    if limits.is_driven[c] and abs(level_signal[SCORE]) < 1.0:  # It goes where it is driven.
        if abs(z - centre) < limits.tolerances[c, LEVEL, 1] / 2:
            level_signal[OFFSET] = z - centre
        elif now[EXPECTED_MOVE] == now[EXPECTED_MOVE]:
            level_signal[OFFSET] += now[EXPECTED_MOVE]
    level = _score(limits, c, LEVEL, z, 0.0, level_signal)
    noise = _score(limits, c, NOISE, abs(np.float64(now[INNOVATION])), 0.0, signals[NOISE])
    slack = GAIN_ERROR * (0.5 + max(abs(now[HELD] - zero), abs(now[AVERAGE] - zero)))
    slack, residual = slack * limits.is_excusable[c], np.float64(now[RESIDUAL])
    relation = _score(limits, c, RELATION, residual, slack, signals[RELATION])
    scatter = abs(_past(residual, signals[RELATION, OFFSET], slack))
    odds = max(abs(relation), _score(limits, c, SCATTER, scatter, 0.0, signals[SCATTER]))
    motion = _score(limits, c, MOTION, abs(np.float64(now[SURPRISE])), 0.0, signals[MOTION])
    is_missing = 1.0 if now[COUNTS + MISSING] else 0.0
    dropouts = _score(limits, c, DROPOUTS, is_missing, 0.0, signals[DROPOUTS])

    low, high = limits.span[c, 0], limits.span[c, 1]
    beyond = max(low - centre - level_signal[1], centre + level_signal[1] - high)
    is_outside = abs(level_signal[1]) > limits.tolerances[c, LEVEL, 1] or (
        beyond > _OUTSIDE * (high - low) > 0.0 and limits.bounds[c, LEVEL] < np.inf
    )
    is_explained = limits.is_command[c] or limits.is_driven[c] or limits.inputs[c, 0] >= 0
    news = -1
    if noise > 1.0 or (is_outside and is_explained):
        news = 1
    elif is_outside or abs(signals[RELATION, 1]) > tolerances[RELATION] + slack:
        news = 0

    if limits.is_excusable[c]:
        if signals[RELATION, IDLE] > _LONGEST_IDLE:
            odds *= is_missing
        elif limits.inputs[c, 0] >= 0 and odds <= 1.0:
            level = min(max(level, -odds / 2), odds / 2)
        if signals[MOTION, IDLE] > _LONGEST_IDLE:
            motion = 0.0
        elif limits.group[c] >= 0 and motion <= 1.0:
            noise = min(noise, motion)
    scores[HIGH], scores[LOW], scores[NOISY] = max(level, 0.0), max(-level, 0.0), noise
    scores[STILL] = min(now[COUNTS + STUCK] / limits.patience[c, STUCK], _MOST_COUNTED)
    scores[OFF_BEAT] = min(now[COUNTS + DWELL] / limits.patience[c, DWELL], BROKEN)
    absence = min(now[COUNTS + MISSING] / limits.patience[c, MISSING], _MOST_COUNTED)
    scores[ABSENT], scores[AT_ODDS], scores[UNEXPECTED] = max(absence, dropouts), odds, motion
    if limits.is_command[c]:
        for s in range(len(scores)):
            scores[s] = 0.0
    return news, np.inf if limits.is_command[c] else beyond / max(high - low, 1.0)


@compiler.inline
def _allow_for_task(
    is_moved: Flags, strange: Doubles, alarmed: Doubles, task: Doubles, scores: Doubles
) -> None:
    """What was fitted to a routine may not hold under other commands. Their first frames show how
    well it does, and the sensors that the routine moved may then score twice what any did there.

    An alarm that was on before goes on. `task` has the frames of that trial so far, and the factor.
    """
    if strange[0] <= _STRANGE:
        task[0] = task[1] = 0.0
        return
    task[0] = 0.0 if strange[1] > _STRANGE else task[0] + 1.0
    frames = 0.0
    for each in alarmed:
        frames += each
    for c in range(len(scores)):
        for s in _OF_THE_TASK:
            if is_moved[c] and task[0] < _TRIAL and frames < _HEAD_START:
                task[1] = max(task[1], _TASK_MARGIN * scores[c, s] * (scores[c, s] > RELEASE))
    for c in range(len(scores)):
        for s in _OF_THE_TASK:
            scores[c, s] /= max(task[1] * is_moved[c], 1.0)


@compiler.inline
def _exempt(exemptions: Doubles, now: Traces, raw: Doubles, state: Scoring, out: Doubles) -> None:
    for row in exemptions:
        key, c, s = int(row[KEY]), int(row[CHANNEL]), int(row[SYMPTOM])
        is_alike = state.unrest[key] > 0.0 and not abs(now[key, Z]) > row[REACH]
        is_alike &= -row[UNDER] <= state.signals[key, RELATION, SCORE] <= row[OVER]
        if is_alike and state.runs[c, s] <= row[DURATION]:
            out[c, s] = min(out[c, s], raw[c, s] / row[HEIGHT])


@compiler.entry
def score(
    limits: Limits,
    leeway: Doubles,
    is_moved: Flags,
    exemptions: Doubles,
    traces: Traces,
    slopes: Traces,
    strange: Doubles,
    state: Scoring,
    evidence: Evidence,
    anomalies: Doubles,
    findings: Indices,
) -> int:
    """Judge frames up to the first after an alarm, or else all. Return how many that were.

    findings[frame] gets the channel most to blame and its symptom, then a channel with news and
    which of NEWS that is, or −1. A new task may have no channel.
    """
    raw, scores = np.empty_like(state.runs), np.empty_like(state.runs)
    suspicion, recent, runs = np.empty_like(state.peaks), state.recent, state.runs
    for t in range(len(traces)):
        worst, furthest, threshold = 0.0, 0.0, RELEASE if recent[-1] > 1.0 else 1.0
        findings[t, 2] = findings[t, 3] = -1
        for c in range(len(raw)):
            news, beyond = _examine(limits, leeway, c, traces[t, c], state, raw[c])
            if news > findings[t, 3] or (0 <= news == findings[t, 3] and beyond > furthest):
                findings[t, 2], findings[t, 3], furthest = c, news, beyond
            slope = max(abs(slopes[t, c, 0]), abs(slopes[t, c, 1]))
            raw[c, UNEXPECTED] = max(raw[c, UNEXPECTED], slope)
        if strange[t, 0] > _STRANGE and findings[t, 3] < 1:
            findings[t, 2], findings[t, 3] = -1, 1
        _allow_for_task(is_moved, strange[t], evidence.blamed, state.task, raw)
        trace_back(limits, raw, state.peaks)
        for c in range(len(raw)):
            own = 0.0
            for s in range(len(SYMPTOMS)):
                runs[c, s] = (runs[c, s] + 1.0) * (raw[c, s] > RELEASE)
                scores[c, s], own = raw[c, s], max(own, raw[c, s])
            # A count was never over a third of its patience, so it tells sooner than the rest.
            is_disturbed = max(own, 2.0 * raw[c, STILL], 2.0 * raw[c, ABSENT]) > RELEASE
            state.unrest[c] = _UNREST if is_disturbed else max(state.unrest[c] - 1.0, 0.0)
            worst = max(worst, own)
        if worst > 1.0:  # It is an alarm, or else known.
            findings[t, 2] = findings[t, 3] = -1
        if worst > RELEASE and len(exemptions):
            _exempt(exemptions, traces[t], raw, state, scores)
            worst = 0.0
            for c in range(len(raw)):
                for s in range(len(SYMPTOMS)):
                    worst = max(worst, scores[c, s])
        lasting = worst
        for i in range(PERSISTENCE - 1):
            lasting = min(lasting, recent[i])
            recent[i] = recent[i + 1] if i < PERSISTENCE - 2 else worst
        anomalies[t] = recent[-1] = lasting / threshold
        culprit, symptom = blame(limits, scores, threshold, state.peaks, suspicion)
        findings[t, 0], findings[t, 1] = culprit, symptom
        if recent[-1] <= 1.0:
            if threshold < 1.0:
                return t + 1
            continue
        evidence.blamed[culprit] += 1.0
        for c in range(len(raw)):
            s = symptom if c == culprit else own_symptom(scores[c])
            evidence.suspected[c, s] += c == culprit or scores[c, s] > 1.0
            reach = abs(traces[t, c, Z]) if limits.bounds[c, LEVEL] < np.inf else np.inf
            if reach > evidence.reach[c]:
                evidence.reach[c] = reach
            evidence.over[c] = max(evidence.over[c], state.signals[c, RELATION, SCORE])
            evidence.under[c] = max(evidence.under[c], -state.signals[c, RELATION, SCORE])
            for s in range(len(SYMPTOMS)):
                evidence.heights[c, s] = max(evidence.heights[c, s], raw[c, s])
                evidence.durations[c, s] = max(evidence.durations[c, s], runs[c, s])
    return len(traces)


@compiler.entry
def smooth(values: Doubles, rate: float) -> Doubles:
    """Return a moving average that begins at zero, as those of `score` do."""
    averages, average = np.empty(len(values)), 0.0
    for t in range(len(values)):
        average += rate * (values[t] - average)
        averages[t] = average
    return averages
