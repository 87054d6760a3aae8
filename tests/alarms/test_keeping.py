"""Alarms that are kept and marked: in process, over HTTP, from the command line, across a kill."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest

import hordeclient
from horde import Conflict, Horde, InvalidInput, UnknownAlarm
from horde.runtime import alarm_book
from horde.runtime import alarms as monitoring
from tests.alarms.machine import FAULTS, SPEC, frames, readings, with_fault
from tests.alarms.test_live import normal  # noqa: F401
from tests.logs.tools import horde as command
from tests.runtime.world import as_if_killed
from tests.servers import eventually, serve_in_thread

# ruff: noqa: F811

SPEC = SPEC | {"questions": []}


def run(fault=None, seed=1, start=100, stop=300, count=500):
    columns = readings(count, seed)
    made = frames(with_fault(columns, fault, start, stop) if fault else columns)
    return [made[0] | {"reset": True}, *made[1:]]


def timed(some, start=0):
    return [frame | {"time": start + t / 10} for t, frame in enumerate(some)]


def without_clock(alarms):
    return [alarm | {"raised": None} for alarm in alarms]


def test_an_alarm_is_listed_while_it_lasts_and_then_with_its_end(normal):
    later, told = timed(run("drops")), []
    with Horde(SPEC, normal=normal) as horde:
        horde.on_alarm(lambda event, alarm: told.append((event, alarm["id"], alarm["end_step"])))
        horde.on_alarm(lambda event, alarm: 1 / 0)  # This one stops nothing.
        on = [horde.feed([frame]).alarm for frame in later[:200]]
        [alarm] = horde.alarms()
        assert (alarm["end"], alarm["end_step"], alarm["state"]) == (None, None, "open")
        anomalies = [horde.feed([frame]).anomaly for frame in later[200:]]
        [alarm], shown = horde.alarms(), horde.alarm(1)
    steps = np.flatnonzero(on + [each > 1 for each in anomalies]) + 1
    assert (alarm["start_step"], alarm["end_step"]) == (steps[0], steps[-1])
    assert (alarm["start"], alarm["end"]) == ((steps[0] - 1) / 10, (steps[-1] - 1) / 10)
    assert (alarm["robot"], alarm["blame"], alarm["symptom"]) == (None, "flow", "too low")
    assert alarm["peak"] >= max(anomalies)
    assert told == [("start", 1, None), ("end", 1, steps[-1])]
    plot, at = shown["plots"][0], np.array(shown["steps"])
    shortfall = np.array(plot["expected"], float) - plot["readings"]
    assert plot["title"] == "flow" and at[0] < 50
    assert shortfall[(at > 101) & (at < 299)] == pytest.approx(10, abs=0.25)
    assert shortfall[(at > 30) & (at < 99)] == pytest.approx(0, abs=0.25)


@pytest.mark.parametrize("killed_at", [50, 200, 450, 1700])
def test_a_kill_changes_no_alarm(normal, tmp_path, killed_at):
    later = timed(run("drops") + run("parts", 2, 100, 1300, 1500))
    with Horde(SPEC, data=tmp_path / "data", normal=normal) as horde:
        horde.feed(later[:killed_at])
        copy = as_if_killed(tmp_path / "data", tmp_path / "copy")
        with Horde(SPEC, data=copy, normal=normal) as again:
            assert without_clock(again.alarms()) == without_clock(horde.alarms())
            for each in (horde, again):
                each.feed(later[killed_at:])
            assert without_clock(again.alarms()) == without_clock(horde.alarms())
            assert [alarm["blame"] for alarm in again.alarms()] == ["current", "flow"]
            assert again.alarm(2)["steps"][0] == horde.alarm(2)["steps"][0]


def test_a_folder_that_began_with_a_model_keeps_its_alarms_without_a_normal(normal, tmp_path):
    with Horde.load(normal, data=tmp_path, normal=normal) as horde:
        horde.feed(run("drops")[:200])
    with Horde.load(normal, data=tmp_path) as horde:
        [alarm] = horde.alarms()
    assert alarm["blame"] == "flow" and 100 < alarm["start_step"] <= alarm["end_step"] <= 200


def test_a_damaged_alarm_is_left_out_with_a_note(normal, tmp_path):
    with Horde(SPEC, data=tmp_path, normal=normal) as horde:
        horde.feed(run("drops") + run("sticks"))
    with closing(sqlite3.connect(tmp_path / "horde.db")) as database, database:
        database.execute("UPDATE alarms SET fields = x'00' WHERE id = 1")
    with Horde(SPEC, data=tmp_path, normal=normal) as horde:
        assert [alarm["id"] for alarm in horde.alarms()] == [2]
        assert horde.status()["notes"] == ["1 stored alarms are damaged, and left out"]


@pytest.mark.parametrize("marked", FAULTS)
def test_a_mark_silences_its_like_and_no_other_fault(normal, marked):
    with Horde(SPEC, normal=normal) as horde:
        horde.feed(run(marked))
        for alarm in horde.alarms():
            horde.update_alarm(alarm["id"], state="normal")

        def raises(fault, seed):
            before = horde.status()["alarms"]
            horde.feed(run(fault, seed))
            return horde.status()["alarms"] > before

        assert not raises(marked, 2) and not raises(marked, 3)
        others = [each for each in FAULTS if FAULTS[each][0] != FAULTS[marked][0]]
        assert [each for each in others if not raises(each, 4)] == []


def test_a_mark_hides_no_opposite_or_greater_fault_of_its_sensor_nor_one_beside_it(normal):
    with Horde(SPEC, normal=normal) as horde:
        horde.feed(run("is offset within its range"))
        horde.update_alarm(1, state="normal")
        opposite, greater = readings(300, 2), readings(300, 2)
        opposite["flow"][100:] -= 0.3
        assert horde.feed([*run(count=2), *frames(opposite)]).alarm
        greater["flow"][100:] += 30
        both = with_fault(readings(600, 2), "is offset within its range", 200)
        both = with_fault(both, "drifts", 400)
        assert horde.feed([*run(count=2), *frames(greater)]).blame == "flow"
        assert horde.status()["alarm"] and not horde.feed(frames(both)[:400]).alarm
        assert horde.feed(frames(both)[400:]).alarm and horde.status()["blame"] == "shake[1]"


def test_a_mark_ends_an_alarm_outlasts_a_kill_and_can_be_taken_back(normal, tmp_path):
    later = run("sticks", stop=None, count=3000)
    with Horde(SPEC, data=tmp_path / "data", normal=normal) as horde:
        horde.feed(later[:150])
        assert horde.update_alarm(1, state="acknowledged")["state"] == "acknowledged"
        assert horde.feed(later[150:200]).alarm
        horde.update_alarm(1, state="normal")
        assert not horde.feed(later[200:210]).alarm
        copy = as_if_killed(tmp_path / "data", tmp_path / "copy")
    with Horde(SPEC, data=copy, normal=normal) as horde:
        horde.feed(later[210:2900])
        assert [alarm["state"] for alarm in horde.alarms()] == ["normal"]
        horde.update_alarm(1, state="open")
        assert horde.feed(later[2900:]).alarm and len(horde.alarms()) == 2


def test_the_oldest_alarms_make_room_but_marks_stay(normal, tmp_path, monkeypatch):
    monkeypatch.setattr(alarm_book, "MOST_ALARMS", 2)
    monkeypatch.setattr(alarm_book, "MOST_MARKS", 1)
    with Horde(SPEC, data=tmp_path, normal=normal) as horde:
        horde.feed(run("sticks"))
        horde.update_alarm(1, state="normal")
        horde.feed(run("drops") * 5)
        with pytest.raises(Conflict, match="take a mark back"):
            horde.update_alarm(6, state="normal")
    with Horde(SPEC, data=tmp_path, normal=normal) as horde:
        assert [alarm["id"] for alarm in horde.alarms()] == [6, 5, 1]
        with pytest.raises(UnknownAlarm, match="id 2"):
            horde.update_alarm(2, state="normal")
        with pytest.raises(InvalidInput, match="one of open, acknowledged, normal, got 'fine'"):
            horde.update_alarm(6, state="fine")


def test_a_gap_in_the_times_is_an_alarm_unless_an_episode_ended_or_its_like_is_marked(normal):
    calm = run()
    with Horde(SPEC, normal=normal) as horde:
        horde.feed(timed(calm[:100]))
        assert horde.feed(timed(calm[100:101], 70)).alarm
        [alarm] = horde.alarms()
        assert (alarm["blame"], alarm["symptom"]) == (None, "silent")
        assert (alarm["start"], alarm["end"]) == pytest.approx((9.9, 70))
        horde.feed(timed(calm[:100], 1000))
        horde.update_alarm(1, state="normal")
        horde.feed(timed(calm[100:200], 1100))
        assert len(horde.alarms()) == 1
        horde.feed(timed(calm[200:300], 5000))
        assert len(horde.alarms()) == 2


def test_a_robot_that_falls_silent_is_an_alarm_until_it_is_back(normal, monkeypatch):
    monkeypatch.setattr(monitoring, "LEAST_WAIT", 0.1)
    calm = run()
    with serve_in_thread(SPEC, normal=normal) as server, hordeclient.Client(server.url) as client:
        client.feed(calm[:100])
        update = next(each for each in client.watch() if each.predictions.alarm)
        [alarm] = eventually(client.alarms)
        assert (update.step, alarm["symptom"], alarm["end"]) == (100, "silent", None)
        assert 'horde_blame{sensor="",symptom="silent"} 1.0' in client.metrics()
        assert not client.feed(calm[100:110]).alarm
        ended = client.alarm(1)
        assert (ended["start_step"], ended["end_step"]) == (100, 101)
        assert ended["end"] - ended["start"] > 2


def test_the_client_and_the_command_line_list_and_mark(normal):
    with serve_in_thread(SPEC, normal=normal) as server, hordeclient.Client(server.url) as client:
        assert command("alarms", "--url", server.url) == "No alarms.\n"
        later = timed(run("drops") + run("sticks")[:200])
        client.feed(later)
        with Horde(SPEC, normal=normal) as horde:
            horde.feed(later)
            assert without_clock(client.alarms()) == without_clock(horde.alarms())
            assert client.alarm(1)["plots"] == horde.alarm(1)["plots"]
        assert server.http.get("/v1/alarms?limit=1").json() == client.alarms()[:1]
        line = json.loads(command("watch", "--count", 1, "--url", server.url))
        assert line["anomaly"] > 1 and (line["alarm"], line["blame"]) == (True, "shake[0]")

        command("alarms", "normal", 1, "--url", server.url)
        assert client.update_alarm(2, state="acknowledged")["state"] == "acknowledged"
        _, second, first, _ = command("alarms", "--url", server.url).splitlines()
        assert "still on" in second and "acknowledged  shake[0] (stuck)" in second
        assert "10.20 s" in first and "normal" in first and "flow (too low)" in first
        command("alarms", "reopen", 1, 2, "--url", server.url)
        listed = json.loads(command("alarms", "list", "--json", "--url", server.url))
        assert [alarm["state"] for alarm in listed] == ["open", "open"]

        with pytest.raises(hordeclient.UnknownAlarm):
            client.update_alarm(9, state="normal")
        for body in ({"state": "fine"}, {}, {"state": "open", "peak": 0}, [], {"state": ["open"]}):
            assert server.http.patch("/v1/alarms/1", json=body).status_code == 422
