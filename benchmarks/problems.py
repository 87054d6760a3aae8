"""Small worlds whose true answers are known. The tests run short versions of them."""

from itertools import islice

import numpy as np

from horde import Horde

CELLS = 40
MOVES = {"back2": -2, "back": -1, "stay": 0, "on": 1, "on2": 2}
CORRIDOR = {"rate_hz": 10, "sensors": {"cell": [0, CELLS - 1]}, "actions": list(MOVES)}
STEPS_TO_END = {"policy": "on", "termination": f"cell == {CELLS - 1}", "reward": 1}
TRUE_STEPS = np.maximum(CELLS - 1 - np.arange(CELLS), 1)


def corridor_frames(seed, sticky=False, prob=True):
    """Wander for ever. A `sticky` robot repeats its action nine times in ten, else picks any."""
    rng, moves = np.random.default_rng(seed), list(MOVES.values())
    cell, action, repeat = CELLS // 2, 0, 0.9 * sticky
    yield {"obs": {"cell": cell}}
    while True:
        for chance, pick in zip(rng.random(1000), rng.integers(5, size=1000).tolist(), strict=True):
            last, action = action, action if chance < repeat else pick
            cell = min(max(cell + moves[action], 0), CELLS - 1)
            frame = {"obs": {"cell": cell}, "action": action}
            yield frame | {"prob": repeat * (action == last) + (1 - repeat) / 5} if prob else frame


def corridor_errors(horde):
    """Return each question's relative root mean square error over the cells."""
    answers = answers_at(horde, [{"cell": cell} for cell in range(CELLS)])
    return np.linalg.norm(answers.T - TRUE_STEPS, axis=1) / np.linalg.norm(TRUE_STEPS)


FOR_EVER = {"policy": "solid", "reward": 1, "discount": 0.99}  # Worth 100 everywhere.


def star_features(spokes):
    """Baird's features, a row per state. The hub is the last."""
    features = np.hstack([2 * np.eye(spokes + 1), np.ones((spokes + 1, 1))])
    features[spokes, spokes:] = 1, 2
    return features


def star_spec(spokes):
    return {
        "rate_hz": 10,
        "sensors": {"x": {"size": spokes + 2}},
        "actions": ["dashed", "solid"],
        "features": {"default": [{"raw": ["x"]}]},
    }


def star_frames(seed, spokes, prob=True):
    """`solid` leads to the hub and `dashed` to any spoke, so that all states are equally likely."""
    rng, features = np.random.default_rng(seed), star_features(spokes)
    yield {"obs": {"x": features[0]}}
    while True:
        for state in rng.integers(spokes + 1, size=1000).tolist():
            solid = state == spokes
            frame = {"obs": {"x": features[state]}, "action": int(solid)}
            yield frame | {"prob": (1 if solid else spokes) / (spokes + 1)} if prob else frame


def star_answers(horde, spokes):
    return answers_at(horde, [{"x": x} for x in star_features(spokes)])


def answers_at(horde, observations):
    """Return [observation, question], with NaN for null."""
    rows = [list(horde.suppose(obs)["predictions"].values()) for obs in observations]
    return np.array(rows, dtype=float)


def asking(spec, base, variants):
    """Return a horde that asks `base` once per entry of `variants`, a map from name to fields."""
    horde = Horde(spec)
    horde.add([{"name": name, **base, **fields} for name, fields in variants.items()])
    return horde


def run(horde, frames, steps):
    """Learn from the next frames, and return each question's largest answer among them."""
    largest = 0
    for done in range(0, steps, 2000):
        answers = horde.replay(list(islice(frames, min(2000, steps - done))))
        largest = np.fmax(largest, np.fmax.reduce(np.abs(answers)))
    return largest
