"""PX4's logs: commands, flags and timestamps."""

import math

import pytest

from horde.logs.draft import draft_spec
from tests.logs.bags import write_px4_log
from tests.logs.tools import columns_of

LEVELS = [n % 7 / 8 for n in range(30)]
AIRSPEED = [{"true_airspeed_m_s": 9 + level} for level in LEVELS]
# From the pilot to the motors, with the parts that each would give.
CHAIN = {
    "manual_control_setpoint": lambda x: {"roll": x, "throttle": -x, "mode_slot": 8 * x},
    "vehicle_attitude_setpoint": lambda x: {"pitch_body": x, "thrust_body": [0, 0, -x]},
    "vehicle_rates_setpoint": lambda x: {"yaw": x, "thrust_body": [0, 0, -x]},
    "actuator_outputs": lambda x: {"output": [1000 + 800 * x, 0]},
    "vehicle_thrust_setpoint": lambda x: {"xyz": [0, 0, -x]},
    "actuator_controls_0": lambda x: {"control": [x, 0, -x]},
    "actuator_motors": lambda x: {"control": [x, math.nan]},
}
PARTS = [
    ["roll", "throttle"],
    ["pitch_body", "thrust_body_2"],
    ["yaw", "thrust_body_2"],
    ["output_0"],
    ["xyz_2"],
    ["control_0", "control_2"],
    ["control_0"],
]


@pytest.mark.parametrize("last", range(len(CHAIN)))
def test_the_command_nearest_the_motors_is_the_action_and_its_copies_no_sensors(tmp_path, last):
    names = list(CHAIN)[: last + 1]
    topics = {name: list(map(CHAIN[name], LEVELS)) for name in names}
    spec = draft_spec([write_px4_log(tmp_path / "run.ulg", airspeed=AIRSPEED, **topics)]).spec()
    assert list(spec.sensors) == ["airspeed_true_airspeed_m_s"]
    assert list(spec.parts) == [f"{names[-1]}_{part}" for part in PARTS[last]]


def test_nan_stops_a_motor_and_centres_a_servo(tmp_path):
    motors = [[x, math.nan] if n < 10 else [math.nan, x] for n, x in enumerate(LEVELS)]
    servos = [[math.nan if n < 10 else -x] for n, x in enumerate(LEVELS)]
    path = write_px4_log(
        tmp_path / "run.ulg",
        airspeed=AIRSPEED,
        actuator_motors=[{"control": each} for each in motors],
        actuator_servos=[{"control": each} for each in servos],
    )
    actions = [list(action.values()) for action in columns_of(path)["action"][1:]]
    assert actions == [[x, 0, 0] if n < 10 else [0, x, -x] for n, x in enumerate(LEVELS[:-1])]


def test_flags_are_heeded_and_resets_are_no_sensors(tmp_path):
    rows = [
        {"x": x, "z": x, "xy_valid": n >= 10, "z_reset_counter": n // 9, "delta_z": n // 9 / 3}
        for n, x in enumerate(LEVELS)
    ]
    path = write_px4_log(tmp_path / "run.ulg", vehicle_local_position=rows)
    found = {k.rpartition("position_")[2]: v for k, v in columns_of(path).items() if "_" in k}
    assert list(found) == ["x", "z", "xy_valid"]
    assert (found["x"], found["z"]) == ([None] * 10 + LEVELS[10:], LEVELS)


@pytest.mark.parametrize("stamp", [0, 17, 60 * 10**6, 2**32 + 2 * 10**6, 2**64 - 1])
@pytest.mark.parametrize("row", [12, 28])
def test_a_wild_stamp_costs_one_message(tmp_path, row, stamp):
    rows = [{"x": x} | ({"timestamp": stamp} if n == row else {}) for n, x in enumerate(LEVELS)]
    path = write_px4_log(tmp_path / "run.ulg", a=rows, airspeed=AIRSPEED)
    found = columns_of(path, {"rate_hz": 10, "sensors": {"a.x": {}}})
    assert found["a.x"] == [*LEVELS[:row], LEVELS[row - 1], *LEVELS[row + 1 :]]
    assert "left out 1 of the messages of a," in draft_spec([path]).text


def test_a_wild_last_stamp_adds_no_frames(tmp_path):
    rows = [*({"x": x} for x in LEVELS), {"x": 0.5, "timestamp": 2**32}]
    path = write_px4_log(tmp_path / "run.ulg", a=rows)
    assert columns_of(path)["a_x"] == LEVELS
    assert "left out 1 of the messages of a," in draft_spec([path]).text


def test_a_stamp_that_is_a_little_out_of_order_costs_nothing(tmp_path):
    rows = [{"x": x} for x in LEVELS]
    rows.insert(5, {"x": 0.5, "timestamp": 1_399_000})
    path = write_px4_log(tmp_path / "run.ulg", a=rows)
    assert "messages of a" not in draft_spec([path]).text


@pytest.mark.parametrize("stamp", [0, 2 * 10**6])
def test_a_topic_without_times_is_left_out_for_that(tmp_path, stamp):
    rows = [{"x": x, "timestamp": stamp} for x in LEVELS]
    draft = draft_spec([write_px4_log(tmp_path / "run.ulg", a=rows, airspeed=AIRSPEED)])
    assert "left out a: their messages all have the same timestamp" in draft.text
    assert "never changes" not in draft.text
