"""`horde init`: draft a spec from a recording."""

from pathlib import Path
from typing import Annotated

import typer

Logs = Annotated[
    list[Path],
    typer.Argument(
        metavar="LOG...",
        help="CSV or other delimited text, JSON Lines, Parquet, or a ROS bag. "
        "Several files, or a folder of them, are successive episodes.",
        show_default=False,
    ),
]


def init(logs: Logs) -> None:
    """Print a spec for a recording: its sensors, their ranges, and each at four horizons."""
    from horde.logs.draft import draft_spec

    typer.echo(draft_spec(logs).text.encode(), nl=False)  # A spec is UTF-8 in any locale.
