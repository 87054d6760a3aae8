"""A lesson's heads at work in one stream. Between studies, those of signals follow new frames.

That is recursive least squares on returns. Let f be the features, C = Σ f fᵀ, and g the guess that
completes unfinished returns. C is the same for all questions, and is kept as S with S Sᵀ = C⁻¹
(Potter, 1963), which float32 can hold. The trace p is the same for all with one discount:

    a = Sᵀf        k = S a / (1 + a·a)        S ← S − (S a) aᵀ / (1 + a·a + √(1 + a·a))
    p ← γ(p − k f·p) + k        w ← w + p·(R′ + γ′g′ − g) + k·(g − v)

A question that skips a transition takes it to have gone as predicted, so C stays right for it.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from horde.learners.ledger.layout import frame_at
from horde.learners.members.member import lead_at
from horde.learners.protocol import Floats
from horde.learners.simd import kernel
from horde.learners.simd.lanes import LANES, lane
from horde.learners.simd.owner import Indices
from horde.learners.simd.processor import FLUSH_DENORMALS, swap_float_mode
from horde.learners.simd.vectors import add_scaled, assign, dot, fill

FEATURES, WHITENED, GAIN, NEXT_WHITENED, TRACES = range(
    5
)  # Rows of `vectors`: f, a, k, a′, then p.
GAP, SURPLUS = range(2)  # Rows of `open`: g − u and v − u at the newest frame; NaN if unknown.


class Head(NamedTuple):
    """One kind of head, for the questions in some `rows` of a lesson, whose `lanes` are given."""

    start: int  # Its first feature.
    which: int  # Its column of `tilts`.
    weights: Floats
    tilts: Floats
    origins: NDArray[np.float64]
    rows: Indices
    lanes: Indices


class Following(NamedTuple):
    """What a stream needs for a `Head` to follow it."""

    root: Floats  # S
    vectors: Floats
    discounts: NDArray[np.float64]
    trace_of: Indices  # By question.
    open: Floats  # [2, lane]
    completion: int  # Which of the blend's guesses is g, or −1 for u.
    learning: bool  # Not all of the questions are frozen.


@kernel.summing
def _turn_row(row: Floats, a: Floats, shrink: float, f_i: float, a_next: Floats) -> float:
    """Return (S a)ᵢ. Meanwhile update that row of S, and add its share of the next a."""
    product = np.float32(0.0)
    for j in range(len(row)):
        product += row[j] * a[j]
    step, share = np.float32(shrink * product), np.float32(f_i)
    for j in range(len(row)):
        turned = row[j] - step * a[j]
        row[j] = turned
        a_next[j] += share * turned
    return float(product)


@kernel.inner
def _take_in(s: Following, f_next: Floats, joined: bool) -> None:
    """Add the last frame's f fᵀ to C if a transition `joined` it to this one, and move on."""
    f, a, k, a_next = (
        s.vectors[FEATURES],
        s.vectors[WHITENED],
        s.vectors[GAIN],
        s.vectors[NEXT_WHITENED],
    )
    scale = 1.0 + dot(a, a)
    shrink = joined / (scale + math.sqrt(scale))
    fill(a_next, 0.0)
    for i in range(len(f)):
        k[i] = _turn_row(s.root[i], a, shrink, f_next[i], a_next) / scale
    for g in range(len(s.discounts)):
        p = s.vectors[TRACES + g]
        add_scaled(p, -dot(f, p), k)
        assign(p, s.discounts[g] * joined, p)
        add_scaled(p, 1.0 * joined, k)
    assign(f, 1.0, f_next)
    assign(a, 1.0, a_next)


@kernel.summing
def _move(w: Floats, d: float, p: Floats, c: float, k: Floats, f: Floats) -> float:
    """w ← w + d·p + c·k, and return w·f, in one pass."""
    d32, c32, total = np.float32(d), np.float32(c), np.float32(0.0)
    for j in range(len(w)):
        moved = w[j] + (d32 * p[j] + c32 * k[j])
        w[j] = moved
        total += moved * f[j]
    return float(total)


@kernel.summing
def _read(w: Floats, f: Floats) -> float:
    """Return w·f. As in `_move`, it is summed in float32, which takes half the time."""
    total = np.float32(0.0)
    for j in range(len(w)):
        total += w[j] * f[j]
    return float(total)


@kernel.inline
def _tilted(head: Head, q: int, hold: float) -> tuple[float, float]:
    """Return u and what the tilt adds to it. Where u is not known, its mean stands for it."""
    u = hold if hold == hold else head.origins[q]
    return u, head.tilts[q, head.which] * (u - head.origins[q])


@kernel.entry
def follow(
    head: Head, s: Following, features: Floats, frames: int, leads: int, out: Floats, row: int
) -> None:
    """Learn from the frames, and fill out[frame, row, lane]."""
    mode, k = swap_float_mode(FLUSH_DENORMALS), s.vectors[GAIN]
    for t in range(len(features)):
        f, first = features[t, head.start : head.start + len(k)], frame_at(frames, t).first != 0
        if s.learning:
            _take_in(s, f, not first)
        for j in range(len(head.rows)):
            q, at = head.rows[j], head.lanes[j]
            x, i = lead_at(leads, (t * out.shape[2] + at) // LANES), at % LANES
            hold, change, ending = np.float64(lane(x.hold, i)), lane(x.change, i), lane(x.ending, i)
            u, surplus = _tilted(head, q, hold)
            gap = out[t, s.completion, at] - hold if s.completion >= 0 else 0.0
            d = (
                (lane(x.reward, i) - ending * hold)
                + change
                + (1.0 - ending) * gap
                - s.open[GAP, at]
            )
            c = s.open[GAP, at] - s.open[SURPLUS, at]
            if not (lane(x.learning, i) and abs(d + c) < np.inf):
                d = c = 0.0
            surplus += _move(head.weights[q], d, s.vectors[TRACES + s.trace_of[j]], c, k, f)
            out[t, row, at] = u + surplus
            s.open[GAP, at] = gap
            s.open[SURPLUS, at] = surplus if hold == hold else np.nan
    swap_float_mode(mode)


@kernel.entry
def forecast(head: Head, features: Floats, leads: int, out: Floats, row: int) -> None:
    """Fill out[frame, row, lane], and learn nothing."""
    for t in range(len(features)):
        f = features[t, head.start : head.start + head.weights.shape[1]]
        for j in range(len(head.rows)):
            q, at = head.rows[j], head.lanes[j]
            hold = lane(lead_at(leads, (t * out.shape[2] + at) // LANES).hold, at % LANES)
            u, surplus = _tilted(head, q, np.float64(hold))
            out[t, row, at] = u + surplus + _read(head.weights[q], f)


@kernel.entry
def read(
    weights: Floats, rows: Indices, lanes: Indices, features: Floats, out: Floats, row: int
) -> None:
    """out[frame, row, lane] ← w·f"""
    for t in range(len(features)):
        for j in range(len(rows)):
            out[t, row, lanes[j]] = dot(weights[rows[j]], features[t])
