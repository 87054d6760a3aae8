"""Reading predictions: once, for a supposed observation, or as they change."""

import asyncio
import time
from collections.abc import Generator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any
from weakref import WeakValueDictionary

from fastapi import APIRouter, Query, Request, Response, WebSocket, WebSocketDisconnect

from horde.errors import UnknownRobot
from horde.questions.selection import Selection
from horde_api.server import limits, replies
from horde_api.server.alarms import verdict_of
from horde_api.server.answers import Answers
from horde_api.server.openapi import call
from horde_api.server.parameters import Actions, Match, WhichRobot
from horde_api.server.refusals import Refusal
from horde_api.server.service import Body, Service, Shared
from horde_api.server.suppositions import supposed
from horde_api.server.wire import Format

if TYPE_CHECKING:
    from horde import Horde

REMOVED = 4004
_RECHECK_SECONDS = 0.5
"""For changes that no request announces, such as the end of a backfill."""
_SHARE_SECONDS = 0.05

router = APIRouter(prefix="/v1", tags=["predictions"])


@router.get("/predictions", **call("Predictions"))
async def read_predictions(
    request: Request,
    service: Shared,
    match: Match = None,
    actions: Actions = False,
    robot: WhichRobot = None,
) -> Response:
    """The predictions at the newest frame."""
    answers = await service.read(
        match, partial(Answers.take_in_turns, actions=actions, robot=robot)
    )
    return await service.reply(request, answers.fields())


@router.post("/predictions", **call("Supposed", body="Supposition"))
async def suppose(
    request: Request,
    service: Shared,
    match: Match = None,
    actions: Actions = False,
    robot: WhichRobot = None,
) -> Response:
    """The predictions if the robot sensed `obs` next, and then did `action`. Nothing is learned.

    If either is a list of candidates, every number in the reply is a list too.
    """
    content = await service.decode(await Body.of(request))
    return await service.reply(request, await supposed(service, content, match, actions, robot))


class View:
    """One step as some readers want it, encoded once for all of them."""

    def __init__(self, latest: dict[str, Any], answers: Answers) -> None:
        self.latest = latest
        self.answers = answers
        self.encoded: dict[bool, bytes] = {}


class Feed:
    """The newest view for one choice of questions. It keeps no others, so a slow reader skips."""

    def __init__(
        self,
        service: Service,
        match: list[str] | None,
        actions: bool,
        packed: bool,
        robot: str | None,
    ) -> None:
        self.form = Format.MSGPACK if packed else Format.JSON
        self._service = service
        self._search = service.selector.search(match)
        self._actions = actions
        self._packed = packed
        self._robot = robot
        self._turn = asyncio.Lock()
        self._view: View | None = None
        self._taken_at = 0.0
        self._change = service.changed

    async def newest(self, max_age: float) -> tuple[View, asyncio.Event]:
        """A view that is current or younger than `max_age`, and an event set once it is neither."""
        async with self._turn:
            allowed = max_age if self._change.is_set() else _RECHECK_SECONDS
            if self._view is None or time.monotonic() - self._taken_at >= allowed:
                change = self._service.changed
                view = await self._service.read(self._search, self._take)
                self._change, self._taken_at = change, time.monotonic()
                is_same = self._view and view.latest.get("alarm") == self._view.latest.get("alarm")
                if not (is_same and self._view and view.answers.same_as(self._view.answers)):
                    self._view = view
            return self._view, self._change

    def _take(self, horde: "Horde", selection: Selection) -> Generator[None, None, View]:
        robot = self._robot
        latest = horde.latest(robot=robot) | verdict_of(horde.current(robot=robot))
        answers = yield from Answers.take_in_turns(horde, selection, self._actions, robot)
        return View(latest, answers)

    async def encoded(self, view: View, previous: View | None) -> bytes:
        with_names = self._packed and (
            previous is None
            or (
                previous.answers.names is not view.answers.names
                and previous.answers.names != view.answers.names
            )
        )
        async with self._turn:
            if with_names not in view.encoded:
                message = view.latest | view.answers.fields(self._packed, with_names)
                view.encoded[with_names] = await self._service.encode(message, self.form)
        return view.encoded[with_names]


_feeds: WeakValueDictionary[tuple[Any, ...], Feed] = WeakValueDictionary()


@router.websocket("/watch")
async def watch(
    socket: WebSocket,
    service: Shared,
    match: Match = None,
    hz: Annotated[float, Query(gt=0, le=limits.READER_HZ)] = 10.0,
    actions: Actions = False,
    packed: bool = False,
    robot: WhichRobot = None,
) -> None:
    if service.readers >= limits.READERS:
        raise Refusal(429, f"{limits.READERS} readers are connected, which is the limit")
    key = service, match and tuple(match), actions, packed, robot
    feed = _feeds.setdefault(key, Feed(service, match, actions, packed, robot))
    service.readers += 1
    try:
        await feed.newest(0)  # Whatever refuses this reader does so before the handshake.
        await replies.accept(socket)
        async with asyncio.TaskGroup() as tasks:
            sending = tasks.create_task(_keep_sending(socket, service, feed, 1 / hz))
            while (await socket.receive())["type"] == "websocket.receive":
                pass
            sending.cancel()
    finally:
        service.readers -= 1


async def _keep_sending(socket: WebSocket, service: Service, feed: Feed, period: float) -> None:
    sent: View | None = None
    with suppress(WebSocketDisconnect, Refusal):  # The reader has left, or the server is leaving.
        while True:
            began = time.monotonic()
            try:
                view, change = await feed.newest(min(period / 2, _SHARE_SECONDS))
            except UnknownRobot:
                return await replies.close(socket, REMOVED, "the robot has been removed")
            if view is sent:
                await asyncio.sleep(min(period / 2, _SHARE_SECONDS) if change.is_set() else 0)
            else:
                data = await feed.encoded(view, sent)
                await replies.send(socket, data, feed.form)
                sent = view
                fair_share = len(data) * service.readers / limits.READER_BYTES_PER_SECOND
                await asyncio.sleep(began + max(period, fair_share) - time.monotonic())
            await service.wait_for(change, _RECHECK_SECONDS)
