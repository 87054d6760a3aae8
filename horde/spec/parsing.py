"""Turn questions as users write them into `Question`s."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from horde.algorithms import ALGORITHMS, named, stepwise_algorithm
from horde.algorithms.least_squares import AUTO
from horde.errors import InvalidInput
from horde.expressions import terms
from horde.expressions.parser import Parser
from horde.expressions.terms import ONE, ZERO, Term
from horde.features.lists import FeatureList, parse_features
from horde.schema import checks
from horde.schema.templates import Template, refuse_excess
from horde.spec.angles import as_a_turn
from horde.spec.fields import DEFAULTS, FIELDS
from horde.spec.question import Greedy, Question, Weights, invalid_question, parse_settings, tuning
from horde.spec.spec import Spec
from horde.spec.steering import paired, parse_steering

MAX_QUESTIONS = 200_000
MAX_SIGNAL = 3e38  # Signals reach the engine as float32.

_FIELDS = frozenset(FIELDS)
_NAME = re.compile(rf"(?!\.+\Z)[\w.@:\[\]-]{{1,{checks.MAX_NAME}}}")
_NOBODY: frozenset[str] = frozenset()
_YES_NO = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def parse_questions(
    raw: Mapping[str, Any] | Sequence[Mapping[str, Any]], spec: Spec
) -> list[Question]:
    """Check one question or a list, and expand templates. Safe to call from any thread."""
    entries = [raw] if isinstance(raw, Mapping) else raw
    if not isinstance(entries, list | tuple):
        raise checks.refusal("questions", "a question or a list of questions", raw)
    if len(entries) > MAX_QUESTIONS:
        raise InvalidInput(
            f"questions: {len(entries):,} are more than the limit of {MAX_QUESTIONS:,} at a time"
        )
    templates = [_template(position, entry) for position, entry in enumerate(entries)]
    refuse_excess("questions", templates, MAX_QUESTIONS)
    reader = _Reader(spec)
    reader.sample(templates)
    questions: dict[str, Question] = {}
    for position, template in enumerate(templates):
        for source in template:
            question = reader.question(position, source)
            first = questions.setdefault(question.name, question)
            if first is not question and first != question:
                raise invalid_question(
                    f"question {question.name!r}",
                    "name: two different questions have it; "
                    "a template's name must contain each of its {placeholders}",
                )
    return list(questions.values())


def _title(position: int, source: Mapping[str, Any]) -> str:
    name = source.get("name")
    return f"question {checks.shown(name)}" if isinstance(name, str) else f"questions[{position}]"


def _template(position: int, entry: object) -> Template:
    if not isinstance(entry, Mapping):
        wanted = "a map such as {name: warm, reward: heat, horizon: 2}"
        raise checks.refusal(f"questions[{position}]", wanted, entry)
    title = _title(position, entry)
    return Template(title, checks.plain(title, entry))


class _Reader:
    """Reads the questions of one request, which then share what they have in common."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._parser = Parser(spec.sensors, spec.actions, parts=spec.parts)
        self._lists: dict[str, FeatureList] = {}
        self._policies: dict[str, Greedy | Weights] = {}
        self._paired: dict[object, FeatureList] = {}
        self._horizons: dict[Term, Term] = {}

    def sample(self, templates: Sequence[Template]) -> None:
        """Refuse runaway templates by what their first questions take, not after minutes."""
        self._parser.expect_text("questions", [template.body for template in templates])
        spent_on, expected = self._parser.spent_on, 0
        for position, template in enumerate(templates):
            if template.count > 1:
                spent_on.clear()
                self.question(position, next(iter(template)))
                by_field: Counter[str] = Counter()
                for place, size in spent_on.items():
                    by_field[re.split(r"\W", place)[0]] += size
                expected += sum(n * (template.variants(key) - 1) for key, n in by_field.items())
                self._parser.expect("questions", expected)

    def question(self, position: int, source: dict[str, Any]) -> Question:
        try:
            return as_a_turn(self._question(source), self._spec.sensors)
        except InvalidInput as error:
            raise invalid_question(_title(position, source), error) from None

    def _question(self, source: dict[str, Any]) -> Question:
        if not _FIELDS.issuperset(source):
            stray = next(key for key in source if key not in _FIELDS)
            raise InvalidInput(checks.unknown_field(source, stray, FIELDS))
        name = _name(source.get("name"))
        given = {key: value for key, value in source.items() if value is not None}
        filled = DEFAULTS | given
        policy = self._policy(given["policy"]) if "policy" in given else None
        termination = self._fraction("termination", filled["termination"])
        outcome = self._signal("outcome", filled["outcome"])
        discount = self._discount(given)
        reward = self._reward(given, discount)
        lam = self._fraction("lambda", filled["lambda"])
        settings = parse_settings(source)
        features = self._features(filled["features"])
        algorithm = _algorithm(source, policy, features)
        _check_meaning(given, termination, outcome)
        if isinstance(given.get("features"), list):
            source["features"] = features.source
        if "average" in given:
            source["average"] = _average(given["average"])
        if isinstance(policy, Weights) and policy.steering:
            key = features, features.unranged, id(policy)
            if key not in self._paired:
                self._paired[key] = paired(
                    features, policy.steering, self._spec.parts, self._parser
                )
            features = self._paired[key]
        signals = (reward, termination, outcome, discount, lam)
        weights = policy.terms if isinstance(policy, Weights) else ()
        read = [*terms.predictions(signals + weights), *features.predictions]
        refers = frozenset(other for other, _ in read) if read else _NOBODY
        question = Question(
            name, algorithm, policy, *signals, features, **settings, refers=refers, source=source
        )
        question.check_settings()
        return question

    def _signal(self, field: str, source: object) -> Term:
        term = self._parser.signal(field, source)
        if term.op == "const" and abs(term.value) > MAX_SIGNAL:
            raise checks.refusal(field, f"within ±{MAX_SIGNAL:g}", source)
        return term

    def _fraction(self, field: str, source: object) -> Term:
        term = self._parser.signal(field, source)
        if term.op == "const" and not 0 <= term.value <= 1:
            raise checks.refusal(field, "in [0, 1]", source)
        return term

    def _discount(self, given: Mapping[str, Any]) -> Term:
        if "horizon" not in given:
            return self._fraction("discount", given.get("discount", DEFAULTS["discount"]))
        if "discount" in given:
            raise InvalidInput("horizon: give either `discount` or `horizon`, not both")
        seconds = self._signal("horizon", given["horizon"])
        if seconds not in self._horizons:
            self._horizons[seconds] = self._horizon(seconds)
        return self._horizons[seconds]

    def _horizon(self, seconds: Term) -> Term:
        """Return d = 1 − 1/(horizon · rate_hz)."""
        rate_hz = self._spec.rate_hz
        if seconds.constant is None:
            frames = terms.operation("mul", seconds, terms.constant(rate_hz))
            return terms.operation("sub", ONE, terms.operation("div", ONE, frames))
        # One frame, written to a few digits, may round to just under it.
        if seconds.constant * rate_hz < 0.999:
            wanted = f"at least one frame, {1 / rate_hz:g} seconds at {rate_hz:g} Hz"
            raise checks.refusal("horizon", wanted, seconds.constant)
        return terms.constant(max(0.0, 1 - 1 / (seconds.constant * rate_hz)))

    def _reward(self, given: Mapping[str, Any], discount: Term) -> Term:
        if "reward" in given and "cumulant" in given:
            raise InvalidInput("cumulant: is another word for `reward`; give only one of them")
        field = "cumulant" if "cumulant" in given else "reward"
        reward = self._signal(field, given.get(field, DEFAULTS["reward"]))
        if not _average(given.get("average", DEFAULTS["average"])):
            return reward
        if discount == ONE:
            raise InvalidInput(
                "average: multiplies the reward by 1 − discount, which is 0 here; "
                "add a `horizon`, or a `discount` below 1"
            )
        return terms.operation("mul", reward, terms.operation("sub", ONE, discount))

    def _features(self, source: object) -> FeatureList:
        if isinstance(source, str):
            if source not in self._spec.features:
                problem = checks.unknown("feature set", source, self._spec.features)
                raise InvalidInput(f"features: {problem}")
            return self._spec.features[source]
        text = repr(source)
        if text not in self._lists:
            self._lists[text] = parse_features("features", source, self._parser)
        return self._lists[text]

    def _policy(self, source: object) -> Greedy | Weights:
        text = repr(source)
        if text not in self._policies:
            self._policies[text] = self._new_policy(source)
        return self._policies[text]

    def _new_policy(self, source: object) -> Greedy | Weights:
        actions = self._spec.actions
        if self._spec.parts:
            return parse_steering(source, self._spec.parts, self._parser)
        if not actions:
            raise InvalidInput(
                f"policy: got {checks.shown(source)}, but the spec has no actions; "
                "list them under `actions`, or leave the policy out"
            )
        if source == "greedy":
            return Greedy()
        if isinstance(source, dict) and list(source) == ["greedy"]:
            return Greedy(checks.number("policy.greedy", source["greedy"], 0, 1))
        if isinstance(source, str) or type(source) is int:
            return self._weights({str(source): 1})
        if not isinstance(source, dict):
            wanted = "an action's name, a map from actions to weights, `greedy` or {greedy: ε}"
            raise checks.refusal("policy", wanted, source)
        return self._weights(source)

    def _weights(self, source: Mapping[str, Any]) -> Weights:
        weights = dict.fromkeys(self._spec.actions, ZERO)
        self._parser.spend("policy", 16 * len(weights))
        for action, weight in source.items():
            if action not in weights:
                raise InvalidInput(f"policy: {checks.unknown('action', action, weights)}")
            weights[action] = self._signal(f"policy.{action}", weight)
            if (weights[action].constant or 0) < 0:
                raise checks.refusal(f"policy.{action}", "a weight of 0 or more", weight)
        if all(weight == ZERO for weight in weights.values()):
            raise checks.refusal("policy", "a map that gives some action a weight above 0", source)
        return Weights(tuple(weights.values()))


