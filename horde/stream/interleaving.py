"""Whether one stream's frames are really those of several machines, taking turns.

A frame then has little to do with the one before it, and much with one a few frames earlier.
"""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from horde.stream.frames import Frame

FRAMES, FEWEST_FRAMES, INPUTS = 640, 128, 64
NEARER = 0.3  # How much nearer than the frame before the earlier one has to be.
DRIFT, UNRELATED = 1.2, 0.9  # A distance over that at a shorter lag, and over that at long ones.

IN_TURN = "machines taken in turn"
_NOTE = (
    f"the frames look like those of {{}} {IN_TURN}, and nothing sound can be learned "
    "from the jumps between them; give each frame its machine's name as `robot`"
)


class Interleaving:
    def __init__(self) -> None:
        self._recent: deque[NDArray[np.float64]] = deque(maxlen=FRAMES)
        self._since_judged = 0
        self._note: str | None = None

    def add(self, frame: Frame) -> None:
        values = frame.values
        self._recent.append(values if len(values) <= INPUTS else values[:INPUTS].copy())
        self._since_judged += 1

    def note(self) -> str | None:
        if self._since_judged >= FEWEST_FRAMES:
            self._since_judged = 0
            count = _streams_in(np.array(self._recent))
            self._note = count and _NOTE.format(count)
        return self._note


def _streams_in(x: NDArray[np.float64]) -> str | None:
    """In a fixed order, one lag stands out. In any other, the nearest recent frame does.

    Machines also drift, so that their own frames grow less alike with the lag. One machine that
    repeats a cycle does not; and if one is noisy and drifts, all its frames grow less alike.
    """
    z = np.where(np.abs(x) < 1e15, x, 0.0)
    z = (z - z.mean(axis=0)) / (z.std(axis=0) + 1e-30)
    reach, sizes = len(z) // 5, np.square(z).sum(axis=1)
    later = np.arange(len(z) - reach, len(z))
    squares = sizes[later, None] + sizes - 2 * z[later] @ z.T
    lags = np.arange(1, 4 * reach + 1)
    distances = np.sqrt(np.take_along_axis(squares, later[:, None] - lags, axis=1).clip(1e-9))
    by_lag = np.median(distances, axis=0)
    if by_lag[0] < 0.6 * np.median(by_lag[:reach]):
        return None  # Each frame follows from the last.
    near = np.flatnonzero(by_lag[:reach] < NEARER * by_lag[0])
    if len(near):
        count = near[0] + 1
        turns = by_lag[2 * count - 1 : 4 * count : count]
        return f"{count:,}" if turns.min() > DRIFT * by_lag[near[0]] else None
    recent, old = (
        np.median(some.min(axis=1)) for some in (distances[:, :reach], distances[:, -reach:])
    )
    is_mixed = by_lag[0] > UNRELATED * np.median(by_lag[-reach:])
    return "several" if is_mixed and recent < NEARER * by_lag[0] and recent < 0.4 * old else None
