"""Decode ROS 1 and ROS 2 messages by the definitions that their bag holds."""

import re
from collections.abc import Hashable, Iterable
from contextlib import suppress
from functools import cache
from typing import Any

import pyarrow as pa
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.msg import normalize_msgtype
from rosbags.typesys.store import Typestore

from horde.logs.bags.outlines import Outlines
from horde.logs.bags.storage import ZSTD, Channel, Decoder, Unreadable
from hordeclient.resampling.messages import Message

MAX_EXAMPLES = 512  # Of a channel. One that has more outlines is decoded message by message.

Types = dict[str, Any]  # As `rosbags` has them: by name, the constants and the members.


class RosDecoder(Decoder):
    def __init__(self, channel: Channel) -> None:
        super().__init__(channel.msgtype, self._deserialize, self._members_of)
        self._name = (
            normalize_msgtype(channel.msgtype) if "/" in channel.msgtype else channel.msgtype
        )
        self._is_cdr = channel.encoding == "cdr"
        self._store = _store(self._name, self._is_cdr, channel.schema_encoding, channel.schema)
        self._outlines = Outlines(self._store.fielddefs, self._name, self._is_cdr)
        self._examples: dict[Hashable, Message] = {}

    def example(self, raw: bytes) -> Message:
        raw = self._plain(raw)
        for outline in self._outlines.candidates(raw):
            if (known := self._examples.get(outline)) is not None:
                return known
        message = self(raw)
        if len(self._examples) < MAX_EXAMPLES and (outline := self._outlines.learn(raw)):
            self._examples[outline] = message
        return message

    def _plain(self, raw: bytes) -> bytes:
        if raw.startswith(ZSTD) and self._is_cdr:  # From `--compression-mode message`.
            raw = pa.input_stream(pa.py_buffer(raw), "zstd").read()
        return raw

    def _deserialize(self, raw: bytes) -> Any:
        if self._is_cdr:
            return self._store.deserialize_cdr(self._plain(raw), self._name)
        return self._store.deserialize_ros1(raw, self._name)

    def _members_of(self, value: Any) -> Iterable[tuple[str, Any]] | None:
        if not hasattr(value, "__msgtype__"):
            return None
        return [
            (key, getattr(value, key)) for key, _ in self._store.fielddefs[value.__msgtype__][1]
        ]


@cache
def _store(name: str, is_cdr: bool, schema_encoding: str, schema: bytes) -> Typestore:
    """Older bags hold no definitions, and a standard type does without a broken one."""
    with suppress(Exception):  # The parsers raise errors of many kinds.
        return _store_of(name, _own_types(name, schema_encoding, schema.decode()), is_cdr)
    if name in _standard_types(is_cdr):
        return _store_of(name, {}, is_cdr)
    if schema.strip():
        raise Unreadable("the bag's definitions of their types cannot be read")
    raise Unreadable("the bag does not define their types")


def _own_types(name: str, schema_encoding: str, text: str) -> Types:
    if schema_encoding != "ros2idl":
        return get_types_from_msg(text, name) if text.strip() else {}
    # What `#include` names is among the other parts, and the parser knows no such lines.
    parts = re.split(r"={80}\s+IDL: .*\n", re.sub(r"(?m)^\s*#.*", "", text))
    return {k: v for part in filter(str.strip, parts) for k, v in get_types_from_idl(part).items()}


@cache
def _standard_types(is_cdr: bool) -> Types:
    return get_typestore(Stores.ROS2_HUMBLE if is_cdr else Stores.ROS1_NOETIC).fielddefs


def _store_of(name: str, own: Types, is_cdr: bool) -> Typestore:
    """Gather a type and those inside it. A standard one need not be among the bag's own."""
    types: Types = {}

    def adopt(kind: Nodetype, details: Any) -> tuple[Nodetype, Any]:
        if kind in (Nodetype.ARRAY, Nodetype.SEQUENCE):
            details = adopt(*details[0]), details[1]
        elif kind == Nodetype.BASE and details[0] == "byte" and is_cdr:
            details = "uint8", 0  # The library reads ROS 1's, which is signed.
        elif kind == Nodetype.NAME and details not in types:
            members = (own.get(details) or _standard_types(is_cdr)[details])[1]
            types[details] = [], [(key, adopt(*member)) for key, member in members]
        return kind, details

    adopt(Nodetype.NAME, name)
    store = get_typestore(Stores.EMPTY)
    store.register(types)
    store.get_msgdef(name)
    return store
