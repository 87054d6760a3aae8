"""The kinds of file that hold recordings, and how to tell them apart."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from horde.errors import InvalidInput
from horde.logs.bags import ROS2_INDEX, is_bag, open_bag
from horde.logs.formats.delimited import Delimited
from horde.logs.formats.jsonl import JsonLines
from horde.logs.formats.parquet import Parquet
from horde.logs.held import HeldTable
from horde.logs.recording import Recording, some
from horde.logs.section import Section
from hordeclient.resampling.framing import folded

_JSON = (".json", ".jsonl", ".ndjson")


def open_recordings(
    paths: Sequence[Path], section: Section, rate_hz: float | None = None
) -> list[Recording]:
    """Open files and folders, in order. Bags are resampled to `rate_hz`, or to their own rate."""
    recordings = []
    units = dict(section.units)  # The first file that shows a column's unit settles it for all.
    try:
        for path in paths:
            episodes, others = _episodes(path)
            group = _one_stream([_open(file, section, rate_hz, units) for file in episodes])
            if others:
                names = some([other.name for other in others])
                group[0].note(f"left out of the folder {path.resolve().name}: {names}")
            recordings += group
    except OSError as error:
        raise InvalidInput(f"{error.filename}: {error.strerror}") from None
    return recordings


def _episodes(path: Path) -> tuple[list[Path], list[Path]]:
    """Return the recordings that a path stands for, and what else lies beside them."""
    if path.name == ROS2_INDEX and is_bag(path.parent):
        return [path.parent], []
    if not path.is_dir() or is_bag(path):
        return [path], []
    entries = [entry for entry in path.iterdir() if not entry.name.startswith(".")]
    entries = [entry for entry in entries if not entry.name.endswith((".db3-wal", ".db3-shm"))]
    if (path / "meta/info.json").is_file() and (path / "data").is_dir():  # A LeRobot data set.
        chosen = sorted((path / "data").rglob("[!.]*.parquet"))
        entries = [entry for entry in entries if entry.name not in ("data", "meta")]
    else:
        chosen = _bulkiest_kind([entry for entry in entries if entry.is_file() or is_bag(entry)])
    if not chosen:
        raise InvalidInput(f"{path}: this folder holds no recordings; name the files themselves")
    return chosen, sorted(set(entries) - set(chosen))


def _bulkiest_kind(paths: list[Path]) -> list[Path]:
    kinds = {path: "/" if path.is_dir() else path.suffix for path in paths}
    room: Counter[str] = Counter()
    for path, kind in kinds.items():
        room[kind] += _size(path)
    chosen = [path for path, kind in kinds.items() if kind == room.most_common(1)[0][0]]
    return sorted(chosen, key=lambda path: (len(path.name), path.name))  # So run2 precedes run10.


def _size(path: Path) -> int:
    return sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path]))


def _one_stream(recordings: list[Recording]) -> list[Recording]:
    """A folder may hold a table per topic. Keep those that are like its largest."""
    largest = max(recordings, key=lambda recording: _size(recording.path))
    names = set(map(folded, largest.names))
    kept = [r for r in recordings if 2 * len(names & set(map(folded, r.names))) >= len(names)]
    if others := [recording.path.name for recording in recordings if recording not in kept]:
        largest.note(f"left out of its folder, for having other columns: {', '.join(others)}")
    return kept


def _open(path: Path, section: Section, rate_hz: float | None, units: dict[str, str]) -> Recording:
    if not path.is_dir() and (not path.stat().st_size or not path.is_file()):
        raise InvalidInput(f"{path}: is empty, or a pipe; a recording must be a file with rows")
    if is_bag(path):
        return open_bag(path, section, rate_hz)
    table: Recording
    if path.suffix.lower() in (".parquet", ".pq"):
        table = Parquet(path)
    elif path.suffix.lower() in _JSON:
        table = JsonLines(path)
    else:
        table = Delimited(path)
    table.decimal, table.units = section.decimal, units
    if rate_hz and section.holds_values and table.spec is None:  # An export holds frames already.
        return HeldTable(table, section, rate_hz)
    return table
