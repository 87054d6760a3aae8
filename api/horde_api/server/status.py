"""The service's own state: health, status, metrics, the spec and checkpoints."""

import asyncio
import time
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from horde.errors import Conflict, StorageError
from horde_api.server.metrics import Scrape
from horde_api.server.openapi import call, document
from horde_api.server.parameters import Watch, WhichRobot
from horde_api.server.refusals import Refusal
from horde_api.server.service import Service, Shared

if TYPE_CHECKING:
    from horde import Horde

_STUDY_POLL_SECONDS = 0.02

router = APIRouter(tags=["service"])


@router.get("/healthz", **call("Health"))
async def read_health(request: Request, service: Shared) -> Response:
    """The process is alive. Answers during warm-up and recovery too."""
    return await service.reply(request, {"status": "alive"})


@router.get("/readyz", **call("Health"))
async def read_readiness(request: Request, service: Shared) -> Response:
    """The kernels are compiled and the data folder is recovered and still there."""
    service.owner.check_ready()
    if failure := service.owner.failure():
        raise Refusal(503, failure)
    return await service.reply(request, {"status": "ready"})


@router.get("/v1/access", **call("Access"))
async def read_access(request: Request, service: Shared) -> Response:
    """Whether a token is needed, and what the one sent allows."""
    required = request.app.state.access.token is not None
    level = request.state.level.name.lower()
    return await service.reply(request, {"token_required": required, "access": level})


@router.get("/v1/status", **call("Status"))
async def read_status(request: Request, service: Shared, robot: WhichRobot = None) -> Response:
    """The stream, the questions in sum, memory and storage."""
    return await service.reply(request, await _status(service, robot))


async def _status(service: Service, robot: str | None = None) -> dict[str, Any]:
    def gather(horde: "Horde") -> dict[str, Any]:
        return {**horde.status(robot=robot), "summary": horde.summary(robot=robot)}

    status = await service.owner.run(gather)
    own = {"latency_ms": service.metrics.latency_ms(), "readers": service.readers}
    return status | _link(service, robot) | own


def _link(service: Service, robot: str | None) -> dict[str, Any]:
    """Return how a robot is heard, or with None the best heard of all."""
    heard, connected = service.last_frame_at, service.writers.by_robot
    last = max(heard.values(), default=None) if robot is None else heard.get(robot or None)
    return {
        "frame_age": None if last is None else round(time.monotonic() - last, 3),
        "robot_connected": bool(connected) if robot is None else (robot or None) in connected,
    }


@router.get("/metrics", **call("text/plain"))
async def read_metrics(service: Shared, watch: Watch = None) -> Response:
    """For Prometheus."""
    try:
        scrape = await _scrape(service, watch)
    except Refusal:
        scrape = None
    ready = scrape is not None and service.owner.failure() is None
    text = await asyncio.to_thread(service.metrics.render, scrape, ready)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


async def _scrape(service: Service, watch: list[str] | None) -> Scrape:
    status = await _status(service)
    scrape = await service.read(watch or [], partial(Scrape.take, status=status))
    for robot, own in scrape.robots.items():
        own |= _link(service, robot if status["robots"] else None)
    return scrape


@router.get("/v1/spec", **call("Spec"))
async def read_spec(
    request: Request,
    service: Shared,
    questions: Annotated[bool, Query(description="False leaves its questions out.")] = True,
) -> Response:
    """The spec that the server was started with."""
    spec = await service.owner.run(lambda horde: horde.parsed_spec)
    if not questions:
        spec = replace(spec, questions=[])
    return await service.reply(request, await asyncio.to_thread(spec.to_dict))


@router.get("/openapi.json", include_in_schema=False)
async def read_openapi(request: Request, service: Shared) -> Response:
    spec = await service.owner.run(lambda horde: horde.parsed_spec)
    return await service.reply(request, await asyncio.to_thread(document, request.app, spec))


@router.post("/v1/study", **call("Study", StorageError))
async def study(request: Request, service: Shared) -> Response:
    """Study all that is remembered now, and answer once the answers rest on it."""
    await service.owner.run(lambda horde: horde.begin_study())
    while (state := await service.owner.run(lambda horde: horde.finish_study())) is None:
        await asyncio.sleep(_STUDY_POLL_SECONDS)
    service.announce_change()
    return await service.reply(request, state)


@router.post("/v1/checkpoint", **call("Checkpoint", Conflict, StorageError))
async def save_checkpoint(request: Request, service: Shared) -> Response:
    """Save now, and answer once it is on disk. Frames are learned meanwhile."""
    saving = await service.owner.run(lambda horde: horde.begin_checkpoint())
    return await service.reply(request, await asyncio.shield(asyncio.wrap_future(saving)))
