"""Fold a block's tape into its big arrays, over just the rows that it touches.

A binary feature is active in a few spells of frames, so its row gains, per spell, the difference
of two prefix sums of the coefficients that `rewind` finds.
"""

from horde.engine import kernel
from horde.engine.counters import carry_over
from horde.engine.lanes import LANES, absolute, bits, from_bits, splat, where
from horde.engine.layout import SECOND, TAPE, THETA, TRACE, Block, Work, window_at
from horde.engine.memory import funnel, load, lowest_bit, prefetch, skip, store
from horde.engine.projection import LINES_AHEAD, rows_of, slot_of, sum_rows
from horde.engine.rewind import (
    COEFFICIENTS,
    NEGLIGIBLE,
    OF_SECOND,
    OF_TRACE,
    coefficient,
    inside,
    padded,
    rewind,
    tabulate,
)
from horde.engine.sharing import agree, first_carrier, join_if_equal, split
from horde.engine.tape import marks_of
from horde.engine.window import history_of, place, spells, view_of

_CACHED_LANES = 32_768  # 128 KB


@kernel.inner
def fold(block: Block, now: int, work: Work) -> None:
    """Bring the big arrays up to frame `now`, and start an empty tape there."""
    n = now - block.start
    if n == 0:
        return
    for chunk in range(block.chunks):
        rewind(block, chunk, n, work)
        carry_over(block, chunk)

    leader = first_carrier(block)
    alike = agree(block, coefficient(block, work, TRACE, OF_TRACE), leader)
    for k in range(n):
        alike = alike and agree(block, coefficient(block, work, TRACE, k), leader)
    if block.shared and not alike:
        split(block, work)
    if block.shared:
        for k in range(COEFFICIENTS):
            row = coefficient(block, work, TRACE, k)
            store(row, 0, where(from_bits(1), row[leader], 0.0))

    # Each vector draws on the old values of those after it.
    for vector in (THETA, SECOND, TRACE):
        if vector != SECOND or block.gradient or block.provisional:
            for action in range(block.valued):
                if (vector == THETA and action == 0) or block.slots < block.valued:
                    _list_window(block, action, n, work)
                _fold_vector(block, vector, action, n, work)
    if alike and not block.shared:
        join_if_equal(block, leader, work)

    block.start = now
    for i in range(3 * block.valued * 2):
        block.stamps[i] = -1
    if block.marked:
        for chunk in range(block.chunks):
            for action in range(block.valued):
                store(marks_of(block, chunk, action), 0, 0.0)


@kernel.inner
def _list_window(block: Block, action: int, n: int, work: Work) -> None:
    """List the binary rows that the window or any trace touches, each with its frames."""
    window = window_at(block.window, 0)
    view, words = view_of(window, action), window.words
    history, seen = history_of(window, view), skip(window.seen, view * words)
    in_window, start = funnel(0, -1, TAPE - n), block.start
    rows, frames, count = work.window_rows, work.window_spells, 0
    for i in range(words):
        word = seen[i]
        for slot in range(block.slots):
            word |= block.live[slot * words + i]
        while word:
            row = 64 * i + lowest_bit(word)
            word &= word - 1
            rows[count], frames[count] = row, spells(history, row, start) & in_window
            count += 1
    work.listed = count


@kernel.inner
def _fold_vector(block: Block, vector: int, action: int, n: int, work: Work) -> None:
    """Add one action's feature vectors to one vector.

    With general features all actions share a slot: the first takes the old vectors' part, and the
    last decides which rows of the trace are still live.
    """
    window, slot = window_at(block.window, 0), slot_of(block, action)
    first, last = block.slots > 1 or action == 0, block.slots > 1 or action == block.valued - 1
    used = tabulate(block, vector, action, n, rows_of(block, vector, slot)[1], work)
    carries = first and _carries(block, vector, work)
    prunes = last and vector == TRACE

    # Whether a row is wanted cannot be predicted, so each is written first and then counted or not.
    live, all_live = skip(block.live, slot * window.words), carries or prunes
    rows, row_spells, count = work.rows, work.spells, 0
    listed_rows, listed_spells = work.window_rows, work.window_spells
    for i in range(work.listed):
        row, frames = listed_rows[i], listed_spells[i]
        touched = frames & used != 0
        rows[count], row_spells[count] = row, frames * touched
        count += touched | (all_live & (live[row >> 6] >> (row & 63)))

    if vector == TRACE and block.shared:
        _update_common(block, slot, count, carries, prunes, work)
    else:
        # A few rows at a time, so that they are still in cache when the trace's are pruned.
        few = _CACHED_LANES // block.width if vector == TRACE else count
        for i in range(0, count, max(few, 1)):
            _update_rows(block, vector, slot, i, min(i + few, count), carries, work)
            if vector == TRACE:
                _note_live(block, slot, i, min(i + few, count), prunes, work)
    if window.reals:
        for d in range(window.reals):
            rows[d], row_spells[d] = window.real_rows[d], 0
        if carries:
            _update_rows(block, vector, slot, 0, window.reals, carries, work)
        _add_reals(block, vector, action, used, work)


@kernel.inner
def _carries(block: Block, vector: int, work: Work) -> bool:
    """Return whether the live rows of a vector change for the old vectors' sake."""
    if vector == TRACE or block.provisional:
        return True
    of_trace, found = coefficient(block, work, vector, OF_TRACE), 0
    for j in range(0, block.width, LANES):
        found |= bits(load(of_trace, j) != 0.0)
    return found != 0


