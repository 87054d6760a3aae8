"""What a new horde does before its first frame: take up a model, a data folder or just its spec."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from horde.learners.protocol import STATUSES, FrameLearner
from horde.runtime.alarms import Monitor
from horde.runtime.edits import Edits, plan_edits
from horde.runtime.interrupts import held
from horde.runtime.models import load_model
from horde.runtime.recovery import rebuild, recover
from horde.runtime.registrar import Registrar
from horde.spec import Question, Spec
from horde.spec.changes import Change
from horde.store.catalogue import Row
from horde.store.folder import Store
from horde.store.model_file import ModelFile
from horde.stream.streams import Streams

if TYPE_CHECKING:
    from horde.shards import Shards


@dataclass
class Startup:
    """The parts of a horde that has no questions yet, and two of its methods."""

    spec: Spec
    store: Store | None
    shards: "Shards | None"
    learner: FrameLearner
    streams: Streams
    registrar: Registrar
    monitor: Monitor
    add: Callable[[Sequence[Question]], object]
    wait_for_backfill: Callable[[], None]

    def run(self, model: ModelFile | None) -> None:
        if model is not None and (self.store is None or self.store.is_unused):
            self._check_budget(self.spec.questions)
            self._begin_with(model)
        elif self.store is None:
            self.add(self.spec.questions)
        else:
            self._resume(self.store)

    @held
    def freeze_all(self, frozen: bool) -> None:
        if frozen:
            self.wait_for_backfill()
        measures = self.learner.measures(self.streams.latest)
        statuses = zip(self.learner.names, measures["status"], strict=True)
        others = (
            name for name, status in statuses if (STATUSES[int(status)] == "frozen") != frozen
        )
        registry = self.registrar.registry
        self.registrar.change([Change.parse(registry[name], {"frozen": frozen}) for name in others])

    def _check_budget(self, questions: Sequence[Question]) -> None:
        self.registrar.check_budget(self.learner.cost(questions), questions)

    @held
    def _begin_with(self, model: ModelFile) -> None:
        rows = load_model(model, self.learner)
        self.registrar.restore(rows)
        if self.store is not None:
            self.store.begin_with(model, rows)
            self.store.catalogue.adopt_questions()
            self._rebuild_lost_shards(self.store)
            self.monitor.recall(self.streams.robots)

    def _resume(self, store: Store) -> None:
        """Go on from where the folder left off, then follow what has changed in the spec."""
        stored = store.catalogue.rows()
        known = {row.question.name: row.question for row in stored}
        edits = plan_edits(store.folder, self.spec, store.catalogue.asked(), known)
        store.remarks += edits.notes
        self._check_budget([*known.values(), *edits.added])
        self._recover(store, stored, edits)

    @held
    def _recover(self, store: Store, stored: list[Row], edits: Edits) -> None:
        recover(self.spec, store, stored, self.learner, self.streams)
        self._rebuild_lost_shards(store)
        self.registrar.restore(stored)
        self.monitor.recall(self.streams.robots)
        needed = {change.after.name for change in edits.changes}
        needed.update(other for question in edits.added for other in question.refers)
        if any(name in self.registrar.backfill for name in needed):
            self.wait_for_backfill()
        self.add(edits.added)
        self.registrar.change(edits.changes)
        store.catalogue.adopt_questions()

    def _rebuild_lost_shards(self, store: Store) -> None:
        if self.shards:
            self.shards.on_loss = lambda new, names: rebuild(
                self.spec, store, new, names, self.streams.step
            )
