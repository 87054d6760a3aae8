"""Check a frame against the spec, and lay it out for the kernels."""

import array
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from horde.errors import InvalidInput
from horde.features.extent import BATCH
from horde.schema import checks
from horde.schema.sensors import MAX_LISTED, Layout, Sensor, category_codes
from horde.spec import Spec
from horde.stream.fields import FIELDS, MAX_SEQ

_FIELDS = frozenset(FIELDS)
# Tuples, because a union written in `isinstance` is built anew at every call.
_FLOATS = (float, np.floating)
_LISTS = (list, tuple, array.array)
_REAL = (float, int, np.floating, np.integer, np.bool_)


Robot = str | None  # A robot's name, if it has one.

TAKEN = 1  # See `spec.steering`.

# A frame that is wider than this is kept sparse if under a quarter of its values are given.
_NARROW = 64


class Sparse(NamedTuple):
    """The values of a frame that leaves most out. A long list of such frames stays small."""

    width: int
    places: NDArray[np.int32]
    numbers: NDArray[np.float64]


@dataclass(slots=True, eq=False)
class Frame:
    stored: NDArray[np.float64] | Sparse  # See `values`.
    indices: tuple[NDArray[np.int32] | None, ...]  # One entry per `indices` sensor.
    action: int  # -1 for none.
    prob: float  # NaN for none.
    time: float | None
    seq: int | None
    run: str | None
    reset: bool
    terminal: bool
    # These two depend on the frames before, so whoever keeps the sequence corrects them.
    first: bool
    dt: float
    # A continuous action's parts, and `action` is then TAKEN. In a frame that is only supposed,
    # `action` is −1 and they are of the action to follow.
    command: tuple[float, ...] = ()
    robot: Robot = None
    step: int = 0  # How many frames its robot sent before it. The sequence fills this in too.

    @property
    def values(self) -> NDArray[np.float64]:
        """Numbers, arrays and category codes; NaN where missing."""
        if not isinstance(self.stored, Sparse):
            return self.stored
        values = np.full(self.stored.width, np.nan)
        values[self.stored.places] = self.stored.numbers
        return values


def is_round(batch: Sequence[Frame]) -> bool:
    """A batch is a *run* of one robot's frames, or a *round* of one frame each of several."""
    return batch[0].robot != batch[-1].robot


def batches_of(frames: Sequence[Frame], most: int = BATCH) -> Iterator[Sequence[Frame]]:
    """Cut frames into runs and rounds. A robot's first frame begins one: its name may be reused."""
    start = 0
    while start < len(frames):
        robot, end, stop = frames[start].robot, start + 1, min(start + most, len(frames))
        seen, is_run = {robot}, end < stop and frames[end].robot == robot
        for frame in frames[end:stop]:
            if not frame.step or (frame.robot != robot if is_run else frame.robot in seen):
                break
            seen.add(frame.robot)
            end += 1
        yield frames[start:end]
        start = end


def runs_in(batch: Sequence[Frame]) -> Sequence[Sequence[Frame]]:
    """Return each robot's frames in a run or a round."""
    return [(frame,) for frame in batch] if len(batch) > 1 and is_round(batch) else (batch,)


