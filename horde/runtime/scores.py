"""How well the questions are answered: each one's state, their ranking, and their sum.

Each is that of one robot, or with None for the robot, pooled over all.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from horde.errors import InvalidInput
from horde.learners.ledger.notes import FIXED_COMMAND
from horde.learners.protocol import (
    BOUNDS,
    COUNTS,
    ESTIMATES,
    GROUPS,
    STATUSES,
    Arrays,
    FrameLearner,
)
from horde.questions.predictions import plain
from horde.questions.registry import listing
from horde.questions.trust import guesses, trust
from horde.runtime.pooling import pooled
from horde.runtime.registrar import Registrar
from horde.runtime.robots import Account, Robots

OWN_POLICY = 0.9  # The share of transitions in which the robot came near a policy's action.
SORT_KEYS = ("name", "status", *ESTIMATES, *COUNTS)
_FIXED = (
    f"The robot's command of {{}} {FIXED_COMMAND}, so what another value would do "
    "is only a guess; add some noise to its commands."
)


class Scores:
    def __init__(self, learner: FrameLearner, registrar: Registrar, robots: Robots) -> None:
        self._robots = robots
        self._learner = learner
        self._registrar = registrar
        self._registry = registrar.registry
        self._backfill = registrar.backfill

    def sort_key(self, robot: Account | None, sort: str) -> NDArray[Any]:
        field = str(sort).removeprefix("-")
        if field not in SORT_KEYS:
            raise InvalidInput(
                f"sort: got {sort!r:.80}; use one of {', '.join(SORT_KEYS)}, "
                "with - in front for the largest first"
            )
        key: NDArray[Any]
        if field == "name":
            key = self._registry.roster.alphabetical_rank
        else:
            key, status = self._measures(robot, field, "status")
            if field in ("error", "score"):  # It has neither, and yet is the worst there is.
                key = np.where(status == STATUSES.index("diverged"), np.inf, key)
        return key if field == sort else -key  # NumPy sorts NaN last.

    def describe(self, robot: Account | None, names: Sequence[str]) -> list[dict[str, Any]]:
        """A pooled question has the note of the robot that has sent most."""
        names = [name for name in names if name in self._registry.questions]
        live, robots = [name for name in names if name not in self._backfill], self._robots
        own = robot or max(robots, key=lambda each: robots.sequencer(each).position.step)
        sequencer = robots.sequencer(own)
        states = dict(zip(live, self._learner.describe(live, own.name), strict=True))
        stall, fixed = sequencer.stall(), sequencer.exploration.fixed_parts()
        for name, state in states.items():
            notes = (
                stall and f"{stall[0].upper()}{stall[1:]}.",
                _FIXED.format(listing(fixed)) if fixed and _strays(state) else None,
                state["note"],
                self._registrar.notes.get(name),
            )
            state |= self._with_true_support(own, state)
            state["note"] = " ".join(filter(None, notes)) or None
        if robot is None:
            self._pool(states)
        described = []
        for name in names:
            state = states.get(name) or self._describe_backfilling(name)
            del state["updates"]
            state = self._registry[name].fields() | state
            described.append(state | {"trust": trust(state)._asdict()})
        return described

    def _pool(self, states: Mapping[str, dict[str, Any]]) -> None:
        newest = self._learner.describe(list(states), self._robots.streams.latest)
        measures = self._pooled([self._registry.roster.positions[name] for name in states])
        columns = {key: plain(each) for key, each in measures.items() if key in ESTIMATES}
        columns |= {key: measures[key].astype(int).tolist() for key in COUNTS}
        for i, (state, own) in enumerate(zip(states.values(), newest, strict=True)):
            state |= {key: column[i] for key, column in columns.items()}
            state |= {key: own[key] for key in ("prediction", *BOUNDS)}
            state["status"] = STATUSES[int(measures["status"][i])]

    def _pooled(self, positions: list[int] | slice = slice(None)) -> Arrays:
        each = [self._with_true_support(*pair) for pair in self._robots.all_measures().items()]
        newest = self._robots.predictions(self._robots.find(None))
        return pooled(each, positions) | {"prediction": newest[positions]}

    def _with_true_support(self, robot: Account, measures: Mapping[str, Any]) -> Mapping[str, Any]:
        """Actions that all follow from the state only seem to support another policy."""
        if not self._robots.sequencer(robot).exploration.is_all_fixed:
            return measures
        return {**measures, "support": measures["support"] * (1 - _strays(measures))}

    def _describe_backfilling(self, name: str) -> dict[str, Any]:
        state: dict[str, Any] = {
            "status": "backfilling",
            **dict.fromkeys((*ESTIMATES, *BOUNDS)),
            **dict.fromkeys(("updates", *COUNTS), 0),
            **self._backfill.describe(name, self._robots.streams.step),
        }
        notes = state["note"], self._registrar.notes.get(name)
        return state | {"note": " ".join(filter(None, notes)) or None}

    def _measures(self, robot: Account | None, *fields: str) -> list[NDArray[Any]]:
        if robot is None:
            measures = self._pooled()
        else:
            measures = self._with_true_support(robot, self._robots.measures(robot))
        return [measures[field] for field in fields]

    def _grouped_by(self, robot: Account | None) -> list[NDArray[Any]]:
        """Return the status, score, support and skips. A guess counts as having no score."""
        fields = "status", "score", "support", "skipped", "imagined", "terminations"
        status, score, support, skipped, imagined, terminations = self._measures(robot, *fields)
        unended = self._registry.roster.ending & (terminations == 0)
        return [
            status,
            np.where(guesses(imagined, support, unended), np.nan, score),
            support,
            skipped,
        ]

    def in_group(self, robot: Account | None, group: str) -> NDArray[np.bool_]:
        """Tell which questions are among those that `summary` counts under this name."""
        if group not in GROUPS:
            raise InvalidInput(f"only: got {group!r:.80}; use one of {', '.join(GROUPS)}")
        return _groups(*self._grouped_by(robot))[group]

    def summary(self, robot: Account | None) -> dict[str, int]:
        *_, skipped = measures = self._grouped_by(robot)
        counts = {name: int(np.count_nonzero(each)) for name, each in _groups(*measures).items()}
        return counts | {"skipped_transitions": int(np.nansum(skipped))}


def _strays(measures: Mapping[str, Any]) -> Any:
    """Whether the robot does not act by the question's policy."""
    return measures["support"] < OWN_POLICY * measures["updates"]


def _groups(
    status: NDArray[Any], score: NDArray[Any], support: NDArray[Any], skipped: NDArray[Any]
) -> dict[str, NDArray[np.bool_]]:
    return {
        **{name: status == code for code, name in enumerate(STATUSES)},
        "backfilling": np.isnan(status),
        "beat_baseline": score < 1,
        "behind_baseline": score >= 1,
        "unscored": np.isnan(score),
        "unsupported": support == 0,
        "skipped": skipped > 0,
    }
