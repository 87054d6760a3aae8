"""`horde init`: draft a spec from a recording."""

from pathlib import Path
from typing import Annotated

import typer

Logs = Annotated[
    list[Path],
    typer.Argument(
        metavar="LOG",
        help="CSV or other delimited text, JSON Lines, Parquet, a ROS bag, MCAP, a "
        "PX4 ULog or a LeRobot data set. "
        "Several files, or a folder of them, are successive episodes.",
        show_default=False,
    ),
]
Missing = Annotated[
    list[str] | None,
    typer.Option(metavar="VALUE", help="A value that stands for no reading. May be repeated."),
]
Decimal = Annotated[
    str | None, typer.Option(metavar="MARK", help="The decimal mark, if it is unclear.")
]
DateFormat = Annotated[
    str | None,
    typer.Option(metavar="FORMAT", help="How times are written, as in '%d/%m/%Y %H:%M:%S'."),
]


def init(
    logs: Logs, missing: Missing = None, decimal: Decimal = None, date_format: DateFormat = None
) -> None:
    """Print a spec for a recording: its sensors, their ranges, and each at four horizons."""
    from horde.logs.draft import draft_spec

    draft = draft_spec(logs, missing=missing, decimal=decimal, date_format=date_format)
    typer.echo(draft.text.encode(), nl=False)  # A spec is UTF-8 in any locale.
