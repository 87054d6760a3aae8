"""The answer to one frame."""

import math
from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from horde.errors import UnknownQuestion
from horde.questions.roster import Roster


class Predictions(Mapping[str, float | None]):
    """Every question's prediction by name, or None where it has no answer.

    `array` holds the same values in order of registration, with NaN for None, and later steps
    leave it alone. `step` counts the frames that its `robot` has sent. `resent` counts the frames
    of this request that had been accepted before, and so were not learned again. `anomaly`,
    `alarm` and `blame` are the frame's, if the horde has a `normal`, and otherwise None.
    `novelty` is how far the frame is from all that is remembered, or None before the first study.

    `low` and `high` hold the ends of the band, by name, for the questions that have an `interval`.
    """

    __slots__ = (
        "_bounds",
        "_roster",
        "alarm",
        "anomaly",
        "array",
        "blame",
        "novelty",
        "resent",
        "robot",
        "step",
    )

    def __init__(
        self,
        roster: Roster,
        array: NDArray[np.float32],
        bounds: NDArray[np.float32],
        step: int,
        resent: int = 0,
    ) -> None:
        """`bounds` is [low or high, question], and has no columns if no question has a band."""
        self._roster = roster
        self._bounds = bounds
        self.array = array
        self.step = step
        self.resent = resent
        self.robot: str | None = None
        self.novelty: float | None = None
        self.anomaly: float | None = None
        self.alarm: bool | None = None
        self.blame: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return self._roster.names

    @property
    def low(self) -> "Bound":
        return Bound(self._roster, self._bounds[0])

    @property
    def high(self) -> "Bound":
        return Bound(self._roster, self._bounds[1])

    def bands(self, positions: NDArray[np.intp]) -> tuple[list[str], NDArray[np.float32]]:
        """Return which of these questions have an interval, and their [low or high, question]."""
        roster = self._roster
        banded = positions[roster.banded[positions]] if roster.bands else positions[:0]
        return roster.names_at(banded), self._bounds[:, banded]

    def __getitem__(self, name: str) -> float | None:
        return _number(self.array[_position(self._roster, name)])

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        shown = ", ".join(f"{name!r}: {value}" for name, value in islice(self.items(), 6))
        rest = f", and {len(self) - 6:,} more" if len(self) > 6 else ""
        return f"Predictions(step={self.step}, {{{shown}{rest}}})"


class Bound(Mapping[str, float | None]):
    """One end of each band. As in its state, a question without an interval gives None."""

    def __init__(self, roster: Roster, array: NDArray[np.float32]) -> None:
        self._roster, self._array = roster, array

    def __getitem__(self, name: str) -> float | None:
        position = _position(self._roster, name)
        return _number(self._array[position]) if self._roster.banded[position] else None

    def __contains__(self, name: object) -> bool:
        position = self._roster.positions.get(name) if isinstance(name, str) else None
        return position is not None and bool(self._roster.banded[position])

    def __iter__(self) -> Iterator[str]:
        return iter(self._roster.names_at(np.flatnonzero(self._roster.banded)))

    def __len__(self) -> int:
        return self._roster.bands

    def __repr__(self) -> str:
        return repr(dict(self))


def _position(roster: Roster, name: str) -> int:
    if name not in roster.positions:
        raise UnknownQuestion(f"no question is named {name!r}")
    return roster.positions[name]


def _number(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def plain(values: NDArray[np.floating] | list[float]) -> list[float | None]:
    """Return Python numbers, with None for whatever is not finite."""
    return [value if math.isfinite(value) else None for value in np.asarray(values).tolist()]
