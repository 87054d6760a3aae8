"""What one pass over a bag shows of each topic."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from horde.logs.bags.storage import Channel
from hordeclient.resampling.messages import JOINT_FIELDS, Message
from hordeclient.resampling.resampler import MAX_SOURCES, Arrivals

MAX_FIELDS = 20_000
MAX_FRAME_IDS = 64  # More than these name moments or objects, not sensors.


@dataclass
class Topic:
    name: str
    msgtype: str = ""
    latched: bool = False
    count: int = 0
    undecoded: int = 0
    first_time: int = 0
    last_time: int = 0
    sources: dict[Hashable, Arrivals] = field(default_factory=dict)
    examples: list[Message] = field(default_factory=list)  # One of each source.
    unread: dict[str, None] = field(default_factory=dict)
    paths: dict[str, None] = field(default_factory=dict)
    _settled: Message | None = None  # An example from which nothing more can be learned.

    def add(self, channel: Channel, time: int, message: Message | None) -> None:
        self.msgtype, self.latched = channel.msgtype, self.latched or channel.latched
        if not self.count:
            self.first_time = time
        self.count, self.last_time = self.count + 1, time
        if message is None:
            self.undecoded += 1
            return
        if message is self._settled:
            return
        if message.unread:
            self.unread |= dict.fromkeys(message.unread)
        key = message.source
        if key not in self.sources:
            if len(self.paths) <= MAX_FIELDS:
                self.paths |= dict.fromkeys(message.fields)
            if len(self.sources) == MAX_SOURCES:
                return
            self.sources[key] = Arrivals()
            self.examples.append(message)
        if not self.sources[key].is_full:  # The first messages are enough for a rate.
            self.sources[key].add(time)
        else:
            self._settled = message

    @property
    def is_uniform(self) -> bool:
        """Whether each message replaces the one before, so that most need not be decoded."""
        return len(self.sources) == 1 and not self.undecoded

    @property
    def is_untimed(self) -> bool:
        """Whether its messages all bear one time. A few may really come at once, but not at 0."""
        is_one_time = self.first_time == self.last_time and not self.latched
        return is_one_time and self.count > (10 * len(self.sources) if self.last_time else 1)

    @property
    def period(self) -> float:
        """That of the fastest source, or 0 if none has sent twice."""
        return min(filter(None, (each.period for each in self.sources.values())), default=0.0)

    @property
    def is_state(self) -> bool:
        """Whether it is latched and sent only now and then, so that it never goes stale."""
        return self.latched and not any(each.is_steady for each in self.sources.values())

    def spellings(self) -> tuple[list[str], list[str]]:
        """Return the paths of the fields as a draft should write them, and the other ways to."""
        prefixed = {m.prefix + path: path for m in self.examples for path in m.fields}
        frames: dict[str, set[str]] = {}  # Of the sources that have each field.
        for message in self.examples:
            for path in message.fields:
                frames.setdefault(path, set()).add(message.prefix)
        shared = {
            path
            for path, found in frames.items()
            if 1 < len(found) <= MAX_FRAME_IDS and not self._is_joint(path)
        }
        usual = [path for path in self.paths if path not in shared]
        usual += [name for name, path in prefixed.items() if path in shared]
        listed = set(usual)
        return usual, [path for path in {**self.paths, **prefixed} if path not in listed]

    def _is_joint(self, path: str) -> bool:
        """A joint's name tells it apart, whatever the frame."""
        group, _, joint = path.partition(".")
        return self.msgtype.endswith("JointState") and group in JOINT_FIELDS and bool(joint)
