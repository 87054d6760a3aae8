"""Parquet. The fields of a struct get dotted names, such as `pose.x`."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from horde.errors import InvalidInput
from horde.logs.recording import BATCH_ROWS, Recording, Rows, distinct

SPEC_KEY = b"horde.spec"
NOTES_KEY = b"horde.notes"


class Parquet(Recording):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with self._opened() as file:
            schema = file.schema_arrow
            parents = [
                (name, field.name)
                for field in schema
                for name in _flattened(pa.Table.from_batches([], pa.schema([field]))).column_names
            ]
            self.names = distinct([name for name, _ in parents], self)
            self._parents = dict(zip(self.names, (parent for _, parent in parents), strict=True))
            if SPEC_KEY in (schema.metadata or {}):
                self.spec = json.loads(schema.metadata[SPEC_KEY])
                for text in json.loads(schema.metadata.get(NOTES_KEY, "[]")):
                    self.note(text)

    def read(self, names: Sequence[str]) -> Iterator[Rows]:
        parents = list(dict.fromkeys(self._parents[name] for name in names))
        # Arrow gives the columns in the order asked for, and all that have each name.
        given = sorted(
            (name for name in self.names if self._parents[name] in parents),
            key=lambda name: parents.index(self._parents[name]),
        )
        with self._opened() as file:
            start = 1
            for batch in file.iter_batches(BATCH_ROWS, columns=parents, use_threads=False):
                table = _flattened(pa.Table.from_batches([batch])).rename_columns(given)
                columns = {name: _plain(table[name].combine_chunks()) for name in names}
                yield Rows(self.path, "row", range(start, start + len(batch)), columns)
                start += len(batch)

    @contextmanager
    def _opened(self) -> Iterator[pyarrow.parquet.ParquetFile]:
        try:
            # With a buffer, even a file that is one huge row group is read piece by piece.
            with pyarrow.parquet.ParquetFile(
                self.path, buffer_size=1 << 16, pre_buffer=False
            ) as file:
                yield file
        except (pa.ArrowException, OSError, json.JSONDecodeError) as error:
            raise InvalidInput(
                f"{self.path}: cannot be read as Parquet; it may be damaged or cut off ({error})"
            ) from None


def _flattened(table: pa.Table) -> pa.Table:
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table


def _plain(column: pa.Array) -> pa.Array:
    if isinstance(column, pa.DictionaryArray):
        return column.dictionary_decode()
    if isinstance(column, pa.ExtensionArray):
        return column.storage
    return column.cast(pa.string()) if pa.types.is_string_view(column.type) else column
