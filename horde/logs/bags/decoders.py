"""Decode each channel's messages by its own definition, so that a bad one costs only itself."""

import json
import operator
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from horde.logs.bags.storage import Channel, Decoder, Unreadable, missing_package
from hordeclient.resampling.messages import Message, dict_members

_HOUSEKEEPING = re.compile(
    r"(tf2_msgs|tf|rcl_interfaces|rosgraph_msgs|diagnostic_msgs)/|foxglove\.(Log|FrameTransforms?)$"
)
_BULKY = ("Image", "PointCloud2", "PointCloud", "CompressedVideo")


class _RowDecoder(Decoder):
    """For a ULog's messages, which come as functions, and within a topic are all alike."""

    def __init__(self, msgtype: str) -> None:
        super().__init__(msgtype, operator.call, dict_members)
        self._first: Message | None = None

    def example(self, raw: Any) -> Message:
        self._first = self._first or self(raw)
        return self._first


def decoder_for(channel: Channel) -> Decoder:
    if _HOUSEKEEPING.match(channel.msgtype):
        raise Unreadable("transforms and logging are not read")
    if channel.msgtype.endswith(_BULKY):
        raise Unreadable("pictures and point clouds are not read")
    try:
        if channel.encoding in ("cdr", "ros1"):
            from horde.logs.bags.ros_types import RosDecoder

            return RosDecoder(channel)
        if channel.encoding == "protobuf":
            return Decoder(channel.msgtype, _protobuf(channel), _protobuf_members)
    except ModuleNotFoundError as error:
        extra = "mcap" if channel.encoding == "protobuf" else "ros"
        raise Unreadable(f"decoding {missing_package(error, extra)}") from None
    if channel.encoding == "json":
        return Decoder(channel.msgtype, json.loads, dict_members)
    if channel.encoding == "ulog":
        return _RowDecoder(channel.msgtype)
    raise Unreadable(f"the encoding {channel.encoding!r} is not read")


def _protobuf(channel: Channel) -> Callable[[bytes], Any]:
    from mcap.records import Schema
    from mcap_protobuf.decoder import DecoderFactory

    schema = Schema(1, channel.schema, channel.schema_encoding, channel.msgtype)
    with suppress(Exception):
        if decode := DecoderFactory().decoder_for("protobuf", schema):
            return decode
    raise Unreadable("the bag's definitions of their types cannot be read")


def _protobuf_members(value: Any) -> Iterable[tuple[str, Any]] | None:
    """A plain field that is not sent is 0. An optional one, or a structure, is absent."""
    if hasattr(value, "GetEntryClass"):  # A map.
        return [(str(key), item) for key, item in value.items()]
    if not hasattr(value, "DESCRIPTOR"):
        return None
    fields = value.DESCRIPTOR.fields
    present = [each.name for each in fields if not each.has_presence or value.HasField(each.name)]
    found = ((name, getattr(value, name)) for name in present)
    return [(name, list(item) if hasattr(item, "extend") else item) for name, item in found]
