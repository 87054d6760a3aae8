"""The study of signals: questions with no policy, no termination and a constant discount.

Let u be the return if the signal stays as it is, and G the return that followed. The network is
trained on G − u. Each question then gets three heads by least squares, each of the form

    v = u + tilt·(u − origin) + w·f

`network` reads the network's units and the inputs' trends. `linear` reads the trends and what
the inputs did one period ago, and weighs recent frames most. `present` reads no history, and
answers `suppose`. The tilt matters only where the features do not tell u.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from horde.expressions import terms
from horde.spec import Question, Spec
from horde.study import network
from horde.study.arrays import (
    Array,
    Doubles,
    Flags,
    Indices,
    Named,
    Singles,
    moments,
    reciprocal,
    shaped,
    spread_over,
)
from horde.study.basis import Basis, Table, fit_basis
from horde.study.kernels import CYCLE, TRENDS, discounted_sums, fill_forward
from horde.study.least_squares import LeastSquares, alike
from horde.study.lesson import QUANTILES, Course, Lesson, conform, sample_of
from horde.study.network import UNITS
from horde.study.pace import give_way
from horde.study.recollection import Recollection

HEADS = ("network", "linear", "present")
TRAINED = 192  # The most questions that the network is trained on.
SAMPLES = 32  # Drawn for each new frame.
COMPLETION_HORIZONS = 1.5  # An unfinished return is completed by u's moving average over so many.
LEAST_CUTS, CUT_SHARE = 16, 0.2  # With so many, that shorten such a share of the returns,
COMPLETIONS = 6  # a fit completes them instead, in so many rounds.
RECENT_FRAMES = 4000  # The time constant of `linear`.
RIDGE, LEAST_RIDGE = 10.0, 0.01
FOLLOWING_RIDGE = 3.0  # For what heads learn between studies.
PRESENT_FRAMES = 4096  # The most that `present` is fitted to.
LEAST_HORIZONS = 2  # A head answers once it rests on so many.
_VALUES_AT_ONCE = 1 << 21


def head_features(basis: Basis) -> dict[str, slice]:
    return {
        "network": slice(0, UNITS + 1 + TRENDS * basis.channels),
        "linear": slice(UNITS, basis.size),
        "present": slice(0, UNITS + 1 + basis.channels),
    }


def _reads_history(questions: Sequence[Question]) -> Flags:
    """Such a reward has no value at a first frame, or at one that is only supposed."""
    return np.array([bool(each.reward.flags & terms.HISTORY) for each in questions])


def _gap(change: Singles, kept: Singles, firsts: Flags) -> Singles:
    """Return a moving average of u, less u, from u's changes."""
    gap: Singles = np.ascontiguousarray(-kept * change)
    discounted_sums(gap, kept * ~firsts[:, None], False)
    return gap


def returns(
    past: Recollection, questions: Sequence[Question], answers: Mapping[str, float]
) -> tuple[Doubles, Singles]:
    """Return u, with NaN where it is not known, and G − u, each as [frame, question].

    (G − u)ₜ = (uₜ₊₁ − uₜ) + γ(G − u)ₜ₊₁, unless the episode ends, and with it G.
    """
    gamma = np.array([each.discount.constant for each in questions])
    u = past.evaluate(each.reward for each in questions) / (1 - gamma)
    u[np.ix_(past.firsts, _reads_history(questions))] = np.nan
    fill_forward(u, past.firsts)
    change = np.zeros(u.shape, np.float32)
    np.subtract(u[1:], u[:-1], out=change[1:], casting="same_kind")
    change[past.firsts] = 0
    np.nan_to_num(change, copy=False)

    kept = (1 - (1 - gamma) / COMPLETION_HORIZONS).astype(np.float32)
    gap = _gap(change, kept, past.firsts)
    y, ends = np.roll(change, -1, axis=0), ~past.continued
    y[ends] = gap[ends]
    last = past.steps.argmax()
    surplus = np.array([answers.get(each.name, np.nan) for each in questions]) - u[last]
    y[last] = np.where(surplus == surplus, surplus, y[last])
    y[past.terminal] = -np.nan_to_num(u[past.terminal])
    discounted_sums(y, gamma.astype(np.float32) * past.continued[:, None], True)
    cuts = np.flatnonzero(ends & ~past.terminal & (past.steps < past.steps.max()))
    shortened = np.flatnonzero(len(cuts) > CUT_SHARE * (1 - gamma) * len(past))
    if len(cuts) >= LEAST_CUTS and len(shortened):
        level = np.nan_to_num(u - moments(u, past.weights)[0])[:, shortened].astype(np.float32)
        steps = change[:, shortened]
        gaps = (_gap(steps, kept[shortened] ** power, past.firsts) for power in (1, 4, 16, 64))
        own = np.stack([np.ones_like(level), level, steps, *gaps], axis=2)
        own[past.firsts] = 0  # Its change is not known.
        decay = gamma[shortened].astype(np.float32) * past.continued[:, None]
        y[:, shortened] = _completed(np.ascontiguousarray(y[:, shortened]), own, decay, cuts)
    return u, y


