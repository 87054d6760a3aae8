"""How a stream's inputs become features: [the network's second layer, 1, z].

z holds several *views* of each *channel*, standardised over the memory, view after view. The views
are the level, the steps down its moving averages, and what it did one period ago. The channels are
the inputs that vary. If those are many, half the channels are the inputs that tell most, and half
the principal components of the others, so that time and memory grow only in proportion to them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from horde.lockstep import gathered, only
from horde.study import kernels, network
from horde.study.arrays import (
    Array,
    Doubles,
    Flags,
    Indices,
    Named,
    Singles,
    fields_of,
    moments,
    reciprocal,
    shaped,
    sound,
    spread_over,
)
from horde.study.kernels import COUNTS, CYCLE, NETWORK_REACH, NEWEST, SHORTEST_PERIOD, TRENDS
from horde.study.network import UNITS
from horde.study.pace import give_way

CHANNELS = 64
LONGEST_PERIOD, RING_VALUES = 8192, 1 << 19

LEAST_RISE = 0.1  # Of the mean autocorrelation, at a period.
MOST_FEATURES = UNITS + 1 + (TRENDS + CYCLE) * CHANNELS
_AT_ONCE = 256  # Frames.
_NO_LAYER = np.zeros((1, 0), np.float32)


def longest_period(inputs: int) -> int:
    return min(LONGEST_PERIOD, RING_VALUES // max(inputs, 1))


class Trends:
    """What one stream's features need of its past: moving averages, and a ring of recent frames."""

    def __init__(self, spans: Doubles, cyclic: bool) -> None:
        count = spans.shape[1]
        self.spans = spans
        whole = np.zeros(COUNTS + kernels.STATE_ROWS * count)  # As `kernels` lays it out.
        self._addresses = only(whole.ctypes.data)
        self._counts = whole[:COUNTS].view(np.int64)
        rows = whole[COUNTS:].reshape(kernels.STATE_ROWS, count)
        self._state, self.newest = rows[:NEWEST], rows[None, NEWEST:]
        self._state[kernels.LATEST] = self.newest[:] = np.nan
        self._room = cyclic * (longest_period(count) + _AT_ONCE)
        self._hold(np.zeros((0, count)))

    @property
    def frames(self) -> int:
        return int(self._counts.item(kernels.FRAMES))

    def _hold(self, ring: Doubles) -> None:
        self._ring = ring
        self._counts[kernels.RING :] = ring.ctypes.data, len(ring)

    def follow(
        self, x: Doubles, firsts: Flags, alone: bool = False, others: Sequence[Self] = ()
    ) -> tuple[Doubles, Indices]:
        """Return the frames' views and places, which hold until the next frames are followed.

        See `follow_inputs`; and for `others`, `lockstep`.
        """
        streams = self, *others
        views, places = np.empty((len(x), TRENDS, x.shape[1])), np.empty((len(x), COUNTS), np.intp)
        share = len(x) // len(streams)
        for each in () if alone else streams:
            held = len(each._ring)
            if held < self._room and held < (needed := each.frames + share):
                each._hold(np.pad(each._ring, ((0, min(2 * needed, self._room) - held), (0, 0))))
        addresses = gathered(lambda each: each._addresses, self, others)
        kernels.follow_inputs(addresses, x, firsts, self.spans, alone, views, places)
        return views, places

    def follow_all(self, x: Doubles, firsts: Flags) -> None:
        for start in range(0, len(x), _AT_ONCE):
            self.follow(x[start : start + _AT_ONCE], firsts[start : start + _AT_ONCE])

    def saved(self) -> Named:
        counts = self._counts[: kernels.RING]
        arrays = {"state": self._state, "ring": self._ring, "newest": self.newest, "counts": counts}
        return {name: array.copy() for name, array in arrays.items()}

    def load(self, saved: Mapping[str, Array]) -> None:
        self._state[:] = shaped(saved["state"], float, *self._state.shape)
        self.newest[:] = shaped(saved["newest"], float, *self.newest.shape)
        self._counts[: kernels.RING] = saved["counts"]
        self._hold(shaped(saved["ring"], float, len(saved["ring"]), self._ring.shape[1]))


