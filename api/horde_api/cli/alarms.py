"""`horde alarms`: list a running server's alarms, and mark them."""

import json
from datetime import datetime
from typing import Annotated, Any

import typer

from horde_api.cli.remote import AsJson, Url, cell, connect
from horde_api.report.moments import is_date

app = typer.Typer()

Ids = Annotated[list[int], typer.Argument(metavar="ID...", help="As the list gives them.")]
Robot = Annotated[str | None, typer.Option(metavar="NAME", help="Only this robot's.")]


@app.callback(invoke_without_command=True)
def alarms(
    context: typer.Context, robot: Robot = None, as_json: AsJson = False, url: Url = None
) -> None:
    """List a running server's alarms, newest first; or acknowledge them, or mark them normal."""
    context.obj, context.meta["robot"] = url, robot
    if context.invoked_subcommand is None:
        list_alarms(context, None, robot, as_json, url)


@app.command("list")
def list_alarms(
    context: typer.Context,
    limit: Annotated[
        int | None, typer.Option(min=0, help="How many to list.", show_default="50; all as JSON")
    ] = None,
    robot: Robot = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """List the alarms, newest first."""
    from rich.table import Table

    from horde_api.report.terminal import plain_console

    with connect(url or context.obj) as client:
        found = client.alarms(robot=robot or context.meta["robot"])
    if as_json:
        return typer.echo(json.dumps(found[:limit], indent=2))
    names = ["id", *["robot"] * any(alarm["robot"] for alarm in found)]
    table = Table(*names, "start", "end", "peak", "state", "to blame", box=None, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for alarm in found[: 50 if limit is None else limit]:
        times = _moment(alarm["start"]), _moment(alarm["end"]), f"{alarm['peak']:.1f}"
        own = [str(alarm[name] or "") for name in names]
        table.add_row(*map(cell, (*own, *times, alarm["state"], _blame(alarm))))
    if table.rows:
        plain_console().print(table)
    more = "; `horde alarms list --limit` shows others" if len(table.rows) < len(found) else ""
    typer.echo(f"{len(table.rows):,} of {len(found):,} alarms{more}." if found else "No alarms.")


def _moment(time: float | None) -> str:
    if time is None:
        return "still on"
    return (
        f"{datetime.fromtimestamp(time):%Y-%m-%d %H:%M:%S}" if is_date(time) else f"{time:z.2f} s"
    )


def _blame(alarm: dict[str, Any]) -> str:
    named = (f"{each['sensor']} ({each['symptom']})" for each in alarm["culprits"])
    return ", ".join(named) or "the robot was silent"


def _mark(ids: list[int], state: str, url: str | None) -> None:
    with connect(url) as client:
        for id in ids:
            client.update_alarm(id, state=state)
            typer.echo(f"Alarm {id} is now {state}.")


@app.command()
def acknowledge(context: typer.Context, ids: Ids, url: Url = None) -> None:
    """Say that someone has seen these alarms."""
    _mark(ids, "acknowledged", url or context.obj)


@app.command()
def normal(context: typer.Context, ids: Ids, url: Url = None) -> None:
    """Mark these alarms normal: the same behaviour then raises none."""
    _mark(ids, "normal", url or context.obj)


@app.command()
def reopen(context: typer.Context, ids: Ids, url: Url = None) -> None:
    """Take back either mark."""
    _mark(ids, "open", url or context.obj)
