"""Signal handlers run only where a horde is whole, so Ctrl-C costs it nothing."""

import asyncio
import faulthandler
import os
import signal
import time
from contextlib import contextmanager

import numpy as np
import pytest

from horde import Conflict, Horde, StorageError
from horde.learners.local import LocalLearner
from horde.runtime.catch_up import CatchUp
from horde.store import recorded_frames
from tests.runtime.world import SPEC, as_if_killed, assert_same, latecomers, stream

FRAMES = stream(200)


class Interrupt(BaseException):
    """As KeyboardInterrupt, which would end the test run if it got away."""


def interrupt(*_):
    raise Interrupt


@contextmanager
def handled(number, handler):
    before = signal.signal(number, handler)
    try:
        yield
        assert signal.getsignal(number) is handler
    finally:
        signal.signal(number, before)


def signal_within(monkeypatch, method, number=signal.SIGUSR1, owner=LocalLearner):
    """Send a signal when the learner has done its part, and the rest of the horde has not."""
    original = getattr(owner, method)

    def signalling(*arguments):
        result = original(*arguments)
        os.kill(os.getpid(), number)
        return result

    monkeypatch.setattr(owner, method, signalling)


def twin_after(count):
    twin = Horde(SPEC)
    twin.feed(FRAMES[:count])
    return twin


# Python drops an exception that is raised while it finalises an object.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("threads", [1, 2])
def test_a_horde_interrupted_at_random_ends_as_one_that_was_not(tmp_path, threads):
    wide = {"name": "q{i}", "for_each": {"i": {"count": 600}}, "policy": "right", "horizon": 1}
    spec = SPEC | {"questions": [*SPEC["questions"][:-1], wide | {"reward": "light + {i} / 600"}]}
    rng, frames, twin = np.random.default_rng(0), stream(11_000), Horde(spec)
    before = signal.signal(signal.SIGALRM, interrupt)
    with Horde(spec, threads, data=tmp_path / "data") as horde:
        calls = [
            lambda step: [horde.step(**frame) for frame in frames[step : step + 20]],
            lambda step: horde.feed(frames[step : step + 100]),
            lambda step: horde.replay(frames[step : step + 100]),
            lambda step: [horde.suppose({"light": i / 9}, "q1*", actions=True) for i in range(9)],
            lambda step: [horde.add(late), horde.remove([each.name for each in late])],
            lambda step: [horde.update("q7", step_size=size) for size in (0.1,) * 5],
        ]
        # One of `auto` would change the others' answers, if an interrupt let it stay for a study.
        late = horde.prepare([each | {"algorithm": "lstd"} for each in latecomers("x")[:2]])
        interrupted = 0
        # On a machine of any speed, the alarm falls within what the call last took to finish.
        took = dict.fromkeys(calls, 60.0)
        try:
            for call in calls * 50:
                step, began = horde.status()["step"], time.perf_counter()
                try:
                    signal.setitimer(signal.ITIMER_REAL, took[call] * 10 ** rng.uniform(-2.5, 0))
                    call(step)
                    signal.setitimer(signal.ITIMER_REAL, 0)
                    took[call] = time.perf_counter() - began
                except Interrupt:
                    interrupted += 1
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, before)
        step = horde.status()["step"]
        assert interrupted > 100
        assert len(list(recorded_frames(tmp_path / "data")[1])) == step > 1000
        twin.feed(frames[:step])
        assert_same(horde, twin, 1e-4, names=twin.current().names[::13])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
@pytest.mark.parametrize("method", ["feed", "replay"])
def test_a_long_list_stops_after_a_batch_and_so_does_the_log(tmp_path, monkeypatch, number, method):
    twin = twin_after(64)
    with Horde(SPEC, data=tmp_path / "data") as horde:
        with monkeypatch.context() as patch, handled(number, interrupt):
            signal_within(patch, "learn", number)
            with pytest.raises(Interrupt):
                getattr(horde, method)(FRAMES)
        with Horde(SPEC, data=as_if_killed(tmp_path / "data", tmp_path / "killed")) as revived:
            assert_same(revived, twin)
        assert horde.feed(FRAMES).resent == 64
        assert_same(horde, twin_after(200))


