"""A socket that outlives its connections."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from hordeclient.endpoint import REOPEN_TIMEOUT, Endpoint, Socket, pauses
from hordeclient.errors import Conflict, HordeError, Unavailable, UnknownRobot

REPLACED, REMOVED = 4001, 4004

log = logging.getLogger("hordeclient")


class Link:
    """Runs `handle` on a socket in the background, and on a new socket whenever that breaks."""

    def __init__(
        self,
        endpoint: Endpoint,
        path: str,
        query: Mapping[str, Any],
        handle: Callable[[ClientConnection], Awaitable[None]],
    ) -> None:
        self._endpoint = endpoint
        self._path = path
        self._query = query
        self._handle = handle
        self.socket: Socket | None = None
        self._task: asyncio.Task[None] | None = None
        self._waiters: set[asyncio.Future[None]] = set()
        self._ended: Exception | None = HordeError("the stream is not open; use it in a `with`")

    @property
    def connected(self) -> bool:
        return self.socket is not None

    @property
    def is_open(self) -> bool:
        """Whether it lies between `open` and `close`, connected or not."""
        return self._task is not None

    async def open(self) -> None:
        """Connect. Only this first attempt fails at once: the address may simply be wrong."""
        if self._ended is not None:
            self.socket = await self._endpoint.open_socket(self._path, self._query)
            self._ended = None
            self._task = asyncio.create_task(self._stay_connected())

    async def close(self) -> None:
        task, self._task = self._task, None
        if task is not None:
            self._end(HordeError("the stream is closed"))
            task.cancel()
            await asyncio.wait([task])
            await self._disconnect()

    def check(self) -> None:
        """Raise the reason why there will be no further connection, if there is one."""
        if self._ended is not None:
            raise self._ended.with_traceback(None)

    def notify(self) -> None:
        """Have every `until` look at its condition again."""
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)

    async def until(self, condition: Callable[[], object], timeout: float | None = None) -> bool:
        """Wait for a condition, and return whether it came true in time."""
        loop = asyncio.get_running_loop()
        end = None if timeout is None else loop.time() + timeout
        while not condition():
            self.check()
            if end is not None and loop.time() >= end:
                return False
            waiter = loop.create_future()
            timer = None if end is None else loop.call_at(end, self.notify)
            self._waiters.add(waiter)
            try:
                await waiter
            finally:
                self._waiters.remove(waiter)
                if timer is not None:
                    timer.cancel()
        return True

    async def _stay_connected(self) -> None:
        try:
            while self.socket is not None:
                try:
                    await self._handle(self.socket)
                except ConnectionClosed as closed:
                    if closed.rcvd is not None and closed.rcvd.code == REPLACED:
                        raise Conflict("another connection has taken over this run") from None
                    if closed.rcvd is not None and closed.rcvd.code == REMOVED:
                        raise UnknownRobot("the robot has been removed") from None
                    log.warning("Lost %s (%s); reconnecting.", self._endpoint.url, closed)
                await self._disconnect()
                await self._reconnect()
        except Exception as error:  # Handed to whoever uses the link next.
            self._end(error)
            await self._disconnect()

    async def _reconnect(self) -> None:
        for pause in pauses():
            await asyncio.sleep(pause)
            try:
                self.socket = await self._endpoint.open_socket(
                    self._path, self._query, REOPEN_TIMEOUT
                )
            except (Unavailable, Conflict) as error:
                log.debug("Still waiting: %s", error)
            else:
                log.info("Reconnected to %s.", self._endpoint.url)
                return

    async def _disconnect(self) -> None:
        socket, self.socket = self.socket, None
        if socket is not None:
            await socket.close()

    def _end(self, reason: Exception) -> None:
        self._ended = reason
        self.notify()
