"""One robot's messages, with all that makes resampling hard."""

import math
import random

import numpy as np

from tests.ros.rig import jazzy_bag

LATCHED = ["/mode"]


def messages(seconds=12):
    """Uneven rates, shared topics, a late joint, a slow topic, a dropout and a pause of all."""
    bag, chance = jazzy_bag(), random.Random(0)

    def times(hz, start=0.01):
        steady = np.arange(start, seconds, 1 / hz)
        jittered = (round(t + chance.uniform(0, 0.4 / hz), 3) for t in steady)
        return [t if t < 0.6 * seconds else t + 20 for t in jittered]

    bag.mode(0, "idle")
    bag.mode(4, "drive")
    for t in times(10):
        bag.joints(t, hip=math.sin(t), **({"tool": math.cos(t)} if t > 3 else {}))
        if not 2 < t < 3.5:
            bag.command(t, chance.choice([0, 0.2]), chance.choice([-1, 0, 0, 1]), stamped=True)
    for t in times(4):
        bag.joints(t, gripper=chance.random())
        bag.scan(
            t, [chance.choice([math.inf, math.nan, 1, 2, 3, 9]) for _ in range(40 + int(t) % 3)]
        )
        for frame in ("front", "rear"):
            bag.sonar(t, chance.choice([math.inf, -math.inf, 1.1, 2.2, 65.535]), frame)
        bag.imu(t, (0, 0, math.sin(t), math.cos(t)), t, has_orientation=not 4 < t < 5)
        bag.fix(t, *((-1, 0) if 1 < t < 2 else (0, 48 + t / 100)))
    for t in times(0.7):
        bag.number(t, chance.choice([12.1, 12.2, 12.3, -1]))
    bag.messages.sort(key=lambda entry: entry[0])
    return bag


# As a person would write it, with no `stale`.
SPEC = {
    "rate_hz": 7,
    "sensors": {
        "volts": [12, 13],
        "arm": {"range": [-1, 1], "size": 3},
        "near": {"range": [0, 5], "size": 4},
        "closing": [-4, 4],
        "turn": [-1, 1],
        "heading": {"angle": "radians"},
        "north": [48, 49],
        "mode": {"values": ["Idle", "Drive"]},
    },
    "actions": ["left", "forward", "stop"],
    "log": {
        "missing": {"/base/volts/data": [-1]},
        "sensors": {
            "volts": "/base/volts/data",
            "arm": ["joints.position.hip", "joints.position.tool", "joints.position.gripper * 2"],
            "near": {"topic": "scan", "field": "ranges", "sectors": 4},
            "closing": "prev(sonar.front.range, 2) - min(sonar.front.range, sonar.rear.range)",
            "turn": "ema(cmd_vel.twist.angular.z, 0.5)",
            "heading": "imu.orientation.yaw",
            "north": "fix.latitude",
            "mode": {"topic": "/mode", "field": "data"},
        },
        "action": '"left" if cmd_vel.angular.z > 0 else\n'
        '"forward" if cmd_vel.linear.x > 0 and mode.data == "drive" else "stop"',
        "reset": "mode.data != prev(mode.data)",
        "terminal": "sonar.rear.range < 0.3 and cmd_vel.angular.z < 0",
    },
    "questions": [{"name": "arm[0]@1s", "reward": "arm[0]", "horizon": 1, "average": True}],
}


def comparable(frame):
    """The same form for a frame as it is made and as it is stored."""

    def reading(value):
        if value is None or isinstance(value, str):
            return value
        numbers = [None if x is None or x != x else x for x in np.ravel(value).tolist()]
        return numbers if any(x is not None for x in numbers) else None

    obs = {name: reading(value) for name, value in frame["obs"].items()}
    fields = {name: frame.get(name) or None for name in ("time", "action", "reset", "terminal")}
    return {name: value for name, value in obs.items() if value is not None} | fields
