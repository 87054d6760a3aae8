"""Find the columns that say whose readings a row holds, in a table that has many sensors' rows."""

import re
from collections.abc import Sequence

import numpy as np

from horde.errors import InvalidInput
from horde.logs.columns import Columns
from horde.logs.draft.roles import has_role
from horde.logs.draft.survey import MAX_LABELS, Profile, Survey
from horde.logs.draft.timing import PLAUSIBLE_EPOCH, UNITS, Timing
from horde.logs.held import Prefixes, source_prefixes
from horde.logs.section import Section
from horde.schema import checks
from hordeclient.resampling.resampler import MAX_SOURCES

_CERTAIN = re.compile(r"(entity|statistic)_id|_field|_measurement|tag[ _]?name")
_LIKELY = re.compile(
    r"(.*[./_])?frame_id|(sensor|joint|device|tag|motor|topic|source|channel|signal|variable"
    r"|metric|parameter|measurement|series|point|field|key)([ _]?(id|name))?|name"
)
_VALUE = re.compile(r"_?(value|val|reading|state)")
_LONGEST_SHIFT = 7200  # Of a clock that is set back, as for winter time, in seconds.


def find_sources(survey: Survey, section: Section, timing: Timing | None) -> tuple[str, ...]:
    """Go by their names, and then by what it takes for each source's time to run one way."""
    labels = sorted(filter(_could_be_one, survey.profiles.values()), key=_doubt)
    is_long = any(_VALUE.fullmatch(name.strip().lower()) for name in survey.profiles)
    if timing is None:
        if labels and _doubt(labels[0]) <= is_long:
            raise InvalidInput(
                f"{survey.recordings[0].path}: holds the rows of several sensors, named in "
                f"{checks.shown(labels[0].name)}, but no time by which to line them up; name its "
                "column `time`, or give it in a spec as log.time, with log.source"
            )
        return ()
    named = [p.name for p in labels if _doubt(p) == 0 or _takes_turns(p, timing)][:1]
    clock = survey.profiles[timing.column]
    steps, per_second = clock.steps, UNITS[timing.unit][0]
    direction = -1 if np.median(steps.values[steps.values != 0]) < 0 else 1
    least = min((clock.values.high - clock.values.low) / per_second / 4, _LONGEST_SHIFT)
    is_stacked = max(-direction * steps.low, -direction * steps.high) / per_second >= least
    shares_times = np.mean(steps.values == 0) >= 0.45
    # Runs that each count from 0 are episodes, but two cannot happen on the same date and hour.
    is_dated = clock.values.low / per_second > PLAUSIBLE_EPOCH[0]
    any_name = is_dated or is_long or not is_stacked
    others = [p.name for p in labels if p.name not in named and (any_name or _doubt(p) < 2)]
    if not others or not (is_stacked or shares_times):
        return tuple(named)

    def clashes(sources: Sequence[str]) -> int:
        """Count the rows whose source has been at that time before."""
        columns = Columns(survey.recordings[0], section)
        read = columns.expression("log.time", timing.source).read  # type: ignore[arg-type]
        latest: dict[tuple[str | None, str], float] = {}
        known: Prefixes = {}
        count = 0
        for rows in columns.rows(sources):
            times = (direction * read(rows)).tolist()
            senders = zip(rows.turns.robots, source_prefixes(rows, sources, known), strict=True)
            for source, time in zip(senders, times, strict=True):
                step = time - latest.get(source, -np.inf)
                count += step <= -least or (step == 0 and not is_stacked)
                latest[source] = time
            if len(known) > 8 * MAX_SOURCES:  # Too many sensors, to be refused, or else free text.
                return 0 if is_long else survey.rows
        return count

    before, fewest = clashes(named), clashes(named + others)
    if not before or fewest > before / 100:
        return tuple(named)
    for name in others[::-1]:
        if clashes(named + (rest := [each for each in others if each != name])) <= fewest:
            others = rest
    return (*named, *others)


def _doubt(profile: Profile) -> int:
    name = profile.name.strip().lower()
    return 0 if _CERTAIN.fullmatch(name) else 1 if _LIKELY.fullmatch(name) else 2


def _could_be_one(profile: Profile) -> bool:
    count, is_named = len(profile.labels), _doubt(profile) < 2
    is_id = is_named or profile.words[-1:] in (["id"], ["table"], ["node"], ["station"])
    is_label = profile.kind == "text" or (profile.is_whole and is_id)
    is_few = count <= MAX_LABELS or (is_named and profile.kind == "text")
    has_other_role = any(has_role(profile.name, role) for role in ("action", "episode"))
    is_reading = _VALUE.fullmatch(profile.name.strip().lower())
    return is_label and is_few and count > 1 and not (has_other_role or is_reading)


def _takes_turns(profile: Profile, timing: Timing) -> bool:
    # With no header, a message's frame_id comes after its stamp.
    after_stamp = (*timing.parts, profile.name) == ("column1", "column2", "column3")
    count = len(profile.labels)
    is_often = profile.changes >= max(3 * count, 0.05 * profile.filled)
    return (_doubt(profile) < 2 or after_stamp) and is_often and count <= MAX_LABELS
