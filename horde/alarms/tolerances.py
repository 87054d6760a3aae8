"""Set a signal's tolerances from its values in normal running.

A tolerance is a margin times the 99.5th percentile of an average of the signal. The errors of a
relation or of motion are each made by a fit to other stretches than their own. The tolerance is
then widened by how much the signal wandered: if most of its variance lies between the eighths of
the data and not within them, the data has shown little of its range.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from horde.alarms.channels import Doubles
from horde.alarms.limits import DROPOUTS, LEVEL, MOTION, NOISE, RATES, RELATION, SCATTER, Limits
from horde.alarms.scoring import smooth

QUANTILE = 0.995
DEVIATIONS = 2.8  # A normal distribution has that percentile here. A short run may understate it.
# For each of RATES. The level's is for a short normal run, and grows to the relation's.
MARGINS = {
    LEVEL: (1.6, 1.6, np.inf),
    RELATION: (2.0, 2.0, np.inf),
    NOISE: (2.5, 2.0, np.inf),
    SCATTER: (3.0, 3.0, np.inf),
    MOTION: (2.5, 1.9, 1.7),
    DROPOUTS: (np.inf, 2.0, np.inf),  # A few missing frames are no fault.
}
SHORT_RUN, LONG_RUN = 400, 2000
PIECES, WIDENING, MOST_WANDER = 8, 1.5, 0.95
BOUND = 3.0  # In tolerances.
LEAST_TOLERANCE = 0.01  # In standard deviations of the channel.


def usual_reach(averages: NDArray[np.floating], centre: float = 0.0) -> Any:
    """Return how far from 0 they go, along the first axis."""
    return np.maximum(
        np.quantile(abs(centre + averages), QUANTILE, axis=0), DEVIATIONS * averages.std(axis=0)
    )


def learn_signal(limits: Limits, c: int, signal: int, values: Doubles, least: float) -> None:
    """The values are errors, or else their sizes."""
    is_signed, margins = signal in (LEVEL, RELATION), np.array(MARGINS[signal])
    if signal == LEVEL:
        length = np.interp(len(values), [SHORT_RUN, LONG_RUN], [0, 1])
        margins[:2] += length * (MARGINS[RELATION][0] - margins[:2])
    centre = limits.centres[c, signal] = 0.0 if is_signed else values.mean()
    deviations = values - centre
    means = np.array([piece.mean() for piece in np.array_split(deviations, PIECES)])
    wander = min(means.var() / max(deviations.var(), np.finfo(float).tiny), MOST_WANDER)
    widening = (1 - wander) ** -WIDENING if signal != MOTION else 1.0
    for r in np.flatnonzero(np.isfinite(margins)):
        usual = usual_reach(smooth(deviations, RATES[r]), centre)
        limits.tolerances[c, signal, r] = max(widening * (margins[r] * usual - centre), least)
    reach = np.quantile(abs(deviations), 0.999)
    limits.bounds[c, signal] = max(reach, centre + BOUND * limits.tolerances[c, signal, 0])
