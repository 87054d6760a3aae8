"""All that turns what an earlier version stored into what this one reads."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from horde.learners.protocol import Part


def _engine_gains_checks(arrays: dict[str, Any]) -> dict[str, Any]:
    """The sums about "stays as it is", cuts and drift were not kept, and begin now."""
    zero = np.zeros_like(arrays["value"])
    new = (
        *("guessed", "doubt", "drift", "endings", "endless", "longest", "offset"),
        *("hold", "holding", "hold_weight", "hold_pending_error", "hold_square_error"),
    )
    return arrays | {
        **dict.fromkeys(new, zero),
        "observed_square": arrays["observed"],  # The same, for a return that was seen whole.
        "waited": np.where(arrays["counts"][0] > 0, -1, zero),
    }


def _blend_names_its_guesses(arrays: dict[str, Any]) -> dict[str, Any]:
    """`linear` has the record of `trends`, and `network` that of `sensors` or else of `lstd`."""
    zero = np.zeros_like(arrays["state.value"])
    new = {f"state.{name}": zero for name in ("calm", "longest_calm", "surprises")}
    new["state.reference"] = arrays["state.value"]
    if arrays["records.loss"].shape[1] == 1:
        return arrays | new | {"guesses": np.array(["lstd"])}
    averages = "short_average", "long_average"
    guesses = "gradient", "hold", "mean", *averages, "own_history", "network", "linear"
    is_signal = arrays["definitions.on_policy"] * arrays["definitions.steady"] > 0
    for key in (key for key in arrays if key.startswith("records.")):
        old = arrays[key]
        new[key] = np.hstack(
            [old[:, :6], np.where(is_signal, old[:, [6]], old[:, [8]]), old[:, [7]]]
        )
    return arrays | new | {"guesses": np.array(guesses)}


# For a learner and a version of its arrays: how to make those of the next version.
_PARTS: dict[tuple[str, int], Callable[[dict[str, Any]], dict[str, Any]]] = {
    ("engine", 1): _engine_gains_checks,
    ("blend", 1): _blend_names_its_guesses,
}


def current_part(stored: Mapping[str, Any]) -> Part:
    """Return a checkpoint's part as its learner would save it today."""
    part = Part(**{"learner": "engine", "version": 1, **stored})  # The first had no others.
    while migrate := _PARTS.get((part.learner, part.version)):
        part = part._replace(version=part.version + 1, arrays=migrate(part.arrays))
    return part


def current_streams(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """Up to format 3, a checkpoint had the `position` of one robot, without a name."""
    if "streams" in manifest:
        return dict(manifest["streams"])
    position = manifest["position"]
    robots = [[None, position]] if position["step"] else []
    return {"step": position["step"], "robots": robots, "latest": None}


def current_context(stored: dict[str, Any]) -> dict[str, Any]:
    """Likewise for its context."""
    unnamed, sent = np.array([""]), np.array([stored.get("memory.step", 0)])
    of_memory = {"memory.robots": unnamed} if "memory.step" in stored else {}
    return {"fleet.robots": unnamed, "fleet.sent": sent, **of_memory, **stored}


def current_question(stored: dict[str, Any]) -> dict[str, Any]:
    """Return a stored question as it would be asked today.

    Format 1 held only what was asked. Its defaults are spelt out here, since they have changed:
    the algorithm, and the λ that `ptd` and `pq` now lower unless it is given.
    """
    if "asked" in stored:
        return dict(stored["asked"])
    algorithm = stored.get("algorithm") or ("td" if stored.get("policy") is None else "gq")
    asked = stored | {"algorithm": algorithm}
    if algorithm in ("ptd", "pq") and stored.get("lambda") is None:
        asked["lambda"] = 0.9
    return asked
