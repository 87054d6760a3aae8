"""`Shards`: every call of a `Learner`, split among workers and put together again."""

import pickle
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, cast

import numpy as np
import ray
from numpy.typing import NDArray

from horde.learners.fleet import Fleet
from horde.learners.partition import JoinedSnapshot, positions
from horde.learners.protocol import ASK, BOUNDS, SIGNALS, Arrays, Floats, FrameLearner, Part
from horde.resources import usable_cores
from horde.shards.cluster import cluster
from horde.shards.placement import Move, Placement
from horde.shards.remote import Remote, RemoteSnapshot, ShardLost, pack, result
from horde.spec import Change, Question, Spec
from horde.stream.frames import Frame, Robot
from horde.study.places import Places

ATTEMPTS = 3

Request = Callable[[Remote, int], Any]  # Sends something to a shard, given also by its number.


class Shards:
    """`on_loss` must fill a new worker with the named questions as they are between frames.

    A change is logged before it gets here, so a rebuilt worker may have it already. Doing any
    of them a second time at the same step changes nothing.
    """

    def __init__(self, spec: Spec, address: str, count: int | None, threads: int) -> None:
        self.names: list[str] = []
        self.on_loss: Callable[[FrameLearner, Collection[str]], None] | None = None
        self._spec = replace(spec, questions=[])
        self._threads = threads
        self._estimator = Fleet(self._spec)
        self._rebuilt = 0
        self._places: list[Places | None] = []  # By shard, or empty if they may have changed.
        self._signals: dict[str, Floats] = {}
        with ExitStack() as resources:
            resources.enter_context(cluster(address))
            local, totals = address == "local", ray.cluster_resources()
            self.capacity = None if local else int(totals["memory"])
            cores = usable_cores() if local else int(totals.get("CPU", 1))
            count = count or max(cores // threads, 1)
            self._remotes = [Remote(self._spec, threads) for _ in range(count)]
            resources.callback(self._kill)
            self._placement = Placement(count)
            self._pids: list[int] = self._all(lambda remote, _: remote.actor.pid.remote())
            self._resources = resources.pop_all()

    def _kill(self) -> None:
        for remote in self._remotes:
            remote.kill()

    def close(self) -> None:
        self._estimator.close()
        self._resources.close()

    def status(self) -> dict[str, Any]:
        questions = [len(names) for names in self._placement.held]
        return {"questions": questions, "pids": list(self._pids), "rebuilt": self._rebuilt}

    # Asking

    def _ask(self, shards: Iterable[int], request: Request) -> list[Any]:
        """Send to all at once, then collect. A shard that is lost is rebuilt and asked again."""
        pending = [(shard, request(self._remotes[shard], shard)) for shard in shards]
        return [self._collect(shard, reference, request) for shard, reference in pending]

    def _collect(self, shard: int, reference: Any, request: Request) -> Any:
        for _ in range(ATTEMPTS):
            try:
                if reference is None:
                    self._rebuild(shard)
                    reference = request(self._remotes[shard], shard)
                return result(reference)
            except ShardLost:
                if self.on_loss is None:
                    raise
                reference = None
        raise ShardLost(
            f"shard {shard} keeps dying; see whether its machine has the memory, then start again"
        )

    def _rebuild(self, shard: int) -> None:
        assert self.on_loss is not None
        self._remotes[shard].kill()
        remote = self._remotes[shard] = Remote(self._spec, self._threads)
        try:
            # A `Remote` has as much of a learner as recovery uses.
            self.on_loss(cast(FrameLearner, remote), set(self._placement.held[shard]))
        except BaseException:
            remote.kill()  # Half-restored, it must not answer the next request.
            raise
        self._placement.reorder(shard, result(remote.actor.names.remote()))
        self._pids[shard] = result(remote.actor.pid.remote())
        self._rebuilt += 1

    def _all(self, request: Request) -> list[Any]:
        return self._ask(range(len(self._remotes)), request)

    def _one(self, name: str, method: str, *arguments: object) -> Any:
        shard = self._placement.home[name]
        return self._ask([shard], lambda remote, _: remote.send(method, *arguments))[0]

    def _about(
        self, names: Sequence[str], request: Callable[[Remote, list[str]], Any]
    ) -> tuple[list[Any], NDArray[np.intp]]:
        """Ask each shard about its share of `names`; also return how to restore their order."""
        split = self._placement.split(names) or {0: []}
        replies = self._ask(split, lambda remote, shard: request(remote, split[shard]))
        return replies, positions(names, split.values())

    # Questions

    @property
    def memory(self) -> int:
        return sum(self._all(lambda remote, _: remote.actor.memory.remote()))

    def cost(self, questions: Sequence[Question]) -> int:
        robots: int = self._ask([0], lambda remote, _: remote.actor.robots.remote())[0]
        return self._estimator.cost(questions, robots)

    def cost_of_robots(self, robots: Collection[Robot]) -> int:
        return sum(self._all(lambda remote, _: remote.send("cost_of_robots", robots)))

    def remove_robot(self, robot: Robot) -> None:
        self._all(lambda remote, _: remote.send("remove_robot", robot))

    def add(self, questions: Sequence[Question], born: int) -> None:
        moves, arrivals = self._placement.plan(questions)
        for move in moves:
            self._move(move)
        self._ask(arrivals, lambda remote, shard: remote.send("add", arrivals[shard], born))
        self._placement.add(questions, born, arrivals)
        self.names = self.names + [question.name for question in questions]

    def _move(self, move: Move) -> None:
        residents = [self._placement.residents[name] for name in move.names]
        [state] = self._ask([move.source], lambda remote, _: remote.actor.export.remote(move.names))
        self._ask([move.target], lambda remote, _: remote.actor.adopt.remote(residents, *state))
        self._placement.move(move)
        self._ask([move.source], lambda remote, _: remote.actor.remove.remote(move.names))

    def remove(self, names: Sequence[str]) -> None:
        split = self._placement.split(names)
        self._placement.remove(names)
        self.names = list(self._placement.residents)
        self._ask(split, lambda remote, shard: remote.actor.remove.remote(split[shard]))

    def change(self, change: Change) -> None:
        name, residents = change.after.name, self._placement.residents
        residents[name] = residents[name]._replace(question=change.after)
        self._one(name, "change", change)

    # Frames

    def learn(self, frames: Sequence[Frame]) -> Floats:
        """A shard without questions keeps its histories going."""
        packed = pack(frames)
        replies = self._all(lambda remote, _: remote.send_frames(packed, len(frames)))
        keys = ("prediction", *SIGNALS, *BOUNDS)
        self._signals = self._merge([dict(zip(keys, reply, strict=False)) for reply, _ in replies])
        if any(moved for _, moved in replies):
            self._places = []
        return self._signals.pop("prediction")

    def _merge(self, replies: Sequence[Arrays]) -> dict[str, NDArray[Any]]:
        """A shard on which no question has an interval gives no BOUNDS."""
        return {
            key: self._placement.merge(
                [r[key] if key in r else np.full_like(r["prediction"], np.nan) for r in replies]
            )
            for key in max(replies, key=len)
        }

    def signals(self) -> dict[str, Floats]:
        return self._signals

    # Reading

    def measures(self, robot: Robot = None) -> dict[str, NDArray[Any]]:
        return self._merge(self._all(lambda remote, _: remote.send("measures", robot)))

    def answer(
        self, names: Sequence[str], coming: Sequence[Frame] | None = None, robot: Robot = None
    ) -> Floats:
        return self._values("answer", names, coming, robot)

    def suppose(self, names: Sequence[str], frames: Sequence[Frame], robot: Robot = None) -> Floats:
        return self._values("suppose", names, frames, robot)

    def spreads(self, names: Sequence[str], frames: Sequence[Frame], robot: Robot = None) -> Floats:
        return self._values("spreads", names, frames, robot)

    @property
    def places(self) -> Places | None:
        """Every shard has the same memory, so those of any that has studied it will do."""
        if not self._places:
            packed = self._all(lambda remote, _: remote.actor.places.remote())
            self._places = list(map(pickle.loads, packed))
        return next(filter(None, self._places), None)

    def room(self) -> int:
        rooms: list[int] = self._all(lambda remote, _: remote.send("room"))
        return min(rooms)

    def study(self, phase: str) -> dict[str, Any]:
        states = self._all(lambda remote, _: remote.send("study", phase))
        if phase != ASK:
            self._places = []

        def known(key: str) -> list[Any]:
            return [each[key] for each in states if each[key] is not None]

        return {
            **states[0],
            "age": max(known("age"), default=None),
            "progress": min(known("progress"), default=None),
            "unserved": sum(known("unserved")),
            "odd": [robot for odd in known("odd") for robot in odd],
            "behind": max(known("behind"), default=None),
            "running": any(known("running")),
            "ready": all(known("ready")),
            "failure": next(iter(known("failure")), None),
        }

    def _values(self, method: str, names: Sequence[str], *rest: object) -> Floats:
        replies, order = self._about(names, lambda remote, own: remote.send(method, own, *rest))
        values: Floats = np.concatenate(replies, axis=-2)[..., order, :]
        return values

    def describe(self, names: Sequence[str], robot: Robot = None) -> list[dict[str, Any]]:
        replies, order = self._about(names, lambda remote, own: remote.send("describe", own, robot))
        described = [each for reply in replies for each in reply]
        return [described[position] for position in order]

    def weights(self, name: str, robot: Robot = None) -> Floats:
        return np.array(self._one(name, "weights", name, robot))

    # Saving and loading

    def snapshot(self) -> JoinedSnapshot:
        contexts = self._all(lambda remote, _: remote.actor.begin_snapshot.remote())
        return JoinedSnapshot(list(map(RemoteSnapshot, self._remotes, contexts)))

    def load_context(self, context: Arrays) -> None:
        self._all(lambda remote, _: remote.send("load_context", context))

    def load(self, part: Part) -> None:
        shards, self._places = self._placement.split(part.names), []
        self._ask(shards, lambda remote, _: remote.actor.load.remote(part))
