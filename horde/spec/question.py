"""A checked question: a general value function, and the settings it is learned with."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from horde.algorithms import ALGORITHMS
from horde.algorithms.algorithm import Algorithm
from horde.algorithms.least_squares import AUTO
from horde.errors import InvalidInput
from horde.expressions.terms import ONE, ZERO, Term
from horde.features.lists import FeatureList
from horde.schema import checks
from horde.spec.fields import CHANGEABLE, DEFAULTS, SAFEGUARDS, SETTINGS, SWITCHES, TUNING

MAX_LSTD_ENTRIES = 4096**2


class InvalidQuestion(InvalidInput):
    """`field` is the field at fault, so that a form can show the message beside it."""

    field: str | None = None
    problem: str = ""  # The message without the question's name.


def invalid_question(title: str, problem: object) -> InvalidQuestion:
    """Return the error for a problem written as "field: what is wrong"."""
    error = InvalidQuestion(f"{title}: {problem}")
    error.problem = str(problem)
    if match := re.match(r"(\w+)[:.\[]", str(problem)):
        error.field = match[1]
    return error


@dataclass(frozen=True, slots=True)
class Angle:
    """The angle whose coming value is asked for. Answers lie from `lowest` to one `turn` more."""

    sensor: str
    element: int
    turn: float
    lowest: float


@dataclass(frozen=True, slots=True)
class Greedy:
    """The best action by the question's own values; with probability `epsilon`, any action."""

    epsilon: float = 0.0


@dataclass(frozen=True, slots=True)
class Steering:
    """A continuous policy, part by part. Differences are in half-widths of the part's range."""

    chosen: tuple[Term, ...]  # Its action at this frame, unless another is supposed.
    strayed: tuple[Term, ...]  # The action that led here, minus its own at the frame before.
    supposed: tuple[Term, ...]  # `chosen` minus its own.


@dataclass(frozen=True, slots=True)
class Weights:
    """A weight for each action, in the spec's order, not yet normalised.

    With `steering` there are two: 1, and the nearness of the action taken; see `spec.steering`.
    """

    terms: tuple[Term, ...]
    steering: Steering | None = None

    @property
    def uses(self) -> tuple[bool, ...]:
        """Per action: False where the weight is the constant 0."""
        if self.steering:
            return True, False
        return tuple([weight != ZERO for weight in self.terms])


