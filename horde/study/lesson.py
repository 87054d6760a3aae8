"""What a study has learned for some questions: one basis, and a head for each question."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol
from zlib import crc32

import numpy as np

from horde.expressions.storage import grown
from horde.features.inputs import Inputs, inputs_of
from horde.spec import Question, Spec
from horde.study.arrays import Array, Indices, Named, Singles, prefixed, shaped
from horde.study.basis import Basis
from horde.study.recollection import Recollection

# A head's `errors` are these quantiles of its error, in units of its `spread`.
QUANTILES = np.array(
    [5e-4, 5e-3, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975, 0.995, 0.9995]
)

FORECAST, VALUES = "forecast", "values"


@dataclass(frozen=True)
class Course:
    """The questions of one course are studied together, and share a network."""

    kind: str
    inputs: Inputs

    def encode(self, basis: Basis, past: Recollection) -> Singles:
        """Return the basis's z at each recalled frame."""
        return basis.encode(past.evaluate(self.inputs.terms), past.firsts, self.inputs.spans)


def course_of(question: Question) -> Course:
    steady = question.policy is None and question.steady
    return Course(FORECAST if steady else VALUES, inputs_of(question.features))


@dataclass(eq=False)
class Lesson:
    """The first axis of each array in `own` runs over heads, of which `rows` lists those in use."""

    course: Course
    basis: Basis
    step: int  # The memory's, when it was studied; not above 0 if that was another memory.
    frames: int  # How many it rests on.
    shared: Named
    own: Named = field(default_factory=dict)
    rows: dict[str, int] = field(default_factory=dict)
    used: int = 0  # Rows, with those of questions that have left.

    def enter(self, names: Sequence[str], own: Mapping[str, Array]) -> None:
        start, self.used = self.used, self.used + len(names)
        for key, array in own.items():
            if start:
                self.own[key] = grown(self.own[key], self.used)
                self.own[key][start : self.used] = array
            else:
                self.own[key] = np.ascontiguousarray(array)
        self.rows.update(zip(names, range(start, self.used), strict=True))

    def rows_of(self, names: Iterable[str]) -> Indices:
        return np.array([self.rows[name] for name in names], np.intp)

    @property
    def nbytes(self) -> int:
        arrays = (*self.basis.saved().values(), *self.shared.values(), *self.own.values())
        return sum(array.nbytes for array in arrays)

    def saved(self, step: int) -> Named:
        """Return a copy, with the heads in the order of `rows`. `step` is the memory's."""
        rows = np.fromiter(self.rows.values(), np.intp)
        return {
            "age": np.array(step - self.step),
            "frames": np.array(self.frames),
            **prefixed("basis", self.basis.saved()),
            **prefixed("shared", {key: array.copy() for key, array in self.shared.items()}),
            **prefixed("own", {key: array.take(rows, 0) for key, array in self.own.items()}),
        }


class Fitter(Protocol):
    """Fits heads on one basis, to one recollection."""

    def __init__(self, course: Course, basis: Basis, shared: Named, past: Recollection) -> None: ...

    def heads(self, questions: Sequence[Question]) -> Named:
        """Return a lesson's `own` arrays for these questions."""

    @staticmethod
    def check(spec: Spec, basis: Basis, shared: Named, own: Named) -> None:
        """Make stored arrays such as kernels can trust, or raise ValueError or KeyError."""


def conform(own: Named, matrices: Mapping[str, int], numbers: Iterable[str]) -> None:
    """Give stored heads these arrays, with so many columns, and those that every kind has."""
    count = len(own["ready"])
    own["ready"] = shaped(own["ready"], bool, count)
    for key, size in {**matrices, "errors": len(QUANTILES)}.items():
        own[key] = shaped(own[key], np.float32, count, size)
    for key in (*numbers, "lowest", "highest"):
        own[key] = shaped(own[key], float, count)


def sample_of(questions: Sequence[Question], most: int) -> list[Question]:
    """Return those that a network is trained on. Their order of arrival does not matter.

    One that reads pred() is left out, since training would magnify that answer's rounding.
    """
    free = [each for each in questions if not each.refers] or questions
    return sorted(free, key=lambda each: crc32(each.name.encode()))[:most]
