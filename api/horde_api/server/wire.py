"""JSON and msgpack, in and out.

Decoding refuses a body that would expand too far before it builds any of it. Encoding takes large
collections a slice at a time, since one call into either library holds the interpreter's lock, and
with it the robot, for as long as it runs.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import islice
from math import isfinite
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json, to_json

from horde_api.server import limits
from horde_api.server.refusals import Refusal

_SLICE = 500
_MSGPACK_TYPES = ("application/msgpack", "application/x-msgpack", "application/vnd.msgpack")
_MSGPACK_ARRAYS = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])
_MSGPACK_MAPS = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])


class Format(Enum):
    JSON = "application/json"
    MSGPACK = "application/msgpack"

    @classmethod
    def sent_as(cls, content_type: str) -> "Format":
        media_type = content_type.partition(";")[0].strip().lower()
        if media_type in _MSGPACK_TYPES:
            return cls.MSGPACK
        if media_type in ("", cls.JSON.value):
            return cls.JSON
        raise Refusal(
            415,
            f"Content-Type: got {media_type!r}; send application/json or application/msgpack "
            "(with curl, add -H 'Content-Type: application/json')",
        )

    @classmethod
    def accepted_by(cls, accept: str) -> "Format":
        """The one that an Accept header names first; JSON if it names neither."""
        for item in accept.lower().split(","):
            media_type = item.partition(";")[0].strip()
            if media_type in _MSGPACK_TYPES:
                return cls.MSGPACK
            if media_type == cls.JSON.value:
                break
        return cls.JSON


@dataclass(frozen=True)
class Table:
    """A map from names to the rows of an array, not built until it is encoded."""

    names: Sequence[str]
    values: NDArray[Any]
    columns: Sequence[str] | None = None
    """If given, each row becomes a map with these keys."""

    def __len__(self) -> int:
        return len(self.names)

    def part(self, start: int, stop: int) -> dict[str, Any]:
        values = self.values[start:stop]
        if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
            values = np.where(finite, values.astype(object), np.array(None))
        rows = values.tolist()
        if self.columns is not None:
            rows = [dict(zip(self.columns, row, strict=True)) for row in rows]
        return dict(zip(self.names[start:stop], rows, strict=True))


_COLLECTIONS = (Table, list, tuple, dict)


def decode(data: bytes, form: Format) -> Any:
    """The value in a body or a socket message."""
    try:
        value = _decode_json(data) if form is Format.JSON else _decode_msgpack(data)
    except (ValueError, msgpack.UnpackException) as error:
        name = "JSON" if form is Format.JSON else "msgpack"
        reason = str(error) or "it is malformed, or nested too deeply"
        raise Refusal(400, f"body: cannot be read as {name}: {reason}") from None
    _check_depth(value)
    return value


def _decode_json(data: bytes) -> Any:
    # Each key or value but the first follows one of these. Those inside strings count too.
    if len(data) > limits.BODY_VALUES:
        _check_count(sum(map(data.count, b",:[{")))
    return from_json(data.removeprefix(b"\xef\xbb\xbf"))


def _decode_msgpack(data: bytes) -> Any:
    # A list is allocated from the length that it claims, so first see that every claim is true.
    reader = msgpack.Unpacker(max_buffer_size=2 * len(data) + 1)
    reader.feed(data)
    reader.skip()
    if len(data) > limits.BODY_VALUES:
        reader.feed(data)
        _count_msgpack(reader, data)
    return msgpack.unpackb(data, max_ext_len=0)


def _count_msgpack(reader: Any, data: bytes) -> None:
    origin, total, read = reader.tell(), 1, 0
    while read < total:
        lead = data[reader.tell() - origin]
        read += 1
        if lead in _MSGPACK_ARRAYS:
            _check_count(total := total + reader.read_array_header())
        elif lead in _MSGPACK_MAPS:
            _check_count(total := total + 2 * reader.read_map_header())
        else:
            reader.skip()


def _check_count(count: int) -> None:
    if count > limits.BODY_VALUES:
        raise Refusal(
            413,
            f"body: holds more than {limits.BODY_VALUES:,} keys and values; send it in parts",
        )


def _check_depth(value: Any) -> None:
    level = [value] if type(value) in (dict, list) else []
    for _ in range(limits.BODY_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return
    raise Refusal(400, f"body: lists and maps may be nested at most {limits.BODY_DEPTH} deep")


def is_large(message: Mapping[str, Any]) -> bool:
    """Whether encoding the message would take more than a moment."""
    return any(map(_is_long, message.values()))


def _is_long(value: Any) -> bool:
    return isinstance(value, _COLLECTIONS) and len(value) > _slice_size(value)


def _slice_size(value: Any) -> int:
    """A map of lists, such as answers for many candidates, goes fewer entries at a time."""
    entry = value
    while isinstance(entry, dict) and entry:
        entry = next(iter(entry.values()))
    if entry is value or not isinstance(entry, list):
        return _SLICE
    return max(_SLICE // max(len(entry), 1), 1)


def encode(
    message: Mapping[str, Any], form: Format, pause: Callable[[], None] = lambda: None
) -> bytes:
    """The message, with null for whatever is not finite. `pause` is called between slices."""
    if not is_large(message):
        return _dump(built(message), form)
    fields = [
        _dump(key, form) + (b":" if form is Format.JSON else b"") + _field(value, form, pause)
        for key, value in message.items()
    ]
    return _enclose(fields, len(fields), True, form)


def encode_list(items: list[Any], form: Format, pause: Callable[[], None]) -> bytes:
    return _field(items, form, pause)


def built(message: Mapping[str, Any]) -> dict[str, Any]:
    """The message with its tables as maps, as one that goes inside another must be."""
    return {key: _built(value) for key, value in message.items()}


def _built(value: Any) -> Any:
    return value.part(0, len(value)) if isinstance(value, Table) else value


def _field(value: Any, form: Format, pause: Callable[[], None]) -> bytes:
    if not _is_long(value):
        return _dump(_built(value), form)
    is_map = isinstance(value, Table | dict)
    pieces = []
    for part in _slices(value):
        data = _dump(part, form, finite=isinstance(value, Table))
        if form is Format.JSON:
            pieces.append(data[1:-1])
        else:
            pieces.append(data[len(_enclose([], len(part), is_map, form)) :])
        pause()
    return _enclose(pieces, len(value), is_map, form)


def _slices(value: Any) -> Iterator[Any]:
    size = _slice_size(value)
    starts = range(0, len(value), size)
    if isinstance(value, Table):
        return (value.part(start, start + size) for start in starts)
    if isinstance(value, dict):
        items = iter(value.items())
        return (dict(islice(items, size)) for _ in starts)
    return (value[start : start + size] for start in starts)


def _enclose(pieces: list[bytes], length: int, is_map: bool, form: Format) -> bytes:
    """A map or a list of `length` entries, from the encoded entries."""
    if form is Format.JSON:
        return (b"{%b}" if is_map else b"[%b]") % b",".join(pieces)
    packer = msgpack.Packer()
    header = packer.pack_map_header(length) if is_map else packer.pack_array_header(length)
    return b"".join([header, *pieces])


def _dump(value: Any, form: Format, finite: bool = False) -> bytes:
    if form is Format.JSON:
        return to_json(value, inf_nan_mode="null")
    data: bytes = msgpack.packb(value if finite else _nulled(value))
    return data


def _nulled(value: Any) -> Any:
    if isinstance(value, float):
        return value if isfinite(value) else None
    if isinstance(value, dict):
        return {key: _nulled(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_nulled(item) for item in value]
    return value
