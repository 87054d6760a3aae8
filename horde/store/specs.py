"""The specs that a folder has been used with, and whether a new one still fits what it holds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from horde.algorithms.least_squares import AUTO
from horde.errors import InvalidInput, StorageError
from horde.expressions import terms
from horde.expressions.parser import Parser, without_total_limit
from horde.features.lists import parse_features
from horde.spec import Question, Sensor, Spec, load_spec, parse_questions
from horde.spec.parsing import MAX_QUESTIONS
from horde.store.database import Connection
from horde.store.records import decode_json


class StoredSpec(NamedTuple):
    """A spec without its questions, in force from `step` on."""

    id: int
    step: int
    spec: Spec


def stream_of(spec: Spec) -> dict[str, Any]:
    """Return all of a spec but its questions."""
    return replace(spec, questions=[]).to_dict()


@without_total_limit()
def stored_spec(stream: Mapping[str, Any]) -> Spec:
    """Parse what `stream_of` returned."""
    return load_spec(dict(stream))


def stored_specs(database: Connection) -> list[StoredSpec]:
    return [
        StoredSpec(number, step, stored_spec(decode_json(body, database.folder, "a stored spec")))
        for number, step, body in database.query("SELECT id, step, body FROM specs ORDER BY id")
    ]


def same_shape(old: Sensor, new: Sensor) -> bool:
    """Tell whether an old reading means the same now. A category may gain values at its end."""
    return (old.kind, old.size, old.values) == (new.kind, new.size, new.values[: len(old.values)])


class Misfit(StorageError):
    """The spec has been edited so that what is stored would mean something else."""


def misfit(folder: Path, what: str) -> Misfit:
    return Misfit(
        f"the spec no longer fits what {folder} has learned: {what}. Nothing was changed. "
        "Undo that edit (adding a sensor, a feature set or a question is always fine), "
        "or use another data folder to start afresh"
    )


def check_stream(folder: Path, old: Spec, new: Spec) -> None:
    """Refuse a spec under which recorded frames would mean something else."""
    if new.actions[: len(old.actions)] != old.actions or _parts_changed(old, new):
        raise misfit(folder, _actions_changed(old, new))
    for name, sensor in old.sensors.items():
        if not same_shape(sensor, new.sensors.get(name, sensor)):
            raise misfit(folder, _sensor_changed(sensor, new.sensors[name]))


def _parts_changed(old: Spec, new: Spec) -> bool:
    """A stream without actions may gain continuous ones, and they may get other ranges."""
    return bool(old.parts) and list(old.parts) != list(new.parts)


@without_total_limit()
def carry_over(
    folder: Path, sources: Sequence[Mapping[str, Any]], first: Spec, last: Spec, new: Spec
) -> list[Question]:
    """Parse questions that were asked under `first` and have learned under `last`, for `new`.

    Each must still mean the same. Where the default features are made from the sensors, a new
    sensor would change them, so these questions keep the default that they began with.
    """
    kept_default = first.implicit_default and _default_of(first) != _default_of(last)
    before = _parse(sources, _with_default(last, first) if kept_default else last)
    if stream_of(last) == stream_of(new):
        return before
    kept_default |= first.implicit_default and last.implicit_default and new.implicit_default
    uses_default = any(source.get("features") in (None, "default") for source in sources)
    try:
        after = _parse(sources, _with_default(new, first) if kept_default and uses_default else new)
    except InvalidInput as error:
        raise misfit(folder, f"a stored question needs something that is gone ({error})") from None
    for was, now in zip(before, after, strict=True):
        if (
            was != now
            or _inputs_changed(was, now, new)
            or (was.has_action_values and last.actions != new.actions)
        ):
            raise misfit(folder, f"{_cause(was, now, last, new)}, which changes {was.name!r}")
    return after


def _parse(sources: Sequence[Mapping[str, Any]], spec: Spec) -> list[Question]:
    size = MAX_QUESTIONS // 100  # A horde may hold more than one request can.
    parts = (sources[start : start + size] for start in range(0, len(sources), size))
    return [question for part in parts for question in parse_questions(part, spec)]


def _with_default(spec: Spec, donor: Spec) -> Spec:
    parser = Parser(spec.sensors, spec.actions, parts=spec.parts)
    default = parse_features("features.default", donor.features["default"].source, parser)
    default = replace(default, unranged=donor.features["default"].unranged)
    return replace(spec, features={**spec.features, "default": default})


def first_spec_numbers(specs: Sequence[Spec], questions: Sequence[Question]) -> list[int]:
    """For each question, return a spec that `carry_over` can take as its `first`."""
    by_default = {_default_of(spec): number for number, spec in enumerate(specs)}
    own = ((question.features, question.features.unranged) for question in questions)
    return [by_default.get(features, len(specs) - 1) for features in own]


def _default_of(spec: Spec) -> object:
    return spec.features["default"], spec.features["default"].unranged


def _inputs_changed(was: Question, now: Question, spec: Spec) -> bool:
    """`auto` also reads the sensors that the default features leave out for having no range."""
    unranged = now.features.unranged
    gone = set(terms.sensors(unranged or ())) - spec.sensors.keys()
    return was.algorithm == AUTO.name and (was.features.unranged != unranged or bool(gone))


def _cause(was: Question, now: Question, old: Spec, new: Spec) -> str:
    if old.written_actions != new.written_actions:
        return _actions_changed(old, new)
    name = was.source.get("features") or "default"
    named = isinstance(name, str)
    if was.features == now.features:
        if old.rate_hz != new.rate_hz:
            return f"rate_hz was {old.rate_hz:g} and is now {new.rate_hz:g}"
    elif named and old.features[name].source != new.features[name].source:
        return f"the feature set {name!r} was edited"
    for sensor in old.sensors.values():
        if new.sensors.get(sensor.name, sensor) != sensor:
            return _sensor_changed(sensor, new.sensors[sensor.name])
    return "the sensors or features were edited"


def _actions_changed(old: Spec, new: Spec) -> str:
    return f"the actions were {old.written_actions} and are now {new.written_actions}"


def _sensor_changed(old: Sensor, new: Sensor) -> str:
    return f"the sensor {old.name!r} was {old.to_dict()} and is now {new.to_dict()}"
