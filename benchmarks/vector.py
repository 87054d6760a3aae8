"""What a frame costs through `HordeVectorWrapper`, beside a step through `HordeWrapper`.

python -m benchmarks.vector [ENVIRONMENTS]

CartPole with 16 default questions, taking turns. The environment's own time is taken off. Times
are CPU: of this thread in process, and with a server (which has the log on) of both processes.
"""

import sys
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

ROUNDS, FRAMES = 7, 1280
QUESTIONS = {
    "name": "state_{i}@{steps}",
    "for_each": {"i": [0, 1, 2, 3], "steps": [2, 5, 20, 50]},
    "reward": "state_{i}",
    "horizon": "{steps}",
}


def single():
    return gymnasium.wrappers.Autoreset(gymnasium.make("CartPole-v1"))


def per_frame(env, clock):
    count = getattr(env, "num_envs", 1)
    actions = [env.action_space.sample() for _ in range(FRAMES // count)]
    began = clock()
    for action in actions:
        env.step(action)
    return 1e6 * (clock() - began) / len(actions) / count


def compare(title, one, many, count, clock):
    """`one` and `many` are two hordes."""
    vectors = [gymnasium.make_vec("CartPole-v1", count) for _ in range(2)]
    envs = single(), HordeWrapper(single(), one), vectors[0], HordeVectorWrapper(vectors[1], many)
    for env in envs:
        env.reset(seed=0)
    rounds = np.array([[per_frame(env, clock) for env in envs] for _ in range(ROUNDS + 1)])[1:]
    step, frame = (rounds[:, 1::2] - rounds[:, ::2]).T
    print(
        f"{title} | {np.median(step):.0f} | {np.median(frame):.0f} | {np.median(frame / step):.2f}"
    )


def main(count):
    spec = make_spec(single(), ranges={"*": (-3, 3)}) | {"questions": [QUESTIONS]}
    print(f"horde | a single step, µs | a frame of {count}, µs | the second over the first")
    with Horde(spec) as one, Horde(spec) as many:
        compare("in process", one, many, count, time.thread_time)
    with ExitStack() as opened:
        folders = [opened.enter_context(TemporaryDirectory()) for _ in range(2)]
        servers = [opened.enter_context(serve(spec, folder)) for folder in folders]
        processes = [psutil.Process(server.process.pid) for server in servers]
        clients = [opened.enter_context(Client(server.url)) for server in servers]
        streams = [opened.enter_context(client.stream("*")) for client in clients]

        def clock():
            return time.process_time() + sum(map(cpu_time, processes))

        compare("a stream", *streams, count, clock)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 64)
