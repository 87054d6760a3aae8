"""The bodies of the calls about alarms, as JSON Schema."""

from horde.alarms import STATES
from horde.schema.json_schema import Schema, of, optional, record

_LINE = of("array", items=optional("number"))
_STATE = {"enum": list(STATES), "description": "While `normal`, its like raises no alarm."}
_CULPRIT = {"sensor": of("string"), "symptom": of("string"), "detail": optional("string")}
_PLOT = {"title": of("string"), "range": _LINE, "readings": _LINE, "expected": _LINE}
_FIELDS = {
    "id": of("integer"),
    "robot": optional("string"),
    "start": of("number", "By the frames' `time`, or else by the server's clock."),
    "end": optional("number", "Null while it lasts."),
    "start_step": of("integer"),
    "end_step": optional("integer"),
    "peak": of("number", "Its greatest anomaly."),
    "blame": optional("string", "The sensor most to blame; null for a silence."),
    "symptom": of("string"),
    "state": _STATE,
    "raised": of("number", "When it began, by the server's clock."),
    "culprits": of("array", items=record(_CULPRIT, "sensor symptom")),
}
_PLOTS = {"steps": _LINE, "times": _LINE, "plots": of("array", items=record(_PLOT))}
_ALARM = record(_FIELDS, " ".join(_FIELDS))

ALARM_SCHEMAS: dict[str, Schema] = {
    "Alarm": _ALARM,
    "Alarms": of("array", items=_ALARM),
    "AlarmPlots": record(_FIELDS | _PLOTS, " ".join(_FIELDS | _PLOTS)),
    "Mark": record({"state": _STATE}, "state", closed=True),
}
