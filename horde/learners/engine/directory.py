"""Where every question is: its pool, its block and its lane."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np
from numpy.typing import NDArray

from horde.algorithms.algorithm import Algorithm
from horde.features.lists import FeatureList
from horde.learners.engine.block import Block
from horde.learners.engine.feature_window import FeatureWindow
from horde.learners.engine.layout import TAPE
from horde.learners.engine.placement import Member, Pool, SameTrace
from horde.learners.engine.shape import Shape
from horde.learners.simd.owner import Indices
from horde.spec import Question
from horde.stream.sensing import Wiring

_PHASE_STRIDE = TAPE * (5**0.5 - 1) / 2  # By the golden ratio, any run of blocks is evenly spread.
_LONGEST_FOLD = 16  # In steps.


@dataclass(slots=True)
class Location:
    question: Question
    wiring: Wiring
    serial: int
    block: Block
    lane: int


class Index:
    """What kernels need to find everything, and to put results in the order of the questions."""

    def __init__(self, blocks: list[Block], windows: list[FeatureWindow]) -> None:
        self.blocks, self.windows = blocks, windows
        self.block_addresses = np.array([block.address for block in blocks], np.int64)
        self.block_row = self.block_addresses[None]  # For kernels that take several streams.
        self.window_row = np.array([[window.address for window in windows]], np.int64)
        self.lanes = self.work = 0
        for block in blocks:
            if block.column != self.lanes:
                block.column = self.lanes
                block.set(column=self.lanes)
            self.lanes += block.lanes
            self.work += block.lanes * (1 + block.shape.gradient + block.shape.by_action)
        for window in windows:
            window.locate()
        folds = Counter(-block.phase % TAPE for block in blocks)
        for block in blocks:
            later = (gap for gap in range(1, _LONGEST_FOLD) if folds[(gap - block.phase) % TAPE])
            block.set(gap=next(later, _LONGEST_FOLD) if folds[-block.phase % TAPE] == 1 else 1)

    @cached_property
    def columns(self) -> Indices:
        """Each question's lane, counted through all blocks."""
        serials = np.concatenate([np.empty(0, np.int64), *(b.serials for b in self.blocks)])
        return np.argsort(serials, kind="stable")[np.count_nonzero(serials < 0) :]


class Directory:
    """`before_change` is told of each block before its lanes are touched."""

    def __init__(
        self, actions: int, continuous: bool, centred: bool, before_change: Callable[[Block], None]
    ) -> None:
        self.locations: dict[str, Location] = {}
        self._facts, self._before_change = (actions, continuous, centred), before_change
        self._pools: dict[tuple[str, str], Pool] = {}
        self._windows: dict[str, FeatureWindow] = {}
        self._serials, self._phases = count(), map(int, count(0, _PHASE_STRIDE))
        self._index: Index | None = None

    @property
    def index(self) -> Index:
        if self._index is None:
            blocks = [block for pool in self._pools.values() for block in pool.blocks]
            self._index = Index(blocks, list(self._windows.values()))
        return self._index

    def add(self, members: Sequence[Member], now: int) -> None:
        self._index = None
        by_pool: dict[Pool, list[Member]] = defaultdict(list)
        for member in members:
            by_pool[self._pool(*member, now)].append(member)
        places = {}
        for pool, pooled in by_pool.items():
            for kind, waiting in pool.sort(pooled).items():
                while waiting:
                    block = pool.with_room(kind, len(waiting), now)
                    if block is None:
                        block = Block(pool.shape, pool.window, kind, now, next(self._phases))
                        pool.blocks.append(block)
                    self._before_change(block)
                    room = pool.room(block, len(waiting))
                    group, waiting = waiting[:room], waiting[room:]
                    for (question, _), lane in zip(
                        group, block.admit(group, now).tolist(), strict=True
                    ):
                        places[question.name] = block, lane
        for question, wiring in members:
            self.locations[question.name] = Location(
                question, wiring, next(self._serials), *places[question.name]
            )
        for block in {block for block, _ in places.values()}:
            self._note_lanes(block)
            if block.blank_at == now:
                block.touch(traces=not isinstance(block.kind, SameTrace))

    def shape_for(self, algorithm: Algorithm, features: FeatureList) -> Shape:
        return Shape(algorithm, features.size, features.views, *self._facts)

    def _pool(self, question: Question, wiring: Wiring, now: int) -> Pool:
        features = wiring.features
        key = question.algorithm, features.key
        if key not in self._pools:
            if features.key not in self._windows:
                self._windows[features.key] = FeatureWindow(features, now)
            self._pools[key] = Pool(
                self.shape_for(question.traits, question.features), self._windows[features.key]
            )
        return self._pools[key]

    def remove(self, names: Sequence[str]) -> None:
        self._index = None
        for block, (lanes, _) in self.by_block(names).items():
            key = block.shape.algorithm.name, block.window.features.key
            pool = self._pools[key]
            leaving = [self.locations.pop(block.names[lane] or "") for lane in lanes]
            pool.count_out((location.question, location.wiring) for location in leaving)
            if len(lanes) < block.count:
                self._before_change(block)
                block.release(lanes)
                self._note_lanes(block)
            else:
                pool.blocks.remove(block)
                if not pool.blocks:
                    del self._pools[key]
        used = {key for _, key in self._pools}
        self._windows = {key: window for key, window in self._windows.items() if key in used}

    def update(self, question: Question) -> None:
        """Take a question's new step sizes or safeguards."""
        location = self.locations[question.name]
        pool = self._pools[question.algorithm, location.wiring.features.key]
        pool.count_out([(location.question, location.wiring)])
        pool.sort([(question, location.wiring)])
        location.question = question
        location.block.configure(np.array([location.lane]), [(question, location.wiring)])

    def _note_lanes(self, block: Block) -> None:
        block.serials = np.full(block.lanes, -1)
        for lane, name in enumerate(block.names):
            if name is not None:
                location = self.locations[name]
                location.lane, block.serials[lane] = lane, location.serial

    def by_block(self, names: Iterable[str]) -> dict[Block, NDArray[np.intp]]:
        """Return for each block the lanes of these names, and their places in `names`."""
        found: dict[Block, list[tuple[int, int]]] = defaultdict(list)
        for position, name in enumerate(names):
            if location := self.locations.get(name):
                found[location.block].append((location.lane, position))
        return {block: np.array(pairs).T for block, pairs in found.items()}
