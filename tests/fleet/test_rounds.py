"""A list in which robots take turns goes through the whole horde a round at a time."""

import gc
import tracemalloc

import numpy as np
import pytest

from horde import Horde
from tests.fleet.robots import assert_same_fleet, walks
from tests.runtime import world
from tests.runtime.world import as_if_killed, assert_close

NAMES = ["a", "b", None, "d"]
SPEC = world.SPEC | {
    "sensors": world.SPEC["sensors"] | {"yaw": {"angle": "degrees"}},
    "questions": [
        *world.SPEC["questions"][:-1],  # The last has a pred(), with which each robot goes alone.
        {"name": "yaw", "reward": "yaw", "horizon": 1, "average": True, "interval": 0.9},
    ],
}
SLOW = {"rate_hz": 1, "sensors": {"x": [0, 1]}}
NEXT = {"name": "x", "reward": "x", "discount": 0.5}


def rounds(count):
    own = walks(count, NAMES)
    for turn, frames in enumerate(own.values()):
        for t, frame in enumerate(frames):
            frame["obs"]["yaw"] = (7 * turn - 10) * t % 360 - 180
    return [list(each) for each in zip(*own.values(), strict=True)]


def told(predictions):
    fields = ("robot", "step", "anomaly", "alarm", "low", "high")
    return [dict(predictions), *(getattr(predictions, field) for field in fields)]


def test_rounds_give_each_robot_the_answers_history_and_alarms_of_single_steps(tmp_path):
    with Horde(SPEC) as horde:
        horde.feed([frame for each in rounds(400) for frame in each])
        horde.save(normal := tmp_path / "normal.horde")
    listed, stepped = Horde(SPEC, normal=normal), Horde(SPEC, normal=normal)
    for t, frames in enumerate(rounds(160)):
        frames[1]["obs"]["ir"][0] += 5 * (t > 100)
        answers = listed.feed_robots(frames)
        assert [*map(told, answers.values())] == [told(stepped.step(**each)) for each in frames]
        assert answers["a"].novelty == stepped.current(robot="a").novelty
    assert answers["a"].low["yaw"] is not None and answers["a"].novelty is not None
    [ours], [theirs] = listed.alarms(), stepped.alarms()
    assert ours["robot"] == "b" and ours | {"raised": None} == theirs | {"raised": None}
    for robot in (name or "" for name in NAMES):
        for name in ("yaw", "light@1", "to_bump_gq"):
            ours, theirs = (each.history(name, robot=robot) for each in (listed, stepped))
            assert ours | {"arrived": None} == theirs | {"arrived": None}
            assert ours["step"] == list(range(1, 161))


def test_rounds_come_back_from_the_log_and_are_backfilled(tmp_path):
    late = {"name": "late", "reward": "light - prev(light)", "discount": 0.5, "algorithm": "td"}
    with Horde(SPEC, data=tmp_path / "live") as horde, Horde(SPEC) as twin:
        twin.add(late)
        for t, frames in enumerate(rounds(120)):
            horde.feed(frames)
            for frame in frames:
                twin.step(**frame)
            if t == 40:
                horde.checkpoint()
        horde.add(late, backfill=True)
        horde.wait_for_backfill()
        with Horde(SPEC, data=as_if_killed(tmp_path / "live", tmp_path / "copy")) as recovered:
            assert_same_fleet(recovered, twin)


@pytest.mark.slow
def test_shards_take_rounds():
    spec, frames = SPEC | {"remember": 0}, [frame for each in rounds(40) for frame in each]
    with Horde(spec, ray="local", shards=2) as horde, Horde(spec) as twin:
        assert_close(horde.replay(frames), [twin.step(**each).array for each in frames])


def test_a_robot_that_falls_silent_keeps_no_frames_of_the_others():
    """The last of 32 sends 128 frames with the rest, which then go on until theirs are dropped."""
    questions = [NEXT | {"name": str(i), "algorithm": "td"} for i in range(512)]
    horde = Horde(SLOW | {"remember": 0, "questions": questions})

    def feed(robots, count):
        for _ in range(count):
            horde.feed([{"obs": {"x": 0.5}, "robot": str(i)} for i in range(robots)])
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    feed(32, 1)
    tracemalloc.start()
    try:
        full, later = feed(32, 128), feed(31, 128)
    finally:
        tracemalloc.stop()
    assert full > 32 * 128 * 512 * 16
    assert later < 1.5 * full  # With whole rounds kept for it, that would be twice as much.


def test_a_fleet_studies_once_its_robots_have_sent_64_frames_each():
    horde, random, begun = Horde(SLOW | {"questions": [NEXT]}), np.random.default_rng(0), set()
    for _ in range(300):
        horde.feed({"x": random.random(16), "robot": np.arange(16)})
        begun.add(horde.status()["study"]["step"])
    assert sorted(begun) == [0, 32, 64, 128, 256, 512, 1024, 2048, 3072, 4096]


def test_without_a_memory_one_robot_does_not_move_the_heads_that_all_share(tmp_path):
    def wave(count, robot):
        return [{"obs": {"x": np.sin(t / 5) / 2 + 0.5}, "robot": robot} for t in range(count)]

    sensors = {"x": [0, 1], "unread": {"size": 5000}}  # It leaves a small budget no memory.
    question = NEXT | {"features": [{"raw": ["x"]}]}
    with Horde(SLOW | {"sensors": sensors, "questions": [question]}) as horde:
        horde.feed(wave(300, None))
        horde.save(tmp_path / "model.horde")
    quiet, busy = (Horde.load(tmp_path / "model.horde", memory=64 << 20) for _ in range(2))
    assert quiet.status()["remember"] == 0
    for each in (quiet, busy):
        each.feed(wave(1, "a") + wave(1, "b"))
    busy.feed([{"obs": {"x": x}, "robot": "b"} for x in np.random.default_rng(0).random(200)])
    assert_close(busy.replay(wave(50, "a")), quiet.replay(wave(50, "a")), 0)
