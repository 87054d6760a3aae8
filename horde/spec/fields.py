"""A question's fields, as JSON Schema.

The parser takes from here which fields exist, their defaults and the settings' bounds. So do a
question's description, the OpenAPI document and the dashboard's form.
"""

from functools import partial

from horde.algorithms import ALGORITHMS
from horde.schema.json_schema import of, optional

_expression = partial(optional, "string number boolean")
_positive = partial(optional, "number", exclusiveMinimum=0)
_not_negative = partial(optional, "number", minimum=0)

SAFEGUARDS = {
    "aux_ratio": _not_negative("α_w / α.", default=0.1),
    "aux_decay": _not_negative("The decay of w; 0 for none.", default=0.1),
    "trace_limit": _positive("The cap on the trace; null for none.", default=1.0),
}
# How a question learns, where its algorithm takes steps.
SETTINGS = {
    "step_size": _positive("α, relative to the size of the features.", default=0.1),
    "alpha": _positive("α as it is, in place of `step_size`."),
    **SAFEGUARDS,
    "anneal": _positive("Updates after which α has halved."),
}
# What can be changed while a question learns. Each is an attribute of `Question`.
CHANGEABLE = SETTINGS | {
    "interval": optional(
        "number",
        "How often the return should lie between `low` and `high`, such as 0.9.",
        minimum=0.01,
        maximum=0.999,
    )
}
# What a change may hold beside those.
SWITCHES = {
    "frozen": of("boolean", "Keep answering, but stop learning."),
    "restart": of("boolean", "Forget what has been learned."),
}
FIELDS = {
    "name": of("string", "Letters, digits and `_ . @ : - [ ]`."),
    "policy": optional(
        "string object",
        "π: an action, a map from actions to weights, `greedy` or `{greedy: ε}`; "
        "for continuous actions, a map from each part to an expression. "
        "Without it, whatever the robot does.",
    ),
    "termination": _expression("β, the chance of ending at this frame.", default=0),
    "outcome": _expression("z, paid on termination.", default=0),
    "reward": _expression("r, paid at every frame.", default=0),
    "cumulant": _expression("Another word for `reward`."),
    "discount": _expression("d, in [0, 1].", default=1),
    "horizon": _expression("A time constant in seconds, in place of `discount`."),
    "average": optional("boolean", "Scale the reward by 1 − d.", default=False),
    "lambda": _expression(
        "λ, the decay of the trace. Giving it, even as 0.9, makes the default algorithm td or gq.",
        default=0.9,
    ),
    "features": optional("string array", "A set's name, or a list.", default="default"),
    "algorithm": optional(
        "string",
        "auto; but td, or gq with a policy, if it is greedy or gives λ or a setting.",
        enum=[*ALGORITHMS, None],
    ),
    **CHANGEABLE,
    "for_each": optional("object", "Lists of values for `{placeholders}`, in all combinations."),
}
TUNING = ("lambda", *SETTINGS)  # Giving any of these makes the default algorithm `td` or `gq`.
SHORTHANDS = ("cumulant", "for_each")  # They are gone from a question once it is parsed.
DEFAULTS = {name: field.get("default") for name, field in FIELDS.items() if name not in SHORTHANDS}

EXAMPLE = {"name": "elapsed", "reward": "dt", "horizon": 10}  # It suits every stream.
