"""The blend as a `Learner`: it gives each question a lane, keeps the ledger, and asks members."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from horde.algorithms import stepwise_algorithm
from horde.expressions import terms
from horde.learners.blend import run
from horde.learners.blend.layout import (
    BlendDefinition,
    BlendRecord,
    BlendState,
    TrackRecord,
)
from horde.learners.engine.block import span
from horde.learners.ledger import notes
from horde.learners.ledger.entries import (
    FrameRecords,
    connect,
    definition,
    ledger_arrays,
    load_entries,
    note_needed,
    save_entries,
    signals_in,
)
from horde.learners.ledger.layout import OUTPUTS
from horde.learners.ledger.measures import collect, public
from horde.learners.members.gradient import Gradient
from horde.learners.members.in_lanes import found_in, lane_parts
from horde.learners.members.member import (
    COMING,
    SUPPOSED,
    Batch,
    CopiedSnapshot,
    Lead,
    Member,
    Setting,
)
from horde.learners.members.studied import Studied
from horde.learners.partition import JoinedSnapshot
from horde.learners.protocol import BATCH, Arrays, Floats, Part
from horde.learners.simd.lanes import LANES
from horde.learners.simd.owner import Indices, lanes_of
from horde.learners.simd.pointers import zeros
from horde.learners.simd.tables import LaneTables
from horde.lockstep import Addresses, gathered
from horde.spec import Change, Question
from horde.stream.sensing import Reading, Sensing
from horde.study.arrays import Doubles
from horde.study.knowledge import Knowledge
from horde.study.memory import Memory

LEARNER, VERSION = "blend", 2

HEAD_START = 0.7  # The loss with which renewed guesses go on, over the best of the others'.
_FOR_ACTIONS = ("value", "low", "high")  # Of `BlendState`, in the order that `run` gives them.


class Blend:
    """With `plain`, its one member's answers are left exactly as that gives them."""

    def __init__(
        self,
        members: Sequence[Callable[[Setting], Member]],
        sensing: Sensing,
        threads: int,
        knowledge: Knowledge,
        own_memory: Callable[[], Memory],
        plain: bool = False,
    ) -> None:
        self.names: list[str] = []
        self._questions: dict[str, Question] = {}
        self._setting = Setting(
            sensing, threads, knowledge, own_memory, self._inform, self._renew, self._policy, {}
        )
        self._members = [make(self._setting) for make in members]
        rows = accumulate((len(member.guesses) for member in self._members), initial=0)
        self._placed = list(zip(self._members, rows, strict=False))  # Each with its first row.
        self._guesses = {
            name: past for each in self._members for name, past in each.guesses.items()
        }
        self._setting.rows.update((name, row) for row, name in enumerate(self._guesses))
        self._gradient = next((m for m in self._members if isinstance(m, Gradient)), None)
        self._studied = next((m for m in self._members if isinstance(m, Studied)), None)
        self._plain = plain
        actions = sensing.actions
        self._tables = LaneTables(
            BlendRecord,
            {
                "definitions": (BlendDefinition, 1),
                "state": (BlendState, 1),
                "records": (TrackRecord, len(self._guesses)),
            },
            partial(ledger_arrays, actions=actions),
            actions=actions,
            by_action=True,
            continuous=sensing.continuous,
            guesses=len(self._guesses),
            studied=self._setting.rows.get("network", -1),
            clipped=not plain,
        )
        self._tables.hold(needed=zeros((max(actions, 1),), np.int32), pi=zeros((actions, LANES)))
        self._frames = FrameRecords()
        self._note_lanes()

    def close(self) -> None:
        for member in self._members:
            member.close()

    # Questions

    @property
    def memory(self) -> int:
        batch = len(self.names) * self._batch_bytes()
        return self._tables.nbytes + batch + sum(member.memory for member in self._members)

    def cost(self, questions: Sequence[Question]) -> int:
        own = len(questions) * (self._tables.lane_bytes + self._batch_bytes())
        return own + sum(member.cost(questions) for member in self._members)

    def _batch_bytes(self) -> int:
        return 4 * BATCH * (len(Lead.names) + len(self._guesses) + len(OUTPUTS))

    def add(self, questions: Sequence[Question], born: int) -> None:
        taken = np.zeros(len(self.names) + len(questions) + self._tables["chunks"] * LANES, bool)
        taken[self._lanes] = True
        lanes = np.flatnonzero(~taken)[: len(questions)]
        self._setting.lanes.update(
            zip((each.name for each in questions), lanes.tolist(), strict=True)
        )
        self._questions.update((question.name, question) for question in questions)
        self._note_lanes()
        self._begin(questions, lanes)
        for member in self._members:
            member.add(questions, born)

    def _begin(self, questions: Sequence[Question], lanes: Indices) -> None:
        self._tables.clear(lanes)
        fields = (
            definition(q)
            | {"has_history": bool(q.reward.flags & terms.HISTORY), "is_turn": bool(q.angle)}
            for q in questions
        )
        rows = [[each[name] for name in BlendDefinition.names] for each in fields]
        self._tables.arrays["definitions"][lanes_of(lanes, 0, slice(None))] = rows
        wirings = self._setting.sensing.wirings
        connect(self._tables, lanes, [(question, wirings[question.name]) for question in questions])

    def remove(self, names: Sequence[str]) -> None:
        self._tables.clear(self._setting.lanes_of(names))
        note_needed(self._tables)
        for name in names:
            del self._setting.lanes[name], self._questions[name]
        self._note_lanes()
        for member in self._members:
            member.remove(names)

    def _note_lanes(self) -> None:
        self.names = list(self._questions)
        self._lanes = np.fromiter(self._setting.lanes.values(), np.intp)
        self._setting.chunks = int(self._lanes.max(initial=-1)) // LANES + 1
        self._tables.resize(self._setting.chunks)
        self._order = span(self._lanes)
        self._leads, self._values, self._outputs = self._buffers(0, 0)
        self._results = np.empty((0, len(OUTPUTS), len(self.names)), np.float32)

    def change(self, change: Change) -> None:
        question, tables = change.after, self._tables
        lane = self._setting.lanes_of([question.name])
        frozen = tables.read("state", "frozen", lane) if change.frozen is None else change.frozen
        if change.restart:
            self._begin([question], lane)
        tables.write("state", "frozen", lane, frozen)
        self._questions[question.name] = question
        change = change._replace(frozen=bool(np.all(frozen))) if self._gradient else change
        for member in self._members:
            member.change(change)

    def _refresh(self) -> None:
        if self._studied is not None:
            self._studied.refresh()

    def _inform(self, lanes: Indices, lowest: Doubles, highest: Doubles) -> None:
        """A study has found these questions supported, and their returns within these bounds."""
        tables, lanes, lowest, highest = (
            self._tables,
            *(a[lowest == lowest] for a in (lanes, lowest, highest)),
        )
        bounded = tables.read("state", "bounded", lanes)[:, 0] > 0
        with np.errstate(over="ignore"):
            for field, new, wider in (("lowest", lowest, np.fmin), ("highest", highest, np.fmax)):
                old = np.where(bounded, tables.read("state", field, lanes)[:, 0], np.nan)
                tables.write("state", field, lanes, wider(old, new)[:, None])
        tables.write("state", "bounded", lanes, 1)
        tables.write("state", "waited", lanes, -1)

    def _renew(self, lanes: Indices) -> None:
        """A fleet learns faster than any one robot's record of it forgets."""
        assert self._studied is not None
        lanes = lanes[self._tables.read("state", "frozen", lanes)[:, 0] == 0]
        errors = self._tables.read("records", "square_error", lanes)
        studied = np.isin(list(self._guesses), list(self._studied.guesses))
        best = errors[:, ~studied].min(axis=1, keepdims=True)
        errors[:, studied] = np.minimum(errors[:, studied], HEAD_START * best)
        self._tables.write("records", "square_error", lanes, errors)

    def newest(self) -> dict[str, float]:
        values = self._tables.read("state", "value", self._lanes)[:, 0]
        started = self._tables.read("state", "started", self._lanes)[:, 0] > 0
        return dict(zip(self.names, np.where(started, values, np.nan).tolist(), strict=True))

    def _policy(self, lanes: Indices) -> Floats:
        policy: Floats = self._tables.arrays["policy"][lanes_of(lanes)]
        return policy

    # Frames

    def _buffers(
        self, frames: int, chunks: int, outputs: int = len(OUTPUTS)
    ) -> tuple[NDArray[Any], Floats, Floats]:
        return (
            zeros((frames, chunks), Lead.dtype),
            np.full((frames, len(self._guesses), chunks * LANES), np.nan, np.float32),
            np.empty((frames, outputs, chunks * LANES), np.float32),
        )

    def layout(self) -> Hashable:
        members = tuple(member.layout() for member in self._members)
        return None if None in members else (tuple(self._setting.lanes.items()), members)

    def learn(self, reading: Reading, others: Sequence[Self] = ()) -> Floats:
        for each in (self, *others):
            if each._studied is not None:
                each._studied.await_frame()
        if len(self._values) != len(reading.frames):
            buffers = self._buffers(len(reading.frames), self._tables["chunks"])
            self._leads, self._values, self._outputs = buffers
            self._leads_address = self._leads.ctypes.data
        batch = Batch(reading, self._frames.address, self._leads_address, self._values)
        addresses = gathered(lambda each: each._tables.addresses, self, others)
        self._run(addresses, batch, self._outputs, others)
        self._results = np.array(self._outputs[..., self._order])
        return self._results[:, 0]

    def _run(
        self, addresses: Addresses, batch: Batch, outputs: Floats, others: Sequence[Self] = ()
    ) -> None:
        self._frames.fill(batch.reading.frames)
        run.read_leads(addresses, batch.mode, batch.frames, batch.reading.signals, batch.leads)
        with_action = batch.mode == SUPPOSED and bool(batch.reading.frames[0].command)
        for i, (member, row) in enumerate(self._placed):
            if member.values_actions or not with_action:
                member.learn(batch, row, [each._members[i] for each in others] if others else ())
        if batch.mode == SUPPOSED:
            self._leave_out_history(batch)
        run.answer_leads(addresses, batch.leads, batch.values, outputs)

    def _leave_out_history(self, batch: Batch) -> None:
        """The trivial guesses go too where a study has spoken: they know only the recent past."""
        batch.values[:, list(self._guesses.values())] = np.nan
        if self._studied is not None and batch.asked is not None:
            lanes = [batch.asked[name] for name in self._studied.answered(list(batch.asked))]
            for row, name in enumerate(self._guesses):
                if name not in ("network", "gradient"):
                    batch.values[:, row, lanes] = np.nan

    def signals(self) -> Mapping[str, Floats]:
        return signals_in(self._results)

    # Reading

    def answer(self, names: Sequence[str], coming: Reading | None = None) -> Floats:
        self._refresh()
        if coming is not None:
            values = self._at(names, coming, COMING)
        else:
            lanes = self._setting.lanes_of(names)
            kept = (self._tables.read("state", field, lanes)[:, 0] for field in _FOR_ACTIONS)
            results = np.stack([self._measure(lanes)["prediction"], *kept])[None]
            shares = self._tables.read("records", "share", lanes)
            values = self._with_actions(names, None, shares, results)
        return values.squeeze(0)

    def suppose(self, names: Sequence[str], frames: Reading) -> Floats:
        self._refresh()
        return self._at(names, frames, SUPPOSED)

    def spreads(self, names: Sequence[str], supposed: Reading | None, learned: bool) -> Floats:
        """As `Studied.spreads`, followed by the lowest and the highest return that is possible."""
        if self._studied is None:
            return np.full((len(supposed.frames) if supposed else 1, len(names), 4), np.nan, "f4")
        self._refresh()
        reach = self._studied.spreads(names, supposed, learned)
        return np.dstack([reach, np.broadcast_to(self._studied.bounds(names), reach.shape)])

    def _at(self, names: Sequence[str], reading: Reading, mode: int) -> Floats:
        """Take a copy of these questions' chunks to each frame, without learning."""
        lanes = self._setting.lanes_of(names)
        chunks, places = np.unique(lanes // LANES, return_inverse=True)
        tables, lanes = self._tables.subset(chunks), places * LANES + lanes % LANES
        leads, values, outputs = self._buffers(
            len(reading.frames), len(chunks), len(OUTPUTS) + len(_FOR_ACTIONS)
        )
        asked = dict(zip(names, lanes.tolist(), strict=True))
        batch = Batch(reading, self._frames.address, leads.ctypes.data, values, mode, asked, chunks)
        self._run(tables.addresses, batch, outputs)
        results = np.delete(outputs[..., lanes], range(1, len(OUTPUTS)), axis=1)
        return self._with_actions(names, reading, tables.read("records", "share", lanes), results)

    def _with_actions(
        self, names: Sequence[str], frames: Reading | None, shares: Floats, results: Floats
    ) -> Floats:
        """An action's value is the answer, plus its advantage by the members that value actions.

        `results` is [frame, the prediction and then _FOR_ACTIONS, name].
        """
        values = np.full(
            (len(results), len(names), self._setting.sensing.actions + 1), np.nan, np.float32
        )
        values[..., -1] = results[:, 0]
        valued = [i for i, name in enumerate(names) if self._questions[name].has_action_values]
        if not valued:
            return values
        advantages = total = np.zeros((len(results), len(valued), 1))
        for member, row in self._placed:
            if (q := member.action_values([names[i] for i in valued], frames)) is not None:
                share = np.isfinite(q).all(axis=2, keepdims=True) * (
                    shares[valued, row, None].astype(float) + 1e-300
                )
                advantages, total = (
                    advantages + share * np.nan_to_num(q[..., :-1] - q[..., -1:]),
                    total + share,
                )
        value, low, high = np.moveaxis(results[:, 1:, valued, None], 1, 0)
        values[:, valued, :-1] = np.clip(value + advantages / np.maximum(total, 1e-300), low, high)
        return values

    def weights(self, name: str) -> Floats:
        """Those of the first member that has any for the question's own features."""
        found = (w for member in self._members if (w := member.weights(name)) is not None)
        return next(found, np.empty(0, np.float32))

    def _measure(self, lanes: Indices) -> dict[str, NDArray[Any]]:
        tables = self._tables
        if len(lanes) < tables["chunks"]:  # A few questions, of many.
            chunks, places = np.unique(lanes // LANES, return_inverse=True)
            tables, lanes = tables.subset(chunks), places * LANES + lanes % LANES
        return collect(partial(run.measure, tables.address), tables["chunks"] * LANES, lanes)

    def _judged(
        self, lanes: Indices, names: Sequence[str] | None = None
    ) -> dict[str, NDArray[Any]]:
        """Return the ledger's measures, with what the members know besides."""
        self._refresh()
        measures = self._measure(lanes)
        if self._gradient is not None:
            engine = self._gradient.engine
            if (
                served := engine.names
                if names is None
                else list(filter(self._gradient.serves, names))
            ):
                by_lane = np.full(self._tables["chunks"] * LANES, np.nan, np.float32)
                by_lane[self._setting.lanes_of(served)] = engine.measure(names and served)["mspbe"]
                measures["mspbe"] = by_lane[lanes]
        if self._studied is not None:
            measures |= {key: by_lane[lanes] for key, by_lane in self._studied.trust().items()}
            measures["estimated_error"] = np.fmax(measures["estimated_error"], measures["doubt"])
        return measures

    def measures(self) -> dict[str, NDArray[Any]]:
        return public(self._judged(self._lanes))

    def describe(self, names: Sequence[str]) -> list[dict[str, Any]]:
        lanes, questions = self._setting.lanes_of(names), [self._questions[name] for name in names]
        described = notes.describe(questions, self._judged(lanes, names))
        if not self._plain:
            shares = self._tables.read("records", "share", lanes).astype(float)
            for question, state, own in zip(questions, described, shares.tolist(), strict=True):
                state["members"] = self._named_shares(question, own)
        return described

    def _named_shares(self, question: Question, shares: list[float]) -> dict[str, float]:
        """Before the first frame, the mean stands for them all."""
        stepwise, total = stepwise_algorithm(question.policy is not None).name, sum(shares)
        names = (stepwise if name == "gradient" else name for name in self._guesses)
        return {
            name: share / total for name, share in zip(names, shares, strict=True) if share
        } or {"mean": 1.0}

    # Saving and loading

    def snapshot(self) -> JoinedSnapshot:
        self._refresh()
        tables, guesses = self._tables.subset(slice(None)), np.array(list(self._guesses))

        def save(lanes: Indices) -> dict[str, NDArray[Any]]:
            saved = tables.save(lanes, ("state", "records"))
            return saved | save_entries(tables, lanes) | {"guesses": guesses}

        own = CopiedSnapshot(lane_parts(LEARNER, VERSION, self._setting.lanes, save))
        return JoinedSnapshot([own, *(member.snapshot() for member in self._members)])

    def load_context(self, context: Arrays) -> None:
        for member in self._members:
            member.load_context(context)

    def load(self, part: Part) -> None:
        if part.learner == LEARNER:
            lanes, which = found_in(part, self._setting.lanes)
            self._tables.load(lanes, self._by_name(part.arrays), which, ("state", "records"))
            load_entries(self._tables, lanes, part.arrays, which)
        for member in self._members:
            member.load(part)

    def _by_name(self, saved: Arrays) -> Arrays:
        """Put saved records in the order of today's guesses. A new guess begins with the worst."""
        names = saved["guesses"].tolist()
        worst = saved["records.loss"].argmax(axis=1)[:, None]
        columns = np.array([names.index(name) if name in names else -1 for name in self._guesses])
        places = np.where(columns < 0, worst, columns)
        return {
            key: np.take_along_axis(array, places, axis=1) if key.startswith("records.") else array
            for key, array in saved.items()
        }
