"""Which channel is to blame, given scores[channel, symptom]."""

from horde.alarms.channels import Doubles, compiler
from horde.alarms.limits import AT_ODDS, BROKEN, RELEASE, UNEXPECTED, Limits

_FADING = 0.97  # Of a peak, in each frame.


@compiler.inline
def own_symptom(scores: Doubles) -> int:
    """Return the strongest of those that involve no other channel."""
    strongest = 0
    for s in range(AT_ODDS):
        if scores[s] > scores[strongest]:
            strongest = s
    return strongest


@compiler.inline
def trace_back(limits: Limits, scores: Doubles, peaks: Doubles) -> None:
    """A fault often begins with a symptom of the sensor's own, which passes. Its peak is kept for
    as long as the sensor's predictions fail, and it shares in any broken relation that reads it."""
    for c in range(len(scores)):
        for other in limits.inputs[c]:
            if other >= 0 and peaks[other] > max(peaks[c], 1.0) and not limits.is_command[other]:
                scores[other, AT_ODDS] = max(scores[other, AT_ODDS], scores[c, AT_ODDS])
    for c in range(len(scores)):
        is_failing = max(scores[c, AT_ODDS], scores[c, UNEXPECTED]) > RELEASE
        peak = peaks[c] if is_failing else _FADING * peaks[c]
        peaks[c] = max(scores[c, own_symptom(scores[c])], peak)


@compiler.inline
def blame(
    limits: Limits, scores: Doubles, threshold: float, peaks: Doubles, suspicion: Doubles
) -> tuple[int, int]:
    """Return the channel most to blame, and its symptom.

    A faulty sensor spoils its neighbours' predictions too, so a symptom of its own comes first.
    Failing that, a channel is the more suspect, the more of the relations that rest on it are
    broken, and the nearer it has come to a symptom of its own since they broke. Motion comes last.
    """
    culprit = symptom = mover = suspect = 0
    most = 0.0
    for c in range(len(scores)):
        s = own_symptom(scores[c])
        own, odds = scores[c, s], scores[c, AT_ODDS]
        if own > scores[culprit, symptom]:
            culprit, symptom = c, s
        motion = scores[c, UNEXPECTED]
        weight = max(peaks[c], 1.0) if motion > RELEASE else 1.0
        motion = min(motion, threshold) * weight + 0.1 * motion
        if motion > most:
            mover, most = c, motion
        suspicion[c] = min(odds, BROKEN) * (1.0 + peaks[c]) + 0.1 * odds
    if scores[culprit, symptom] > threshold:
        return culprit, symptom
    for c in range(len(scores)):
        other = limits.inputs[c, 0]
        if other >= 0:
            broken = min(scores[other, AT_ODDS], BROKEN)
            suspicion[other] += 0.5 * (min(scores[c, AT_ODDS], broken) - 0.5 * broken)
    for c in range(len(scores)):
        if suspicion[c] > suspicion[suspect]:
            suspect = c
    if scores[suspect, AT_ODDS] > scores[culprit, symptom]:
        culprit, symptom = suspect, AT_ODDS
    if scores[culprit, symptom] < min(scores[mover, UNEXPECTED], threshold):
        return mover, UNEXPECTED
    return culprit, symptom
