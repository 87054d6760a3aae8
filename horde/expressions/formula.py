"""The expression language over the columns of a table, for reading recordings."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from horde.errors import InvalidInput
from horde.expressions import kernel, terms
from horde.expressions.graph import Graph
from horde.expressions.parser import Parser
from horde.schema import checks
from horde.schema.sensors import Layout, Sensor


class Formula:
    """One expression, evaluated down a table a chunk of rows at a time.

    `columns` names the columns that it reads. Text in its result, as in `"left" if w > 0 else
    "right"`, becomes a position in the given `labels`.
    """

    def __init__(
        self, source: object, columns: Mapping[str, Sensor], field: str, labels: Sequence[str] = ()
    ) -> None:
        value = Parser(columns, noun="column").parse(field, source, tuple(labels))
        if value.term.flags & terms.PRED:
            raise InvalidInput(
                f"{field}: in {checks.shown(source)}, a recording has no pred(); use its columns"
            )
        self.columns = tuple(dict.fromkeys(terms.sensors([value.term])))
        self.size = value.term.size
        self.looks_back = bool(value.term.flags & terms.HISTORY)
        self.labels = value.labels  # If there are any, the results are positions among them.
        self._sensors = {name: columns[name] for name in self.columns}
        self._layout = Layout(self._sensors)
        self._graph = Graph(self._layout)
        self._address = self._graph.acquire(value.term)
        self._first = True

    def restart(self) -> None:
        """Make the next row a first one, for `prev` and `ema`."""
        self._first = True

    def evaluate(self, data: Mapping[str, ArrayLike], rows: int) -> NDArray[np.float64]:
        """Return [rows], or [rows, size] for an array. NaN is missing, in the data as well."""
        inputs = np.zeros((rows, self._graph.width))
        for name, sensor in self._sensors.items():
            start = kernel.VALUES + self._layout.offsets[name]
            inputs[:, start : start + sensor.size] = np.reshape(data[name], (rows, sensor.size))
        if rows:
            inputs[0, kernel.FIRST], self._first = self._first, False
        out = np.empty((rows, self.size))
        program = self._graph.programs[0].rows
        if len(program) or self._address >= self._graph.width:
            given = np.arange(self._graph.width, dtype=np.uint32)
            wanted = np.arange(self._address, self._address + self.size, dtype=np.uint32)
            kernel.run_rows(self._graph.memory, program, inputs, given, wanted, out)
        else:  # A bare column needs no kernel, and so no wait for one to compile.
            out[:] = inputs[:, self._address : self._address + self.size]
        return out if self.size > 1 else out[:, 0]
