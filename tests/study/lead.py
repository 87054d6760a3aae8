"""The lead task: y is the last frame's x, so `{reward: y, discount: 0}` should answer x."""

import numpy as np

from horde import Horde

LEAD = {"name": "lead", "reward": "y", "discount": 0}


def lead_horde(sensors=None, **more):
    sensors = {"x": [-1, 1], "y": [-1, 1]} | (sensors or {})
    return Horde({"rate_hz": 10, "sensors": sensors, "questions": [LEAD], **more})


def lead_frames(count, seed=0):
    """Return the frames, which can be edited, and x."""
    x = np.random.default_rng(seed).uniform(-1, 1, count + 1)
    return [{"obs": {"x": now, "y": last}} for now, last in zip(x[1:], x[:-1], strict=True)], x[1:]


def lead_error(answers, x, last=200):
    """Return the error at the last frames, where a constant's is 1."""
    return np.sqrt(np.mean((answers[-last:] - x[-last:]) ** 2)) / x.std()
