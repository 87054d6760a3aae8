"""Draft roll, pitch and yaw in the place of a quaternion.

q and -q are one rotation, so its parts may jump with no turn, and their averages mean nothing.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from horde.logs.bags.bag import Bag
from horde.logs.columns import column_reference
from horde.logs.draft.angles import angle_entry
from horde.logs.draft.ranges import usual_range
from horde.logs.draft.survey import Profile, Survey
from hordeclient.resampling.conventions import ANGLES

STILL = 1e-5  # Radians: an angle that moves less shows only rounding.

# A message comes with its angles. A table's are worked out by these, as `euler_angles` does.
_FORMULAS = {
    "roll": "atan2(2 * ({w} * {x} + {y} * {z}), {w}**2 - {x}**2 - {y}**2 + {z}**2)",
    "pitch": "atan2(2 * ({w} * {y} - {x} * {z}), sqrt((({w} + {y})**2 + ({x} - {z})**2)"
    " * (({w} - {y})**2 + ({x} + {z})**2)))",
    "yaw": "atan2(2 * ({w} * {z} + {x} * {y}), {w}**2 + {x}**2 - {y}**2 - {z}**2)",
}
_SQUARED_NORM = "{w}**2 + {x}**2 + {y}**2 + {z}**2"
# The name of the scalar part, around its letter or index, and the letters or indices of all four.
_SPELLINGS = (
    (re.compile(r"(.*)w(\W*)"), "wxyz"),
    (re.compile(r"(.*)W(\W*)"), "WXYZ"),
    (re.compile(r"((?:.*[\W_])?[qQ](?:_d)?[_\[]?)0(\]?)"), "0123"),
)
_COMMAND = {"action", "actions", "cmd", "command", "commanded"}


def take_rotations(
    free: dict[str, Profile], survey: Survey, left_out: dict[str, list[str]]
) -> Iterator[tuple[str, Any, str]]:
    """Take quaternions out of the free columns. Yield each angle's name, entry and source."""
    is_bag = isinstance(survey.recordings[0], Bag)
    for stem, parts in list(_quaternions(free)):
        has_own = is_bag and all(_is_in_radians(free.get(stem + angle)) for angle in ANGLES)
        own = {angle: free.pop(stem + angle) for angle in ANGLES} if has_own else {}
        if _COMMAND.intersection(parts[0].words):  # It is taken as it was given.
            continue
        angles = own or _worked_out(parts, survey)
        if not any(len(profile.values.values) for profile in angles.values()):
            continue
        left_out["a quaternion, whose angles are taken"] += [free.pop(p.name).name for p in parts]
        for angle, profile in angles.items():
            span = usual_range([profile.values], [])
            if span is None or profile.values.high - profile.values.low < STILL:
                left_out["never changes"].append(stem + angle)
            elif angle == "yaw":  # It may wrap another day, if it did not here.
                yield stem + angle, {"angle": "radians"}, profile.name
            else:
                source, profile.name = profile.name, stem + angle
                yield stem + angle, angle_entry([profile]) or list(span), source


def _quaternions(columns: dict[str, Profile]) -> Iterator[tuple[str, list[Profile]]]:
    """Yield what its angles' names begin with, and the columns of each that may be one."""
    for name, profile in columns.items():
        if profile.lengths == {4} and f"{name}.yaw" in columns:
            yield f"{name}.", [profile]
        for pattern, axes in _SPELLINGS:
            if match := pattern.fullmatch(name):
                parts = [columns.get(match[1] + axis + match[2]) for axis in axes]
                if all(part and part.kind == "number" for part in parts):
                    stem = match[1].rstrip("._[( ")
                    yield stem and f"{stem}.", list(filter(None, parts))


def _is_in_radians(column: Profile | None) -> bool:
    return column is not None and max(-column.values.low, column.values.high) <= np.pi


def _worked_out(parts: list[Profile], survey: Survey) -> dict[str, Profile]:
    """Return the angles of four columns, if they have length 1 wherever they are filled in."""
    if len(parts) < 4:
        return {}
    names = dict(zip("wxyz", (column_reference(part.name) for part in parts), strict=True))
    norms = survey.profile_of(_SQUARED_NORM.format(**names)).values.values
    if not norms.any() or np.mean(np.abs(norms[norms > 0] - 1) < 0.05) < 0.95:
        return {}
    return {angle: survey.profile_of(text.format(**names)) for angle, text in _FORMULAS.items()}
