"""The engine's state at one instant, taken without a pause and read at leisure by another thread.

A block's big arrays and its tape so far do not change until it folds. So only its few scalars are
copied at once; the rest is copied when the reader gets to it, or just before it would change.
What the reader gets is folded, and says nothing of tapes, lanes or blocks.
"""

import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from horde.engine.block import Block, Indices, lanes_of, span
from horde.engine.layout import TAPE, State
from horde.engine.workers import Scratch

_AT_ONCE = ("state", "policy", "counters", "stamps")
_LATER = ("theta", "second", "live", "tape", "second_tape", "marks", "taken")
_CARRY = 1 << 16


class Part(NamedTuple):
    """The state of some questions. The last axis of every array runs over `names`.

    `theta`, `second` (w or u) and `trace` are [slots, features, questions]; a trace that all the
    questions share is given once. `policy` is [actions, questions], `counts` is [counters,
    questions], and the rest are the fields of `layout.State`.
    """

    names: list[str]
    arrays: dict[str, NDArray[Any]]


class Snapshot:
    """`context` holds what is not any one question's; `parts()` gives the questions."""

    def __init__(self, blocks: Iterable[Block], now: int, context: dict[str, NDArray[Any]]) -> None:
        self.context = context
        self._now = now
        self._lock = threading.Lock()
        self._twins: dict[Block, tuple[Block, NDArray[np.float32]]] = {}
        windows: dict[int, Any] = {}
        for block in sorted(blocks, key=lambda block: -(now + block.phase + 1) % TAPE):
            twin = block.twin(_AT_ONCE)
            twin.names = list(block.names)
            if block.recent.address not in windows:
                windows[block.recent.address] = block.recent.twin(("history", "seen", "values"))
            twin.recent = windows[block.recent.address]
            twin.set(window=twin.recent.address)
            # The next step adds to the newest frame's marks; all else on the tape is final.
            self._twins[block] = twin, block.arrays["marks"][:, :, now - block["start"]].copy()
        self.borrowed = set(self._twins)  # The blocks whose arrays are still being relied on.

    def before_change(self, block: Block) -> None:
        """Copy what is still needed of a block that is about to fold or change its lanes."""
        if block not in self.borrowed:
            return
        with self._lock:
            if block in self.borrowed:
                twin, newest_marks = self._twins[block]
                twin.detach([*_LATER, "common"])
                twin.detach_trace()
                twin.arrays["marks"][:, :, self._now - twin["start"]] = newest_marks
                self.borrowed.discard(block)

    def parts(self) -> Iterator[Part]:
        """Yield the blocks' questions, those that fold soonest first. This can be done once."""
        scratch = Scratch(max((block.shape.size for block in self._twins), default=0), 0)
        for block in list(self._twins):
            self.before_change(block)
            twin, _ = self._twins.pop(block)
            scratch.fold(twin, self._now)
            yield _export(twin)

    def close(self) -> None:
        with self._lock:
            self.borrowed.clear()
            self._twins.clear()


def _export(block: Block) -> Part:
    lanes, arrays = block.occupied, block.arrays

    def columns(name: str) -> NDArray[np.float32]:
        return np.ascontiguousarray(arrays[name][..., span(lanes)])

    return Part(
        [name for name in block.names if name is not None],
        {
            "theta": columns("theta"),
            "second": columns("second"),
            "trace": arrays["common"] if block["shared"] else columns("trace"),
            "policy": arrays["policy"][lanes_of(lanes)].T.copy(),
            "counts": arrays["counters"][lanes_of(lanes)].astype(np.int64).sum(axis=-1).T.copy(),
            **{field: block.read_state(lanes, field) for field in State.names},
        },
    )


def load(block: Block, lanes: Indices, saved: Mapping[str, NDArray[Any]], which: Indices) -> None:
    """Give lanes of a freshly folded block the state of the questions `which` of a part."""
    block.blank_at = -1
    for name in ("theta", "second"):
        block.arrays[name][..., span(lanes)] = saved[name][..., span(which)]
    trace = saved["trace"]
    block.put_trace(lanes, trace if trace.shape[-1] == 1 else trace[..., span(which)])
    block.arrays["policy"][lanes_of(lanes)] = saved["policy"][:, which].T
    high, low = np.divmod(saved["counts"][:, which].T, _CARRY)
    block.arrays["counters"][lanes_of(lanes)] = np.stack([low, high * _CARRY], axis=-1)
    for field in State.names:
        block.write_state(lanes, field, saved[field][which])
    block.arrays["stamps"][:] = -1
