"""The engine as a `Learner`: readings go in, and predictions come out in the questions' order."""

from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from functools import partial
from operator import attrgetter
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from horde.algorithms import ALGORITHMS
from horde.features.extent import extent_of
from horde.learners import signatures
from horde.learners.compiling import prepare
from horde.learners.engine import read, snapshot
from horde.learners.engine.block import Block
from horde.learners.engine.directory import Directory
from horde.learners.engine.feature_window import window_bytes
from horde.learners.engine.layout import RING
from horde.learners.engine.shape import width_for
from horde.learners.engine.snapshot import EngineSnapshot
from horde.learners.engine.window import push
from horde.learners.engine.workers import AT_ONCE, Workers
from horde.learners.ledger import notes
from horde.learners.ledger.entries import FrameRecords, signals_in
from horde.learners.ledger.layout import OUTPUTS
from horde.learners.ledger.measures import collect, public
from horde.learners.protocol import Arrays, Floats, Part
from horde.learners.simd.lanes import LANES
from horde.lockstep import Addresses, joined
from horde.spec import Change, Question
from horde.stream.sensing import Reading, Sensing

_WORTH_A_THREAD = 2000  # Lanes × rows read × frames: a few times what waking a thread costs.
_NO_SIGNALS = np.empty((0, 0), np.float32)
_SAVED_FEATURES = ("indices", "starts", "reals")
_is_saving = attrgetter("_snapshots")


