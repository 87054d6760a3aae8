"""Decide what each column of a recording becomes in a spec."""

import keyword
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from horde.errors import InvalidInput
from horde.expressions.parser import BUILT_IN
from horde.logs import cells
from horde.logs.columns import column_reference
from horde.logs.draft.angles import angle_entry
from horde.logs.draft.last_resorts import take_last_resorts
from horde.logs.draft.ranges import placeholders_in, usual_range
from horde.logs.draft.roles import is_flag, uselessness, with_role
from horde.logs.draft.rotations import take_rotations
from horde.logs.draft.survey import MAX_LABELS, SECTORS, Profile, Survey
from horde.logs.draft.timing import Timing, horizons, is_counter
from horde.logs.section import Section
from horde.schema import checks
from hordeclient.resampling.framing import folded

Span = tuple[float, float]

LONGEST_ARRAY = 128  # Each element costs 64 features and four questions.
_AHEAD = re.compile(r"(?i)next([./]|_rewards?\Z)")


@dataclass
class PlannedSensor:
    name: str
    entry: Any  # As it stands under `sensors`.
    signals: list[str]  # Expressions worth asking about.
    source: Any = None  # As it stands under `log.sensors`, if the name does not say it.
    remark: str = ""
    profiles: list[Profile] = field(default_factory=list)  # Of the columns that it copies.


@dataclass
class WhatIfs:
    """Each signal is asked about under each policy."""

    policies: Mapping[str, dict[str, float] | str]  # A command, or the name of an action.
    signals: list[str]
    horizon: float


