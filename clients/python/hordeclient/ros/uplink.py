"""The node's connection to the server, on a thread of its own, so that ROS never waits for it."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import monotonic
from typing import Any, NamedTuple

from hordeclient import (
    AsyncClient,
    AsyncStream,
    Conflict,
    DeadlineExceeded,
    InvalidInput,
    OutOfRoom,
    Predictions,
    Unavailable,
)
from hordeclient.resampling.framing import Frame

MAX_QUEUED = 10_000
MAX_BATCH = 200
POLL_SECONDS = 0.1
LATE_SECONDS = 1.0  # Predictions that are older are not published, if newer ones are on the way.
CLOSING_SECONDS = 2.0


class _Queued(NamedTuple):
    spec: dict[str, Any]
    frame: Frame
    stamp: int
    since: float


class Uplink:
    """Sends frames in order, several at once when it is behind, and hands on each reply.

    `spec` is None until the server has answered, and another object whenever the server has come
    back with a different one. `obstacle` says what is being waited for. `failure` is final.
    """

    def __init__(
        self,
        url: str | None,
        watch: Sequence[str],
        on_reply: Callable[[Predictions, int], None],
        robot: str | None = None,
    ) -> None:
        self._client = AsyncClient(url, timeout=10)
        self.url = self._client.url
        self.robot = robot
        self.spec: dict[str, Any] | None = None
        self.obstacle: str | None = "connecting"
        self.refusal: str | None = None  # Of the last frames, if they were refused.
        self.failure: Exception | None = None
        self.sent = self.dropped = 0
        self._watch, self._on_reply = watch, on_reply
        self._queue: deque[_Queued] = deque(maxlen=MAX_QUEUED)
        self._seq = 0
        self._closing = False
        self._news = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self._run())
        self._thread = threading.Thread(target=self._work, name="uplink", daemon=True)
        self._thread.start()

    @property
    def queued(self) -> int:
        return len(self._queue)

    def send(self, spec: dict[str, Any], frame: Frame, stamp: int) -> None:
        """Queue a frame. If the oldest must go, the gap in their numbers makes the server cut."""
        self.dropped += len(self._queue) == MAX_QUEUED
        self._queue.append(_Queued(spec, {**frame, "seq": self._seq}, stamp, monotonic()))
        self._seq += 1
        self._loop.call_soon_threadsafe(self._news.set)

    def close(self) -> None:
        """Deliver what is queued, if that takes only a moment."""
        self._closing = True
        self._thread.join(0 if self.obstacle else CLOSING_SECONDS)
        self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join()

    def _work(self) -> None:
        try:
            self._loop.run_until_complete(self._task)
        except asyncio.CancelledError:
            pass
        except Exception as error:
            self.failure = error

    async def _run(self) -> None:
        async with self._client:
            while not self._closing:
                try:
                    await self._fetch_spec()
                    async with self._client.stream(self._watch, robot=self.robot) as stream:
                        await self._serve(stream)
                except (Unavailable, Conflict) as error:
                    self.obstacle = str(error)
                    await asyncio.sleep(0.5)

    async def _fetch_spec(self) -> None:
        whole = await self._client.spec()
        spec = {key: whole[key] for key in ("rate_hz", "sensors", "actions", "log")}
        if repr(spec) != repr(self.spec):  # A placeholder may be NaN, which equals nothing.
            self.spec = spec

    async def _serve(self, stream: AsyncStream) -> None:
        """The stream reconnects and resends by itself, but the spec may be another by then."""
        self.obstacle, spec_is_due = None, False
        last, handed_on = None, None
        while self._queue or stream.pending or not self._closing:
            try:
                if not stream.connected:
                    self.obstacle, spec_is_due = "the connection is lost; reconnecting", True
                    await stream.flush(POLL_SECONDS)  # Raises if it never will.
                    await asyncio.sleep(POLL_SECONDS)
                elif spec_is_due:
                    await self._fetch_spec()
                    self.obstacle, spec_is_due = None, False
                elif stream.pending:
                    await stream.flush(POLL_SECONDS)
                elif batch := await self._batch():
                    last, self.sent = batch[-1], self.sent + len(batch)
                    await stream.feed([each.frame for each in batch], deadline=POLL_SECONDS)
            except DeadlineExceeded:
                if stream.connected and last and monotonic() - last.since > LATE_SECONDS:
                    self.obstacle = self.obstacle or "it has not yet taken the last frames"
            except (OutOfRoom, Unavailable) as error:
                self.obstacle = str(error)
                await asyncio.sleep(POLL_SECONDS)
            except InvalidInput as error:
                self.refusal, spec_is_due = str(error), True
            if last and stream.latest is not None and stream.latest is not handed_on:
                handed_on, self.obstacle, self.refusal = stream.latest, None, None
                if monotonic() - last.since < LATE_SECONDS or not self._queue:
                    self._on_reply(handed_on, last.stamp)

    async def _batch(self) -> list[_Queued]:
        self._news.clear()
        if not self._queue:
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._news.wait(), POLL_SECONDS)
        taken = [self._queue.popleft() for _ in range(min(len(self._queue), MAX_BATCH))]
        return [each for each in taken if each.spec is self.spec]