def test_frames_that_cannot_leave_the_log_are_learned_first(tmp_path, monkeypatch):
    def full(step):
        raise StorageError("the disk is full")

    twin = twin_after(200)
    with Horde(SPEC, data=tmp_path) as horde, handled(signal.SIGUSR1, interrupt):
        monkeypatch.setattr(horde._store.log, "cut_back", full)
        signal_within(monkeypatch, "learn")
        with pytest.raises(Interrupt):
            horde.feed(FRAMES)
        assert_same(horde, twin)


@pytest.mark.parametrize(
    ("method", "call"),
    [
        ("add", lambda horde: horde.add(latecomers("x"))),
        ("remove", lambda horde: horde.remove("smooth")),
        ("change", lambda horde: horde.update("smooth", step_size=0.5)),
    ],
)
def test_a_change_that_has_begun_is_finished(tmp_path, monkeypatch, method, call):
    twin = Horde(SPEC)
    call(twin)
    twin.feed(FRAMES)
    with Horde(SPEC, data=tmp_path) as horde, handled(signal.SIGUSR1, interrupt):
        signal_within(monkeypatch, method)
        with pytest.raises(Interrupt):
            call(horde)
        horde.feed(FRAMES)
        assert_same(horde, twin)


def test_an_interrupted_gradual_add_is_undone(monkeypatch):
    twin = twin_after(200)
    with Horde(SPEC) as horde, handled(signal.SIGUSR1, interrupt):
        signal_within(monkeypatch, "add")
        with pytest.raises(Interrupt):
            list(horde.add_gradually(horde.prepare(latecomers("x")), size=1))
        horde.feed(FRAMES)
        assert_same(horde, twin)


def test_a_handler_may_read_between_batches_but_not_feed(monkeypatch):
    def look(*_):
        seen.append(horde.status()["step"])
        if seen[-1] < 200:
            with pytest.raises(Conflict, match="signal handler"):
                horde.step({})

    seen, horde = [], Horde(SPEC)
    signal_within(monkeypatch, "learn")
    with handled(signal.SIGUSR1, look):
        horde.feed(FRAMES)
    assert seen == [64, 128, 192, 200]


def test_a_handler_may_close_the_horde(tmp_path, monkeypatch):
    horde = Horde(SPEC, data=tmp_path)
    with monkeypatch.context() as patch, handled(signal.SIGUSR1, lambda *_: horde.close()):
        signal_within(patch, "learn")
        with pytest.raises(Conflict, match="closed"):
            horde.feed(FRAMES)
    with Horde(SPEC, data=tmp_path) as horde:
        assert_same(horde, twin_after(64))


def test_a_recovery_and_a_wait_for_backfill_can_be_interrupted(tmp_path, monkeypatch):
    with Horde(SPEC, data=tmp_path / "data") as horde, handled(signal.SIGUSR1, interrupt):
        horde.feed(FRAMES)
        killed = as_if_killed(tmp_path / "data", tmp_path / "killed")
        with monkeypatch.context() as patch, pytest.raises(Interrupt):
            signal_within(patch, "learn")
            Horde(SPEC, data=killed)
        assert not list(killed.glob("checkpoint*"))
        with monkeypatch.context() as patch, pytest.raises(Interrupt):
            patch.setattr(CatchUp, "learn", lambda *_: time.sleep(0.001))  # It never gets there.
            horde.add(latecomers("x"), backfill=True)
            horde._backfill.join = lambda *_: False
            signal_within(patch, "wait", owner=type(horde._backfill))
            horde.wait_for_backfill(30)
    with Horde(SPEC, data=killed) as horde:
        assert_same(horde, twin_after(200))


def test_an_event_loop_hears_of_a_signal_once(monkeypatch):
    async def main():
        asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, heard.append, 1)
        horde.step({})
        await asyncio.sleep(0.05)

    heard, horde = [], Horde(SPEC)
    signal_within(monkeypatch, "learn")
    asyncio.run(main())
    assert heard == [1]


def test_a_native_handler_beneath_pythons_stays(tmp_path):
    with handled(signal.SIGUSR1, lambda *_: None), (tmp_path / "dump").open("w") as dump:
        faulthandler.register(signal.SIGUSR1, dump)
        try:
            Horde(SPEC).step({})
            signal.raise_signal(signal.SIGUSR1)
        finally:
            faulthandler.unregister(signal.SIGUSR1)
    assert "most recent call first" in (tmp_path / "dump").read_text()
