"""MCAP files, from ROS or not."""

import struct
from bisect import bisect_right
from collections.abc import Collection, Iterator
from contextlib import suppress
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Any

from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import EndOfFile, McapError
from mcap.opcode import Opcode
from mcap.reader import make_reader
from mcap.stream_reader import StreamReader, get_chunk_data_stream
from mcap.summary import Summary

from horde.logs.bags.storage import Channel, Entry, Storage, is_latched

_RECORD = struct.Struct("<BQ")  # Its opcode and length.
_MESSAGE = struct.Struct("<H4xQ8x")  # Its channel and log time.
_MESSAGE_OPCODE = int(Opcode.MESSAGE)
_TIME = itemgetter(1)


class McapFile(Storage):
    """A file without an index, such as one that was cut off, is read from the top and sorted."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        summary = None
        with path.open("rb") as file, suppress(McapError, OSError, ValueError, struct.error):
            summary = make_reader(file).get_summary()
        chunks = summary.chunk_indexes if summary else []
        self._chunks = sorted(chunks, key=attrgetter("message_start_time"))
        if summary and chunks and _defines_all(summary):
            schemas, channels = summary.schemas, summary.channels
            self.start = min(chunk.message_start_time for chunk in chunks)
            self.end = max(chunk.message_end_time for chunk in chunks)
        else:
            schemas, channels = self._scan()
        for key, channel in channels.items():
            schema = schemas.get(channel.schema_id, records.Schema(0, b"", "", ""))
            latched = is_latched(channel.metadata.get("offered_qos_profiles", ""))
            self.channels[key] = Channel(
                channel.topic,
                schema.name,
                channel.message_encoding,
                schema.encoding,
                schema.data,
                latched,
            )

    def _scan(self) -> tuple[dict[int, records.Schema], dict[int, records.Channel]]:
        schemas, channels, span = {}, {}, list[int]()
        for record in self._records():
            if isinstance(record, records.Schema):
                schemas[record.id] = record
            elif isinstance(record, records.Channel):
                channels[record.id] = record
            elif isinstance(record, records.Message):
                span = [min([record.log_time, *span]), max([record.log_time, *span])]
        self.start, self.end = span or (0, 0)
        return schemas, channels

    def _records(self) -> Iterator[records.McapRecord]:
        with self.path.open("rb") as file:
            try:
                yield from StreamReader(file, validate_crcs=True).records
            except Exception as error:
                # A record that ends early fails in many ways, but always at the end of the file.
                if not isinstance(error, EndOfFile) and file.read(1):
                    raise
                self.notes = [f"{self.path.name} is cut off, and was read as far as it is whole"]

    def messages(self, ids: Collection[Any]) -> Iterator[Entry]:
        if self._chunks:
            return self._indexed(set(ids))
        found = (each for each in self._records() if isinstance(each, records.Message))
        wanted = ((m.channel_id, m.log_time, m.data) for m in found if m.channel_id in ids)
        return iter(sorted(wanted, key=_TIME))

    def _indexed(self, ids: set[int]) -> Iterator[Entry]:
        """The library's own iterator makes several objects of each message, and is far slower."""
        waiting: list[Entry] = []  # Chunks may overlap in time.
        with self.path.open("rb") as file:
            for index in self._chunks:
                if index.message_index_offsets and ids.isdisjoint(index.message_index_offsets):
                    continue
                due = bisect_right(waiting, index.message_start_time, key=_TIME)
                yield from waiting[:due]
                file.seek(index.chunk_start_offset + _RECORD.size)
                chunk = records.Chunk.read(ReadDataStream(file))
                waiting = sorted([*waiting[due:], *_messages_in(chunk, ids)], key=_TIME)
        yield from waiting


def _defines_all(summary: Summary) -> bool:
    """A summary need not repeat the channels, or their schemas."""
    used = {key for chunk in summary.chunk_indexes for key in chunk.message_index_offsets}
    schemas = {channel.schema_id for channel in summary.channels.values()} - {0}
    has_channels = bool(summary.channels) and used <= summary.channels.keys()
    return has_channels and schemas <= summary.schemas.keys()


def _messages_in(chunk: records.Chunk, ids: set[int]) -> Iterator[Entry]:
    stream, size = get_chunk_data_stream(chunk, validate_crc=True)
    data, end = stream.read(size), 0
    while end < size:
        opcode, length = _RECORD.unpack_from(data, end)
        start = end + _RECORD.size
        if (end := start + length) > size:
            raise ValueError("a record runs past the end of its chunk")
        if opcode == _MESSAGE_OPCODE:
            channel, time = _MESSAGE.unpack_from(data, start)
            if channel in ids:
                yield channel, time, data[start + _MESSAGE.size : end]
