"""What can go wrong between a client and its server."""

from collections.abc import Mapping
from typing import Any


class HordeError(Exception):
    """A failure whose message is meant for the user. `status` is the HTTP code, if any."""

    status: int | None = None


class InvalidInput(HordeError, ValueError):
    """A question, frame or argument is wrong. The message names the field and the fix."""


class AccessDenied(HordeError):
    """The token is absent, wrong, or only good for reading."""


class UnknownQuestion(HordeError, KeyError):
    """No question has this name."""

    __str__ = Exception.__str__  # KeyError would put quotes around the message.


class UnknownAlarm(HordeError, KeyError):
    """No alarm that is kept has this id."""

    status = 404
    __str__ = Exception.__str__


class UnknownRobot(HordeError, KeyError):
    """No robot of this name has sent a frame."""

    __str__ = Exception.__str__


class Conflict(HordeError, ValueError):
    """The request clashes with what the server holds: a name is taken, or the robot's socket."""


class OutOfSequence(Conflict):
    """A different frame was sent under a number that was already used."""

    next_seq: int


class OutOfRoom(HordeError):
    """The server lacks the memory or the disk space."""


class Unavailable(HordeError, ConnectionError):
    """The server cannot be reached, is starting or stopping, or has too many callers."""


class DeadlineExceeded(HordeError, TimeoutError):
    """The reply did not come in time. The frame stays queued, and will still be learned."""


class BufferFull(HordeError):
    """Too many frames are unanswered. This one was dropped, and nothing is learned across it."""


_BY_STATUS: dict[int, type[HordeError]] = {
    400: InvalidInput,
    401: AccessDenied,
    403: AccessDenied,
    404: UnknownQuestion,
    409: Conflict,
    413: InvalidInput,
    422: InvalidInput,
    429: Unavailable,
    502: Unavailable,
    503: Unavailable,
    504: Unavailable,
    507: OutOfRoom,
}


def refusal(status: int, body: Mapping[str, Any]) -> HordeError:
    """Return the exception that stands for an error reply."""
    error: HordeError
    if "next_seq" in body:
        error = OutOfSequence(body["detail"])
        error.next_seq = body["next_seq"]
    elif status == 404 and body.get("field") == "robot":
        error = UnknownRobot(body["detail"])
    else:
        error = _BY_STATUS.get(status, HordeError)(body["detail"])
    error.status = status
    return error
