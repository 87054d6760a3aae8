"""Parameters that several routes take."""

from typing import Annotated

from fastapi import Path, Query

from horde.learners.protocol import GROUPS
from horde.schema.checks import MAX_NAME
from horde_api.server import limits
from horde_api.server.schemas import MEASURES

_PATTERNS = "Only `*` and `?` are special. May be repeated."

Match = Annotated[
    list[str] | None,
    Query(
        max_length=limits.PATTERNS,
        description=f"Which questions; all if absent. {_PATTERNS}",
        examples=[["light@*"]],
    ),
]
Watch = Annotated[
    list[str] | None,
    Query(
        max_length=limits.PATTERNS,
        description=f"Which predictions to answer with; none if absent. {_PATTERNS}",
        examples=[["*"]],
    ),
]
Sort = Annotated[
    str | None,
    Query(
        description="A leading `-` puts the largest first. Nulls come last.",
        json_schema_extra={
            "enum": [sign + key for key in ("name", "status", *MEASURES) for sign in ("", "-")]
        },
    ),
]
Words = Annotated[
    str, Query(max_length=MAX_NAME, description="Words that a name must all hold, in any case.")
]
Only = Annotated[
    str | None,
    Query(
        description="Only those that the status's `summary` counts under this key.",
        json_schema_extra={"enum": list(GROUPS)},
    ),
]
WhichRobot = Annotated[
    str | None,
    Query(
        max_length=MAX_NAME,
        description="Whose. If absent, the answers are of the robot that sent last, and the "
        "measures of all. Empty stands for the robot that has no name.",
    ),
]
Actions = Annotated[bool, Query(description="Add each action's value, and the best action.")]
Name = Annotated[str, Path(description="Percent-encoded.", examples=["elapsed"])]
