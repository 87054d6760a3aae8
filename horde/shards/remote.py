"""One worker, seen from the owner's process."""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from horde.errors import HordeError
from horde.frames import Frame
from horde.learner import Part
from horde.shards.worker import Context, Worker
from horde.spec import Question, Spec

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
    """The `send` methods return at once. The others are those of a learner that recovery uses."""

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

    def update(self, question: Question) -> None:
        result(self.send("update", question))

    def freeze(self, name: str, frozen: bool) -> None:
        result(self.send("freeze", name, frozen))

    def restart(self, name: str) -> None:
        result(self.send("restart", name))

    def load_context(self, context: Context) -> None:
        result(self.send("load_context", context))

    def load(self, part: Part) -> None:
        result(self.actor.load.remote(part))


class ShardedSnapshot:
    """The snapshots that all workers began at the same step."""

    def __init__(self, remotes: Sequence[Remote], contexts: Sequence[Context]) -> None:
        self._actors = [remote.actor for remote in remotes]
        # What two shards both hold is the same in both, since they have seen the same frames.
        self.context = {key: array for context in contexts for key, array in context.items()}

    def parts(self) -> Iterator[Part]:
        """Take from the shards in turn, since each has to copy what it has pinned in time."""
        unfinished = list(self._actors)
        while unfinished:
            actor = unfinished.pop(0)
            part = result(actor.next_part.options(concurrency_group="saving").remote())
            if part is not None:
                unfinished.append(actor)
                yield part

    def close(self) -> None:
        for actor in self._actors:
            with suppress(ShardLost):
                result(actor.end_snapshot.remote())
