"""What-ifs in worlds whose answers are known, and what they say of themselves."""

import numpy as np
import pytest
from pytest import approx

from horde import Horde

GAMMA = 0.9
AVERAGE = {"discount": GAMMA, "average": True}
# A boat that its pilot keeps near the middle of a canal. `leave` would run it into a bank.
CANAL = {
    "rate_hz": 10,
    "sensors": {"x": [-2, 2]},
    "actions": {"rudder": [-1, 1]},
    "questions": [
        {"name": name, "policy": {"rudder": rudder}, "reward": "x", "interval": 0.9, **AVERAGE}
        for name, rudder in (("keep", "-2 * x"), ("leave", 0.5))
    ],
}


def drift(x, rudder, rng):
    return np.clip(x + 0.2 * rudder + rng.normal(0, 0.02, np.shape(x)), -2, 2)


def canal_frames(count, noise=0.3):
    rng, x = np.random.default_rng(0), 0.0
    frames = [{"obs": {"x": x}}]
    for _ in range(count):
        rudder = float(np.clip(rng.normal(-2 * x, noise), -1, 1))
        x = float(drift(x, rudder, rng))
        frames.append({"obs": {"x": x}, "action": {"rudder": rudder}})
    return frames


def canal_returns(starts, name):
    rng, x, total = np.random.default_rng(1), np.repeat(starts[:, None], 200, axis=1), 0
    for k in range(70):
        x = drift(x, -2 * x if name == "keep" else 0.5, rng)
        total = total + (1 - GAMMA) * GAMMA**k * x
    return total


STARTS = np.linspace(-0.12, 0.12, 9)


def asked(horde):
    return horde.suppose([{"x": x} for x in STARTS])


@pytest.fixture(scope="module")
def canal():
    frames = canal_frames(3000)
    frames[1500]["action"] = {"rudder": 20}  # The rudder stops at 1.
    horde = Horde(CANAL)
    horde.feed(frames)
    return horde


@pytest.mark.parametrize(("name", "tolerance"), [("keep", 0.01), ("leave", 0.08)])
def test_a_policy_is_followed_beyond_where_the_robot_has_been(canal, name, tolerance):
    error = np.sqrt(
        np.mean((asked(canal)["predictions"][name] - canal_returns(STARTS, name).mean(axis=1)) ** 2)
    )
    assert error < tolerance
    assert canal.question(name)["estimated_error"] > error / 3


def test_a_good_answer_and_a_guess_are_told_apart(canal):
    keep, leave = map(canal.question, ("keep", "leave"))
    assert keep["imagined"] < 0.1 < 0.5 < leave["imagined"]
    assert "guess" not in (keep["note"] or "")
    assert "A guess" in leave["note"] and "follow the policy" in leave["note"]


def test_a_what_if_s_band_holds_most_returns(canal):
    said, returns = asked(canal), canal_returns(STARTS, "keep")
    low, high = (np.array(said[end]["keep"])[:, None] for end in ("low", "high"))
    assert 0.8 < np.mean((low < returns) & (returns < high)) < 0.98
    now, state = canal.current(), canal.question("leave")
    assert now.low["leave"] < now["leave"] < now.high["leave"]
    assert state["low"] == approx(now.low["leave"], abs=1e-5)


def test_a_state_that_needs_history():
    """Only the position is sensed, and with no push the puck coasts to x + 9v."""
    question = {"name": "rest", "policy": "none", "reward": "x", **AVERAGE}
    horde = Horde(
        {
            "rate_hz": 10,
            "sensors": {"x": [-9, 9]},
            "actions": ["left", "none", "right"],
            "questions": [question],
        }
    )
    rng, x, v, frames, true = np.random.default_rng(0), 0.0, 0.0, [], []
    for _ in range(3000):
        action = int(rng.choice(3, p=[0.3 + 0.2 * np.tanh(x), 0.4, 0.3 - 0.2 * np.tanh(x)]))
        v = 0.9 * v + 0.1 * (action - 1)
        x += v
        frames.append({"obs": {"x": x}, "action": action})
        true.append((x, x + v * 0.9 / (1 - 0.9 * GAMMA)))
    now, true = np.transpose(true)[:, -500:]
    answers = horde.replay(frames)[-500:, 0]
    assert np.std(answers - true) < 0.25 * np.std(now - true)


def test_a_stochastic_policy_that_the_robot_does_not_follow_and_that_has_no_prob():
    """A walk on five cells, solved exactly. The robot leans now right and now left."""
    question = {
        "name": "q",
        "policy": {"left": 1, "right": "1 + cell"},
        "reward": "cell",
        "discount": GAMMA,
    }
    spec = {
        "rate_hz": 10,
        "sensors": {"cell": [0, 4]},
        "actions": ["left", "right"],
        "questions": [question],
    }
    rng, cell, frames, moves = np.random.default_rng(0), 0, [], np.zeros((5, 5))
    for _ in range(900):
        action = int(rng.random() < (0.8, 0.3, 0.7, 0.3, 0.4)[cell])
        cell = min(max(cell + 2 * action - 1, 0), 4)
        frames.append({"obs": {"cell": cell}, "action": action})
    for s in range(5):
        moves[s, max(s - 1, 0)] += 1 / (2 + s)
        moves[s, min(s + 1, 4)] += (1 + s) / (2 + s)
    true = np.linalg.solve(np.eye(5) - GAMMA * moves, moves @ np.arange(5))
    horde = Horde(spec)
    horde.feed(frames)
    said = horde.suppose([{"cell": s} for s in range(5)], actions=True)
    assert said["predictions"]["q"] == approx(true, rel=0.01)
    assert said["q"]["q"]["right"][1] == approx(2 + GAMMA * true[2], rel=0.01)


