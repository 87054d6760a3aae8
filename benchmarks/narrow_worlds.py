"""Robots that a controller holds in a narrow range, and what-ifs that would leave it.

States, readings and commands have a row for each copy of the robot. A discrete action is its
number, in one column. An `Asked` repeats its question as functions, for the rollouts.
"""

from typing import NamedTuple

import numpy as np

# ruff: noqa: RUF012


class Asked(NamedTuple):
    fields: dict
    act: object  # From readings to commands.
    reward: object  # From readings to r + βz,
    gamma: object  # and to γ.


def steadily(*command):
    return lambda o: np.tile(command, (len(o), 1))


def time_until(policy, act, termination, ended, dt, discount=1):
    fields = {"policy": policy, "termination": termination, "reward": "dt", "discount": discount}
    return Asked(fields, act, lambda o: dt, lambda o: discount * ~ended(o))


def chance_of(policy, act, termination, ended, discount):
    fields = {"policy": policy, "termination": termination, "outcome": 1, "discount": discount}
    return Asked(fields, act, ended, lambda o: discount * ~ended(o))


def mean_of(policy, act, reward, signal, discount):
    fields = {"policy": policy, "reward": reward, "discount": discount, "average": True}
    return Asked(fields, act, lambda o: (1 - discount) * signal(o), lambda o: discount)


class World:
    frames = 15_000

    def read(self, state):
        return state[:, : len(self.sensors)]


class Pole(World):
    """A pole on a cart, with gusts. The state's last four numbers are the sensors' errors."""

    rate_hz, start = 25, [0] * 8
    sensors = {"x": [-3, 3], "v": [-4, 4], "tilt": [-0.6, 0.6], "spin": [-4, 4]}
    actions = {"push": [-1, 1]}
    gains = np.array([[0.1], [0.2], [3], [0.6]])
    questions = {
        "off": time_until(
            {"push": 0}, steadily(0), "abs(tilt) > 0.3", lambda o: abs(o[:, 2]) > 0.3, 0.04
        ),
        "move": mean_of(
            {"push": "0.1 * (x - 1) + 0.2 * v + 3 * tilt + 0.6 * spin"},
            lambda o: o @ Pole.gains - 0.1,
            "x",
            lambda o: o[:, 0],
            0.98,
        ),
        "soft": mean_of(
            {"push": "1.5 * tilt + 0.3 * spin"},
            lambda o: o[:, 2:] @ Pole.gains[2:] / 2,
            "v",
            lambda o: o[:, 1],
            0.96,
        ),
    }

    def read(self, state):
        return state[:, :4] + state[:, 4:]

    def drive(self, o, rng):
        return rng.normal(o @ self.gains, 0.08).clip(-1, 1)

    def step(self, state, command, rng):
        x, v, tilt, spin = state[:, :4].T
        force = 10 * command[:, 0].clip(-1, 1) / 1.1
        turn = (9.8 * np.sin(tilt) - np.cos(tilt) * force) / 0.62 + rng.normal(0, 0.8, len(x))
        v, spin = v + 0.04 * (force - 0.045 * turn * np.cos(tilt)), spin + 0.04 * turn
        errors = rng.normal(0, [0.003, 0.01, 0.001, 0.01], (len(x), 4))
        return np.c_[x + 0.04 * v, v, tilt + 0.04 * spin, spin, errors]


def _hover(o, height):
    return np.c_[0.5 + 0.2 * (height - o[:, 1]) - 0.15 * o[:, 4], -0.5 * (o[:, 0] + o[:, 3])]


