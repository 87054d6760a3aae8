"""Least squares on a signal's own past, with a small matrix for each question.

Let u be the return if the signal stays as it is, and f some features of its past. Regressing
G − u on f needs no buffer of returns. With forgetting μ, and unfinished returns completed by u:

    C ← μC + f fᵀ      e ← μγe + f      b ← μb + e·(R′ + γ′u′ − u)      v = u + f·(C + ridge)⁻¹b

f holds the steps from u through ever slower moving averages, which are nearly independent, so
float32 is enough. Two more are distances from u, squashed at their recent size: they tell the
signal's jitter from its jumps.
"""

import math

from horde.learners.members.in_lanes import LaneMember
from horde.learners.members.member import Lead, Setting, lead_at
from horde.learners.protocol import Floats
from horde.learners.simd import kernel
from horde.learners.simd.lanes import (
    LANES,
    Lanes,
    Mask,
    absolute,
    bits,
    maximum,
    minimum,
    splat,
    sqrt,
    where,
)
from horde.learners.simd.pointers import floats_of, store, zeros
from horde.learners.simd.processor import FLUSH_DENORMALS, swap_float_mode
from horde.learners.simd.records import Record, reader
from horde.learners.simd.tables import LaneTables
from horde.lockstep import Addresses, frames_of

RATES = (3 / 4, 1 / 2, 1 / 4, 1 / 8, 1 / 32, 1 / 128, 1 / 1024)
SQUASHED = (0, 3)  # Of the averages above.
SIZE_RATE = 1 / 8
MEMORY_FRAMES, MEMORY_HORIZONS = 3000.0, 50.0
RIDGE = 1.0  # In frames' worth of each feature's mean square.
SOLVE_EVERY = 16.0

FEATURES = len(RATES) + len(SQUASHED)
ENTRIES = FEATURES * (FEATURES + 1) // 2
_TINY = 1e-30


class PastFeature(Record):
    past: Lanes  # An average minus u; or, for a squashed distance, its recent size.
    f: Lanes
    e: Lanes
    b: Lanes
    w: Lanes


class Entry(Record):
    """Of a lower triangle, row by row."""

    value: Lanes


class Counts(Record):
    age: Lanes  # Frames since the history began.
    frames: Lanes  # Σμ, the frames' worth in C.
    unsolved: Lanes


class HistoryTables(Record):
    chunks: int
    features: int  # PastFeature[chunks, FEATURES]
    covariance: int  # Entry[chunks, ENTRIES]
    counts: int  # Counts[chunks]
    scratch: int  # Entry[ENTRIES + FEATURES]


_feature_at, _entry_at = reader(PastFeature), reader(Entry)
_counts_at, _tables_at = reader(Counts), reader(HistoryTables)


@kernel.inline
def _feature(tables: HistoryTables, chunk: int, i: int) -> PastFeature:
    return _feature_at(tables.features, chunk * FEATURES + i)


