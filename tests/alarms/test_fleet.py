"""Several robots under one normal: each has its own alarms, which outlast a kill."""

import csv
import json
import sqlite3
from contextlib import closing
from itertools import chain
from types import SimpleNamespace

import msgpack
import pytest

import hordeclient
from horde import Horde
from horde.learners.fleet import Fleet
from horde.runtime import alarm_book, intake
from horde.runtime import alarms as monitoring
from horde.store.model_file import ModelFile
from horde.store.records import seal, unseal
from tests.alarms.test_keeping import SPEC, run, timed, without_clock
from tests.alarms.test_live import normal  # noqa: F401
from tests.alarms.test_siblings import station
from tests.logs.tools import horde as command
from tests.runtime.world import as_if_killed
from tests.servers import serve_in_thread

# ruff: noqa: F811


def of(robot, frames, start=0):
    return [frame | {"robot": robot} for frame in timed(frames, start)]


def in_turn(*streams):
    return list(chain(*zip(*streams, strict=True)))


def outline(alarms):
    return [(alarm["robot"], alarm["blame"], alarm["end"] is None) for alarm in alarms]


def test_each_robot_has_the_alarms_that_it_would_have_alone(normal):
    streams = {"a": run("drops"), "b": run(seed=2), None: run("sticks", 3, stop=None)}
    with Horde(SPEC, normal=normal) as fleet:
        fleet.feed(in_turn(*(of(*each) for each in streams.items())))
        assert [robot["alarm"] for robot in fleet.robots()] == [False, False, True]
        assert [fleet.status(robot=name)["alarms"] for name in ("a", "b", None)] == [1, 0, 2]
        assert fleet.alarms(robot="b") == [] and len(fleet.alarms()) == 2
        for robot in ("a", None):
            with Horde(SPEC, normal=normal) as alone:
                alone.feed(of(robot, streams[robot]))
                [own] = (each for each in fleet.alarms() if each["robot"] == robot)
                ours, theirs = without_clock([fleet.alarm(own["id"]), alone.alarm(1)])
                assert ours | {"id": 1} == theirs


@pytest.mark.parametrize("killed_at", [200, 700, 1400])
def test_a_kill_changes_no_robots_alarms(normal, tmp_path, monkeypatch, killed_at):
    monkeypatch.setattr(monitoring, "_SAVE_FRAMES", 100)
    later = in_turn(of("a", run("drops")), of("b", run(seed=2)), of("c", run("parts", 3, 300, 480)))
    with Horde(SPEC, data=tmp_path / "data", normal=normal) as horde:
        for start in range(0, killed_at, 20):
            horde.feed(later[start : start + 20])
        copy = as_if_killed(tmp_path / "data", tmp_path / "copy")
        with Horde(SPEC, data=copy, normal=normal) as again:
            for rest in ([], later[killed_at:]):
                for each in (horde, again) if rest else ():
                    each.feed(rest)
                assert without_clock(again.alarms()) == without_clock(horde.alarms())
                ours, theirs = ([r["anomaly"] for r in each.robots()] for each in (again, horde))
                assert ours == theirs
            assert outline(again.alarms()) == [("c", "current", True), ("a", "flow", False)]


def test_an_alarm_is_on_at_once_after_a_clean_restart(normal, tmp_path):
    with Horde(SPEC, data=tmp_path, normal=normal) as horde:
        before = horde.feed(of("a", run("drops")[:200]))
    with Horde(SPEC, data=tmp_path, normal=normal) as horde:
        assert (horde.current().anomaly, horde.current().blame) == (before.anomaly, "flow")


@pytest.mark.parametrize("comes_again", [False, True])
def test_a_removed_robots_alarm_ends_and_nothing_of_it_comes_back(normal, tmp_path, comes_again):
    told = []
    with Horde(SPEC, data=tmp_path / "data", normal=normal) as horde:
        horde.on_alarm(lambda event, alarm: told.append((event, alarm["robot"])))
        horde.feed(in_turn(of("b", run()[:200]), of("a", run("drops")[:200])))
        horde.update_alarm(1, state="normal")
        horde.remove_robot("a")
        assert told == [("start", "a"), ("end", "a")]
        if comes_again:
            assert not horde.feed(of("a", run()[:50])).alarm
        copy = as_if_killed(tmp_path / "data", tmp_path / "copy")
    with Horde(SPEC, data=copy, normal=normal) as horde:
        assert [robot["alarm"] for robot in horde.robots()] == [False] * (1 + comes_again)
        [alarm] = horde.alarms()
        assert (alarm["end_step"], alarm["state"]) == (200, "acknowledged")
        assert horde.feed(of("a", run("drops")[:200], 5)).alarm


def test_a_mark_hides_nothing_in_another_robot(normal):
    with Horde(SPEC, normal=normal) as horde:
        horde.feed(of("a", run("drops")))
        horde.update_alarm(1, state="normal")
        horde.feed(of("a", run("drops", 2), 50) + of("b", run("drops", 2)))
        assert [alarm["robot"] for alarm in horde.alarms()] == ["b", "a"]


def test_a_robot_that_flaps_pushes_out_only_its_own_alarms(normal, monkeypatch):
    monkeypatch.setattr(alarm_book, "MOST_ALARMS", 4)
    monkeypatch.setattr(alarm_book, "FEW", 1)
    with Horde(SPEC, normal=normal) as horde:
        horde.feed(of("a", run("sticks")) + of("b", run("drops") * 6))
        assert [alarm["id"] for alarm in horde.alarms()] == [7, 6, 5, 1]


