"""Where the server is, and how requests and sockets reach it.

Proxies named in the environment are never used: they cannot reach this machine's loopback, and on
plain HTTP they would see the token.
"""

import asyncio
import logging
import os
import random
import ssl
from collections.abc import Awaitable, Iterator, Mapping
from typing import IO, Any
from urllib.parse import urlencode

import httpx
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.protocol import State

from hordeclient import wire
from hordeclient.errors import InvalidInput, Unavailable

DEFAULT_URL = "http://127.0.0.1:8000"
DEFAULT_TIMEOUT = 60.0
OPEN_TIMEOUT = 15.0  # The server may take some seconds to find that the last robot is dead.
REOPEN_TIMEOUT = 4.0  # An attempt made while the network was down may never end.
PING_INTERVAL = 1.0
PING_TIMEOUT = 3.0

# At DEBUG level websockets would log the handshake's headers, and with them the token.
_socket_log = logging.getLogger("hordeclient.socket")
_socket_log.setLevel(logging.INFO)


class Socket(ClientConnection):
    """A connection that is dropped when nothing at all arrives on it.

    The library would wait for the answer to a ping, which a busy server reaches only after every
    frame sent before it. Such a server still sends pings of its own.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._silent_for = 0.0
        self.is_own = asyncio.Event()  # Cleared while the connection is lent to another thread.
        self.is_own.set()

    @property
    def can_be_lent(self) -> bool:
        transport = self.transport
        is_busy = transport.is_closing() or transport.get_write_buffer_size()
        return self.state is State.OPEN and not (is_busy or transport.get_extra_info("sslcontext"))

    async def ping(self, *arguments: Any, **options: Any) -> Awaitable[float]:
        while not self.is_own.is_set():
            await self.is_own.wait()
        return await super().ping(*arguments, **options)

    def data_received(self, data: bytes) -> None:
        self._silent_for = 0.0
        super().data_received(data)

    def drop_when_silent(self) -> None:
        # Counted, not read from the clock: while this program is held up, it hears nothing.
        self._silent_for += PING_INTERVAL
        if self._silent_for > PING_TIMEOUT:
            self.transport.abort()
        elif not self.transport.is_closing():
            asyncio.get_running_loop().call_later(PING_INTERVAL, self.drop_when_silent)


class Endpoint:
    """One server's address and token."""

    def __init__(self, url: str | None, token: str | None, timeout: float | None) -> None:
        self.url = _checked_url(url or os.environ.get("HORDE_URL") or DEFAULT_URL)
        self.timeout = DEFAULT_TIMEOUT if timeout is None else timeout
        self.stream_timeout = timeout  # Unless told, a robot waits out any absence of the server.
        self.use_token(token)
        self._tls = ssl.create_default_context() if self.url.startswith("https") else None
        self._http = httpx.AsyncClient(
            headers={"Accept": wire.MSGPACK},
            timeout=self.timeout,
            trust_env=False,
            verify=self._tls or True,
            # Forget an idle connection before the server does, after 5 s, or the two would race.
            limits=httpx.Limits(max_connections=16, keepalive_expiry=2),
        )

    def use_token(self, token: str | None) -> None:
        self._headers = _authorization(token)

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        into: IO[bytes] | None = None,
        **query: Any,
    ) -> httpx.Response:
        """Return a successful reply, with its body `into` a file if given; or raise the refusal."""
        try:
            url = httpx.URL(self.url + path)
            async with self._http.stream(
                method,
                url,
                # Given apart, since httpx allows a URL less than the server does.
                extensions={"target": url.raw_path + _encoded(query).encode()},
                content=None if body is None else wire.pack(body),
                headers=self._headers | ({} if body is None else {"Content-Type": wire.MSGPACK}),
            ) as response:
                if into is None or not response.is_success:
                    await response.aread()
                else:
                    async for data in response.aiter_bytes():
                        await asyncio.to_thread(into.write, data)
        except httpx.InvalidURL as error:
            raise InvalidInput(f"name: {error}") from None
        except httpx.TimeoutException as error:
            raise Unavailable(f"{self.url} did not answer within {self.timeout:g} s") from error
        except httpx.TransportError as error:
            raise self._unreachable(error) from error
        if not response.is_success:
            content_type = response.headers.get("Content-Type", "")
            raise wire.http_error(response.status_code, content_type, response.content)
        return response

    async def call(self, method: str, path: str, body: object = None, **query: Any) -> Any:
        """As `request`, with the reply decoded."""
        response = await self.request(method, path, body, **query)
        try:
            return wire.decode(response.headers.get("Content-Type", ""), response.content)
        except ValueError:
            raise Unavailable(f"{self.url} answers, but it is not a Horde server") from None

    async def open_socket(
        self, path: str, query: Mapping[str, Any], timeout: float = OPEN_TIMEOUT
    ) -> Socket:
        """Return an open socket, or raise what the server said."""
        address = f"ws{self.url.removeprefix('http')}{path}{_encoded(query)}"
        try:
            socket = await connect(
                address,
                create_connection=Socket,
                additional_headers=self._headers,
                proxy=None,
                ssl=self._tls,
                compression=None,
                max_size=None,
                open_timeout=min(timeout, self.timeout),
                close_timeout=1,
                ping_interval=PING_INTERVAL,
                ping_timeout=None,
                logger=_socket_log,
            )
        except InvalidStatus as error:
            reply = error.response
            content_type = reply.headers.get("Content-Type", "")
            raise wire.http_error(reply.status_code, content_type, bytes(reply.body)) from None
        except (OSError, asyncio.TimeoutError, WebSocketException) as error:
            raise self._unreachable(error) from error
        assert isinstance(socket, Socket)
        socket.drop_when_silent()
        return socket

    async def close(self) -> None:
        await self._http.aclose()

    def _unreachable(self, error: Exception) -> Unavailable:
        return Unavailable(
            f"cannot reach {self.url} ({str(error) or type(error).__name__}); "
            "is `horde serve` running there?"
        )


def pauses() -> Iterator[float]:
    """Yield the seconds to wait before each attempt to reach the server again."""
    pause = 0.05
    while True:
        yield pause * random.uniform(0.5, 1)
        pause = min(2 * pause, 1.0)


def _encoded(query: Mapping[str, Any]) -> str:
    text = urlencode(httpx.QueryParams(wire.given(query)).multi_items(), safe="*?@:")
    if len(text) > wire.MAX_QUERY:
        raise InvalidInput(
            f"the patterns take {len(text):,} bytes, and the server accepts {wire.MAX_QUERY:,}; "
            "name fewer questions, with * and ?"
        )
    return f"?{text}" if text else ""


def _checked_url(text: str) -> str:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL as error:
        raise InvalidInput(f"url: {error}; write it like {DEFAULT_URL}") from None
    if url.userinfo or url.query or url.fragment:
        raise InvalidInput(f"url: give only the address, like {DEFAULT_URL}, and any token apart")
    if url.scheme not in ("http", "https") or not url.host or not 0 < (url.port or 80) < 2**16:
        raise InvalidInput(f"url: got {text!r}; write it like {DEFAULT_URL}")
    return str(url).rstrip("/")


def _authorization(token: str | None) -> dict[str, str]:
    if token is None:
        token = os.environ.get("HORDE_TOKEN") or os.environ.get("HORDE_READ_TOKEN", "")
    token = token.strip()
    if not (token.isascii() and token.isprintable()):
        raise InvalidInput("token: only printable ASCII characters can travel in a header")
    return {"Authorization": f"Bearer {token}"} if token else {}
