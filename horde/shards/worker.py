"""What runs inside one Ray actor: a learner with some of the questions."""

import os
import pickle
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from horde.learners.fleet import Fleet
from horde.learners.protocol import BOUNDS, SIGNALS, Arrays, Part, Snapshot
from horde.learners.warm_up import warm_up
from horde.spec import Question, Spec


class Resident(NamedTuple):
    question: Question
    born: int


class Worker:
    def __init__(self, spec: Spec, threads: int) -> None:
        warm_up()
        self._learner = Fleet(spec, threads)
        self._next = 0
        self._reply: tuple[NDArray[np.float32], bool] | None = None
        self._saving: tuple[Snapshot, Iterator[Part]] | None = None

    def learn(self, seq: int, packed: bytes) -> tuple[NDArray[np.float32], bool]:
        """Return the predictions, the SIGNALS and any BOUNDS, each as [frames, questions]; and
        whether a study has found new places.

        `seq` numbers the first of the frames. A call that is delivered twice is learned once.
        """
        if self._reply is not None and seq == self._next - self._reply[0].shape[1]:
            return self._reply
        if seq != self._next:
            raise RuntimeError(f"a shard expected frame {self._next} and was sent {seq}")
        frames, places = pickle.loads(packed), self._learner.places
        predictions = self._learner.learn(frames)
        signals = self._learner.signals()
        given = (signals[name] for name in (*SIGNALS, *BOUNDS) if name in signals)
        self._reply = np.stack([predictions, *given]), self._learner.places is not places
        self._next += len(frames)
        return self._reply

    def call(self, method: str, packed: bytes) -> Any:
        """Call one of the learner's own methods."""
        return getattr(self._learner, method)(*pickle.loads(packed))

    def pid(self) -> int:
        return os.getpid()

    def places(self) -> bytes:
        return pickle.dumps(self._learner.places, protocol=4)

    def names(self) -> list[str]:
        return self._learner.names

    def robots(self) -> int:
        return len(self._learner.robots)

    def memory(self) -> int:
        return self._learner.memory

    def remove(self, names: Sequence[str]) -> None:
        # A shard that was rebuilt in the middle of a removal never had them.
        held = set(self._learner.names)
        self._learner.remove([name for name in names if name in held])

    def load(self, part: Part) -> None:
        self._learner.load(part)

    def export(self, names: Sequence[str]) -> tuple[Arrays, list[Part]]:
        """Return what another shard needs to take over these questions."""
        wanted = set(names)
        with closing(self._learner.snapshot()) as snapshot:
            parts = [part for part in snapshot.parts() if not wanted.isdisjoint(part.names)]
            return snapshot.context, parts

    def adopt(self, residents: Sequence[Resident], context: Arrays, parts: list[Part]) -> None:
        for born, group in groupby(residents, lambda resident: resident.born):
            self._learner.add([resident.question for resident in group], born)
        self._learner.load_context(context)
        for part in parts:
            self._learner.load(part)

    def begin_snapshot(self) -> Arrays:
        snapshot = self._learner.snapshot()
        self.end_snapshot()
        self._saving = snapshot, snapshot.parts()
        return snapshot.context

    def next_part(self) -> Part | None:
        """This runs on a second thread, beside `learn`."""
        assert self._saving is not None
        return next(self._saving[1], None)

    def end_snapshot(self) -> None:
        if self._saving is not None:
            self._saving[0].close()
            self._saving = None
