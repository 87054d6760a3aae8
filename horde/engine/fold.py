"""Fold a block's tape into its big arrays, over just the rows that it touches.

Playing the tape backwards gives each vector as a combination of e⁰, y⁰ and the window's feature
vectors. A binary feature is active in a few spells of frames, so its row gains a difference of two
prefix sums of the coefficients per spell.
"""

from horde.engine import kernel
from horde.engine.counters import carry_over
from horde.engine.lanes import LANES, Lanes, Mask, absolute, bits, from_bits, splat, where
from horde.engine.layout import (
    SECOND,
    SPAN,
    TAPE,
    THETA,
    TRACE,
    Block,
    Work,
    second_step_at,
    state_at,
    step_at,
    window_at,
)
from horde.engine.memory import Floats, funnel, load, lowest_bit, prefetch, skip, store
from horde.engine.projection import LINES_AHEAD, rows_of, slot_of, sum_rows
from horde.engine.sharing import agree, first_carrier, join_if_equal, split
from horde.engine.tape import marks_of
from horde.engine.window import history_of, place, spells, view_of

# A vector's coefficients are those of the tape's φₖ, and then those of e⁰ and of y⁰.
OF_TRACE, OF_SECOND, COEFFICIENTS = SPAN, SPAN + 1, SPAN + 2

NEGLIGIBLE = 1e-8  # Of a feature's size. Smaller traces are dropped, or rows would stay live.
_SMALLEST_SCALE = 1e-8


@kernel.inner
def fold(block: Block, now: int, work: Work) -> None:
    """Bring the big arrays up to frame `now`, and start an empty tape there."""
    n = now - block.start
    if n == 0:
        return
    for chunk in range(block.chunks):
        _rewind(block, chunk, n, work)
        carry_over(block, chunk)

    leader = first_carrier(block)
    alike = agree(block, _coefficient(block, work, TRACE, OF_TRACE), leader)
    for k in range(n):
        alike = alike and agree(block, _coefficient(block, work, TRACE, k), leader)
    if block.shared and not alike:
        split(block, work)
    if block.shared:
        for k in range(COEFFICIENTS):
            row = _coefficient(block, work, TRACE, k)
            store(row, 0, where(from_bits(1), row[leader], 0.0))

    # Each vector draws on the old values of those after it.
    for vector in (THETA, SECOND, TRACE):
        if vector != SECOND or block.gradient or block.provisional:
            for action in range(block.valued):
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


@kernel.inline
def _coefficient(block: Block, work: Work, vector: int, k: int) -> Floats:
    return skip(work.coefficients, (vector * COEFFICIENTS + k) * block.chunks * LANES)


@kernel.inner
def _rewind(block: Block, chunk: int, n: int, work: Work) -> None:
    """Find one chunk's coefficients. `a_by_b` is how much of an earlier b ends up in a."""
    state, j = state_at(block.state, chunk), chunk * LANES
    has_second = block.gradient or block.provisional
    theta_by_e = theta_by_y = y_by_e = splat(0.0)
    e_by_e, y_by_y = where(state.carry > 0.0, 1.0, 0.0), splat(1.0)
    for k in range(n - 1, -1, -1):
        step = step_at(block.tape, chunk * TAPE + k)
        theta_by_e += step.gain
        theta_by_mark = y_by_mark = splat(0.0)
        if has_second:
            second = second_step_at(block.second_tape, chunk * TAPE + k)
            theta_by_e += theta_by_y * second.gain
            y_by_e += y_by_y * second.gain
            theta_by_mark, y_by_mark = theta_by_y * second.mark, y_by_y * second.mark
            theta_by_y = second.undo + theta_by_y * second.keep
            y_by_y *= second.keep
        _note(block, work, k, j, theta_by_e + theta_by_mark, e_by_e, y_by_e + y_by_mark)
        theta_by_e *= step.decay
        y_by_e *= step.decay
        e_by_e *= step.decay
    _note(block, work, OF_TRACE, j, theta_by_e, e_by_e, y_by_e)
    store(_coefficient(block, work, THETA, OF_SECOND), j, theta_by_y)
    store(_coefficient(block, work, SECOND, OF_SECOND), j, y_by_y)
    if block.gradient:
        _rescale_w(block, chunk, n, state.w_scale * y_by_y, work)


