"""Gymnasium's spaces as Horde's sensors and actions."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import repeat
from math import prod
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from hordeclient.errors import InvalidInput

EPISODE_SENSORS = ("reward", "terminated", "truncated")
LARGEST_SPLIT_BOX = 64  # A larger Box, such as an image, becomes one array sensor.
MOST_ACTIONS = 256
MOST_PARTS = 64
UNBOUNDED = 1e9  # Environments write "no bound" as inf, or as their type's largest number.

Range = tuple[float, float]


@dataclass(frozen=True)
class _Sensor:
    name: str
    low: float
    high: float
    discrete: bool = False
    size: int | None = None


class Sensors:
    """Splits the observations of one space into named sensors."""

    def __init__(self, space: spaces.Space[Any], names: Sequence[str] | None) -> None:
        self._space = space
        self.all = list(_sensors(space, "state"))
        if names is not None:
            check_count("names", names, [sensor.name for sensor in self.all])
            self.all = [replace(old, name=new) for old, new in zip(self.all, names, strict=True)]
        self.names = [sensor.name for sensor in self.all]
        name, uses = Counter([*self.names, *EPISODE_SENSORS]).most_common(1)[0]
        if uses > 1:
            raise InvalidInput(f"names: two sensors would be called {name!r}; choose other names")

    def read(self, observation: Any) -> dict[str, Any]:
        return self.read_all(observation, 1)[0]

    def read_all(self, batch: Any, count: int) -> list[dict[str, Any]]:
        """Split a vector environment's observations."""
        rows = zip(*_values(self._space, batch, count), strict=True)
        return list(map(dict, map(zip, repeat(self.names), rows)))


class Actions:
    """Numbers the actions of a discrete space, and every combination of a compound one."""

    def __init__(self, space: spaces.Space[Any], names: Sequence[str] | None) -> None:
        if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
            raise InvalidInput(
                f"action space: got {space}; Horde needs Box, Discrete, MultiDiscrete or "
                "MultiBinary, so turn it into one of those with a wrapper"
            )
        self._space = space
        parts = list(_sensors(space, "action"))
        self._starts = np.array([int(part.low) for part in parts])
        self._shape = tuple(int(part.high - part.low) + 1 for part in parts)
        if prod(self._shape) > MOST_ACTIONS:
            raise InvalidInput(
                f"action space: {space} has {prod(self._shape):,} actions; "
                f"reduce them to at most {MOST_ACTIONS} with a wrapper"
            )
        combinations = [self._starts + index for index in np.ndindex(self._shape)]
        self.names = _renamed(["a" + "_".join(map(str, each)) for each in combinations], names)
        self._indices = {tuple(action.tolist()): i for i, action in enumerate(combinations)}

    def read(self, action: Any) -> int:
        try:
            return self._indices[tuple(np.ravel(action).tolist())]
        except KeyError:
            raise InvalidInput(f"action: got {action!r}, which is not in {self._space}") from None

    def read_all(self, batch: Any, count: int) -> list[int]:
        """Read a vector environment's actions."""
        with suppress(KeyError, ValueError):
            return [self._indices[tuple(row)] for row in _by_environment(batch, count)]
        return list(map(self.read, batch))  # It names the one at fault.


class BoxParts:
    """Names the elements of a Box, as the parts of a continuous action."""

    def __init__(self, space: spaces.Box, names: Sequence[str] | None) -> None:
        if not 0 < space.low.size <= MOST_PARTS:
            raise InvalidInput(
                f"action space: {space} has {space.low.size:,} elements; "
                f"Horde takes 1 to {MOST_PARTS}"
            )
        self.names = _renamed([f"a{i}" for i in range(space.low.size)], names)
        bounds = zip(
            self.names, space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True
        )
        self.all = [_Sensor(*each) for each in bounds]

    def read(self, action: Any) -> dict[str, float]:
        """A value beyond the Box's bounds is sent as it is, as the environment gets it."""
        with suppress(TypeError, ValueError):
            values = np.asarray(action, np.float64).ravel()
            if np.isfinite(values).all():
                return dict(zip(self.names, values.tolist(), strict=True))
        raise InvalidInput(f"action: got {action!r}; give a finite number for each of {self.names}")

    def read_all(self, batch: Any, count: int) -> list[dict[str, float]]:
        with suppress(TypeError, ValueError):
            if np.isfinite(values := np.asarray(batch, np.float64)).all():
                rows = _by_environment(values, count)
                return [dict(zip(self.names, row, strict=True)) for row in rows]
        return list(map(self.read, batch))


def _by_environment(actions: Any, count: int) -> list[list[Any]]:
    rows: list[list[Any]] = np.reshape(actions, (count, -1)).tolist()
    return rows


def actions_of(space: spaces.Space[Any], names: Sequence[str] | None) -> Actions | BoxParts:
    return BoxParts(space, names) if isinstance(space, spaces.Box) else Actions(space, names)


def _renamed(derived: list[str], given: Sequence[str] | None) -> list[str]:
    if given is None:
        return derived
    check_count("actions", given, derived)
    if len(set(given)) < len(given):
        raise InvalidInput(f"actions: got {given!r}; give each a name of its own")
    return list(given)


