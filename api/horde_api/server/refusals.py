"""How a refusal looks on the wire: an HTTP status, and a body whose `detail` is one string."""

from typing import Any

from horde.errors import (
    Conflict,
    HordeError,
    InvalidInput,
    OutOfSequence,
    OverBudget,
    StorageError,
    UnknownAlarm,
    UnknownQuestion,
    UnknownRobot,
)

STATUS_CODES = {
    InvalidInput: 422,
    UnknownQuestion: 404,
    UnknownAlarm: 404,
    UnknownRobot: 404,
    Conflict: 409,
    OverBudget: 507,
    StorageError: 507,
}
_LONGEST_DETAIL = 4000


class Refusal(HordeError):
    """A refusal by the service itself, rather than by the horde behind it."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


def status_of(error: HordeError) -> int:
    if isinstance(error, Refusal):
        return error.status
    # What is left, such as a shard that is away, may pass if it is tried again.
    return next((status for kind, status in STATUS_CODES.items() if isinstance(error, kind)), 503)


def body_of(error: HordeError) -> dict[str, Any]:
    detail = str(error)
    if len(detail) > _LONGEST_DETAIL:
        # It quotes what arrived, which may be megabytes. The field is first and the fix last.
        detail = f"{detail[: _LONGEST_DETAIL // 2]} … {detail[-_LONGEST_DETAIL // 2 :]}"
    body: dict[str, Any] = {"detail": detail}
    if field := getattr(error, "field", None):
        body["field"] = field
    if isinstance(error, UnknownRobot):
        body["field"] = "robot"
    if isinstance(error, OutOfSequence):
        body["next_seq"] = error.next_seq
    return body


def headers_of(error: HordeError) -> dict[str, str]:
    status = status_of(error)
    if status == 401:
        return {"WWW-Authenticate": "Bearer"}
    return {"Retry-After": "1"} if status in (429, 503) else {}


def without_traceback(error: HordeError) -> HordeError:
    """The error without its traceback, whose frames would keep a refused body in memory."""
    error.__context__ = error.__cause__ = None
    return error.with_traceback(None)
