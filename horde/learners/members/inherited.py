"""What format 2's `sensors`, `trends` and `lstd` had learned, as it stood when it was saved.

Those members of `auto` were least squares on fixed features. Here they answer in the place of a
study's heads, and learn nothing, until a study rests on half as many frames as they did.

Their features were the question's own, or [1, z − origin, z − its averages, tanh(w·z + c)] for a
group of its inputs z. For a continuous policy, with u how far an action lies from it, the products
of u with the first few of those and within u followed.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from horde.expressions import terms
from horde.expressions.terms import Term, constant, operation
from horde.features.lists import Axis
from horde.learners import signatures
from horde.learners.compiling import prepare
from horde.learners.members.listed import listed_features
from horde.learners.members.member import Batch, Setting
from horde.learners.protocol import Floats, Part
from horde.spec import Question, Weights
from horde.stream.sensing import Reading
from horde.study.arrays import LARGEST, Array, Doubles, Named, shaped
from horde.study.lesson import Lesson
from horde.study.options import as_chances

ROWS = {"sensors": 0, "lstd": 0, "trends": 1}  # Whose place each takes: `network`'s or `linear`'s.
GROUP, JOINED, CROSSED, LARGEST_SIZE, MOST_FRAMES = 64, 4, 160, 400, 20_000
RATES = {0: (), 2: (1 / 2, 1 / 16), 4: (3 / 4, 1 / 4, 1 / 16, 1 / 128)}  # By their number.
ORIGIN, PLACED, LATEST, AGE, AVERAGES = range(5)  # Rows of `inputs`.


def _inputs(question: Question) -> list[tuple[Term, bool]]:
    """Return the group of inputs that the question read, and whether each lies in [−1, 1]."""
    listed = question.features.as_written
    sources: dict[Term, tuple[Axis, bool]] = {}
    for part in listed.parts:
        for axis in (axis for axis in part.axes if not axis.term.flags & terms.CHOICE):
            sources.setdefault(axis.term, (axis, part.kind != "real"))
    sources |= {term: (Axis(term), False) for term in question.features.unranged or ()}
    inputs: list[tuple[Term, bool]] = []
    places: dict[str, dict[int, int]] = {}
    for axis, ranged in sources.values():
        own = {}
        for element in range(axis.term.size):
            x, own[element] = terms.sliced(axis.term, element, 1), len(inputs)
            if ranged and axis.exact and 1 < axis.bins <= GROUP:
                whole = operation("floor", x)
                inputs += [(operation("eq", whole, constant(n)), True) for n in range(axis.bins)]
            elif ranged:
                x = terms.plausible(x, (axis.low, axis.high))
                x = operation("sub", x, constant((axis.low + axis.high) / 2))
                inputs.append((operation("mul", x, constant(2 / (axis.high - axis.low))), True))
            else:
                inputs.append((x, False))
        if axis.term.op == "sensor":
            name, start = axis.term.value
            places.setdefault(name, {start + element: at for element, at in own.items()})
    weights = question.policy.terms if isinstance(question.policy, Weights) else ()
    read = terms.readings((question.termination, *weights, question.outcome, question.reward))
    at = next((places[name][i] for name, i in read if i in places.get(name, ())), 0)
    groups = max(-(-len(inputs) // GROUP), 1)
    group = at * groups // max(len(inputs), 1)
    return list(islice(inputs, *(-(-n * len(inputs) // groups) for n in (group, group + 1))))


def _mixing(scaled: list[int], joint: int, inputs: int) -> Doubles:
    """Return the joint features' w and c, as [input or 1, feature]."""
    random, mixing = np.random.RandomState(0), np.zeros((inputs + 1, joint))
    for j in range(joint):
        steep = len(scaled) <= 3 or j % max(len(scaled) // 2, 2) == 0
        count = min(2 if steep else JOINED, len(scaled))
        joined = random.permutation(scaled)[:count]
        mixing[joined, j] = random.normal(0, (3 if steep else 1) * np.sqrt(2 / count), count)
        mixing[-1, j] = -mixing[joined, j] @ random.uniform(-1, 1, count)
    return mixing


class FixedBasis:
    """The questions of one saved part."""

    def __init__(self, setting: Setting, part: Part, question: Question, born: int) -> None:
        self.member, self._sensing, saved = part.learner, setting.sensing, part.arrays
        self.rows = {name: i for i, name in enumerate(part.names) if name in setting.lanes}
        self._weights, self._state = saved["own weights"], np.array(saved["inputs"], float)
        self._origins = (
            saved["own origins"] if self.member == "lstd" else saved["own scalars"][:, 0]
        )
        self.frames = min(saved["counts"][1 if self.member == "lstd" else 0], MOST_FRAMES)
        self._rates = np.array(RATES[len(self._state) - AVERAGES])[:, None]
        size, count, written = self._weights.shape[-1], self._state.shape[1], question.features
        self._listed = not count and size == written.size and "previous" not in saved
        inputs = _inputs(question) if count else []
        self._parts = len(question.steering.chosen) if question.steering and not self._listed else 0
        own_size = len(saved["previous"]) if self._parts else size
        joint = 0 if self._listed else own_size - 1 - count * (1 + len(self._rates))
        self._mixing = _mixing([i for i, (_, scaled) in enumerate(inputs) if scaled], joint, count)
        shaped(self._state, float, len(self._state), len(inputs))
        shaped(self._origins, float, len(part.names))
        if len(self._weights) != len(part.names) or self._weights.dtype.kind != "f" or joint < 0:
            raise ValueError("weights do not fit their questions")
        supposed = question.steering.supposed if question.steering and self._parts else ()
        self.wanted = (*(term for term, _ in inputs), *supposed), str(born)
        self._wiring, self._question = self._sensing.wirings[question.name], question
        self._newest = np.array(saved.get("features", np.zeros((1, size))))[None]
        self._kept = {key: saved[key] for key in ("counts", "previous") if key in saved}

    def _features(self, reading: Reading, commit: bool) -> Doubles:
        """Return [frame, view, feature]."""
        if self._listed:
            return listed_features(reading, self._wiring.features)
        x = reading.exact[:, self._sensing.exact_columns[self.wanted]].astype(np.float32)
        z, u, rows = x[:, : self._state.shape[1]], np.nan_to_num(x[:, self._state.shape[1] :]), []
        for frame, read in zip(reading.frames, z, strict=True):
            s = self._state if commit else self._state.copy()
            known = (np.abs(read) <= LARGEST) & (s[PLACED] > 0)
            now = s[LATEST] = np.where(known, read, s[ORIGIN if frame.first else LATEST])
            s[AGE] = 1 if frame.first else s[AGE] + 1
            s[AVERAGES:] += np.maximum(self._rates, 1 / s[AGE]) * (now - s[AVERAGES:])
            joint = np.tanh(np.append(now, 1) @ self._mixing)
            rows.append(np.concatenate([[1], now - s[ORIGIN], *(now - s[AVERAGES:]), joint]))
        pieces = [np.array(rows)]
        room = LARGEST_SIZE - pieces[0].shape[1] - self._parts * (self._parts + 1) // 2
        for i in range(self._parts):
            crossed = pieces[0][:, : min(max(room // self._parts, 1), CROSSED)]
            pieces += [u[:, [i]] * crossed, u[:, [i]] * u[:, : i + 1]]
        return np.hstack(pieces)[:, None]

    def values(
        self, names: Sequence[str], reading: Reading | None, commit: bool, pi: Array | None
    ) -> Doubles:
        """Return [frame, name, each action and then the answer], but for `trends` without u."""
        features = self._newest if reading is None else self._features(reading, commit)
        self._newest = features[-1:] if commit else self._newest
        rows = [self.rows[name] for name in names]
        weights = self._weights[rows].reshape(len(rows), -1, self._weights.shape[-1])
        origins = 0 if self.member == "trends" else np.nan_to_num(self._origins[rows, None])
        if not self._question.has_action_values:
            features = features[:, :1]
        q: Doubles = np.einsum("qaf,taf->tqa", weights, features) + origins
        if not self._question.has_action_values:
            return q
        if reading is not None:
            with np.errstate(all="ignore"):
                pi = as_chances(reading.signals[:, self._wiring.policy])
        assert pi is not None
        return np.dstack([q, np.einsum("tqa,ta->tq", q, pi)])

    def saved(self) -> Named:
        rows = list(self.rows.values())
        origins = self._origins[rows]
        own = (
            {"own origins": origins} if self.member == "lstd" else {"own scalars": origins[:, None]}
        )
        state = {"inputs": self._state.copy(), "features": self._newest[0]}
        return self._kept | state | own | {"own weights": self._weights[rows]}


class Inherited:
    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._questions: dict[str, tuple[Question, int]] = {}
        self.cohorts: list[FixedBasis] = []

    def __contains__(self, name: str) -> bool:
        return any(name in each.rows for each in self.cohorts)

    @property
    def memory(self) -> int:
        return sum(8 * LARGEST_SIZE * len(each.rows) for each in self.cohorts)

    def add(self, questions: Sequence[Question], born: int) -> None:
        self._questions.update((each.name, (each, born)) for each in questions)

    def remove(self, names: Sequence[str], cohorts: Sequence[FixedBasis] | None = None) -> None:
        for name in names if cohorts is None else ():
            self._questions.pop(name, None)
        for cohort in list(self.cohorts if cohorts is None else cohorts):
            for name in names:
                cohort.rows.pop(name, None)
            if not cohort.rows:
                self.cohorts.remove(cohort)
                self._setting.sensing.release(*cohort.wanted)

    def yield_to(self, lesson: Lesson) -> None:
        outdone = [each for each in self.cohorts if each.frames <= 2 * lesson.frames]
        self.remove(list(lesson.rows) if outdone else [], outdone)

    def learn(self, batch: Batch, row: int) -> None:
        lanes = self._setting.lanes if batch.asked is None else batch.asked
        for cohort in self.cohorts:
            names = [name for name in cohort.rows if name in lanes]
            at = [lanes[name] for name in names]
            values = (
                cohort.values(names, batch.reading, batch.asked is None, None)[..., -1]
                if names
                else 0
            )
            base = (
                batch.values[:, self._setting.rows["hold"], at] if cohort.member == "trends" else 0
            )
            batch.values[:, row + ROWS[cohort.member], at] = base + values

    def action_values(self, names: Sequence[str], frames: Reading | None, out: Floats) -> None:
        for cohort in self.cohorts:
            if places := [i for i, name in enumerate(names) if name in cohort.rows]:
                own = [names[i] for i in places]
                pi = self._setting.policy(self._setting.lanes_of(own[:1]))
                out[:, places] = cohort.values(own, frames, False, pi)

    def parts(self) -> Iterator[Part]:
        return iter([Part(each.member, 1, list(each.rows), each.saved()) for each in self.cohorts])

    def load(self, part: Part) -> None:
        names = [name for name in part.names if name in self._setting.lanes]
        if part.learner in ROWS and names:
            prepare(signatures.LISTED)
            self.cohorts.append(FixedBasis(self._setting, part, *self._questions[names[0]]))
            self._setting.sensing.acquire(*self.cohorts[-1].wanted)