def test_only_the_robot_that_falls_silent_is_an_alarm(normal, tmp_path, monkeypatch):
    clock, calm = [0.0], run()
    monkeypatch.setattr(monitoring, "monotonic", lambda: clock[0])
    with Horde(SPEC, data=tmp_path / "data", normal=normal) as horde:
        horde.feed(of("a", calm[:50]) + of("b", calm[:50]))
        horde.feed(of("done", [calm[0] | {"terminal": True}]))
        clock[0] = 4
        horde.feed(of("b", calm[50:60], 5))
        clock[0] = 8
        horde.tend()
        assert [robot["alarm"] for robot in horde.robots()] == [True, False, False]
        copy = as_if_killed(tmp_path / "data", tmp_path / "copy")
    with Horde(SPEC, data=copy, normal=normal) as horde:
        assert outline(horde.alarms()) == [("a", None, True)]
        assert not horde.feed(of("a", calm[50:60], 60)).alarm
        [alarm] = horde.alarms()
        assert (alarm["start_step"], alarm["end_step"], alarm["end"]) == (50, 51, 60)


def test_robots_are_not_silent_while_the_horde_is_busy_with_another(normal, monkeypatch):
    clock, calm, learn = [0.0], run(), Fleet.learn
    monkeypatch.setattr(monitoring, "monotonic", lambda: clock[0])
    monkeypatch.setattr(intake, "time", SimpleNamespace(monotonic=lambda: clock[0]))

    def slowly(fleet, frames):
        clock[0] += 20
        return learn(fleet, frames)

    with Horde(SPEC, normal=normal) as horde:
        horde.feed(of("a", calm[:50]))
        monkeypatch.setattr(Fleet, "learn", slowly)
        horde.feed(of("b", calm[:1]))
        horde.tend()
        assert horde.alarms() == []
        clock[0] += 8
        horde.tend()
        assert sorted(outline(horde.alarms())) == [("a", None, True), ("b", None, True)]


def test_a_fleets_log_and_its_sample_give_the_same_normal(tmp_path):
    frames, saved = in_turn(of("a", run(seed=1)), of("b", run(seed=2))), []
    for data in (None, tmp_path / "data"):
        with Horde(SPEC, data=data) as horde:
            horde.feed(frames)
            horde.save(tmp_path / "model.horde")
        saved.append(ModelFile(tmp_path / "model.horde").normal)
    assert saved[0].id == saved[1].id and saved[0].robots == 2
    assert saved[0].longest_gap == pytest.approx(0.1)


def test_an_alarm_that_format_3_stored_goes_on(normal, tmp_path):
    later = timed(run("drops"))
    with Horde(SPEC, data=tmp_path, normal=normal) as horde:
        before = horde.feed(later[:200]).anomaly
    with closing(sqlite3.connect(tmp_path / "horde.db")) as database, database:
        [[body]] = database.execute("SELECT body FROM detectors")
        *facts, arrays = msgpack.unpackb(unseal(body, tmp_path, ""))
        for name in ("last", "zeros", "task", "slopes", "commands"):
            del arrays[name]
        database.execute("UPDATE detectors SET body = ?", [seal(msgpack.packb([*facts, arrays]))])
        database.execute("DROP TABLE judged")
    with Horde(SPEC, data=tmp_path, normal=normal) as horde:
        assert (horde.current().anomaly, horde.current().blame) == (before, "flow")
        horde.feed(later[200:])
        assert outline(horde.alarms()) == [(None, "flow", False)]


def test_the_server_and_the_command_line_list_one_robots(normal):
    with serve_in_thread(SPEC, normal=normal) as server, hordeclient.Client(server.url) as client:
        client.feed(of("[b]a&b", run("drops")) + of("c", run("sticks")))
        assert outline(client.alarms(robot="[b]a&b")) == [("[b]a&b", "flow", False)]
        header, _, first, _ = command("alarms", "--url", server.url).splitlines()
        assert header.split()[:2] == ["id", "robot"] and first.split()[:2] == ["1", "[b]a&b"]
        listed = command("alarms", "--robot", "c", "--json", "--url", server.url)
        assert outline(json.loads(listed)) == [("c", "shake[0]", False)]


@pytest.mark.parametrize("sound", [(0, 1, 2), (3,)])
def test_detect_judges_each_machine_of_a_recording_on_its_own(tmp_path, sound):
    for name, seeds in (("normal", sound), ("later", (3, 4, 5))):
        machines = {f"p{seed}": station(900, seed, 0.02) for seed in seeds}
        if name == "later":
            machines["p4"]["pressure"][500:700] -= 400
        with (tmp_path / f"{name}.csv").open("w") as file:
            print("time,machine,pressure,volts,inlet,outlet", file=file)
            for t in range(900):
                for robot, columns in machines.items():
                    print(t / 10, robot, *(x[t] for x in columns.values()), sep=",", file=file)
    later, out = tmp_path / "later.csv", tmp_path / "out.csv"
    said = command("detect", later, "--normal", tmp_path / "normal.csv", "--out", out)
    assert "pressure (too low)" in said and "these had alarms: p4 (1)" in said
    rows = list(csv.DictReader(out.read_text().splitlines()))
    assert [row["robot"] for row in rows] == ["p3", "p4", "p5"] * 900
    on = [int(row["step"]) for row in rows if row["alarm"] == "1"]
    assert set(range(3 * 510 + 2, 3 * 700, 3)) <= set(on) <= set(range(3 * 500 + 2, 3 * 800, 3))
    assert f"{on[0]}-{on[-1]}" in said and f"over {len(on)} of" in said and "\np4 " in said
