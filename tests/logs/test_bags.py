"""ROS bags, written here with `rosbags`."""

import math

import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from horde.errors import InvalidInput
from horde.logs.draft import draft_spec
from tests.logs.tools import frames_of, horde, write

START = 1_700_000_000


class BagWriter:
    def __init__(self, kind):
        self.kind = kind
        self.store = get_typestore(Stores.ROS1_NOETIC if kind == "bag" else Stores.ROS2_HUMBLE)
        self.messages = []

    def make(self, msgtype, *fields):
        return self.store.types[msgtype.replace("/", "/msg/")](*fields)

    def header(self):
        sequence = [0] if self.kind == "bag" else []
        return self.make(
            "std_msgs/Header", *sequence, self.make("builtin_interfaces/Time", 0, 0), ""
        )

    def number(self, seconds, value):
        self.messages.append((seconds, "/base/volts", self.make("std_msgs/Float64", value)))

    def command(self, seconds, speed, turn):
        vectors = [self.make("geometry_msgs/Vector3", *v) for v in ((speed, 0, 0), (0, 0, turn))]
        self.messages.append((seconds, "/cmd_vel", self.make("geometry_msgs/Twist", *vectors)))

    def scan(self, seconds, ranges):
        limits, arrays = (0, 6, 0, 0, 0, 0.25, 5), (np.float32(ranges), np.float32([]))
        message = self.make("sensor_msgs/LaserScan", self.header(), *limits, *arrays)
        self.messages.append((seconds, "/scan", message))

    def joints(self, seconds, **positions):
        arrays = (np.float64(list(positions.values())), np.float64([]), np.float64([]))
        message = self.make("sensor_msgs/JointState", self.header(), list(positions), *arrays)
        self.messages.append((seconds, "/joints", message))

    def save(self, folder):
        if self.kind == "bag":
            path, serialize = folder / "run.bag", self.store.serialize_ros1
            writer = rosbag1.Writer(path)
        else:
            path, serialize = folder / "run", self.store.serialize_cdr
            plugin = rosbag2.StoragePlugin["MCAP" if self.kind == "mcap" else "SQLITE3"]
            writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
        with writer:
            connections = {}
            for seconds, topic, message in sorted(self.messages, key=lambda entry: entry[0]):
                msgtype = message.__msgtype__
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, msgtype, typestore=self.store)
                time = START * 10**9 + round(seconds * 1e9)
                writer.write(connections[topic], time, serialize(message, msgtype))
        return path


@pytest.fixture(params=["bag", "mcap", "db3"])
def bag(request):
    return BagWriter(request.param)


def test_topics_are_resampled_and_held_until_stale(bag, tmp_path):
    for step in range(29):
        bag.number(step / 40, step)
    bag.command(0.05, 1, 0)
    bag.command(0.55, 1, 2)
    spec = {
        "rate_hz": 10,
        "sensors": {"volts": {}, "turn": {}},
        "actions": ["left", "forward"],
        "log": {
            "sensors": {
                "volts": {"topic": "/base/volts", "field": "data"},
                "turn": "/cmd_vel/angular.z",
            },
            "action": '"left" if cmd_vel.angular.z > 1 else "forward"',
            "stale": {"/cmd_vel": 0.3},
        },
    }
    frames = frames_of(bag.save(tmp_path), spec)
    assert [f["time"] - START for f in frames] == pytest.approx(np.arange(8) / 10, abs=1e-6)
    assert [f["obs"]["volts"] for f in frames] == [0, 4, 8, 12, 16, 20, 24, 28]
    assert [f["obs"]["turn"] for f in frames] == [None, 0, 0, 0, None, None, 2, 2]
    assert [f["action"] for f in frames] == [None, None, *["forward"] * 3, None, None, "left"]


def test_scans_of_varying_length_give_the_nearest_in_each_sector(bag, tmp_path):
    bag.scan(0, [3, 2, 1, 4])
    bag.scan(1, [math.inf, math.inf, math.inf, math.nan, 0, 2])
    bag.scan(2, [math.nan, math.nan, 3, -math.inf])
    source = {"topic": "/scan", "field": "ranges", "sectors": 2}
    spec = {"rate_hz": 1, "sensors": {"near": {"size": 2}}, "log": {"sensors": {"near": source}}}
    path = bag.save(tmp_path)
    assert [f["obs"]["near"] for f in frames_of(path, spec)] == [[2, 1], [5, 2], [None, 0.25]]
    del source["sectors"]
    with pytest.raises(InvalidInput, match=r"frame 1, column 'scan\.ranges'.*`sectors`"):
        frames_of(path, spec)


def test_joints_go_by_name_and_a_long_pause_gives_no_frames(bag, tmp_path):
    bag.joints(0, hip=1, knee=2)
    bag.joints(1, knee=4, hip=3)
    bag.joints(1e7, hip=5, knee=6)
    log = {"sensors": {"knee": {"topic": "/joints", "field": "position.knee"}}, "stale": 0.5}
    frames = frames_of(bag.save(tmp_path), {"rate_hz": 1, "sensors": {"knee": {}}, "log": log})
    assert [(f["time"] - START, f["obs"]["knee"]) for f in frames] == [(0, 2), (1, 4), (1e7, 6)]


def test_a_bag_replays_with_no_spec(bag, tmp_path):
    for step in range(100):
        bag.number(step / 20, math.sin(step))
        bag.command(step / 20, step % 2 / 5, [0, 0, 0, 1, -1][step % 5])
        if step % 4 == 0:
            bag.scan(step / 20, 1 + (np.arange(50 + step % 3) + step) % 30 / 10)
    path = bag.save(tmp_path)
    spec = draft_spec([path]).spec()
    assert spec.rate_hz == 20
    assert spec.sensors["scan_ranges"].size == 12
    actions = [frame["action"] for frame in frames_of(path, spec)[:6]]
    assert actions == [None, "stop", "forward", "stop", "left", "right"]
    assert "learned from 100 frames" in horde("replay", path)


@pytest.mark.parametrize("name", ["run.bag", "run.mcap", "run.db3"])
def test_a_damaged_bag_is_refused(tmp_path, name):
    with pytest.raises(InvalidInput, match="cannot be read as a bag"):
        draft_spec([write(tmp_path / name, bytes(range(256)))])
