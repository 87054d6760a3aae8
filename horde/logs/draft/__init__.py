"""Draft a spec from recordings, as `horde init` prints it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import yaml

from horde.logs.bags.bag import TIME, Bag
from horde.logs.draft.commands import take_named_commands
from horde.logs.draft.few_commands import name_few_commands
from horde.logs.draft.plan import Plan, Planner
from horde.logs.draft.robots import name_robots, survey_by_robot
from horde.logs.draft.sources import find_sources
from horde.logs.draft.sparse import find_holding
from horde.logs.draft.survey import Survey
from horde.logs.draft.text import spec_text
from horde.logs.draft.timing import Timing, find_timing
from horde.logs.draft.topics import adapt_to_bag, take_bag_commands
from horde.logs.draft.what_ifs import choose_what_ifs
from horde.logs.formats import open_recordings
from horde.logs.frames import Frames
from horde.logs.held import CLOCK
from horde.logs.recording import Recording, some
from horde.logs.section import Section, parse_section
from horde.spec import Spec, load_spec


@dataclass(frozen=True)
class Draft:
    text: str
    notes: list[str]  # For someone who does not see the text: above all, what had to be guessed.
    left_out: dict[str, list[str]] = field(default_factory=dict)  # Columns, by the reason.
    read: Frames | None = None  # If drafting has read the frames already, with other questions.

    def spec(self) -> Spec:
        return load_spec(yaml.load(self.text, yaml.CSafeLoader))

    def frames(self, paths: Sequence[str | Path]) -> Frames:
        """Return the frames of the recordings that it was drafted from."""
        if self.read is None:
            return Frames(paths, self.spec())
        self.read.spec = self.spec()
        return self.read


def draft_spec(paths: Sequence[str | Path], **reading: object) -> Draft:
    """`reading` may hold the `log` section's `missing` (a list), `decimal` and `date_format`."""
    return _draft(list(map(Path, paths)), parse_section(reading, ()))


def _draft(paths: list[Path], section: Section) -> Draft:
    recordings = open_recordings(paths, section)
    first = recordings[0]
    if first.spec is not None:
        body = yaml.dump(first.spec, Dumper=_Dumper, sort_keys=False, default_flow_style=None)
        return Draft(f"# The spec of the horde that this recording was exported from.\n{body}", [])
    if isinstance(first, Bag):
        plan = Planner(Survey(recordings, section), section).make(Timing(TIME, first.rate_hz))
        take_bag_commands(plan, first)
        adapt_to_bag(plan, first)
    else:
        plan, recordings = _plan(paths, recordings, section)
        take_named_commands(plan, first.path, is_resampled="resample" in plan.log)
    frames = None
    if plan.parts:
        frames = Frames(paths, Draft(spec_text(plan, "", []), []).spec())
        plan.what_ifs = choose_what_ifs(plan, frames)
        plan.guesses.append(f"took these for the robot's commands: {some([*plan.parts])}")
        if "resample" not in plan.log and not isinstance(first, Bag):
            name_few_commands(plan, frames)
    title = first.path.name + (f" and {len(recordings) - 1} more" if recordings[1:] else "")
    notes = [note for recording in recordings for note in recording.notes]
    left_out = [f"left out ({why}): {', '.join(names)}" for why, names in plan.left_out.items()]
    made = f"drafted a spec with {len(plan.sensors):,} sensors; `horde init` prints it"
    text, said = spec_text(plan, title, notes), [*plan.guesses, *left_out, made]
    return Draft(text, said, plan.left_out, frames if plan.parts else None)


def _plan(
    paths: list[Path], tables: list[Recording], section: Section
) -> tuple[Plan, list[Recording]]:
    survey, section = survey_by_robot(tables, section)
    plan, tables = _plan_of_survey(paths, survey, section)
    name_robots(plan, survey, section)
    return plan, tables


def _plan_of_survey(
    paths: list[Path], survey: Survey, section: Section
) -> tuple[Plan, list[Recording]]:
    tables = list(survey.recordings)
    timing = find_timing(survey.profiles.values())
    sources = find_sources(survey, section, timing)
    if sources:  # What was noted of a column that holds many sensors is true of none of them.
        tables = open_recordings(paths, section)
    holding = find_holding(tables, section, survey, timing, sources) if timing else None
    if timing is None or holding is None:
        return Planner(survey, section).make(timing), tables
    if holding.resampled:
        for table in holding.resampled:
            clocks = (timing.column, *timing.parts)
            table.unlisted |= {
                CLOCK,
                *(name for name, old in table.origins.items() if old in clocks),
            }
        survey = Survey(holding.resampled, section)
        timing = replace(timing, rate_hz=holding.rate_hz, max_gap=None)
    plan = Planner(survey, section).make(timing)
    plan.log |= holding.log
    left_out = {name for names in plan.left_out.values() for name in names}
    used = survey.profiles.keys() - left_out
    if stale := {name: life for name, life in holding.stale.items() if name in used}:
        plan.log["stale"] = (stale, "these are not in every row: seconds for which a value stands")
    if holding.resampled:
        plan.rate_remark = "the rows are resampled to this: the median of the columns' own rates"
        plan.guesses.append(
            "took each row to be a message, whose values stand until they are stale"
        )
    return plan, tables


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        # PyYAML leaves 1e3 bare, which YAML 1.2 reads as a number.
        style = '"' if data[:1] in "+-.0123456789" else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)
