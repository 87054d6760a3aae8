"""Recordings of several machines."""

import csv
import json

import numpy as np
import pyarrow.parquet
import pytest
from numpy.testing import assert_array_equal

from horde import Horde
from horde.errors import InvalidInput
from horde.logs.draft import draft_spec
from horde.logs.frames import Frames
from horde.logs.replay import replay
from tests.logs.tools import columns_of, frames_of, horde, notes_on, write, write_records

ASKED = {"name": "q", "reward": "x", "discount": 0.5, "algorithm": "td"}
SPEC = {"rate_hz": 10, "sensors": {"x": [-1, 5]}, "questions": [ASKED]}


def machine(number, rows=400, start=0.0):
    """A slow wave about a level of its own, at 10 Hz."""
    phases = np.arange(rows) / 15 + 2 * number
    return [
        {"time": round(start + i / 10, 3), "x": round(number + np.sin(p), 4), "y": np.cos(p)}
        for i, p in enumerate(phases.tolist())
    ]


def in_turns(machines, column="robot"):
    rounds = zip(*machines.values(), strict=True)
    return [{column: k} | row for rows in rounds for k, row in zip(machines, rows, strict=True)]


def stacked(machines, column="robot"):
    return [{column: name} | row for name, rows in machines.items() for row in rows]


