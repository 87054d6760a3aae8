"""The Python side of a `Ledger`: its arrays, what questions put in them, and their saved form."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from horde.learners.ledger.layout import POLICY, TRIED, FrameRecord, Progress
from horde.learners.protocol import BATCH, Arrays, Floats
from horde.learners.simd.lanes import LANES
from horde.learners.simd.owner import Indices, Owner, Shapes, lanes_of
from horde.learners.simd.pointers import zeros
from horde.spec import Greedy, Question
from horde.stream.frames import Frame
from horde.stream.sensing import Wiring

CHECKED_STEPS = 1000  # The checks remember about this many steps, or two horizons if more.
_CARRY = 1 << 16
_FRAME = struct.Struct("qdqq")  # A `FrameRecord`. NumPy is slower to write one.


def ledger_arrays(chunks: int, actions: int) -> Shapes:
    return {
        "wires": ((chunks, POLICY + actions, LANES), np.int32),
        "uses": ((chunks, actions, LANES), np.float32),
        "policy": ((chunks, actions, LANES), np.float32),
        "counters": ((chunks, TRIED + actions, 2, LANES), np.float32),
    }


def definition(question: Question) -> dict[str, float]:
    """Return the fields of `Definition`."""
    discount = question.discount.constant
    horizon = 1 / (1 - discount) if discount is not None and discount < 1 else 0
    return {
        "present": True,
        "on_policy": question.policy is None,
        "greedy": isinstance(question.policy, Greedy),
        "steady": question.steady,
        "forgetting": 1 - 1 / max(CHECKED_STEPS, 2 * horizon),
    }


def connect(ledger: Owner, lanes: Indices, members: Sequence[tuple[Question, Wiring]]) -> None:
    """Tell these lanes where their signals are, and which actions their policies use."""
    actions, at = ledger["actions"], lanes_of(lanes)
    ledger.arrays["wires"][at] = [
        (w.reward, w.termination, w.outcome, w.fade, w.lam, *(w.policy or [0] * actions))
        for _, w in members
    ]
    ledger.arrays["uses"][at] = [
        w.uses if w.policy else [isinstance(q.policy, Greedy)] * actions for q, w in members
    ]
    note_needed(ledger)


def note_needed(ledger: Owner) -> None:
    ledger.arrays["needed"][: ledger["actions"]] = ledger.arrays["uses"].any(axis=(0, 2))


def save_entries(ledger: Owner, lanes: Indices) -> dict[str, NDArray[Any]]:
    """Return `policy` as [actions, questions] and `counts` as [counters, questions]."""
    policy, counters = (ledger.arrays[name][lanes_of(lanes)] for name in ("policy", "counters"))
    return {"policy": policy.T.copy(), "counts": counters.astype(np.int64).sum(axis=-1).T.copy()}


def load_entries(ledger: Owner, lanes: Indices, saved: Arrays, which: Indices) -> None:
    """Actions that the spec has gained since are left as they are."""
    policy, counts = saved["policy"][:, which].T, saved["counts"][:, which].T
    ledger.arrays["policy"][lanes_of(lanes, slice(policy.shape[1]))] = policy
    high, low = np.divmod(counts, _CARRY)
    at = lanes_of(lanes, slice(counts.shape[1]), slice(None))
    ledger.arrays["counters"][at] = np.stack([low, high * _CARRY], axis=-1)


def without_checks(saved: Arrays) -> dict[str, NDArray[Any]]:
    """Return a part's arrays, as if its questions had yet to check an answer."""
    sums = {*Progress.names[Progress.names.index("weight") :]} - {"hold", "holding"}
    return {
        key: np.zeros_like(array) if key.removeprefix("state.") in sums else array
        for key, array in saved.items()
    }


def signals_in(results: Floats) -> dict[str, Floats]:
    """Return the SIGNALS among results[frame, OUTPUTS, question]."""
    return {"reward": results[:, 1], "gamma": results[:, 2], "followed": results[:, 3]}


class FrameRecords:
    """A batch of frames, as kernels read them."""

    def __init__(self) -> None:
        records = zeros((BATCH,), FrameRecord.dtype)
        self._bytes, self.address = records.view(np.uint8).data, records.ctypes.data

    def fill(self, frames: Sequence[Frame]) -> None:
        write, size = _FRAME.pack_into, _FRAME.size
        for i, frame in enumerate(frames):
            write(self._bytes, i * size, frame.action, frame.prob, frame.first, frame.terminal)
