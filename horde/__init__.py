"""Horde: thousands of predictive questions that learn from one robot's stream."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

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

__all__ = [
    "Conflict",
    "Horde",
    "HordeError",
    "InvalidInput",
    "OutOfSequence",
    "OverBudget",
    "Predictions",
    "StorageError",
    "UnknownAlarm",
    "UnknownQuestion",
    "UnknownRobot",
]

if TYPE_CHECKING:
    from horde.questions.predictions import Predictions
    from horde.runtime.horde import Horde
else:
    # These bring in NumPy and numba, which `horde --help` should not wait for.
    _HOMES = {"Horde": "horde.runtime.horde", "Predictions": "horde.questions.predictions"}

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'horde' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)
