"""What `horde init` finds."""

import json
import math

import numpy as np
import pytest
import yaml

from horde.errors import InvalidInput
from horde.logs.draft import draft_spec
from horde.spec import load_spec
from tests.logs.tools import columns_of, frames_of, horde, write, write_table

N = 300


def noise(seed=0, low=0, high=100, size=N):
    return np.random.default_rng(seed).uniform(low, high, size).round(2)


def drafted(path):
    """Return the spec as a user gets it: printed, saved, and read as any other."""
    text = horde("init", path)
    spec = load_spec(write(path.with_suffix(".yaml"), text))
    assert spec.to_dict() == draft_spec([path]).spec().to_dict()
    return spec, text


@pytest.mark.parametrize(
    ("name", "start", "step", "rate"),
    [
        ("time", 0, 0.02, 50),
        ("stamp", 1.7e9, 0.1, 10),
        ("LocalTime", 1.3e12, 10, 100),
        ("timestamp", 1.7e15, 1e6, 1),
        ("%time", 1.7e18, 5e7, 20),
        ("timestamp", 1.1e8, 4000, 250),
        ("t", 0, 20, 50),
        ("time_ms", 0, 1, 1000),
        ("Time (s)", 0, 10, 0.1),
        ("date", 45352.5, 0.5 / 86400, 2),
        ("date", 45352.5, 1000 / 86400, 0.001),
    ],
)
def test_the_clock_its_unit_and_the_rate(tmp_path, name, start, step, rate):
    times = start + step * (np.arange(N) + 50 * (np.arange(N) > 100))  # With a dropout.
    path = write_table(tmp_path / "log.csv", CycleTime=noise(), **{name: times})
    spec, _ = drafted(path)
    frames = frames_of(path, spec)
    assert spec.rate_hz == rate
    assert frames[1]["time"] - frames[0]["time"] == pytest.approx(1 / rate, rel=1e-3)
    assert list(spec.sensors) == ["CycleTime"]


def test_a_spreadsheets_days_in_steps_of_five_minutes(tmp_path):
    path = write_table(tmp_path / "log.csv", time=45352 + np.arange(N) / 288, x=noise())
    assert np.diff(columns_of(path)["time"]) == pytest.approx(300)


