"""Frames and definitions as bytes in the database, each behind a checksum."""

import json
import zlib
from pathlib import Path
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray

from horde.store.database import damaged
from horde.stream.frames import Frame, Sparse


def seal(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4) + body


def unseal(record: object, folder: Path, what: str) -> bytes:
    if not isinstance(record, bytes) or zlib.crc32(record[4:]).to_bytes(4) != record[:4]:
        raise damaged(folder, f"{what} fails its checksum")
    return record[4:]


def encode_json(value: Any) -> bytes:
    return seal(json.dumps(value, separators=(",", ":")).encode())


def decode_json(record: object, folder: Path, what: str) -> Any:
    return json.loads(unseal(record, folder, what))


def encode_frame(frame: Frame, step: int) -> bytes:
    """`step` is its place in the log, which is also its own if no other robot has sent."""
    values = _encode_values(frame.stored)
    indices = [None if at is None else at.astype("<i4").tobytes() for at in frame.indices]
    said = (frame.action, frame.prob, frame.time, frame.seq, frame.run, frame.reset, frame.terminal)
    sender = () if frame.robot is None and frame.step == step else ((frame.robot, frame.step),)
    fields = (values, indices, *said, frame.first, frame.dt, *frame.command, *sender)
    return seal(msgpack.packb(fields, unicode_errors="surrogatepass"))


def decode_frame(record: object, folder: Path, step: int) -> Frame:
    body = unseal(record, folder, f"frame {step + 1} in the log")
    values, indices, action, prob, time, seq, run, reset, terminal, first, dt, *command = (
        msgpack.unpackb(body, unicode_errors="surrogatepass")
    )
    robot, step = command.pop() if command and type(command[-1]) is list else (None, step)
    return Frame(
        stored=_decode_values(values),
        indices=tuple(None if at is None else _array(at, "<i4") for at in indices),
        action=action,
        prob=prob,
        time=time,
        seq=seq,
        run=run,
        reset=reset,
        terminal=terminal,
        first=first,
        dt=dt,
        command=tuple(command),
        robot=robot,
        step=step,
    )


def _encode_values(stored: NDArray[np.float64] | Sparse) -> bytes | tuple[int, bytes, bytes]:
    if isinstance(stored, Sparse):
        width, places, numbers = stored
        return width, places.astype("<i4").tobytes(), numbers.astype("<f8").tobytes()
    return stored.astype("<f8", copy=False).tobytes()


def _decode_values(encoded: Any) -> NDArray[np.float64] | Sparse:
    if isinstance(encoded, bytes):
        return _array(encoded, "<f8")
    width, places, numbers = encoded
    return Sparse(width, _array(places, "<i4"), _array(numbers, "<f8"))


def _array(data: bytes, kind: str) -> NDArray[Any]:
    """Return a copy, because numba would compile its kernels anew for read-only arrays."""
    return np.frombuffer(data, kind).copy()
