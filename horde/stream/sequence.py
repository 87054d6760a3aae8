"""Where a frame belongs in the stream: next in line, after a cut, or already seen."""

import logging
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from zlib import crc32

from horde.errors import OutOfSequence
from horde.spec import Spec
from horde.stream.exploration import Exploration
from horde.stream.frames import Frame
from horde.stream.interleaving import Interleaving
from horde.stream.timing import NO_LEAD, Intervals, Lead, RateMeter

RESEND_WINDOW = 32_768
# Without `run`, a robot that starts again with the same readings looks like one that resends.
# No sender goes back further than this to frame 0 unless it has restarted.
NAMELESS_REWIND = 16
CUTS_IN_A_ROW = 5  # So many are no accident, and the user is told their cause.

_ADVICE = {
    "run": "each names another `run`; keep one name until the robot's program restarts, and tell "
    "several machines apart by `robot`",
    "terminal": "each follows one that says `terminal`; say it only at an episode's end",
    "reset": "each says `reset`; say it only at an episode's start",
    "time_backwards": "`time` runs backwards; send the frames from the oldest to the newest",
}

Key = tuple[str | None, int]


@dataclass(slots=True)
class Position:
    """What the frames so far mean for the next one. Checkpoints hold it."""

    step: int = 0
    run: str | None = None
    next_seq: int = 0
    time: float | None = None
    ended: bool = False
    resets: dict[str, int] = field(default_factory=dict)
    lead: Lead = NO_LEAD

    def way_to(self, frame: Frame, intervals: Intervals) -> tuple[str | None, float | None, Lead]:
        """Return why nothing may be learned on the way to this frame, its `dt`, and the new lead.

        The first is None without a cut, and the second unless the frames' times give one.
        """
        cut, dt, lead = None, None, NO_LEAD
        if frame.time is not None and self.time is not None:
            if frame.time < self.time:
                cut = "time_backwards"
            else:
                dt, lead = intervals.measure(frame.time - self.time, self.lead)
                cut = "time_gap" if dt is None else None
        if frame.run != self.run:
            cut = "run"
        elif self.ended:
            cut = "terminal"
        elif frame.reset:
            cut = "reset"
        elif frame.seq is not None and frame.seq != self.next_seq:
            cut = "seq"
        return cut, dt, lead

    def move_past(self, frame: Frame, lead: Lead) -> None:
        if frame.run != self.run:
            self.run, self.next_seq = frame.run, 0
        if frame.seq is not None:
            self.next_seq = frame.seq + 1
        self.step += 1
        self.time, self.lead = frame.time, lead
        self.ended = frame.terminal


