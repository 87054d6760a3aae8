"""One writer's messages of frames, and the replies to them."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from horde.errors import HordeError, InvalidInput
from horde.schema import checks
from horde.stream.frames import Robot
from horde_api.server import limits, refusals, wire
from horde_api.server.alarms import verdict_of
from horde_api.server.answers import Answers
from horde_api.server.service import Body, Service
from horde_api.server.wire import Format
from horde_api.server.writer import Writer

if TYPE_CHECKING:
    from horde import Horde, Predictions

_TEMPORARY = (503, 507)
_TOGETHER = 16


@dataclass(frozen=True)
class Wishes:
    """What a writer's address says."""

    robot: Robot
    watch: list[str] | None
    actions: bool
    each: bool
    packed: bool = False
    resends: bool = False

    def __post_init__(self) -> None:
        if self.robot is not None:
            checks.label("robot", self.robot)


class Exchange:
    """Learns from a message and answers it, all in one visit to the owner."""

    def __init__(self, service: Service, wishes: Wishes, writer: Writer | None = None) -> None:
        self.seq: int | None = None
        self._service, self._wishes, self._writer = service, wishes, writer
        self._names_sent: Sequence[str] | None = None
        self._body, self._form = Body(b"", Format.JSON), Format.JSON
        self._outcome: bytes | HordeError | None = None  # If it was learned on another's visit.
        self._count = 0
        self._run: str | None = None
        self._seqs: dict[Robot, int | None] = {}  # Of each robot's last frame in the message.
        self._owed: tuple[bytes, HordeError] | None = None
        """A message that was refused for now, and why. No later one may be learned before it."""

    async def answer(self, body: Body, form: Format) -> bytes:
        service, writer, arrived = self._service, self._writer, time.perf_counter()
        self.seq, self._body, self._form = None, body, form
        if self._owed is not None and self._owed[0] == body.data:
            self._owed = None
        try:
            while (data := await self._take_turn()) is None:
                await service.writers.wait_until_free(self._seqs, writer)
        except HordeError as error:
            service.metrics.refused.inc()
            is_temporary = refusals.status_of(error) in _TEMPORARY
            if self._wishes.resends and self._owed is None and is_temporary:
                self._owed = body.data, error
            raise
        if writer is not None:
            writer.run_in_frames = self._run or writer.run_in_frames
            service.writers.give(writer, self._seqs)
        if self._count == 1:
            service.metrics.record_step(time.perf_counter() - arrived)
        service.note_frames(self._seqs)
        return data

    async def _take_turn(self) -> bytes | None:
        """Return the reply, or None if another writer has one of the message's robots."""
        waiting, self._outcome = self._service.waiting, None
        if len(self._body.data) <= limits.SMALL_BODY_BYTES:
            waiting[self] = None
        try:
            return await self._service.owner.run(self._visit, robot=True)
        finally:
            waiting.pop(self, None)

    def _visit(self, horde: "Horde") -> bytes | None:
        if len(waiting := self._service.waiting) > 1 and self in waiting:
            self._learn_together(horde, list(waiting)[:_TOGETHER])
        waiting.pop(self, None)
        if isinstance(self._outcome, HordeError):
            raise self._outcome
        if self._outcome is not None:
            return self._outcome
        frames = self._read()
        return wire.encode(self._learn(horde, frames), self._form) if self._may_write() else None

    def _may_write(self) -> bool:
        return self._service.writers.are_free(self._seqs, self._writer)

    def _learn_together(self, horde: "Horde", exchanges: list["Exchange"]) -> None:
        """Learn the single frames that have queued up as one list, which takes one commit.

        If that is refused, each is left to its own visit, and only the one at fault fails.
        """
        party: dict[Robot, Exchange] = {}
        frames = []
        for each in exchanges:
            self._service.waiting.pop(each, None)
            with suppress(HordeError):
                own = each._read()
                if len(own) == len(each._seqs) == 1 and each._may_write():
                    [robot] = each._seqs
                    frames += own if party.setdefault(robot, each) is each else []
        try:
            answered = horde.feed_robots(frames)
        except HordeError:
            return
        for robot, each in party.items():
            try:
                each._outcome = wire.encode(each._reply(horde, answered[robot]), each._form)
            except HordeError as error:
                each._outcome = error

    def _read(self) -> list[Any]:
        """Return the frames, of which nothing has been checked but whose they are."""
        content, own = self._body.decode(), self._wishes.robot
        frames = content if isinstance(content, list) else [content]
        if not frames:
            raise InvalidInput('body: got an empty list; send a frame, such as {"obs": {...}}')
        self._count, self.seq, self._seqs = len(frames), _seq_of(frames[-1]), {}
        if self._owed is not None:
            raise self._owed[1]
        for frame in frames:
            if not isinstance(frame, dict):
                continue
            robot = frame.get("robot")
            if own is not None:
                if robot is not None and robot != own:
                    raise checks.refusal("robot", f"{own!r} as in the address, or none", robot)
                robot = frame["robot"] = own
            if robot is None or isinstance(robot, str):
                self._seqs[robot], self._run = _seq_of(frame), frame.get("run")
        return frames

    def _learn(self, horde: "Horde", frames: list[Any]) -> dict[str, Any]:
        if self._wishes.each and len(self._seqs) > 1:
            answered = horde.feed_robots(frames)
            reply = self._reply(horde, answered[frames[-1].get("robot")])
            reply["robots"] = [wire.built(self._reply(horde, each)) for each in answered.values()]
            return reply
        return self._reply(horde, horde.feed(frames))

    def _reply(self, horde: "Horde", predictions: "Predictions") -> dict[str, Any]:
        wishes, robot = self._wishes, predictions.robot
        reply: dict[str, Any] = {"seq": self._seqs[robot], "step": predictions.step}
        if robot is not None:
            reply["robot"] = robot
        if predictions.novelty is not None:
            reply["novelty"] = predictions.novelty
        reply |= verdict_of(predictions)
        if predictions.resent:
            reply["resent"] = True
        if wishes.watch:
            answers = Answers.take(horde, predictions, horde.select(wishes.watch), wishes.actions)
            sent, self._names_sent = self._names_sent, answers.names
            reply |= answers.fields(
                wishes.packed, sent is not answers.names and sent != answers.names
            )
        return reply


def _seq_of(frame: Any) -> int | None:
    """The number by which the sender knows this frame, even if the frame is then refused."""
    seq = frame.get("seq") if isinstance(frame, dict) else None
    return seq if type(seq) is int and abs(seq) < 2**63 else None
