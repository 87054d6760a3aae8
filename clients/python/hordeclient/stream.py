"""The robot's socket."""

import asyncio
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from time import monotonic
from typing import Any

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from hordeclient import wire
from hordeclient.endpoint import Endpoint
from hordeclient.errors import (
    AccessDenied,
    BufferFull,
    DeadlineExceeded,
    HordeError,
    InvalidInput,
    OutOfRoom,
    Unavailable,
    refusal,
)
from hordeclient.link import Link, log
from hordeclient.outbox import Frames, Message, Outbox
from hordeclient.predictions import Predictions, Unpacker
from hordeclient.types import Action, Number, Obs, Patterns

RETRY_SECONDS = 0.25
TEMPORARY = (503, 507)  # The statuses of refusals that are no fault of the frame.


class AsyncStream:
    """One run of a robot. It numbers the frames, reconnects, and resends what was not answered.

    `latest` holds the newest predictions that have arrived, and is None before the first.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        watch: Patterns,
        actions: bool,
        max_pending: int,
        robot: str | None,
    ) -> None:
        if not max_pending >= 1:
            raise InvalidInput(f"max_pending: must be at least 1, got {max_pending}")
        self.latest: Predictions | None = None
        self._endpoint = endpoint
        self._outbox = Outbox(max_pending, robot)
        query = {"watch": wire.patterns(watch), "actions": actions, "run": self.run}
        query |= {"robot": robot, "packed": True, "resends": True, "each": True}
        self._link = Link(endpoint, "/v1/stream", query, self._handle)
        self._awaited: dict[Message, Predictions | HordeError | None] = {}
        self._unreported: HordeError | None = None  # The first refusal that nobody was waiting for,
        self._unreported_count = 0  # and how many there were.
        self._unpacker = Unpacker()
        self._answers = 0
        self._obstacle: HordeError | None = None  # Why the server takes no frames at present.
        self._retry_now = False

    @property
    def run(self) -> str:
        """The name under which the server knows this stream's frames."""
        return self._outbox.run

    @property
    def pending(self) -> int:
        """How many frames the server has not answered yet."""
        return len(self._outbox)

    @property
    def connected(self) -> bool:
        return self._link.connected

    async def step(
        self,
        obs: Obs,
        action: Action = None,
        prob: Number = None,
        *,
        seq: int | None = None,
        run: str | None = None,
        time: Number = None,
        reset: bool = False,
        terminal: bool = False,
        robot: str | None = None,
        deadline: float | None = None,
    ) -> Predictions:
        """Send a frame, and return the predictions at it, after learning.

        `action` is the one carried out since the previous frame. This raises `DeadlineExceeded`
        after `deadline` seconds, or without one when the server has been silent for the client's
        `timeout`, if it has one. It raises `OutOfRoom` while the server's disk is full. Either way
        the frame stays queued, and is still delivered.
        """
        frame = wire.frame(obs, action, prob, seq, run, time, reset, terminal, robot)
        return await self._exchange(frame, deadline)

    async def feed(
        self, frames: Sequence[Mapping[str, Any]], *, deadline: float | None = None
    ) -> Predictions:
        """As `step`, for several frames, all or none. Returns the predictions at the last."""
        return await self._exchange(frames, deadline)

    async def feed_robots(
        self, frames: Sequence[Mapping[str, Any]], *, deadline: float | None = None
    ) -> dict[str | None, Predictions]:
        """As `feed`, but return the predictions at each robot's last frame in the list."""
        return (await self._exchange(frames, deadline)).by_robot()

    async def send(
        self,
        obs: Obs,
        action: Action = None,
        prob: Number = None,
        *,
        seq: int | None = None,
        run: str | None = None,
        time: Number = None,
        reset: bool = False,
        terminal: bool = False,
        robot: str | None = None,
        block: bool = False,
    ) -> int:
        """Queue a frame without waiting for its reply, and return its number.

        When the queue is full this drops the frame and raises `BufferFull`, or with `block` waits
        for room. If the server refuses the frame, a later call raises that.
        """
        frame = wire.frame(obs, action, prob, seq, run, time, reset, terminal, robot)
        message = await self._queue(frame, None if block else 0)
        await asyncio.sleep(0)  # A loop that does nothing but send must let the socket work.
        with self._counting_kept():
            self._link.check()
        self._raise_unreported()
        return message.seq

    async def flush(self, timeout: float | None = None) -> Predictions | None:
        """Wait until every frame is answered, and return the newest predictions."""
        done = await self._wait(lambda: not self.pending, timeout)
        self._raise_unreported()
        if not done:
            raise DeadlineExceeded(f"{self.pending:,} frames are unanswered {self._after(timeout)}")
        return self.latest

    async def open(self) -> "AsyncStream":
        """Connect, or raise the reason why that is not possible now."""
        await self._link.open()
        return self

    async def reconnect(self, token: str | None = None) -> None:
        """Go on with a new token after `AccessDenied`, and send the frames that were kept."""
        self._endpoint.use_token(token)
        await self._link.open()

    async def close(self) -> None:
        """Deliver the queued frames and hang up.

        Raises `Unavailable` if frames are left when the server has taken none for the client's
        `timeout`.
        """
        if not self._link.is_open:
            return
        try:
            if not await self._wait_while_answered(
                lambda: not self.pending, self._endpoint.timeout
            ):
                raise Unavailable(
                    f"{self._endpoint.url} took no frame for {self._endpoint.timeout:g} s; "
                    f"the last {self.pending:,} frames were never acknowledged{self._because()}"
                )
        finally:
            await self._link.close()
        self._raise_unreported()

    def __await__(self) -> Generator[Any, None, "AsyncStream"]:
        return self.open().__await__()

    async def __aenter__(self) -> "AsyncStream":
        return await self.open()

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is None:
            return await self.close()
        # The program is on its way out: neither hold it up for long nor hide its exception.
        try:
            await self.flush(timeout=1)
        except HordeError as error:
            log.warning("Closing the stream: %s", error)
        finally:
            await self._link.close()

    async def _exchange(self, frames: Frames, deadline: float | None) -> Predictions:
        if deadline is not None and not deadline >= 0:
            raise InvalidInput(f"deadline: must be seconds, 0 or more, got {deadline}")
        began = monotonic()
        if isinstance(self._obstacle, OutOfRoom) and self._outbox.full:
            self._outbox.skip(frames)
            raise _reworded(self._obstacle, "the queue is full, so this frame is dropped")
        return await self._reply_to(await self._queue(frames, deadline), deadline, began)

    async def _reply_to(
        self, message: Message, deadline: float | None, began: float
    ) -> Predictions:
        left = None if deadline is None else deadline - (monotonic() - began)
        self._awaited.setdefault(message)
        self._retry_now = self._obstacle is not None
        try:
            await self._wait(lambda: self._awaited[message] is not None, left)
        finally:
            reply = self._awaited.pop(message)
        if isinstance(reply, HordeError):
            raise reply
        self._raise_unreported()
        if reply is None:
            raise DeadlineExceeded(f"frame {message.seq} is unanswered {self._after(deadline)}")
        return reply

    async def _queue(self, frames: Frames, timeout: float | None) -> Message:
        try:
            with suppress(AccessDenied):  # The frames are kept for `reconnect`.
                self._link.check()
            if not await self._wait(lambda: not self._outbox.full, timeout):
                await asyncio.sleep(0)
                raise BufferFull(
                    f"{self.pending:,} frames are unanswered, so this one is dropped"
                    f"{self._because()}"
                )
        except (HordeError, asyncio.CancelledError):
            self._outbox.skip(frames)
            raise
        message = self._outbox.put(frames)
        self._link.notify()
        return message

    async def _wait(self, condition: Callable[[], object], timeout: float | None) -> bool:
        """Return whether the condition came true within `timeout`, or else the client's own."""
        if timeout is None:
            return await self._wait_while_answered(condition, self._endpoint.stream_timeout)
        with self._counting_kept():
            return await self._link.until(condition, timeout)

    async def _wait_while_answered(
        self, condition: Callable[[], object], silence: float | None
    ) -> bool:
        """Wait for a condition, until no frame has been answered for `silence` seconds."""

        def progress() -> object:
            return self._answers > before or condition()

        with self._counting_kept():
            while not condition():
                before = self._answers
                if not await self._link.until(progress, silence):
                    return False
        return True

    @contextmanager
    def _counting_kept(self) -> Iterator[None]:
        try:
            yield
        except AccessDenied as error:
            remark = f"{self.pending:,} frames are kept, and reconnect(token) sends them"
            raise _reworded(error, remark) from None

    def _after(self, seconds: float | None) -> str:
        return (
            f"after {self._endpoint.timeout if seconds is None else seconds:g} s{self._because()}"
        )

    def _because(self) -> str:
        return "" if self._obstacle is None else f" ({self._obstacle})"

    def _raise_unreported(self) -> None:
        error, others = self._unreported, self._unreported_count - 1
        self._unreported, self._unreported_count = None, 0
        if error is not None:
            if others:
                error.args = (f"{error} ({others:,} later frames were refused too)",)
            raise error

    async def _handle(self, socket: ClientConnection) -> None:
        await socket.recv()  # The greeting. Its `next_seq` is for robots that keep no outbox.
        self._outbox.rewind()
        writer = asyncio.create_task(self._write(socket))
        self._unpacker = Unpacker()
        try:
            while True:
                self._on_reply(wire.unpack(await socket.recv()))
        finally:
            writer.cancel()

    async def _write(self, socket: ClientConnection) -> None:
        try:
            while await self._link.until(lambda: self._outbox.ready or self._outbox.stalled):
                if self._outbox.stalled:
                    await self._link.until(lambda: self._retry_now, RETRY_SECONDS)
                    self._retry_now = False
                    self._outbox.rewind()
                await socket.send(self._outbox.take())
        except (ConnectionClosed, HordeError):
            return  # The reader meets the same end, and reports it.

    def _on_reply(self, reply: dict[str, Any]) -> None:
        if reply.get("status") in TEMPORARY:
            self._defer(refusal(reply["status"], reply))
        else:
            self._answer(self._outbox.answered(), reply)
        self._link.notify()

    def _defer(self, error: HordeError) -> None:
        if self._obstacle is None:
            log.warning("Keeping frames until %s takes them again: %s", self._endpoint.url, error)
        self._obstacle = error
        self._outbox.defer()
        if isinstance(error, OutOfRoom):  # That may last for hours, so no `step` waits for it.
            remark = f"the stream keeps {self.pending:,} frames, and will resend them by itself"
            for message, reply in self._awaited.items():
                self._awaited[message] = _reworded(error, remark) if reply is None else reply

    def _answer(self, message: Message, reply: dict[str, Any]) -> None:
        self._answers += 1
        self._obstacle = None
        if "detail" not in reply:
            self.latest = self._unpacker.read(reply)
            if message in self._awaited:
                self._awaited[message] = self.latest
        elif message in self._awaited:
            self._awaited[message] = refusal(reply["status"], reply)
        else:
            detail = f"frame {message.seq}, sent earlier, was refused: {reply['detail']}"
            self._unreported = self._unreported or refusal(
                reply["status"], {**reply, "detail": detail}
            )
            self._unreported_count += 1


def _reworded(error: HordeError, remark: str) -> HordeError:
    """Return a new exception like this one, with what it means for the robot's frames."""
    new = type(error)(f"{error}; {remark}")
    new.status = error.status
    return new
