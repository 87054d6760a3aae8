"""Write the frames that a data folder holds as Parquet, together with the spec to replay them."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from horde.errors import InvalidInput
from horde.logs.formats.parquet import NOTES_KEY, SPEC_KEY
from horde.logs.output import check_target
from horde.schema.sensors import Layout, Sensor
from horde.spec import Spec
from horde.store import recorded_frames
from horde.store.whole_file import whole_file

_FIELDS = {
    "time": pa.float64(),
    "action": pa.string(),
    "prob": pa.float64(),
    "reset": pa.bool_(),
    "terminal": pa.bool_(),
    "robot": pa.string(),
}


def export_frames(folder: Path, out: Path, rate_hz: float | None = None) -> tuple[int, list[str]]:
    """Return how many frames were written, and notes. A server may hold the folder meanwhile."""
    check_target("--out", out, [".parquet"], [])
    notes: list[str] = []
    spec, frames = recorded_frames(folder, rate_hz, notes.append)
    columns = _column_names(spec)
    types = dict(_FIELDS)
    if spec.parts:
        types["action"] = pa.struct(dict.fromkeys(spec.parts, pa.float64()))
    schema = pa.schema(
        [*types.items(), *((columns[name], _type(each)) for name, each in spec.sensors.items())],
        metadata={
            SPEC_KEY: json.dumps(spec.to_dict() | {"log": _section(spec, columns)}),
            NOTES_KEY: json.dumps(notes),
        },
    )
    count = 0
    with whole_file(out) as file, pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for batch in _batches(frames, spec):
            fields = [[frame.get(name) for frame in batch] for name in ("time", "action", "prob")]
            flags = [[frame.get(name, False) for frame in batch] for name in ("reset", "terminal")]
            readings = [_readings(sensor, batch) for sensor in spec.sensors.values()]
            robots = [frame.get("robot") for frame in batch]
            writer.write_table(pa.table([*fields, *flags, robots, *readings], schema=schema))
            count += len(batch)
        if not count:
            raise InvalidInput(f"{folder}: holds no frames yet, so there is nothing to export")
    return count, notes


def _column_names(spec: Spec) -> dict[str, str]:
    """A sensor keeps its name, unless that is one of a frame's own fields."""
    columns, taken = {}, {*_FIELDS, *_part_columns(spec).values()}
    for name in spec.sensors:
        column = name
        while column in taken or (column != name and column in spec.sensors):
            column = f"obs.{column}"
        columns[name] = column
    return columns


def _section(spec: Spec, columns: dict[str, str]) -> dict[str, Any]:
    fields = [name for name in _FIELDS if spec.actions or name not in ("action", "prob")]
    renamed = {name: column for name, column in columns.items() if column != name}
    section: dict[str, Any] = {name: name for name in fields}
    if spec.parts:
        section["action"] = _part_columns(spec)
    return section | {"action_timing": "previous", "sensors": renamed}


def _part_columns(spec: Spec) -> dict[str, str]:
    """The fields of the struct `action`, as a reader names them."""
    return {name: f"action.{name}" for name in spec.parts}


def _type(sensor: Sensor) -> pa.DataType:
    return {
        "number": pa.float64(),
        "array": pa.list_(pa.float64()),
        "category": pa.string(),
        "indices": pa.list_(pa.int32()),
    }[sensor.kind]


def _batches(frames: Iterator[dict[str, Any]], spec: Spec) -> Iterator[list[dict[str, Any]]]:
    width = Layout(spec.sensors).width + 256 * len(Layout(spec.sensors).slots)
    while batch := list(islice(frames, min(8192, (1 << 20) // (width + 1) + 1))):
        yield batch


def _readings(sensor: Sensor, frames: list[dict[str, Any]]) -> list[Any]:
    values = [frame["obs"].get(sensor.name) for frame in frames]
    if sensor.kind == "category":
        return [None if value is None else str(value) for value in values]
    return values
