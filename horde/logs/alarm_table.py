"""The table that `horde detect --out` writes."""

from collections.abc import Sequence
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from horde.alarms.channels import Doubles
from horde.logs.output import STEP, as_text

_SCHEMA = pa.schema(
    [(STEP, pa.int64()), ("anomaly", pa.float64()), ("alarm", pa.int8()), ("blame", pa.string())]
)
_GROUP_BATCHES = 128  # Parquet is slow to read in small groups of rows.


class AlarmTable:
    def __init__(self, file: BinaryIO, is_parquet: bool, has_robots: bool) -> None:
        self._schema = _SCHEMA.insert(1, pa.field("robot", pa.string())) if has_robots else _SCHEMA
        self._is_parquet = is_parquet
        self._held: list[pa.RecordBatch] = []
        if is_parquet:
            self._writer = pyarrow.parquet.ParquetWriter(file, self._schema)
        else:
            file.write(f"{','.join(self._schema.names)}\n".encode())
            options = pyarrow.csv.WriteOptions(include_header=False)
            self._writer = pyarrow.csv.CSVWriter(file, self._schema, write_options=options)

    def append(
        self, first_step: int, robots: list[str | None], anomalies: Doubles, blame: list[str]
    ) -> None:
        steps = first_step + np.arange(len(blame))
        rounded = np.ceil(anomalies * 1e4) / 1e4  # Upwards, so that an alarm stays over 1.
        columns = {STEP: steps, "anomaly": rounded, "alarm": (anomalies > 1).astype(np.int8)}
        texts: dict[str, Sequence[str | None]] = {"robot": robots, "blame": blame}
        if not self._is_parquet:
            texts = {
                name: [cell and as_text(cell) for cell in each] for name, each in texts.items()
            }
        self._held.append(pa.RecordBatch.from_pydict(columns | texts, schema=self._schema))
        if len(self._held) == _GROUP_BATCHES:
            self._flush()

    def _flush(self) -> None:
        self._writer.write_table(pa.Table.from_batches(self._held, self._schema))
        self._held = []

    def close(self) -> None:
        with self._writer:
            self._flush()