@dataclass
class Plan:
    rows: int
    robots: int = 1
    rate_hz: float = 10
    rate_remark: str = "assumed, as no column gives the time: correct it if it is wrong"
    max_gap: float | None = None
    sensors: list[PlannedSensor] = field(default_factory=list)
    actions: list[Any] = field(default_factory=list)
    parts: dict[str, Span] = field(default_factory=dict)  # In place of `actions`.
    commands: list[Profile] = field(default_factory=list)  # The columns that give those.
    what_ifs: WhatIfs | None = None
    log: dict[str, tuple[Any, str]] = field(default_factory=dict)  # Each with a remark.
    left_out: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # By reason.
    guesses: list[str] = field(default_factory=list)

    @property
    def horizons(self) -> list[float]:
        """No return is longer than its robot's own rows."""
        return horizons(self.rate_hz, self.rows // self.robots)

    @property
    def has_actions(self) -> bool:
        return bool(self.actions or self.parts)

    def time_actions(self, first_is_empty: bool) -> None:
        self.log["action_timing"] = ("chosen", "at its own row; `previous` if it led to that row")
        if first_is_empty:
            self.log["action_timing"] = (
                "previous",
                "as the first row has none; otherwise `chosen`",
            )
            self.guesses.append(
                "the first row has no action, so each row's is taken as the one that led to it"
            )


class Planner:
    """Takes the columns that steer frames first; what remains becomes sensors or is left out."""

    def __init__(self, survey: Survey, section: Section) -> None:
        self._first, self._survey = survey.recordings[0], survey
        if not survey.rows:
            raise InvalidInput(f"{self._first.path}: holds no rows of data")
        if 2 * len(survey.partial) > len(survey.profiles):
            name, other = min(survey.partial.items(), key=lambda item: item[0])
            raise InvalidInput(
                f"{other.path}: lacks most columns of {self._first.path}, such as "
                f"{checks.shown(name)}; several files are episodes of one stream, so name only one"
            )
        self.plan = Plan(survey.rows, len(survey.robots))
        self._free = dict(survey.profiles)
        self._missing: dict[str, list[Any]] = {}
        if section.missing:
            self._missing["*"] = list(section.missing[None])
        for key, value in (("decimal", section.decimal), ("date_format", section.date_format)):
            if value:
                self.plan.log[key] = (value, "")

    def make(self, timing: Timing | None) -> Plan:
        for name, other in sorted(self._survey.partial.items(), key=lambda item: item[0]):
            self._leave_out(f"not in {other.path.name}", name)
        if self._survey.additional:
            self.plan.left_out[f"not in {self._first.path.name}"] += self._survey.additional
        self._time(timing)
        self._actions()
        self._episodes()
        for name, entry, source in take_rotations(self._free, self._survey, self.plan.left_out):
            self._add(name, entry, ["{}"]).source = source
        self._blank_rows()
        while self._free:
            self._sensor(next(iter(self._free.values())))
        self._units_and_ahead()
        if self._missing:
            self.plan.log["missing"] = (self._missing, "values that stand for no reading")
        if not self.plan.sensors:
            for name, span in take_last_resorts(self._survey, self.plan.left_out):
                self._add(name, span, ["{}"])
        if not self.plan.sensors:
            reasons = "; ".join(
                f"{checks.shown(names)}: {why}" for why, names in self.plan.left_out.items()
            )
            for profile in self._survey.profiles.values():
                if profile.fault:
                    raise profile.fault
            raise InvalidInput(f"{self._first.path}: no column can serve as a sensor ({reasons})")
        return self.plan

    def _leave_out(self, reason: str, name: str) -> None:
        self.plan.left_out[reason] += self._free.pop(name).parts or [name]

    def _named(self, role: str) -> Profile | None:
        return with_role(self._free.values(), role)

    def _flag(self, role: str) -> str | None:
        """Take the column of true and false that has this role."""
        profile = self._named(role)
        return self._free.pop(profile.name).name if profile and is_flag(profile) else None

    def _time(self, timing: Timing | None) -> None:
        plan = self.plan
        if timing is None:
            plan.guesses.append(f"no column gives the time, so rate_hz is taken as {plan.rate_hz}")
            plan.log["time"] = (None, "a column or an expression, in seconds")
            return
        self._free.pop(timing.column, None)
        plan.rate_hz, plan.max_gap = timing.rate_hz, timing.max_gap
        plan.rate_remark = f"measured from {timing.column}"
        remark = f"in {timing.unit}"
        if timing.is_guess:
            remark += ", judging by the size of its steps"
            plan.guesses.append(f"took {timing.column} to be {remark}: {timing.rate_hz:g} Hz")
        if timing.source:
            plan.log["time"] = (timing.source, "" if timing.parts else f"the column is {remark}")

    def _actions(self) -> None:
        profile = self._named("action")
        if profile is None:
            return
        keys = [key for key in profile.labels if not cells.is_absent(str(key))]
        numbers = [key for key in keys if isinstance(key, float)]
        if not 1 < len(keys) <= MAX_LABELS or not all(abs(x) < 1e9 and x % 1 == 0 for x in numbers):
            return
        if "greedy" in keys or not all(map(_is_label, profile.labels.values())):
            return
        del self._free[profile.name]
        if len(numbers) == len(keys):
            self.plan.actions = [f"{number:.0f}" for number in sorted(numbers)]
        else:
            self.plan.actions = sorted((profile.labels[key] for key in keys), key=folded)
        log = self.plan.log
        log["action"] = (profile.name, "")
        self.plan.time_actions(profile.starts_empty)
        prob = self._named("prob")
        if prob and prob.kind == "number":
            log["prob"] = (self._free.pop(prob.name).name, "of that action")

    def _episodes(self) -> None:
        log = self.plan.log
        end, cut, done, last = map(self._flag, ("terminal", "truncated", "done", "last"))
        if reset := self._flag("reset"):
            log["reset"] = (reset, "")
        elif profile := self._named("episode"):
            episode = column_reference(self._free.pop(profile.name).name)
            log["reset"] = (f"{episode} != prev({episode})", "a new episode begins")
        elif (profile := self._named("step")) and is_counter(profile) and profile.steps.low < 0:
            step = column_reference(self._free.pop(profile.name).name)
            log["reset"] = (f"{step} < prev({step})", "a new episode begins")
        # LeRobot marks the last row of every demonstration, which the world outlasts.
        is_demonstration = {"episode_index", "frame_index"} <= self._survey.profiles.keys()
        is_demonstration |= folded(done or "") == "next.done"
        if done and cut and not end:  # As Gym had it: done at a time limit too.
            end, done = f"{column_reference(done)} and not {column_reference(cut)}", None
        elif not (end or is_demonstration):
            end, done = done, None
        if end:
            log["terminal"] = (end, "the episode has ended, and every return with it")
        if cuts := list(filter(None, (cut, done, last))):
            source = " or ".join(map(column_reference, cuts)) if cuts[1:] else cuts[0]
            log["truncated"] = (source, "the last row of an episode, which may only be cut short")
        for role in ("reset", "terminal", "truncated"):  # Or replay would take such a column.
            if role not in log and any(folded(name) == role for name in self._free):
                log[role] = (None, "the column of this name holds something else")

    def _units_and_ahead(self) -> None:
        log, units = self.plan.log, self._first.units
        left_out = {name for names in self.plan.left_out.values() for name in names}
        used = self._survey.profiles.keys() - left_out
        if units := {name: unit for name, unit in units.items() if name in used}:
            log["units"] = (units, "in which these columns' cells are read")
        copies = [sensor for sensor in self.plan.sensors if sensor.profiles]
        if ahead := [each.name for each in copies if _AHEAD.match(each.profiles[0].name)]:
            log["ahead"] = (ahead, "each row holds the next frame's reading of these")

    def _blank_rows(self) -> None:
        for value, count in self._survey.blank_rows.most_common(1):
            if witness := self._survey.witness(value):
                remark = f"rows that hold {value} in place of readings: {count:,}"
                self.plan.log["blank"] = (f"{column_reference(witness)} == {value}", remark)

    def _sensor(self, profile: Profile) -> None:
        name = profile.name
        if profile.fault:
            self.plan.guesses.append(f"cannot read {profile.fault}")
        if reason := uselessness(profile):
            self._leave_out(reason, name)
        elif profile.kind == "text":
            self._category(profile)
        elif profile.kind == "list":
            self._list(profile)
        else:
            self._numbers(profile)

    def _add(self, column: str, entry: Any, signals: list[str]) -> PlannedSensor:
        """Add a sensor. In `signals`, `{}` stands for its name."""
        name = self._sensor_name(column)
        signals = [signal.replace("{}", name, 1) for signal in signals]
        sensor = PlannedSensor(name, entry, signals, column if name != column else None)
        self.plan.sensors.append(sensor)
        return sensor

    def _sensor_name(self, column: str) -> str:
        """Return a name that expressions and questions' names can both hold as it is."""
        name = re.sub(r"\b(\w+)\.\1\.", r"\1.", column)  # ROS has twist.twist and pose.pose.
        name = re.sub(r"\W+", "_", name).strip("_")[:100]
        if not name.isidentifier() or folded(name) != name.casefold():
            name = "x" + re.sub(r"\W", "", name, flags=re.ASCII)
        taken = {sensor.name for sensor in self.plan.sensors} | {*BUILT_IN, "true", "false"}
        while name in taken or keyword.iskeyword(name):
            name += "_"
        return name

    def _category(self, profile: Profile) -> None:
        labels = [text for text in profile.labels.values() if not cells.is_absent(text)]
        if len(profile.labels) > MAX_LABELS or len(labels) > max(self._survey.rows / 2, 4):
            self._leave_out("free text", profile.name)
        elif not all(map(_is_label, labels)):
            self._leave_out("text too long for a category, or not printable", profile.name)
        elif len(labels) < 2:
            self._leave_out("never changes", profile.name)
        else:
            labels.sort(key=folded)
            signals = [f"{{}} == {label!r}" for label in labels]
            self._add(self._free.pop(profile.name).name, {"values": labels}, signals)

    def _list(self, profile: Profile) -> None:
        size, span = max(profile.lengths, default=0), usual_range([profile.values], [])
        is_scan = re.search(r"scan|range|lidar|laser", profile.name.lower()) and size > 32
        if span is None or (len(profile.lengths) == 1 and not any(profile.lows < profile.highs)):
            self._leave_out("never changes", profile.name)
        elif is_scan or (len(profile.lengths) > 1 and min(profile.lengths) >= 2 * SECTORS):
            del self._free[profile.name]
            span = usual_range([profile.nearest], []) or span
            sensor = self._add_array(profile.name, span, [span] * SECTORS)
            sensor.source = {"column": profile.name, "sectors": SECTORS}
            beams = " to ".join(map(str, sorted({min(profile.lengths), size})))
            sensor.remark = f"the nearest of {beams} beams, in each of {SECTORS} sectors"
        elif len(profile.lengths) > 1:
            self._leave_out("lists of varying length", profile.name)
        elif size > LONGEST_ARRAY:
            self._leave_out(f"arrays of over {LONGEST_ARRAY} values", profile.name)
        else:
            del self._free[profile.name]
            bounds = zip(profile.lows.tolist(), profile.highs.tolist(), strict=True)
            spans = [(a, b) if a < b else None for a, b in bounds]
            _set_columns(self._add_array(profile.name, span, spans), [profile])

    def _numbers(self, profile: Profile) -> None:
        """Add one column, or `x[0]`, `x[1]`, ... as one array."""
        stem, members = profile.name.removesuffix("[0]"), list[Profile]()
        while (member := self._free.get(f"{stem}[{len(members)}]")) and member.kind == "number":
            members.append(member)
        is_array = profile.name.endswith("[0]") and 1 < len(members) <= LONGEST_ARRAY
        members = members if is_array else [profile]
        missing = {member.name: placeholders_in(member.values) for member in members}
        spans = [usual_range([member.values], missing[member.name]) for member in members]
        unwanted = [value for values in missing.values() for value in values]
        span = usual_range([m.values for m in members], unwanted) if is_array else spans[0]
        if span is None or not any(spans):
            for member in members:
                self._leave_out("never changes", member.name)
            return
        for member in members:
            del self._free[member.name]
        self._missing |= {name: values for name, values in missing.items() if values}
        if not is_array:
            sensor = self._add(profile.name, list(span), ["{}"])
            self._bound_ranger(sensor, profile)
            _set_columns(sensor, members)
            return
        sensor = self._add_array(stem, span, spans)
        _set_columns(sensor, members)
        if sensor.source or stem in self._survey.profiles:
            sensor.source = [member.name for member in members]

    def _bound_ranger(self, sensor: PlannedSensor, profile: Profile) -> None:
        """In a table made from Range messages, infinity stands for the bound on its side."""
        stem, known = profile.name.removesuffix("range"), self._survey.profiles
        low, high = (known.get(f"{stem}{end}_range") for end in ("min", "max"))
        if profile.has_infinity and low and high and low.values.low < high.values.high:
            names = ", ".join(column_reference(each.name) for each in (profile, low, high))
            sensor.source = f"clip({names})"
            sensor.entry = [float(f"{x:.6g}") for x in (low.values.low, high.values.high)]

    def _add_array(self, column: str, span: Span, elements: Sequence[Span | None]) -> PlannedSensor:
        """An element without a span never changes, so nothing is asked about it."""
        signals = [f"{{}}[{i}]" for i, own in enumerate(elements) if own]
        return self._add(column, {"range": list(span), "size": len(elements)}, signals)


def _set_columns(sensor: PlannedSensor, profiles: list[Profile]) -> None:
    """Record what the sensor is read from, and mark it as an angle if those wrap."""
    sensor.profiles = profiles
    if entry := angle_entry(profiles):
        size = {"size": sensor.entry["size"]} if "size" in sensor.entry else {}
        sensor.entry, sensor.remark = entry | size, "it wraps, so it is predicted on the circle"


def _is_label(text: str) -> bool:
    return len(text) <= 80 and text.isprintable()
