"""Find the moments of a bag that lie far from all the rest, as from a clock not yet set."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from horde.logs.bags.storage import Channel
from hordeclient.resampling.resampler import SECOND

FAR = 600 * SECOND
RARITY = 20  # There are this many other messages for each stray moment, or it is the bag's way.


@dataclass(slots=True)
class _Stretch:
    start: int
    end: int
    count: int = 0
    topics: Counter[str] = field(default_factory=Counter)  # Of the unlatched messages at `start`.


class MessageTimes:
    """A bag's messages, as stretches with long silences between them."""

    def __init__(self) -> None:
        self._stretches: list[_Stretch] = []

    def add(self, time: int, channel: Channel) -> None:
        last = self._stretches[-1] if self._stretches else None
        if last is None or not last.start - FAR <= time <= last.end + FAR:
            self._stretches.append(last := _Stretch(time, time))
        last.count += 1
        if time > last.end:
            last.end = time
        elif time < last.start:
            last.start = time
        elif time == last.start and not channel.latched:
            last.topics[channel.topic] += 1

    def span(self) -> tuple[int, int]:
        """Return the first and the last time of the stretches that last, if there are strays."""
        lasting = [each for each in self._stretches if each.start < each.end]
        return min(each.start for each in lasting), max(each.end for each in lasting)

    def strays(self) -> dict[int, Counter[str]]:
        """Return the lone moments outside that span, each with its messages by topic."""
        lone = [each for each in self._stretches if each.start == each.end]
        others = sum(each.count for each in self._stretches if each.start < each.end)
        if not lone or others < RARITY * len(lone):
            return {}
        start, end = self.span()
        found: dict[int, Counter[str]] = {}
        for each in lone:
            if not start - FAR <= each.start <= end + FAR:
                found.setdefault(each.start, Counter()).update(each.topics)
        return found

    def notes(self, topics: Collection[str]) -> Iterator[str]:
        for topic, count in sum(self.strays().values(), Counter[str]()).items():
            if topic in topics:
                yield wild_stamps(topic, count)


def wild_stamps(topic: str, count: int) -> str:
    return f"left out {count:,} of the messages of {topic}, for a time far from the others'"
