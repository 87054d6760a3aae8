"""Turn frames into signals and feature vectors, for every question and feature set in one call.

A row of `parts` is (kind, first feature, first "missing" feature, address, inputs, tilings, cells),
and a part of kind END closes a vector. Tiles also take the next rows of `axes`, one per joint input
or one for all of `each`: (address, low, bins per unit, bins, cells, stride).

Subscripts are cast to unsigned in the hot loops, which spares numba's test for negative ones.
"""

import numpy as np
from numpy.typing import NDArray

from horde.expressions.kernel import Memory, Rows, gather, run
from horde.jit import Compiler
from horde.lockstep import Addresses, doubles_at

compiler = Compiler()

Indices = NDArray[np.int32]
Singles = NDArray[np.float32]

PART, AXIS = 7, 6
EACH, JOINT, HASHED, ONE_HOT, REAL, INDICES, BIAS, END = range(8)

LARGEST_REAL = 1e15  # Its square still fits in a float32.


_MIXER = np.uint64(0x9E3779B97F4A7C15)


@compiler.inline
def _locate(x: float, axes: Memory, axis: int, tilings: int) -> tuple[int, int]:
    """Return x's bin, and the least offset, in tilings, that moves it into the next tile."""
    row = np.uint32(axis)
    position, bins = (x - axes[row, 1]) * axes[row, 2], axes[row, 3]
    if position >= bins:
        return int(bins) - 1, 1
    if position <= 0:
        return 0, tilings
    whole = int(position)
    return whole, tilings - int((position - whole) * tilings)


@compiler.inline
def _each(memory: Memory, part: Indices, axes: Memory, axis: int, out: Indices, n: int) -> int:
    first, missing, address, tilings, cells = part[1], part[2], part[3], part[5], part[6]
    for i in range(part[4]):
        x = memory[np.uint32(address + i)]
        if x != x:
            out[n] = missing + i
            n += 1
            continue
        whole, threshold = _locate(x, axes, axis, tilings)
        tile, at = first + i * tilings * cells + whole, np.uint64(n)
        for k in range(tilings):
            out[at + np.uint64(k)] = tile + k * cells + (np.int32(k) >= np.int32(threshold))
        n += tilings
    return n


@compiler.inline
def _joint(memory: Memory, part: Indices, axes: Memory, axis: int, out: Indices, n: int) -> int:
    """Here `cells` is the number of features in one tiling, hashed or not."""
    is_hashed = part[0] == HASHED
    first, inputs, tilings, cells = part[1], part[4], part[5], part[6]
    start = n
    for i in range(inputs):
        if np.isnan(memory[np.uint32(axes[np.uint32(axis + i), 0])]):
            out[n] = part[2] + i
            n += 1
    if n > start:
        return n
    codes = out[n:]
    for k in range(tilings):
        codes[k] = k
    for i in range(inputs):
        row = np.uint32(axis + i)
        whole, threshold = _locate(memory[np.uint32(axes[row, 0])], axes, int(row), tilings)
        width, stride = int(axes[row, 4]), int(axes[row, 5])
        for k in range(tilings):
            offset = np.uint32(k * stride) % np.uint32(tilings)
            tile = whole + (np.int32(offset) >= np.int32(threshold))
            codes[k] = codes[k] * width + tile
        if is_hashed:
            _scramble(codes[:tilings])
    if is_hashed:  # Each tiling has a part of the table to itself, so they never collide.
        for k in range(tilings):
            codes[k] = k * cells + ((np.int64(np.uint32(codes[k])) * cells) >> 32)
    for k in range(tilings):
        codes[k] += first
    return int(n + tilings)


@compiler.inner
def _scramble(codes: Indices) -> None:
    for k in range(len(codes)):
        mixed = np.uint64(np.int64(codes[k]) + 1) * _MIXER
        codes[k] = ((mixed ^ (mixed >> np.uint64(32))) * _MIXER) >> np.uint64(32)


@compiler.inline
def _one_hot(memory: Memory, part: Indices, out: Indices, n: int) -> int:
    inputs, cells = part[4], part[6]
    for i in range(inputs):
        x = memory[part[3] + i]
        out[n + i] = part[1] + i * cells + int(x) if 0 <= x < cells else part[2] + i
    return int(n + inputs)


@compiler.inline
def _real(memory: Memory, part: Indices, reals: Singles, out: Indices, n: int) -> int:
    for i in range(part[4]):
        x = memory[np.uint32(part[3] + i)]
        if abs(x) <= LARGEST_REAL:
            reals[i] = x
        else:
            reals[i] = 0
            out[n] = part[2] + i
            n += 1
    return n


@compiler.inline
def _indices(active: Indices, first: int, seen: NDArray[np.uint8], out: Indices, n: int) -> int:
    """An index that the client lists twice is still one binary feature."""
    for i in range(len(active)):
        index = np.uint32(active[i])
        if not seen[index]:
            seen[index] = 1
            out[np.uint64(n)] = first + index
            n += 1
    for i in range(len(active)):
        seen[np.uint32(active[i])] = 0
    return n


@compiler.entry
def read_frames(
    inputs: Memory,
    active: Indices,
    spans: NDArray[np.int64],
    commit: bool,
    memories: Addresses,
    cells: int,
    program: Rows,
    columns: NDArray[np.uint32],
    exact_columns: NDArray[np.uint32],
    parts: Rows,
    axes: Memory,
    seen: NDArray[np.uint8],
    signals: Singles,
    exact: Memory,
    out: Indices,
    starts: NDArray[np.int64],
    reals: Singles,
) -> None:
    """Fill the last five arguments, for as many frames as `signals` has rows.

    `spans[frame, sensor]` is where that sensor's indices lie in `active`, or -1 if it is missing.
    Each stream has one of the `memories`, of so many `cells`.
    """
    n = 0
    for frame in range(len(signals)):
        memory = doubles_at(memories[frame * len(memories) // len(signals)], (cells,))
        for i in range(inputs.shape[1]):
            memory[i] = inputs[frame, i]
        run(memory, program, commit)
        gather(memory, columns, signals[frame])
        gather(memory, exact_columns, exact[frame])
        vector = axis = real = 0
        starts[frame, 0] = n
        for row in range(len(parts)):
            part = parts[row]
            kind = part[0]
            if kind == EACH:
                n = _each(memory, part, axes, axis, out, n)
                axis += 1
            elif kind <= HASHED:
                n = _joint(memory, part, axes, axis, out, n)
                axis += part[4]
            elif kind == ONE_HOT:
                n = _one_hot(memory, part, out, n)
            elif kind == REAL:
                n = _real(memory, part, reals[frame, real:], out, n)
                real += part[4]
            elif kind == END:
                vector += 1
                starts[frame, vector] = n
            elif kind == INDICES and spans[frame, part[3], 0] >= 0:
                listed = active[spans[frame, part[3], 0] : spans[frame, part[3], 1]]
                n = _indices(listed, part[1], seen, out, n)
            else:
                out[n] = part[1] if kind == BIAS else part[2]
                n += 1
