"""LSTD(λ), of Boyan (2002): the fixed point that GQ(λ) approaches, found by least squares.

    e ← φ + γλ·c·e        A ← A + e(φ − γ′φ̄′)ᵀ        b ← b + e·R′        θ = (A + ridge)⁻¹b

c is min(1, ρ), or π(a|s) where there is no `prob`, or for a continuous policy the action's
nearness to its own. Each leaves an answer exact that the features can express. A is the
same for all questions with one π, β, d, λ and features. Its inverse P is kept up to date by the
formula of Sherman and Morrison, so that a question costs only θ ← θ + P e·δ. One that skips a
transition takes its δ to be zero.

φ has a slot for each action. An action's value depends only on its own slot and on those that π
uses, so only those blocks of P are kept. The past is forgotten slowly, and the ridge is made up
for that one feature at a time. P would lose its digits to a feature that dwarfs its ridge, such as
a counter, so that ridge is raised in the place of a transition.
"""

import math
from typing import NamedTuple

import numpy as np

from horde.learners.ledger.layout import FADE, LAMBDA, POLICY, TERMINATION, FrameRecord, frame_at
from horde.learners.members.member import lead_at
from horde.learners.protocol import Floats
from horde.learners.simd import kernel
from horde.learners.simd.lanes import LANES, lane
from horde.learners.simd.owner import Indices
from horde.learners.simd.processor import FLUSH_DENORMALS, swap_float_mode
from horde.learners.simd.vectors import add_scaled, assign, dot, fill
from horde.study.arrays import Doubles

MEMORY = 20_000  # Transitions.
FORGET_EVERY, RIDGE_EVERY = 64, 4
RIDGE = 1e-4
_RESOLVED = 1e-8  # A ridge is at least this share of its feature's square.
_SINGULAR = 1e-9  # A transition that would bring A this near to singular is left out.

STEPS, UPDATES, CARRY = range(3)  # In `counts`: frames seen, transitions taken in, and γλ.
# In scratch space, each [slots, size].
MEAN, DIFFERENCE, GAIN, PRODUCT, UNIT, RIDGE_GAIN = range(6)


class FixedPoint(NamedTuple):
    inverse: Doubles  # P, as [block, size, size].
    blocks: Indices  # [block, 2]: its slot of rows, and of columns.
    trace: Doubles  # [slots, size]
    ridge: Doubles  # [slots, size]: what is left of it.
    features: Doubles  # [views, size], at the newest frame.
    policy: Doubles  # π there; NaN if it made no sense.
    counts: Doubles
    weights: Doubles  # [questions, slots, size]
    wires: Indices
    nearness: int  # For a continuous policy, its column among the signals; else −1.
    scratch: Doubles
    next_policy: Doubles
    frozen: bool


class Given(NamedTuple):
    """A batch of frames. Without `commit`, each stands alone and leaves no trace."""

    vectors: Doubles  # [frames, views, size]
    signals: Floats
    frames: int
    leads: int
    commit: bool


@kernel.inner
def _read_policy(wires: Indices, signals: Floats, pi: Doubles) -> None:
    """A question without a policy has one action, so to speak."""
    total = 0.0
    for action in range(len(pi)):
        weight = signals[wires[POLICY + action]] if len(wires) > POLICY else 1.0
        pi[action] = weight if weight >= 0.0 else np.nan
        total += pi[action]
    assign(pi, 1.0 / total, pi)


@kernel.inline
def _add_phi(out: Doubles, factor: float, features: Doubles, action: int) -> None:
    """out ← out + factor·φ(s, action)"""
    if factor != 0.0:
        add_scaled(
            out[action if len(out) > 1 else 0], factor, features[action if len(features) > 1 else 0]
        )


@kernel.inline
def _clear(slots: Doubles) -> None:
    for slot in slots:
        fill(slot, 0.0)


@kernel.inline
def _is_zero(slot: Doubles) -> bool:
    return dot(slot, slot) == 0.0


@kernel.inline
def _inner(a: Doubles, b: Doubles) -> float:
    total = 0.0
    for slot in range(len(a)):
        total += dot(a[slot], b[slot])
    return total


@kernel.inner
def _add_outer(s: FixedPoint, e: Doubles, z: Doubles, gain: Doubles) -> bool:
    """A ← A + e zᵀ, and `gain` ← the new P e. Return False, and leave P, if that is singular."""
    product = s.scratch[PRODUCT]
    _clear(gain)
    _clear(product)
    for b in range(len(s.blocks)):
        block, rows, columns = s.inverse[b], s.blocks[b, 0], s.blocks[b, 1]
        traced = not _is_zero(e[columns])
        for i in range(len(block)):
            if traced:
                gain[rows, i] += dot(block[i], e[columns])
            if z[rows, i] != 0.0:
                add_scaled(product[columns], z[rows, i], block[i])
    scale = 1.0 + _inner(z, gain)
    if not _SINGULAR < abs(scale) < np.inf:
        return False
    for slot in gain:
        assign(slot, 1.0 / scale, slot)
    for b in range(len(s.blocks)):
        block, rows, columns = s.inverse[b], s.blocks[b, 0], s.blocks[b, 1]
        for i in range(0 if _is_zero(product[columns]) else len(block)):
            if gain[rows, i] != 0.0:
                add_scaled(block[i], -gain[rows, i], product[columns])
    return True


@kernel.inner
def _take_in(s: FixedPoint, action: int, followed: float, gamma: float) -> bool:
    """Add one transition to A. Scratch space must hold φ̄′, and gets φ − γ′φ̄′ and the gain."""
    z, decay = s.scratch[DIFFERENCE], s.counts[CARRY] * followed
    for slot in range(len(z)):
        assign(s.trace[slot], decay, s.trace[slot])
        if gamma > 0.0:
            assign(z[slot], -gamma, s.scratch[MEAN, slot])
        else:
            fill(z[slot], 0.0)
    _add_phi(s.trace, 1.0, s.features, action)
    _add_phi(z, 1.0, s.features, action)
    return _add_outer(s, s.trace, z, s.scratch[GAIN])


