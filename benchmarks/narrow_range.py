"""How right what-ifs are beyond a controller's range: python -m benchmarks.narrow_range [WORLD ...]

A horde learns from a robot's controller, and is asked at 200 states of another run. A score is its
error against rollouts, over that of the best constant or a fifth of the true mean, if that is more.
"""

import sys

import numpy as np

from benchmarks.narrow_worlds import WORLDS
from horde import Horde

STATES, ROLLOUTS, NEGLIGIBLE = 200, 32, 0.005


def driven(world, count, rng):
    """Return the states, and the command that led to each."""
    states, commands = [np.array([world.start], float)], []
    for _ in range(count):
        commands.append(world.drive(world.read(states[-1]), rng))
        states.append(world.step(states[-1], commands[-1], rng))
    return np.concatenate(states[1:]), np.concatenate(commands)


def readings(world, states):
    return dict(zip(world.sensors, world.read(states).T, strict=True))


def mean_returns(world, asked, starts, rng):
    states = np.repeat(starts, ROLLOUTS, axis=0)
    returns, left, going = np.zeros(len(states)), np.ones(len(states)), np.arange(len(states))
    while len(going):
        states = world.step(states, asked.act(world.read(states)), rng)
        sensed = world.read(states)
        returns[going] += left[going] * asked.reward(sensed)
        left[going] *= asked.gamma(sensed)
        goes_on = left[going] > NEGLIGIBLE
        states, going = states[goes_on], going[goes_on]
    return returns.reshape(-1, ROLLOUTS).mean(axis=1)


def scores(world):
    """Yield each question's name, its score, and its `estimated_error` over its real one."""
    rng = np.random.default_rng(0)
    states, commands = driven(world, world.frames, rng)
    starts = rng.choice(driven(world, 4000, rng)[0], STATES, replace=False)
    questions = [{"name": name} | asked.fields for name, asked in world.questions.items()]
    actions = world.actions if isinstance(world.actions, dict) else list(world.actions)
    spec = {"rate_hz": world.rate_hz, "sensors": world.sensors, "actions": actions}
    with Horde(spec | {"questions": questions}) as horde:
        taken = commands if isinstance(actions, dict) else commands[:, 0]
        horde.feed(readings(world, states) | {"action": taken})
        said = horde.suppose(readings(world, starts))["predictions"]
        for name, asked in world.questions.items():
            true = mean_returns(world, asked, starts, rng)
            error = np.sqrt(np.mean((np.array(said[name], float) - true) ** 2))
            scale = max(true.std(), abs(true.mean()) / 5)
            yield name, error / scale, horde.question(name)["estimated_error"] / error


if __name__ == "__main__":
    found = []
    for robot in sys.argv[1:] or WORLDS:
        for name, score, told in scores(WORLDS[robot]()):
            print(f"{robot} | {name} | {score:.2f} | {told:.2g}", flush=True)
            found.append(score)
    print(f"geometric mean {np.exp(np.log(found).mean()):.2f}, worst {max(found):.2f}")
