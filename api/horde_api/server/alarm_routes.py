"""Listing alarms, and marking them."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response

from horde.errors import Conflict, StorageError, UnknownAlarm
from horde.schema import checks
from horde_api.server import wire
from horde_api.server.openapi import call
from horde_api.server.replies import reply_format, respond
from horde_api.server.service import Body, Shared

router = APIRouter(prefix="/v1", tags=["alarms"])

AlarmId = Annotated[int, Path(ge=0, lt=2**31, examples=[1])]


@router.get("/alarms", **call("Alarms"))
async def list_alarms(
    request: Request,
    service: Shared,
    limit: Annotated[int | None, Query(ge=0, lt=2**31, description="All if absent.")] = None,
    robot: Annotated[str | None, Query(description="Only this robot's. All if absent.")] = None,
) -> Response:
    """The alarms that are kept, newest first."""
    alarms = await service.owner.run(lambda horde: horde.alarms(limit=limit, robot=robot))
    form = reply_format(request.headers)
    data = await asyncio.to_thread(wire.encode_list, alarms, form, service.owner.give_way)
    return respond(data, form)


@router.get("/alarms/{id}", **call("AlarmPlots", UnknownAlarm))
async def read_alarm(request: Request, service: Shared, id: AlarmId) -> Response:
    """An alarm, with the blamed sensors' readings and what was expected of them."""
    return await service.reply(request, await service.owner.run(lambda horde: horde.alarm(id)))


@router.patch(
    "/alarms/{id}",
    **call(
        "Alarm", UnknownAlarm, Conflict, StorageError, body="Mark", seen={"state": "acknowledged"}
    ),
)
async def change_alarm(request: Request, service: Shared, id: AlarmId) -> Response:
    """Acknowledge an alarm or mark it normal. Any other state takes that mark back."""
    body = checks.mapping("body", await service.decode(await Body.of(request)), ["state"])
    state = body.get("state", "")
    alarm = await service.owner.run(lambda horde: horde.update_alarm(id, state=state))
    service.announce_change()
    return await service.reply(request, alarm)