class FrameChecker:
    """Turns frames as they arrive into `Frame`s, and back. It keeps no state between frames."""

    def __init__(self, spec: Spec) -> None:
        self._sensors = spec.sensors
        self._actions = spec.actions
        self._parts = spec.parts
        self._action_codes = {name: code for code, name in enumerate(spec.actions)}
        self._dt = 1 / spec.rate_hz
        self._layout = Layout(spec.sensors)
        self._blank = np.full(self._layout.width, np.nan)
        self._numbers = {
            name: offset
            for name, offset in self._layout.offsets.items()
            if spec.sensors[name].kind == "number"
        }
        self._categories = {
            name: category_codes(sensor.values)
            for name, sensor in spec.sensors.items()
            if sensor.kind == "category"
        }

    def check(self, raw: Mapping[str, Any]) -> Frame:
        """Return the frame, sharing no memory with `raw`, or raise `InvalidInput`."""
        if type(raw) is not dict or not _FIELDS.issuperset(raw):
            checks.mapping("frame", raw, FIELDS)
        values, indices = self._observe(raw.get("obs"))
        action, prob, time = raw.get("action"), raw.get("prob"), raw.get("time")
        seq, run, robot = raw.get("seq"), raw.get("run"), raw.get("robot")
        reset = "reset" in raw and as_flag("reset", raw["reset"])
        code, command = (-1, ()) if action is None else self.check_action(action)
        prob = math.nan if prob is None else as_prob(prob)
        return Frame(
            values,
            indices,
            code,
            math.nan if command else prob,
            None if time is None else as_time(time),
            None if seq is None else as_seq(seq),
            None if run is None else checks.label("run", run),
            reset,
            as_flag("terminal", raw.get("terminal")),
            reset,
            self._dt,
            command,
            None if robot is None else str(checks.label("robot", robot)),
        )

    def check_action(self, value: object) -> tuple[int, tuple[float, ...]]:
        """Return a frame's `action` and `command`."""
        if not self._parts:
            return self._action(value), ()
        if not isinstance(value, Mapping):
            raise checks.refusal("action", f"a map of {', '.join(self._parts)} to numbers", value)
        for name in value:
            if name not in self._parts:
                raise InvalidInput(f"action: {checks.unknown('part', name, self._parts)}")
        command = tuple([_real(value.get(name)) for name in self._parts])
        for name, number in zip(self._parts, command, strict=True):
            if not abs(number) <= checks.MAX_RANGE:
                raise checks.refusal(f"action.{name}", "a finite number", value.get(name))
        return TAKEN, command

    def to_dict(self, frame: Frame) -> dict[str, Any]:
        """Return the plain form, which `check` reads back. What is missing is left out."""
        values = frame.values.tolist()
        obs = {name: self._reading(sensor, frame, values) for name, sensor in self._sensors.items()}
        fields = {
            "obs": {name: value for name, value in obs.items() if value is not None},
            "action": self._plain_action(frame),
            "prob": None if math.isnan(frame.prob) else frame.prob,
            "seq": frame.seq,
            "run": frame.run,
            "time": frame.time,
            "reset": frame.reset or None,
            "terminal": frame.terminal or None,
            "robot": frame.robot,
        }
        return {name: value for name, value in fields.items() if value is not None}

    def _plain_action(self, frame: Frame) -> str | dict[str, float] | None:
        if frame.command:
            return dict(zip(self._parts, frame.command, strict=True))
        return self._actions[frame.action] if frame.action >= 0 else None

    def _reading(self, sensor: Sensor, frame: Frame, values: list[float]) -> Any:
        if sensor.kind == "indices":
            active = frame.indices[self._layout.slots[sensor.name]]
            return None if active is None else active.tolist()
        start = self._layout.offsets[sensor.name]
        if sensor.kind == "array":
            items = [x if x == x else None for x in values[start : start + sensor.size]]
            return None if items.count(None) == sensor.size else items
        if math.isnan(values[start]):
            return None
        return sensor.values[int(values[start])] if sensor.kind == "category" else values[start]

    def _observe(
        self, obs: Any
    ) -> tuple[NDArray[np.float64] | Sparse, tuple[NDArray[np.int32] | None, ...]]:
        if type(obs) is not dict and not isinstance(obs, Mapping):
            raise checks.refusal("obs", "a map from sensor names to their values", obs)
        values = self._blank.copy()
        cells: Any = values.data  # Writing one number costs half as much through a memoryview.
        indices: list[NDArray[np.int32] | None] = [None] * len(self._layout.slots)
        numbers, given = self._numbers, len(obs)
        for name, value in obs.items():
            if name in numbers:
                cells[numbers[name]] = value if type(value) is float else as_number(name, value)
                continue
            sensor = self._sensors.get(name)
            if sensor is None:
                raise InvalidInput(f"obs: {checks.unknown('sensor', name, self._sensors)}")
            if value is None or (isinstance(value, _FLOATS) and value != value):
                continue
            if sensor.kind == "indices":
                indices[self._layout.slots[name]] = as_indices(sensor, value)
            elif sensor.kind == "array":
                start = self._layout.offsets[name]
                values[start : start + sensor.size] = as_array(sensor, value)
                given += sensor.size
            else:
                cells[self._layout.offsets[name]] = self._category(sensor, value)
        if len(values) > max(_NARROW, 4 * given):
            places = np.flatnonzero(values == values).astype(np.int32)
            return Sparse(len(values), places, values[places]), tuple(indices)
        return values, tuple(indices)

    def _category(self, sensor: Sensor, value: object) -> float:
        value = _scalar(value)
        codes = self._categories[sensor.name]
        if isinstance(value, str | int | float) and value in codes:
            return float(codes[value])
        raise InvalidInput(f"obs.{sensor.name}: {checks.unknown('value', value, sensor.values)}")

    def _action(self, value: object) -> int:
        if type(value) is int and 0 <= value < len(self._actions):
            return value
        value = _scalar(value)
        if not self._actions:
            raise InvalidInput(
                f"action: got {checks.shown(value)}, but the spec has no actions; "
                "list them under `actions`, or send none"
            )
        if isinstance(value, str):
            if value in self._action_codes:
                return self._action_codes[value]
            raise InvalidInput(f"action: {checks.unknown('action', value, self._actions)}")
        index = checks.as_float(value)
        if 0 <= index < len(self._actions) and index.is_integer():
            return int(index)
        names = checks.shown(list(self._actions))
        wanted = f"one of {names} or an index from 0 to {len(self._actions) - 1}"
        raise checks.refusal("action", wanted, value)


