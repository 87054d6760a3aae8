"""The engine as a whole: readings go in, and predictions come out in the order of the questions."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from horde.engine import layout, read, snapshot
from horde.engine.block import Block
from horde.engine.lanes import LANES
from horde.engine.layout import OUTPUTS, RING, SPAN
from horde.engine.placement import Member
from horde.engine.seating import Seating
from horde.engine.snapshot import Part, Snapshot
from horde.engine.window import push
from horde.engine.workers import Workers
from horde.frames import Frame
from horde.sensing import Reading

_WORTH_A_THREAD = 2000  # Lanes × rows read × frames: a few times what waking a thread costs.
_NO_SIGNALS = np.empty((0, 0), np.float32)
_SAVED_FEATURES = ("indices", "starts", "reals")

Floats = NDArray[np.float32]


class Engine:
    def __init__(self, actions: int, threads: int) -> None:
        self.seating = Seating(actions, self._before_change)
        self._actions = actions
        self._now = RING  # The newest frame's number. Frames before the first have no features.
        self._workers = Workers(threads, actions)
        self._frames = np.zeros(SPAN, layout.Frame.dtype)
        self._frames_address = self._frames.ctypes.data
        self._snapshots: list[Snapshot] = []
        self._outputs = np.empty((0, len(OUTPUTS), 0), np.float32)

    def add(self, members: Sequence[Member]) -> None:
        self._workers.reserve(max((wiring.features.size for _, wiring in members), default=0))
        self.seating.add(members, self._now)

    def freeze(self, name: str, frozen: bool) -> None:
        seat = self.seating.seats[name]
        seat.block.write_state(np.array([seat.lane]), "frozen", frozen)

    def restart(self, name: str) -> None:
        seat = self.seating.seats[name]
        block, lane = seat.block, np.array([seat.lane])
        self._before_change(block)
        frozen = block.read_state(lane, "frozen")
        block.forget(lane)
        block.write_state(lane, "frozen", frozen)

    def close(self) -> None:
        self._workers.close()

    # Learning

    def preview(self, reading: Reading) -> None:
        """Put the features of the frames to come in the windows, where others may replace them."""
        index = self.seating.index
        features = reading.indices, reading.starts, reading.reals
        while (full := push(index.window_addresses, self._now + 1, *features)) >= 0:
            index.recents[full].grow(reading.starts)

    def learn(
        self, frames: Sequence[Frame], readings: Iterable[Reading], predictions: Floats
    ) -> None:
        """Learn from at most SPAN frames, and fill predictions[frame, question].

        Each reading covers the next few frames, and is drawn once those before have been learned.
        """
        index, done = self.seating.index, 0
        for i, frame in enumerate(frames):
            self._frames[i] = frame.action, frame.prob, frame.first, frame.terminal
        if self._outputs.shape != (shape := (len(frames), len(OUTPUTS), index.lanes)):
            self._outputs = np.empty(shape, np.float32)
        for reading in readings:
            count = len(reading.signals)
            self.preview(reading)
            with ExitStack() as readers:
                for taken in self._open_snapshots():
                    readers.enter_context(taken.learning(index.blocks, count))
                self._workers.advance(
                    index.block_addresses,
                    self._now,
                    self._frames_address + done * self._frames.itemsize,
                    reading.signals,
                    self._outputs[done : done + count],
                    threads=index.work * count // _WORTH_A_THREAD,
                )
            self._now += count
            done += count
        for i in range(done):
            self._outputs[i, 0].take(index.columns, out=predictions[i], mode="clip")

    def last_signals(self) -> dict[str, Floats]:
        """Return [frame, question] arrays of the transitions that `learn` has just taken."""
        columns = self.seating.index.columns
        taken = self._outputs[:, 1:].take(columns, axis=2, mode="clip")
        return {name: taken[:, i] for i, name in enumerate(OUTPUTS[1:])}

    # Reading

    def evaluate(self, names: Sequence[str], reading: Reading | None = None) -> Floats:
        """Return [name, each action's value and then the prediction], without learning.

        With a `reading`, which must have been previewed, this is for the frame to come. Without,
        it is for the newest frame, and gives only the action values.
        """
        seats = [self.seating.seats[name] for name in names]
        chunks: dict[tuple[int, int], int] = {}
        numbers = [
            chunks.setdefault((s.block.address, s.lane // LANES), len(chunks)) for s in seats
        ]
        out = np.full((len(chunks), self._actions + 1, LANES), np.nan, np.float32)
        read.evaluate(
            np.array(list(chunks), np.int64).reshape(-1, 2),
            self._now,
            self._now if reading is None else self._now + 1,
            _NO_SIGNALS if reading is None else reading.signals,
            self._workers.scratch.address,
            out,
        )
        return out[numbers, :, [seat.lane % LANES for seat in seats]]

    def measure(self, names: Sequence[str] | None = None) -> dict[str, NDArray[Any]]:
        """Return the `read.RATES` and `read.COUNTS` of these questions, or of all."""
        index = self.seating.index
        if names is None:
            blocks, columns = index.block_addresses, index.columns
        else:
            seats = [self.seating.seats[name] for name in names]
            blocks = np.array(list({seat.block.address for seat in seats}), np.int64)
            columns = np.array([seat.block.column + seat.lane for seat in seats], np.intp)
        rates = np.empty((len(read.RATES), index.lanes), np.float32)
        counts = np.empty((len(read.COUNTS), index.lanes), np.int64)
        read.measure(blocks, rates, counts)
        rows = *rates.take(columns, axis=1), *counts.take(columns, axis=1)
        return dict(zip((*read.RATES, *read.COUNTS), rows, strict=True))

    def weights(self, name: str) -> Floats:
        seat = self.seating.seats[name]
        twin = seat.block.column_twin(seat.lane)
        self._workers.scratch.fold(twin, self._now)
        theta: Floats = twin.arrays["theta"][..., 0]
        return theta if twin.shape.by_action and twin.shape.views == 1 else theta[0]

    # Saving and loading

    def snapshot(self, context: dict[str, NDArray[Any]]) -> Snapshot:
        index = self.seating.index
        for recent in index.recents:
            if recent.created < self._now:
                for name, array in recent.newest(self._now).items():
                    context[f"features {name} {recent.features.key}"] = array
        self._snapshots.append(Snapshot(index.blocks, self._now, context))
        return self._snapshots[-1]

    def load_features(self, context: Mapping[str, NDArray[Any]]) -> None:
        """Give the feature sets that have not seen the newest frame their saved vectors there."""
        for recent in self.seating.index.recents:
            keys = [f"features {name} {recent.features.key}" for name in _SAVED_FEATURES]
            if recent.created == self._now and keys[0] in context:
                recent.restore(self._now, *(context[key] for key in keys))

    def load(self, part: Part) -> None:
        for block, (lanes, which) in self.seating.by_block(part.names).items():
            self._before_change(block)
            self._workers.scratch.fold(block, self._now)
            snapshot.load(block, lanes, part.arrays, which)

    def pin(self, names: Iterable[str]) -> None:
        """Keep the snapshots that are being read from saving these questions at a later frame."""
        if snapshots := self._open_snapshots():
            blocks = self.seating.by_block(names)
            for taken in snapshots:
                taken.pin(blocks)

    def _open_snapshots(self) -> list[Snapshot]:
        self._snapshots = [taken for taken in self._snapshots if taken.unread]
        return self._snapshots

    def _before_change(self, block: Block) -> None:
        for taken in self._snapshots:
            taken.before_change(block)
