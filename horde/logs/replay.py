"""Run recorded frames through a horde, and keep score."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from horde.learners.protocol import BOUNDS
from horde.logs.evidence import Support
from horde.logs.frames import Frames
from horde.logs.output import PredictionTable
from horde.logs.returns import Curves, Errors
from horde.logs.scores import Answer, Score, has_signal
from horde.runtime.angles import LEARNED
from horde.runtime.horde import Horde
from horde.store.whole_file import whole_file

_PLOTTED = 400_000  # Points of all the plots together, so that a report is small enough to mail.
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
    width = max(len(names), 1)
    before = horde.status()
    asked = horde.questions()["questions"]
    given = (fields["discount"] for fields in asked)
    what_ifs = [column for column, fields in enumerate(asked) if fields["policy"]]
    evidence = Support([has_signal(asked[column]) for column in what_ifs])
    discounts = np.array([x if isinstance(x, int | float) else np.nan for x in given], float)
    whole, late = Errors(len(names)), Errors(len(names))
    points = int(np.clip(_PLOTTED // width, 64, 2500))
    curves = Curves(len(names), count, points) if keep_curves else None
    batch_size = int(np.clip((1 << 19) // width // 64 * 64, 64, 512))
    informed = np.zeros(len(names), bool)
    with ExitStack() as stack:
        table = None
        if out is not None:
            file = stack.enter_context(whole_file(out))
            bounds = [f"{names[column]}.{key}" for key in BOUNDS for column in banded]
            table = PredictionTable(file, out.suffix.lower() == ".parquet", names + bounds)
            stack.enter_context(closing(table))
        source, done = islice(frames, count), 0
        while batch := list(islice(source, batch_size)):
            predictions, signals = horde.replay_with_signals(batch)
            # A rounded γ would shift the return of a signal that is far from zero.
            gammas = np.where(abs(signals["gamma"] - discounts) < 2e-7, discounts, signals["gamma"])
            # Before its first transition a question may have seen nothing of its signal. That one
            # answer, 0 for a signal near 15,000, would outweigh the errors of all the others.
            counted = informed | np.logical_or.accumulate(np.isfinite(signals["followed"]))
            informed = counted[-1]
            answers = np.where(counted, predictions, np.nan)
            arrays = (answers, signals["reward"], gammas, signals["followed"])
            # An angle is scored by how far it turns, so that its wrapping is no error.
            turns, rewards = map(signals.get, LEARNED, arrays[:2])
            scored = (np.where(counted, turns, np.nan), rewards, *arrays[2:])
            whole.add(*scored)
            evidence.add(*(array[:, what_ifs] for array in scored))
            early = max(count // 2 - done, 0)
            late.add(*(array[early:] for array in scored))
            if curves is not None:
                for bound in BOUNDS.keys() & signals.keys():
                    curves.add_bound(bound, signals[bound])
                curves.add(*arrays)
            if table is not None:
                ends = (signals[key][:, banded] for key in BOUNDS if key in signals)
                table.append(before["step"] + done + 1, np.hstack([predictions, *ends]))
            done += len(batch)
            progress(len(batch))
    results = _answers(horde, whole, late)
    for i, column in enumerate(what_ifs):
        answer = results[column]
        both = [
            replace(each, caveat=evidence.caveat(i, each)) for each in (answer.whole, answer.late)
        ]
        results[column] = replace(answer, whole=both[0], late=both[1])
    notes = frames.notes + _stream_notes(before, horde.status()) + _support_notes(results)
    return Replay(
        done,
        frames.spec.rate_hz,
        results,
        notes,
        curves,
        bool(frames.spec.parts),
    )


def _answers(horde: Horde, whole: Errors, late: Errors) -> list[Answer]:
    results = [
        {name: values.tolist() for name, values in errors.results().items()}
        for errors in (whole, late)
    ]
    answers = []
    for column, fields in enumerate(horde.questions()["questions"]):
        own = ({name: values[column] for name, values in result.items()} for result in results)
        scores = [Score.of(x, has_signal(fields)) for x in own]
        if (
            is_recent := scores[0].error is None
            and fields["policy"]
            and fields["score"] is not None
        ):
            scores = [Score.recent(fields)] * 2
        answers.append(Answer(column, fields, scores[0], scores[1], bool(is_recent)))
    return answers


def _support_notes(answers: list[Answer]) -> list[str]:
    guesses = [answer for answer in answers if answer.is_a_guess]
    if not guesses:
        return []
    return [
        f"what-ifs with no support: {len(guesses):,}, such as {guesses[0].name}. "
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
