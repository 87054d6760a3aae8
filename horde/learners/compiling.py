"""Compile kernels before their first call, in other processes, which hand them over by the cache.

numba compiles one function at a time, and holds the GIL for much of it. So a thread would use only
one core, and would slow down every frame meanwhile.
"""

import gc
import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from importlib import import_module
from itertools import chain
from typing import Any, get_args, get_type_hints

import numba

from horde.resources import memory_limit, usable_cores

_MOST_PROCESSES, _PROCESS_BYTES = 4, 512 << 20
_preparing = threading.Lock()

Address = tuple[str, str, dict[str, int]]  # A kernel's module and name, and the dimensions.


class Typed:
    """A kernel, typed by its annotations and the `dimensions` of its arrays that have several."""

    def __init__(self, kernel: Callable[..., Any], /, **dimensions: int) -> None:
        self.kernel: Any = kernel
        self.address: Address = kernel.__module__, kernel.__name__, dimensions

    @cached_property
    def types(self) -> tuple[Any, ...]:
        return _types(self.kernel.py_func, self.address[2])

    @property
    def is_loaded(self) -> bool:
        return self.types in self.kernel.overloads

    @property
    def is_due_in_cache(self) -> bool:
        """There is a cache, and it lacks this."""
        cache = self.kernel._cache
        return bool(cache.cache_path) and not cache.holds(self.types, self.kernel.targetctx)

    def load(self) -> None:
        """Take it from the cache, or else compile it here."""
        self.kernel.compile(self.types)


def _types(annotated: Any, dimensions: Mapping[str, int]) -> tuple[Any, ...]:
    def of(name: str, hint: Any) -> Any:
        if hint in (bool, int, float):
            return numba.typeof(hint())
        if hasattr(hint, "_fields"):
            return numba.types.BaseTuple.from_types(_types(hint, dimensions), hint)
        while inner := get_args(hint):  # Down to the type of an array's items.
            hint = inner[-1]
        return numba.types.Array(numba.from_dtype(hint), dimensions.get(name, 1), "C")

    return tuple(of(*each) for each in get_type_hints(annotated).items() if each[0] != "return")


def prepare(*groups: Sequence[Typed]) -> None:
    """Return once these kernels are ready. The group that is slowest to compile should come first.

    A group is compiled in one process, which needs to compile what its kernels share only once.
    """
    wanted = [[each for each in group if not each.is_loaded] for group in groups]
    if not any(wanted):
        return
    with _preparing:
        jobs = [[each.address for each in group if each.is_due_in_cache] for group in wanted]
        if any(jobs):
            with suppress(OSError):  # Whatever keeps the others from it, `load` makes up for.
                _compile_elsewhere(list(filter(None, jobs)))
        for each in chain(*wanted):
            each.load()


def _compile_elsewhere(jobs: list[list[Address]]) -> None:
    """The processes draw the jobs' numbers from one pipe."""
    count = min(len(jobs), usable_cores(), _MOST_PROCESSES, memory_limit() // _PROCESS_BYTES)
    command = sys.executable, "-P", "-m", __name__, json.dumps(jobs)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    quiet: Any = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with ExitStack() as stack:
        tickets, writing = os.pipe()
        stack.callback(os.close, tickets)
        with open(writing, "wb") as pipe:
            pipe.write(bytes(range(len(jobs))))
        processes = []
        for _ in range(count):
            process = subprocess.Popen(command, stdin=tickets, env=environment, **quiet)
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        for process in processes:
            process.wait()


def _work(jobs: list[list[Address]]) -> None:
    while ticket := os.read(0, 1):
        for module, name, dimensions in jobs[ticket[0]]:
            Typed(getattr(import_module(module), name), **dimensions).load()


if __name__ == "__main__":
    gc.disable()  # Collections, and tidying up at the end, would take a tenth of the time.
    _work(json.loads(sys.argv[1]))
    os._exit(0)
