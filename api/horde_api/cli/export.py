"""`horde export`: write a data folder's frames as Parquet."""

from pathlib import Path
from typing import Annotated

import typer


def export(
    out: Annotated[Path, typer.Option(metavar="FILE.parquet", help="The file to write.")],
    data: Annotated[
        Path, typer.Option(metavar="DIR", help="The data folder. A server may be using it.")
    ] = Path("horde-data"),
) -> None:
    """Write the recorded frames to Parquet, which `horde replay` reads."""
    from horde.logs.export import export_frames

    typer.echo(f"Wrote {export_frames(data, out):,} frames to {out}")
