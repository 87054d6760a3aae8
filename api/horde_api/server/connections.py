"""What ASGI hides: whether the other end of a connection is still there, and still reading."""

import asyncio
import sys
import time
from collections.abc import Iterable
from typing import Any

import uvicorn
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets import http11

from horde_api.server import limits

_STALLED_AFTER_SECONDS = 0.5
_CLOSE_SECONDS = 1.0
_OPEN_FILES = 8 * limits.ROBOT_SOCKETS  # Also for those that reconnect, or post their frames.

# A socket's patterns are in its first line. The library has this limit only for the whole process.
http11.MAX_LINE_LENGTH = max(http11.MAX_LINE_LENGTH, 2 * limits.QUERY_BYTES)


def allow_many_sockets() -> None:
    """Raise this process's limit on open files, which is often 1,024, as far as a fleet needs."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


class SocketProtocol(WebSocketsSansIOProtocol):
    """A WebSocket connection that knows when its peer was last heard.

    uvicorn's own keepalive would drop a robot that sends without waiting, since the answer to a
    ping arrives behind every frame sent before it.
    """

    _heard = 0.0

    def heard_since(self, moment: float) -> bool:
        """Whether the peer has sent anything since then, or is only waiting for the server."""
        if self.transport.is_closing():
            return False
        if self.read_paused and self.writable.is_set():
            self._heard = time.monotonic()
        return self._heard > moment

    def data_received(self, data: bytes) -> None:
        self._heard = time.monotonic()
        super().data_received(data)

    def handle_connect(self, event: http11.Request) -> None:
        self.app_state = {**self.app_state, "connection": self}
        if event.path.partition("?")[0] == "/v1/stream":
            self.ping_interval = self.ping_timeout = limits.ROBOT_PING_SECONDS
        else:
            self.conn.max_message_size = limits.SMALL_BODY_BYTES  # A reader has nothing to say.
        super().handle_connect(event)

    def send_receive_event_to_app(self) -> None:
        """Stop reading only once a second message waits: to stop and start takes system calls."""
        if self.read_paused or not self.queue.empty():
            super().send_receive_event_to_app()
        else:
            self.read_paused = True
            super().send_receive_event_to_app()
            self.read_paused = False

    def shutdown(self) -> None:
        if self.handshake_complete:
            super().shutdown()
        else:
            self.transport.abort()  # uvicorn would answer 500, which no client tries again after.

    def keepalive_timeout(self) -> None:
        if self.heard_since(time.monotonic() - limits.ROBOT_SILENCE_SECONDS):
            # Ping again: a robot whose own pings wait behind its frames must still hear something.
            if self.pending_ping_payload is not None and not self.close_sent:
                self.conn.send_ping(self.pending_ping_payload)
                self.transport.write(b"".join(self.conn.data_to_send()))
            self.pong_timer = self.loop.call_later(
                limits.ROBOT_PING_SECONDS, self.keepalive_timeout
            )
        else:
            super().keepalive_timeout()
            self.transport.abort()  # Closing would wait for the peer to read what is unsent.


class Listener(uvicorn.Server):
    """uvicorn's server, but clients that do not read can hold neither memory nor a shutdown."""

    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self._unsent: dict[asyncio.Transport, tuple[int, float]] = {}

    async def on_tick(self, counter: int) -> bool:
        self._drop_stalled()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: Any = None) -> None:
        asyncio.get_running_loop().call_later(_CLOSE_SECONDS, self._drop_all)
        await super().shutdown(sockets)

    def _transports(self) -> Iterable[asyncio.Transport]:
        return [each.transport for each in self.server_state.connections]

    def _drop_all(self) -> None:
        for transport in self._transports():
            transport.abort()

    def _drop_stalled(self) -> None:
        now = time.monotonic()
        before, self._unsent = self._unsent, {}
        for transport in self._transports():
            if size := transport.get_write_buffer_size():
                size_before, since = before.get(transport, (size, now))
                self._unsent[transport] = size, now if size < size_before else since
        total = sum(size for size, _ in self._unsent.values())
        for transport, (size, since) in sorted(self._unsent.items(), key=lambda item: item[1][1]):
            crowded = total > limits.UNSENT_BYTES
            if now - since > (_STALLED_AFTER_SECONDS if crowded else limits.STALL_SECONDS):
                transport.abort()
                total -= size