@kernel.inline
def _covariance(tables: HistoryTables, chunk: int, i: int, j: int) -> Entry:
    return _entry_at(tables.covariance, chunk * ENTRIES + i * (i + 1) // 2 + j)


@kernel.inline
def _factor(tables: HistoryTables, i: int, j: int) -> Entry:
    """Row FEATURES, below the Cholesky factor, is the solution."""
    return _entry_at(tables.scratch, i * (i + 1) // 2 + j)


@kernel.inline
def _accumulate(tables: HistoryTables, chunk: int, x: Lead, learning: Mask) -> None:
    counts = _counts_at(tables.counts, chunk)
    mu = where(learning, 1.0 - minimum(1.0 / MEMORY_FRAMES, x.fade / MEMORY_HORIZONS), 1.0)
    d = where(learning, (x.reward - x.ending * x.hold) + x.change, 0.0)
    counts.frames = mu * counts.frames + where(learning, 1.0, 0.0)
    counts.unsolved += where(learning, 1.0, 0.0)
    for i in range(FEATURES):
        s = _feature(tables, chunk, i)
        f = where(learning, s.f, 0.0)
        e = where(learning, mu * s.e + f, 0.0)
        s.b = mu * s.b + e * d
        s.e = (1.0 - x.ending) * e
        for j in range(i + 1):
            entry = _covariance(tables, chunk, i, j)
            entry.value = mu * entry.value + f * _feature(tables, chunk, j).f


@kernel.inner
def _solve(tables: HistoryTables, chunk: int, due: Mask) -> None:
    """w ← (C + ridge)⁻¹b, by Cholesky's method. The factor's diagonal is kept inverted."""
    ridge = RIDGE / _counts_at(tables.counts, chunk).frames
    for i in range(FEATURES + 1):
        for j in range(min(i + 1, FEATURES)):
            given = (
                _feature(tables, chunk, j).b
                if i == FEATURES
                else _covariance(tables, chunk, i, j).value
            )
            rest = given
            for k in range(j):
                rest -= _factor(tables, i, k).value * _factor(tables, j, k).value
            if i == j:
                _factor(tables, i, i).value = 1.0 / sqrt(maximum(rest, 0.0) + ridge * given + _TINY)
            else:
                _factor(tables, i, j).value = rest * _factor(tables, j, j).value
    for i in range(FEATURES - 1, -1, -1):
        w = _factor(tables, FEATURES, i).value
        for k in range(i + 1, FEATURES):
            w -= _factor(tables, k, i).value * _factor(tables, FEATURES, k).value
        w *= _factor(tables, i, i).value
        _factor(tables, FEATURES, i).value = w
        _feature(tables, chunk, i).w = where(due, w, _feature(tables, chunk, i).w)


@kernel.inline
def _advance(tables: HistoryTables, chunk: int, x: Lead) -> None:
    """Move the features on to the new frame. A young average is the plain mean so far."""
    counts = _counts_at(tables.counts, chunk)
    counts.age = where(x.fresh > 0.0, 1.0, counts.age + 1.0)
    young, faster = 1.0 / counts.age, splat(0.0)
    for i in range(len(RATES)):
        s = _feature(tables, chunk, i)
        s.past = (s.past - x.change) * (1.0 - maximum(young, RATES[i]))
        s.f, faster = s.past - faster, s.past
    for i in range(len(SQUASHED)):
        s, gap = _feature(tables, chunk, len(RATES) + i), _feature(tables, chunk, SQUASHED[i]).past
        s.past += maximum(young, SIZE_RATE) * (absolute(gap) - s.past)
        s.f = gap / (1.0 + absolute(gap) / (s.past + _TINY))


@kernel.inner
def _step(tables: HistoryTables, chunk: int, x: Lead) -> Lanes:
    served = (x.on_policy > 0.0) & (x.hold == x.hold)
    _accumulate(tables, chunk, x, served & (x.learning > 0.0) & (x.fresh == 0.0))
    counts = _counts_at(tables.counts, chunk)
    due = counts.unsolved >= SOLVE_EVERY
    if bits(due):
        _solve(tables, chunk, due)
        counts.unsolved = where(due, 0.0, counts.unsolved)
    _advance(tables, chunk, x)
    gain = splat(0.0)
    for i in range(FEATURES):
        gain += _feature(tables, chunk, i).w * _feature(tables, chunk, i).f
    return where(served, x.hold + gain, math.nan)


@kernel.entry
def learn(addresses: Addresses, leads: int, values: Floats, row: int) -> None:
    mode = swap_float_mode(FLUSH_DENORMALS)
    for stream in range(len(addresses)):
        tables = _tables_at(addresses[stream], 0)
        for chunk in range(tables.chunks):
            for t in frames_of(stream, len(addresses), len(values)):
                value = _step(tables, chunk, lead_at(leads, t * tables.chunks + chunk))
                store(floats_of(values, t), row * values.shape[2] + chunk * LANES, value)
    swap_float_mode(mode)


class OwnHistory(LaneMember):
    def __init__(self, setting: Setting) -> None:
        layout = {
            "features": (PastFeature, FEATURES),
            "covariance": (Entry, ENTRIES),
            "counts": (Counts, 1),
        }
        tables = LaneTables(HistoryTables, layout)
        tables.hold(scratch=zeros((ENTRIES + FEATURES,), Entry.dtype))
        super().__init__(setting, "own_history", 1, tables, learn)
        self.guesses = {"own_history": True}
