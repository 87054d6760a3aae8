"""A learner whose answers about angles are on the circle: see `spec.angles`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from horde.learners.protocol import BOUNDS, Arrays, Floats, FrameLearner
from horde.questions.predictions import plain
from horde.schema.sensors import Layout
from horde.spec import Question, Spec
from horde.spec.question import Angle
from horde.stream.angles import AngleColumns
from horde.stream.frames import Frame, Robot

# Two more signals: the predictions and rewards as the learner has them, which for an angle are
# turns. Guesses are made and scored in these, where no wrap gets in the way.
LEARNED = ("learned_prediction", "learned_reward")


class CircularLearner:
    """Passes all else on to the learner inside it. `newest` gives a robot's last frame."""

    def __init__(
        self, learner: FrameLearner, spec: Spec, newest: Callable[[Robot], Frame | None]
    ) -> None:
        self._learner, self._newest = learner, newest
        self._layout = Layout(spec.sensors)
        self._angles: dict[str, Angle] = {}
        self._all: AngleColumns | None = None
        self._learned = self._answers = np.empty((0, 0), np.float32)
        # Answers minus what was learned, as [frame, angle column]: there, and at the frame before.
        self._offsets = self._before = np.empty((0, 0))
        self._last_offsets: dict[Robot, NDArray[np.float64]] = {}
        self._offset_names: list[str] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._learner, name)

    def add(self, questions: Sequence[Question], born: int) -> None:
        self._learner.add(questions, born)
        self._angles |= {each.name: each.angle for each in questions if each.angle}
        self._all = None

    def remove(self, names: Sequence[str]) -> None:
        self._learner.remove(names)
        for name in names:
            self._angles.pop(name, None)
        self._all = None

    def _among(self, names: Iterable[str]) -> AngleColumns:
        return AngleColumns(map(self._angles.get, names), self._layout)

    def _among_all(self) -> AngleColumns:
        if self._all is None:
            names, before = self._learner.names, self._offset_names
            self._all = self._among(names)
            self._offset_names = [names[column] for column in self._all.columns]
            for robot, last in self._last_offsets.items():
                known = dict(zip(before, last, strict=True))
                self._last_offsets[robot] = np.array(
                    [known.get(name, np.nan) for name in self._offset_names]
                )
        return self._all

    def remove_robot(self, robot: Robot) -> None:
        self._learner.remove_robot(robot)
        self._last_offsets.pop(robot, None)

    def learn(self, frames: Sequence[Frame]) -> Floats:
        angles = self._among_all()
        self._learned = learned = self._learner.learn(frames)
        self._answers = answers = angles.answers(learned, frames)
        offsets = (answers[:, angles.columns] - learned[:, angles.columns]).astype(float)
        self._offsets, self._before = offsets, np.empty_like(offsets)
        for frame, own, before in zip(frames, offsets, self._before, strict=True):
            before[:] = self._last_offsets.get(frame.robot, np.nan)
            self._last_offsets[frame.robot] = own
        return answers

    def signals(self) -> Mapping[str, Floats]:
        """An angle's reward is such that its returns are angles, next to the answers."""
        signals, columns = dict(self._learner.signals()), self._among_all().columns
        signals |= dict(zip(LEARNED, (self._learned, signals["reward"]), strict=True))
        gamma = signals["gamma"][:, columns]
        reward = signals["reward"] = signals["reward"].copy()
        reward[:, columns] += self._before - np.where(gamma, gamma * self._offsets, 0)
        return signals | _bands(self._among_all(), signals, self._learned, self._answers)

    def answer(
        self, names: Sequence[str], coming: Sequence[Frame] | None = None, robot: Robot = None
    ) -> Floats:
        learned = self._learner.answer(names, coming, robot)
        return self._among(names).answers(learned.T, coming or [self._newest(robot)]).T

    def suppose(self, names: Sequence[str], frames: Sequence[Frame], robot: Robot = None) -> Floats:
        learned = np.moveaxis(self._learner.suppose(names, frames, robot), -1, 0)
        return np.moveaxis(self._among(names).answers(learned, frames), 0, -1)

    def spreads(self, names: Sequence[str], frames: Sequence[Frame], robot: Robot = None) -> Floats:
        """What bounds a turn does not bound an angle."""
        spreads = self._learner.spreads(names, frames, robot)
        spreads[:, self._among(names).columns, 2:] = -np.inf, np.inf
        return spreads

    def measures(self, robot: Robot = None) -> dict[str, NDArray[Any]]:
        measures = self._learner.measures(robot)
        return measures | self._at_newest(self._among_all(), measures, robot)

    def describe(self, names: Sequence[str], robot: Robot = None) -> list[dict[str, Any]]:
        states = self._learner.describe(names, robot)
        learned = {
            key: np.array([state[key] for state in states], np.float32)
            for key in ("prediction", *BOUNDS)
        }
        for key, values in self._at_newest(self._among(names), learned, robot).items():
            for state, value in zip(states, plain(values), strict=True):
                state[key] = value
        return states

    def _at_newest(
        self, angles: AngleColumns, learned: Arrays, robot: Robot
    ) -> dict[str, NDArray[Any]]:
        """Convert the `prediction` and any bands."""
        answers = angles.answers(learned["prediction"][None], [self._newest(robot)])[0]
        return {"prediction": answers, **_bands(angles, learned, learned["prediction"], answers)}


def _bands(
    angles: AngleColumns, arrays: Arrays, learned: NDArray[Any], answers: NDArray[Any]
) -> dict[str, NDArray[Any]]:
    return {key: angles.bound(arrays[key], learned, answers) for key in BOUNDS if key in arrays}
