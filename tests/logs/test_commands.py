"""Continuous actions in recordings: `log.action` as a map, exports, and what `init` finds."""

import json
import math

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from horde import Horde, InvalidInput
from horde.logs.draft import draft_spec
from tests.logs.bags import BagWriter
from tests.logs.tools import columns_of, horde, write, write_table
from tests.runtime.world import STEERED, steered_stream

SPEC = {"rate_hz": 10, "sensors": {"x": [0, 9]}, "actions": {"push": [0, 1], "turn": [-1, 1]}}
ROWS = [(1, 0.5, -1), (2, 1.25, 0), (3, None, 1), (4, 0, 0.5), (5, 0, 0)]
# Each goes to the next frame. One part is missing in the third row, and one out of range is kept.
ACTIONS = [
    None,
    {"push": 0.5, "turn": -1},
    {"push": 1.25, "turn": 0},
    None,
    {"push": 0, "turn": 0.5},
]
WAVE = np.sin(np.arange(60) / 3).round(3).tolist()


def parquet(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pa.table(columns), path)
    return path


@pytest.fixture
def table(tmp_path):
    x, push, turn = zip(*ROWS, strict=True)
    return write_table(tmp_path / "log.csv", x=x, Push=push, turn=turn)


def test_parts_are_the_columns_of_their_names_in_every_kind_of_table(tmp_path, table):
    nested = [{"x": x, "action": {"push": push, "turn": turn}} for x, push, turn in ROWS]
    lines = write(tmp_path / "log.jsonl", "".join(json.dumps(row) + "\n" for row in nested))
    pyarrow.parquet.write_table(pa.Table.from_pylist(nested), tmp_path / "log.parquet")
    for path in (table, lines, tmp_path / "log.parquet"):
        assert columns_of(path, SPEC)["action"] == ACTIONS


def test_a_part_may_be_any_source(tmp_path):
    path = parquet(tmp_path / "log.parquet", x=[1, 2], u=[[1.0, 2.0], [3.0, 4.0]], v=[-9, 7])
    log = {"action": {"turn": {"column": "v"}, "push": "u[1] / 2"}, "action_timing": "previous"}
    found = columns_of(path, SPEC | {"log": log | {"missing": [-9]}})["action"]
    assert found == [None, {"push": 2, "turn": 7}]
    assert columns_of(path, SPEC | {"log": {"action": None}})["action"] == [None, None]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"log": {"action": "push"}}, "log.action: must be a map with a source for each part"),
        ({"log": {"action": ["push", "turn"]}}, "log.action: must be a map"),
        ({"log": {"action": {"push": "push"}}}, "log.action.turn: is missing"),
        ({"log": {"action": {"push": 0, "turn": 0, "trun": 0}}}, "unknown part 'trun'"),
        ({"log": {"action": {"push": ["x", "x"], "turn": 0}}}, "log.action.push.*one number"),
        ({"log": {"action": {"push": "psuh", "turn": 0}}}, "log.action.push.*psuh"),
        ({"log": {"action": {"push": 0, "turn": "1 / turn"}}}, "line 3.*log.action.turn.*finite"),
        ({"actions": ["a"], "log": {"action": {"push": 0}}}, "`actions` must map the same parts"),
        ({"actions": {"push": [0, 1], "lift": [0, 1]}}, "no column is named 'lift'"),
    ],
)
def test_a_fault_names_its_part(table, changes, message):
    with pytest.raises(InvalidInput, match=message):
        columns_of(table, SPEC | changes)


def test_an_export_replays_to_the_same_predictions(tmp_path):
    spec = STEERED | {"sensors": STEERED["sensors"] | {"action.push": [0, 1], "turn": [0, 1]}}
    frames = steered_stream(300)
    for frame in frames:
        frame["obs"] |= {"action.push": frame["obs"].get("light"), "turn": 0.5}
    with Horde(spec, data=tmp_path / "data") as live:
        expected = live.replay(frames)
    export, out = tmp_path / "frames.parquet", tmp_path / "out.parquet"
    horde("export", "--data", tmp_path / "data", "--out", export)
    horde("replay", export, "--out", out)
    replayed = pyarrow.parquet.read_table(out).drop_columns("step").columns
    assert np.isfinite(expected[-1]).all()
    np.testing.assert_array_equal(np.column_stack([each.to_numpy() for each in replayed]), expected)
    with pytest.raises(InvalidInput, match="is an export with the actions"):
        columns_of(export, spec | {"actions": ["push"], "questions": []})