@kernel.inner
def _forget(s: FixedPoint) -> bool:
    """Do what is due. Return whether a ridge was made up; see UNIT and RIDGE_GAIN."""
    s.counts[UPDATES] += 1
    updates, size = int(s.counts[UPDATES]), s.ridge.shape[1]
    if updates % FORGET_EVERY == 0:
        kept = (1.0 - 1.0 / MEMORY) ** FORGET_EVERY
        for block in s.inverse:
            for i in range(size):
                assign(block[i], 1.0 / kept, block[i])
        for ridges in s.ridge:
            assign(ridges, kept, ridges)
    slot, i = divmod(updates // RIDGE_EVERY % s.ridge.size, size)
    if updates % RIDGE_EVERY or s.ridge[slot, i] > 0.95 * RIDGE:
        return False
    return _raise_ridge(s, slot, i, RIDGE)


@kernel.inner
def _raise_ridge(s: FixedPoint, slot: int, i: int, ridge: float) -> bool:
    unit = s.scratch[UNIT]
    _clear(unit)
    unit[slot, i] = math.sqrt(ridge - s.ridge[slot, i])
    if not _add_outer(s, unit, unit, s.scratch[RIDGE_GAIN]):
        return False
    s.ridge[slot, i] = ridge
    return True


@kernel.inner
def _resolve(s: FixedPoint) -> bool:
    """Raise the ridge of a feature that dwarfs it, and return whether there was one."""
    for slot in range(len(s.ridge)):
        features = s.features[slot if len(s.features) > 1 else 0]
        for i in range(len(features)):
            needed = _RESOLVED * features[i] ** 2
            if needed > s.ridge[slot, i]:
                return _raise_ridge(s, slot, i, min(4 * needed, s.ridge[slot, i] / _RESOLVED))
    return False


@kernel.inline
def _taken(s: FixedPoint, frame: FrameRecord, signals: Floats) -> tuple[int, float]:
    """Return the action that led to a frame, or −1, and the trace's decay c for it."""
    if len(s.wires) == POLICY:
        return 0, 1.0
    if frame.action < 0:
        return -1, 0.0
    if s.nearness >= 0:
        return 0, signals[s.nearness] if signals[s.nearness] > 0.0 else 0.0
    pi = s.policy[frame.action]
    return frame.action, pi if math.isnan(frame.prob) else min(pi / frame.prob, 1.0)


@kernel.inner
def _advance(
    s: FixedPoint, features: Doubles, signals: Floats, frame: FrameRecord
) -> tuple[bool, bool]:
    """Move on to a frame. Return whether A took its transition in, and whether a ridge rose."""
    beta, fade, lam = (
        signals[s.wires[TERMINATION]],
        signals[s.wires[FADE]],
        signals[s.wires[LAMBDA]],
    )
    gamma = 0.0 if frame.terminal else (1.0 - beta) * (1.0 - fade)
    action, followed = _taken(s, frame, signals)
    if s.nearness >= 0:  # These features of the frame before came only now.
        assign(s.features[0], 1.0, features[1])
    joined = s.counts[STEPS] > 0 and not frame.first and action >= 0
    sensible = 0 <= beta <= 1 and 0 <= fade <= 1 and 0 <= lam <= 1
    has_policy = s.policy[0] >= 0 and (s.next_policy[0] >= 0 or gamma == 0)
    learned = ridged = False
    if joined and sensible and has_policy and not s.frozen:
        ridged = _resolve(s)
        learned = not ridged and _take_in(s, action, followed, gamma)
    if learned:
        ridged = _forget(s)
    s.counts[STEPS] += 1
    s.counts[CARRY] = gamma * lam if learned else 0.0
    assign(s.policy, 1.0, s.next_policy)
    for view in range(len(s.features)):
        assign(s.features[view], 1.0, features[view])
    return learned, ridged


@kernel.inline
def _add_slots(w: Doubles, factor: float, x: Doubles) -> None:
    for slot in range(len(w)):
        add_scaled(w[slot], factor, x[slot])


@kernel.entry
def learn(s: FixedPoint, given: Given, rows: Indices, lanes: Indices, out: Floats) -> None:
    """Take some questions through the frames, and fill out[frame, 0, lane]."""
    mode, mean, pi = swap_float_mode(FLUSH_DENORMALS), s.scratch[MEAN], s.next_policy
    for t in range(len(given.vectors)):
        features, signals = given.vectors[t], given.signals[t]
        _read_policy(s.wires, signals, pi)
        _clear(mean)
        for action in range(len(pi)):
            _add_phi(mean, pi[action], features, action)
        learned = ridged = False
        if given.commit:
            learned, ridged = _advance(s, features, signals, frame_at(given.frames, t))
        for j in range(len(rows)):
            x, w = lead_at(given.leads, (t * out.shape[2] + lanes[j]) // LANES), s.weights[rows[j]]
            if learned and lane(x.learning, lanes[j] % LANES):
                delta = lane(x.reward, lanes[j] % LANES) - _inner(w, s.scratch[DIFFERENCE])
                _add_slots(w, delta, s.scratch[GAIN])
            if ridged and lane(x.learning, lanes[j] % LANES):
                _add_slots(w, -_inner(w, s.scratch[UNIT]), s.scratch[RIDGE_GAIN])
            out[t, 0, lanes[j]] = _inner(w, mean)
    swap_float_mode(mode)
