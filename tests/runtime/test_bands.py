"""A question's `interval`, as users set it and read it."""

import numpy as np
import pytest

from horde import Horde, InvalidInput, OverBudget, UnknownQuestion
from hordeclient import Client
from tests.runtime.world import as_if_killed, assert_close, assert_same, slow_checkpoint
from tests.servers import serve_in_thread

NEXT = {"reward": "x", "discount": 0}
SPEC = {
    "rate_hz": 10,
    "sensors": {"x": [-3, 3]},
    "questions": [
        NEXT | {"name": "plain", "algorithm": "td", "features": ["bias"]},
        NEXT | {"name": "auto", "interval": 0.9},
        NEXT | {"name": "td", "algorithm": "td", "interval": 0.9},
        NEXT | {"name": "lstd", "algorithm": "lstd", "interval": 0.5},
    ],
}
ASKING = ["auto", "td", "lstd"]
FRAMES = [{"obs": {"x": x}} for x in np.random.default_rng(0).normal(size=400).tolist()]


def width(horde, name):
    state = horde.question(name)
    return state["high"] - state["low"]


def test_every_way_of_asking_gives_the_same_band():
    with Horde(SPEC) as horde:
        assert horde.current().low == horde.feed(FRAMES[:5]).high == dict.fromkeys(ASKING)
        earlier, last = horde.feed(FRAMES[5:99]), horde.step(**FRAMES[99])
        assert horde.question("auto")["algorithm"] == "auto"
        for end in ("low", "high"):
            band = getattr(last, end)
            assert list(band) == ASKING
            assert band == horde.predictions()[end] == getattr(horde.current(), end)
            assert horde.predictions("td", actions=True)[end] == {"td": band["td"]}
            for name in last:
                assert horde.question(name)[end] == band[name]
                assert horde.history(name)[end][-2:] == [getattr(earlier, end)[name], band[name]]
                assert horde.history(name)[end][:5] == [None] * 5
        assert all(last.low[name] < last[name] < last.high[name] for name in ASKING)
        assert last.low["plain"] is None
        assert "plain" not in last.low
        with pytest.raises(UnknownQuestion):
            last.low["nobody"]
        assert set(horde.predictions("plain")) == {"step", "predictions", "novelty"}
        assert set(horde.suppose({"x": 0}, "plain")) == {"step", "predictions", "novelty"}
        _, signals = horde.replay_with_signals(FRAMES[100:200])
        assert horde.current().high["td"] == signals["high"][-1, 2]


def test_the_client_gets_the_bands_of_a_horde_in_process():
    with serve_in_thread(SPEC) as server, Client(server.url) as client, Horde(SPEC) as horde:
        with client.stream(watch="*") as robot:
            for frames in (FRAMES[:5], FRAMES[5:100]):
                remote, local = robot.feed(frames), horde.feed(frames)
                assert (remote.low, remote.high) == (dict(local.low), dict(local.high))
        assert remote.low["plain"] is None
        with pytest.raises(KeyError):
            remote.low["nobody"]
        assert client.predictions() == horde.predictions()
        assert client.predictions("plain") == horde.predictions("plain")
        assert client.history("td")["high"] == horde.history("td")["high"]
        updates = client.watch()
        assert next(updates).predictions.high == dict(local.high)
        assert client.update("plain", interval=0.8) == horde.update("plain", interval=0.8)
        assert next(updates).predictions.high == {"plain": None, **local.high}
        updates.close()
        reply = server.http.post("/v1/frames?watch=td", json=FRAMES[100]).json()
        assert reply["low"] == {"td": horde.step(**FRAMES[100]).low["td"]}


def test_update_sets_changes_and_removes_an_interval():
    with Horde(SPEC) as horde:
        horde.feed(FRAMES[:200])
        before = {name: width(horde, name) for name in ASKING}
        assert horde.update("plain", interval=0.9)["low"] is None
        assert horde.update("lstd", interval=0.9)["low"] is None
        assert horde.update("auto", interval=0.9, step_size=0.05)["low"] is not None
        assert horde.update("td", interval=None)["interval"] is None
        assert list(horde.step(**FRAMES[200]).low) == ["plain", "auto", "lstd"]
        assert width(horde, "lstd") > 1.5 * before["lstd"]
        horde.feed(FRAMES[201:])
        assert width(horde, "plain") == pytest.approx(3.29, rel=0.25)  # 90% of a normal.
        assert horde.update("auto", restart=True)["low"] is None


def test_a_frozen_question_learns_no_band_until_it_thaws():
    with Horde(SPEC) as horde:
        horde.update("plain", frozen=True)
        horde.update("plain", interval=0.9)
        assert horde.feed(FRAMES[:50]).low["plain"] is None
        horde.update("plain", frozen=False)
        assert horde.feed(FRAMES[50:100]).low["plain"] is not None


