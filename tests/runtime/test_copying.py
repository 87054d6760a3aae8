"""A pickled or copied horde goes on as its original does."""

import copy
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from horde import Conflict, Horde
from tests.runtime.world import assert_close

SPEC = {
    "rate_hz": 10,
    "sensors": {"x": [-1, 1], "heading": {"angle": "radians"}},
    "actions": ["a", "b"],
    "questions": [
        {"name": "gone", "reward": "x", "discount": 0.5, "algorithm": "td"},
        {"name": "soon", "reward": "x - prev(x, 3)", "horizon": 0.5, "interval": 0.9},
        {"name": "turn", "reward": "heading", "horizon": 0.5, "average": True},
        {"name": "if_a", "policy": "a", "reward": "ema(x, 0.9)", "discount": 0.5, "lambda": 0.5},
    ],
}


def frames(start, stop, robots=("r1", "r2"), gain=1):
    made = []
    for t in range(start, stop):
        for number, robot in enumerate(robots):
            obs = {"x": gain * np.sin(t / 5 + number), "heading": t / 7 % 6.28 - 3.14}
            fields = {"action": t % 3 % 2, "prob": 0.5, "seq": t, "time": t / 10, "run": "day"}
            made.append({"obs": obs, "robot": robot, **fields})
    return made


def readings(horde):
    robots = [each | {"silent_for": 0} for each in horde.robots()]
    histories = [horde.history("soon", robot=each["name"]) | {"arrived": 0} for each in robots]
    alarms = [each | {"raised": 0} for each in horde.alarms()]
    return leaves([horde.questions(), horde.spec(), horde.latest(), robots, histories, alarms])


def leaves(value):
    if not isinstance(value, dict | list | tuple):
        return [value]
    return [
        leaf for each in (value.items() if type(value) is dict else value) for leaf in leaves(each)
    ]


def alike(values):
    """A snapshot folds the pending steps of `td` and `gq` into their weights, which rounds."""
    return [pytest.approx(x, rel=1e-5, abs=1e-5) if type(x) is float else x for x in values]


def go_on(horde, start):
    horde.add({"name": "late", "reward": "x", "horizon": 1})
    resent = horde.feed(frames(max(start - 5, 0), start + 30)).resent
    return resent, horde.replay(frames(start + 30, start + 130, ("r1", "r2", "r3")))


@pytest.mark.parametrize(
    ("clone", "count"),
    [(copy.copy, 0), (copy.deepcopy, 33), (lambda horde: pickle.loads(pickle.dumps(horde)), 150)],
)
def test_a_copy_goes_on_as_its_original(clone, count):
    original = Horde(SPEC)
    original.feed(frames(0, count // 2))
    original.remove("gone")
    original.add({"name": "other", "reward": 'pred("soon")', "discount": 0.5})
    original.feed(frames(count // 2, count))
    original.update("if_a", step_size=0.05)
    twin = clone(original)
    before = readings(original)
    assert readings(twin) == alike(before)
    resent, answers = go_on(twin, count)
    assert readings(original) == before
    expected = go_on(original, count)
    assert resent == expected[0]
    assert_array_equal(answers[:, :2], expected[1][:, :2])
    assert_close(answers, expected[1])
    assert readings(twin) == alike(readings(original))


def test_a_copy_takes_over_an_alarm_that_lasts_and_no_listener(tmp_path):
    sound = Horde(SPEC | {"questions": SPEC["questions"][:2]})
    sound.feed(frames(0, 600, [None]))
    copy.copy(sound).save(tmp_path / "sound.horde")
    original, heard = Horde.load(tmp_path / "sound.horde", normal=tmp_path / "sound.horde"), []
    original.on_alarm(lambda event, alarm: heard.append(event))
    assert original.feed(frames(0, 100, [None]) + frames(100, 130, [None], gain=9)).alarm
    twin = copy.copy(original)
    twin.feed(frames(130, 400, [None]))
    assert heard == ["start"]
    original.feed(frames(130, 400, [None]))
    assert heard == ["start", "end"]
    assert readings(twin) == alike(readings(original))


def test_another_process_knows_the_frames_that_come_again():
    horde = Horde(SPEC | {"questions": SPEC["questions"][:1]})
    horde.feed(frames(0, 20))
    script = "import pickle, sys; horde, frames = pickle.load(sys.stdin.buffer); "
    script += "now = horde.feed(frames); pickle.dump((now.resent, now.array), sys.stdout.buffer)"
    sent, env = pickle.dumps((horde, frames(15, 30))), os.environ | {"PYTHONHASHSEED": "1"}
    output = subprocess.check_output([sys.executable, "-c", script], input=sent, env=env)
    resent, answers = pickle.loads(output)
    assert resent == 10
    assert_close(answers, horde.feed(frames(15, 30)).array)


def test_a_horde_with_a_folder_refuses(tmp_path):
    with Horde(SPEC | {"questions": []}, data=tmp_path) as horde:
        for clone in (copy.copy, copy.deepcopy, pickle.dumps):
            with pytest.raises(Conflict, match=r"data folder .* `Horde.load\(path\)`"):
                clone(horde)
