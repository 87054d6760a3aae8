"""Questions that learn from the past end as if they had always been there; `auto`'s, nearly."""

import sqlite3
import threading
from contextlib import closing

import pytest

from horde import Conflict, Horde, InvalidInput, StorageError
from horde.runtime.catch_up import CatchUp
from tests.runtime.world import (
    SPEC,
    as_if_killed,
    assert_much_the_same,
    assert_same,
    latecomers,
    stream,
)

FRAMES = stream(900)
LATE = [each | {"algorithm": ("td", "auto")[i % 2]} for i, each in enumerate(latecomers("x"))]
NAMES = [question["name"] for question in LATE]


@pytest.fixture
def horde(tmp_path):
    with Horde(SPEC, data=tmp_path / "data") as horde:
        horde.feed(FRAMES[:600])
        yield horde


@pytest.fixture(scope="module")
def twin():
    horde = Horde(SPEC)
    horde.add(LATE)
    horde.feed(FRAMES)
    return horde


class Gate:
    """Holds the backfill's thread, and no other, once it is past a step."""

    def __init__(self, monkeypatch, step):
        self.reached, self.opened = threading.Event(), threading.Event()
        learn = CatchUp.learn

        def held(job, chunks):
            if threading.current_thread().name == "horde-backfill" and job.step >= step:
                self.reached.set()
                assert self.opened.wait(30)
            learn(job, chunks)

        monkeypatch.setattr(CatchUp, "learn", held)


@pytest.fixture
def gate(monkeypatch, horde):
    gate = Gate(monkeypatch, 256)
    yield gate
    gate.opened.set()


@pytest.mark.parametrize("lesson_size", [1, 256])
def test_they_join_a_running_stream(horde, twin, lesson_size):
    list(horde.add_gradually(horde.prepare(LATE), backfill=True, size=lesson_size))
    for frame in FRAMES[600:800]:
        horde.step(**frame)
    horde.wait_for_backfill(30)
    horde.feed(FRAMES[800:])
    assert_much_the_same(horde, twin)
    assert horde.current().names == twin.current().names


def test_meanwhile_they_show_progress_and_the_robot_goes_on(horde, gate, twin):
    horde.add(LATE, backfill=True)
    horde.add({"name": "live", "reward": "bump", "discount": 0})
    assert gate.reached.wait(30)
    reply = horde.feed(FRAMES[600:])
    assert [reply[name] for name in NAMES] == [None] * 4
    assert reply["live"] == horde.question("live")["prediction"]
    question = horde.question("x.go")
    assert (question["status"], question["backfill"]) == (
        "backfilling",
        {"done": 256, "total": 900},
    )
    assert horde.summary()["backfilling"] == 4
    assert horde.suppose({}, "x.go", actions=True)["best"] == {"x.go": None}
    assert horde.predictions("x.go", actions=True)["q"]["x.go"]["left"] is None
    for refused in (
        lambda: horde.update("x.go", frozen=True),
        lambda: horde.weights("x.go"),
        lambda: horde.add({"name": "on", "reward": 'pred("x.go")', "discount": 0}),
    ):
        with pytest.raises(Conflict, match="still backfilling"):
            refused()
    horde.remove("x.kept")
    gate.opened.set()
    horde.wait_for_backfill(30)
    assert horde.current().names[-4:] == (*NAMES[:3], "live")
    assert_much_the_same(horde, twin, horde.current().names[:-1])
    assert "backfill" not in horde.question("x.go")


def test_a_pred_from_outside_the_batch_is_refused(horde):
    with pytest.raises(InvalidInput, match="outside this batch"):
        horde.add({"name": "on", "reward": 'pred("smooth")', "discount": 0}, backfill=True)


def test_with_no_past_they_simply_join(tmp_path, twin):
    with Horde(SPEC, data=tmp_path) as horde:
        horde.add(LATE, backfill=True)
        horde.wait_for_backfill(30)
        horde.feed(FRAMES)
        assert_same(horde, twin)


def test_a_kill_in_the_middle_only_starts_it_again(tmp_path, horde, gate, twin):
    horde.add(LATE, backfill=True)
    assert gate.reached.wait(30)
    horde.feed(FRAMES[600:700])
    horde.checkpoint()
    killed = as_if_killed(tmp_path / "data", tmp_path / "killed")
    gate.opened.set()
    with Horde(SPEC, data=killed) as again:
        again.wait_for_backfill(30)
        again.feed(FRAMES[700:])
        assert_much_the_same(again, twin)


def test_a_kill_after_joining_and_before_a_checkpoint_loses_nothing(tmp_path, horde):
    horde.checkpoint()
    horde._store.checkpoint_due = lambda: False
    horde.add(LATE, backfill=True)
    horde.wait_for_backfill(30)
    horde.add({"name": "on", "reward": 'pred("x.go")', "discount": 0})
    horde.feed(FRAMES[600:700])
    horde.update("x.trend", step_size=0.5)
    horde.feed(FRAMES[700:])
    with Horde(SPEC, data=as_if_killed(tmp_path / "data", tmp_path / "killed")) as again:
        assert_same(again, horde)


def test_from_a_trimmed_log_they_start_at_its_oldest_frame_and_hold_it(tmp_path, monkeypatch):
    gate, twin = Gate(monkeypatch, 0), Horde(SPEC)
    with Horde(SPEC, data=tmp_path, log_limit=1) as horde:

        def feed(start, stop):
            for at in range(start, stop, 100):
                horde.feed(FRAMES[at : at + 100])
                horde.checkpoint()

        feed(0, 500)
        oldest = horde.status()["log"]["oldest_step"]
        assert oldest > 0
        horde.add(LATE[:3], backfill=True)
        feed(500, 800)
        assert horde.status()["log"]["oldest_step"] == oldest
        gate.opened.set()
        horde.wait_for_backfill(30)
        horde.feed(FRAMES[800:])
        twin.feed(FRAMES[:oldest])
        twin.add(LATE[:3])
        twin.feed(FRAMES[oldest:])
        assert_much_the_same(horde, twin)


def test_a_damaged_frame_stops_it_with_a_note(tmp_path, horde):
    with closing(sqlite3.connect(tmp_path / "data/horde.db")) as database, database:
        database.execute("UPDATE frames SET body = zeroblob(50) WHERE step = 300")
    horde.add(LATE, backfill=True)
    with pytest.raises(StorageError, match="frame 301"):
        horde.wait_for_backfill(30)
    assert "backfill stopped" in horde.question("x.go")["note"]
    horde.remove(NAMES)
    horde.wait_for_backfill(30)
    assert horde.step(**FRAMES[600]).step == 601
