"""Work out from its first lines how a delimited table is laid out.

The usual sniffers take decimal commas for delimiters (`csv`), or lose the header under a title or
in a comment (DuckDB), so this does without them.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path

from horde.errors import InvalidInput
from horde.logs import cells
from horde.logs.formats.lines import LONGEST_PREAMBLE, Line
from horde.logs.notation import STATUS
from hordeclient.resampling.framing import EMPTY, NUMBER

HEAD_LINES = 200
_MOST_SUBHEADS = 8

Row = list[str]

# What a cell may be, other than text. The first that fits counts.
_FORMS = {
    "empty": re.compile("|".join([*map(re.escape, EMPTY), STATUS])),
    "date": re.compile(cells.DATE),
    "number": re.compile(rf"{NUMBER}|[-+−(]?\d[\d.,'’\s]*[-)]?"),
    "quantity": re.compile(r"[-+−$€£]*\d[\d.,]*\s*\S+( \w)?"),
}
_BEGINS_WITH_A_VALUE = re.compile(r'[\s"]*-?\d')
_UNIT = re.compile(
    r"[\[(].*[\])]|.*[°%].*|deg ?\w*|[mkµu]?([sVANWJgm]|Pa|Hz|bar|m/.+)|(?i:rpm|psi|secs?|seconds?)"
    r"|(?i:volts?|amps?|float|double|int|string)\d*"
)


@dataclass(frozen=True)
class TableLayout:
    delimiter: str  # A space stands for any run of blanks.
    header: Row  # Empty if there is none.
    header_line: int
    first_line: int  # Of the data.
    shape: "RowShape"
    preamble: list[Row]  # Above the header.
    subheads: list[Row]  # Between it and the data, as units are.


def is_comment(line: str) -> bool:
    return line.startswith("#") and not re.match(r"#(N/A|[A-Z/0]+[!?])", line)


def split(line: str, delimiter: str) -> Row:
    text = " ".join(line.split()) if delimiter == " " else line.rstrip("\n")
    try:
        row = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:  # A cell beyond that module's limit on size.
        row = text.split(delimiter)
    return [cell.strip() for cell in row]


def form(cell: str) -> str:
    return next((name for name, each in _FORMS.items() if each.fullmatch(cell.lower())), "text")


def find_layout(path: Path, lines: Iterator[Line]) -> TableLayout:
    """Titles are at the top, so lines further down show what a row looks like."""
    head = list(islice(lines, HEAD_LINES))
    body = [line for _, line in head if not is_comment(line)]
    if body and body[0].lstrip().startswith("{"):
        raise InvalidInput(f"{path}: looks like JSON Lines; give it the ending .jsonl")
    sample = body[len(body) // 2 :]
    if len(sample) < 20 or not all(map(_BEGINS_WITH_A_VALUE.match, sample)):
        head += islice(lines, LONGEST_PREAMBLE)
        body = [line for _, line in head if not is_comment(line)]
        sample = body[len(body) // 2 :][-min(max(len(body) // 4, 10), 100) :]
        valued = list(filter(_BEGINS_WITH_A_VALUE.match, sample))
        sample = valued if len(valued) >= 3 else sample
    likeliest, *others = _delimiters(sample)
    for delimiter in (likeliest, *others):  # A column of `a|b` or `a;b` may outrank the commas.
        with suppress(InvalidInput):
            if (layout := _layout(path, head, sample, delimiter)).header:
                return layout
    return _layout(path, head, sample, likeliest)


def _layout(path: Path, head: Sequence[Line], sample: Sequence[str], delimiter: str) -> TableLayout:
    examples = [row for line in sample if any(row := split(line, delimiter))]
    if not examples:
        raise InvalidInput(f"{path}: holds no rows")
    shape = RowShape(examples)
    rows = ((number, split(line, delimiter)) for number, line in head if not is_comment(line))
    table = {number: row for number, row in rows if any(row)}
    numbers = list(table)
    # A preamble may have a row of numbers, but not several in a row.
    runs = ([shape.is_data(table[n]) for n in numbers[i : i + 5]] for i in range(len(numbers)))
    start = next((i for i, run in enumerate(runs) if run[0] and 2 * sum(run) > len(run)), None)
    above = {number: table[number] for number in numbers[:start]}
    if start is None:  # Without a column of numbers nothing tells data from names.
        line = next((number for number, row in above.items() if shape.is_header(row)), None)
    elif (line := _header_line(above, shape)) is None:  # NumPy writes it as a comment.
        comments = [(n, text) for n, text in head if n < numbers[start] and is_comment(text)]
        table |= (found := {n: split(text.lstrip("#"), delimiter) for n, text in comments[-3:]})
        line = _header_line({n: row for n, row in found.items() if len(row) == shape.width}, shape)
    if line is not None:
        below = [number for number in numbers if number > line]
        subheads = list(takewhile(shape.is_subhead, map(table.__getitem__, below)))
        subheads = subheads if len(subheads) <= _MOST_SUBHEADS else []  # They are data after all.
        first = below[len(subheads) - 1] + 1 if subheads else line + 1
        preamble = [row for number, row in above.items() if number < line]
        return TableLayout(delimiter, table[line], line, first, shape, preamble, subheads)
    for number, row in list(above.items())[-1:] if start else list(above.items())[:1]:
        if start is None or 2 * [*map(form, row)].count("text") >= shape.width:
            raise InvalidInput(
                f"{path}, line {number}: is neither a row of data nor a header with a name for each"
                f" of the {shape.width} columns (separated by {delimiter!r}); complete or remove it"
            )
    first = next(number for number in numbers if shape.is_data(table[number]))
    preamble = [row for number, row in above.items() if number < first]
    return TableLayout(delimiter, [], first, first, shape, preamble, [])


def _header_line(above: dict[int, Row], shape: "RowShape") -> int | None:
    """Choose among the last rows that could be one: they may also be titles, units or types."""
    block: list[int] = []
    for number, row in reversed(above.items()):
        if shape.is_header(row):
            block.append(number)
        elif block and row[0]:
            break

    def merit(number: int) -> tuple[int, ...]:
        names = [cell for cell in above[number][: shape.width] if cell]
        return (
            2 * sum(bool(_UNIT.fullmatch(name)) for name in names) <= len(names),
            sum(form(name) == "text" for name in names),
            any(re.search("(?i)time|date|zeit", name) for name in names),
            len(above[number]) == shape.width,
            -number if shape.width > 2 else number,  # A preamble's keys and values are two wide.
        )

    return max(block, key=merit, default=None)


def _delimiters(lines: Sequence[str]) -> list[str]:
    """Commas and spaces also occur inside cells, so they come last."""
    spaced = all(_has_only_decimal_commas(line.split()) for line in lines)
    found = [
        delimiter
        for delimiter in ("\t;| ," if spaced else "\t;|, ")
        if 2 * sum(len(split(line, delimiter)) > 1 for line in lines) > len(lines)
    ]
    if found == [" "] and all(form(w) == "text" for line in lines for w in line.split()[1:]):
        found.append(",")  # It may be one column of `950 W`.
    return [*found[:1], *(each for each in found[1:] if each != " ")] or [","]


def _has_only_decimal_commas(words: Sequence[str]) -> bool:
    """As in `1,5 2,5`, and unlike `1, 5` or `run 1,5`."""
    numbers = [word for word in words if re.fullmatch(NUMBER, word) and word.strip(",") == word]
    return len(numbers) > 1 and all(word in numbers for word in words if "," in word)


class RowShape:
    """What the rows of data have in common: their width, and each column's usual form."""

    def __init__(self, rows: Sequence[Row]) -> None:
        widths = Counter(map(len, rows))
        self.width = widths.most_common(1)[0][0]
        # Some writers leave off the empty cells at the end of a row.
        usual = [n for n, count in widths.items() if count > 3 + len(rows) / 10]
        self.shortest = min([self.width, *(n for n in usual if 2 * n > self.width)])
        columns = zip(*(row for row in rows if len(row) == self.width), strict=True)
        found = ([each for each in map(form, set(cells)) if each != "empty"] for cells in columns)
        self.forms = [
            max(sorted(set(each), reverse=True), key=each.count, default="empty") for each in found
        ]

    def is_titled(self, row: Row) -> bool:
        """Whether it begins with text where the rows of data do not."""
        return self.forms[0] != "text" and form(row[0]) == "text"

    def _values(self, row: Row) -> list[bool]:
        """For each cell that should hold a number or a date and is not empty, whether it does."""
        pairs = zip(self.forms, map(form, row), strict=False)
        return [
            found in (usual, "number", "date")
            for usual, found in pairs
            if usual not in ("text", "empty") and found != "empty"
        ]

    def is_data(self, row: Row) -> bool:
        if len(row) < self.shortest or self.is_titled(row):
            return False
        is_dated = ("date", "date") in zip(self.forms, map(form, row), strict=False)
        return is_dated or 2 * sum(values := self._values(row)) > len(values)

    def is_subhead(self, row: Row) -> bool:
        is_wordy = set(self._values(row)) == {False}
        return is_wordy or self.is_titled(row) or set("".join(row)) <= set("-=")

    def is_header(self, row: Row) -> bool:
        """Some columns may lack a name, as the index of pandas does."""
        filled = [i for i, usual in enumerate(self.forms) if usual != "empty"]
        if len(row) <= max(filled, default=0) or self.is_data(row):
            return False
        named = [bool(row[i]) for i in filled if i or row[0]]
        return 2 * sum(named) > len(named) and any(form(cell) != "number" for cell in row if cell)
