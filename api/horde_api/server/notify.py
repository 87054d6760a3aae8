"""Tell people of each alarm's start and end: in the server's log, and through Apprise."""

import logging
import math
import re
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from textwrap import shorten
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from horde.errors import InvalidInput
from horde_api.report.terminal import printable

BURST = 6  # So many messages of a robot go at once. Each further one waits twice as long,
FIRST_PAUSE, LONGEST_PAUSE = 30.0, 900.0
CALM = 1800.0  # until it has had none for so many seconds.
FLEET_BURST = 3 * BURST  # And so many of all robots. Then there is one in each FIRST_PAUSE.
RETRIES = (1.0, 4.0, 15.0, 60.0)  # The seconds before each further attempt.
CLOSING_SECONDS = 5.0
_LINES = 10  # Of a message that tells of several changes.
_NAMES = 1000  # The characters in which it names the robots that got no line.
_PLAIN = ("NotifyJSON", "NotifyForm", "NotifyXML", "NotifyEmail", "NotifyMQTT")  # No chats.
# Apprise leaves these to some chats: a mention, a tag, a link. A space of no width undoes each.
_CHAT_MARKUP = re.compile(r"(?<=[@<])|(?<=\])(?=\()")

logger = logging.getLogger("horde")


class Change(NamedTuple):
    is_start: bool
    title: str
    line: str


def in_words(event: str, alarm: Mapping[str, Any]) -> Change:
    cause = f"{alarm['blame']} ({alarm['symptom']})" if alarm["blame"] else "the robot is silent"
    robot = f" of {printable(alarm['robot'])}" if alarm["robot"] else ""
    cause, name = printable(cause), f"Alarm {alarm['id']}{robot}"
    if event == "start":
        line = f"{name} started at step {alarm['start_step']:,}: {cause}"
        return Change(True, f"{name} started: {cause}", line)
    length = f"after {alarm['end'] - alarm['start']:,.1f} s with a peak of {alarm['peak']:.1f}"
    line = f"{name} ended at step {alarm['end_step']:,}, {length}: {cause}"
    return Change(False, f"{name} ended: {cause}", line)


class Notifier:
    """Each URL has a thread, so that none holds up the robot or another URL."""

    def __init__(self, urls: Sequence[str]) -> None:
        senders = [_sender(url, number) for number, url in enumerate(urls, 1)]
        self._outboxes = [Outbox(*sender) for sender in senders]

    def tell(self, event: str, alarm: Mapping[str, Any]) -> None:
        change = in_words(event, alarm)
        logger.warning("%s", change.line)
        for outbox in self._outboxes:
            outbox.put(alarm["robot"], change)

    def close(self) -> None:
        """Give what is waiting one last attempt, within CLOSING_SECONDS."""
        deadline = time.monotonic() + CLOSING_SECONDS
        for outbox in self._outboxes:
            outbox.close()
        for outbox in self._outboxes:
            outbox.thread.join(max(deadline - time.monotonic(), 0))


@dataclass
class _Backlog:
    """One robot's changes that wait, and its messages since it was last calm."""

    changes: deque[Change] = field(default_factory=lambda: deque(maxlen=_LINES))
    count: int = 0  # Including those that no longer fit.
    sent: int = 0
    sent_at: float = -math.inf

    def due(self) -> float:
        if self.sent < BURST:
            return -math.inf
        return self.sent_at + min(FIRST_PAUSE * 2.0 ** min(self.sent - BURST, 32), LONGEST_PAUSE)

    def take(self, alone: bool) -> Change:
        """Return the oldest change if it may go `alone`, and else all as one."""
        alone = alone and self.sent < BURST and self.count == len(self.changes)
        self.sent, self.sent_at = self.sent + 1, time.monotonic()
        if self.count == 1 or alone:
            self.count -= 1
            return self.changes.popleft()
        last, lines = self.changes[-1], [change.line for change in self.changes]
        earlier, self.count = self.count - 1, 0
        self.changes.clear()
        title = f"{last.title} (and {earlier:,} earlier starts and ends)"
        return Change(last.is_start, title, "\n".join(["The latest:", *lines]))


def _of_several(changes: Mapping[str | None, Change]) -> Change:
    """Return one message with each robot's change. Starts come first."""
    robots = sorted(changes, key=lambda robot: not changes[robot].is_start)
    lines = [changes[robot].title for robot in robots[:_LINES]]
    if others := [printable(robot or "the unnamed robot") for robot in robots[_LINES:]]:
        lines.append(shorten(f"And {len(others):,} more: {', '.join(others)}", _NAMES))
    starts = sum(change.is_start for change in changes.values())
    title = (
        f"Alarms of {len(changes):,} robots: {starts:,} started, {len(changes) - starts:,} ended"
    )
    return Change(starts > 0, title, "\n".join(lines))


