"""The frames that a horde remembers, in stretches, as the expressions' graph takes them.

When it is full, the newest quarter stays. Of the rest, the stretch that has the nearest twin goes,
again and again, so what is rare is kept. Twins have much the same mean, least and greatest value of
each reading. That would make rare events look common, so a stretch leaves its weight to its twins.
In a fleet, only the robots that hold about the most give any up, so none can crowd out the others.

What is kept depends on the frames alone, and so is the same on every shard.
"""

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from horde.expressions.kernel import ACTION, FIRST, VALUES
from horde.schema.sensors import Layout
from horde.spec import Spec
from horde.spec.loading import LEAST_REMEMBERED
from horde.stream.frames import Robot
from horde.study.arrays import (
    Array,
    Doubles,
    Named,
    prefixed,
    reciprocal,
    sound,
    square_distances,
    under,
)
from horde.study.pace import one_thread

STRETCH = 64
DEFAULT_FRAMES, DEFAULT_BYTES = 1 << 15, 64 << 20
THINNED = 1 / 8  # The share that goes at a time.
FAIR = 3 / 4  # A robot with less than this share of the most that any holds keeps all it has.
HEIRS, HEAVIEST = 16, 1000.0
ALIKE = 0.01  # A mean square distance, in deviations, within which stretches count as one.
_OUTLINED = 512  # The most readings by which stretches are compared.

Prediction = tuple[str, int]  # What a pred() names: a question, and an action or −1.


def row_width(spec: Spec) -> int:
    return VALUES + Layout(spec.sensors).width + 2 * len(spec.parts)


def capacity(spec: Spec, room: int = DEFAULT_BYTES) -> int:
    """Return the spec's `remember`, or else how many frames fit `room` bytes, if enough do."""
    fitting = min(room, DEFAULT_BYTES) // (8 * row_width(spec))
    if spec.remember is not None:
        return spec.remember
    return min(fitting, DEFAULT_FRAMES) * (fitting >= LEAST_REMEMBERED)


@dataclass(eq=False)
class Passage:
    """Consecutive frames of one stream. Only its `weight` changes once it is full."""

    stream: int
    number: int  # Among the stream's stretches.
    rows: Doubles
    length: int = 0
    step: int = 0  # How many frames the memory had taken after its last.
    weight: float = 1.0
    predictions: dict[Prediction, Doubles] = field(default_factory=dict)
    outline: Doubles | None = None

    def outlined(self) -> Doubles:
        """Return the mean, least and greatest of each column, with NaN for one that is missing."""
        if self.outline is not None:
            return self.outline
        x = self.rows[: self.length, ACTION:]
        x = sound(x if x.shape[1] <= _OUTLINED else x[:, _outlined_columns(x.shape[1])])
        known = x == x
        mean = np.where(known, x, 0).sum(axis=0) / known.sum(axis=0)
        outline: Doubles = np.stack([mean, np.fmin.reduce(x), np.fmax.reduce(x)])
        self.outline = outline if self.length == STRETCH else None
        return outline


def _outlined_columns(count: int) -> Array:
    """Single sensors tend to be listed before or after the long arrays."""
    ends = _OUTLINED // 8
    middle = np.linspace(ends, count - ends - 1, _OUTLINED - 2 * ends).astype(int)
    columns: Array = np.r_[:ends, middle, count - ends : count]
    return columns


