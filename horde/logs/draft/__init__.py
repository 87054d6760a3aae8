"""Draft a spec from recordings, as `horde init` prints it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from horde.errors import InvalidInput
from horde.logs.draft.plan import Planner
from horde.logs.draft.text import spec_text
from horde.logs.draft.topics import adapt_to_bag
from horde.logs.formats import open_recordings
from horde.logs.section import Section, parse_section
from horde.spec import Spec, load_spec


@dataclass(frozen=True)
class Draft:
    text: str
    notes: list[str]  # For someone who does not see the text: above all, what had to be guessed.

    def spec(self) -> Spec:
        return load_spec(yaml.load(self.text, yaml.CSafeLoader))


def draft_spec(paths: Sequence[str | Path], **reading: object) -> Draft:
    """`reading` may hold the `log` section's `missing` (a list), `decimal` and `date_format`."""
    try:
        return _draft(list(map(Path, paths)), parse_section(reading, ()))
    except InvalidInput as error:
        for key in re.findall(r"log\.(missing|decimal|date_format)", str(error))[:1]:
            option = key.replace("_", "-")
            raise InvalidInput(f"{error} (`horde init --{option}` writes such a spec)") from None
        raise


def _draft(paths: list[Path], section: Section) -> Draft:
    recordings = open_recordings(paths, section)
    first = recordings[0]
    if first.spec is not None:
        body = yaml.dump(first.spec, Dumper=_Dumper, sort_keys=False, default_flow_style=None)
        return Draft(f"# The spec of the horde that this recording was exported from.\n{body}", [])
    plan = Planner(recordings, section).make()
    if hasattr(first, "topics"):
        adapt_to_bag(plan, first)  # type: ignore[arg-type]
    title = first.path.name + (f" and {len(recordings) - 1} more" if recordings[1:] else "")
    notes = [note for recording in recordings for note in recording.notes]
    left_out = sum(map(len, plan.left_out.values()))
    made = f"drafted a spec (sensors: {len(plan.sensors)}, columns left out: {left_out})"
    return Draft(spec_text(plan, title, notes), [*plan.guesses, f"{made}; `horde init` prints it"])


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        # PyYAML leaves 1e3 bare, which YAML 1.2 reads as a number.
        style = '"' if data[:1] in "+-.0123456789" else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)
