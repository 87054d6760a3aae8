"""`algorithm: lstd` as a member: its questions in cohorts, each with one matrix.

A cohort's questions have one design and have seen the same frames, so the matrix holds nothing
that one of them missed by coming late. Who else is in it changes no question's answer. A question
that is frozen or thawed therefore moves to another cohort. A frozen cohort's matrix stands still.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from horde.expressions.terms import Term
from horde.features.lists import FeatureList
from horde.learners.ledger.layout import POLICY
from horde.learners.members import lstd
from horde.learners.members.in_lanes import PART_QUESTIONS
from horde.learners.members.listed import listed_features
from horde.learners.members.member import Batch, CopiedSnapshot, Setting
from horde.learners.protocol import Arrays, Floats, Part
from horde.learners.simd.owner import Indices
from horde.spec import Change, Question, Weights
from horde.stream.sensing import Reading
from horde.study.arrays import Doubles, Named
from horde.study.options import Option, as_chances

NAME, VERSION = "lstd", 1


class Design(NamedTuple):
    features: FeatureList
    option: Option
    lam: Term

    @classmethod
    def of(cls, question: Question) -> Self:
        return cls(question.features, Option.of(question), question.lam)

    def layout(self, actions: int) -> tuple[int, int, Indices]:
        """Return the numbers of actions and of slots, and the blocks of P."""
        policy = self.option.policy
        actions = actions if isinstance(policy, Weights) and not policy.steering else 1
        slots = actions if self.features.views == 1 else 1
        used = np.flatnonzero(policy.uses).tolist() if policy and slots > 1 else []
        blocks = [(a, b) for a in range(slots) for b in sorted({a, *used})]
        return actions, slots, np.array(blocks, np.intp)

    def blank(self, actions: int, questions: int, frozen: bool = False) -> tuple[Named, Doubles]:
        """Return what so many questions share, and their weights, before any frame."""
        (actions, slots, blocks), size = self.layout(actions), self.features.size
        inverse = np.zeros((len(blocks), size, size))
        inverse.reshape(len(blocks), -1)[blocks[:, 0] == blocks[:, 1], :: size + 1] = 1 / lstd.RIDGE
        shared = {
            "inverse": inverse,
            "trace": np.zeros((slots, size)),
            "ridge": np.full((slots, size), lstd.RIDGE),
            "features": np.zeros((self.features.views, size)),
            "policy": np.full(actions, 1 / actions),
            "counts": np.zeros(lstd.CARRY + 1),
            "frozen": np.array(frozen),
        }
        return shared, np.zeros((questions, slots, size))


Kind = tuple[Design, int]  # With the step at which the questions were born.


def _copied(shared: Named) -> Named:
    return {key: array.copy() for key, array in shared.items()}


class Cohort:
    """It never gains or loses a question: another one takes its place."""

    def __init__(
        self,
        setting: Setting,
        kind: Kind,
        questions: list[Question],
        shared: Named,
        weights: Doubles,
    ) -> None:
        self.kind, self.questions, self.shared, self.weights = kind, questions, shared, weights
        self.frozen = bool(shared["frozen"])
        self.rows = {question.name: row for row, question in enumerate(questions)}
        self.lanes = setting.lanes_of(list(self.rows))
        w = self.wiring = setting.sensing.wirings[questions[0].name]
        actions, slots, blocks = kind[0].layout(setting.sensing.actions)
        wires = w.reward, w.termination, w.outcome, w.fade, w.lam, *w.policy[:actions]
        self._state = lstd.FixedPoint(
            **{key: array for key, array in shared.items() if key != "frozen"},
            weights=weights,
            blocks=blocks,
            wires=np.array(wires, np.intp),
            nearness=w.policy[1] if questions[0].steering else -1,
            scratch=np.zeros((lstd.RIDGE_GAIN + 1, slots, w.features.size)),
            next_policy=np.zeros(actions),
            frozen=self.frozen,
        )

    def learn(self, batch: Batch, rows: Indices, lanes: Indices) -> None:
        """Take the questions in some `rows`, whose lanes are given, through a batch."""
        features, signals = (
            listed_features(batch.reading, self.wiring.features),
            batch.reading.signals,
        )
        given = lstd.Given(features, signals, batch.frames, batch.leads, batch.asked is None)
        lstd.learn(self._state, given, rows, lanes, batch.values)

    def action_values(self, names: Sequence[str], supposed: Reading | None) -> Doubles:
        """As `Member.action_values`, for questions with a discrete policy."""
        s = self._state
        features, pi = s.features[None], s.policy[None]
        if supposed is not None:
            features = listed_features(supposed, self.wiring.features)
            with np.errstate(all="ignore"):
                pi = as_chances(supposed.signals[:, s.wires[POLICY:]].astype(float))
        q = np.einsum("qaf,taf->tqa", s.weights[[self.rows[name] for name in names]], features)
        return np.dstack([q, np.einsum("tqa,ta->tq", q, pi)])


class Lstd:
    """It is the only member of its blend."""

    values_actions = True

    def __init__(self, setting: Setting) -> None:
        self.guesses: Mapping[str, bool] = {NAME: False}
        self._setting = setting
        self._cohorts: dict[Kind, list[Cohort]] = {}
        self._of: dict[str, Cohort] = {}
        self._restarting: dict[str, Question] = {}
        self._freezing: dict[str, bool] = {}

    def _all(self) -> list[Cohort]:
        self._rearrange()
        return [cohort for alike in self._cohorts.values() for cohort in alike]

    def _by_cohort(self, names: Sequence[str]) -> dict[Cohort, list[str]]:
        self._rearrange()
        return self._grouped(names)

    def _grouped(self, names: Sequence[str]) -> dict[Cohort, list[str]]:
        groups = defaultdict(list)
        for name in names:
            if name in self._of:
                groups[self._of[name]].append(name)
        return groups

    @property
    def memory(self) -> int:
        return sum(a.nbytes for each in self._all() for a in (*each.shared.values(), each.weights))

    def cost(self, questions: Sequence[Question]) -> int:
        total = 0
        for design, alike in _by_design(questions).items():
            (_, slots, blocks), size = (
                design.layout(self._setting.sensing.actions),
                design.features.size,
            )
            total += (
                8
                * size
                * (len(alike) * slots + len(blocks) * size * -(-len(alike) // PART_QUESTIONS))
            )
        return total

    def add(self, questions: Sequence[Question], born: int) -> None:
        for design, alike in _by_design(questions).items():
            for start in range(0, len(alike), PART_QUESTIONS):
                some = alike[start : start + PART_QUESTIONS]
                self._place((design, born), some, *self._blank(design, len(some)))

    def _blank(self, design: Design, questions: int, frozen: bool = False) -> tuple[Named, Doubles]:
        return design.blank(self._setting.sensing.actions, questions, frozen)

    def _place(
        self, kind: Kind, questions: list[Question], shared: Named, weights: Doubles
    ) -> None:
        """Take questions out of any cohort that they are in, and into one with this matrix."""
        leaving = self._by_cohort([question.name for question in questions])
        for other in self._cohorts.get(kind, ()):
            fits = other not in leaving and len(other.questions) + len(questions) <= PART_QUESTIONS
            if fits and all(
                np.array_equal(other.shared[key], shared[key], True) for key in reversed(shared)
            ):
                weights = np.concatenate([other.weights, weights])
                questions, leaving[other] = other.questions + questions, list(other.rows)
                break
        self._enter(Cohort(self._setting, kind, questions, shared, weights))
        for cohort, gone in leaving.items():
            self._shrink(cohort, gone)

    def _enter(self, cohort: Cohort) -> None:
        self._cohorts.setdefault(cohort.kind, []).append(cohort)
        self._of.update(dict.fromkeys(cohort.rows, cohort))

    def _shrink(self, cohort: Cohort, gone: Sequence[str]) -> None:
        kept = np.setdiff1d(np.arange(len(cohort.rows)), [cohort.rows[name] for name in gone])
        if len(kept):
            questions = [cohort.questions[row] for row in kept]
            self._enter(
                Cohort(self._setting, cohort.kind, questions, cohort.shared, cohort.weights[kept])
            )
        self._cohorts[cohort.kind].remove(cohort)
        if not self._cohorts[cohort.kind]:
            del self._cohorts[cohort.kind]

    def remove(self, names: Sequence[str]) -> None:
        for cohort, gone in self._grouped(names).items():
            self._shrink(cohort, gone)
            for name in gone:
                self._restarting.pop(name, None)
                self._freezing.pop(name, None)
                del self._of[name]

    def change(self, change: Change) -> None:
        if change.restart and change.after.name in self._of:
            self._restarting[change.after.name] = change.after
        if change.frozen is not None and change.after.name in self._of:
            self._freezing[change.after.name] = change.frozen

    def _rearrange(self) -> None:
        """Changes wait until the cohorts are next used, so that many take one rearrangement."""
        if not (self._restarting or self._freezing):
            return
        restarting, freezing = self._restarting, self._freezing
        self._restarting, self._freezing = {}, {}
        for cohort, names in self._grouped(list(restarting)).items():
            blank = self._blank(cohort.kind[0], len(names), cohort.frozen)
            self._place(cohort.kind, [restarting[name] for name in names], *blank)
        for frozen in (True, False):
            moving = [n for n in freezing if freezing[n] == frozen != self._of[n].frozen]
            for cohort, names in self._grouped(moving).items():
                rows = [cohort.rows[name] for name in names]
                shared = _copied(cohort.shared) | {"frozen": np.array(frozen)}
                questions = [cohort.questions[row] for row in rows]
                self._place(cohort.kind, questions, shared, cohort.weights[rows])

    def layout(self) -> None:
        return None

    def learn(self, batch: Batch, row: int, others: Sequence[object]) -> None:
        asked = batch.asked
        if asked is None:
            for cohort in self._all():
                cohort.learn(batch, _EVERY_ROW[: len(cohort.lanes)], cohort.lanes)
            return
        for cohort, names in self._by_cohort(list(asked)).items():
            cohort.learn(
                batch, *(np.array([at[n] for n in names], np.intp) for at in (cohort.rows, asked))
            )

    def action_values(self, names: Sequence[str], frames: Reading | None) -> Floats:
        count = len(frames.frames) if frames else 1
        values = np.full((count, len(names), self._setting.sensing.actions + 1), np.nan, np.float32)
        place = {name: i for i, name in enumerate(names)}
        for cohort, own in self._by_cohort(names).items():
            values[:, [place[name] for name in own]] = cohort.action_values(own, frames)
        return values

    def weights(self, name: str) -> Floats:
        [cohort] = self._by_cohort([name])
        theta = cohort.weights[cohort.rows[name]].astype(np.float32)
        shown: Floats = (
            theta if cohort.wiring.policy and cohort.wiring.features.views == 1 else theta[0]
        )
        return shown

    def snapshot(self) -> CopiedSnapshot:
        copies = [(each, _copied(each.shared | {_WEIGHTS: each.weights})) for each in self._all()]
        return CopiedSnapshot(Part(NAME, VERSION, list(each.rows), own) for each, own in copies)

    def load_context(self, context: Arrays) -> None:
        pass

    def load(self, part: Part) -> None:
        self._rearrange()
        which = [i for i, name in enumerate(part.names) if name in self._of]
        if part.learner != NAME or not which:
            return
        cohorts = [(self._of[part.names[i]], part.names[i]) for i in which]
        questions = [cohort.questions[cohort.rows[name]] for cohort, name in cohorts]
        kind = cohorts[0][0].kind
        if any(cohort.kind[0] != kind[0] for cohort, _ in cohorts):
            raise ValueError("questions of different designs share a matrix")
        # Kernels check no bounds, so they get arrays of the shapes made here, whatever a file held.
        shared, weights = self._blank(kind[0], len(which))
        weights[...] = part.arrays[_WEIGHTS][which]
        for key, array in shared.items():
            array[...] = part.arrays[key]
        self._place(kind, questions, shared, weights)

    def close(self) -> None:
        pass


def _by_design(questions: Sequence[Question]) -> dict[Design, list[Question]]:
    groups = defaultdict(list)
    for question in questions:
        groups[Design.of(question)].append(question)
    return groups


_WEIGHTS = "own weights"
_EVERY_ROW = np.arange(PART_QUESTIONS)