def twin_distances(outlines: Doubles) -> Array:
    """Return the mean square distances between stretches, from [stretch, 3, column]."""
    means = np.sort(outlines[:, 0], axis=0)
    centre = means[(means == means).sum(axis=0) // 2, np.arange(means.shape[1])]  # The median.
    z = np.nan_to_num(outlines - centre)
    sizes = np.abs(z).max(axis=1)
    usual = np.quantile(sizes, 0.98, axis=0, method="lower")
    gain = reciprocal(np.where(usual > 0, usual, sizes.max(axis=0)) / 2)
    varies = gain > 0
    z = (z * gain)[..., varies].clip(-20, 20).reshape(len(z), -1).astype(np.float32)
    return np.maximum(square_distances(z, z), 0) / max(z.shape[1], 1)


class Memory:
    def __init__(self, spec: Spec) -> None:
        self.spec, self.capacity, self.width = spec, capacity(spec), row_width(spec)
        self.step = 0  # The frames taken so far.
        self.thinnings = 0
        self.full: list[Passage] = []  # Oldest first.
        self.open: dict[Robot, Passage] = {}  # What each robot is filling.
        self._counted: tuple[object, int] = None, 0

    @property
    def stretches(self) -> list[Passage]:
        """Open ones take half of the room at most. Any others wait until they are full."""
        begun = sorted(
            (each for each in self.open.values() if each.length), key=lambda s: -s.length
        )
        return self.full + begun[: self._open_room]

    @property
    def _open_room(self) -> int:
        return max(min(len(self.open), self.capacity // STRETCH // 2), 1)

    @property
    def remembered(self) -> int:
        """Every status asks, and a large fleet's open stretches are many."""
        if self._counted[0] != (now := (self.step, len(self.full), len(self.open))):
            self._counted = now, sum(each.length for each in self.stretches)
        return self._counted[1]

    @property
    def senders(self) -> int:
        """How many robots have sent lately."""
        since = self.step - STRETCH * len(self.open)
        return max(sum(each.step > since for each in self.open.values()), 1)

    def of(self, robot: Robot) -> Self:
        """Return a view of one robot's frames."""
        view, own = copy(self), self.open.get(robot)
        view.full = [each for each in self.full if own and each.stream == own.stream]
        view.open = {robot: own} if own else {}
        return view

    @property
    def nbytes(self) -> int:
        """What it will take when it is full."""
        return 8 * self.width * self.capacity

    def admit(self, robot: Robot) -> None:
        if self.capacity and robot not in self.open:
            used = (each.stream for each in (*self.full, *self.open.values()))
            self._begin(robot, max(used, default=-1) + 1, 0)
            if self._is_crowded():
                with one_thread():
                    self._thin()

    def dismiss(self, robot: Robot) -> None:
        """Its full stretches stay."""
        self.open.pop(robot, None)

    def take(
        self, rows: Doubles, predictions: Mapping[Prediction, float], robots: Iterable[Robot]
    ) -> None:
        """Add frames, each of its robot. `predictions` are what pred() gave, if there is one."""
        if not self.capacity:
            self.step += len(rows)
            return
        for i, robot in enumerate(robots):
            if robot not in self.open:
                self.admit(robot)
            stretch = self.open[robot]
            stretch.rows[stretch.length] = rows[i]
            for key, value in predictions.items():
                if key not in stretch.predictions:
                    stretch.predictions[key] = np.full(STRETCH, np.nan)
                stretch.predictions[key][stretch.length] = value
            stretch.length += 1
            stretch.step = self.step = self.step + 1
            if stretch.length == STRETCH:
                self._close(robot, stretch)

    def _close(self, robot: Robot, stretch: Passage) -> None:
        self.full.append(stretch)
        self._begin(robot, stretch.stream, stretch.number + 1)
        with one_thread() if (crowded := self._is_crowded()) else np.errstate(all="ignore"):
            stretch.outlined()
            if crowded:
                self._thin()

    def _begin(self, robot: Robot, stream: int, number: int) -> None:
        self.open[robot] = Passage(stream, number, np.empty((STRETCH, self.width)), step=self.step)

    def _is_crowded(self) -> bool:
        return (len(self.full) + self._open_room) * STRETCH > self.capacity

    def _thin(self) -> None:
        """Of two twins the older goes, so that a machine that has changed is known as it is now."""
        stretches, room = self.full, self.capacity // STRETCH - self._open_room + 1
        distances = twin_distances(np.array([each.outlined() for each in stretches]))
        distances[np.tri(len(distances), dtype=bool)] = np.inf
        weights = np.array([each.weight for each in stretches])
        kept, old = np.ones(len(stretches), bool), len(stretches) - max(room // 4, 1)
        twins = distances[:old].argmin(axis=1)
        robots = {each.stream: i for i, each in enumerate(self.open.values(), 1)}
        owners = np.array([robots.get(each.stream, 0) for each in stretches])  # 0: those removed.
        for _ in range(len(stretches) - room + max(int(room * THINNED), 1)):
            held = np.bincount(owners, kept)[owners[:old]] * kept[:old]
            nearest = np.where(held > FAIR * held.max(), distances[np.arange(old), twins], np.inf)
            gone = int(nearest.argmin())
            heirs = np.flatnonzero(distances[gone] <= 2 * nearest[gone] + ALIKE / 100)
            heirs = heirs[distances[gone, heirs].argsort(kind="stable")[:HEIRS]]
            weights[heirs] += weights[gone] / len(heirs)
            kept[gone], distances[:, gone] = False, np.inf
            twins[twins == gone] = distances[:old][twins == gone].argmin(axis=1)
        for stretch, weight in zip(stretches, weights.tolist(), strict=True):
            stretch.weight = min(weight, HEAVIEST)
        self.full = [each for each, stays in zip(stretches, kept, strict=True) if stays]
        self.thinnings += 1

    # Saving and loading

    def saved(self) -> Named:
        stretches = [*self.full, *self.open.values()]
        keys = sorted({key for each in stretches for key in each.predictions})
        absent, layout = np.full(STRETCH, np.nan), Layout(self.spec.sensors)
        arrays = {
            "step": np.array(self.step),
            "rate_hz": np.array(self.spec.rate_hz),
            "sensors": np.array(list(layout.offsets), str),
            "offsets": np.array([*layout.offsets.values(), layout.width]),
            "places": np.array([(s.stream, s.number, s.length, s.step) for s in stretches], int),
            "robots": np.array([robot or "" for robot in self.open], str),
            "weights": np.array([each.weight for each in stretches]),
            "rows": np.array([each.rows for each in stretches]),
            "predicted": np.array([name for name, _ in keys], str),
            "predicted_actions": np.array([action for _, action in keys], int),
            "predictions": np.array(
                [[each.predictions.get(key, absent) for key in keys] for each in stretches]
            ),
        }
        return prefixed("memory", arrays)

    def load(self, context: Mapping[str, Array]) -> None:
        """Take over a saved memory, unless this one has frames. The spec may have been edited."""
        saved = under("memory", context)
        if self.step or not saved:
            return
        self.step = int(saved["step"])
        if saved["rate_hz"] != self.spec.rate_hz or not self.capacity or not len(saved["rows"]):
            return
        keys = list(
            zip(saved["predicted"].tolist(), saved["predicted_actions"].tolist(), strict=True)
        )
        columns = saved["places"].tolist(), self._laid_out(saved), saved["weights"].tolist()
        robots = iter(saved["robots"].tolist())
        for (stream, number, length, step), rows, weight, predictions in zip(
            *columns, saved["predictions"], strict=True
        ):
            known = {k: p.copy() for k, p in zip(keys, predictions, strict=True) if (p == p).any()}
            stretch = Passage(stream, number, rows.copy(), length, step, weight, known)
            if length == STRETCH:
                self.full.append(stretch)
            else:
                self.open[next(robots) or None] = stretch
        if self._is_crowded():
            with one_thread():
                self._thin()

    def _laid_out(self, saved: Named) -> Doubles:
        old, layout = saved["rows"], Layout(self.spec.sensors)
        rows = np.full((*old.shape[:2], self.width), np.nan)
        rows[..., FIRST:VALUES] = old[..., FIRST:VALUES]
        starts = (VALUES + saved["offsets"]).tolist()
        for name, start, end in zip(saved["sensors"].tolist(), starts, starts[1:], strict=False):
            if name in layout.offsets and self.spec.sensors[name].size == end - start:
                rows[..., VALUES + layout.offsets[name] :][..., : end - start] = old[..., start:end]
        if old.shape[2] - starts[-1] == 2 * len(self.spec.parts):
            rows[..., VALUES + layout.width :] = old[..., starts[-1] :]
        return rows
