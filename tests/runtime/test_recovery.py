"""A data folder gives back all that was acknowledged, or refuses and touches nothing."""

import json
import os
import shutil
import sqlite3
import zipfile
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from horde import Horde, HordeError, OverBudget, StorageError
from horde.expressions import parser
from horde.learners.local import LocalLearner
from horde.spec import load_spec
from horde.store import checkpoint_file, recorded_frames
from horde.store.checkpoint_file import CheckpointFile
from tests.marks import slow
from tests.runtime.world import (
    SPEC,
    as_if_killed,
    assert_close,
    assert_same,
    contents,
    happenings,
    slow_checkpoint,
    stream,
)
from tests.servers import eventually

FRAMES = stream(600)


def checkpoints(folder):
    return sorted(folder.glob("checkpoint-*.npz"))


def flip(path, where=0.5):
    data = bytearray(path.read_bytes())
    data[int(where * len(data))] ^= 0x10
    path.write_bytes(data)


def sql(folder, statement):
    with closing(sqlite3.connect(folder / "horde.db")) as database, database:
        database.execute(statement)


def assert_refused_untouched(folder, message, spec=SPEC, error=StorageError, **options):
    before = contents(folder)
    with pytest.raises(error, match=message):
        Horde(spec, data=folder, **options)
    assert contents(folder) == before


@pytest.fixture
def folder(tmp_path):
    """Checkpoints at steps 200 and 400, and a log that is trimmed up to the first."""
    with Horde(SPEC, data=tmp_path / "data", log_limit=1) as horde:
        horde._store.checkpoint_due = lambda: False
        for start in (0, 200):
            horde.feed(FRAMES[start : start + 200])
            horde.checkpoint()
        horde.feed(FRAMES[400:450])
        assert horde.status()["log"]["oldest_step"] == 200
        return as_if_killed(tmp_path / "data", tmp_path / "killed")


@pytest.fixture(scope="module")
def twin():
    horde = Horde(SPEC)
    horde.feed(FRAMES[:450])
    return horde


@pytest.mark.parametrize("seed", [0, *map(slow, range(1, 5))])
def test_a_horde_that_keeps_stopping_goes_on_as_one_that_never_did(tmp_path, seed):
    rng, twin = np.random.default_rng(seed), Horde(SPEC)
    folder = tmp_path / "first"
    horde = Horde(SPEC, data=folder)
    for turn, event in enumerate(happenings(FRAMES, seed)):
        event(horde)
        event(twin)
        roll = rng.random()
        if roll < 0.15:
            horde.checkpoint()
        elif roll < 0.35:
            if roll < 0.3:
                horde._store.checkpoints.wait()
                folder = as_if_killed(folder, tmp_path / f"at{turn}")
            horde.close()
            horde = Horde(SPEC, data=folder)
            assert_close(horde.current().array, twin.current().array)
    assert_same(horde, twin)
    horde.close()


def test_learning_goes_on_beside_a_checkpoint(tmp_path, twin):
    with Horde(SPEC, data=tmp_path / "data") as horde:
        horde.feed(FRAMES[:100])
        first = horde.begin_checkpoint()
        horde.feed(FRAMES[100:450])
        assert first.result()["step"] == 100
        killed = as_if_killed(tmp_path / "data", tmp_path / "killed")
    with Horde(SPEC, data=killed) as horde:
        assert_same(horde, twin)


@pytest.mark.parametrize("seed", [0, *map(slow, range(1, 6))])
def test_a_slow_checkpoint_saves_each_part_as_of_its_own_step(tmp_path, seed):
    rng, twin = np.random.default_rng(seed), Horde(SPEC)
    events = happenings(FRAMES, seed)
    with Horde(SPEC, data=tmp_path / "data") as horde:
        for event in events[:8]:
            event(horde)
        with slow_checkpoint(horde) as save:
            for event in events[8:]:
                event(horde)
                save(int(rng.random() < 0.15))
        killed = as_if_killed(tmp_path / "data", tmp_path / "killed")
    for event in events:
        event(twin)
    assert len(CheckpointFile(checkpoints(killed)[-1]).steps) > 1
    with Horde(SPEC, data=killed) as horde:
        assert_same(horde, twin)


