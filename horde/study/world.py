"""A model of the world: from a frame and an action to a draw of the next frame.

The next reading is the present one, plus a linear fit on the readings and the action, plus a
network for the rest, plus noise. It is kept to its sensor's range, so that `speed == 0` can happen.
Flags, such as a bumper or the end of an episode, are then drawn by their chance given those next
readings.

Noise lasts: a gust blows for a while, and a sensor's error is undone at the next frame. Under a
controller, the fit takes that for the machine's own doing, and is then wrong for any other policy.
So, as in extended least squares, with e a residual and ε a whole recorded one of this regression:

    eₜ = D·[zₜ, aₜ, 1, eₜ₋₁] + εₜ

The network and D each serve only the readings of which they tell something. Fitted to mere noise,
they would mislead where the robot has not been.

The model reads the frames before the newest only if they tell much of what it otherwise misses.
"""

from collections.abc import Mapping

import numpy as np

from horde.expressions.kernel import ACTION, DT, FIRST, TERMINAL, VALUES
from horde.schema.sensors import Layout
from horde.study import network
from horde.study.arrays import (
    Array,
    Doubles,
    Named,
    Singles,
    moments,
    prefixed,
    reciprocal,
    spread_over,
    under,
)
from horde.study.basis import Basis, Table, fit_basis
from horde.study.kernels import LOW, NETWORK_REACH, fill_forward
from horde.study.least_squares import LeastSquares
from horde.study.network import BATCH, UNITS
from horde.study.options import Actions, next_row
from horde.study.recollection import Recollection, commands_in, ranges_of, readings_in

HISTORY_VIEWS, HISTORY_FRAMES = 3, 8  # With history: so many views, made of about so many frames.
SAMPLES, FLAG_SAMPLES = 24, 8  # Drawn for each new frame.
MISSED, TOLD = 0.2, 0.6  # History is needed if it tells this share of this share of a change.
LEAST_TOLD = 0.025  # Of the mean error. A part that tells twice as much counts in full.
# Noise is drawn from the residuals of the most similar changes, among so many.
_RESIDUALS, _ALIKE = 8192, 96
_MILD = 0.7  # Noise without jumps has a mean size of over this share of its deviation.
_WIDER = 3  # The linear fit holds so many times further out than a basis usually does.
_CROSSED = 384
_TURNED = 0.05  # At least this share of the draws is of frames at which a flag turns.


def _network_inputs(z: Singles, taken: Singles) -> Singles:
    inputs: Singles = np.hstack([z, taken]).clip(-NETWORK_REACH, NETWORK_REACH)
    return inputs


