"""Kernels that keep a feature set's recent vectors, their changes and their inner products."""

import numpy as np
from numpy.typing import NDArray

from horde.learners.engine.layout import RING, SPAN, TAPE, Window, window_at
from horde.learners.simd import kernel
from horde.learners.simd.lanes import LANES, from_bits, lane, splat, where
from horde.learners.simd.pointers import Floats, Words, load, skip, store
from horde.learners.simd.processor import funnel, lowest_bit
from horde.lockstep import Addresses, frames_of


@kernel.inline
def place(window: Window, frame: int, view: int) -> int:
    """Return the index of one vector in the window's per-frame arrays."""
    return (frame & (RING - 1)) * window.views + view


@kernel.inline
def view_of(window: Window, action: int) -> int:
    return action if window.views > 1 else 0


@kernel.inline
def gram_row(window: Window, frame: int, view: int, other: int) -> Floats:
    """Return φ(frame, view)·φ(t, other) for the SPAN frames t that end with `frame`."""
    return skip(window.gram, (place(window, frame, view) * window.views + other) * SPAN)


@kernel.inline
def history_of(window: Window, view: int) -> Words:
    return skip(window.history, 2 * view * window.size)


@kernel.inline
def active_frames(history: Words, row: int, first: int) -> int:
    """Return a word whose bit i says whether feature `row` was active at frame `first` + i."""
    low = (first >> 6) & 1
    return funnel(history[2 * row + 1 - low], history[2 * row + low], first & 63)


@kernel.inner
def _forget_old(window: Window, first: int) -> None:
    """Keep the history of only the SPAN frames before `first`, so that as many more have room."""
    older_half, later = ((first - SPAN) >> 6) & 1, -1 << (first & 63)
    for view in range(window.views):
        history, seen = history_of(window, view), skip(window.seen, view * window.words)
        for i in range(window.words):
            word, left = seen[i], 0
            while word:
                bit = lowest_bit(word)
                word &= word - 1
                halves = skip(history, 2 * (64 * i + bit))
                halves[older_half] &= later
                halves[1 - older_half] &= ~later
                left |= (halves[older_half] | halves[1 - older_half] != 0) << bit
            seen[i] = left
    window.oldest = first - SPAN


@kernel.inner
def _take_back(window: Window, frame: int, view: int) -> None:
    """Empty the place of a frame that was only supposed."""
    at = place(window, frame, view)
    history, active = history_of(window, view), skip(window.active, window.offsets[at])
    for i in range(window.counts[2 * at]):
        history[2 * active[i] + ((frame >> 6) & 1)] &= ~(1 << (frame & 63))


@kernel.inner
def _note_binary(window: Window, frame: int, view: int, rows: NDArray[np.int32]) -> None:
    """Note the active features, which are distinct, and how they differ from the frame before."""
    at, before = place(window, frame, view), place(window, frame - 1, view)
    history, seen = history_of(window, view), skip(window.seen, view * window.words)
    active = skip(window.active, window.offsets[at])
    changed = skip(window.changed, window.offsets[at])
    word, bit = (frame >> 6) & 1, 1 << (frame & 63)
    word_before, bit_before = ((frame - 1) >> 6) & 1, 1 << ((frame - 1) & 63)

    count, came = len(rows), 0
    for i in range(count):
        active[i] = rows[i]
        history[2 * rows[i] + word] |= bit

    # Changes cannot be predicted, so each is written first and then counted or not.
    for i in range(count):
        changed[came] = active[i]
        came += history[2 * active[i] + word_before] & bit_before == 0
    for i in range(came):
        seen[changed[i] >> 6] |= 1 << (changed[i] & 63)

    changes = came
    previous = skip(window.active, window.offsets[before])
    for i in range(window.counts[2 * before]):
        changed[changes] = previous[i]
        changes = min(changes + (history[2 * previous[i] + word] & bit == 0), count)

    signs = skip(window.signs, window.offsets[at])
    for i in range(changes):
        signs[i] = 1.0 if i < came else -1.0
    window.counts[2 * at], window.counts[2 * at + 1] = count, changes


