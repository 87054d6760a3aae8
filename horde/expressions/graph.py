"""All terms in use, as one graph in which each distinct subexpression is evaluated once.

A frame is evaluated in stages. Stage 0 needs no prediction, and stage n + 1 needs those of level
n. prev(pred(...)) is split in two: it recalls in stage 0, and records once the prediction is made.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from horde.expressions import arithmetic, kernel, terms
from horde.expressions.storage import Arena, Cells, Program
from horde.expressions.terms import Term
from horde.schema.sensors import Layout

_FIXED = {"action": kernel.ACTION, "dt": kernel.DT, "terminal": kernel.TERMINAL}
_REMEMBERING = ("prev", *kernel.RUNNING)
_PARTICULAR = terms.HISTORY | terms.CHOICE


@dataclass(slots=True)
class _Node:
    address: int
    stage: int  # After which its value is ready.
    operand_stage: int
    users: int = 1


class Graph:
    """Terms are acquired and released in pairs, and a node lives while something holds it.

    A term with a history is shared only within one `scope`, so that its past does not depend on
    who else asks for it. `choice` is the action that the expression of that name stands for.
    """

    def __init__(self, layout: Layout, parts: int = 0) -> None:
        """After a frame's values come the `parts` of the action taken, and of one supposed."""
        self.part_starts = {
            op: kernel.VALUES + layout.width + i * parts
            for i, op in enumerate(("taken", "supposed"))
        }
        self.width = kernel.VALUES + layout.width + 2 * parts
        self.programs = [Program()]
        self.question_levels: dict[str, int] = {}  # Those above 0, known before any pred() of them.
        self.blended: set[str] = set()
        self._offsets = layout.offsets
        self._arena = Arena(self.width)
        self.memory_of = self._arena.of
        self._nodes: dict[Hashable, _Node] = {}
        self._histories: dict[str, slice] = {}
        self._predictions: dict[tuple[str, int], _Node] = {}
        self._levels: list[tuple[list[tuple[str, int]], NDArray[np.intp]]] | None = None

    @property
    def memory(self) -> NDArray[np.float64]:
        return self._arena.cells

    @property
    def bytes(self) -> int:
        return self.memory.nbytes + terms.NODE_BYTES * len(self._nodes)

    @property
    def levels(self) -> list[tuple[list[tuple[str, int]], NDArray[np.intp]]]:
        """For each level, the predictions to supply and the addresses to write them to."""
        if self._levels is None:
            count = max((node.stage for node in self._predictions.values()), default=0)
            wanted: list[list[tuple[str, int]]] = [[] for _ in range(count)]
            for prediction, node in self._predictions.items():
                wanted[node.stage - 1].append(prediction)
            self._levels = [
                (level, np.array([self._predictions[each].address for each in level], np.intp))
                for level in wanted
            ]
        return self._levels

    def level_of(self, question: str, action: int) -> int:
        """An action value needs only the features; a state's value needs the policy too.

        Both values of a `blended` question need all its signals.
        """
        waits = action < 0 or question in self.blended
        return self.question_levels.get(question, 0) if waits else 0

    def acquire(self, term: Term, scope: str = "", choice: int = -1) -> int:
        """Return the address at which the term's value will be found."""
        return self._acquire(term, scope, choice)[0]

    def release(self, term: Term, scope: str = "", choice: int = -1) -> None:
        if term.op == "sensor" or term.op in _FIXED or term.op in self.part_starts:
            return
        if term.op != "slice":
            key = _key(term, scope, choice)
            node = self._nodes[key]
            node.users -= 1
            if node.users:
                return
            self._dismantle(term, self._nodes.pop(key), scope, choice)
        for arg in term.args:
            self.release(arg, scope, choice)

    def state(self, cells: Cells) -> dict[str, NDArray[np.float64]]:
        """A history's first cell counts its frames. One that has seen none is not worth saving."""
        memory, histories = self.memory_of(cells), self._histories.items()
        return {name: memory[span].copy() for name, span in histories if memory[span.start]}

    def load(self, state: Mapping[str, NDArray[np.float64]], cells: Cells) -> None:
        memory = self.memory_of(cells)
        for name, span in self._histories.items():
            if name in state and not memory[span.start]:
                memory[span] = state[name]

    def _acquire(self, term: Term, scope: str, choice: int) -> tuple[int, int]:
        if term.op == "sensor":
            name, start = term.value
            return kernel.VALUES + self._offsets[name] + start, 0
        if term.op in _FIXED:
            return _FIXED[term.op], 0
        if term.op in self.part_starts:
            return self.part_starts[term.op] + term.value, 0
        if term.op == "slice":
            address, stage = self._acquire(term.args[0], scope, choice)
            return address + term.value, stage
        key = _key(term, scope, choice)
        node = self._nodes.get(key)
        if node is None:
            node = self._nodes[key] = self._build(term, scope, choice)
        else:
            node.users += 1
        return node.address, node.stage

    def _build(self, term: Term, scope: str, choice: int) -> _Node:
        operands = [self._acquire(arg, scope, choice) for arg in term.args]
        stage = max((stage for _, stage in operands), default=0)
        node = _Node(self._arena.take(_cells(term)), stage, stage)
        if term.args:
            self._emit(term, node, [address for address, _ in operands])
        elif term.op == "pred":
            node.stage = self.level_of(*term.value) + 1
            self.programs.extend(Program() for _ in range(len(self.programs), node.stage + 1))
            self._predictions[term.value] = node
            self._levels = None
        else:
            self.memory[node.address] = choice if term.op == "choice" else term.value
        if term.op in _REMEMBERING:
            cells = slice(node.address + term.size, node.address + _cells(term))
            self._histories[_history_name(term, scope, choice)] = cells
        return node

    def _emit(self, term: Term, node: _Node, addresses: list[int]) -> None:
        append, out, a = self.programs[node.stage].append, node.address, addresses[0]
        if term.op in kernel.REDUCTIONS:
            append(kernel.REDUCTIONS[term.op], out, term.args[0].size, (a, 1))
        elif term.op == "join":
            append(kernel.JOIN, out, term.size, (a, term.args[0].size, addresses[1], 0))
        elif term.op == "stride":
            start, step = term.value
            append(kernel.COPY, out, term.size, (a + start, step))
        elif term.op == "prev" and node.stage == 0:
            append(kernel.PREV, out, term.size, (a, 1, term.value, 0))
        elif term.op == "prev":
            append(kernel.RECORD, out, term.size, (a, 1, term.value, 0))
            node.stage = 0
            at_first = (kernel.NOTHING, 0, term.value, 0)
            self.programs[0].append(kernel.RECALL, out, term.size, at_first)
        else:
            code = (kernel.RUNNING | arithmetic.CODES)[term.op]
            pairs = zip(addresses, (int(arg.size > 1) for arg in term.args), strict=True)
            append(code, out, term.size, [number for pair in pairs for number in pair])

    def _dismantle(self, term: Term, node: _Node, scope: str, choice: int) -> None:
        self._arena.give_back(node.address, _cells(term))
        if term.args:
            for stage in {node.stage, node.operand_stage}:
                self.programs[stage].drop(node.address)
        if term.op == "pred":
            del self._predictions[term.value]
            self._levels = None
        elif term.op in _REMEMBERING:
            del self._histories[_history_name(term, scope, choice)]


def _key(term: Term, scope: str, choice: int) -> Hashable:
    if not term.flags & _PARTICULAR:
        return term
    return (
        term,
        scope if term.flags & terms.HISTORY else "",
        choice if term.flags & terms.CHOICE else -1,
    )


def _history_name(term: Term, scope: str, choice: int) -> str:
    view = f"-{choice}" if term.flags & terms.CHOICE else ""
    return f"{term.op}-{terms.digest(term.text)}-{scope}{view}"


def _cells(term: Term) -> int:
    """Room for the output and, after it, for any history."""
    if term.op == "prev":
        return int(term.size * (1 + term.value) + 1)
    kept = kernel.RUNNING_CELLS.get(term.op)
    return term.size if kept is None else (1 + kept) * term.size + 1
