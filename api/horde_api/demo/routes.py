"""The demo's additions to the API: see the arena, and move things in it."""

from functools import partial
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, ConfigDict, Field

from horde import Horde
from horde.errors import Conflict
from horde_api.demo import world
from horde_api.demo.robot import Driver, Robot
from horde_api.demo.trials import SEEKER

COLUMNS, ROWS = 24, 16


class Lamp(BaseModel):
    model_config = ConfigDict(extra="forbid")
    x: float = Field(ge=0, le=world.WIDTH, examples=[0.6])
    y: float = Field(ge=0, le=world.HEIGHT, examples=[0.4])


class Driving(BaseModel):
    model_config = ConfigDict(extra="forbid")
    driver: Driver


async def can_seek(request: Request) -> bool:
    """Whether the question that steers the robot to the light is still there."""
    return bool(await request.app.state.owner.run(lambda horde: horde.select(SEEKER).names))


async def describe(robot: Robot, request: Request) -> dict[str, Any]:
    if not (has_seeker := await can_seek(request)):
        robot.driver = "wander"
    state, lamp = robot.state, robot.lamp
    return {
        "width": world.WIDTH,
        "height": world.HEIGHT,
        "lamp": {"x": lamp[0], "y": lamp[1]},
        "driver": robot.driver,
        "can_seek": has_seeker,
        "trail": robot.trail,
        "robot": {
            "x": float(state.x),
            "y": float(state.y),
            "heading": float(state.heading),
            "radius": world.RADIUS,
            "bump": bool(state.bump),
            "beams": world.sense(state, lamp)["sonar"].tolist(),
        },
    }


def row_of_readings(row: int, heading: float, lamp: world.Point) -> list[dict[str, Any]]:
    """Return what the robot would sense in each cell of a row, or as near to it as it fits."""
    x = (np.arange(COLUMNS) + 0.5) * world.WIDTH / COLUMNS
    y = (row + 0.5) * world.HEIGHT / ROWS
    x = np.clip(x, world.RADIUS, world.WIDTH - world.RADIUS)
    y = np.clip(y, world.RADIUS, world.HEIGHT - world.RADIUS)
    return world.observe(world.placed(x, y, heading), lamp, rng=None)


def arena_router(robot: Robot) -> APIRouter:
    router = APIRouter(prefix="/v1/demo", tags=["demo"])

    @router.get("/arena")
    async def arena(request: Request) -> dict[str, Any]:
        """The arena's size, the lamp, and the robot's true pose, in metres and radians."""
        return await describe(robot, request)

    @router.get("/floor")
    async def floor(
        request: Request,
        question: str,
        heading: Annotated[float, Query(allow_inf_nan=False)] = 0.0,
    ) -> dict[str, Any]:
        """What a question would predict on a grid over the floor, in rows from y = 0 upwards."""

        def predict(horde: Horde, row: int) -> list[float | None]:
            horde.question(question)  # Refuses an unknown name, and so a pattern too.
            readings = row_of_readings(row, heading, robot.lamp)
            return [horde.suppose(obs, question)["predictions"][question] for obs in readings]

        # A row at a time, so that the robot's frames get in between.
        run = request.app.state.owner.run
        return {"predictions": [await run(partial(predict, row=row)) for row in range(ROWS)]}

    @router.put("/lamp")
    async def move_lamp(request: Request, lamp: Lamp) -> dict[str, Any]:
        """Hang the lamp over another spot."""
        robot.lamp = (lamp.x, lamp.y)
        return await describe(robot, request)

    @router.put("/driver")
    async def change_driver(request: Request, driving: Driving) -> dict[str, Any]:
        """Let the robot `wander` at random, or `seek` the light by its best action."""
        if driving.driver == "seek" and not await can_seek(request):
            raise Conflict(f"driver: {SEEKER} has been deleted, and it alone can seek the light")
        robot.driver = driving.driver
        return await describe(robot, request)

    return router
