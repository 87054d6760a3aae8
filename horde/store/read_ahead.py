"""Keep the copying that a checkpoint needs off the robot's thread.

A snapshot borrows the live weights, and the step that is about to change a block has to copy it
first unless it has been read by then. All blocks change within one tape of steps, and a disk may
be slower than that. So a thread takes parts ahead of the writer, but no further ahead than the
stream makes necessary: with no frames coming, only a small share is ever held.
"""

import queue
import threading
from collections.abc import Callable, Iterator

from horde.engine.layout import TAPE
from horde.learner import Part
from horde.protocols import Saved

MARGIN_STEPS = 4


class ReadAhead:
    """A snapshot of about `size` bytes. `step` returns the stream's step, on any thread."""

    def __init__(self, snapshot: Saved, size: int, step: Callable[[], int]) -> None:
        self.context = snapshot.context
        self._snapshot = snapshot
        self._size = size
        self._step, self._first_step = step, step()
        self._parts: queue.SimpleQueue[Part | Exception | None] = queue.SimpleQueue()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._read, name="horde-snapshot", daemon=True)
        self._thread.start()

    def _read(self) -> None:
        taken = 0
        try:
            for part in self._snapshot.parts():
                self._parts.put(part)
                taken += sum(array.nbytes for array in part.arrays.values())
                while not (self._parts.empty() or taken < self._owed() or self._closed.is_set()):
                    self._closed.wait(0.002)
                if self._closed.is_set():
                    break
        except Exception as error:
            self._parts.put(error)
        self._parts.put(None)

    def _owed(self) -> float:
        return self._size * (self._step() - self._first_step + MARGIN_STEPS) / TAPE

    def parts(self) -> Iterator[Part]:
        while (part := self._parts.get()) is not None:
            if isinstance(part, Exception):
                raise part
            yield part

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        self._snapshot.close()