@pytest.mark.parametrize("asked", ["before", "during"])
def test_a_slow_checkpoint_keeps_what_pred_reads_in_time(tmp_path, asked):
    echo = {"name": "late", "reward": 'ema(pred("to_bump_gq"), 0.01)', "discount": 0.5}
    with Horde(SPEC, data=tmp_path / "data") as horde:
        horde.add([echo] * (asked == "before"))
        horde.feed(FRAMES[:100])
        with slow_checkpoint(horde):
            horde.feed(FRAMES[100:200])
            horde.add(echo)
            horde.feed(FRAMES[200:400])
        with Horde(SPEC, data=as_if_killed(tmp_path / "data", tmp_path / "killed")) as revived:
            assert_same(revived, horde)


def test_a_removed_question_leaves_nothing_in_features_that_read_pred(tmp_path):
    fed = ["bias", {"raw": ['ema(prev(pred("light@1")), 0.01)']}]
    spec = SPEC | {"features": SPEC["features"] | {"fed": fed}}
    with Horde(spec, data=tmp_path / "data") as horde:
        horde._store.checkpoint_due = lambda: False
        for name, start in (("first", 0), ("second", 100)):
            horde.add({"name": name, "reward": "light", "discount": 0.5, "features": "fed"})
            horde.feed(FRAMES[start : start + 100])
        horde.remove("first")
        with Horde(spec, data=as_if_killed(tmp_path / "data", tmp_path / "killed")) as revived:
            assert_same(revived, horde)


def test_a_log_that_ends_before_a_checkpoints_last_part_is_refused(tmp_path):
    with Horde(SPEC, data=tmp_path / "data") as horde:
        horde.feed(FRAMES[:100])
        older = as_if_killed(tmp_path / "data", tmp_path / "older")
        with slow_checkpoint(horde):
            horde.feed(FRAMES[100:200])
        shutil.copy(checkpoints(tmp_path / "data")[-1], older)
    assert_refused_untouched(older, "the log ends before")


def test_checkpoints_come_by_themselves_and_hold_no_pickle(tmp_path):
    with Horde(SPEC, data=tmp_path, checkpoint_every=1e-9) as horde:
        for frame in FRAMES[:5]:
            horde._store.checkpoints.wait()
            horde.step(**frame)
        horde._store.checkpoints.wait()
        assert horde.status()["checkpoint_age"] == 0
        assert [path.name[11:23] for path in checkpoints(tmp_path)] == [f"{n:012d}" for n in (4, 5)]
    with np.load(checkpoints(tmp_path)[-1], allow_pickle=False) as saved:
        assert all(saved[name].dtype.kind in "fiubU" for name in saved if name != "manifest.json")


@pytest.mark.parametrize("damage", ["flipped", "cut short", "empty", "deleted", "half written"])
def test_a_damaged_newest_checkpoint_falls_back_to_the_one_before(folder, twin, damage):
    newest = checkpoints(folder)[-1]
    if damage == "flipped":
        flip(newest, 0.3)
    elif damage == "deleted":
        newest.unlink()
    else:
        newest.write_bytes(newest.read_bytes()[: 0 if damage == "empty" else 5000])
        if damage == "half written":
            newest.rename(folder / "checkpoint.part")
    with Horde(SPEC, data=folder) as horde:
        assert_same(horde, twin)
        noted = any(newest.name in note for note in horde.status()["notes"])
        assert noted == (damage not in ("deleted", "half written"))
    assert [path.name[11:23] for path in checkpoints(folder)] == [f"{n:012d}" for n in (200, 450)]


def test_no_flipped_bit_in_a_checkpoint_changes_an_answer(tmp_path, folder, twin):
    for number, where in enumerate(np.random.default_rng(0).random(12)):
        copy = as_if_killed(folder, tmp_path / f"copy{number}")
        flip(checkpoints(copy)[-1], where)
        with Horde(SPEC, data=copy) as horde:
            assert_same(horde, twin)


