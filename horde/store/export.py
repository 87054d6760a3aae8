"""Read the recorded frames from outside, whether or not a horde holds the folder."""

import logging
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from horde.errors import InvalidInput, StorageError
from horde.spec import Spec
from horde.store.catalogue import read_rows
from horde.store.database import FILE, SHM, WAL, Connection, harmless_options
from horde.store.folder import ORIGIN
from horde.store.log import FrameReader
from horde.store.specs import StoredSpec, stored_specs
from horde.store.tally import Mark, Tally
from horde.stream.frames import FrameChecker, Robot


def recorded_frames(
    folder: str | Path, rate_hz: float | None = None, note: Callable[[str], object] = lambda _: None
) -> tuple[Spec, Iterator[dict[str, Any]]]:
    """Return the folder's spec, with the questions now registered, and the frames now kept.

    Every frame that began afresh has `reset`, whatever the cause was. A spec has one `rate_hz`, so
    the frames are those of that one: by default, the newest frame's. `note` is told of the others,
    and of whatever else the horde learned from that is not among the frames.
    """
    folder = Path(folder)
    if not (folder / FILE).is_file():
        raise StorageError(f"{folder} is not a horde's data folder: it has no {FILE}")
    with ExitStack() as resources:
        try:
            counted = Tally(folder)  # Before the log, which a running horde adds to.
            database = resources.enter_context(_untouched(folder))
        except OSError as error:
            raise StorageError(f"cannot read the data folder {folder}: {error}") from error
        database.check_format()
        database.query("BEGIN")  # One view throughout, however much is trimmed meanwhile.
        specs = stored_specs(database)
        meta = dict(database.query("SELECT key, value FROM meta"))
        if not specs:
            raise StorageError(f"nothing has been recorded in {folder} yet")
        rows = read_rows(database, specs, specs[-1].spec, meta["published"])
        spec = replace(specs[-1].spec, questions=[row.question for row in rows])
        reader = FrameReader(database, specs, spec)
        if lost := counted.shortfall(Mark(reader.bounds()[1], meta["revision"])):
            logging.getLogger("horde").warning("%s: %s", folder, lost)
        oldest, end = reader.bounds()
        then, spans = _at_one_rate(specs, range(oldest, end), rate_hz, note)
        if oldest:
            note(f"the log no longer holds the first {oldest:,} frames, so a replay learns less")
        if "model" in meta:
            note(
                "the horde began from a model, so a replay gives its answers only if `--model` "
                f"names that one, which is {ORIGIN} in its data folder"
            )
        if then.rate_hz != spec.rate_hz:
            spec = replace(spec, rate_hz=then.rate_hz, max_gap=then.max_gap)
        return spec, _frames(reader, spans, FrameChecker(spec), resources.pop_all())


def _at_one_rate(
    specs: Sequence[StoredSpec], kept: range, rate_hz: float | None, note: Callable[[str], object]
) -> tuple[Spec, list[range]]:
    """Return the last spec that had this rate, and the steps of the frames that came at it."""
    stops = [each.step for each in specs[1:]] + [kept.stop]
    spans: dict[float, list[range]] = defaultdict(list)
    last: dict[float | None, Spec] = {None: specs[-1].spec}
    for each, stop in zip(specs, stops, strict=True):
        if steps := range(max(each.step, kept.start), min(stop, kept.stop)):
            spans[each.spec.rate_hz].append(steps)
            last[None] = last[each.spec.rate_hz] = each.spec
    if rate_hz not in last:
        known = " and ".join(f"{rate:g}" for rate in spans) or "no rate"
        raise InvalidInput(f"--rate-hz: no frame came at {rate_hz:g}; the folder has {known}")
    chosen = spans.pop(last[rate_hz].rate_hz, [])
    for rate, others in spans.items():
        note(
            f"left out {sum(map(len, others)):,} frames from when rate_hz was {rate:g}; "
            f"`horde export --rate-hz {rate}` writes those"
        )
    return last[rate_hz], chosen


@contextmanager
def _untouched(folder: Path) -> Iterator[Connection]:
    """Open the database so that the folder, which may be read-only, stays exactly as it is."""
    with ExitStack() as resources:
        copy, idle = None, not (folder / WAL).exists()
        if not idle and not (folder / SHM).exists():
            copy = Path(resources.enter_context(TemporaryDirectory(prefix="horde-")))
            for name in (FILE, WAL):
                shutil.copyfile(folder / name, copy / name)
        options = harmless_options(copy or folder)
        modified = (folder / FILE).stat().st_mtime_ns
        try:
            yield resources.enter_context(closing(Connection(folder, options, copy)))
        except StorageError as error:
            if idle and modified != (folder / FILE).stat().st_mtime_ns:  # It was read unlocked.
                raise StorageError(f"a horde began to use {folder} meanwhile; try again") from error
            raise


def _frames(
    reader: FrameReader, spans: Sequence[range], checker: FrameChecker, resources: ExitStack
) -> Iterator[dict[str, Any]]:
    with resources:
        for before, span in zip([None, *spans], spans, strict=False):
            # The robots whose frames have gone on since a gap.
            joined: set[Robot] | None = set() if before and before.stop != span.start else None
            for frames in reader.read(span.start, span.stop):
                for frame in frames:
                    frame.reset = frame.first or (joined is not None and frame.robot not in joined)
                    if joined is not None:
                        joined.add(frame.robot)
                    yield checker.to_dict(frame)
