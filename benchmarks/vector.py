"""What a frame costs through `HordeVectorWrapper`, beside a step through `HordeWrapper`.

python -m benchmarks.vector [--environments 64] [--frames 81920]

CartPole with 16 questions, from a new horde on. The two take turns, and the environment's own time
is taken off. Each figure is a mean in µs: by the clock, which includes every wait for a study; and
in CPU time, of the calling thread in process, and with a server (which has the log on) of all
threads of both processes.
"""

import argparse
import time
from contextlib import ExitStack
from tempfile import TemporaryDirectory

import gymnasium
import numpy as np
import psutil

from benchmarks.round_trip import cpu_time
from horde import Horde
from hordeclient import Client
from hordeclient.gym import HordeVectorWrapper, HordeWrapper, make_spec
from tests.servers import serve

TURN = 2560  # Frames.
QUESTIONS = {
    "name": "state_{i}@{steps}",
    "for_each": {"i": [0, 1, 2, 3], "steps": [2, 5, 20, 50]},
    "reward": "state_{i}",
    "horizon": "{steps}",
}


def single():
    return gymnasium.wrappers.Autoreset(gymnasium.make("CartPole-v1"))


def spec_for(algorithm):
    questions = [QUESTIONS | {"algorithm": algorithm}]
    return make_spec(single(), ranges={"*": (-3, 3)}) | {"questions": questions}


def per_frame(env, cpu):
    """Return the µs by the clock and of CPU time."""
    count = getattr(env, "num_envs", 1)
    actions = [env.action_space.sample() for _ in range(TURN // count)]
    began = np.array([time.perf_counter(), cpu()])
    for action in actions:
        env.step(action)
    return 1e6 * ([time.perf_counter(), cpu()] - began) / len(actions) / count


def compare(title, one, many, cpu, options):
    """`one` and `many` are two hordes."""
    vectors = [gymnasium.make_vec("CartPole-v1", options.environments) for _ in range(2)]
    envs = single(), HordeWrapper(single(), one), vectors[0], HordeVectorWrapper(vectors[1], many)
    for env in envs:
        env.reset(seed=0)
    turns = [[per_frame(env, cpu) for env in envs] for _ in range(options.frames // TURN)]
    bare_step, step, bare_frame, frame = np.mean(turns, axis=0)
    pairs = zip(step - bare_step, frame - bare_frame, strict=True)
    print(title, *(f"{a:.0f} | {b:.0f} | {b / a:.2f}" for a, b in pairs), sep=" | ", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--environments", type=int, default=64)
    parser.add_argument("--frames", type=int, default=32 * TURN)
    options = parser.parse_args()
    print("horde | clock: a step | a frame | ratio | CPU: a step | a frame | ratio")
    for algorithm in ("td", "auto"):
        with Horde(spec_for(algorithm)) as one, Horde(spec_for(algorithm)) as many:
            compare(f"{algorithm}, in process", one, many, time.thread_time, options)
    with ExitStack() as opened:
        folders = [opened.enter_context(TemporaryDirectory()) for _ in range(2)]
        servers = [opened.enter_context(serve(spec_for("auto"), folder)) for folder in folders]
        processes = [psutil.Process(server.process.pid) for server in servers]
        clients = [opened.enter_context(Client(server.url)) for server in servers]
        streams = [opened.enter_context(client.stream("*")) for client in clients]

        def cpu():
            return time.process_time() + sum(map(cpu_time, processes))

        compare("auto, through a stream", *streams, cpu, options)


if __name__ == "__main__":
    main()
