"""Check a table against the spec, a column at a time, and make a frame of each row."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import cached_property, partial
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from horde.errors import InvalidInput
from horde.schema import checks
from horde.schema.sensors import Sensor
from horde.stream.columns import Column, columns_of, columns_of_row, is_row, is_table
from horde.stream.fields import FIELDS
from horde.stream.frames import (
    TAKEN,
    Frame,
    FrameChecker,
    as_array,
    as_flag,
    as_indices,
    as_number,
    as_prob,
    as_seq,
    as_time,
)

Frames = Sequence[Mapping[str, Any]] | Any  # A list of frames, or any library's table.
Columns = dict[str, Column]
Doubles = NDArray[np.float64]

_FIELDS = [name for name in FIELDS if name != "obs"]
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NO_ACTION = -1, ()


def element_columns(sensor: Sensor, find: Callable[[str], str | None]) -> list[str]:
    """Return the columns `x[0]`, `x[1]`, ..., or `x_0` or `x0` and on, that make up an array."""
    for pattern in ("{}[{}]", "{}_{}", "{}{}") if sensor.kind == "array" else ():
        if find(pattern.format(sensor.name, 0)):
            found = [find(pattern.format(sensor.name, i)) for i in range(sensor.size + 1)]
            if all(found[:-1]) and not found[-1]:
                return list(map(str, found[:-1]))
    return []


class TableChecker(FrameChecker):
    """A table gives the frames that its rows would as maps, with null and NaN left out."""

    @cached_property
    def _known(self) -> dict[str, None]:
        parts = (f"action.{part}" for part in self._parts)
        return dict.fromkeys([*self._sensors, *_FIELDS, *parts])

    def check_table(self, table: Any) -> list[Frame]:
        return self._frames(columns_of(table, self._known))

    def check_step(self, frame: Mapping[str, Any]) -> Frame:
        """Check a frame whose `obs` may be a table's row. Its own fields replace the row's."""
        obs = frame["obs"]
        if type(obs) is dict or not is_row(obs):
            try:
                return self.check(frame)
            except InvalidInput:
                if not (isinstance(obs, Mapping) and self._has_other_columns(obs)):
                    raise
        said = {k: [v] for k, v in frame.items() if not (k == "obs" or v is None or v is False)}
        columns = columns_of_row(obs, self._known)
        if (count := _length(columns)) != 1:
            raise InvalidInput(f"obs: got a table of {count:,} rows; give those to `feed`")
        return self._frames(columns, said)[0]

    def _has_other_columns(self, row: Mapping[Any, Any]) -> bool:
        """Tell whether a map is a whole row of a table, and more than its readings."""
        left = columns_of_row(row, self._known)
        is_whole = all(self._take_readings(left).values())
        self._take_parts(left)
        return is_whole and left.keys() <= {*_FIELDS} and not row.keys() <= self._sensors.keys()

    def candidates(self, given: Any, field: str) -> Columns | None:
        """Return the columns of `suppose`'s `obs` or `action`, if that is a table or a column.

        A map is a table if one of its arrays has an axis for the rows.
        """
        if isinstance(given, Mapping):
            sensors = self._sensors if field == "obs" else {}
            has_rows = any(
                np.ndim(value) > (name in sensors and sensors[name].kind in ("array", "indices"))
                for name, value in given.items()
                if hasattr(value, "__array__")
            )
            return columns_of(given, self._known) if has_rows else None
        if is_table(given):
            return columns_of(given, self._known)
        if field == "action" and hasattr(given, "__array__") and np.ndim(given):
            return columns_of({field: given}, ())
        return None

    def observations(self, columns: Columns) -> list[Frame]:
        """As `check_table`, with nothing but the sensors' readings."""
        return self._frames(columns, {name: [None] for name in _FIELDS})

    def observation(self, obs: Any) -> Frame:
        if is_row(obs):
            return self.observations(columns_of_row(obs, self._known))[0]
        return self.check({"obs": obs})

    def actions(self, columns: Columns) -> list[tuple[int, tuple[float, ...]]]:
        """Return what `FrameChecker.check_action` would for each row."""
        found = list(self._read_actions(self._take_parts(columns), columns.pop("action", None), 0))
        self._refuse_unknown(columns, self._parts or ["action"])
        if _NO_ACTION in found:
            raise InvalidInput(f"action: row {found.index(_NO_ACTION)} has none")
        return found

    def _frames(self, columns: Columns, instead: Mapping[str, Column] = {}) -> list[Frame]:
        """`instead` holds fields, each with one cell for all rows."""
        count = _length(columns)
        readings = self._take_readings(columns)
        parts = self._take_parts(columns)
        fields = {name: columns.pop(name) for name in _FIELDS if name in columns}
        self._refuse_unknown(columns, self._known)
        if lacking := [name for name, own in readings.items() if not own]:
            raise InvalidInput(
                f"no column for the sensor {checks.shown(lacking[0])}"
                + f", nor for {len(lacking) - 1:,} more" * (len(lacking) > 1)
                + "; a sensor that has no readings needs a column of nulls"
            )
        fields |= {name: [*one] * count for name, one in instead.items()}

        def read(name: str, check: Callable[[Any], Any], absent: Any = None) -> list[Any]:
            return _each(name, fields[name], check, absent) if name in fields else [absent] * count

        values, indices = self._read_sensors(readings, count)
        actions = self._read_actions(
            {} if "action" in instead else parts, fields.get("action"), count
        )
        codes, commands = zip(*actions, strict=True) if count else ((), ())
        probs = read("prob", as_prob, math.nan)
        resets = read("reset", partial(as_flag, "reset"), False)
        by_field = (  # In the order of `Frame`'s.
            map(np.ndarray.copy, values),
            indices,
            codes,
            [math.nan if command else prob for command, prob in zip(commands, probs, strict=True)],
            read("time", _seconds),
            read("seq", as_seq),
            read("run", partial(_name, "run")),
            resets,
            read("terminal", partial(as_flag, "terminal"), False),
            resets,
            repeat(self._dt),
            commands,
            read("robot", partial(_name, "robot")),
        )
        return list(map(Frame, *by_field))

    def _take_readings(self, columns: Columns) -> dict[str, Columns]:
        """Take each sensor's column, or its elements'. `obs.time` leaves `time` to the field."""
        sensors, readings = self._sensors, {}
        is_nested = all(f"obs.{name}" in columns for name in sensors)
        for name in sensors:
            names = [name, f"obs.{name}"][:: -1 if is_nested or name in FIELDS else 1]
            readings[name] = {x: columns.pop(x) for x in [x for x in names if x in columns][:1]}
        for name in [name for name, own in readings.items() if not own]:
            elements = element_columns(sensors[name], lambda x: x if x in columns else None)
            readings[name] = {each: columns.pop(each) for each in elements}
        return readings

    def _take_parts(self, columns: Columns) -> Columns:
        parts = self._parts
        names = [f"action.{each}" if f"action.{each}" in columns else each for each in parts]
        lacking = [part for part, name in zip(parts, names, strict=True) if name not in columns]
        if len(lacking) == len(parts):
            return {}
        if lacking:
            raise InvalidInput(f"no column 'action.{lacking[0]}'; an action needs all its parts")
        if "action" in columns:
            raise InvalidInput(f"the columns 'action' and {names[0]!r} both give it; keep one")
        return {name: columns.pop(name) for name in names}

    @staticmethod
    def _refuse_unknown(left: Columns, known: Any) -> None:
        for name in left:
            if name in known:
                raise InvalidInput(f"column {checks.shown(name)}: another gives the same; keep one")
            raise InvalidInput(checks.unknown("column", name, known))

    def _read_sensors(
        self, readings: Mapping[str, Columns], count: int
    ) -> tuple[Doubles, Iterable[Any]]:
        """Return each row's `values` and `indices`."""
        values, indices = np.empty((count, self._layout.width)), []
        for sensor in self._sensors.values():
            start = self._layout.offsets.get(sensor.name, 0)
            for at, (name, column) in enumerate(readings[sensor.name].items(), start):
                if sensor.kind == "indices":
                    indices.append(_each(name, column, partial(as_indices, sensor)))
                elif sensor.kind == "category":
                    check = partial(self._category, sensor)
                    values[:, at] = _each(name, column, check, math.nan)
                elif sensor.kind == "array" and name in (sensor.name, f"obs.{sensor.name}"):
                    values[:, at : at + sensor.size] = _arrays(name, column, sensor)
                else:
                    values[:, at] = _numbers(name, column)
        return values, zip(*indices, strict=True) if indices else repeat(())

    def _read_actions(self, parts: Columns, whole: Column | None, count: int) -> Iterable[Any]:
        """A row that has no part at all has no action."""
        names = self._parts
        if names and isinstance(whole, np.ndarray) and whole.shape[1:] == (len(names),):
            parts = dict(zip((f"action.{name}" for name in names), whole.T, strict=True))
        if not parts:
            if whole is None:
                return [_NO_ACTION] * count
            return _each("action", whole, self._action_cell, _NO_ACTION)
        commands = np.column_stack([_numbers(name, column) for name, column in parts.items()])
        is_taken = ~np.isnan(commands).all(axis=1)
        for row, part in np.argwhere(is_taken[:, None] & ~(abs(commands) <= checks.MAX_RANGE))[:1]:
            error = checks.refusal("action", "a finite number", commands[row, part])
            raise _placed(error, row, list(parts)[part])
        pairs = zip(is_taken.tolist(), commands.tolist(), strict=True)
        return [(TAKEN, tuple(command)) if taken else _NO_ACTION for taken, command in pairs]

    def _action_cell(self, value: Any) -> tuple[int, tuple[float, ...]]:
        names = self._parts
        if names and isinstance(value, list | np.ndarray) and len(value) == len(names):
            value = dict(zip(names, value, strict=True))
        if isinstance(value, Mapping) and all(map(_is_null, value.values())):
            return _NO_ACTION
        return self.check_action(value)


