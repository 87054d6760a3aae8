"""One process's share of a horde: from checked frames, through sensing, to the engine."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from horde import sensing
from horde.engine import notes
from horde.engine.engine import Engine
from horde.engine.layout import SPAN
from horde.engine.read import STATUSES
from horde.engine.recent import window_bytes
from horde.engine.shape import Shape, width_for
from horde.engine.snapshot import Part, Snapshot
from horde.frames import Frame, FrameChecker
from horde.sensing import Reading, Sensing
from horde.spec import Question, Spec, load_spec

__all__ = ["STATUSES", "Learner", "Part", "Snapshot", "warm_up"]

Floats = NDArray[np.float32]


class Learner:
    """Questions that learn together. Arrays over all of them are in the order of `names`.

    It trusts its input, and only one thread may use it; any thread may read a snapshot.
    """

    def __init__(self, spec: Spec, threads: int = 1) -> None:
        self.names: list[str] = []
        self._actions = len(spec.actions)
        self._sensing = Sensing(spec)
        self._engine = Engine(self._actions, threads)
        self._predictions: Floats | None = None

    def close(self) -> None:
        self._engine.close()

    @property
    def memory(self) -> int:
        """The bytes held, or reserved for traces that may stop being shared."""
        index = self._engine.seating.index
        return self._sensing.memory + sum(each.nbytes for each in (*index.blocks, *index.recents))

    def cost(self, questions: Sequence[Question]) -> int:
        """Return about how many bytes `add` would take."""
        pools = Counter((q.algorithm, self._sensing.feature_shape(q)) for q in questions)
        new_sets = {features for _, features in pools} - {
            (each.key, each.size, each.views) for each in self._sensing.sets
        }
        total = self._sensing.cost(questions) + sum(window_bytes(*each[1:]) for each in new_sets)
        for (algorithm, (_, size, views)), count in pools.items():
            shape = Shape(algorithm, size, views, self._actions)
            full, rest = divmod(count, shape.full)
            total += full * shape.nbytes(shape.full) + (rest and shape.nbytes(width_for(rest)))
        return total

    # Questions

    def add(self, questions: Sequence[Question], born: int) -> None:
        """Add questions whose first frame comes after `born` others."""
        wirings = self._sensing.add(questions, born)
        self._engine.add(list(zip(questions, wirings, strict=True)))
        self._engine.pin(other for question in questions for other in question.refers)
        self.names = self.names + [question.name for question in questions]
        self._predictions = None

    def remove(self, names: Sequence[str]) -> None:
        self._engine.seating.remove(names)
        self._sensing.remove(names)
        self.names = list(self._engine.seating.seats)
        self._predictions = None

    def update(self, question: Question) -> None:
        self._engine.seating.update(question)

    def freeze(self, name: str, frozen: bool) -> None:
        self._engine.freeze(name, frozen)

    def restart(self, name: str) -> None:
        self._engine.restart(name)
        self._predictions = None

    # Frames

    def learn(self, frames: Sequence[Frame]) -> Floats:
        """Return predictions[frame, question]. Many frames at once are faster, and no different."""
        predictions = np.empty((len(frames), len(self.names)), np.float32)
        batch = 1 if self._sensing.levels else SPAN  # pred() needs the frame before to be learned.
        for start in range(0, len(frames), SPAN):
            some = frames[start : start + SPAN]
            batches = (some[i : i + batch] for i in range(0, len(some), batch))
            readings = (self._sensing.read(each, self._predict) for each in batches)
            self._engine.learn(some, readings, predictions[start:])
        if frames:
            self._predictions = predictions[-1].copy()
        return predictions

    def _predict(self, level: int, reading: Reading) -> Floats:
        """Supply one level of pred(): values at the frame that has just come, before learning."""
        if level == 0:
            self._engine.preview(reading)
        names, actions = zip(*self._sensing.levels[level], strict=True)
        return self._engine.evaluate(names, reading)[np.arange(len(names)), actions]

    def signals(self) -> dict[str, Floats]:
        """Return the reward, γ and `followed` of the last frames just learned, at most 64."""
        return self._engine.last_signals()

    # Reading

    def predictions(self) -> Floats:
        if self._predictions is None:
            self._predictions = self._engine.measure()["prediction"].copy()
        return self._predictions

    def action_values(self, names: Sequence[str]) -> Floats:
        """Return [name, action] at the newest frame; NaN for a question of state values."""
        return self._engine.evaluate(names)[:, :-1]

    def suppose(
        self, frame: Frame, names: Sequence[str], actions: bool
    ) -> tuple[Floats, Floats | None]:
        """Return the predictions, and action values if wanted, were `frame` to come next."""
        reading = self._sensing.read([frame], self._predict, commit=False)
        self._engine.preview(reading)
        values = self._engine.evaluate(names, reading)
        return values[:, -1], values[:, :-1] if actions else None

    def weights(self, name: str) -> Floats:
        return self._engine.weights(name)

    def measures(self) -> dict[str, NDArray[Any]]:
        """Return every question's measures; `status` is an index into STATUSES, and NaN is null."""
        measures = self._engine.measure()
        return {name: measures[name].astype(np.float64) for name in ("status", *notes.SHOWN)}

    def describe(self, names: Sequence[str]) -> list[dict[str, Any]]:
        """Return these questions' `status`, `note` and measures, as plain values."""
        measures, seats = self._engine.measure(names), self._engine.seating.seats
        rows = zip(*(column.tolist() for column in measures.values()), strict=True)
        return [
            notes.describe(seats[name].question, dict(zip(measures, row, strict=True)))
            for name, row in zip(names, rows, strict=True)
        ]

    # Saving and loading

    def snapshot(self) -> Snapshot:
        """Begin to save. What pred() reads is pinned, since recovery needs it at every frame."""
        snapshot = self._engine.snapshot(self._sensing.state())
        self._engine.pin(name for level in self._sensing.levels for name, _ in level)
        return snapshot

    def load_context(self, context: Mapping[str, NDArray[Any]]) -> None:
        """Take over the saved histories and features that have seen no frame here."""
        self._sensing.load(context)
        self._engine.load_features(context)

    def load(self, part: Part) -> None:
        """Take over the saved state of those of the part's questions that are here."""
        self._engine.load(part)
        self._predictions = None


@cache
def warm_up() -> None:
    """Compile every kernel, or load it from the cache."""
    sensing.warm_up()
    question = {"name": "q", "reward": "x", "discount": 0}
    spec = load_spec({"rate_hz": 1, "sensors": {"x": [0, 1]}, "questions": [question]})
    learner = Learner(spec)
    learner.add(spec.questions, 0)
    learner.learn([FrameChecker(spec).check({"obs": {"x": 0}})])
    learner.action_values(["q"])
    learner.measures()
    learner.close()