def test_a_clock_coarser_than_the_rows_causes_no_resets(tmp_path):
    spec, _ = drafted(write_table(tmp_path / "log.csv", time=np.arange(N) // 10, x=noise()))
    assert spec.rate_hz == pytest.approx(10, rel=0.05)
    assert spec.max_gap > 1


def test_without_a_clock_the_rate_is_called_a_guess(tmp_path):
    draft = draft_spec([write_table(tmp_path / "log.csv", x=noise())])
    assert "assumed" in draft.text
    assert "rate_hz" in draft.notes[0]


def test_spikes_and_placeholders_do_not_wreck_ranges(tmp_path):
    columns = {name: noise(seed, 500, 600) for seed, name in enumerate("abcd")}
    columns["bump"] = np.zeros(N)
    columns["bump"][77] = 1
    for values in columns.values():
        values[0] = -1
    columns["a"][9] = 1e9
    columns["b"][::10] = -9999
    path = write_table(tmp_path / "log.csv", **columns)
    spec, _ = drafted(path)
    for name in "abcd":
        assert spec.sensors[name].range == pytest.approx((500, 600), abs=5)
    assert spec.sensors["bump"].range == (0, 1)
    frames = frames_of(path, spec)
    assert frames[0]["obs"] == {}
    assert frames[10]["obs"]["b"] is None


def test_a_signal_far_from_zero_is_asked_about_as_it_is(tmp_path):
    spec, _ = drafted(write_table(tmp_path / "log.csv", v=noise(0, 12.2, 12.6), x=noise(0, -5, 9)))
    rewards = {q.name.partition("@")[0]: q.to_dict()["reward"] for q in spec.questions}
    assert rewards == {"v": "v", "x": "x"}


def test_categories_arrays_and_actions_each_at_four_horizons(tmp_path):
    records = [
        {
            "seq": i,
            "time": i / 10,
            "mode": ["idle", "Drive", "drive "][i % 3],
            "joints": [np.sin(i), 0, np.cos(i)],
            "gyro[0]": np.sin(2 * i),
            "gyro[1]": np.cos(2 * i),
            "scan": [1 + (i + beam) % 7 for beam in range(40 + i % 3)],
            "firmware": 7,
            "comment": f"row {i}",
            "unused": None,
            "Action": ["stop", "go"][i % 2],
            "prob": 0.5,
            "done": i % 100 == 99,
        }
        for i in range(N)
    ]
    path = write(tmp_path / "log.jsonl", "\n".join(map(json.dumps, records)))
    spec, text = drafted(path)
    sizes = {name: sensor.size for name, sensor in spec.sensors.items()}
    assert sizes == {"mode": 1, "joints": 3, "gyro": 2, "scan": 12}
    assert spec.sensors["mode"].values == ("Drive", "idle")
    assert spec.actions == ("go", "stop")
    assert len(spec.questions) == 4 * (2 + 2 + 2 + 12)  # The joint that never moves has none.
    for remark in ("(counts the rows): seq", "(never changes): firmware", "(free text): comment"):
        assert remark in text
    assert "(empty): unused" in text
    last = frames_of(path, spec)[-1]
    assert (last["action"], last["prob"], last["terminal"]) == ("stop", 0.5, True)


def test_any_name_stays_a_name(tmp_path):
    names = [
        "Temp (°C)",
        "temp C",
        "a: b # c",
        "2x",
        "if",
        "dt",
        "no",
        "{h}",
        "温度",
        "x\ny",
        "a-b",
    ]
    labels = ["on", "it's {h}", '"1e3" #']
    records = [
        {name: float(np.sin(i * (k + 1))) for k, name in enumerate(names)} | {"m": labels[i % 3]}
        for i in range(40)
    ]
    path = write(tmp_path / "log.jsonl", "\n".join(map(json.dumps, records)))
    spec, text = drafted(path)
    assert list(frames_of(path, spec)[4]["obs"].values()) == list(records[4].values())
    assert len(spec.questions) == 4 * (len(names) + len(labels))
    assert yaml.safe_load(text).keys() == {"rate_hz", "sensors", "log", "questions"}


@pytest.mark.parametrize("rate", [0.01, 0.3, 1, 3, 4.6, 10, 30, 250, 8000])
@pytest.mark.parametrize("rows", [5, 3000])
def test_there_are_always_four_valid_horizons(tmp_path, rate, rows):
    path = write_table(tmp_path / "log.csv", time_s=np.arange(rows) / rate, x=noise(size=rows))
    discounts = {q.discount.constant for q in draft_spec([path]).spec().questions}
    assert len(discounts) == 4


def test_options_settle_what_a_table_leaves_open(tmp_path):
    rows = ["240131_235959;1,250;a", "240201_000000;ERR;ERR", "240201_000001;2,500;b"]
    path = write(tmp_path / "log.csv", "\n".join(["when;x;m", *rows]))
    with pytest.raises(InvalidInput, match="--decimal"):
        horde("init", path)
    text = horde(
        "init", path, "--decimal", ",", "--missing", "ERR", "--date-format", "%y%m%d_%H%M%S"
    )
    frames = frames_of(path, write(tmp_path / "spec.yaml", text))
    assert [list(f["obs"].values()) for f in frames] == [[1.25, "a"], [None, None], [2.5, "b"]]
    assert frames[2]["time"] - frames[0]["time"] == 2


@pytest.mark.parametrize("has_spec", [False, True])
def test_replay_takes_the_same_options(tmp_path, has_spec):
    x = np.where(np.arange(N) % 9 == 4, 7.777, noise(0, 1, 5))
    times = [f"240131_00{n // 60:02}{n % 60:02}" for n in range(N)]
    rows = "".join(f"{time};{value:.3f}\n" for time, value in zip(times, x, strict=True))
    path = write(tmp_path / "log.csv", "when;x\n" + rows.replace(".", ","))
    question = {"name": "q", "reward": "x", "horizon": 2}
    spec = {"rate_hz": 1, "sensors": {"x": [0, 9]}, "log": {"time": "when", "missing": {"x": x[0]}}}
    spec_file = write(tmp_path / "spec.json", json.dumps(spec | {"questions": [question]}))
    options = ["--decimal", ",", "--missing", "7.777", "--date-format", "%y%m%d_%H%M%S"]
    horde("replay", path, *options, "--data", tmp_path / "data", *["--spec", spec_file] * has_spec)
    horde("export", "--data", tmp_path / "data", "--out", tmp_path / "frames.parquet")
    found = columns_of(tmp_path / "frames.parquet")
    assert found["x"] == [None if v == 7.777 or (has_spec and v == x[0]) else v for v in x]
    assert set(np.diff(found["time"])) == {1}


def test_it_says_why_nothing_can_be_a_sensor(tmp_path):
    with pytest.raises(InvalidInput, match=r"'x'.*never changes"):
        draft_spec([write_table(tmp_path / "log.csv", time=[0, 1, 2], x=[5, 5, 5])])


def test_files_of_different_streams_are_refused(tmp_path):
    paths = [write_table(tmp_path / f"{name}.csv", **{name: noise()}) for name in "ab"]
    with pytest.raises(InvalidInput, match=r"b\.csv: lacks most columns"):
        draft_spec(paths)


SPIN = np.arange(N) * 0.3


@pytest.mark.parametrize(
    ("name", "values", "entry"),
    [
        ("phi(rad)", (SPIN + np.pi) % math.tau - np.pi, ("radians", -math.pi)),
        ("Heading", np.degrees(SPIN) % 360, ("degrees", 0)),
        ("q3", np.degrees(SPIN) % 360 - 180, ("degrees", -180)),
        ("rpy", [f"[0.1 0.2 {x % math.tau}]" for x in SPIN], ("radians", 0)),
        ("yaw", np.sin(SPIN), None),
        ("yaw", SPIN, None),
        ("yaw_rate", 3.1 * np.sign(np.sin(SPIN)), None),
        ("sonar", noise(0, 0, 6.28), None),
        ("valve", 360 * (np.sin(SPIN) > 0), None),
    ],
)
def test_angles_that_wrap(tmp_path, name, values, entry):
    (sensor,) = drafted(write_table(tmp_path / "log.csv", t=SPIN, **{name: values}))[
        0
    ].sensors.values()
    assert (sensor.angle and (sensor.angle, sensor.range[0])) == entry
