"""Values to bytes and back."""

import json
from collections.abc import Mapping
from typing import Any

import msgpack
import numpy as np

from hordeclient.errors import HordeError, InvalidInput, refusal
from hordeclient.types import Patterns

MSGPACK = "application/msgpack"
MAX_MESSAGE = 16 * 2**20
MAX_QUERY = 256 * 1024
FRAME_FIELDS = ("obs", "action", "prob", "seq", "run", "time", "reset", "terminal", "robot")


def pack(value: object) -> bytes:
    """Encode a message. NumPy values, and tensors that have `tolist`, go as they are."""
    try:
        message: bytes = msgpack.packb(value, default=_plain)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidInput(str(error)) from None
    if len(message) > MAX_MESSAGE:
        raise InvalidInput(
            f"the message takes {len(message):,} bytes, and the server accepts {MAX_MESSAGE:,}; "
            "send less at a time"
        )
    return message


def _plain(value: Any) -> object:
    if isinstance(value, np.floating):
        return float(value)  # The `tolist` of a long double is still a long double.
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range | set | frozenset):
        return list(value)
    raise TypeError(
        f"cannot send {value!r:.60} of type {type(value).__name__}; "
        "use numbers of up to 64 bits, text, lists, dicts or NumPy values"
    )


def unpack(message: bytes | str) -> Any:
    """Decode a message from a socket, where text is JSON and binary is msgpack."""
    return json.loads(message) if isinstance(message, str) else msgpack.unpackb(message)


def decode(content_type: str, body: bytes) -> Any:
    """Decode the body of an HTTP reply."""
    return msgpack.unpackb(body) if "msgpack" in content_type else json.loads(body)


def http_error(status: int, content_type: str, body: bytes) -> HordeError:
    """Return the exception for a failed request, which a gateway may have answered."""
    try:
        return refusal(status, decode(content_type, body))
    except (ValueError, KeyError, TypeError):
        return refusal(status, {"detail": f"HTTP {status}, not from Horde: {body[:100]!r}"})


def frame(*fields: object) -> dict[str, Any]:
    """Return the frame whose fields are given in the order of `FRAME_FIELDS`."""
    return given(dict(zip(FRAME_FIELDS, fields, strict=True)))


def given(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out the fields that are None."""
    return {key: value for key, value in fields.items() if value is not None}


def patterns(match: Patterns) -> list[str] | None:
    """Return the values of a repeated parameter. An empty list matches nothing, not everything."""
    if match is None:
        return None
    return [match] if isinstance(match, str) else list(match) or [""]
