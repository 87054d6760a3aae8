"""`save` and `load`: a model answers as the horde that was saved, wherever it came from."""

import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

import numpy as np
import pytest

from horde import Conflict, Horde, InvalidInput, StorageError
from horde.store.folder import ORIGIN
from tests.runtime.world import (
    SPEC,
    STEERED,
    as_if_killed,
    assert_close,
    contents,
    happenings,
    latecomers,
    steered_stream,
    stream,
)

PAST = stream(300)
LATER = [frame | {"run": "later"} for frame in stream(150, seed=1)]  # A new run is a cut.


def assert_alike(loaded, saved):
    """From a cut on they answer alike, and learn alike."""
    assert loaded.current().names == saved.current().names
    for ours, theirs in zip(*(h.questions()["questions"] for h in (loaded, saved)), strict=True):
        for field in ("status", "step_size", "algorithm", "support", "error", "note", "low"):
            assert ours.get(field) == theirs.get(field), (ours["name"], field)
    expected = saved.replay(LATER)
    assert np.ptp(expected[:, 0]) > 0.1
    assert_close(loaded.replay(LATER), expected)
    assert_close(*(np.array(list(h.current().low.values()), float) for h in (loaded, saved)))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "robot.horde"
    with Horde(SPEC) as horde:
        horde.feed(PAST)
        horde.save(path)
    return path


@pytest.mark.parametrize("frozen", [None, True, False])
def test_a_model_goes_on_as_the_horde_that_was_saved(tmp_path, frozen):
    with Horde(SPEC) as horde:
        for happening in happenings(PAST, seed=3):
            happening(horde)
        horde.add(latecomers("late"))
        horde.add({"name": "banded", "reward": "ir[1]", "horizon": 0.2, "interval": 0.5})
        horde.feed([frame | {"run": "more"} for frame in PAST[:50]])
        horde.update("light@0.2", frozen=True)
        saved = horde.save(tmp_path / "robot.horde")
        size = (tmp_path / "robot.horde").stat().st_size
        assert saved == {"step": 350, "questions": len(horde.current()), "bytes": size}
        if frozen is not None:
            horde.update(list(horde.current()), frozen=frozen)
        with Horde.load(tmp_path / "robot.horde", frozen=frozen) as loaded:
            assert loaded.status()["step"] == 0
            assert_alike(loaded, horde)
            assert loaded.add({"name": "new", "reward": "bump", "horizon": 1})["created"]
            loaded.remove("light@0.2")
            assert list(loaded.current())[:: len(horde.current()) - 1] == ["light@1", "new"]


def test_a_model_of_continuous_actions_goes_on_too(tmp_path):
    with Horde(STEERED) as horde:
        horde.feed(steered_stream(300))
        horde.save(tmp_path / "robot.horde")
        later = [frame | {"run": "later"} for frame in steered_stream(60)]
        with Horde.load(tmp_path / "robot.horde", normal=tmp_path / "robot.horde") as loaded:
            assert_close(loaded.replay(later), horde.replay(later))
            assert loaded.current().alarm is False


def test_questions_keep_the_default_features_that_they_began_with(tmp_path):
    with Horde(SPEC, data=tmp_path / "data") as horde:
        horde.feed(PAST[:100])
    wider = SPEC | {"sensors": {"heat": [0, 50], "count": {}, **SPEC["sensors"]}}
    with Horde(wider, data=tmp_path / "data") as horde:
        horde.add({"name": "newer", "reward": "light", "horizon": 1})
        horde.add({"name": "stepwise", "reward": "light", "horizon": 1, "algorithm": "td"})
        horde.feed(PAST[100:])
        horde.save(tmp_path / "first.horde")
        Horde.load(tmp_path / "first.horde").save(tmp_path / "second.horde")
        Horde.load(tmp_path / "second.horde", data=tmp_path / "other").close()
        with Horde(wider, data=tmp_path / "other") as loaded:
            assert loaded.weights("stepwise").size > loaded.weights("to_bump_gtd").size
            assert_alike(loaded, horde)


def test_a_model_holds_no_history_of_frames(tmp_path):
    asked = {"name": "old", "reward": "prev(x, 100)", "horizon": 1}
    readings = np.random.default_rng(0).random(100)
    with Horde({"rate_hz": 1, "sensors": {"x": [0, 1]}, "questions": [asked]}) as horde:
        horde.feed([{"obs": {"x": x}} for x in readings])
        horde.save(tmp_path / "robot.horde")
    data = (tmp_path / "robot.horde").read_bytes()
    assert not any(x.tobytes() in data for x in readings[1:-1])


@contextmanager
def slow_disk(folder, go_on):
    assert go_on.wait(60)
    with (folder / "robot.horde").open("wb") as file:
        yield file


