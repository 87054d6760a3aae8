"""The records of `band`, which explains them. Truth values in lanes are 0 or 1."""

from horde.learners.simd.lanes import Lanes
from horde.learners.simd.records import Record, reader

SAMPLES = 8
INPUTS = ("prediction", "reward", "gamma", "followed")


class IntervalRecord(Record):
    chunks: int
    definitions: int  # IntervalDefinition[chunks]
    bands: int  # IntervalState[chunks]
    samples: int  # OpenReturn[chunks, SAMPLES]


class IntervalDefinition(Record):
    level: Lanes
    quantile: Lanes  # Of |error|, in units of its mean, if errors were logistic.
    fade: Lanes  # 1 − discount, or 0 if that varies.


class IntervalState(Record):
    """Zero at first. Checkpoints store it by name."""

    frozen: Lanes

    # At the newest frame.
    answered: Lanes
    value: Lanes
    width: Lanes  # Half of it, before clipping.
    shown: Lanes
    low: Lanes
    high: Lanes

    # Since the last cut. These go on while the question is frozen.
    recent_td: Lanes  # Mean |δ|.
    trace: Lanes  # Σ D·δ over the past.
    negative_lately: Lanes  # A reward was under 0.
    over_one_lately: Lanes  # One was over 1 − γ.
    pending: Lanes  # Σ D over the past frames.

    # These go on too, but a cut starts them again only if the question is frozen.
    excess: Lanes  # Misses beyond the due share, in horizons.
    unsampled: Lanes  # Transitions under π since the last sample began.
    jitter: Lanes
    slot: Lanes  # The newest sample's.

    # Learned.
    negative: Lanes
    over_one: Lanes
    age: Lanes  # Transitions under π, as far back as the memory reaches.
    endings: Lanes  # Σ (1 − γ): how many whole returns have gone by.
    horizon: Lanes  # The mean of `pending` + 1, which is how many frames a return lasts.
    td_weight: Lanes
    usual_td: Lanes
    usual_error: Lanes
    closed_weight: Lanes  # Sums over the samples that are no longer followed: of their weights,
    closed_seen: Lanes  # of those times 1 − D,
    closed_error: Lanes  # and of those times |error|.
    ready: Lanes
    usual_factor: Lanes


class OpenReturn(Record):
    """A past frame whose return is being followed."""

    weight: Lanes  # The frames that it stands for, times how far π has been followed since.
    error: Lanes  # The return, completed by the newest prediction, minus the prediction then.
    discount: Lanes  # D, the product of the γs since.
    width: Lanes  # The half-width then.
    inside: Lanes  # The chance that the return ends up inside that band.


intervals_at = reader(IntervalRecord)
definition_at = reader(IntervalDefinition)
state_at = reader(IntervalState)
sample_at = reader(OpenReturn)
