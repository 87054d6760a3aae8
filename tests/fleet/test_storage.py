"""A fleet through kills, backfill, models and shards."""

import os
import signal

import numpy as np
import pytest

from horde import Horde
from horde.store.export import recorded_frames
from tests.fleet.robots import PAPERS, assert_same_fleet, mixed, walks
from tests.runtime.world import (
    SPEC,
    as_if_killed,
    assert_close,
    happenings,
    latecomers,
    slow_checkpoint,
)


def life(seed):
    """Robots come late, leave and come again, among changes of every kind."""
    own = walks(110)
    early = {name: frames[:70] for name, frames in own.items()}
    later = {"a": own["a"][:40], None: own[None][70:], **walks(30, ["late"])}
    frames = [*mixed(early, seed), *mixed(later, seed)]
    events = happenings(frames[:210], seed)
    events += [lambda horde: horde.remove_robot("a"), lambda horde: horde.study()]
    return events + [lambda horde, i=i: horde.feed(frames[i : i + 22]) for i in range(210, 320, 22)]


@pytest.mark.parametrize("seed", range(3))
def test_a_kill_loses_nothing_wherever_the_checkpoint_is(tmp_path, seed):
    events = life(seed)
    start = (2, len(events) - 9, len(events) - 4)[seed]
    with Horde(SPEC, data=tmp_path / "live") as horde:
        for event in events[:start]:
            event(horde)
        with slow_checkpoint(horde):
            for event in events[start:-1]:
                event(horde)
        with Horde(SPEC, data=as_if_killed(tmp_path / "live", tmp_path / "copy")) as recovered:
            assert_same_fleet(recovered, horde)
            for each in (horde, recovered):
                events[-1](each)
                events[-1](each)
            assert_same_fleet(recovered, horde)


def test_a_second_robot_may_come_while_the_first_is_being_saved(tmp_path):
    own = walks(260, "ab")
    with Horde(SPEC, data=tmp_path / "live") as horde:
        horde.feed(own["a"][:50])
        horde.update("to_bump_gq", frozen=True)
        with slow_checkpoint(horde):
            horde.feed(own["a"][50:150])
            horde.feed(mixed({"a": own["a"][150:], "b": own["b"][:50]}))
        with Horde(SPEC, data=as_if_killed(tmp_path / "live", tmp_path / "copy")) as recovered:
            assert_same_fleet(recovered, horde)


def test_backfill_learns_each_robots_past(tmp_path):
    own, spec, late = walks(70), SPEC | {"remember": 0}, latecomers("late")
    late += [{"name": "td", "reward": "light - prev(light)", "horizon": 1, "algorithm": "td"}]
    with Horde(spec, data=tmp_path) as horde, Horde(spec) as twin:
        twin.add(late)
        for each in (horde, twin):
            each.feed(mixed(own))
            each.remove_robot("a")
            each.feed(own["a"][:30])
            each.remove_robot("")
        horde.add(late, backfill=True)
        horde.wait_for_backfill()
        for each in (horde, twin):
            each.feed(own["a"][30:])
        assert_same_fleet(horde, twin, [each["name"] for each in late])


def test_an_export_teaches_the_same(tmp_path):
    with Horde(SPEC, data=tmp_path) as horde:
        horde.feed(mixed(walks(60)))
        spec, frames = recorded_frames(tmp_path)
        with Horde(spec) as twin:
            twin.feed(list(frames))
            assert_same_fleet(twin, horde)


def test_a_model_answers_each_of_its_robots_as_before_and_a_stranger_as_one_of_them(tmp_path):
    own, probe = walks(150, "ab"), [each | {"run": "later"} for each in walks(20, "c")["c"]]
    with Horde(SPEC) as horde:
        names = list(horde.feed(mixed(own)))
        horde.save(tmp_path / "fleet.horde")
        horde.update(names, frozen=True)
        columns = [names.index(name) for name in (*PAPERS, "light@1")]
        with Horde.load(tmp_path / "fleet.horde", frozen=True) as loaded:
            assert loaded.robots() == []
            answers = {}
            for robot in ("new", "b", "a"):
                frames = [each | {"robot": robot} for each in probe]
                answers[robot] = loaded.replay(frames)[:, columns]
                assert_close(answers[robot], horde.replay(frames)[:, columns], 1e-4, robot)
    assert any(np.allclose(answers["new"], answers[robot], 1e-4, 1e-4) for robot in "ab")
    assert np.abs(answers["a"] - answers["b"]).max() > 0.01


def test_one_robots_model_starts_every_robot_of_a_fleet(tmp_path):
    with Horde(SPEC) as horde:
        horde.feed(walks(100)[None])
        horde.save(tmp_path / "one.horde")
    own, fleet = walks(30, "ab"), Horde.load(tmp_path / "one.horde")
    fleet.feed([*own["a"], *own["b"]])
    alone = Horde.load(tmp_path / "one.horde")
    alone.feed([frame | {"robot": None} for frame in own["b"]])
    for name in PAPERS:
        assert_close(fleet.weights(name, robot="b"), alone.weights(name))


@pytest.mark.slow
def test_shards_keep_robots_apart_and_a_lost_one_comes_back_with_them_all(tmp_path):
    spec, own = SPEC | {"remember": 0}, walks(60)
    frames = mixed(own)
    with Horde(spec, data=tmp_path, ray="local", shards=2) as horde, Horde(spec) as twin:
        for each in (horde, twin):
            each.feed(frames[:60])
        horde.checkpoint()
        for each in (horde, twin):
            each.feed(frames[60:])
            each.remove_robot("a")
            each.feed(own["a"][:20])
        os.kill(horde.status()["shards"]["pids"][0], signal.SIGKILL)
        for each in (horde, twin):
            each.feed(own["a"][20:])
        assert horde.status()["shards"]["rebuilt"] == 1
        assert_same_fleet(horde, twin)
