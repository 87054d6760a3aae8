"""ROS 2 bags in SQLite. `rosbags` refuses a whole file for one type that it cannot place."""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from horde.logs.bags.storage import Channel, Entry, Storage, is_latched


class SqliteFile(Storage):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with closing(self._connect()) as database:
            database.row_factory = sqlite3.Row
            tables = {row["name"] for row in database.execute("SELECT name FROM sqlite_master")}
            if not {"topics", "messages"} <= tables:
                raise ValueError("it is an SQLite database without the tables of a ROS 2 bag")
            schemas = {}
            if "message_definitions" in tables:  # From Iron on.
                for row in database.execute("SELECT * FROM message_definitions"):
                    text = row["encoded_message_definition"]
                    schemas[row["topic_type"]] = (row["encoding"], text.encode())
            for topic in map(dict, database.execute("SELECT * FROM topics")):
                self.channels[topic["id"]] = Channel(
                    topic["name"],
                    topic["type"],
                    topic["serialization_format"] or "cdr",
                    *schemas.get(topic["type"], ("", b"")),
                    is_latched(topic.get("offered_qos_profiles") or ""),
                )
            span = database.execute("SELECT min(timestamp), max(timestamp) FROM messages")
            self.start, self.end = (time or 0 for time in span.fetchone())

    def _connect(self) -> sqlite3.Connection:
        # A recorder that was killed leaves its last messages in the write-ahead log.
        mode = "mode=ro" if Path(f"{self.path}-wal").exists() else "immutable=1"
        return sqlite3.connect(f"{self.path.resolve().as_uri()}?{mode}", uri=True)

    def messages(self, ids: Collection[Any]) -> Iterator[Entry]:
        with closing(self._connect()) as database:
            yield from database.execute(
                "SELECT topic_id, timestamp, data FROM messages "
                f"WHERE topic_id IN ({','.join('?' * len(ids))}) ORDER BY timestamp, id",
                list(ids),
            )
