"""A band is the prediction ± a local scale × a factor that is steered by the misses.

The scale is a mix of the usual |error|, that error as it would be at the recent size of the TD
errors δ, and the trace Σ D·δ, which is how far the recent predictions have proved wrong so far.

The factor is quantile tracking (Angelopoulos, Candès and Tibshirani, 2023): it follows the sum of
the misses beyond the due share. A miss is known only when its return has ended, so a few past
frames are sampled and followed. Each has an error e so far and a remaining discount D, and will
end at e + D·X, where X is the newest prediction's error. Taking X to fill the newest band as
promised gives the chance that the sample ends inside its own band, and each change of that chance
is counted at once. The changes add up to the true outcome, whatever X is really like, and a sample
that is cut off has told what it could.

X is given Student's distribution with two degrees of freedom, for which
P(|e + D·X| < w) = (f(w − e) + f(w + e)) / 2, with f(x) = x / √(x² + D²c²).

The factor falls quickly and rises slowly. Misses come in runs, of which the scale has already
taken note, and to answer them in full would leave the band far too wide when they are over.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from horde.learners.intervals.layout import (
    SAMPLES,
    IntervalDefinition,
    IntervalRecord,
    IntervalState,
    OpenReturn,
    definition_at,
    intervals_at,
    sample_at,
    state_at,
)
from horde.learners.ledger.checks import LEAST_COVERAGE, td_error
from horde.learners.simd import kernel
from horde.learners.simd.lanes import (
    LANES,
    Lanes,
    Mask,
    absolute,
    maximum,
    minimum,
    splat,
    sqrt,
    where,
)
from horde.learners.simd.pointers import Floats, floats_of, load, skip, store
from horde.learners.simd.processor import FLUSH_DENORMALS, swap_float_mode
from horde.lockstep import Addresses, frames_of

USUAL_STEPS, USUAL_HORIZONS = 400.0, 10.0  # Each memory is the sum of two such terms.
RECENT_STEPS, RECENT_HORIZONS = 16.0, 0.5
USUAL_SHARE, RECENT_SHARE, TRACE_SHARE = 0.55, 0.3, 0.25
SAMPLED_HORIZONS = 3.0  # How long a sample is followed.
LEAST_STEPS, LEAST_ENDINGS = 30.0, 5.0  # Before which there is no band.
KEPT_COVERAGE = 0.4  # A band that is there needs less than a new one, so that it does not flicker.
SHORTEST_HORIZON = 8.0  # Added to the horizon, so that no single miss counts for much.
FALL, RISE = 0.6, 0.08  # The factor's slope, below and above no excess of misses.
LEAST_EXCESS, MOST_EXCESS = -0.98 / FALL, 50.0
SOFTNESS = 0.02  # Of a band's edge, so that rounding cannot turn a whole hit into a miss.
JITTER_STEP, JITTER_PERIOD = 633.0, 1024.0  # Near the golden ratio, and exact in a float32.
ROUNDING = 3e-7  # Of a float32, relative.
_LARGEST, _FAR, _TINY = 1e20, 1e6, 1e-30


class TdStep(NamedTuple):
    """All zero where it was not seen under π."""

    followed: Lanes
    ending: Lanes  # 1 − γ
    delta: Lanes


@kernel.inline
def _transition(
    definition: IntervalDefinition, s: IntervalState, inputs: Floats, stride: int
) -> TdStep:
    """Read the INPUTS, and note the prediction and the reward's range."""
    value, reward, followed = load(inputs, 0), load(inputs, stride), load(inputs, 3 * stride)
    ending = 1.0 - load(inputs, 2 * stride)
    # A rounded γ would shift the return of a signal that is far from zero.
    ending = where(absolute(ending - definition.fade) < ROUNDING, definition.fade, ending)
    answered = absolute(value) < _LARGEST
    seen = (followed > 0.0) & answered & (s.answered > 0.0)
    delta = td_error(reward, ending, s.value, value)
    s.answered, s.value = where(answered, 1.0, 0.0), where(answered, value, 0.0)
    s.negative_lately = where(seen & (reward < 0.0), 1.0, s.negative_lately)
    s.over_one_lately = where(seen & (reward > ending + ROUNDING), 1.0, s.over_one_lately)
    return TdStep(where(seen, followed, 0.0), where(seen, ending, 0.0), where(seen, delta, 0.0))


