"""A few questions that learn the past in a learner of their own, then move to the live one."""

from collections.abc import Iterable, Sequence
from contextlib import closing

from horde.learners.fleet import Fleet
from horde.learners.protocol import Learner
from horde.spec import Question, Spec
from horde.stream.frames import Frame, Robot, batches_of


class CatchUp:
    """`step` counts the frames of the whole stream up to the last that these have learned."""

    def __init__(self, spec: Spec, questions: Sequence[Question], born: int) -> None:
        self.questions = list(questions)
        self.born = self.step = born
        self._spec = spec
        self._learner: Fleet | None = None
        self._met: set[Robot] = set()

    def learn(self, chunks: Iterable[list[Frame]]) -> None:
        for frames in (batch for chunk in chunks for batch in batches_of(chunk)):
            if self._learner is None:
                self._learner = Fleet(self._spec)
                self._learner.add(self.questions, self.born)
            if not frames[0].step:  # Another of that name may have been removed.
                self._learner.remove_robot(frames[0].robot)
            for frame in frames:
                if frame.robot not in self._met:
                    self._met.add(frame.robot)
                    frame.first = True
            self._learner.learn(frames)
            self.step += len(frames)

    def join(self, live: Learner[Sequence[Frame]]) -> None:
        """Move the questions to a learner that has seen the same last frame."""
        live.add(self.questions, self.born)
        if self._learner is not None:
            with closing(self._learner.snapshot()) as snapshot:
                live.load_context(snapshot.context)
                for part in snapshot.parts():
                    live.load(part)
        self.close()

    def close(self) -> None:
        if self._learner is not None:
            self._learner.close()
            self._learner = None
