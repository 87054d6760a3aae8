"""`horde watch`: live predictions in the terminal."""

import json
import sys
from collections.abc import Iterable
from contextlib import closing, suppress
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from horde_api.cli.remote import AsJson, Match, Url, cell, connect

if TYPE_CHECKING:
    from rich.table import Table
    from rich.text import Text

    from hordeclient import Update

FRAME_LINES = 6  # What the title, the header and the caption take of the screen.


def watch(
    match: Match = None,
    url: Url = None,
    hz: Annotated[float, typer.Option(help="The most updates per second.")] = 4.0,
    actions: Annotated[bool, typer.Option("--actions", help="Show action values too.")] = False,
    count: Annotated[int | None, typer.Option(min=1, help="End after this many updates.")] = None,
    as_json: AsJson = False,
) -> None:
    """Follow a running server's predictions: a live table, or into a pipe a JSON line each."""
    show = _show_table if sys.stdout.isatty() and not as_json else _print_lines
    with (
        suppress(KeyboardInterrupt),
        connect(url) as client,
        closing(client.watch(match or None, hz, actions)) as updates,
    ):
        show(islice(updates, count))


def _print_lines(updates: Iterable["Update"]) -> None:
    for update in updates:
        predictions = update.predictions
        line = vars(update) | {"predictions": dict(predictions), "novelty": predictions.novelty}
        if predictions.anomaly is not None:
            line |= {key: getattr(predictions, key) for key in ("anomaly", "alarm", "blame")}
        if predictions.q:
            line |= {"q": predictions.q, "best": predictions.best}
        # NaN is not JSON, and a missing sensor may arrive as one.
        print(json.dumps(json.loads(json.dumps(line), parse_constant=lambda _: None)), flush=True)


def _show_table(updates: Iterable["Update"]) -> None:
    from rich.live import Live

    with Live(auto_refresh=False) as live:
        for update in updates:
            live.update(_table(update, max(1, live.console.height - FRAME_LINES)), refresh=True)


def _title(update: "Update") -> "Text":
    predictions, title = update.predictions, cell(f"Step {update.step:,}")
    if predictions.alarm:
        title.append(" · ").append("ALARM: ", "bold red")
        title.append(cell(predictions.blame or "the robot is silent"))
    elif predictions.anomaly is not None:
        title.append(" · no alarm")
    if predictions.anomaly is not None:
        title.append(f" · anomaly {predictions.anomaly:.2f}")
    return title


def _table(update: "Update", rows: int) -> "Table":
    from rich.table import Table

    predictions = update.predictions
    actions = list(next(iter(predictions.q.values()), ()))
    table = Table(title=_title(update), title_justify="left", box=None, pad_edge=False)
    table.add_column("question", no_wrap=True, min_width=24 if predictions.anomaly is None else 44)
    for heading in ("prediction", *actions):
        table.add_column(cell(heading), justify="right", min_width=8)
    for name in predictions.names[:rows]:
        values = [cell(predictions.q.get(name, {}).get(action)) for action in actions]
        if (best := predictions.best.get(name)) is not None:
            values[actions.index(best)].stylize("bold green")
        table.add_row(cell(name), cell(predictions[name]), *values)
    if not predictions:
        table.caption = "No question matches yet."
    elif len(predictions) > rows:
        table.caption = f"{len(predictions) - rows:,} more; give a pattern."
    return table