@pytest.mark.parametrize("level", [0, 1, 90, -0.5, True, "wide", [0.1, 0.9], float("nan")])
def test_a_level_that_is_no_share_is_refused(level):
    with Horde(SPEC) as horde:
        with pytest.raises(InvalidInput, match=r"interval: must be a share .* 0\.9 for 90%"):
            horde.add(NEXT | {"name": "new", "interval": level})
        with pytest.raises(InvalidInput, match="interval: must be a share"):
            horde.update("auto", interval=level)


def test_a_band_is_unseen_while_its_question_is_being_added():
    with Horde(SPEC | {"questions": SPEC["questions"][:1]}) as horde:
        adding = horde.add_gradually(horde.prepare(SPEC["questions"][1:]), size=1)
        for t, added in enumerate(adding):
            assert ("low" in horde.replay_with_signals([FRAMES[t]])[1]) == bool(added)
            assert list(horde.step(**FRAMES[t]).low) == (ASKING if added else [])


def test_bands_count_against_the_budget():
    with Horde(SPEC) as horde:
        used = horde.status()["memory"]["used"]
        horde.update("plain", interval=0.9)
        more = horde.status()["memory"]["used"]
    assert 1000 < more - used < 12_000
    many = [NEXT | {"name": f"q{i}", "algorithm": "td"} for i in range(500)]
    with Horde(SPEC) as horde:
        horde.add(many)
        limit = horde.status()["memory"]["used"] + 100 * (more - used)
    with Horde(SPEC, memory=limit) as horde:
        with pytest.raises(OverBudget):
            horde.add([each | {"interval": 0.9} for each in many])
        names = horde.add(many)["created"]
        with pytest.raises(OverBudget, match="interval"):
            horde.update(names, interval=0.9)
        assert list(horde.current().low) == ASKING


def test_a_slow_checkpoint_keeps_the_answers_that_bands_are_recovered_from(tmp_path):
    with Horde(SPEC, data=tmp_path / "data") as horde:
        horde.feed(FRAMES[:100])
        with slow_checkpoint(horde):
            horde.feed(FRAMES[100:110])
            horde.update("plain", interval=0.9)
            horde.feed(FRAMES[110:300])
        with Horde(SPEC, data=as_if_killed(tmp_path / "data", tmp_path / "killed")) as recovered:
            assert width(recovered, "plain") > 0
            assert_same(recovered, horde)


def test_a_frozen_model_has_the_bands_of_the_horde_that_was_saved(tmp_path):
    later = [FRAMES[300] | {"reset": True}, *FRAMES[301:]]
    with Horde(SPEC) as horde:
        horde.feed(FRAMES[:300])
        horde.save(tmp_path / "model.horde")
        horde.update(list(horde.current()), frozen=True)
        _, expected = horde.replay_with_signals(later)
    with Horde.load(tmp_path / "model.horde", frozen=True) as copy:
        _, got = copy.replay_with_signals(later)
    for end in ("low", "high"):
        assert np.isfinite(got[end][:, 1:]).all()
        assert_close(got[end], expected[end])


def test_an_interval_may_be_added_to_a_stored_question_in_the_spec(tmp_path):
    with Horde(SPEC, data=tmp_path) as horde:
        horde.feed(FRAMES[:100])
    edited = SPEC | {"questions": [each | {"interval": 0.9} for each in SPEC["questions"]]}
    with Horde(edited, data=tmp_path) as horde:
        assert horde.feed(FRAMES[100:150]).low["plain"] is not None
        assert horde.question("plain")["support"] == 149


def test_the_band_of_an_angle_is_an_arc_around_its_answer():
    """The heading stays near the seam. The wheel's next angle could be any."""
    rng = np.random.default_rng(1)
    yaws, wheels = (rng.normal(0, 10, 1200) % 360 - 180), rng.uniform(-180, 180, 1200)
    spec = {
        "rate_hz": 10,
        "sensors": {name: {"angle": "degrees"} for name in ("yaw", "wheel")},
        "questions": [
            {"name": "yaw", "reward": "yaw", "discount": 0, "interval": 0.9},
            {"name": "wheel", "reward": "wheel", "discount": 0, "interval": 0.99},
        ],
    }
    frames = [{"obs": {"yaw": a, "wheel": b}} for a, b in zip(yaws, wheels, strict=True)]
    with Horde(spec) as horde:
        answers, signals = horde.replay_with_signals(frames[:-1])
        answers, low, high = answers[400:], signals["low"][400:], signals["high"][400:]
        assert ((low <= answers) & (answers <= high)).all()
        assert (high - low).max() == pytest.approx(360)
        assert np.mean((high - low)[:, 0]) < 50
        inside = (yaws[401:] - low[:, 0]) % 360 <= (high - low)[:, 0]
        assert inside.mean() == pytest.approx(0.9, abs=0.03)
        for end, expected in ("low", low), ("high", high):
            assert horde.question("yaw")[end] == pytest.approx(expected[-1, 0])
            assert horde.predictions()[end]["yaw"] == pytest.approx(expected[-1, 0])
        assert horde.step(**frames[-1]).low["yaw"] == horde.history("yaw")["low"][-1]
