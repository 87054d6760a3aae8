"""Where the robot has been, as the centres of a few hundred clusters of its readings.

A frame's novelty is its distance from the nearest centre, in deviations, over the `radius` within
which all remembered frames lie. Among many sensors one alone would not show, so a reading that
passes its sensor's `reach` counts by how far it does.

Each centre is the frame that lies farthest from those chosen before it (Gonzalez, 1985), moved
half way to the mean of its cluster. So a place that was visited once has one too.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from horde.schema.sensors import Layout
from horde.spec import Spec
from horde.stream.frames import Frame
from horde.study import kernels
from horde.study.arrays import (
    Array,
    Doubles,
    Named,
    Singles,
    fields_of,
    moments,
    reciprocal,
    shaped,
    sound,
    spread_over,
    square_distances,
)
from horde.study.pace import give_way
from horde.study.recollection import Recollection, ranges_of

CENTRES, CENTRE_VALUES = 384, 1 << 17
CANDIDATES = 4096
MARGIN = 0.25  # Of the span of a sensor's readings. The radius is made larger by as much.
LEAST_DEVIATION = 0.01  # Of a sensor's range.
LEAST_RADIUS = 0.1
COVERED = 0.7


@dataclass(frozen=True)
class Places:
    sensors: Array  # Their names.
    units: Doubles  # [shift or gain, reading]
    centres: Singles
    reach: Singles  # [below or above, reading], standardised as the centres are.
    radius: float

    @cached_property
    def _by_reading(self) -> Singles:
        return np.ascontiguousarray(self.centres.T)

    def novelty(self, readings: Doubles) -> Singles:
        out = np.empty(len(readings), np.float32)
        kernels.measure_novelty(
            readings, self.units, self._by_reading, self.reach, self.radius, out
        )
        return out

    def novelty_of(self, frames: Sequence[Frame]) -> Singles:
        return self.novelty(np.array([frame.values for frame in frames]))

    def as_readings(self, z: Singles) -> Doubles:
        readings: Doubles = self.units[0] + z * reciprocal(self.units[1])
        return readings

    def saved(self) -> Named:
        return fields_of(self)

    @classmethod
    def restored(cls, saved: Mapping[str, Array], spec: Spec) -> Self | None:
        """Return None if the spec's sensors are no longer the same."""
        count, width = len(saved["centres"]), Layout(spec.sensors).width
        if saved["sensors"].tolist() != list(spec.sensors):
            return None
        return cls(
            saved["sensors"],
            shaped(saved["units"], float, 2, width),
            shaped(saved["centres"], np.float32, count, width),
            shaped(saved["reach"], np.float32, 2, width),
            float(saved["radius"]),
        )


def fit_places(past: Recollection, before: Places | None, since: int) -> Places:
    """The places from `before` stand for the frames up to the step `since`."""
    readings = sound(past.readings)
    known = before.as_readings(before.centres) if before else readings[:0]
    weights = np.pad(past.variety, (len(known), 0), constant_values=1)
    mean, deviation = moments(np.concatenate([known, readings]), weights)
    least = np.nan_to_num(LEAST_DEVIATION * np.ptp(ranges_of(past.spec), axis=0))
    gain = reciprocal(np.maximum(deviation, np.maximum(least, 1e-9 * np.abs(mean) + 1e-20)))
    new = readings[past.steps >= (since if before else 0)]
    candidates = np.concatenate([known, new[spread_over(len(new), CANDIDATES)]])
    low = np.fmin(np.fmin.reduce(readings), np.fmin.reduce(known, initial=np.nan))
    high = np.fmax(np.fmax.reduce(readings), np.fmax.reduce(known, initial=np.nan))
    gain[low != low] = 0

    def standardised(x: Doubles) -> Singles:
        return np.nan_to_num((x - mean) * gain).astype(np.float32)

    count = min(CENTRES, CENTRE_VALUES // max(len(mean), 1), len(known) + len(new) // 4)
    centres = _centres(standardised(candidates), max(count, 1))
    farthest = 0.0
    for start in range(0, len(past), 1024):
        give_way()
        z = standardised(readings[start : start + 1024])
        farthest = max(farthest, square_distances(z, centres).min(axis=1).max())
    low, high = standardised(np.array([low, high]))
    margin = np.maximum(MARGIN * (high - low), 1)
    radius = max((1 + MARGIN) * np.sqrt(farthest), LEAST_RADIUS)
    reach = np.array([np.minimum(low, 0) - margin, np.maximum(high, 0) + margin])
    names = np.array(list(past.spec.sensors), str)
    return Places(names, np.array([mean, gain]), centres, reach, float(radius))


def is_familiar(past: Recollection, before: Places) -> bool:
    """Whether these frames have been to most of the places, or else have mostly been elsewhere."""
    readings = np.ascontiguousarray(past.readings[spread_over(len(past), 2048)])
    z = np.nan_to_num((sound(readings) - before.units[0]) * before.units[1]).astype(np.float32)
    reached = square_distances(before.centres, z).min(axis=1) < before.radius**2
    return bool(reached.mean() > COVERED or np.median(before.novelty(readings)) > 1)


def _centres(z: Singles, count: int) -> Singles:
    sizes = np.square(z).sum(axis=1)
    distances, nearest = np.full(len(z), np.inf, np.float32), np.zeros(len(z), np.intp)
    chosen: list[int] = []
    while len(chosen) < count and distances[i := int(distances.argmax())] > 1e-3:
        give_way()
        own = sizes - 2 * (z @ z[i]) + sizes[i]
        own[i] = 0
        nearest[own < distances] = len(chosen)
        np.minimum(distances, own, out=distances)
        chosen.append(i)
    sums = np.zeros((len(chosen), z.shape[1]), np.float32)
    np.add.at(sums, nearest, z)
    means = sums / np.maximum(np.bincount(nearest, minlength=len(chosen)), 1)[:, None]
    return ((z[chosen] + means) / 2).astype(np.float32)
