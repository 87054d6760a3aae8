"""The robot's way in: its socket, and the same over HTTP."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import APIRouter, Query, Request, Response, WebSocket, WebSocketDisconnect

from horde.errors import Conflict, HordeError, InvalidInput, StorageError
from horde_api.server import refusals, replies, wire
from horde_api.server.alarms import verdict_of
from horde_api.server.answers import Answers
from horde_api.server.openapi import call
from horde_api.server.parameters import Actions, Watch
from horde_api.server.service import Body, Service, Shared
from horde_api.server.wire import Format
from horde_api.server.writer import Replaced, Writer

if TYPE_CHECKING:
    from horde import Horde

REPLACED = 4001
_TEMPORARY = (503, 507)
_CLOSE_SECONDS = 1.0

router = APIRouter(prefix="/v1", tags=["frames"])


class Exchange:
    """Learns from one writer's messages and answers them, all in one visit to the owner."""

    def __init__(
        self,
        service: Service,
        watch: list[str] | None,
        actions: bool,
        packed: bool = False,
        resends: bool = False,
    ) -> None:
        self.seq: int | None = None
        self.run: str | None = None
        self._service = service
        self._watch = watch
        self._actions = actions
        self._packed = packed
        self._names_sent: Sequence[str] | None = None
        self._count = 0
        self._resends = resends
        self._owed: tuple[bytes, HordeError] | None = None
        """A message that was refused for now, and why. No later one may be learned before it."""

    async def answer(self, body: Body, form: Format) -> bytes:
        arrived = time.perf_counter()
        self.seq = None
        if self._owed is not None and self._owed[0] == body.data:
            self._owed = None
        try:
            data = await self._service.owner.run(
                lambda horde: wire.encode(self._learn(horde, body.decode()), form), robot=True
            )
        except HordeError as error:
            self._service.metrics.refused.inc()
            if self._resends and self._owed is None and refusals.status_of(error) in _TEMPORARY:
                self._owed = body.data, error
            raise
        if self._count == 1:
            self._service.metrics.record_step(time.perf_counter() - arrived)
        self._service.last_frame_at = time.monotonic()
        self._service.announce_change()
        return data

    def _learn(self, horde: "Horde", content: Any) -> dict[str, Any]:
        frames = content if isinstance(content, list) else [content]
        if not frames:
            raise InvalidInput('body: got an empty list; send a frame, such as {"obs": {...}}')
        self._count = len(frames)
        self.seq = _seq_of(frames[-1])
        if self._owed is not None:
            raise self._owed[1]
        predictions = horde.feed(frames)
        self.run = frames[-1].get("run") or self.run
        reply: dict[str, Any] = {"seq": self.seq, "step": predictions.step}
        if predictions.novelty is not None:
            reply["novelty"] = predictions.novelty
        reply |= verdict_of(predictions)
        if predictions.resent:
            reply["resent"] = True
        if self._watch:
            answers = Answers.take(horde, predictions, horde.select(self._watch), self._actions)
            sent = self._names_sent
            reply |= answers.fields(
                self._packed, sent is not answers.names and sent != answers.names
            )
            self._names_sent = answers.names
        return reply


def _seq_of(frame: Any) -> int | None:
    """The number by which the sender knows this frame, even if the frame is then refused."""
    seq = frame.get("seq") if isinstance(frame, dict) else None
    return seq if type(seq) is int and abs(seq) < 2**63 else None


@router.post("/frames", **call("Acknowledgement", Conflict, StorageError, body="Frames"))
async def send_frames(
    request: Request, service: Shared, watch: Watch = None, actions: Actions = False
) -> Response:
    """Learn from one frame or a list, all or none, and answer for the last."""
    body = await Body.of(request)
    await service.writer_lock.wait_until_free()
    form = replies.reply_format(request.headers)
    return replies.respond(await Exchange(service, watch, actions).answer(body, form), form)


@router.websocket("/stream")
async def stream(
    socket: WebSocket,
    service: Shared,
    watch: Watch = None,
    actions: Actions = False,
    packed: bool = False,
    resends: bool = False,
    run: Annotated[str | None, Query(min_length=1)] = None,
) -> None:
    service.owner.check_ready()
    exchange = Exchange(service, watch, actions, packed, resends)
    with suppress(WebSocketDisconnect):
        try:
            async with service.writer_lock.held_by(run, socket.state.connection) as writer:
                # Queued behind the last frame of the connection replaced, so it counts that one.
                hello = await service.owner.run(lambda horde: _hello(horde, watch), robot=True)
                await replies.accept(socket)
                await replies.send(socket, wire.encode(hello, Format.JSON), Format.JSON)
                # In a task of its own, or each message would resume every layer of middleware.
                await asyncio.create_task(_answer_messages(socket, exchange, writer, packed))
        except Replaced:
            with suppress(TimeoutError, RuntimeError):
                async with asyncio.timeout(_CLOSE_SECONDS):
                    await socket.close(REPLACED, "this run has connected again")


def _hello(horde: "Horde", watch: list[str] | None) -> dict[str, Any]:
    if watch:
        horde.select(watch)  # Searches the names now, rather than during the first frame.
    status = horde.status()
    return {key: status[key] for key in ("step", "next_seq", "run")}


async def _answer_messages(
    socket: WebSocket, exchange: Exchange, writer: Writer, packed: bool
) -> None:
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
        writer.run = exchange.run or writer.run
        await replies.send(socket, data, form)
