"""The learner's predictions and action values, by name and in order of registration."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from horde.learners.protocol import BOUNDS, Floats, FrameLearner, as_band
from horde.questions.predictions import Predictions, plain
from horde.questions.selection import Selection
from horde.runtime.registrar import Registrar
from horde.runtime.robots import Account, Robots
from horde.stream.candidates import Candidates
from horde.stream.frames import Frame

_NO_BOUNDS = np.empty((len(BOUNDS), 0), np.float32)


class Answers:
    def __init__(
        self, actions: Sequence[str], learner: FrameLearner, registrar: Registrar, robots: Robots
    ) -> None:
        self._actions = actions
        self._learner = learner
        self._registrar = registrar
        self._registry = registrar.registry
        self._robots = robots

    def current(self, robot: Account, resent: int = 0) -> Predictions:
        """Return the predictions at a robot's newest frame as users get them, with their bands."""
        robots, roster = self._robots, self._registry.roster
        bounds = robots.bounds(robot) if roster.bands else _NO_BOUNDS
        step = robots.sequencer(robot).position.step
        predictions = Predictions(roster, robots.predictions(robot).copy(), bounds, step, resent)
        predictions.robot, predictions.novelty = robot.name, robots.novelty(robot)
        return predictions

    def by_name(self, robot: Account, selection: Selection, actions: bool) -> dict[str, Any]:
        """Return `predictions` at the newest frame, and with `actions` also `q` and `best`.

        If any of the selection has an interval, `low` and `high` come too.
        """
        current = self.current(robot)
        if actions:
            reply = self._reply(selection, self._values(robot, selection.positions, None), actions)
        else:
            reply = {"predictions": _named(selection.names, current.array[selection.positions])}
        names, bounds = current.bands(selection.positions)
        reply |= {key: _named(names, row) for key, row in zip(BOUNDS, bounds, strict=True) if names}
        return reply | {"novelty": current.novelty}

    def supposed(
        self, robot: Account, selection: Selection, actions: bool, candidates: Candidates
    ) -> dict[str, Any]:
        """As `by_name`. For a batch of candidates, every number is a list of them."""
        values = self._values(robot, selection.positions, candidates.frames)
        if candidates.choices is not None:
            values = np.broadcast_to(values, (len(candidates.choices), *values.shape[1:])).copy()
            values[..., -1] = values[np.arange(len(values)), :, candidates.choices]
        elif candidates.frames and candidates.frames[0].command:
            known = self._registry.questions
            values[:, [known[name].steering is None for name in selection.names]] = np.nan
        rows = slice(None) if candidates.is_batch else 0
        reply = self._reply(selection, values[rows], actions)
        roster, positions = self._registry.roster, selection.positions
        banded = roster.banded[positions]
        if names := roster.names_at(positions[banded]):
            live = self._registrar.order.present(positions[banded])
            spreads = np.full((len(candidates.frames), len(names), 4), np.nan, np.float32)
            spreads[:, live] = self._learner.spreads(
                list(compress(names, live)), candidates.frames, robot.name
            )
            band = as_band(values[:, banded, -1], spreads)
            reply |= {key: _named(names, end[rows]) for key, end in zip(BOUNDS, band, strict=True)}
        places = self._learner.places
        novelty = np.nan if places is None else places.novelty_of(candidates.frames)
        return reply | {"novelty": plain(np.broadcast_to(novelty, len(values)))[rows]}

    def _reply(self, selection: Selection, values: Floats, actions: bool) -> dict[str, Any]:
        """`values` is [name, action or last], or has an axis for candidates before those."""
        reply: dict[str, Any] = {"predictions": _named(selection.names, values[..., -1])}
        if actions:
            valued = self._registry.roster.valued[selection.positions]
            names, q = (
                self._registry.roster.names_at(selection.positions[valued]),
                values[..., valued, :-1],
            )
            best = np.array([*self._actions, None])[_best(q)]
            reply["q"] = {name: _named(self._actions, q[..., i, :]) for i, name in enumerate(names)}
            reply["best"] = dict(zip(names, best.T.tolist(), strict=True))
        return reply

    def action_values(
        self, robot: Account, selection: Selection
    ) -> tuple[NDArray[np.intp], Floats, NDArray[np.intp]]:
        valued = np.flatnonzero(self._registry.roster.valued[selection.positions])
        q = self._values(robot, selection.positions[valued], None)[:, :-1]
        return valued, q, _best(q)

    def _values(
        self, robot: Account, positions: NDArray[np.intp], supposed: Sequence[Frame] | None
    ) -> Floats:
        """Return what the learner does, with NaN for a question that is backfilling."""
        live = self._registrar.order.present(positions)
        names = self._registry.roster.names_at(positions[live])
        learner = self._learner
        found = (
            learner.answer(names, None, robot.name)
            if supposed is None
            else learner.suppose(names, supposed, robot.name)
        )
        values = np.full((*found.shape[:-2], len(live), found.shape[-1]), np.nan, np.float32)
        values[..., live, :] = found
        return values


def _named(names: Sequence[str], values: Floats) -> dict[str, Any]:
    """The last axis runs over the names."""
    return dict(
        zip(names, plain(values) if values.ndim == 1 else map(plain, values.T), strict=True)
    )


def _best(q: NDArray[np.float32]) -> NDArray[np.intp]:
    known = np.isfinite(q)
    if not known.any():
        return np.full(q.shape[:-1], -1, np.intp)
    return np.where(known.any(axis=-1), np.where(known, q, -np.inf).argmax(axis=-1), -1)
