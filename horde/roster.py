"""The names of the questions at one moment, and the ways to pick among them."""

import fnmatch
import re
from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from horde.errors import InvalidInput

Match = str | Sequence[str] | None

CACHED_SELECTIONS = 128


class Selection(NamedTuple):
    """Some of the questions, in order of registration, and their places among all of them."""

    names: tuple[str, ...]
    positions: NDArray[np.intp]


class Roster:
    """All names in order of registration. It never changes: a new one takes its place."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names
        self._selections: dict[tuple[str, ...], Selection] = {}

    @cached_property
    def positions(self) -> dict[str, int]:
        return dict(zip(self.names, range(len(self.names)), strict=True))

    @cached_property
    def everything(self) -> Selection:
        return Selection(self.names, np.arange(len(self.names)))

    @cached_property
    def alphabetical_rank(self) -> NDArray[np.intp]:
        return np.argsort(sorted(range(len(self.names)), key=self.names.__getitem__))

    def select(self, match: Match) -> Selection:
        """Return the questions that fit any pattern, in which only `*` and `?` are special."""
        if match is None:
            return self.everything
        patterns = _patterns(match)
        # Taken out and put back, so that the first key is always the least recently used.
        selection = self._selections.pop(patterns, None) or self._search(patterns)
        self._selections[patterns] = selection
        if len(self._selections) > CACHED_SELECTIONS:
            del self._selections[next(iter(self._selections))]
        return selection

    def _search(self, patterns: tuple[str, ...]) -> Selection:
        wild = {pattern for pattern in patterns if "*" in pattern or "?" in pattern}
        chosen = np.zeros(len(self.names), bool)
        if wild:
            sources = (fnmatch.translate(pattern.replace("[", "[[]")) for pattern in wild)
            fits = re.compile("|".join(sources)).match
            chosen[list(compress(range(len(self.names)), map(fits, self.names)))] = True
        for name in set(patterns) - wild:
            if name in self.positions:
                chosen[self.positions[name]] = True
        return Selection(tuple(compress(self.names, chosen.tolist())), np.flatnonzero(chosen))


def _patterns(match: str | Sequence[str]) -> tuple[str, ...]:
    if isinstance(match, str):
        return (match,)
    if not isinstance(match, Sequence) or not all(isinstance(item, str) for item in match):
        raise InvalidInput(f"match must be a pattern or a list of patterns, got {match!r:.80}")
    return tuple(match)
