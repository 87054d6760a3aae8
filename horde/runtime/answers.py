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
from horde.stream.candidates import Candidates
from horde.stream.frames import Frame

_NO_BOUNDS = np.empty((len(BOUNDS), 0), np.float32)


class Answers:
    def __init__(self, actions: Sequence[str], learner: FrameLearner, registrar: Registrar) -> None:
        self._actions = actions
        self._learner = learner
        self._registrar = registrar
        self._registry = registrar.registry

    def latest(self) -> Floats:
        """Return every prediction at the newest frame. The array is not the caller's to change."""
        registrar = self._registrar
        if registrar.predictions is None:
            values = self._learner.measures()["prediction"].astype(np.float32)
            registrar.predictions = registrar.order.arrange(values)
        return registrar.predictions

    def current(self, step: int, resent: int = 0) -> Predictions:
        """Return them as users get them, with their bands."""
        registrar, roster = self._registrar, self._registry.roster
        if roster.bands and registrar.bounds is None:
            registrar.keep_bounds(self._learner.measures())
        bounds = _NO_BOUNDS if registrar.bounds is None else registrar.bounds
        return Predictions(roster, self.latest().copy(), bounds, step, resent)

    def bands(self, selection: Selection) -> dict[str, Any]:
        """Return `low` and `high` by name, if any of the selection has an interval."""
        names, bounds = self.current(0).bands(selection.positions)
        return {key: _named(names, row) for key, row in zip(BOUNDS, bounds, strict=True) if names}

    def by_name(self, selection: Selection, actions: bool) -> dict[str, Any]:
        """Return `predictions` at the newest frame, and with `actions` also `q` and `best`."""
        if not actions:
            return {"predictions": _named(selection.names, self.latest()[selection.positions])}
        return self._reply(selection, self._values(selection.positions, None), actions)

    def supposed(
        self, selection: Selection, actions: bool, candidates: Candidates
    ) -> dict[str, Any]:
        """As `by_name`. For a batch of candidates, every number is a list of them."""
        values = self._values(selection.positions, candidates.frames)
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
            spreads[:, live] = self._learner.spreads(list(compress(names, live)), candidates.frames)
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
        self, selection: Selection
    ) -> tuple[NDArray[np.intp], Floats, NDArray[np.intp]]:
        valued = np.flatnonzero(self._registry.roster.valued[selection.positions])
        q = self._values(selection.positions[valued], None)[:, :-1]
        return valued, q, _best(q)

    def _values(self, positions: NDArray[np.intp], supposed: Sequence[Frame] | None) -> Floats:
        """Return what the learner does, with NaN for a question that is backfilling."""
        live = self._registrar.order.present(positions)
        names = self._registry.roster.names_at(positions[live])
        learner = self._learner
        found = learner.answer(names) if supposed is None else learner.suppose(names, supposed)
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
