"""The CPU time that it takes to open a bag, and then to make its frames.

    python -m benchmarks.bag_opening [--seconds 600]

Each second has 170 messages: 100 of an IMU, 50 of odometry, and 10 each of joints and of a scan.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from horde.logs.draft import draft_spec
from horde.logs.frames import Frames
from tests.logs.bags import BagWriter

KINDS = {"mcap": "ROS 2, MCAP", "db3": "ROS 2, SQLite", "bag": "ROS 1"}


def write_bag(kind: str, seconds: int, folder: Path) -> Path:
    bag, random = BagWriter(kind), np.random.default_rng(0)
    for step in range(100 * seconds):
        now, turn = step / 100, (0, 0, np.sin(step / 500), np.cos(step / 500))
        bag.imu(now, turn, random.normal())
        if step % 2 == 0:
            bag.odometry(now, turn, random.normal())
        if step % 10 == 0:
            bag.joints(now, **{f"joint{n}": x for n, x in enumerate(random.normal(size=6))})
            bag.scan(now, random.uniform(1, 4, 358 + step % 3))
    return bag.save(folder)


def measure(path: Path) -> tuple[float, float]:
    spec = draft_spec([path]).spec()
    start = time.process_time()
    frames = Frames([path], spec)
    opened = time.process_time()
    frames.check()
    return opened - start, time.process_time() - opened


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600)
    seconds = parser.parse_args().seconds
    print(f"| {170 * seconds:,} messages | opening, s | frames, s |\n|---|---|---|")
    for kind, name in KINDS.items():
        with tempfile.TemporaryDirectory() as folder:
            opening, framing = measure(write_bag(kind, seconds, Path(folder)))
        print(f"| {name} | {opening:.2f} | {framing:.2f} |")


if __name__ == "__main__":
    main()
