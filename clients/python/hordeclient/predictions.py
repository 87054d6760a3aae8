"""The predictions at one frame."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hordeclient.errors import UnknownQuestion


class Names:
    """The questions of a reply, in order. Replies share one of these until the set changes."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        self.ordered = tuple(names)
        self.positions = {name: position for position, name in enumerate(names)}

    def position(self, name: str) -> int:
        if name not in self.positions:
            raise UnknownQuestion(
                f"no prediction named {name!r} in this reply; "
                "it holds only the questions that match `watch`"
            )
        return self.positions[name]


class Bound(dict[str, float | None]):
    """One end of each band. As in its state, a question without an interval gives None."""

    def __init__(self, names: Names, values: Mapping[str, float | None]) -> None:
        super().__init__(values)
        self._names = names

    def __missing__(self, name: str) -> None:
        self._names.position(name)  # A name that is not in the reply at all is a mistake.


class Predictions(Mapping[str, float | None]):
    """Question names to predictions, None where a question has no answer.

    `array` holds the same values in the order of `names`, with NaN for None. `step` is the number
    of frames that the server had accepted from this `robot`, and `seq` that of the one answered.
    `q` and `best` hold action values and best actions, if those were asked for. `anomaly`, `alarm`
    and `blame` are None unless the server has `--normal`. `novelty` is over 1 where the robot
    has not been, and None before the first study.
    `low` and `high` hold the ends of the band, by name, for the questions that have an `interval`.
    """

    def __init__(self, names: Names, array: NDArray[np.float32], reply: Mapping[str, Any]) -> None:
        self._names = names
        self.names = names.ordered
        self.array = array
        self.step: int = reply["step"]
        self.robot: str | None = reply.get("robot")
        self.seq: int | None = reply.get("seq")
        self.low = Bound(names, reply.get("low", {}))
        self.high = Bound(names, reply.get("high", {}))
        self.q: dict[str, dict[str, float | None]] = reply.get("q", {})
        self.best: dict[str, str | None] = reply.get("best", {})
        self.novelty: float | None = reply.get("novelty")
        self.anomaly: float | None = reply.get("anomaly")
        self.alarm: bool | None = reply.get("alarm")
        self.blame: str | None = reply.get("blame")
        self._of_each: list[Predictions] = []

    @classmethod
    def from_reply(cls, reply: Mapping[str, Any]) -> "Predictions":
        """Read a reply that names every prediction."""
        values = reply.get("predictions", {})
        names = Names(list(values))

        def read(part: Mapping[str, Any]) -> Predictions:
            return cls(names, np.array([*part.get("predictions", {}).values()], np.float32), part)

        return _with_each(read, reply)

    def by_robot(self) -> dict[str | None, "Predictions"]:
        """Return the predictions at each robot's last frame in the message that was answered."""
        return {each.robot: each for each in self._of_each or [self]}

    def __getitem__(self, name: str) -> float | None:
        value = float(self.array[self._names.position(name)])
        return value if isfinite(value) else None

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        shown = ", ".join(f"{name!r}: {self[name]}" for name in self.names[:8])
        more = f", and {len(self) - 8:,} more" if len(self) > 8 else ""
        return f"Predictions(step={self.step}, {{{shown}{more}}})"


def _with_each(
    read: Callable[[Mapping[str, Any]], Predictions], reply: Mapping[str, Any]
) -> Predictions:
    predictions = read(reply)
    predictions._of_each += map(read, reply.get("robots", ()))
    return predictions


class Unpacker:
    """Reads one socket's packed replies, which name their questions only when the set changes."""

    def __init__(self) -> None:
        self._names = Names()

    def read(self, reply: Mapping[str, Any]) -> Predictions:
        if "names" in reply:
            self._names = Names(reply["names"])
        return _with_each(self._read_one, reply)

    def _read_one(self, reply: Mapping[str, Any]) -> Predictions:
        array = np.frombuffer(reply.get("predictions", b""), "<f4").astype(np.float32)
        return Predictions(self._names, array, reply)


@dataclass(frozen=True)
class Update:
    """What a reader sees: the newest frame, and the predictions at it."""

    step: int
    time: float | None
    obs: dict[str, Any]
    action: str | dict[str, float] | None
    predictions: Predictions
