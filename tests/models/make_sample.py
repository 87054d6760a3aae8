"""How the folders tests/models/format_N are made: python -m tests.models.make_sample FOLDER

Once its format is released, one is never made again: every later version must load it as it is.
"""

import json
import sys
from pathlib import Path

from horde import Horde
from horde.questions.predictions import plain
from tests.runtime.world import SPEC, stream

FEW = ["bias", {"raw": ["light", "ema(ir[0], 0.2)"]}]  # Small matrices make a small file.
QUESTIONS = [
    {"name": "light", "reward": "light", "horizon": 1},
    {"name": "echo", "reward": 'pred("light") - prev(light)', "discount": 0.5},
    {"name": "wall", "policy": "right", "termination": "bump > 0", "reward": "dt"},
    {"name": "exact", "algorithm": "lstd", "reward": "ir[0]", "horizon": 1},
    {"name": "stepwise", "algorithm": "gq", "policy": "left", "reward": "light", "horizon": 1},
]


def make(folder):
    frames = [frame | {"run": "later"} for frame in stream(20, seed=1)]
    folder.mkdir()
    with Horde(SPEC | {"features": {"default": FEW}, "questions": QUESTIONS}) as horde:
        horde.feed([frame | {"robot": "other"} for frame in stream(100, seed=2)])
        names = list(horde.feed(stream(600)))
        horde.save(folder / "robot.horde")
        horde.update(names, frozen=True)
        answers = list(map(plain, horde.replay(frames)))
    with Horde(SPEC, normal=folder / "robot.horde") as horde:
        anomalies = [horde.feed([frame]).anomaly for frame in frames]
    expected = {"names": names, "frames": frames, "answers": answers, "anomalies": anomalies}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    make(Path(sys.argv[1]))
