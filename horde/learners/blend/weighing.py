"""A question's guesses become one answer, each with a share by its record against the returns.

All guesses are held against the same returns G. Where a return is still open, or the robot has left
π, or the stream was cut, a *reference* r completes it: for a what-if the network's guess, and
otherwise the blend's answer. No guess completes its own, which would flatter a constant. With
weights w that fade, and that are 1 for a frame after which π was followed:

    loss = handicap · Σ w(G − v)²        share ∝ (least loss / loss)⁶

The sum follows by the recursion in `ledger.checks`. The handicap is 1 for the network. For the
others it falls as evidence comes: with the frames for a signal, and with the returns seen for a
what-if. A signal's record fades with time. A what-if's fades with r's square TD errors, so that
calm hours do not erase what rare events have shown. Nor may they outweigh it: a guess that is right
at the one state in which the robot rests can be wrong at all others. So while a what-if's guesses
move far less than they usually do, its frames begin with less weight than 1.

Every guess is first held to what is possible, or one wild answer would bar it for long. A return
is a weighted mean of R/(1 − γ) over its transitions, so it lies between the extremes of those.
"""

import math

from horde.learners.blend.layout import BlendRecord, BlendState, TrackRecord, record_at
from horde.learners.ledger.checks import moved, td_error
from horde.learners.members.member import Lead
from horde.learners.simd import kernel
from horde.learners.simd.lanes import Lanes, Mask, absolute, maximum, minimum, splat, where
from horde.learners.simd.pointers import Floats, load, store

MEMORY_STEPS, MEMORY_HORIZONS = 300.0, 8.0
MEMORY_OF_AGE = 0.5  # At most, for a young question: its members are still changing fast.
FIRST_FRAMES = 4.0  # A signal's handicap is 1 + this over its age.
HANDICAP, FIRST_RETURNS = 1.5, 20.0  # A what-if's is the one + the other over the returns seen.
FADING, LEAST_FADING = 2.0, 1e-5  # A what-if's record fades as its surprises to the power −2.
# Below this share of the guesses' usual move, a frame's weight falls as its fourth power. Even a
# still frame counts for LEAST_STIR in what is usual, or a few wild moves would stop the record.
STILL, RECENT_RATE, USUAL_MOVES, LEAST_STIR = 0.3, 1 / 16, 20_000.0, 0.25
WORST = 10.0  # No loss counts for more than so many times the least, so a guess can come back.
MARGIN = 0.25  # Of the span between the extremes so far.
_ROUNDING = 1e-5
_LARGEST = 1e16  # Sums of its square still fit a float32.
_TINY = 1e-30


@kernel.inline
def _widen(s: BlendState, x: Lead) -> None:
    level = x.reward / x.ending  # Infinite for a reward that is paid without an end.
    seen, first = (x.learning > 0.0) & (level == level), s.bounded == 0.0
    s.lowest = where(seen & (first | (level < s.lowest)), level, s.lowest)
    s.highest = where(seen & (first | (level > s.highest)), level, s.highest)
    s.bounded = where(seen, 1.0, s.bounded)


@kernel.inline
def possible(s: BlendState, hold: Lanes) -> tuple[Lanes, Lanes]:
    """Return the bounds on an answer. They cross 0 and 1 only once the returns could."""
    unseen = (s.bounded == 0.0) & (hold == hold)
    lowest, highest = (
        minimum(where(unseen, hold, s.lowest), hold),
        maximum(where(unseen, hold, s.highest), hold),
    )
    lowest, highest = (
        where(lowest < math.inf, lowest, 0.0),
        where(highest > -math.inf, highest, 0.0),
    )
    margin = where(highest - lowest < math.inf, MARGIN * (highest - lowest), 0.0)
    low, high = lowest - margin, highest + margin
    low = where(lowest >= 0.0, maximum(low, 0.0), low)
    high = where(highest <= 0.0, minimum(high, 0.0), high)
    chance = (lowest >= 0.0) & (highest <= 1.0 + _ROUNDING)
    return where(chance, minimum(low, 1.0), low), where(chance, minimum(high, 1.0), high)


@kernel.inline
def is_first_reading(s: BlendState, x: Lead) -> Mask:
    """An answer from before the signal was ever read is no guess at it, and must not be judged."""
    return (s.holding == 0.0) & (x.raw_hold == x.raw_hold)


@kernel.inline
def _record(blend: BlendRecord, chunk: int, guess: int) -> TrackRecord:
    return record_at(blend.records, chunk * blend.guesses + guess)


@kernel.inline
def _mix(blend: BlendRecord, chunk: int, guesses: Floats, stride: int) -> Lanes:
    """Share out by the losses among the guesses that have a value, and return their mean."""
    least, best = splat(math.inf), splat(0.0)
    for k in range(blend.guesses):
        value, loss = load(guesses, k * stride), _record(blend, chunk, k).loss
        better = (value == value) & (loss < least)
        least, best = where(better, loss, least), where(better, value, best)
    total = gain = splat(0.0)
    for k in range(blend.guesses):
        record, value = _record(blend, chunk, k), load(guesses, k * stride)
        ratio = (least + _TINY) / (record.loss + _TINY)
        cube = ratio * ratio * ratio
        record.share = where(value == value, maximum(cube * cube, _TINY), 0.0)
        total += record.share
        gain += where(value == value, record.share * (value - best), 0.0)
    return best + gain / maximum(total, _TINY)


