"""The questions that exist at one moment, in order of registration."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from horde.spec import Question

_NUMBER = re.compile(r"(\d+)(?:\.(\d+))?")


def _padded(number: re.Match[str]) -> str:
    return number[1].zfill(20) + (number[2] or "").ljust(10, "0")


class Roster:
    """It never changes: a new one takes its place, so replies may be read at leisure.

    `serials` rise, and are never used again. `valued` marks the questions with action values,
    `banded` those with an interval, and `ending` those with a termination.
    """

    def __init__(
        self,
        names: tuple[str, ...],
        serials: NDArray[np.int64],
        valued: NDArray[np.bool_],
        banded: NDArray[np.bool_],
        ending: NDArray[np.bool_],
    ) -> None:
        self.names = names
        self.serials = serials
        self.valued = valued
        self.banded = banded
        self.ending = ending
        self.bands = int(np.count_nonzero(banded))

    @staticmethod
    def empty() -> "Roster":
        return Roster((), np.empty(0, np.int64), *np.empty((3, 0), bool))

    def plus(self, questions: Sequence[Question], serials: Iterable[int]) -> "Roster":
        valued = np.array([question.has_action_values for question in questions], bool)
        return Roster(
            self.names + tuple(question.name for question in questions),
            np.append(self.serials, np.fromiter(serials, np.int64)),
            np.append(self.valued, valued),
            np.append(self.banded, _banded(questions)),
            np.append(
                self.ending, np.array([each.termination.constant != 0 for each in questions], bool)
            ),
        )

    def minus(self, serials: Sequence[int]) -> "Roster":
        kept = ~np.isin(self.serials, serials)
        names = tuple(compress(self.names, kept.tobytes()))
        return Roster(
            names, self.serials[kept], self.valued[kept], self.banded[kept], self.ending[kept]
        )

    def changed(self, questions: Sequence[Question]) -> "Roster":
        banded = self.banded.copy()
        banded[[self.positions[question.name] for question in questions]] = _banded(questions)
        return Roster(self.names, self.serials, self.valued, banded, self.ending)

    @cached_property
    def positions(self) -> dict[str, int]:
        return dict(zip(self.names, range(len(self.names)), strict=True))

    @cached_property
    def alphabetical_rank(self) -> NDArray[np.intp]:
        """Each name's place in any case, with numbers by their size: `a_50`, then `A_100`."""
        keys = [_NUMBER.sub(_padded, name.casefold()) for name in self.names]
        return np.argsort(sorted(range(len(keys)), key=keys.__getitem__))

    def names_at(self, positions: NDArray[np.intp]) -> list[str]:
        return list(map(self.names.__getitem__, positions.tolist()))


def _banded(questions: Sequence[Question]) -> NDArray[np.bool_]:
    return np.array([question.interval is not None for question in questions], bool)