def _completed(y: Singles, own: Singles, decay: Singles, cuts: Indices) -> Singles:
    """Complete y at the cuts by its fit to each signal's `own` features, round after round.

    With a moving average alone, the network would learn by heart how each episode's ended.
    """
    own = own.transpose(1, 0, 2) * reciprocal(np.abs(own).max(axis=0))[:, None]
    inverse = np.linalg.inv(own.transpose(0, 2, 1) @ own + 1e-3 * np.eye(own.shape[2]))
    for _ in range(COMPLETIONS):
        give_way()
        weights = inverse @ (own.transpose(0, 2, 1) @ y.T[..., None])
        change = np.zeros_like(y)
        change[cuts] = (own[:, cuts] @ weights)[..., 0].T - y[cuts]
        discounted_sums(change, decay, True)
        y += change
    return y


def study(
    course: Course,
    questions: Sequence[Question],
    past: Recollection,
    before: Lesson | None,
    new_frames: float,
) -> tuple[Basis, Named, "Forecaster"]:
    trained = sample_of(questions, TRAINED)
    u, y = returns(past, trained, {})
    table = Table(
        past.evaluate(course.inputs.terms), past.firsts, course.inputs.spans, past.variety
    )
    basis, z = fit_basis(
        table, TRENDS + CYCLE, _beyond(y, u, table), before.basis if before else None
    )
    if batches := int(new_frames * SAMPLES / network.BATCH):
        basis = _train(basis, basis.read(z), y, past, batches)
    shared: Named = {}
    return basis, shared, Forecaster(course, basis, shared, past, z)


def _beyond(y: Singles, u: Doubles, table: Table) -> Singles:
    """Return what u itself does not tell of y. That is what inputs are picked for."""
    if table.x.shape[1] <= 64:
        return y
    u = np.nan_to_num(u - moments(u, table.weights)[0])
    rest: Singles = (y - u * (u * y).sum(axis=0) * reciprocal((u * u).sum(axis=0))).astype(
        np.float32
    )
    return rest


def _train(basis: Basis, x: Singles, y: Singles, past: Recollection, batches: int) -> Basis:
    """The last layer is of no further use, so each study begins it by least squares."""
    mean, deviation = moments(y, past.variety)
    y = (y - mean.astype(np.float32)) * reciprocal(deviation).astype(np.float32)
    chances = past.variety * np.minimum(past.weights, 1) * past.continued
    if not chances.any():
        return basis
    last = network.fitted_last_layer(basis.layers, x, y)
    trainer = network.Trainer([*basis.layers, last], batches, seed=len(x))
    trainer.train(x, chances, lambda rows, out: network.huber(out - y[rows]), batches)
    return basis.trained(trainer.layers)


