"""A robot that only ever gives a few commands has named actions, and not continuous ones.

Between its commands there is no experience at all, so as numbers they would support no what-if.
"""

from collections import Counter

from horde.logs.columns import column_reference
from horde.logs.draft.plan import Plan
from horde.logs.frames import Frames

MOST_COMMANDS, LEAST_FRAMES = 8, 100  # For each command.
STRAY = 1 / 500  # The share of frames under which a command is no action, as at a start or a stop.

Command = tuple[float, ...]


def name_few_commands(plan: Plan, frames: Frames) -> None:
    """If the commands are few, make them the plan's actions, and its what-ifs' policies."""
    counts: Counter[Command] = Counter()
    for batch in frames.batches():
        taken, is_linked = batch.commands()
        counts.update(map(tuple, taken[is_linked].tolist()))
        if len(counts) > 2 * MOST_COMMANDS:
            return
    strays = [command for command, count in counts.items() if count < STRAY * counts.total()]
    for command in strays:
        del counts[command]
    if not 2 <= len(counts) <= MOST_COMMANDS or counts.total() < LEAST_FRAMES * len(counts):
        return
    named = {_name(plan, command): command for command in sorted(counts, reverse=True)}
    if len(named) < len(counts):
        return
    columns = {column.name for column in plan.commands}
    sources = [column_reference(s) if s in columns else s for s in plan.log["action"][0].values()]
    choices = [f'"{name}" if {_is_given(sources, named[name])} else' for name in named]
    source = "\n".join(
        [*choices, f"0 / (0 * {sources[0]})"] if strays else [*choices[:-1], f'"{[*named][-1]}"']
    )
    remark = f"it gives only these {len(named)} commands"
    plan.log["action"] = (
        source,
        remark + "; after a stray one, the action is missing" * bool(strays),
    )
    plan.actions, plan.parts = list(named), {}
    if plan.what_ifs:
        plan.what_ifs.policies = {name: name for name in named}


def _name(plan: Plan, command: Command) -> str:
    """As `x20_turn-5`, from the parts that are not 0."""
    given = zip(plan.parts, command, strict=True)
    words = (f"{part}{'_' * part[-1].isdigit()}{value:.3g}" for part, value in given if value)
    return "_".join(words).replace("+", "")[:80] or "none"


def _is_given(sources: list[str], command: Command) -> str:
    pairs = zip(sources, command, strict=True)
    return " and ".join(f"{source} == {repr(value).removesuffix('.0')}" for source, value in pairs)
