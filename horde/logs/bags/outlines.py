"""Tell which of a channel's ROS messages have the same fields, without decoding them.

A message's outline is its size, its text and the lengths of its lists. Two messages with one
outline differ only in their numbers, and most channels have very few outlines.
"""

import struct
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype

MAX_LAYOUTS = 8  # That are tried on a message, among those of its size.
_FILLER = "structure_needs_at_least_one_member"  # A byte in CDR, and nothing in ROS 1.


class Outlines:
    """`definitions` are a type store's. CDR aligns each number to its size, and ROS 1 does not."""

    def __init__(self, definitions: Mapping[str, Any], msgtype: str, is_cdr: bool) -> None:
        self._definitions, self._msgtype, self._is_cdr = definitions, msgtype, is_cdr
        self._layouts: dict[int, dict[str, struct.Struct]] = {}  # By the size of their messages.

    def candidates(self, raw: bytes) -> list[Hashable]:
        """If `learn` has returned this message's outline before, it is among these."""
        layouts = self._layouts.get(len(raw))
        return [(each, each.unpack_from(raw)) for each in layouts.values()] if layouts else []

    def learn(self, raw: bytes) -> Hashable | None:
        """Return the outline of a message that is known to be sound, if there is room for it."""
        layouts = self._layouts.setdefault(len(raw), {})
        walk = _Walk(self._definitions, raw, self._is_cdr)
        walk.value(Nodetype.NAME, self._msgtype)
        if walk.format not in layouts and len(layouts) == MAX_LAYOUTS:
            return None
        layout = layouts.setdefault(walk.format, struct.Struct(walk.format))
        return layout, layout.unpack_from(raw)


class _Walk:
    """Goes through a message, and writes the `struct` format that picks out its outline."""

    def __init__(self, definitions: Mapping[str, Any], raw: bytes, is_cdr: bool) -> None:
        self._definitions, self._raw, self._is_cdr = definitions, raw, is_cdr
        self._length = struct.Struct(">I" if is_cdr and not raw[1] else "<I")
        self.format, self._kept, self._at = "", 0, 0
        self._keep(4 if is_cdr else 0)  # CDR begins with its byte order.

    def value(self, kind: Nodetype, details: Any, count: int = 1) -> None:
        if kind in (Nodetype.ARRAY, Nodetype.SEQUENCE):
            (inner, its_details), length = details
            self.value(inner, its_details, length if kind == Nodetype.ARRAY else self._count())
        elif kind == Nodetype.NAME:
            for name, member in self._definitions[details][1] * count:
                if self._is_cdr or name != _FILLER:
                    self.value(*member)
        elif details[0] == "string":
            for _ in range(count):
                self._keep(self._count())
        elif count:
            size = 1 if details[0] in ("byte", "char") else np.dtype(details[0]).itemsize
            self._align(size)
            self._at += count * size

    def _count(self) -> int:
        self._align(4)
        count: int = self._length.unpack_from(self._raw, self._at)[0]
        self._keep(4)
        return count

    def _align(self, size: int) -> None:
        if self._is_cdr:
            self._at += (4 - self._at) % size

    def _keep(self, size: int) -> None:
        self.format += f"{self._at - self._kept}x{size}s"
        self._at = self._kept = self._at + size
