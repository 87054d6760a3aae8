"""Starting the service, and stopping it so that nothing is lost."""

import asyncio
import socket
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import wait
from typing import TYPE_CHECKING, Self, TypeVar

import uvicorn
from fastapi import APIRouter

from horde.errors import InvalidInput
from horde_api.server import limits
from horde_api.server.access import Access, is_loopback
from horde_api.server.app import create_app
from horde_api.server.connections import Listener, SocketProtocol
from horde_api.server.owner import Owner
from horde_api.signals import stop_signals

if TYPE_CHECKING:
    from horde import Horde

T = TypeVar("T")

_SWITCH_SECONDS = 0.0002
_SHUTDOWN_SECONDS = 5
_POLL_SECONDS = 0.1


class Server:
    """A horde behind a port, on threads of its own.

    As a context manager it is entered once it is ready, and left once the horde is saved.
    `open_horde` is called on the owner thread while /healthz already answers.
    """

    def __init__(
        self,
        open_horde: Callable[[], "Horde"],
        host: str = "127.0.0.1",
        port: int = 8000,
        routers: Iterable[APIRouter] = (),
        access: Access | None = None,
    ) -> None:
        self.access = access or Access.from_environment(host)
        if self.access.token is None and not is_loopback(host):
            raise InvalidInput(f"a server on {host} needs a token; only loopback does without")
        self._owner = Owner(open_horde)
        self._listener = Listener(
            uvicorn.Config(
                create_app(self._owner, self.access, routers),
                http="h11",
                # With room to spare, so that it is the gate that refuses, and says why.
                h11_max_incomplete_event_size=2 * limits.QUERY_BYTES,
                ws=SocketProtocol,
                ws_max_size=limits.BODY_BYTES,
                ws_ping_timeout=limits.STALL_SECONDS,
                ws_per_message_deflate=False,
                lifespan="off",
                # A URL may hold a token by mistake, so none is logged.
                access_log=False,
                log_level="warning",
                log_config=None,
                proxy_headers=False,
                server_header=False,
                timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
            )
        )
        self._socket = _listen(host, port)
        try:
            self.access.keep_token()
        except BaseException:
            self._socket.close()
            raise
        self.port: int = self._socket.getsockname()[1]
        name = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self.url = f"http://[{name}]:{self.port}" if ":" in name else f"http://{name}:{self.port}"

    def __enter__(self) -> Self:
        self._start()
        try:
            self._owner.opened.result()
        except BaseException:
            self._stop_listening()
            if self._owner.opened.done():
                self._owner.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def call(self, job: Callable[["Horde"], T]) -> T:
        """Run a function on the horde, between frames, and return its result."""
        return self._owner.submit(job).result()

    def wait(self) -> None:
        """Block until SIGINT or SIGTERM. Call it on the main thread."""
        with stop_signals() as stopping:
            self._wait_for(stopping)

    def run(self, on_ready: Callable[[], None], on_signal: Callable[[], None]) -> None:
        """Start, serve until SIGINT or SIGTERM, and save. Call it on the main thread."""
        with stop_signals() as stopping:
            self._start()
            try:
                while not (stopping or wait([self._owner.opened], _POLL_SECONDS).done):
                    pass
                if not stopping:
                    self._owner.opened.result()
                    on_ready()
                    self._wait_for(stopping)
                on_signal()
            finally:
                self._stop()

    def _wait_for(self, stopping: list[int]) -> None:
        while not (stopping or wait([self._listening], _POLL_SECONDS).done):
            pass

    def _start(self) -> None:
        # A step gives up the interpreter's lock several times. While another thread is parsing or
        # encoding, each costs the robot this interval, which is 5 ms unless it is set.
        sys.setswitchinterval(_SWITCH_SECONDS)
        self._owner.start()
        serving = self._listener.serve([self._socket])
        self._listening = asyncio.run_coroutine_threadsafe(serving, self._owner.loop)

    def _stop_listening(self) -> None:
        self._listener.should_exit = True
        wait([self._listening])
        self._socket.close()

    def _stop(self) -> None:
        self._stop_listening()
        self._owner.stop()
        self._listening.result()


def _listen(host: str, port: int) -> socket.socket:
    """Take the port before the data folder is touched, since this is the likelier failure."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InvalidInput(
            f"cannot listen on {host} port {port}: {error.strerror}; "
            "choose another --host or --port"
        ) from None
    # Connections inherit this. asyncio would not set it on a socket made this way.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
