"""A ledger's measures: how a kernel writes them, and how Python hands them on."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from horde.learners.ledger.checks import (
    coverage,
    doubtful,
    errors,
    estimated_error,
    score,
    surprise,
)
from horde.learners.ledger.counters import counter
from horde.learners.ledger.experience import latest_answer
from horde.learners.ledger.layout import TRIED, UPDATES, Definition, Ledger, Progress
from horde.learners.protocol import COUNTS, ESTIMATES
from horde.learners.simd import kernel
from horde.learners.simd.lanes import LANES, Lanes, where
from horde.learners.simd.pointers import floats_of, store

Rates = NDArray[np.float32]
Counts = NDArray[np.int64]

_RATES = (
    *(
        "prediction",
        "error",
        "baseline_error",
        "hold_error",
        "score",
        "estimated_error",
        "coverage",
        "surprise",
        "mspbe",
    ),
    *("status", "skip_reason", "doubtful", "endless", "longest"),
)
_COUNTS = ("updates", "terminations", "skipped", "support")
_PUBLIC = ("status", "updates", *ESTIMATES, *COUNTS)


def collect(
    fill: Callable[[Rates, Counts], None], lanes: int, columns: NDArray[np.intp]
) -> dict[str, NDArray[Any]]:
    """Have a kernel `write_measures` for so many lanes, and return some columns by name."""
    rates, counts = (
        np.empty((len(_RATES), lanes), np.float32),
        np.empty((len(_COUNTS), lanes), np.int64),
    )
    fill(rates, counts)
    rows = *rates.take(columns, axis=1), *counts.take(columns, axis=1)
    unknown = {"imagined": np.full(len(columns), np.nan, np.float32)}  # Only a study can tell.
    return dict(zip((*_RATES, *_COUNTS), rows, strict=True)) | unknown


def public(measures: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Return what `Learner.measures` does."""
    rows = np.array([measures[name] for name in _PUBLIC], np.float64)
    return dict(zip(_PUBLIC, rows, strict=False))


@kernel.inline
def _count(ledger: Ledger, chunk: int, which: int, i: int) -> int:
    parts = counter(ledger, chunk, which)
    return int(parts[i]) + int(parts[LANES + i])


@kernel.inline
def write_measures(
    ledger: Ledger,
    chunk: int,
    definition: Definition,
    s: Progress,
    cautious: Lanes,
    mspbe: Lanes,
    rates: Rates,
    counts: Counts,
    column: int,
) -> None:
    """Fill a chunk's columns, from `column` on."""
    sound = s.diverged == 0.0
    error, baseline, hold = errors(s, definition)
    estimates = (
        latest_answer(ledger, s),
        error,
        baseline,
        hold,
        score(s, error, baseline, hold),
        estimated_error(s),
        coverage(s),
        surprise(s),
        mspbe,
    )
    for k in range(len(estimates)):
        store(floats_of(rates, k), column, where(sound, estimates[k], math.nan))
    status = where(sound, where(s.frozen > 0.0, 1.0, 2.0 * cautious), 3.0)
    others = status, s.skip_reason, where(doubtful(s), 1.0, 0.0), s.endless, s.longest
    for k in range(len(others)):
        store(floats_of(rates, len(estimates) + k), column, others[k])

    for i in range(LANES):
        for which in range(TRIED):
            counts[which, column + i] = _count(ledger, chunk, which, i)
        support = _count(ledger, chunk, UPDATES, i)
        for action in range(ledger.actions):
            if ledger.uses[(chunk * ledger.actions + action) * LANES + i]:
                support = min(support, _count(ledger, chunk, TRIED + action, i))
        counts[TRIED, column + i] = support
