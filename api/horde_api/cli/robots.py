"""`horde robots`: list a running server's robots, and remove them."""

import json
from collections.abc import Mapping
from typing import Annotated, Any

import typer

from horde_api.cli.remote import AsJson, Url, cell, connect, show_table

app = typer.Typer(help="List a running server's robots, and remove them.")

_NUMBERS = ("step", "silent_for", "novelty", "anomaly", "score")


@app.callback(invoke_without_command=True)
def list_robots(context: typer.Context, as_json: AsJson = False, url: Url = None) -> None:
    """List the robots that have sent, and how each is doing."""
    from rich.table import Table

    context.obj = url
    if context.invoked_subcommand is not None:
        return None
    with connect(url) as client:
        robots = client.robots()
    if as_json:
        return typer.echo(json.dumps(robots, indent=2))
    if not robots:
        return typer.echo("No robot has sent a frame yet.")
    numbers = [key for key in _NUMBERS if any(robot[key] is not None for robot in robots)]
    table = Table("robot", "socket", box=None, pad_edge=False)
    table.columns[0].overflow = "fold"  # A name cut short could not be copied.
    for key in numbers:
        table.add_column(key.replace("silent_for", "silent, s"), justify="right", no_wrap=True)
    table.add_column("note")
    for robot in robots:
        state = "open" if robot["connected"] else None
        name = robot["name"] or "(no name)"
        table.add_row(*map(cell, (name, state, *map(robot.get, numbers), _note(robot))))
    return show_table(table)


def _note(robot: Mapping[str, Any]) -> str:
    alarm = f"ALARM: {robot['blame'] or 'silent'}" if robot["alarm"] else None
    return "; ".join(filter(None, (alarm, robot["note"])))


@app.command()
def remove(
    context: typer.Context,
    names: Annotated[list[str], typer.Argument(help="Exact names.")],
    url: Url = None,
) -> None:
    """Drop robots' sequences, histories and scores. What they have taught `auto` stays."""
    with connect(context.obj or url) as client:
        for name in dict.fromkeys(names):
            client.remove_robot(name)
            typer.echo(f"Removed {cell(name)}")
