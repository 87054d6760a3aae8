"""All robots' sequences, and the one order in which their frames were accepted."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from horde.errors import OutOfSequence, OverBudget
from horde.spec import Spec
from horde.stream.fields import MAX_ROBOTS
from horde.stream.frames import Frame, Robot, runs_in
from horde.stream.sequence import RESEND_WINDOW, Position, Sequencer

LEAST_WINDOW = 256  # The robots share RESEND_WINDOW, and each has at least this much of it.


class Streams:
    """As a `Sequencer`, for frames of any robots. `step` counts them all."""

    def __init__(self, spec: Spec) -> None:
        self.step = 0
        self.robots: dict[Robot, Sequencer] = {}  # Those that have sent, in order of arrival.
        self.latest: Robot = None  # The one that sent last.
        self._spec = spec

    def of(self, robot: Robot) -> Sequencer:
        """For a robot that has not sent, return a blank one."""
        return self.robots.get(robot) or Sequencer(self._spec)

    def screen(
        self, frames: Sequence[Frame], check_room: Callable[[set[Robot]], None] = lambda _: None
    ) -> list[Frame]:
        """`check_room` may refuse the robots that are new."""
        if len(frames) == 1 and frames[0].robot in self.robots:
            return self._screen(frames[0].robot, frames)
        own: dict[Robot, list[Frame]] = {}
        for frame in frames:
            own.setdefault(frame.robot, []).append(frame)
        newcomers = own.keys() - self.robots.keys()
        if len(self.robots) + len(newcomers) > MAX_ROBOTS:
            raise OverBudget(
                f"robot: a horde takes up to {MAX_ROBOTS:,} robots; remove some that no longer "
                "send, and let each machine keep its name"
            )
        if newcomers:
            check_room(newcomers)
        fresh = [frame for robot, some in own.items() for frame in self._screen(robot, some)]
        is_in_order = len(own) == len(frames)
        return fresh if is_in_order else list(filter({*fresh}.__contains__, frames))

    def _screen(self, robot: Robot, frames: Sequence[Frame]) -> list[Frame]:
        try:
            return self.of(robot).screen(frames)
        except OutOfSequence as error:
            if robot is not None:
                error.args = (f"robot {robot!r}: {error}",)
            raise

    def accept(self, batch: Sequence[Frame]) -> None:
        """Move past a run or a round."""
        for frames in runs_in(batch):
            robot = self.latest = frames[0].robot
            if robot not in self.robots:
                self.robots[robot] = Sequencer(self._spec)
                self._share_out()
            self.robots[robot].accept(frames)
        self.step += len(batch)

    def remember(self, frames: Sequence[Frame]) -> None:
        for frame in frames:
            if frame.robot in self.robots:
                self.robots[frame.robot].remember((frame,))

    def remove(self, robot: Robot) -> None:
        del self.robots[robot]
        self._share_out()
        if robot == self.latest:
            self.latest = next(reversed(self.robots), None)

    def _share_out(self) -> None:
        for each in self.robots.values():
            share = max(RESEND_WINDOW // len(self.robots), LEAST_WINDOW)
            each.window = share if len(self.robots) > 1 else None

    def saved(self) -> dict[str, Any]:
        positions = [[robot, asdict(each.position)] for robot, each in self.robots.items()]
        return {"step": self.step, "robots": positions, "latest": self.latest}

    def load(self, saved: Mapping[str, Any]) -> None:
        self.step, self.latest = saved["step"], saved["latest"]
        for robot, position in saved["robots"]:
            self.robots[robot] = Sequencer(self._spec)
            self.robots[robot].position = Position(**position)
        self._share_out()
