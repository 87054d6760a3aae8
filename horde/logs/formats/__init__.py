"""The kinds of file that hold recordings, and how to tell them apart."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from horde.errors import InvalidInput
from horde.logs.formats.delimited import Delimited
from horde.logs.formats.jsonl import JsonLines
from horde.logs.formats.parquet import Parquet
from horde.logs.recording import Recording, folded
from horde.logs.section import Section

_BAGS = (".bag", ".mcap", ".db3")
_JSON = (".json", ".jsonl", ".ndjson")
_ROS2_INDEX = "metadata.yaml"


def open_recordings(
    paths: Sequence[Path], section: Section, rate_hz: float | None = None
) -> list[Recording]:
    """Open files and folders, in order. Bags are resampled to `rate_hz`, or to their own rate."""
    try:
        opened = [[_open(file, section, rate_hz) for file in _episodes(path)] for path in paths]
        return [recording for group in opened for recording in _one_stream(group)]
    except OSError as error:
        raise InvalidInput(f"{error.filename}: {error.strerror}") from None


def _episodes(path: Path) -> list[Path]:
    """In a folder, the recordings are the kind of file that takes the most room."""
    if path.name == _ROS2_INDEX:
        return [path.parent]
    if not path.is_dir() or (path / _ROS2_INDEX).exists():
        return [path]
    files = [file for file in path.iterdir() if file.is_file() and not file.name.startswith(".")]
    if not files:
        raise InvalidInput(f"{path}: this folder holds no files; name the recordings themselves")
    room: Counter[str] = Counter()
    for file in files:
        room[file.suffix] += file.stat().st_size
    chosen = [file for file in files if file.suffix == room.most_common(1)[0][0]]
    return sorted(chosen, key=lambda file: (len(file.name), file.name))  # So run2 precedes run10.


def _one_stream(recordings: list[Recording]) -> list[Recording]:
    """A folder may hold a table per topic. Keep those that are like its largest."""
    largest = max(recordings, key=lambda recording: recording.path.stat().st_size)
    names = set(map(folded, largest.names))
    kept = [r for r in recordings if 2 * len(names & set(map(folded, r.names))) >= len(names)]
    if others := [recording.path.name for recording in recordings if recording not in kept]:
        largest.note(f"left out of its folder, for having other columns: {', '.join(others)}")
    return kept


def _open(path: Path, section: Section, rate_hz: float | None) -> Recording:
    suffix = path.suffix.lower()
    if not path.is_dir():
        if not path.stat().st_size or not path.is_file():
            raise InvalidInput(f"{path}: is empty, or a pipe; a recording must be a file with rows")
        if suffix in (".parquet", ".pq"):
            return Parquet(path)
        if suffix in _JSON:
            return JsonLines(path)
        if suffix not in _BAGS:
            return Delimited(path, section.decimal)
    try:
        from horde.logs.formats.bag import Bag
    except ModuleNotFoundError as error:
        raise InvalidInput(
            f"{path}: reading a bag needs the package {error.name}; install Horde with its `ros` "
            "extra, as in pip install '.[ros]' from its folder"
        ) from None
    return Bag(path, rate_hz, section.stale)
