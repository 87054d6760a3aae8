"""`horde replay` and `horde export`, from the command line down."""

import csv
import ctypes
import json
import math
import os
import re
import signal
import subprocess
import sys
import time

import numpy as np
import pyarrow.csv
import pyarrow.parquet
import pytest

from horde import Horde
from horde.errors import InvalidInput
from horde.logs.draft import draft_spec
from horde.logs.frames import Frames
from horde.logs.replay import replay
from horde.study import curriculum
from horde_api.cli.replay import StudyProgress
from hordeclient import Client
from tests.logs.tools import horde, wave_log, write, write_table
from tests.servers import eventually, serve

SPEC = {
    "rate_hz": 10,
    "sensors": {"x": [0, 1]},
    "actions": ["a", "b"],
    "questions": [
        {"name": "soon", "reward": "x", "horizon": 0.5},
        {"name": "if_a", "policy": "a", "reward": "x * dt", "discount": 0.5},
    ],
}


def saved(tmp_path, spec):
    return write(tmp_path / "spec.json", json.dumps(spec))


def predictions_in(path):
    read = pyarrow.csv.read_csv if path.suffix == ".csv" else pyarrow.parquet.read_table
    table = read(path)
    return np.column_stack([column.to_numpy() for column in table.columns]).astype(np.float32)


@pytest.fixture
def robot(tmp_path):
    """A log of 700 rows, and the frames that its robot would have sent."""
    random = np.random.default_rng(0)
    xs, actions = random.random(700).round(3), random.choice(["a", "b"], 700)
    times = np.arange(700) / 10 + 9 * (np.arange(700) >= 300)
    log = write_table(tmp_path / "log.csv", time=times, x=xs, action=actions, prob=[0.5] * 700)
    frames = [{"obs": {"x": x}, "time": t} for x, t in zip(xs, times, strict=True)]
    for frame, action in zip(frames[1:], actions, strict=False):
        frame.update(action=str(action), prob=0.5)
    return log, frames


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_out_holds_what_stepping_gives(tmp_path, robot, name):
    log, frames = robot
    text = horde("replay", log, "--spec", saved(tmp_path, SPEC), "--out", tmp_path / name)
    with Horde(SPEC) as live:
        steps = [live.step(**frame) for frame in frames]
    expected = np.float32([[step.step, *step.array] for step in steps])
    np.testing.assert_array_equal(predictions_in(tmp_path / name), expected)
    assert "1 at a pause of over max_gap" in text


def test_out_ends_with_the_bands(tmp_path, robot):
    (log, frames), out = robot, tmp_path / "out.csv"
    plain = {"name": "a", "reward": "x", "horizon": 1}
    spec = SPEC | {"questions": [plain, plain | {"name": "b", "interval": 0.9}]}
    horde("replay", log, "--spec", saved(tmp_path, spec), "--out", out)
    with Horde(spec) as live:
        steps = [live.step(**frame) for frame in frames]
    assert out.read_text().startswith("step,a,b,b.low,b.high\n")
    expected = np.float32([[p.step, *p.array, p.low["b"], p.high["b"]] for p in steps])
    np.testing.assert_array_equal(predictions_in(out), expected)
    assert np.isfinite(expected[100:]).all()
    spec["questions"].append(plain | {"name": "b.low"})
    with pytest.raises(InvalidInput, match=r"'b\.low' is a column of a band"):
        horde("replay", log, "--spec", saved(tmp_path, spec), "--out", out)


def test_the_closing_table_tells_signal_from_noise(tmp_path):
    text = horde("replay", wave_log(tmp_path / "log.csv"), "--rows", 0)
    rows = {row[0]: row for line in text.splitlines() if "@" in line and (row := line.split())}
    assert len(rows) == 12
    assert float(rows["sine@0.5s"][4]) < 0.5
    assert 1 <= float(rows["noise@0.1s"][4]) < 1.05
    # Uniform noise on [-1, 1] has a deviation of 1/√3, and two draws differ by √2 times that.
    assert float(rows["noise@0.1s"][2]) == pytest.approx(0.577, abs=0.02)
    assert float(rows["noise@0.1s"][3]) == pytest.approx(0.816, abs=0.03)


def test_a_rate_far_from_the_spec_is_reported(tmp_path, robot):
    text = horde("replay", robot[0], "--spec", saved(tmp_path, SPEC | {"rate_hz": 20}))
    assert "frames come at 10 Hz, but rate_hz is 20" in text


