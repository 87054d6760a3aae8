"""The simulator: a round wheeled robot in a walled arena, under a hanging lamp.

Every function takes any number of robots at once, so that the rollouts which find the truth run
the same physics as the one robot that streams. Lengths are in metres and angles in radians,
anticlockwise from the x axis.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Point = tuple[float, float]

RATE_HZ = 10
WIDTH, HEIGHT = 3.0, 2.0
RADIUS = 0.12
LAMP: Point = (2.2, 1.3)
LAMP_HEIGHT = 1.0
LAMP_LUX = 1000.0

ACTIONS = ("forward", "left", "right", "back")
FORWARD, LEFT, RIGHT, BACK = range(4)
SPEED = np.array([0.6, 0.0, 0.0, -0.6])  # Per action, in m/s.
TURN = np.array([0.0, 3.0, -3.0, 0.0])  # Per action, in rad/s.

BEAMS = np.arange(8) * np.pi / 4
EYES = np.arange(4) * np.pi / 2

# Standard deviations: of each move, as a share of it; and of each sensor, in its own unit.
SLIP = 0.05
NOISE = {"sonar": 0.01, "light": 2.0, "eye": 2.0, "bump": 0.0, "speed": 0.01, "turn": 0.05}

# The random driver: row a holds the chances of each action after action a. It tends to keep
# going, unless it has just hit a wall.
HABIT = np.array(
    [
        [0.965, 0.015, 0.015, 0.005],
        [0.17, 0.77, 0.02, 0.04],
        [0.17, 0.02, 0.77, 0.04],
        [0.02, 0.05, 0.05, 0.88],
    ]
)
AFTER_BUMP = np.array([0.05, 0.3, 0.3, 0.35])


class State(NamedTuple):
    """Where each robot is, the action that took it there, and whether that hit a wall."""

    x: Array
    y: Array
    heading: Array
    action: Array
    bump: Array


def placed(x: Array | float, y: Array | float, heading: Array | float) -> State:
    """Return robots that have just driven forward to the given poses."""
    x, y, heading = np.broadcast_arrays(x, y, heading)
    return State(x, y, heading, np.full(x.shape, FORWARD), np.zeros(x.shape, bool))


def scattered(count: int, rng: np.random.Generator) -> State:
    """Return robots at poses drawn uniformly from the whole arena."""
    return placed(
        rng.uniform(RADIUS, WIDTH - RADIUS, count),
        rng.uniform(RADIUS, HEIGHT - RADIUS, count),
        rng.uniform(-np.pi, np.pi, count),
    )


def free_distance(x: Array, y: Array, direction: Array) -> Array:
    """Return how far the robot's body could travel in a direction before it touched a wall."""
    dx, dy = np.cos(direction), np.sin(direction)
    room_x = np.where(dx > 0, WIDTH - x, x) - RADIUS
    room_y = np.where(dy > 0, HEIGHT - y, y) - RADIUS
    travel = np.minimum(room_x / (np.abs(dx) + 1e-12), room_y / (np.abs(dy) + 1e-12))
    return np.asarray(np.maximum(travel, 0.0))


def move(state: State, action: Array, rng: np.random.Generator) -> State:
    """Carry out one action for one tick. A robot that meets a wall stops there."""
    seconds = rng.normal(1.0, SLIP, np.shape(action)) / RATE_HZ
    direction = state.heading + np.pi * (action == BACK)
    wanted = np.abs(SPEED[action]) * seconds
    free = free_distance(state.x, state.y, direction)
    travel = np.minimum(wanted, free)
    return State(
        x=state.x + travel * np.cos(direction),
        y=state.y + travel * np.sin(direction),
        heading=(state.heading + TURN[action] * seconds + np.pi) % (2 * np.pi) - np.pi,
        action=action,
        bump=wanted > free,
    )


def choose(state: State, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return the random driver's next action, and the probability with which it was chosen."""
    chances = np.where(state.bump[..., None], AFTER_BUMP, HABIT[state.action])
    draw = rng.random(np.shape(state.action))
    action = (chances.cumsum(axis=-1)[..., :-1] < draw[..., None]).sum(axis=-1)
    return action, np.where(state.bump, AFTER_BUMP[action], HABIT[state.action, action])


def lamp_distance(state: State, lamp: Point) -> Array:
    """Return the distance along the floor to the spot under the lamp."""
    return np.asarray(np.hypot(lamp[0] - state.x, lamp[1] - state.y))


def light(state: State, lamp: Point) -> Array:
    """Return the light that falls on the robot, in lux, by the inverse square law."""
    return LAMP_LUX / (1 + (lamp_distance(state, lamp) / LAMP_HEIGHT) ** 2)


def sense(state: State, lamp: Point) -> dict[str, Array]:
    """Return what each sensor would read if it had no noise."""
    x, y, heading = state.x[..., None], state.y[..., None], state.heading[..., None]
    lux = light(state, lamp)
    # An eye gets half of the light, and more as the lamp lies further towards its side.
    towards = (lamp[0] - x) * np.cos(heading + EYES) + (lamp[1] - y) * np.sin(heading + EYES)
    slant = np.hypot(lamp_distance(state, lamp), LAMP_HEIGHT)[..., None]
    return {
        "sonar": free_distance(x, y, heading + BEAMS),
        "bump": state.bump.astype(float),
        "light": lux,
        "eye": lux[..., None] * (1 + towards / slant) / 2,
        "speed": np.where(state.bump, 0.0, SPEED[state.action]),
        "turn": TURN[state.action],
    }


def observe(state: State, lamp: Point, rng: np.random.Generator | None) -> list[dict[str, Any]]:
    """Return a frame's `obs` for each of a row of robots; without `rng`, free of noise."""
    readings = sense(state, lamp)
    if rng is not None:
        readings = {name: rng.normal(value, NOISE[name]) for name, value in readings.items()}
    columns = [value.tolist() for value in readings.values()]
    return [dict(zip(readings, row, strict=True)) for row in zip(*columns, strict=True)]