@pytest.mark.parametrize("arrange", [in_turns, stacked])
@pytest.mark.parametrize(
    ("column", "names", "starts"),
    [
        ("robot", "abc", (0, 0, 0)),
        ("Machine ID", (7, 8, 9), (0, 5000, 90)),
        ("pump", ("P-1", "P-2", "P-3"), (0, 0.03, 0.06)),
        ("device", "abc", (1.7e9,) * 3),
    ],
)
def test_init_finds_the_robots_and_their_own_rate(tmp_path, arrange, column, names, starts):
    machines = {name: machine(i, start=starts[i]) for i, name in enumerate(names)}
    path = write_records(tmp_path / "fleet.csv", arrange(machines, column))
    spec = draft_spec([path]).spec()
    assert (spec.log["robot"], spec.rate_hz, list(spec.sensors)) == (column, 10, ["x", "y"])
    frames = frames_of(path, spec)
    assert [each["robot"] for each in frames if each["reset"]] == list(map(str, names))


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("pump", ["on"] * 150 + ["off"] * 150 + ["on"] * 100),
        ("engine", np.random.default_rng(0).integers(800, 820, 400).tolist()),
    ],
)
def test_a_reading_with_a_machines_name_stays_a_sensor(tmp_path, column, cells):
    rows = [row | {column: cell} for row, cell in zip(machine(0), cells, strict=True)]
    spec = draft_spec([write_records(tmp_path / "one.csv", rows)]).spec()
    assert column in spec.sensors
    assert "robot" not in spec.log


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_each_robot_gets_the_frames_that_a_file_of_its_own_would_give(tmp_path, ending):
    """Over more than one batch, with all that looks at the row before."""
    random, machines = np.random.default_rng(0), {}
    for i, name in enumerate("abc"):
        seconds = [(86370 - 44000 * i + step) % 86400 for step in range(500)]
        clocks = [f"{s // 3600:02}:{s // 60 % 60:02}:{s % 60:02}" for s in seconds]
        machines[name] = [
            {"clock": clock, "x": random.random(), "later": random.random()}
            | {"action": int(random.integers(2)), "episode": step // (70 + i)}
            | {"truncated": int(step % 97 == i), "terminal": int(step % 113 == i)}
            for step, clock in enumerate(clocks)
        ]
    log = {"time": "clock", "reset": "episode != prev(episode)", "ahead": ["later"]}
    log["sensors"] = {"smooth": "ema(x, 0.5)"}
    sensors = {name: [0, 1] for name in ("x", "later", "smooth")}
    spec = {"rate_hz": 1, "sensors": sensors, "actions": ["l", "r"], "log": log}
    mixed = frames_of(write_records(tmp_path / f"all.{ending}", in_turns(machines)), spec)
    for i, (name, rows) in enumerate(machines.items()):
        alone = frames_of(write_records(tmp_path / f"{name}.{ending}", rows), spec)
        assert mixed[i::3] == [frame | {"robot": name} for frame in alone]


@pytest.mark.parametrize("arrange", [in_turns, stacked])
@pytest.mark.parametrize("resample", [True, False])
def test_a_value_stands_only_for_its_own_robot(tmp_path, arrange, resample):
    machines = {name: machine(i, 30, start=100.0 * i) for i, name in enumerate("ab")}
    for rows in machines.values():
        for row in rows[1::2]:
            del row["x"]
    spec = SPEC | {"log": {"stale": 1, "resample": resample}}
    mixed = frames_of(write_records(tmp_path / "all.csv", arrange(machines)), spec)
    for name, rows in machines.items():
        alone = frames_of(write_records(tmp_path / "one.csv", rows), spec)
        assert [f for f in mixed if f["robot"] == name] == [f | {"robot": name} for f in alone]


def test_the_names_may_come_from_an_expression_or_from_nowhere(tmp_path):
    path = write(tmp_path / "log.csv", "robot,n,x\nr,3,0\n,4,1\nr,5,2\n")
    assert columns_of(path, SPEC)["robot"] == ["r", None, "r"]
    assert "took what names no robot to be from one more, in line 3" in notes_on(path, SPEC)
    assert columns_of(path, SPEC | {"log": {"robot": "n % 2"}})["robot"] == ["1", "0", "1"]
    assert "robot" not in columns_of(path, SPEC | {"log": {"robot": None}})
    as_sensor = SPEC | {"sensors": {"x": [0, 2], "robot": {"values": ["r"]}}}
    assert "robot" not in frames_of(path, as_sensor)[0]


def test_a_name_is_one_robots_however_it_is_spelt(tmp_path):
    names = ["7", "7.0", "Sud", "Süd 2", "SU\u0308D\xa02"]
    path = write(tmp_path / "log.csv", "robot,x\n" + "".join(f"{name},0\n" for name in names))
    assert columns_of(path, SPEC)["robot"] == ["7", "7", "Sud", "Süd 2", "Süd 2"]
    assert "only one row, perhaps misspelt: Sud" in notes_on(path, SPEC)


def test_too_many_robots_are_refused_before_anything_is_learned(tmp_path):
    path = write(tmp_path / "log.csv", "robot,x\n" + "".join(f"r{i},0\n" for i in range(1100)))
    with pytest.raises(InvalidInput, match=r"line 1026, column 'robot'.* limit of 1,024 robots"):
        Frames([path], SPEC).check()


def replayed(path):
    frames = Frames([path], SPEC)
    with Horde(SPEC) as learner:
        return replay(learner, frames, frames.check(), keep_curves=True)


def test_returns_and_scores_follow_each_robot(tmp_path):
    """`td` learns per robot, so the errors are those of separate replays, weighed by frames."""
    machines = {name: machine(3 * i) for i, name in enumerate("ab")}
    both = replayed(write_records(tmp_path / "all.csv", in_turns(machines)))
    alone = [replayed(write_records(tmp_path / "one.csv", rows)) for rows in machines.values()]
    scores = [each.answers[0].whole for each in alone]
    for measure in ("error", "constant", "stays"):
        squares = [getattr(score, measure) ** 2 for score in scores]
        pooled = np.average(squares, weights=[score.frames for score in scores]) ** 0.5
        assert getattr(both.answers[0].whole, measure) == pytest.approx(pooled)
    for line in ("prediction", "return"):
        apart = np.concatenate([each.curves.of(0)[line] for each in alone])
        assert_array_equal(both.curves.of(0)[line], apart)
    assert f"b ({scores[1].ratio:.2f})" in both.notes[-1]


def test_out_says_whose_each_row_is(tmp_path):
    machines = {name: machine(i, 3) for i, name in enumerate(["7", "=1+1"])}
    path = write_records(tmp_path / "fleet.csv", in_turns(machines))
    spec = write(tmp_path / "spec.json", json.dumps(SPEC))
    horde("replay", path, "--spec", spec, "--out", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open() as file:
        rows = [row[:2] for row in csv.reader(file)]
    assert rows == [["step", "robot"], *([s, name] for s in "123" for name in ("7", "'=1+1"))]


def test_an_export_of_a_fleet_replays_to_the_same_answers(tmp_path):
    spec = SPEC | {"questions": [ASKED, {"name": "auto", "reward": "x", "horizon": 1}]}
    robots = np.random.default_rng(0).choice([None, " a", "a", "NA"], 300).tolist()
    rows = {robot: iter(machine(i, start=50.0 * i)) for i, robot in enumerate(set(robots))}
    with Horde(spec, data=tmp_path / "data") as live:
        expected = []
        for robot in robots:
            row = next(rows[robot])
            expected.append(live.step({"x": row["x"]}, time=row["time"], robot=robot).array)
    horde("export", "--data", tmp_path / "data", "--out", tmp_path / "frames.parquet")
    horde("replay", tmp_path / "frames.parquet", "--out", tmp_path / "out.parquet")
    out = pyarrow.parquet.read_table(tmp_path / "out.parquet")
    assert out["robot"].to_pylist() == robots
    np.testing.assert_allclose(np.column_stack([out["q"], out["auto"]]), expected, rtol=1e-5)
