"""Whatever happens to other questions, each answers as it would in a horde of its own."""

import numpy as np
import pytest

from horde import Horde
from tests.runtime.world import SPEC, STEERED, assert_close, steered_stream, stream

FEATURES = [
    ["bias", {"raw": ["light"]}],
    ["bias", {"tiles": {"each": ["light"], "tilings": 2}}, {"raw": ["ir"]}],
    ["bias", {"raw": ["ema(light, 0.2)", "bump"]}],
]
CHANGES = [{"frozen": True}, {"frozen": False}, {"restart": True}]


@pytest.mark.parametrize(
    ("spec", "make_frames", "policy"),
    [(SPEC, stream, "left"), (STEERED, steered_stream, {"push": 0.8, "turn": "0.1 * bump"})],
)
def test_adding_removing_changing_and_restarting(tmp_path, spec, make_frames, policy):
    rng, spec, frames = np.random.default_rng(0), spec | {"questions": []}, make_frames(300)
    spec["remember"] = 0  # Questions that are studied share a network.
    kinds = [(name, None) for name in ("auto", "lstd", "td")]
    kinds += [(name, policy) for name in ("auto", "lstd", "gq")]

    def pick(items):
        return list(items)[rng.integers(len(items))]

    horde, alone, t = Horde(spec, data=tmp_path), {}, 0
    while t < len(frames):
        roll = rng.random()
        if roll < 0.35 or not alone:
            question = dict(zip(("algorithm", "policy"), pick(kinds), strict=True))
            question |= {"name": f"q{t}", "reward": pick(["light", "ir[1]"]), "discount": 0.8}
            question |= {"features": pick(FEATURES), "interval": pick([None, 0.9])}
            alone[question["name"]] = own = Horde(spec)
            own.feed(frames[:t])
            own.add(question)
            horde.add(question)
        elif roll < 0.6:
            horde.remove(name := pick(alone))
            del alone[name]
        elif roll < 0.75:
            name, change = pick(alone), pick(CHANGES)
            horde.update(name, **change)
            alone[name].update(name, **change)
        elif roll < 0.8:
            horde.close()
            horde = Horde(spec, data=tmp_path)
        some = frames[t : (t := t + pick([1, 1, 1, 4, 15]))]
        together = horde.feed(some)
        for name, own in alone.items():
            ends = [(each[name], each.low[name]) for each in (together, own.feed(some))]
            assert_close(*np.array(ends, float), 1e-4, name)
    horde.close()
