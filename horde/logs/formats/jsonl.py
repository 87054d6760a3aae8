"""JSON Lines: one object to a line. Nested objects give dotted names, such as `pose.x`."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from horde.errors import InvalidInput
from horde.logs.formats.lines import Line, batches, numbered_lines
from horde.logs.recording import Recording, Rows

MAX_KEYS = 20_000


class JsonLines(Recording):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        names: dict[str, None] = {}
        for line in numbered_lines(path):  # A key may first appear on any line.
            names.update(dict.fromkeys(self._record(line) or ()))
            if len(names) > MAX_KEYS:
                raise InvalidInput(
                    f"{path}, line {line[0]}: more than the limit of {MAX_KEYS:,} different keys; "
                    "keys must be the names of signals, the same from line to line"
                )
        self.names = list(names)

    def read(self, names: Sequence[str]) -> Iterator[Rows]:
        for batch in batches(numbered_lines(self.path)):
            records = {line[0]: row for line in batch if (row := self._record(line)) is not None}
            columns = {name: _column([row.get(name) for row in records.values()]) for name in names}
            if records:
                yield Rows(self.path, "line", list(records), columns)

    def _record(self, line: Line) -> dict[str, Any] | None:
        number, text = line
        try:
            record = json.loads(text)
            if isinstance(record, dict):
                return dict(_flattened(record, ""))
            problem = "holds no object"
        except (ValueError, RecursionError) as error:
            if number > 1 and not text.endswith("\n") and text.lstrip().startswith("{"):
                self.note(f"line {number}, the last, is cut off and was left out")
                return None
            problem = "is nested too deeply"
            if isinstance(error, json.JSONDecodeError):
                problem = f"is not JSON ({error.msg} at character {error.pos + 1})"
        if text.strip() == "[":
            problem = "begins one array of all the rows"
        raise InvalidInput(
            f"{self.path}, line {number}: {problem}; "
            'JSON Lines has one whole object to a line, such as {"time": 0.1, "light": 512}'
        )


def _flattened(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _column(values: list[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError, UnicodeError):
        # Cells of mixed types are read as text is, which finds the odd one out.
        return pa.array([None if v is None else json.dumps(v).strip('"') for v in values])
