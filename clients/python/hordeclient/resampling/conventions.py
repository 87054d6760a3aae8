"""What the fields of ROS's and PX4's messages say about each other.

A reading that its own message marks invalid becomes NaN, and a quaternion gains its angles. Most
rules go by the names of fields, so they also hold in JSON, and in types that copy standard ones.
Which fields a message has never depends on their values.
"""

import math
import operator
import re
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Any

import numpy as np

Fields = dict[str, Any]
Rule = Callable[[Fields], None]

PX4 = "px4_msgs/"
ANGLES = ("roll", "pitch", "yaw")

_LAT_LON = "lat lon latitude longitude latitude_deg longitude_deg"
_ALTITUDE = "alt alt_ellipsoid altitude altitude_msl_m altitude_ellipsoid_m"
_NED_VELOCITY = "vel_n_m_s vel_e_m_s vel_d_m_s"
_FIX = f"{_LAT_LON} {_ALTITUDE} {_NED_VELOCITY} vel_m_s cog_rad track speed climb"
# A field, the values of it that void other fields, and those. `X_valid` also voids X, unlisted.
_MARKS: list[tuple[str, Callable[[Any], Any], str]] = [
    ("status.status", lambda status: status < 0, _FIX),
    ("fix_type", lambda dimensions: dimensions < 2, _FIX),
    ("fix_type", lambda dimensions: dimensions == 2, _ALTITUDE),
    ("signal_quality", lambda quality: quality == 0, "current_distance"),
    ("accelerometer_timestamp_relative", lambda age: age == 2**31 - 1, "accelerometer_m_s2"),
]
_FLAGS = {
    "xy_valid": "x y",
    "v_xy_valid": "vx vy",
    "v_z_valid": "vz z_deriv",
    "xy_global": "ref_lat ref_lon",
    "z_global": "ref_alt",
    "lat_lon_valid": _LAT_LON,
    "alt_valid": _ALTITUDE,
    "vel_ned_valid": _NED_VELOCITY,
    "position_valid": "position x y z",
    "velocity_valid": "velocity vx vy vz",
}
_IMU = ("orientation", "angular_velocity", "linear_acceleration")
# What PX4's battery_status holds in place of a reading.
_UNKNOWN = dict.fromkeys(("current_a", "current_filtered_a", "current_average_a"), -1)
_UNKNOWN |= dict.fromkeys(("average_current_a", "discharged_mah", "remaining", "scale"), -1)
_UNKNOWN |= dict.fromkeys(("voltage_v", "voltage_filtered_v"), 0)
_ABOUT_THE_MESSAGE = re.compile(r"valid$|stamp")


def interpret(fields: Fields, msgtype: str) -> None:
    """Change a flattened message's fields to what they mean."""
    for rule in _rules(msgtype, tuple(fields)):
        try:
            rule(fields)
        except (TypeError, ValueError, IndexError, OverflowError):
            continue  # The fields have the usual names, but hold something else.


def euler_angles(w: float, x: float, y: float, z: float) -> tuple[float, float, float]:
    """Return roll, pitch and yaw as in REP 103. They are the same for q and -q."""
    norm = w * w + x * x + y * y + z * z
    if not 0.8 < norm < 1.2:  # It was never filled in, or is no rotation.
        return math.nan, math.nan, math.nan
    return (
        math.atan2(2 * (w * x + y * z), w * w - x * x - y * y + z * z),
        math.asin(min(max(2 * (w * y - x * z) / norm, -1), 1)),
        math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z),
    )


