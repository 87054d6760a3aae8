"""One writer's messages of frames, and the replies to them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from horde.errors import HordeError, InvalidInput
from horde.schema import checks
from horde.stream.frames import Robot
from horde_api.server import refusals, wire
from horde_api.server.alarms import verdict_of
from horde_api.server.answers import Answers
from horde_api.server.service import Body, Service
from horde_api.server.wire import Format
from horde_api.server.writer import Writer

if TYPE_CHECKING:
    from horde import Horde, Predictions

_TEMPORARY = (503, 507)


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
        self._count = 0
        self._run: str | None = None
        self._seqs: dict[Robot, int | None] = {}  # Of each robot's last frame in the message.
        self._owed: tuple[bytes, HordeError] | None = None
        """A message that was refused for now, and why. No later one may be learned before it."""

    async def answer(self, body: Body, form: Format) -> bytes:
        service, writer, arrived = self._service, self._writer, time.perf_counter()
        self.seq = None
        if self._owed is not None and self._owed[0] == body.data:
            self._owed = None

        def visit(horde: "Horde") -> bytes | None:
            frames = self._read(body)
            if not service.writers.are_free(self._seqs, writer):
                return None
            return wire.encode(self._learn(horde, frames), form)

        try:
            while (data := await service.owner.run(visit, robot=True)) is None:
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

    def _read(self, body: Body) -> list[Any]:
        """Return the frames, of which nothing has been checked but whose they are."""
        content, own = body.decode(), self._wishes.robot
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
                self._seqs[robot] = _seq_of(frame)
        return frames

    def _learn(self, horde: "Horde", frames: list[Any]) -> dict[str, Any]:
        if self._wishes.each and len(self._seqs) > 1:
            answered = horde.feed_robots(frames)
            reply = self._reply(horde, answered[frames[-1].get("robot")])
            reply["robots"] = [wire.built(self._reply(horde, each)) for each in answered.values()]
        else:
            reply = self._reply(horde, horde.feed(frames))
        self._run = frames[-1].get("run")
        return reply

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
