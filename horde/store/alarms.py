"""Alarms in a data folder's database. Its tables are made when the first is written."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import msgpack
import numpy as np
from numpy.typing import NDArray

from horde.errors import StorageError
from horde.store.database import Database
from horde.store.records import decode_json, encode_json, seal, unseal

_TABLES = (
    "CREATE TABLE IF NOT EXISTS alarms (id INTEGER PRIMARY KEY, fields BLOB, details BLOB)",
    "CREATE TABLE IF NOT EXISTS detectors (stream TEXT PRIMARY KEY, body BLOB)",
)
_STREAM = ""  # The name of the only one.


class StoredAlarm(NamedTuple):
    fields: dict[str, Any]  # As users get them.
    details: bytes  # JSON, which is seldom read: its plots, and what marking it normal exempts.


class DetectorState(NamedTuple):
    normal: int  # The id of what it judged by.
    step: int
    arrays: Mapping[str, NDArray[np.float64]]  # They are read back flat.


class AlarmShelf:
    """Alarms are written together with the detector's state, so the two always agree.

    A record that is damaged is passed over: it must not keep a machine from being watched.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self.damaged = 0

    def _rows(self, table: str) -> list[Any]:
        exists = self._database.value("SELECT 1 FROM sqlite_master WHERE name = ?", table)
        return self._database.query(f"SELECT * FROM {table} ORDER BY 1") if exists else []

    def alarms(self) -> list[StoredAlarm]:
        folder, found = self._database.folder, []
        for _, fields, details in self._rows("alarms"):
            try:
                parts = decode_json(fields, folder, "an alarm"), unseal(details, folder, "an alarm")
                found.append(StoredAlarm(*parts))
            except StorageError:
                self.damaged += 1
        return found

    def state(self) -> DetectorState | None:
        for _, body in self._rows("detectors"):
            with suppress(StorageError):
                normal, step, arrays = msgpack.unpackb(unseal(body, self._database.folder, ""))
                flat = {name: np.frombuffer(data, "<f8") for name, data in arrays.items()}
                return DetectorState(normal, step, flat)
        return None

    def write(
        self, alarms: Iterable[StoredAlarm], removed: Iterable[int], state: DetectorState | None
    ) -> None:
        """Do all or none."""
        rows = [
            (each.fields["id"], encode_json(each.fields), seal(each.details)) for each in alarms
        ]
        states = []
        if state is not None:
            arrays = {name: each.astype("<f8").tobytes() for name, each in state.arrays.items()}
            states.append((_STREAM, seal(msgpack.packb((state.normal, state.step, arrays)))))
        self._database.write(
            *((table, [()]) for table in _TABLES),
            ("REPLACE INTO alarms VALUES (?, ?, ?)", rows),
            ("DELETE FROM alarms WHERE id = ?", [(each,) for each in removed]),
            ("DELETE FROM detectors", [()]),
            ("INSERT INTO detectors VALUES (?, ?)", states),
            size=sum(len(row[-1]) for row in (*rows, *states)),
        )
