"""Sending an answer or a refusal, over HTTP or on a socket."""

import asyncio
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.websockets import WebSocket, WebSocketDisconnect

from horde.errors import HordeError
from horde_api.server import refusals
from horde_api.server.wire import Format, encode

_CLOSE_SECONDS = 1.0


def reply_format(headers: Headers) -> Format:
    return Format.accepted_by(headers.get("accept", ""))


def respond(
    data: bytes, form: Format, status: int = 200, headers: dict[str, str] | None = None
) -> Response:
    return Response(data, status, {"Cache-Control": "no-store", **(headers or {})}, form.value)


def refuse(headers: Headers, error: HordeError) -> Response:
    """The response to a refused request, or to a refused socket's handshake."""
    form = reply_format(headers)
    data = encode(refusals.body_of(error), form)
    return respond(data, form, refusals.status_of(error), refusals.headers_of(error))


async def accept(socket: WebSocket) -> None:
    # A browser that sent its token as a subprotocol hangs up unless one of its offers is chosen.
    await socket.accept("horde" if "horde" in socket.scope["subprotocols"] else None)


async def send(socket: WebSocket, data: bytes, form: Format) -> None:
    try:
        await (socket.send_text(data.decode()) if form is Format.JSON else socket.send_bytes(data))
    except RuntimeError as error:  # How uvicorn says that it has already closed the socket.
        raise WebSocketDisconnect(1006) from error


async def close(socket: WebSocket, code: int, reason: str) -> None:
    with suppress(TimeoutError, RuntimeError):
        async with asyncio.timeout(_CLOSE_SECONDS):
            await socket.close(code, reason)
