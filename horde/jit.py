"""Compile kernels with numba, and cache them where that is safe and possible."""

import hashlib
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite.binding import Linkage
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler as Pipeline
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

PACKAGE = Path(__file__).parent

# For tests: a kernel that reaches outside an array raises IndexError. It is several times slower.
CHECKED = os.environ.get("HORDE_CHECKED") == "1"
_OPTIONS = {"error_model": "numpy", "boundscheck": CHECKED}


class Compiler:
    """Decorators for one family of kernels. `patterns` match the files that extend numba for it.

    A kernel is compiled again when those change, or anything that it reaches by name. Kernels
    release the GIL, divide as NumPy does, and get no flag that would break a test for NaN.
    """

    def __init__(self, *patterns: str) -> None:
        sources = sorted(
            path for pattern in ("jit.py", *patterns) for path in PACKAGE.glob(pattern)
        )
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
        self._folder = _cache_folder(f"kernels-{digest}{'-checked' * CHECKED}")

    def entry(self, function: Function) -> Function:
        """Compile a kernel that Python calls."""
        # numba reads this global setting while it decorates; other users of numba keep theirs.
        theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(self._folder)
        try:
            dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
            if self._folder is not None:
                dispatcher._cache = _CacheByContents(function)
            return cast(Function, dispatcher)
        finally:
            numba.config.CACHE_DIR = theirs

    def inner(self, function: Function) -> Function:
        """Compile a function that only other kernels call. It must not allocate arrays."""
        return _compile_once(function)

    def inline(self, function: Function) -> Function:
        """As `inner`, for a small function that must dissolve into its caller's loop."""
        return _compile_once(function, forceinline=True)

    def summing(self, function: Function) -> Function:
        """As `inline`, for a loop that may add its terms in another order, always the same."""
        return _compile_once(function, forceinline=True, fastmath={"reassoc", "contract"})

    def adopt(self, function: Function) -> None:
        """Let kernels call a plain Python function, as if it were `inline`."""
        register_jitable(**_OPTIONS, forceinline=True, _nrt=False, pipeline_class=_InnerPipeline)(
            function
        )


class _CacheByContents(FunctionCache):  # type: ignore[misc]
    """numba's own goes by the date of the kernel's file, and misses edits to what it calls."""

    def holds(self, types: Any, context: Any) -> bool:
        self._find_file()
        return self._cache_file.load(self._index_key(types, context.codegen())) is not None

    def load_overload(self, *arguments: Any) -> Any:
        self._find_file()
        return super().load_overload(*arguments)

    def _find_file(self) -> None:
        function = self._py_func
        digest = hashlib.sha256("\n".join(_contents(function, set())).encode()).hexdigest()
        name = f"{function.__name__}-{digest[:16]}-{sys.implementation.cache_tag}"
        # Above numba's folder for the source's path, so that a moved installation keeps its cache.
        self._cache_file = IndexDataCacheFile(os.path.dirname(self._cache_path), name, digest)


def _contents(value: Any, seen: set[int]) -> Iterator[str]:
    """Spell out a kernel and all that it reaches, without comments or line numbers."""
    value = getattr(value, "py_func", None) or getattr(value, "_defn", value)
    if isinstance(value, tuple | list | dict):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _contents(item, seen)
    elif isinstance(value, int | float | str | np.generic | np.ndarray | None):
        yield repr(value)
    elif isinstance(value, type):
        yield f"{value.__name__} {getattr(value, 'dtype', '')} {getattr(value, '_fields', '')}"
    elif isinstance(value, FunctionType) and id(value) not in seen:
        seen.add(id(value))
        if value.__module__.partition(".")[0] not in ("numba", "numpy", "llvmlite"):
            yield from _code(value.__code__, value, seen)
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            yield from _contents([cells, value.__defaults__, value.__annotations__], seen)


def _code(code: CodeType, function: FunctionType, seen: set[int]) -> Iterator[str]:
    yield f"{code.co_code.hex()} {code.co_names}"
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code(constant, function, seen)
        elif constant is None or constant is not function.__doc__:
            yield from _contents(constant, seen)
    for name in filter(function.__globals__.__contains__, code.co_names):
        named = function.__globals__[name]
        if isinstance(named, ModuleType) and named.__name__.startswith(__package__):
            named = [vars(named).get(attribute) for attribute in code.co_names]
        yield from _contents(named, seen)


class _LinkedOnly(JITCodeLibrary):  # type: ignore[misc]
    """Code that is only ever linked into its callers, and so need not be optimised or emitted."""

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for function in self._final_module.functions:
            if not function.is_declaration:
                if function.linkage == Linkage.external:
                    self._shared_module.get_function(function.name).linkage = "linkonce_odr"
                function.linkage = "available_externally"


class _InnerPipeline(Pipeline):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _LinkedOnly(self.state.targetctx.codegen(), function.__name__)
        return super().compile_extra(function)


def _compile_once(function: Function, **options: object) -> Function:
    """numba would compile a function anew for every constant that it is called with."""
    # Reference counts on array views, which `_nrt` turns off, cost more than the arithmetic.
    options |= {
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
        "_nrt": False,
        "no_rewrites": True,
    }
    dispatcher = numba.njit(**_OPTIONS, **options, pipeline_class=_InnerPipeline)(function)
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda types, keywords: resolve(
        tuple(map(numba.types.unliteral, types)), keywords
    )
    return cast(Function, dispatcher)


def _cache_folder(name: str) -> Path | None:
    """Return the first writable place for compiled kernels, or None to compile at every start."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for parent in (
        os.environ.get("HORDE_CACHE_DIR"),
        PACKAGE / "__pycache__",
        f"{user_cache}/horde",
    ):
        if parent is None or not os.path.isabs(parent):
            continue
        folder = Path(parent, name)
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError:
            continue
        if os.access(folder, os.W_OK):
            return folder
    return None
