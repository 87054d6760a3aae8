"""How kernels reach memory that NumPy owns: typed pointers, and records with named fields.

One kernel call serves any number of blocks, so it is handed addresses rather than arrays. Whoever
stores an address must keep its array alive.
"""

import math
import platform
from collections.abc import Callable
from typing import Any, ClassVar, Protocol, TypeVar, get_type_hints

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)
from numpy.typing import DTypeLike, NDArray

from horde.engine import kernel
from horde.engine.lanes import INDICES, LANES, LANES_TYPE, Lanes, call_llvm, fill, instruction

CACHE_LINE = 64


class Floats(Protocol):
    """A pointer to float32."""

    def __getitem__(self, index: int) -> float: ...
    def __setitem__(self, index: int, value: float) -> None: ...


class Ints(Protocol):
    """A pointer to int32."""

    def __getitem__(self, index: int) -> int: ...
    def __setitem__(self, index: int, value: int) -> None: ...


class Words(Ints, Protocol):
    """A pointer to int64."""


_FLOATS, _INTS, _WORDS = map(types.CPointer, (types.float32, types.int32, types.int64))
_I32, _I64, _BYTES = ir.IntType(32), ir.IntType(64), ir.IntType(8).as_pointer()


def zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Return zeros that start on a cache line, and may be overrun by one load of lanes."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 2 * CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, offset=-raw.ctypes.data % CACHE_LINE)


def copy(array: NDArray[Any]) -> NDArray[Any]:
    """Return a copy that is laid out as `zeros` does."""
    result = zeros(array.shape, array.dtype)
    result[...] = array
    return result


class _RecordType(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, fields: dict[str, tuple[Any, int]]) -> None:
        super().__init__(name)
        self.fields = fields


@register_model(_RecordType)
class _RecordModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, record: _RecordType) -> None:
        super().__init__(manager, record, _BYTES)


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _RecordType

    def generic_resolve(self, record: _RecordType, name: str) -> Any:
        return record.fields[name][0] if name in record.fields else None


def _field(context: Any, builder: Any, record: _RecordType, base: Any, name: str) -> Any:
    kind, offset = record.fields[name]
    pointer = builder.gep(base, [_I64(offset)])
    return builder.bitcast(pointer, context.get_value_type(kind).as_pointer())


@lower_getattr_generic(_RecordType)  # type: ignore[untyped-decorator]
def _get(context: Any, builder: Any, record: _RecordType, base: Any, name: str) -> Any:
    return builder.load(_field(context, builder, record, base, name), align=4)


@lower_setattr_generic(_RecordType)  # type: ignore[untyped-decorator]
def _set(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    record, source = signature.args
    value = context.cast(builder, values[1], source, record.fields[name][0])
    builder.store(value, _field(context, builder, record, values[0], name), align=4)


_FIELD_KINDS: dict[Any, tuple[Any, Any]] = {
    int: (types.int64, np.int64),
    float: (types.float64, np.float64),
    Floats: (_FLOATS, np.int64),
    Ints: (_INTS, np.int64),
    Words: (_WORDS, np.int64),
    Lanes: (LANES_TYPE, (np.float32, LANES)),
}


class Record:
    """A layout, declared by annotations: `dtype` to NumPy, attributes to kernels."""

    dtype: ClassVar[np.dtype[np.void]]
    names: ClassVar[tuple[str, ...]]
    kind: ClassVar[_RecordType]

    def __init_subclass__(cls) -> None:
        hints = get_type_hints(cls)
        kinds = {name: _FIELD_KINDS[hints[name]] for name in cls.__annotations__}
        cls.names = tuple(kinds)
        cls.dtype = np.dtype([(name, stored) for name, (_, stored) in kinds.items()])
        offsets: Any = cls.dtype.fields or {}
        fields = {name: (kind, offsets[name][1]) for name, (kind, _) in kinds.items()}
        cls.kind = _RecordType(f"{cls.__module__}.{cls.__name__}", fields)


R = TypeVar("R", bound=Record)
Pointer = TypeVar("Pointer", Floats, Ints, Words)


def reader(record: type[R]) -> Callable[[int, int], R]:
    """Return the kernel function (address, i) → the i-th `record` from that address."""

    def emit(builder: Any, address: Any, index: Any) -> Any:
        offset = builder.mul(index, _I64(record.dtype.itemsize))
        return builder.gep(builder.inttoptr(address, _BYTES), [offset])

    function: Callable[[int, int], R] = instruction(record.kind, types.int64, types.int64)(emit)
    return function


class _Skip(Protocol):
    def __call__(self, pointer: Pointer, count: int, /) -> Pointer: ...


def _skip(_: Any, pointer: Any, count: Any) -> Any:
    return pointer(pointer, types.int64), lambda _, builder, __, a: builder.gep(a[0], [a[1]])


def _lanes_at(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), LANES_TYPE.llvm.as_pointer())


