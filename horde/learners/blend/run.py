"""The kernels before and after the members: one reads the transitions, the other answers."""

import math

from horde.learners.blend.layout import (
    BlendDefinition,
    BlendRecord,
    BlendState,
    blend_at,
    definition_at,
    state_at,
)
from horde.learners.blend.weighing import RECENT_RATE, is_first_reading, weigh
from horde.learners.ledger.checks import Checked, check
from horde.learners.ledger.counters import carry_over
from horde.learners.ledger.experience import (
    Experience,
    answer,
    enter,
    experience,
    read_policy,
    signal,
)
from horde.learners.ledger.layout import FADE, frame_at
from horde.learners.ledger.measures import Counts, Rates, write_measures
from horde.learners.members.member import LEARN, SUPPOSED, Lead, lead_at
from horde.learners.protocol import Floats
from horde.learners.simd import kernel
from horde.learners.simd.lanes import LANES, Lanes, Mask, maximum, minimum, splat, where
from horde.learners.simd.pointers import Floats as Row
from horde.learners.simd.pointers import floats_of, skip, store
from horde.learners.simd.processor import FLUSH_DENORMALS, swap_float_mode
from horde.lockstep import Addresses, frames_of

USUAL_FORGETTING = 1 - 1 / 2000
_TURN_HORIZONS = 4.0
CALM, KEPT_IN_CALM = 0.03, 1 - 1 / 16
# A calm of LEAST_WAIT frames that ends in a spike is expected again, for so many times as long.
LEAST_WAIT, PATIENCE, KEPT_IN_STIR = 100.0, 4.0, 0.8


@kernel.inline
def _note_calm(lead: Lead, s: BlendState, learning: Mask) -> None:
    """Forget quickly while the signal's squared changes are a small share of what they were.

    When a machine comes to rest, errors from before would otherwise outweigh thousands of frames.
    A signal that stands quite still says nothing, since it may only be waiting for its next event.
    Nor does a calm that is no longer than those between earlier spikes.
    """
    moved, square = learning & (lead.change != 0.0), lead.change * lead.change
    small = CALM * s.usual_change / maximum(s.changes, 1.0)
    loud = learning & (square > small)
    s.longest_calm = where(loud, maximum(KEPT_IN_STIR * s.longest_calm, s.calm), s.longest_calm)
    s.calm = where(loud, 0.0, s.calm + where(learning, 1.0, 0.0))
    waiting = (s.calm < PATIENCE * s.longest_calm) & (s.longest_calm > LEAST_WAIT)
    s.recent_change += where(moved, RECENT_RATE * (square - s.recent_change), 0.0)
    kept = where(moved & (s.recent_change < small) & ~waiting, KEPT_IN_CALM, 1.0)
    s.usual_change = where(moved, kept * USUAL_FORGETTING * s.usual_change + square, s.usual_change)
    s.changes = where(moved, USUAL_FORGETTING * s.changes + 1.0, s.changes)
    lead.kept, lead.active = kept, where(waiting, LEAST_WAIT / s.longest_calm, 1.0)


@kernel.inline
def _lead(
    lead: Lead, definition: BlendDefinition, s: BlendState, x: Experience, cut: bool, mode: int
) -> None:
    """Where the signal is missing, `hold` stays until the stream is cut.

    A reward such as `x − prev(x)` says nothing at a first frame, or at one that is only supposed.
    """
    read = (x.hold == x.hold) & ~((definition.has_history > 0.0) & ((s.started == 0.0) | cut))
    had = (s.level_known > 0.0) & (not cut)
    learning = x.valid & (s.frozen == 0.0) & (mode == LEARN)
    lead.change = where(had & read, x.hold - s.level, 0.0)
    s.level, s.level_known = where(read, x.hold, s.level), where(read | had, 1.0, 0.0)
    lead.hold = where(read | had, s.level, math.nan)
    lead.fresh = where(had, 0.0, 1.0)
    lead.valid, lead.learning = where(x.valid, 1.0, 0.0), where(learning, 1.0, 0.0)
    lead.reward, lead.ending, lead.weight, lead.followed = x.reward, x.ending, x.weight, x.followed
    lead.raw_hold, lead.on_policy = x.hold, definition.on_policy
    lead.what_if = 1.0 - definition.on_policy * definition.steady
    _note_calm(lead, s, learning & (lead.what_if == 0.0))


