"""The accepted frames, in order. A frame's step here counts all robots' frames before it."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence

from horde.spec import Spec
from horde.store.database import PAGE_BYTES, Connection, Database, damaged
from horde.store.records import decode_frame, encode_frame
from horde.store.specs import StoredSpec, same_shape
from horde.stream.frames import Frame, FrameChecker

CHUNK = 64


class FrameReader:
    """Reads frames in the layout of `spec`, whichever spec they were recorded under."""

    def __init__(self, database: Connection, stored: Sequence[StoredSpec], spec: Spec) -> None:
        self._database = database
        self._starts = [each.step for each in stored]
        self._converters = [_converter(each.spec, spec) for each in stored]

    def bounds(self) -> tuple[int, int]:
        """Return the steps at which the log begins and ends."""
        [(oldest, newest)] = self._database.query(
            "SELECT (SELECT min(step) FROM frames), (SELECT max(step) FROM frames)"
        )
        return (0, 0) if oldest is None else (oldest, newest + 1)

    def read(self, start: int, stop: int) -> Iterator[list[Frame]]:
        """Yield frames a few at a time. No transaction stays open in between."""
        folder = self._database.folder
        for first in range(start, stop, CHUNK):
            steps = range(first, min(first + CHUNK, stop))
            rows = self._database.query(
                "SELECT step, body FROM frames WHERE step >= ? AND step < ? ORDER BY step",
                steps.start,
                steps.stop,
            )
            if [step for step, _ in rows] != list(steps):
                raise damaged(folder, f"the log lacks some of frames {first + 1} to {steps.stop}")
            yield [self._convert(step, decode_frame(body, folder, step)) for step, body in rows]

    def _convert(self, step: int, frame: Frame) -> Frame:
        converter = self._converters[bisect_right(self._starts, step) - 1]
        return frame if converter is None else converter(frame)

    def close(self) -> None:
        self._database.close()


def _converter(old: Spec, new: Spec) -> Callable[[Frame], Frame] | None:
    """Return what moves a frame from one layout to the other, or None if they are the same."""
    kept = {
        name
        for name, sensor in old.sensors.items()
        if name in new.sensors and same_shape(sensor, new.sensors[name])
    }
    if list(old.sensors) == list(new.sensors) and len(kept) == len(old.sensors):
        return None
    before, after = FrameChecker(old), FrameChecker(new)

    def convert(frame: Frame) -> Frame:
        obs = before.to_dict(frame)["obs"]
        moved = after.check({"obs": {name: obs[name] for name in obs.keys() & kept}})
        frame.stored, frame.indices = moved.stored, moved.indices
        return frame

    return convert


class Log(FrameReader):
    """The owner's end of the log. `floor` gives the first step that may not be trimmed."""

    _database: Database

    def __init__(
        self,
        database: Database,
        stored: Sequence[StoredSpec],
        spec: Spec,
        limit: int,
        floor: Callable[[], int],
    ) -> None:
        super().__init__(database, stored, spec)
        self.oldest, self.end = self.bounds()
        self.limit = limit
        self.written = 0
        self._floor = floor
        self._next_trim = 0

    def append(self, frames: Sequence[Frame]) -> None:
        """Add frames, all or none."""
        rows = [(step, encode_frame(frame, step)) for step, frame in enumerate(frames, self.end)]
        size = sum([len(body) for _, body in rows])
        if self.written + size >= self._next_trim:
            self._trim(size)
        self._database.write(("INSERT INTO frames VALUES (?, ?)", rows), size=size)
        self.end += len(frames)
        self.written += size

    def cut_back(self, step: int) -> None:
        """Take out the frames from `step` on, which were appended but have not been learned."""
        if step < self.end:
            self._database.write(("DELETE FROM frames WHERE step >= ?", [(step,)]))
            self.end = step

    def _trim(self, coming: int) -> None:
        """Drop a few of the oldest frames if the log is full: never so many as to be felt."""
        stride = min(self.limit // 64, 64 << 10)
        if self.size() + coming + 2 * stride > self.limit:
            # The newest frame stays, since it tells how many there have been.
            stop = self._stop_to_free(4 * (stride + coming), min(self._floor(), self.end - 1))
            if stop > self.oldest:
                self._database.write(
                    ("DELETE FROM frames WHERE step < ?", [(stop,)]),
                    ("DELETE FROM changes WHERE step < ?", [(stop,)]),
                )
                self.oldest = stop
        self._next_trim = self.written + coming + stride

    def _stop_to_free(self, size: int, floor: int) -> int:
        each = self._database.value("SELECT length(body) FROM frames WHERE step = ?", self.oldest)
        return min(self.oldest + size // (each or size) + 1, floor)

    def size(self) -> int:
        pages: int = self._database.value("PRAGMA page_count")
        free: int = self._database.value("PRAGMA freelist_count")
        return (pages - free) * PAGE_BYTES

    def status(self) -> dict[str, int]:
        return {"oldest_step": self.oldest, "bytes": self.size(), "limit": self.limit}