def test_names_stay_text_in_a_spreadsheet(tmp_path, robot):
    names = ["-x", "@SUM", "1e3", "2024-01-31", "TRUE", "x-1@2s"]
    questions = [{"name": name, "reward": "x", "horizon": 1} for name in names]
    spec = saved(tmp_path, SPEC | {"questions": questions})
    horde("replay", robot[0], "--spec", spec, "--out", tmp_path / "out.csv")
    header = next(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert header == ["step", "'-x", "'@SUM", "'1e3", "'2024-01-31", "'TRUE", "x-1@2s"]


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_out_never_overwrites_its_input(tmp_path, robot, link):
    log = out = robot[0]
    before = log.read_bytes()
    if link:
        link(log, out := tmp_path / "other.csv")
    with pytest.raises(InvalidInput, match="is an input"):
        horde("replay", log, "--out", out)
    assert log.read_bytes() == before


def test_a_fault_late_in_the_log_touches_nothing(tmp_path, robot):
    log = write(robot[0], robot[0].read_text() + "80,1,oops,0.5\n")
    out, spec = write(tmp_path / "out.csv", "earlier"), saved(tmp_path, SPEC)
    with pytest.raises(InvalidInput, match="line 702"):
        horde("replay", log, "--spec", spec, "--out", out, "--data", tmp_path / "data")
    assert sorted(tmp_path.iterdir()) == [log, out, spec]
    assert out.read_text() == "earlier"


def test_a_full_disk_leaves_the_earlier_file(tmp_path, robot, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    out = write(tmp_path / "out.parquet", "earlier")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(InvalidInput, match="was not written: No space left"):
        horde("replay", robot[0], "--out", out)
    assert sorted(tmp_path.iterdir()) == [robot[0], out]
    assert out.read_text() == "earlier"


def test_stopping_the_command_leaves_no_half_file(tmp_path):
    log = write(tmp_path / "log.csv", "x\n" + "0.25\n0.5\n" * 50_000)
    spec = saved(tmp_path, SPEC | {"questions": SPEC["questions"][:1]})
    command = ["-m", "horde_api", "replay", log, "--spec", spec, "--out", tmp_path / "out.csv"]
    with subprocess.Popen([sys.executable, *command]) as process:
        eventually(lambda: list(tmp_path.glob(".out.csv.*")), seconds=300)
        process.terminate()
    assert process.returncode == 143
    assert sorted(tmp_path.iterdir()) == [log, spec]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_signal_inside_a_callback_from_c_stops_the_command(tmp_path, robot, monkeypatch):
    """LLVM makes such calls, in which Python drops whatever a handler raises."""
    stop = ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGTERM))
    monkeypatch.setattr("horde.logs.output._header", lambda names: stop() or b"")
    with pytest.raises(AssertionError, match="exit status 143"):
        horde("replay", robot[0], "--spec", saved(tmp_path, SPEC), "--out", tmp_path / "out.csv")
    assert not list(tmp_path.glob("*out.csv*"))


def test_the_bar_shows_a_study_for_which_the_frames_wait(robot, monkeypatch):
    learner, drawn, study = Horde(SPEC), [], curriculum.study

    def slow(*arguments):
        time.sleep(0.3 * (not drawn))  # By then the frames have come to where it lands.
        drawn.append(StudyProgress(learner).__rich__())
        return study(*arguments)

    monkeypatch.setattr(curriculum, "study", slow)
    learner.feed(robot[1][:60])
    assert re.fullmatch(r"studying +\d\d?%", drawn[0])
    learner.study()
    assert StudyProgress(learner).__rich__().isspace()


def test_the_server_goes_on_from_a_replay(tmp_path, robot):
    log, frames = robot
    horde("replay", log, "--spec", saved(tmp_path, SPEC), "--data", tmp_path / "data")
    with Horde(SPEC) as live:
        live.feed(frames)
        expected = [live.step({"x": 0.3}, reset=True), live.step({"x": 0.9}, "a", 0.5)]
    with serve(SPEC, tmp_path) as server, Client(server.url) as client:
        with client.stream(watch="*") as stream:
            got = [stream.step({"x": 0.3}), stream.step({"x": 0.9}, action="a", prob=0.5)]
        assert "702 frames" in horde(
            "export", "--data", server.data, "--out", tmp_path / "x.parquet"
        )
    assert got[1].step == 702
    np.testing.assert_allclose([p.array for p in got], [p.array for p in expected], rtol=1e-5)


