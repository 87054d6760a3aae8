"""The spec's `log` section, which says how a recording becomes frames."""

import math
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import chain
from typing import Any

from horde.errors import InvalidInput
from horde.schema import checks
from horde.spec import Spec
from hordeclient.resampling.framing import by_name, field_column, folded
from hordeclient.resampling.resampler import NEVER

FRAME_FIELDS = ("time", "action", "prob", "reset", "terminal", "truncated")
_EXPRESSIONS = (*FRAME_FIELDS, "blank", "robot")
_KEYS = (*_EXPRESSIONS, "action_timing", "sensors", "missing", "decimal", "date_format")
_KEYS += ("stale", "resample", "source", "units", "ahead")  # type: ignore[assignment]

Placeholder = float | str


@dataclass(frozen=True)
class Source:
    """Where a sensor comes from: a column or an expression, or one of those per element."""

    parts: tuple[str, ...]
    sectors: int | None = None


@dataclass(frozen=True)
class Section:
    """In `missing` and `stale`, the key None stands for every column or topic."""

    fields: Mapping[str, str | None] = field(default_factory=dict)  # None: explicitly absent.
    action_parts: Mapping[str, str] = field(default_factory=dict)  # If `action` is a map.
    action_is_previous: bool = False
    sensors: Mapping[str, Source] = field(default_factory=dict)
    missing: Mapping[str | None, tuple[Placeholder, ...]] = field(default_factory=dict)
    decimal: str | None = None
    date_format: str | None = None
    units: Mapping[str, str] = field(default_factory=dict)  # By column.
    ahead: tuple[str, ...] = ()  # Sensors whose rows hold the next frame's reading.
    stale: Mapping[str | None, float] = field(default_factory=dict)
    resample: bool = False  # Of tables; a bag always is.
    source: tuple[str, ...] = ()
    # Filled in by the readers: each robot's name as it was first spelt, by its folded form.
    robots: dict[str, str] = field(default_factory=dict, compare=False)

    @property
    def holds_values(self) -> bool:
        """Whether a table's empty cells are filled from above."""
        return bool(self.stale or self.resample or self.source)


def parse_section(
    raw: object, sensors: Collection[str], action_parts: Collection[str] = ()
) -> Section:
    entries = dict(checks.mapping("log", raw, _KEYS))
    is_continuous = action_parts and entries.get("action") is not None
    part_sources = _part_sources(entries.pop("action"), action_parts) if is_continuous else {}
    if isinstance(entries.get("action"), Mapping):
        raise InvalidInput("log.action: is a map, so `actions` must map the same parts to ranges")
    source = entries.get("source") or []
    resample = entries.get("resample", bool(entries.get("stale") or source))
    if not isinstance(resample, bool):
        raise checks.refusal("log.resample", "true or false", resample)
    sources = _sources(entries.get("sensors") or {}, sensors)
    copied = (sources[name].parts if name in sources else [name] for name in sensors)
    if any(folded(str(name)) == "robot" for name in chain(_listed(source), *copied)):
        entries.setdefault("robot", None)  # The column of that name has another use.
    return Section(
        fields={
            key: None if entries[key] is None else _expression(f"log.{key}", entries[key])
            for key in _EXPRESSIONS
            if key in entries
        },
        action_parts=part_sources,
        action_is_previous=_choice(entries, "action_timing", ("chosen", "previous")) == "previous",
        sensors=sources,
        missing={
            column: _placeholders(values) for column, values in by_name(entries.get("missing"))
        },
        decimal=_choice(entries, "decimal", (".", ",")),
        date_format=_date_format(entries.get("date_format")),
        units={
            name: checks.label(f"log.units.{name}", unit)
            for name, unit in checks.mapping("log.units", entries.get("units") or {}).items()
        },
        ahead=_ahead(entries.get("ahead") or [], sensors),
        stale={
            topic: math.inf if seconds == NEVER else checks.positive("log.stale", seconds)
            for topic, seconds in by_name(entries.get("stale"))
        },
        resample=resample,
        source=tuple(checks.label("log.source", name) for name in _listed(source)),
    )


