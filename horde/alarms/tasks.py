"""How strange the robot's commands have lately been, beside those of normal running.

The commands' features are turned to their principal axes. The size of each has a fast average and a
slow one. Strangeness is the furthest of those from its usual value, in units of its usual reach.

Normal running is a routine if its commands nearly follow from their own past, as those of a gait
or a work cycle do, and do not answer the sensors. Such data shows little of what other commands do.
"""

from typing import NamedTuple

import numpy as np

from horde.alarms.channels import Doubles, compiler
from horde.alarms.limits import AGE, FEATURES, MOVE, Flags, Limits, Traces
from horde.alarms.scoring import smooth
from horde.alarms.tolerances import usual_reach

RATES = (1 / 16, 1 / 128)
ROUTINE = 0.25  # The most that the commands' past leaves of the variance of their steps.
FEEDBACK = 0.7  # They answer the sensors if those leave under this share of that.
MOVED = 0.05  # The commands move a sensor if they explain this share of its level or its steps.
_LEAST_SIZE, _LEAST_REACH, _LARGEST = 0.01, 0.05, 20.0


class Tasks(NamedTuple):
    axes: Doubles  # [axis, commands × FEATURES + 1]: of usual size 1. The last is a bias.
    reach: Doubles  # [axis, RATES]
    is_moved: Flags  # [channel]: by a routine. None are, unless there is one.


def no_tasks(channels: int, commands: int) -> Tasks:
    count = commands * FEATURES
    reach = np.full((count, len(RATES)), np.inf)
    return Tasks(np.zeros((count, count + 1)), reach, np.zeros(channels, np.bool_))


@compiler.entry
def strangeness_of(tasks: Tasks, traces: Traces, averages: Doubles) -> Doubles:
    """Return [frame, 2]: the strangeness, and the same of the fast averages beside the slow."""
    out, count = np.zeros((len(traces), 2)), len(tasks.axes)
    for t in range(len(traces)):
        told, is_ready = traces[t, len(tasks.is_moved) - count // FEATURES :], True
        for command in told:
            is_ready &= command[AGE] > 1
        for a in range(count):
            own, reach, value = averages[a], tasks.reach[a], tasks.axes[a, -1]
            for i in range(count):
                value += tasks.axes[a, i] * told[i // FEATURES, MOVE + i % FEATURES]
            for r in range(len(RATES)):
                own[r] += is_ready * RATES[r] * (min(abs(value), _LARGEST) - 1.0 - own[r])
                out[t, 0] = max(out[t, 0], abs(own[r]) / reach[r])
            out[t, 1] = max(out[t, 1], abs(own[0] - own[1]) / (reach[0] * max(1.0 + own[1], 1.0)))
    return out


def learn_tasks(limits: Limits, traces: Traces) -> Tasks:
    commands = np.flatnonzero(limits.is_command)
    tasks = no_tasks(len(limits.mean), len(commands))
    rows = (traces[:, commands, AGE] > 1).all(axis=1)
    if not len(commands) or rows.sum() < 100:
        return tasks
    features = traces[..., MOVE : MOVE + FEATURES][rows].astype(float)
    told = features[:, commands].reshape(len(features), -1)
    centre = told.mean(axis=0)
    directions = np.linalg.eigh(np.cov(told.T))[1]
    values = (told - centre) @ directions
    sizes = abs(values).mean(axis=0)
    varies = sizes > _LEAST_SIZE
    tasks.axes[:] = np.c_[directions.T, -centre @ directions] / sizes.clip(_LEAST_SIZE)[:, None]
    for a in np.flatnonzero(varies):
        excess = np.minimum(abs(values[:, a]) / sizes[a], _LARGEST) - 1
        tasks.reach[a] = [max(usual_reach(smooth(excess, rate)), _LEAST_REACH) for rate in RATES]
    tasks.reach[~varies] = 1.5
    if _is_routine(features, limits):
        targets = features[..., :2].reshape(len(features), -1)  # Each step, and each level.
        targets -= targets.mean(axis=0)
        explained = values[:, varies] @ np.linalg.lstsq(values[:, varies], targets)[0]
        is_moved = (explained.var(axis=0) > MOVED * targets.var(axis=0)).reshape(-1, 2).any(axis=1)
        tasks.is_moved[:] = is_moved | limits.is_driven | (limits.inputs[:, 0] >= 0)
        tasks.is_moved[limits.activity < np.inf] = True
    return tasks


def _is_routine(features: Doubles, limits: Limits) -> bool:
    group = limits.neighbours[0][limits.neighbours[0] >= 0]
    is_command = limits.is_command[group]
    if not is_command.any():
        return False
    told = features[:, group[is_command]]
    past = np.c_[told[..., 1:].reshape(len(told), -1), np.ones(len(told))]
    sensed = np.c_[past, features[:, group[~is_command], 1:].reshape(len(told), -1)]
    steps, half = told[..., 0], len(told) // 2
    own, both = (
        np.square(steps[half:] - x[half:] @ np.linalg.lstsq(x[:half], steps[:half], 1e-6)[0]).mean()
        for x in (past, sensed)
    )
    return bool(own < ROUTINE * steps.var() and both > FEEDBACK * own)
