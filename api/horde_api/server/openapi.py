"""Each call's part of the OpenAPI document: what it takes, what it answers, and examples."""

from copy import deepcopy
from typing import Any

from fastapi import FastAPI, Response

from horde.spec import Spec
from horde_api.server.schemas import MEASURES, Schema, one_or_many, ref, schemas_for
from horde_api.server.wire import Format

DESCRIPTION = """\
Questions about a robot's future, learned from its stream of frames.

Every JSON body may be `application/msgpack` instead, by `Content-Type` and `Accept`.
OpenAPI cannot describe the two WebSockets:
`/v1/stream` takes the bodies of `POST /v1/frames` and gives its replies, and
`/v1/watch` sends what `GET /v1/predictions` does, with the observation, as it changes.
"""

_REFUSALS = {
    400: "The body cannot be decoded.",
    401: "The token is missing or wrong.",
    403: "A foreign Host or Origin, or the read token on a call that changes something.",
    404: "No question has this name.",
    408: "The body took too long to arrive.",
    409: "It clashes with what the server holds.",
    413: "The body is too large.",
    415: "The body is neither JSON nor msgpack.",
    422: "A field or a parameter is wrong.",
    429: "Too many requests are in progress.",
    503: "The server is starting or stopping.",
    507: "There is not enough memory or disk space.",
}
_ANY_CALL = (401, 403, 429, 503)
_ANY_BODY = (400, 408, 413, 415, 422)


def _content(schema: Schema, examples: dict[str, Any]) -> dict[str, Any]:
    shown = {"examples": {name: {"value": value} for name, value in examples.items()}}
    return {Format.JSON.value: {"schema": schema, **(shown if examples else {})}}


def _reply(description: str, schema: str, example: Any = None) -> dict[str, Any]:
    examples = {} if example is None else {"example": example}
    return {"description": description, "content": _content(ref(schema), examples)}


def _file(description: str, media_type: str) -> dict[str, Any]:
    return {"description": description, "content": {media_type: {}}}


def _call(
    replies: dict[int, Any],
    *refusals: int,
    body: Schema | None = None,
    needs_token: bool = True,
    **examples: Any,
) -> dict[str, Any]:
    """The keywords for a route's decorator."""
    codes = {*refusals, *(_ANY_CALL if needs_token else (403,)), *(_ANY_BODY if body else ())}
    extra: dict[str, Any] = {"security": [{"token": []}, {}] if needs_token else []}
    if body:
        extra["requestBody"] = {"required": True, "content": _content(body, examples)}
    return {
        "status_code": next(iter(replies)),
        "response_class": Response,
        "responses": replies | {code: _reply(_REFUSALS[code], "Error") for code in sorted(codes)},
        "openapi_extra": extra,
    }


def document(app: FastAPI, spec: Spec) -> dict[str, Any]:
    """The whole document, whose example requests this very server accepts."""
    whole = deepcopy(app.openapi())
    schemas = schemas_for(spec)
    components = whole.setdefault("components", {})
    components["schemas"] = components.get("schemas", {}) | schemas
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    bodies = {"questions": "Question", "frames": "Frame", "predictions": "Supposition"}
    for path, schema in bodies.items():
        content = whole["paths"][f"/v1/{path}"]["post"]["requestBody"]["content"]
        content[Format.JSON.value]["example"] = schemas[schema]["examples"][0]
    return whole


_NEXTING = {"name": "light@2s", "reward": "light", "horizon": 2, "average": True}
_STATE = _NEXTING | {"status": "learning", "prediction": 498.2, "error": 31.0, "support": 4200}
_ANSWERS = {"step": 42, "predictions": {"light@2s": 498.2}}

SORT: dict[str, Any] = {
    "description": "A leading `-` puts the largest first. Nulls come last.",
    "json_schema_extra": {
        "enum": [sign + key for key in ("name", "status", *MEASURES) for sign in ("", "-")]
    },
    "examples": ["-error"],
}
POST_QUESTIONS = _call(
    {
        201: _reply("Some are new.", "Registration", {"created": ["light@2s"], "existing": []}),
        200: _reply("All had been asked already.", "Registration"),
    },
    409,
    507,
    body=one_or_many("Question"),
)
GET_QUESTIONS = _call(
    {200: _reply("A page.", "QuestionPage", {"total": 1, "questions": [_STATE]})}, 422
)
GET_QUESTION = _call({200: _reply("The question.", "QuestionState", _STATE)}, 404, 422)
PATCH_QUESTION = _call(
    {200: _reply("The question, changed.", "QuestionState", _STATE)},
    404,
    409,
    507,
    body=ref("Changes"),
    freeze={"frozen": True},
    restart={"restart": True, "step_size": 0.02},
)
DELETE_QUESTION = _call({204: {"description": "Removed."}}, 404, 409, 422, 507)
GET_WEIGHTS = _call({200: _file("For `numpy.load`.", "application/octet-stream")}, 404, 409, 422)
GET_HISTORY = _call({200: _reply("One entry per step, in each list.", "History")}, 404, 409, 422)
POST_FRAMES = _call(
    {200: _reply("Logged and learned.", "Acknowledgement", {"seq": 41, **_ANSWERS})},
    409,
    507,
    body=one_or_many("Frame"),
)
GET_PREDICTIONS = _call({200: _reply("The predictions.", "Predictions", _ANSWERS)}, 422)
POST_PREDICTIONS = _call(
    {200: _reply("The predictions there.", "Predictions", _ANSWERS)},
    body=ref("Supposition"),
)
GET_STATUS = _call({200: _reply("The status.", "Status")})
GET_SPEC = _call({200: _reply("The spec.", "Spec")}, 422)
POST_CHECKPOINT = _call({200: _reply("Saved.", "Checkpoint")}, 409, 507)
GET_METRICS = _call({200: _file("In Prometheus's text format.", "text/plain")})
GET_HEALTH = _call({200: _reply("Alive.", "Health", {"status": "alive"})}, needs_token=False)
GET_READINESS = _call(
    {200: _reply("Ready.", "Health", {"status": "ready"})}, 503, needs_token=False
)
GET_ACCESS = _call(
    {200: _reply("What is allowed.", "Access", {"token_required": True, "access": "read"})},
    429,
    needs_token=False,
)