@kernel.inline
def _dot(a: Floats, b: Floats, count: int) -> float:
    total = splat(0.0)
    for i in range(0, count, LANES):
        inside = from_bits((1 << min(count - i, LANES)) - 1)
        total += where(inside, load(a, i) * load(b, i), 0.0)
    result = 0.0
    for i in range(LANES):
        result += lane(total, i)
    return result


@kernel.inner
def _note_products(window: Window, frame: int, view: int, other: int) -> None:
    """Fill one row of inner products. Two binary vectors give the count of features they share."""
    at, first = place(window, frame, view), frame - TAPE
    history, active = history_of(window, other), skip(window.active, window.offsets[at])
    a = b = c = d = splat(0.0)
    for i in range(window.counts[2 * at]):
        frames = active_frames(history, active[i], first)
        a += where(from_bits(frames), 1.0, 0.0)
        b += where(from_bits(frames >> LANES), 1.0, 0.0)
        c += where(from_bits(frames >> 2 * LANES), 1.0, 0.0)
        d += where(from_bits(frames >> 3 * LANES), 1.0, 0.0)
    row = gram_row(window, frame, view, other)
    store(row, 0, a)
    store(row, LANES, b)
    store(row, 2 * LANES, c)
    store(row, 3 * LANES, d)

    reals = window.reals
    if reals:
        newest = skip(window.values, at * reals)
        for i in range(SPAN):
            older = skip(window.values, place(window, first + i, other) * reals)
            row[i] += _dot(newest, older, reals)


@kernel.inner
def _find_room(window: Window, first: int, starts: NDArray[np.int64]) -> int:
    """Return where the lists of a reading fit beside those of the frame before it, or −1.

    Each vector takes one place more than it has active features.
    """
    needed = len(starts) * window.views
    for i in range(len(starts)):
        needed += starts[i, window.vector + window.views] - starts[i, window.vector]
    if needed <= window.offsets[place(window, first - 1, 0)]:
        return 0
    last = place(window, first - 1, window.views - 1)
    after: int = window.offsets[last] + window.counts[2 * last] + 1
    return after if after + needed <= window.capacity else -1


@kernel.inline
def _push(
    window: Window,
    first: int,
    offset: int,
    indices: NDArray[np.int32],
    starts: NDArray[np.int64],
    reals: NDArray[np.float32],
) -> None:
    """Put some frames' features in as frames `first` onwards, with their lists from `offset` on."""
    if first + len(starts) > window.oldest + RING:
        _forget_old(window, first)
    for frame in range(first, window.newest + 1):
        for view in range(window.views):
            _take_back(window, frame, view)
    window.newest = first + len(starts) - 1
    for i in range(len(starts)):
        for view in range(window.views):
            vector = window.vector + view
            rows = indices[starts[i, vector] : starts[i, vector + 1]]
            window.offsets[place(window, first + i, view)] = offset
            offset += len(rows) + 1
            _note_binary(window, first + i, view, rows)
            values = skip(window.values, place(window, first + i, view) * window.reals)
            for j in range(window.reals):
                values[j] = reals[i, window.real_offset + view * window.reals + j]
        for view in range(window.views):
            for other in range(window.views):
                _note_products(window, first + i, view, other)


@kernel.entry
def push(
    windows: Addresses,
    nows: NDArray[np.int64],
    indices: NDArray[np.int32],
    starts: NDArray[np.int64],
    reals: NDArray[np.float32],
) -> int:
    """Put a reading's features in windows[stream], as the frames after that stream's `now`.

    Return −1, or the flat place of a window that needs more capacity. The push can be repeated.
    """
    for stream in range(len(windows)):
        frames, first = frames_of(stream, len(windows), len(starts)), nows[stream] + 1
        own_starts, own_reals = starts[frames.start : frames.stop], reals[frames.start :]
        for number in range(windows.shape[1]):
            window = window_at(windows[stream, number], 0)
            offset = _find_room(window, first, own_starts)
            if offset < 0:
                return int(stream * windows.shape[1] + number)
            _push(window, first, offset, indices, own_starts, own_reals)
    return -1