class Engine:
    def __init__(self, sensing: Sensing, threads: int, member: bool = False) -> None:
        """The `member` of a blend learns about each signal's first value, and not about zero."""
        self.pins_all = member  # No block may be saved as of a later frame than the snapshot's.
        self.names: list[str] = []
        self.directory = Directory(sensing.actions, sensing.continuous, member, self._before_change)
        self._sensing, self._sets = sensing, sensing.sets
        self._clock = np.array([RING])
        self._workers = Workers(threads, sensing.actions)
        self._frames = FrameRecords()
        self._snapshots: list[EngineSnapshot] = []
        self._with_interval: set[str] = set()
        self._outputs = self._results = np.empty((0, len(OUTPUTS), 0), np.float32)
        self._wanted = 1 if member else len(OUTPUTS)  # A blend has the signals already.

    @property
    def _now(self) -> int:
        """The newest frame's number. Frames before the first have no features."""
        return int(self._clock.item())

    @property
    def memory(self) -> int:
        """Traces are counted in full, since they may stop being shared."""
        index = self.directory.index
        return sum(each.nbytes for each in (*index.blocks, *index.windows)) + self._workers.nbytes

    def cost(self, questions: Sequence[Question]) -> int:
        held = {window.features.key for window in self.directory.index.windows}
        counts = Counter((question.algorithm, question.features) for question in questions)
        new_sets = {features for _, features in counts if features.key not in held}
        total = sum(window_bytes(each.size, each.views, extent_of(each)) for each in new_sets)
        widest = []
        for (name, features), count in counts.items():
            shape = self.directory.shape_for(ALGORITHMS[name], features)
            full, rest = divmod(count, shape.full)
            total += full * shape.nbytes(shape.full) + (rest and shape.nbytes(width_for(rest)))
            widest.append((shape, min(count, shape.full)))
        return total + self._workers.cost(widest)

    def add(self, questions: Sequence[Question], born: int) -> None:
        prepare(signatures.ENGINE, signatures.WINDOW)  # Without questions, it calls no kernel.
        self._finish_fold()
        wirings = self._sensing.wirings
        self.directory.add([(each, wirings[each.name]) for each in questions], self._now)
        self._workers.reserve((block.shape, block.lanes) for block in self.directory.index.blocks)
        self.names = self.names + [question.name for question in questions]
        self._with_interval.update(each.name for each in questions if each.interval)

    def remove(self, names: Sequence[str]) -> None:
        self._finish_fold()
        self.directory.remove(names)
        self.names = list(self.directory.locations)
        self._with_interval.difference_update(names)

    def change(self, change: Change) -> None:
        if change.after != change.before:
            self.directory.update(change.after)
        location = self.directory.locations[change.after.name]
        block, lane = location.block, np.array([location.lane])
        frozen = block.read_state(lane, "frozen") if change.frozen is None else change.frozen
        if not change.after.interval:
            self._with_interval.discard(change.after.name)
        elif not change.before.interval:
            self._with_interval.add(change.after.name)
            self._before_change(block)
        if change.restart:
            self._finish_fold()
            self._before_change(block)
            block.forget(lane)
        block.write_state(lane, "frozen", frozen)

    def close(self) -> None:
        self._workers.close()

    # Learning

    def layout(self) -> Hashable:
        index = self.directory.index
        shape = len(index.blocks), len(index.windows), index.lanes, self._workers.needs
        return tuple(self.names), index.columns.tobytes(), shape

    def _rows(self) -> tuple[Addresses, Addresses, Addresses, Addresses]:
        """Return this stream's row of the kernels' `nows`, `windows`, `blocks` and `graduals`."""
        index = self.directory.index
        if self._sets is not self._sensing.sets:  # Another learner's may have gone, too.
            self._sets = self._sensing.sets
            for window in index.windows:
                window.locate()
        return self._clock, index.window_row, index.block_row, self._workers.gradual.addresses

    @staticmethod
    def _preview(
        streams: Sequence["Engine"], nows: Addresses, windows: Addresses, reading: Reading
    ) -> None:
        """Put the features of the frames to come in the windows, where others may replace them."""
        while (full := push(windows, nows, reading.indices, reading.starts, reading.reals)) >= 0:
            stream, number = divmod(full, windows.shape[1])
            streams[stream].directory.index.windows[number].grow()

    def learn(self, reading: Reading, others: Sequence[Self] = ()) -> Floats:
        index, streams, frames = self.directory.index, (self, *others), len(reading.frames)
        if self._outputs.shape != (shape := (frames, len(OUTPUTS), index.lanes)):
            self._outputs = np.empty(shape, np.float32)
        count = frames // len(streams)
        if self.names:
            nows, windows, blocks, graduals = (
                map(joined, zip(*map(Engine._rows, streams), strict=True))
                if others
                else self._rows()
            )
            self._frames.fill(reading.frames)
            self._preview(streams, nows, windows, reading)
            threads = index.work * frames // _WORTH_A_THREAD
            job = blocks, nows, self._frames.address, reading.signals, self._outputs, threads
            if any(map(_is_saving, streams)):
                with ExitStack() as readers:
                    for each in streams:
                        own = each.directory.index.blocks
                        for taken in each._open_snapshots():
                            readers.enter_context(taken.learning(own, count))
                    self._workers.advance(*job, AT_ONCE)
            else:
                self._workers.advance(*job, graduals if count == 1 else AT_ONCE)
        for each in streams:
            each._clock[0] += count
        self._results = self._outputs[:, : self._wanted].take(index.columns, axis=2, mode="clip")
        return self._results[:, 0]

    def signals(self) -> dict[str, Floats]:
        return signals_in(self._results)

    # Reading

    def answer(self, names: Sequence[str], coming: Reading | None = None) -> Floats:
        values: Floats = self._evaluate(names, [coming])[0]
        return values

    def suppose(self, names: Sequence[str], frames: Reading) -> Floats:
        return self._evaluate(names, [frames.at(i) for i in range(len(frames.frames))])

    def _evaluate(self, names: Sequence[str], readings: Sequence[Reading | None]) -> Floats:
        """Each reading is of a frame that might come next, and None stands for the newest."""
        if not names:
            return np.empty((len(readings), 0, self._sensing.actions + 1), np.float32)
        self._finish_fold()
        locations = [self.directory.locations[name] for name in names]
        chunks: dict[tuple[int, int], int] = {}
        numbers = [
            chunks.setdefault((s.block.address, s.lane // LANES), len(chunks)) for s in locations
        ]
        places, work = (
            np.array(list(chunks), np.int64).reshape(-1, 2),
            self._workers.scratch.address,
        )
        out = np.full(
            (len(readings), len(chunks), self._sensing.actions + 1, LANES), np.nan, np.float32
        )
        for reading, values in zip(readings, out, strict=True):
            if reading is None:
                read.evaluate(places, self._now, self._now, _NO_SIGNALS, work, values)
            else:
                self._preview([self], *self._rows()[:2], reading)
                read.evaluate(places, self._now, self._now + 1, reading.signals, work, values)
        return out[:, numbers, :, [location.lane % LANES for location in locations]].swapaxes(0, 1)

    def measures(self) -> dict[str, NDArray[Any]]:
        return public(self.measure())

    def describe(self, names: Sequence[str]) -> list[dict[str, Any]]:
        questions = (self.directory.locations[name].question for name in names)
        return notes.describe(questions, self.measure(names))

    def measure(self, names: Sequence[str] | None = None) -> dict[str, NDArray[Any]]:
        """Return all that the ledger has of these questions, or of all."""
        index = self.directory.index
        if names is None:
            blocks, columns = index.block_addresses, index.columns
        else:
            locations = [self.directory.locations[name] for name in names]
            blocks = np.array(list({location.block.address for location in locations}), np.int64)
            columns = np.array(
                [location.block.column + location.lane for location in locations], np.intp
            )
        fill = partial(read.measure, blocks) if len(blocks) else lambda *_: None
        return collect(fill, index.lanes, columns)

    def weights(self, name: str) -> Floats:
        location = self.directory.locations[name]
        self._finish_fold()
        clone = location.block.column_clone(location.lane)
        self._workers.scratch.fold([clone.address], self._now)
        theta: Floats = clone.arrays["theta"][..., 0]
        if (bias := location.question.features.bias) is not None:
            theta[:, bias] += clone.read_state(np.array([0]), "offset")
        return theta if clone.shape.by_action and clone.shape.views == 1 else theta[0]

    # Saving and loading

    def snapshot(self) -> EngineSnapshot:
        self._finish_fold()
        index, context = self.directory.index, {}
        for window in index.windows:
            if window.created < self._now:
                for name, array in window.newest(self._now).items():
                    context[f"features {name} {window.features.key}"] = array
        self._snapshots.append(EngineSnapshot(index.blocks, self._now, context))
        # To recover an interval takes its question's answers at every frame.
        self._snapshots[-1].pin(self.directory.by_block(self._with_interval))
        return self._snapshots[-1]

    def load_context(self, context: Arrays) -> None:
        """Give the feature sets that have not seen the newest frame their saved vectors there."""
        for window in self.directory.index.windows:
            keys = [f"features {name} {window.features.key}" for name in _SAVED_FEATURES]
            if window.created == self._now and keys[0] in context:
                window.restore(self._now, *(context[key] for key in keys))

    def load(self, part: Part) -> None:
        if part.learner != snapshot.LEARNER:
            return
        self._finish_fold()
        for block, (lanes, which) in self.directory.by_block(part.names).items():
            self._before_change(block)
            self._workers.scratch.fold([block.address], self._now)
            snapshot.load(block, lanes, part.arrays, which)

    def _open_snapshots(self) -> list[EngineSnapshot]:
        """Return those still being read, with all that a blend or pred() reads pinned to its frame.

        Recovery needs those answers at every frame.
        """
        self._snapshots = [taken for taken in self._snapshots if taken.unread]
        for taken in self._snapshots:
            read = (name for level in self._sensing.levels for name, _ in level)
            taken.pin(
                self.directory.index.blocks if self.pins_all else self.directory.by_block(read)
            )
        return self._snapshots

    def _finish_fold(self) -> None:
        if self._workers.is_folding:
            self._workers.scratch.fold(self.directory.index.block_addresses, 0)

    def _before_change(self, block: Block) -> None:
        for taken in self._snapshots:
            taken.before_change(block)
