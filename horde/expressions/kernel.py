"""Run a program of operations over one flat array of numbers.

A row of a program is (code, out, size, a, a_step, b, b_step, c, c_step): write `size` numbers at
address `out`, from operands at the addresses a, b and c. A step of 0 broadcasts one number.

An operation with a history keeps it just after its output: the number of frames since the last
first frame, then the past values.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from horde.expressions import arithmetic
from horde.jit import Compiler

compiler = Compiler()

Memory = NDArray[np.float64]
Rows = NDArray[np.int32]
Addresses = NDArray[np.uint32]

ROW = 9

# Addresses with a fixed meaning. The frame's values follow them.
FIRST, ACTION, DT, TERMINAL, NOTHING, VALUES = range(6)

_ELEMENTWISE = len(arithmetic.OPERATIONS)
SKIP, COPY, JOIN, PREV, RECALL, RECORD, EMA, PLAUSIBLE, SUM, MEAN, MIN, MAX, ARGMIN, ARGMAX = range(
    _ELEMENTWISE, _ELEMENTWISE + 14
)
REDUCTIONS = {"sum": SUM, "mean": MEAN, "min": MIN, "max": MAX, "argmin": ARGMIN, "argmax": ARGMAX}
RUNNING = {"ema": EMA, "plausible": PLAUSIBLE}
RUNNING_CELLS = {"ema": 1, "plausible": 4}  # The numbers that each keeps per element.

# See `_plausible`. The first two are in widths: of a range, and of the readings so far.
WILD, WILD_WITHOUT_RANGE = 10.0, 100.0
SETTLING, LONGEST_GLITCH = 32, 12  # Frames.
RECURRING, BURSTS_KEPT = 3, 1 - 1e-6

_apply = compiler.inline(arithmetic.apply)


@compiler.inline
def _reduce(memory: Memory, code: int, start: int, size: int) -> float:
    if code <= MEAN:
        total = 0.0
        for i in range(size):
            total += memory[start + i]
        return total if code == SUM else total / size
    sign = 1.0 if code in (MAX, ARGMAX) else -1.0
    best = 0
    for i in range(size):
        x = memory[start + i]
        if x != x:
            return np.nan
        if sign * x > sign * memory[start + best]:
            best = i
    return memory[start + best] if code <= MAX else float(best)


@compiler.inline
def _frames_held(memory: Memory, out: int, size: int) -> int:
    return 0 if memory[FIRST] else int(memory[out + size])


@compiler.inline
def _recall(memory: Memory, out: int, size: int, back: int, start: int, step: int) -> None:
    """Give the value `back` frames ago, or the oldest; with no history, the one at `start`."""
    held = _frames_held(memory, out, size)
    if held:
        start, step = out + size + 1 + size * (held % back if held >= back else 0), 1
    for i in range(size):
        memory[out + i] = memory[start + i * step]


@compiler.inline
def _record(memory: Memory, out: int, size: int, back: int, source: int) -> None:
    held = _frames_held(memory, out, size)
    slot = out + size + 1 + size * (held % back)
    for i in range(size):
        memory[slot + i] = memory[source + i]
    memory[out + size] = held + 1


@compiler.inline
def _ema(memory: Memory, program: Rows, row: int, commit: bool) -> None:
    """A value that is not finite passes through, and the average resumes after it."""
    out, size = program[row, 1], program[row, 2]
    held = _frames_held(memory, out, size)
    for i in range(size):
        x = memory[program[row, 3] + i * program[row, 4]]
        rate = memory[program[row, 5] + i * program[row, 6]]
        old = memory[out + size + 1 + i] if held else np.nan
        new = old + rate * (x - old) if old == old and abs(x) < np.inf else x
        if not 0 <= rate <= 1:
            new = np.nan
        memory[out + i] = new
        if commit:
            memory[out + size + 1 + i] = new if abs(new) < np.inf else old
    if commit:
        memory[out + size] = held + 1


@compiler.inline
def _plausible(memory: Memory, program: Rows, row: int, commit: bool) -> None:
    """Pass x on, unless it lies WILD widths from the middle of all that was passed on before.

    What lasts or recurs is no glitch, and is passed on from then on, after a cut too. Nor is
    infinity: it is how a ranger says that nothing is in sight. The operands b and c are the
    sensor's range, or equal if it has none.
    """
    out, size = program[row, 1], program[row, 2]
    frames, ranged = memory[out + size], memory[program[row, 5]] < memory[program[row, 7]]
    for i in range(size):
        x, at = memory[program[row, 3] + i * program[row, 4]], out + size + 1 + 4 * i
        low, high, lasted, bursts = memory[at], memory[at + 1], memory[at + 2], memory[at + 3]
        if not frames:
            low = memory[program[row, 5]] if ranged else np.inf
            high = memory[program[row, 7]] if ranged else -np.inf
        reach = (high - low) * (WILD if ranged else WILD_WITHOUT_RANGE * (frames >= SETTLING))
        wild = 0 < reach < abs(x - (low + high) / 2) < np.inf
        bursts, lasted = BURSTS_KEPT * bursts + (wild and not lasted), (lasted + 1) * wild
        glitch = wild and lasted <= LONGEST_GLITCH and bursts < RECURRING - 0.5
        memory[out + i] = np.nan if glitch else x
        if commit:
            if abs(x) < np.inf and not glitch:
                low, high = min(low, x), max(high, x)
            memory[at], memory[at + 1] = low, high
            memory[at + 2], memory[at + 3] = lasted * glitch, bursts * (glitch or not wild)
    if commit:
        memory[out + size] = frames + 1


@compiler.inner
def run(memory: Memory, program: Rows, commit: bool) -> None:
    """Evaluate one frame. Without `commit`, no history changes."""
    for row in range(len(program)):
        code, out, size = program[row, 0], program[row, 1], program[row, 2]
        a, a_step, b, b_step = program[row, 3], program[row, 4], program[row, 5], program[row, 6]
        if code < SKIP:
            c, c_step = program[row, 7], program[row, 8]
            for i in range(size):
                x, y, z = memory[a + i * a_step], memory[b + i * b_step], memory[c + i * c_step]
                memory[out + i] = _apply(code, x, y, z)
        elif code >= SUM:
            memory[out] = _reduce(memory, code, a, size)
        elif code == EMA:
            _ema(memory, program, row, commit)
        elif code == PLAUSIBLE:
            _plausible(memory, program, row, commit)
        elif code == COPY:
            for i in range(size):
                memory[out + i] = memory[a + i * a_step]
        elif code == JOIN:  # Here a_step is the length of a.
            for i in range(size):
                memory[out + i] = memory[a + i if i < a_step else b + i - a_step]
        elif code != SKIP:  # For prev and its two halves, b is the number of frames.
            if code != RECORD:
                _recall(memory, out, size, b, a, a_step)
            if code != RECALL and commit:
                _record(memory, out, size, b, a)


@compiler.inner
def gather(memory: Memory, addresses: Addresses, out: NDArray[np.floating[Any]]) -> None:
    for i in range(len(addresses)):
        out[i] = memory[addresses[i]]


@compiler.entry
def run_stage(
    memory: Memory,
    program: Rows,
    commit: bool,
    columns: NDArray[np.uint32],
    signals: NDArray[np.float32],
) -> None:
    """Go on with the frame that is in memory, and bring its signals up to date."""
    run(memory, program, commit)
    gather(memory, columns, signals[0])


@compiler.entry
def run_rows(
    memory: Memory, program: Rows, inputs: Memory, given: Addresses, wanted: Addresses, out: Memory
) -> None:
    """Evaluate a frame for each row of `inputs`, whose columns go to the `given` addresses."""
    for row in range(len(inputs)):
        for i in range(len(given)):
            memory[given[i]] = inputs[row, i]
        run(memory, program, True)
        gather(memory, wanted, out[row])
