"""Readings that their own message marks invalid, and quaternions."""

import json
import math

import numpy as np
import pytest

from horde.logs.draft import draft_spec
from hordeclient.resampling.messages import dict_members, read_message
from tests.logs.bags import BagWriter, write_mcap, write_px4_log
from tests.logs.tools import columns_of, plain, write_table


@pytest.fixture(params=["bag", "mcap", "db3"])
def bag(request):
    return BagWriter(request.param)


def test_a_distance_outside_its_limits_is_missing(bag, tmp_path):
    for step, distance in enumerate([1, 0, -1, 65.535, 0.25, 4, 0.125, 5.5]):
        bag.sonar(step, distance)
        bag.scan(step, [distance, 2])
    found = columns_of(bag.save(tmp_path))
    expected = [1, None, None, None, 0.25, 4, None, None]
    assert found["sonar_range"] == expected
    assert found["scan_ranges"] == [[distance, 2] for distance in expected]


def test_a_ranger_that_stood_still_is_drafted_with_its_own_limits(bag, tmp_path):
    for step, distance in enumerate([1, 1, 0, 65.535]):
        bag.sonar(step, distance)
    path = bag.save(tmp_path)
    assert draft_spec([path]).spec().sensors["sonar_range"].range == (0.25, 4)
    assert columns_of(path)["sonar_range"] == [1, 1, None, None]


def test_a_position_without_a_fix_is_missing(bag, tmp_path):
    for step, fix in enumerate([(-2, 0), (0, 48.5), (2, 48.25), (-1, 48.25), (0, 48)]):
        bag.fix(step, *fix)
    found = columns_of(bag.save(tmp_path))
    assert found["fix_latitude"] == [None, 48.5, 48.25, None, 48]
    assert found["fix_status_status"] == [-2, 0, 2, -1, 0]


def test_an_imu_may_disown_its_orientation(bag, tmp_path):
    for step in range(3):
        bag.imu(step, (0, 0, math.sin(step / 2), math.cos(step / 2)), step, step != 1)
    found = columns_of(bag.save(tmp_path))
    assert found["imu_orientation_yaw"] == [0, None, pytest.approx(2)]
    assert found["imu_angular_velocity_x"] == [0, 1, 2]


@pytest.mark.parametrize(
    ("msgtype", "message", "voided"),
    [
        ("", {"xy_valid": False, "z_valid": True, "x": 1, "y": 2, "z": 3}, ["x", "y"]),
        ("", {"v_z_valid": 0, "vx": 1, "vz": 2, "z_deriv": 3}, ["vz", "z_deriv"]),
        ("", {"wind_valid": False, "wind": {"n": 1}, "window": 2}, ["wind.n"]),
        ("", {"a": {"valid": False, "x": 1, "stamp": 5}, "b": {"valid": True, "x": 1}}, ["a.x"]),
        ("", {"fix_type": 1, "lat": 1, "alt": 2, "satellites_used": 3}, ["lat", "alt"]),
        ("", {"fix_type": 2, "lat": 1, "alt": 2}, ["alt"]),
        ("", {"gps": {"status": {"status": -1}, "latitude": 0}, "latitude": 1}, ["gps.latitude"]),
        ("", {"current_distance": 9, "min_distance": 1, "max_distance": 8}, ["current_distance"]),
        ("", {"current_distance": 2, "signal_quality": 0}, ["current_distance"]),
        ("px4_msgs/msg/BatteryStatus", {"current_a": -1, "voltage_v": 12}, ["current_a"]),
        ("my/msg/Battery", {"current_a": -1}, []),
        ("", {"range": 7, "min_range": 0, "max_range": 0}, []),  # The limits were never set.
        ("", {"range": "far", "min_range": 0, "max_range": 1, "fix_type": "3D", "lat": 1}, []),
    ],
)
def test_a_mark_voids_its_own_readings_and_no_others(msgtype, message, voided):
    fields = plain(read_message(message, msgtype, dict_members).fields)
    assert [path for path, value in fields.items() if value is None] == voided