class Forecaster:
    """A `Fitter`. If `shared` is empty, it gets the matrices with which heads follow new frames."""

    def __init__(
        self,
        course: Course,
        basis: Basis,
        shared: Named,
        past: Recollection,
        z: Singles | None = None,
    ) -> None:
        if z is None:
            z = course.encode(basis, past)
        self._past, parts, f = past, head_features(basis), basis.expand(z)
        self._rows = spread_over(len(past), PRESENT_FRAMES)
        bare = basis.expand(basis.without_history(z[self._rows]))
        weights = past.weights * past.continued
        recent = np.exp((past.steps - past.steps.max()) / RECENT_FRAMES).astype(np.float32)
        self._designs: dict[str, tuple[Singles, Array, Array | slice]] = {
            "network": (f[:, parts["network"]], weights, slice(None)),
            "linear": (f[:, parts["linear"]], weights * np.maximum(recent, 1e-3), slice(None)),
            "present": (bare[:, parts["present"]], weights[self._rows], self._rows),
        }
        self._fits = {head: LeastSquares(x, w) for head, (x, w, _) in self._designs.items()}
        for head in HEADS[:2]:
            shared.setdefault(
                head, np.ascontiguousarray(self._fits[head].root(FOLLOWING_RIDGE), np.float32)
            )

    @staticmethod
    def check(spec: Spec, basis: Basis, shared: Named, own: Named) -> None:
        sizes = {head: part.stop - part.start for head, part in head_features(basis).items()}
        if basis.size < max(part.stop for part in head_features(basis).values()):
            raise ValueError("a head has more features than its network")
        for head in HEADS[:2]:
            shared[head] = shaped(shared[head], np.float32, sizes[head], sizes[head])
        conform(own, sizes | {"tilt": len(HEADS)}, ("origin", "discount"))

    def heads(self, questions: Sequence[Question]) -> Named:
        size = max(_VALUES_AT_ONCE // len(self._past), 16)
        pieces = [self._heads(questions[i : i + size]) for i in range(0, len(questions), size)]
        return {key: np.concatenate([each[key] for each in pieces]) for key in pieces[0]}

    def _heads(self, questions: Sequence[Question]) -> Named:
        past, (u, y) = self._past, returns(self._past, questions, self._past.answers)
        known, origin = u == u, moments(u, past.weights)[0]
        gamma = np.array([each.discount.constant for each in questions], float)
        ended = 1 - gamma if past.terminal.any() else 1
        own = {
            "origin": origin,
            "discount": gamma,
            "ready": known.sum(axis=0) * (1 - gamma) >= LEAST_HORIZONS,
            "lowest": np.fmin(np.fmin.reduce(u), np.fmin.reduce(u) * ended),
            "highest": np.fmax(np.fmax.reduce(u), np.fmax.reduce(u) * ended),
            "tilt": np.zeros((len(questions), len(HEADS)), np.float32),
        }
        u = np.nan_to_num((u - origin).astype(np.float32), copy=False)
        untold = _reads_history(questions)
        for h, (head, (x, weights, rows)) in enumerate(self._designs.items()):
            own[head] = np.empty((len(questions), x.shape[1]), np.float32)
            for mask, columns in alike(known[rows]):
                fit = self._fits[head] if mask is None else LeastSquares(x, weights * mask)
                used = weights if mask is None else weights * mask
                forced = untold[columns] & (head == "present")
                fitted = _fit(
                    fit, u[rows][:, columns], y[rows][:, columns], used, gamma[columns], forced
                )
                own[head][columns], own["tilt"][columns, h] = fitted
        x, weights, rows = self._designs["present"]
        some = spread_over(len(x), 512)
        fitted = x[some] @ own["present"].T + own["tilt"][:, -1] * u[rows][some]
        errors = np.quantile(y[rows][some] - fitted, QUANTILES, axis=0).T
        return own | {"errors": (errors * (1 + x.shape[1] / len(x))).astype(np.float32)}


def _fit(
    fit: LeastSquares, u: Array, y: Array, weights: Array, gamma: Doubles, without_u: Array
) -> tuple[Singles, Doubles]:
    """Return the heads' weights and tilts.

    The tilt regresses what the features leave of y on what they leave of u. The ridge grows with
    the share of y that is left, and with the horizon, over which neighbouring errors are alike.
    """
    of_u, of_y = fit.project(u), fit.project(y)
    uu, uy, yy = (
        np.einsum("t,tq,tq->q", weights, a, b, dtype=float) for a, b in ((u, u), (u, y), (y, y))
    )
    left = uu - fit.explained(of_u, of_u)
    untold = left > uu * (1e-3 + 4 / max(weights.sum(), 1))
    tilt = np.where(without_u, -1, untold * (uy - fit.explained(of_u, of_y)) * reciprocal(left))
    of_y -= tilt * of_u
    yy += tilt * (tilt * uu - 2 * uy)
    noise = np.clip(1 - fit.explained(of_y, of_y) * reciprocal(yy), 0, 1)
    return fit.weights(of_y, LEAST_RIDGE + RIDGE * noise / np.sqrt(1 - gamma)).T, tilt