@kernel.inline
def _note(block: Block, work: Work, k: int, j: int, theta: Lanes, e: Lanes, y: Lanes) -> None:
    traced = e > NEGLIGIBLE
    store(_coefficient(block, work, THETA, k), j, theta)
    store(_coefficient(block, work, TRACE, k), j, where(traced, e, 0.0))
    store(_coefficient(block, work, SECOND, k), j, where(traced | (block.gradient != 0), y, 0.0))


@kernel.inner
def _rescale_w(block: Block, chunk: int, n: int, scale: Lanes, work: Work) -> None:
    """Let w's decay change only its scale, until that is so small that all rows must take it."""
    j, spent = chunk * LANES, scale < _SMALLEST_SCALE
    if bits(spent):
        for i in range(j, block.slots * block.size * block.width, block.width):
            w = load(block.second, i)
            store(block.second, i, where(spent & _inside(block.width), scale * w, w))
    scale = where(spent, 1.0, scale)
    state_at(block.state, chunk).w_scale = scale
    for k in range(n + 1):
        row = _coefficient(block, work, SECOND, k if k < n else OF_TRACE)
        store(row, j, load(row, j) / scale)


@kernel.inline
def _inside(width: int) -> Mask:
    """Return the lanes of a load that belong to its row: in a narrow array the next rows follow."""
    return from_bits((1 << min(width, LANES)) - 1)


