"""The shapes of arguments and of the server's replies."""

from collections.abc import Mapping, Sequence
from typing import Any, SupportsFloat, SupportsIndex, TypeAlias, TypedDict

Obs: TypeAlias = Mapping[str, Any]
"""Sensor names to numbers, arrays or categories. None and NaN mean missing."""

Action: TypeAlias = str | SupportsIndex | Mapping[str, SupportsFloat] | None
"""A discrete action's name or index, or a continuous one's parts."""

Number: TypeAlias = SupportsFloat | None

Patterns: TypeAlias = str | Sequence[str] | None
"""Question names, in which `*` and `?` are wild cards."""

Question: TypeAlias = dict[str, Any]
"""A question's own fields, with `status`, `note`, `prediction`, `error` and the other measures."""


class Added(TypedDict):
    created: list[str]
    existing: list[str]


class QuestionList(TypedDict):
    total: int
    questions: list[Question]


class _StateValues(TypedDict):
    step: int
    predictions: dict[str, float | None]


class Answers(_StateValues, total=False):
    """`q` and `best` come with action values, and `low` and `high` with intervals."""

    robot: str
    novelty: float | None
    low: dict[str, float | None]
    high: dict[str, float | None]
    q: dict[str, dict[str, float | None]]
    best: dict[str, str | None]


class Curve(TypedDict):
    step: list[int]
    error: list[float | None]
    baseline_error: list[float | None]


class History(TypedDict):
    step: list[int]
    time: list[float | None]
    prediction: list[float | None]
    low: list[float | None]
    high: list[float | None]
    reward: list[float | None]
    gamma: list[float | None]
    followed: list[float | None]
    novelty: list[float | None]
    curve: Curve
