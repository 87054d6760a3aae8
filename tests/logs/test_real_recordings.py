"""Other people's recordings, which are kept beside the checkout and not in it."""

import re
from itertools import islice

import numpy as np
import pyarrow.parquet
import pytest

from horde.logs.draft import draft_spec
from horde.spec import load_spec
from hordeclient import Client
from tests.logs.tools import RECORDINGS, ROOT, columns_of, horde, needs_recordings
from tests.marks import slow
from tests.servers import serve_in_thread

CRITTERBOT = RECORDINGS / "critterbot_wandering" / "wandering.crtrlog"
EXAMPLE = ROOT / "examples" / "critterbot.yaml"


@needs_recordings
@pytest.mark.parametrize(
    ("path", "expected"),
    [
        slow(CRITTERBOT, ["9,999 frames at 100 Hz"]),
        ("dynamixel_horde/OscilateSensors.json", ["4,629 frames", "line 4630, the last, is cut"]),
        slow("px4_csv", ["17,070 frames at 250 Hz", "6 at a pause", "sample_actuator_controls"]),
        ("px4_csv/sample_actuator_controls_0_0.csv", ["3,269 frames"]),
        ("lerobot_unitree_g1", ["1,062 frames at 30 Hz", "observation_state[8]"]),
        ("turtlebot3_ros2_mcap", ["1,256 frames at 20 Hz", "scan_ranges[11]", "imu_", "odom_"]),
        ("neato_ros2_db3", ["scan_ranges[0]", "odom_", "/accel (neato2", "/bump (neato2"]),
        slow("indy_car", ["vx_m_s:if_throttle_ped_cmd_high@", "vx_m_s:if_brake_ped_cmd_kPa_high@"]),
        ("px4_ulog", ["325 frames at 50 Hz", "sensor_combined_gyro_rad[2]", "dropped 30 ms"]),
    ],
    ids=["critterbot", "servo", "px4", "controls", "lerobot", "turtlebot", "neato", "indy", "ulog"],
)
def test_it_replays_with_no_spec(path, expected):
    text = horde("replay", RECORDINGS / path, "--rows", 0)
    assert [piece for piece in expected if piece not in text] == []
    assert int(re.search(r"(\d+) of \d+ beat both guesses", text)[1]) > 0
    assert "diverged" not in text


@needs_recordings
def test_the_critterbot_has_four_actions_and_its_placeholder_row_leaves_the_ranges_alone():
    spec = draft_spec([CRITTERBOT]).spec()
    sensors = spec.sensors
    assert len(spec.actions) == 4
    assert 14_000 < sensors["Thermal0"].range[0] < sensors["Thermal0"].range[1] < 15_000
    assert "PowerSource" not in sensors


@needs_recordings
def test_the_arms_counters_and_labels_are_no_sensors():
    draft = draft_spec([RECORDINGS / "ur3_cobotops"])
    names = ["Num", "cycle", "Robot_ProtectiveStop", "grip_lost"]
    assert len(draft.spec().sensors) == 19  # Current, temperature and speed of 6 joints; the tool.
    assert not draft.spec().sensors.keys() & names
    assert all(name in " ".join(draft.notes) for name in names)


@needs_recordings
def test_the_turtlebots_heading_does_not_jump_where_its_quaternion_does():
    found = columns_of(RECORDINGS / "turtlebot3_ros2_mcap")
    assert [name for name in found if "odom_pose_ori" in name] == ["odom_pose_orientation_yaw"]
    yaw = np.array([x for x in found["odom_pose_orientation_yaw"] if x is not None])
    assert np.abs(np.diff(np.unwrap(yaw))).max() < 0.1


def test_the_example_asks_over_2000_questions_on_and_off_policy():
    questions = load_spec(EXAMPLE).questions
    assert len(questions) > 2000
    assert {question.algorithm for question in questions} == {"auto"}


def critterbot_frames():
    """Read the log as its robot would have sent it, without any of the code under test."""
    names = CRITTERBOT.read_text().partition("\n")[0].split()
    action = None
    for index, values in enumerate(np.loadtxt(CRITTERBOT, skiprows=1)):
        row = dict(zip(names, values, strict=True))

        def group(stem, ends, row=row):
            return np.array([row[f"{stem}{end}"] for end in ends])

        obs = {
            "ir": group("IRDistance", range(10)),
            "beacon": group("IRLight", range(8)),
            "light": group("Light", range(4)),
            "heat": group("Thermal", range(8)) - 14750,
            "speed": group("MotorSpeed", range(3)),
            "current": group("MotorCurrent", range(3)),
            "warmth": group("MotorTemperature", range(3)) - 130,
            "accel": group("Accel", "XYZ") - [0, 0, 980],
            "mag": group("Mag", "XYZ") - [615, 631, 433],
            "spin": row["RotationVel"],
        }
        yield {"obs": obs if index else {}, "action": action, "time": row["LocalTime"] / 1000}
        action = int(row["optionIndex"]) % 4


@needs_recordings
@pytest.mark.parametrize(("count", "answered"), [(1000, 0.3), slow(9999, 0.99)])
def test_streaming_the_critterbot_gives_the_predictions_of_its_replay(tmp_path, count, answered):
    """At first the robot has not tried every action, so fewer what-ifs are answered."""
    log = tmp_path / CRITTERBOT.name
    log.write_text("".join(CRITTERBOT.read_text().splitlines(keepends=True)[: 1 + count]))
    horde("replay", log, "--spec", EXAMPLE, "--out", tmp_path / "out.parquet")
    table = pyarrow.parquet.read_table(tmp_path / "out.parquet").drop_columns("step")
    replayed = np.column_stack([column.to_numpy() for column in table.columns])
    frames = list(islice(critterbot_frames(), count))
    with (
        serve_in_thread(load_spec(EXAMPLE).to_dict()) as server,
        Client(server.url) as client,
        client.stream(watch="*") as robot,
    ):
        # One at a time at first; the rest in lists, of which only the last frame is answered.
        replies = [robot.step(**frame) for frame in frames[:500]]
        replies += [robot.feed(frames[start : start + 100]) for start in range(500, count, 100)]
    assert list(replies[-1].names) == table.column_names
    assert replies[-1].step == len(replayed) == count
    assert np.isfinite(replayed[-1]).mean() > answered
    for reply in replies:
        np.testing.assert_array_equal(reply.array, replayed[reply.step - 1])
