"""The SQLite file in a data folder: opening it harmlessly, and keeping the disk off the step."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from horde.errors import StorageError
from horde.store.system import sync_path
from horde.store.tally import BEGINNING, Mark, Tally

FORMAT = 4
APPLICATION_ID = int.from_bytes(b"HORD")
FILE = "horde.db"
WAL, SHM = f"{FILE}-wal", f"{FILE}-shm"

SYNC_SECONDS = 0.5
PAGE_BYTES = 4096
WAL_BYTES = 16 << 20

_FULL_SYNC = "PRAGMA fullfsync = ON;"  # Only macOS needs it, and others pass over it.
_NOT_DAMAGE = ("BUSY", "CANTOPEN", "IOERR", "PERM", "PROTOCOL", "READONLY")

SCHEMA = f"""
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE meta (key TEXT PRIMARY KEY, value);
INSERT INTO meta VALUES ('id', lower(hex(randomblob(8)))), ('revision', 0), ('published', 0);
CREATE TABLE specs (id INTEGER PRIMARY KEY, step INTEGER, body BLOB);
CREATE TABLE frames (step INTEGER PRIMARY KEY, body BLOB);
CREATE TABLE questions (
    serial INTEGER PRIMARY KEY, spec INTEGER, born INTEGER, joined INTEGER, revision INTEGER,
    body BLOB
);
CREATE INDEX questions_by_revision ON questions (revision, born);
CREATE TABLE changes (revision INTEGER PRIMARY KEY, step INTEGER, serial INTEGER, body BLOB);
CREATE INDEX changes_by_serial ON changes (serial);
COMMIT;
"""


def damaged(
    folder: Path, what: str, way_out: str = "use another folder to start afresh"
) -> StorageError:
    return StorageError(
        f"the data folder {folder} is damaged: {what}. Nothing in it was changed. "
        f"Restore it from a backup, or {way_out}"
    )


def too_new(folder: Path, found: int) -> StorageError:
    return StorageError(
        f"the data folder {folder} has format {found}, and this version of Horde reads up to "
        f"{FORMAT}. Nothing in it was changed. Upgrade Horde, or use another folder"
    )


class Connection:
    """A connection that changes nothing. One thread may use it at a time.

    With `copy`, it reads the files there in place of the folder's own.
    """

    def __init__(self, folder: Path, options: str = "mode=ro", copy: Path | None = None) -> None:
        self.folder = folder
        self._connection = _connect(copy or folder, options)

    def query(self, sql: str, *parameters: object) -> list[Any]:
        try:
            return self._connection.execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            if any(kind in getattr(error, "sqlite_errorname", "") for kind in _NOT_DAMAGE):
                raise StorageError(f"cannot read {self.folder / FILE}: {error}") from error
            raise damaged(self.folder, f"{FILE} cannot be read ({error})") from error

    def value(self, sql: str, *parameters: object) -> Any:
        rows = self.query(sql, *parameters)
        return rows[0][0] if rows else None

    def check_format(self) -> None:
        if self.value("PRAGMA application_id") != APPLICATION_ID:
            raise damaged(self.folder, f"{FILE} was not written by Horde")
        if (found := self.value("PRAGMA user_version")) > FORMAT:
            raise too_new(self.folder, found)

    def close(self) -> None:
        self._connection.close()


class Database(Connection):
    """The owner's connection. It only reads until `make_writable`, so a refusal touches nothing.

    A commit is a write to SQLite's write-ahead file with no sync, which outlives the process.
    A second thread syncs that file twice a second, and merges it into the main one.
    """

    def __init__(self, folder: Path, may_create: bool) -> None:
        self.failure: str | None = None
        self.disk_is_busy = False
        self.tally = Tally(folder)
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        self._unsynced = False
        self._unmerged = 0
        self._inodes: dict[str, int] = {}
        if not (folder / FILE).exists():
            if not may_create or self.tally.latest != BEGINNING:
                raise damaged(folder, f"it has been in use, but {FILE} is missing")
            _create(folder)
        super().__init__(folder, harmless_options(folder))

    def make_writable(self, found: Mark) -> None:
        self._connection.close()
        self._connection = _connect(self.folder, "mode=rw")
        with self._writing():
            self._connection.executescript(
                f"{_FULL_SYNC} PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "PRAGMA wal_autocheckpoint = 0; PRAGMA secure_delete = OFF;"
                f"PRAGMA journal_size_limit = {2 * WAL_BYTES}; PRAGMA user_version = {FORMAT};"
            )
        self._unmerged = self._wal.stat().st_size
        self._inodes = {str(path): path.stat().st_ino for path in (self.folder / FILE, self._wal)}
        self.tally.open(found)
        sync_path(self.folder)
        self._thread = threading.Thread(target=self._flush, name="horde-log", daemon=True)
        self._thread.start()

    @property
    def _wal(self) -> Path:
        return self.folder / WAL

    def loss(self) -> str | None:
        """Say if the open files have lost their names: writes would succeed, and be lost."""
        for path, inode in self._inodes.items():
            try:
                if os.stat(path).st_ino == inode:
                    continue
                cause = "it was replaced"
            except OSError as error:
                cause = str(error.strerror)
            return (
                f"{path} is gone ({cause}), so nothing new is accepted. "
                "Put the data folder back if it was moved; otherwise start the horde again"
            )
        return None

    def require_files(self) -> None:
        if loss := self.loss():
            raise StorageError(loss)

    def write(self, *statements: tuple[str, Sequence[Sequence[object]]], size: int = 0) -> None:
        """Run statements, each once per row of parameters, all or none. `size` is their bytes."""
        self.require_files()
        connection = self._connection
        with self._lock, self._writing():
            if len(statements) == 1 and len(statements[0][1]) == 1:
                connection.execute(statements[0][0], statements[0][1][0])
            else:
                with connection:
                    connection.execute("BEGIN")
                    for sql, rows in statements:
                        connection.executemany(sql, rows)
            self._unsynced = True
            self._unmerged += size + PAGE_BYTES * len(statements)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            self.failure = (
                f"the log in {self.folder} cannot be written ({error}), so nothing new is "
                "accepted. If the disk is full, make room and send again"
            )
            raise StorageError(self.failure) from error
        self.failure = None

    def sync(self) -> None:
        """Make all commits so far survive a power cut. Any thread may call it."""
        sync_path(self._wal)

    def _flush(self) -> None:
        with closing(_connect(self.folder, "mode=rw")) as connection:
            stopping = False
            while not stopping:
                stopping = self._stopping.wait(SYNC_SECONDS)
                try:
                    if (latest := self.tally.latest) != self.tally.synced or self._unsynced:
                        self._unsynced = False
                        self.sync()
                        self.tally.confirm(latest)
                    if self._unmerged > WAL_BYTES * (8 if self.disk_is_busy else 1):
                        self._merge(connection)
                except (OSError, sqlite3.Error) as error:
                    self._unsynced = True
                    self.failure = f"the log in {self.folder} cannot be flushed to disk ({error})"

    def _merge(self, connection: sqlite3.Connection) -> None:
        """Copy the write-ahead file into the main one, and have it start from its beginning.

        All of it is done under the lock. Before SQLite 3.51.3, doing so beside another
        connection's commit can corrupt the database: see "The WAL-Reset Bug" in its manual.
        """
        with self._lock:
            connection.execute(_FULL_SYNC)
            _, pages, copied = connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
            if copied == pages:  # Or a reader is in the way.
                # The write that rewinds has to sync, so it should not be the robot's.
                connection.execute(f"PRAGMA user_version = {FORMAT}")
                self._unmerged = 0

    def close(self) -> None:
        self._stopping.set()
        if self._thread is not None:
            self._thread.join()
        self.tally.close()
        super().close()


def _connect(folder: Path, options: str, file: str = FILE) -> sqlite3.Connection:
    address = f"{(folder / file).resolve().as_uri()}?{options}"
    try:
        return sqlite3.connect(address, uri=True, isolation_level=None, check_same_thread=False)
    except sqlite3.Error as error:
        raise StorageError(f"cannot open {folder / file}: {error}") from error


def harmless_options(folder: Path) -> str:
    """Return how to read without making or changing a file, which `mode=ro` alone would do.

    There is no such way for a write-ahead file whose index is missing.
    """
    if not (folder / WAL).exists():
        return "immutable=1"
    return "mode=ro&readonly_shm=1" if (folder / SHM).exists() else "mode=ro"


def _create(folder: Path) -> None:
    """Make the file under another name first, so that a kill cannot leave half of one."""
    draft = f"{FILE}.part"
    (folder / draft).unlink(missing_ok=True)
    try:
        with closing(_connect(folder, "mode=rwc", draft)) as connection:
            connection.executescript(f"{_FULL_SYNC} PRAGMA journal_mode = MEMORY; {SCHEMA}")
            connection.execute("PRAGMA journal_mode = WAL")
    except sqlite3.Error as error:
        raise StorageError(f"cannot write in the data folder {folder}: {error}") from error
    (folder / draft).rename(folder / FILE)
