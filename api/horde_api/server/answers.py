"""Predictions, taken from the horde in an instant and turned into a message afterwards."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from horde.learners.protocol import BOUNDS
from horde.questions.selection import Selection
from horde_api.server import limits
from horde_api.server.wire import Table

if TYPE_CHECKING:
    from horde import Horde, Predictions


@dataclass(frozen=True)
class ActionValues:
    actions: Sequence[str]
    rows: NDArray[np.integer[Any]]
    """Which of the selected questions have action values."""
    q: NDArray[np.float32]
    best: NDArray[np.integer[Any]]
    """An index into `actions`, or -1 for none."""


@dataclass(frozen=True)
class Answers:
    """Copies of the selected predictions at one step, safe to read on any thread."""

    step: int
    robot: str | None
    novelty: float | None
    names: Sequence[str]
    values: NDArray[np.float32]
    banded: Sequence[str]
    """Those of the names that have an interval."""
    bounds: NDArray[np.float32]
    action_values: ActionValues | None

    @classmethod
    def take(
        cls, horde: "Horde", predictions: "Predictions", selection: Selection, actions: bool
    ) -> "Answers":
        """Call on the owner thread."""
        action_values = None
        if actions:
            found = horde.action_values(selection, robot=name_for_reading(predictions))
            action_values = ActionValues(horde.parsed_spec.actions, *found)
        values = predictions.array[selection.positions]
        bands = predictions.bands(selection.positions)
        heading = predictions.step, predictions.robot, predictions.novelty
        return cls(*heading, selection.names, values, *bands, action_values)

    @classmethod
    def take_in_turns(
        cls, horde: "Horde", selection: Selection, actions: bool, robot: str | None
    ) -> Generator[None, None, "Answers"]:
        """As `take` at the newest frame, but frames may come between slices of action values."""
        current = horde.current(robot=robot)
        answers = cls.take(horde, current, selection, actions=False)
        if not actions:
            return answers
        parts, serials = [], horde.roster.serials[selection.positions]
        for rows, part in slices(horde, serials, limits.READ_AT_ONCE):
            valued, q, best = horde.action_values(part, robot=name_for_reading(current))
            parts.append((rows[valued], q, best))
            yield
        joined = map(np.concatenate, zip(*parts, strict=True))
        return replace(answers, action_values=ActionValues(horde.parsed_spec.actions, *joined))

    def same_as(self, other: "Answers") -> bool:
        return (
            self.step == other.step
            and self.robot == other.robot
            and self.names is other.names
            and self.values.tobytes() == other.values.tobytes()
            and self.banded == other.banded
            and self.bounds.tobytes() == other.bounds.tobytes()
        )

    def fields(self, packed: bool = False, with_names: bool = False) -> dict[str, Any]:
        """The fields that they add to a message."""
        fields: dict[str, Any] = {"step": self.step, "novelty": self.novelty}
        if self.robot is not None:
            fields["robot"] = self.robot
        if packed and with_names:
            fields["names"] = self.names
        if packed:
            fields["predictions"] = self.values.astype("<f4", copy=False).tobytes()
        else:
            fields["predictions"] = Table(self.names, self.values)
        if self.banded:
            for key, row in zip(BOUNDS, self.bounds, strict=True):
                fields[key] = Table(self.banded, row)
        if (per_action := self.action_values) is not None:
            names = [self.names[row] for row in per_action.rows.tolist()]
            choices = np.array([*per_action.actions, None], dtype=object)
            fields["q"] = Table(names, per_action.q, per_action.actions)
            fields["best"] = Table(names, choices[per_action.best])
        return fields


def name_for_reading(predictions: "Predictions") -> str | None:
    """Return the `robot` under which to read on about the same one, whoever sends meanwhile."""
    return predictions.robot or ("" if predictions.step else None)


def slices(
    horde: "Horde", serials: NDArray[np.int64], size: int
) -> Iterator[tuple[NDArray[np.intp], Selection]]:
    """Yield at least one slice, with its rows in `serials`. Questions may go meanwhile."""
    for start in range(0, len(serials) or 1, size):
        roster = horde.roster
        rows = start + np.flatnonzero(np.isin(serials[start:][:size], roster.serials))
        positions = np.searchsorted(roster.serials, serials[rows])
        yield rows, Selection(tuple(roster.names_at(positions)), positions)
