"""JSON Lines: one object to a line. Nested objects give dotted names, such as `pose.x`."""

import json
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from horde.errors import InvalidInput
from horde.logs.formats.lines import LONGEST_PREAMBLE, Line, batches, numbered_lines
from horde.logs.recording import Recording, Rows, arrow_column, distinct
from hordeclient.resampling.messages import JOINT_FIELDS, joints_by_name

MAX_KEYS = 20_000


class JsonLines(Recording):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        names: dict[str, None] = {}
        self._decode = json.JSONDecoder(object_pairs_hook=self._object).decode
        self._fault: str | None = None  # Of the first line that holds no object.
        balance = 0  # Of good lines over bad ones.
        for line in numbered_lines(path):  # A key may first appear on any line.
            record = self._record(line)
            names.update(dict.fromkeys(record or ()))
            if (balance := balance + (-1 if record is None else 1)) < -LONGEST_PREAMBLE:
                break
            if len(names) > MAX_KEYS:
                raise InvalidInput(
                    f"{path}, line {line[0]}: more than the limit of {MAX_KEYS:,} different keys; "
                    "keys must be the names of signals, the same from line to line"
                )
        if balance <= 0 and self._fault:
            raise InvalidInput(
                f"{path}, {self._fault}; "
                'JSON Lines has one whole object to a line, such as {"time": 0.1, "light": 512}'
            )
        self.names = list(names)
        # Where joints have names, their lists may change in order and length from row to row.
        stems = {name.rpartition(".")[0] for name in names}
        self.unlisted = {name for name in stems & names.keys() if name.endswith(JOINT_FIELDS)}

    def read(self, names: Sequence[str]) -> Iterator[Rows]:
        for batch in batches(numbered_lines(self.path)):
            records = {line[0]: row for line in batch if (row := self._record(line)) is not None}
            columns = {
                name: arrow_column([row.get(name) for row in records.values()]) for name in names
            }
            if records:
                yield Rows(self.path, "line", list(records), columns)

    def _record(self, line: Line) -> dict[str, Any] | None:
        number, text = line
        try:
            record = self._decode(text)
            if isinstance(record, dict):
                return self._object(list(_flattened(record, "")))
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
        self._fault = self._fault or f"line {number}: {problem}"
        self.tally("left out what is not a JSON object", "line", [number])
        return None

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(record := dict(pairs)) == len(pairs):
            return record
        keys, values = zip(*pairs, strict=True)
        return dict(zip(distinct(keys, self), values, strict=True))


def _flattened(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in chain(record.items(), joints_by_name(record)):
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
