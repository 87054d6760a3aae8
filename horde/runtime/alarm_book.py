"""A horde's alarms as users see them: bounded in number, stored, and marked."""

import json
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from horde.alarms import STATES
from horde.alarms.channels import Doubles
from horde.alarms.clip import FORESEEN, READING, STEP, TIME, USUAL, Clip
from horde.alarms.episodes import CLIP_POINTS, SILENT, AlarmEpisode, Watch, culprits_of
from horde.alarms.exemptions import COUNT_MARGIN, exemption_of
from horde.alarms.limits import CHANNEL, EXEMPTION, KEY, SYMPTOMS, UNEXPECTED
from horde.alarms.normal import Normal
from horde.errors import Conflict, UnknownAlarm
from horde.questions.predictions import plain
from horde.schema import checks
from horde.store.alarms import AlarmShelf, DetectorState, Judged, StoredAlarm

MOST_ALARMS, MOST_BYTES = 1000, 32 << 20  # Of those that have ended, and are not marked normal.
MOST_MARKS = 1000
FEW = 10  # While any robot has more alarms, one with no more than these loses none.
_MOST_CULPRITS = 8


class AlarmBook:
    """The oldest alarms make room for new ones, unless they last or are marked normal."""

    def __init__(self, shelf: AlarmShelf | None) -> None:
        self._shelf = shelf
        self._alarms = {each.fields["id"]: each for each in (shelf.alarms() if shelf else ())}
        self._unsaved: set[int] = set()
        self._marks: dict[str | None, set[int]] = {}
        for id, (fields, _) in self._alarms.items():
            if fields["state"] == "normal":
                self._marks.setdefault(fields["robot"], set()).add(id)

    def newest_first(self) -> Iterator[dict[str, Any]]:
        return (each.fields for each in reversed(self._alarms.values()))

    def lasting(self) -> list[dict[str, Any]]:
        return [each.fields for each in self._alarms.values() if each.fields["end"] is None]

    def fields(self, id: int) -> dict[str, Any]:
        if type(id) is not int or id not in self._alarms:
            raise UnknownAlarm(f"no alarm has the id {checks.shown(id)}; `alarms` lists those kept")
        return self._alarms[id].fields

    def details(self, id: int) -> dict[str, Any]:
        return dict(json.loads(self._alarms[id].details))

    def note(self, episode: AlarmEpisode, watch: Watch) -> dict[str, Any]:
        """Add an episode's fields or bring them up to date, and return them."""
        if not episode.id:
            episode.id = next(reversed(self._alarms), 0) + 1
            self._alarms[episode.id] = StoredAlarm({}, b"{}")
        fields = self._alarms[episode.id].fields
        culprits = culprits_of(episode, watch.normal)[:_MOST_CULPRITS]
        fields |= {
            "id": episode.id,
            "robot": watch.robot,
            "start": episode.start,
            "end": None if episode.is_open else episode.end,
            "start_step": episode.first,
            "end_step": None if episode.is_open else episode.last,
            "peak": episode.peak,
            "blame": culprits[0].sensor if culprits else None,
            "symptom": culprits[0].symptom if culprits else SILENT,
            "state": fields.get("state", "open"),
            "raised": fields.get("raised", time.time()),
            "culprits": [dict(zip(each._fields[:3], each, strict=False)) for each in culprits],
        }
        return fields

    def enter(self, episode: AlarmEpisode, watch: Watch, to_save: bool = True) -> dict[str, Any]:
        """As `note`, with its details. One that lasts is saved only with its watch's state."""
        watch.fill_clip()
        fields, normal = self.note(episode, watch), watch.normal
        details: dict[str, Any] = {"last": [episode.last, episode.end], "plots": []}
        if episode.clip and episode.evidence:
            culprits = culprits_of(episode, normal)[:_MOST_CULPRITS]
            moments, values = episode.clip.arrays()
            details |= {
                "steps": moments[:, STEP].astype(int).tolist(),
                "times": plain(moments[:, TIME]),
            }
            details["plots"] = [
                plot_of(normal, c, symptom, values) for _, symptom, _, c in culprits
            ]
            rows = exemption_of(episode.evidence, marked=True, lasting=episode.is_open)
            details["exemption"] = _by_title(rows, normal)
            if fields["state"] == "normal":  # It allows what it did when it was marked.
                details["exemption"] = self.details(episode.id)["exemption"]
        self._alarms[episode.id] = StoredAlarm(fields, json.dumps(details).encode())
        if to_save:
            self._unsaved.add(episode.id)
        return fields

    def make_room(self) -> None:
        """Drop the oldest of the robot that has most, or else the oldest of all."""
        past = {
            id: each
            for id, each in self._alarms.items()
            if each.fields["end"] is not None and each.fields["state"] != "normal"
        }
        size = sum(len(each.details) for each in past.values())
        if len(past) <= MOST_ALARMS and size <= MOST_BYTES:
            return
        counts = Counter(each.fields["robot"] for each in past.values())
        while len(past) > MOST_ALARMS or size > MOST_BYTES:
            [(robot, count)] = counts.most_common(1)
            id = next(
                i for i, each in past.items() if count <= FEW or each.fields["robot"] == robot
            )
            if id == next(reversed(self._alarms)):  # The next id follows from it.
                return
            counts[past[id].fields["robot"]] -= 1
            size -= len(past.pop(id).details)
            del self._alarms[id]
            self._unsaved.add(id)

    def resume(self, id: int, normal: Normal) -> AlarmEpisode:
        """Return the episode of an alarm that lasts, without its evidence."""
        fields, details = self.fields(id), self.details(id)
        last, end = details["last"]
        episode = AlarmEpisode(fields["start_step"], last, fields["start"], end, fields["peak"])
        episode.id, episode.clipped = id, last
        if details["plots"]:
            titles = [channel.title for channel in normal.channels]
            values = np.full((len(details["steps"]), 3, len(titles)), np.nan)
            for plot in details["plots"]:
                lines = np.array([plot["readings"], plot["expected"], plot["expected"]], float)
                values[..., titles.index(plot["title"])] = lines.T
            episode.clip = Clip(CLIP_POINTS)
            episode.clip.add(np.column_stack([details["steps"], details["times"]]), values)
        return episode

    def abandon(self, id: int) -> None:
        """End an alarm where it was last seen, since it cannot be followed any further."""
        fields = self.fields(id)
        fields["end_step"], fields["end"] = self.details(id)["last"]
        self._unsaved.add(id)

    def set_state(self, id: int, state: str) -> None:
        if state not in STATES:
            raise checks.refusal("state", f"one of {', '.join(STATES)}", state)
        fields, count = self.fields(id), sum(map(len, self._marks.values()))
        if state == "normal" != fields["state"] and count >= MOST_MARKS:
            raise Conflict(
                f"{MOST_MARKS:,} alarms are marked normal, which is the limit; take a mark back, "
                "or learn what is normal again, from recordings that show this behaviour"
            )
        fields["state"], robot = state, fields["robot"]
        marks = self._marks.pop(robot, set()) - {id} | ({id} if state == "normal" else set())
        if marks:
            self._marks[robot] = marks
        self._unsaved.add(id)

    def marks(self, robot: str | None) -> list[int]:
        return sorted(self._marks.get(robot, ()))

    def apply_marks(self, watch: Watch) -> None:
        """Have it allow what its robot's marks do. They hide nothing in another robot."""
        normal = watch.normal
        tables, silence = [normal.exemptions], 0.0
        for id in self.marks(watch.robot):
            details = self.details(id)
            if "exemption" in details:
                tables.append(_by_index(details["exemption"], normal))
            else:
                silence = max(silence, details["last"][1] - self.fields(id)["start"])
        watch.detector.exemptions = np.concatenate(tables) if tables[1:] else normal.exemptions
        watch.patience = max(watch.usual_patience, COUNT_MARGIN * silence)

    def save(self, states: Mapping[str | None, DetectorState | None], judged: Judged) -> None:
        """Raise StorageError if the disk refuses. The next call then tries it all again."""
        if self._shelf:
            kept = [self._alarms[id] for id in self._unsaved if id in self._alarms]
            self._shelf.write(kept, self._unsaved - self._alarms.keys(), states, judged)
        self._unsaved = set()


