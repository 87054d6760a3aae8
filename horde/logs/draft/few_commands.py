"""A robot that only ever gives a few commands has named actions, and not continuous ones.

Between its commands there is no experience at all, so as numbers they would support no what-if.
"""

from collections import Counter

from horde.logs.columns import column_reference
from horde.logs.draft.plan import Plan
from horde.logs.frames import Frames

MOST_COMMANDS, LEAST_FRAMES = 8, 100  # For each command.

Command = tuple[float, ...]


def name_few_commands(plan: Plan, frames: Frames) -> None:
    """If the commands are few, make them the plan's actions, and its what-ifs' policies."""
    counts: Counter[Command] = Counter()
    for batch in frames.batches():
        taken, is_linked = batch.commands()
        counts.update(map(tuple, taken[is_linked].tolist()))
        if len(counts) > MOST_COMMANDS:
            return
    if len(counts) < 2 or counts.total() < LEAST_FRAMES * len(counts):
        return
    named = {_name(plan, command): command for command in sorted(counts, reverse=True)}
    if len(named) < len(counts):
        return
    columns = {column.name for column in plan.commands}
    sources = [column_reference(s) if s in columns else s for s in plan.log["action"][0].values()]
    *others, last = named
    choices = [f'"{name}" if {_is_given(sources, named[name])} else' for name in others]
    source = "\n".join([*choices, f'"{last}"'])
    plan.log["action"] = source, f"it gives only these {len(named)} commands"
    plan.actions, plan.parts = list(named), {}
    if plan.what_ifs:
        plan.what_ifs.policies = {name: name for name in named}


def _name(plan: Plan, command: Command) -> str:
    """As `x20_turn-5`, from the parts that are not 0."""
    given = zip(plan.parts, command, strict=True)
    return (
        "_".join(f"{part}{value:.3g}".replace("+", "") for part, value in given if value)[:80]
        or "none"
    )


def _is_given(sources: list[str], command: Command) -> str:
    pairs = zip(sources, command, strict=True)
    return " and ".join(f"{source} == {repr(value).removesuffix('.0')}" for source, value in pairs)