def _scalar(value: Any) -> Any:
    """Return a NumPy scalar, or an array without dimensions, as Python's own type."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def as_number(name: str, value: Any) -> float:
    if not isinstance(value, _REAL):
        value = _scalar(value)
        if value is None:
            return math.nan
        if not isinstance(value, _REAL):
            raise checks.refusal(f"obs.{name}", "a number, or null if it is missing", value)
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def as_array(sensor: Sensor, value: Any) -> Any:
    if isinstance(value, np.ndarray):
        if value.shape != (sensor.size,):
            raise InvalidInput(
                f"obs.{sensor.name}: must be {sensor.size} numbers in one dimension, "
                f"got an array of shape {value.shape}"
            )
        if value.dtype.kind in "fiub":
            return value
    elif not isinstance(value, _LISTS):
        raise checks.refusal(f"obs.{sensor.name}", f"a list of {sensor.size} numbers", value)
    elif len(value) != sensor.size:
        raise InvalidInput(
            f"obs.{sensor.name}: must be a list of {sensor.size} numbers, got {len(value)}"
        )
    else:
        try:
            return array.array("d", value)  # Unlike NumPy, this refuses text and nesting.
        except (TypeError, OverflowError):
            pass
    return [as_number(f"{sensor.name}[{i}]", item) for i, item in enumerate(value)]


def as_indices(sensor: Sensor, value: Any) -> NDArray[np.int32]:
    is_array = isinstance(value, np.ndarray) and value.ndim == 1
    if not (is_array or isinstance(value, _LISTS)) or len(value) > MAX_LISTED:
        wanted = f"a flat list of the active indices, at most {MAX_LISTED:,}"
        raise checks.refusal(f"obs.{sensor.name}", wanted, value)
    active = _integers(value)
    # Seen as unsigned, a negative index is a huge one, so a single pass checks both ends.
    if active is not None and 0 <= active.item(active.view(np.uint64).argmax()) < sensor.size:
        return active.astype(np.int32)
    for item in value:
        index = math.nan if isinstance(item, str) else checks.as_float(item)
        if not (0 <= index < sensor.size and index.is_integer()):
            wanted = f"indices, whole numbers from 0 to {sensor.size - 1}"
            raise checks.refusal(f"obs.{sensor.name}", wanted, item)
    return np.array(value, np.int32)


def _integers(value: Any) -> NDArray[np.int64] | None:
    """Return the values as an array if they are plainly integers. A mask of booleans is not."""
    if len(value) == 0:
        return None
    if isinstance(value, np.ndarray):
        return value.astype(np.int64, copy=False) if value.dtype.kind in "iu" else None
    if isinstance(value[0], bool | np.bool_):
        return None
    try:
        return np.frombuffer(array.array("q", value), np.int64)
    except (TypeError, OverflowError):
        return None


def _real(value: object) -> float:
    if type(value) is float:
        return value
    return math.nan if isinstance(value, str) else checks.as_float(_scalar(value))


def as_prob(value: object) -> float:
    prob = _real(value)
    if not 0 < prob <= 1:
        raise checks.refusal("prob", "in (0, 1], or left out if it is not known", value)
    return prob


def as_time(value: object) -> float:
    time = _real(value)
    if not abs(time) <= checks.MAX_RANGE:
        raise checks.refusal("time", "a finite number of seconds", value)
    return time


def as_seq(value: Any) -> int:
    value = _scalar(value)
    if type(value) not in (int, float) or not 0 <= value <= MAX_SEQ or value != int(value):
        raise checks.refusal("seq", "a whole number from 0 to 2^62", value)
    return int(value)


def as_flag(field: str, value: object) -> bool:
    if value is None or type(value) is bool:
        return value is True
    value = _scalar(value)
    if not (isinstance(value, int | float) and value in (0, 1)):
        raise checks.refusal(field, "true or false", value)
    return bool(value)
