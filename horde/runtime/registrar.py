"""Questions come, go and change here, so that log, learner, backfill and registry stay agreed."""

from collections.abc import Collection, Generator, Sequence
from typing import Any

import numpy as np

from horde.errors import Conflict, InvalidInput, OverBudget
from horde.learners.intervals.tracker import INTERVAL_BYTES
from horde.learners.protocol import BOUNDS, LAND, Arrays, Floats, FrameLearner
from horde.questions.order import Order
from horde.questions.registry import Registry
from horde.questions.slices import slices
from horde.runtime.backfill import Backfill
from horde.runtime.budget import Budget
from horde.runtime.history import band_bytes
from horde.runtime.past import Start, by_start
from horde.spec import Question, Spec, check_references
from horde.spec.changes import Change
from horde.store.catalogue import Row
from horde.store.folder import Store
from horde.stream.frames import Robot
from horde.stream.streams import Streams

Added = dict[str, list[str]]


class Registrar:
    """Every change is checked, then logged, and only then made."""

    def __init__(
        self,
        spec: Spec,
        learner: FrameLearner,
        store: Store | None,
        budget: Budget,
        streams: Streams,
    ) -> None:
        self.registry = Registry()
        self.backfill = Backfill(spec, store, lambda: streams.step)
        self.notes: dict[str, str] = {}  # On those backfilled from only part of the log.
        self._learner = learner
        self._store = store
        self._budget = budget
        self._streams = streams
        self.version = 0  # It rises whenever answers may have changed without a frame.
        self._adding = False
        self._next_serial = 0 if store is None else store.catalogue.published
        self._held = np.empty(0, np.int64)  # The serial number in each of the learner's columns.
        self._map_order()

    def _map_order(self) -> None:
        """Catch up with the columns that the learner has gained, which are always its last."""
        gained = map(self.registry.serials.__getitem__, self._learner.names[len(self._held) :])
        self._held = np.append(self._held, np.fromiter(gained, np.int64))
        self.order = Order(self.registry.roster.serials, self._held)
        self.version += 1

    def bounds_in(self, latest: Arrays) -> Floats:
        """Return the learner's BOUNDS in order. It has none if all that ask are backfilling."""
        if "low" not in latest:
            latest = dict.fromkeys(BOUNDS, np.full_like(next(iter(latest.values())), np.nan, "f4"))
        return self.order.arrange(np.array([latest[key] for key in BOUNDS]))

    def restore(self, rows: list[Row]) -> None:
        """Register the stored questions, of which the learner already holds the live ones."""
        serials = {row.question.name: row.serial for row in rows}
        self.registry.add([row.question for row in rows], serials)
        self._next_serial = max(self._next_serial, len(rows))  # A model's are numbered from 0.
        self._map_order()
        self.backfill.resume(rows, self._learner.cost)

    def memory(self) -> dict[str, int]:
        used = self._budget.used(self._weight_bytes(), len(self.registry.questions))
        return {"used": used, "budget": self._budget.limit}

    def check_budget(self, cost: int, new: Sequence[Question], backfill: bool = False) -> None:
        cost += band_bytes(sum(each.interval is not None for each in new) * self._budget.robots)
        self._budget.check(
            self._weight_bytes(), len(self.registry.questions), cost, len(new), backfill
        )

    def _weight_bytes(self) -> int:
        bands = band_bytes(self.registry.roster.bands * self._budget.robots)
        return self._learner.memory + self.backfill.reserved + bands

    def add(
        self, questions: list[Question], backfill: bool, size: int | None
    ) -> Generator[Added | None, None, None]:
        """Add in slices of up to `size`, or in one go. Yield None between them, then the result."""
        self.require_no_adding()
        if backfill and self._store is None:
            raise InvalidInput(
                "backfill needs the recorded past, and this horde keeps none; "
                "give it a folder: Horde(spec, data=FOLDER), or horde serve --data FOLDER"
            )
        self._adding = True
        try:
            new: list[Question] = []
            existing: list[str] = []
            for count, question in enumerate(questions, 1):
                if self.registry.holds(question):
                    existing.append(question.name)
                else:
                    question.check_ending()
                    new.append(question)
                if count % 2048 == 0:
                    yield None
            if new:
                self._check_references(new, backfill)
                parts = slices(new, size, self._budget.robots) if size else [new]
                yield from self._register(new, parts, backfill)
        finally:
            self._adding = False
        yield {"created": [question.name for question in new], "existing": existing}

    def _check_references(self, new: list[Question], backfill: bool) -> None:
        known = self.registry.questions
        check_references(new, known)
        for name, other in ((q.name, other) for q in new for other in q.refers if other in known):
            if backfill:
                raise InvalidInput(
                    f"question {name!r}: pred({other!r}) names a question outside this batch, "
                    "whose past predictions are not recorded; add it without backfill, "
                    f"or backfill it together with a copy of {other!r} under a new name"
                )
            self.require_live(other)

    def _register(
        self, new: list[Question], parts: list[list[Question]], backfill: bool
    ) -> Generator[None, None, None]:
        pieces: list[tuple[Start, list[Question]]] = []
        costs = []
        for part in parts:
            for start, questions in self._by_start(part, backfill).items():
                pieces.append((start, questions))
                costs.append(self._learner.cost(questions))
            yield None
        try:
            self.check_budget(sum(costs), new, backfill)
        except OverBudget:
            if backfill or len(parts) == 1:
                raise
            # What the slices share, such as a feature set, was counted with each of them.
            self.check_budget(self._learner.cost([q for _, part in pieces for q in part]), new)
        serials = {question.name: serial for serial, question in enumerate(new, self._next_serial)}
        births = yield from self._enter(pieces, serials, backfill)
        self._next_serial += len(new)
        self.registry.add(new, serials)
        self._map_order()
        if backfill:
            for (start, questions), born, cost in zip(pieces, births, costs, strict=True):
                self.backfill.enqueue(questions, born, cost)
                if start.before and born == start.step:
                    note = f"Backfilled from step {born:,} on: before that, {start.before}."
                    self.notes |= {question.name: note for question in questions}

    def _birth(self, start: Start, backfill: bool) -> int:
        store = self._store
        return max(store.log.oldest, start.step) if store and backfill else self._streams.step

    def _by_start(self, questions: list[Question], backfill: bool) -> dict[Start, list[Question]]:
        if self._store is None or not backfill:
            return {Start(): questions}
        return by_start(self._store.catalogue.specs, questions)

    def _enter(
        self, pieces: list[tuple[Start, list[Question]]], serials: dict[str, int], backfill: bool
    ) -> Generator[None, None, list[int]]:
        """Log the slices and give them to the learner, all or none. Return their births."""
        store = self._store
        entered: list[str] = []
        births = []
        if store is not None:
            store.catalogue.discard_staged()
        try:
            for start, part in pieces:
                # A slice that is staged for backfill keeps the log from being trimmed past it.
                born = self._birth(start, backfill)
                births.append(born)
                if store is not None:
                    store.catalogue.stage(part, serials, born, backfill)
                if not backfill:
                    self._learner.add(part, born)
                    entered += [question.name for question in part]
                yield None
            if store is not None:
                store.catalogue.publish(self._next_serial + len(serials))
        except BaseException:
            if entered and not self.backfill.closed:
                self._learner.remove(entered)
            raise
        return births

    def change(self, changes: Sequence[Change]) -> None:
        for change in changes:
            self.require_live(change.after.name)
        moved = (each.after for each in changes if each.restart or each.frozen is not None)
        if any(each.traits.learner == "lstd" for each in moved):
            self._budget.require_room(self._weight_bytes(), len(self.registry.questions))
        if bands := sum(bool(each.after.interval and not each.before.interval) for each in changes):
            bands *= self._budget.robots
            cost = bands * INTERVAL_BYTES + band_bytes(bands)
            self._budget.check_bands(self._weight_bytes(), len(self.registry.questions), cost)
        if self._store is not None and changes:
            self._store.catalogue.change(changes, self.registry.serials, self._streams.step)
        for change in changes:
            self._learner.change(change)
            self.version += 1
        self.registry.replace([change.after for change in changes])

    def remove(self, names: Collection[str]) -> None:
        self.require_no_adding()
        self.registry.check_removal(names)
        serials = [self.registry.serials[name] for name in names]
        if self._store is not None:
            self._store.catalogue.remove(serials, self._streams.step)
        self._learner.remove([name for name in names if name not in self.backfill])
        self.backfill.drop(names)
        self.registry.remove(names)
        for name in names:
            self.notes.pop(name, None)
        self._held = self._held[~np.isin(self._held, serials)]
        self._map_order()

    def study(self, phase: str) -> dict[str, Any]:
        """A study that was asked for is logged, since recovery must repeat it at the same step."""
        if self._store is not None:
            self._store.catalogue.note_study(phase, self._streams.step)
        self.version += phase == LAND
        return self._learner.study(phase)

    def check_room_for(self, newcomers: Collection[Robot]) -> None:
        cost, questions = self._learner.cost_of_robots(newcomers), len(self.registry.questions)
        self._budget.check_robots(self._weight_bytes(), questions, cost, len(newcomers))

    def remove_robot(self, robot: Robot) -> None:
        if self._store is not None:
            self._store.catalogue.note_departure(robot, self._streams.step)
        self._learner.remove_robot(robot)
        self._streams.remove(robot)
        self.version += 1

    def join_backfill(self) -> None:
        """Let in a job that has caught up, if there is one."""
        if self.backfill.ready is None or self._adding:
            return
        if self.backfill.join(self._learner, self._streams.step, self.registry.serials):
            self._map_order()

    def require_live(self, name: str) -> None:
        if self.registry[name].name in self.backfill:
            raise Conflict(f"{name!r} is still backfilling; try again when its status has changed")

    def require_no_adding(self) -> None:
        if self._adding:
            raise Conflict("other questions are being added just now; try again in a moment")
