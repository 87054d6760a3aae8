"""A bag, resampled into a table with a column for each field of each topic."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from horde.errors import InvalidInput
from horde.logs.bags.decoders import decoder_for
from horde.logs.bags.storage import Channel, Decoder, Storage, Unreadable
from horde.logs.bags.timeline import MessageTimes
from horde.logs.bags.topics import MAX_FIELDS, Topic
from horde.logs.recording import Recording, Rows, resampled_rows
from horde.schema import checks
from hordeclient.resampling.framing import field_column, topic_name
from hordeclient.resampling.messages import Message
from hordeclient.resampling.resampler import Resampler, Row

TIME = "time"


def median_rate(periods: Iterable[float]) -> float:
    """Return a round rate in the middle of those of several streams. A period of 0 is unknown."""
    rates = [1 / period for period in periods if period]
    return float(f"{statistics.median_low(rates or [10]):.2g}")


class Bag(Recording):
    """Each row holds the values that stand then, by the time at which messages were recorded."""

    def __init__(
        self,
        path: Path,
        storages: Sequence[Storage],
        rate_hz: float | None,
        stale: Mapping[str | None, float],
        notes: Sequence[str] = (),
    ) -> None:
        super().__init__(path)
        self._storages = sorted(storages, key=lambda storage: storage.start)
        self._timeline = MessageTimes()
        self._decoders: dict[Channel, Decoder] = {}
        self._reasons: dict[str, str] = {}  # Why a topic is left out.
        self.topics = self._survey()
        self._strays = self._timeline.strays()
        self._storages.sort(key=lambda each: each.end if each.start in self._strays else each.start)
        for text in (*notes, *(note for storage in storages for note in storage.notes)):
            self.note(text)
        self.fields: dict[str, tuple[Topic, str]] = {}
        self.minor_topics = sorted({name for each in storages for name in each.minor_topics})
        for topic in self.topics.values():
            usual, others = topic.spellings()
            for field in usual + others:
                self.fields.setdefault(field_column(topic.name, field), (topic, field))
            hidden = usual + others if topic.name in self.minor_topics else others
            self.unlisted |= {field_column(topic.name, field) for field in hidden}
        if not self.fields:
            raise InvalidInput("; ".join([f"{path}: no topic holds readable signals", *self.notes]))
        self.names = [TIME, *sorted(self.fields, key=self.unlisted.__contains__)]
        main = [topic for name, topic in self.topics.items() if name not in self.minor_topics]
        self.rate_hz = rate_hz or median_rate(topic.period for topic in main if not topic.is_state)
        self._stale = {name and topic_name(name): seconds for name, seconds in stale.items()}
        known = list(map(topic_name, [*self.topics, *self._reasons]))
        for name in self._stale.keys() - {None, *known}:
            raise InvalidInput(f"log.stale: in {path}, {checks.unknown('topic', name, known)}")

    def usual_life(self, topic: Topic) -> float | None:
        """Return for how long this topic's messages should stand, if one figure suits them all."""
        if len(topic.sources) > 1:
            return None
        (arrivals,) = topic.sources.values()
        return math.inf if topic.is_state else arrivals.life(self.rate_hz)

    def why_absent(self, text: str) -> str | None:
        for name, reason in self._reasons.items():
            if field_column(name, "") in text.replace("/", "."):
                return f"the topic {name} was left out: {reason}"
        return None

    def _survey(self) -> dict[str, Topic]:
        """Look at every message, since a joint or a sensor may first appear at the very end."""
        channels = [each for storage in self._storages for each in storage.channels.values()]
        refused: dict[str, dict[str, None]] = defaultdict(dict)
        for channel in channels:
            try:
                self._decoders[channel] = decoder_for(channel)
            except Unreadable as reason:
                self._reasons[channel.topic] = str(reason)
                kind = f" ({channel.msgtype})" if "type" in str(reason) else ""
                refused[str(reason)][channel.topic + kind] = None
        topics = {name: Topic(name) for name in sorted({each.topic for each in self._decoders})}
        for channel, decoder, time, raw in self._messages(topics):
            topics[channel.topic].add(channel, time, _attempt(decoder.example, raw))
            self._timeline.add(time, channel)
        for topic in list(topics.values()):
            if problem := _problem(topic):
                self._reasons[topic.name] = problem
                refused[problem][topics.pop(topic.name).name] = None
            elif topic.undecoded:
                share = f"{topic.undecoded:,} of the {topic.count:,} messages of {topic.name}"
                self.note(f"left out {share}: they cannot be decoded as {topic.msgtype}")
            if topic.paths:
                why = "lists of messages or of text, and bulk data, are not read"
                refused[why] |= {field_column(topic.name, path): None for path in topic.unread}
        for text in self._timeline.notes(topics):
            self.note(text)
        for why, names in refused.items():
            if names:
                self.note(f"left out {', '.join(sorted(names))}: {why}")
        return topics

    def _messages(self, topics: Collection[str]) -> Iterator[tuple[Channel, Decoder, int, Any]]:
        for storage in self._storages:
            wanted = {
                key: (channel, self._decoders[channel])
                for key, channel in storage.channels.items()
                if channel.topic in topics and channel in self._decoders
            }
            try:
                for key, time, raw in storage.messages(wanted.keys()) if wanted else ():
                    channel, decoder = wanted[key]
                    yield channel, decoder, time, raw
            except Exception as error:  # Damage surfaces as any error of a library or a codec.
                raise InvalidInput(
                    f"{storage.path}: cannot be read as a bag: it is damaged ({error}). "
                    "`mcap recover`, `rosbag reindex` or SQLite's `.recover` may mend it"
                ) from error

    def read(self, names: Sequence[str]) -> Iterator[Rows]:
        wanted = [name for name in names if name != TIME] or list(self.fields)
        return resampled_rows(self.path, names, TIME, self._ticks(wanted))

    def _ticks(self, names: Sequence[str]) -> Iterator[tuple[int, Row]]:
        filled = [storage for storage in self._storages if storage.end] or self._storages
        start, end = filled[0].start, max(storage.end for storage in filled)
        if self._strays:
            start, end = self._timeline.span()
        resampler = Resampler(self.rate_hz, self._stale, start)
        for name in names:
            topic, field = self.fields[name]
            resampler.add_column(name, topic_name(topic.name), field)
        topics = {self.fields[name][0].name for name in names}
        used = {name: topic_name(name) for name in topics}
        due = start
        for channel, decoder, time, raw in self._messages(used):
            if time in self._strays and not channel.latched:
                continue
            if time > due:
                yield from resampler.rows(min(time, end + 1))
                due = resampler.next_tick or 0
            topic = self.topics[channel.topic]
            example = topic.examples[0] if topic.is_uniform else _attempt(decoder.example, raw)
            if example is not None:
                message = _Undecoded(example, decoder, raw)
                resampler.put(used[topic.name], time, message, channel.latched)
        yield from resampler.rows(end + 1)


def _attempt(decode: Callable[[Any], Message], raw: Any) -> Message | None:
    try:
        return decode(raw)
    except Exception:  # Each library has its own errors for bytes that do not fit a type.
        return None


def _problem(topic: Topic) -> str | None:
    if not topic.count:
        return "they have no messages"
    if topic.undecoded == topic.count:
        return "their messages cannot be decoded"
    if topic.is_untimed:
        return "their messages all have the same timestamp, so when they came is not known"
    if len(topic.paths) > MAX_FIELDS:
        return f"they have more than the limit of {MAX_FIELDS:,} different fields"
    return None if topic.paths else "they hold no numbers or text, other than in lists or in bulk"


class _Undecoded:
    """A message with the fields of `example`, decoded only if a tick comes before the next one."""

    def __init__(self, example: Message, decode: Decoder, raw: Any) -> None:
        self.find, self.is_command, self.source = example.find, example.is_command, example.source
        self._decode, self._raw = decode, raw

    @cached_property
    def fields(self) -> dict[str, Any]:
        return self._decode(self._raw).fields