def with_reading(spec: Spec, reading: Mapping[str, Any]) -> Spec:
    """Return the spec with a command's `missing`, `decimal` and `date_format` in its section."""
    log = spec.log | {key: value for key, value in reading.items() if value}
    if reading.get("missing"):
        lists = {name or "*": _listed(values) for name, values in by_name(spec.log.get("missing"))}
        log["missing"] = lists | {"*": [*lists.get("*", []), *reading["missing"]]}
    return replace(spec, log=log)


def _listed(raw: object) -> list[Any]:
    return raw if isinstance(raw, list) else [raw]


def _ahead(raw: object, sensors: Collection[str]) -> tuple[str, ...]:
    for name in _listed(raw):
        if not isinstance(name, str) or name not in sensors:
            raise InvalidInput(f"log.ahead: {checks.unknown('sensor', name, sensors)}")
    return tuple(_listed(raw))


def _expression(name: str, raw: object) -> str:
    if not isinstance(raw, str | int | float):
        raise checks.refusal(name, "a column's name, or an expression over columns", raw)
    return str(raw).strip()


def _choice(entries: Mapping[str, Any], key: str, options: tuple[str, ...]) -> str | None:
    value: str | None = entries.get(key)
    if value is not None and value not in options:
        raise checks.refusal(f"log.{key}", " or ".join(map(repr, options)), value)
    return value


def _date_format(raw: object) -> str | None:
    if raw is None:
        return None
    if isinstance(raw, str) and "%" in raw:
        with suppress(ValueError, re.error):
            datetime.strptime(datetime.now(UTC).strftime(raw), raw)
            return raw
    raise checks.refusal("log.date_format", 'a format such as "%d/%m/%Y %H:%M:%S.%f"', raw)


def _placeholders(raw: object) -> tuple[Placeholder, ...]:
    values = _listed(raw)
    if not all(isinstance(value, str | int | float) for value in values):
        wanted = "a list of placeholder values, or a map from a column to such a list"
        raise checks.refusal("log.missing", wanted, raw)
    return tuple(
        str(value) if math.isnan(number := checks.as_float(value)) else number for value in values
    )


def _part_sources(raw: object, parts: Collection[str]) -> dict[str, str]:
    if not isinstance(raw, Mapping):
        example = f'{{{next(iter(parts))}: "command[0]", ...}}'
        raise checks.refusal("log.action", f"a map with a source for each part: {example}", raw)
    for name in raw:
        if name not in parts:
            raise InvalidInput(f"log.action: {checks.unknown('part', name, parts)}")
    sources = {}
    for name in parts:
        field = f"log.action.{name}"
        if raw.get(name) is None:
            raise InvalidInput(f"{field}: is missing; each part of the action needs a source")
        source = _source(field, raw[name])
        if source.sectors or isinstance(raw[name], list):
            raise checks.refusal(field, "the source of one number", raw[name])
        sources[name] = source.parts[0]
    return sources


def _sources(raw: object, sensors: Collection[str]) -> dict[str, Source]:
    entries = checks.mapping("log.sensors", raw)
    for name in entries:
        if name not in sensors:
            raise InvalidInput(f"log.sensors: {checks.unknown('sensor', name, sensors)}")
    return {name: _source(f"log.sensors.{name}", entry) for name, entry in entries.items()}


def _source(name: str, raw: object) -> Source:
    if isinstance(raw, list) and raw:
        return Source(tuple(_expression(name, part) for part in raw))
    if not isinstance(raw, Mapping):
        return Source((_expression(name, raw),))
    entry = checks.mapping(name, raw, ("topic", "field", "column", "sectors"))
    given = entry.keys() - {"sectors"}
    if given == {"topic", "field"}:
        column = field_column(str(entry["topic"]), str(entry["field"]))
    elif given == {"column"}:
        column = str(entry["column"])
    else:
        raise checks.refusal(name, "a map with `topic` and `field`, or with `column`", raw)
    if "sectors" not in entry:
        return Source((column,))
    return Source((column,), checks.whole(f"{name}.sectors", entry["sectors"], 1, 4096))
