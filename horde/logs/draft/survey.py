"""One pass over recordings, in bounded memory, to learn what each column holds."""

import re
from collections import Counter
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from horde.errors import InvalidInput
from horde.logs import cells
from horde.logs.clock import Clock
from horde.logs.columns import Columns
from horde.logs.notation import Ambiguous, is_text
from horde.logs.recording import Names, Recording, Rows
from horde.logs.section import Placeholder, Section
from horde.logs.turns import Turns
from horde.stream.frames import Robot
from hordeclient.resampling.framing import label_key

MAX_LABELS = 64
SECTORS = 12
SAMPLE = 10_000
# What loggers write when they have nothing to write.
PLACEHOLDERS = (-1, -99, -999, -9999, -99999, 9999, 99999, -32768, 32767, 65535)
PLACEHOLDERS += (-(2**31), 2**31 - 1, 2**32 - 1)  # type: ignore[assignment]


class Sample:
    """Up to 2 · SAMPLE of the finite values seen, each as likely to be kept as any other."""

    def __init__(self) -> None:
        self.values = np.empty(0)
        self.low, self.high = np.inf, -np.inf  # Of all that were seen.
        self._share = 1.0
        self._random = np.random.default_rng(0)

    def add(self, values: cells.Floats) -> None:
        values = values[np.isfinite(values)]
        self.low, self.high = values.min(initial=self.low), values.max(initial=self.high)
        self.values = np.concatenate([self.values, self._thinned(values, self._share)])
        while len(self.values) > 2 * SAMPLE:
            self.values, self._share = self._thinned(self.values, 0.5), self._share / 2

    def _thinned(self, values: cells.Floats, share: float) -> cells.Floats:
        return values[self._random.random(len(values)) < share]


def words_of(name: str) -> list[str]:
    """Split a name such as `Robot_ProtectiveStop`."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


class Profile:
    """What is known about one column."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.kind: cells.Kind = "empty"
        self.values = Sample()
        self.steps = Sample()  # From each row to its robot's next.
        self.labels: dict[str | float, str] = {}  # Stops growing just past MAX_LABELS.
        self.lengths: set[int] = set()  # Of lists; likewise.
        self.nearest = Sample()  # Of a list, were it a scan: the least value in each sector.
        self.lows = self.highs = np.array(np.nan)  # Of each element, if lists have one length.
        self.starts_empty = self.has_infinity = False
        self.unit = ""  # As its cells or the row under its name give it.
        self.fault: InvalidInput | None = None  # Why it cannot be read.
        # For each robot: the value in its row before the next batch, and if that was filled.
        self._last: dict[Robot, object] = {}
        self._was_filled: dict[Robot, bool] = {}
        self.parts: tuple[str, ...] = ()  # The columns of which it is the sum, if it is not one.
        self.filled = 0  # How many cells hold something,
        self.lone = 0  # how many of those have an empty one below them,
        self.changes = 0  # and how many differ from the one above.

    @property
    def words(self) -> list[str]:
        return words_of(self.name)

    @property
    def is_whole(self) -> bool:
        values = self.values.values
        is_numeric = self.kind in ("number", "date") and len(values) > 0
        return is_numeric and np.array_equal(values, np.trunc(values))

    def end_recording(self) -> None:
        self._last, self._was_filled = {}, {}

    def _count(self, is_filled: NDArray[np.bool_], turns: Turns) -> None:
        self.filled += int(is_filled.sum())
        self.lone += int((turns.before(is_filled, self._was_filled, False) & ~is_filled).sum())

    def add_text(self, labels: Sequence[str | None], turns: Turns) -> None:
        self._count(np.array([label is not None for label in labels], bool), turns)
        column = np.array(labels, object)
        above = turns.before(column, self._last, ())
        self.changes += sum(a != b for a, b in zip(above, column, strict=True) if a != ())
        self._add_labels(labels)

    def add_numbers(self, values: cells.Floats, turns: Turns) -> None:
        self.values.add(values)
        with np.errstate(invalid="ignore", over="ignore"):
            self.steps.add(steps := values - turns.before(values, self._last, np.nan))
        self._count(~np.isnan(values), turns)
        self.changes += int((np.abs(steps) > 0).sum())
        self.has_infinity |= bool(np.isinf(values).any())
        if len(self.labels) <= MAX_LABELS:
            distinct = np.unique(values[~np.isnan(values)])[: MAX_LABELS + 1].tolist()
            self._add_labels([f"{value:.15g}" for value in distinct])

    def _add_labels(self, labels: Sequence[str | None]) -> None:
        for label, _ in Counter(labels).most_common():
            if label is not None and len(self.labels) <= MAX_LABELS:
                self.labels.setdefault(label_key(label), normalize("NFC", label))

    def add_lists(self, rows: Rows, name: str, missing: Sequence[Placeholder]) -> None:
        values, lengths = cells.lists(rows, name, missing)
        self._count(lengths >= 0, rows.turns)
        self.values.add(values)
        self.has_infinity |= bool(np.isinf(values).any())
        self.nearest.add(cells.sectors(rows, name, SECTORS, missing).ravel())
        if len(self.lengths) <= MAX_LABELS:
            self.lengths |= set(lengths[lengths > 0].tolist())
        if len(self.lengths) == 1 and len(values):
            table = values.reshape(-1, min(self.lengths))
            self.lows = np.fmin(self.lows, np.fmin.reduce(table))
            self.highs = np.fmax(self.highs, np.fmax.reduce(table))


