"""Tell people of each alarm's start and end: in the server's log, and through Apprise."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from horde.errors import InvalidInput
from horde_api.report.terminal import printable

BURST = 6  # So many messages go at once. Each further one waits twice as long as the last,
FIRST_PAUSE, LONGEST_PAUSE = 30.0, 900.0
CALM = 1800.0  # until there has been none for so many seconds.
RETRIES = (1.0, 4.0, 15.0, 60.0)  # The seconds before each further attempt.
CLOSING_SECONDS = 5.0
_LINES = 10  # Of a message that tells of several changes.

logger = logging.getLogger("horde")


class Change(NamedTuple):
    is_start: bool
    title: str
    line: str


def in_words(event: str, alarm: Mapping[str, Any]) -> Change:
    cause = f"{alarm['blame']} ({alarm['symptom']})" if alarm["blame"] else "the robot is silent"
    cause, name = printable(cause), f"Alarm {alarm['id']}"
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
            outbox.put(change)

    def close(self) -> None:
        """Give what is waiting one last attempt, within CLOSING_SECONDS."""
        deadline = time.monotonic() + CLOSING_SECONDS
        for outbox in self._outboxes:
            outbox.closing.set()
            outbox.put(None)
        for outbox in self._outboxes:
            outbox.thread.join(max(deadline - time.monotonic(), 0))


class Outbox:
    """The changes that had to wait go out together, so the last message always tells the truth."""

    def __init__(self, name: str, send: Callable[[Change], bool]) -> None:
        self._name, self._send = name, send
        self._waiting: deque[Change] = deque(maxlen=_LINES)
        self._count = 0  # Of the changes that wait, including those that no longer fit.
        self._wake = threading.Condition()
        self.closing = threading.Event()
        self.thread = threading.Thread(target=self._run, name="horde-notify", daemon=True)
        self.thread.start()

    def put(self, change: Change | None) -> None:
        with self._wake:
            if change:
                self._waiting.append(change)
                self._count += 1
            self._wake.notify()

    def _run(self) -> None:
        sent, sent_at = 0, time.monotonic()
        while True:
            with self._wake:
                self._wake.wait_for(lambda: self._waiting or self.closing.is_set())
                if not self._waiting:
                    return
            if time.monotonic() - sent_at > CALM:
                sent = 0
            if sent >= BURST:
                pause = min(FIRST_PAUSE * 2 ** min(sent - BURST, 32), LONGEST_PAUSE)
                self.closing.wait(sent_at + pause - time.monotonic())
            self._deliver(self._take(alone=sent < BURST and not self.closing.is_set()))
            sent, sent_at = sent + 1, time.monotonic()

    def _take(self, alone: bool) -> Change:
        with self._wake:
            if self._count == 1 or (alone and self._count == len(self._waiting)):
                self._count -= 1
                return self._waiting.popleft()
            last, lines = self._waiting[-1], [change.line for change in self._waiting]
            earlier, self._count = self._count - 1, 0
            self._waiting.clear()
        title = f"{last.title} (and {earlier:,} earlier starts and ends)"
        return Change(last.is_start, title, "\n".join(["The latest:", *lines]))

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

    def send(change: Change) -> bool:
        kind = apprise.NotifyType.FAILURE if change.is_start else apprise.NotifyType.SUCCESS
        text = apprise.NotifyFormat.TEXT  # So a sensor's name is escaped, where markup is read.
        return bool(service.notify(change.line, change.title, notify_type=kind, body_format=text))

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