def _length(columns: Columns) -> int:
    return len(next(iter(columns.values()), ()))


def _each(name: str, column: Column, check: Callable[[Any], Any], absent: Any = None) -> list[Any]:
    if isinstance(column, np.ndarray) and column.ndim == 1:
        if column.dtype.kind in "Mm":  # Finer ones would become whole numbers.
            column = column.astype(f"{column.dtype.kind}8[us]")
        column = column.tolist()
    checked = []
    try:
        for value in column:
            checked.append(absent if value is None or _is_null(value) else check(value))
    except InvalidInput as error:
        raise _placed(error, len(checked), name) from None
    return checked


def _placed(error: InvalidInput, row: int, column: str) -> InvalidInput:
    """Put the cell's place where the message names a frame's field."""
    problem = str(error).partition(": ")[2]
    return InvalidInput(f"row {row}, column {checks.shown(column)}: {problem}")


def _is_null(value: Any) -> bool:
    if isinstance(value, (float, np.floating)):
        return value != value
    return value is None or type(value).__name__ in ("NAType", "NaTType")  # Those of pandas.


def _is_numeric(column: Column, shape: tuple[int, ...]) -> bool:
    is_array = isinstance(column, np.ndarray)
    return is_array and column.dtype.kind in "fiub" and column.shape[1:] == shape  # type: ignore[union-attr]


def _numbers(name: str, column: Column) -> Any:
    if _is_numeric(column, ()):
        return np.asarray(column, np.float64)
    return _each(name, column, _number, math.nan)


def _number(value: Any) -> float:
    return float(value) if isinstance(value, Decimal) else as_number("", value)


def _arrays(name: str, column: Column, sensor: Sensor) -> Any:
    if _is_numeric(column, (sensor.size,)):
        return column
    rows = _each(name, column, partial(as_array, sensor), np.full(sensor.size, np.nan))
    return np.array(rows, np.float64).reshape(-1, sensor.size)


def _seconds(value: Any) -> float:
    """A date with no zone is in UTC."""
    if type(value) is float:
        return as_time(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]").item()
    if isinstance(value, datetime):
        value = value.replace(tzinfo=value.tzinfo or UTC) - _EPOCH
    elif isinstance(value, date):
        value = value - _EPOCH.date()
    return as_time(value.total_seconds() if isinstance(value, timedelta) else value)


def _name(field: str, value: Any) -> str:
    """Tables number their robots and runs, and pandas makes 3.0 of a 3."""
    is_whole = not isinstance(value, str) and checks.as_float(value).is_integer()
    return str(checks.label(field, str(int(value)) if is_whole else value))
