"""The one robot that streams: its place in the world, and the frames that it sends."""

from typing import Any, Literal

import numpy as np

from horde_api.demo import world
from horde_api.demo.world import Point, State

Frame = dict[str, Any]
Driver = Literal["wander", "seek"]

TRAIL = 60


class Robot:
    """The server's thread reads `state` and `trail`, and sets `lamp` and `driver`.

    Each of those is replaced whole and never changed in place, so no lock is needed.
    """

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.lamp: Point = world.LAMP
        self.driver: Driver = "wander"
        self.state = world.placed(world.WIDTH / 4, world.HEIGHT / 4, 0.0)
        self.trail: tuple[Point, ...] = ()

    def put_down(self, state: State) -> Frame:
        """Carry the robot somewhere else, and return the first frame that it sends there."""
        self.trail = ()
        return {"obs": self._visit([state])[0], "reset": True}

    def wander(self, steps: int) -> list[Frame]:
        """Let the random driver take some steps, and return their frames."""
        state, states, probs = self.state, [], []
        for _ in range(steps):
            action, prob = world.choose(state, self.rng)
            state = world.move(state, action, self.rng)
            states.append(state)
            probs.append(float(prob))
        return [
            {"obs": obs, "action": world.ACTIONS[state.action], "prob": prob}
            for obs, state, prob in zip(self._visit(states), states, probs, strict=True)
        ]

    def obey(self, action: str) -> Frame:
        """Carry out an action that was chosen for certain, and return its frame."""
        state = world.move(self.state, np.array(world.ACTIONS.index(action)), self.rng)
        return {"obs": self._visit([state])[0], "action": action, "prob": 1.0}

    def _visit(self, states: list[State]) -> list[dict[str, Any]]:
        path = State(*map(np.array, zip(*states, strict=True)))
        self.state = states[-1]
        self.trail = (*self.trail, *zip(path.x.tolist(), path.y.tolist(), strict=True))[-TRAIL:]
        return world.observe(path, self.lamp, self.rng)
