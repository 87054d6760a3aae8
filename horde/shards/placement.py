"""Which shard holds which question. Questions linked by pred() are always on the same one."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from horde.shards.worker import Resident
from horde.slices import SLICE_QUESTIONS, linked_groups, slices
from horde.spec import Question


class Move(NamedTuple):
    names: list[str]
    source: int
    target: int


class Placement:
    def __init__(self, shards: int) -> None:
        self.residents: dict[str, Resident] = {}  # In the order added.
        self.home: dict[str, int] = {}
        self.held: list[list[str]] = [[] for _ in range(shards)]  # In each shard's own order.
        self._order: NDArray[np.intp] | None = None

    def plan(self, new: Sequence[Question]) -> tuple[list[Move], dict[int, list[Question]]]:
        """Return the moves that bring together what `new` links, and where each new one goes."""
        moves: list[Move] = []
        targets: dict[str, int] = {}
        loads = [len(names) for names in self.held]
        for group in self._groups_with_residents(new):
            homes = Counter(self.home[q.name] for q in group if q.name in self.home)
            [(target, _)] = homes.most_common(1)
            for source in homes.keys() - {target}:
                names = [q.name for q in group if self.home.get(q.name) == source]
                moves.append(Move(names, source, target))
            targets |= {question.name: target for question in group}
        free = [question for question in new if question.name not in targets]
        for run in slices(free, min(SLICE_QUESTIONS, -(-len(free) // len(loads)))):
            target = loads.index(min(loads))
            loads[target] += len(run)
            targets |= {question.name: target for question in run}
        arrivals: dict[int, list[Question]] = {}
        for question in new:
            arrivals.setdefault(targets[question.name], []).append(question)
        return moves, arrivals

    def _groups_with_residents(self, new: Sequence[Question]) -> Iterator[list[Question]]:
        if not any(other in self.home for question in new for other in question.refers):
            return
        everyone = [*(resident.question for resident in self.residents.values()), *new]
        for group in linked_groups(everyone):
            if group[0].name in self.home and group[-1].name not in self.home:
                yield group

    def add(self, new: Sequence[Question], born: int, arrivals: dict[int, list[Question]]) -> None:
        self.residents.update((question.name, Resident(question, born)) for question in new)
        for shard, questions in arrivals.items():
            self._enter([question.name for question in questions], shard)

    def move(self, move: Move) -> None:
        self._leave(move.names, move.source)
        self._enter(move.names, move.target)

    def remove(self, names: Sequence[str]) -> None:
        for shard, leaving in self.by_shard(names).items():
            self._leave(leaving, shard)
        for name in names:
            del self.residents[name], self.home[name]

    def _enter(self, names: list[str], shard: int) -> None:
        self.home.update(dict.fromkeys(names, shard))
        self.reorder(shard, self.held[shard] + names)

    def _leave(self, names: list[str], shard: int) -> None:
        gone = set(names)
        self.reorder(shard, [name for name in self.held[shard] if name not in gone])

    def reorder(self, shard: int, names: list[str]) -> None:
        self.held[shard] = names
        self._order = None

    def by_shard(self, names: Iterable[str]) -> dict[int, list[str]]:
        """Split names by their shard, leaving out any that are on none."""
        split: dict[int, list[str]] = {}
        for name in names:
            if name in self.home:
                split.setdefault(self.home[name], []).append(name)
        return split

    def merge(self, arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """Join one array from each shard along the last axis, in the order of adding."""
        if self._order is None:
            self._order = positions(self.residents, self.held)
        return np.concatenate(arrays, axis=-1).take(self._order, axis=-1)


def positions(names: Iterable[str], lists: Iterable[Sequence[str]]) -> NDArray[np.intp]:
    """Return where each name is when the lists are laid end to end."""
    where = {name: i for i, name in enumerate(name for each in lists for name in each)}
    return np.array([where[name] for name in names], np.intp)
