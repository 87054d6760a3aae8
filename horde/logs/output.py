"""Write files that are either whole or absent, and the table of predictions."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from numpy.typing import NDArray

from horde.errors import InvalidInput
from horde.stream.frames import Robot

STEP, ROBOT = "step", "robot"
# A spreadsheet runs a cell that starts so as a formula, or turns it into a number, date or truth.
_NOT_TEXT = re.compile(r"[-+=@].*|[\d.:-]+(e-?\d+)?|true|false", re.IGNORECASE)


def check_target(option: str, path: Path, suffixes: Sequence[str], inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, a file that could not or should not be written."""
    for source in inputs:
        if path.exists() and path.samefile(source):
            raise InvalidInput(f"{option}: {path} is an input of this command; choose another name")
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InvalidInput(
            f"{option}: must be a file ending in {' or '.join(suffixes)}, got {path}"
        )
    if not os.access(path.resolve().parent, os.W_OK):
        raise InvalidInput(f"{option}: the folder {path.parent} is not there, or is read-only")


class PredictionTable:
    """A row per frame: `step`, then a column per name. Null predictions are empty cells.

    `steps` holds each robot's frames so far. If any has a name, `robot` is the second column.
    """

    def __init__(
        self, file: BinaryIO, is_parquet: bool, names: Sequence[str], steps: Mapping[Robot, int]
    ) -> None:
        own = {STEP: pa.int64()} | ({ROBOT: pa.string()} if any(steps) else {})
        for name in own.keys() & names:
            raise InvalidInput(f"--out: has a column {name!r} of its own; rename that question")
        if twice := [name for name, times in Counter(names).items() if times > 1]:
            raise InvalidInput(f"--out: {twice[0]!r} is a column of a band; rename that question")
        self._schema = pa.schema([*own.items(), *((name, pa.float32()) for name in names)])
        if is_parquet:
            # Parquet's index stays in memory and grows with each group of rows, so they are large.
            rows = int(np.clip((1 << 24) // len(self._schema), 1024, 8192))
            self._writer = pyarrow.parquet.ParquetWriter(
                file, self._schema, use_dictionary=False, write_statistics=False
            )
        else:
            rows = 512
            file.write(_header([*own, *names]))
            options = pyarrow.csv.WriteOptions(include_header=False, batch_size=128)
            self._writer = pyarrow.csv.CSVWriter(file, self._schema, write_options=options)
        self._buffer = np.empty((len(names), rows), np.float32)
        self._held: list[Robot] = []  # Whose the rows in the buffer are.
        self._steps = {robot: count(step + 1) for robot, step in steps.items()}
        self._cells = {robot: robot if is_parquet else robot_cell(robot) for robot in steps}

    def append(self, robots: Sequence[Robot], predictions: NDArray[np.float32]) -> None:
        while len(predictions):
            start = len(self._held)
            taken = min(len(predictions), self._buffer.shape[1] - start)
            self._buffer[:, start : start + taken] = predictions[:taken].T
            self._held += robots[:taken]
            robots, predictions = robots[taken:], predictions[taken:]
            if len(self._held) == self._buffer.shape[1]:
                self._flush()

    def _flush(self) -> None:
        robots, self._held = self._held, []
        own: list[list[Any]] = [[next(self._steps[robot]) for robot in robots]]
        if any(self._steps):
            own.append([self._cells[robot] for robot in robots])
        columns = [pa.array(row[: len(robots)], from_pandas=True) for row in self._buffer]
        self._writer.write_table(pa.table([*own, *columns], schema=self._schema))

    def close(self) -> None:
        with self._writer:
            if self._held:
                self._flush()


def as_text(name: str) -> str:
    """Return a cell of a CSV file that a spreadsheet leaves as it is."""
    return f"'{name}" if _NOT_TEXT.fullmatch(name) else name


def robot_cell(robot: Robot) -> str | None:
    """A robot's plain number stays one, so that it still matches the recording's."""
    return robot if robot is None or re.fullmatch(r"0|[1-9]\d{0,10}", robot) else as_text(robot)


def _header(names: Sequence[str]) -> bytes:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(map(as_text, names))
    return line.getvalue().encode()