@lru_cache(maxsize=1024)
def _rules(msgtype: str, paths: tuple[str, ...]) -> list[Rule]:
    """Angles come last, since an invalid quaternion has none."""
    rules: list[Rule] = []
    rotations: list[Rule] = []
    known = set(paths)
    for path in paths:
        name = path.rpartition(".")[2]
        at = path.removesuffix(name)  # The structure that holds it.
        rules += _validity_rules(paths, at, name)
        if name == "ranges" and {f"{at}range_min", f"{at}range_max"} <= known:
            rules.append(partial(_bound_scan, at))
        elif name == "range" and {f"{at}min_range", f"{at}max_range"} <= known:
            rules.append(partial(_bound_range, path, f"{at}min_range", f"{at}max_range"))
        elif name == "current_distance" and {f"{at}min_distance", f"{at}max_distance"} <= known:
            rules.append(partial(_bound_range, path, f"{at}min_distance", f"{at}max_distance"))
        elif name == "w" and {at + axis for axis in "xyz"} <= known:
            if known.isdisjoint(at + angle for angle in ANGLES):
                rotations.append(partial(_add_angles, at, [at + axis for axis in "wxyz"]))
        elif not msgtype.startswith(PX4):
            continue
        elif name in ("q", "q_d"):
            rotations.append(partial(_add_angles, f"{path}.", [path]))
        elif name == "control" and msgtype.endswith(("ActuatorMotors", "ActuatorServos")):
            rules.append(partial(_stop_actuators, path))
        elif name in _UNKNOWN and msgtype.endswith("BatteryStatus"):
            rules.append(partial(_void_if, path, partial(operator.eq, _UNKNOWN[name]), [path]))
    return rules + rotations


def _validity_rules(paths: tuple[str, ...], at: str, name: str) -> Iterable[Rule]:
    path, marks = at + name, []
    for end, is_invalid, names in _MARKS:
        if f".{path}".endswith(f".{end}"):
            marks.append((is_invalid, _within(paths, path.removesuffix(end), names)))
    if (subject := name.removesuffix("_covariance")) != name and subject in _IMU:
        marks.append((lambda matrix: matrix[0] == -1, _within(paths, at, subject)))
    if name in ("valid", "is_valid"):
        inside = (each for each in paths if each.startswith(at))
        marks.append((_is_false, [each for each in inside if not _ABOUT_THE_MESSAGE.search(each)]))
    elif name in _FLAGS or name.endswith("_valid"):
        marks.append((_is_false, _within(paths, at, _FLAGS.get(name, name.removesuffix("_valid")))))
    return (partial(_void_if, path, is_invalid, voided) for is_invalid, voided in marks if voided)


def _within(paths: tuple[str, ...], at: str, names: str) -> list[str]:
    """Return the paths that are these members of a structure, or lie inside them."""
    starts = tuple(f"{at}{name}." for name in names.split())
    return [path for path in paths if f"{path}.".startswith(starts)]


def _is_false(flag: Any) -> bool:
    return isinstance(flag, (int, float)) and not flag


def _void_if(
    mark: str, is_invalid: Callable[[Any], Any], voided: list[str], fields: Fields
) -> None:
    if is_invalid(fields[mark]):
        for path in voided:
            if isinstance(fields[path], (int, float, np.ndarray)):
                fields[path] = fields[path] * math.nan


def _bound_scan(at: str, fields: Fields) -> None:
    """Follow REP 117: +inf is free space as far as the sensor sees, and -inf is too near."""
    ranges, low, high = (fields[at + name] for name in ("ranges", "range_min", "range_max"))
    if isinstance(ranges, np.ndarray):
        bounded = np.clip(ranges, low, high if high > low else np.inf)
        invalid = np.isfinite(ranges) & ((bounded != ranges) | (ranges <= 0))
        fields[at + "ranges"] = np.where(invalid, np.nan, bounded)


def _bound_range(path: str, least: str, most: str, fields: Fields) -> None:
    distance, low, high = fields[path], fields[least], fields[most]
    if math.isinf(distance) and high > 0:
        # A switch has one distance for both bounds, so "something is there" reads 0.
        fields[path] = high if distance > 0 else low if low < high else 0.0
    elif distance < low or distance > high > 0:
        fields[path] = math.nan


def _stop_actuators(path: str, fields: Fields) -> None:
    """NaN is a command: it stops a motor, and disarms a servo, which by default then centres."""
    fields[path] = np.where(np.isnan(fields[path]), 0.0, fields[path])


def _add_angles(at: str, parts: list[str], fields: Fields) -> None:
    """The parts are w, x, y and z, or one array of them."""
    values = [fields[path] for path in parts] if parts[1:] else fields[parts[0]]
    angles = euler_angles(*(math.nan if x is None else float(x) for x in values))
    fields.update(zip([at + name for name in ANGLES], angles, strict=True))
