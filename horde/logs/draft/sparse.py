"""Find out whether a table has a row per message, and how its values should stand."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from horde.logs.bags.bag import median_rate
from horde.logs.draft.roles import has_role, uselessness
from horde.logs.draft.survey import Survey
from horde.logs.draft.timing import UNITS, Timing
from horde.logs.held import HeldTable, Series
from horde.logs.recording import Recording
from horde.logs.section import Section
from hordeclient.resampling.resampler import LONGEST_LIFE


@dataclass(frozen=True)
class Holding:
    log: dict[str, tuple[Any, str]]  # Entries for the `log` section, each with a remark.
    stale: dict[str, float]
    resampled: list[HeldTable]  # Empty if the rows stay as they are.
    rate_hz: float


def find_holding(
    recordings: Sequence[Recording],
    section: Section,
    survey: Survey,
    timing: Timing,
    sources: tuple[str, ...],
) -> Holding | None:
    profiles = list(survey.profiles.values())
    signals = [p for p in profiles if p.kind in ("number", "list") and not uselessness(p)]
    sparse = [p for p in signals if p.filled >= 3 and 2 * p.lone > p.filled]
    if not (sparse or sources):
        return None
    has_episodes = any(has_role(p.name, r) for p in profiles for r in ("reset", "terminal", "done"))
    is_dense = any(p.filled >= 0.995 * survey.rows and len(p.labels) != 1 for p in signals)
    resample = bool(sources or not (is_dense or has_episodes))
    fields = {**section.fields, "time": timing.source}
    section = replace(section, fields=fields, source=sources, resample=resample)
    tables = [HeldTable(each, section, timing.rate_hz) for each in recordings]
    series = tables[0].series()
    if not resample:
        names = [p.name for p in sparse if p.name in series]
        stale = {name: _life(series[name], timing.rate_hz) for name in names}
        return Holding({"resample": (False, "each row is a frame")}, stale, [], timing.rate_hz)
    useless = {p.name for p in profiles if uselessness(p) and not p.fault} | {*timing.parts}
    numeric = {each.column for each in series.values() if not each.is_text} - useless
    measured = [each for each in series.values() if each.column in numeric and not each.is_text]
    rate = _rate([each.arrivals.period for each in measured or series.values()])
    clock = survey.profiles[timing.column].values
    span = (clock.high - clock.low) / UNITS[timing.unit][0]
    stale = {}
    for name, each in series.items():
        if sources and _is_logged_on_change(each, timing, rate):
            stale[name] = float(f"{1.1 * span:.2g}")
        elif (life := _life(each, rate)) > LONGEST_LIFE:  # Beyond what the default would allow.
            stale[name] = life
    log: dict[str, tuple[Any, str]] = {
        "resample": (True, "a row is a message: each value stands until it is stale")
    }
    if sources:
        log["source"] = (
            [*sources] if sources[1:] else sources[0],
            "says whose readings a row holds",
        )
    for table in tables:
        table.rate_hz = rate
        table.stale.update(stale.items())
    return Holding(log, stale, tables, rate)


def _rate(periods: list[float]) -> float:
    """Slow loggers keep to a round period, which a rounded rate would drift against."""
    if (rate := median_rate(periods)) >= 1:
        return rate
    return 1 / float(f"{statistics.median_low(filter(None, periods)):.3g}")


def _life(series: Series, rate_hz: float) -> float:
    life = max(series.arrivals.life(rate_hz), 3 * series.arrivals.period, 1 / rate_hz)
    return float(f"{life:.2g}")


def _is_logged_on_change(series: Series, timing: Timing, rate_hz: float) -> bool:
    """As a switch is, and all of Home Assistant's states. Silence then means no change."""
    period = series.arrivals.period
    is_state = series.is_text and not 0 < period * rate_hz <= 3
    is_regular = 0 < series.longest_gap < 1.5 * period
    return bool(is_state or re.search("changed|updated", timing.column)) and not is_regular