def _gather(builder: Any, values: Any, indices: Any) -> Any:
    """Lanes mostly read one and the same value, which then takes one load."""
    cell = cgutils.alloca_once(builder, LANES_TYPE.llvm)
    wanted = builder.load(builder.bitcast(indices, INDICES.as_pointer()), align=4)
    differing = builder.icmp_signed("!=", wanted, fill(builder, builder.load(indices)))
    word = builder.bitcast(differing, ir.IntType(LANES))

    def value(i: int) -> Any:
        return builder.load(builder.gep(values, [builder.load(builder.gep(indices, [_I64(i)]))]))

    with builder.if_else(cgutils.is_null(builder, word)) as (alike, otherwise):
        with alike:
            builder.store(fill(builder, value(0)), cell)
        with otherwise:
            result = LANES_TYPE.llvm(ir.Undefined)
            for i in range(LANES):
                result = builder.insert_element(result, value(i), _I32(i))
            builder.store(result, cell)
    return builder.load(cell)


def _prefetch(builder: Any, pointer: Any, index: Any) -> None:
    line = builder.bitcast(builder.gep(pointer, [index]), _BYTES)
    read, keep_close, data = _I32(0), _I32(3), _I32(1)
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), line, read, keep_close, data)


skip: _Skip = intrinsic(_skip)  # pointer + count
floats_at: Callable[[int], Floats] = instruction(_FLOATS, types.int64)(
    lambda builder, address: builder.inttoptr(address, ir.FloatType().as_pointer())
)
load: Callable[[Floats, int], Lanes] = instruction(LANES_TYPE, _FLOATS, types.int64)(
    lambda builder, pointer, index: builder.load(_lanes_at(builder, pointer, index), align=4)
)
store: Callable[[Floats, int, Lanes | float], None] = instruction(
    types.void, _FLOATS, types.int64, LANES_TYPE
)(lambda builder, pointer, i, value: builder.store(value, _lanes_at(builder, pointer, i), align=4))
gather: Callable[[Floats, Ints], Lanes] = instruction(LANES_TYPE, _FLOATS, _INTS)(_gather)
prefetch: Callable[[Floats, int], None] = instruction(types.void, _FLOATS, types.int64)(_prefetch)


@kernel.inline
def floats_of(array: NDArray[np.float32], index: int) -> Floats:
    """Return a pointer to array[index]."""
    return floats_at(np.int64(array.ctypes.data) + index * array.strides[0])  # type: ignore[arg-type]


# Atomically add one to the int64 at an address, and return what it was.
take_ticket: Callable[[int], int] = instruction(types.int64, types.int64)(
    lambda builder, address: builder.atomic_rmw(
        "add", builder.inttoptr(address, _I64.as_pointer()), _I64(1), "monotonic"
    )
)
# The 64 bits from bit `shift` of the 128-bit number (high, low).
funnel: Callable[[int, int, int], int] = instruction(types.int64, *[types.int64] * 3)(
    lambda builder, high, low, shift: call_llvm(builder, "llvm.fshr.i64", _I64, high, low, shift)
)
lowest_bit: Callable[[int], int] = instruction(types.int64, types.int64)(
    lambda builder, word: builder.cttz(word, ir.IntType(1)(0))
)

# Decaying traces reach denormal numbers, which x86 processors are slow at unless told to flush.
FLUSH_DENORMALS = 0x8040


def _swap_float_mode(builder: Any, mode: Any) -> Any:
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return mode
    cell = cgutils.alloca_once(builder, _I32)
    address = builder.bitcast(cell, _BYTES)
    call_llvm(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), address)
    before = builder.load(cell)
    builder.store(builder.or_(builder.and_(before, _I32(~FLUSH_DENORMALS)), mode), cell)
    call_llvm(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), address)
    return builder.and_(before, _I32(FLUSH_DENORMALS))


# Set this thread's handling of denormals, and return the setting to restore.
swap_float_mode: Callable[[int], int] = instruction(types.int32, types.int32)(_swap_float_mode)
