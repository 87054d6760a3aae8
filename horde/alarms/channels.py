"""The numbers that a detector watches, and where frames have them."""

import math
from array import array
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from horde.errors import InvalidInput
from horde.jit import Compiler
from horde.schema import checks
from horde.schema.sensors import Label, Layout, Sensor
from horde.spec import Spec
from horde.stream.frames import Frame

Doubles = NDArray[np.float64]

MAX_CHANNELS = 1024
MAX_COMMANDS = 32
_SINE, _EQUALS = 1, 2

compiler = Compiler()


class SensorChannel(NamedTuple):
    """A number, an angle's sine or cosine, or whether a category has one of its values.

    Or what the robot was told: a part of its action, or whether that was the one of this name.
    """

    sensor: str
    element: int | None = None  # Of an array.
    part: str = "number"  # Or "sin", "cos", "is", "command" or "action".
    value: Label | None = None

    @property
    def name(self) -> str:
        return self.sensor if self.element is None else f"{self.sensor}[{self.element}]"

    @property
    def is_command(self) -> bool:
        return self.part in ("command", "action")

    @property
    def title(self) -> str:
        """Unlike its name, this tells it from the sensor's other channels."""
        return _TITLES[self.part].format(self.name, self.value)


_TITLES = {"number": "{}", "sin": "sine of {}", "cos": "cosine of {}", "is": "{} is {!r}"}
_TITLES |= {"command": "the command {}", "action": "the action is {!r}"}


def channels_of(spec: Spec) -> list[SensorChannel]:
    """Return those of as many whole sensors as fit, in the spec's order, and then the action's."""
    commands = [SensorChannel(name, part="command") for name in spec.parts]
    commands = commands or [SensorChannel(name, part="action") for name in spec.actions]
    return _sensor_channels(spec.sensors) + commands[:MAX_COMMANDS]


def _sensor_channels(sensors: Mapping[str, Sensor]) -> list[SensorChannel]:
    """The largest sensors are the first to be left out."""
    room, own = MAX_CHANNELS, dict[str, list[SensorChannel]]()
    for sensor in sorted(sensors.values(), key=_count):
        if sensor.kind != "indices" and _count(sensor) <= room:
            own[sensor.name] = list(_channels(sensor))
            room -= _count(sensor)
    return [channel for name in sensors for channel in own.get(name, ())]


def _count(sensor: Sensor) -> int:
    return len(sensor.values) or sensor.size * (2 if sensor.angle else 1)


def _channels(sensor: Sensor) -> Iterator[SensorChannel]:
    if sensor.kind == "category":
        yield from (SensorChannel(sensor.name, None, "is", value) for value in sensor.values)
        return
    for element in range(sensor.size) if sensor.kind == "array" else [None]:
        for part in ("sin", "cos") if sensor.angle else ("number",):
            yield SensorChannel(sensor.name, element, part)


class ChannelReader:
    """Finds channels by name, so the `spec` need not be the one that they were made from.

    The commands come last. Those that the spec lacks are always missing.
    """

    def __init__(self, channels: Sequence[SensorChannel], spec: Spec) -> None:
        commands = [channel for channel in channels if channel.is_command]
        channels = channels[: len(channels) - len(commands)]
        found = [_sensor_of(channel, spec.sensors) for channel in channels]
        offsets = Layout(spec.sensors).offsets
        self._places = np.array([offsets[c.sensor] + (c.element or 0) for c in channels], np.intp)
        self._parts = np.zeros((len(channels) + len(commands), 3))
        for i, (channel, sensor) in enumerate(zip(channels, found, strict=True)):
            if channel.part in ("sin", "cos"):
                self._parts[i] = (
                    _SINE,
                    math.tau / sensor.turn,
                    math.pi / 2 * (channel.part == "cos"),
                )
            elif channel.part == "is":
                self._parts[i] = _EQUALS, _code(channel, sensor), 0
        kind, known = ("command", list(spec.parts)) if spec.parts else ("action", spec.actions)
        self._commands = [
            known.index(c.sensor) if c.part == kind and c.sensor in known else -1 for c in commands
        ]
        actions = range(len(spec.actions))
        self._by_action = [self._told([i == taken for i in actions]) for taken in actions]
        self._by_action.append(self._told(()))  # For −1.

    def _told(self, told: Sequence[float]) -> bytes:
        known = [told[i] if told and i >= 0 else math.nan for i in self._commands]
        return array("d", known).tobytes()

    def read(self, frames: Sequence[Frame]) -> Doubles:
        """Return [frame, channel], with NaN where one is missing."""
        taken = np.frombuffer(b"".join(map(self.take, frames)))
        return self.convert(taken.reshape(len(frames), len(self._parts)))

    def take(self, frame: Frame) -> bytes:
        """Return a row of what `convert` needs, as doubles."""
        told = self._told(frame.command) if frame.command else self._by_action[frame.action]
        return frame.values[self._places].tobytes() + told

    def convert(self, taken: Doubles) -> Doubles:
        x = taken.copy()
        convert_in_place(x, self._parts)
        return x


@compiler.entry
def convert_in_place(x: Doubles, parts: Doubles) -> None:
    """parts[channel] is _SINE with a factor and a phase, _EQUALS with a code, or else zeros."""
    for row in x:
        for c in range(len(row)):
            if not abs(row[c]) <= checks.MAX_RANGE:
                row[c] = np.nan
            elif parts[c, 0] == _SINE:
                row[c] = math.sin(row[c] * parts[c, 1] + parts[c, 2])
            elif parts[c, 0] == _EQUALS:
                row[c] = row[c] == parts[c, 1]


def _sensor_of(channel: SensorChannel, sensors: Mapping[str, Sensor]) -> Sensor:
    sensor = sensors.get(channel.sensor)
    if sensor is None:
        raise InvalidInput(f"it watches the sensor {channel.sensor!r}, which the spec lacks")
    kind = "category" if channel.part == "is" else "number" if channel.element is None else "array"
    is_angle = channel.part in ("sin", "cos")
    if (
        sensor.kind != kind
        or (channel.element or 0) >= sensor.size
        or is_angle > bool(sensor.angle)
    ):
        wanted = "an angle" if is_angle else "a category" if kind == "category" else "a number"
        raise InvalidInput(
            f"it watches {channel.name!r} as {wanted}, and the spec has {sensor.to_dict()}"
        )
    return sensor


def _code(channel: SensorChannel, sensor: Sensor) -> int:
    return sensor.values.index(channel.value) if channel.value in sensor.values else -1
