"""Recordings of messages: ROS 1 and ROS 2 bags, MCAP and PX4's ULog."""

from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path

import yaml

from horde.errors import InvalidInput
from horde.logs.bags.bag import Bag
from horde.logs.bags.packed import Packed
from horde.logs.bags.storage import ZSTD, Storage, missing_package
from horde.logs.section import Section

ROS2_INDEX = "metadata.yaml"
ENDINGS = (".bag", ".mcap", ".db3", ".ulg")
# How each kind of file begins, and the module, class and extra that read it.
_KINDS = {
    b"#ROSBAG V": ("ros1", "Ros1File", "ros"),
    b"\x89MCAP": ("mcap", "McapFile", "mcap"),
    b"SQLite format 3\0": ("sqlite", "SqliteFile", "ros"),
    b"ULog\x01\x12\x35": ("ulog", "ULogFile", "px4"),
}
_ROS2_ENDINGS = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd")


def is_bag(path: Path) -> bool:
    if path.is_dir():
        return (path / ROS2_INDEX).is_file() and bool(_ros2_files(path) or _listed_files(path))
    return path.name.lower().endswith(ENDINGS + _ROS2_ENDINGS) or _kind(path) is not None


def open_bag(path: Path, section: Section, rate_hz: float | None) -> Bag:
    """A ROS 2 bag's files describe themselves, so its index is asked only which belong to it."""
    if not path.is_dir():
        return Bag(path, [_storage(path)], rate_hz, section.stale)
    files, listed, notes = _ros2_files(path), _listed_files(path), []
    if absent := sorted(listed - {file.name for file in files}):
        notes.append(f"{ROS2_INDEX} lists files that are not there: {', '.join(absent)}")
    if not files:
        raise InvalidInput(f"{path}: {notes[0]}")
    chosen = [file for file in files if file.name in listed] or files
    if others := [file.name for file in files if file not in chosen]:
        notes.append(f"left out {', '.join(others)}: {ROS2_INDEX} does not list them")
    storages = _sound_storages(chosen, notes.append)
    return Bag(path, storages, rate_hz, section.stale, notes)


def _listed_files(folder: Path) -> set[str]:
    try:
        index = yaml.load((folder / ROS2_INDEX).read_bytes(), yaml.CBaseLoader)
        names = index["rosbag2_bagfile_information"]["relative_file_paths"]
        return {Path(name).name for name in names}
    except (yaml.YAMLError, KeyError, TypeError):
        return set()


def _ros2_files(folder: Path) -> list[Path]:
    files = (file for file in folder.iterdir() if not file.name.startswith("."))
    parts = (file for file in files if file.name.endswith(_ROS2_ENDINGS) and file.is_file())
    return sorted(parts, key=lambda file: (len(file.name), file.name))  # So _2 precedes _10.


def _sound_storages(files: Sequence[Path], note: Callable[[str], None]) -> list[Storage]:
    storages, errors = [], []
    for file in files:
        try:
            storages.append(_storage(file))
        except InvalidInput as error:
            errors.append(error)
            note(f"left out {error}")
    if not storages:
        raise errors[0]
    return storages


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(16)


def _kind(path: Path) -> tuple[str, str, str] | None:
    head = _head(path)
    return next((kind for magic, kind in _KINDS.items() if head.startswith(magic)), None)


def _storage(path: Path) -> Storage:
    try:
        return (
            Packed(path, _plain_storage) if _head(path).startswith(ZSTD) else _plain_storage(path)
        )
    except InvalidInput:
        raise
    except Exception as error:  # Damage surfaces as any error of a library, SQLite or a codec.
        raise InvalidInput(f"{path}: cannot be read as a bag: {error}") from error


def _plain_storage(path: Path) -> Storage:
    if (kind := _kind(path)) is None:
        raise ValueError("it does not begin as a ROS bag, an MCAP file or a ULog does")
    module, name, extra = kind
    try:
        storage: Storage = getattr(import_module(f"{__name__}.{module}"), name)(path)
    except ModuleNotFoundError as error:
        raise InvalidInput(f"{path.name}: reading it {missing_package(error, extra)}") from None
    return storage
