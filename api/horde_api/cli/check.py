"""`horde check`: read a spec, and say what is wrong with it or what it asks for."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from horde.errors import InvalidInput

if TYPE_CHECKING:
    from horde.spec import Spec


def check(
    spec: Annotated[Path, typer.Argument(help="A spec in YAML or JSON, or a model.")],
) -> None:
    """Check a spec, and show its sensors, features and questions, and the memory they need."""
    from horde.logs.section import parse_section
    from horde.spec import load_spec
    from horde.store.model_file import ModelFile, is_model

    parsed = ModelFile(spec).spec if is_model(spec) else load_spec(spec)
    try:
        parse_section(parsed.log, parsed.sensors, parsed.parts)
        for question in parsed.questions:
            question.check_ending()
    except InvalidInput as error:
        raise InvalidInput(f"{spec}: {error}") from None
    typer.echo(f"{spec} is valid.\n")
    for title, text in _summary(parsed):
        typer.echo(f"  {title:<10} {text}")
    for note in _notes(parsed):
        typer.echo(f"\nNote: {note}")


def _some(names: list[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8:,} more" if len(names) > 8 else "")


def _summary(spec: "Spec") -> Iterator[tuple[str, str]]:
    yield "rate", f"{spec.rate_hz:g} Hz; a pause of over {spec.max_gap:g} s acts as a reset"
    yield "sensors", _some(list(spec.sensors)) or "none"
    yield "actions", _some(list(spec.written_actions)) or "none"
    for i, text in enumerate(_feature_sets(spec)):
        yield "" if i else "features", text
    algorithms = Counter(question.algorithm for question in spec.questions)
    counts = ", ".join(f"{count:,} {name}" for name, count in algorithms.most_common())
    yield "questions", f"{len(spec.questions):,} ({counts})" if counts else "none yet"
    if spec.questions:
        yield "memory", f"about {_memory(spec)} for their weights, traces and signals"


def _feature_sets(spec: "Spec") -> Iterator[str]:
    users = Counter(question.features.as_written for question in spec.questions)
    width = max(map(len, spec.features))
    for name, listed in spec.features.items():
        yield f"{name:<{width}}  {listed.size:,} features, used by {users[listed]:,}"
    in_place = users.keys() - set(spec.features.values())
    if in_place:
        largest = max(listed.size for listed in in_place)
        yield f"{len(in_place):,} written in place, of up to {largest:,} features"


def _memory(spec: "Spec") -> str:
    from horde.learners.fleet import Fleet
    from horde.resources import in_words

    learner = Fleet(spec)
    needed = learner.memory + learner.cost(spec.questions)
    learner.close()
    return in_words(needed)


def _notes(spec: "Spec") -> Iterator[str]:
    from horde.expressions.parser import BUILT_IN

    default = spec.features["default"]
    in_use = not spec.questions or any(question.features == default for question in spec.questions)
    unseen = [name for name, each in spec.sensors.items() if not (each.range or each.values)]
    if spec.implicit_default and in_use and unseen:
        yield (
            f"the `default` features leave out sensors with no range: {_some(unseen)}. "
            "`auto` reads them all the same, but `td`, `gq` and their kin need a range for each."
        )
    swapped = defaultdict(list)
    for question in spec.questions:
        if fields := question.instead_of_auto:
            given = " and ".join(f"`{field}`" for field in fields)
            swapped[question.algorithm, given].append(question.name)
    for (algorithm, given), names in swapped.items():
        yield (
            f"giving {given} swaps `auto` for `{algorithm}` in {_some(names)}. "
            "Name the `algorithm` to choose: `auto` is usually more accurate."
        )
    for name in BUILT_IN:
        if name in spec.sensors and (spec.written_actions or name == "dt"):
            yield f'in expressions, {name} is the built-in one; the sensor is obs("{name}").'
