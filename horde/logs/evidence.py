"""Where a what-if's evidence lies.

A return is seen only where the robot kept to the policy. A car that brakes for long only while it
is parked gives a score that says nothing of braking at speed.
"""

import numpy as np

from horde.logs.returns import Floats
from horde.logs.scores import Score

NARROW = 1 / 3  # Of the signal's deviation over the whole recording.


class Support:
    """The mean and deviation of a level: over all frames, and over those under the policy.

    The level is the signal in the answer's units, or the answer itself where there is no such.
    """

    def __init__(self, has_signal: list[bool]) -> None:
        self._has_signal = np.array(has_signal, bool)
        self._origins = np.full(len(has_signal), np.nan)
        self._sums = np.zeros((2, 3, len(has_signal)))  # [all or followed, power, question]

    def add(self, predictions: Floats, rewards: Floats, gammas: Floats, followed: Floats) -> None:
        with np.errstate(all="ignore"):
            levels = np.where(self._has_signal, rewards / (1 - gammas), predictions)
        known = np.isfinite(levels + followed)
        self._origins = np.where(
            self._origins == self._origins,
            self._origins,
            np.fmax.reduce(np.where(known, levels, np.nan)),
        )
        deviations = np.where(known, levels - self._origins, 0)
        for sums, weights in zip(self._sums, (known, np.where(known, followed, 0)), strict=True):
            sums += [(weights * deviations**power).sum(axis=0) for power in range(3)]

    def caveat(self, question: int, score: Score) -> str | None:
        """Say so, if the returns that were scored are of a small corner of the recording."""
        with np.errstate(all="ignore"):
            _, means, squares = (self._sums[..., question] / self._sums[:, :1, question]).T
        (usual, seen), (spread, own) = (
            self._origins[question] + means,
            np.sqrt(np.maximum(squares - means**2, 0)),
        )
        if score.constant is None or not (min(own, score.constant) < NARROW * spread):
            return None
        if own > NARROW * spread and abs(seen - usual) < NARROW * spread:
            return None  # The robot did so anywhere, and the policy itself evens the returns out.
        return f"seen mostly near {seen:.3g}, while the recording has {usual:.3g} ± {spread:.3g}"
