"""Run by the client's own interpreter: use each part of the client, and print what was learned."""

import asyncio
import importlib.util
import json
import sys

import gymnasium
import numpy as np

import hordeclient
from hordeclient.gym import make_spec


async def read():
    async with hordeclient.AsyncClient() as client:
        async for update in client.watch("warm"):
            return update.predictions["warm"]


with hordeclient.Client() as client, client.stream(watch="warm") as robot:
    client.add({"name": "warm", "reward": "heat", "discount": np.float32(0.5)})
    for _ in range(500):
        robot.send({"heat": np.float32(1), "ir": np.arange(3, dtype=np.uint8)}, block=True)
    try:
        robot.step({"heat": 1, "ir": [0, 1, 2]}, deadline=0)
    except hordeclient.DeadlineExceeded:
        late = robot.flush()
    report = {
        "python": sys.version_info[:2],
        "numpy": np.__version__,
        "found": [name for name in ("horde", "numba", "fastapi") if importlib.util.find_spec(name)],
        "step": late.step,
        "answers": [late["warm"], asyncio.run(read())],
        "weights": client.weights("warm").dtype.name,
        "actions": make_spec(gymnasium.make("FrozenLake-v1"))["actions"],
    }
print(json.dumps(report))