@kernel.inner
def _tabulate(block: Block, vector: int, action: int, n: int, width: int, work: Work) -> int:
    """Put the coefficients of φ(start + k, action) in work.table, and prefix sums in work.sums.

    Return a word whose bit k says that some lane's is not zero.
    """
    lanes, used = (width + LANES - 1) // LANES * LANES, 0
    for j in range(0, lanes, LANES):
        total = splat(0.0)
        store(work.sums, j, total)
        for k in range(n + 1):
            value = splat(0.0)
            if k < n and block.taken[k] == action:
                value = load(_coefficient(block, work, vector, k), j)
            if vector == THETA and block.marked:
                value += load(marks_of(block, j // LANES, action), k * LANES)
            total += value
            store(work.table, k * lanes + j, value)
            store(work.sums, (k + 1) * lanes + j, total)
            used |= (bits(value != 0.0) != 0) << k
    return used


@kernel.inner
def _touched_rows(block: Block, action: int, n: int, used: int, all_live: bool, work: Work) -> int:
    """List the binary rows to visit in work.rows, with their frames in work.spells."""
    window = window_at(block.window, 0)
    view = view_of(window, action)
    history, seen = history_of(window, view), skip(window.seen, view * window.words)
    live = skip(block.live, slot_of(block, action) * window.words)
    in_window, start, rows, row_spells = (
        funnel(0, -1, TAPE - n),
        block.start,
        work.rows,
        work.spells,
    )
    count = 0
    for i in range(window.words):
        carried = live[i] if all_live else 0
        word = carried | (seen[i] if used else 0)
        while word:
            bit = lowest_bit(word)
            word &= word - 1
            frames = spells(history, 64 * i + bit, start) & in_window
            rows[count], row_spells[count] = 64 * i + bit, frames if frames & used else 0
            count += (frames & used != 0) | ((carried >> bit) & 1)
    return count


@kernel.inner
def _fold_vector(block: Block, vector: int, action: int, n: int, work: Work) -> None:
    """Add one action's feature vectors to one vector.

    With general features all actions share a slot: the first takes the old vectors' part, and the
    last decides which rows of the trace are still live.
    """
    window, slot = window_at(block.window, 0), slot_of(block, action)
    first, last = block.slots > 1 or action == 0, block.slots > 1 or action == block.valued - 1
    array, width = rows_of(block, vector, slot)
    lanes, inside = (width + LANES - 1) // LANES * LANES, _inside(width)
    used = _tabulate(block, vector, action, n, width, work)
    carries = first and _carries(block, vector, work)
    prunes = last and vector == TRACE
    count = _touched_rows(block, action, n, used, carries or prunes, work)

    live, sums, rows = skip(block.live, slot * window.words), work.sums, work.rows
    ahead = max(2, LINES_AHEAD * LANES // lanes)
    for i in range(count):
        row, frames = rows[i], work.spells[i]
        target, coming = (
            skip(array, row * width),
            skip(array, rows[min(i + ahead, count - 1)] * width),
        )
        for j in range(0, width, LANES):
            prefetch(coming, j)
        if carries and (live[row >> 6] >> (row & 63)) & 1:
            _carry(block, vector, slot, row, work)
        begins, ends = frames & ~(frames << 1), frames & ~funnel(0, frames, 1)
        while begins:
            before = skip(sums, lowest_bit(begins) * lanes)
            after = skip(sums, (lowest_bit(ends) + 1) * lanes)
            begins, ends = begins & (begins - 1), ends & (ends - 1)
            for j in range(0, width, LANES):
                change = where(inside, load(after, j) - load(before, j), 0.0)
                store(target, j, load(target, j) + change)
        if vector == TRACE:
            live[row >> 6] |= 1 << (row & 63)
            if prunes:
                _prune(block, slot, row)
    _fold_reals(block, vector, action, used, carries, work)


@kernel.inner
def _carries(block: Block, vector: int, work: Work) -> bool:
    """Return whether the live rows of a vector change for the old vectors' sake."""
    if vector == TRACE or block.provisional:
        return True
    of_trace, found = _coefficient(block, work, vector, OF_TRACE), 0
    for j in range(0, block.width, LANES):
        found |= bits(load(of_trace, j) != 0.0)
    return found != 0


@kernel.inline
def _carry(block: Block, vector: int, slot: int, row: int, work: Work) -> None:
    """Give one row its part of e⁰ and u⁰. θ and w keep their old values too; e and u do not."""
    array, width = rows_of(block, vector, slot)
    target, inside = skip(array, row * width), _inside(width)
    trace, trace_width = rows_of(block, TRACE, slot)
    e, u = skip(trace, row * trace_width), skip(rows_of(block, SECOND, slot)[0], row * width)
    of_trace = _coefficient(block, work, vector, OF_TRACE)
    of_second = _coefficient(block, work, vector, OF_SECOND)
    from_u = block.provisional != 0 and vector != TRACE
    lasts = vector == THETA or (vector == SECOND and block.gradient != 0)
    for j in range(0, width, LANES):
        old = load(target, j)
        new = load(of_trace, j) * (splat(e[0]) if trace_width == 1 else load(e, j))
        new += where(lasts, old, 0.0)
        if from_u:
            new += load(of_second, j) * load(u, j)
        store(target, j, where(inside, new, old))


@kernel.inline
def _prune(block: Block, slot: int, row: int) -> None:
    """Drop what is negligible in a row of the trace, and retire the row if nothing is left."""
    trace, width = rows_of(block, TRACE, slot)
    inside, left = _inside(width), 0
    for j in range(row * width, (row + 1) * width, LANES):
        e = load(trace, j)
        kept = inside & (absolute(e) > NEGLIGIBLE)
        store(trace, j, where(kept | ~inside, e, 0.0))
        left |= bits(kept)
    if not left:
        block.live[slot * window_at(block.window, 0).words + (row >> 6)] &= ~(1 << (row & 63))
        if block.provisional:
            u, width = rows_of(block, SECOND, slot)
            for j in range(row * width, (row + 1) * width, LANES):
                store(u, j, where(_inside(width), 0.0, load(u, j)))


@kernel.inner
def _fold_reals(
    block: Block, vector: int, action: int, used: int, carries: bool, work: Work
) -> None:
    """Add Σₖ coefficientₖ·valueₖ to the row of each real-valued feature."""
    window, slot = window_at(block.window, 0), slot_of(block, action)
    array, width = rows_of(block, vector, slot)
    lanes, inside = (width + LANES - 1) // LANES * LANES, _inside(width)
    count, view = 0, view_of(window, action)
    while used:
        work.rows[count] = lowest_bit(used)
        used &= used - 1
        count += 1
    for d in range(window.reals):
        row = window.real_rows[d]
        if carries:
            _carry(block, vector, slot, row, work)
        if count:
            for i in range(count):
                at = place(window, block.start + work.rows[i], view)
                work.weights[i] = window.values[at * window.reals + d]
            sum_rows(work.total, lanes, work.table, lanes, work.rows, work.weights, count)
            target = skip(array, row * width)
            for j in range(0, width, LANES):
                store(target, j, load(target, j) + where(inside, load(work.total, j), 0.0))
