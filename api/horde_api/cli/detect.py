"""`horde detect`: find where a recording departs from normal running."""

import signal
import sys
from contextlib import ExitStack, closing
from dataclasses import replace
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

_CONSTANT = "never changes"  # Why a draft leaves a column out.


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
    from horde.logs.output import check_target
    from horde.store.whole_file import whole_file
    from horde_api.report.alarms import alarms_page, print_episodes

    # Unwind as for Ctrl-C, so that no partial file stays.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    reading = {"missing": missing, "decimal": decimal, "date_format": date_format}
    parsed, learned, sources, notes = _read_normal(normal, spec, logs, reading)
    frames, count = _open(logs, parsed)
    inputs = [*sources, *(each.path for each in frames.recordings), *([spec] if spec else [])]
    if out:
        check_target("--out", out, [".csv", ".parquet"], inputs)
    if report:
        check_target("--report", report, [".html", ".htm"], inputs)
    found = _judge(frames, count, learned, out)
    _name_new_values(found, logs, parsed)
    found.notes.extend(note for note in notes if note not in found.notes)
    names = [each.path.name for each in frames.recordings]
    print_episodes(found, names)
    if out:
        typer.echo(f"Wrote the rows to {out}")
    if report:
        with whole_file(report) as file:
            file.write(alarms_page(found, names, [path.name for path in sources]).encode())
        typer.echo(f"Wrote the report to {report}")


def _read_normal(
    paths: list[Path], given: Path | None, logs: list[Path], reading: dict[str, Any]
) -> tuple["Spec", "Normal", list[Path], list[str]]:
    """Return the spec to read by, what is normal, the files that it came from, and any notes."""
    from horde.logs.detect import for_detection, normal_of, with_robots_of
    from horde.logs.draft import draft_spec
    from horde.logs.frames import Frames
    from horde.logs.section import with_reading
    from horde.logs.unseen import Contents, with_constants
    from horde.runtime.alarms import normal_for
    from horde.spec import load_spec
    from horde.store.model_file import ModelFile, is_model

    if any(map(is_model, paths)):
        if paths[1:]:
            raise InvalidInput("--normal: give either one model, or recordings")
        model = ModelFile(paths[0])
        spec = with_reading(spec_for_model(model.specs[-1], given, asks=False), reading)
        spec = spec if given else with_robots_of(logs, spec)
        return spec, normal_for(model, for_detection(spec)), paths, []
    if given:
        spec, notes = with_reading(load_spec(str(given)), reading), []
        later = spec
    else:
        draft = draft_spec(paths, **reading)
        spec, constants = draft.spec(), draft.left_out.get(_CONSTANT, [])
        if "action_timing" in spec.log:  # It is a guess, and this way both rows' commands are read.
            spec = replace(spec, log=spec.log | {"action_timing": "previous"})
        later = with_robots_of(logs, spec)
        constants = [name for name in constants if name != later.log.get("robot")]
        spec = with_constants(spec, constants, Contents(paths, spec), Contents(logs, later))
        later = replace(spec, log=later.log)
        notes = [note for note in draft.notes if _CONSTANT not in note]
        if others := [name for name in constants if name not in spec.sensors]:
            notes.insert(-1, f"left out ({_CONSTANT} in normal running): {', '.join(others)}")
    frames = Frames(paths, for_detection(spec))
    learned = normal_of(frames)
    return later, learned, [each.path for each in frames.recordings], frames.notes + notes


def _open(logs: list[Path], spec: "Spec") -> tuple["Frames", int]:
    """Return the frames and their number. A recording may lack the robot's commands."""
    from horde.logs.detect import for_detection
    from horde.logs.frames import Frames

    frames = Frames(logs, for_detection(spec))
    try:
        return frames, frames.check()
    except InvalidInput as error:
        if not spec.written_actions:
            raise
        frames = Frames(logs, for_detection(spec, actions=False))
        frames.recordings[0].note(f"judged without the robot's commands ({error})")
        return frames, frames.check()


def _name_new_values(found: "Detection", logs: list[Path], spec: "Spec") -> None:
    """The frames hold a stand-in for any value of a category that normal running lacked."""
    from horde.logs.fields import OTHER
    from horde.logs.recording import some
    from horde.logs.unseen import Contents

    contents = Contents(logs, spec)
    for episode in found.episodes:
        for i, culprit in enumerate(episode.culprits):
            values = spec.sensors[found.normal.channels[culprit.channel].sensor].values
            taken = found.normal.channels[culprit.channel].value
            is_unnamed = taken == OTHER or (values and culprit.detail is None)
            if is_unnamed and (new := contents.new_values(culprit.sensor, values)):
                detail = f"takes a value that it never had: {some(list(map(repr, new)))}"
                episode.culprits[i] = culprit._replace(detail=detail)


def _judge(frames: "Frames", count: int, normal: "Normal", out: Path | None) -> "Detection":
    from rich.console import Console
    from rich.progress import Progress

    from horde.alarms.channels import Doubles
    from horde.logs import detect
    from horde.logs.alarm_table import AlarmTable
    from horde.store.whole_file import whole_file

    console = Console(stderr=True)
    with ExitStack() as stack:
        bar = Progress(console=console, transient=True, disable=not console.is_terminal)
        task, table = stack.enter_context(bar).add_task("Judging", total=count), None
        if out is not None:
            file, has_robots = stack.enter_context(whole_file(out)), any(frames.counts)
            table = AlarmTable(file, out.suffix.lower() == ".parquet", has_robots)
            stack.enter_context(closing(table))

        def on_rows(
            step: int, robots: list[str | None], anomalies: Doubles, blame: list[str]
        ) -> None:
            bar.advance(task, len(blame))
            if table is not None:
                table.append(step, robots, anomalies, blame)

        return detect.detect(frames, normal, count, on_rows)
