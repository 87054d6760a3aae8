"""How one call of a kernel serves several robots, each of which has state of its own.

The kernel gets one address for each stream. The batch's frames are the first stream's, then as many
of the next one's, and so on: in practice many frames of one stream, or one frame each of many.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numba import types
from numba.core.cgutils import unpack_tuple
from numba.extending import intrinsic
from numpy.typing import NDArray

from horde.jit import Compiler

Addresses = NDArray[np.int64]
Stream = TypeVar("Stream")

compiler = Compiler()


def only(address: int) -> Addresses:
    return np.array([address], np.int64)


def joined(rows: Sequence[Any]) -> Addresses:
    """Join the streams' rows, thrice as fast as `np.concatenate`."""
    return np.ndarray((len(rows), *rows[0].shape[1:]), np.int64, bytearray().join(rows))


def gathered(
    row_of: Callable[[Stream], Addresses], first: Stream, others: Sequence[Stream]
) -> Addresses:
    """Each stream keeps its row as an array, so that one alone costs no copy."""
    return joined([row_of(first), *map(row_of, others)]) if others else row_of(first)


@compiler.inline
def frames_of(stream: int, streams: int, frames: int) -> range:
    """Return the places in a batch of one stream's frames."""
    share = frames // streams
    return range(stream * share, (stream + 1) * share)


def _reader(item: Any) -> Any:
    """Return the kernel function (address, shape) → the array of such items that lies there."""

    def typed(_: Any, address: Any, shape: Any) -> Any:
        kind = types.Array(item, len(shape), "C")

        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            array, lengths = (
                context.make_array(kind)(context, builder),
                unpack_tuple(builder, values[1]),
            )
            strides = [context.get_constant(types.intp, item.bitwidth // 8)]
            for length in reversed(lengths[1:]):
                strides.insert(0, builder.mul(strides[0], length))
            data = builder.inttoptr(values[0], array.data.type)
            context.populate_array(
                array, data=data, shape=lengths, strides=strides, itemsize=strides[-1], meminfo=None
            )
            return array._getvalue()

        return kind(types.int64, types.UniTuple(types.intp, len(shape))), generate

    return intrinsic(typed)


# Whoever gives an address must keep its array alive.
doubles_at: Callable[[int, tuple[int, ...]], NDArray[np.float64]] = _reader(types.float64)
words_at: Callable[[int, tuple[int, ...]], NDArray[np.int64]] = _reader(types.int64)
