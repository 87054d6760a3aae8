"""CSV, TSV and other delimited text."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from horde.errors import InvalidInput
from horde.logs.formats.layout import Row, find_layout, form, is_comment, split
from horde.logs.formats.lines import Line, numbered_lines
from horde.logs.recording import BATCH_ROWS, Recording, Rows, distinct
from horde.schema import checks

_SUMMARIES = {"total", "totals", "grand total", "sum", "average", "avg", "mean", "min", "max"}
_OPENS = re.compile(r'(^|[,;|\s])"([^"]|"")*$')
_CLOSES = re.compile(r'([^"]|"")*"([,;|\s]|$)')
_LABVIEW_CLOCK = "X_Value"


class Delimited(Recording):
    """Arrow splits the lines into cells of text, a batch at a time so that line numbers hold."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._layout = layout = find_layout(path, _whole_lines(path))
        self.names = self._names(layout.header)
        self._titles = [*layout.preamble, *layout.subheads]
        self._title_words = {row[0].lower() for row in self._titles} | _SUMMARIES
        # Only a line that begins with one of these needs a closer look.
        starts = [*self.names, *_SUMMARIES, *map(layout.delimiter.join, self._titles), ""]
        self._starts = set(map(self._start, starts))
        self._interval = None
        if not layout.header:
            self.note(f"has no header, so its columns are column1 to column{len(self.names)}")
        if layout.preamble:
            self.note(f"skipped the lines above line {layout.header_line}, where the table begins")
        if layout.subheads:
            self.note(f"skipped the units or remarks under the header in line {layout.header_line}")
            units = (unit.strip("[]()") for unit in layout.subheads[0])
            self.header_units = dict(zip(self.names, units, strict=False))
        if self.names[0] == _LABVIEW_CLOCK:
            self.header_units[_LABVIEW_CLOCK] = "s"
            for row in layout.preamble if layout.shape.forms[0] == "empty" else ():
                if row[0] == "Delta_X" and row[1:] and form(row[1]) == "number":
                    self._interval = checks.as_float(row[1].replace(",", "."))

    def _names(self, header: Row) -> list[str]:
        """A header may name columns that the rows stop short of."""
        width = max([self._layout.shape.width, *(i for i, name in enumerate(header, 1) if name)])
        padded = zip_longest(range(1, width + 1), header[:width])
        return distinct([name or f"column{i}" for i, name in padded], self)

    def _start(self, line: str) -> str:
        """Return roughly the first cell that is not empty."""
        delimiter = self._layout.delimiter
        return line.lstrip(f'{delimiter} "').partition(delimiter)[0].strip(' "\t\n').lower()

    def read(self, names: Sequence[str]) -> Iterator[Rows]:
        done = misfits = 0
        for header, batch in self._batches():
            table, places, odd = self._parse(header, batch)
            done, misfits = done + len(places), misfits + len(odd)
            if misfits > 20 + done / 5:
                raise InvalidInput(
                    f"{self.path}, line {odd[0][0]}: rows have {len(header)} cells separated by "
                    f"{self._layout.delimiter!r}, but this one has {odd[0][1]}, and many others "
                    "differ too; correct or remove them"
                )
            columns = {
                name: table[name].combine_chunks()
                if name in header
                else pa.nulls(len(table), "string")
                for name in names
            }
            if any('"' in line for _, line in batch):  # Arrow leaves those that follow a space.
                columns = {name: pc.utf8_trim(cells, ' "') for name, cells in columns.items()}
            if self._interval and _LABVIEW_CLOCK in names:
                times = np.arange(done - len(places), done) * self._interval
                columns[_LABVIEW_CLOCK] = pa.array(times)
            if places:
                yield Rows(self.path, "line", places, columns)

    def _batches(self) -> Iterator[tuple[list[str], list[Line]]]:
        """Yield lines of data, with the names of their cells: a later header may differ."""
        layout, header, known = self._layout, self.names, set(self.names)
        batch: list[Line] = []
        for number, line in _whole_lines(self.path):
            if number < layout.first_line:
                continue
            if layout.delimiter == " ":
                line = " ".join(line.split()) + "\n" * line.endswith("\n")
            if line[0] == "#" and is_comment(line):
                self.note("lines that begin with # were left out as comments")
                continue
            if not line[0].isdigit() and self._start(line) in self._starts:
                row = split(line, layout.delimiter)
                if 2 * len(known.intersection(row)) > len(set(layout.header) - {""}) > 0:
                    self.tally("skipped the header where it comes again", "line", [number])
                    if (again := self._names(row)) != header:
                        yield from [(header, batch)] if batch else ()
                        header, batch = again, []
                    for name in set(header) - known:
                        self.note(f"left out the column {name}, which the first header lacks")
                    continue
                if not any(row):
                    continue
                if self._is_title(row):
                    self.tally("left out titles, units or totals", "line", [number])
                    continue
            batch.append((number, line))
            if len(batch) == BATCH_ROWS:
                yield header, batch
                batch = []
        yield from [(header, batch)] if batch else ()

    def _is_title(self, row: Row) -> bool:
        is_known = row[0].lower() in self._title_words and self._layout.shape.is_titled(row)
        return is_known or row in self._titles

    def _parse(
        self, header: list[str], batch: list[Line]
    ) -> tuple[pa.Table, list[int], list[tuple[int, int]]]:
        """Return the rows, their lines, and the line and width of each misfit that holds data."""
        delimiter, width = self._layout.delimiter, len(header)
        table, misfits = self._split(header, batch)
        kept, odd = dict(batch), []
        for misfit in misfits:
            number, line = batch[misfit.number - 1]
            extra = misfit.actual_columns - width
            if extra > 0 and not any(split(line, delimiter)[width:]):
                kept[number] = line.rsplit(delimiter, extra)[0] + "\n"
            elif header is self.names and self._layout.shape.shortest <= width + extra < width:
                kept[number] = line.rstrip("\n") + delimiter * -extra + "\n"
            elif extra < 0 and not kept.pop(number).endswith("\n"):
                self.note(f"line {number}, the last, is cut off and was left out")
            else:
                kept.pop(number, None)
                self.tally(f"left out what does not have {width} cells", "line", [number])
                if misfit.actual_columns > 1 and re.search(r"\d", line):
                    odd.append((number, misfit.actual_columns))
        if len(table) < len(kept):
            table, misfits = self._split(header, lines := list(kept.items()))
            for misfit in misfits:
                del kept[lines[misfit.number - 1][0]]
        return table, list(kept), odd

    def _split(self, header: list[str], batch: list[Line]) -> tuple[pa.Table, list[Any]]:
        misfits: list[Any] = []

        def skip(row: Any) -> str:
            misfits.append(row)
            return "skip"

        text = "".join([line for _, line in batch]).encode() + b"\n"
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(text) + 1, column_names=header
            ),
            pyarrow.csv.ParseOptions(delimiter=self._layout.delimiter, invalid_row_handler=skip),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(header, pa.string())),
        )
        if len(table) + len(misfits) < len(batch):
            number = next((n for n, line in batch if '"' in line), batch[0][0])
            raise InvalidInput(
                f"{self.path}, line {number} or below: a quotation mark is not closed"
            )
        return table, misfits


def _whole_lines(path: Path) -> Iterator[Line]:
    """Join the lines of a quoted cell that spans a few, and close a quotation that is left open."""
    source = numbered_lines(path)
    ahead: list[Line] = []
    while entry := ahead.pop(0) if ahead else next(source, None):
        number, line = entry
        if '"' in line and line.count('"') % 2 and _OPENS.search(line) and line.endswith("\n"):
            ahead += islice(source, 8 - len(ahead))
            end = next((i for i, (_, text) in enumerate(ahead, 1) if text.count('"') % 2), 0)
            end = end if end and _CLOSES.match(ahead[end - 1][1]) else 0
            rest = "".join(f" {text.rstrip(chr(10))}" for _, text in ahead[:end])
            line = line[:-1] + (rest or '"') + "\n"
            del ahead[:end]
        yield number, line
