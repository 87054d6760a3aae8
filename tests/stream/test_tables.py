"""Tables give the frames that their rows would as maps."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from horde import Horde
from horde.errors import InvalidInput
from horde.spec import load_spec
from horde.stream.tables import TableChecker

SENSORS = {
    "x": [0, 1],
    "ir": {"range": [0, 1], "size": 2},
    "mode": {"values": ["idle", "busy"]},
    "tiles": {"indices": 9},
}
ASKED = {"name": "q", "reward": "x", "discount": 0.5, "algorithm": "td"}
SPEC = {"rate_hz": 10, "sensors": SENSORS, "actions": ["left", "right"]}
STEERED = {"rate_hz": 10, "sensors": {"x": [0, 1]}, "actions": {"push": [-1, 1], "turn": [-1, 1]}}
COLUMNS = {
    "x": [0.5, None, 0.25, 1.0],
    "ir": [[0.1, 0.2], None, [0.3, None], [0.0, 1.0]],
    "mode": ["idle", "busy", None, "idle"],
    "tiles": [[1, 8], [], None, [0]],
    "action": [None, "left", "right", "left"],
    "prob": [None, 0.5, 0.25, None],
    "time": [1.5, 1.6, None, 1.8],
    "seq": [0, 1, None, 3],
    "run": ["a", "a", None, "b"],
    "reset": [True, None, False, False],
    "terminal": [False, False, True, False],
    "robot": ["r1", "r2", None, "r1"],
}
LIBRARIES = {
    "lists": dict,
    "pandas": pd.DataFrame,
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas on arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "record batch": pa.record_batch,
    "series": lambda columns: {name: pl.Series(cells) for name, cells in columns.items()},
}
each_library = pytest.mark.parametrize("make", LIBRARIES.values(), ids=LIBRARIES)


def as_frames(columns, sensors):
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return [{"obs": {name: row.pop(name) for name in sensors}, **row} for row in rows]


def read(table, spec=SPEC):
    checker = TableChecker(load_spec(spec))
    return [checker.to_dict(frame) for frame in checker.check_table(table)]


def expected(frames, spec=SPEC):
    checker = TableChecker(load_spec(spec))
    return [checker.to_dict(checker.check(frame)) for frame in frames]


@each_library
def test_every_kind_of_sensor_and_field_with_nulls(make):
    assert read(make(COLUMNS)) == expected(as_frames(COLUMNS, SENSORS))


def test_a_row_is_a_frame():
    checker, table = TableChecker(load_spec(SPEC)), pd.DataFrame(COLUMNS)
    for rows in (
        [row for _, row in table.iterrows()],
        table.itertuples(),
        table.convert_dtypes().itertuples(index=False),
        pl.DataFrame(COLUMNS).iter_slices(1),
        pl.DataFrame(COLUMNS).iter_rows(named=True),
    ):
        frames = [checker.to_dict(checker.check_step({"obs": row})) for row in rows]
        assert frames == expected(as_frames(COLUMNS, SENSORS))


@each_library
@pytest.mark.parametrize("names", [("action.push", "action.turn"), ("push", "turn")])
def test_a_continuous_action_by_its_parts(make, names):
    columns = {"x": [0.0, 1.0], names[1]: [None, 0.5], names[0]: [None, -1.0], "prob": [1.0, 1.0]}
    frames = read(make(columns), STEERED)
    assert [frame.get("action") for frame in frames] == [None, {"push": -1, "turn": 0.5}]
    assert "prob" not in frames[1]


@each_library
@pytest.mark.parametrize("command", [{"turn": 0.5, "push": -1.0}, [-1.0, 0.5]])
def test_a_continuous_action_in_one_column(make, command):
    frames = read(make({"x": [0.0, 1.0], "action": [None, command]}), STEERED)
    assert [frame.get("action") for frame in frames] == [None, {"push": -1, "turn": 0.5}]


def test_arrays_with_an_axis_for_the_rows():
    spec = STEERED | {"sensors": {"ir": SENSORS["ir"]}}
    ir, commands = np.float32([[0, 0.5], [1, np.nan]]), np.array([[np.nan] * 2, [1, 0]])
    frames = [{"obs": {"ir": [0, 0.5]}}, {"obs": {"ir": [1, None]}}]
    frames[1]["action"] = {"push": 1, "turn": 0}
    for table in (
        {"ir": ir, "action": commands},
        {"obs": {"ir": np.ma.masked_invalid(ir)}, "action": {"push": [None, 1], "turn": [None, 0]}},
        pl.DataFrame({"ir": ir, "action": commands}),
        pd.DataFrame(np.hstack([ir, commands]), columns=["ir[0]", "ir[1]", "push", "turn"]),
        np.rec.fromarrays([*ir.T, *commands.T], names="ir_0,ir_1,push,turn"),
    ):
        assert read(table, spec) == frames


@each_library
@pytest.mark.parametrize("zone", [None, UTC])
def test_dates_become_seconds(make, zone):
    times = [datetime(2024, 1, 31, 12, 0, 0, 123456, zone), None]
    frames = read(make({"x": [0.0, 1.0], "time": times}), STEERED)
    assert [frame.get("time") for frame in frames] == [1706702400.123456, None]
    frames = read(make({"x": [0.0], "time": [timedelta(milliseconds=1500)]}), STEERED)
    assert frames[0]["time"] == 1.5


def test_the_types_that_libraries_add():
    spec = SPEC | {"sensors": {"x": [0, 1], "mode": SENSORS["mode"]}}
    times = pd.date_range("2024-01-31 13:00", periods=2, freq="s", tz="Europe/Paris", name="time")
    columns = {"x": [Decimal("0.5"), None], "mode": pd.Categorical([None, "busy"])}
    table = pd.DataFrame(columns | {"robot": [7, 8], "action": [1, 0]}, index=times)
    frames = [
        {"obs": {"x": 0.5}, "action": "right", "time": 1706702400, "robot": "7"},
        {"obs": {"mode": "busy"}, "action": "left", "time": 1706702401, "robot": "8"},
    ]
    for each in (table, pa.table(table), pl.from_arrow(pa.table(table))):
        assert read(each, spec) == frames


def test_a_sensor_named_like_a_field():
    spec = {"rate_hz": 10, "sensors": {"time": [0, 9], "x": [0, 1]}}
    assert read({"time": [3], "x": [1]}, spec) == [{"obs": {"time": 3, "x": 1}}]
    both = {"obs.time": [3], "time": [5], "x": [1]}
    assert read(both, spec) == [{"obs": {"time": 3, "x": 1}, "time": 5}]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": None}, "no column for the sensor 'x'"),
        ({"mode": None, "mood": ["idle"] * 4}, "unknown column 'mood'; did you mean 'mode'"),
        ({"x": [0, 1, "hot", 0]}, "row 2, column 'x': must be a number.*'hot'"),
        ({"ir": [[0, 1], [0], None, None]}, "row 1, column 'ir': must be a list of 2 numbers"),
        ({"mode": ["idle"] * 3 + ["bsy"]}, "row 3, column 'mode': unknown value 'bsy'"),
        ({"tiles": [[9]] * 4}, "row 0, column 'tiles': must be indices"),
        ({"action": [0, 1, 2, 0]}, "row 2, column 'action': must be one of"),
        ({"prob": [1, 0, 1, 1]}, r"row 1, column 'prob': must be in \(0, 1\]"),
        ({"time": ["noon"] * 4}, "row 0, column 'time': must be a finite number"),
        ({"robot": ["a", "", "a", "a"]}, "row 1, column 'robot': must be a name"),
        ({"obs.x": [0] * 4}, "'obs.x'"),
    ],
)
def test_what_is_wrong_is_named(changes, message):
    columns = {name: cells for name, cells in (COLUMNS | changes).items() if cells}
    for table in (columns, pd.DataFrame(columns)):
        with pytest.raises(InvalidInput, match=message):
            read(table)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"x": [0, 1], "prob": [1]}, "column 'prob': has 1 rows, and 'x' has 2"),
        ({"x": [0], "push": [0]}, "no column 'action.turn'"),
        (
            {"x": [0, 0], "push": [0, 0], "turn": [0, None]},
            "row 1, column 'turn': must be a finite",
        ),
        ({"obs": {"x": 0.5}}, "must be a list of frames, or a table"),
        (pl.LazyFrame({"x": [0]}), "collect it"),
        (pd.DataFrame([[0, 0]], columns=["x", "x"]), "'x'"),
    ],
)
def test_a_table_of_the_wrong_shape(table, message):
    with pytest.raises(InvalidInput, match=message):
        read(table, STEERED)


def test_a_horde_learns_from_a_table_as_from_its_frames():
    random = np.random.default_rng(0)
    spec = SPEC | {"sensors": {"x": [0, 1]}, "questions": [ASKED]}
    table = pd.DataFrame({"x": random.random(200), "robot": random.choice(["a", "b"], 200)})
    frames = as_frames(table.to_dict("list"), ["x"])
    by_table, by_frames = Horde(spec), Horde(spec)
    assert_array_equal(by_table.replay(table[:100]), by_frames.replay(frames[:100]))
    assert by_table.feed(table[100:198]) == by_frames.feed(frames[100:198])
    with pytest.raises(InvalidInput, match="row 1, column 'x'"):
        by_table.feed({"x": [0, "?"]})
    assert by_table.replay(table[:0]).shape == (0, 1)
    assert by_table.step(table.iloc[198]) == by_frames.step(**frames[198])
    last = by_table.step(table[199:], "left", robot="c")
    assert last == by_frames.step(frames[199]["obs"], "left", robot="c")
    assert (last.robot, by_table.latest()["action"]) == ("c", "left")
    with pytest.raises(InvalidInput, match="a table of 2 rows; give those to `feed`"):
        by_table.step(table[:2])


def test_candidates_from_tables():
    random = np.random.default_rng(0)
    asked = {"name": "q", "policy": {"push": 0, "turn": 0}, "reward": "x", "discount": 0.5}
    horde = Horde(STEERED | {"questions": [asked | {"algorithm": "gq"}]})
    pushes = random.uniform(-1, 1, 300)
    horde.feed({"x": pushes / 2 + 0.5, "push": pushes, "turn": 0})
    xs, commands = [0.1, 0.9], [{"push": -0.5, "turn": 0}, {"push": 0.5, "turn": 0}]
    listed = horde.suppose([{"x": x} for x in xs], action=commands)
    assert listed["predictions"]["q"][0] < listed["predictions"]["q"][1]
    assert horde.suppose(pl.DataFrame({"x": xs}), action=pd.DataFrame(commands)) == listed
    assert horde.suppose({"x": np.array(xs)}, action=np.array([[-0.5, 0], [0.5, 0]])) == listed
    assert horde.suppose(pd.Series({"x": 0.1})) == horde.suppose({"x": 0.1})
    with pytest.raises(InvalidInput, match="it takes 1 to 4,096 candidates"):
        horde.suppose({"x": np.zeros(10**7)})
