"""Find the columns that the `log` section means, and evaluate its expressions over them."""

import keyword
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from horde.errors import InvalidInput
from horde.expressions.formula import Formula
from horde.expressions.parser import BUILT_IN
from horde.logs import cells
from horde.logs.clock import Clock
from horde.logs.recording import Names, Recording, Rows
from horde.logs.section import Placeholder, Section
from horde.logs.turns import Turns
from horde.schema import checks
from horde.schema.sensors import Sensor
from horde.stream.fields import MAX_ROBOTS
from horde.stream.frames import Robot
from hordeclient.resampling.framing import folded, label_key

Reader = Callable[[Rows], cells.Floats]

_QUOTED = re.compile(r"""(["'])(.*?)\1""")


def column_reference(name: str) -> str:
    """Return how an expression reads this column."""
    words = re.sub(r"\[\d+\]\Z", "", name).split(".")
    plain = all(word.isascii() and word.isidentifier() for word in words)
    plain = plain and not any(map(keyword.iskeyword, words)) and name not in BUILT_IN
    return name if plain else f"obs({name!r})"


@dataclass(frozen=True)
class Expression:
    read: Reader
    size: int
    labels: tuple[object, ...]  # If there are any, the results are positions among them.


class Columns:
    """The columns of one recording, for one pass over it. `wanted` collects those asked for."""

    def __init__(self, recording: Recording, section: Section) -> None:
        self.recording = recording
        self.wanted: dict[str, None] = {}
        self._section = section
        self._names = Names(recording.names)
        self._missing = {
            column and (self.find(column) or column): values
            for column, values in section.missing.items()
        }
        # The source of the robots' names, if there is one.
        self.robot = recording.robot or section.fields.get("robot", self.find("robot"))

    def rows(self, also: Iterable[str] = ()) -> Iterator[Rows]:
        """Yield all rows, with their robots, the columns that are `wanted` and these."""
        robots = self._robots(self.robot) if self.robot else None
        for rows in self.recording.rows(list(dict.fromkeys([*self.wanted, *also]))):
            if robots:
                rows.turns = Turns(robots(rows))
            yield rows

    def _robots(self, source: str) -> Callable[[Rows], list[Robot]]:
        if column := self.find(source):
            self.wanted[column] = None
        else:
            expression = self.expression("log.robot", source)
            if expression.size != 1:
                raise checks.refusal("log.robot", "one name or number per row", source)
        names: dict[str | None, Robot] = {None: None}  # By what is written.
        is_exact = bool(self.recording.spec or self.recording.robot)
        seen = self._section.robots

        def read(rows: Rows) -> list[Robot]:
            if column is None:
                written = [_label(value, expression.labels) for value in expression.read(rows)]
            elif is_exact:
                written = rows.columns[column].to_pylist()
            else:
                written = cells.labels(rows, column)
            for text in [text for text in dict.fromkeys(written) if text and text not in names]:
                name = text if is_exact else _tidied(text)
                if not is_exact and cells.is_absent(name):
                    names[text] = None
                    continue
                try:
                    checks.label("log.robot", name)
                except InvalidInput as error:
                    raise rows.error(written.index(text), source, str(error)) from None
                names[text] = name if is_exact else seen.setdefault(folded(name), name)
                if len(seen) > MAX_ROBOTS:
                    raise rows.error(written.index(text), source, too_many_robots())
            return [names.get(text) for text in written]

        return read

    def find(self, name: str) -> str | None:
        """Return the column's own name. `/odom/twist.x` is a way to write `odom.twist.x`."""
        return self._names.find(name) or self._names.find(name.strip("/").replace("/", "."))

    def column(self, field: str, name: str) -> str:
        """As `find`, for a column that must be there."""
        if (column := self.find(name)) is None:
            problem = self.recording.why_absent(name)
            problem = problem or checks.unknown("column", name, self.recording.names)
            raise InvalidInput(f"{self.recording.path}: {field}: {problem}")
        return column

    def placeholders(self, name: str) -> tuple[Placeholder, ...]:
        return self._missing.get(name, ()) + self._missing.get(None, ())

    def numbers(self, name: str, is_alone: bool = False) -> Reader:
        """Return a reader of one number per row. Dates become seconds.

        A time of day counts on past midnight only if it `is_alone`, with no date to add it to.
        """
        self.wanted[name] = None
        clock, kind = Clock(self._section.date_format, is_alone), "empty"

        def read(rows: Rows) -> cells.Floats:
            nonlocal kind
            if kind == "empty":
                kind = self.kind(rows, name)
            if kind == "text":
                kind = self._kind_below_words(rows, name)
            if kind == "date":
                return clock.seconds(rows, name)
            return cells.numbers(rows, name, self.placeholders(name))

        return read

    def _kind_below_words(self, first: Rows, name: str) -> cells.Kind:
        """Words among numbers are missing readings, but a column of words is a mistake."""
        for rows in self.recording.rows([name]):
            if (kind := self.kind(rows, name)) in ("number", "date"):
                return kind
        labels = enumerate(cells.labels(first, name))
        words = ((row, x) for row, x in labels if x and isinstance(label_key(x), str))
        row, word = next(words, (0, None))
        raise first.error(
            row,
            name,
            f"holds text such as {checks.shown(word)}, where numbers are needed. For a category, "
            "list its `values`; for dates, give --date-format (log.date_format)",
        )

    def expression(self, field: str, source: str, labels: Sequence[str] = ()) -> Expression:
        """Compile a column's name, or an expression over columns."""
        if column := self.find(source):
            return Expression(self.numbers(column, is_alone=True), 1, ())
        sensors = {name: Sensor(name) for name in self.recording.names}
        readers = {}
        literals = tuple(dict.fromkeys(text for _, text in _QUOTED.findall(source)))
        for spelling, name in self._mentioned(source).items():
            sensors[spelling], readers[spelling] = self._operand(spelling, name, literals)
        where = f"{self.recording.path}: {field}"
        try:
            formula = Formula(source, sensors, where, labels)
        except InvalidInput as error:
            cause = self.recording.why_absent(source)
            if not (cause or readers):  # It names no column, so it may well be the name of one.
                detail = str(error).removeprefix(f"{where}: ")
                cause = f"no column is named {checks.shown(source)}. As an expression: {detail}"
            raise InvalidInput(f"{where}: {cause}") if cause else error from None

        by_robot: dict[Robot, Formula] = defaultdict(
            lambda: Formula(source, sensors, where, labels)
        )

        def read(rows: Rows) -> cells.Floats:
            data = {spelling: readers[spelling](rows) for spelling in formula.columns}
            if not formula.looks_back:
                return formula.evaluate(data, len(rows))
            result = np.empty((len(rows), formula.size) if formula.size > 1 else len(rows))
            for robot, own in rows.turns.rows.items():
                part = {spelling: values[own] for spelling, values in data.items()}
                result[own] = by_robot[robot].evaluate(part, len(own))
            return result

        return Expression(read, formula.size, formula.labels)

    def _mentioned(self, source: str) -> dict[str, str]:
        """Map whatever in the text could be a column's name to that column."""
        words = [text for _, text in _QUOTED.findall(source)]
        for word, indices in re.findall(r"([^\W\d][\w.]*)((?:\[\d+\][\w.]*)*)", source):
            words += [word, word + indices, word + indices[: indices.find("]") + 1]]
        return {word: column for word in words if (column := self._names.find(word))}

    def _operand(
        self, spelling: str, name: str, literals: tuple[str, ...]
    ) -> tuple[Sensor, Reader]:
        self.wanted[name] = None
        kind, rows = self._first_filled(name)
        placeholders = self.placeholders(name)
        if rows is not None and kind == "list":
            size = max(int(cells.lists(rows, name, placeholders)[1].max()), 1)
            sensor = Sensor(spelling, "array", size)
            return sensor, lambda rows: cells.arrays(rows, name, size, placeholders)
        if kind == "text":
            values = literals or ("",)
            return Sensor(spelling, "category", values=values), _coder(name, values, placeholders)
        return Sensor(spelling), self.numbers(name)

    def kind(self, rows: Rows, name: str) -> cells.Kind:
        return cells.kind_of(rows.columns[name], self.placeholders(name), self._section.date_format)

    def _first_filled(self, name: str) -> tuple[cells.Kind, Rows | None]:
        for rows in self.recording.rows([name]):
            if (kind := self.kind(rows, name)) != "empty":
                return kind, rows
        return "empty", None


def too_many_robots() -> str:
    return (
        f"log.robot names more than the limit of {MAX_ROBOTS:,} robots; replay fewer at a time, "
        "or write `robot: null` if these are no robots"
    )


def _tidied(name: str) -> str:
    """Drop what cannot be seen, and the `.0` that a spreadsheet or pandas adds to a number."""
    shown = "".join(filter(str.isprintable, " ".join(name.split())))
    return re.sub(r"\A(\d+)\.0\Z", r"\1", shown)


def _label(value: float, labels: Sequence[object]) -> str | None:
    if value != value:
        return None
    return str(labels[int(value)]) if labels else f"{value:.15g}"


def _coder(name: str, literals: Sequence[str], placeholders: Sequence[Placeholder]) -> Reader:
    """Number a column's labels: those that the expression names first, the others as they come."""
    codes: dict[object, float] = dict.fromkeys(map(label_key, placeholders), np.nan)
    codes |= {label_key(label): code for code, label in enumerate(literals)}

    def code(label: str | None) -> float:
        if label is None:
            return np.nan
        return codes.setdefault(label_key(label), len(codes) + len(literals))

    return lambda rows: np.array([code(label) for label in cells.labels(rows, name)], float)
