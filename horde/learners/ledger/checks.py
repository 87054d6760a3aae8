"""Each question's running check of its own answers, in constant memory.

Every past frame k has a prediction vₖ and a return Gₖ, completed by the newest prediction. A new
TD error d moves Gₖ by Dₖ·d, where Dₖ is the product of the γs since k. So sums over k follow by
recursion. With wₖ a weight that fades, and that shrinks by min(1, ρ) at each action:

    weight = Σ w              pending = Σ wD               pending_error = Σ wD(G − v)
    square_error = Σ w(G − v)²     pending_square = Σ wD²       pending_deviation = Σ wD(G − Ḡ)
    square_deviation = Σ w(G − Ḡ)²    observed = Σ w(1 − D)    observed_square = Σ w(1 − D²)

The `hold_` sums are the same for the guess that the signal stays as it is. Deviations are kept
about the running mean Ḡ, as in Welford's method, since float32 cannot take the difference of two
large squares.

Where the robot leaves π, or the stream is cut, the prediction stands for the rest of the return,
and nothing checks it. `doubt` sums wD²(v − guess)² there, to tell how much is taken on trust.
`drift` and `endings` sum ρd and ρ(1 − γ): their ratio is the error that a steady d adds up to.
"""

import math
from typing import NamedTuple

from horde.learners.ledger.layout import Definition, Progress
from horde.learners.simd import kernel
from horde.learners.simd.lanes import Lanes, Mask, absolute, maximum, minimum, sqrt, where

RECENT = 0.1  # The rate of the TD error's recent mean.
LEAST_WEIGHT = 5.0  # Fewer recent starts under π than this say nothing.
LEAST_COVERAGE = 0.5
TINY = 1e-20
_ROUNDING = 2e-6  # Of float32 rewards and predictions, relative to the return.


class Checked(NamedTuple):
    """As much of an `Experience` as the checks need."""

    valid: Mask
    reward: Lanes
    ending: Lanes
    followed: Lanes
    weight: Lanes
    hold: Lanes


@kernel.inline
def td_error(reward: Lanes, ending: Lanes, v_t: Lanes, v_tp1: Lanes) -> Lanes:
    """R′ + γ′v′ − v, in the order that loses least to rounding."""
    return (reward - ending * v_tp1) + (v_tp1 - v_t)


@kernel.inline
def moved(
    square: Lanes, pending: Lanes, d: Lanes, pending_square: Lanes, gamma: Lanes
) -> tuple[Lanes, Lanes]:
    """Return Σ w(G − v)² and Σ wD(G − v), once a TD error d has moved every open return."""
    return square + d * (2.0 * pending + d * pending_square), gamma * (pending + d * pending_square)


@kernel.inline
def check(s: Progress, x: Checked, v_tp1: Lanes, forgetting: Lanes) -> None:
    """Take in one transition, as far as its action was π's, and the prediction after it."""
    v_t, followed, gamma = s.value, minimum(x.weight, 1.0), 1.0 - x.ending
    d = where(x.valid, td_error(x.reward, x.ending, v_t, v_tp1), 0.0)
    fade = forgetting * followed
    pending, pending_square = fade * s.pending, fade * s.pending_square
    untried = v_t - where(s.holding > 0.0, s.hold, s.mean_return)
    s.doubt = forgetting * s.doubt + (forgetting - fade) * s.pending_square * untried * untried

    # Frame t joins, with G = v.
    s.weight = forgetting * s.weight + followed
    s.guessed = forgetting * s.guessed + (followed - x.followed)
    each = 1.0 / maximum(s.weight, TINY)
    deviation = v_t - s.mean_return
    shift = followed * deviation * each
    square_deviation = forgetting * s.square_deviation + followed * deviation * (deviation - shift)
    pending += followed
    pending_square += followed
    pending_deviation = fade * s.pending_deviation + followed * deviation - pending * shift
    s.mean_return += shift

    # Every return that is still open moves.
    sums = forgetting * s.square_error, fade * s.pending_error
    s.square_error, s.pending_error = moved(sums[0], sums[1], d, pending_square, gamma)
    shift = d * pending * each
    spread = d * pending_square - shift * pending
    s.square_deviation = square_deviation + d * (2.0 * pending_deviation + spread)
    s.pending_deviation = gamma * (pending_deviation + spread)
    s.mean_return += shift
    _check_hold(s, x, forgetting, fade, pending_square)

    s.observed = forgetting * s.observed + pending * x.ending
    s.observed_square = forgetting * s.observed_square + pending_square * x.ending * (1.0 + gamma)
    s.pending = gamma * pending
    s.pending_square = gamma * gamma * pending_square

    s.drift = forgetting * s.drift + x.weight * d
    s.endings = forgetting * s.endings + x.weight * x.ending
    s.recent_td += RECENT * followed * (d - s.recent_td)
    s.square_td = forgetting * s.square_td + followed * d * d
    s.value = v_tp1


