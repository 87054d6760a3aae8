"""The kernels that Python calls to change blocks. Blocks and scratch space come as addresses."""

import numpy as np
from numpy.typing import NDArray

from horde.learners.engine.fold import begin, go_on
from horde.learners.engine.layout import TAPE, block_at, work_at
from horde.learners.engine.step import step
from horde.learners.ledger.layout import frame_at
from horde.learners.simd import kernel
from horde.learners.simd.pointers import floats_of
from horde.learners.simd.processor import FLUSH_DENORMALS, swap_float_mode, take_ticket
from horde.lockstep import Addresses, frames_of


@kernel.entry
def advance(
    blocks: Addresses,
    ticket: NDArray[np.int64],
    nows: NDArray[np.int64],
    frames: int,
    signals: NDArray[np.float32],
    out: NDArray[np.float32],
    work: int,
    graduals: Addresses,
) -> None:
    """Take blocks[stream] through its frames after its `now`, and fill out[frame, OUTPUTS, column].

    Threads share the blocks by drawing numbers from one `ticket`. A block takes all the frames in
    a row, while its arrays are in cache. With no frames, the blocks are folded up to `now`.
    Unless it is 0, `gradual` is the address of the stream's one `Fold` that may take several steps.
    """
    mode, scratch = swap_float_mode(FLUSH_DENORMALS), work_at(work, 0)
    number = take_ticket(ticket.ctypes.data)
    while number < blocks.size:
        stream, place = divmod(number, blocks.shape[1])
        block, now, gradual = block_at(blocks[stream, place], 0), nows[stream], graduals[stream]
        for i in frames_of(stream, len(blocks), len(out)):
            frame, results = frame_at(frames, i), floats_of(out, i)
            step(block, now, frame, floats_of(signals, i), results, out.shape[2], scratch)
            now += 1
            if block.fold:
                go_on(block, False, scratch)
            if (now + block.phase) % TAPE == 0:
                steps = block.gap if gradual else 1
                begin(block, now, gradual if steps > 1 else scratch.fold, steps, scratch)
        if len(out) == 0 and block.fold:
            go_on(block, True, scratch)
        if len(out) == 0 and now > block.start:
            begin(block, now, scratch.fold, 1, scratch)
        number = take_ticket(ticket.ctypes.data)
    swap_float_mode(mode)
