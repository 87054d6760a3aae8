"""Find the column that says which machine a row is from, in a table of several."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np

from horde.errors import InvalidInput
from horde.logs.draft.plan import Plan
from horde.logs.draft.roles import uselessness
from horde.logs.draft.split_clocks import join_clocks
from horde.logs.draft.survey import MAX_LABELS, Profile, Survey
from horde.logs.draft.timing import is_clock, is_counter
from horde.logs.recording import Recording, some
from horde.logs.section import Section

_MACHINES = (
    "robot|machine|vehicle|agent|env|environment|drone|uav|agv|amr|rover|car|truck|bus|vessel|pump"
    "|turbine|engine|compressor|inverter|asset|equipment|unit|worker"
)
_NUMBER = "( (id|idx|index|name|no|nr|num|number|serial))"
_CERTAIN = re.compile(rf"robot|({_MACHINES}){_NUMBER}|vin")
_LIKELY = re.compile(_MACHINES)  # As well the name of a reading: `pump` may be on or off.
# These may name one machine's sensors instead, which `log.source` is for.
_POSSIBLE = re.compile(rf"(device|node|station|host|site|serial|system){_NUMBER}?|id")
_FEWEST_ROWS = 10  # Of a robot, on average.


def survey_by_robot(tables: list[Recording], section: Section) -> tuple[Survey, Section]:
    """Return a survey that follows each robot down its own rows, and the section that says so."""
    alone = replace(section, fields={"robot": None})
    whole = Survey(tables, alone)
    candidates = sorted((p for p in whole.profiles.values() if _could_be(p, whole)), key=_doubt)
    join_clocks(whole)
    for column in candidates:
        apart = replace(section, fields={"robot": column.name}, robots={})
        with suppress(InvalidInput):  # Too many of them, or names that no robot may have.
            survey = Survey(tables, apart)
            del survey.profiles[column.name]
            join_clocks(survey)
            are_long = survey.rows >= _FEWEST_ROWS * len(survey.robots)
            if column.words == ["robot"] or (
                are_long and (not _doubt(column) or _is_better(survey, whole))
            ):
                return survey, apart
    return whole, alone


def name_robots(plan: Plan, survey: Survey, section: Section) -> None:
    if column := section.fields["robot"]:
        names = [str(name) for name in survey.robots if name is not None]
        plan.log = {"robot": (column, "says which machine a row is from"), **plan.log}
        plan.guesses.append(f"took {column} to name the robots: {some(names)}")
    elif any(name.strip().lower() == "robot" for name in survey.profiles):
        plan.log["robot"] = (None, "the column of this name holds something else")


def _doubt(profile: Profile) -> int:
    name = " ".join(profile.words)
    fits = (i for i, each in enumerate((_CERTAIN, _LIKELY, _POSSIBLE)) if each.fullmatch(name))
    return next(fits, 3)


def _could_be(profile: Profile, survey: Survey) -> bool:
    doubt, is_text = _doubt(profile), profile.kind == "text"
    if doubt > 2 or len(profile.labels) < 2 or profile.name in survey.partial:
        return False
    if doubt and not is_text and len(profile.labels) > MAX_LABELS and not _counts_up(profile):
        return False
    if (doubt == 2 or profile.words == ["unit"]) and len(_signals(survey, profile)) < 2:
        return False  # A table with one value to a row names its sensor, and its unit of measure.
    return is_text or profile.is_whole


def _counts_up(profile: Profile) -> bool:
    """As the numbers of many machines do, in turn or one after another, and no reading does."""
    return bool(np.isin(profile.steps.values, (0, 1)).mean() > 0.95)


def _signals(survey: Survey, without: Profile | None = None) -> list[Profile]:
    """Return the readings that nearly every row has."""
    return [
        each
        for each in survey.profiles.values()
        if each.kind == "number" and each is not without and len(each.labels) > 1
        if each.filled >= 0.9 * survey.rows and not uselessness(each)
    ]


def _is_better(apart: Survey, whole: Survey) -> bool:
    """Tell whether, robot by robot, time stops repeating or running back, or readings jump less."""
    for name, own in apart.profiles.items():
        mixed = whole.profiles.get(name)
        if mixed and (is_clock(own) or is_counter(own)) and len(own.steps.values):
            stalls = [np.mean(each.steps.values <= 0) for each in (own, mixed)]
            if mixed.steps.low < 0 <= own.steps.low or stalls[0] < stalls[1] / 2:
                return True
    pairs = [(each, whole.profiles[each.name]) for each in _signals(apart)]
    calmer = [
        np.abs(own.steps.values).mean() < np.abs(mixed.steps.values).mean() / 2
        for own, mixed in pairs
        if len(own.steps.values) and len(mixed.steps.values)
    ]
    return 2 * sum(calmer) > len(calmer)
