"""Readers for the parts of a frame. Each turns a batch of rows into an array or a list."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from horde.errors import InvalidInput
from horde.logs import cells
from horde.logs.columns import Columns, Expression, Reader
from horde.logs.recording import Rows
from horde.logs.section import Source
from horde.schema import checks
from horde.schema.sensors import Sensor
from horde.stream.columns import Column
from horde.stream.tables import element_columns
from hordeclient.resampling.framing import ACTION_PART, EMPTY, Labels, label_key

Field = Callable[[Rows], Column]
Test = Callable[[cells.Floats], Any]

OTHER = "(any other)"  # Among a category's values, it stands for all that are not listed.


def sensor_field(columns: Columns, sensor: Sensor, source: Source | None) -> Field:
    field = f"log.sensors.{sensor.name}"
    source = source or _own_source(columns, sensor)
    column = columns.find(source.parts[0]) if len(source.parts) == 1 else None
    if sensor.kind == "category" and len(source.parts) == 1:
        return label_field(columns, field, source.parts[0], sensor.values, by_index=False)
    if source.sectors is not None or sensor.kind == "indices":
        column = columns.column(field, source.parts[0])
        _check_size(field, source.sectors or sensor.size, sensor)
    if column is not None and (sensor.kind != "number" or source.sectors):
        columns.wanted[column] = None
        placeholders = columns.placeholders(column)
        if sensor.kind == "indices":
            return lambda rows: _indices(rows, column, sensor.size)
        read = cells.sectors if source.sectors else cells.arrays
        return lambda rows: _readings(read(rows, column, sensor.size, placeholders), sensor)
    parts = [columns.expression(field, part) for part in source.parts]
    _check_size(field, sum(part.size for part in parts), sensor)
    return lambda rows: _readings(np.column_stack([part.read(rows) for part in parts]), sensor)


def _own_source(columns: Columns, sensor: Sensor) -> Source:
    """Return the column of the sensor's name or, for an array, the columns of its elements."""
    name, recording = sensor.name, columns.recording
    if column := columns.find(name) or columns.find(f"obs.{name}"):
        return Source((column,))
    if elements := element_columns(sensor, columns.find):
        return Source(tuple(elements))
    raise InvalidInput(
        f"{recording.path}: for the sensor {checks.shown(name)}, "
        f"{checks.unknown('column', name, recording.names)} (name its source under log.sensors)"
    )


def _check_size(field: str, size: int, sensor: Sensor) -> None:
    if size != sensor.size:
        raise InvalidInput(
            f"{field}: gives {size} values, but the sensor has {sensor.size}; correct its `size`"
        )


def _readings(values: cells.Floats, sensor: Sensor) -> Column:
    return values if sensor.kind == "array" else values[:, 0]


def _indices(rows: Rows, column: str, size: int) -> Column:
    values, lengths = cells.lists(rows, column)
    ends = np.cumsum(np.maximum(lengths, 0))
    for at in np.flatnonzero(~((values >= 0) & (values < size) & (values == values // 1)))[:1]:
        problem = f"{values[at]:g} is not an index; they are whole numbers from 0 to {size - 1}"
        raise rows.error(int(np.searchsorted(ends, at, "right")), column, problem)
    parts = np.split(values.astype(np.int64), ends[:-1])
    return [None if length < 0 else part for part, length in zip(parts, lengths, strict=True)]


def label_field(
    columns: Columns, field: str, source: str, known: Sequence[Any], by_index: bool
) -> Field:
    """Read a category or an action. With `by_index`, a number counts from 0 in `known`."""
    meanings = Labels(known, by_index)
    column = columns.find(source)
    if column is None:
        expression = _scalar(columns, field, source, [str(label) for label in known])
        if expression.labels:
            meanings = Labels(known, by_index=True, by_name=False)
        return lambda rows: _meant(meanings, rows, source, _listed(expression.read(rows)), set())
    columns.wanted[column] = None
    absent = {label_key(value) for value in (*EMPTY, *columns.placeholders(column))}
    return lambda rows: _meant(meanings, rows, column, cells.labels(rows, column), absent)


def _meant(
    known: Labels, rows: Rows, column: str, found: list[Any], absent: set[str | float]
) -> list[Any]:
    meant = {cell: cell if cell is None else known.find(cell) for cell in dict.fromkeys(found)}
    for cell, label in meant.items():
        if label is None and cell is not None and label_key(cell) not in absent:
            if OTHER in known.known:
                meant[cell] = OTHER
                continue
            problem = checks.unknown("value", cell, known.known)
            raise rows.error(found.index(cell), column, f"{problem} (or list it in the spec)")
    return [meant[cell] for cell in found]


def number_field(columns: Columns, field: str, source: str, valid: Test, wanted: str) -> Field:
    """Read one number per row, None where it is missing, and refuse those that are not `valid`."""
    read = _checked(columns, field, source, valid, wanted)
    return lambda rows: _listed(read(rows))


def _checked(columns: Columns, field: str, source: str, valid: Test, wanted: str) -> Reader:
    expression = _scalar(columns, field, source)

    def read(rows: Rows) -> cells.Floats:
        values = expression.read(rows)
        for row in np.flatnonzero(~np.isnan(values) & ~valid(values))[:1]:
            raise rows.error(row, source, f"{field} must be {wanted}, got {values[row]:g}")
        return values

    return read


def parts_field(columns: Columns, sources: Mapping[str, str]) -> Field:
    """Read a continuous action, as a list of its parts. A row that lacks any has none."""
    parts = [
        _checked(columns, f"log.action.{name}", source, *ACTION_PART)
        for name, source in sources.items()
    ]

    def read(rows: Rows) -> Column:
        commands = np.column_stack([part(rows) for part in parts])
        listed: list[Any] = commands.tolist()
        for row in np.flatnonzero(np.isnan(commands).any(axis=1)):
            listed[row] = None
        return listed

    return read


def _scalar(columns: Columns, field: str, source: str, labels: Sequence[str] = ()) -> Expression:
    expression = columns.expression(field, source, labels)
    if expression.size != 1:
        raise checks.refusal(field, f"one value per row, not an array of {expression.size}", source)
    return expression


def _listed(values: cells.Floats) -> list[float | None]:
    return [value if value == value else None for value in values.tolist()]