@dataclass(frozen=True, slots=True)
class Question:
    """Two questions are equal if they define the same thing, however each was written."""

    name: str
    algorithm: str
    policy: Greedy | Weights | None
    reward: Term  # Already scaled, if the question asks for an average.
    termination: Term
    outcome: Term
    discount: Term  # A horizon has become a discount.
    # With an angle, the reward has become that angle's turn from frame to frame.
    angle: Angle | None = field(default=None, kw_only=True)
    lam: Term
    features: FeatureList
    step_size: float | None  # Exactly one of step_size and alpha is set.
    alpha: float | None
    aux_ratio: float
    aux_decay: float
    trace_limit: float | None
    anneal: float | None
    interval: float | None
    given: frozenset[str]  # The safeguards that the user set, which are never to be changed.
    refers: frozenset[str] = field(compare=False)  # Every question named by a pred().
    source: dict[str, Any] = field(compare=False, repr=False)

    @property
    def traits(self) -> Algorithm:
        return ALGORITHMS[self.algorithm]

    @property
    def has_action_values(self) -> bool:
        """Whether it has a value for each of the spec's discrete actions."""
        return self.policy is not None and self.traits.action_values and not self.steering

    @property
    def steering(self) -> Steering | None:
        return self.policy.steering if isinstance(self.policy, Weights) else None

    @property
    def steady(self) -> bool:
        """Whether it is a discounted sum of one signal, which could stay as it is."""
        discount = self.discount.constant
        return self.termination == ZERO and discount is not None and discount < 1

    @property
    def instead_of_auto(self) -> list[str]:
        """The fields without which its algorithm, which it does not name, would be `auto`."""
        is_default = self.source.get("algorithm") is None and not isinstance(self.policy, Greedy)
        return tuning(self.source) if is_default and self.algorithm != AUTO.name else []

    @property
    def lstd_blocks(self) -> int:
        """For how many pairs of actions LSTD lets one's value depend on the other's."""
        if not isinstance(self.policy, Weights) or self.features.views > 1:
            return 1
        actions, used = len(self.policy.terms), sum(self.policy.uses)
        return actions * used + actions - used

    def check_ending(self) -> None:
        """Refuse an endless return. Parsing lets it pass, as a folder may hold one."""
        if self.termination == ZERO and self.discount == ONE:
            raise invalid_question(
                f"question {self.name!r}",
                "horizon: with a `discount` of 1 and no `termination` the answer would grow for "
                "ever; give a `horizon`, or `termination: terminal` to end with each episode",
            )

    def check_settings(self) -> None:
        """Refuse what LSTD alone has no use for, or would take too long over."""
        if self.traits.settings:
            return
        for name in SETTINGS:
            if self.source.get(name) is not None:
                raise InvalidInput(f"{name}: {self.algorithm} solves for its weights, and has none")
        if self.lstd_blocks * self.features.size**2 > MAX_LSTD_ENTRIES:
            most = math.isqrt(MAX_LSTD_ENTRIES // self.lstd_blocks)
            raise InvalidInput(
                f"features: {self.features.size:,} are more than the {most:,} that "
                f"{self.algorithm} takes with this policy; use fewer, or `auto`"
            )

    @property
    def signals(self) -> tuple[Term, ...]:
        """r, β, z, d and λ, then the policy's weights."""
        weights = self.policy.terms if isinstance(self.policy, Weights) else ()
        return (self.reward, self.termination, self.outcome, self.discount, self.lam, *weights)

    def to_dict(self) -> dict[str, Any]:
        """Return the question as it was written, with its template filled in."""
        return dict(checks.plain(self.name, self.source))

    def fields(self) -> dict[str, Any]:
        """Return every field, with the defaults filled in."""
        written = {key: value for key, value in self.to_dict().items() if value is not None}
        return {
            **{name: written.get(name, default) for name, default in DEFAULTS.items()},
            "name": self.name,
            "reward": written.get("reward", written.get("cumulant", DEFAULTS["reward"])),
            "discount": written.get("discount", self.discount.constant),
            "algorithm": self.algorithm,
            **{name: getattr(self, name) for name in CHANGEABLE},
        }

    def with_settings(self, changes: Mapping[str, Any]) -> "Question":
        """Return the question with other step sizes, safeguards or interval."""
        try:
            changes = checks.plain("changes", checks.mapping("changes", changes))
            for name in changes:
                if name not in CHANGEABLE:
                    raise InvalidInput(_unchangeable(name, self.fields()))
            source = dict(self.source)
            if changes.get("step_size") is not None or changes.get("alpha") is not None:
                source.pop("step_size", None)
                source.pop("alpha", None)
            source.update(changes)
            changed = replace(self, **parse_settings(source), source=source)
            changed.check_settings()
            return changed
        except InvalidInput as error:
            raise invalid_question(f"question {self.name!r}", error) from None


def tuning(source: Mapping[str, Any]) -> list[str]:
    """Return those of λ, the step sizes and the safeguards that a written question gives."""
    given = (name for name in TUNING if name in source)
    return [name for name in given if source[name] is not None or name == "trace_limit"]


def _unchangeable(name: str, fields: Mapping[str, Any]) -> str:
    if name not in fields:
        return checks.unknown("setting", name, CHANGEABLE | SWITCHES)
    return (
        f"{name}: cannot be changed; remove the question and ask it again. "
        f"These can: {', '.join(CHANGEABLE)}"
    )


def parse_settings(raw: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of a `Question` that can be changed."""
    settings: dict[str, Any] = {}
    for name, schema in SETTINGS.items():
        check = checks.positive if "exclusiveMinimum" in schema else checks.number
        settings[name] = DEFAULTS[name] if raw.get(name) is None else check(name, raw[name])
    given = tuple(name for name in SAFEGUARDS if raw.get(name) is not None)
    if raw.get("trace_limit", 1) is None:  # Here alone, null is a setting: no limit.
        settings["trace_limit"] = None
        given += ("trace_limit",)
    if settings["alpha"] is not None:
        if raw.get("step_size") is not None:
            raise InvalidInput("alpha: give either `step_size` or `alpha`, not both")
        settings["step_size"] = None
    settings["given"] = _shared_set(given)
    settings["interval"] = None if raw.get("interval") is None else _level(raw["interval"])
    return settings


def _level(raw: object) -> float:
    level, schema = checks.as_float(raw), CHANGEABLE["interval"]
    if not schema["minimum"] <= level <= schema["maximum"]:
        wanted = f"a share from {schema['minimum']} to {schema['maximum']}, such as 0.9 for 90%"
        raise checks.refusal("interval", wanted, raw)
    return level


@cache
def _shared_set(names: tuple[str, ...]) -> frozenset[str]:
    """A set of its own would be a fifth of a question's memory."""
    return frozenset(names)
