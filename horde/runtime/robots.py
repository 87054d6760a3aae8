"""What the runtime keeps of each robot besides its sequence: its answers and its history."""

import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from horde.errors import UnknownRobot
from horde.learners.protocol import ASK, BOUNDS, Arrays, Floats, FrameLearner
from horde.questions.registry import listing
from horde.runtime.history import History
from horde.runtime.registrar import Registrar
from horde.schema import checks
from horde.stream.frames import Robot
from horde.stream.sequence import Sequencer
from horde.stream.streams import Streams
from horde.study.places import Places

_MEASURED_AT_ONCE = 16
_ODD = (
    "a sensor of this robot reads wildly, or only noise, or moves against what the other robots "
    "show, so studies leave those frames out; check the robot"
)


@dataclass(eq=False, slots=True)
class Account:
    """The arrays are in order of registration, and hold for one `version` of the questions."""

    name: Robot
    history: History = field(default_factory=History)
    heard: float | None = None  # When its last frame came, by `time.monotonic`.
    version: int = -1
    predictions: Floats | None = None
    bounds: Floats | None = None  # [low or high, question]
    novelty: tuple[Places | None, float] | None = None  # With the places that it was taken by.
    measures: Arrays | None = None
    measured: int = -1  # The horde's step at that time.


class Robots:
    def __init__(self, streams: Streams, learner: FrameLearner, registrar: Registrar) -> None:
        self.streams = streams
        self._learner, self._registrar = learner, registrar
        self._accounts: dict[Robot, Account] = {}

    def __iter__(self) -> Iterator[Account]:
        return map(self.account, self.streams.robots)

    def __len__(self) -> int:
        return len(self.streams.robots)

    def account(self, robot: Robot) -> Account:
        account = self._accounts.get(robot) or self._accounts.setdefault(robot, Account(robot))
        if account.version != self._registrar.version:
            account.predictions = account.bounds = account.measures = None
            account.version = self._registrar.version
        return account

    def find(self, name: str | None) -> Account:
        """Return the robot that a reader has named, or else the one that sent last.

        The robot that has no name goes by the empty one.
        """
        known = self.streams.robots
        if name is None:
            return self.account(self.streams.latest)
        if not isinstance(name, str) or (name or None) not in known:
            names = [each for each in known if each]
            unknown = checks.unknown("robot", name, names) if names else None
            raise UnknownRobot(f"robot: {unknown or f'none named {name!r:.80} has sent a frame'}")
        return self.account(name or None)

    def sequencer(self, account: Account) -> Sequencer:
        return self.streams.of(account.name)

    def remove(self, account: Account) -> None:
        self._registrar.remove_robot(account.name)
        del self._accounts[account.name]

    # Answers and measures

    def predictions(self, account: Account) -> Floats:
        """Return every prediction at its newest frame. The array is not the caller's to change."""
        if account.predictions is None:
            account.predictions = self.measures(account)["prediction"].astype(np.float32)
        return account.predictions

    def bounds(self, account: Account) -> Floats:
        if account.bounds is None:
            account.bounds = self._registrar.bounds_in(self._learner.measures(account.name))
        return account.bounds

    def novelty(self, account: Account) -> float | None:
        if (places := self._learner.places) is None:
            return None
        if account.novelty is None or account.novelty[0] is not places:
            if (last := self.sequencer(account).last) is None:
                return None
            account.novelty = places, places.novelty_of([last]).item()
        return account.novelty[1]

    def measures(self, account: Account) -> Arrays:
        if account.measures is None or account.measured != self.streams.step:
            self.keep_measures(account, self._learner.measures(account.name))
        assert account.measures is not None
        return account.measures

    def keep_measures(self, account: Account, measures: Arrays) -> None:
        arrange = self._registrar.order.arrange
        account.measures = {k: arrange(each) for k, each in measures.items() if k not in BOUNDS}
        account.measured = self.streams.step

    def all_measures(self) -> dict[Account, Arrays]:
        """In a large fleet only the stalest are taken anew, so that no frame waits for them all.

        The others are from their learning curves' last points, or later.
        """
        accounts = list(self)
        for account in sorted(accounts, key=lambda each: each.measured)[:_MEASURED_AT_ONCE]:
            self.measures(account)
        return {each: each.measures or self.measures(each) for each in accounts}

    # Describing

    def position(self, robot: Robot) -> dict[str, Any]:
        position = self.streams.of(robot).position
        return {"step": position.step, "next_seq": position.next_seq, "run": position.run}

    def notes(self, account: Account | None, odd: Collection[Robot]) -> list[str]:
        """Return one robot's; or for all, which of them have a note that something is wrong."""
        if account is not None:
            return self.sequencer(account).notes() + [_ODD] * (account.name in odd)
        robots = self.streams.robots.items()
        amiss = [name or "" for name, each in robots if name in odd or each.stall()]
        return [f"some robots' frames teach nothing: {listing(amiss)}"] if amiss else []

    def describe(self, verdict: Callable[[Robot], tuple[Any, ...]]) -> list[dict[str, Any]]:
        odd, now, described = self._learner.study(ASK)["odd"], time.monotonic(), []
        for account, measures in self.all_measures().items():
            scores = measures["score"][np.isfinite(measures["score"])]
            described.append(
                {
                    "name": account.name,
                    **self.position(account.name),
                    "time": self.sequencer(account).position.time,
                    "silent_for": None if account.heard is None else now - account.heard,
                    "novelty": self.novelty(account),
                    **dict(zip(("anomaly", "alarm", "blame"), verdict(account.name), strict=True)),
                    "score": float(np.median(scores)) if len(scores) else None,
                    "note": "; ".join(self.notes(account, odd)) or None,
                }
            )
        return described
