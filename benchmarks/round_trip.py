"""`robot.step` through the socket, with 48 questions and the log on, against another checkout.

git worktree add ../older f976daa
python -m benchmarks.round_trip ../older

Each checkout has a `horde serve` and a robot of its own, and they take turns: first stepping as
fast as the replies come, then at 1 kHz. A sleep is a thread giving up its core, to be woken again.
"""

import json
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from benchmarks.against import start, turn

ROUNDS, STEPS, HZ = 9, 500, 1000
SENSORS = [f"x{i}" for i in range(12)]
SPEC = {
    "rate_hz": HZ,
    "sensors": {name: [-1, 1] for name in SENSORS},
    "questions": [
        {"name": f"{name}@{steps}", "reward": name, "horizon": steps / HZ}
        for name in SENSORS
        for steps in (2, 10, 50, 200)
    ],
}


def readings(first):
    waves = np.sin(np.outer(np.arange(first, first + STEPS), np.linspace(0.01, 0.2, len(SENSORS))))
    return [dict(zip(SENSORS, row, strict=True)) for row in waves.tolist()]


def cpu_time(process):
    """Return the seconds of all its threads, more finely than psutil does."""
    return time.clock_gettime(~process.pid << 3 | 2)  # What clock_getcpuclockid gives on Linux.


def spent(process, threads):
    """Return its CPU seconds, and how often those threads have slept."""
    sleeps = 0
    for thread in threads:
        with suppress(psutil.NoSuchProcess):
            sleeps += psutil.Process(thread.id).num_ctx_switches().voluntary
    return cpu_time(process), sleeps


def timed(step, observations, period=0.0):
    """Return each step's seconds. At a given pace they count from when it was due."""
    began, seconds = time.perf_counter(), []
    for i, obs in enumerate(observations):
        due = began + i * period if period else time.perf_counter()
        if (early := due - time.perf_counter()) > 0:
            time.sleep(early)
        step(obs)
        seconds.append(time.perf_counter() - due)
    return seconds


def take_turns():
    from horde import Horde
    from hordeclient import Client
    from tests.servers import serve

    with (
        TemporaryDirectory() as folder,
        Horde(SPEC) as horde,
        serve(SPEC, folder) as server,
        Client(server.url).stream(watch="*") as robot,
    ):
        processes = psutil.Process(), psutil.Process(server.process.pid)
        ends = [(each, each.threads()) for each in processes]  # Without those of studies.
        for _ in sys.stdin:
            first = robot.latest.step if robot.latest else 0
            observations, later = readings(first), readings(first + STEPS)
            before = np.array([spent(*end) for end in ends])
            through = timed(robot.step, observations)
            cpu, sleeps = (np.array([spent(*end) for end in ends]) - before).T / STEPS
            paced = timed(robot.step, later, 1 / HZ)
            figures = {
                "a step, median µs": 1e6 * np.median(through),
                "a step, mean µs": 1e6 * np.mean(through),
                "the robot's CPU, µs": 1e6 * cpu[0],
                "the server's CPU with its studies, µs": 1e6 * cpu[1],
                "the robot's sleeps": sleeps[0],
                "the server's sleeps": sleeps[1],
                "at 1 kHz, median µs": 1e6 * np.median(paced),
                "at 1 kHz, p99 µs": 1e6 * np.quantile(paced, 0.99),
                "in process with no log, median µs": 1e6 * np.median(timed(horde.step, later)),
            }
            print(json.dumps(figures), flush=True)


def compare(other):
    with ExitStack() as running:
        checkouts = other, Path(__file__).parent.parent
        both = [running.enter_context(start(each.resolve(), script=__file__)) for each in checkouts]
        rounds = [[turn(each) for each in both] for _ in range(ROUNDS + 1)][1:]
    print(f"median of {ROUNDS} rounds of {STEPS} | theirs | ours | theirs over ours")
    for name in rounds[0][0]:
        theirs, ours = np.array([[each[name] for each in pair] for pair in rounds]).T
        ratio = np.median(theirs / ours)
        print(f"{name} | {np.median(theirs):,.1f} | {np.median(ours):,.1f} | {ratio:.2f}")


if __name__ == "__main__":
    if sys.argv[1] == "--turns":
        take_turns()
    else:
        compare(Path(sys.argv[1]))
