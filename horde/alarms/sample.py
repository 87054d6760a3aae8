"""A bounded sample of a stream, from which to learn what is normal."""

import math
from collections.abc import Iterable
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from horde.alarms.channels import ChannelReader, Doubles, SensorChannel, channels_of
from horde.alarms.limits import Flags, Indices
from horde.spec import Spec
from horde.stream.frames import Frame

BLOCK = 256
_MOST_VALUES, _MOST_FRAMES = 1 << 21, 1 << 16


class Stretches(NamedTuple):
    """Frames in their order, in stretches of consecutive ones. The arrays run over the frames."""

    channels: list[SensorChannel]
    x: Doubles  # [frame, channel], as a `ChannelReader` gives it.
    steps: Indices  # Each one's place in the stream.
    firsts: Flags  # It follows a cut, or begins a stretch.
    gaps: Doubles  # As `gap_before` gives it.
    seen: int  # The frames of the whole stream.


def gap_before(frame: Frame, last: Frame | None) -> float:
    """Return the seconds since the last frame, or NaN if unknown or if an episode ended between."""
    if last is None or last.time is None or frame.time is None or frame.reset or last.terminal:
        return math.nan
    return frame.time - last.time


class _Block(NamedTuple):
    number: int
    x: Doubles
    firsts: Flags
    gaps: Doubles
    signature: Doubles  # What sets it apart: its extremes, roughness, dropouts and longest gap.


class StreamSample:
    """Keeps blocks of frames. When it is full, the rarest stay, and others spread evenly."""

    def __init__(self, spec: Spec) -> None:
        self._channels = channels_of(spec)
        self._reader = ChannelReader(self._channels, spec)
        self._room = min(_MOST_VALUES // max(len(self._channels), 1), _MOST_FRAMES) // BLOCK
        self._blocks: list[_Block] = []
        self._pending: list[tuple[Doubles, bool, float]] = []
        self._last: Frame | None = None
        self._seen = 0

    def add(self, frames: Iterable[Frame]) -> None:
        for frame in frames:
            row = self._reader.take(frame), frame.first, gap_before(frame, self._last)
            self._pending.append(row)
            self._last = frame
            self._seen += 1
            if len(self._pending) == BLOCK:
                if len(self._blocks) == self._room:
                    self._thin_out()
                self._blocks.append(self._pending_block())
                self._pending = []

    def _pending_block(self) -> _Block:
        taken, firsts, gaps = map(np.array, zip(*self._pending, strict=True))
        x = self._reader.convert(taken)
        roughness = np.fmax.reduce(abs(np.diff(x, axis=0, prepend=x[:1])))
        parts = np.fmin.reduce(x), np.fmax.reduce(x), roughness, np.isnan(x).mean(axis=0)
        signature = np.concatenate([*parts, [np.fmax.reduce(gaps)]])
        return _Block((self._seen - 1) // BLOCK, x, firsts, gaps, np.nan_to_num(signature))

    def _thin_out(self) -> None:
        """A rare block keeps its neighbours, which hold the start and the end of what it shows."""
        numbers = np.array([block.number for block in self._blocks])
        rare = numbers[_rarest(np.array([b.signature for b in self._blocks]), self._room // 8)]
        is_kept = np.isin(numbers, [rare - 1, rare, rare + 1])
        evenly = np.linspace(0, numbers[-1], 3 * self._room // 4 - is_kept.sum())
        is_kept[abs(numbers - evenly[:, None]).argmin(axis=1)] = True
        self._blocks = [block for block, kept in zip(self._blocks, is_kept, strict=True) if kept]

    def snapshot(self) -> Self:
        """Return the sample as it is now, for another thread to read."""
        other = copy(self)
        other._blocks, other._pending = self._blocks.copy(), self._pending.copy()
        return other

    def stretches(self) -> Stretches:
        blocks = self._blocks + ([self._pending_block()] if self._pending else [])
        x = np.concatenate([np.empty((0, len(self._channels))), *(block.x for block in blocks)])
        starts = BLOCK * np.array([block.number for block in blocks], np.int64)
        steps = np.add.outer(starts, np.arange(BLOCK)).reshape(-1)[: len(x)]
        firsts = np.concatenate([np.empty(0, np.bool_), *(block.firsts for block in blocks)])
        firsts |= np.diff(steps, prepend=-2) > 1
        gaps = np.concatenate([np.empty(0), *(block.gaps for block in blocks)])
        return Stretches(self._channels, x, steps, firsts, gaps, self._seen)


def _rarest(signatures: Doubles, count: int) -> list[int]:
    """Choose rows in turn, each as far as can be from the typical one and from those before."""
    centred = signatures - np.median(signatures, axis=0)
    unit = np.quantile(abs(centred), 0.75, axis=0) + abs(centred).max(axis=0) / 100
    points = np.divide(centred, unit, out=np.zeros_like(centred), where=unit > 0)
    distances, chosen = abs(points).max(axis=1), []
    for _ in range(count):
        chosen.append(int(distances.argmax()))
        distances = np.minimum(distances, abs(points - points[chosen[-1]]).max(axis=1))
    return chosen
