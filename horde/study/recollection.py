"""Remembered frames as one table, over which any expression can be evaluated afterwards."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from horde.expressions import kernel
from horde.expressions.graph import Graph
from horde.expressions.kernel import ACTION, FIRST, TERMINAL, VALUES
from horde.expressions.terms import Term
from horde.schema.sensors import Layout
from horde.spec import Spec
from horde.study.arrays import Array, Doubles, Flags, Singles, sound, spread_over
from horde.study.memory import ALIKE, STRETCH, Memory, Passage, Prediction, twin_distances
from horde.study.oddities import GROUP, SAMPLED, odd_stretches
from horde.study.pace import give_way

_COMPARED = 128  # The most readings by which robots are compared.
RARE = 0.02  # The largest share of a sensor's readings that can be glitches.


class Evaluator:
    """Some terms, to be evaluated down rows such as the memory holds."""

    def __init__(self, spec: Spec, wanted: Iterable[Term]) -> None:
        graph = self._graph = Graph(Layout(spec.sensors), len(spec.parts))
        addresses: list[int] = []
        for term in wanted:
            give_way()
            start = graph.acquire(term)
            addresses += range(start, start + term.size)
        self._wanted = np.array(addresses, np.uint32)
        self._program = np.concatenate([program.rows for program in graph.programs])
        self._predicted = [each for level, _ in graph.levels for each in level]
        given = np.arange(graph.width), *(places for _, places in graph.levels)
        self._given = np.concatenate(given).astype(np.uint32)

    def __call__(self, rows: Doubles, predictions: dict[Prediction, Doubles]) -> Doubles:
        """Return [row, element]. A pred() that is not among the `predictions` is missing."""
        if self._predicted:
            absent = np.full(len(rows), np.nan)
            rows = np.column_stack([rows, *(predictions.get(p, absent) for p in self._predicted)])
        out = np.empty((len(rows), len(self._wanted)))
        kernel.run_rows(self._graph.memory, self._program, rows, self._given, self._wanted, out)
        return out


@dataclass(frozen=True)
class Recollection:
    """A gap in what is remembered is a cut. The arrays have a row for each frame."""

    spec: Spec
    rows: Doubles
    predictions: dict[Prediction, Doubles]
    steps: Array  # The memory's, before the frame; −1 for one that is imagined.
    weights: Singles  # How many frames each stands for.
    variety: Singles  # 1 over the number of stretches that are all but the same as its own.
    answers: Mapping[str, float]  # At the newest frame, as far as they are known.

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def firsts(self) -> Flags:
        return self.rows[:, FIRST] > 0

    @cached_property
    def continued(self) -> Flags:
        """Whether a transition leads on from each frame."""
        return np.append(~self.firsts[1:], False)

    @property
    def terminal(self) -> Flags:
        return self.rows[:, TERMINAL] > 0

    @property
    def readings(self) -> Doubles:
        return readings_in(self.spec, self.rows)

    @property
    def commands(self) -> Doubles:
        """The continuous actions that led to the frames."""
        return commands_in(self.spec, self.rows)

    def evaluate(self, wanted: Iterable[Term]) -> Doubles:
        return Evaluator(self.spec, wanted)(self.rows, self.predictions)

    def followed_by(self, rows: Doubles, weights: Singles) -> "Recollection":
        """Return it with more frames, which never really came."""
        absent = np.full(len(rows), np.nan)
        return Recollection(
            self.spec,
            np.concatenate([self.rows, rows]),
            {key: np.append(values, absent) for key, values in self.predictions.items()},
            np.append(self.steps, np.full(len(rows), -1)),
            np.append(self.weights, weights),
            np.append(self.variety, (weights > 0) * np.average(self.variety, weights=self.variety)),
            self.answers,
        )


def readings_in(spec: Spec, rows: Doubles) -> Doubles:
    return rows[..., VALUES : rows.shape[-1] - 2 * len(spec.parts)]


def commands_in(spec: Spec, rows: Doubles) -> Doubles:
    return rows[..., rows.shape[-1] - 2 * len(spec.parts) : rows.shape[-1] - len(spec.parts)]


def ranges_of(spec: Spec) -> Doubles:
    """Return [low or high, reading], with NaN where there is no range."""
    sensors = [spec.sensors[name] for name in Layout(spec.sensors).offsets]
    spans = np.array([each.range or (np.nan, np.nan) for each in sensors], float).reshape(-1, 2)
    return np.repeat(spans, [each.size for each in sensors], axis=0).T.copy()


class Shelf:
    """The memory as it is at one moment, up to a step. Any thread may then `recall` it."""

    def __init__(self, memory: Memory, until: int | None = None) -> None:
        self.spec, self.step = memory.spec, memory.step
        self.answers: Mapping[str, float] = {}
        stretches = memory.stretches
        if until is not None:
            stretches = [each for each in stretches if each.step <= until]
        self._stretches = sorted(stretches, key=lambda each: each.step)
        self._now = [(each.length, each.step, each.weight) for each in self._stretches]
        self.frames = sum(length for length, _, _ in self._now)

    @cached_property
    def _all_copies(self) -> list[Passage]:
        pairs = zip(self._stretches, self._now, strict=True)
        return [
            replace(s, length=n, step=step, weight=w, outline=s.outline if n == STRETCH else None)
            for s, (n, step, w) in pairs
        ]

    @cached_property
    def _odd(self) -> set[Passage]:
        judged = [each for each in self._all_copies if each.length > SAMPLED]
        streams, ranges = [each.stream for each in judged], ranges_of(self.spec)[:, :_COMPARED]
        if len(set(streams)) < 2 or not ranges.size:
            return set()
        lengths = np.array([each.length for each in judged])
        table = _compared(self.spec, judged, ranges.shape[1])
        table[np.arange(STRETCH)[:, None] >= lengths] = np.nan
        return set(compress(judged, odd_stretches(table, lengths, streams, ranges)))

    @property
    def odd_streams(self) -> frozenset[int]:
        return frozenset(each.stream for each in self._odd)

    @cached_property
    def _copies(self) -> list[Passage]:
        return [each for each in self._all_copies if each not in self._odd]

    @cached_property
    def _variety(self) -> Doubles:
        distances = twin_distances(np.array([each.outlined() for each in self._copies]))
        variety: Doubles = 1 / np.maximum((distances < ALIKE).sum(axis=1), 1)
        return variety

    @property
    def most_varied_stream(self) -> int:
        streams = [each.stream for each in self._copies]
        return int(np.bincount(streams, self._variety).argmax())

    def recall(self, most: int) -> Recollection:
        """Return about `most` frames at most: half the newest, and half a sample of the rest."""
        stretches, chances = self._copies, np.ones(len(self._copies))
        if (frames := sum(each.length for each in stretches)) > most:
            room = max(most * len(stretches) // frames, 2)
            old = self._variety[: -(room // 2)]
            chances[: len(old)] = np.minimum(old * (room - room // 2) / old.sum(), 1)
        drawn = np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0) > 0
        order = sorted(
            np.flatnonzero(drawn), key=lambda i: (stretches[i].stream, stretches[i].number)
        )
        chosen = [stretches[i] for i in order]
        lengths = [each.length for each in chosen]
        rows = np.concatenate([each.rows[: each.length] for each in chosen])
        places = np.array([(each.stream, each.number) for each in chosen])
        joined = np.append(False, (np.diff(places, axis=0) == (0, 1)).all(axis=1))
        rows[np.cumsum([0, *lengths[:-1]])[~joined], FIRST] = 1
        _leave_out_glitches(readings_in(self.spec, rows), ranges_of(self.spec))
        weights = _evened(np.array([each.weight for each in chosen]), places[:, 0]) / chances[order]
        return Recollection(
            self.spec,
            rows,
            _predictions_in(chosen),
            np.concatenate([np.arange(each.step - each.length, each.step) for each in chosen]),
            np.repeat(weights, lengths).astype(np.float32),
            np.repeat((self._variety / chances)[order], lengths).astype(np.float32),
            self.answers,
        )


def _compared(spec: Spec, stretches: Sequence[Passage], readings: int) -> Doubles:
    """Return [frame, stretch, so many readings and then the commands or one for each action]."""
    actions = np.arange(min(len(spec.actions), _COMPARED))
    table = np.empty((STRETCH, len(stretches), readings + len(spec.parts) + len(actions)))
    for i in range(0, len(stretches), GROUP):
        give_way()
        rows = np.stack([each.rows for each in stretches[i : i + GROUP]], axis=1)
        taken = rows[..., [ACTION]] == actions
        columns = readings_in(spec, rows)[..., :readings], commands_in(spec, rows), taken
        table[:, i : i + GROUP] = sound(np.concatenate(columns, axis=2))
    return table


def _evened(weights: Doubles, streams: Array) -> Doubles:
    """Give each robot's stretches the same mean weight, however many frames it has sent."""
    _, robot, counts = np.unique(streams, return_inverse=True, return_counts=True)
    means = np.bincount(robot, weights) / counts
    evened: Doubles = weights * (np.median(means) / means)[robot]
    return evened


