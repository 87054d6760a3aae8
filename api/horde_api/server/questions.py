"""Asking, listing, changing and removing questions."""

import asyncio
import io
from collections.abc import Generator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from fastapi import APIRouter, Depends, Query, Request, Response

from horde.errors import Conflict, OverBudget, StorageError, UnknownQuestion
from horde.questions.selection import Selection
from horde.schema import checks
from horde.spec.problems import problems
from horde_api.server import garbage, limits
from horde_api.server.openapi import call
from horde_api.server.parameters import Match, Name, Only, Sort, WhichRobot, Words
from horde_api.server.service import Body, Service, Shared

if TYPE_CHECKING:
    from horde import Horde

_BULK = 2000
_SLICE = 250

router = APIRouter(prefix="/v1", tags=["questions"])


@router.post(
    "/questions",
    **call("Registration", Conflict, OverBudget, statuses=(201, 200), body="Questions"),
)
async def add_questions(
    request: Request,
    service: Shared,
    backfill: Annotated[bool, Query(description="Learn from the recorded past too.")] = False,
) -> Response:
    """Ask one question or a list, all or none. Asking the same again changes nothing."""
    body = await Body.of(request)
    async with service.editing:
        with garbage.no_full_collections():
            result = await _register(service, body, backfill)
            if len(result["created"]) >= _BULK:
                garbage.freeze()
    service.announce_change()
    return await service.reply(request, result, 201 if result["created"] else 200)


async def _register(service: Service, body: Body, backfill: bool) -> dict[str, list[str]]:
    prepare = await service.owner.run(lambda horde: horde.prepare)
    # Not on the parser's thread: a long list of frames would wait there while kernels compile.
    questions = await asyncio.to_thread(lambda: prepare(body.decode()))
    slices = await service.owner.run(lambda horde: horde.add_gradually(questions, backfill))
    # Each slice is a job of its own, so that the robot's frames get in between.
    while (result := await service.owner.run(lambda _: next(slices))) is None:
        pass
    return result


@dataclass
class Listing:
    """Which questions a list holds, and in which order."""

    match: Match = None
    limit: Annotated[int, Query(ge=0, le=limits.PAGE)] = 1000
    offset: Annotated[int, Query(ge=0, lt=2**31)] = 0
    sort: Sort = None
    search: Words = ""
    only: Only = None
    robot: WhichRobot = None

    async def read(self, service: Service, key: str) -> dict[str, Any]:
        """Return the page, with the `names` alone or the whole `questions`."""

        def page(horde: "Horde", selection: Selection) -> Generator[None, None, dict[str, Any]]:
            order = self.limit, self.offset, self.sort, self.only
            total, names = horde.page(selection, *order, robot=self.robot)
            if key == "names":
                return {"total": total, key: names}
            questions = horde.describe(names[:_SLICE], robot=self.robot)
            for start in range(_SLICE, len(names), _SLICE):
                yield
                questions += horde.describe(names[start : start + _SLICE], robot=self.robot)
            return {"total": total, key: questions}

        if self.sort in ("name", "-name"):  # Ranking many names is slow: the robot must not wait.
            roster = await service.owner.run(lambda horde: horde.roster)
            await service.parse(lambda: roster.alphabetical_rank)
        return await service.read(service.selector.search(self.match, self.search), page)


@router.get("/questions", **call("QuestionPage"))
async def list_questions(
    request: Request, service: Shared, listing: Annotated[Listing, Depends()]
) -> Response:
    """A page of questions with their measures, in the order asked unless sorted."""
    return await service.reply(request, await listing.read(service, "questions"))


@router.get("/names", **call("NamePage"))
async def list_names(
    request: Request, service: Shared, listing: Annotated[Listing, Depends()]
) -> Response:
    """The same list with only the names, to keep an order while the measures move."""
    return await service.reply(request, await listing.read(service, "names"))