def make_spec(
    env: gymnasium.Env[Any, Any] | gymnasium.vector.VectorEnv,
    *,
    names: Sequence[str] | None = None,
    ranges: Mapping[str, Range | None] | None = None,
    actions: Sequence[str] | None = None,
    rate_hz: float = 1.0,
) -> dict[str, Any]:
    """Return the spec of an environment's stream, as plain values and without questions.

    `names` and `actions` replace the names derived from the spaces, in order. `ranges` gives a
    sensor's usual range, or None to keep it out of the features; its key "*" stands for every other
    sensor that the space leaves unbounded. It gives the ranges of a Box action's parts likewise.
    At the default `rate_hz`, horizons count steps. A vector has the spec of each of its parts.
    """
    if isinstance(env, gymnasium.vector.VectorEnv):
        observation_space, action_space = env.single_observation_space, env.single_action_space
    else:
        observation_space, action_space = env.observation_space, env.action_space
    sensors = Sensors(observation_space, names).all
    choices, ranges = actions_of(action_space, actions), ranges or {}
    parts = choices.all if isinstance(choices, BoxParts) else []
    names = [each.name for each in (*sensors, *parts)]
    if unknown := set(ranges) - {"*", *names}:
        raise InvalidInput(f"ranges: there is no sensor {min(unknown)!r}; choose from {names}")
    usual, spans = _ranges(sensors, ranges, "observation"), _ranges(parts, ranges, "action")
    for part in (part for part in parts if part.name not in spans):
        raise InvalidInput(f"ranges: give {part.name!r} one, as every part of an action needs")
    fields: dict[str, dict[str, Any]] = {}
    for sensor in sensors:
        fields[sensor.name] = {"range": usual[sensor.name]} if sensor.name in usual else {}
        if sensor.size is not None:
            fields[sensor.name]["size"] = sensor.size
    return {
        "rate_hz": rate_hz,
        "sensors": fields | {name: {} for name in EPISODE_SENSORS},
        "actions": spans or choices.names,
        "features": {"default": _features([s for s in sensors if s.name in usual])},
    }


def _ranges(
    sensors: list[_Sensor], given: Mapping[str, Range | None], kind: str
) -> dict[str, list[float]]:
    """Return the range of each sensor that has one."""
    names = [sensor.name for sensor in sensors]
    chosen: dict[str, Range | None] = {}
    for sensor in sensors:
        if sensor.name in given:
            chosen[sensor.name] = given[sensor.name]
        elif sensor.low > -UNBOUNDED and sensor.high < UNBOUNDED:
            chosen[sensor.name] = (sensor.low, sensor.high) if sensor.low < sensor.high else None
        elif "*" in given:
            chosen[sensor.name] = given["*"]
    if lacking := [name for name in names if name not in chosen]:
        example = ", ".join(f'"{name}": (-1, 1)' for name in lacking[:2])
        raise InvalidInput(
            f"ranges: the {kind} space does not bound {', '.join(lacking)}; give the range "
            f'where each usually lies, as in ranges={{{example}}}, or one for all under "*"'
        )
    return {name: [float(end) for end in ends] for name, ends in chosen.items() if ends is not None}


def _features(sensors: list[_Sensor]) -> list[Any]:
    features: list[Any] = ["bias"]
    if continuous := [_term(sensor.name) for sensor in sensors if not sensor.discrete]:
        features.append({"tiles": {"each": continuous}})
    for sensor in sensors:
        if sensor.discrete:
            code = _term(sensor.name) + (f" - {int(sensor.low)}" if sensor.low else "")
            features.append({"one_hot": {"of": code, "size": int(sensor.high - sensor.low) + 1}})
    return features


def _term(name: str) -> str:
    return f"obs({name!r})"  # Also right for a sensor called `dt` or `pole angle`.


def check_count(field: str, given: Sequence[str], derived: list[str]) -> None:
    if isinstance(given, str) or len(given) != len(derived):
        raise InvalidInput(f"{field}: got {given!r}; give a list with one for each of {derived}")


def _sensors(space: spaces.Space[Any], name: str) -> Iterator[_Sensor]:
    """Yield a space's sensors, in the order of `_values`."""
    if isinstance(space, spaces.Dict):
        for key, part in space.spaces.items():
            yield from _sensors(part, name + "_" + re.sub(r"\W", "_", str(key)))
    elif isinstance(space, spaces.Tuple):
        for position, part in enumerate(space.spaces):
            yield from _sensors(part, f"{name}_{position}")
    elif isinstance(space, spaces.Box) and space.low.size > LARGEST_SPLIT_BOX:
        yield _Sensor(name, float(space.low.min()), float(space.high.max()), size=space.low.size)
    else:
        lows, highs = (np.ravel(ends).tolist() for ends in _bounds(space))
        for position, (low, high) in enumerate(zip(lows, highs, strict=True)):
            label = name if len(lows) == 1 else f"{name}_{position}"
            yield _Sensor(label, low, high, discrete=not isinstance(space, spaces.Box))


def _bounds(space: spaces.Space[Any]) -> tuple[Any, Any]:
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.Discrete):
        return space.start, space.start + space.n - 1
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape), np.ones(space.shape)
    raise InvalidInput(
        f"observation space: {space} has no fixed set of numbers; turn it into a Box, Discrete, "
        "MultiDiscrete or MultiBinary with a wrapper, or leave it out"
    )


def _values(space: spaces.Space[Any], observation: Any, count: int) -> Iterator[Any]:
    """Yield each sensor's readings, in so many environments."""
    if isinstance(space, spaces.Dict):
        for key, part in space.spaces.items():
            yield from _values(part, observation[key], count)
    elif isinstance(space, spaces.Tuple):
        for part, value in zip(space.spaces, observation, strict=True):
            yield from _values(part, value, count)
    elif isinstance(space, spaces.Box) and space.low.size > LARGEST_SPLIT_BOX:
        yield np.asarray(observation).reshape(count, -1)
    else:
        yield from np.asarray(observation).reshape(count, -1).T.tolist()
