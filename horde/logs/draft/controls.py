"""Tell by their names which columns are a driver's or a pilot's controls."""

import re
from collections.abc import Sequence

from horde.logs.draft.survey import Profile, words_of

CONTROLS = {
    "throttle": ("throttle", "thr", "gas", "accelerator"),
    "brake": ("brake", "brk"),
    "steering": ("steering", "steer"),
    "clutch": ("clutch",),
    "roll": ("aileron", "ail"),
    "pitch": ("elevator", "elev", "ele"),
    "yaw": ("rudder", "rud"),
    "collective": ("collective",),
    "gripper": ("gripper",),
}
_AXES = {word: axis for axis, words in CONTROLS.items() for word in words}
# These are measured, unless the name says that someone gave them, as in `user/angle`.
_MOTIONS = {word: word for word in ("roll", "pitch", "yaw", "x", "y", "z", "r")}
_MOTIONS |= {"thrust": "throttle", "turn": "steering", "angle": "steering"}
_OPERATOR = {"user", "pilot", "driver", "rc", "stick", "joy", "joystick", "manual", "teleop"}
_OPERATOR |= {"input", "control", "ctrl"}
_QUALIFIERS = {"angle", "position", "pos", "pedal", "ped", "wheel", "left", "right", "setpoint"}
_QUALIFIERS |= {"pct", "percent", "deg", "rad", "norm", "pwm", "us", "raw", "axis", "pressure"}
_PLAIN = re.compile(r"(?i)(.*[./])?(throttle|brake|steer|steering)(_?\d+| *[(\[].*)?")


def axis_of(column: Profile) -> str | None:
    """Return what a command acts on, if its name says."""
    return next((table[w] for table in (_AXES, _MOTIONS) for w in column.words if w in table), None)


def is_plain(column: Profile) -> bool:
    return bool(_PLAIN.fullmatch(column.name.strip()))


def operator_controls(columns: Sequence[Profile]) -> list[Profile]:
    """Return the best-named for each axis. A name that leaves doubt counts only beside another."""
    has_pulses = any(is_plain(column) and _is_a_pulse(column) for column in columns)
    ranks = {column: rank for column in columns if (rank := _rank(column, has_pulses))}
    best = [
        column
        for column, rank in ranks.items()
        if rank == max(each for other, each in ranks.items() if axis_of(other) == axis_of(column))
    ]
    is_a_set = len(set(map(axis_of, best))) > 1
    return best if is_a_set else [column for column in ranks if is_plain(column)]


def _rank(column: Profile, has_pulses: bool) -> int:
    """Return 3 for `rc_throttle`, 2 for `throttle`, 1 for `throttle_position`, or else 0."""
    bare = re.split(r"[./]", re.sub(r"[(\[].*", "", column.name))[-1]  # Without group and unit.
    own = set(words_of(bare))
    rest = own - _OPERATOR - _QUALIFIERS
    if len(rest) > 1 or "gripper" in rest or not axis_of(column):
        return 0
    if _OPERATOR & set(column.words) and (rest or own & {"angle"}) and rest <= {*_AXES, *_MOTIONS}:
        return 3
    if is_plain(column):
        return 2
    is_stick = has_pulses and _is_a_pulse(column) and rest & _MOTIONS.keys()
    return int(bool(rest & _AXES.keys() or is_stick))


def _is_a_pulse(column: Profile) -> bool:
    """A radio's channels are pulses of 1,000 to 2,000 µs."""
    return bool(800 <= column.values.low <= column.values.high <= 2200)
