"""Several robots' measures as one."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from horde.learners.ledger.entries import CHECKED_STEPS
from horde.learners.protocol import COUNTS, Arrays
from horde.study.arrays import Array, Named

_ERRORS = ("error", "baseline_error", "hold_error", "estimated_error")
_MEANS = ("imagined", "coverage", "mspbe")


def pooled(robots: Sequence[Arrays], positions: list[int] | slice) -> Named:
    """Counts add up, and `status` and `surprise` are the worst robot's.

    The rest are means, of squares for errors, in which a robot counts by the transitions that its
    own figure rests on. `score` is the pooled error over the pooled errors of the better guesses.
    """

    @cache
    def stacked(key: str) -> Array:
        return np.array([each[key][positions] for each in robots])

    weights = np.clip(stacked("updates"), 1, CHECKED_STEPS)

    def mean(x: Array) -> Array:
        known = np.isfinite(x)
        means: Array = (np.where(known, x, 0) * weights).sum(axis=0) / (known * weights).sum(axis=0)
        return means

    with np.errstate(all="ignore"):
        scored = np.where(np.isfinite(stacked("score")), np.square(stacked("error")), np.nan)
        better = np.fmin(stacked("baseline_error"), stacked("hold_error"))
        return {
            **{key: stacked(key).sum(axis=0) for key in ("updates", *COUNTS)},
            **{key: np.fmax.reduce(stacked(key)) for key in ("status", "surprise")},
            **{key: np.sqrt(mean(np.square(stacked(key)))) for key in _ERRORS},
            **{key: mean(stacked(key)) for key in _MEANS},
            "score": np.sqrt(mean(scored) / mean(np.square(better) + 0 * scored)),
        }
