"""This checkout against another, taking turns in one run. It prints the other's time over ours.

    git worktree add ../older f976daa
    python benchmarks/against.py ../older [WORKLOAD[:COUNT] ...]

Besides the workloads of `horde bench` there are `one:ALGORITHM`, a single question, and `auto` and
`policies`, which ask the robot of auto_cost.py about signals and about 20 policies. A step's time
is the CPU time of the stepping thread, so it leaves out studies, and bears a busy machine better.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import numpy as np

ROUNDS, STEPS = 9, 126
WORKLOADS = ("one:td", "one:auto", "N", "Q", "auto:10000", "policies:10000")


def prepared(name):
    """Return a horde that is well under way, and its next frames."""
    import auto_cost

    from horde import Horde
    from horde_api.bench.timing import warmed_up
    from horde_api.bench.workloads import workload

    name, _, detail = name.partition(":")
    if name == "one":
        question = {"name": "x", "reward": "x", "horizon": 1, "algorithm": detail}
        horde = Horde({"rate_hz": 10, "sensors": {"x": [0, 1]}, "questions": [question]})
        frames = ({"obs": {"x": x}} for x in iter(np.random.default_rng(0).random, None))
    elif name in ("auto", "policies"):
        horde, frames = auto_cost.asking("auto", int(detail), name != "auto"), auto_cost.frames()
    else:
        return warmed_up(workload(name, int(detail or 0)))
    horde.replay(list(islice(frames, 400)))
    return horde, frames


def take_turns(name):
    """For each line read, step on and print each step's seconds."""
    horde, frames = prepared(name)
    for _ in sys.stdin:
        clock = []
        for frame in list(islice(frames, STEPS * (8 if name.startswith("one") else 1))):
            clock.append(time.thread_time())
            horde.step(**frame)
        print(np.diff([*clock, time.thread_time()]).tolist(), flush=True)
    horde.close()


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
    columns = np.median(means, axis=0), median, p99 / median
    pairs = " | ".join(f"{theirs:.3g}, {ours:.3g}" for theirs, ours in columns)
    print(f"{name} | {np.median(means[:, 0] / means[:, 1]):.2f} | {pairs}", flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "--turns":
        take_turns(sys.argv[2])
    else:
        print("workload | times as fast | theirs, ours: mean ms a step | median | p99 / median")
        for name in sys.argv[2:] or WORKLOADS:
            compare(Path(sys.argv[1]), name)