class Outbox:
    """The changes that had to wait go out together, so the last message always tells the truth.

    Each robot has its own pauses, so one that flaps delays no other.
    """

    def __init__(self, name: str, send: Callable[[Change], bool]) -> None:
        self._name, self._send = name, send
        self._backlogs = defaultdict[str | None, _Backlog](_Backlog)
        self._paid_at = -math.inf  # When the messages so far will each have had a FIRST_PAUSE.
        self._wake = threading.Condition()
        self.closing = threading.Event()
        self.thread = threading.Thread(target=self._run, name="horde-notify", daemon=True)
        self.thread.start()

    def put(self, robot: str | None, change: Change) -> None:
        with self._wake:
            backlog = self._backlogs[robot]
            backlog.changes.append(change)
            backlog.count += 1
            if time.monotonic() - backlog.sent_at > CALM:
                backlog.sent = 0
            self._wake.notify()

    def close(self) -> None:
        with self._wake:
            self.closing.set()
            self._wake.notify()

    def _run(self) -> None:
        while message := self._next():
            self._paid_at = max(self._paid_at, time.monotonic()) + FIRST_PAUSE
            self._deliver(message)
            self.closing.wait(self._paid_at - (FLEET_BURST - 1) * FIRST_PAUSE - time.monotonic())

    def _next(self) -> Change | None:
        """Wait for the next message. There is none once it is closing, and all have gone."""
        with self._wake:
            while True:
                now, is_closing = time.monotonic(), self.closing.is_set()
                for robot, each in list(self._backlogs.items()):
                    if not each.count and now - each.sent_at > CALM:
                        del self._backlogs[robot]
                dues = {robot: each.due() for robot, each in self._backlogs.items() if each.count}
                ready = [robot for robot, due in dues.items() if due <= now or is_closing]
                if ready or is_closing:
                    break
                self._wake.wait(min(dues.values()) - now if dues else None)
            if not ready[1:]:
                return self._backlogs[ready[0]].take(alone=not is_closing) if ready else None
            ready.sort(key=lambda robot: self._backlogs[robot].sent)  # The quietest get the lines.
            return _of_several({robot: self._backlogs[robot].take(False) for robot in ready})

    def _deliver(self, message: Change) -> None:
        for pause in (*RETRIES, None):
            if self._send(message):
                return
            if pause is None or self.closing.is_set():
                break
            self.closing.wait(pause)
        logger.error("%s did not take the message: %s", self._name, message.title)


def _sender(url: str, number: int) -> tuple[str, Callable[[Change], bool]]:
    """Return a name for the URL that holds none of its secrets, and what sends to it."""
    try:
        import apprise
    except ImportError:
        raise InvalidInput("--notify needs Apprise: pip install 'gvf-horde[notify]'") from None

    for library in ("apprise", "urllib3"):  # They log URLs, and what servers answer.
        logging.getLogger(library).setLevel(logging.CRITICAL + 1)
    name, service = f"--notify number {number}", apprise.Apprise()
    plugin = apprise.Apprise.instantiate(url) or apprise.Apprise.instantiate(_as_webhook(url))
    if plugin is None or not service.add(plugin):
        raise InvalidInput(
            f"{name} is not a URL that Apprise can send to, or needs a package that is missing; "
            "write it like https://HOST/PATH, mailtos://USER:PASSWORD@HOST or mqtt://HOST/TOPIC"
        )

    is_plain = type(plugin).__name__ in _PLAIN

    def send(change: Change) -> bool:
        kind = apprise.NotifyType.FAILURE if change.is_start else apprise.NotifyType.SUCCESS
        text = apprise.NotifyFormat.TEXT  # So a sensor's name is escaped, where markup is read.
        said = change.line, change.title
        line, title = said if is_plain else (_CHAT_MARKUP.sub("\u200b", each) for each in said)
        return bool(service.notify(line, title, notify_type=kind, body_format=text))

    return name, send


def _as_webhook(url: str) -> str:
    """Apprise posts JSON to json:// and jsons://, with the parameters whose names begin with -."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return url
    scheme = {"http": "json", "https": "jsons"}.get(parts.scheme, parts.scheme)
    query = urlencode([(f"-{k}", v) for k, v in parse_qsl(parts.query, True)], quote_via=quote)
    return parts._replace(scheme=scheme, query=query).geturl()
