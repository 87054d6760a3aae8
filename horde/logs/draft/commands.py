"""Find a recording's continuous commands, and make them the parts of its action.

They then are no sensors. A learner that saw the command among the sensors would put its effect
down to the state, and none to the action.
"""

import json
import keyword
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from horde.logs.columns import column_reference
from horde.logs.draft.controls import CONTROLS, axis_of, is_plain, operator_controls
from horde.logs.draft.plan import Plan, PlannedSensor, Span
from horde.logs.draft.ranges import placeholders_in, usual_range
from horde.logs.draft.survey import Sample
from horde.schema.sensors import MAX_PARTS

_COMMAND = {"cmd", "cmds", "command", "commands", "commanded"}
# Beside one of those, these words mark something that only goes with a command.
_ABOUT_ONE = {"mode", "id", "type", "status", "state", "ack", "result", "source", "gear", "count"}
_ABOUT_ONE |= {"error", "err", "age", "latency", "delay", "timeout", "time", "hz", "feedback"}
_ABOUT_ONE |= {"prob", "probs", "logp", "logprob", "logits", "mask", "value", "noise", "std"}
_INDEX = r"_?\d+|\[\d+\]"
_ACTION = re.compile(rf"(?i)(?:steps[./])?(?:actions?|act(?=(?:{_INDEX})?\Z))({_INDEX}|[._/].+|)")
_CONTROL = re.compile(rf"(?i)(.*[./])?(controls?|ctrl)({_INDEX}| *[(\[].*)?")
_CODES = 10  # Whole numbers that span less are taken for codes.


class _Part(NamedTuple):
    name: str
    span: Span
    source: str


def take_named_commands(plan: Plan, path: Path, is_resampled: bool) -> None:
    """Take the best-named kind: beside `throttle_cmd`, a `throttle` is what was measured."""
    usable = {s.profiles[0]: s for s in plan.sensors if s.profiles and _could_command(s)}
    actions = [column for column in usable if _ACTION.fullmatch(column.name.strip())]
    commands = [column for column in usable if _COMMAND & set(column.words)]
    commands = [c for c in commands if _is_an_amount(usable[c]) or axis_of(c)]
    controls = [
        c for c in usable if _CONTROL.fullmatch(c.name.strip()) and _is_an_amount(usable[c])
    ]
    by_hand = operator_controls([column for column in usable if column not in commands])
    if axes := CONTROLS.keys() & map(axis_of, commands):  # As `throttle_cmd` beside `steering`.
        commands += [column for column in by_hand if axis_of(column) not in axes]
    for kind in (actions, commands, controls + [c for c in by_hand if is_plain(c) or not controls]):
        found = [sensor for column, sensor in usable.items() if column in kind]
        if any(map(_is_an_amount, found)):  # Beside an amount, even a switch is a part.
            names = [_part_name(sensor) for sensor in found]
            if take_commands(plan, found, names, _lerobot(path)) and not is_resampled:
                plan.time_actions(all(column.starts_empty for column in plan.commands))
            return


def take_commands(
    plan: Plan, sensors: list[PlannedSensor], names: list[str], elements: Sequence[str] = ()
) -> bool:
    """Turn these sensors into parts, unless no other would be left. `elements` name a list's."""
    parts = [
        part
        for sensor, name in zip(sensors, names, strict=True)
        for part in _parts(sensor, name, elements)
    ]
    if plan.has_actions or not 0 < len(parts) <= MAX_PARTS or len(sensors) == len(plan.sensors):
        return False
    sources = {}
    for part in parts:
        name = re.sub(r"\W+", "_", part.name, flags=re.ASCII).strip("_")[:60]
        name = name if name.isidentifier() else f"a{name}"
        while name in sources or keyword.iskeyword(name):
            name += "_"
        plan.parts[name], sources[name] = part.span, part.source
    plan.sensors = [sensor for sensor in plan.sensors if sensor not in sensors]
    plan.commands = [column for sensor in sensors for column in sensor.profiles]
    plan.log["action"] = (sources, "")
    return True


def _could_command(sensor: PlannedSensor) -> bool:
    columns = sensor.profiles
    return not (any(each.has_infinity for each in columns) or _ABOUT_ONE & set(columns[0].words))


def _is_an_amount(sensor: PlannedSensor) -> bool:
    columns = sensor.profiles
    if columns[0].name == "action" and max(columns[0].lengths, default=0) > 1:
        return True  # Even if keys gave it, so that each part is -1, 0 or 1.
    low, high = min(c.values.low for c in columns), max(c.values.high for c in columns)
    return high - low >= _CODES or any((column.values.values % 1).any() for column in columns)


def _part_name(sensor: PlannedSensor) -> str:
    """`action.steer` is the part `steer`, and `action[0]` is `a0`."""
    column = sensor.profiles[0].name.strip()
    match = _ACTION.fullmatch(column.removesuffix("[0]") if sensor.profiles[1:] else column)
    return match[1] if match else sensor.name


def _parts(sensor: PlannedSensor, name: str, elements: Sequence[str]) -> Iterator[_Part]:
    """An element that never changes has no range, and is left out."""
    first = sensor.profiles[0]
    if first.kind == "list":
        samples = [Sample() for _ in first.lows]
        for sample, low, high in zip(samples, first.lows, first.highs, strict=True):
            sample.add(np.array([low, high]))
        sources = [f"{column_reference(first.name)}[{i}]" for i in range(len(samples))]
    else:
        samples = [column.values for column in sensor.profiles]
        sources = [column.name for column in sensor.profiles]
    names = [f"{name}_{i}" for i in range(len(samples))] if samples[1:] else [name]
    if first.name == "action" and len(elements) == len(samples):
        names = list(elements)
    for own, sample, source in zip(names, samples, sources, strict=True):
        if span := usual_range([sample], placeholders_in(sample)):
            yield _Part(own, span, source)


def _lerobot(path: Path) -> list[str]:
    """Return the names that a LeRobot data set gives to the elements of `action`, if it is one."""
    # In the hub's cache each file is a link to a folder of blobs.
    for folder in (*Path(os.path.abspath(path)).parents[1:3], *path.resolve().parents[2:3]):
        with suppress(OSError, ValueError, LookupError, TypeError):
            info = json.loads((folder / "meta/info.json").read_bytes())
            names = info["features"]["action"]["names"]
            if isinstance(names, dict) and all(isinstance(x, int) for x in names.values()):
                return sorted(names, key=names.__getitem__)
            groups = names.values() if isinstance(names, dict) else names
            return [str(x) for each in groups for x in (each if isinstance(each, list) else [each])]
    return []
