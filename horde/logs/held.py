"""Tables in which a row is a message, so that an empty cell means "no news"."""

import pickle
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from horde.errors import InvalidInput
from horde.logs import cells
from horde.logs.clock import Clock
from horde.logs.columns import Columns
from horde.logs.notation import is_text
from horde.logs.recording import Recording, Rows, arrow_column, resampled_rows
from horde.logs.section import Section
from horde.schema import checks
from horde.stream.frames import Robot
from hordeclient.resampling.messages import Message, prefix_of
from hordeclient.resampling.resampler import MAX_SOURCES, SECOND, Arrivals, Resampler, Row

CLOCK, ROBOT = "time of the frame", "robot of the frame"
# Rows merged from several sources may be this much out of order. More begins a new episode.
DISORDER = SECOND

Entry = tuple[int, Robot, str, Row]  # A row's time, robot, source's prefix, and its filled cells.
Prefixes = dict[tuple[str | None, ...], str]  # By the labels that name a source.


@dataclass
class Series:
    """When the values of one column and source came, from the first robot that has any."""

    column: str
    robot: Robot
    last: int
    longest_gap: float = 0
    is_text: bool = True
    arrivals: Arrivals = field(default_factory=Arrivals)


class HeldTable(Recording):
    """A table's values, each standing until the next in its column, or until it is stale.

    It is resampled as a bag is, unless `log.resample` is false. Then its rows stay as they are, and
    only the columns under `log.stale` are filled in. With `log.source`, each column is split by the
    label in that one, as in `front.range`, and the sources may be stacked, one after another.
    Each robot's values stand apart.
    """

    def __init__(self, table: Recording, section: Section, rate_hz: float) -> None:
        super().__init__(table.path)
        self.notes, self.unlisted, self.rate_hz = table.notes, set(table.unlisted), rate_hz
        self._table, self._section = table, section
        self.origins = {name: name for name in table.names}  # The table's column for each of ours.
        self.units = table.units
        given = Columns(table, section)
        self._sources = [given.column("log.source", name) for name in section.source]
        self._labels = {*self._sources, given.robot and given.find(given.robot)}
        self._needs_sorting = False
        if self._sources:
            self.origins = self._look_over()
            self.unlisted |= set(table.names) - self.origins.keys()
            self.unlisted |= {new for new, old in self.origins.items() if old in table.unlisted}
            self.origins |= {name: name for name in table.names}
        self.clock = CLOCK if section.resample else None
        self.names = list(self.origins) + [CLOCK] * section.resample
        if given.robot:
            self.robot = ROBOT
            self.names.append(ROBOT)
            self.unlisted |= {ROBOT, *filter(None, self._labels)}
        columns = Columns(self, section)
        self.stale = {
            name and columns.column("log.stale", name): life for name, life in section.stale.items()
        }

    def _look_over(self) -> dict[str, str]:
        """Find the names that have values, and whether the rows are in order of time."""
        origins: dict[str, str] = {}
        latest: dict[tuple[Robot, str], int] = {}
        above: dict[Robot, tuple[int, str | None]] = {}
        count = turns = overlaps = falls = 0
        for time, robot, prefix, values in self._entries(self._readings):
            origins |= {prefix + column: column for column in values}
            before, source = above.get(robot, (time, None))
            if time < latest.get((robot, prefix), time):
                falls += 1
            elif time < before:
                overlaps += 1
            count, turns = count + 1, turns + (prefix != source)
            above[robot], latest[robot, prefix] = (time, prefix), time
        # Where sources take turns and their own clocks fall, those are episodes to be kept apart.
        is_stacked = overlaps > 0 and (not falls or turns <= 3 * len(latest))
        self._needs_sorting = is_stacked or 2 * falls > count
        return origins

    @property
    def _readings(self) -> list[str]:
        return [name for name in self._table.names if name not in self._labels]

    def series(self) -> dict[str, Series]:
        """Return those that have values, by their names."""
        found: dict[str, Series] = {}
        for time, robot, prefix, values in self._entries(self._readings):
            for column, value in values.items():
                if (own := found.get(prefix + column)) is None:
                    own = found[prefix + column] = Series(column, robot, time)
                if robot != own.robot:
                    continue
                own.longest_gap, own.last = max(own.longest_gap, (time - own.last) / SECOND), time
                own.is_text &= isinstance(value, str)
                own.arrivals.add(time)
        return found

    def read(self, names: Sequence[str]) -> Iterator[Rows]:
        own = [name for name in names if name not in (CLOCK, ROBOT)]
        if self._section.resample:
            return resampled_rows(self.path, names, CLOCK, self._ticks(own or list(self.origins)))
        return self._filled(own)

    def _resamplers(self, names: Sequence[str]) -> dict[Robot, "_Cells"]:
        return defaultdict(lambda: _Cells(self.rate_hz, self.stale, names))

    def _ticks(self, names: Sequence[str]) -> Iterator[tuple[int, Row]]:
        resamplers = self._resamplers(names)
        newest: dict[Robot, int] = {}

        def until(time: int, robot: Robot) -> Iterable[tuple[int, Row]]:
            ticks = resamplers[robot].rows(time)
            return ((tick, row | {ROBOT: robot}) for tick, row in ticks) if robot else ticks

        for time, robot, prefix, values in self._entries({self.origins[name] for name in names}):
            if time < newest.get(robot, time) - DISORDER:
                yield from until(newest.pop(robot) + 1, robot)
                resamplers[robot].restart()
            yield from until(time, robot)
            resamplers[robot].put_row(time, prefix, values)
            newest[robot] = max(newest.get(robot, time), time)
        for robot, time in newest.items():
            yield from until(time + 1, robot)

    def _filled(self, names: Sequence[str]) -> Iterator[Rows]:
        listed = {name for name in names if None in self.stale or name in self.stale}
        held = [name for name in names if name in listed or self.origins[name] != name]
        resamplers = self._resamplers(held)
        last: dict[Robot, int] = {}
        plain = [name for name in names if name not in held]
        for rows, messages in self._batches({self.origins[name] for name in held}, plain):
            standing = []
            for time, robot, prefix, values in messages:
                resampler = resamplers[robot]
                if time < last.get(robot, 0):
                    resampler.restart()
                last[robot] = time
                resampler.put_row(time, prefix, values)
                standing.append(resampler.standing(time)[0])
            rows.columns |= {
                name: arrow_column([row.get(name) for row in standing]) for name in held
            }
            if self.robot:
                rows.columns[ROBOT] = arrow_column(rows.turns.robots)
            yield rows

    def _entries(self, names: Collection[str]) -> Iterator[Entry]:
        entries = (entry for _, batch in self._batches(names, ()) for entry in batch)
        return _by_time(entries) if self._needs_sorting else entries

    def _batches(
        self, names: Collection[str], also: Sequence[str]
    ) -> Iterator[tuple[Rows, list[Entry]]]:
        columns = Columns(self._table, self._section)
        source = self._section.fields.get("time", columns.find("time"))
        if source is None:
            raise InvalidInput(
                f"{self.path}: `stale`, `resample` and `source` need to know when each row came; "
                "say under log.time which column gives the time"
            )
        clock = columns.expression("log.time", source)
        latest: int | None = None
        values = _Values(columns, self._section.date_format)
        known: Prefixes = {}
        own_latest: dict[Robot, int] = {}
        for rows in columns.rows([*names, *also, *self._sources]):
            seconds = clock.read(rows).tolist()
            untimed = rows.unread  # A word in place of the time marks a title or totals.
            prefixes = source_prefixes(rows, self._sources, known)
            if len(known) > MAX_SOURCES:
                raise InvalidInput(
                    f"{self.path}: {' and '.join(self._sources)} (log.source) names more than the "
                    f"limit of {MAX_SOURCES} sources; export fewer at a time"
                )
            senders: dict[str, list[int]] = defaultdict(list)
            for row, prefix in enumerate(prefixes):
                if row not in untimed:
                    senders[prefix].append(row)
            filled: list[Row] = [{} for _ in rows.places]
            for prefix, own in senders.items():
                for name in names:
                    for index, value in values.read(rows, own, prefix, name):
                        filled[own[index]][name] = value
            # To the microsecond, as a date in seconds is no more exact.
            times = [1000 * round(x * 1e6) if abs(x) <= checks.MAX_RANGE else None for x in seconds]
            if None in times:
                self.note("a row without a time was taken to come with the one before it")
            if latest is None:
                latest = next((time for time in times if time is not None), None)
            if latest is None:
                raise rows.error(0, source, f"none of the first {len(rows):,} rows has a time")
            messages = []
            robots = rows.turns.robots
            for time, robot, prefix, own_values in zip(
                times, robots, prefixes, filled, strict=True
            ):
                own_latest[robot] = latest = own_latest.get(robot, latest) if time is None else time
                messages.append((latest, robot, prefix, own_values))
            yield rows, messages


