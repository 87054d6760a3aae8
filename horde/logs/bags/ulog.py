"""PX4's ULog."""

import heapq
import io
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import redirect_stdout
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyulog import ULog

from horde.logs.bags.storage import Channel, Entry, Storage
from horde.logs.bags.timeline import wild_stamps
from hordeclient.resampling.conventions import PX4

Integers = NDArray[np.int64]

JITTER = 100_000  # Microseconds by which a stamp may be out of order, and its message be kept.
_LATEST = 2**62 // 1000  # So that any stamp can be held in nanoseconds.
MANY_TOPICS = 20
# PX4 logs some hundred topics, mostly about its own workings. These are about the vehicle.
_MAIN = re.compile(
    r"sensor_combined|battery_status|airspeed|distance_sensor|manual_control_setpoint"
    r"|actuator_(controls_0|outputs|motors|servos)|vehicle_(air_data|magnetometer|local_position"
    r"|attitude|angular_velocity|(attitude|rates|thrust|torque)_setpoint)"
)


class ULogFile(Storage):
    """`pyulog` holds the whole file in memory. A topic's second instance is `name_1`, and so on."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with redirect_stdout(io.StringIO()):  # It prints its warnings, where a spec may be going.
            log = ULog(str(path))
        tables = [table for table in log.data_list if "timestamp" in table.data]
        self._data = [table.data for table in tables]
        self._rows, self._times = [], []  # Of each table's messages that are kept.
        self.start = self.end = 1000 * log.start_timestamp
        stamps = [np.minimum(table.data["timestamp"], _LATEST).astype(np.int64) for table in tables]
        last = max((int(each[1:].max()) for each in stamps if len(each) > 1), default=_LATEST)
        for key, table in enumerate(tables):
            topic = f"{table.name}_{table.multi_id}" if table.multi_id else table.name
            rows, times = _in_order(stamps[key], log.start_timestamp, last)
            if wild := len(stamps[key]) - len(rows):
                self.notes.append(wild_stamps(topic, wild))
            self._rows.append(rows)
            self._times.append(1000 * times)
            self.end = max(self.end, 1000 * int(times[-1]))
            # The type is named as it is in ROS 2, where the same messages come.
            msgtype = f"{PX4}msg/{table.name.title().replace('_', '')}"
            self.channels[key] = Channel(topic, msgtype, "ulog")
            if len(tables) > MANY_TOPICS and not _MAIN.fullmatch(table.name):
                self.minor_topics.add(topic)
        if len(self.minor_topics) == len(self.channels):
            self.minor_topics.clear()
        if log.file_corruption:
            self.notes.append("parts of it are damaged, and were passed over")
        if lost := sum(dropout.duration for dropout in log.dropouts):
            self.notes.append(f"the logger dropped {lost:,} ms of messages")

    def messages(self, ids: Collection[Any]) -> Iterator[Entry]:
        return heapq.merge(*map(self._messages, ids), key=itemgetter(1))

    def _messages(self, key: int) -> Iterator[Entry]:
        columns = _columns(self._data[key])
        for row, time in zip(self._rows[key].tolist(), self._times[key].tolist(), strict=True):
            yield key, time, partial(_content, columns, row)


def _columns(data: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """`pyulog` gives an array as x[0], x[1], ..."""
    numbers, elements = {}, defaultdict(list)
    for name, values in data.items():
        if name.endswith("]"):
            elements[name.rpartition("[")[0]].append(values)
        else:
            numbers[name] = values
    return numbers | {name: np.column_stack(each) for name, each in elements.items()}


def _content(columns: dict[str, NDArray[Any]], row: int) -> dict[str, Any]:
    return {name: x.item(row) if x.ndim == 1 else x[row] for name, x in columns.items()}


def _in_order(stamps: Integers, start: int, last: int) -> tuple[Integers, Integers]:
    """Return the rows whose stamps are sound, and their times, in microseconds.

    A log begins with each topic's last message, which may be from before the last boot.
    """
    rows = np.arange(len(stamps))
    if len(stamps) == 1:
        return rows, np.where((start <= stamps) & (stamps <= last), stamps, start)
    if not stamps.any():
        return rows, stamps
    is_sound = stamps > 0
    if (np.diff(stamps[is_sound]) < 0).any():
        is_sound = _longest_rise(stamps)
    times = np.maximum.accumulate(np.where(is_sound, np.maximum(stamps, start), start))
    kept = is_sound | (np.abs(stamps - times) <= JITTER) | (rows == 0)
    return rows[kept], times[kept]


def _longest_rise(stamps: Integers) -> NDArray[np.bool_]:
    """Mark the most stamps, other than 0, that never fall. This is patience sorting."""
    values = stamps.tolist()
    ends: list[int] = []  # For each length, the row that ends such a rise with the least stamp.
    before = {}
    for row in np.flatnonzero(stamps).tolist():
        length = bisect_right(ends, values[row], key=values.__getitem__)
        before[row] = ends[length - 1] if length else -1
        ends[length : length + 1] = [row]
    marked, row = np.zeros(len(values), bool), ends[-1]
    while row >= 0:
        marked[row], row = True, before[row]
    return marked
