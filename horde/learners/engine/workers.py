"""Scratch space, and the threads that share a step's blocks."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from horde.learners.engine.equations import UpdateRecord
from horde.learners.engine.layout import SPAN, Fold, Work
from horde.learners.engine.rewind import COEFFICIENTS
from horde.learners.engine.run import advance
from horde.learners.engine.shape import WIDEST, Shape
from horde.learners.protocol import BATCH
from horde.learners.simd.lanes import LANES
from horde.learners.simd.owner import Owner, Shapes, bytes_of
from horde.learners.simd.pointers import zeros
from horde.lockstep import Addresses

AT_ONCE = np.zeros(BATCH, np.int64)  # As `graduals`: no stream's fold may take several steps.
_NO_SIGNALS, _NO_FRAMES = np.empty((0, 0), np.float32), np.empty((0, 0, 0), np.float32)


class Needs(NamedTuple):
    """The most that any of some blocks asks of scratch space."""

    size: int = 0
    valued: int = 1
    viewed_rows: int = 0
    slot_words: int = 0
    valued_lanes: int = 0

    def including(self, blocks: Iterable[tuple[Shape, int]]) -> "Needs":
        """Each block is given by its shape and its lanes."""
        each = (
            (s.size, s.valued, s.views * s.size, s.slots * s.words, s.valued * lanes)
            for s, lanes in blocks
        )
        return Needs(*map(max, zip(self, *each, strict=True)))

    @property
    def fold(self) -> Shapes:
        return {
            "due": ((self.slot_words,), np.int64),
            "frames": ((self.viewed_rows,), np.int64),
            "sums": ((3, COEFFICIENTS, self.valued_lanes), np.float32),
            "used": ((3, self.valued), np.int64),
            "adds_old": ((3,), np.int32),
        }

    @property
    def lists(self) -> Shapes:
        return {
            "rows": ((2 * self.size + SPAN,), np.int32),
            "weights": ((2 * self.size + SPAN,), np.float32),
            "frames": ((self.size + SPAN,), np.int64),
            "due": ((self.size + 1,), np.int32),
        }

    def nbytes(self, threads: int) -> int:
        return threads * bytes_of(self.lists) + (threads + 1) * bytes_of(self.fold)


def _owner_of_fold(needs: Needs) -> Owner:
    owner = Owner(Fold)
    owner.allocate(needs.fold)
    return owner


class Scratch(Owner):
    """Owns a `Work`."""

    def __init__(self, needs: Needs, actions: int) -> None:
        self._fold = _owner_of_fold(needs)
        super().__init__(Work, fold=self._fold.address)
        actions = max(actions, 1)
        self.allocate(needs.lists)
        self.hold(
            total=zeros((WIDEST,)),
            coefficients=zeros((3, COEFFICIENTS, WIDEST)),
            table=zeros((SPAN, WIDEST)),
            dots=zeros((actions, 3, LANES)),
            q=zeros((actions, LANES)),
            pi=zeros((actions, LANES)),
            update=zeros((1,), UpdateRecord.dtype),
        )

    def fold(self, blocks: Sequence[int] | NDArray[np.int64], now: int) -> None:
        """Fold the blocks at these addresses up to `now`, on the calling thread."""
        ticket, nows = np.zeros(1, np.int64), np.array([now])
        job = np.array([blocks], np.int64), ticket, nows, 0, _NO_SIGNALS, _NO_FRAMES
        advance(*job, self.address, AT_ONCE)


class Workers:
    """Plain threads that draw blocks from one counter.

    The calling thread draws too, and never waits for a thread that has not started. So when a core
    is busy elsewhere, the step takes about as long as on one thread.
    """

    def __init__(self, threads: int, actions: int) -> None:
        self._actions, self.needs = actions, Needs()
        self._ticket = np.zeros(1, np.int64)
        self._pool = ThreadPoolExecutor(max(threads - 1, 1), "horde-engine")
        self._allocate(threads)

    def _allocate(self, threads: int) -> None:
        self._scratches = [Scratch(self.needs, self._actions) for _ in range(threads)]
        self.scratch = self._scratches[0]  # The calling thread's.
        self.gradual = _owner_of_fold(self.needs)

    @property
    def nbytes(self) -> int:
        return self.needs.nbytes(len(self._scratches))

    def cost(self, blocks: Iterable[tuple[Shape, int]]) -> int:
        """Return the bytes that `reserve` would take."""
        return self.needs.including(blocks).nbytes(len(self._scratches)) - self.nbytes

    def reserve(self, blocks: Iterable[tuple[Shape, int]]) -> None:
        """No fold may be unfinished."""
        if (needs := self.needs.including(blocks)) != self.needs:
            self.needs = needs
            self._allocate(len(self._scratches))

    @property
    def is_folding(self) -> bool:
        """Whether a gradual fold is unfinished. Only a step may read that block's big arrays."""
        return self.gradual["left"] > 0

    def advance(
        self,
        blocks: Addresses,
        nows: NDArray[np.int64],
        frames: int,
        signals: NDArray[np.float32],
        out: NDArray[np.float32],
        threads: int,
        graduals: Addresses,
    ) -> None:
        """Run `run.advance` on at most so many threads."""
        self._ticket[0] = 0
        job = blocks, self._ticket, nows, frames, signals, out
        helpers = []
        for scratch in self._scratches[1:threads]:
            helpers.append(self._pool.submit(advance, *job, scratch.address, graduals))
        try:
            advance(*job, self.scratch.address, graduals)
        finally:
            for helper in helpers:
                if not helper.cancel():
                    helper.result()

    def close(self) -> None:
        self._pool.shutdown()