def source_prefixes(rows: Rows, sources: Sequence[str], known: Prefixes) -> list[str]:
    """Return what stands before each row's columns in their names, such as `front.`"""
    keys = list(zip(*(cells.labels(rows, name) for name in sources), strict=True))
    for key in dict.fromkeys(keys):
        if key not in known:
            prefix = "".join(prefix_of(label or "") for label in key)
            while prefix in known.values():  # As for `IN+` and `IN-`.
                prefix = f"{prefix[:-1]}_."
            known[key] = prefix
    return [known[key] for key in keys] or [""] * len(rows)


def _by_time(entries: Iterable[Entry]) -> Iterator[Entry]:
    """SQLite sorts in a temporary file what is too much for memory."""
    with closing(sqlite3.connect("", check_same_thread=False)) as store:
        store.execute("CREATE TABLE entries (time, entry)")
        packed = ((entry[0] / SECOND, pickle.dumps(entry)) for entry in entries)
        store.executemany("INSERT INTO entries VALUES (?, ?)", packed)
        for (entry,) in store.execute("SELECT entry FROM entries ORDER BY time, rowid"):
            yield pickle.loads(entry)


class _Values:
    """Reads cells before they are held, while a note can still name their line.

    Each source's are read apart, as one column may hold degrees, watts, and `on` and `off`.
    """

    def __init__(self, columns: Columns, date_format: str | None) -> None:
        self._columns, self._date_format = columns, date_format
        self._kinds: dict[str, cells.Kind] = {}
        self._clocks: dict[str, Clock] = defaultdict(lambda: Clock(date_format))

    def read(self, rows: Rows, own: list[int], prefix: str, column: str) -> list[tuple[int, Any]]:
        """Return the values in a source's `own` rows, each with its index among those."""
        name, table = prefix + column, rows.table
        places = [rows.places[i] for i in own]
        rows = Rows(rows.path, rows.unit, places, {name: rows.columns[column].take(own)})
        rows.table = table
        words = [value for value in self._columns.placeholders(column) if isinstance(value, str)]
        if (kind := self._kinds.get(name, "empty")) in ("empty", "text"):
            kind = self._kinds[name] = cells.kind_of(rows.columns[name], words, self._date_format)
        with suppress(InvalidInput):  # It is passed on as text, and refused only if it is used.
            if kind in ("number", "date"):
                if kind == "date":
                    values = self._clocks[name].seconds(rows, name)
                else:
                    values = cells.numbers(rows, name, words)
                # A word such as `unavailable` is news: the value before it stands no longer.
                present = sorted({*np.flatnonzero(~np.isnan(values)).tolist(), *rows.unread})
                return list(zip(present, values[present].tolist(), strict=True))
            if kind == "list":
                values, lengths = cells.lists(rows, name, words)
                lists = np.split(values, np.cumsum(np.maximum(lengths, 0))[:-1])
                return [(row, each) for row, each in enumerate(lists) if len(each)]
        if not is_text(rows.columns[name]):
            return []
        labels = enumerate(cells.labels(rows, name))
        return [(row, text) for row, text in labels if text and not cells.is_absent(text)]


class _Cells(Resampler):
    """Each column is a topic of its own, since it has a rhythm of its own."""

    def __init__(
        self, rate_hz: float, stale: dict[str | None, float], names: Sequence[str]
    ) -> None:
        super().__init__(rate_hz, stale)
        self._names = set(names)
        for name in names:
            self.add_column(name, name, "data")

    def put_row(self, time: int, prefix: str, values: Row) -> None:
        for column, value in values.items():
            for name in self._names & {column, prefix + column}:
                self.put(name, time, Message({"data": value}))
