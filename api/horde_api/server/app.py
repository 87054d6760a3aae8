"""The web application: its routes, behind the gate, with one shape for every error."""

from collections.abc import Iterable
from importlib.metadata import version

from fastapi import APIRouter, FastAPI, Response, WebSocket
from fastapi.exceptions import RequestValidationError, WebSocketRequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection

from horde.errors import HordeError
from horde.schema.checks import shown
from horde_api import dashboard
from horde_api.server import (
    alarm_routes,
    frames,
    models,
    openapi,
    predictions,
    questions,
    robots,
    status,
)
from horde_api.server.access import Access
from horde_api.server.gate import Gate
from horde_api.server.owner import Owner
from horde_api.server.refusals import Refusal, without_traceback
from horde_api.server.replies import refuse
from horde_api.server.service import Service


def create_app(owner: Owner, access: Access, routers: Iterable[APIRouter] = ()) -> FastAPI:
    """The application that `Server` runs. Extra routers find the owner in `app.state.owner`."""
    app = FastAPI(
        title="Horde",
        version=version("gvf-horde"),
        description=openapi.DESCRIPTION,
        # Without its own document FastAPI also leaves out its pages, which load from a CDN.
        openapi_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.owner = owner
    app.state.access = access
    app.state.service = Service(owner)
    own = questions, frames, predictions, robots, status, models, dashboard, alarm_routes
    for router in (*(each.router for each in own), *routers):
        app.include_router(router)
    app.add_api_websocket_route("/{path:path}", _no_such_socket)
    app.add_middleware(Gate, access=access)
    for kind in (
        HordeError,
        HTTPException,
        RequestValidationError,
        WebSocketRequestValidationError,
        ClientDisconnect,
    ):
        app.add_exception_handler(kind, _refuse)
    app.add_exception_handler(Exception, _internal_error)
    return app


async def _no_such_socket(socket: WebSocket) -> None:
    """Starlette would answer 403, which here means a foreign page."""
    raise Refusal(404, f"WS {socket.url.path}: Not Found; connect to /v1/stream or /v1/watch")


async def _refuse(connection: HTTPConnection, error: Exception) -> Response:
    response = refuse(connection.headers, _as_refusal(connection, error))
    if isinstance(error, HTTPException):
        response.headers.update(error.headers or {})
    return response


def _as_refusal(connection: HTTPConnection, error: Exception) -> HordeError:
    if isinstance(error, HordeError):
        return without_traceback(error)
    if isinstance(error, HTTPException):
        call = f"{connection.scope['method']} {connection.scope['path']}"
        return Refusal(error.status_code, f"{call}: {error.detail}; /openapi.json lists the calls")
    if isinstance(error, RequestValidationError | WebSocketRequestValidationError):
        problems = (
            f"{problem['loc'][-1]}: got {shown(problem.get('input'))}; {problem['msg']}"
            for problem in error.errors()
        )
        return Refusal(422, ". ".join(problems))
    return Refusal(400, "body: the connection closed before all of it had arrived")


async def _internal_error(connection: HTTPConnection, error: Exception) -> Response:
    return refuse(connection.headers, Refusal(500, "a fault in the server; its log has the cause"))
