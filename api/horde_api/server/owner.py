"""The one thread that touches the Horde. Everything else asks it, and robots go first."""

import asyncio
import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, TypeVar

from horde.errors import HordeError
from horde_api.server.refusals import Refusal, without_traceback
from horde_api.server.shared_loop import SharedLoop

if TYPE_CHECKING:
    from horde import Horde

T = TypeVar("T")
_Outcome = Future[Any] | asyncio.Future[Any]
_Job = tuple[Callable[["Horde"], Any], _Outcome]

_TEND_SECONDS = 0.2
_TURN_SECONDS = 0.002
_GIVE_WAY_SECONDS = 0.005
_PASSED_OVER_SECONDS = 0.02  # For no longer may a busy fleet's frames keep all other jobs waiting.
_PASSES_TO_QUEUE = 2  # Of the event loop, from a frame's arrival until its job is queued.

logger = logging.getLogger("horde")


class Owner:
    """Opens the horde, runs jobs on it one at a time, tends it, and closes it.

    Between jobs it runs `loop`, on which its coroutines are to be awaited.
    """

    def __init__(self, open_horde: Callable[[], "Horde"]) -> None:
        self.opened: Future[None] = Future()
        self.closed: Future[None] = Future()
        self.failure: Callable[[], str | None] = lambda: None  # The horde's, once it is open.
        self._open_horde = open_horde
        self._robot_jobs: deque[_Job] = deque()
        self._other_jobs: deque[_Job] = deque()
        self._robot_waiting = 0
        self._stopping = False
        self._last_error = ""
        self._tend_is_due = False
        self._queueing = threading.Lock()
        self._shared = SharedLoop()
        self.loop = self._shared.loop
        self._thread = threading.Thread(target=self._run, name="horde-owner", daemon=True)

    def start(self) -> None:
        self._call_for_tending()
        self._shared.start()
        self._thread.start()

    def stop(self) -> None:
        """Finish the jobs already queued, then close the horde, which saves it, and the loop."""
        with self._queueing:
            self._stopping = True
        self._shared.interrupt()
        self._thread.join()
        self._shared.close()
        self.closed.result()

    def check_ready(self) -> None:
        if self._stopping or self.closed.done():
            raise Refusal(503, "the server is shutting down")
        if not self.opened.done():
            raise Refusal(503, "the server is warming up and recovering; wait for /readyz")

    def submit(self, job: Callable[["Horde"], T], robot: bool = False) -> Future[T]:
        """Queue a job, from any thread."""
        future: Future[T] = Future()
        with self._queueing:
            self._queue((job, future), robot)
            self._shared.interrupt()
        return future

    def _queue(self, job: _Job, robot: bool) -> None:
        self.check_ready()
        (self._robot_jobs if robot else self._other_jobs).append(job)

    async def run(self, job: Callable[["Horde"], T], robot: bool = False) -> T:
        """Run a job between frames. Keep it short: the next frame waits for it."""
        future: asyncio.Future[T] = self.loop.create_future()
        self._queue((job, future), robot)
        self.loop.stop()
        self._robot_waiting += robot
        try:
            return await future
        finally:
            self._robot_waiting -= robot

    async def run_in_turns(self, job: Callable[["Horde"], Generator[None, None, T]]) -> T:
        """Run a long job, which yields wherever frames and other jobs may get in between."""
        steps: Generator[None, None, T] | None = None

        def turn(horde: "Horde") -> list[T]:
            nonlocal steps
            steps = steps or job(horde)
            end = time.monotonic() + _TURN_SECONDS
            try:
                while time.monotonic() < end:
                    next(steps)
            except StopIteration as stop:
                return [stop.value]
            return []

        while not (result := await self.run(turn)):
            pass
        return result[0]

    def give_way(self) -> None:
        """Leave the interpreter to the robot for a moment. For long work on other threads."""
        time.sleep(_GIVE_WAY_SECONDS if self._robot_waiting else 0)

    def _run(self) -> None:
        try:
            with self._open_horde() as horde:
                self.failure = horde.failure
                self.opened.set_result(None)
                self._serve(horde)
        except BaseException as error:
            if self.opened.done():
                self.closed.set_exception(error)
            else:
                self.closed.set_result(None)
                self.opened.set_exception(error)
        else:
            self.closed.set_result(None)

    def _serve(self, horde: "Horde") -> None:
        robots, others = self._robot_jobs, self._other_jobs
        done = None
        others_turn_at = math.inf
        while True:
            with self._shared as loop:
                if done is not None:
                    _settle(*done)
                    done = None
                if robots or others or self._tend_is_due:
                    # Send that reply first, and let in any frame that has come.
                    for _ in range(1 if robots else _PASSES_TO_QUEUE):
                        loop.stop()
                        loop.run_forever()
                while not (robots or others or self._tend_is_due):
                    if self._stopping and not (robots or others):
                        return
                    loop.run_forever()
            if self._tend_is_due:
                self._tend_is_due = False
                self._tend(horde)
            if robots and others:
                others_turn_at = min(others_turn_at, time.monotonic() + _PASSED_OVER_SECONDS)
            if others and (not robots or time.monotonic() >= others_turn_at):
                done, others_turn_at = _do(*others.popleft(), horde), math.inf
            elif robots:
                done = _do(*robots.popleft(), horde)

    def _call_for_tending(self) -> None:
        self._tend_is_due = True
        self.loop.call_later(_TEND_SECONDS, self._call_for_tending)
        self.loop.stop()

    def _tend(self, horde: "Horde") -> None:
        try:
            horde.tend()
        except Exception as error:
            # A full disk fails the same way five times a second: say so once.
            if str(error) != self._last_error:
                self._last_error = str(error)
                logger.error("%s", error, exc_info=not isinstance(error, HordeError))


def _do(
    job: Callable[["Horde"], Any], future: _Outcome, horde: "Horde"
) -> tuple[_Outcome, Any, Exception | None]:
    try:
        return future, None if future.cancelled() else job(horde), None
    except HordeError as error:
        return future, None, without_traceback(error)
    except Exception as error:
        return future, None, error


def _settle(future: _Outcome, result: Any, error: Exception | None) -> None:
    if future.cancelled():
        return
    if error is None:
        future.set_result(result)
    else:
        future.set_exception(error)
