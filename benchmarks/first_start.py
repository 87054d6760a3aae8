"""Time the first answer with an empty cache of kernels, here and in another checkout, by turns.

    git worktree add ../older f976daa
    python benchmarks/first_start.py ../older

Each start is a new process, timed from its launch. CPU seconds include the processes that it waits
for. The demo is timed until it prints its dashboard's address.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
STEP = """
from horde import Horde
question = {"name": "q", "reward": "x", "discount": 0.9, %s}
horde = Horde({"rate_hz": 10, "sensors": {"x": [0, 1]}, "actions": ["a", "b"],
               "questions": [question]})
print("Answer:", horde.step({"x": 0.5})["q"])
input()
"""
CASES = {
    "default": (["-c", STEP % ""], "Answer:"),
    "what-if": (["-c", STEP % '"policy": "a"'], "Answer:"),
    "demo": (["-m", "horde_api", "demo", "--port", "0"], "Dashboard:"),
}


def start(checkout, case, cache):
    """Return the seconds and CPU seconds until the awaited line."""
    arguments, awaited = CASES[case]
    path = os.pathsep.join(str(checkout / each) for each in (".", "api", "clients/python"))
    environment = os.environ | {"PYTHONPATH": path, "HORDE_CACHE_DIR": cache}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    began, command = time.perf_counter(), [sys.executable, "-u", *arguments]
    with subprocess.Popen(command, cwd=checkout, env=environment, text=True, **pipes) as process:
        assert any(awaited in line for line in process.stdout), f"{case} failed in {checkout}"
        taken = time.perf_counter() - began, sum(psutil.Process(process.pid).cpu_times()[:4])
        process.terminate()
    return taken


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("other", type=Path, nargs="?")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    options = parser.parse_args()
    for case in options.cases:
        times = []
        for checkout in filter(None, (ROOT, options.other)):
            with tempfile.TemporaryDirectory() as cache:
                (first, cpu), (second, _) = (start(checkout.resolve(), case, cache) for _ in "12")
            times.append(first)
            print(f"{case} in {checkout}: {first:.1f} s ({cpu:.1f} of CPU), then {second:.1f} s")
        if options.other:
            print(f"{case}: {times[1] / times[0]:.2f} times as fast", flush=True)


if __name__ == "__main__":
    main()
