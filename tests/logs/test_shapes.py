"""Tables that are not simply a row per frame and a column per signal, in every format."""

import json
import math
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from horde.errors import InvalidInput
from horde.logs.draft import draft_spec
from tests.logs.tools import columns_of, horde, notes_on, write, write_table

N = 120
X = [n * n % 11 + 0.5 for n in range(N)]


def sensors(path):
    return list(draft_spec([path]).spec().sensors)


def assert_steady(path, rate):
    assert draft_spec([path]).spec().rate_hz == rate
    assert np.diff(columns_of(path)["time"]) == pytest.approx(1 / rate, abs=1e-6)


@pytest.mark.parametrize(
    ("whole", "part", "per_second", "start"),
    [
        ("sec", "nanosec", 10**9, 1_700_000_000),
        ("header.stamp.secs", "header.stamp.nsecs", 10**9, 12),
        ("tv_sec", "tv_usec", 10**6, 1_700_000_000),
        ("time", "ms", 10**3, 1_700_000_000),
    ],
)
@pytest.mark.parametrize("rate", [1, 50, 200])
def test_seconds_and_their_fraction(save, whole, part, per_second, start, rate):
    stamps = [divmod(n * per_second // rate + 7, per_second) for n in range(N)]
    path = save([{part: b, "x": x, whole: start + a} for (a, b), x in zip(stamps, X, strict=True)])
    assert_steady(path, rate)
    assert sensors(path) == ["x"]


def test_a_duration_beside_a_clock_is_not_its_fraction(save):
    path = save([{"time_s": n, "latency_ms": n * n % 11} for n in range(N)])
    assert_steady(path, 1)
    assert sensors(path) == ["latency_ms"]


@pytest.mark.parametrize("start", [3, 1_700_000_000])
def test_the_echo_of_a_topic_with_two_rangers(tmp_path, start):
    rows = [f"{start + n // 50},{n % 50 * 2 * 10**7},{'ab'[n % 2]},{X[n]}\n" for n in range(N)]
    path = write(tmp_path / "echo.csv", "".join(rows))
    assert_steady(path, 25)
    found = columns_of(path)
    assert (found["a_column4"], found["b_column4"]) == (X[::2], [None, *X[1:-1:2]])


def test_unnamed_whole_numbers_are_no_stamp(tmp_path):
    rows = [f"{20 * n},{2_000_000 + n * n % 11}\n" for n in range(N)]
    assert sensors(write(tmp_path / "log.csv", "".join(rows))) == ["column2"]


def around_midnight(day):
    return [datetime(2026, 3, day, 23, 59, 55) + timedelta(seconds=n / 10) for n in range(N)]


@pytest.mark.parametrize(
    "style", ["%d/%m/%Y", "%m/%d/%Y", "%Y-%m-%d", "%d.%m.%y", "%d-%b-%Y", None]
)
@pytest.mark.parametrize("day", [4, 31])
def test_a_date_and_a_time_across_midnight(save, style, day):
    rows = [
        ({"date": t.strftime(style)} if style else {}) | {"time": f"{t:%H:%M:%S.%f}", "x": x}
        for t, x in zip(around_midnight(day), X, strict=True)
    ]
    assert_steady(save(rows), 10)


def test_parquets_own_dates_and_times(tmp_path):
    days, times = zip(*((t.date(), t.time()) for t in around_midnight(4)), strict=True)
    table = pa.table({"day": days, "time": times, "x": X})
    pyarrow.parquet.write_table(table, tmp_path / "log.parquet")
    assert_steady(tmp_path / "log.parquet", 10)


def test_the_advice_for_unclear_dates_works_on_two_columns(tmp_path):
    days, times = ["03/04/2026"] * 2 + ["07/04/2026"] * 2, ["10:00:00", "10:00:01"] * 2
    path = write_table(tmp_path / "log.csv", date=days, time=times, x=X[:4])
    with pytest.raises(InvalidInput, match=r"day first.*--date-format"):
        horde("init", path)
    for style in ("%d/%m/%Y", "%d/%m/%Y %H:%M:%S"):
        spec = write(tmp_path / "spec.yaml", horde("init", path, "--date-format", style))
        assert np.diff(columns_of(path, spec)["time"]).tolist() == [1, 4 * 86400 - 1, 1]


def test_a_row_per_message(save):
    rows = [{"time": 1.7e9 + n / 50, "/imu/gyro": X[n]} for n in range(N)]
    rows += [{"time": 1.7e9 + n / 10 + 0.003, "/wheel/speed": X[n]} for n in range(10)]
    path = save(sorted(rows, key=lambda row: row["time"]))
    assert_steady(path, 10)
    found = columns_of(path)
    assert found["imu_gyro"] == X[::5]
    assert found["wheel_speed"] == [None, *X[:10], *[X[9]] * 4, *[None] * 9]


@pytest.mark.parametrize("source", ["frame_id", "sensor"])
def test_a_column_says_whose_reading_a_row_holds(save, source):
    path = save([{"t": n / 20, source: ["front", "rear"][n % 2], "range": X[n]} for n in range(N)])
    assert sensors(path) == ["front_range", "rear_range"]
    found = columns_of(path)
    assert (found["front_range"], found["rear_range"]) == (X[::2], [None, *X[1:-1:2]])


def test_a_slow_column_stands_and_the_rows_stay_frames(save):
    rows = [{"time_ms": round(n * 1000 / 30), "x": X[n], "action": n % 2} for n in range(N)]
    for n in range(0, 60, 10):
        rows[n]["gps"] = X[n // 10]
    found = columns_of(save(rows))
    assert found["x"] == X
    assert found["action"][1:] == [str(n % 2) for n in range(N - 1)]
    assert found["gps"] == [*np.repeat(X[:6], 10), *[X[5]] * 21, *[None] * 39]


def test_a_few_holes_stay_missing(save):
    rows = [{"time": n / 10, "x": X[n]} | ({} if n % 9 == 4 else {"y": X[-n]}) for n in range(N)]
    assert columns_of(save(rows))["y"] == [row.get("y") for row in rows]


def test_a_word_in_a_table_of_messages_ends_the_value_that_stood(tmp_path):
    path = write(tmp_path / "log.csv", "time,a,b\n0,1,\n0.01,,2\n0.1,oops,\n0.2,3,\n")
    spec = {"rate_hz": 10, "sensors": {"a": {}}, "log": {"stale": 1}}
    assert columns_of(path, spec)["a"] == [1, None, 3]
    assert "line 4: 'oops' in a" in notes_on(path, spec)
    spec["log"]["missing"] = ["oops"]
    assert columns_of(path, spec)["a"] == [1, 1, 3]
    with pytest.raises(InvalidInput, match="need to know when each row came"):
        columns_of(path, spec | {"log": {"stale": 1, "time": None}})


def test_a_message_without_a_time_comes_with_its_neighbour(tmp_path):
    path = write(tmp_path / "log.csv", "time,a,b\n,1,\n100,,2\n101,3,\n,,4\n")
    found = columns_of(path, {"rate_hz": 1, "sensors": {"a": {}, "b": {}}, "log": {"stale": 9}})
    assert (found["time"], found["a"], found["b"]) == ([100, 101], [1, 3], [2, 4])


def test_nothing_stands_when_time_begins_again(tmp_path):
    path = write(tmp_path / "log.csv", "time,a,b\n5,1,2\n6,3,\n0,4,\n1,5,6\n")
    for resample in (True, False):
        log = {"stale": 9, "resample": resample}
        found = columns_of(path, {"rate_hz": 1, "sensors": {"a": {}, "b": {}}, "log": log})
        assert (found["time"], found["b"]) == ([5, 6, 0, 1], [2, 2, None, 6])


def test_joint_states_as_json_lines(tmp_path):
    names = [["hip"], ["gripper"]]
    rows = [{"t": n / 20, "name": names[n % 2], "position": [X[n]]} for n in range(N)]
    path = write(tmp_path / "log.jsonl", "\n".join(map(json.dumps, rows)))
    assert sensors(path) == ["position_hip", "position_gripper"]
    assert columns_of(path)["position_hip"] == X[::2]


def test_an_infinite_range_in_a_table_reads_as_its_bound(save):
    rows = [{"min_range": 0.25, "max_range": 4, "range": x} for x in (1, math.inf, 2, -math.inf)]
    assert columns_of(save(rows))["range"] == [1, 4, 2, 0.25]


ENDS, CUTS = {29}, {59, 89}
FLAGS = {
    "Gymnasium": {"terminated": ENDS, "truncated": CUTS},
    "D4RL": {"terminals": ENDS, "timeouts": CUTS},
    "Minari": {"terminations": ENDS, "truncations": CUTS | ENDS},
    "Gym": {"done": ENDS | CUTS, "TimeLimit.truncated": CUTS},
    "TorchRL": {"next.done": ENDS | CUTS, "next.terminated": ENDS},
    "LeRobot": {"next.done": ENDS | CUTS, "next.truncated": CUTS},
    "RLDS": {"is_last": ENDS | CUTS, "is_terminal": ENDS},
}


@pytest.mark.parametrize("flags", FLAGS.values(), ids=FLAGS)
def test_an_end_is_kept_apart_from_a_cut(save, flags):
    rows = [{"obs": X[n], "next_obs": X[n - 1], "actions": n % 2} for n in range(N)]
    path = save([row | {k: n in on for k, on in flags.items()} for n, row in enumerate(rows)])
    found = columns_of(path)
    assert sensors(path) == ["obs"]
    assert np.flatnonzero(found["terminal"]).tolist() == [29]
    assert np.flatnonzero(found["reset"]).tolist() == [0, 60, 90]
    assert [n for n, action in enumerate(found["action"]) if action is None] == [0, 30, 60, 90]


@pytest.mark.parametrize(
    "marks",
    [
        lambda n: {"next.done": n % 40 == 39},
        lambda n: {"done": n % 40 == 39, "episode_index": n // 40, "frame_index": n % 40},
    ],
)
def test_the_last_row_of_a_demonstration_is_a_cut(save, marks):
    found = columns_of(save([{"x": X[n], "next/force": [X[n], n]} | marks(n) for n in range(N)]))
    assert not any(found["terminal"])
    assert np.flatnonzero(found["reset"]).tolist() == [0, 40, 80]
    assert found["next_force"] == [[X[n - 1], n - 1] if n % 40 else [None] * 2 for n in range(N)]


def test_a_step_counter_that_begins_again_is_a_cut(save):
    found = columns_of(save([{"step": n % 50, "x": X[n]} for n in range(N)]))
    assert np.flatnonzero(found["reset"]).tolist() == [0, 50, 100]


@pytest.mark.parametrize(
    "files",
    [
        {
            "chunk-000/episode_000000": [0],
            "chunk-000/episode_000001": [1],
            "chunk-001/episode_000002": [2],
        },
        {"chunk-000/file-000": [0, 1], "chunk-000/file-001": [2]},
    ],
    ids=["v2", "v3"],
)
def test_a_lerobot_data_set(tmp_path, files):
    for folder in ("meta/episodes", "videos", "data/chunk-000", "data/chunk-001"):
        (tmp_path / folder).mkdir(parents=True)
    write(tmp_path / "meta/info.json", '{"fps": 30}')
    write(tmp_path / "README.md", "A data set. " * 9999)
    for name, episodes in files.items():
        rows = [
            {
                "observation.state": [X[n], episode],
                "timestamp": np.float32(n / 30),
                "frame_index": n,
                "episode_index": episode,
                "index": 40 * episode + n,
                "task_index": episode % 2,
                "next.reward": X[n] + episode,
                "next.done": n == 39,
            }
            for episode in episodes
            for n in range(40)
        ]
        pyarrow.parquet.write_table(pa.Table.from_pylist(rows), tmp_path / f"data/{name}.parquet")
    draft, found = draft_spec([tmp_path]), columns_of(tmp_path)
    assert draft.spec().rate_hz == 30
    assert list(draft.spec().sensors) == ["observation_state", "next_reward"]
    assert found["next_reward"] == [x and x + e for e in range(3) for x in [None, *X[:39]]]
    assert found["observation_state"] == [[x, episode] for episode in range(3) for x in X[:40]]
    assert np.flatnonzero(found["reset"]).tolist() == [0, 40, 80]
    assert not any(found["terminal"])
    assert "videos" in draft.text


def test_counters_and_labels_are_left_out_with_a_note(save):
    def row(n):
        counters = {"Zeile": n + 1, "cycle ": n // 9, "msgCount": 3 * n}
        labels = {"anomaly": n > 90, "fault_type": ["none", "leak"][n > 90], "grip_lost": n == 5}
        return counters | labels | {"left_count": 3 * n, "fault_current": X[n], "bumper": n == 7}

    path = save([row(n) for n in range(N)])
    assert sensors(path) == ["left_count", "fault_current", "bumper"]
    notes = " ".join(draft_spec([path]).notes)
    assert all(name.strip() in notes for name in list(row(0))[:6])


def test_a_column_that_only_a_later_file_has_is_noted(tmp_path):
    paths = [write_table(tmp_path / "a.csv", x=X), write_table(tmp_path / "b.csv", x=X, y=X)]
    assert "left out (not in a.csv): y" in draft_spec(paths).notes


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("log.jsonl", '{"v": ["1.0", "2.0"]}\n{"v": ["3", "nan"]}\n'),
        ("log.jsonl", '{"v": [1, "2.0"]}\n{"v": ["3", null]}\n'),
        ("log.csv", "v;w\n['1.0', '2.0'];0\n['3', 'nan'];0\n"),
    ],
)
def test_a_list_of_quoted_numbers_is_an_array(tmp_path, name, text):
    assert columns_of(write(tmp_path / name, text))["v"] == [[1, 2], [3, None]]
