"""A replay's errors and curves. A return follows one robot, so each robot's are kept apart."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from horde.learners.protocol import BOUNDS
from horde.logs.evidence import Support
from horde.logs.returns import Curves, Errors, Floats, Sums
from horde.logs.scores import Score, has_signal
from horde.runtime.angles import LEARNED
from horde.runtime.interrupts import held
from horde.stream.frames import Robot

_PLOTTED = 400_000  # Points of all the plots together, so that a report is small enough to mail.


@dataclass
class _Account:
    """One robot's."""

    whole: Errors
    late: Errors
    informed: Any  # For each question, whether it has seen a transition of this robot.
    plotted: int  # Where its next frame goes in the curves, which show one robot after another.


class Scoreboard:
    """`asked` holds the questions' fields, and `counts` how many frames each robot will bring."""

    def __init__(
        self, asked: Sequence[Mapping[str, Any]], counts: Mapping[Robot, int], keep_curves: bool
    ) -> None:
        width, total = len(asked), sum(counts.values())
        given = (fields["discount"] for fields in asked)
        self._discounts = np.array([x if isinstance(x, int | float) else np.nan for x in given])
        self._has_signal = list(map(has_signal, asked))
        self.what_ifs = [column for column, fields in enumerate(asked) if fields["policy"]]
        self.evidence = Support([self._has_signal[column] for column in self.what_ifs])
        points = int(np.clip(_PLOTTED // max(width, 1), 64, 2500))
        self.curves = Curves(width, total, points, counts) if keep_curves else None
        self._until_half = total // 2
        starts = np.cumsum([0, *counts.values()]).tolist()
        self._accounts = {
            robot: _Account(Errors(width), Errors(width), np.zeros(width, bool), start)
            for robot, start in zip(counts, starts, strict=False)
        }

    @held  # The first call loads a kernel, and LLVM's callbacks would lose a handler's exception.
    def add(
        self, rows: Mapping[Robot, Any], predictions: Floats, signals: Mapping[str, Floats]
    ) -> None:
        """Take what `Horde.replay_with_signals` gave. `rows` says which are whose."""
        # A rounded γ would shift the return of a signal that is far from zero.
        gammas = signals["gamma"]
        gammas = np.where(abs(gammas - self._discounts) < 2e-7, self._discounts, gammas)
        arrays = {**signals, "gamma": gammas, "prediction": predictions}
        for robot, own in rows.items():
            some = {name: each[own] for name, each in arrays.items()} if len(rows) > 1 else arrays
            self._add(self._accounts[robot], some, int(np.searchsorted(own, self._until_half)))
        self._until_half -= len(predictions)

    def _add(self, account: _Account, given: Mapping[str, Floats], early: int) -> None:
        # Before its first transition a question may have seen nothing of its signal. That one
        # answer, 0 for a signal near 15,000, would outweigh the errors of all the others.
        counted = account.informed | np.logical_or.accumulate(np.isfinite(given["followed"]))
        account.informed = counted[-1]
        answers = np.where(counted, given["prediction"], np.nan)
        arrays = (answers, given["reward"], given["gamma"], given["followed"])
        # An angle is scored by how far it turns, so that its wrapping is no error.
        turns, rewards = map(given.get, LEARNED, arrays[:2])
        scored = (np.where(counted, turns, np.nan), rewards, *arrays[2:])
        account.whole.add(*scored)
        if early < len(answers):
            account.late.add(*(array[early:] for array in scored))
        if self.what_ifs:
            self.evidence.add(*(array[:, self.what_ifs] for array in scored))
        if self.curves is not None and answers.size:
            self.curves.move_to(account.plotted)
            for bound in BOUNDS.keys() & given.keys():
                self.curves.add_bound(bound, given[bound])
            self.curves.add_novelty(given["novelty"])
            self.curves.add(*arrays)
            account.plotted += len(answers)

    def scores(self, late: bool = False, robots: Iterable[Robot] | None = None) -> list[Score]:
        """Return each question's, over all the robots or these."""
        accounts = map(self._accounts.__getitem__, self._accounts if robots is None else robots)
        pooled = _pooled([(each.late if late else each.whole).results() for each in accounts])
        rows = zip(*(values.tolist() for values in pooled.values()), strict=True)
        return [
            Score.of(dict(zip(pooled, row, strict=True)), signal)
            for row, signal in zip(rows, self._has_signal, strict=True)
        ]


def _pooled(results: Sequence[Mapping[str, Sums]]) -> Mapping[str, Sums]:
    """Weigh each robot by its frames. Each is held against its own best constant."""
    if len(results) == 1:
        return results[0]
    each = {name: np.array([result[name] for result in results]) for name in results[0]}
    frames = each.pop("frames")
    pooled = {"frames": frames.sum(axis=0), "spans": each.pop("spans").sum(axis=0)}
    with np.errstate(all="ignore"):
        for name, values in each.items():
            squares = np.where(frames > 0, frames * values**2, 0)
            pooled[name] = np.sqrt(squares.sum(axis=0) / pooled["frames"])
    return pooled
