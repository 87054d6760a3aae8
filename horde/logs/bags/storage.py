"""What every file of messages offers, and every decoder of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hordeclient.resampling.messages import Members, Message, read_message

ZSTD = b"\x28\xb5\x2f\xfd"

Entry = tuple[Any, int, Any]  # A message: its channel's id, its time and its content.


@dataclass(frozen=True)
class Channel:
    """One type of message on one topic. The encodings have MCAP's names, such as `cdr`."""

    topic: str
    msgtype: str
    encoding: str
    schema_encoding: str = ""
    schema: bytes = b""
    latched: bool = False


class Unreadable(Exception):
    """Why a channel is left out."""


class Decoder:
    """Turns a message's content into a `Message`. Content that does not fit raises any error."""

    def __init__(self, msgtype: str, parse: Callable[[Any], Any], members: Members) -> None:
        self._msgtype, self._parse, self._members = msgtype, parse, members

    def __call__(self, raw: Any) -> Message:
        return read_message(self._parse(raw), self._msgtype, self._members)

    def example(self, raw: Any) -> Message:
        """Return a message with the same fields and source, whose values may be another's."""
        return self(raw)


class Storage(ABC):
    """One file. `start` and `end` are the times of its first and last messages, in nanoseconds."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.channels: dict[Any, Channel] = {}  # By the file's own ids.
        self.start = self.end = 0
        self.notes: list[str] = []
        self.minor_topics: set[str] = set()  # A spec may name them, but a draft does not.

    @abstractmethod
    def messages(self, ids: Collection[Any]) -> Iterator[Entry]:
        """Yield the messages of these channels, in order of time."""


def is_latched(qos_profiles: str) -> bool:
    """Read a ROS 2 topic's offered QoS, which older bags write in numbers."""
    return any(f"durability: {word}" in qos_profiles for word in ("1\n", "transient_local"))


def missing_package(error: ModuleNotFoundError, extra: str) -> str:
    return (
        f"needs the package {str(error.name).partition('.')[0]}; install Horde with its `{extra}` "
        f"extra, as in pip install '.[{extra}]' from its folder"
    )