@pytest.mark.parametrize(
    ("columns", "parts"),
    [
        (["action"], ["a"]),
        (["action.steer", "action_gas", "action_prob", "speed_cmd"], ["steer", "gas"]),
        (["action[0]", "action[1]"], ["a0", "a1"]),
        (["act0", "act1", "act_speed"], ["a0", "a1"]),
        (["ThrottleCmd (%)", "throttle", "cmd_latency"], ["ThrottleCmd"]),
        (["u_cmd[0]", "u_cmd[1]"], ["u_cmd_0", "u_cmd_1"]),
        (["Throttle (%)", "steering", "brake_temp"], ["Throttle", "steering"]),
        (["act_speed", "traction", "control_error"], []),
        (["user/angle", "user/throttle", "imu/angle"], ["user_angle", "user_throttle"]),
        (["SteeringAngle", "throttle", "yaw", "angle"], ["SteeringAngle", "throttle"]),
        (["Rud", "Ele", "Thr", "Ail", "Ptch(rad)"], ["Rud", "Ele", "Thr", "Ail"]),
        (["rc_roll", "RC.yaw", "rc_throttle", "roll"], ["rc_roll", "RC_yaw", "rc_throttle"]),
        (["throttle_cmd", "steering", "throttle"], ["throttle_cmd", "steering"]),
        (["steer", "brake", "steering_angle"], ["steer", "brake"]),
        (["ele", "roll", "pitch"], []),
        (["gas", "rc_voltage", "input_current"], []),
    ],
)
def test_init_takes_columns_that_are_named_as_commands(tmp_path, columns, parts):
    commands = {name: np.roll(WAVE, i + 1) for i, name in enumerate(columns)}
    path = write_table(tmp_path / "log.csv", x=WAVE, **commands)
    spec = draft_spec([path]).spec()
    assert list(spec.parts) == parts
    assert sum(sensor.size for sensor in spec.sensors.values()) == 1 + len(columns) - len(parts)
    first = {part: WAVE[-1 - i] for i, part in enumerate(parts)}
    assert columns_of(path, spec)["action"][1] == (first or None)
    assert any(question.policy for question in spec.questions) == bool(parts)


@pytest.mark.parametrize(
    "columns",
    [
        {"x": WAVE, "command": [n % 3 for n in range(60)]},
        {"x": WAVE, "speed_cmd": [*WAVE[1:], math.inf]},
        {"x": WAVE, "speed_cmd": WAVE, "action": ["go", "stop"] * 30},
        {"speed_cmd": WAVE},
    ],
    ids=["codes", "infinite", "discrete", "alone"],
)
def test_a_command_that_cannot_be_the_action_stays_a_sensor(tmp_path, columns):
    spec = draft_spec([write_table(tmp_path / "log.csv", **columns)]).spec()
    assert (spec.parts, spec.sensors.keys()) == ({}, columns.keys() - {"action"})


@pytest.mark.parametrize(
    "command",
    [
        lambda n: {"throttle": WAVE[n], "steering": n % 3 - 1},
        lambda n: {"action.reach": WAVE[n], "action.gripper": n % 2},
        lambda n: {"action": [n % 3 - 1, n % 2]},
        lambda n: {"throttle": 1500 + 400 * WAVE[n], "roll": 1500 - 400 * WAVE[-n]},
    ],
    ids=["keys", "gripper", "gamepad", "pulses"],
)
def test_no_part_of_a_command_stays_among_the_sensors(save, command):
    path = save([{"x": WAVE[n - 1]} | command(n) for n in range(60)])
    assert list(draft_spec([path]).spec().sensors) == ["x"]
    taken = columns_of(path)["action"][6]
    assert list(taken.values()) == np.hstack(list(command(5).values())).tolist()


