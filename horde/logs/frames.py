"""Turn recordings into the frames that a robot would have sent."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, repeat
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from horde.errors import InvalidInput
from horde.logs.columns import Columns, too_many_robots
from horde.logs.fields import Field, label_field, number_field, parts_field, sensor_field
from horde.logs.formats import open_recordings
from horde.logs.recording import Recording, Rows, some
from horde.logs.section import FRAME_FIELDS, Section, parse_section
from horde.logs.turns import Turns
from horde.schema import checks
from horde.schema.sensors import Sensor, parse_parts
from horde.spec import Spec, load_spec
from horde.stream.columns import Column
from horde.stream.fields import MAX_ROBOTS
from horde.stream.frames import Robot
from hordeclient.resampling.framing import NUMBER_FIELDS, Frame, Framer, whole_action

_MOST_KEPT = 1 << 20  # Values. The batches of a recording that has no more are read only once.


@dataclass(frozen=True)
class FrameTable:
    """Consecutive frames, as a column for each sensor and for each of their other fields.

    A continuous action is an array of [frames, parts], with NaN where there is none.
    """

    obs: dict[str, Column]
    fields: dict[str, Column]
    blank: Sequence[int] = ()  # The rows that held no readings. Their frames leave those out.

    def __len__(self) -> int:
        return len(self.fields["reset"])

    def __getitem__(self, rows: slice) -> "FrameTable":
        obs, fields = ({k: v[rows] for k, v in each.items()} for each in (self.obs, self.fields))
        return FrameTable(obs, fields)

    def turns(self) -> Turns:
        return Turns(list(self.fields.get("robot", [None] * len(self))))

    def commands(self) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Return the continuous actions, and which of them led from one frame to the next."""
        taken = np.asarray(self.fields["action"])
        return taken, ~(np.isnan(taken[:, 0]) | np.array(self.fields["reset"]))

    def table(self) -> dict[str, Any]:
        """Return what `Horde.feed` and `replay` take."""
        return {"obs": self.obs, **self.fields}

    def frames(self, parts: Iterable[str]) -> Iterator[Frame]:
        plain = {name: _cells(column) for name, column in self.obs.items()}
        obs = list(_by_row(plain, len(self)))
        for row in self.blank:
            obs[row] = {k: v for k, v in obs[row].items() if v is not None and np.any(v == v)}
        fields = {"obs": obs, **self.fields}
        if isinstance(commands := fields["action"], np.ndarray):
            rows = np.where(np.isnan(commands), None, commands).tolist()  # type: ignore[call-overload]
            fields["action"] = [whole_action(parts, row) for row in rows]
        return _by_row(fields, len(self))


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
        self.counts: Counter[Robot] = Counter()  # Each robot's frames, as `check` found them.
        self._kept: dict[Recording, list[FrameTable]] = {}
        self._room = _MOST_KEPT

    @property
    def notes(self) -> list[str]:
        """What was left out or assumed. It is complete once all frames have been read."""
        return [note for recording in self.recordings for note in recording.notes]

    def __iter__(self) -> Iterator[Frame]:
        for recording in self.recordings:
            yield from self.of(recording)

    def of(self, recording: Recording) -> Iterator[Frame]:
        for batch in _Episode(recording, self.spec, self._section).batches():
            yield from batch.frames(self.spec.parts)

    def batches(self) -> Iterator[FrameTable]:
        """Yield the same frames, with no map made of each one. They are not to be changed."""
        for recording in self.recordings:
            yield from self._batches(recording)

    def _batches(self, recording: Recording) -> Iterator[FrameTable]:
        if recording in self._kept:
            yield from self._kept[recording]
            return
        room, kept = self._room, list[FrameTable]()
        width = len(FRAME_FIELDS) + sum(each.size for each in self.spec.sensors.values())
        for batch in _Episode(recording, self.spec, self._section).batches():
            room -= width * len(batch)
            kept = [*kept, batch] if room >= 0 else []
            yield batch
        if room >= 0:
            self._kept[recording], self._room = kept, room

    def check(self) -> int:
        """Read everything once, so that a fault shows before anything is learned; count frames."""
        self.counts.clear()
        count = sum(self._check(recording) for recording in self.recordings)
        if lone := [robot for robot, own in self.counts.items() if robot and own == 1 < count]:
            self.recordings[0].note(f"robots with only one row, perhaps misspelt: {some(lone)}")
        return count

    def _check(self, recording: Recording) -> int:
        count = timed = linked = paused = 0
        latest: dict[Robot, float] = {}
        step = 0.0
        for batch in self._batches(recording):
            turns, times = batch.turns(), np.array(batch.fields["time"], float)
            self.counts.update({robot: len(own) for robot, own in turns.rows.items()})
            steps = times - turns.before(times, latest, np.nan)
            steps = steps[~(np.isnan(steps) | np.array(batch.fields["reset"]))]
            pauses = steps[(steps < 0) | (steps > self.spec.max_gap)]
            count, timed = count + len(times), timed + int(np.isfinite(times).sum())
            linked, paused = linked + len(steps), paused + len(pauses)
            step = pauses[-1] if len(pauses) else step
        if len(self.counts) > MAX_ROBOTS:
            raise InvalidInput(f"{recording.path}: {too_many_robots()}")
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
        self._framers: dict[Robot, Framer] = defaultdict(lambda: Framer(section.action_is_previous))
        self._absent = {name: _no_reading(spec.sensors[name]) for name in section.ahead}
        self._ahead: dict[tuple[Robot, str], Any] = {}  # What a row said of its robot's next.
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
        self._no_command = [np.nan] * len(spec.parts)

    def batches(self) -> Iterator[FrameTable]:
        for rows in self._columns.rows():
            fields = {"time": self._fields["time"](rows)}
            untimed = sorted(rows.unread)  # A word in place of the time marks a title or totals.
            places = [rows.places[row] for row in untimed]
            rows.table.tally("left out what has no time that can be read", rows.unit, places)
            fields |= {name: read(rows) for name, read in self._fields.items() if name != "time"}
            if self._columns.robot:
                fields["robot"] = rows.turns.robots
                self._note_the_nameless(rows, untimed)
            obs = {name: read(rows) for name, read in self._sensors.items()}
            if len(untimed) < len(rows):
                yield self._framed(_without(untimed, obs), _without(untimed, fields))

    def _note_the_nameless(self, rows: Rows, untimed: list[int]) -> None:
        if None in rows.turns.rows and rows.table.spec is None:
            places = [rows.places[row] for row in np.setdiff1d(rows.turns.rows[None], untimed)]
            rows.table.tally("took what names no robot to be from one more", rows.unit, places)

    def _framed(self, obs: dict[str, Column], said: dict[str, Column]) -> FrameTable:
        """`said` is what the rows give for the keys of the `log` section."""
        count, framers = len(said["time"]), self._framers
        robots = said.get("robot", [None] * count)
        pairs = zip(robots, _by_row(said, count), strict=True)
        frames = [framers[robot].frame({}, row) for robot, row in pairs]
        fields: dict[str, Column] = {
            name: [frame[name] for frame in frames] for name in frames[0] if name != "obs"
        }
        if self._no_command:
            fields["action"] = np.array([each or self._no_command for each in fields["action"]])
        blank = list(compress(range(count), said.get("blank", ())))
        for row in blank:
            for column in obs.values():
                column[row] = np.nan if isinstance(column, np.ndarray) else None
        for name, absent in self._absent.items():
            given, obs[name] = obs[name], obs[name].copy()
            for row, (robot, frame) in enumerate(zip(robots, frames, strict=True)):
                obs[name][row] = absent if frame["reset"] else self._ahead[robot, name]
                self._ahead[robot, name] = absent if frame["terminal"] else given[row]
        return FrameTable(obs, fields | ({"robot": robots} if "robot" in said else {}), blank)


def _no_reading(sensor: Sensor) -> Any:
    return {"number": np.nan, "array": np.full(sensor.size, np.nan)}.get(sensor.kind)


def _by_row(columns: Mapping[str, Column], count: int) -> Iterator[dict[str, Any]]:
    rows = zip(*columns.values(), strict=True) if columns else repeat((), count)
    return map(dict, map(zip, repeat(list(columns)), rows))


def _cells(column: Column) -> Column:
    return column.tolist() if isinstance(column, np.ndarray) and column.ndim == 1 else column


def _without(rows: list[int], columns: dict[str, Column]) -> dict[str, Column]:
    if not rows:
        return columns
    unwanted = set(rows)
    return {
        name: np.delete(column, rows, axis=0)
        if isinstance(column, np.ndarray)
        else [cell for row, cell in enumerate(column) if row not in unwanted]
        for name, column in columns.items()
    }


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
    sources.pop("robot", None)  # `Columns.rows` reads it.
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
