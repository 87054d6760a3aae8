"""Whether to believe an answer, for questions of a real horde."""

from itertools import pairwise

import numpy as np
import pytest

from horde import Horde
from horde.questions.trust import trust

NEXT = {"discount": 0}
ASKED = {
    "checked": ({"reward": "y", **NEXT}, "Checked against what happened: it has 9"),
    "weak": ({"reward": "x", **NEXT}, "better than a constant."),
    "unchecked": ({"reward": 1, **NEXT}, "a constant has been a perfect answer"),
    "guess@untried": ({"policy": "jump", "reward": "y", **NEXT}, "It has no answer: the robot"),
    "guess@endless": ({"termination": "x > 5", "reward": "y", "discount": 0.5}, "has never come"),
    "diverged": ({"reward": "x", **NEXT, "alpha": 50, "trace_limit": None}, "Do not believe it"),
}


@pytest.fixture(scope="module")
def states():
    questions = [{"name": name, **fields} for name, (fields, _) in ASKED.items()]
    spec = {"rate_hz": 10, "sensors": {"x": [-1, 1], "y": [-1, 1]}, "actions": ["wait", "jump"]}
    x = np.random.default_rng(0).uniform(-1, 1, 3001)
    with Horde(spec | {"questions": questions}) as horde:
        horde.feed([{"obs": {"x": a, "y": b}, "action": "wait"} for b, a in pairwise(x)])
        return {name: horde.question(name) for name in ASKED}


@pytest.mark.parametrize("name", ASKED)
def test_each_kind_of_answer_is_told_as_what_it_is(states, name):
    kind, sentence = trust(states[name])
    assert kind == name.partition("@")[0]
    assert ASKED[name][1] in sentence


@pytest.mark.parametrize(("share", "kind"), [(0.05, "checked"), (0.3, "imagined"), (0.6, "guess")])
def test_a_good_score_does_not_make_up_for_what_is_imagined(states, share, kind):
    assert trust(states["checked"] | {"imagined": share}).kind == kind