class Drone(World):
    """It holds 2 m in a plane. The state's last two numbers are a wind that it does not sense."""

    rate_hz, start = 20, [0, 2, 0, 0, 0, 12, 0, 0]
    sensors = {"x": [-5, 5], "z": [0, 5], "roll": [-1, 1], "vx": [-5, 5], "vz": [-5, 5]}
    sensors |= {"volts": [10, 13]}
    actions = {"thrust": [0, 1], "lean": [-1, 1]}
    questions = {
        "sink": time_until(
            {"thrust": 0.4, "lean": 0}, steadily(0.4, 0), "z < 1.5", lambda o: o[:, 1] < 1.5, 0.05
        ),
        "level": mean_of(
            {"thrust": "0.5 + 0.2 * (2 - z) - 0.15 * vz", "lean": 0},
            lambda o: _hover(o, 2) * (1, 0),
            "abs(x)",
            lambda o: abs(o[:, 0]),
            0.95,
        ),
        "climb": mean_of(
            {"thrust": "0.5 + 0.2 * (2.5 - z) - 0.15 * vz", "lean": "-0.5 * x - 0.5 * vx"},
            lambda o: _hover(o, 2.5),
            "z - 2",
            lambda o: o[:, 1] - 2,
            0.95,
        ),
    }

    def drive(self, o, rng):
        return rng.normal(_hover(o, 2), (0.03, 0.08))

    def step(self, state, command, rng):
        x, z, roll, vx, vz, _, wind_x, wind_z = state.T
        roll, lift = roll + 0.3 * (0.5 * command[:, 1] - roll), 19.6 * command[:, 0].clip(0, 1)
        vx = vx + 0.05 * (lift * np.sin(roll) - 0.3 * vx + wind_x)
        vz = vz + 0.05 * (lift * np.cos(roll) - 9.8 - 0.3 * vz + wind_z)
        volts, wind = rng.normal(12.5 - command[:, 0], 0.03), rng.normal(0.8 * state[:, 6:], 0.3)
        return np.c_[x + 0.05 * vx, np.maximum(z + 0.05 * vz, 0), roll, vx, vz, volts, wind]


class Oven(World):
    """A thermostat with a slow element, which acts at random one time in ten."""

    rate_hz, frames, start = 1, 10_000, [60, 100, 20, 0, 0, 0]
    sensors = {"air": [20, 120], "element": [20, 250], "room": [10, 30]}
    actions = ("off", "on")
    questions = {
        "hot": time_until("on", steadily(1), "air > 66", lambda o: o[:, 0] > 66, 1),
        "cool": mean_of("off", steadily(0), "air - 60", lambda o: o[:, 0] - 60, 0.95),
    }

    def read(self, state):
        return state[:, :3] + state[:, 3:]

    def drive(self, o, rng):
        return np.c_[np.where(rng.random(len(o)) < 0.1, rng.integers(2, size=len(o)), o[:, 0] < 60)]

    def step(self, state, command, rng):
        air, element, room = state[:, :3].T
        return np.c_[
            rng.normal(air + 0.02 * (element - air) - 0.02 * (air - room), 0.05),
            element + 5 * command[:, 0] - 0.06 * (element - air),
            rng.normal(room + 0.002 * (20 - room), 0.1),
            rng.normal(0, [0.05, 0.3, 0], (len(air), 3)),
        ]


class Follower(World):
    """Cruise control behind a car whose speed wanders."""

    rate_hz, start = 10, [30, 20, 0]
    sensors = {"gap": [0, 80], "speed": [0, 35], "closing": [-10, 10]}
    actions = {"pedal": [-1, 1]}
    questions = {
        "speed_up": chance_of(
            {"pedal": 0.4}, steadily(0.4), "gap < 15", lambda o: o[:, 0] < 15, 0.98
        ),
        "coast": mean_of({"pedal": 0}, steadily(0), "gap - 30", lambda o: o[:, 0] - 30, 29 / 30),
    }

    def drive(self, o, rng):
        return rng.normal(0.13 + o @ [[0.05], [-0.075], [-0.25]], 0.08).clip(-1, 1)

    def step(self, state, command, rng):
        gap, speed, closing = state.T
        ahead = rng.normal(speed - closing + 0.003 * (20 - speed + closing), 0.12)
        speed = speed + 0.1 * (3 * command[:, 0] - 0.001 * speed**2)
        return np.c_[gap - 0.1 * (speed - ahead), speed, speed - ahead]


