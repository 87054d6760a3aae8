"""A checked spec."""

from dataclasses import dataclass, field
from typing import Any

from horde.features.lists import FeatureList
from horde.schema import checks
from horde.schema.sensors import Parts, Sensor
from horde.spec.question import Question


@dataclass(frozen=True)
class Spec:
    """A stream, its named feature sets, and the questions to ask from the start."""

    rate_hz: float
    max_gap: float
    sensors: dict[str, Sensor]
    actions: tuple[str, ...]
    parts: Parts  # In place of `actions`, where they are continuous.
    features: dict[str, FeatureList]
    implicit_default: bool  # The set `default` was made from the sensors, not written.
    log: dict[str, Any]
    questions: list[Question] = field(default_factory=list, repr=False)
    remember: int | None = None  # The most frames that the memory holds; None for the default.

    @property
    def written_actions(self) -> list[str] | dict[str, list[float]]:
        return {name: list(span) for name, span in self.parts.items()} or list(self.actions)

    def to_dict(self) -> dict[str, Any]:
        """Return a copy in JSON's types that `load_spec` reads back, with questions expanded."""
        features = {
            name: each.source
            for name, each in self.features.items()
            if not (name == "default" and self.implicit_default)
        }
        return {
            "rate_hz": self.rate_hz,
            "max_gap": self.max_gap,
            "sensors": {name: sensor.to_dict() for name, sensor in self.sensors.items()},
            "actions": self.written_actions,
            "features": checks.plain("features", features),
            "questions": [question.to_dict() for question in self.questions],
            "log": checks.plain("log", self.log),
            **({} if self.remember is None else {"remember": self.remember}),
        }
