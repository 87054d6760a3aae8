"""`horde watch`: live predictions in the terminal."""

import json
import sys
import threading
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import typer

from horde_api.cli.remote import AsJson, Match, Robot, Url, cell, connect

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.table import Table
    from rich.text import Text

    from hordeclient import Update

FRAME_LINES = 7  # What the title, the header, the caption and the study take of the screen.
STATUS_SECONDS = 1.0


def watch(
    match: Match = None,
    url: Url = None,
    robot: Robot = None,
    hz: Annotated[float, typer.Option(help="The most updates per second.")] = 4.0,
    actions: Annotated[bool, typer.Option("--actions", help="Show action values too.")] = False,
    count: Annotated[int | None, typer.Option(min=1, help="End after this many updates.")] = None,
    as_json: AsJson = False,
) -> None:
    """Follow a running server's predictions: a live table, or into a pipe a JSON line each."""
    with (
        suppress(KeyboardInterrupt),
        connect(url) as client,
        closing(client.watch(match or None, hz, actions, robot=robot)) as updates,
    ):
        if sys.stdout.isatty() and not as_json:
            _show_table(islice(updates, count), url)
        else:
            _print_lines(islice(updates, count))


def _print_lines(updates: Iterable["Update"]) -> None:
    for update in updates:
        predictions = update.predictions
        line = vars(update) | {"predictions": dict(predictions), "novelty": predictions.novelty}
        if predictions.robot is not None:
            line["robot"] = predictions.robot
        if predictions.anomaly is not None:
            line |= {key: getattr(predictions, key) for key in ("anomaly", "alarm", "blame")}
        if predictions.q:
            line |= {"q": predictions.q, "best": predictions.best}
        # NaN is not JSON, and a missing sensor may arrive as one.
        print(json.dumps(json.loads(json.dumps(line), parse_constant=lambda _: None)), flush=True)


def _show_table(updates: Iterable["Update"], url: str | None) -> None:
    """Draw each update, and under it how the studies go, which changes without any frame."""
    from rich.console import Group
    from rich.live import Live

    from hordeclient import Client, HordeError

    parts: list[RenderableType] = ["", ""]
    ended = threading.Event()

    def draw(place: int, part: "RenderableType") -> None:
        parts[place] = part
        live.update(Group(*parts), refresh=True)

    def ask() -> None:
        with suppress(HordeError):  # The updates wait for the server too, or report it.
            draw(1, cell(study_line(client.status())))

    def keep_asking() -> None:
        while not ended.wait(STATUS_SECONDS):
            ask()

    with Live(auto_refresh=False) as live, Client(url, timeout=STATUS_SECONDS) as client:
        ask()
        (asking := threading.Thread(target=keep_asking)).start()
        try:
            for update in updates:
                draw(0, _table(update, max(1, live.console.height - FRAME_LINES)))
        finally:
            ended.set()
            asking.join()


def study_line(status: Mapping[str, Any]) -> str:
    study, age = status["study"], status["study_age"]
    if not status["remember"]:
        return "Nothing is remembered, so there are no studies."
    memory = f"{study['remembered']:,} of at most {status['remember']:,} frames are remembered."
    if study["running"]:
        return f"Studying: {status['study_progress'] or 0:.0%}. {memory}"
    if not study["step"]:
        return f"No study yet. {memory}"
    when = "" if age is None else f", {age:,.0f} s ago"
    return f"Studied up to frame {study['step']:,}{when}. {memory}"


def _title(update: "Update") -> "Text":
    predictions, title = update.predictions, cell(f"Step {update.step:,}")
    if predictions.robot is not None:
        title = cell(predictions.robot).append(f" · step {update.step:,}")
    if (predictions.novelty or 0) > 1:
        title.append(" · ").append("somewhere new", "yellow")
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
