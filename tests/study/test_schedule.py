"""When studies run, whom they hold up, and what is left after one fails or is killed."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info

from horde import Horde, HordeError
from horde.study import curriculum
from tests.runtime.world import SPEC, as_if_killed, assert_same, latecomers, stream
from tests.study.lead import lead_error, lead_frames, lead_horde


@pytest.fixture
def held_study(monkeypatch):
    """Keep studies from ending, until the event that this gives is set."""
    lead_horde()  # The kernels' warm-up has a study of its own.
    free, study = threading.Event(), curriculum.study

    def held(*arguments):
        assert free.wait(60)
        return study(*arguments)

    monkeypatch.setattr(curriculum, "study", held)
    yield free
    free.set()


def test_frames_go_on_beside_a_study_and_its_speed_changes_no_answer(held_study):
    frames = lead_frames(300)[0]
    slow = lead_horde(rate_hz=100)
    rows = [slow.step(**frame).array for frame in frames[:45]]  # It began at frame 32.
    assert slow.status()["study"] == {"remembered": 45, "step": 0, "running": True}
    held_study.set()
    rows += [slow.step(**frame).array for frame in frames[45:]]
    assert_array_equal(rows, lead_horde(rate_hz=100).replay(frames))
    assert slow.status()["study"]["step"] >= 128


def test_a_study_that_is_asked_for_covers_every_frame():
    horde = lead_horde()
    assert horde.study() == {"remembered": 0, "step": 0, "running": False}
    horde.feed(lead_frames(200)[0])
    assert horde.study() == {"remembered": 200, "step": 200, "running": False}


def test_studies_grow_rarer_while_nothing_is_new():
    horde, steps = lead_horde(remember=512), set()
    for seed in range(200):
        horde.feed(lead_frames(64, seed)[0][1:])
        steps.add(horde.status()["study"]["step"])
    assert 2 <= sum(step > 1000 for step in steps) <= 12  # 180 were considered.


def test_a_failed_study_leaves_the_last_standing_and_says_so(monkeypatch):
    horde, (frames, x) = lead_horde(), lead_frames(1200)
    horde.feed(frames[:300])
    studied = horde.study()["step"]
    with monkeypatch.context() as patch:
        patch.setattr(curriculum, "fit_places", lambda *_: 1 / 0)
        assert lead_error(horde.replay(frames[300:700])[:, 0], x[:700]) < 0.02
        with pytest.raises(HordeError, match=r"a study failed.*ZeroDivisionError"):
            horde.study()
    status = horde.status()
    assert status["study"]["step"] == studied
    assert "a study failed" in status["notes"][0]
    horde.feed(frames[700:])
    assert horde.status()["notes"] == []


def test_a_study_has_one_blas_thread_and_gives_the_others_back(monkeypatch):
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    before, during, fit = threads(), [], curriculum.fit_places
    monkeypatch.setattr(curriculum, "fit_places", lambda *a: during.append(threads()) or fit(*a))
    horde = lead_horde()
    horde.feed(lead_frames(50)[0])
    horde.study()
    assert during[-1] == {1}
    assert threads() == before


@pytest.mark.parametrize("checkpoint", [False, True])
def test_a_kill_in_mid_study_after_a_removal_and_a_study_on_request_loses_nothing(
    tmp_path, checkpoint
):
    frames = stream(640)
    spec = SPEC | {"rate_hz": 100, "max_gap": 1, "questions": SPEC["questions"][:1]}
    with Horde(spec, data=tmp_path / "data") as horde:
        horde._store.checkpoint_due = lambda: False
        horde.add(latecomers("x")[1] | {"policy": None})
        horde.feed(frames[:500])
        horde.study()  # Its network is trained on the question that then goes.
        horde.remove("x.go")
        horde.add(latecomers("x")[1])
        horde.feed(frames[500:520])
        assert horde.status()["study"]["running"]
        if checkpoint:
            horde.checkpoint()
        with Horde(spec, data=as_if_killed(tmp_path / "data", tmp_path / "killed")) as again:
            assert again.status()["study"] == horde.status()["study"]
            assert np.abs(again.replay(frames[520:]) - horde.replay(frames[520:])).max() < 1e-5
            assert_same(again, horde)
            assert again.status()["study"]["step"] > 500


def test_the_memory_outlasts_a_restart_and_an_added_sensor(tmp_path):
    spec = lead_horde().spec() | {"questions": []}
    with Horde(spec, data=tmp_path) as horde:
        horde.feed(lead_frames(300)[0])
    wider = spec | {"sensors": {"heat": [0, 1], **spec["sensors"]}}
    with Horde(wider, data=tmp_path) as horde:
        horde.add({"name": "lead", "reward": "y", "discount": 0})
        assert horde.status()["study"]["remembered"] == 300
        assert horde.suppose({"x": 0.5, "y": 0})["predictions"]["lead"] == pytest.approx(
            0.5, abs=0.02
        )


def test_a_study_that_is_asked_for_goes_on_until_every_option_is_served(monkeypatch):
    monkeypatch.setattr(curriculum, "MOST_OPTIONS", 4)
    horde = lead_horde()
    horde.feed(lead_frames(100)[0])
    ends = {"name": "end{i}", "termination": "x > {i} / 20", "reward": "dt", "discount": 0.5}
    horde.add(ends | {"for_each": {"i": {"count": 9}}})
    horde.study()
    assert {f"end{i}" for i in range(9)} <= horde._learner.knowledge.lesson_of.keys()
