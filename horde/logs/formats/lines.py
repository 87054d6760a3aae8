"""The lines of a text file, numbered as an editor numbers them."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import chardet

from horde.errors import InvalidInput
from horde.logs.recording import BATCH_ROWS

MAX_LINE = 16 << 20
LONGEST_PREAMBLE = 5000
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")

Line = tuple[int, str]


def numbered_lines(path: Path) -> Iterator[Line]:
    """Yield the lines that are not blank. Each ends in a newline, unless the file ends first."""
    with path.open("rb") as raw:
        head = raw.read(1 << 17).replace(bytes(8), b"")  # A loss of power leaves runs of zeros.
    encoding = chardet.detect(head, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InvalidInput(
            f"{path}: is not text; save it as CSV. The other kinds of recording are known by "
            "their endings: .jsonl, .parquet, .bag, .mcap, .db3, .ulg"
        )
    with path.open(encoding=encoding.replace("ascii", "utf-8"), errors="replace") as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE), ""), 1):
            if len(line) == MAX_LINE:
                raise InvalidInput(
                    f"{path}, line {number}: is longer than the limit of {MAX_LINE >> 20} MiB; "
                    "a recording has one row to a line"
                )
            if not line.isspace():
                yield number, line


def batches(lines: Iterator[Line]) -> Iterator[list[Line]]:
    while batch := list(islice(lines, BATCH_ROWS)):
        yield batch
