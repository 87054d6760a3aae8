"""Find a recording's clock, its unit and its rate, and horizons that suit them."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from horde.logs.columns import column_reference
from horde.logs.draft.survey import Profile

_CLOCK = re.compile(
    r"time|stamp|clock|date|elapsed|millis|micros|zeit|^x_value|last_changed|(\b|_)(t|ts|secs?)(\b|_)"
)
_COUNTER = re.compile(r"index|idx|seq|step|frame|count|sample|row|tick|unnamed|^(id|i|n|column1)$")
# How many make a second, and how a column's name would say so.
UNITS = {
    "seconds": (1, r"s|secs?|seconds?"),
    "milliseconds": (10**3, r"ms|msecs?|milli\w*"),
    "microseconds": (10**6, r"us|usecs?|μs|µs|micro\w*"),
    "nanoseconds": (10**9, r"ns|nsecs?|nano\w*"),
    "minutes": (1 / 60, r"min|minutes"),
    "hours": (1 / 3600, r"hours|hrs?"),
    "days": (1 / 86400, r"days"),
}
_SPREADSHEET_DAYS = (31_000, 72_000)  # The same years as below, counted from 1900.
_USUAL_MINUTES = (0.5, 1, 2, 5, 10, 15, 20, 30, 60, 120)  # Between a slow logger's rows.
PLAUSIBLE_EPOCH = (5e8, 4e9)  # From 1985 to 2096.


@dataclass(frozen=True)
class Timing:
    column: str
    rate_hz: float
    source: str | None = None  # For `log.time`; a bag needs none.
    unit: str = "seconds"
    is_guess: bool = False  # Nothing but the size of the steps speaks for this unit.
    max_gap: float | None = None  # Set if the clock is too coarse for the default.
    parts: tuple[str, ...] = ()  # If it is written in two columns.


def rises(profile: Profile) -> bool:
    steps = profile.steps.values
    down, up = (steps < 0).sum(), (steps > 0).sum()
    return bool(up > 0 and down <= 0.2 * up)


def is_clock(profile: Profile) -> bool:
    """A column named like a clock also counts when it falls, as in a table sorted newest first."""
    if profile.kind == "date":
        return True
    steps = profile.steps.values
    is_date = profile.values.low > PLAUSIBLE_EPOCH[0]  # Unlike a countdown that begins again.
    falls = len(steps) > 2 and bool(np.mean(steps < 0) >= (0.8 if is_date else 1))
    if _CLOCK.search(profile.name.lower()) or profile.unit in ("s", "sec", "ms"):
        return rises(profile) or falls
    is_first = profile.name == "column1" and not (steps == 1).all()
    return is_first and rises(profile) and bool((steps != 0).all())


def is_counter(profile: Profile) -> bool:
    steps = profile.steps.values
    return bool(_COUNTER.search(profile.name.lower()) and len(steps) and np.median(steps) == 1)


def find_timing(profiles: Collection[Profile]) -> Timing | None:
    clocks = [
        profile
        for profile in profiles
        if is_clock(profile) and profile.steps.values.any()
        if profile.kind == "date" or not (is_counter(profile) and "step" in profile.name.lower())
    ]
    if not clocks:
        for profile in profiles:  # To guess a rate would hide that the clock could not be read.
            if profile.fault and _CLOCK.search(profile.name.lower()):
                raise profile.fault
        return None
    # The finest clock; among equals, the plainest name.
    clock = min(clocks, key=lambda p: (round(np.mean(p.steps.values == 0), 1), len(p.name)))
    steps = np.abs(clock.steps.values)
    tick = float(np.median(steps[steps > 0]))
    unit, is_guess = ("seconds", False) if clock.kind == "date" else _unit(clock, tick)
    per_second = UNITS[unit][0]
    rate = per_second / float(steps[steps <= 5 * tick].mean())
    nearest = float(f"{rate:.2g}")
    rate = nearest if abs(nearest / rate - 1) < 0.02 else float(f"{rate:.3g}")
    longest = 3 * tick / per_second
    max_gap = float(f"{longest:.2g}") if longest > 5 / rate else None
    source = clock.name
    if per_second > 1:
        source = f"{column_reference(clock.name)} / {per_second}"
    elif per_second < 1:
        source = f"{column_reference(clock.name)} * {round(1 / per_second)}"
    return Timing(clock.name, rate, source, unit, is_guess, max_gap, clock.parts)


def _unit(clock: Profile, tick: float) -> tuple[str, bool]:
    words = [clock.unit.lower(), *clock.words]
    for unit, (_, pattern) in UNITS.items():
        if any(re.fullmatch(pattern, word) for word in words):
            return unit, False
    moment = float(np.median(clock.values.values))
    # As seconds, these would be over 5 kHz, or rates that are seldom used, such as 1,440 Hz.
    suits_days = tick < 2e-4 or round(tick * 1440, 2) in _USUAL_MINUTES or "date" in words
    if _SPREADSHEET_DAYS[0] < clock.values.low < _SPREADSHEET_DAYS[1] and suits_days:
        return "days", True
    metric = {unit: per_second for unit, (per_second, _) in UNITS.items() if per_second >= 1}
    for unit, per_second in metric.items():
        is_epoch = PLAUSIBLE_EPOCH[0] < moment / per_second < PLAUSIBLE_EPOCH[1]
        if is_epoch and tick / per_second <= 120:
            return unit, False
    # Robots are seldom slower than one frame in two seconds.
    fitting = (unit for unit, per_second in metric.items() if tick / per_second <= 2)
    return next(fitting, "nanoseconds"), tick >= 1


def horizons(rate_hz: float, frames: int) -> list[float]:
    """Return four horizons, from about one frame to what the recording is long enough to teach."""
    longest = max(min(frames / 20, max(8 * rate_hz, 80)), 10) / rate_hz
    shortest = max(longest / 80, 1 / rate_hz)
    if longest >= 7.5 and rate_hz >= 10:
        return [0.1, 0.5, 2, 8]
    rounded = [float(f"{digit}e{power}") for power in range(-30, 30) for digit in (1, 2, 5)]
    possible = [seconds for seconds in rounded if seconds * rate_hz >= 1]
    first, last = (np.abs(np.log(np.divide(possible, x))).argmin() for x in (shortest, longest))
    return [possible[round(i)] for i in np.linspace(first, max(last, first + 3), 4)]
