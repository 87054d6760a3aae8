"""The trivial guesses: the signal stays as it is, or as it has lately been, or has its mean return.

With u the return if the signal stays as it is, a moving average is m ← m + (u − m)/n, where n
counts the frames up to so many horizons. The mean is Σρ R / Σρ (1 − γ): the one constant whose TD
errors sum to zero, which any question has.
"""

import math

from horde.learners.members.in_lanes import LaneMember
from horde.learners.members.member import Lead, Setting, lead_at
from horde.learners.protocol import Floats
from horde.learners.simd import kernel
from horde.learners.simd.lanes import LANES, Lanes, minimum, where
from horde.learners.simd.pointers import floats_of, store
from horde.learners.simd.processor import FLUSH_DENORMALS, swap_float_mode
from horde.learners.simd.records import Record, reader
from horde.learners.simd.tables import LaneTables
from horde.lockstep import Addresses, frames_of

HORIZONS = (1.5, 8.0)
MEAN_FORGETTING = 1 - 1e-5  # Or its float32 sums would stop growing.


class Average(Record):
    gap: Lanes  # m − u, which stays exact where u is far from zero.
    count: Lanes


class Mean(Record):
    origin: Lanes  # The first u, which is taken off the rewards for the same reason.
    placed: Lanes
    rewards: Lanes
    endings: Lanes


class GuessTables(Record):
    chunks: int
    averages: int  # Average[chunks, HORIZONS]
    mean: int  # Mean[chunks]


_average_at, _mean_at, _tables_at = reader(Average), reader(Mean), reader(GuessTables)


@kernel.inline
def _average(s: Average, x: Lead, horizons: float) -> Lanes:
    s.count = where(x.fresh > 0.0, 1.0, minimum(x.kept * s.count + 1.0, horizons / x.fade))
    s.gap = (s.gap - x.change) * (1.0 - 1.0 / s.count)
    return x.hold + s.gap


@kernel.inline
def _mean(s: Mean, x: Lead) -> Lanes:
    learning = x.learning > 0.0
    first = learning & (s.placed == 0.0) & (x.hold == x.hold)
    s.origin, s.placed = where(first, x.hold, s.origin), where(first, 1.0, s.placed)
    kept = MEAN_FORGETTING * x.kept
    s.rewards = where(
        learning, kept * s.rewards + x.weight * (x.reward - x.ending * s.origin), s.rewards
    )
    s.endings = where(learning, kept * s.endings + x.weight * x.ending, s.endings)
    return where(s.endings > 0.0, s.origin + s.rewards / s.endings, math.nan)


@kernel.entry
def guess(addresses: Addresses, leads: int, values: Floats, row: int) -> None:
    mode, lanes = swap_float_mode(FLUSH_DENORMALS), values.shape[2]
    for stream in range(len(addresses)):
        tables = _tables_at(addresses[stream], 0)
        for chunk in range(tables.chunks):
            for t in frames_of(stream, len(addresses), len(values)):
                x = lead_at(leads, t * tables.chunks + chunk)
                out, at = floats_of(values, t), row * lanes + chunk * LANES
                store(out, at, x.hold)
                store(out, at + lanes, _mean(_mean_at(tables.mean, chunk), x))
                for i in range(len(HORIZONS)):
                    average = _average_at(tables.averages, chunk * len(HORIZONS) + i)
                    store(out, at + (2 + i) * lanes, _average(average, x, HORIZONS[i]))
    swap_float_mode(mode)


class Guesses(LaneMember):
    def __init__(self, setting: Setting) -> None:
        tables = LaneTables(GuessTables, {"averages": (Average, len(HORIZONS)), "mean": (Mean, 1)})
        super().__init__(setting, "guesses", 1, tables, guess)
        self.guesses = {"hold": False, "mean": False, "short_average": True, "long_average": True}
