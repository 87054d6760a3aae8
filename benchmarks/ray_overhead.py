"""What Ray adds to a step, and from that an estimate of what a million questions would need."""

import argparse
import math

import numpy as np

from horde import Horde
from horde.shards.cluster import cluster
from horde_api.bench.timing import WARM_UP_STEPS, time_steps
from horde_api.bench.workloads import workload

MILLION = 1_000_000


def measure(load, steps, **options):
    """Return a step's median seconds, and the bytes per question."""
    with Horde(load.spec(), **options) as horde:
        horde.add(load.questions())
        frames = load.frames()
        time_steps(horde.step, frames, WARM_UP_STEPS)
        seconds = np.median(time_steps(horde.step, frames, steps))
        return seconds, horde.status()["memory"]["used"] / load.count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=20_000, help="of N; Q has a fifth")
    parser.add_argument("--steps", type=int, default=400)
    options = parser.parse_args()
    large = {"N": workload("N", options.questions), "Q": workload("Q", options.questions // 5)}
    alone = {name: measure(load, options.steps) for name, load in large.items()}
    print("Median step in ms, workload N. Shards write the log too; one process does not.")
    print(f"{'questions':>10}{'one process':>13}{'1 shard':>10}{'2 shards':>10}{'4 shards':>10}")
    table = {}
    with cluster("local"):
        for load in (workload("N", 64), large["N"]):
            row = [measure(load, options.steps)[0] if load.count == 64 else alone["N"][0]]
            row += [measure(load, options.steps, ray="local", shards=n)[0] for n in (1, 2, 4)]
            table[load.count] = row
            print(f"{load.count:10,}   " + "".join(f"{1e3 * each:10.2f}" for each in row))

    small, big = table[64], table[options.questions]
    per_shard = max(small[3] - small[1], 0) / 3
    fixed = small[1] - small[0] - per_shard
    per_answer = max(big[1] - big[0] - fixed - per_shard, 0) / options.questions
    print(
        f"Overhead per step: {1e3 * fixed:.2f} ms + {1e3 * per_shard:.2f} ms per shard"
        f" + {1e9 * per_answer:.0f} ns per question"
    )
    print("ESTIMATE for a million questions, each shard on a core that is busy half the time:")
    for name, (seconds, size) in alone.items():
        work = MILLION * seconds / large[name].count
        for hz in (1, 10):
            shards = math.ceil(2 * work * hz)
            step = work / shards + fixed + shards * per_shard + MILLION * per_answer
            print(
                f"  {name} at {hz:2} Hz: {shards:4} shards, {MILLION * size / 1e9:4.0f} GB in all,"
                f" about {1e3 * step:.0f} ms per step"
            )


if __name__ == "__main__":
    main()
