"""A learner as a member of a blend: the blend keeps the ledger, and the member only predicts.

It has the verbs of `protocol.Learner` but for those that measure. A `Blend` of any one member is
a whole learner, and the conformance suite holds each member to the protocol in that form.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from horde.learners.protocol import Arrays, Floats, Part, Snapshot
from horde.learners.simd.lanes import Lanes
from horde.learners.simd.owner import Indices
from horde.learners.simd.records import Record, reader
from horde.spec import Change, Question
from horde.stream.sensing import Reading, Sensing
from horde.study.arrays import Doubles
from horde.study.knowledge import Knowledge
from horde.study.memory import Memory

# What is asked for: to learn; to answer at the frame to come; or at one out of the blue.
LEARN, COMING, SUPPOSED = range(3)


class Lead(Record):
    """The way into one frame, for a chunk of questions. Truth values are 0 or 1."""

    valid: Lanes
    learning: Lanes  # It is valid, and the question is not frozen.
    reward: Lanes
    ending: Lanes  # 1 − γ
    weight: Lanes  # How far the action was π's; see `ledger.experience`.
    followed: Lanes
    fade: Lanes  # 1 − discount
    on_policy: Lanes
    what_if: Lanes  # It has a policy, a termination or a varying discount.
    hold: Lanes  # The return if the signal stays as it is; NaN where that has no meaning.
    change: Lanes  # Of `hold`, since the frame before.
    fresh: Lanes  # `hold` has no history: the stream was cut, or this is its first value.
    kept: Lanes  # The share of the past to keep: under 1 while the signal has newly calmed down.
    active: Lanes  # Under 1 while the signal only waits for its next spike, as it has done before.
    raw_hold: Lanes  # For the ledger: as `hold`, but NaN wherever the signal is missing.
    answered: Lanes  # The question has an answer at the frame.


lead_at = reader(Lead)


class Batch(NamedTuple):
    """Some frames, and where the members put their predictions at them.

    With `asked`, each frame stands alone and leaves no trace, and only these questions matter. The
    arrays then cover just their `chunks`, and `asked` gives each one's lane among those.
    """

    reading: Reading
    frames: int  # FrameRecord[frames]
    leads: int  # Lead[frames, chunks]
    values: Floats  # [frames, guesses, lanes], with NaN where a guess has no value.
    mode: int = LEARN
    asked: Mapping[str, int] | None = None
    chunks: Indices | None = None

    def at(self, i: int) -> "Batch":
        """Return that of one frame, without the records that only kernels read."""
        return Batch(self.reading.at(i), 0, 0, self.values[i : i + 1])


@dataclass
class Setting:
    """What a blend shares with its members."""

    sensing: Sensing
    threads: int
    knowledge: Knowledge
    own_memory: Callable[[], Memory]  # Return this robot's frames in it.
    inform: Callable[
        [Indices, Doubles, Doubles], None
    ]  # These lanes' returns can be so low and high.
    renew: Callable[[Indices], None]  # These lanes' studied guesses are better than their record.
    policy: Callable[[Indices], Floats]  # Return π at the newest frame, as [lane, action].
    lanes: dict[str, int]  # Each question's lane, in the order added.
    rows: dict[str, int] = field(default_factory=dict)  # Of a batch's values, by guess.
    chunks: int = 0  # Enough for the last lane in use.

    def lanes_of(self, names: Sequence[str]) -> Indices:
        return np.array([self.lanes[name] for name in names], np.intp)


class Member(Protocol):
    # The names of its guesses, each with whether it reads the frames before the newest.
    guesses: Mapping[str, bool]
    values_actions: bool

    @property
    def memory(self) -> int: ...

    def cost(self, questions: Sequence[Question]) -> int: ...

    def add(self, questions: Sequence[Question], born: int) -> None:
        """Add the questions that it serves, and note the lanes of all."""

    def remove(self, names: Sequence[str]) -> None: ...

    def change(self, change: Change) -> None: ...

    def layout(self) -> Hashable:
        """As `StreamLearner.layout`, for what the questions' lanes do not settle."""

    def learn(self, batch: Batch, row: int, others: Sequence[Self]) -> None:
        """Learn what the leads allow, and put its guesses in the batch's values from `row` on.

        `others` are as in `StreamLearner.learn`.
        """

    def action_values(self, names: Sequence[str], frames: Reading | None) -> Floats | None:
        """As `Learner.suppose`, or without `frames` at the newest. None if it never has any."""

    def weights(self, name: str) -> Floats | None: ...

    def snapshot(self) -> Snapshot: ...

    def load_context(self, context: Arrays) -> None: ...

    def load(self, part: Part) -> None: ...

    def close(self) -> None: ...


class CopiedSnapshot:
    """A snapshot of state that was copied when it began."""

    def __init__(self, parts: Iterator[Part]) -> None:
        self.context: dict[str, NDArray[Any]] = {}
        self._parts = parts

    def parts(self) -> Iterator[Part]:
        return self._parts

    def close(self) -> None:
        self._parts = iter(())
