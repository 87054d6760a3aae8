"""A bounded sample of one robot's stream or of several, from which to learn what is normal."""

import math
import struct
from collections import OrderedDict
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from horde.alarms.channels import ChannelReader, Doubles, SensorChannel, channels_of
from horde.alarms.limits import Flags, Indices
from horde.spec import Spec
from horde.stream.frames import Frame

BLOCK = 256
_MOST_VALUES, _MOST_FRAMES = 1 << 21, 1 << 16
_TWO_DOUBLES = struct.Struct("2d")
_STALLED = 1 << 14  # A robot that has sent none of so many frames gives its turn to another.


class Stretches(NamedTuple):
    """Robot after robot, in stretches of consecutive frames. The arrays run over the frames."""

    channels: list[SensorChannel]
    x: Doubles  # [frame, channel], as a `ChannelReader` gives it.
    robots: Indices  # Numbered in order of arrival.
    steps: Indices  # Each one's place in its robot's stream.
    firsts: Flags  # It follows a cut, or begins a stretch.
    gaps: Doubles  # As `gap_before` gives it.
    seen: int  # The frames of all the streams.


def time_after(frame: Frame) -> float:
    """Return the time from which the next frame's gap counts, or NaN if it has none."""
    return math.nan if frame.time is None or frame.terminal else frame.time


def gap_before(frame: Frame, since: float) -> float:
    """Return the seconds since the last frame, or NaN if unknown or if an episode ended between."""
    return math.nan if frame.time is None or frame.reset else frame.time - since


@dataclass(slots=True)
class _Stream:
    robot: int
    done: int = 0
    since: float = math.nan
    heard: int = 0  # How many frames all robots had sent at its last.
    rows: bytearray = field(default_factory=bytearray)  # Of its next block, as doubles.
    count: int = 0


class _Block(NamedTuple):
    robot: int
    step: int  # Of its first frame.
    heard: int
    x: Doubles
    firsts: Flags
    gaps: Doubles
    signature: Doubles  # What sets it apart: its extremes, roughness, dropouts and longest gap.


class StreamSample:
    """Keeps blocks of frames. When it is full, the rarest stay, and others spread evenly.

    It fills no more blocks at once than it can keep, so the robots of a large fleet take turns.
    """

    def __init__(self, spec: Spec) -> None:
        self._channels = channels_of(spec)
        self._reader = ChannelReader(self._channels, spec)
        self._room = min(_MOST_VALUES // max(len(self._channels), 1), _MOST_FRAMES) // BLOCK
        self._blocks: list[_Block] = []
        self._streams: dict[str | None, _Stream] = {}
        self._filling: OrderedDict[int, _Stream] = OrderedDict()  # The last heard comes last.
        self._robots = self._seen = 0

    def add(self, frames: Iterable[Frame]) -> None:
        for frame in frames:
            if (stream := self._streams.get(frame.robot)) is None:
                stream = self._streams[frame.robot] = _Stream(self._robots)
                self._robots += 1
            self._seen += 1
            if stream.count or self._has_turn():
                stream.rows += self._reader.take(frame)
                stream.rows += _TWO_DOUBLES.pack(frame.first, gap_before(frame, stream.since))
                stream.count += 1
                self._filling[stream.robot] = stream
                self._filling.move_to_end(stream.robot)
            stream.done, stream.since, stream.heard = stream.done + 1, time_after(frame), self._seen
            if stream.count == BLOCK:
                self._close_block(stream)

    def forget(self, robot: str | None) -> None:
        """What it sent stays, and a later robot of its name is another."""
        if (stream := self._streams.pop(robot, None)) and stream.count:
            self._close_block(stream)

    def _has_turn(self) -> bool:
        if len(self._filling) == self._room:
            quietest = next(iter(self._filling.values()))
            if quietest.heard < self._seen - _STALLED:
                self._close_block(quietest)
        return len(self._filling) < self._room

    def _close_block(self, stream: _Stream) -> None:
        if len(self._blocks) == self._room:
            self._thin_out()
        rows = np.frombuffer(stream.rows).reshape(stream.count, -1)
        x, firsts, gaps = self._reader.convert(rows[:, :-2]), rows[:, -2] > 0, rows[:, -1].copy()
        roughness = np.fmax.reduce(abs(np.diff(x, axis=0, prepend=x[:1])))
        parts = np.fmin.reduce(x), np.fmax.reduce(x), roughness, np.isnan(x).mean(axis=0)
        signature = np.nan_to_num(np.concatenate([*parts, [np.fmax.reduce(gaps)]]))
        place = stream.robot, stream.done - stream.count, stream.heard
        self._blocks.append(_Block(*place, x, firsts, gaps, signature))
        stream.rows, stream.count = bytearray(), 0
        del self._filling[stream.robot]

    def _thin_out(self) -> None:
        """A rare block keeps its neighbours, which hold the start and the end of what it shows."""
        robots, steps, heard = np.array([block[:3] for block in self._blocks]).T
        rare = _rarest(np.array([b.signature for b in self._blocks]), self._room // 8)
        is_near = (robots == robots[rare, None]) & (abs(steps - steps[rare, None]) <= BLOCK)
        is_kept = is_near.any(axis=0)
        others = np.flatnonzero(~is_kept)
        others = others[np.argsort(heard[others])].tolist()
        while len(others) + is_kept.sum() > 3 * self._room // 4:
            del others[1 + (heard[others[2:]] - heard[others[:-2]]).argmin()]  # The most crowded.
        is_kept[others] = True
        self._blocks = [block for block, kept in zip(self._blocks, is_kept, strict=True) if kept]

    def snapshot(self) -> Self:
        """Return the sample as it is now, for another thread to read."""
        other = copy(self)
        other._blocks = self._blocks.copy()
        other._filling = OrderedDict(
            (robot, replace(stream, rows=stream.rows[:])) for robot, stream in self._filling.items()
        )
        return other

    def stretches(self) -> Stretches:
        whole = self.snapshot()
        for stream in list(whole._filling.values()):
            whole._close_block(stream)
        blocks = sorted(whole._blocks, key=lambda block: block[:2])
        x = np.concatenate([np.empty((0, len(self._channels))), *(block.x for block in blocks)])
        places = [(b.robot, step) for b in blocks for step in range(b.step, b.step + len(b.x))]
        robots, steps = np.array(places, np.int64).reshape(-1, 2).T
        firsts = np.concatenate([np.empty(0, np.bool_), *(block.firsts for block in blocks)])
        firsts |= (np.diff(steps, prepend=-2) != 1) | (np.diff(robots, prepend=-1) != 0)
        gaps = np.concatenate([np.empty(0), *(block.gaps for block in blocks)])
        return Stretches(self._channels, x, robots, steps, firsts, gaps, self._seen)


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
