"""`horde replay`: learn from a recording, and say how well each question was answered."""

import shlex
import signal
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from horde.errors import InvalidInput
from horde_api.cli.init import DateFormat, Decimal, Logs, Missing
from horde_api.cli.models import Frozen, spec_for_model

if TYPE_CHECKING:
    from horde import Horde
    from horde.logs.frames import Frames
    from horde.logs.replay import Replay


def replay(
    logs: Logs,
    spec: Annotated[
        Path | None, typer.Option(help="The spec. Without one, what `horde init` would print.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE.horde", help="Start from a saved model.")
    ] = None,
    frozen: Frozen = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE.horde", help="Save what is learned, as a model.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv|.parquet", help="Write every frame's predictions."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a page of scores and plots.")
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep what is learned, for `horde serve` to go on from."),
    ] = None,
    threads: Annotated[
        int | None, typer.Option(min=1, help="Default: as many as the CPU quota allows.")
    ] = None,
    rows: Annotated[
        int, typer.Option(min=0, help="How many questions the closing table lists; 0 for all.")
    ] = 30,
    missing: Missing = None,
    decimal: Decimal = None,
    date_format: DateFormat = None,
) -> None:
    """Learn from a recording, and show how well each question was answered."""
    from horde import Horde
    from horde.logs.draft import draft_spec
    from horde.logs.frames import Frames
    from horde.logs.output import check_target
    from horde.logs.section import with_reading
    from horde.spec import load_spec
    from horde.store.folder import ORIGIN
    from horde.store.model_file import SUFFIX, ModelFile, is_model
    from horde.store.whole_file import whole_file
    from horde_api.report.page import report_page
    from horde_api.report.table import print_scores

    stop = _Stop()
    signal.signal(signal.SIGTERM, stop)
    if spec and is_model(spec):
        raise InvalidInput(f"--spec: {spec} is a model; give it as --model")
    if frozen and not (model or data):
        raise InvalidInput("--frozen: nothing has been learned yet; give --model or --data")
    saved = ModelFile(model, scores=False) if model else None
    reading: dict[str, Any] = {"missing": missing, "decimal": decimal, "date_format": date_format}
    draft = None if spec or saved else draft_spec(logs, **reading)
    if draft:
        frames = draft.frames(logs)
    else:
        given = spec_for_model(saved.spec, spec) if saved else load_spec(str(spec))
        frames = Frames(logs, with_reading(given, reading))
    if not (frames.spec.questions or data or save):
        raise InvalidInput(
            f"{model or spec}: asks no questions; add some, or start from `horde init`"
        )
    inputs = [recording.path for recording in frames.recordings] + ([spec] if spec else [])
    if out:
        check_target("--out", out, [".csv", ".parquet"], inputs)
    if report:
        check_target("--report", report, [".html", ".htm"], inputs)
    if save:
        check_target("--save", save, [SUFFIX], inputs)
    count = frames.check()
    with Horde(saved or frames.spec, threads, data, frozen=frozen) as horde:
        result = _learn(horde, frames, count, out, report is not None, stop)
        if save:
            horde.save(save)
    result.notes.extend(draft.notes if draft else [])
    print_scores(result, rows)
    if save:
        typer.echo(f"Wrote the model to {save}")
    if out:
        typer.echo(f"Wrote the predictions to {out}")
    if report:
        with whole_file(report) as file:
            file.write(report_page(result, [each.path.name for each in frames.recordings]).encode())
        typer.echo(f"Wrote the report to {report}")
    if data:
        if draft:
            spec = _keep_draft(draft.text, data)
        command = ["horde", "serve", str(data / ORIGIN if model else spec), "--data", str(data)]
        typer.echo(f"Go on with: {shlex.join(command)}")


class _Stop:
    """Unwinds as for Ctrl-C, so that no partial file stays and the data folder is saved."""

    status = 0

    def __call__(self, number: int, _: object) -> None:
        self.status = 128 + number
        self.insist()

    def insist(self) -> None:
        """Python drops an exception that is raised while a finaliser or a C callback runs."""
        if self.status:
            sys.exit(self.status)


@dataclass
class StudyProgress:
    """The frames stand still while they wait for a study. The bar's own thread draws this."""

    horde: "Horde"

    def __rich__(self) -> str:
        progress = self.horde.study_progress()
        return f"studying {min(progress, 0.99):3.0%}" if progress and progress < 1 else " " * 12


def _learn(
    horde: "Horde", frames: "Frames", count: int, out: Path | None, keep_curves: bool, stop: _Stop
) -> "Replay":
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress, RenderableColumn

    from horde.logs import replay

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns, RenderableColumn(StudyProgress(horde)), console=Console(stderr=True)
    ) as bar:
        task = bar.add_task("Replaying", total=count)

        def advance(frames: int) -> None:
            stop.insist()
            bar.advance(task, frames)

        return replay.replay(horde, frames, count, out, keep_curves, advance)


def _keep_draft(text: str, folder: Path) -> Path:
    """`horde serve` needs the spec as a file. One that is there may have been edited."""
    from horde.store.whole_file import whole_file

    path, number = folder / "spec.yaml", 1
    while path.exists() and path.read_bytes() != text.encode():
        number += 1
        path = folder / f"spec-{number}.yaml"
    with whole_file(path) as file:
        file.write(text.encode())
    return path
