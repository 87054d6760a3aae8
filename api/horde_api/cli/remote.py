"""What the commands that talk to a running server have in common."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from rich.table import Table
    from rich.text import Text

    from hordeclient import Client

Url = Annotated[
    str | None,
    typer.Option(
        envvar="HORDE_URL",
        help="The server, by default http://127.0.0.1:8000. A token is read from HORDE_TOKEN.",
    ),
]
Match = Annotated[
    list[str] | None,
    typer.Argument(metavar="[PATTERN]...", help="Names, with * and ? as wild cards. Default: all."),
]
Robot = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="One robot of several. Default: the last to send; measures of all."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for other programs.")]


def connect(url: str | None) -> "Client":
    from hordeclient import Client

    return Client(url)


def show_table(table: "Table") -> None:
    """Print it. Into a pipe, no line is wrapped."""
    from rich.console import Console

    console = Console()
    console.width = console.width if console.is_terminal else 1000
    console.print(table)


def cell(value: object) -> "Text":
    """Return a value as it reads in a table. Text is taken neither as markup nor as escapes."""
    from rich.text import Text

    if value is None:
        return Text("-", style="dim")
    if isinstance(value, float):
        return Text(f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}")
    if isinstance(value, int) and not isinstance(value, bool):
        return Text(f"{value:,}")
    text = str(value)
    return Text(text if text.isprintable() else repr(text))