def test_each_question_is_whole_when_the_stream_outruns_the_disk(tmp_path):
    """`td` and `gq` are then saved as of a later step, and `auto` as of the first."""
    go_on = threading.Event()
    horde, at_start, at_end = Horde(SPEC), Horde(SPEC), Horde(SPEC)
    horde.feed(PAST[:100])
    saving = horde.begin_save(slow_disk(tmp_path, go_on))
    assert horde.begin_save(slow_disk(tmp_path, go_on)) is None
    horde.add(latecomers("unsaved"))
    horde.feed(PAST[100:])
    go_on.set()
    assert saving.result()["step"] == 100

    loaded = Horde.load(tmp_path / "robot.horde", frozen=True)
    names = list(at_start.feed(PAST[:100]))
    assert list(loaded.current()) == names
    at_start.update(names, frozen=True)
    answers, auto = loaded.replay(LATER), at_start.select(["light@*", "smooth", "echo"]).positions
    assert_close(answers[:, auto], at_start.replay(LATER)[:, auto])

    wanted = {name: loaded.question(name)["support"] for name in loaded.select("to_bump*").names}
    steps = set()
    for frame in PAST:
        step = at_end.feed([frame]).step
        for name in [name for name in wanted if at_end.question(name)["support"] == wanted[name]]:
            if np.allclose(loaded.weights(name), at_end.weights(name), 1e-5, 1e-5):
                steps.add(step)
                del wanted[name]
    assert not wanted
    assert max(steps) > 200


def test_a_save_and_a_checkpoint_take_turns(tmp_path):
    go_on = threading.Event()
    with Horde(SPEC, data=tmp_path / "data") as horde:
        horde.feed(PAST)
        saving, checkpoint = horde.begin_save(slow_disk(tmp_path, go_on)), horde.begin_checkpoint()
        horde.tend()
        assert horde._store.checkpoints.busy and not checkpoint.done()
        go_on.set()
        saving.result()
        horde.tend()
        assert checkpoint.result()["step"] == 300


def test_a_save_is_refused_during_a_backfill_and_where_it_cannot_write(tmp_path, monkeypatch):
    with Horde(SPEC, data=tmp_path / "data") as horde:
        horde.feed(PAST)
        for place in (tmp_path / "absent" / "robot.horde", tmp_path / "data"):
            with pytest.raises(InvalidInput, match="was not written"):
                horde.save(place)
        with monkeypatch.context() as patch:
            patch.setattr(horde._registrar, "join_backfill", lambda: None)
            horde.add(latecomers("past"), backfill=True)
            with pytest.raises(Conflict, match=r"still backfilling: 'past\."):
                horde.save(tmp_path / "robot.horde")
        assert [path.name for path in tmp_path.iterdir()] == ["data"]
        horde.wait_for_backfill()
        horde.save(tmp_path / "robot.horde")
        assert_alike(Horde.load(tmp_path / "robot.horde"), horde)


_KILLED = """
import os, signal, sys
from horde import Horde
from horde.store import archive
archive.sync_descriptor = lambda _: os.kill(os.getpid(), signal.SIGKILL)
archive.SYNC_BYTES = 100_000
Horde.load(sys.argv[1], frozen=True).save(sys.argv[2])
"""


def test_a_kill_in_mid_save_leaves_the_earlier_file(model, tmp_path):
    target = tmp_path / "robot.horde"
    target.write_bytes(model.read_bytes())
    ended = subprocess.run([sys.executable, "-c", _KILLED, model, target])
    assert ended.returncode == -signal.SIGKILL
    assert target.read_bytes() == model.read_bytes()


@pytest.mark.parametrize("checkpoint", ["none", "sound", "damaged"])
def test_a_folder_that_began_with_a_model_loses_nothing(model, tmp_path, checkpoint):
    twin = Horde.load(model)
    with Horde.load(model, data=tmp_path / "data") as horde:
        for each in (horde, twin):
            each.feed(PAST[:70])
            each.update("smooth", frozen=True)
            each.remove("change")
            each.add(SPEC["questions"][1] | {"discount": 0.9})
            each.feed(PAST[70:100])
        if checkpoint != "none":
            horde.checkpoint()
        copy = as_if_killed(tmp_path / "data", tmp_path / "copy")
    if checkpoint == "damaged":
        max(copy.glob("checkpoint-*")).write_bytes(b"")
    with Horde.load(model, data=copy) as recovered:
        assert recovered.status()["step"] == 100
        assert recovered.question("smooth")["status"] == "frozen"
        assert_close(recovered.replay(PAST[100:]), twin.replay(PAST[100:]))


def test_a_folder_is_never_started_from_another_model_or_without_its_own(model, tmp_path):
    other = tmp_path / "other.horde"
    with Horde(SPEC, data=tmp_path / "plain") as horde:
        horde.save(other)
    with Horde.load(model, data=tmp_path / "begun"):
        killed = as_if_killed(tmp_path / "begun", tmp_path / "killed")
    for folder, way_on in ((tmp_path / "plain", "its spec"), (tmp_path / "begun", ORIGIN)):
        before = contents(folder)
        with pytest.raises(StorageError, match=rf"did not begin with .*other\.horde.*{way_on}"):
            Horde.load(other, data=folder)
        assert contents(folder) == before
    (killed / ORIGIN).unlink()
    with pytest.raises(StorageError, match="not the model that it began with"):
        Horde(SPEC, data=killed)
