"""Files that are compressed whole, as `ros2 bag record --compression-mode file` leaves them."""

import shutil
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from weakref import WeakKeyDictionary

import pyarrow as pa

from horde.logs.bags.storage import Entry, Storage

# A bag's parts may together be larger than the room for temporary files, so only the one that was
# last read stays unpacked.
_unpacked: "WeakKeyDictionary[Packed, TemporaryDirectory[str]]" = WeakKeyDictionary()


class Packed(Storage):
    def __init__(self, path: Path, open_plain: Callable[[Path], Storage]) -> None:
        super().__init__(path)
        self._plain = plain = open_plain(self._within(self._folder()))
        self.channels, self.start, self.end = plain.channels, plain.start, plain.end
        self.notes, self.minor_topics = plain.notes, plain.minor_topics

    def messages(self, ids: Collection[Any]) -> Iterator[Entry]:
        folder = self._folder()  # It lasts while it is held here, whatever is unpacked meanwhile.
        self._plain.path = self._within(folder)
        yield from self._plain.messages(ids)

    def _within(self, folder: "TemporaryDirectory[str]") -> Path:
        return Path(folder.name, self.path.stem)

    def _folder(self) -> "TemporaryDirectory[str]":
        if self not in _unpacked:
            _unpacked.clear()
            folder = TemporaryDirectory(prefix="horde-")
            with (
                pa.input_stream(self.path, "zstd") as packed,
                self._within(folder).open("wb") as to,
            ):
                shutil.copyfileobj(packed, to)
            _unpacked[self] = folder
        return _unpacked[self]
