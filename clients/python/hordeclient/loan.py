"""A shortcut for a blocking `step`: the robot's own thread sends the frame and reads the reply.

Waking the event loop's thread, and being woken by it, would take longer than the whole exchange.
So the loop lends out an idle connection. The borrower deals only with a frame that is promptly
accepted. For anything else the loop takes the connection back, and goes on from where it stands.
"""

import asyncio
import selectors
import socket
import threading
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Any, TypeVar

from websockets.frames import Frame, Opcode

from hordeclient import wire
from hordeclient.endpoint import Socket
from hordeclient.outbox import Frames, Message
from hordeclient.predictions import Predictions
from hordeclient.stream import AsyncStream

Result = TypeVar("Result")

LOAN_SECONDS = 0.5  # Meanwhile nobody answers the server's pings, or notices that it has gone.
REPLY_SECONDS = 0.1  # A later reply is the loop's to read.
RETURN_SECONDS = 0.5  # A borrower that takes longer was interrupted, in the middle of anything.
_MOST_BYTES = 8192  # So much always fits the system's buffer, so sending never waits.
_READ_BYTES = 65536


class Loan:
    """A connection that its loop neither reads nor writes. Whoever holds `turn` may."""

    def __init__(self, connection: Socket) -> None:
        self.turn = threading.Lock()
        self.recalled = False
        self.unanswered: Message | None = None
        self.was_sent = False
        self._is_back = self._is_broken = False
        self._connection = connection
        self._socket: socket.socket = connection.transport.get_extra_info("socket").dup()
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._socket, selectors.EVENT_READ)
        connection.transport.pause_reading()
        connection.is_own.clear()

    def exchange(self, message: Message, seconds: float) -> dict[str, Any] | None:
        """Return the reply, if that is what comes next, and it comes in time and accepts."""
        protocol, end = self._connection.protocol, monotonic() + seconds
        self.unanswered, self.was_sent = message, False
        if len(message.data) > _MOST_BYTES:
            return None
        protocol.send_binary(message.data)
        self.was_sent = True
        try:
            self._socket.sendall(b"".join(protocol.data_to_send()))
            while not protocol.events and self._is_readable(end - monotonic()):
                if not (data := self._socket.recv(_READ_BYTES)):
                    break
                protocol.receive_data(data)
        except (OSError, ValueError):  # The latter if the loan has been ended.
            self._is_broken = True
        match protocol.events:
            case [Frame(opcode=Opcode.BINARY, fin=True) as frame]:
                reply: dict[str, Any] = wire.unpack(bytes(frame.data))
                if "detail" not in reply:
                    protocol.events_received()
                    self.unanswered = None
                    return reply
        return None

    def _is_readable(self, seconds: float) -> bool:
        """Wait without reading, so that Ctrl-C, which mostly comes here, does no harm."""
        try:
            return bool(self._selector.select(seconds))
        except (KeyboardInterrupt, SystemExit):
            self.recalled = True
            self.turn.release()
            raise

    async def recall(self) -> None:
        """Take the turn for good, once any exchange under way has ended."""
        self.recalled, end = True, monotonic() + RETURN_SECONDS
        while not self._is_back and monotonic() < end:
            self._is_back = self.turn.acquire(blocking=False)
            if not self._is_back:
                await asyncio.sleep(0.001)

    def end(self) -> None:
        """Give the connection back to its loop, or drop it if it is not known how it stands."""
        connection = self._connection
        self._selector.close()
        self._socket.close()
        connection.is_own.set()
        if self._is_back and not self._is_broken:
            connection.transport.resume_reading()
            connection.data_received(b"")  # For what the borrower has read and left.
        else:
            connection.transport.abort()


class LendingStream(AsyncStream):
    """A stream for other threads than its loop's. Each call must go through `with_connection`."""

    _loan: Loan | None = None
    _calls = 0

    def exchange_here(self, frames: Frames, deadline: float | None) -> Predictions | Message | None:
        """Return the reply; or the message, for `finish`; or None, if no connection is on loan."""
        loan = self._loan
        if loan is None or loan.recalled or (deadline is not None and not deadline > 0):
            return None
        if not loan.turn.acquire(blocking=False):
            return None
        try:
            message = self._outbox.message(frames)
        except BaseException:
            loan.turn.release()
            raise
        unpacker = self._unpacker
        reply = loan.exchange(message, min(deadline or REPLY_SECONDS, REPLY_SECONDS))
        if reply is None:
            loan.recalled = True
            loan.turn.release()
            return message
        latest = self.latest = unpacker.read(reply)
        loan.turn.release()
        return latest

    async def finish(
        self, what: Frames | Message, deadline: float | None, began: float
    ) -> Predictions:
        """Do what `exchange_here` has not, and lend the connection for the next step."""
        if isinstance(what, Message):
            if what not in self._awaited:  # It was made after its loan had been given up.
                self._outbox.keep(what)
                self._link.notify()
            reply = await self._reply_to(what, deadline, began)
        else:
            reply = await self._exchange(what, deadline)
        connection = self._link.socket
        if self._calls == 1 and not self.pending and connection and connection.can_be_lent:
            loan = self._loan = Loan(connection)
            asyncio.get_running_loop().call_later(LOAN_SECONDS, self._expire, loan)
        return reply

    async def with_connection(self, call: Callable[[], Awaitable[Result]]) -> Result:
        self._calls += 1
        try:
            await self._take_back(self._loan)
            return await call()
        finally:
            self._calls -= 1

    def _expire(self, loan: Loan) -> None:
        self._expiry = asyncio.ensure_future(self._take_back(loan))

    async def _take_back(self, loan: Loan | None) -> None:
        if loan is not None and loan is self._loan:
            await loan.recall()
        if loan is not None and loan is self._loan:
            self._loan = None
            if (message := loan.unanswered) is not None:
                self._outbox.keep(message)
                self._awaited[message] = None
                if loan.was_sent:
                    self._outbox.take()
            loan.end()
            self._link.notify()
