"""Save a horde as a model while its stream goes on, and give a model's state to a learner."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, closing
from typing import IO, Any

from horde.alarms.normal import Normal
from horde.errors import Conflict, HordeError
from horde.learners.protocol import Learner
from horde.questions.registry import listing
from horde.runtime.interrupts import let_through
from horde.runtime.registrar import Registrar
from horde.spec import Spec
from horde.store import model_file
from horde.store.catalogue import Row
from horde.store.folder import Store
from horde.store.model_file import ModelFile
from horde.stream.frames import Frame

Target = AbstractContextManager[IO[bytes]]  # Entered and left by the thread that writes.


def load_model(model: ModelFile, learner: Learner[Sequence[Frame]]) -> list[Row]:
    """Fill an empty learner, and return its questions as a data folder would hold them."""
    questions = model.spec.questions
    learner.add(questions, 0)
    for part in model.parts({question.name for question in questions}):
        with model.blamed():
            learner.load(part)
        let_through()
    return [Row(serial, each, 0, 0, model.mark.revision) for serial, each in enumerate(questions)]


class ModelSaver:
    """Writes one model at a time, and never beside a checkpoint: each may copy all the weights."""

    def __init__(
        self,
        learner: Learner[Sequence[Frame]],
        registrar: Registrar,
        store: Store | None,
        failure: Callable[[], str | None],
    ) -> None:
        self._learner = learner
        self._registrar = registrar
        self._store = store
        self._failure = failure
        self._writer = ThreadPoolExecutor(1, "horde-model")
        self._job: Future[dict[str, Any]] | None = None

    @property
    def busy(self) -> bool:
        saving = self._job is not None and not self._job.done()
        return saving or (self._store is not None and self._store.checkpoints.busy)

    def begin(
        self, target: Target, specs: Sequence[Spec], step: int, normal: Callable[[], Normal | str]
    ) -> Future[dict[str, Any]]:
        self._registrar.join_backfill()
        if backfilling := self._registrar.backfill.names():
            raise Conflict(f"still backfilling: {listing(backfilling)}; save once that has ended")
        questions = list(self._registrar.registry.questions.values())
        snapshot = self._learner.snapshot()

        def save() -> dict[str, Any]:
            with closing(snapshot), target as file:
                model_file.write(file, specs, questions, step, snapshot.parts(), normal)
                if failure := self._failure():  # The later parts may be half changed.
                    raise HordeError(failure)
                return {"step": step, "questions": len(questions), "bytes": file.tell()}

        self._job = self._writer.submit(save)
        if self._store is not None:
            self._store.checkpoints.wait_for(self._job)
        return self._job

    def wait(self) -> None:
        wait([self._job] if self._job else [])

    def close(self) -> None:
        self._writer.shutdown()
