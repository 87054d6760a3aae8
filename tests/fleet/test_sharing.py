"""What one robot has met, all know; and none can take that from the others."""

import numpy as np
import pytest

from horde import Horde
from horde.study.oddities import odd_stretches

GAMMA = 0.8
SPEC = {
    "rate_hz": 10,
    "sensors": {"x": [-3, 3], "v": [-3, 3]},
    "questions": [{"name": "x", "reward": "x", "discount": GAMMA}],
}
STEP = np.array([[0.95, 0.2], [-0.2, 0.95]])  # A damped spring, which is shaken at random.
EXACT = (STEP @ np.linalg.inv(np.eye(2) - GAMMA * STEP))[0]  # Σ γᵏ xₜ₊₁₊ₖ is this times the state.


def spring(count, seed):
    rng, states = np.random.default_rng(seed), np.zeros((count + 50, 2))
    for t in range(1, len(states)):
        states[t] = STEP @ states[t - 1] + (0, 0.2 * rng.normal())
    return states[50:]


def frames_of(states, robot):
    return [{"obs": {"x": x, "v": v}, "robot": robot} for x, v in states.tolist()]


def in_turn(*robots, at_once=1):
    count = len(robots[0]) // at_once
    return [
        frame
        for i in range(count)
        for own in robots
        for frame in own[i * len(own) // count : (i + 1) * len(own) // count]
    ]


def miss_of_a_newcomer(horde, frames=40):
    """Return its error from its very first frame on, over the exact answers' spread."""
    states = spring(frames, seed=99)
    said = horde.replay(frames_of(states, "new"))[:, 0]
    return np.sqrt(np.mean((said - states @ EXACT) ** 2)) / (spring(2000, 98) @ EXACT).std()


def test_a_newcomer_knows_what_sixteen_others_have_met():
    horde = Horde(SPEC)
    horde.feed(in_turn(*(frames_of(spring(250, i), str(i)) for i in range(16))))
    assert miss_of_a_newcomer(horde) < 0.25
    assert miss_of_a_newcomer(Horde(SPEC)) > 0.5
    own = horde.question("x", robot="new")
    assert (own["support"], horde.current().novelty < 1) == (39, True)


BROKEN = {
    "parked": lambda rng, shape: np.zeros(shape),
    "noise": lambda rng, shape: rng.uniform(-3, 3, shape),
    "wild": lambda rng, shape: 1e6 * (1 + spring(shape[0], 7)),
}


def three_robots_beside(chatter):
    horde = Horde(SPEC | {"remember": 4096})
    sound = [frames_of(spring(800, i), str(i)) for i in range(3)]
    horde.feed(in_turn(*sound, chatter[:4000], at_once=40) + chatter[4000:])
    return horde


@pytest.fixture(scope="module")
def undisturbed_miss():
    horde = three_robots_beside([])
    horde.study()
    return miss_of_a_newcomer(horde, 200)


@pytest.mark.parametrize("fault", BROKEN)
def test_a_chatty_broken_robot_neither_crowds_out_nor_spoils_the_others(fault, undisturbed_miss):
    horde = three_robots_beside(
        frames_of(BROKEN[fault](np.random.default_rng(0), (12_000, 2)), "broken")
    )
    assert horde.study()["remembered"] <= 4096
    noted = [each["name"] for each in horde.robots() if each["note"]]
    assert noted == ["broken"] * (fault != "parked")
    states = spring(200, 97)
    said = horde.suppose([{"x": x, "v": v} for x, v in states.tolist()], robot="0")
    assert np.std(said["predictions"]["x"] - states @ EXACT) < 0.2 * np.std(states @ EXACT)
    assert np.mean(np.array(said["novelty"]) < 1) > 0.95
    assert miss_of_a_newcomer(horde, 200) < 1.2 * undisturbed_miss


def odd_among(stretches, robots, ranges):
    """A stretch that is not full counts as it would without its gap."""
    table = np.pad(np.stack(stretches, axis=1), ((0, 9), (0, 0), (0, 0)), constant_values=np.nan)
    return odd_stretches(table, np.array(list(map(len, stretches))), robots, ranges)


def test_a_robot_that_moves_among_parked_ones_or_is_shaken_harder_is_not_odd():
    rng = np.random.default_rng(0)

    def odd(usual, special):
        robots = [*(usual(i) for i in range(4)), special]
        stretches = [x for each in robots for x in np.split(each, 5)]
        ranges = np.full((2, 3), np.nan)
        return odd_among(stretches, np.repeat(range(5), 5), ranges).sum()

    def calm(seed):
        return np.c_[spring(320, seed), spring(320, seed + 9)[:, :1]]

    shaking = rng.normal(0, 5, (320, 1))
    assert odd(lambda _: rng.normal(0, 1e-4, (320, 3)), np.c_[spring(320, 5), shaking]) == 0
    assert odd(calm, np.c_[10 * spring(320, 5), shaking]) == 0
    assert odd(calm, np.c_[spring(320, 5), shaking]) == 5


@pytest.mark.parametrize(("gain", "odd"), [(-1, 5), (0, 5), (0.7, 0), (1.5, 0)])
def test_a_motor_that_is_dead_or_reversed_is_odd_and_a_stronger_one_is_not(gain, odd):
    def cart(seed, gain):
        rng, rows = np.random.default_rng(seed), np.zeros((320, 2))
        for t, push in enumerate(rng.uniform(-1, 1, 319), 1):
            rows[t] = 0.9 * rows[t - 1, 0] + gain * push + rng.normal(0, 0.05), push
        return np.split(rows, 5)

    stretches = [x for seed, own in enumerate([1, 1, 1, gain]) for x in cart(seed, own)]
    found = odd_among(stretches, np.repeat(range(4), 5), np.full((2, 1), np.nan))
    assert found.reshape(4, 5).sum(axis=1).tolist() == [0, 0, 0, odd]


def test_more_robots_than_the_memory_has_stretches_stay_within_it():
    horde = Horde(SPEC | {"remember": 1024})
    for frames in np.array_split(
        in_turn(*(frames_of(spring(140, i), str(i)) for i in range(24))), 9
    ):
        horde.feed(list(frames))
        assert 0 < horde.status()["study"]["remembered"] <= 1024
