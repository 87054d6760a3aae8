"""Listing the robots, and removing one."""

from typing import Annotated

from fastapi import APIRouter, Path, Request, Response

from horde.errors import Conflict, StorageError
from horde_api.server.openapi import call
from horde_api.server.service import Shared

router = APIRouter(prefix="/v1", tags=["robots"])


@router.get("/robots", **call("Robots"))
async def list_robots(request: Request, service: Shared) -> Response:
    """The robots that have sent, in order of arrival, and how each is doing."""
    robots = await service.owner.run(lambda horde: horde.robots())
    connected = service.writers.by_robot
    listed = [robot | {"connected": robot["name"] in connected} for robot in robots]
    return await service.reply(request, {"robots": listed})


@router.delete("/robots/{name:path}", **call(None, Conflict, StorageError, statuses=(204,)))
async def remove_robot(
    service: Shared, name: Annotated[str, Path(description="Percent-encoded.", examples=["r2"])]
) -> Response:
    """Drop a robot's sequence, histories and scores. What it has taught `auto` stays."""
    await service.writers.wait_until_free([name or None], advice="stop it, and then remove it")
    await service.owner.run(lambda horde: horde.remove_robot(name))
    service.last_frame_at.pop(name or None, None)
    service.announce_change()
    return Response(status_code=204)
