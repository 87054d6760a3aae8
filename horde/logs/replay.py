"""Run recorded frames through a horde, and keep score."""

import statistics
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from horde.learners.protocol import BOUNDS
from horde.logs.frames import Frames, FrameTable
from horde.logs.output import PredictionTable
from horde.logs.recording import some
from horde.logs.returns import Curves
from horde.logs.scoreboard import Scoreboard
from horde.logs.scores import Answer, Score
from horde.runtime.horde import Horde
from horde.store.whole_file import whole_file
from horde.stream.frames import Robot

_CAUSES = {
    "reset": "at the start of an episode",
    "terminal": "after the end of an episode",
    "time_gap": "at a pause of over max_gap",
    "time_backwards": "where time ran backwards",
}


@dataclass(frozen=True)
class Replay:
    frames: int
    rate_hz: float
    answers: list[Answer]
    notes: list[str]
    curves: Curves | None
    is_continuous: bool  # The actions are.


def replay(
    horde: Horde,
    frames: Frames,
    count: int,
    out: Path | None = None,
    keep_curves: bool = False,
    progress: Callable[[int], object] = lambda frames: None,
) -> Replay:
    """Learn from the first `count` frames, which is all of them as `Frames.check` counted."""
    names = list(horde.current().names)
    banded = np.flatnonzero(horde.roster.banded)
    before = horde.status()
    board = Scoreboard(horde.questions()["questions"], frames.counts, keep_curves)
    batch_size = int(np.clip((1 << 19) // max(len(names), 1) // 64 * 64, 64, 512))
    with ExitStack() as stack:
        table = None
        if out is not None:
            file = stack.enter_context(whole_file(out))
            bounds = [f"{names[column]}.{key}" for key in BOUNDS for column in banded]
            steps = {robot: horde.position(robot)["step"] for robot in frames.counts}
            table = PredictionTable(file, out.suffix.lower() == ".parquet", names + bounds, steps)
            stack.enter_context(closing(table))
        for batch in _batches(frames, count, batch_size):
            predictions, signals = horde.replay_with_signals(batch.table())
            turns = batch.turns()
            board.add(turns.rows, predictions, signals)
            if table is not None:
                ends = (signals[key][:, banded] for key in BOUNDS if key in signals)
                table.append(turns.robots, np.hstack([predictions, *ends]))
            progress(len(batch))
    answers = _answers(horde, board)
    notes = frames.notes + _stream_notes(before, horde.status()) + _support_notes(answers)
    notes += _fleet_notes(list(frames.counts), board, answers)
    return Replay(count, frames.spec.rate_hz, answers, notes, board.curves, bool(frames.spec.parts))


def _batches(frames: Frames, count: int, size: int) -> Iterator[FrameTable]:
    """A file may have grown since it was counted."""
    for batch in frames.batches():
        for start in range(0, min(len(batch), count), size):
            yield batch[start : min(start + size, count)]
        if (count := count - len(batch)) <= 0:
            return


def _answers(horde: Horde, board: Scoreboard) -> list[Answer]:
    answers, what_ifs = [], {column: i for i, column in enumerate(board.what_ifs)}
    rows = zip(horde.questions()["questions"], board.scores(), board.scores(late=True), strict=True)
    for column, (fields, *scores) in enumerate(rows):
        is_recent = column in what_ifs and scores[0].error is None and fields["score"] is not None
        if is_recent:
            scores = [Score.recent(fields)] * 2
        if column in what_ifs:
            scores = [replace(s, caveat=board.evidence.caveat(what_ifs[column], s)) for s in scores]
        answers.append(Answer(column, fields, scores[0], scores[1], is_recent))
    return answers


def _fleet_notes(robots: list[Robot], board: Scoreboard, answers: list[Answer]) -> list[str]:
    if len(robots) < 2:
        return []
    scored = [each.column for each in answers if each.whole.ratio is not None]
    medians = {}
    for robot in robots:
        own = board.scores(robots=[robot])
        if ratios := [ratio for column in scored if (ratio := own[column].ratio) is not None]:
            medians[robot or "(no name)"] = statistics.median(ratios)
    worst = [f"{name} ({medians[name]:.2f})" for name in sorted(medians, key=lambda x: -medians[x])]
    note = f"{len(robots):,} robots, each held against its own returns"
    return [note + f". Their median scores, the worst first: {some(worst)}" * bool(worst)]


def _support_notes(answers: list[Answer]) -> list[str]:
    guesses = [answer for answer in answers if answer.is_a_guess]
    if not guesses:
        return []
    return [
        f"answers that are only guesses: {len(guesses):,}, such as {guesses[0].name}. "
        f"{guesses[0].fields['note']}"
    ]


def _stream_notes(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    notes = []
    if before["step"]:
        notes.append(f"went on from the {before['step']:,} frames that the data folder had seen")
    resets = {
        cause: new
        for cause, total in after["resets"].items()
        if (new := total - before["resets"].get(cause, 0))
    }
    if resets:
        causes = ", ".join(f"{n:,} {_CAUSES.get(cause, cause)}" for cause, n in resets.items())
        notes.append(f"resets, across which nothing is learned: {causes}")
    return notes + list(after["notes"])