def _hold(o, shoulder):
    return (0.4, 0.3) + 1.5 * ((shoulder, 0) - o[:, :2]) - (0.25, 0.15) * o[:, 2:]


class Arm(World):
    """Two links under gravity, held near one pose."""

    rate_hz, start = 25, [0] * 4
    sensors = {"q0": [-3, 3], "q1": [-3, 3], "w0": [-8, 8], "w1": [-8, 8]}
    actions = {"a": [-1, 1], "b": [-1, 1]}
    questions = {
        "limp": time_until(
            {"a": 0, "b": 0}, steadily(0, 0), "q0 < -0.6", lambda o: o[:, 0] < -0.6, 0.04, 0.98
        ),
        "reach": mean_of(
            {"a": "0.4 + 1.5 * (0.3 - q0) - 0.25 * w0", "b": "0.3 - 1.5 * q1 - 0.15 * w1"},
            lambda o: _hold(o, 0.3),
            "q0",
            lambda o: o[:, 0],
            0.9,
        ),
        "limp_elbow": mean_of(
            {"a": "0.4 - 1.5 * q0 - 0.25 * w0", "b": 0},
            lambda o: _hold(o, 0) * (1, 0),
            "q1",
            lambda o: o[:, 1],
            0.9,
        ),
    }

    def drive(self, o, rng):
        return rng.normal(_hold(o, 0), 0.15).clip(-1, 1)

    def step(self, state, command, rng):
        q, w, motors = state[:, :2], state[:, 2:], (20, 5) * command.clip(-1, 1)
        for _ in range(4):
            cos, sin, forearm = np.cos(q[:, 1]), np.sin(q[:, 1]), 1.5 * np.cos(q.sum(axis=1))
            inertia = [[1, 0.2], [0.2, 0.25]] + cos[:, None, None] * [[0.3, 0.15], [0.15, 0]]
            gravity = np.c_[6.5 * np.cos(q[:, 0]) + forearm, forearm]
            swing = 0.15 * np.c_[sin * w[:, 1] * (2 * w[:, 0] + w[:, 1]), -sin * w[:, 0] ** 2]
            torque = motors - gravity + swing - 0.2 * w
            w = w + 0.01 * np.linalg.solve(inertia, torque[..., None])[..., 0]
            q = q + 0.01 * w
        return np.c_[q, rng.normal(w, 0.02)]


class Tanks(World):
    """Two in series. A valve holds the lower one's level against a draw that wanders."""

    rate_hz, frames, start = 2, 10_000, [1, 1, 0.5]
    sensors = {"upper": [0, 3], "lower": [0, 3], "draw": [0, 1]}
    actions = ("less", "same", "more")
    questions = {
        "flood": chance_of("more", steadily(2), "upper > 1.6", lambda o: o[:, 0] > 1.6, 29 / 30),
        "drain": mean_of("less", steadily(0), "lower - 1", lambda o: o[:, 1] - 1, 0.95),
    }

    def drive(self, o, rng):
        return np.c_[np.digitize(rng.normal(3 - o[:, 0] - 2 * o[:, 1], 0.1), [-0.08, 0.08])]

    def step(self, state, command, rng):
        upper, lower, draw = state.T
        flow = 0.05 * np.sqrt(upper)
        return np.c_[
            np.maximum(rng.normal(upper + 0.035 * command[:, 0] + 0.015 - flow, 0.003), 0),
            np.maximum(lower + flow - 0.1 * draw * np.sqrt(lower), 0),
            rng.normal(draw + 0.02 * (0.5 - draw), 0.015).clip(0, 1),
        ]


WORLDS = {each.__name__.lower(): each for each in (Pole, Drone, Oven, Follower, Arm, Tanks)}
