"""The `horde` command. Each subcommand imports what it needs when it runs, so help is quick."""

import sys

import typer

from horde.errors import HordeError

app = typer.Typer(
    name="horde",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.callback()
def horde() -> None:
    """Thousands of questions about the future, learned from one robot's stream."""


def main() -> None:
    """Run the command line. A refusal is one message and exit status 1, not a traceback."""
    try:
        app(prog_name="horde")
    except HordeError as error:
        sys.exit(f"Error: {error}")