def _name(raw: object) -> str:
    if raw is None:
        raise InvalidInput("name: is required")
    name = str(raw) if type(raw) is int else raw
    if isinstance(name, str) and _NAME.fullmatch(name):
        return name
    if isinstance(name, str) and "{" in name:
        raise checks.refusal("name", "free of placeholders that `for_each` does not define", raw)
    wanted = f"text of 1 to {checks.MAX_NAME} letters, digits and _ . @ : - [ ], not only dots"
    raise checks.refusal("name", wanted, raw)


def _average(raw: object) -> bool:
    if isinstance(raw, bool):
        return raw
    if isinstance(raw, str) and raw.lower() in _YES_NO:
        return _YES_NO[raw.lower()]
    raise checks.refusal("average", "true or false", raw)


def _algorithm(
    source: Mapping[str, Any], policy: Greedy | Weights | None, features: FeatureList
) -> str:
    name, stepwise = source.get("algorithm"), stepwise_algorithm(policy is not None).name
    if name is None:
        name = stepwise if tuning(source) or isinstance(policy, Greedy) else AUTO.name
    if not isinstance(name, str) or name not in ALGORITHMS:
        raise InvalidInput(f"algorithm: {checks.unknown('algorithm', name, ALGORITHMS)}")
    algorithm = ALGORITHMS[name]
    if algorithm.policy == "required" and policy is None:
        raise InvalidInput(f"algorithm: {name} needs a `policy`; give one, or use {stepwise}")
    if algorithm.policy == "never" and policy is not None:
        others = named(lambda each: each.policy != "never")
        raise InvalidInput(f"algorithm: {name} takes no `policy`; leave it out, or use {others}")
    if isinstance(policy, Weights) and policy.steering and algorithm.needs_prob:
        others = named(lambda each: each.policy != "never" and not each.needs_prob)
        raise InvalidInput(
            f"algorithm: {name} weighs each action by its `prob`, and a continuous policy's "
            f"action has none; use {others}"
        )
    choosers = named(lambda each: each.can_be_greedy)
    if isinstance(policy, Greedy) and not algorithm.can_be_greedy:
        lack = (
            f"changes as it learns, which {name} cannot follow"
            if algorithm.action_values
            else f"needs action values, which {name} lacks"
        )
        raise InvalidInput(f"policy: greedy {lack}; use {choosers}")
    if features.flags & terms.CHOICE and not (algorithm.action_values and policy is not None):
        raise InvalidInput(
            f"features: `choice` needs action values, which {name} lacks here; "
            f"use {choosers} with a `policy`"
        )
    return name


def _check_meaning(given: Mapping[str, Any], termination: Term, outcome: Term) -> None:
    if not ("reward" in given or "cumulant" in given or "outcome" in given):
        raise InvalidInput("reward: there is nothing to predict; give a `reward` or an `outcome`")
    paid_by_reward = "reward" in given or "cumulant" in given
    if termination == ZERO and (outcome != ZERO or not paid_by_reward):
        raise InvalidInput(
            "outcome: is paid only on termination, so this one never would be; "
            "give a `termination` that can be above 0, or make it a `reward`"
        )
    if not ("termination" in given or "discount" in given or "horizon" in given):
        raise InvalidInput(
            "horizon: say how far to look ahead, with a `termination`, `discount` or `horizon`"
        )
