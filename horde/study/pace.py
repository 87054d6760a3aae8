"""How a study shares the machine: with one BLAS thread, and never at the robot's expense."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from functools import cache
from typing import Any, Generic, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")

_STEP_SECONDS = 0.0003  # About how long a step takes.
_lock = threading.Lock()
_limits: list[list[int]] = []  # For each `one_thread` that is open, the threads before it.


@cache
def _libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set_threads(counts: list[int]) -> None:
    """threadpoolctl heeds only the thread that first sets a limit, while that one lives."""

    def apply() -> None:
        for library, count in zip(_libraries(), counts, strict=True):
            library.set_num_threads(count)

    if counts != _threads():
        (setter := threading.Thread(target=apply)).start()
        setter.join()


def _threads() -> list[int]:
    return [library.num_threads for library in _libraries()]


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep BLAS to the calling thread, and NumPy quiet about missing values.

    The limit holds for the whole process, so it is lifted when the last user leaves.
    """
    with _lock:
        _limits.append(_threads())
        _set_threads([1] * len(_libraries()))
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        with _lock:
            _set_threads(_limits.pop())


class Job(threading.Thread, Generic[Result]):
    """Work on a thread of its own, which stands still at each `give_way` while `busy()`."""

    def __init__(self, work: Callable[[], Result], busy: Callable[[], bool]) -> None:
        super().__init__(name="horde-study", daemon=True)
        self.future: Future[Result] = Future()
        self.busy, self.cancelled = busy, False
        self._work = work
        self.start()

    def run(self) -> None:
        try:
            with one_thread():
                result = self._work()
            self.future.set_result(result)
        except BaseException as error:
            self.future.set_exception(error)
        finally:
            del self._work, self.busy  # They hold the frames that were studied.


def give_way() -> None:
    """Leave the interpreter to a step that is under way. Outside a `Job` this does nothing."""
    job = threading.current_thread()
    if isinstance(job, Job):
        while job.busy() and not job.cancelled:
            time.sleep(_STEP_SECONDS)
        if job.cancelled:
            raise CancelledError
