"""Learn how a group of channels predict each other: their relations, and their motion."""

import numpy as np

from horde.alarms.channels import Doubles
from horde.alarms.limits import (
    ABOVE,
    AGE,
    AVERAGE,
    BEFORE,
    BIAS_RATE,
    COUNTS,
    EXPECTED_MOVE,
    HELD,
    LEVEL,
    MISSING,
    MOTION,
    MOVE,
    RELATION,
    SCATTER,
    SETTLING,
    Flags,
    Indices,
    Limits,
    Traces,
    Z,
)
from horde.alarms.motion import fit_motion
from horde.alarms.own_limits import DENSE, MIN_READINGS
from horde.alarms.predicting import WARMING
from horde.alarms.relations import Regressions
from horde.alarms.scoring import smooth
from horde.alarms.tolerances import LEAST_TOLERANCE, PIECES, learn_signal

LEAST_SURPRISE = 0.001  # In standard deviations of the channel.
DRIVEN = 0.5  # The most that is left of its own past's square error, if others drive a channel.
FORESEEN = 0.25  # The most that is left of its steps' variance, if errors may grow with them.


def learn_jointly(
    limits: Limits, g: int, group: Indices, is_amount: Flags, traces: Traces, steps: Doubles
) -> None:
    """Learn group `g`. `steps` are the least changes that each channel's readings show.

    Predictions wait for moving averages to settle, unless cuts come too often for that. The
    traces get each expected move, from a fit to other stretches.
    """
    group = group[limits.span[group].any(axis=1)]
    dense = group[np.isfinite(traces[:, group, Z]).mean(axis=0) >= DENSE]
    sparse = np.setdiff1d(group[limits.longest[group, MISSING] <= len(traces) / 10], dense)
    ages = traces[:, dense, AGE].min(axis=1, initial=np.inf)
    settling = limits.settling[group] = SETTLING * ((ages > SETTLING).mean() > 0.5)
    related = np.union1d(dense, sparse)
    is_ready = (ages > settling) & (traces[:, sparse, AGE] > 0).all(axis=1)
    _learn_relations(limits, related[is_amount[related]], traces, is_ready, steps)
    targets = dense[is_amount[dense] & ~limits.is_command[dense]]
    is_whole = np.isfinite(traces[:, targets, Z]).all(axis=1)  # A dropout spoils two steps.
    is_ready = (ages > max(settling, WARMING)) & is_whole & np.roll(is_whole, 1)
    if len(targets) and is_ready.sum() >= 2 * MIN_READINGS:
        limits.neighbours[g, : len(dense)], limits.group[targets] = dense, g
        features = traces[:, dense, MOVE:COUNTS][is_ready].astype(float)
        expected = _learn_motion(limits, dense, features, steps)
        traces[np.flatnonzero(is_ready)[:, None], targets, EXPECTED_MOVE] = expected


def _learn_relations(
    limits: Limits, group: Indices, traces: Traces, is_ready: Flags, steps: Doubles
) -> None:
    if len(group) < 2 or is_ready.sum() < MIN_READINGS:
        return
    kinds = [HELD, AVERAGE] if limits.settling[group[0]] else [HELD]
    features = np.column_stack([traces[:, group, kind][is_ready] for kind in kinds]).astype(float)
    regressions = Regressions(features, len(group))
    for target, c in enumerate(group):
        is_read = np.isfinite(traces[is_ready, c, Z])
        if limits.is_command[c] or is_read.sum() < PIECES:
            continue
        if (relation := regressions.find(target)) is None:
            continue
        for k, (feature, weight) in enumerate(zip(*relation[:2], strict=True)):
            kind, other = divmod(feature, len(group))
            limits.inputs[c, k], limits.weights[c, k, kind] = group[other], weight
        limits.bias[c], least = relation.bias, max(steps[c], LEAST_TOLERANCE)
        learn_signal(limits, c, RELATION, relation.residuals[is_read], least)
        learn_signal(limits, c, SCATTER, abs(relation.residuals[is_read]), least / 2)


def _learn_motion(limits: Limits, group: Indices, features: Doubles, steps: Doubles) -> Doubles:
    is_target, is_odometer = limits.group[group] >= 0, np.isinf(limits.bounds[group, LEVEL])
    features[:, is_odometer, BEFORE - MOVE] = features[:, is_odometer, ABOVE - MOVE] = 0
    motion = fit_motion(features, is_target)
    by_target = group[is_target], features[:, is_target, 0].T, *(each.T for each in motion)
    for c, moves, weights, errors, own_error in zip(*by_target, strict=True):
        limits.motion[c, : len(weights) - 1], limits.motion[c, -1] = weights[:-1], weights[-1]
        limits.is_driven[c] = np.mean(errors**2) < DRIVEN * own_error
        if errors.var() < FORESEEN * moves.var():
            limits.activity[c] = max(usual_size(moves - errors, 0.9), LEAST_SURPRISE)
        surprises = errors - np.r_[0, smooth(errors.copy(), BIAS_RATE)[:-1]]
        learn_signal(limits, c, MOTION, abs(surprises), max(steps[c], LEAST_SURPRISE))
    return features[:, is_target, 0] - motion.errors


def usual_size(values: Doubles, quantile: float) -> float:
    return float(np.quantile(smooth(abs(values), BIAS_RATE), quantile))
