"""A robot has one writer at a time. Two would interleave into experience that neither had."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from horde.stream.frames import Robot
from horde_api.server import limits
from horde_api.server.connections import SocketProtocol
from horde_api.server.refusals import Refusal

_POLL_SECONDS = 0.01
_HANDOVER_SECONDS = 0.25


class Replaced(Exception):
    """The same run has connected again, and its new connection writes in this one's place."""


@dataclass(eq=False)
class Writer:
    run: str | None
    connection: SocketProtocol
    cancel_scope: asyncio.Timeout = field(default_factory=lambda: asyncio.timeout(None))
    robots: set[Robot] = field(default_factory=set)
    run_in_frames: str | None = None  # `run` is the one in its address.
    is_replaced: bool = False

    def takes_over_from(self, other: "Writer") -> bool:
        is_same = self.run is not None and self.run in (other.run, other.run_in_frames)
        return is_same and not self.is_replaced


class Writers:
    """Which socket has the right to send each robot's frames. Changed on the event loop only."""

    def __init__(self) -> None:
        self.by_robot: dict[Robot, Writer] = {}
        self._open: set[Writer] = set()

    def are_free(self, robots: Collection[Robot], writer: Writer | None = None) -> bool:
        return all(self.by_robot.get(robot, writer) is writer for robot in robots)

    async def wait_until_free(
        self, robots: Collection[Robot], writer: Writer | None = None, advice: str | None = None
    ) -> None:
        """Return once nobody but `writer` has any of them, or refuse once another shows life.

        A robot is pinged every second, so a living one is soon heard and a dead one is dropped.
        """
        # What is heard in the first moments may be the old connection closing.
        asked = time.monotonic() + _HANDOVER_SECONDS
        deadline = asked + limits.ROBOT_SILENCE_SECONDS + 2 * limits.ROBOT_PING_SECONDS
        while not self.are_free(robots, writer):
            for robot in robots:
                other = self.by_robot.get(robot)
                if other is None or other is writer:
                    continue
                if writer is not None and writer.takes_over_from(other):
                    other.is_replaced = True
                    self._release(other)
                    other.cancel_scope.reschedule(0)
                elif other.connection.heard_since(asked) or time.monotonic() > deadline:
                    raise _taken(robot, advice)
            if not self.are_free(robots, writer):
                await asyncio.sleep(_POLL_SECONDS)

    def give(self, writer: Writer, robots: Collection[Robot]) -> None:
        """Have it write for these robots too, and for the unnamed one only while it does so."""
        if None in writer.robots and None not in robots:
            writer.robots.remove(None)
            del self.by_robot[None]
        for robot in robots:
            if writer in self._open and self.by_robot.setdefault(robot, writer) is writer:
                writer.robots.add(robot)

    @asynccontextmanager
    async def held_by(self, writer: Writer, robot: Robot) -> AsyncIterator[None]:
        """Let it write for a robot. The block ends with `Replaced` if its run connects again."""
        await self.wait_until_free([robot], writer)
        if len(self._open) >= limits.ROBOT_SOCKETS:
            raise Refusal(429, f"{limits.ROBOT_SOCKETS:,} robots are connected, which is the limit")
        self._open.add(writer)
        self.give(writer, [robot])
        try:
            async with writer.cancel_scope:
                yield
        except TimeoutError:
            if writer.cancel_scope.expired():
                raise Replaced from None
            raise
        finally:
            self._release(writer)

    def _release(self, writer: Writer) -> None:
        self._open.discard(writer)
        while writer.robots:
            del self.by_robot[writer.robots.pop()]


def _taken(robot: Robot, advice: str | None) -> Refusal:
    who = "another robot" if robot is None else f"another robot named {robot!r}"
    advice = advice or "close that connection, or give each machine a name of its own as `robot`"
    return Refusal(409, f"{who} is connected to /v1/stream; {advice}")
