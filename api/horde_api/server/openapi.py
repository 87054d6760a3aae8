"""The OpenAPI document. A route declares only what its signature and the gate cannot tell."""

from copy import deepcopy
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Response

from horde.errors import HordeError, InvalidInput, UnknownQuestion
from horde.schema.json_schema import Schema
from horde.spec import Spec
from horde_api.server.access import Level
from horde_api.server.gate import level_needed
from horde_api.server.refusals import STATUS_CODES
from horde_api.server.schemas import ref, schemas_for
from horde_api.server.wire import Format

DESCRIPTION = """\
Questions about robots' futures, learned from their streams of frames.

Every JSON body may be `application/msgpack` instead, by `Content-Type` and `Accept`.
OpenAPI cannot describe the two WebSockets:
`/v1/stream` takes the bodies of `POST /v1/frames` and gives its replies, and
`/v1/watch` sends what `GET /v1/predictions` does, with the observation, as it changes.
"""
_JSON = Format.JSON.value


def call(
    reply: str | None,
    *refusals: type[HordeError],
    statuses: tuple[int, ...] = (200,),
    body: str | None = None,
    **examples: Any,
) -> dict[str, Any]:
    """The keywords for a route's decorator. `body` names a schema, `reply` one or a media type."""
    responses = {status: _response(status, reply) for status in statuses}
    responses |= {STATUS_CODES[kind]: _response(STATUS_CODES[kind]) for kind in refusals}
    extra = {}
    if body:
        shown = {"examples": {name: {"value": value} for name, value in examples.items()}}
        content = {_JSON: {"schema": ref(body), **(shown if examples else {})}}
        extra["requestBody"] = {"required": True, "content": content}
    route = {"status_code": statuses[0], "response_class": Response}
    return route | {"responses": responses, "openapi_extra": extra}


def _response(status: int, reply: str | None = "Error") -> Schema:
    content = {reply: {}} if reply and "/" in reply else {_JSON: {"schema": ref(reply or "")}}
    return {"description": HTTPStatus(status).phrase} | ({"content": content} if reply else {})


def document(app: FastAPI, spec: Spec) -> dict[str, Any]:
    """The whole document, whose example requests this very server accepts."""
    whole = deepcopy(app.openapi())
    components = whole.setdefault("components", {})
    schemas = components["schemas"] = components.get("schemas", {}) | schemas_for(spec)
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for path, operations in whole["paths"].items():
        for method, operation in operations.items():
            guarded = level_needed(method.upper(), path) > Level.NONE
            operation["security"] = [{"token": []}, {}] if guarded else []
            statuses = [403, 429, 503, *[401] * guarded]
            names = [each["name"] for each in operation.get("parameters", ())]
            if "name" in names or "robot" in names:
                statuses.append(STATUS_CODES[UnknownQuestion])
            if "parameters" in operation:
                statuses += [414, STATUS_CODES[InvalidInput]]
            if "requestBody" in operation:
                statuses += [400, 408, 413, 415, STATUS_CODES[InvalidInput]]
                content = operation["requestBody"]["content"][_JSON]
                body = schemas[content["schema"]["$ref"].rpartition("/")[2]]
                if "examples" in body:
                    content["example"] = body["examples"][0]
            operation["responses"] |= {str(status): _response(status) for status in statuses}
    return whole