@kernel.inline
def _recent_rate(s: IntervalState) -> Lanes:
    return 1.0 / (RECENT_STEPS + RECENT_HORIZONS * s.horizon)


@kernel.inline
def _learn_usual(s: IntervalState, x: TdStep) -> None:
    """A band that cannot narrow any further is held open by errors long past, so they fade fast."""
    rate = 1.0 / (USUAL_STEPS + USUAL_HORIZONS * s.horizon)
    s.age += x.followed * (1.0 - rate * s.age)
    s.endings += x.followed * x.ending
    s.horizon += x.followed * (s.pending + 1.0 - s.horizon) / maximum(s.age, _TINY)

    kept = 1.0 - x.followed * where(s.excess > LEAST_EXCESS, rate, _recent_rate(s))
    s.td_weight = kept * s.td_weight + x.followed
    s.usual_td += x.followed * (absolute(x.delta) - s.usual_td) / maximum(s.td_weight, _TINY)
    s.closed_weight *= kept
    s.closed_seen *= kept
    s.closed_error *= kept


@kernel.inline
def _choose_slot(s: IntervalState, x: TdStep) -> Mask:
    """Return where the frame before is to be sampled. Uneven gaps keep in step with no cycle."""
    s.unsampled += x.followed
    gap = SAMPLED_HORIZONS / SAMPLES * maximum(s.horizon, s.pending + 1.0)
    due = (x.followed > 0.0) & (s.unsampled + 0.5 >= gap * (0.5 + s.jitter / JITTER_PERIOD))
    jitter = s.jitter + JITTER_STEP
    s.jitter = where(due, where(jitter < JITTER_PERIOD, jitter, jitter - JITTER_PERIOD), s.jitter)
    s.slot = where(due, where(s.slot < SAMPLES - 1, s.slot + 1.0, 0.0), s.slot)
    return due


@kernel.inline
def _chance_inside(sample: OpenReturn, spread: Lanes) -> Lanes:
    """`spread` is c. All is in units of the sample's width, so that no square overflows."""
    each = 1.0 / maximum(sample.width, _TINY)
    error = minimum(absolute(sample.error) * each, _FAR)
    doubt = minimum(sample.discount * spread * each, _FAR)
    square = doubt * doubt + SOFTNESS * SOFTNESS
    near, far = 1.0 - error, 1.0 + error
    return 0.5 * (near / sqrt(near * near + square) + far / sqrt(far * far + square))


@kernel.inline
def _follow(
    intervals: IntervalRecord, chunk: int, s: IntervalState, x: TdStep, learning: Mask
) -> Lanes:
    """Take the samples through a transition, and return by how many frames the misses grew."""
    due, level = _choose_slot(s, x), definition_at(intervals.definitions, chunk).level
    spread = s.width * sqrt(1.0 - level * level) / level
    misses = open_seen = open_error = splat(0.0)
    for slot in range(SAMPLES):
        sample, new = sample_at(intervals.samples, chunk * SAMPLES + slot), due & (s.slot == slot)
        closing = where(learning, sample.weight * where(new, 1.0, 1.0 - x.followed), 0.0)
        s.closed_weight += closing
        s.closed_seen += closing * (1.0 - sample.discount)
        s.closed_error += closing * absolute(sample.error)

        discount = where(new, 1.0, sample.discount)
        sample.weight = where(new, s.unsampled, sample.weight * x.followed)
        sample.error = where(new, 0.0, sample.error) + discount * x.delta
        sample.discount = discount * (1.0 - x.ending)
        sample.width = where(new, s.width, sample.width)
        inside = _chance_inside(sample, spread)
        misses += sample.weight * (where(new, level, sample.inside) - inside)
        sample.inside = inside
        open_seen += sample.weight * (1.0 - sample.discount)
        open_error += sample.weight * absolute(sample.error)
    s.unsampled = where(due, 0.0, s.unsampled)

    seen = s.closed_seen + open_seen
    error = minimum((s.closed_error + open_error) / maximum(seen, _TINY), _LARGEST)
    ready = (s.age >= LEAST_STEPS) & (s.endings >= LEAST_ENDINGS)
    needed = where(s.ready > 0.0, KEPT_COVERAGE, LEAST_COVERAGE)
    ready &= seen >= needed * (s.closed_weight + open_seen)
    s.usual_error = where(learning, error, s.usual_error)
    s.ready = where(learning, where(ready, 1.0, 0.0), s.ready)
    return misses