@pytest.mark.parametrize(
    ("names", "parts"),
    [
        (["hip.pos", "still", "knee.pos"], ["hip_pos", "knee_pos"]),
        ([["hip", "still", "knee"]], ["hip", "knee"]),
        ({"motors": ["hip", "still", "hip"]}, ["hip", "hip_"]),
        ({"hip": 0, "knee": 2, "still": 1}, ["hip", "knee"]),
        (None, ["a0", "a2"]),
    ],
)
def test_init_names_a_lerobot_action_as_its_data_set_does(tmp_path, names, parts):
    action = [[x, 1.0, 100 * x] for x in WAVE]
    blob = parquet(tmp_path / ".blobs/3f9a", state=np.roll(WAVE, 1), action=action)
    (tmp_path / "data/chunk-000").mkdir(parents=True)
    (tmp_path / "data/chunk-000/episode_0.parquet").symlink_to(blob)  # As in the hub's cache.
    (tmp_path / "meta").mkdir()
    write(tmp_path / "meta/info.json", json.dumps({"features": {"action": {"names": names}}}))
    spec = draft_spec([tmp_path]).spec()
    assert spec.parts == dict(zip(parts, [(-1, 1), (-100, 100)], strict=True))
    assert list(columns_of(tmp_path, spec)["action"][2].values()) == [WAVE[1], 100 * WAVE[1]]


def test_init_takes_one_commanding_twist_and_leaves_a_measured_one_a_sensor(tmp_path):
    bag = BagWriter("mcap")
    for step, x in enumerate(WAVE):
        for topic, scale in (("/cmd_vel", 1), ("/cmd_vel_nav", 2), ("/velocity", 3)):
            bag.command(step / 10, scale * x, 0)
            bag.messages[-1] = (step / 10, topic, bag.messages[-1][2])
    path = bag.save(tmp_path)
    draft = draft_spec([path])
    assert list(draft.spec().sensors) == ["velocity_linear_x"]
    assert "further commands beside /cmd_vel): /cmd_vel_nav" in draft.text
    assert columns_of(path)["action"][1:] == [{"linear_x": x} for x in WAVE[:-1]]


def test_drafted_what_ifs_concern_what_the_commands_move_and_get_its_true_value(tmp_path):
    """Each of two speeds goes halfway to its command in a frame. A row's command is yet to act."""
    random = np.random.default_rng(0)
    commands, speeds = random.uniform(-1, 1, (1000, 2)), np.zeros((1000, 2))
    for t in range(999):
        speeds[t + 1] = (speeds[t] + commands[t]) / 2
    columns = dict(zip(["x", "y", "x_cmd", "y_cmd"], [*speeds.T, *commands.T], strict=True))
    path = write_table(tmp_path / "log.csv", noise=random.random(1000), **columns)
    horde("replay", path, "--save", tmp_path / "robot.horde")
    with Horde.load(tmp_path / "robot.horde") as robot:
        asked = [each for each in robot.questions()["questions"] if each["policy"]]
        answers = robot.suppose({"x": 0, "y": 0, "noise": 0.5})["predictions"]
    assert {each["reward"] for each in asked} == {"x", "y"}
    assert len({str(each["policy"]) for each in asked}) == 4
    for each in asked:
        # From rest, the speed after k frames is the command times 1 − ½ᵏ.
        command, gamma = each["policy"][f"{each['reward']}_cmd"], each["discount"]
        exact = command * (1 - (1 - gamma) / (2 - gamma))
        assert answers[each["name"]] == pytest.approx(exact, abs=0.1), each["name"]


def test_a_replay_says_when_the_commands_only_follow_the_state(tmp_path):
    x = np.random.default_rng(0).uniform(-1, 1, 300)
    text = horde("replay", write_table(tmp_path / "log.csv", x=x, cmd=-x), "--rows", 0)
    rows = [line for line in text.splitlines() if line.startswith("x:if_")]
    assert rows
    assert all("no support" in row for row in rows)
    assert "'cmd' is a fixed function of its state" in text


def test_detect_sees_a_motor_that_stops_obeying_its_commands(tmp_path):
    commands, other, noise = np.random.default_rng(0).uniform(-1, 1, (3, 1500))
    speed = commands + noise / 50
    normal = write_table(tmp_path / "normal.csv", speed=speed[:1000], speed_cmd=commands[:1000])
    speed[1300:] = other[1300:]
    log = write_table(tmp_path / "log.csv", speed=speed[1000:], speed_cmd=commands[1000:])
    horde("detect", log, "--normal", normal, "--out", tmp_path / "out.parquet")
    alarm = pyarrow.parquet.read_table(tmp_path / "out.parquet")["alarm"].to_numpy()
    assert (alarm[:300].any(), alarm[350:].all()) == (False, True)