@dataclass(frozen=True, eq=False)
class Basis:
    period: int  # In frames; 0 for none.
    picked: Indices  # The inputs that are channels.
    units: Doubles  # [shift or gain, input]
    projection: Singles  # [input, further channel]
    scaling: Singles  # [shift, gain, low or high; element of z]
    first: Singles  # The network's layers. It reads as much of z as this has rows for.
    second: Singles

    @property
    def channels(self) -> int:
        return len(self.picked) + int(self.projection.shape[1])

    @property
    def size(self) -> int:
        return int(self.second.shape[1] + 1 + self.scaling.shape[1])

    @property
    def layers(self) -> list[Singles]:
        return [self.first, self.second]

    def features(self, views: Doubles, places: Indices) -> Singles:
        """Return [frame, feature], from what a stream's `Trends` has."""
        out = np.empty((len(views), self.size), np.float32)
        kernels.make_features(
            views, places, self.period, self.picked, self.units, self.projection,
            self.scaling, self.first, self.second, out,
        )  # fmt: skip
        return out

    def encode(self, x: Doubles, firsts: Flags, spans: Doubles) -> Singles:
        """Return z for a whole table of inputs."""
        bare, trends = (
            replace(self, first=_NO_LAYER, second=_NO_LAYER),
            Trends(spans, self.period > 0),
        )
        z = np.empty((len(x), self.scaling.shape[1]), np.float32)
        for start in range(0, len(x), _AT_ONCE):
            give_way()
            some = slice(start, start + _AT_ONCE)
            followed = trends.follow(np.ascontiguousarray(x[some]), firsts[some])
            z[some] = bare.features(*followed)[:, 1:]
        return z

    def read(self, z: Singles) -> Singles:
        """Return z as the network takes it."""
        return z[:, : len(self.first) - 1].clip(-NETWORK_REACH, NETWORK_REACH)

    def expand(self, z: Singles) -> Singles:
        """Return the features. For a whole table, BLAS is faster at it than the kernel."""
        ones = np.ones((len(z), 1), np.float32)
        return np.hstack([network.hidden(self.layers, self.read(z)), ones, z])

    def without_history(self, z: Singles) -> Singles:
        """Return z as it is at a first frame."""
        shift, gain, low, high = self.scaling
        bare = np.tile((-shift * gain).clip(low, high), (len(z), 1))
        bare[:, : self.channels] = z[:, : self.channels]
        return bare

    def trained(self, layers: network.Layers) -> Self:
        return replace(self, first=layers[0].copy(), second=layers[1].copy())

    def saved(self) -> Named:
        return fields_of(self)

    @classmethod
    def restored(cls, saved: Mapping[str, Array], inputs: int, more: int = 0) -> Self:
        picked = shaped(saved["picked"], np.intp, len(saved["picked"]))
        projection = shaped(saved["projection"], np.float32, inputs, saved["projection"].shape[1])
        channels, read = len(picked) + projection.shape[1], len(saved["first"]) - 1
        period, size = int(saved["period"]), saved["scaling"].shape[1]
        fits = size % max(channels, 1) == 0 <= read - more <= size <= (TRENDS + CYCLE) * channels
        if not fits or period < 0 or ((picked < 0) | (picked >= inputs)).any():
            raise ValueError("a network does not fit its inputs")
        return cls(
            period,
            picked,
            shaped(saved["units"], float, 2, inputs),
            projection,
            shaped(saved["scaling"], np.float32, 4, size),
            shaped(saved["first"], np.float32, read + 1, UNITS),
            shaped(saved["second"], np.float32, UNITS + 1, UNITS),
        )


@dataclass
class Table:
    """The inputs at some remembered frames."""

    x: Doubles
    firsts: Flags
    spans: Doubles
    weights: Singles


