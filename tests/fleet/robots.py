"""Several robots' walks, in one seeded order."""

import numpy as np

from tests.runtime.world import assert_close, stream

NAMES = ["a", "b/ß 2", None]
PAPERS = [f"to_bump_{name}" for name in ("gq", "pq", "gtd", "ptd")]


def walks(count, names=NAMES):
    return {
        name: [frame | {"robot": name} for frame in stream(count, seed)]
        for seed, name in enumerate(names)
    }


def mixed(own, seed=0):
    """Each robot's frames keep their order."""
    turns = [name for name, frames in own.items() for _ in frames]
    np.random.default_rng(seed).shuffle(turns)
    left = {name: iter(frames) for name, frames in own.items()}
    return [next(left[name]) for name in turns]


def assert_same_fleet(horde, twin, names=None):
    def places(each):
        return [
            [robot[key] for key in ("name", "step", "next_seq", "run")] for robot in each.robots()
        ]

    assert places(horde) == places(twin)
    assert horde.current().robot == twin.current().robot
    for robot in (each["name"] or "" for each in twin.robots()):
        assert horde.latest(robot=robot) == twin.latest(robot=robot)
        for name in names or twin.current().names:
            states = [each.question(name, robot=robot) for each in (horde, twin)]
            fields = ("prediction", "low", "high", "error", "support")
            numbers = [[state[field] for field in fields] for state in states]
            assert_close(*np.array(numbers, float), 1e-4, f"{robot} {name}")