ANGLES = np.column_stack(
    [0.3 * np.sin(np.arange(60)), 1.2 * np.cos(np.arange(60) / 7), np.linspace(-3, 3, 60)]
)


def quaternions():
    """As (w, x, y, z): turn by yaw, then pitch, then roll. Every third has the other sign."""

    def times(p, q):
        return np.array(
            [p[0] * q[0] - p[1:] @ q[1:], *(p[0] * q[1:] + q[0] * p[1:] + np.cross(p[1:], q[1:]))]
        )

    for step, angles in enumerate(ANGLES):
        roll, pitch, yaw = np.column_stack([np.cos(angles / 2), np.diag(np.sin(angles / 2))])
        yield (times(times(yaw, pitch), roll) * (1 if step % 3 else -1)).tolist()


def assert_has_only_angles(path, stem):
    names = [f"{stem}_{angle}" for angle in ("roll", "pitch", "yaw")]
    sensors = draft_spec([path]).spec().to_dict()["sensors"]
    assert list(sensors) == names
    assert sensors[names[2]]["angle"] == "radians"
    found = columns_of(path)
    np.testing.assert_allclose(np.column_stack([found[name] for name in names]), ANGLES, atol=1e-9)


def test_a_quaternion_is_drafted_as_angles(bag, tmp_path):
    for step, (w, *xyz) in enumerate(quaternions()):
        bag.odometry(step / 10, (*xyz, w), 0)
    assert_has_only_angles(bag.save(tmp_path), "odom_pose_orientation")


def test_px4s_quaternion_is_drafted_as_angles(tmp_path):
    path = write_px4_log(tmp_path / "run.ulg", vehicle_attitude=[{"q": q} for q in quaternions()])
    assert_has_only_angles(path, "vehicle_attitude_q")


@pytest.mark.parametrize(
    ("names", "stem"),
    [("qw qx qy qz", "q"), ("q[0] q[1] q[2] q[3]", "q"), ("rot.W rot.X rot.Y rot.Z", "rot")],
)
def test_a_tables_quaternion_is_drafted_as_angles(tmp_path, names, stem):
    columns = dict(zip(names.split(), np.transpose(list(quaternions())), strict=True))
    assert_has_only_angles(write_table(tmp_path / "run.csv", time=range(60), **columns), stem)


def test_a_robot_on_a_slope_has_only_a_heading_and_keeps_its_parts_for_a_spec(bag, tmp_path):
    tilt = 0.1
    for step in range(9):
        c, s, sign = math.cos(step / 4), math.sin(step / 4), (-1) ** step
        parts = np.array([c, s, s, c]) * np.repeat([math.sin(tilt), math.cos(tilt)], 2)
        bag.odometry(step, sign * parts, 0)
    path = bag.save(tmp_path)
    assert list(draft_spec([path]).spec().sensors) == ["odom_pose_orientation_yaw"]
    log = {"sensors": {"w": "odom.pose.pose.orientation.w"}}
    found = columns_of(path, {"rate_hz": 1, "sensors": {"w": {}}, "log": log})
    assert found["w"][1] == pytest.approx(-math.cos(0.25) * math.cos(tilt))


def test_four_numbers_that_are_no_rotation_stay(tmp_path):
    rows = [dict(zip("xyzw", 3 + np.sin(n * np.arange(1, 5)), strict=True)) for n in range(9)]
    messages = [(n, json.dumps(row).encode()) for n, row in enumerate(rows)]
    path = write_mcap(tmp_path / "run.mcap", {("/v", "json"): messages})
    assert list(draft_spec([path]).spec().sensors) == ["v_x", "v_y", "v_z", "v_w"]
    joints = {f"q{n}": [row[axis] for row in rows] for n, axis in enumerate("xyzw")}
    path = write_table(tmp_path / "run.csv", time=range(9), **joints)
    assert list(draft_spec([path]).spec().sensors) == list(joints)