def test_no_question_goes_without_for_its_place_in_a_list():
    """One policy has a hundred terminations: the frames until each cell is reached."""
    asked = {"name": "to{n}", "for_each": {"n": {"count": 100}}, "policy": "on", "reward": 1}
    asked["termination"] = "cell >= 1 + {n} / 15"
    spec = {
        "rate_hz": 10,
        "sensors": {"cell": [0, 8]},
        "actions": ["back", "on"],
        "questions": [asked],
    }
    rng, cell, frames = np.random.default_rng(0), 0, []
    for action in rng.integers(2, size=1500).tolist():
        cell = min(max(cell + 2 * action - 1, 0), 8)
        frames.append({"obs": {"cell": cell}, "action": action})
    horde = Horde(spec)
    horde.feed(frames)
    horde.study()
    answers = list(horde.suppose({"cell": 0})["predictions"].values())
    assert answers == approx(np.ceil(1 + np.arange(100) / 15), abs=0.1)


def test_parked_hours_leave_a_what_if_as_it_was():
    question = {"name": "q", "policy": "on", "reward": "dt", "termination": "cell == 12"}
    spec = {"rate_hz": 10, "sensors": {"cell": [0, 12]}, "actions": ["back", "on"], "remember": 960}
    rng, cell, frames = np.random.default_rng(0), 6, []
    for action in rng.integers(2, size=700).tolist():
        cell = min(max(cell + 2 * action - 1, 0), 12)
        frames.append({"obs": {"cell": cell}, "action": action})
    horde = Horde(spec | {"questions": [question]})
    horde.feed(frames)
    horde.study()
    horde.feed([{"obs": {"cell": 12}, "action": "on", "reset": t == 0} for t in range(20_000)])
    assert horde.suppose({"cell": 0})["predictions"]["q"] == approx(1.2, rel=0.03)


def test_an_answer_that_ignores_the_sensors_says_so():
    rng = np.random.default_rng(0)
    question = {
        "name": "q",
        "policy": "on",
        "reward": "coin",
        "discount": 0.5,
        "features": ["bias"],
    }
    horde = Horde(
        {"rate_hz": 10, "sensors": {"coin": [0, 1]}, "actions": ["on"], "questions": [question]}
    )
    horde.feed([{"obs": {"coin": coin}, "action": 0} for coin in rng.integers(2, size=300)])
    assert "ignores the sensors" in horde.question("q")["note"]


def test_a_long_calm_leaves_the_chance_of_a_fall_as_it_was():
    """A pole that a controller balances, first in gusts and then in none, when it needs no push."""
    question = {"name": "q", "policy": {"push": 0}, "termination": "abs(tilt) > 1", "outcome": 1}
    spec = {"rate_hz": 10, "sensors": {"tilt": [-2, 2]}, "actions": {"push": [-1, 1]}}
    horde = Horde(spec | {"questions": [question | {"discount": GAMMA}], "remember": 1536})
    rng, tilt, frames = np.random.default_rng(0), 0.0, []
    for _ in range(1500):
        push = np.clip(rng.normal(-0.5 * tilt, 0.3), -1, 1)
        tilt = 1.2 * tilt + 0.5 * push + rng.normal(0, 0.1)
        frames.append({"obs": {"tilt": tilt}, "action": {"push": push}, "terminal": abs(tilt) > 1})
        if abs(tilt) > 1:
            frames.append({"obs": {"tilt": (tilt := 0.0)}, "reset": True})
    horde.feed(frames)
    horde.feed([{"obs": {"tilt": 0}, "action": {"push": 0}, "reset": not t} for t in range(6000)])
    tilts = np.array([-0.7, -0.4, 0.4, 0.7])
    true = GAMMA ** np.floor(np.log(1 / np.abs(tilts)) / np.log(1.2))  # With no gusts.
    said = horde.suppose([{"tilt": each} for each in tilts])["predictions"]["q"]
    assert said == approx(true, abs=0.1)


def test_a_wind_that_lasts_is_not_taken_for_the_boat_s_own_doing():
    """The pilot answers each gust, so in a plain fit a boat off the middle drifts further."""
    question = {"name": "q", "policy": {"rudder": 0.3}, "reward": "x", **AVERAGE}
    rng, x, wind, frames = np.random.default_rng(0), 0.0, 0.0, []
    for _ in range(3000):
        rudder, wind = rng.normal(-2 * x, 0.1), 0.6 * wind + rng.normal(0, 0.01)
        x += 0.2 * rudder + wind
        frames.append({"obs": {"x": x}, "action": {"rudder": rudder}})
    horde = Horde(CANAL | {"questions": [question]})
    horde.feed(frames)
    said = horde.suppose({"x": 0})["predictions"]["q"]
    assert said == approx(0.2 * 0.3 / (1 - GAMMA), rel=0.2)


def test_a_question_that_never_ends_spoils_no_other():
    endless = {"name": "endless", "policy": {"rudder": 0}, "reward": 1, "termination": "x > 9"}
    horde = Horde(CANAL | {"questions": [CANAL["questions"][0], endless]})
    horde.feed(canal_frames(1300))
    horde.study()
    true = canal_returns(STARTS, "keep").mean(axis=1)
    assert asked(horde)["predictions"]["keep"] == approx(true, abs=0.01)
    assert horde.question("keep")["members"]["network"] > 0.5
    assert "never terminated" in horde.question("endless")["note"]