def test_the_checkpoints_age_is_that_of_the_oldest_thing_unsaved(tmp_path, monkeypatch):
    def age_after(seconds):
        clock.now += seconds
        return horde.status()["checkpoint_age"]

    def full_disk(*_):
        raise OSError("no space left")

    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr("horde.store.folder.time", clock)
    with Horde(SPEC, data=tmp_path / "data", checkpoint_every=1e9) as horde:
        with monkeypatch.context() as patch:
            patch.setattr(checkpoint_file, "write", full_disk)
            for count in (1, 2):
                horde.feed(FRAMES[:count])
                with pytest.raises(StorageError):
                    horde.checkpoint()
                assert age_after(100) == 100 * count
        with slow_checkpoint(horde):
            assert age_after(1) == 201
            horde.feed(FRAMES[:3])
        assert age_after(7) == 7
        horde.checkpoint()
        horde.feed(FRAMES[:3])
        assert age_after(1000) == 0
        horde.update("smooth", frozen=True)
        assert age_after(5) == 5
    os.utime(checkpoints(tmp_path / "data")[-1], (0, 0))
    with Horde(SPEC, data=tmp_path / "data") as horde:
        assert age_after(1000) == 0


def test_a_whole_log_needs_no_checkpoint(tmp_path, twin):
    with Horde(SPEC, data=tmp_path) as horde:
        horde.feed(FRAMES[:450])
    flip(*checkpoints(tmp_path), 0.3)
    with Horde(SPEC, data=tmp_path) as horde:
        assert_same(horde, twin)


def test_two_damaged_checkpoints_and_a_trimmed_log_stop_the_start(folder):
    for path in checkpoints(folder):
        flip(path, 0.3)
    assert_refused_untouched(folder, "damaged.*backup")


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("UPDATE frames SET body = zeroblob(50) WHERE step = 420", "frame 421.*checksum"),
        ("DELETE FROM frames WHERE step = 420", "lacks some of frames"),
        ("DELETE FROM frames WHERE step > 300", "log ends before"),
        ("UPDATE questions SET body = CAST(body || x'20' AS BLOB)", "stored question.*checksum"),
        ("DROP TABLE questions", "cannot be read"),
        ("PRAGMA user_version = 5", "format 5.*Upgrade"),
        ("PRAGMA application_id = 7", "not written by Horde"),
    ],
)
def test_a_log_beyond_mending_stops_the_start(folder, statement, message):
    sql(folder, statement)
    assert_refused_untouched(folder, message)


def test_damage_to_frames_that_are_no_longer_needed_is_only_noted(folder, twin):
    sql(folder, "UPDATE frames SET body = zeroblob(50) WHERE step = 250")
    with Horde(SPEC, data=folder) as horde:
        assert_same(horde, twin)
        assert "damaged" in horde.status()["notes"][0]


@pytest.mark.parametrize("left", [None, b"", b"not a database" * 100])
def test_checkpoints_without_their_log_stop_the_start(folder, left):
    for path in folder.glob("horde.db*"):
        path.unlink()
    if left is not None:
        (folder / "horde.db").write_bytes(left)
    assert_refused_untouched(folder, "damaged")


def test_a_checkpoint_of_a_newer_format_stops_the_start(folder):
    with zipfile.ZipFile(checkpoints(folder)[-1], "w") as archive:
        archive.writestr("manifest.json", json.dumps({"format": 5}))
    assert_refused_untouched(folder, "format 5")


def test_too_little_memory_stops_the_start(folder):
    assert_refused_untouched(folder, "budget", error=OverBudget, memory=1000)


def test_the_limit_on_one_request_does_not_bind_what_is_stored(folder, twin, monkeypatch):
    spec = load_spec(SPEC)
    monkeypatch.setattr(parser, "MAX_TOTAL_BYTES", 1)
    with Horde(spec, data=folder) as horde:
        assert_same(horde, twin)


def test_a_folder_serves_one_horde_at_a_time(tmp_path):
    with Horde(SPEC, data=tmp_path):
        assert_refused_untouched(tmp_path, "in use by another")
    Horde(SPEC, data=tmp_path).close()