def _predictions_in(stretches: Sequence[Passage]) -> dict[Prediction, Doubles]:
    absent = np.full(STRETCH, np.nan)
    return {
        key: np.concatenate([s.predictions.get(key, absent)[: s.length] for s in stretches])
        for key in {key for each in stretches for key in list(each.predictions)}
    }


def _leave_out_glitches(readings: Doubles, ranges: Doubles) -> None:
    """As the expressions' `plausible` does, but with hindsight: what is rare and over, goes."""
    sample = np.sort(sound(readings[spread_over(len(readings), 1024)]), axis=0)
    last, columns = np.maximum((sample == sample).sum(axis=0) - 1, 0), np.arange(sample.shape[1])
    trimmed = np.ceil(RARE * last).astype(int)
    low = np.fmin(sample[trimmed, columns], ranges[0])
    high = np.fmax(sample[last - trimmed, columns], ranges[1])
    reach = (high - low) * np.where(ranges[0] < ranges[1], kernel.WILD, kernel.WILD_WITHOUT_RANGE)
    middle = (low + high) / 2
    farthest = np.fmax(np.fmax.reduce(readings) - middle, middle - np.fmin.reduce(readings))
    for i in np.flatnonzero((reach > 0) & (farthest > reach)):
        wild = np.abs(sound(readings[:, i]) - middle[i]) > reach[i]
        bursts = np.count_nonzero(np.diff(wild, prepend=False) & wild)
        if bursts < kernel.RECURRING and not wild[-kernel.LONGEST_GLITCH - 1 :].all():
            readings[wild, i] = np.nan