class World:
    """Fitted to a recollection. `before` is what `saved` gave at the last study, or empty."""

    def __init__(
        self,
        past: Recollection,
        actions: Actions,
        targets: Singles,
        before: Mapping[str, Array],
        new_frames: float,
    ) -> None:
        self.spec, self._actions = past.spec, actions
        x = past.readings.copy()
        self._spans = ranges_of(past.spec)
        fill_forward(x, past.firsts)
        self._survey(x, past)
        self._dt = np.median(past.rows[:, DT])
        taken = actions.taken(past)
        self.usable = past.continued & np.isfinite(taken).all(axis=1)
        self._chances = past.variety * np.minimum(past.weights, 1) * self.usable + 1e-30
        self._taken, self._seed = np.nan_to_num(taken), len(past)
        table = Table(x, past.firsts, self._spans, past.variety)
        old = (
            Basis.restored(under("basis", before), x.shape[1], actions.size)
            if self._fits(before, x)
            else None
        )
        self.has_history = old is not None and bool(before["has_history"])
        self._fit_motion(table, targets, old, int(new_frames * SAMPLES / BATCH))
        if not self.has_history and self._needs_history(table, targets):
            self.has_history = True
            self._fit_motion(table, targets, self.basis, int(new_frames * SAMPLES / BATCH))
        self._fit_flags(past, x, under("flags", before), int(new_frames * FLAG_SAMPLES / BATCH))

    def _fits(self, before: Mapping[str, Array], x: Doubles) -> bool:
        """The spec may have gained a sensor or an action."""
        return bool(before) and before["sizes"].tolist() == [x.shape[1], self._actions.size]

    def _survey(self, x: Doubles, past: Recollection) -> None:
        """Find the flags, the whole numbers, the angles, and where each reading stops."""
        low, high = self._extremes = np.array([np.fmin.reduce(x), np.fmax.reduce(x)])
        at_low, at_high, missing = x == low, x == high, x != x
        self._flags = np.flatnonzero((at_low | at_high | missing).all(axis=0) & (low < high))
        self._whole = ((x == np.round(x)) | missing).all(axis=0)
        sensors = [self.spec.sensors[name] for name in Layout(self.spec.sensors).offsets]
        turns = [each.turn if each.angle else 0 for each in sensors]
        self._turns = np.repeat(np.array(turns, float), [each.size for each in sensors])
        stops = np.array([at_low.sum(axis=0), at_high.sum(axis=0)]) > 4 + 0.002 * len(x)
        bounds = np.array([np.minimum(self._spans[0], low), np.maximum(self._spans[1], high)])
        self._bounds = np.where(stops, self._extremes, bounds)  # NaN for none.

    def _fit_motion(self, table: Table, targets: Singles, old: Basis | None, batches: int) -> None:
        change = self._wrapped(next_row(table.x) - table.x, -self._turns / 2)
        change[~self.usable], change[:, self._flags] = np.nan, 0
        self._drift, self._scale = moments(change, self._chances)
        y = np.nan_to_num((change - self._drift) * reciprocal(self._scale)).astype(np.float32)
        views = HISTORY_VIEWS if self.has_history else 1
        self.basis, self.states = fit_basis(table, views, targets, old, self._actions.size)
        design = self._design(self.states, self._taken)
        self._linear = LeastSquares(design, self._chances / self._chances.mean()).solve(y, ridge=2)
        rest = y - design @ self._linear
        self._rest = moments(rest, self._chances)[1].astype(np.float32)
        rest *= reciprocal(np.maximum(self._rest, 1e-3))
        x = _network_inputs(self.states, self._taken)
        last = network.fitted_last_layer(self.basis.layers, x[self.usable], rest[self.usable])
        trainer = network.Trainer([*self.basis.layers, last], batches, self._seed)
        trainer.train(x, self._chances, lambda rows, out: network.huber(out - rest[rows]), batches)
        self.basis, self._layers = self.basis.trained(trainer.layers), trainer.layers
        self.basis.scaling[LOW:] *= _WIDER
        out = network.outputs(self._layers, x)
        self._rest *= self._merit(rest, out)
        self._fit_noise(design, y, design @ self._linear + out * self._rest)

    def _merit(self, y: Singles, fitted: Singles) -> Singles:
        """Return how far a fit to each column counts, from 0 to 1."""
        told = 1 - self._chances @ np.abs(y - fitted) * reciprocal(self._chances @ np.abs(y))
        merit: Singles = (told / LEAST_TOLD - 1).clip(0, 1)
        return merit

    def _fit_noise(self, design: Singles, y: Singles, expected: Singles) -> None:
        residuals = (y - expected) * self.usable[:, None]
        self.missed = np.roll(residuals, 1, axis=0)  # The residual on the way to each frame.
        rows = np.flatnonzero(self.usable)
        rows = self._sampled = rows[spread_over(len(rows), _RESIDUALS)]
        given = np.hstack([design, self.missed[:, self.basis.picked]])
        fit = LeastSquares(given, self._chances / self._chances.mean())
        self._lasting = fit.solve(residuals, ridge=2)
        self._lasting *= self._merit(residuals, given @ self._lasting) > 0
        self._residuals = residuals[rows]
        kinds = self._kinds_of(expected[rows], self._taken[rows])
        order = np.argsort(kinds)
        noise = self._noise = (self._residuals - given[rows] @ self._lasting)[order]
        self._groups = np.linspace(0, len(rows), len(rows) // _ALIKE + 2).astype(int)
        self._kinds = kinds[order[self._groups[1:-1]]]
        # A policy may keep to one group, whose mean would then be a drift.
        mild = np.abs(noise).mean(axis=0) > _MILD * noise.std(axis=0)
        for group in np.split(noise, self._groups[1:-1]):
            group -= mild * group.mean(axis=0)

    def _design(self, z: Singles, taken: Singles) -> Singles:
        """Each of a few discrete actions has a linear fit of its own, on top of a common one."""
        few = not self._actions.continuous and z.shape[1] * taken.shape[1] <= _CROSSED
        crossed = [z * taken[:, [a]] for a in range(taken.shape[1] if few else 0)]
        return np.hstack([z, *crossed, taken, np.ones((len(z), 1), np.float32)])

    def _kinds_of(self, change: Singles, taken: Singles) -> Doubles:
        """Return a number that is near for similar changes."""
        size = np.square(change * self._scale + self._drift) @ reciprocal(self._scale) ** 2
        action = 0 if self._actions.continuous else taken @ np.arange(taken.shape[1])
        kinds: Doubles = action + size / (size + change.shape[1] + 1)
        return kinds

    def _wrapped(self, x: Doubles, lowest: Doubles) -> Doubles:
        angles = self._turns > 0
        x[:, angles] = (x[:, angles] - lowest[angles]) % self._turns[angles] + lowest[angles]
        return x

    def _needs_history(self, table: Table, targets: Singles) -> bool:
        """Regress the residuals on the recent changes, and test that on the later half."""
        z = fit_basis(table, HISTORY_VIEWS, targets, None)[1][self._sampled]
        half, residuals = len(z) // 2, self._residuals
        weights = LeastSquares(z[:half], np.ones(half)).solve(residuals[:half])
        missed = np.square(residuals[half:]).mean(axis=0)
        left = np.square(residuals[half:] - z[half:] @ weights).mean(axis=0)
        return bool(((missed > MISSED) & (left < (1 - TOLD) * missed)).any())

    def _fit_flags(self, past: Recollection, x: Doubles, old: Named, batches: int) -> None:
        """Logistic regression by a network. Frames at which a flag turns are drawn more often."""
        self._flag_layers: network.Layers = []
        ends = past.terminal.any()
        if not (len(self._flags) or ends):
            return
        now = np.column_stack([x[:, self._flags] == self._extremes[1, self._flags], past.terminal])
        y, after = next_row(now).astype(np.float32), next_row(x)
        after[:, self._flags] = x[:, self._flags]
        z = self._flag_inputs(after, self._taken)
        turned = (y != now).any(axis=1) & self.usable
        boost = np.where(turned, max(_TURNED / max(turned.mean(), 1e-6), 1), 1).astype(np.float32)
        layers = [network.random_layer(z.shape[1], 3), network.random_layer(UNITS, 4)]
        layers.append(np.zeros((UNITS + 1, y.shape[1]), np.float32))
        if old and [old[str(i)].shape for i in range(3)] == [each.shape for each in layers]:
            layers = [old[str(i)] for i in range(3)]
        self._odds = np.log(boost.max())
        batches = max(batches, 32)
        trainer = network.Trainer(layers, batches, self._seed)
        trainer.train(z, self._chances * boost, lambda r, out: network.sigmoid(out) - y[r], batches)
        self._flag_layers, self._ends = trainer.layers, ends

    def _flag_inputs(self, readings: Doubles, taken: Singles) -> Singles:
        z = self.basis.encode(readings, np.ones(len(readings), bool), self._spans)
        return _network_inputs(z[:, : self.basis.channels], taken)

    def saved(self) -> Named:
        """Return what the next study goes on from. It holds no frames."""
        flags = {str(i): layer for i, layer in enumerate(self._flag_layers)}
        sizes = np.array([len(self._whole), self._actions.size])
        history = {"has_history": np.array(self.has_history), "sizes": sizes}
        return history | prefixed("basis", self.basis.saved()) | prefixed("flags", flags)

    def state(self, recent: Doubles) -> Singles:
        """Return z at the last of each sequence of rows, from [sequence, frame, column]."""
        recent = recent if self.has_history else recent[:, -1:]
        rows = recent.reshape(-1, recent.shape[2])
        firsts = (rows[:, FIRST] > 0) | (np.arange(len(rows)) % recent.shape[1] == 0)
        z = self.basis.encode(readings_in(self.spec, rows), firsts, self._spans)
        return z[recent.shape[1] - 1 :: recent.shape[1]]

    def step(
        self,
        rows: Doubles,
        z: Singles,
        missed: Singles,
        actions: Doubles,
        random: np.random.Generator,
    ) -> tuple[Doubles, Singles]:
        """Return the rows that follow, and what is `missed` at them."""
        taken, x = np.nan_to_num(self._actions.coded(actions)), readings_in(self.spec, rows)
        design = self._design(z, taken)
        rest = network.outputs(self._layers, _network_inputs(z, taken)) * self._rest
        expected = design @ self._linear + rest
        group = np.searchsorted(self._kinds, self._kinds_of(expected, taken))
        noise = self._noise[random.integers(self._groups[group], self._groups[group + 1])]
        missed = np.hstack([design, missed[:, self.basis.picked]]) @ self._lasting + noise
        change = (expected + missed) * self._scale + self._drift
        after = self._wrapped(x + change, self._spans[0])
        after = np.where(self._whole, np.round(after), after)
        after = np.where(after < self._bounds[0], self._bounds[0], after)
        after = np.where(after > self._bounds[1], self._bounds[1], after)
        out = rows.copy()
        out[:, [FIRST, DT, TERMINAL]] = 0, self._dt, 0
        out[:, ACTION] = 1 if self._actions.continuous else actions[:, 0]
        commands_in(self.spec, out)[:] = actions[:, : len(self.spec.parts)]
        if self._flag_layers:
            low, high = self._extremes[:, self._flags]
            was = np.column_stack([x[:, self._flags] == high, np.zeros(len(x), bool)])
            odds = network.outputs(
                self._flag_layers, self._flag_inputs(after, np.nan_to_num(taken))
            )
            odds += np.where(was, self._odds, -self._odds)  # For the frames drawn more often.
            # One draw serves all, so that a fall and the end of its episode come together.
            on = random.random((len(odds), 1)) < network.sigmoid(odds)
            after[:, self._flags], out[:, TERMINAL] = (
                np.where(on[:, :-1], high, low),
                on[:, -1] & self._ends,
            )
        out[:, VALUES : VALUES + x.shape[1]] = after
        return out, missed
