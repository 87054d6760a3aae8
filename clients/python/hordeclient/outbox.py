"""Number a robot's frames, and keep each until the server has answered it. No I/O here."""

import uuid
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeAlias

from hordeclient import wire
from hordeclient.errors import InvalidInput

Frames: TypeAlias = Mapping[str, Any] | Sequence[Mapping[str, Any]]

MAX_BYTES = 64 * 2**20

# A message goes out only while fewer than WINDOW frames are on the wire. Those are all that a
# keepalive ping has to wait behind, and all that can reach the server twice: with the longest list
# they stay well within the frames that it remembers.
WINDOW = 64
MAX_LIST = 8000


@dataclass(frozen=True, eq=False)
class Message:
    """The encoded message, how many frames it holds, and the number of the last."""

    seq: int
    frames: int
    data: bytes


class Outbox:
    """The unanswered frames of one run, oldest first.

    The server answers every message once and in order, and knows a frame that it has seen by its
    run and number. So sending all of these again after a break learns each exactly once.
    """

    def __init__(self, capacity: int, robot: str | None = None) -> None:
        self.run = uuid.uuid4().hex
        self._capacity = capacity
        self._robot = robot
        self._next_seq: defaultdict[str | None, int] = defaultdict(int)  # By robot.
        self._on_wire: deque[Message] = deque()
        self._deferred: deque[Message] = deque()  # The server could not take these just now.
        self._waiting: deque[Message] = deque()
        self._window = WINDOW
        self._bytes = 0
        self._frames = 0
        self._frames_on_wire = 0

    def __len__(self) -> int:
        return self._frames

    @property
    def full(self) -> bool:
        return len(self) >= self._capacity or self._bytes >= MAX_BYTES

    def put(self, frames: Frames) -> Message:
        """Queue a copy of one frame, or of a list of them, as one message."""
        self.keep(message := self.message(frames))
        return message

    def message(self, frames: Frames) -> Message:
        """Number and encode them. Unless the message is answered at once, `keep` it."""
        listed = [frames] if isinstance(frames, Mapping) else frames
        try:
            if not 0 < len(listed) <= MAX_LIST:
                raise InvalidInput(f"frames: got {len(listed):,}; send 1 to {MAX_LIST:,} at a time")
            numbered = [self._numbered(frame) for frame in listed]
        except InvalidInput:
            self.skip(listed)
            raise
        # Numbered first, so that a frame that cannot be encoded leaves its hole too.
        data = wire.pack(numbered if listed is frames else numbered[0])
        return Message(numbered[-1]["seq"], len(numbered), data)

    def keep(self, message: Message) -> None:
        self._waiting.append(message)
        self._bytes += len(message.data)
        self._frames += message.frames

    def _numbered(self, frame: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(frame, Mapping):
            raise InvalidInput(f'frames: got {frame!r:.60}; each must be like {{"obs": {{...}}}}')
        seq, robot = frame.get("seq"), self._sender(frame)
        if seq is None:
            seq = self._next_seq[robot]
        elif not isinstance(seq, Integral) or not 0 <= int(seq) < 2**62:
            raise InvalidInput(f"seq: must be a whole number from 0 up, got {seq!r}")
        self._next_seq[robot] = int(seq) + 1
        return {**frame, "seq": int(seq), "run": frame.get("run") or self.run}

    def _sender(self, frame: object) -> str | None:
        robot = frame.get("robot") if isinstance(frame, Mapping) else None
        return self._robot or (robot if isinstance(robot, str) else None)

    def skip(self, frames: Frames) -> None:
        """Leave out a number for lost frames, so that the server learns nothing across them."""
        for robot in set(map(self._sender, [frames] if isinstance(frames, Mapping) else frames)):
            self._next_seq[robot] += 1

    @property
    def ready(self) -> bool:
        """Whether `take` has a message to give."""
        return bool(self._waiting) and not self._deferred and self._frames_on_wire < self._window

    @property
    def stalled(self) -> bool:
        """Whether nothing more will happen until `rewind`."""
        return bool(self._deferred) and not self._on_wire

    def take(self) -> bytes:
        """Return the next message to put on the wire."""
        message = self._waiting.popleft()
        self._on_wire.append(message)
        self._frames_on_wire += message.frames
        return message.data

    def answered(self) -> Message:
        """Forget the oldest message on the wire, and return it."""
        message = self._on_wire.popleft()
        self._bytes -= len(message.data)
        self._frames -= message.frames
        self._frames_on_wire -= message.frames
        self._window = WINDOW
        return message

    def defer(self) -> None:
        """Keep the oldest message on the wire for later, when it will be tried alone."""
        self._deferred.append(self._on_wire.popleft())
        self._window = 1

    def rewind(self) -> None:
        """Queue again what was deferred, and what a broken connection left unanswered."""
        self._waiting.extendleft(reversed(self._deferred + self._on_wire))
        self._deferred.clear()
        self._on_wire.clear()
        self._frames_on_wire = 0
