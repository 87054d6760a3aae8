"""What the demo claims, through the real socket, with its own spec and a seed it does not use."""

import shutil
from contextlib import contextmanager

import numpy as np
import pytest

from horde import Horde
from horde.spec import load_spec
from horde_api.demo import SPEC, trials, world
from horde_api.demo.robot import Robot
from hordeclient import Client
from tests.servers import serve_in_thread


def smaller_spec():
    """The demo's, without the many questions about levels."""
    spec = load_spec(SPEC).to_dict()
    kept = [q for q in spec["questions"] if "_over_" not in q["name"] and "cm@" not in q["name"]]
    return spec | {"questions": kept}


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("learned")
    robot = Robot(seed=11)
    with Horde(smaller_spec(), data=folder) as horde:
        horde.feed([robot.put_down(robot.state), *robot.wander(40_000)])
    return folder


@contextmanager
def connected(**options):
    with (
        serve_in_thread(smaller_spec(), **options) as server,
        Client(server.url) as client,
        client.stream(watch=trials.SEEKER, actions=True) as stream,
    ):
        yield Robot(seed=12), client, stream


@pytest.fixture
def demo(learned, tmp_path):
    with connected(data=shutil.copytree(learned, tmp_path / "data")) as parts:
        yield parts


def test_answers_are_close_to_the_truth(demo):
    robot, client, _ = demo
    checked = trials.check_answers(client, robot.lamp, np.random.default_rng(0))
    shares = {answers.name: answers.error / answers.constant_error for answers in checked}
    limits = {
        "seconds_to_wall": 0.05,
        "light_at_wall": 0.15,
        "light@0.1s": 0.07,
        "light@0.5s": 0.1,
        "light@2s": 0.25,
        "light@8s": 0.45,
    }
    assert shares.keys() == limits.keys()
    assert {name: share for name, share in shares.items() if not share < limits[name]} == {}


@pytest.mark.parametrize("lamp", [world.LAMP, (0.7, 0.6)], ids=["as learned", "moved"])
def test_the_greedy_question_drives_to_the_lamp(demo, lamp):
    robot, client, stream = demo
    robot.lamp = lamp
    weights = client.weights(trials.SEEKER)
    trips = trials.seek_lamp(robot, client, stream, np.random.default_rng(0))
    assert np.isfinite(trips.greedy).mean() >= 0.95
    assert np.median(trips.greedy) < 3.5 < 10 < np.median(trips.random)
    # It learned nothing on the way, and is free to go on learning.
    np.testing.assert_allclose(client.weights(trials.SEEKER), weights, atol=1e-4)
    assert client.question(trials.SEEKER)["status"] == "learning"


def test_before_it_has_learned_the_greedy_question_does_not_find_the_lamp(monkeypatch):
    monkeypatch.setattr(trials, "TRIPS", 4)
    with connected() as (robot, client, stream):
        trips = trials.seek_lamp(robot, client, stream, np.random.default_rng(0))
    assert np.isinf(np.median(trips.greedy))  # A start may face the lamp by luck.


def test_moving_the_lamp_surprises_the_light_questions_and_no_others(demo):
    light, others = trials.move_lamp(*demo)
    assert np.nanmedian(light.after) > max(1, 3 * np.nanmedian(light.before))
    assert np.nanmedian(others.after) < min(0.4, 1.5 * np.nanmedian(others.before))


def test_a_lamp_that_stays_surprises_nobody(demo, monkeypatch):
    monkeypatch.setattr(trials, "LAMP_MOVED_TO", world.LAMP)
    light, _ = trials.move_lamp(*demo)
    assert np.nanmedian(light.after) < 1.5 * np.nanmedian(light.before)
