"""Write a plan as YAML, with comments for the person who will edit it."""

import json
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from horde.logs.draft.plan import Plan, WhatIfs

WIDTH = 100
_PLAIN = re.compile(r"(?!(?i:true|false|null|yes|no|on|off|y|n)\Z)[A-Za-z_/][\w./]*")
_PLAIN_EXPRESSION = re.compile(r"[A-Za-z_][\w.]*( [\w./!=()%*-]+)+")


def spec_text(plan: Plan, title: str, notes: Sequence[str]) -> str:
    seconds = plan.rows / plan.rate_hz
    frames = f"{plan.rows:,} frames" + f" of {plan.robots:,} robots" * (plan.robots > 1)
    lines = [
        *_comment(f"Drafted by `horde init` from {title}: {frames}, {seconds:,.0f} s."),
        _entry("rate_hz", plan.rate_hz, plan.rate_remark),
    ]
    if plan.max_gap is not None:
        lines.append(_entry("max_gap", plan.max_gap, "the clock ticks less often than rows come"))
    for section in (_sensors(plan), _left_out(plan, notes), _actions(plan), _log(plan)):
        if text := list(section):
            lines += ["", *text]
    return "\n".join([*lines, "", *_questions(plan), ""])


def _sensors(plan: Plan) -> Iterator[str]:
    yield "sensors:  # Ranges leave out rare extremes, which fall in the tile at the edge."
    for sensor in plan.sensors:
        yield "  " + _entry(sensor.name, sensor.entry, sensor.remark)


def _left_out(plan: Plan, notes: Sequence[str]) -> Iterator[str]:
    for reason, names in plan.left_out.items():
        yield from _comment(f"Left out ({reason}): {', '.join(names)}")
    for note in notes:
        yield from _comment(note)


def _actions(plan: Plan) -> Iterator[str]:
    if plan.actions:
        yield _entry("actions", plan.actions)
    elif plan.parts:
        yield "actions:  # The commands, each with its usual range."
        yield from (f"  {_entry(name, list(span))}" for name, span in plan.parts.items())
    else:
        yield '# No actions were found. To ask "what if I kept doing this?", give their names or'
        yield "# ranges here, and say under `log` which columns give each row's action."
        yield "# actions: [forward, left, right]"
        yield "# actions: {throttle: [0, 1], steer: [-0.5, 0.5]}"


def _log(plan: Plan) -> Iterator[str]:
    yield "log:  # How the recording becomes frames."
    for key, (value, remark) in plan.log.items():
        if isinstance(value, dict):
            yield f"  {key}:{_remark(remark)}"
            yield from (f"    {_entry(name, item)}" for name, item in value.items())
        elif isinstance(value, str) and "\n" in value:
            yield f"  {key}: >-{_remark(remark)}"
            yield textwrap.indent(value, "    ")
        else:
            yield "  " + _entry(key, value, remark)
    if sources := [sensor for sensor in plan.sensors if sensor.source]:
        yield "  sensors:"
        yield from (f"    {_entry(sensor.name, sensor.source)}" for sensor in sources)


def _questions(plan: Plan) -> Iterator[str]:
    seconds = _flow(plan.horizons)
    yield "questions:  # What will each signal be, on average, over about the next h seconds?"
    numbers = [sensor for sensor in plan.sensors if "values" not in sensor.entry]
    signals = [signal for sensor in numbers for signal in sensor.signals]
    if signals := signals + [f"action.{name}" for name in plan.parts]:
        yield from _nexting("{s}", "{s}", {"s": _flow(signals), "h": seconds})
    for sensor in plan.sensors:
        if "values" not in sensor.entry:
            continue
        labels = sensor.entry["values"]
        if all(re.fullmatch(r"\w+", label) for label in labels):
            name, reward = f"{sensor.name}:{{v}}", f"{sensor.name} == '{{v}}'"
            yield from _nexting(name, reward, {"v": _flow(labels), "h": seconds})
        else:  # Some label cannot be part of a question's name.
            for index, signal in enumerate(sensor.signals):
                variable = next(h for h in ("h", "hh", "hhh") if f"{{{h}}}" not in signal)
                yield from _nexting(f"{sensor.name}:{index}", signal, {variable: seconds})
    if plan.actions and signals and not plan.what_ifs:
        yield "  # With a policy, it is what the signal would be if the robot kept to that action:"
        example = {"name": "what_if", "policy": plan.actions[0], "reward": signals[0], "horizon": 2}
        yield f"  # - {_flow(example | {'average': True})}"
    if plan.what_ifs:
        yield from _what_ifs(plan.what_ifs)


def _what_ifs(asked: WhatIfs) -> Iterator[str]:
    yield "  # And what if the robot kept to one command? These are commands that it gave, and the"
    yield "  # signals that went with them most. A part may also be an expression: -0.8 * offset."
    variables = {"s": _flow(asked.signals), "h": _flow([asked.horizon])}
    for name, policy in asked.policies.items():
        first, *rest = _nexting(f"{{s}}:if_{name}", "{s}", variables)
        if isinstance(policy, str):
            yield from (first, f"    policy: {_flow(policy)}", *rest)
            continue
        pairs = [f"{_flow(part)}:\0{_flow(value)}" for part, value in policy.items()]
        lines = _wrapped(f"policy: {{{', '.join(pairs)}}}", " " * 4, " " * 8)
        yield from (first, *(line.replace("\0", " ") for line in lines), *rest)


def _nexting(name: str, reward: str, variables: dict[str, str]) -> Iterator[str]:
    horizon = f"{{{list(variables)[-1]}}}"
    yield f"  - name: {_flow(f'{name}@{horizon}s')}"
    yield f"    reward: {_flow(reward)}"
    yield f"    horizon: {_flow(horizon)}"
    yield "    average: true"
    yield "    for_each:"
    for variable, values in variables.items():
        yield from _wrapped(f"{variable}: {values}", " " * 6, " " * 10)


def _entry(key: str, value: Any, remark: str = "") -> str:
    is_plain = isinstance(value, str) and _PLAIN_EXPRESSION.fullmatch(value)
    return f"{_flow(key)}: {value if is_plain else _flow(value)}{_remark(remark)}"


def _flow(value: Any) -> str:
    """Write a value so that YAML 1.1 and 1.2 both read it back as it is."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if isinstance(value, float):
        return np.format_float_positional(value + 0.0, trim="-")
    if isinstance(value, str) and _PLAIN.fullmatch(value):
        return value
    text = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else "?" for c in text)


def _remark(text: str) -> str:
    return f"  # {_printable(text)}" if text else ""


def _comment(text: str) -> list[str]:
    return _wrapped(_printable(text), "# ", "#   ")


def _wrapped(text: str, first: str, later: str) -> list[str]:
    return textwrap.wrap(
        text,
        WIDTH,
        initial_indent=first,
        subsequent_indent=later,
        break_long_words=False,
        break_on_hyphens=False,
    )