def test_a_recording_can_fill_a_data_folder_for_later_backfill(tmp_path, robot):
    spec = saved(tmp_path, SPEC | {"questions": []})
    with pytest.raises(InvalidInput, match="asks no questions"):
        horde("replay", robot[0], "--spec", spec)
    horde("replay", robot[0], "--spec", spec, "--data", tmp_path / "data")
    with Horde(spec, data=tmp_path / "data") as later, Horde(SPEC) as live:
        later.add(SPEC["questions"], backfill=True)
        later.wait_for_backfill()
        assert later.predictions()["predictions"] == pytest.approx(dict(live.feed(robot[1])), 1e-4)


def test_a_drafted_spec_is_kept_for_the_server(tmp_path, robot):
    assert "horde serve" in horde("replay", robot[0], "--data", tmp_path / "data")
    with Horde(tmp_path / "data" / "spec.yaml", data=tmp_path / "data") as resumed:
        assert (resumed.status()["step"], resumed.status()["questions"]) == (700, 4)


@pytest.mark.parametrize("with_spec", [False, True])
def test_an_export_replays_to_the_same_predictions(tmp_path, with_spec):
    sensors = {
        "time": [0, 1],
        "Time": {"range": [0, 1], "size": 2},
        "mode": {"values": ["null", "Null", "1e3", 7, True]},
        "pixels": {"indices": 20},
    }
    features = [{"tiles": {"each": ["time", "Time"]}}, {"one_hot": {"of": "mode"}}]
    spec = {
        "rate_hz": 10,
        "sensors": sensors,
        "actions": ["none", "1"],
        "features": {"default": [*features, {"raw": ["pixels"]}, {"one_hot": {"of": "action"}}]},
        "questions": [{"name": "on", "reward": "time * dt", "horizon": 1}],
        "log": {"time": "millis / 1000", "missing": [0]},
    }
    added = {"name": "off", "policy": "none", "algorithm": "pq", "reward": 1, "discount": 0.9}
    random = np.random.default_rng(0)
    with Horde(spec, data=tmp_path / "data") as live:
        live.add(added)
        expected = []
        for i in range(400):
            obs = {
                "time": random.choice([0, random.random(), np.inf], p=[0.1, 0.85, 0.05]),
                "Time": [random.random(), None if i % 7 == 0 else 0.5],
                "mode": sensors["mode"]["values"][i % 5],
                "pixels": random.integers(0, 20, i % 3),
            }
            obs = {name: value for name, value in obs.items() if random.random() < 0.9}
            cuts = {"seq": i + (i > 90), "run": f"run{i // 250}", "terminal": i % 61 == 60}
            time = None if i % 50 == 0 else i / 10 + random.random() / 20
            expected.append(live.step(obs, int(random.integers(2)), 0.5, time=time, **cuts).array)
    export, out = tmp_path / "frames.parquet", tmp_path / "out.parquet"
    horde("export", "--data", tmp_path / "data", "--out", export)
    spec["questions"].append(added)
    horde("replay", export, "--out", out, *(["--spec", saved(tmp_path, spec)] if with_spec else []))
    assert np.isfinite(expected).all()
    np.testing.assert_array_equal(predictions_in(out)[:, 1:], expected)


@pytest.mark.parametrize(("turn", "start"), [(math.tau, -math.pi), (360, 0)])
def test_a_heading_that_wraps_is_answered_and_scored_on_the_circle(tmp_path, turn, start):
    sway = 0.05 * turn * np.sin(np.arange(1500) / 5)  # To and fro across the wrap.
    log = write_table(tmp_path / "log.csv", time=np.arange(1500) / 10, yaw=sway % turn + start)
    frames = Frames([log], draft_spec([log]).spec())
    with Horde(frames.spec) as learner:
        result = replay(learner, frames, frames.check(), tmp_path / "out.parquet")
    table = pyarrow.parquet.read_table(tmp_path / "out.parquet")
    for answer in result.answers:
        predictions = table[answer.name].to_numpy() - start
        assert np.minimum(predictions, turn - predictions).max() < 0.15 * turn
        assert answer.whole.error < 0.06 * turn
        assert answer.whole.constant < 0.06 * turn  # On the line it would be a third of a turn.
