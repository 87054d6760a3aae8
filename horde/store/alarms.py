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
    "CREATE TABLE IF NOT EXISTS judged (id INTEGER PRIMARY KEY, normal INTEGER, step INTEGER)",
)
_UNNAMED = ""  # No robot's name is empty.


class StoredAlarm(NamedTuple):
    fields: dict[str, Any]  # As users get them.
    details: bytes  # JSON, which is seldom read: its plots, and what marking it normal exempts.


class DetectorState(NamedTuple):
    normal: int  # The id of what it judged by.
    step: int  # It has judged all its robot's frames among so many of the log.
    arrays: Mapping[str, NDArray[np.float64]]  # They are read back flat.


class Judged(NamedTuple):
    normal: int | None
    step: int  # So many of the log's frames are all in the states.


class AlarmShelf:
    """Alarms are written together with their robot's detector's state, so the two always agree.

    A record that is damaged is passed over: it must not keep a machine from being watched.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._has_tables = False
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

    def states(self) -> dict[str | None, DetectorState | None]:
        """Return each robot's, or None for one that is damaged."""
        found: dict[str | None, DetectorState | None] = {}
        for stream, body in self._rows("detectors"):
            found[stream or None] = None
            with suppress(StorageError):
                normal, step, arrays = msgpack.unpackb(unseal(body, self._database.folder, ""))
                flat = {name: np.frombuffer(data, "<f8") for name, data in arrays.items()}
                found[stream or None] = DetectorState(normal, step, flat)
        return found

    def judged(self) -> Judged:
        """Format 3 had no such record, and one state."""
        rows = [row[1:] for row in self._rows("judged")]
        rows = rows or [each[:2] for each in self.states().values() if each]
        return Judged(*rows[0]) if rows else Judged(None, 0)

    def write(
        self,
        alarms: Iterable[StoredAlarm],
        removed: Iterable[int],
        states: Mapping[str | None, DetectorState | None],
        judged: Judged,
    ) -> None:
        """Do all or none. A state that is None is dropped."""
        rows = [
            (each.fields["id"], encode_json(each.fields), seal(each.details)) for each in alarms
        ]
        bodies = [(robot or _UNNAMED, _encode(each)) for robot, each in states.items() if each]
        dropped = [(robot or _UNNAMED,) for robot, each in states.items() if each is None]
        self._database.write(
            *((table, [()]) for table in _TABLES if not self._has_tables),
            ("REPLACE INTO alarms VALUES (?, ?, ?)", rows),
            ("DELETE FROM alarms WHERE id = ?", [(each,) for each in removed]),
            ("REPLACE INTO detectors VALUES (?, ?)", bodies),
            ("DELETE FROM detectors WHERE stream = ?", dropped),
            ("REPLACE INTO judged VALUES (0, ?, ?)", [judged]),
            size=sum(len(row[-1]) for row in (*rows, *bodies)),
        )
        self._has_tables = True


def _encode(state: DetectorState) -> bytes:
    arrays = {name: each.astype("<f8").tobytes() for name, each in state.arrays.items()}
    return seal(msgpack.packb((state.normal, state.step, arrays)))