class Sequencer:
    """Decides in `screen`, which changes nothing, and moves on in `accept`."""

    def __init__(self, spec: Spec) -> None:
        self.position = Position()
        self.last: Frame | None = None
        self.exploration = Exploration(spec.parts)
        self.resent = 0
        self.window: int | None = None  # Its share of RESEND_WINDOW, if there are other robots.
        self._spec = spec
        self._intervals = Intervals(spec)
        self._meter = RateMeter(spec)
        self._seen: OrderedDict[Key, int] = OrderedDict()
        self._opening: dict[Key, int] = {}  # Frame 0 of the run, which a fleet never forgets.
        self._interleaving = Interleaving()
        self._cuts_in_a_row = 0
        self._last_cut = ""
        self._warned = False

    def screen(self, frames: Sequence[Frame]) -> list[Frame]:
        """Return the frames not seen before, with `first`, `dt`, `run` and `step` filled in."""
        single = len(frames) == 1
        position = self.position if single else replace(self.position)
        earlier: dict[Key, Frame] = {}
        fresh = []
        for frame in frames:
            if frame.run is None:
                frame.run = position.run
            if frame.seq is not None:
                key = (frame.run, frame.seq)
                if self._is_resent(frame, key, earlier.get(key), position, len(frames)):
                    continue
                earlier[key] = frame
            cut, dt, lead = position.way_to(frame, self._intervals)
            frame.first, frame.step = not position.step or cut is not None, position.step
            if not frame.first and dt is not None:
                frame.dt = dt
            fresh.append(frame)
            if not single:
                position.move_past(frame, lead)
        return fresh

    def _is_resent(
        self,
        frame: Frame,
        key: Key,
        in_request: Frame | None,
        position: Position,
        request_size: int,
    ) -> bool:
        run, seq = key
        known = self._seen.get(key) if in_request is None else _fingerprint(in_request)
        if known is None and self.window and position.next_seq <= RESEND_WINDOW:
            known = self._opening.get(key)
        rewound = key == (None, 0) and position.next_seq > request_size + NAMELESS_REWIND
        if known is not None and known == _fingerprint(frame) and not rewound:
            return True
        if run != position.run or seq >= position.next_seq:
            return False
        # In a fleet, frames are soon forgotten. A restart under the same `run` shows at 0.
        forgotten = known is None and self.window is not None and run is not None
        if forgotten and max(position.next_seq - RESEND_WINDOW, 1) <= seq:
            return True
        reason = "a different frame" if known is not None and not rewound else "an old number"
        raise OutOfSequence(
            f"seq: {seq} is {reason}, and the next is {self.position.next_seq}. Go on from there, "
            "or, if the robot has restarted, send a new name as `run` and count afresh",
            self.position.next_seq,
        )

    def accept(self, frames: Sequence[Frame]) -> None:
        """Move past frames that `screen` returned, now or before a restart."""
        position = self.position
        for frame in frames:
            cut, dt, lead = position.way_to(frame, self._intervals)
            if cut and frame.first and position.step:
                self._count_cut(cut, frame)
            else:
                self._cuts_in_a_row = 0
            if cut in (None, "time_gap") and frame.time is not None and position.time is not None:
                self._meter.add(frame.time - position.time, dt)
            position.move_past(frame, lead)
        self.remember(frames)

    def _count_cut(self, cause: str, frame: Frame) -> None:
        resets = self.position.resets
        resets[cause] = resets.get(cause, 0) + 1
        self._cuts_in_a_row += 1
        if self._cuts_in_a_row >= CUTS_IN_A_ROW:
            self._last_cut = self._explain(cause, frame)
            if not self._warned:
                self._warned = True
                logging.getLogger("horde").warning("%s", self.stall())

    def _explain(self, cause: str, frame: Frame) -> str:
        position = self.position
        if cause == "seq" and frame.seq is not None:
            return (
                f"`seq` rises by {frame.seq - position.next_seq + 1:,}, as if frames were lost; "
                "count each frame that is sent by one, or leave `seq` out"
            )
        if cause == "time_gap" and frame.time is not None and position.time is not None:
            return (
                f"`time` rises by {frame.time - position.time:.4g}, which is more than max_gap "
                f"({self._spec.max_gap:g} s); send it in seconds, not milliseconds or the like, "
                "or correct rate_hz or max_gap"
            )
        return _ADVICE[cause]

    def stall(self) -> str | None:
        """Say why nothing is being learned: a cut comes before every frame, or should."""
        if self._cuts_in_a_row < CUTS_IN_A_ROW:
            return self._interleaving.note()
        return f"nothing was learned from the last {self._cuts_in_a_row:,} frames: {self._last_cut}"

    def remember(self, frames: Iterable[Frame]) -> None:
        """Take note of accepted frames, so as to know them when they come again."""
        for frame in frames:
            if frame.robot is None:
                self._interleaving.add(frame)
            if not frame.step:  # Any before it were of a robot that has been removed.
                self._seen.clear()
            if frame.command and not frame.first and self.last is not None:
                self.exploration.note(self.last, frame)
            self.last = frame
            if frame.seq is not None:
                self._seen[frame.run, frame.seq] = _fingerprint(frame)
                if not frame.seq:
                    self._opening = {(frame.run, 0): self._seen[frame.run, 0]}
                while len(self._seen) > (self.window or RESEND_WINDOW):
                    self._seen.popitem(last=False)

    def measured_rate_hz(self) -> float | None:
        return self._meter.rate_hz()

    def notes(self) -> list[str]:
        stall = self.stall()
        notes = ([stall] if stall else []) + self._meter.notes()
        if self.resent and self.position.run is None:
            notes.append(
                f"{self.resent:,} frames came a second time and were not learned again; "
                "if the robot restarted, give each start its own `run`"
            )
        return notes


def _fingerprint(frame: Frame) -> int:
    """Hash what the sender said, the same way in every process: so no bytes, None or NaN."""
    indices = [-1 if active is None else crc32(active.tobytes()) for active in frame.indices]
    prob = frame.prob if frame.prob == frame.prob else 0
    time = () if frame.time is None else frame.time
    said = (frame.action, frame.command, prob, time, frame.reset, frame.terminal)
    return hash((crc32(frame.values.tobytes()), *indices, said))
