"""An event loop that the horde's thread runs between its jobs.

Handing a frame to another thread, and its reply back, costs more than learning it. But a job may
take seconds, while pings and health checks must be answered. So a second thread stands by, and
runs the loop whenever the first has been away from it for a while.
"""

import asyncio
import threading

_AWAY_SECONDS = 0.01


class SharedLoop:
    """Inside a `with`, the calling thread has the loop to itself. Only one thread may do that."""

    def __init__(self) -> None:
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self.loop = self._runner.get_loop()
        self._held = threading.Lock()
        self._wanted = False
        self._visits = 0
        self._closing = threading.Event()
        self._stand_in = threading.Thread(target=self._stand_by, name="horde-web", daemon=True)

    def start(self) -> None:
        self._stand_in.start()

    def close(self) -> None:
        """Cancel what is left on the loop. Nobody may enter any more."""
        with self:
            self._closing.set()
        self._stand_in.join()

    def interrupt(self) -> None:
        """Have `run_forever` return, from any thread."""
        self.loop.call_soon_threadsafe(self.loop.stop)

    def __enter__(self) -> asyncio.AbstractEventLoop:
        self._wanted = True
        if not self._held.acquire(blocking=False):
            self.interrupt()
            self._held.acquire()
        return self.loop

    def __exit__(self, *_: object) -> None:
        self._visits += 1
        self._wanted = False
        self._held.release()

    def _stand_by(self) -> None:
        visits = self._visits
        while not self._closing.wait(_AWAY_SECONDS):
            if visits == self._visits and self._held.acquire(blocking=False):
                while not (self._wanted or self._closing.is_set()):
                    self.loop.run_forever()
                self._held.release()
            visits = self._visits
        with self._held:
            self.loop.stop()
            self.loop.run_forever()  # An `interrupt` that is left over would cut the rest short.
            self._runner.close()
