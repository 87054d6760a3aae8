"""The robot's side of Horde: stream frames to a server, ask questions and read predictions."""

from hordeclient.blocking import Client, Stream
from hordeclient.client import AsyncClient
from hordeclient.errors import (
    AccessDenied,
    BufferFull,
    Conflict,
    DeadlineExceeded,
    HordeError,
    InvalidInput,
    OutOfRoom,
    OutOfSequence,
    Unavailable,
    UnknownAlarm,
    UnknownQuestion,
    UnknownRobot,
)
from hordeclient.predictions import Predictions, Update
from hordeclient.stream import AsyncStream

__all__ = [
    "AccessDenied",
    "AsyncClient",
    "AsyncStream",
    "BufferFull",
    "Client",
    "Conflict",
    "DeadlineExceeded",
    "HordeError",
    "InvalidInput",
    "OutOfRoom",
    "OutOfSequence",
    "Predictions",
    "Stream",
    "Unavailable",
    "UnknownAlarm",
    "UnknownQuestion",
    "UnknownRobot",
    "Update",
]
