"""ROS 1 bags."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from rosbags.rosbag1 import Reader, ReaderError

from horde.errors import InvalidInput
from horde.logs.bags.storage import Channel, Entry, Storage


class Ros1File(Storage):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        unfinished = InvalidInput(
            f"{path}: is an unfinished ROS 1 bag: it is still being written, or was cut off. Once "
            "the recorder has stopped, run `rosbag reindex` on it and give it the ending .bag"
        )
        if path.suffix == ".active":
            raise unfinished
        try:
            with Reader(path) as reader:
                self.start, self.end = reader.start_time, reader.end_time - 1
                for each in reader.connections:
                    latched = bool(getattr(each.ext, "latching", 0))
                    self.channels[each.id] = Channel(
                        each.topic,
                        each.msgtype,
                        "ros1",
                        "ros1msg",
                        each.msgdef.data.encode(),
                        latched,
                    )
        except ReaderError as error:
            raise unfinished if "index" in str(error) else error from None

    def messages(self, ids: Collection[Any]) -> Iterator[Entry]:
        with Reader(self.path) as reader:
            for each, time, raw in reader.messages([c for c in reader.connections if c.id in ids]):
                yield each.id, time, raw
