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
    OVER,
    REACH,
    RELEASE,
    STILL,
    SYMPTOM,
    UNDER,
    UNEXPECTED,
)
from horde.alarms.scoring import Evidence

MARGIN = 1.5  # More than 1 / RELEASE, so that an alarm that is exempted ends.
_MARKED_MARGIN = 2.0
COUNT_MARGIN, COUNT_EXTRA = 3.0, 20.0  # A count may be so many times its normal, and so much more.
_STEADY = 64  # The frames for which a symptom must last to be taken as a state, not an event.
_JOLT = 4  # A brief surprise is hard to repeat, so it may be so many times as high.
_KEY_SHARE = 0.2  # Of the blame that the sensor most to blame has had.
_MOST_KEYS = 4

NONE = np.empty((0, EXEMPTION))


def exemption_of(evidence: Evidence, *, marked: bool = False, lasting: bool = False) -> Doubles:
    """An alarm that a user has `marked` allows more than one that was found in normal running.

    A symptom that it had throughout may then last for ever, unless it is itself a count; and if
    the alarm is still `lasting`, even so. Any sensor's motion may be jolted as it starts and ends.
    """
    heights, durations = evidence.heights.copy(), evidence.durations.copy()
    is_steady = durations >= evidence.blamed.sum() / 2
    is_jolted = ~is_steady[:, UNEXPECTED] & (heights[:, UNEXPECTED] > (0 if marked else RELEASE))
    heights[is_jolted, UNEXPECTED] = _JOLT * heights[is_jolted, UNEXPECTED].clip(RELEASE)
    durations[is_jolted, UNEXPECTED] += COUNT_EXTRA * marked
    if not lasting:
        is_steady &= marked & (durations >= _STEADY)
        is_steady[:, [ABSENT, STILL, OFF_BEAT]] = False
    allowed = np.where(is_steady, np.inf, COUNT_MARGIN * durations + COUNT_EXTRA)
    cases, margin = np.nonzero(heights > RELEASE), _MARKED_MARGIN if marked else MARGIN
    rows = np.empty((len(cases[0]), EXEMPTION))
    rows[:, CHANNEL], rows[:, SYMPTOM] = cases
    rows[:, HEIGHT], rows[:, DURATION] = margin * heights[cases], allowed[cases]
    tables = []
    for key in np.argsort(-evidence.blamed)[:_MOST_KEYS]:
        if evidence.blamed[key] >= _KEY_SHARE * evidence.blamed.max():
            rows[:, KEY], rows[:, REACH] = key, MARGIN * evidence.reach[key] + 1
            sides = np.array([evidence.over[key], evidence.under[key]])
            rows[:, [OVER, UNDER]] = np.where(sides > 1, np.inf, margin)
            tables.append(rows.copy())
    return np.concatenate(tables)


def merged(tables: Iterable[Doubles]) -> Doubles:
    """Return one table with a row for each key, channel and symptom, which allows what any did."""
    rows = np.concatenate([NONE, *tables])
    cases, which = np.unique(rows[:, [KEY, CHANNEL, SYMPTOM]], axis=0, return_inverse=True)
    table = np.zeros((len(cases), EXEMPTION))
    np.maximum.at(table, which.reshape(-1), rows)
    return table
