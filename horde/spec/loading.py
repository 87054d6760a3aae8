"""Build a `Spec` from a file or a map."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

from horde.errors import InvalidInput
from horde.expressions import terms
from horde.expressions.parser import Parser
from horde.features.lists import FeatureList, default_source, parse_features
from horde.schema import checks
from horde.schema.sensors import parse_actions, parse_parts, parse_sensors
from horde.spec.files import read_yaml
from horde.spec.parsing import parse_questions
from horde.spec.references import check_references
from horde.spec.spec import Spec

FIELDS = ("rate_hz", "max_gap", "sensors", "actions", "features", "questions", "log", "remember")
LEAST_REMEMBERED, MOST_REMEMBERED = 256, 1 << 18


def load_spec(source: Mapping[str, Any] | str | PathLike[str] | Spec) -> Spec:
    """Return the spec in a map, or in the YAML or JSON file at a path."""
    if isinstance(source, Spec):
        return source
    if not isinstance(source, str | PathLike):
        return _parse(source)
    raw = read_yaml(source)
    try:
        return _parse(raw)
    except InvalidInput as error:
        raise InvalidInput(f"{source}: {error}") from None


def _parse(raw: object) -> Spec:
    if not isinstance(raw, Mapping):
        raise checks.refusal("spec", "a map with `rate_hz`, `sensors` and `questions`", raw)
    given = {
        key: value if key == "questions" else checks.plain(key, value)
        for key, value in checks.mapping("spec", raw, FIELDS).items()
        if value is not None
    }
    if "rate_hz" not in given:
        raise InvalidInput("rate_hz: is required; give the frames per second, as in `rate_hz: 10`")
    rate_hz = checks.positive("rate_hz", given["rate_hz"])
    sensors = parse_sensors(given.get("sensors", {}))
    actions, parts = parse_actions(given.get("actions")), parse_parts(given.get("actions"))
    features = checks.mapping("features", given.get("features", {}))
    spec = Spec(
        rate_hz=rate_hz,
        max_gap=checks.positive("max_gap", given.get("max_gap", 5 / rate_hz)),
        sensors=sensors,
        actions=actions,
        parts=parts,
        features=_feature_sets(features, Parser(sensors, actions, parts=parts)),
        implicit_default="default" not in features,
        log=dict(checks.mapping("log", given.get("log", {}))),
        remember=_remember(given["remember"]) if "remember" in given else None,
    )
    spec.questions.extend(parse_questions(given.get("questions", []), spec))
    check_references(spec.questions, {})
    return spec


def _remember(frames: Any) -> int:
    """0 is for none. Any other number must be enough to study."""
    return checks.whole("remember", frames, 0 if frames == 0 else LEAST_REMEMBERED, MOST_REMEMBERED)


def _feature_sets(raw: Mapping[str, Any], parser: Parser) -> dict[str, FeatureList]:
    sources = {"default": default_source(parser.sensors), **raw}
    sets = {
        checks.label("features", name): parse_features(f"features.{name}", source, parser)
        for name, source in sources.items()
    }
    if "default" not in raw:
        numeric = (each for each in parser.sensors.values() if each.kind in ("number", "array"))
        unranged = tuple(terms.sensor(each.name, each.size) for each in numeric if not each.range)
        sets["default"] = replace(sets["default"], unranged=unranged)
    return sets
