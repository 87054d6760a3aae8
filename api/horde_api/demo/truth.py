"""True answers, found by running each question's option in the simulator."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from horde_api.demo import world
from horde_api.demo.world import Array, Point, State

Signal = Callable[[State, Point], Array | float]

NEGLIGIBLE = 0.005  # A rollout ends when this little of its return's weight is still to come.
HORIZONS = (0.1, 0.5, 2, 8)


def nothing(state: State, lamp: Point) -> float:
    return 0.0


def tick(state: State, lamp: Point) -> float:
    return 1 / world.RATE_HZ


def bumped(state: State, lamp: Point) -> Array:
    return state.bump


@dataclass(frozen=True)
class Option:
    """A question in the simulator's terms. With no `action`, the random driver acts."""

    action: int | None = None
    reward: Signal = nothing
    termination: Signal = nothing
    outcome: Signal = nothing
    discount: float = 1.0


def nexting(signal: Signal, horizon: float) -> Option:
    """Return the question for a signal's average over the next `horizon` seconds."""
    share = 1 / (horizon * world.RATE_HZ)
    return Option(reward=lambda state, lamp: share * signal(state, lamp), discount=1 - share)


# The questions of arena.yaml that the demo checks, each with the unit of its answer.
CHECKED: dict[str, tuple[Option, str]] = {
    "seconds_to_wall": (Option(world.FORWARD, reward=tick, termination=bumped), "s"),
    "light_at_wall": (Option(world.FORWARD, termination=bumped, outcome=world.light), "lux"),
    **{f"light@{horizon}s": (nexting(world.light, horizon), "lux") for horizon in HORIZONS},
}


def roll_out(
    option: Option, starts: State, lamp: Point, rollouts: int, rng: np.random.Generator
) -> Array:
    """Return [starts, rollouts] samples of G = r' + β'z' + d(1 − β')G'."""
    state = State(*(np.repeat(field[:, None], rollouts, axis=1) for field in starts))
    total = np.zeros(state.x.shape)
    weight = np.ones(state.x.shape)
    while weight.max() > NEGLIGIBLE:
        if option.action is None:
            action, _ = world.choose(state, rng)
        else:
            action = np.full(weight.shape, option.action)
        state = world.move(state, action, rng)
        beta = option.termination(state, lamp)
        total += weight * (option.reward(state, lamp) + beta * option.outcome(state, lamp))
        weight *= option.discount * (1.0 - beta)
    return total
