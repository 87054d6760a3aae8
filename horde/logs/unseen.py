"""What a spec that was drafted from normal running leaves unseen in a later recording."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from horde.logs import cells
from horde.logs.draft.roles import LABEL, uselessness
from horde.logs.draft.survey import Profile, Survey
from horde.logs.formats import open_recordings
from horde.logs.recording import Names
from horde.logs.section import parse_section
from horde.spec import Spec, load_spec
from hordeclient.resampling.framing import label_key


class Contents:
    """What the columns of some recordings hold. They are read when that is first asked."""

    def __init__(self, paths: Sequence[Path], spec: Spec) -> None:
        self._paths, self._rate_hz = paths, spec.rate_hz
        self._section = parse_section(spec.log, spec.sensors, spec.parts)

    @cached_property
    def _profiles(self) -> dict[str, Profile]:
        survey = Survey(open_recordings(self._paths, self._section, self._rate_hz), self._section)
        return {name: each for name, each in survey.profiles.items() if name not in survey.partial}

    def of(self, column: str) -> Profile | None:
        return self._profiles.get(Names(self._profiles).find(column) or "")

    def new_values(self, sensor: str, known: Sequence[object]) -> list[str]:
        """Return the values of a category's column that are not among the known ones."""
        source = self._section.sensors.get(sensor)
        profile = self.of(source.parts[0] if source else sensor)
        keys = {label_key(str(value)) for value in known}
        labels = profile.labels.items() if profile else ()
        return [text for key, text in labels if key not in keys and not cells.is_absent(text)]


def with_constants(spec: Spec, columns: Sequence[str], normal: Contents, later: Contents) -> Spec:
    """Add the columns that never changed in normal running to the spec's sensors.

    One that has only other values later, such as a serial number or a date, tells recordings apart
    and is no reading; unless it was 0. Nor is a label, such as `anomaly`.
    """
    sensors: dict[str, object] = {}
    for column in columns:
        before, after = normal.of(column), later.of(column)
        if column in spec.sensors or not (before and after) or len(before.labels) != 1:
            continue
        [(key, label)] = before.labels.items()
        both = copy(after)
        both.labels = after.labels | before.labels
        if uselessness(both) == LABEL:
            continue
        if before.kind == after.kind == "number" and (key == 0 or len(after.labels) > 1):
            sensors[column] = {}
        elif before.kind == "text" and key in after.labels and label.isprintable():
            sensors[column] = {"values": [label]} if len(label) <= 80 else None
    entries = {name: entry for name, entry in sensors.items() if entry is not None}
    if not entries:
        return spec
    added = load_spec({"rate_hz": spec.rate_hz, "sensors": entries}).sensors
    return replace(spec, sensors=spec.sensors | added)