@kernel.inline
def _stir(s: BlendState, x: Lead) -> Lanes:
    still = STILL * s.usual_change / maximum(s.changes, 1.0)
    ratio = where((x.what_if > 0.0) & (s.recent_change < still), s.recent_change / still, 1.0)
    return ratio * ratio * ratio * ratio


@kernel.inline
def _note_moves(s: BlendState, counts: Mask, stir: Lanes, move: Lanes) -> None:
    kept, weight = 1.0 - stir / USUAL_MOVES, maximum(stir, LEAST_STIR)
    s.recent_change += where(counts, RECENT_RATE * (move - s.recent_change), 0.0)
    s.usual_change = where(counts, kept * s.usual_change + weight * move, s.usual_change)
    s.changes = where(counts, kept * s.changes + weight, s.changes)


@kernel.inline
def _forgetting(s: BlendState, x: Lead, followed: Lanes, weight: Lanes, d: Lanes) -> Lanes:
    horizon = s.steps / maximum(s.ends, _TINY)
    memory = minimum(maximum(MEMORY_STEPS, MEMORY_HORIZONS * horizon), MEMORY_OF_AGE * s.age + 20.0)
    s.surprises += weight * (d * d - LEAST_FADING * s.surprises)
    surprise = minimum(FADING * d * d / maximum(s.surprises, _TINY), 0.1) + LEAST_FADING
    return where(
        x.what_if > 0.0, 1.0 - weight * surprise, x.kept * (1.0 - followed * x.active / memory)
    )


@kernel.inline
def _judge(
    blend: BlendRecord, chunk: int, s: BlendState, x: Lead, guesses: Floats, stride: int, r: Lanes
) -> None:
    """Bring each guess's loss up to date. One that has no value is charged with the reference's."""
    followed, gamma = where(x.learning > 0.0, minimum(x.weight, 1.0), 0.0), 1.0 - x.ending
    first = is_first_reading(s, x)
    r_t, s.reference = where(first, r, s.reference), r
    d = where(followed > 0.0, td_error(x.reward, x.ending, r_t, r), 0.0)
    s.age += followed
    stir = _stir(s, x)
    weight = followed * stir
    forgetting = _forgetting(s, x, followed, weight, d)
    fade = forgetting * followed
    pending, pending_square = fade * s.open + weight, fade * s.open_square + weight
    s.seen += pending * x.ending
    s.open, s.open_square = gamma * pending, gamma * gamma * pending_square
    s.steps, s.ends = forgetting * s.steps + followed, forgetting * s.ends + followed * x.ending

    handicap = where(
        x.what_if > 0.0,
        HANDICAP + FIRST_RETURNS / (s.seen + 0.1),
        1.0 + FIRST_FRAMES / (s.age + 0.1),
    )
    least, moves = splat(math.inf), splat(0.0)
    for k in range(blend.guesses):
        record, value = _record(blend, chunk, k), load(guesses, k * stride)
        value = where(value == value, value, r)
        before, record.value = where(first, value, record.value), value
        gap, move = r_t - before, value - before
        moves += absolute(move)
        square = forgetting * record.square_error + weight * gap * gap
        sums = moved(square, fade * record.pending_error + weight * gap, d, pending_square, gamma)
        record.square_error, record.pending_error = sums
        least = minimum(least, maximum(record.square_error, 0.0))
    _note_moves(s, (x.what_if > 0.0) & (x.learning > 0.0) & (moves == moves), stir, moves)

    for k in range(blend.guesses):
        record = _record(blend, chunk, k)
        loss = (maximum(record.square_error, 0.0) + 1e4 * _TINY) * where(
            k == blend.studied, 1.0, handicap
        )
        record.loss = where(s.frozen > 0.0, record.loss, loss)
        still_open = record.pending_error * record.pending_error / maximum(s.open_square, _TINY)
        kept = where(followed > 0.0, minimum(1.0, WORST * least / record.square_error), 1.0)
        record.square_error -= (1.0 - kept) * maximum(record.square_error - still_open, 0.0)


@kernel.inner
def weigh(
    blend: BlendRecord, chunk: int, s: BlendState, x: Lead, guesses: Floats, stride: int
) -> Lanes:
    """Return the answer, given a chunk's guesses, which lie `stride` apart and get clipped."""
    _widen(s, x)
    low, high = possible(s, x.hold)
    if not blend.clipped:
        low, high = splat(-math.inf), splat(math.inf)
    for k in range(blend.guesses):
        value = minimum(maximum(load(guesses, k * stride), low), high)
        store(guesses, k * stride, where(absolute(value) < _LARGEST, value, math.nan))
    studied = load(guesses, max(blend.studied, 0) * stride)
    trusted = (x.what_if > 0.0) & (studied == studied) & (blend.studied >= 0)
    reference = where(trusted, studied, _mix(blend, chunk, guesses, stride))
    _judge(blend, chunk, s, x, guesses, stride, reference)
    s.low, s.high = low, high
    return minimum(maximum(_mix(blend, chunk, guesses, stride), low), high)
