"""`horde export`: write a data folder's frames as Parquet."""

from pathlib import Path
from typing import Annotated

import typer


def export(
    out: Annotated[Path, typer.Option(metavar="FILE.parquet", help="The file to write.")],
    data: Annotated[
        Path, typer.Option(metavar="DIR", help="The data folder. A server may be using it.")
    ] = Path("horde-data"),
    rate_hz: Annotated[
        float | None,
        typer.Option(help="If rate_hz was changed, whose frames to write. Default: the newest."),
    ] = None,
) -> None:
    """Write the recorded frames to Parquet, which `horde replay` reads."""
    from horde.logs.export import export_frames

    count, notes = export_frames(data, out, rate_hz)
    typer.echo(f"Wrote {count:,} frames to {out}")
    for note in notes:
        typer.echo(f"Note: {note}")