def _listed(recording: Recording) -> list[str]:
    return [name for name in recording.names if name not in recording.unlisted]


class Survey:
    """`blank_rows` counts, for each placeholder value, the rows that hold little else."""

    def __init__(self, recordings: Sequence[Recording], section: Section) -> None:
        self._date_format, self._missing = section.date_format, section.missing.get(None, ())
        self.recordings, self._section = recordings, section
        self.profiles = {name: Profile(name) for name in _listed(recordings[0])}
        known = Names(recordings[0].names)
        later = (name for recording in recordings[1:] for name in _listed(recording))
        self.additional = [name for name in dict.fromkeys(later) if not known.find(name)]
        self.rows = 0
        self.robots: Counter[Robot] = Counter()  # The rows of each.
        self.blank_rows: Counter[float] = Counter()
        self.partial: dict[str, Recording] = {}  # Columns, with a recording that lacks each.
        # For each such value, the columns that have it in every one of those rows and no others.
        self._witnesses: dict[float, list[str]] = {}
        self._ordinary: set[tuple[float, str]] = set()
        for recording in recordings:
            self._read(recording)

    def profile_of(self, source: str) -> Profile:
        """Read the recordings again, for an expression over their columns."""
        profile = Profile(source)
        for recording in self.recordings:
            columns = Columns(recording, self._section)
            read = columns.expression("log.time", source).read
            for rows in columns.rows():
                profile.add_numbers(read(rows), rows.turns)
            profile.end_recording()
        return profile

    def witness(self, placeholder: float) -> str | None:
        """Return a column by which the rows of this placeholder can be recognised."""
        names = self._witnesses[placeholder]
        return next((name for name in names if (placeholder, name) not in self._ordinary), None)

    def _read(self, recording: Recording) -> None:
        names = Names(recording.names)
        own = {name: found for name in self.profiles if (found := names.find(name))}
        self.partial |= dict.fromkeys(self.profiles.keys() - own.keys(), recording)
        clocks = {name: Clock(self._date_format) for name in own}
        for rows in Columns(recording, self._section).rows(own.values()):
            self.robots.update({robot: len(some) for robot, some in rows.turns.rows.items()})
            numbers = {}
            for name, column in own.items():
                try:
                    if (values := self._add(name, rows, column, clocks[name])) is not None:
                        numbers[name] = values
                except Ambiguous:
                    raise
                except InvalidInput as error:
                    self.profiles[name] = profile = Profile(name)
                    profile.kind, profile.fault = "other", error
            self._blank_out(numbers)
            for name, values in numbers.items():
                self.profiles[name].add_numbers(values, rows.turns)
            self.rows += len(rows)
        for name, column in own.items():
            profile = self.profiles[name]
            profile.unit = recording.units.get(column) or recording.header_units.get(column, "")
            profile.end_recording()

    def _add(self, name: str, rows: Rows, column: str, clock: Clock) -> cells.Floats | None:
        """Add a batch to a column's profile, but return numbers, which wait for `_blank_out`."""
        profile, found = self.profiles[name], rows.columns[column]
        # A column may begin with a long run of a word such as `Calibrating`.
        if profile.kind == "empty" or (profile.kind == "text" and len(profile.labels) <= 2):
            kind = cells.kind_of(found, self._missing, self._date_format)
            if profile.kind == "empty" or (kind == "number" and len(found.unique()) > 10):
                if kind not in ("empty", "text"):
                    profile.labels, profile.filled, profile.lone, profile.changes = {}, 0, 0, 0
                    profile.end_recording()
                profile.kind = kind
        if not self.rows and profile.kind in ("empty", "number", "text"):
            first = found[0].as_py()
            profile.starts_empty = first is None or cells.is_absent(str(first).strip())
        if profile.kind == "number":
            return cells.numbers(rows, column, self._missing)
        if profile.kind == "date":
            profile.add_numbers(clock.seconds(rows, column), rows.turns)
        elif profile.kind == "list":
            profile.add_lists(rows, column, self._missing)
            if not self.rows:
                profile.starts_empty = bool(cells.lists(rows, column, self._missing)[1][0] <= 0)
        elif profile.kind == "text" or (profile.kind == "empty" and is_text(found)):
            labels = [None if x in self._missing else x for x in cells.labels(rows, column)]
            profile.add_text(labels, rows.turns)
        return None

    def _blank_out(self, numbers: dict[str, cells.Floats]) -> None:
        """Take the placeholders out of rare rows in which most columns hold the same one."""
        if not numbers:
            return
        table = np.column_stack(list(numbers.values()))
        for value in PLACEHOLDERS:
            if not (holds := table == value).any():
                continue
            blank = holds.sum(axis=1) >= max(3, 0.7 * len(numbers))
            if blank.sum() > max(1, 0.05 * len(table)):
                blank[:] = False
            for column, name in enumerate(numbers):
                if holds[~blank, column].any():
                    self._ordinary.add((value, name))
                numbers[name][blank & holds[:, column]] = np.nan
            if blank.any():
                self.blank_rows[value] += int(blank.sum())
                always = [n for i, n in enumerate(numbers) if holds[blank, i].all()]
                known = self._witnesses.get(value, always)
                self._witnesses[value] = [name for name in known if name in always]
