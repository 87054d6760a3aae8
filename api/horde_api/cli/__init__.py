"""The `horde` command. Each subcommand imports what it needs when it runs, so help is quick."""

import io
import sys

import typer

from horde.errors import HordeError
from horde_api import signals
from horde_api.cli import alarms, questions, robots
from horde_api.cli.bench import bench
from horde_api.cli.check import check
from horde_api.cli.demo import demo
from horde_api.cli.detect import detect
from horde_api.cli.export import export
from horde_api.cli.init import init
from horde_api.cli.models import save
from horde_api.cli.replay import replay
from horde_api.cli.serve import serve
from horde_api.cli.watch import watch

app = typer.Typer(
    name="horde",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.callback()
def horde() -> None:
    """Thousands of questions about the future, learned from robots' streams."""


app.command()(demo)
app.command()(serve)
app.command()(replay)
app.command()(detect)
app.command()(init)
app.command()(export)
app.command()(save)
app.command()(check)
app.add_typer(questions.app, name="questions", no_args_is_help=True)
app.add_typer(robots.app, name="robots")
app.add_typer(alarms.app, name="alarms")
app.command()(watch)
app.command()(bench)


def main() -> None:
    """Run the command line. A refusal is one message and exit status 1, not a traceback."""
    signals.end_on_sigterm()
    if isinstance(sys.stdout, io.TextIOWrapper):  # On Windows a pipe cannot take Greek letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="horde")
    except HordeError as error:
        sys.exit(f"Error: {error}")
    except Exception as error:
        from hordeclient import HordeError as ClientError  # Only now: it brings NumPy with it.

        if isinstance(error, ClientError):
            sys.exit(f"Error: {error}")
        raise
