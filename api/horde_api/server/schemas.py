"""Bodies as JSON Schema. Those of requests are built from the tables that the parsers read."""

from horde.algorithms import ALGORITHMS
from horde.learners.protocol import BOUNDS, COUNTS, ESTIMATES, SIGNALS, STATUSES
from horde.schema.json_schema import Schema, of, optional, record
from horde.spec import Spec
from horde.spec.fields import CHANGEABLE, EXAMPLE, FIELDS, SWITCHES
from horde.stream.candidates import MAX_CANDIDATES
from horde.stream.fields import frame_schema
from horde_api.server.alarm_schemas import ALARM_SCHEMAS

MEASURES = {name: optional("number", meaning) for name, meaning in ESTIMATES.items()} | {
    name: optional("integer", meaning) for name, meaning in COUNTS.items()
}


def ref(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def _list(items: Schema) -> Schema:
    return of("array", items=items)


def _map(values: Schema, description: str) -> Schema:
    return of("object", description, additionalProperties=values)


def _one_or_each(one: Schema) -> Schema:
    """For a what-if: one value, or one for each candidate."""
    return {"anyOf": [one, _list(one) | {"minItems": 1, "maxItems": MAX_CANDIDATES}]}


def _one_or_many(name: str, example: object) -> Schema:
    return {"anyOf": [ref(name), _list(ref(name))], "examples": [example]}


_NUMBER, _NAMES = optional("number"), _list(of("string"))
_STEP = {"step": of("integer", "The number of frames accepted so far.")}
_HEADING = {
    "step": of("integer", "The number of this robot's frames accepted so far."),
    "robot": of("string", "Whose answers these are, if it has a name."),
}
_NOVELTY = optional("number", "How far the frame is from all that is remembered. 1 is the limit.")
_ANSWERS = _HEADING | {
    "novelty": _NOVELTY,
    "predictions": _map(_NUMBER, "By question; null if it has no answer."),
    **dict.fromkeys(BOUNDS, _map(_NUMBER, "By question, for those that have an `interval`.")),
    "q": _map(_map(_NUMBER, "By action."), "By question."),
    "best": _map(optional("string"), "By question, the action of the highest value."),
}
_VERDICT = {
    "anomaly": of(
        "number", "With --normal: how unusual the newest frames are. 1 is the threshold."
    ),
    "alarm": of("boolean", "With --normal: whether the anomaly is over 1."),
    "blame": optional("string", "With --normal: the sensor most to blame for the anomaly."),
}
_ACKNOWLEDGEMENT = {"seq": optional("integer"), "resent": of("boolean"), **_ANSWERS, **_VERDICT}
_STATE = {
    "name": FIELDS["name"],
    "status": {"enum": [*STATUSES, "backfilling"]},
    "note": optional("string", "Why the answer may not be trusted."),
    "trust": record({"kind": of("string"), "sentence": of("string", "Whether to believe it.")}),
    **{name: optional("number", meaning) for name, meaning in BOUNDS.items()},
    "backfill": record({"done": of("integer"), "total": of("integer")}),
}
_ALGORITHMS = [
    {"const": each.name, "description": each.summary, "x-settings": each.settings}
    for each in ALGORITHMS.values()
]
_ALGORITHM = {"algorithm": FIELDS["algorithm"] | {"oneOf": [*_ALGORITHMS, of("null")]}}

_SCHEMAS: dict[str, Schema] = {
    "Question": record(FIELDS | _ALGORITHM, "name", closed=True),
    "Questions": _one_or_many("Question", EXAMPLE),
    "Changes": record(CHANGEABLE | SWITCHES, closed=True),
    "NamedChanges": record({"names": _NAMES} | CHANGEABLE | SWITCHES, "names", closed=True),
    "Names": record({"names": _NAMES}, "names", closed=True),
    "Error": record(
        {
            "detail": of("string", "The field, what arrived, and what would work."),
            "field": of("string", "The question's field at fault, where there is one."),
            "next_seq": of("integer", "The number to go on from, if a frame's was taken."),
        },
        "detail",
    ),
    "Measures": record(MEASURES),
    "QuestionState": record(_STATE, "name status")
    | {"allOf": [ref("Measures")], "description": "With its fields, and their defaults."},
    "QuestionPage": record(
        {"total": of("integer"), "questions": _list(ref("QuestionState"))}, "total questions"
    ),
    "NamePage": record({"total": of("integer"), "names": _NAMES}, "total names"),
    "Draft": of("object", "A question, which may be wrong in any way.", examples=[EXAMPLE]),
    "Problems": record({"problems": _map(of("string"), "By field, or `field.part`.")}, "problems"),
    "Registration": record({"created": _NAMES, "existing": _NAMES}, "created existing"),
    "History": record(
        dict.fromkeys(("step", "time", "arrived", "prediction", *BOUNDS, *SIGNALS), _list(_NUMBER))
        | {"novelty": _list(_NOVELTY)}
        | {"curve": _map(_list(_NUMBER), "The errors, now and then since the start.")}
    ),
    "Predictions": record(_ANSWERS, "step predictions"),
    "Supposed": record(
        _HEADING
        | {
            "predictions": _map(_one_or_each(_NUMBER), "By question; null if it has no answer."),
            **dict.fromkeys(BOUNDS, _map(_one_or_each(_NUMBER), "For those with an `interval`.")),
            "novelty": _one_or_each(_NOVELTY),
            "q": _map(_map(_one_or_each(_NUMBER), "By action."), "By question."),
            "best": _map(_one_or_each(optional("string")), "By question."),
        },
        "step predictions",
    ),
    "Acknowledgement": record(
        _ACKNOWLEDGEMENT
        | {
            "robots": _list(record(_ACKNOWLEDGEMENT, "seq step"))
            | {"description": "With `each`: the same at each robot's last frame in the list."}
        },
        "seq step",
    ),
    "Robot": record(
        {
            "name": optional("string", "Null for the robot whose frames give none."),
            "step": _HEADING["step"],
            "run": optional("string", "That of its newest frame."),
            "next_seq": of("integer", "The number that is expected next in that run."),
            "time": optional("number", "That of its newest frame."),
            "silent_for": optional("number", "Seconds; null if it has not sent since the start."),
            "connected": of("boolean", "Whether a socket is open for it."),
            "novelty": _NOVELTY,
            "anomaly": optional("number", _VERDICT["anomaly"]["description"]),
            "alarm": optional("boolean", _VERDICT["alarm"]["description"]),
            "blame": _VERDICT["blame"],
            "score": optional("number", "The median of its questions' scores."),
            "note": optional("string", "What is amiss with its frames."),
        },
        "name step",
    ),
    "Robots": record({"robots": _list(ref("Robot"))}, "robots"),
    "Status": record(
        _STEP
        | {"questions": of("integer"), "study": ref("Study"), "novelty": _NOVELTY, "notes": _NAMES}
        | {
            "robots": of("integer", "How many robots have sent."),
            "study_progress": optional("number", "From 0 to 1, while a study is under way."),
            "study_age": optional("number", "Seconds since the last study landed."),
            "remember": of("integer", "The most frames that the memory holds."),
        }
        | _VERDICT,
        "step questions",
    ),
    "Spec": record({"rate_hz": of("number"), "sensors": of("object")}, "rate_hz"),
    "Study": record(
        {
            "remembered": of("integer", "The frames in the memory."),
            "step": of("integer", "The step up to which the present answers were studied."),
            "running": of("boolean", "Whether a study is under way."),
        },
        "remembered step running",
    ),
    "Checkpoint": record(_STEP, "step"),
    "Access": record({"token_required": of("boolean"), "access": of("string")}, "access"),
    "Health": record({"status": of("string")}, "status"),
}


def schemas_for(spec: Spec) -> dict[str, Schema]:
    """Every schema that the calls refer to, with this stream's sensors and actions."""
    frame = frame_schema(spec)
    [example] = frame["examples"]
    obs, action = (frame["properties"][name] for name in ("obs", "action"))
    action = action | {"description": "What to do once after `obs`, before the question's policy."}
    fields = {"obs": _one_or_each(obs), "action": _one_or_each(action)}
    examples = [{"obs": example["obs"]}]
    if "action" in example:
        examples.append({"obs": example["obs"], "action": [example["action"]]})
    return _SCHEMAS | {
        **ALARM_SCHEMAS,
        "Frame": frame,
        "Frames": _one_or_many("Frame", example),
        "Supposition": record(fields, "obs", closed=True) | {"examples": examples},
    }
