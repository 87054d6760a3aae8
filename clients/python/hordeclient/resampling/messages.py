"""Take the numbers and labels out of a message, whichever library decoded it."""

import array
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from hordeclient.resampling.conventions import interpret

# The names and values of a structure's members, or None for anything that is not a structure.
Members = Callable[[Any], Iterable[tuple[str, Any]] | None]

MAX_ARRAY = 1 << 16
MAX_BYTES = 4096  # Longer arrays of bytes are pictures and maps.
JOINT_FIELDS = ("position", "velocity", "effort")
# Commands that come plain or stamped, and the member in which the stamped type holds the plain one.
COMMANDS = {"Twist": "twist", "AckermannDrive": "drive"}


@dataclass(slots=True)
class Message:
    """A message's numbers, text and arrays of numbers, by their dotted paths.

    A path may also be written after `prefix`: the frame's name, which tells apart the sources that
    share a topic, or for a command the member of its stamped type.
    """

    fields: dict[str, Any]
    prefix: str = ""
    is_command: bool = False
    unread: tuple[str, ...] = ()  # Paths that hold anything else.
    # Equal for messages of which the newer replaces the whole of the older.
    source: Hashable = field(init=False)

    def __post_init__(self) -> None:
        self.source = self.prefix, frozenset(self.fields)

    def find(self, path: str) -> str | None:
        """Return the key in `fields` that a path means."""
        if path not in self.fields:
            path = path.removeprefix(self.prefix)
        return path if path in self.fields else None


def read_message(content: Any, msgtype: str, members: Members) -> Message:
    """Flatten a decoded message. Content that is no structure becomes the field `data`."""
    top = dict(found) if (found := members(content)) is not None else {"data": content}
    wrapper = COMMANDS.get(msgtype.rpartition("/")[2].removesuffix("Stamped"))
    if wrapper and (inner := members(top.get(wrapper))) is not None:
        top = dict(inner)
    header = dict(members(top.get("header")) or ())
    frames = (header.get("frame_id", top.get("frame_id")), top.get("child_frame_id"))
    prefix = "".join(prefix_of(frame) for frame in frames if isinstance(frame, str))
    fields: dict[str, Any] = {}
    unread: list[str] = []
    _flatten(top, "", members, fields, unread)
    interpret(fields, msgtype)
    if wrapper:
        prefix = f"{wrapper}."
    return Message(fields, prefix, wrapper is not None, tuple(unread))


@lru_cache(maxsize=1024)
def prefix_of(source: str) -> str:
    """Spell a source's name so that an expression can hold it: `sonar/front` → `sonar_front.`"""
    word = re.sub(r"\W+", "_", source).strip("_")
    return word and f"{word}."


def dict_members(value: Any) -> Iterable[tuple[str, Any]] | None:
    return value.items() if isinstance(value, dict) else None


def _flatten(
    structure: dict[str, Any],
    path: str,
    members: Members,
    fields: dict[str, Any],
    unread: list[str],
) -> None:
    structure.pop("header", None)
    if "name" in structure and (joints := dict(joints_by_name(structure))):
        names = set(structure.pop("name")) - {""}
        for group in JOINT_FIELDS:  # Values without a name of their own stay, and go by index.
            if _is_list(structure.get(group)) and len(structure[group]) <= len(names):
                del structure[group]
        structure |= joints
    for name, value in structure.items():
        if value is None or isinstance(value, (float, int, str)):
            fields[path + name] = value
        elif (inner := members(value)) is not None:
            _flatten(dict(inner), f"{path}{name}.", members, fields, unread)
        elif (numbers := _numbers(value)) is None:
            unread.append(path + name)
        else:
            fields[path + name] = numbers


def joints_by_name(state: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield a JointState's values as `position.knee`, since its joints may come in any order."""
    names = state.get("name")
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        for group in JOINT_FIELDS:
            values = _numbers(state.get(group))
            if values is not None:
                named = zip(names, values.tolist(), strict=False)
                yield from ((f"{group}.{name}", value) for name, value in named if name)


def _is_list(value: Any) -> bool:
    return isinstance(value, (np.ndarray, array.array, list))


def _numbers(value: Any) -> Any:
    if not _is_list(value):
        return None
    if len(value) > (MAX_BYTES if getattr(value, "itemsize", 8) == 1 else MAX_ARRAY):
        return None
    try:
        return np.array(value, np.float64).ravel()
    except (TypeError, ValueError, OverflowError):
        return None