def fit_basis(
    table: Table, views: int, targets: Singles, before: Basis | None, more: int = 0
) -> tuple[Basis, Singles]:
    """Return a basis that suits the table, with the network of the one `before`; and its z.

    `targets` tell which inputs matter, if there are too many. The network reads up to TRENDS of
    the `views`, and so many `more` numbers. Views beyond those are there only if a period is found.
    """
    x = sound(np.where(np.isinf(table.x), np.where(table.x > 0, *table.spans[::-1]), table.x))
    mean, deviation = moments(x, table.weights)
    deviation[deviation <= 1e-14 * np.abs(mean)] = 0  # That is rounding.
    units = np.array([mean, reciprocal(deviation)])
    levels = np.nan_to_num(((x - mean) * units[1]).astype(np.float32), copy=False)
    picked, projection = _channels(levels, np.flatnonzero(deviation), targets, before)
    channels, period = len(picked) + projection.shape[1], 0
    if views > TRENDS:
        newest = levels[np.flatnonzero(table.firsts)[-1] :][-2 * LONGEST_PERIOD :]
        period = _period(np.hstack([newest[:, picked], newest @ projection]), x.shape[1])
        views = views if period else TRENDS
    scaling = np.tile(np.array([[0], [1], [-np.inf], [np.inf]], np.float32), views * channels)
    first = network.random_layer(min(views, TRENDS) * channels + more, seed=1)
    second = network.random_layer(UNITS, seed=2)
    basis = Basis(period, picked, units, projection, scaling, first, second)
    z = basis.encode(table.x, table.firsts, table.spans)
    shift, deviation = moments(z, table.weights)
    scaling[:2] = shift, reciprocal(np.maximum(deviation, 1e-5))
    z -= scaling[0]
    z *= scaling[1]
    low, high = z.min(axis=0), z.max(axis=0)
    scaling[2:] = 2 * low - high, 2 * high - low
    return (basis if before is None else _carried_over(basis, before, more)), z


def _channels(
    levels: Singles, varying: Indices, targets: Singles, before: Basis | None
) -> tuple[Indices, Singles]:
    if len(varying) <= CHANNELS:
        return varying, np.zeros((levels.shape[1], 0), np.float32)
    rows = spread_over(len(levels) - 1, 4096) + 1
    x, changes = levels[rows], levels[rows] - levels[rows - 1]
    y = _standardised(targets[rows])
    told = np.maximum(np.abs(_standardised(x).T @ y), np.abs(_standardised(changes).T @ y))
    picked = np.sort(np.argsort(-told.max(axis=1, initial=0), kind="stable")[: CHANNELS // 2])
    x[:, picked] = 0
    axes: Array = (
        np.random.default_rng(0).normal(size=(x.shape[1], CHANNELS // 2)).astype(np.float32)
    )
    if before is not None and before.projection.shape == axes.shape:
        axes = before.projection + axes / 1000
    for _ in range(3):  # Subspace iteration, which keeps each axis near to where it was.
        give_way()
        axes, triangle = np.linalg.qr(x.T @ (x @ axes))
        axes *= np.where(np.diag(triangle) < 0, np.float32(-1), np.float32(1))
    return picked, np.ascontiguousarray(axes)


def _standardised(x: Singles) -> Singles:
    x = np.nan_to_num(x - np.nan_to_num(x).mean(axis=0))
    scaled: Singles = x * reciprocal(x.std(axis=0))
    return scaled


def _period(levels: Singles, inputs: int) -> int:
    """Return the lag at which the mean autocorrelation has risen most, or 0 if it hardly does."""
    count, longest = len(levels), min(len(levels) // 2, longest_period(inputs))
    if longest < 2 * SHORTEST_PERIOD or not levels.shape[1]:
        return 0
    size = 1 << (count + longest).bit_length()
    spectrum = np.fft.rfft(_standardised(levels).T, size)
    power = (np.square(spectrum.real) + np.square(spectrum.imag)).mean(axis=0)
    correlation = np.fft.irfft(power, size)[:longest] / count
    rise = (correlation - np.minimum.accumulate(correlation))[SHORTEST_PERIOD:]
    return SHORTEST_PERIOD + int(rise.argmax()) if rise.max() > LEAST_RISE else 0


def _carried_over(basis: Basis, before: Basis, more: int) -> Basis:
    """An element of z that the network did not read before begins with small weights."""

    def labels(each: Basis) -> list[object]:
        channels = [*each.picked.tolist(), *range(-each.projection.shape[1], 0)]
        read = [(view, channel) for view in range(TRENDS) for channel in channels]
        return [*read[: len(each.first) - 1 - more], *range(more + 1)]

    known = dict(zip(labels(before), before.first, strict=True))
    pairs = zip(labels(basis), basis.first, strict=True)
    first = np.array([known.get(label, row / 2) for label, row in pairs])
    return replace(basis, first=first, second=before.second)
