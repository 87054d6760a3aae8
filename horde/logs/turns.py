"""Which robot each row of a batch is from."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from horde.stream.frames import Robot


class Turns:
    def __init__(self, robots: list[Robot]) -> None:
        self.robots = robots

    @cached_property
    def rows(self) -> dict[Robot, NDArray[np.intp]]:
        """Each robot's rows, in the order of their first."""
        codes = {robot: code for code, robot in enumerate(dict.fromkeys(self.robots))}
        if len(codes) < 2:
            return dict.fromkeys(codes, np.arange(len(self.robots)))
        numbered = np.array([codes[robot] for robot in self.robots])
        order, ends = np.argsort(numbered, kind="stable"), np.bincount(numbered).cumsum()
        return dict(zip(codes, np.split(order, ends[:-1]), strict=True))

    @cached_property
    def _links(self) -> tuple[NDArray[np.intp], list[int], list[int]]:
        """The row that each one follows, and each robot's first row and last."""
        order = np.concatenate([np.empty(0, np.intp), *self.rows.values()])
        above = np.empty_like(order)
        above[order] = np.roll(order, 1)
        return (
            above,
            [own[0] for own in self.rows.values()],
            [own[-1] for own in self.rows.values()],
        )

    def before(self, values: NDArray[Any], carried: dict[Robot, Any], none: Any) -> NDArray[Any]:
        """Return, for each row, the value in its robot's row before, or `none` at its first.

        `carried` takes each robot's last value from one batch to the next.
        """
        above, firsts, lasts = self._links
        earlier = values[above]
        for robot, first in zip(self.rows, firsts, strict=True):
            earlier[first] = carried.get(robot, none)
        carried.update(zip(self.rows, values[lasts], strict=True))
        return earlier
