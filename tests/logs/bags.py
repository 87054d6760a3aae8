"""Write recordings of messages, with their formats' own libraries where those can."""

import struct

import mcap.writer
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import (
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.typesys import Stores, get_typestore

START = 1_700_000_000
_ANY = QosTime(0, 0)
LATCHED = Qos(
    QosHistory.KEEP_LAST,
    1,
    QosReliability.RELIABLE,
    QosDurability.TRANSIENT_LOCAL,
    _ANY,
    _ANY,
    QosLiveliness.AUTOMATIC,
    _ANY,
    False,
)


class BagWriter:
    def __init__(self, kind, ros2=Stores.ROS2_HUMBLE):
        self.kind = kind
        self.store = get_typestore(Stores.ROS1_NOETIC if kind == "bag" else ros2)
        self.messages = []

    def make(self, msgtype, *fields):
        return self.store.types[msgtype.replace("/", "/msg/")](*fields)

    def header(self, frame=""):
        sequence = [0] if self.kind == "bag" else []
        return self.make(
            "std_msgs/Header", *sequence, self.make("builtin_interfaces/Time", 0, 0), frame
        )

    def number(self, seconds, value):
        self.messages.append((seconds, "/base/volts", self.make("std_msgs/Float64", value)))

    def command(self, seconds, speed, turn, stamped=False, frame=""):
        vectors = [self.make("geometry_msgs/Vector3", *v) for v in ((speed, 0, 0), (0, 0, turn))]
        message = self.make("geometry_msgs/Twist", *vectors)
        if stamped:
            message = self.make("geometry_msgs/TwistStamped", self.header(frame), message)
        self.messages.append((seconds, "/cmd_vel", message))

    def sonar(self, seconds, distance, frame="", limits=(0.25, 4)):
        variance = [0] if len(self.store.fielddefs["sensor_msgs/msg/Range"][1]) > 6 else []
        fields = (self.header(frame), 0, 0.5, *limits, distance, *variance)
        message = self.make("sensor_msgs/Range", *fields)
        self.messages.append((seconds, "/sonar", message))

    def mode(self, seconds, text):
        self.messages.append((seconds, "/mode", self.make("std_msgs/String", text)))

    def scan(self, seconds, ranges):
        limits, arrays = (0, 6, 0, 0, 0, 0.25, 5), (np.float32(ranges), np.float32([]))
        message = self.make("sensor_msgs/LaserScan", self.header(), *limits, *arrays)
        self.messages.append((seconds, "/scan", message))

    def joints(self, seconds, *unnamed, frame="", **positions):
        arrays = (np.float64([*positions.values(), *unnamed]), np.float64([]), np.float64([]))
        message = self.make("sensor_msgs/JointState", self.header(frame), list(positions), *arrays)
        self.messages.append((seconds, "/joints", message))

    def _along_x(self, value, kind="Vector3"):
        return self.make(f"geometry_msgs/{kind}", value, 0, 0)

    def imu(self, seconds, quaternion, spin, has_orientation=True):
        """A quaternion is (x, y, z, w)."""
        known = np.zeros(9)
        orientation = self.make("geometry_msgs/Quaternion", *quaternion)
        fields = [orientation, known if has_orientation else np.float64([-1, *known[1:]])]
        fields += [self._along_x(spin), known, self._along_x(-spin), known]
        message = self.make("sensor_msgs/Imu", self.header("imu"), *fields)
        self.messages.append((seconds, "/imu", message))

    def odometry(self, seconds, quaternion, speed):
        orientation = self.make("geometry_msgs/Quaternion", *quaternion)
        pose = self.make("geometry_msgs/Pose", self._along_x(0, "Point"), orientation)
        twist = self.make("geometry_msgs/Twist", self._along_x(speed), self._along_x(0))
        fields = (
            self.make("geometry_msgs/PoseWithCovariance", pose, np.zeros(36)),
            self.make("geometry_msgs/TwistWithCovariance", twist, np.zeros(36)),
        )
        message = self.make("nav_msgs/Odometry", self.header("odom"), "base", *fields)
        self.messages.append((seconds, "/odom", message))

    def fix(self, seconds, status, latitude):
        fields = (self.make("sensor_msgs/NavSatStatus", status, 1), latitude, 0, 0, np.zeros(9), 0)
        message = self.make("sensor_msgs/NavSatFix", self.header(), *fields)
        self.messages.append((seconds, "/fix", message))

    def save(self, folder, latched=(), compression=None):
        if self.kind == "bag":
            path, serialize = folder / "run.bag", self.store.serialize_ros1
            writer = rosbag1.Writer(path)
        else:
            path, serialize = folder / "run", self.store.serialize_cdr
            plugin = rosbag2.StoragePlugin["MCAP" if self.kind == "mcap" else "SQLITE3"]
            writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
            if compression:
                writer.set_compression(
                    rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD
                )
        with writer:
            connections = {}
            for seconds, topic, message in sorted(self.messages, key=lambda entry: entry[0]):
                msgtype = message.__msgtype__
                if (topic, msgtype) not in connections:
                    options = {"typestore": self.store}
                    if topic in latched:
                        options |= (
                            {"latching": 1}
                            if self.kind == "bag"
                            else {"offered_qos_profiles": [LATCHED]}
                        )
                    connections[topic, msgtype] = writer.add_connection(topic, msgtype, **options)
                writer.write(
                    connections[topic, msgtype], nanoseconds(seconds), serialize(message, msgtype)
                )
        return path


def write_mcap(path, channels, **options):
    """`channels` maps (topic, encoding, type, schema's encoding, schema) to [(seconds, bytes)]."""
    with path.open("wb") as file:
        writer = mcap.writer.Writer(file, **options)
        writer.start()
        for (topic, encoding, *schema), messages in channels.items():
            key = writer.register_schema(*schema) if schema else 0
            channel = writer.register_channel(topic, encoding, key)
            for seconds, data in messages:
                writer.add_message(channel, nanoseconds(seconds), data, 0)
        writer.finish()
    return path


def nanoseconds(seconds):
    return START * 10**9 + round(seconds * 1e9)


def write_px4_log(path, **topics):
    """Each topic is a list of messages, as maps. Without a `timestamp`, they come at 10 Hz."""
    formats, messages = [], []
    for name, rows in topics.items():
        sizes = {key: np.shape(x) for key, x in rows[0].items() if key != "timestamp"}
        fields = "".join(f"double{list(size) or ''} {key};" for key, size in sizes.items())
        formats.append(f"{name}:uint64_t timestamp;{fields}")
        for step, row in enumerate(rows):
            stamp = struct.pack("<Q", row.get("timestamp", 10**6 + step * 10**5))
            numbers = np.hstack([row[key] for key in sizes]).astype("<f8")
            messages.append((name, 0, stamp + numbers.tobytes()))
    return write_ulog(path, 10**6, formats, messages)


def write_ulog(path, start, formats, messages):
    """`messages` are (name, instance, bytes), laid out as PX4's description of the format says."""

    def record(kind, body):
        return struct.pack("<HB", len(body), ord(kind)) + body

    data = b"ULog\x01\x12\x35\x01" + struct.pack("<Q", start)
    data += b"".join(record("F", text.encode()) for text in formats)
    ids = list(dict.fromkeys((name, instance) for name, instance, _ in messages))
    for key, (name, instance) in enumerate(ids):
        data += record("A", struct.pack("<BH", instance, key) + name.encode())
    for name, instance, body in messages:
        data += record("D", struct.pack("<H", ids.index((name, instance))) + body)
    path.write_bytes(data)
    return path