def test_a_file_is_no_folder(tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(StorageError, match="cannot use"):
        Horde(SPEC, data=tmp_path / "file")


@pytest.mark.parametrize("saving", [False, True])
def test_frames_whose_learning_fails_leave_the_log(tmp_path, twin, monkeypatch, saving):
    def failing(*arguments):
        learn(*arguments)
        raise MemoryError

    learn = LocalLearner.learn
    with Horde(SPEC, data=tmp_path) as horde, monkeypatch.context() as patch:
        horde.feed(FRAMES[:450])
        if saving:  # This checkpoint reads the learner only once that has failed.
            write = checkpoint_file.write
            patch.setattr(
                checkpoint_file, "write", lambda *all: eventually(horde.failure) and write(*all)
            )
            horde.begin_checkpoint()
        patch.setattr(LocalLearner, "learn", failing)
        for frames in (FRAMES[450:], FRAMES[450:451]):
            with pytest.raises(HordeError, match=r"failed after step 450.*MemoryError"):
                horde.feed(frames)
        assert horde.status()["notes"][0] == horde.failure()
    assert checkpoints(tmp_path) == []
    with Horde(SPEC, data=tmp_path) as horde:
        assert_same(horde, twin)


@pytest.mark.parametrize("gone", ["horde.db", "horde.db-wal", "everything"])
def test_nothing_is_accepted_once_the_files_are_deleted(tmp_path, gone):
    folder = tmp_path / "data"
    with Horde(SPEC, data=folder) as horde:
        horde.feed(FRAMES[:10])
        shutil.rmtree(folder) if gone == "everything" else (folder / gone).unlink()
        for write in (
            lambda: horde.step(**FRAMES[10]),
            lambda: horde.remove("smooth"),
            horde.checkpoint,
        ):
            with pytest.raises(StorageError, match="is gone"):
                write()
        assert horde.status()["step"] == 10
        assert horde.failure() in horde.status()["notes"]


def test_a_folder_that_takes_the_place_of_a_moved_one_is_left_alone(tmp_path):
    folder = tmp_path / "data"
    with Horde(SPEC, data=folder) as first:
        first.feed(FRAMES[:10])
        folder.rename(tmp_path / "moved")
        Horde(SPEC, data=folder).close()
        before = contents(folder)
        with pytest.raises(StorageError, match="replaced"):
            first.step(**FRAMES[10])
    assert contents(folder) == before
    with Horde(SPEC, data=tmp_path / "moved") as horde:
        assert horde.status()["step"] == 10


def test_the_program_may_change_its_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Horde(SPEC, data="data") as horde:
        monkeypatch.chdir(tmp_path / "data")
        horde.feed(FRAMES[:10])
        assert horde.checkpoint()["file"] == checkpoints(tmp_path / "data")[0].name


def test_the_log_keeps_to_its_size_and_to_what_the_older_checkpoint_needs(tmp_path):
    limit, frames = 300_000, stream(6000)
    twin = Horde(SPEC | {"questions": SPEC["questions"][:2], "remember": 0})
    spec = twin.spec()
    with Horde(spec, data=tmp_path / "data", log_limit=limit) as horde:
        for start in range(0, len(frames), 20):
            horde.feed(frames[start : start + 20])
            horde._store.checkpoints.wait()
            assert horde.status()["log"]["bytes"] <= limit
        assert horde.status()["log"]["bytes"] > 0.7 * limit
    assert (tmp_path / "data/horde.db").stat().st_size <= limit
    flip(checkpoints(tmp_path / "data")[-1], 0.3)
    twin.feed(frames)
    with Horde(spec, data=tmp_path / "data") as horde:
        assert_same(horde, twin)


def test_recorded_frames_teach_the_same_while_the_folder_is_held(tmp_path, twin):
    with Horde(SPEC, data=tmp_path) as horde:
        horde.feed(FRAMES[:450])
        spec, frames = recorded_frames(tmp_path)
        horde.feed(FRAMES[450:])
        again = Horde(spec)
        again.feed([frame | {"seq": None, "run": None} for frame in frames])
    assert_same(again, twin, names=twin.current().names)
    assert len(list(recorded_frames(tmp_path)[1])) == 600
    with Horde(SPEC, data=tmp_path) as horde:
        assert horde.status()["step"] == 600
