"""A frozen question learns nothing at all, whatever its frames and its neighbours do."""

import re
from contextlib import closing

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from horde import Horde
from horde.learners.intervals.layout import IntervalState
from horde.learners.ledger.layout import Progress
from tests.runtime import world

SPEC = world.SPEC | {
    "sensors": world.SPEC["sensors"] | {"heading": {"angle": "degrees"}, "late": [0, 10]},
    "questions": [
        *world.SPEC["questions"],
        {"name": "heading", "reward": "heading", "horizon": 0.5, "average": True},
        {"name": "turned", "reward": 'pred("heading") > 0', "horizon": 0.5},
        {"name": "late", "reward": "late", "horizon": 0.5},
        {"name": "late_if", "reward": "late", "horizon": 0.5, "policy": "right"},
        {"name": "wall", "reward": "dt", "termination": "bump > 0", "policy": "right"},
        {"name": "exact", "reward": "light", "horizon": 1, "algorithm": "lstd"},
        {"name": "stepwise", "reward": "light", "horizon": 1, "algorithm": "td"},
    ],
}


def frames(count, seed, late=False, wild=False):
    """`late` adds a sensor that was missing so far; `wild` adds spikes and holes."""
    rng = np.random.default_rng(seed)
    made = []
    for frame in world.stream(count, seed):
        obs = frame["obs"] | {"heading": (7.0 * len(made) + rng.normal()) % 360 - 180}
        if late:
            obs["late"] = rng.uniform(5, 9)
        if wild and rng.random() < 0.2:
            obs["light"] = rng.choice([np.nan, 50, 1e6, 1e14, 1e38, np.inf])
        made.append({key: frame.get(key) for key in ("action", "prob", "terminal")} | {"obs": obs})
    made[0]["reset"] = True
    return made


def frozen_after(count):
    horde = Horde(SPEC)
    horde.replay(frames(400, 0)[:count])
    horde.update(list(horde.current()), frozen=True)
    return horde


@pytest.mark.parametrize("learned", [0, 30, 400])
@pytest.mark.parametrize("first", [{}, {"light": None, "ir": None, "heading": None, "late": None}])
def test_answers_after_a_reset_do_not_depend_on_what_came_before(learned, first):
    probe = frames(90, 1, late=True)
    probe[0]["obs"] |= first
    expected, bands = frozen_after(learned).replay_with_signals(probe)
    horde = frozen_after(learned)
    horde.replay(frames(300, 2, late=True, wild=True))
    got, signals = horde.replay_with_signals(probe)
    assert_allclose(got, expected, rtol=1e-5, atol=1e-5)
    for end in ("low", "high"):
        assert_allclose(signals[end], bands[end], rtol=1e-5, atol=1e-5)
    assert np.isfinite(expected).mean() > 0.8


# What follows the stream: the checks on answers, recent values, and traces.
CHECKS = "|".join(Progress.names[Progress.names.index("weight") :])
SINCE_CUT = "|".join(IntervalState.names[: IntervalState.names.index("negative")])
PASSING = {
    "intervals": rf"bands\.({SINCE_CUT})|samples\..*",
    "engine": rf"{CHECKS}|value|policy|trace|carry|owed|e_e|w_e|alpha",
    "blend": rf"state\.({CHECKS}|value|level.*|low|high|open.*|reference)|policy"
    r"|records\.(value|pending_error|share)",
    "guesses": r"averages\..*",
    "own_history": r"features\.(past|f|e)|counts\.age",
    "lesson": "age",
    "schedule": r"due|last\.(begun|fading)",
    "seats": ".*",
    "lstd": "features|policy|counts",
}


def learned_state(horde):
    state = {}
    with closing(horde._learner.snapshot()) as snapshot:
        for part in snapshot.parts():
            for key, array in part.arrays.items():
                provisional = key == "second" and part.names[0].endswith(("pq", "ptd"))  # A trace.
                if not (provisional or re.fullmatch(PASSING[part.learner], key)):
                    state[part.learner, *part.names, key] = array
    return state


def test_nothing_that_was_learned_changes():
    horde = frozen_after(400)
    before = learned_state(horde)
    horde.replay(frames(300, 2, late=True, wild=True) + frames(50, 3, late=True))
    after = learned_state(horde)
    assert after.keys() == before.keys()
    assert {key[0] for key in before} == PASSING.keys() - {"seats"}
    for key, array in before.items():
        assert_array_equal(after[key], array, err_msg=str(key))


def test_freezing_and_thawing_does_the_same_to_a_question_whatever_its_neighbours_do():
    names, stream = ["light@1", "wall", "exact"], frames(400, 0)

    def life(frozen):
        horde = Horde(SPEC | {"remember": 0})  # Questions that are studied share a network.
        horde.replay(stream[:100])
        horde.update(frozen or list(horde.current()), frozen=True)
        horde.replay(stream[100:250])
        horde.update(names, frozen=False)
        return horde.replay(stream[250:])[:, horde.select(names).positions]

    assert_array_equal(life(names), life(None))