@kernel.entry
def read_leads(addresses: Addresses, mode: int, frames: int, signals: Floats, leads: int) -> None:
    """Fill leads[frame, chunk], and enter the transitions in the ledger."""
    floats = swap_float_mode(FLUSH_DENORMALS)
    for stream in range(len(addresses)):
        blend = blend_at(addresses[stream], 0)
        for chunk in range(blend.chunks):
            definition, s = definition_at(blend.definitions, chunk), state_at(blend.state, chunk)
            for t in frames_of(stream, len(addresses), len(signals)):
                frame, sensed = frame_at(frames, t), floats_of(signals, t)
                lead = lead_at(leads, t * blend.chunks + chunk)
                known = read_policy(blend, chunk, sensed, blend.pi) | (definition.on_policy > 0.0)
                x = experience(blend, chunk, definition, s, frame, sensed, known)
                _lead(lead, definition, s, x, frame.first != 0 or mode == SUPPOSED, mode)
                lead.fade = signal(blend, chunk, sensed, FADE)
                if mode == LEARN:
                    enter(blend, chunk, s, frame, x, blend.pi, known)
                lead.answered = where(answer(blend, s, splat(0.0), known) == 0.0, 1.0, 0.0)
            carry_over(blend, chunk)
    swap_float_mode(floats)


@kernel.inline
def _answer(blend: BlendRecord, chunk: int, x: Lead, values: Row, lanes: int) -> tuple[Lanes, ...]:
    """Return the OUTPUTS, then the value and its bounds."""
    definition, s = definition_at(blend.definitions, chunk), state_at(blend.state, chunk)
    value = weigh(blend, chunk, s, x, skip(values, chunk * LANES), lanes)
    # Over a long horizon the first few frames' turns say little, and add up to much.
    young = (definition.is_turn > 0.0) & (definition.steady > 0.0) & (blend.clipped != 0)
    value *= where(young, minimum(s.age * x.fade / _TURN_HORIZONS, 1.0), 1.0)
    s.value = where(is_first_reading(s, x), value, s.value)
    checked = Checked(x.valid > 0.0, x.reward, x.ending, x.followed, x.weight, x.raw_hold)
    check(s, checked, value, definition.forgetting)
    return (
        where(x.answered > 0.0, value, math.nan),
        x.reward,
        x.valid - x.ending,
        where(x.valid > 0.0, x.followed, math.nan),
        s.value,
        s.low,
        s.high,
    )


@kernel.entry
def answer_leads(addresses: Addresses, leads: int, values: Floats, out: Floats) -> None:
    """Weigh values[frame, guess, lane], and fill out[frame, OUTPUTS, lane].

    If there is room, the value and its bounds follow, for action values to start from.
    """
    floats, lanes = swap_float_mode(FLUSH_DENORMALS), values.shape[2]
    for stream in range(len(addresses)):
        blend = blend_at(addresses[stream], 0)
        for chunk in range(blend.chunks):
            for t in frames_of(stream, len(addresses), len(values)):
                x = lead_at(leads, t * blend.chunks + chunk)
                results = _answer(blend, chunk, x, floats_of(values, t), lanes)
                for i in range(out.shape[1]):
                    store(floats_of(out, t), i * lanes + chunk * LANES, results[i])
    swap_float_mode(floats)


@kernel.entry
def measure(address: int, rates: Rates, counts: Counts) -> None:
    blend = blend_at(address, 0)
    for chunk in range(blend.chunks):
        definition, s = definition_at(blend.definitions, chunk), state_at(blend.state, chunk)
        write_measures(
            blend, chunk, definition, s, splat(0.0), splat(math.nan), rates, counts, chunk * LANES
        )