@router.post("/check", **call("Problems", body="Draft"))
async def check_question(request: Request, service: Shared) -> Response:
    """What is wrong with each field of one question, taken by itself. Nothing is asked."""
    fields = await _fields(request, service)
    spec = await service.owner.run(lambda horde: horde.parsed_spec)
    return await service.reply(
        request, {"problems": await service.parse(lambda: problems(fields, spec))}
    )


@router.get("/questions/{name}", **call("QuestionState"))
async def read_question(
    request: Request, service: Shared, name: Name, robot: WhichRobot = None
) -> Response:
    """A question's fields, its status, and how good its answer is."""
    question = await service.owner.run(lambda horde: horde.question(name, robot=robot))
    return await service.reply(request, question)


@router.patch(
    "/questions/{name}",
    **call("QuestionState", Conflict, StorageError, body="Changes", freeze={"frozen": True}),
)
async def change_question(request: Request, service: Shared, name: Name) -> Response:
    """Change a question's step sizes, safeguards or interval, freeze it, or restart it."""
    changes = await _fields(request, service)
    await _prepare_update(service, changes)
    question = await service.owner.run(lambda horde: horde.update(name, **changes))
    service.announce_change()
    return await service.reply(request, question)


@router.patch(
    "/questions",
    **call("QuestionPage", UnknownQuestion, Conflict, StorageError, body="NamedChanges"),
)
async def change_questions(request: Request, service: Shared) -> Response:
    """Make the same change to each question in `names`, all or none."""
    changes = await _fields(request, service)
    names = _names(changes.pop("names", None))
    await _prepare_update(service, changes)
    questions = await service.owner.run(lambda horde: horde.update(names, **changes))
    service.announce_change()
    return await service.reply(request, {"total": len(questions), "questions": questions})


async def _prepare_update(service: Service, changes: dict[str, Any]) -> None:
    await asyncio.to_thread(await service.owner.run(lambda horde: horde.prepare_update), changes)


@router.delete("/questions/{name}", **call(None, Conflict, StorageError, statuses=(204,)))
async def remove_question(service: Shared, name: Name) -> Response:
    """Remove a question and what it has learned."""
    return await _remove(service, [name])


@router.delete(
    "/questions",
    **call(None, UnknownQuestion, Conflict, StorageError, statuses=(204,), body="Names"),
)
async def remove_questions(request: Request, service: Shared) -> Response:
    """Remove the questions in `names`, all or none. They may refer to each other."""
    body = checks.mapping("body", await _fields(request, service), ["names"])
    return await _remove(service, _names(body.get("names")))


async def _remove(service: Service, names: list[str]) -> Response:
    async with service.editing:
        await service.owner.run(lambda horde: horde.remove(names))
    service.announce_change()
    return Response(status_code=204)


async def _fields(request: Request, service: Service) -> dict[str, Any]:
    fields = await service.decode(await Body.of(request))
    if not isinstance(fields, dict) or not all(isinstance(key, str) for key in fields):
        raise checks.refusal("body", "a map of fields", fields)
    return fields


def _names(names: Any) -> list[str]:
    if not isinstance(names, list):
        raise checks.refusal("names", "a list of questions' names", names)
    return names


@router.get("/questions/{name}/weights", **call("application/octet-stream", Conflict))
async def read_weights(service: Shared, name: Name, robot: WhichRobot = None) -> Response:
    """θ as a `.npy` file: [actions, features] or [features]."""
    weights = await service.owner.run(lambda horde: horde.weights(name, robot=robot))
    file = io.BytesIO()
    await asyncio.to_thread(np.save, file, weights, allow_pickle=False)
    return Response(file.getvalue(), media_type="application/octet-stream")


@router.get("/questions/{name}/history", **call("History", Conflict))
async def read_history(
    request: Request,
    service: Shared,
    name: Name,
    after: Annotated[int | None, Query(ge=0, lt=2**62, description="Only later steps.")] = None,
    robot: WhichRobot = None,
) -> Response:
    """Recent predictions with the signals that followed, and a coarse learning curve."""
    history = await service.owner.run(lambda horde: horde.history(name, after, robot=robot))
    return await service.reply(request, history)
