"""A frame's fields, as JSON Schema. `FrameChecker` takes these and no others."""

from typing import Any

from horde.schema.json_schema import Schema, of, optional, record
from horde.schema.sensors import Sensor
from horde.spec import Spec

MAX_SEQ = 2**62
MAX_ROBOTS = 1024

FIELDS = {
    "obs": of("object", "What the robot senses now. A sensor that is absent or null is missing."),
    "action": optional("string integer", "What it did since the frame before."),
    "prob": optional("number", "That action's probability.", exclusiveMinimum=0, maximum=1),
    "seq": optional("integer", "Rises by one per frame.", minimum=0, maximum=MAX_SEQ),
    "run": optional("string", "Names one run of the robot's program."),
    "time": optional("number", "Seconds. A pause or a step backwards acts as `reset`."),
    "reset": optional("boolean", "This is a first frame."),
    "terminal": optional("boolean", "The episode ends at this frame."),
    "robot": optional("string", "Which of several machines it is from."),
}


def frame_schema(spec: Spec) -> Schema:
    """Describe the frames of this stream, with an example that it accepts."""
    sensors = {name: _sensor_schema(sensor) for name, sensor in spec.sensors.items()}
    fields = FIELDS | {
        "obs": FIELDS["obs"] | record(sensors, closed=True),
        "action": FIELDS["action"] | {"enum": [*spec.actions, *range(len(spec.actions)), None]},
    }
    small = [sensor for sensor in spec.sensors.values() if sensor.size <= 16][:16]
    example: dict[str, Any] = {"obs": {sensor.name: _example(sensor) for sensor in small}}
    if spec.parts:
        numbers = dict.fromkeys(spec.parts, of("number"))
        parts = record(numbers, " ".join(numbers), closed=True)
        fields["action"] = FIELDS["action"] | parts | {"type": ["object", "null"]}
        example["action"] = {name: sum(span) / 2 for name, span in spec.parts.items()}
    if spec.actions:
        example |= {"action": spec.actions[0], "prob": 1 / len(spec.actions)}
    return record(fields, "obs", closed=True) | {"examples": [example]}


def _sensor_schema(sensor: Sensor) -> Schema:
    number, size = optional("number boolean"), sensor.size
    return {
        "number": number,
        "array": optional("array", items=number, minItems=size, maxItems=size),
        "category": {"enum": [*sensor.values, None]},
        "indices": optional("array", items=of("integer", minimum=0, maximum=size - 1)),
    }[sensor.kind]


def _example(sensor: Sensor) -> Any:
    if sensor.kind == "category":
        return sensor.values[0]
    if sensor.kind == "indices":
        return [0]
    middle = sum(sensor.range) / 2 if sensor.range else 0.0
    return [middle] * sensor.size if sensor.kind == "array" else middle
