"""CSV, TSV and other delimited text."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from horde.errors import InvalidInput
from horde.logs import cells
from horde.logs.formats.layout import find_layout, is_comment
from horde.logs.formats.lines import Line, batches, numbered_lines
from horde.logs.recording import Recording, Rows

HEAD_LINES = 200


class Delimited(Recording):
    """Arrow splits the lines into cells of text, a batch at a time so that line numbers hold."""

    def __init__(self, path: Path, decimal: str | None) -> None:
        super().__init__(path)
        self._layout = layout = find_layout(path, list(islice(numbered_lines(path), HEAD_LINES)))
        self._decimal = decimal
        self.names = layout.names
        if layout.title_lines:
            self.note(f"took line {layout.first_line - 1} as the header, and skipped those above")
        if not layout.has_header:
            self.note(f"has no header, so its columns are column1 to column{len(self.names)}")

    def read(self, names: Sequence[str]) -> Iterator[Rows]:
        decimal = self._decimal
        for batch in batches(self._lines()):
            table = self._parse(batch)
            decimal = decimal or _decimal_mark(table)
            columns = {name: _unquoted(table[name].combine_chunks()) for name in names}
            places = [number for number, _ in batch[: len(table)]]
            if places:
                yield Rows(self.path, "line", places, columns, decimal or ".")

    def _lines(self) -> Iterator[Line]:
        delimiter = self._layout.delimiter
        for number, line in numbered_lines(self.path):
            is_bare = not line.strip(f'{delimiter}" \t\n')
            if number < self._layout.first_line or is_bare:
                continue
            if is_comment(line):
                self.note("lines that begin with # were left out as comments")
            else:
                ending = "\n" if line.endswith("\n") else ""
                yield number, " ".join(line.split()) + ending if delimiter == " " else line

    def _parse(self, batch: list[Line]) -> pa.Table:
        misfits: list[Any] = []

        def skip(row: Any) -> str:
            misfits.append(row)
            return "skip"

        text = "".join(line for _, line in batch).encode() + b"\n"
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(text) + 1, column_names=self.names
            ),
            pyarrow.csv.ParseOptions(delimiter=self._layout.delimiter, invalid_row_handler=skip),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(self.names, pa.string())),
        )
        if len(table) + len(misfits) < len(batch):
            number = next((n for n, line in batch if line.count('"') % 2), batch[0][0])
            raise InvalidInput(
                f"{self.path}, line {number}: a quotation mark is not closed on this line; "
                "close it, or take the line break out of the cell"
            )
        for row in misfits:
            number, line = batch[row.number - 1]
            if line.endswith("\n") or row.actual_columns > row.expected_columns:
                raise InvalidInput(
                    f"{self.path}, line {number}: rows have {row.expected_columns} cells separated "
                    f"by {self._layout.delimiter!r}, but this one has {row.actual_columns}; "
                    "correct or remove the line"
                )
            self.note(f"line {number}, the last, is cut off and was left out")
        return table


def _unquoted(column: pa.Array) -> pa.Array:
    """Arrow leaves the quotation marks on a cell that begins with a space."""
    return pc.utf8_trim(column, ' "')


def _decimal_mark(table: pa.Table) -> str | None:
    """Return the commoner mark among cells that can be read in one way only, unlike 1,234."""
    text = _unquoted(pa.concat_arrays([column.combine_chunks() for column in table.columns]))
    text = text.filter(~cells.matches(text, r"[+-]?[1-9]\d{0,2}[.,]\d{3}"))
    commas, points = (cells.matches(text, rf"[+-]?\d*[{m}]\d+([eE].*)?").sum() for m in ",.")
    return "," if commas > points else "." if points else None
