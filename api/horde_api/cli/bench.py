"""`horde bench`."""

from enum import StrEnum
from typing import Annotated

import typer


class Name(StrEnum):
    N = "N"
    Q = "Q"
    P = "P"
    DENSE = "dense"


def bench(
    workloads: Annotated[
        list[Name] | None,
        typer.Argument(help="Which to run; all by default.", case_sensitive=False),
    ] = None,
    questions: Annotated[
        int | None, typer.Option(min=1, max=10_000, help="Instead of each workload's own number.")
    ] = None,
    rounds: Annotated[int, typer.Option(min=1, help="Turns for each side; medians are shown.")] = 7,
    threads: Annotated[int, typer.Option(min=1, help="For Horde.")] = 1,
) -> None:
    """Time Horde.step and a batched NumPy baseline side by side."""
    from rich.console import Console
    from rich.table import Table

    from horde_api.bench.timing import compare, time_registration
    from horde_api.bench.workloads import workload

    console = Console(highlight=False)
    table = Table("workload", caption="µs are per question and step")
    for heading in ("questions", "ms a step", "Horde µs", "NumPy µs", "times as fast"):
        table.add_column(heading, justify="right")
    for name in workloads or Name:
        load = workload(name.value, questions)
        with console.status(f"Timing workload {name.value}"):
            horde, baseline = compare(load, rounds, threads)
        table.add_row(
            name.value,
            f"{load.count:,}",
            f"{1e3 * horde:.2f}",
            f"{1e6 * horde / load.count:.3f}",
            f"{1e6 * baseline / load.count:.1f}",
            f"{baseline / horde:.0f}",
        )
    console.print(table)
    many = workload("N", questions or 10_000)
    console.print(f"Registering {many.count:,} questions took {time_registration(many):.2f} s.")
