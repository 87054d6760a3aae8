"""This checkout against another, taking turns in one run. It prints the other's time over ours.

git worktree add ../older 56b7a01
python benchmarks/against.py ../older [WORKLOAD[:COUNT] ...]
"""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np

ROUNDS, STEPS = 15, 252
WORKLOADS = ("N", "Q", "P", "dense", "N:1000", "one")


def take_turns(name):
    """For each line read, step on and print each step's seconds. `one` has a single question."""
    from horde import Horde
    from horde_api.bench.timing import time_steps, warmed_up
    from horde_api.bench.workloads import workload

    if name == "one":
        question = {"name": "x", "reward": "x", "horizon": 1, "algorithm": "td"}
        horde = Horde({"rate_hz": 10, "sensors": {"x": [0, 1]}, "questions": [question]})
        frames = ({"obs": {"x": x}} for x in iter(np.random.default_rng(0).random, None))
    else:
        name, _, count = name.partition(":")
        horde, frames = warmed_up(workload(name, int(count or 0)))
    for _ in sys.stdin:
        print(time_steps(horde.step, frames, STEPS).tolist(), flush=True)


def start(checkout, *arguments, script=__file__):
    """Run this checkout's script on another's packages."""
    parts = [checkout / part for part in ("", "api", "clients/python")]
    path = os.pathsep.join(map(str, [*parts, Path(__file__).resolve().parent.parent]))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, script, "--turns", *arguments]
    return subprocess.Popen(command, env=os.environ | {"PYTHONPATH": path}, **pipes)


def turn(process):
    print(file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def compare(other, name):
    with ExitStack() as running:
        checkouts = other, Path(__file__).parent.parent
        both = [running.enter_context(start(each.resolve(), name)) for each in checkouts]
        ms = 1e3 * np.array([[turn(each) for each in both] for _ in range(ROUNDS + 1)])[1:]
    means = ms.mean(axis=2)
    p99, median = np.quantile(ms, [0.99, 0.5], axis=(0, 2))
    columns = np.median(means, axis=0), p99 / median, ms.max(axis=(0, 2))
    pairs = " | ".join(f"{theirs:.3g}, {ours:.3g}" for theirs, ours in columns)
    print(f"{name} | {np.median(means[:, 0] / means[:, 1]):.2f} | {pairs}", flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "--turns":
        take_turns(sys.argv[2])
    else:
        print("workload | times as fast | theirs, ours: ms a step | p99 / median | slowest, ms")
        for name in sys.argv[2:] or WORKLOADS:
            compare(Path(sys.argv[1]), name)
