"""What a learner is. tests/learners/test_conformance.py holds each one to it."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from horde.features import extent
from horde.spec import Change, Question
from horde.stream.frames import Frame, Robot
from horde.stream.sensing import Reading
from horde.study.places import Places

Floats = NDArray[np.float32]
Arrays = Mapping[str, NDArray[Any]]
Input = TypeVar("Input", contravariant=True)

BATCH = extent.BATCH  # The most frames that a learner is given at once.
SIGNALS = ("reward", "gamma", "followed")
STATUSES = ("learning", "frozen", "cautious", "diverged")
# What a summary counts questions by, and a list can be narrowed to.
GROUPS = (
    *STATUSES,
    *("backfilling", "beat_baseline", "behind_baseline", "unscored", "unsupported", "skipped"),
)
# The measures, with what each means. The API's description and the dashboard read them here.
COUNTS = {
    "support": "Transitions learned from, for π's least tried action.",
    "terminations": "How often the option has been seen to end.",
    "skipped": "Transitions that could not be learned from.",
}
ESTIMATES = {
    "prediction": "The answer at the newest frame.",
    "error": "Root mean square error against the returns that followed.",
    "baseline_error": "The error of the best constant guess.",
    "hold_error": "The error of the guess that the signal stays as it is.",
    "score": "The error over the smaller of the two guesses'. Under 1, it beats both.",
    "estimated_error": "The error that whole returns would show, with what is not known.",
    "imagined": "The share of its return that lies where the robot has not been.",
    "coverage": "The share of the returns that was observed under π.",
    "surprise": "The recent mean TD error over its usual spread.",
    "mspbe": "An estimate of the mean squared projected Bellman error.",
}
# The runtime's learner describes every question with these too. While any has an `interval`, they
# are also among its signals and its measures, with NaN for the other questions.
BOUNDS = {
    "low": "The lower end of the `interval`; null without one, or until it means something.",
    "high": "Its upper end.",
}

# What `FrameLearner.study` may be told: to begin a study of all that is remembered, or to land it.
BEGIN, LAND, ASK = "begin", "land", "ask"


def as_band(answers: Floats, spreads: Floats) -> Floats:
    """Return [low or high, ...] from answers and what `FrameLearner.spreads` gives for them."""
    below, above, lowest, highest = np.moveaxis(spreads, -1, 0)
    band: Floats = np.clip([answers + below, answers + above], lowest, highest)
    return band


class Part(NamedTuple):
    """The state of some questions in one learner, so many frames `after` the snapshot began.

    `version` is that of the learner's arrays; see `store.migrations`. Only the parts of a horde
    with a single robot may be of later frames.
    """

    learner: str
    version: int
    names: list[str]
    arrays: dict[str, NDArray[Any]]
    after: int = 0
    robot: Robot = None


class Snapshot(Protocol):
    """A learner's state, which another thread may read while learning goes on."""

    context: dict[str, NDArray[Any]]  # What is no one question's, such as `prev` histories.

    def parts(self) -> Iterator[Part]:
        """Yield the questions' state. This can be done once."""

    def close(self) -> None: ...


class Learner(Protocol[Input]):
    """Questions that learn from one stream. It trusts its input, and one thread uses it.

    The runtime's learner takes frames. Those inside it take the frames' `Reading`, so that
    signals and features are computed once for all of them.
    """

    names: list[str]  # In the order added, which is that of every array over all questions.

    @property
    def memory(self) -> int:
        """The bytes held or reserved."""

    def cost(self, questions: Sequence[Question]) -> int:
        """Return about how many bytes `add` would take."""

    def add(self, questions: Sequence[Question], born: int) -> None:
        """Add questions whose first frame comes after `born` others."""

    def remove(self, names: Sequence[str]) -> None: ...

    def change(self, change: Change) -> None:
        """Retune, restart or freeze a question. Doing it twice between frames is doing it once."""

    def learn(self, frames: Input) -> Floats:
        """Return predictions[frame, question]. Many frames at once are faster, and no different."""

    def signals(self) -> Mapping[str, Floats]:
        """Return the SIGNALS of the transitions just learned, each as [frame, question]."""

    def answer(self, names: Sequence[str], coming: Input | None = None) -> Floats:
        """Return [name, each action's value and then the prediction], with NaN for none.

        That is at the newest frame, or at the one that is `coming`, before learning from it.
        """

    def suppose(self, names: Sequence[str], frames: Input) -> Floats:
        """As `answer`, with a first axis for frames, which need not resemble the newest."""

    def weights(self, name: str) -> Floats:
        """Return a copy of θ, as [actions, features] or [features]."""

    def measures(self) -> dict[str, NDArray[Any]]:
        """Return all ESTIMATES and COUNTS, with NaN for null, and `status` as in STATUSES.

        With them, as in `describe`, comes `updates`: how many transitions it has learned from.
        """

    def describe(self, names: Sequence[str]) -> list[dict[str, Any]]:
        """Return these questions' measures as plain values, each with a `note`."""

    def snapshot(self) -> Snapshot: ...

    def load_context(self, context: Arrays) -> None:
        """Take over what a snapshot's context has of anything that has seen no frame here."""

    def load(self, part: Part) -> None:
        """Take over the state of those of the part's questions that are here, if it is ours."""

    def close(self) -> None: ...


class StreamLearner(Learner[Reading], Protocol):
    """One robot's. Those of several robots can take a frame each in one call: see `lockstep`."""

    def layout(self) -> Hashable:
        """Return what is equal for those that can go in lockstep, or None if this one cannot."""

    def learn(self, frames: Reading, others: Sequence[Self] = ()) -> Floats:
        """With `others`, the first frame is this one's, and each further frame is one of theirs.

        This one then gives the predictions and the `signals` at them all.
        """


class FrameLearner(Learner[Sequence[Frame]], Protocol):
    """The runtime's learner. It has the memory, and takes frames as `frames.batches_of` cuts."""

    def cost_of_robots(self, robots: Collection[Robot]) -> int:
        """Return about how many bytes these robots' first frames would take."""

    def remove_robot(self, robot: Robot) -> None: ...

    def answer(
        self, names: Sequence[str], coming: Sequence[Frame] | None = None, robot: Robot = None
    ) -> Floats: ...

    def suppose(
        self, names: Sequence[str], frames: Sequence[Frame], robot: Robot = None
    ) -> Floats: ...

    def weights(self, name: str, robot: Robot = None) -> Floats: ...

    def measures(self, robot: Robot = None) -> dict[str, NDArray[Any]]: ...

    def describe(self, names: Sequence[str], robot: Robot = None) -> list[dict[str, Any]]: ...

    def spreads(self, names: Sequence[str], frames: Sequence[Frame], robot: Robot = None) -> Floats:
        """Return [frame, name, 4] for supposed frames, and questions that have an interval.

        That is where its band begins and ends, from the answer; then where a band must stop.
        """

    @property
    def places(self) -> Places | None:
        """Where the robot has been, as the last study found."""

    def room(self) -> int:
        """Return how many frames may come before a study begins or lands."""

    def study(self, phase: str) -> dict[str, Any]:
        """Do what the phase says, and return `Knowledge.status`."""
