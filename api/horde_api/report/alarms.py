"""What `horde detect` prints, and the page that its `--report` writes."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
from rich import box
from rich.table import Table
from rich.text import Text

from horde.alarms.channels import Doubles
from horde.alarms.clip import READING, STEP, TIME
from horde.logs.clock import DAY
from horde.logs.detect import Detection, FoundAlarm
from horde.logs.recording import some
from horde.runtime.alarm_book import plot_of
from horde_api.report.moments import is_date
from horde_api.report.single_file import Series, single_file
from horde_api.report.terminal import plain_console, print_notes, printable

_MOST_NAMED, _MOST_DETAILS = 4, 8


def print_episodes(found: Detection, recordings: Sequence[str]) -> None:
    console = plain_console()
    if found.episodes:
        has_robots = any(each.robot for each in found.episodes)
        rows = [_cells(episode, recordings, has_robots) for episode in found.episodes]
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for title in rows[0]:
            table.add_column(title, overflow="fold", justify="right" if title == "peak" else "left")
        for row in rows:
            table.add_row(*(Text(printable(cell)) for cell in row.values()))
        console.print(table)
        console.print()
    console.print(f"{_conclusion(found)} {_facts(found)}", soft_wrap=True)
    culprits = (each for episode in found.episodes for each in episode.culprits[:_MOST_NAMED])
    details = dict.fromkeys(f"{each.sensor} {each.detail}" for each in culprits if each.detail)
    print_notes(console, [*list(details)[:_MOST_DETAILS], *found.notes])


def alarms_page(found: Detection, recordings: Sequence[str], normal: Sequence[str]) -> str:
    moments, values = found.timeline.arrays()
    axis, x, span_of = _axis(moments, is_one=not recordings[1:])
    plots: dict[tuple[int, str], int] = {}  # Their numbers, by channel and symptom.
    has_robots = any(each.robot for each in found.episodes)
    episodes = [
        {
            "first": episode.first,
            "last": episode.last,
            "span": span_of(episode),
            "cells": _cells(episode, recordings, has_robots),
            "culprits": [
                each._asdict()
                | {"plot": plots.setdefault((each.channel, each.symptom), len(plots))}
                for each in episode.culprits
            ],
        }
        for episode in found.episodes
    ]
    data: dict[str, Any] = {
        "conclusion": _conclusion(found),
        "facts": _facts(found, f" in {some(normal)}"),
        "notes": found.notes,
        "stride": found.timeline.stride,
        "axis": axis,
        "x": x.tolist(),
        "anomaly": values[:, READING, -1].round(4).tolist(),
        "episodes": episodes,
        "sensors": [plot_of(found.normal, c, symptom, values) for c, symptom in plots],
    }
    return single_file("alarms", recordings, data, Series())


def _axis(
    moments: Doubles, is_one: bool
) -> tuple[str, Doubles, Callable[[FoundAlarm], tuple[float, float]]]:
    """Return the kind of axis, each point's place on it, and what gives an alarm's.

    It has the table's times, unless they begin again. Dates are milliseconds from the first day.
    """
    times = moments[:, TIME]
    if not is_one or (np.diff(times) < 0).any():
        return "step", moments[:, STEP], lambda alarm: (alarm.first - 0.5, alarm.last + 0.5)
    if not is_date(times[0]):
        return "seconds", times, lambda alarm: (alarm.start, alarm.end)
    midnight = float(times[0] // DAY * DAY)
    return (
        "clock" if times[-1] - times[0] < DAY else "days",
        1000 * (times - midnight),
        lambda alarm: (1000 * (alarm.start - midnight), 1000 * (alarm.end - midnight)),
    )


def _conclusion(found: Detection) -> str:
    count = len(found.episodes)
    if not count:
        return f"No alarm in {found.frames:,} frames."
    frames = sum(each.frames for each in found.episodes)
    return f"{count:,} alarm{'s' * (count > 1)}, over {frames:,} of {found.frames:,} frames."


def _facts(found: Detection, source: str = "") -> str:
    count = len({channel.name for channel in found.normal.channels if not channel.is_command})
    return (
        f"Watched {count:,} sensor{'s' * (count > 1)}, against {found.normal.frames:,} frames of "
        f"normal running{source}."
    )


def _cells(episode: FoundAlarm, recordings: Sequence[str], has_robots: bool) -> dict[str, str]:
    named = [f"{each.sensor} ({each.symptom})" for each in episode.culprits[:_MOST_NAMED]]
    more = len(episode.culprits) - len(named)
    silence = f"silent: no rows for {episode.end - episode.start:,.0f} s"
    return {
        **({"recording": episode.recording} if recordings[1:] else {}),
        **({"robot": episode.robot or ""} if has_robots else {}),
        "start": _moment(episode.start, episode.origin),
        "end": _moment(episode.end, episode.origin) + " (still on)" * episode.is_open,
        "steps": f"{episode.first}-{episode.last}",
        "peak": f"{max(episode.peak, 1.1):.1f}",
        "to blame": (", ".join(named) or silence) + (f" and {more:,} more" if more else ""),
    }


def _moment(time: float, origin: float) -> str:
    """No date is given, since a recording's 03/09 is read without knowing which is the month."""
    if is_date(time):
        day = int(time // DAY - origin // DAY) + 1
        return f"{datetime.fromtimestamp(time, UTC):%H:%M:%S}" + f", day {day}" * (day != 1)
    return f"{time:z.2f} s"
