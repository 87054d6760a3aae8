"""The usual range of a signal, which a spike or a placeholder must not stretch."""

import math

import numpy as np

from horde.logs.cells import Floats
from horde.logs.draft.survey import PLACEHOLDERS, Sample
from horde.schema import checks


def placeholders_in(sample: Sample) -> list[float]:
    """Return the well-known placeholder values that lie far from all real readings."""
    is_known = np.isin(sample.values, PLACEHOLDERS)
    seen = {sample.low, sample.high, *sample.values[is_known].tolist()}
    if seen.isdisjoint(PLACEHOLDERS) or len(np.unique(real := sample.values[~is_known])) < 5:
        return []
    low, high = _core(np.sort(real))
    margin = 3 * (high - low)
    return [x for x in PLACEHOLDERS if x in seen and not low - margin <= x <= high + margin]


def usual_range(samples: list[Sample], without: list[float]) -> tuple[float, float] | None:
    """Return round bounds on the values, or None if there is only one."""
    values = np.concatenate([sample.values for sample in samples])
    extremes = [x for sample in samples for x in (sample.low, sample.high)]
    if values.min(initial=np.inf) >= values.max(initial=-np.inf):
        values = np.append(values, extremes)  # A rare event may have missed the sample.
    values = np.sort(values[~np.isin(values, without) & (np.abs(values) < checks.MAX_RANGE / 10)])
    if not len(values) or values[-1] - values[0] <= 10 / checks.MAX_RANGE:
        return None
    low, high = _core(values)
    near = values[(values >= low - (high - low) / 2) & (values <= high + (high - low) / 2)]
    digits = 1 - math.floor(math.log10((near[-1] - near[0]) / 3))
    # The inner rounding forgives the error of a float32, so that 12.3 does not become 12.31.
    low, high = (round(float(x) * 10.0**digits, 3) for x in (near[0], near[-1]))
    bounds = (math.floor(low) / 10.0**digits, math.ceil(high) / 10.0**digits)
    low, high = (round(x, digits) for x in bounds)
    return (low, high) if low < high else (float(near[0]), float(near[-1]))


def _core(ordered: Floats) -> tuple[float, float]:
    """Return the bounds of all but the outer half percent at each end, and at least one value."""
    cut = max(1, len(ordered) // 200) if len(ordered) >= 8 else 0
    low, high = ordered[cut], ordered[-1 - cut]
    if low < high:
        return low, high
    # Nearly always one value, as with a bumper: the range is that of the exceptions.
    others = ordered[ordered != low]
    cut = 1 if len(others) >= 3 else 0
    return min(low, others[cut]), max(high, others[-1 - cut])