def plot_of(normal: Normal, c: int, symptom: str, values: Doubles) -> dict[str, Any]:
    """Return one channel of a clip's values, with the expectation that its symptom departs from."""
    limits, is_motion = normal.limits, symptom == SYMPTOMS[UNEXPECTED]
    return {
        "title": normal.channels[c].title,
        "range": (limits.mean[c] + limits.scale[c] * limits.span[c]).tolist(),
        "readings": plain(values[:, READING, c]),
        "expected": plain(values[:, FORESEEN if is_motion else USUAL, c]),
    }


def _by_title(rows: Doubles, normal: Normal) -> dict[str, Any]:
    """Name the channels, so that a mark outlasts a change of what is normal."""
    used, numbers = np.unique(rows[:, [KEY, CHANNEL]], return_inverse=True)
    rows[:, [KEY, CHANNEL]] = numbers.reshape(-1, 2)
    return {"titles": [normal.channels[int(c)].title for c in used], "rows": rows.round(3).tolist()}


def _by_index(stored: Mapping[str, Any], normal: Normal) -> Doubles:
    known = {channel.title: c for c, channel in enumerate(normal.channels)}
    channels = np.array([known.get(title, -1) for title in stored["titles"]])
    rows = np.array(stored["rows"], float).reshape(-1, EXEMPTION)
    rows[:, [KEY, CHANNEL]] = channels[rows[:, [KEY, CHANNEL]].astype(int)]
    return rows[(rows[:, [KEY, CHANNEL]] >= 0).all(axis=1)]
