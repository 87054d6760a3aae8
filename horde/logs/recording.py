"""What every kind of recording offers: named columns, a batch of rows at a time."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from horde.errors import InvalidInput
from horde.logs.turns import Turns
from horde.schema import checks
from hordeclient.resampling.framing import folded
from hordeclient.resampling.resampler import SECOND, Row

BATCH_ROWS = 1024
BATCH_VALUES = 1 << 20
MOST_TALLIED = 10_000


@dataclass
class Rows:
    """Consecutive rows. `places` holds each one's number in the file, counted in `unit`s."""

    path: Path
    unit: str
    places: Sequence[int]
    columns: dict[str, pa.Array]
    table: "Recording" = field(init=False)
    unread: set[int] = field(default_factory=set)  # Rows in which a cell had to be passed over.
    turns: Turns = field(init=False)  # `Columns.rows` says whose they are, if that is recorded.

    def __post_init__(self) -> None:
        self.turns = Turns([None] * len(self))

    def __len__(self) -> int:
        return len(self.places)

    def error(self, row: int, column: str, problem: str) -> InvalidInput:
        place = f"{self.unit} {self.places[row]}, column {checks.shown(column)}"
        return InvalidInput(f"{self.path}, {place}: {problem}")


class Recording(ABC):
    """One episode on disk. It may be read any number of times."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.names: list[str] = []
        self.unlisted: set[str] = set()  # Of the names: a spec may use them, but a draft does not.
        self.clock: str | None = None  # The column of seconds, if `log.time` is already applied.
        self.robot: str | None = None  # Likewise the column of names, for `log.robot`.
        self.notes: list[str] = []
        self.spec: dict[str, Any] | None = None  # The spec that an export carries.
        # How numbers are written in cells of text.
        self.decimal: str | None = None  # As the user gave it.
        self.marks: dict[str | None, str | None] = {}  # As found: by column, and None for the file.
        self.units: dict[str, str] = {}  # By column: the unit in which its cells are read.
        self.header_units: dict[str, str] = {}  # By column: what stands under its name.
        self._tallies: dict[str, tuple[set[int], dict[str, None]]] = {}

    @abstractmethod
    def read(self, names: Sequence[str]) -> Iterator[Rows]:
        """Yield all rows, with the columns of these names."""

    def rows(self, names: Sequence[str]) -> Iterator[Rows]:
        """As `read`, for those who go on to read the cells."""
        for rows in self.read(names):
            rows.table = self
            yield rows

    def why_absent(self, text: str) -> str | None:
        """Say why a column that this text names is not among `names`, if it is in the file."""
        return None

    def note(self, text: str) -> None:
        """Record, once, something that the user should know about how the file was read."""
        text = f"{self.path.name}: {text}"
        if text not in self.notes:
            self.notes.append(text)

    def tally(
        self, what: str, unit: str, places: Sequence[int], examples: Sequence[str] = ()
    ) -> None:
        """Keep one note on something that may recur, and that every pass comes upon anew."""
        seen, shown = self._tallies.setdefault(what, (set(), {}))
        if not places or len(seen) >= MOST_TALLIED:
            return
        seen.update(places)
        shown.update(dict.fromkeys(examples))
        where = f"{unit} {min(seen)}"
        if len(seen) > 1:
            where += f" and {'at least ' * (len(seen) >= MOST_TALLIED)}{len(seen) - 1:,} more"
        start = f"{self.path.name}: {what}, in "
        self.notes[:] = [note for note in self.notes if not note.startswith(start)]
        self.notes.append(start + where + f": {some(list(shown))}" * bool(shown))


def distinct(names: Sequence[str], table: Recording) -> list[str]:
    """Tell columns of one name apart: the second `Temp` becomes `Temp (2)`."""
    result: dict[str, None] = {}
    written, counts = set(names), dict.fromkeys(names, 1)
    for name in names:
        new = name
        while new in result or (new != name and new in written):
            counts[name] += 1
            new = f"{name} ({counts[name]})"
        result[new] = None
    if renamed := [name for name in result if name not in written]:
        table.note(f"numbered columns that have the name of an earlier one: {some(renamed)}")
    return list(result)


def some(names: Sequence[str]) -> str:
    """List names in a note, which is not the place for hundreds."""
    return ", ".join(names[:8]) + (f" and {len(names) - 8:,} more" if len(names) > 8 else "")


def arrow_column(values: list[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError, UnicodeError):
        # Cells of mixed types are read as text is, which finds the odd one out.
        text = (v if v is None else _as_text(v) for v in values)
        return pa.array(list(text))


def _as_text(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, default=np.ndarray.tolist)
    return text.encode(errors="backslashreplace").decode()


def resampled_rows(
    path: Path, names: Sequence[str], clock: str, ticks: Iterator[tuple[int, Row]]
) -> Iterator[Rows]:
    """Batch a resampler's rows. The column `clock` gets their times, in seconds."""
    start = 1
    while batch := list(_batch(ticks)):
        columns = {name: arrow_column([row.get(name) for _, row in batch]) for name in names}
        columns[clock] = pa.array([time / SECOND for time, _ in batch])
        yield Rows(path, "frame", range(start, start + len(batch)), columns)
        start += len(batch)


def _batch(ticks: Iterator[tuple[int, Row]]) -> Iterator[tuple[int, Row]]:
    """A batch of long scans has fewer rows."""
    size = 0
    for time, row in islice(ticks, BATCH_ROWS):
        yield time, row
        size += sum(value.size for value in row.values() if isinstance(value, np.ndarray))
        if size > BATCH_VALUES:
            return


class Names:
    """Finds a name as it is written or, failing that, the only one that folds to the same."""

    def __init__(self, names: Iterable[str]) -> None:
        self._exact = set()
        self._folded: dict[str, str | None] = {}
        for name in names:
            self._exact.add(name)
            self._folded[folded(name)] = None if folded(name) in self._folded else name

    def find(self, name: str) -> str | None:
        return name if name in self._exact else self._folded.get(folded(name))
