"""Read dates and times of day as seconds."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa

from horde.logs import cells, notation
from horde.logs.recording import Rows
from horde.schema import checks
from horde.stream.frames import Robot
from hordeclient.resampling.framing import EMPTY

DAY = 86400
_DAYS = ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%Y/%m/%d", "%d %b %Y", "%d-%b-%Y")
_DAYS += ("%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y", "%Y-%m-%d", "%Y.%m.%d")  # type: ignore[assignment]
_TIMES = ("%H:%M:%S.%f", "%H:%M:%S", "%H:%M", "%I:%M:%S.%f %p", "%I:%M:%S %p", "%I:%M %p")
_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_FIX = "write dates as 2024-01-31 14:05:00.25, or give --date-format (log.date_format)"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

Style = Callable[[str], datetime]


def _style(*formats: str) -> Style:
    def parse(text: str) -> datetime:
        for candidate in formats:
            with suppress(ValueError):
                spelt = text if "," in candidate else text.replace(",", ".")
                spelt += "m" * spelt.endswith((" a", " p"))
                # Python reads at most six digits of a second.
                moment = datetime.strptime(re.sub(r"(?<=\.\d{6})\d+", "", spelt), candidate)
                return moment if re.search("%[^HIMSfpz]", candidate) else moment.replace(year=1970)
        raise ValueError(text)

    return parse


def _styles(date_format: str | None) -> list[Style]:
    """A date may stand alone, and so may a time of day. A format's halves serve such columns."""
    if date_format:
        halves = re.split(r"[ T_]*(?=%[HI])", date_format, maxsplit=1)
        return [_style(date_format, *filter(None, halves), *_TIMES)]
    days = [_style(*(f"{day} {time}" for time in _TIMES), day) for day in _DAYS]
    return [datetime.fromisoformat, *days, _style(*_TIMES)]


class Clock:
    """Reads one column of one file from top to bottom.

    Only the intervals matter to a horde. So 01/02/2024 needs no verdict for as long as the
    styles that fit all rows so far agree on the intervals, and is refused once they do not.
    A time of day is the seconds since midnight or, with `passes_midnight`, since the first one.
    """

    def __init__(self, date_format: str | None, passes_midnight: bool = False) -> None:
        # For each style that still fits, what makes its times agree with those given out.
        self._shifts: dict[Style, timedelta] = dict.fromkeys(_styles(date_format), timedelta())
        self._last: timedelta | None = None
        self._passes_midnight = passes_midnight
        self._days: dict[Robot, tuple[float, int]] = {}  # The last time of day, and its midnights.

    def seconds(self, rows: Rows, name: str) -> cells.Floats:
        seconds = self._as_written(rows, name)
        is_time_of_day = (seconds >= 0) & (seconds < DAY)
        if not self._passes_midnight or not is_time_of_day.any():
            return seconds
        for robot, own in rows.turns.rows.items():
            if len(timed := own[is_time_of_day[own]]):
                last, passed = self._days.get(robot, (np.nan, 0))
                steps = np.diff(seconds[timed], prepend=last)
                midnights = passed + np.cumsum(steps < -DAY / 2) - np.cumsum(steps > DAY - 60)
                self._days[robot] = seconds[timed[-1]], midnights[-1]
                seconds[timed] += DAY * midnights
        return seconds

    def _as_written(self, rows: Rows, name: str) -> cells.Floats:
        column = rows.columns[name]
        if pa.types.is_temporal(column.type):
            if pa.types.is_date(column.type):
                column = column.cast(pa.timestamp("s"))
            ticks = column.view(pa.int32() if column.type.bit_width == 32 else pa.int64())
            return np.asarray(ticks.to_numpy(zero_copy_only=False) / _PER_SECOND[column.type.unit])
        if list(self._shifts) == [datetime.fromisoformat] and notation.is_text(column):
            for zone in (None, "UTC"):  # Arrow reads the usual forms of ISO 8601 far faster.
                with suppress(pa.ArrowInvalid):
                    micros = column.cast(pa.timestamp("us", zone)).view(pa.int64())
                    return np.asarray(micros.to_numpy(zero_copy_only=False) / 1e6)
        result, unread = np.full(len(rows), np.nan), {}
        for row, text in enumerate(cells.labels(rows, name)):
            if text is not None and text.lower() not in EMPTY:
                try:
                    result[row] = self._read(text)
                except notation.Ambiguous as doubt:
                    error = rows.error(row, name, f"{checks.shown(text)} {doubt}; {_FIX}")
                    raise notation.Ambiguous(str(error)) from None
                except ValueError:
                    unread[row] = text
        for row, text in unread.items() if self._last is None else ():
            if re.match(r"\d", text):
                raise rows.error(row, name, f"{checks.shown(text)} is not a time; {_FIX}")
        notation.pass_over(rows, name, unread, len(rows), f"is not a time like the others; {_FIX}")
        return result

    def _read(self, text: str) -> float:
        moments = {}
        for style, shift in self._shifts.items():
            try:
                moment = style(text)
            except ValueError:
                continue
            moments[style] = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH + shift
        if not moments:
            raise ValueError(text)
        if self._last is not None and ":" not in text:  # Of a date alone, the next day is meant.
            next_day = {s: t for s, t in moments.items() if t - self._last == timedelta(days=1)}
            moments = next_day or moments
        first = next(iter(moments.values()))
        if self._last is not None and len(set(moments.values())) > 1:
            raise notation.Ambiguous("could have the day first or the month first")
        if datetime.fromisoformat in moments:
            moments = {datetime.fromisoformat: first}
        self._shifts = {
            style: self._shifts[style] + first - moment for style, moment in moments.items()
        }
        self._last = first
        return first.total_seconds()
