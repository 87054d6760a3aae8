"""Take the numbers and labels out of a ROS message."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from rosbags.typesys.store import Typestore

_JOINT_FIELDS = ("position", "velocity", "effort")


def flattened(message: Any, types: Typestore, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each number, text and array of numbers under its dotted path."""
    if message.__msgtype__ == "sensor_msgs/msg/JointState":
        # By name, since the order of joints can differ from one message to the next.
        for field in _JOINT_FIELDS:
            for joint, value in zip(message.name, getattr(message, field).tolist(), strict=False):
                yield f"{prefix}{field}.{joint}", value
        return
    for name, _ in types.fielddefs[message.__msgtype__][1]:
        if name == "header":
            continue
        value = getattr(message, name)
        if message.__msgtype__ == "sensor_msgs/msg/LaserScan" and name == "ranges":
            yield prefix + name, _distances(message)
        elif hasattr(value, "__msgtype__"):
            yield from flattened(value, types, f"{prefix}{name}.")
        elif isinstance(value, int | float | str | np.ndarray):
            yield prefix + name, value


def _distances(scan: Any) -> Any:
    """Follow REP 117: +inf is free space as far as the laser sees, and -inf is too near."""
    ranges = scan.ranges.astype(np.float64)
    farthest = scan.range_max if scan.range_max > scan.range_min else np.inf
    invalid = np.isfinite(ranges) & ((ranges < scan.range_min) | (ranges <= 0))
    return np.where(invalid, np.nan, np.clip(ranges, scan.range_min, farthest))
