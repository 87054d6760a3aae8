"""`td`, or with a policy `gq`, as a member: the engine, with its answers in the blend's lanes.

A signal's question with the default features goes without, since the other members read all that
those do. It gets one when it is given a step size, or is loaded with one.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Self

from horde.algorithms import stepwise_algorithm
from horde.learners.engine.block import span
from horde.learners.engine.engine import Engine
from horde.learners.engine.snapshot import LEARNER
from horde.learners.members.member import Batch, Setting
from horde.learners.protocol import Arrays, Floats, Part, Snapshot
from horde.learners.simd.owner import Indices
from horde.spec import Change, Question
from horde.spec.fields import SETTINGS
from horde.stream.sensing import Reading


def _stepwise(question: Question) -> Question:
    return replace(question, algorithm=stepwise_algorithm(question.policy is not None).name)


def needs_stepwise(question: Question) -> bool:
    own_features = question.features.unranged is None  # They may tell what the inputs do not.
    tuned = any(question.source.get(name) is not None for name in SETTINGS)
    return question.policy is not None or not question.steady or own_features or tuned


class Gradient:
    values_actions = True

    def __init__(self, setting: Setting) -> None:
        self.guesses: Mapping[str, bool] = {"gradient": False}
        self.engine = Engine(setting.sensing, setting.threads, member=True)
        self._setting = setting
        self._lanes: Indices | slice | None = None
        self._without: dict[str, Question] = {}
        self._context: Arrays = {}  # Kept until the next frame, for those that are loaded with one.

    @property
    def memory(self) -> int:
        return self.engine.memory if self.engine.names else 0

    def cost(self, questions: Sequence[Question]) -> int:
        served = list(map(_stepwise, filter(needs_stepwise, questions)))
        return self.engine.cost(served) if served else 0

    def add(self, questions: Sequence[Question], born: int) -> None:
        self._without.update((each.name, each) for each in questions)
        self._serve([each.name for each in questions if needs_stepwise(each)])

    def _serve(self, names: Sequence[str]) -> None:
        if names:
            self.engine.add([_stepwise(self._without.pop(name)) for name in names], 0)
            self._lanes = None

    def serves(self, name: str) -> bool:
        return name not in self._without

    def remove(self, names: Sequence[str]) -> None:
        if served := [name for name in names if self._without.pop(name, None) is None]:
            self.engine.remove(served)
            self._lanes = None

    def change(self, change: Change) -> None:
        name = change.after.name
        if name in self._without:
            self._without[name] = change.after
            self._serve([name] * needs_stepwise(change.after))
        if self.serves(name):
            before, after = map(_stepwise, (change.before, change.after))
            self.engine.change(change._replace(before=before, after=after))

    def layout(self) -> Hashable:
        return self.engine.layout()

    def learn(self, batch: Batch, row: int, others: Sequence[Self]) -> None:
        if batch.asked is not None:
            if asked := {name: lane for name, lane in batch.asked.items() if self.serves(name)}:
                values = self.engine.suppose(list(asked), batch.reading)
                batch.values[:, row, list(asked.values())] = values[..., -1]
            return
        for each in (self, *others):
            each._context = {}
        if self.engine.names:
            if self._lanes is None:
                self._lanes = span(self._setting.lanes_of(self.engine.names))
            engines = [each.engine for each in others]
            batch.values[:, row, self._lanes] = self.engine.learn(batch.reading, engines)

    def action_values(self, names: Sequence[str], frames: Reading | None) -> Floats:
        return self.engine.suppose(names, frames) if frames else self.engine.answer(names)[None]

    def weights(self, name: str) -> Floats | None:
        return self.engine.weights(name) if self.serves(name) else None

    def snapshot(self) -> Snapshot:
        return self.engine.snapshot()

    def load_context(self, context: Arrays) -> None:
        self._context = context
        self.engine.load_context(context)

    def load(self, part: Part) -> None:
        if part.learner == LEARNER and (lacking := [n for n in part.names if n in self._without]):
            self._serve(lacking)
            self.engine.load_context(self._context)
        self.engine.load(part)

    def close(self) -> None:
        self.engine.close()
