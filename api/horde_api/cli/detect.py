"""`horde detect`: find where a recording departs from normal running."""

import signal
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from horde.errors import InvalidInput
from horde_api.cli.init import DateFormat, Decimal, Logs, Missing
from horde_api.cli.models import spec_for_model

if TYPE_CHECKING:
    from horde.alarms.normal import Normal
    from horde.logs.detect import Detection
    from horde.logs.frames import Frames
    from horde.spec import Spec


def detect(
    logs: Logs,
    normal: Annotated[
        list[Path],
        typer.Option(
            metavar="LOG|FILE.horde",
            help="A recording of the machine running well, or a model of one. "
            "Recordings may be repeated.",
        ),
    ],
    spec: Annotated[
        Path | None,
        typer.Option(help="Which sensors to watch, and how to read them. By default, drafted."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv|.parquet", help="Write every frame's anomaly and blame."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a page with the timeline.")
    ] = None,
    missing: Missing = None,
    decimal: Decimal = None,
    date_format: DateFormat = None,
) -> None:
    """Find where a recording departs from normal running, and which sensors are to blame."""
    from horde.logs.frames import Frames
    from horde.logs.output import check_target
    from horde.store.whole_file import whole_file
    from horde_api.report.alarms import alarms_page, print_episodes

    # Unwind as for Ctrl-C, so that no partial file stays.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    reading = {"missing": missing, "decimal": decimal, "date_format": date_format}
    parsed, learned, sources, notes = _read_normal(normal, spec, reading)
    frames = Frames(logs, parsed)
    inputs = [*sources, *(each.path for each in frames.recordings), *([spec] if spec else [])]
    if out:
        check_target("--out", out, [".csv", ".parquet"], inputs)
    if report:
        check_target("--report", report, [".html", ".htm"], inputs)
    found = _judge(frames, learned, out)
    found.notes.extend(note for note in notes if note not in found.notes)
    names = [each.path.name for each in frames.recordings]
    print_episodes(found, names)
    if out:
        typer.echo(f"Wrote the rows to {out}")
    if report:
        with whole_file(report) as file:
            file.write(alarms_page(found, names).encode())
        typer.echo(f"Wrote the report to {report}")


def _read_normal(
    paths: list[Path], given: Path | None, reading: dict[str, Any]
) -> tuple["Spec", "Normal", list[Path], list[str]]:
    """Return the spec to read by, what is normal, the files that it came from, and any notes."""
    from horde.logs.detect import for_detection, normal_of
    from horde.logs.draft import draft_spec
    from horde.logs.frames import Frames
    from horde.logs.section import with_reading
    from horde.runtime.alarms import detector_for
    from horde.spec import load_spec
    from horde.store.model_file import ModelFile, is_model

    if any(map(is_model, paths)):
        if paths[1:]:
            raise InvalidInput("--normal: give either one model, or recordings")
        model = ModelFile(paths[0])
        spec = for_detection(spec_for_model(model.specs[-1], given, asks=False))
        return with_reading(spec, reading), detector_for(model, spec).normal, paths, []
    draft = None if given else draft_spec(paths, commands=False, **reading)  # Only sensors count.
    spec = draft.spec() if draft else with_reading(load_spec(str(given)), reading)
    frames = Frames(paths, for_detection(spec))
    learned = normal_of(frames)
    notes = frames.notes + (draft.notes if draft else [])
    return frames.spec, learned, [each.path for each in frames.recordings], notes


def _judge(frames: "Frames", normal: "Normal", out: Path | None) -> "Detection":
    from rich.console import Console
    from rich.progress import Progress

    from horde.alarms.channels import Doubles
    from horde.logs import detect
    from horde.logs.alarm_table import AlarmTable
    from horde.store.whole_file import whole_file

    count, console = frames.check(), Console(stderr=True)
    with ExitStack() as stack:
        bar = Progress(console=console, transient=True, disable=not console.is_terminal)
        task, table = stack.enter_context(bar).add_task("Judging", total=count), None
        if out is not None:
            table = AlarmTable(
                stack.enter_context(whole_file(out)), out.suffix.lower() == ".parquet"
            )
            stack.enter_context(closing(table))

        def on_rows(step: int, anomalies: Doubles, blame: list[str]) -> None:
            bar.advance(task, len(blame))
            if table is not None:
                table.append(step, anomalies, blame)

        return detect.detect(frames, normal, count, on_rows)
