"""Turn recordings into the frames that a robot would have sent."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress, repeat
from pathlib import Path
from typing import Any

import numpy as np

from horde.errors import InvalidInput
from horde.logs.columns import Columns
from horde.logs.fields import Field, label_field, number_field, parts_field, sensor_field
from horde.logs.formats import open_recordings
from horde.logs.recording import Recording, Rows
from horde.logs.section import FRAME_FIELDS, Section, parse_section
from horde.schema import checks
from horde.schema.sensors import Sensor, parse_parts
from horde.spec import Spec, load_spec
from hordeclient.resampling.framing import NUMBER_FIELDS, Frame, Framer


class Frames:
    """The frames of recordings that follow each other as episodes. Iterate as often as you like.

    Each frame is a dict that `Horde.step(**frame)` and a client's stream accept.
    """

    def __init__(
        self, paths: Sequence[str | Path], spec: Mapping[str, Any] | str | Path | Spec
    ) -> None:
        self.spec = load_spec(spec)
        self._section = parse_section(self.spec.log, self.spec.sensors, self.spec.parts)
        self.recordings = open_recordings(list(map(Path, paths)), self._section, self.spec.rate_hz)

    @property
    def notes(self) -> list[str]:
        """What was left out or assumed. It is complete once all frames have been read."""
        return [note for recording in self.recordings for note in recording.notes]

    def __iter__(self) -> Iterator[Frame]:
        for recording in self.recordings:
            yield from self.of(recording)

    def of(self, recording: Recording) -> Iterator[Frame]:
        return _Episode(recording, self.spec, self._section).frames()

    def check(self) -> int:
        """Read everything once, so that a fault shows before anything is learned; count frames."""
        return sum(self._check(recording) for recording in self.recordings)

    def _check(self, recording: Recording) -> int:
        count = timed = linked = paused = 0
        before, step = None, 0.0
        for frame in _Episode(recording, self.spec, self._section).frames(is_a_check=True):
            count += 1
            now = frame["time"]
            timed += now is not None
            if now is not None and before is not None and not frame["reset"]:
                linked += 1
                if not 0 <= now - before <= self.spec.max_gap:
                    paused, step = paused + 1, now - before
            before = now
        if not count:
            raise InvalidInput(f"{recording.path}: holds no rows of data")
        if 0 < timed < count:
            recording.note(f"rows without a time, taken to follow at rate_hz: {count - timed:,}")
        if paused > max(0.9 * linked, 2):
            fix = "sort the rows from the oldest to the newest"
            if step > 0:
                fix = "correct rate_hz, or give log.time in seconds, as in `time: millis / 1000`"
            raise InvalidInput(
                f"{recording.path}: rows are {step:.3g} s apart where rate_hz is "
                f"{self.spec.rate_hz:g}, so nothing would be learned between them; {fix}"
            )
        return count


class _Episode:
    """One pass over one recording."""

    def __init__(self, recording: Recording, spec: Spec, section: Section) -> None:
        if recording.spec is not None:
            section = _section_of_export(recording, spec, section)
        self._columns = columns = Columns(recording, section)
        for name in filter(None, section.missing):
            columns.column("log.missing", name)
        recording.units |= {columns.column("log.units", x): y for x, y in section.units.items()}
        self._framer = Framer(section.action_is_previous)
        self._absent = {name: _no_reading(spec.sensors[name]) for name in section.ahead}
        self._ahead = self._absent  # What the row before said of this one.
        self._sensors = {
            name: sensor_field(columns, sensor, section.sensors.get(name))
            for name, sensor in spec.sensors.items()
        }
        self._fields: dict[str, Field] = {"time": lambda rows: [None] * len(rows)}
        for name, source in _sources(columns, spec, section).items():
            if name == "action":
                field = label_field(columns, "log.action", source, spec.actions, by_index=True)
            else:
                field = number_field(columns, f"log.{name}", source, *NUMBER_FIELDS[name])
            self._fields[name] = field
        if parts := _part_sources(columns, spec, section):
            self._fields["action"] = parts_field(columns, parts)

    def frames(self, is_a_check: bool = False) -> Iterator[Frame]:
        """A check reads every cell, but its frames hold no readings."""
        for rows in self._columns.recording.rows(list(self._columns.wanted)):
            fields = {"time": self._fields["time"](rows)}
            is_timed = self._with_a_time(rows)
            fields |= {name: read(rows) for name, read in self._fields.items() if name != "time"}
            sensors = {name: read(rows) for name, read in self._sensors.items()}
            obs = _by_row({} if is_a_check else sensors, is_timed)
            frames = map(self._framer.frame, obs, _by_row(fields, is_timed))
            yield from map(self._caught_up, frames) if self._ahead else frames

    def _with_a_time(self, rows: Rows) -> list[bool]:
        """A word in place of the time marks a title or totals, and no readings."""
        places = [rows.places[row] for row in rows.unread]
        rows.table.tally("left out what has no time that can be read", rows.unit, places)
        return [row not in rows.unread for row in range(len(rows))]

    def _caught_up(self, frame: Frame) -> Frame:
        obs, held = frame["obs"], self._absent if frame["reset"] else self._ahead
        own = {name: obs.get(name, absent) for name, absent in self._absent.items()}
        self._ahead = self._absent if frame["terminal"] else own
        obs |= held
        return frame


def _no_reading(sensor: Sensor) -> Any:
    return {"number": np.nan, "array": np.full(sensor.size, np.nan)}.get(sensor.kind)


def _by_row(columns: Mapping[str, Sequence[Any]], kept: list[bool]) -> Iterator[dict[str, Any]]:
    rows = zip(*columns.values(), strict=True) if columns else repeat(())
    return map(dict, map(zip, repeat(list(columns)), compress(rows, kept)))


def _sources(columns: Columns, spec: Spec, section: Section) -> dict[str, str]:
    """A field that the section does not mention is the column of its name, if that is no sensor."""
    sensors = {columns.find(name) for name in spec.sensors if name not in section.sensors}
    sources = {
        name: column
        for name in FRAME_FIELDS
        if (column := columns.find(name)) and column not in sensors
        if spec.actions or name not in ("action", "prob")
    } | dict(section.fields)
    if columns.recording.clock:
        sources["time"] = columns.recording.clock
    if sources.get("action") and not spec.actions:
        raise InvalidInput("log.action: the spec has no `actions`; list their names")
    if (
        spec.actions
        and "action" not in sources
        and any(question.policy for question in spec.questions)
    ):
        raise InvalidInput(
            f"{columns.recording.path}: some questions have a policy, but no column is named "
            "`action`; say under log.action which column or expression gives the action"
        )
    return {name: source for name, source in sources.items() if source is not None}


def _part_sources(columns: Columns, spec: Spec, section: Section) -> Mapping[str, str]:
    """Unless the section says otherwise, a part is the column `action.NAME`, or else `NAME`."""
    if section.action_parts or "action" in section.fields:
        return section.action_parts
    found = {name: columns.find(f"action.{name}") or columns.find(name) for name in spec.parts}
    sources = {name: column for name, column in found.items() if column}
    lacking = [name for name in found if name not in sources]
    if lacking and (sources or any(question.policy for question in spec.questions)):
        raise InvalidInput(
            f"{columns.recording.path}: no column is named {lacking[0]!r}; say under log.action "
            "which column or expression gives each part of the action"
        )
    return sources


def _section_of_export(recording: Recording, spec: Spec, section: Section) -> Section:
    """An export holds frames already, whatever the spec says about the recording they came from."""
    assert recording.spec is not None
    exported = recording.spec["sensors"]
    parts = parse_parts(recording.spec["actions"])
    own = parse_section(recording.spec["log"], exported, parts)
    if spec.written_actions and spec.parts.keys() != parts.keys():
        raise InvalidInput(
            f"{recording.path}: is an export with the actions "
            f"{checks.shown(recording.spec['actions'])}; give the spec the same"
        )
    if spec.log and spec.log != recording.spec["log"]:
        recording.note("is an export, so `log` counts only for sensors that it does not hold")
    added = {name: source for name, source in section.sensors.items() if name not in exported}
    sources = {name: own.action_parts[name] for name in spec.parts}
    return replace(own, sensors={**own.sensors, **added}, action_parts=sources)
