"""Choose the what-ifs worth drafting: commands that the robot gave, and signals that they move."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice

import numpy as np

from horde.logs.cells import Floats
from horde.logs.draft.plan import Plan, WhatIfs
from horde.logs.frames import Frames
from horde.spec.steering import NEAR
from horde.stream.frames import Robot

MOST_POLICIES = 4  # Each has a matrix of its own to update at every frame.
MOST_FRAMES, MOST_VALUES = 200_000, 2_000_000  # That are read; that are kept of those.


def choose_what_ifs(plan: Plan, frames: Frames) -> WhatIfs | None:
    signals = [s for s in plan.sensors if "values" not in s.entry and "angle" not in s.entry]
    names = [
        f"{s.name}[{i}]" if "size" in s.entry else s.name
        for s in signals
        for i in range(frames.spec.sensors[s.name].size)
    ]
    stride = 1 + min(plan.rows, MOST_FRAMES) * (len(names) + len(plan.parts)) // MOST_VALUES
    if not names:
        return None
    table = _transitions(frames, [s.name for s in signals], stride)
    if not len(table):
        return None
    sensed, taken = np.hsplit(table, [len(names)])
    seconds = plan.horizons[1]
    effects = _effects(sensed, taken, max(round(seconds * plan.rate_hz / stride), 1))
    strongest = np.argsort(-effects[1].max(axis=1), kind="stable")[:MOST_POLICIES].tolist()
    moved = effects[:, strongest].argmax(axis=2)
    asked = {signal for sensor in signals for signal in sensor.signals}
    chosen = [names[i] for i in np.unique(moved) if names[i] in asked]
    policies = dict(islice(_policies(plan, taken, strongest), MOST_POLICIES))
    return WhatIfs(policies, chosen, seconds) if chosen else None


def _transitions(frames: Frames, sensors: list[str], stride: int) -> Floats:
    """Return rows of what was sensed at a frame and the action that followed, robot by robot."""
    pieces: dict[Robot, list[Floats]] = defaultdict(list)
    latest: dict[Robot, Floats] = {}
    counts: Counter[Robot] = Counter()
    for batch in frames.batches():
        turns, sensed = batch.turns(), np.column_stack([batch.obs[name] for name in sensors])
        taken, is_linked = batch.commands()
        table = np.hstack([turns.before(sensed, latest, np.nan), taken])
        for robot, own in turns.rows.items():
            linked = own[is_linked[own]]
            pieces[robot].append(table[linked[-counts[robot] % stride :: stride]])
            counts[robot] += len(linked)
        if counts.total() >= MOST_FRAMES:
            break
    return np.concatenate([piece for own in pieces.values() for piece in own] or [np.empty(0)])


def _effects(sensed: Floats, taken: Floats, lag: int) -> Floats:
    """Return [2, part, signal]: how each part correlates with the signal `lag` rows later.

    The first is as they are, which finds a speed that follows its command. The second is beyond
    what the signal's present value explains, which finds one that a throttle changes.
    """
    sensed = np.where(np.abs(sensed) < 1e15, sensed, np.nan)
    effects = np.zeros((2, taken.shape[1], sensed.shape[1]))
    for signal, values in enumerate(sensed.T):
        known = np.isfinite(values[lag:] + values[:-lag])
        if known.sum() < 3:
            continue
        series = np.vstack([values[:-lag], values[lag:], taken[:-lag].T]).compress(known, axis=1)
        series -= series.mean(axis=1, keepdims=True)
        present, floor = series[0], 1e-6 * np.linalg.norm(series, axis=1) + 1e-100
        beyond = series - np.outer(series @ present / (present @ present or 1), present)
        for kind, left in enumerate((series, beyond)):
            sizes = np.linalg.norm(left, axis=1) + floor  # Rounding alone must not count.
            effects[kind, :, signal] = np.abs(left[2:] @ left[1]) / sizes[2:] / sizes[1]
    return effects


def _policies(
    plan: Plan, taken: Floats, parts: list[int]
) -> Iterator[tuple[str, dict[str, float]]]:
    """Yield the usual command of the frames in which a part was high, or low, unless it repeats.

    The parts thus go together as they did in the recording: full throttle with no brake.
    """
    names, widths = list(plan.parts), np.ptp(list(plan.parts.values()), axis=1)
    digits = (2 - np.floor(np.log10(widths))).astype(int).tolist()
    found: list[Floats] = []
    for side, sign in (("high", 1), ("low", -1)):
        for part in parts:
            values = sign * taken[:, part]
            # Not the very extreme: there the robot's actions lie all on one side of the policy's.
            middle, extreme = np.quantile(values, [0.5, 0.98])
            usual = np.median(taken[values >= middle + (extreme - middle) / 3], axis=0)
            if all(np.sqrt(np.mean(((usual - other) / widths) ** 2)) > NEAR for other in found):
                found.append(usual)
                rounded = map(round, usual.tolist(), digits)
                yield f"{names[part]}_{side}", dict(zip(names, rounded, strict=True))
