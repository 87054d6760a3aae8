"""One worker, seen from the owner's process."""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from horde.errors import HordeError
from horde.learners.protocol import Arrays, Part
from horde.shards.worker import Worker
from horde.spec import Change, Question, Spec
from horde.stream.frames import Frame, Robot

# Ray's own restarts would bring an actor back empty, so the owner does that instead. Shards
# reserve no CPUs, or asking for more than a cluster has would wait for ever.
_OPTIONS: dict[str, Any] = {
    "num_cpus": 0,
    "max_restarts": 0,
    "scheduling_strategy": "SPREAD",
    "concurrency_groups": {"saving": 1},
}
_Actor: Any = ray.remote(**_OPTIONS)(Worker)


class ShardLost(HordeError):
    """A worker's process or machine is gone."""


@contextmanager
def noticing_loss() -> Iterator[None]:
    try:
        yield
    except RayTaskError:
        raise  # The worker is alive, and this is a fault in it.
    except RayError as error:
        raise ShardLost(f"a shard was lost ({type(error).__name__})") from error


def pack(value: object) -> bytes:
    """Pickle once for all shards. Ray's own way gives read-only arrays, which kernels refuse."""
    return pickle.dumps(value, protocol=4)


def result(reference: Any) -> Any:
    with noticing_loss():
        return ray.get(reference)


class Remote:
    """The `send` methods return at once. The others are what recovery needs."""

    def __init__(self, spec: Spec, threads: int) -> None:
        self.actor = _Actor.remote(spec, threads)
        self._seq = 0

    def send(self, method: str, *arguments: object) -> Any:
        return self.actor.call.remote(method, pack(arguments))

    def send_frames(self, packed: bytes, count: int) -> Any:
        self._seq += count
        return self.actor.learn.remote(self._seq - count, packed)

    def kill(self) -> None:
        ray.kill(self.actor)

    def learn(self, frames: Sequence[Frame]) -> None:
        result(self.send_frames(pack(frames), len(frames)))

    def add(self, questions: Sequence[Question], born: int) -> None:
        result(self.send("add", questions, born))

    def change(self, change: Change) -> None:
        result(self.send("change", change))

    def remove_robot(self, robot: Robot) -> None:
        result(self.send("remove_robot", robot))

    def study(self, phase: str) -> None:
        result(self.send("study", phase))

    def load_context(self, context: Arrays) -> None:
        result(self.send("load_context", context))

    def load(self, part: Part) -> None:
        result(self.actor.load.remote(part))


class RemoteSnapshot:
    """The snapshot that a worker has begun."""

    def __init__(self, remote: Remote, context: Arrays) -> None:
        self._actor = remote.actor
        self.context = dict(context)

    def parts(self) -> Iterator[Part]:
        next_part = self._actor.next_part.options(concurrency_group="saving")
        return iter(lambda: result(next_part.remote()), None)

    def close(self) -> None:
        with suppress(ShardLost):
            result(self._actor.end_snapshot.remote())
