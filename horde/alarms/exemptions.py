"""Behaviour that would be an alarm, but is known to be normal: as tables, laid out in limits.py.

An exemption is made from an alarm's evidence. It lets the same symptoms come again, somewhat
higher and for longer, while the sensor that was to blame is disturbed and reads about as it did.
"""

from collections.abc import Iterable

import numpy as np

from horde.alarms.channels import Doubles
from horde.alarms.limits import (
    ABSENT,
    CHANNEL,
    DURATION,
    EXEMPTION,
    HEIGHT,
    KEY,
    OFF_BEAT,
    REACH,
    STILL,
    SYMPTOM,
)
from horde.alarms.scoring import RELEASE, Evidence

MARGIN = 1.5  # More than 1 / RELEASE, so that an alarm that is exempted ends.
COUNT_MARGIN, COUNT_EXTRA = 3.0, 20.0  # A count may be so many times its normal, and so much more.
_STEADY = 64  # The frames for which a symptom must last to be taken as a state, not an event.
_KEY_SHARE = 0.2  # Of the blame that the sensor most to blame has had.
_MOST_KEYS = 4

NONE = np.empty((0, EXEMPTION))


def exemption_of(evidence: Evidence, *, states: bool = False, lasting: bool = False) -> Doubles:
    """With `states`, a symptom that lasted for most of the alarm may last for ever, unless it is
    itself a count. If the alarm is still `lasting`, any that lasted so may."""
    channels, symptoms = np.nonzero(evidence.heights > RELEASE)
    durations = evidence.durations[channels, symptoms]
    is_endless = durations >= evidence.blamed.sum() / 2
    if not lasting:
        is_endless &= (
            states & (durations >= _STEADY) & ~np.isin(symptoms, [ABSENT, STILL, OFF_BEAT])
        )
    rows = np.empty((len(channels), EXEMPTION))
    rows[:, CHANNEL], rows[:, SYMPTOM] = channels, symptoms
    rows[:, HEIGHT] = MARGIN * evidence.heights[channels, symptoms]
    rows[:, DURATION] = np.where(is_endless, np.inf, COUNT_MARGIN * durations + COUNT_EXTRA)
    tables = []
    for key in np.argsort(-evidence.blamed)[:_MOST_KEYS]:
        if evidence.blamed[key] >= _KEY_SHARE * evidence.blamed.max():
            rows[:, KEY], rows[:, REACH] = key, MARGIN * evidence.reach[key] + 1
            tables.append(rows.copy())
    return np.concatenate(tables)


def merged(tables: Iterable[Doubles]) -> Doubles:
    """Return one table with a row for each key, channel and symptom, which allows what any did."""
    rows = np.concatenate([NONE, *tables])
    cases, which = np.unique(rows[:, [KEY, CHANNEL, SYMPTOM]], axis=0, return_inverse=True)
    table = np.zeros((len(cases), EXEMPTION))
    np.maximum.at(table, which.reshape(-1), rows)
    return table
