"""What the routes share: the owner, the rights to write, and threads for work that takes long."""

import asyncio
import time
from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from fastapi import Depends, Request, Response
from starlette.requests import HTTPConnection

from horde.questions.selection import Search, Selection, Selector
from horde.stream.frames import Robot
from horde_api.server import limits, wire
from horde_api.server.metrics import Metrics
from horde_api.server.owner import Owner
from horde_api.server.replies import reply_format, respond
from horde_api.server.wire import Format
from horde_api.server.writer import Writers

if TYPE_CHECKING:
    from horde import Horde
    from horde_api.server.exchange import Exchange

T = TypeVar("T")


class Service:
    """Used on the event loop only."""

    def __init__(self, owner: Owner) -> None:
        self.owner = owner
        self.writers = Writers()
        self.waiting: dict[Exchange, None] = {}
        """Those whose small message is queued, in order. The owner takes them out."""
        self.metrics = Metrics()
        self.readers = 0
        self.downloads = 0
        self.last_frame_at: dict[Robot, float] = {}  # By `time.monotonic`.
        self.selector = Selector()
        """The readers' searches. The horde keeps the robot's, which these cannot push out."""
        self.editing = asyncio.Lock()
        """Held while questions are added or removed, which may span many frames."""
        self.changed = asyncio.Event()
        """Set at the next change, and then replaced."""
        # One thread each, however many clients there are: more would only crowd the robot.
        self._parser = ThreadPoolExecutor(1, "horde-parser")
        self._encoder = ThreadPoolExecutor(1, "horde-encoder")

    def note_frames(self, robots: Iterable[Robot]) -> None:
        self.last_frame_at.update(dict.fromkeys(robots, time.monotonic()))
        self.announce_change()

    def announce_change(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()

    async def wait_for(self, change: asyncio.Event, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await change.wait()

    async def read(
        self,
        match: list[str] | Search | None,
        job: Callable[["Horde", Selection], Generator[None, None, T]],
    ) -> T:
        """Find the questions that fit and run a reader's job on them, in turns between frames."""
        search = match if isinstance(match, Search) else self.selector.search(match)

        def both(horde: "Horde") -> Generator[None, None, T]:
            selection = yield from search.steps(lambda: horde.roster)
            return (yield from job(horde, selection))

        return await self.owner.run_in_turns(both)

    async def parse(self, work: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._parser.submit(work))

    async def decode(self, body: "Body") -> Any:
        if len(body.data) <= limits.SMALL_BODY_BYTES:
            return body.decode()
        return await self.parse(body.decode)

    async def encode(self, message: Mapping[str, Any], form: Format) -> bytes:
        if not wire.is_large(message):
            return wire.encode(message, form)
        return await asyncio.wrap_future(
            self._encoder.submit(wire.encode, message, form, self.owner.give_way)
        )

    async def reply(
        self, request: Request, message: Mapping[str, Any], status: int = 200
    ) -> Response:
        form = reply_format(request.headers)
        return respond(await self.encode(message, form), form, status)


class Body:
    """A request's bytes, still to be decoded."""

    def __init__(self, data: bytes, form: Format) -> None:
        self.data = data
        self.form = form

    @classmethod
    async def of(cls, request: Request) -> "Body":
        form = Format.sent_as(request.headers.get("content-type", ""))
        return cls(await request.body(), form)

    def decode(self) -> Any:
        return wire.decode(self.data, self.form)


async def _service_of(connection: HTTPConnection) -> Service:
    service: Service = connection.app.state.service
    return service


Shared = Annotated[Service, Depends(_service_of)]
