"""`horde questions`: manage the questions of a running server."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from horde.algorithms import named
from horde.errors import InvalidInput
from horde_api.cli.remote import AsJson, Match, Robot, Url, cell, connect, show_table

app = typer.Typer(help="List, add, show, change and remove a running server's questions.")

Names = Annotated[list[str], typer.Argument(help="Exact names.")]

_NAMES_SHOWN = 5


def _field(meaning: str, *names: str) -> Any:
    return typer.Option(*names, help=meaning, rich_help_panel="One question, without a file")


@app.command("list")
def list_questions(
    match: Match = None,
    sort: Annotated[
        str | None, typer.Option(help="A measure, such as score; -score puts the largest first.")
    ] = None,
    search: Annotated[str | None, typer.Option(help="Words that a name must hold.")] = None,
    only: Annotated[
        str | None, typer.Option(help="A status, or a group such as behind_baseline or unscored.")
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=0, help="How many to list.", show_default="50; all as JSON")
    ] = None,
    offset: Annotated[int, typer.Option(min=0, help="How many to skip.")] = 0,
    robot: Robot = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """List questions, with their answers and how good those are."""
    from rich.table import Table

    if limit is None and not as_json:
        limit = 50
    with connect(url) as client:
        page = client.questions(match or None, limit, offset, sort, search, only, robot=robot)
    if as_json:
        return typer.echo(json.dumps(page, indent=2))
    columns = ["prediction", "error", "score", "support"]
    if (measure := (sort or "name").lstrip("-")) not in ("name", "status", *columns):
        columns.append(measure)
    table = Table("name", "status", box=None, pad_edge=False)
    table.columns[0].overflow = "fold"  # A name cut short could not be copied.
    for heading in columns:
        table.add_column(heading, justify="right", no_wrap=True)
    for question in page["questions"]:
        table.add_row(*(cell(question[key]) for key in ("name", "status", *columns)))
    if table.rows:
        show_table(table)
    more = "; --limit and --offset show others" if len(table.rows) < page["total"] else ""
    typer.echo(f"{len(table.rows):,} of {_count(page['total'])}{more}.")


@app.command()
def add(
    file: Annotated[
        Path | None,
        typer.Argument(help="YAML or JSON: a question, a list of them, or a spec that has some."),
    ] = None,
    backfill: Annotated[
        bool, typer.Option("--backfill", help="Learn from the recorded past too.")
    ] = False,
    url: Url = None,
    name: Annotated[str | None, _field("What to call it.")] = None,
    policy: Annotated[
        str | None, _field("An action, greedy, or a map: '{throttle: 0.3, steer: -offset}'.")
    ] = None,
    reward: Annotated[str | None, _field("An expression, paid every step.")] = None,
    termination: Annotated[str | None, _field("An expression: when it ends.")] = None,
    outcome: Annotated[str | None, _field("An expression, paid when it ends.")] = None,
    horizon: Annotated[float | None, _field("How far it looks, in seconds.")] = None,
    discount: Annotated[str | None, _field("An expression, in place of a horizon.")] = None,
    average: Annotated[bool, _field("Answer in the reward's own units.", "--average")] = False,
    lam: Annotated[str | None, _field("The trace's decay.", "--lambda")] = None,
    features: Annotated[str | None, _field("The name of a feature set.")] = None,
    algorithm: Annotated[str | None, _field(f"{named()}.")] = None,
) -> None:
    """Ask new questions, all or none: from a file, or one from the options."""
    options = {
        "name": name,
        "policy": policy and _policy(policy),
        "reward": reward,
        "termination": termination,
        "outcome": outcome,
        "horizon": horizon,
        "discount": discount,
        "average": average or None,
        "lambda": lam,
        "features": features,
        "algorithm": algorithm,
    }
    fields = {key: value for key, value in options.items() if value is not None}
    if (file is None) != bool(fields):
        raise InvalidInput(
            "give either a file of questions, or one question as options, "
            "such as --name warm --reward heat --horizon 2"
        )
    with connect(url) as client:
        added = client.add(fields if file is None else _read(file), backfill)
    if added["created"]:
        doing = ", now learning from the past" if backfill else ""
        typer.echo(f"Added {_count(len(added['created']))}{doing}: {_some(added['created'])}")
    if added["existing"]:
        typer.echo(f"Already had {_count(len(added['existing']))}: {_some(added['existing'])}")


def _policy(text: str) -> Any:
    from horde.spec.files import parse_yaml

    return parse_yaml(os.fsencode(text), "--policy") if text.lstrip().startswith("{") else text


def _read(file: Path) -> Any:
    from horde.spec import read_yaml

    content = read_yaml(file)
    if isinstance(content, Mapping) and ("questions" in content or "rate_hz" in content):
        content = content.get("questions")
    if not content or not isinstance(content, Mapping | list):
        raise InvalidInput(
            f"{file}: holds no questions; write one as `name: ...`, or a list as `- name: ...`"
        )
    return content


@app.command()
def show(name: str, robot: Robot = None, as_json: AsJson = False, url: Url = None) -> None:
    """Show one question: its definition, its status and its measures."""
    from rich.console import Console
    from rich.table import Table

    with connect(url) as client:
        question = client.question(name, robot=robot)
    if as_json:
        return typer.echo(json.dumps(question, indent=2))
    table = Table(box=None, show_header=False, pad_edge=False)
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for key, value in question.items():
        plain = type(value) in (str, float, int) or value is None
        table.add_row(key, cell(value if plain else json.dumps(value, ensure_ascii=False)))
    Console().print(table)


@app.command()
def update(
    names: Names,
    frozen: Annotated[
        bool | None,
        typer.Option("--frozen/--no-frozen", help="Stop learning, or take it up again."),
    ] = None,
    restart: Annotated[bool, typer.Option("--restart", help="Forget what was learned.")] = False,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="FIELD=VALUE", help="Such as step_size=0.02, or anneal=null."
        ),
    ] = None,
    url: Url = None,
) -> None:
    """Freeze or restart questions, or change their settings and intervals, all or none."""
    from horde.schema import checks
    from horde.spec.fields import CHANGEABLE

    changes: dict[str, Any] = {"restart": True} if restart else {}
    if frozen is not None:
        changes["frozen"] = frozen
    for field, _, value in (setting.partition("=") for setting in settings or ()):
        checks.mapping("--set", {field: value}, CHANGEABLE)
        changes[field] = None if value == "null" else value
    if not changes:
        raise InvalidInput("say what to change, with --frozen, --no-frozen, --restart or --set")
    with connect(url) as client:
        changed = [question["name"] for question in client.update(names, **changes)]
    typer.echo(f"Changed {_count(len(changed))}: {_some(changed)}")


@app.command()
def remove(names: Names, url: Url = None) -> None:
    """Remove questions and what they have learned, all or none."""
    with connect(url) as client:
        client.remove(names)
    for name in dict.fromkeys(names):
        typer.echo(f"Removed {name}")


def _count(number: int) -> str:
    return f"{number:,} question{'' if number == 1 else 's'}"


def _some(names: list[str]) -> str:
    return ", ".join(names[:_NAMES_SHOWN]) + (", ..." if len(names) > _NAMES_SHOWN else "")