@kernel.inline
def _check_hold(
    s: Progress, x: Checked, forgetting: Lanes, fade: Lanes, pending_square: Lanes
) -> None:
    """Where the signal is missing the guess stays. Its first value is given to it a frame early."""
    known = x.hold == x.hold
    hold_tp1 = where(known, x.hold, s.hold)
    hold_t = where(s.holding > 0.0, s.hold, hold_tp1)
    d = where(x.valid & known, td_error(x.reward, x.ending, hold_t, hold_tp1), 0.0)
    s.hold_weight = forgetting * s.hold_weight + where(known, minimum(x.weight, 1.0), 0.0)
    sums = forgetting * s.hold_square_error, fade * s.hold_pending_error
    s.hold_square_error, s.hold_pending_error = moved(
        sums[0], sums[1], d, pending_square, 1.0 - x.ending
    )
    s.hold, s.holding = hold_tp1, where(known, 1.0, s.holding)


@kernel.inline
def coverage(s: Progress) -> Lanes:
    """Return the share of recent returns that is known to have been observed under π."""
    return where((s.weight > 0.01) & (s.guessed < 0.1 * s.weight), s.observed / s.weight, 0.0)


@kernel.inline
def doubtful(s: Progress) -> Mask:
    """Return where the predictions at the cuts could well hide most of the error.

    A sound prediction lies about as far from a trivial guess as the return does. What goes far
    beyond that is error, which the returns that it completes cannot show.
    """
    cut_share = maximum(s.weight - s.observed_square - s.pending_square, 0.0) / s.weight
    guess_error = where(s.holding > 0.0, s.hold_square_error, s.square_deviation)
    rounding = _ROUNDING * s.mean_return
    return (
        s.doubt > 3.0 * (cut_share * guess_error + s.square_error) + s.weight * rounding * rounding
    )


@kernel.inline
def errors(s: Progress, definition: Definition) -> tuple[Lanes, Lanes, Lanes]:
    """Return the root mean square errors of the predictions, the best constant and `hold`, or NaN.

    A return that is cut where the robot left π shows only the part of the error that lies before
    the cut, so the error is divided by the share that was not cut.
    """
    known = (s.weight >= LEAST_WEIGHT) & (coverage(s) >= LEAST_COVERAGE) & ~doubtful(s)
    uncut = where(definition.on_policy > 0.0, 1.0, (s.observed + s.pending) / s.weight)
    error = sqrt(maximum(s.square_error, 0.0) / s.weight) / uncut
    baseline = sqrt(maximum(s.square_deviation, 0.0) / s.weight)
    hold = sqrt(maximum(s.hold_square_error, 0.0) / s.hold_weight) / uncut
    return (
        where(known, error, math.nan),
        where(known, baseline, math.nan),
        where(known & (s.hold_weight >= LEAST_WEIGHT), hold, math.nan),
    )


@kernel.inline
def score(s: Progress, error: Lanes, baseline: Lanes, hold: Lanes) -> Lanes:
    """Return the error over the better guess's. A guess that is perfect cannot be beaten."""
    better = minimum(baseline, hold)
    return where(better > _ROUNDING * absolute(s.mean_return), error / better, math.nan)


@kernel.inline
def estimated_error(s: Progress) -> Lanes:
    """Return the error that whole returns would show, judging by the pieces that were seen.

    Chance errors grow over a return as they did over its pieces. A steady drift adds up over the
    part that was not seen, and so does what is `doubtful` at the cuts.
    """
    chance = maximum(s.square_error, 0.0) / (s.observed_square + s.pending_square)
    steady = (1.0 - (s.observed + s.pending) / s.weight) * s.drift / s.endings
    hidden = where(doubtful(s) & (coverage(s) >= LEAST_COVERAGE), s.doubt / s.weight, 0.0)
    known = (s.weight >= LEAST_WEIGHT) & (s.endings >= 0.5)
    return where(known, sqrt(chance + steady * steady + hidden), math.nan)


@kernel.inline
def surprise(s: Progress) -> Lanes:
    """Return the recent mean TD error over its usual spread. Rounding surprises nobody."""
    usual = sqrt(s.square_td / s.weight) + 1e-4 * absolute(s.mean_return) + TINY
    return where(s.weight >= LEAST_WEIGHT, absolute(s.recent_td) / usual, math.nan)
