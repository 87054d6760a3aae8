"""One checkpoint: an `archive` of a learner's snapshot, and of where the streams stood."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from horde.learners.protocol import Arrays, Part, Snapshot
from horde.store.archive import MANIFEST, ArchiveWriter, check_sum, read_arrays, read_parts
from horde.store.database import FORMAT, too_new
from horde.store.migrations import current_context, current_streams
from horde.store.tally import Mark


def write(path: Path, header: Mapping[str, Any], snapshot: Snapshot) -> int:
    """Return how many frames after the snapshot's start its last part was saved."""
    with path.open("wb") as file, ArchiveWriter(file) as archive:
        manifest = {"format": FORMAT, **header, "context": archive.put_arrays(snapshot.context)}
        manifest["parts"] = archive.put_parts(snapshot.parts())
        archive.put_json(MANIFEST, manifest)
    return max((part["after"] for part in manifest["parts"]), default=0)


class CheckpointFile:
    """A checkpoint that has been read through once and found whole."""

    def __init__(self, path: Path) -> None:
        """Raise ValueError if it is damaged."""
        self._path = path
        try:
            with path.open("rb") as file, zipfile.ZipFile(file) as archive:
                self.manifest: dict[str, Any] = json.loads(archive.read(MANIFEST))
                if self.manifest["format"] == 1:  # It has only its members' checksums.
                    parts = [part["arrays"] for part in self.manifest["parts"]]
                    for members in (self.manifest["context"], *parts):
                        for member in members.values():
                            archive.read(member)
                elif self.manifest["format"] <= FORMAT:
                    check_sum(file)
        except Exception as error:  # A flipped bit can make zipfile raise almost anything.
            raise ValueError(f"{path.name} cannot be read ({error})") from error
        if self.manifest["format"] > FORMAT:
            raise too_new(path.parent, self.manifest["format"])
        self.mark = Mark(self.streams()["step"], self.manifest["revision"])
        later = {self.mark.step + part["after"] for part in self.manifest["parts"]}
        self.steps = sorted({self.mark.step, *later})  # Those at which its parts were saved.

    def streams(self) -> dict[str, Any]:
        return current_streams(self.manifest)

    def context(self) -> Arrays:
        with zipfile.ZipFile(self._path) as archive:
            return current_context(read_arrays(archive, self.manifest["context"]))

    def parts(self, names: set[str]) -> Iterator[Part]:
        with zipfile.ZipFile(self._path) as archive:
            yield from read_parts(archive, self.manifest["parts"], names)
