"""The robots' way in: their sockets, and the same over HTTP."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import APIRouter, Query, Request, Response, WebSocket, WebSocketDisconnect

from horde.errors import Conflict, HordeError, StorageError
from horde_api.server import refusals, replies, wire
from horde_api.server.exchange import Exchange, Wishes
from horde_api.server.openapi import call
from horde_api.server.parameters import Actions, Watch
from horde_api.server.service import Body, Shared
from horde_api.server.wire import Format
from horde_api.server.writer import Replaced, Writer

if TYPE_CHECKING:
    from horde import Horde

REPLACED = 4001

router = APIRouter(prefix="/v1", tags=["frames"])

Sender = Annotated[str | None, Query(description="Whose frames they are, if they do not say.")]
Each = Annotated[bool, Query(description="For a list of several robots' frames, answer for each.")]


@router.post("/frames", **call("Acknowledgement", Conflict, StorageError, body="Frames"))
async def send_frames(
    request: Request,
    service: Shared,
    watch: Watch = None,
    actions: Actions = False,
    robot: Sender = None,
    each: Each = False,
) -> Response:
    """Learn from one frame or a list, all or none, and answer for the last."""
    exchange = Exchange(service, Wishes(robot, watch, actions, each))
    form = replies.reply_format(request.headers)
    return replies.respond(await exchange.answer(await Body.of(request), form), form)


@router.websocket("/stream")
async def stream(
    socket: WebSocket,
    service: Shared,
    watch: Watch = None,
    actions: Actions = False,
    robot: Sender = None,
    each: Each = False,
    packed: bool = False,
    resends: bool = False,
    run: Annotated[str | None, Query(min_length=1)] = None,
) -> None:
    service.owner.check_ready()
    wishes = Wishes(robot, watch, actions, each, packed, resends)
    writer = Writer(run, socket.state.connection)
    with suppress(WebSocketDisconnect):
        try:
            async with service.writers.held_by(writer, robot):
                # Queued behind the last frame of the connection replaced, so it counts that one.
                hello = await service.owner.run(lambda horde: _hello(horde, wishes), robot=True)
                await replies.accept(socket)
                await replies.send(socket, wire.encode(hello, Format.JSON), Format.JSON)
                # In a task of its own, or each message would resume every layer of middleware.
                exchange = Exchange(service, wishes, writer)
                await asyncio.create_task(_answer_messages(socket, exchange, packed))
        except Replaced:
            await replies.close(socket, REPLACED, "this run has connected again")


def _hello(horde: "Horde", wishes: Wishes) -> dict[str, Any]:
    if wishes.watch:
        horde.select(wishes.watch)  # Searches the names now, rather than during the first frame.
    return horde.position(wishes.robot)


async def _answer_messages(socket: WebSocket, exchange: Exchange, packed: bool) -> None:
    """One reply for each message, in order. A robot that does not read is not read either."""
    while (message := await socket.receive())["type"] == "websocket.receive":
        if (text := message.get("text")) is not None:
            body = Body(text.encode(), Format.JSON)
        else:
            body = Body(message["bytes"], Format.MSGPACK)
        form = Format.MSGPACK if packed else body.form
        try:
            data = await exchange.answer(body, form)
        except HordeError as error:
            status = refusals.status_of(error)
            refusal = {"seq": exchange.seq, **refusals.body_of(error), "status": status}
            data = wire.encode(refusal, form)
        await replies.send(socket, data, form)