@kernel.inline
def _next_spell(frames: int) -> tuple[int, int, int]:
    """Return the first spell's first frame and the frame after its last, and the later spells."""
    later = frames & (frames + (frames & -frames))  # The carry runs through the lowest ones.
    begin = lowest_bit(frames)
    return begin, begin + lowest_bit(~funnel(0, frames, begin)), later


@kernel.inner
def _update_rows(
    block: Block, vector: int, slot: int, first: int, stop: int, carries: bool, work: Work
) -> None:
    """Give some of work.rows their spells and, if it `carries`, their part of e⁰ and u⁰.

    θ and w keep their old values too, and e and u do not.
    """
    array, width = rows_of(block, vector, slot)
    trace, trace_width = rows_of(block, TRACE, slot)
    second = rows_of(block, SECOND, slot)[0]
    of_trace = coefficient(block, work, vector, OF_TRACE)
    of_second = coefficient(block, work, vector, OF_SECOND)
    from_u = carries and block.provisional != 0 and vector != TRACE
    lasts = not carries or vector == THETA or (vector == SECOND and block.gradient != 0)
    live = skip(block.live, slot * window_at(block.window, 0).words)
    lanes, own = padded(width), inside(width)
    rows, row_spells, sums = work.rows, work.spells, work.sums
    ahead = max(2, LINES_AHEAD * LANES // lanes)
    for i in range(first, stop):
        row, frames = rows[i], row_spells[i]
        target = skip(array, row * width)
        soon = rows[min(i + ahead, stop - 1)]
        coming, coming_e = skip(array, soon * width), skip(trace, soon * trace_width)
        e, u = skip(trace, row * trace_width), skip(second, row * width)
        traced = carries and (frames == 0 or (live[row >> 6] >> (row & 63)) & 1 != 0)
        begin, end, frames = _next_spell(frames) if frames else (0, 0, 0)
        before, after = skip(sums, begin * lanes), skip(sums, end * lanes)
        for j in range(0, width, LANES):
            prefetch(coming, j)
            old = load(target, j)
            new = old if lasts else splat(0.0)
            if traced:
                prefetch(coming_e, j * (trace_width > 1))
                new += load(of_trace, j) * (splat(e[0]) if trace_width == 1 else load(e, j))
                if from_u:
                    new += load(of_second, j) * load(u, j)
            store(target, j, where(own, new + (load(after, j) - load(before, j)), old))
        while frames:
            begin, end, frames = _next_spell(frames)
            before, after = skip(sums, begin * lanes), skip(sums, end * lanes)
            for j in range(0, width, LANES):
                store(
                    target, j, load(target, j) + where(own, load(after, j) - load(before, j), 0.0)
                )


@kernel.inner
def _update_common(
    block: Block, slot: int, count: int, carries: bool, prunes: bool, work: Work
) -> None:
    """As `_update_rows` and `_note_live`, to the bit, for the one column of a shared trace."""
    trace, sums = rows_of(block, TRACE, slot)[0], work.sums
    kept = coefficient(block, work, TRACE, OF_TRACE)[0]
    for i in range(count):
        row, frames = work.rows[i], work.spells[i]
        e = trace[row] * kept if carries else trace[row]
        while frames:
            begin, end, frames = _next_spell(frames)
            e += sums[end * LANES] - sums[begin * LANES]
        alive = not prunes or abs(e) > NEGLIGIBLE
        trace[row] = e if alive else 0.0
        _set_live(block, slot, row, alive)


@kernel.inner
def _note_live(block: Block, slot: int, first: int, stop: int, prunes: bool, work: Work) -> None:
    """Mark some of work.rows live. If it `prunes`, drop what is negligible in them first."""
    trace, width = rows_of(block, TRACE, slot)
    own = inside(width)
    for i in range(first, stop):
        row, left = work.rows[i], 0
        for j in range(row * width, (row + prunes) * width, LANES):
            e = load(trace, j)
            kept = own & (absolute(e) > NEGLIGIBLE)
            store(trace, j, where(kept | ~own, e, 0.0))
            left |= bits(kept)
        _set_live(block, slot, row, not prunes or left != 0)


@kernel.inline
def _set_live(block: Block, slot: int, row: int, alive: bool) -> None:
    """A row of u⁰ is retired with the trace's."""
    word, bit = slot * window_at(block.window, 0).words + (row >> 6), row & 63
    block.live[word] = block.live[word] & ~(1 << bit) | (alive << bit)
    if block.provisional and not alive:
        u, width = rows_of(block, SECOND, slot)
        for j in range(row * width, (row + 1) * width, LANES):
            store(u, j, where(inside(width), 0.0, load(u, j)))


@kernel.inner
def _add_reals(block: Block, vector: int, action: int, used: int, work: Work) -> None:
    """Add Σₖ coefficientₖ·valueₖ to the row of each real-valued feature."""
    window = window_at(block.window, 0)
    array, width = rows_of(block, vector, slot_of(block, action))
    lanes, own = padded(width), inside(width)
    count, view = 0, view_of(window, action)
    while used:
        work.rows[count] = lowest_bit(used)
        used &= used - 1
        count += 1
    for d in range(window.reals if count else 0):
        for i in range(count):
            at = place(window, block.start + work.rows[i], view)
            work.weights[i] = window.values[at * window.reals + d]
        sum_rows(work.total, lanes, work.table, lanes, work.rows, work.weights, count)
        target = skip(array, window.real_rows[d] * width)
        for j in range(0, width, LANES):
            store(target, j, load(target, j) + where(own, load(work.total, j), 0.0))