@kernel.inline
def _factor(
    intervals: IntervalRecord, chunk: int, s: IntervalState, x: TdStep, first: bool
) -> Lanes:
    """Learn from the transition. A frozen question only counts its misses since the last cut."""
    learning = s.frozen == 0.0
    taught = TdStep(where(learning, x.followed, 0.0), x.ending, x.delta)
    s.negative = where(learning, maximum(s.negative, s.negative_lately), s.negative)
    s.over_one = where(learning, maximum(s.over_one, s.over_one_lately), s.over_one)
    _learn_usual(s, taught)
    misses = _follow(intervals, chunk, s, x, learning)
    s.pending = x.followed * (1.0 - x.ending) * (s.pending + 1.0)

    excess = s.excess + s.ready * misses / (SHORTEST_HORIZON + s.horizon)
    if first:
        usual = (s.usual_factor - 1.0) / where(s.usual_factor < 1.0, FALL, RISE)
        excess = where(learning, excess, s.ready * usual)
        s.unsampled, s.jitter = where(learning, s.unsampled, 0.0), where(learning, s.jitter, 0.0)
        s.slot = where(learning, s.slot, 0.0)
    s.excess = minimum(maximum(excess, LEAST_EXCESS), MOST_EXCESS)
    factor = 1.0 + s.excess * where(s.excess < 0.0, FALL, RISE)
    s.usual_factor += taught.followed * (factor - s.usual_factor) / maximum(s.age, _TINY)
    return factor


@kernel.inline
def _scale(s: IntervalState, x: TdStep, first: bool) -> Lanes:
    """At a cut, all that is not learned starts again from what is usual."""
    rate = x.followed * maximum(_recent_rate(s), 1.0 / maximum(s.age, 1.0))
    s.recent_td = s.usual_td if first else s.recent_td + rate * (absolute(x.delta) - s.recent_td)
    s.trace = x.followed * (1.0 - x.ending) * (s.trace + x.delta)
    growth = minimum(s.recent_td / maximum(s.usual_td, _TINY), _FAR)
    return s.usual_error * (USUAL_SHARE + RECENT_SHARE * growth) + TRACE_SHARE * absolute(s.trace)


@kernel.inline
def _clip(s: IntervalState, bound: Lanes) -> Lanes:
    """A return is a weighted mean of R/(1 − γ), so it passes 0 or 1 only once that has."""
    signed = s.negative + s.negative_lately > 0.0
    large = s.over_one + s.over_one_lately > 0.0
    return where(signed, bound, maximum(where(large, bound, minimum(bound, 1.0)), 0.0))


@kernel.entry
def track(
    addresses: Addresses,
    firsts: NDArray[np.bool_],
    inputs: NDArray[np.float32],
    bounds: NDArray[np.float32],
) -> None:
    """Read inputs[frame, INPUTS, lane], and fill bounds[frame, low or high, lane]."""
    floats, lanes = swap_float_mode(FLUSH_DENORMALS), inputs.shape[2]
    for stream in range(len(addresses)):
        intervals = intervals_at(addresses[stream], 0)
        for chunk in range(intervals.chunks):
            definition = definition_at(intervals.definitions, chunk)
            s, at = state_at(intervals.bands, chunk), chunk * LANES
            for t in frames_of(stream, len(addresses), len(inputs)):
                first = firsts[t]
                x = _transition(definition, s, skip(floats_of(inputs, t), at), lanes)
                if first:
                    s.negative_lately = s.over_one_lately = splat(0.0)
                factor = _factor(intervals, chunk, s, x, first)
                width = definition.quantile * factor * _scale(s, x, first)
                s.width = width + ROUNDING * absolute(s.value)
                s.shown = s.ready * s.answered
                s.low, s.high = _clip(s, s.value - s.width), _clip(s, s.value + s.width)
                store(floats_of(bounds, t), at, where(s.shown > 0.0, s.low, math.nan))
                store(floats_of(bounds, t), lanes + at, where(s.shown > 0.0, s.high, math.nan))
    swap_float_mode(floats)
