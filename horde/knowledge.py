"""Everything that can be asked of a horde without changing it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from horde.errors import InvalidInput
from horde.frames import FrameChecker
from horde.history import History
from horde.learner import STATUSES, Learner
from horde.predictions import Predictions, plain
from horde.registrar import Registrar
from horde.selection import Match, Selection
from horde.sequence import Sequencer
from horde.spec import Spec

if TYPE_CHECKING:
    from horde.shards import Shards

COUNTS = ("support", "terminations", "skipped")
ESTIMATES = ("prediction", "error", "baseline_error", "coverage", "surprise", "mspbe")
SORT_KEYS = ("name", "status", *ESTIMATES, *COUNTS)


class Knowledge:
    """The reading half of `Horde`."""

    def __init__(
        self, spec: Spec, learner: "Learner | Shards", sequencer: Sequencer, registrar: Registrar
    ) -> None:
        self._spec = spec
        self._learner = learner
        self._sequencer = sequencer
        self._registrar = registrar
        self._registry = registrar.registry
        self._backfill = registrar.backfill
        self._checker = FrameChecker(spec)
        self._history = History()

    @property
    def _step(self) -> int:
        return self._sequencer.position.step

    @property
    def parsed_spec(self) -> Spec:
        """The checked spec. It never changes, so any thread may read it."""
        return self._spec

    def spec(self) -> dict[str, Any]:
        """Return the spec as plain values."""
        return self._spec.to_dict()

    def select(self, match: Match) -> Selection:
        """Return the questions that fit. It is the same object until one comes or goes."""
        return self._registry.select(match)

    def current(self) -> Predictions:
        """Return all predictions at the latest frame."""
        values = self._registrar.columns.arrange(self._learner.predictions()).copy()
        return Predictions(self._registry.roster, values, self._step)

    def latest(self) -> dict[str, Any]:
        """Return the latest frame's step, time, observations and action."""
        last = self._sequencer.last
        frame = {} if last is None else self._checker.to_dict(last)
        return {
            "step": self._step,
            "time": frame.get("time"),
            "obs": frame.get("obs", {}),
            "action": frame.get("action"),
        }

    def predictions(self, match: Match = None, actions: bool = False) -> dict[str, Any]:
        """Return predictions by name; with `actions`, each action's value and the best too."""
        selection = self.select(match)
        reply = self._reply(selection, self.current().array[selection.positions])
        if actions:
            valued, q, _ = self.action_values(selection)
            reply |= self._by_action(selection.positions[valued], q)
        return reply

    def suppose(self, obs: Any, match: Match = None, actions: bool = False) -> dict[str, Any]:
        """Answer as `predictions` would if the next frame held `obs`, without learning."""
        frame = self._checker.check({"obs": obs})
        frame.first = self._sequencer.position.ended or not self._step
        selection = self.select(match)
        live, names = self._live(selection.positions)
        values = np.full(len(live), np.nan, np.float32)
        values[live], live_q = self._learner.suppose(frame, names, actions)
        reply = self._reply(selection, values)
        if actions:
            q = np.full((len(live), len(self._spec.actions)), np.nan, np.float32)
            q[live] = live_q
            valued = self._registry.roster.valued[selection.positions]
            reply |= self._by_action(selection.positions[valued], q[valued])
        return reply

    def action_values(
        self, selection: Selection
    ) -> tuple[NDArray[np.intp], NDArray[np.float32], NDArray[np.intp]]:
        """Return which of the selection have action values, those, and each best action or -1."""
        valued = np.flatnonzero(self._registry.roster.valued[selection.positions])
        live, names = self._live(selection.positions[valued])
        q = np.full((len(valued), len(self._spec.actions)), np.nan, np.float32)
        q[live] = self._learner.action_values(names)
        return valued, q, _best(q)

    def _live(self, positions: NDArray[np.intp]) -> tuple[NDArray[np.bool_], list[str]]:
        """Return which of these questions are not backfilling, and their names."""
        live = self._registrar.columns.present(positions)
        return live, self._registry.roster.names_at(positions[live])

    def _reply(self, selection: Selection, values: NDArray[np.float32]) -> dict[str, Any]:
        predictions = dict(zip(selection.names, plain(values), strict=True))
        return {"step": self._step, "predictions": predictions}

    def _by_action(self, positions: NDArray[np.intp], q: NDArray[np.float32]) -> dict[str, Any]:
        names, actions = self._registry.roster.names_at(positions), self._spec.actions
        values = [dict(zip(actions, plain(row), strict=True)) for row in q]
        best = [actions[action] if action >= 0 else None for action in _best(q)]
        return {
            "q": dict(zip(names, values, strict=True)),
            "best": dict(zip(names, best, strict=True)),
        }

    def questions(
        self,
        match: Match = None,
        limit: int | None = None,
        offset: int = 0,
        sort: str | None = None,
    ) -> dict[str, Any]:
        """Return a page of questions. `sort` is a measure or "name"; "-error" puts the largest
        first. Questions without a value come last either way."""
        total, names = self.page(match, limit, offset, sort)
        return {"total": total, "questions": self.describe(names)}

    def page(
        self, match: Match, limit: int | None, offset: int, sort: str | None
    ) -> tuple[int, list[str]]:
        """The quick half of `questions`: return how many fit, and the names on the page."""
        for field, count in (("limit", 0 if limit is None else limit), ("offset", offset)):
            if not isinstance(count, int | np.integer) or count < 0:
                raise InvalidInput(f"{field} must be a whole number from 0 up, got {count!r:.80}")
        self._registrar.join_backfill()
        positions = self.select(match).positions
        if sort is not None:
            positions = positions[np.argsort(self._sort_key(sort)[positions], kind="stable")]
        return len(positions), self._registry.roster.names_at(positions[offset:][:limit])

    def _sort_key(self, sort: str) -> NDArray[Any]:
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
            key = self._registrar.columns.arrange(self._learner.measures()[field])
        return key if field == sort else -key  # NumPy sorts NaN last.

    def question(self, name: str) -> dict[str, Any]:
        """Return a question's fields, its status and how well it is answered."""
        self._registrar.join_backfill()  # So that polling for the end of one needs no frames.
        return self.describe([self._registry[name].name])[0]

    def describe(self, names: Sequence[str]) -> list[dict[str, Any]]:
        """Return what `question` would for each name, leaving out any that no longer exist."""
        names = [name for name in names if name in self._registry.questions]
        live = [name for name in names if name not in self._backfill]
        states = dict(zip(live, self._learner.describe(live), strict=True))
        return [
            self._registry[name].fields() | (states.get(name) or self._describe_backfilling(name))
            for name in names
        ]

    def _describe_backfilling(self, name: str) -> dict[str, Any]:
        return {
            "status": "backfilling",
            **dict.fromkeys(ESTIMATES),
            **dict.fromkeys(COUNTS, 0),
            **self._backfill.describe(name, self._step),
        }

    def weights(self, name: str) -> NDArray[np.float32]:
        """Return a copy of θ, as [actions, features] or [features]."""
        self._registrar.require_live(name)
        return self._learner.weights(name)

    def history(self, name: str, after: int | None = None) -> dict[str, Any]:
        """Return a question's recent frames beyond step `after`, and its learning curve.

        `reward`, `gamma` and `followed` belong to the transition into the step beside them.
        """
        return self._history.of(self._registry.serials[self._registry[name].name], after or 0)

    def summary(self) -> dict[str, int]:
        """Count the questions by status, and by how well they are answered."""
        measures = self._learner.measures()
        status, error, baseline, support, skipped = (
            self._registrar.columns.arrange(measures[field])
            for field in ("status", "error", "baseline_error", "support", "skipped")
        )
        return {
            **{name: int(np.count_nonzero(status == code)) for code, name in enumerate(STATUSES)},
            "backfilling": len(self._backfill),
            "beat_baseline": int(np.count_nonzero(error < baseline)),
            "unsupported": int(np.count_nonzero(support == 0)),
            "skipped": int(np.count_nonzero(skipped > 0)),
            "skipped_transitions": int(np.nansum(skipped)),
        }


def _best(q: NDArray[np.float32]) -> NDArray[np.intp]:
    known = np.isfinite(q)
    if not known.any():
        return np.full(len(q), -1, np.intp)
    return np.where(known.any(axis=1), np.where(known, q, -np.inf).argmax(axis=1), -1)
