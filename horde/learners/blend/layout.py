"""A blend's records. Truth values in lanes are 0 or 1."""

from horde.learners.ledger.layout import Definition, Ledger, Progress
from horde.learners.simd.lanes import Lanes
from horde.learners.simd.pointers import Floats
from horde.learners.simd.records import Record, reader


class BlendRecord(Ledger):
    guesses: int
    studied: int  # Which guess is the network's, or −1.
    clipped: int  # Guesses are held to what is possible.
    definitions: int  # BlendDefinition[chunks]
    state: int  # BlendState[chunks]
    records: int  # TrackRecord[chunks, guesses]
    pi: Floats  # [actions, 16]: scratch space.


class BlendDefinition(Definition):
    has_history: Lanes  # Its reward reads earlier frames.
    is_turn: Lanes  # Its reward is an angle's turn, for which the trivial guess is zero.


class BlendState(Progress):
    level: Lanes  # `Lead.hold`, if that is known.
    level_known: Lanes
    recent_change: Lanes  # A signal's, as in `run`; or of a what-if's guesses, as in `weighing`.
    usual_change: Lanes
    changes: Lanes
    calm: Lanes
    longest_calm: Lanes

    bounded: Lanes  # See `weighing`.
    lowest: Lanes
    highest: Lanes
    low: Lanes  # The bounds at the newest frame.
    high: Lanes
    age: Lanes
    seen: Lanes
    open: Lanes
    open_square: Lanes
    steps: Lanes
    ends: Lanes
    reference: Lanes
    surprises: Lanes


class TrackRecord(Record):
    """How one guess has fared; see `weighing`."""

    value: Lanes
    pending_error: Lanes
    square_error: Lanes
    loss: Lanes
    share: Lanes


blend_at, record_at = reader(BlendRecord), reader(TrackRecord)
definition_at, state_at = reader(BlendDefinition), reader(BlendState)
