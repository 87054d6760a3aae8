"""Real Ray processes give the answers of one process. All tests share one start of Ray."""

import os
import signal

import psutil
import pytest

from horde import Horde
from tests.runtime import world
from tests.runtime.world import (
    assert_close,
    assert_much_the_same,
    assert_same,
    happenings,
    latecomers,
    slow_checkpoint,
    steered_stream,
    stream,
)
from tests.servers import assert_only_loopback

pytest.importorskip("ray")

from horde.shards.cluster import cluster

pytestmark = pytest.mark.xdist_group("ray")

FRAMES = stream(500)
# Each shard studies its own questions, so only a horde that remembers nothing is the same on Ray.
SPEC, STEERED = (spec | {"remember": 0} for spec in (world.SPEC, world.STEERED))


@pytest.fixture(scope="module", autouse=True)
def ray_processes():
    others = set(psutil.Process().children(recursive=True))
    with cluster("local"):
        yield lambda: set(psutil.Process().children(recursive=True)) - others


def kill(horde, shard):
    os.kill(horde.status()["shards"]["pids"][shard], signal.SIGKILL)


def assert_same_reads(horde, twin):
    assert_same(horde, twin)
    assert horde.summary() == twin.summary()
    match = ["*.go", "to_bump_?q", "echo"]
    for read in (
        lambda h: h.predictions(match, True),
        lambda h: h.suppose({"light": 1}, match, True),
    ):
        ours, theirs = read(horde), read(twin)
        assert ours["predictions"] == pytest.approx(theirs["predictions"], abs=1e-5)
        assert ours["q"] == {name: pytest.approx(q, abs=1e-5) for name, q in theirs["q"].items()}


def test_a_whole_life_through_killed_workers_and_a_question_that_links_two_shards():
    twin = Horde(SPEC)
    with Horde(SPEC, ray="local", shards=2) as horde:
        assert min(horde.status()["shards"]["questions"]) > 0
        events = happenings(FRAMES[:400], seed=1)
        for turn, event in enumerate(events):
            if turn == len(events) // 3:
                kill(horde, 0)  # It comes back from the log alone.
            event(horde)
            event(twin)
            assert_close(horde.current().array, twin.current().array)

        before = horde.status()["shards"]["questions"]
        reward = " + ".join(f'pred("{name}")' for name in twin.select("*").names[:7])
        with slow_checkpoint(horde):
            for each in (horde, twin):
                each.feed(FRAMES[400:425])
                each.add({"name": "link", "reward": reward, "discount": 0.5})
                each.feed(FRAMES[425:450])
        after = horde.status()["shards"]["questions"]
        assert min(now - was for now, was in zip(after, before, strict=True)) < 0
        assert_same_reads(horde, twin)

        kill(horde, after.index(max(after)))  # From a checkpoint in which its share was another.
        assert_close(horde.feed(FRAMES[450:]).array, twin.feed(FRAMES[450:]).array)
        assert_same_reads(horde, twin)
        assert horde.history("link")["reward"] == pytest.approx(twin.history("link")["reward"])
        assert horde.status()["shards"]["rebuilt"] == 2


def test_a_folder_moves_between_one_process_and_shards_with_a_backfill(tmp_path, ray_processes):
    twin = Horde(SPEC)
    twin.add(latecomers("x"))
    twin.feed(FRAMES)
    with Horde(SPEC, data=tmp_path) as horde:
        horde.feed(FRAMES[:200])
    with Horde(SPEC, data=tmp_path, ray="local", shards=3) as horde:
        horde.feed(FRAMES[200:300])
        horde.add(latecomers("x"), backfill=True)
        horde.wait_for_backfill(60)
        horde.feed(FRAMES[300:400])
        assert_only_loopback({psutil.Process(), *ray_processes()})
    with Horde(SPEC, data=tmp_path) as horde:
        horde.feed(FRAMES[400:])
        assert_same_reads(horde, twin)


def test_a_model_passes_through_shards_and_survives_the_loss_of_one(tmp_path):
    with Horde(SPEC) as twin:
        twin.feed(FRAMES[:200])
        twin.save(tmp_path / "plain.horde")
    twin = Horde.load(tmp_path / "plain.horde")
    with Horde.load(tmp_path / "plain.horde", ray="local", shards=2) as horde:
        assert_close(horde.replay(FRAMES[:50]), twin.replay(FRAMES[:50]))
        kill(horde, 0)
        assert_close(horde.replay(FRAMES[50:100]), twin.replay(FRAMES[50:100]))
        horde.save(tmp_path / "sharded.horde")
    later = [frame | {"run": "later"} for frame in FRAMES[:50]]
    assert_close(Horde.load(tmp_path / "sharded.horde").replay(later), twin.replay(later))


def test_each_shard_studies_and_a_killed_one_comes_back_with_what_it_found():
    def life(horde, killed=None):
        horde.feed(FRAMES[:250])
        assert horde.study()["step"] == 250
        horde.add(latecomers("x"))
        horde.feed(FRAMES[250:300])
        if killed is not None:
            kill(horde, killed)
        return horde.replay(FRAMES[300:])

    life(twin := Horde(world.SPEC))
    with Horde(world.SPEC, ray="local", shards=2) as horde:
        answers = life(horde)
        assert_much_the_same(horde, twin)
        assert horde.current().novelty == pytest.approx(twin.current().novelty, rel=0.3)
    with Horde(world.SPEC, ray="local", shards=2) as horde:
        assert_close(life(horde, killed=0), answers)


def test_continuous_actions_and_a_batch_of_candidates():
    twin, frames = Horde(STEERED), steered_stream(200)
    actions = [{"push": push, "turn": 0.2} for push in (-1, 0, 1)]
    with Horde(STEERED, ray="local", shards=2) as horde:
        assert_close(horde.replay(frames), twin.replay(frames))
        assert_same(horde, twin)
        ours, theirs = (
            each.suppose(frames[0]["obs"], action=actions)["predictions"] for each in (horde, twin)
        )
        for name in ("auto", "gq", "lstd"):
            assert_close(ours[name], theirs[name])
